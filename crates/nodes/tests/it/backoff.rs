//! Launches that are useless or wrong, and how few of them there are.

use std::time::Duration;

use davit_capacity::CPU;
use davit_cloud::sim::{Config, Defect};
use serde_json::{Value, json};

use crate::world::{Workload, World, account, class, one_of, pool, with};

fn quick(types: &[&str]) -> World {
    World::started(Config {
        boot_time: Duration::from_secs(2),
        ..account(types, &[("a", 4000), ("b", 4000)])
    })
}

fn launches(world: &World) -> usize {
    world.events("Launched").len()
}

fn storage_class(name: &str, provisioner: &str, mode: &str) -> Value {
    json!({"kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner, "volumeBindingMode": mode})
}

fn volume_claim(name: &str, spec: &Value) -> Value {
    json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

fn using(name: &str, replicas: usize, millicores: i64) -> Workload {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    Workload::new(name, replicas, millicores, 100).with("/spec/volumes", volumes)
}

/// Gives every node a large pod that no DaemonSet announces, so that each plan is wrong.
fn deploy_unannounced_daemon(world: &mut World) {
    let cpu = json!([{"name": "main", "resources": {"requests": {"cpu": "1"}}}]);
    let mut daemon = Workload::daemon("agent", true).with("/spec/containers", cpu);
    daemon.requests.set(CPU, 1000);
    world.kubernetes.workloads.insert("agent".into(), daemon);
}

/// A node that is ending has no daemon, so the daemon's pods are not as many as the nodes.
fn running_besides_the_daemon(world: &World) -> usize {
    let pods = world.kubernetes.running.keys();
    pods.filter(|name| !name.starts_with("agent")).count()
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_no_node_can_run_gets_an_event_and_no_node() {
    let mut world = quick(&["m5.large"]);
    let waits = "WaitForFirstConsumer";
    world.apply(storage_class(
        "local",
        "kubernetes.io/no-provisioner",
        waits,
    ));
    world.apply(storage_class("early", "ebs.csi.aws.com", "Immediate"));
    for class in ["missing", "local", "early"] {
        world.apply(volume_claim(class, &json!({"storageClassName": class})));
        world.deploy(using(class, 1, 100));
    }
    world.deploy(using("absent", 1, 100));
    let ephemeral = json!({"volumeClaimTemplate": {"spec": {"storageClassName": "gone"}}});
    let volumes = json!([{"name": "scratch", "ephemeral": ephemeral}]);
    world.deploy(Workload::new("scratch", 1, 100, 100).with("/spec/volumes", volumes));
    let devices = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    world.deploy(Workload::new("train", 1, 100, 100).with("/spec/resourceClaims", devices));
    world.run(120).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 0);
    let events = world.events("FailedProvisioning").join("\n");
    for cause in [
        "no StorageClass missing",
        "no PersistentVolume of class \"local\" is free",
        "early is not bound yet",
        "no PersistentVolumeClaim shop/absent",
        "no StorageClass gone",
        "resourceClaims",
    ] {
        assert!(events.contains(cause), "no {cause:?} in\n{events}");
    }

    world.apply(storage_class("missing", "ebs.csi.aws.com", waits));
    world.until_ready(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_second_pod_gets_no_node_for_a_volume_that_only_one_may_use() {
    let mut world = quick(&["m5.large"]);
    let spec = json!({"volumeName": "disk", "accessModes": ["ReadWriteOncePod"]});
    world.apply(volume_claim("db", &spec));
    world.deploy(using("db", 1, 1500));
    world.until_running(1).await;
    world.deploy(using("db", 2, 1500));
    world.run(120).await;
    assert_eq!(launches(&world), 1);
    assert!(world.events("FailedProvisioning")[0].contains("ReadWriteOncePod"));
}

#[tokio::test(start_paused = true)]
async fn useless_launches_are_bounded_in_the_first_minutes_and_hours_across_restarts() {
    let mut world = quick(&["m5.large"]);
    deploy_unannounced_daemon(&mut world);
    world.deploy(Workload::new("web", 1, 1500, 100));
    for _ in 0..9 {
        world.run(10).await;
        world.restart();
    }
    assert_eq!(launches(&world), 3, "{}", world.describe());
    assert!(world.events("LaunchBackOff")[0].contains("none has run one of its pods"));
    for _ in 0..3 {
        world.pass_minutes(60).await;
        world.restart();
    }
    assert_eq!(launches(&world), 10);
}

#[tokio::test(start_paused = true)]
async fn a_workload_in_back_off_tries_one_node_holds_up_no_other_and_goes_on_once_mended() {
    let mut world = quick(&["m5.large", "m5.xlarge"]);
    let only = |name| {
        let rules = json!([one_of("node.kubernetes.io/instance-type", &[name])]);
        with(pool(), "/spec/template/spec/requirements", rules)
    };
    world.apply(only("m5.large"));
    deploy_unannounced_daemon(&mut world);
    world.deploy(Workload::new("web", 3, 1500, 100));
    world.run(300).await;
    assert_eq!(launches(&world), 3 + 3 + 1 + 1 + 1);

    world.deploy(Workload::new("small", 10, 900, 100));
    world.run(15).await;
    assert_eq!(running_besides_the_daemon(&world), 10);

    world.apply(only("m5.xlarge"));
    world.run(60).await;
    assert_eq!(
        running_besides_the_daemon(&world),
        13,
        "{}",
        world.describe()
    );
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_seems_to_fit_a_ready_node_and_stays_unschedulable_gets_another() {
    let mut world = quick(&["m5.large"]);
    // The scheduler of this world uses only the nodes of its own account.
    let status = json!({
        "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    });
    world.apply(json!({"kind": "Node", "metadata": {"name": "shunned"}, "status": status}));
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(55).await;
    assert_eq!(world.claims().len(), 0);
    world.run(25).await;
    assert_eq!((world.running(), launches(&world)), (1, 1));
    assert!(world.events("NotScheduled")[0].contains("Node shunned"));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_the_scheduler_refuses_everywhere_gets_few_nodes() {
    let mut world = quick(&["m5.large"]);
    let mut web = Workload::new("web", 1, 100, 100);
    web.requests.set("example.com/unheard-of", 1);
    world.deploy(web);
    world.pass_minutes(60).await;
    assert!((4..=9).contains(&launches(&world)), "{}", launches(&world));
}

#[tokio::test(start_paused = true)]
async fn a_type_that_cannot_launch_or_boot_gives_way_to_a_dearer_one() {
    for (defect, event, cause) in [
        (Defect::Forbidden, "LaunchTimeout", "UnauthorizedOperation"),
        (Defect::NeverJoins, "RegistrationTimeout", "did not join"),
        (Defect::EndsAtOnce, "InstanceLost", "InvalidKMSKey"),
    ] {
        let mut world = quick(&["m5.large", "m5.xlarge"]);
        world.cloud.set_defect("m5.large", Some(defect));
        world.deploy(Workload::new("web", 1, 100, 100));
        world.until_running(1).await;
        world.run(10).await;
        assert!(world.instances()[0].starts_with("m5.xlarge"), "{defect:?}");
        let failures = world.events(event);
        assert_eq!(failures.len(), 2, "one in each zone: {failures:?}");
        assert!(failures[0].contains(cause), "{failures:?}");

        world.restart();
        world.deploy(Workload::new("more", 3, 1500, 100));
        world.run(30).await;
        assert_eq!(world.running(), 4, "a restart has forgotten {defect:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_to_the_class_brings_back_what_was_set_aside() {
    let mut world = quick(&["m5.large"]);
    world.cloud.set_defect("m5.large", Some(Defect::NeverJoins));
    world.deploy(Workload::new("web", 1, 100, 100));
    let is_refused = |world: &World| !world.events("FailedProvisioning").is_empty();
    world.until("the type is set aside", is_refused).await;
    assert!(world.events("FailedProvisioning")[0].contains("m5.large is set aside"));
    world.cloud.set_defect("m5.large", None);
    world.apply(with(class(), "/spec/role", json!("mended")));
    world.run(60).await;
    assert_eq!(world.running(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_no_attachment_left_takes_no_pod_with_a_volume() {
    let mut world = quick(&["m5.large"]);
    world.apply(storage_class(
        "gp3",
        "ebs.csi.aws.com",
        "WaitForFirstConsumer",
    ));
    for name in ["first", "second"] {
        world.apply(volume_claim(name, &json!({"storageClassName": "gp3"})));
    }
    world.deploy(using("first", 1, 100));
    world.until_ready(1).await;
    let driver = json!({"name": "ebs.csi.aws.com", "nodeID": "i", "allocatable": {"count": 1}});
    let name = world.nodes()[0].metadata.name.clone();
    world.apply(
        json!({"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}}),
    );
    // The scheduler of this world knows no volumes, so it is told of a need that no node meets.
    let mut second = using("second", 1, 100);
    second.requests.set("example.com/attachment", 1);
    world.deploy(second);
    world.run(10).await;
    assert_eq!(world.claims().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_on_demand_fleet_falls_back_by_itself_to_a_type_that_costs_a_little_more() {
    for (defect, expected) in [(None, "m6a.large"), (Some(Defect::Forbidden), "m5.large")] {
        let mut world = quick(&["m6a.large", "m5.large", "m5.4xlarge"]);
        world.cloud.set_defect("m6a.large", defect);
        world.deploy(Workload::new("web", 1, 100, 100));
        world.until_running(1).await;
        assert!(world.instances()[0].starts_with(expected));
        assert_eq!(world.cloud.calls("CreateFleet"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_spot_fleet_may_take_any_zone_unless_its_pods_mind_theirs() {
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    let web = || Workload::new("web", 1, 100, 100);
    for (workload, zones) in [
        (web(), 2),
        (web().in_zone("b"), 1),
        (web().with("/spec/topologySpreadConstraints", spread), 1),
    ] {
        let mut world = quick(&["m5.large"]);
        let spot = json!([one_of("karpenter.sh/capacity-type", &["spot"])]);
        world.apply(with(pool(), "/spec/template/spec/requirements", spot));
        world.deploy(workload);
        world.until_ready(1).await;
        let rules = world.claims().remove(0).spec.requirements;
        let rule = rules.iter().find(|rule| rule.key.ends_with("/zone"));
        assert_eq!(rule.unwrap().values.len(), zones);
    }
}
