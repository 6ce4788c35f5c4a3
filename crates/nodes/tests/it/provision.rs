//! From pods that wait to claims.

use std::time::Duration;

use davit_api::inventory::{Prices, Subnets};
use davit_capacity::Catalogue;
use davit_cloud::sim::{Config, Defect, Mishap};
use davit_nodes::cluster::{Kind, Object};
use serde_json::json;

use crate::world::{Workload, World, account, pool, with};

fn roomy(types: &[&str]) -> Config {
    account(types, &[("a", 4000), ("b", 4000)])
}

#[tokio::test(start_paused = true)]
async fn pods_that_keep_coming_are_planned_together_but_not_put_off_for_ever() {
    let mut world = World::new(roomy(&["m5.large"]));
    world.options.batch_idle = Duration::from_secs(2);
    world.restart();
    world.run(5).await;
    for pods in 1..=12 {
        world.deploy(Workload::new("web", pods, 100, 100));
        world.tick().await;
        assert_eq!(
            world.claims().len(),
            usize::from(pods == 12),
            "after {pods} pods"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn many_pods_get_the_allowance_and_need_no_second_round_of_nodes() {
    let mut world = World::selling(&["c6a.2xlarge"], pool());
    world.run(5).await;
    // Seven nodes would hold them all. Spread over those, the small pods leave no room for a large one.
    world.deploy(Workload::new("api", 34, 1000, 500));
    world.deploy(Workload::new("db", 4, 3500, 500));
    world.run(5).await;
    let first_round = world.claims().len();
    world.until_running(38).await;
    assert_eq!(world.claims().len(), first_round, "{}", world.describe());
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_made_one_idle_window_after_the_last_pod() {
    let mut world = World::started(roomy(&["m5.large"]));
    world.run(5).await;
    world.deploy(Workload::new("web", 1, 100, 100));
    world.tick().await;
    tokio::time::sleep(Duration::from_millis(990)).await;
    assert_eq!(world.claims().len(), 0);
    tokio::time::sleep(Duration::from_millis(90)).await;
    assert_eq!(world.claims().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn pods_wait_for_a_booting_node_that_has_room_even_across_a_restart() {
    let mut world = World::started(Config {
        boot_time: Duration::from_mins(5),
        ..roomy(&["m5.large"])
    });
    world.deploy(Workload::daemon("agent", true));
    for pods in 1..=3 {
        world.deploy(Workload::new("web", pods, 600, 100));
        world.run(30).await;
        world.restart();
    }
    assert_eq!(world.claims().len(), 1);
    world.deploy(Workload::new("web", 4, 600, 100));
    world.until_running(6).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_type_that_proves_smaller_than_predicted_is_never_launched_for_that_pod_again() {
    let mut world = World::started(roomy(&["c5.large", "m5.large"]));
    world
        .kubernetes
        .missing_memory
        .insert("c5.large".into(), 216);
    world.deploy(Workload::new("web", 1, 100, 3100));
    world.until_running(1).await;
    let types = |world: &World| {
        world
            .instances()
            .iter()
            .map(|instance| instance[..8].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(types(&world), ["c5.large", "m5.large"]);
    assert_eq!(
        world.published::<Prices>().unwrap().learned["default"].allocatable["c5.large"]["memory"],
        3034 << 20
    );

    // The figure outlives both the node that showed it and the process that saw it.
    world.kill();
    for machine in world.cloud.machines() {
        world.cloud.interrupt(&machine.instance.id);
    }
    for claim in world.claims() {
        world
            .store
            .lock()
            .remove(&Object::NodeClaim(Box::new(claim)).target());
    }
    for node in world.nodes() {
        world
            .store
            .lock()
            .remove(&Object::Node(Box::new(node)).target());
    }
    world.run(5).await;
    world.restart();
    world.until_running(1).await;
    assert_eq!(types(&world), ["m5.large"]);
}

#[tokio::test(start_paused = true)]
async fn daemons_count_with_what_a_limit_range_gives_them() {
    let mut world = World::started(roomy(&["m5.large", "m5.xlarge"]));
    let pod = json!({"containers": [{"name": "agent"}]});
    world.apply(json!({"kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "ops"}, "spec": {"selector": {}, "template": {"spec": pod}}}));
    world.apply(json!({
        "kind": "LimitRange",
        "metadata": {"name": "defaults", "namespace": "ops"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "500m"}}]},
    }));
    world.deploy(Workload::new("web", 1, 1500, 100));
    world.until_running(1).await;
    assert!(world.instances()[0].starts_with("m5.xlarge"));
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_a_node_once_its_volume_exists_and_in_that_volumes_zone() {
    for zone in ["a", "b"] {
        let mut world = World::started(roomy(&["m5.large"]));
        world.deploy(Workload::new("db", 1, 100, 100).with(
            "/spec/volumes",
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        ));
        world.run(60).await;
        assert_eq!(world.claims().len(), 0);
        let term = json!({"matchExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": [format!("us-east-1{zone}")]}]});
        world.apply(json!({"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}));
        world.apply(json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "shop"}, "spec": {"volumeName": "pv"}}));
        world.until_running(1).await;
        assert_eq!(world.instances(), [format!("m5.large subnet-{zone}")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pools_limit_holds_and_its_use_is_reported() {
    let mut world = World::started(roomy(&["m5.large"]));
    world.apply(with(pool(), "/spec/limits/cpu", json!(4)));
    world.deploy(Workload::new("big", 5, 1500, 100));
    world.run(120).await;
    assert_eq!((world.running(), world.instances().len()), (2, 2));
    assert!(
        world.events("FailedProvisioning")[0].contains("limit"),
        "{}",
        world.describe()
    );
    let Some(Object::NodePool(pool)) = world.get(Kind::NodePool, "general") else {
        panic!()
    };
    let status = pool.status.unwrap();
    assert_eq!((status.nodes, &*status.resources["cpu"].0), (2, "4"));
    let metrics = world.metrics.render();
    for line in [
        r#"karpenter_nodeclaims_created_total{nodepool="general",reason="provisioned"} 2"#,
        r#"karpenter_nodepools_usage{nodepool="general",resource_type="cpu"} 4.0"#,
        "karpenter_scheduler_unschedulable_pods_count 3.0",
        r#"davit_subnet_addresses{subnet="subnet-a",zone="us-east-1a",state="usable"}"#,
    ] {
        assert!(metrics.contains(line), "no {line} in\n{metrics}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_published_inventory_is_enough_to_plan_with_and_counts_each_claim_once() {
    let mut world = World::started(account(&["m5.large"], &[("a", 100)]));
    world.run(5).await;
    let before = world.published::<Subnets>().unwrap();
    world.deploy(Workload::new("web", 1, 100, 100));
    world.until_running(1).await;
    for subnets in [before, world.published().unwrap()] {
        assert_eq!(subnets.for_planner(&world.claims()).unwrap()[0].free, 70);
    }
    let catalogue = world
        .published::<Prices>()
        .unwrap()
        .catalogue(&Catalogue::embedded());
    let [only] = catalogue.types() else {
        panic!("{catalogue:?}")
    };
    assert_eq!(
        only.on_demand,
        Catalogue::embedded().get("m5.large").unwrap().on_demand
    );
    assert!(only.spot["us-east-1a"] < only.on_demand.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_steady_cluster_has_no_object_written() {
    let mut world = World::started(roomy(&["m5.large"]));
    world.deploy(Workload::new("web", 3, 1500, 100));
    world.until_ready(3).await;
    world.run(10).await;
    let writes = world.store.lock().writes;
    world.run(900).await;
    world.restart();
    world.run(300).await;
    assert_eq!(world.store.lock().writes, writes);
}

#[tokio::test(start_paused = true)]
async fn the_charts_alerts_and_dashboard_name_only_metrics_and_labels_that_are_served() {
    let mut world = World::new(roomy(&["m5.large", "m5.xlarge"]));
    world.apply(with(pool(), "/spec/limits/cpu", json!(100)));
    world.cloud.set_defect("m5.large", Some(Defect::NeverJoins));
    world
        .cloud
        .fail_next("CreateFleet", Mishap::Refused("Throttling".into()));
    world.restart();
    world.deploy(Workload::new("web", 1, 100, 100));
    world.until_running(1).await;
    let served = world.metrics.render();
    let alerts = include_str!("../../../../charts/davit-controller/files/alerts.yaml");
    let dashboard = include_str!("../../../../charts/davit-controller/files/dashboard.json");
    let words =
        [alerts, dashboard].map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let metrics = words
        .into_iter()
        .flatten()
        .filter(|word| word.starts_with("davit_") || word.starts_with("karpenter_"));
    for text in metrics.chain([
        r#"reason="RegistrationTimeout""#,
        r#"resource_type="nodes""#,
    ]) {
        assert!(served.contains(text), "no {text} in\n{served}");
    }
}
