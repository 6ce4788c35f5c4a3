//! Starting a pod's successor before the pod is evicted.

use std::sync::Arc;
use std::time::Duration;

use davit_nodes::cluster::Kind;
use davit_nodes::{Metrics, control_surges};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::disruption::{C6A, instance_id, pool_with, spot_warning};
use crate::world::store::metadata;
use crate::world::{Workload, World, account, class, one_of, pool, with};

type Change = fn(&mut World);

const SURGE: &str = "davit.dev/surge";

/// A world in which these workloads serve, on nodes that the pool keeps.
async fn serving(workloads: impl IntoIterator<Item = Workload>) -> World {
    serving_in(World::selling(&C6A, pool()), workloads).await
}

async fn serving_in(mut world: World, workloads: impl IntoIterator<Item = Workload>) -> World {
    for workload in workloads {
        world.deploy(workload);
    }
    world.pass_minutes(3).await;
    world
}

fn change_image(world: &mut World) {
    world.apply(with(
        class(),
        "/spec/amiSelectorTerms",
        json!([{"id": "ami-2"}]),
    ));
}

fn first_node(world: &World) -> String {
    world.nodes()[0].name_any()
}

async fn until_detached(world: &mut World) {
    world
        .until("a pod is detached", |world| {
            !world.detached_pods().is_empty()
        })
        .await;
}

/// The service never went down, has these many pods, and nothing is under way.
#[track_caller]
fn assert_undisturbed(world: &World, replicas: usize) {
    assert!(
        world.outages().is_empty()
            && world.detached_pods().is_empty()
            && world.pods_of("web").len() == replicas
            && world.serving("web").len() == replicas
            && world.tainted().is_empty(),
        "{}: {:?}, pods {:?}\n{}",
        world.label,
        world.outages(),
        world.pods_of("web"),
        world.describe()
    );
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_move_keeps_an_opted_in_replica_serving_and_takes_any_other_down() {
    let moves: [(&str, Change); 4] = [
        ("Drifted", change_image),
        ("Expired", |world| {
            world.apply(with(
                pool(),
                "/spec/template/spec/expireAfter",
                json!("12m"),
            ))
        }),
        ("Underutilized", |world| {
            world.scale("batch", 0);
            world.apply(pool_with(json!({})));
        }),
        ("", |world| {
            world.delete(Kind::NodeClaim, &world.claims()[0].name_any())
        }),
    ];
    for (reason, begin) in moves {
        let mut world = serving([
            Workload::service("web", 1, 500),
            Workload::plain_service("plain", 1, 500),
            Workload::new("batch", 1, 5000, 500),
        ])
        .await;
        let old = world.pods_of("web");
        begin(&mut world);
        world.pass_minutes(15).await;
        assert_eq!(world.disruption_reasons().concat(), reason);
        assert_ne!(world.pods_of("web"), old, "{reason}");
        let outages = std::mem::take(&mut world.store.lock().outages);
        assert!(
            outages.len() == 1 && outages[0].pod.starts_with("plain"),
            "{reason}: {outages:?}"
        );
        assert_undisturbed(&world, 1);
        assert_eq!(
            world.cloud.calls("CreateFleet"),
            2,
            "{reason}: the successor's room was planned"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_can_never_allow_an_eviction_keeps_a_node_only_until_its_pod_opts_in() {
    let mut world = serving([Workload::plain_service("web", 1, 500)]).await;
    world.guard("web", 1);
    change_image(&mut world);
    world.pass_minutes(10).await;
    assert_eq!(world.causes(), ["podDisruptionBudget"]);
    world.apply(
        json!({"kind": "Namespace", "metadata": {"name": "shop", "annotations": {SURGE: "true"}}}),
    );
    world.pass_minutes(10).await;
    assert_eq!(world.disruption_reasons(), ["Drifted"]);
    assert_undisturbed(&world, 1);
}

#[tokio::test(start_paused = true)]
async fn a_pool_opts_its_pods_in_without_drifting_and_a_pod_can_opt_out() {
    let refusing = Workload::plain_service("lone", 1, 500)
        .with("/metadata/annotations", json!({SURGE: "false"}));
    let mut world = serving([Workload::plain_service("web", 1, 500), refusing]).await;
    world.annotate(Kind::NodePool, "general", SURGE, "true");
    world.pass_minutes(5).await;
    assert_eq!(world.deleted_claims(), 0);
    change_image(&mut world);
    world.pass_minutes(10).await;
    let outages = world.outages();
    assert!(
        outages.len() == 1 && outages[0].pod.starts_with("lone"),
        "{outages:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_old_pod_stays_until_its_successor_has_been_ready_for_min_ready_seconds() {
    let mut world = serving([Workload::service("web", 1, 500).with_min_ready(90)]).await;
    change_image(&mut world);
    world
        .until("both pods serve", |world| world.serving("web").len() == 2)
        .await;
    world.run(89).await;
    assert_eq!(world.evictions(), 0);
    world.run(5).await;
    assert_eq!(world.evictions(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_never_gets_ready_calls_the_move_off_and_is_tried_less_and_less() {
    let mut world = World::selling(&C6A, pool_with(json!({})));
    world = serving_in(world, [Workload::service("web", 1, 500)]).await;
    let (old, node) = (world.pods_of("web"), first_node(&world));
    let owners = world.pod(&old[0]).metadata.owner_references;
    world.break_new_pods("web", true);
    change_image(&mut world);
    world.pass_minutes(16).await;
    assert_undisturbed(&world, 1);
    assert_eq!(
        (world.pods_of("web"), world.nodes().len()),
        (old.clone(), 1)
    );
    assert_eq!(world.pod(&old[0]).metadata.owner_references, owners);
    assert!(world.events("SurgeFailed")[0].contains("was not available within 600 s"));
    assert!(world.events("DisruptionCalledOff")[0].contains("successor of pod shop/web-1"));
    let why = world.why(&node);
    assert_eq!(
        (why.node.cause, why.surges[0].state),
        ("surgeFailed", "failed")
    );

    world.pass_minutes(6 * 60).await;
    assert!(
        (3..=6).contains(&world.events("SurgeFailed").len()),
        "{}",
        world.describe()
    );
    world.break_new_pods("web", false);
    world.pass_minutes(12 * 60).await;
    assert_eq!(world.why(&first_node(&world)).node.drift, None);
    assert_undisturbed(&world, 1);
}

#[tokio::test(start_paused = true)]
async fn a_termination_grace_period_ends_the_wait_for_a_successor() {
    let limited = with(
        pool(),
        "/spec/template/spec/terminationGracePeriod",
        json!("5m"),
    );
    let mut world = serving_in(
        World::selling(&C6A, limited),
        [Workload::service("web", 1, 500)],
    )
    .await;
    world.break_new_pods("web", true);
    change_image(&mut world);
    world.pass_minutes(20).await;
    assert_eq!(
        (world.disruption_reasons(), world.forced_deletions()),
        (vec!["Drifted".to_owned()], 1)
    );
    assert_eq!(
        (world.pods_of("web").len(), world.detached_pods().len()),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_leaves_time_for_a_successor_and_no_more() {
    for (is_broken, outages) in [(false, 0), (true, 1)] {
        let spot = json!([one_of("karpenter.sh/capacity-type", &["spot"])]);
        let world = World::selling(&C6A, with(pool(), "/spec/template/spec/requirements", spot));
        let mut world = serving_in(world, [Workload::service("web", 3, 300)]).await;
        world.break_new_pods("web", is_broken);
        world
            .cloud
            .send_message(spot_warning(instance_id(&world.claims()[0])));
        world.run(115).await;
        assert_eq!(
            (world.outages().len(), world.claims().len()),
            (outages, 1),
            "{}",
            world.describe()
        );
        assert_eq!(
            (world.pods_of("web").len(), world.kubernetes.fatal.len()),
            (3, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_successors_start_at_once_than_max_surge_allows() {
    let web =
        Workload::service("web", 5, 200).with_spec("/strategy/rollingUpdate/maxSurge", json!(2));
    let mut world = serving([web]).await;
    change_image(&mut world);
    let (mut most, mut fewest) = (0, usize::MAX);
    for _ in 0..600 {
        world.tick().await;
        most = most.max(world.pods_of("web").len());
        fewest = fewest.min(world.serving("web").len());
    }
    assert_eq!((most, fewest, world.evictions()), (7, 5, 5));
    assert_undisturbed(&world, 5);
}

#[tokio::test(start_paused = true)]
async fn replicas_that_change_during_a_surge_are_what_is_left() {
    for (before, after) in [(1, 3), (3, 1), (1, 0)] {
        let mut world = serving([Workload::service("web", before, 200)]).await;
        change_image(&mut world);
        until_detached(&mut world).await;
        world.scale("web", after);
        world.pass_minutes(8).await;
        if after == 0 {
            world.store.lock().outages.clear();
        }
        assert_eq!(world.disruption_reasons(), ["Drifted"]);
        assert_undisturbed(&world, after);
    }
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_dies_after_any_write_leaves_neither_an_outage_nor_an_extra_pod() {
    for is_broken in [false, true] {
        let web = Workload::service("web", 1, 500).with_spec("/progressDeadlineSeconds", json!(20));
        let mut world = serving([web]).await;
        world.break_new_pods("web", is_broken);
        change_image(&mut world);
        world
            .until("the replacement is there", |world| world.nodes().len() == 2)
            .await;
        let mut deaths_while_detached = 0;
        for _ in 0..90 {
            // It dies within a millisecond of a write, which is before it has the reply.
            let (before, mut waited) = (world.store.lock().version, 0);
            while world.store.lock().version == before && waited < 1000 {
                tokio::time::sleep(Duration::from_millis(1)).await;
                waited += 1;
            }
            if world.store.lock().version != before {
                deaths_while_detached += world.detached_pods().len();
                world.restart();
            }
            world.play();
        }
        world.pass_minutes(3).await;
        assert_undisturbed(&world, 1);
        assert_eq!(world.evictions(), usize::from(!is_broken));
        assert!(deaths_while_detached > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_the_watch_still_shows_as_ready_is_not_relied_on() {
    let mut world = serving([Workload::service("web", 1, 500).with_min_ready(30)]).await;
    let old = world.pods_of("web");
    change_image(&mut world);
    world
        .until("both pods serve", |world| world.serving("web").len() == 2)
        .await;
    world.run(2).await;
    world.store.lock().api_faults.stalled = Some(Kind::Pod);
    world.break_new_pods("web", true);
    let mut successor = world.pod(&world.pods_of("web")[1]);
    successor.status = None;
    world
        .store
        .lock()
        .put(davit_nodes::cluster::Object::Pod(Box::new(successor)));
    world.pass_minutes(5).await;
    assert_eq!((world.serving("web"), world.evictions()), (old, 0));
}

#[tokio::test(start_paused = true)]
async fn a_cordon_moves_an_opted_in_pod_and_an_uncordon_takes_that_back() {
    let mut world = serving([Workload::service("web", 1, 500)]).await;
    let (old, node) = (world.pod(&world.pods_of("web")[0]), first_node(&world));
    world.cordon(&node, true);
    until_detached(&mut world).await;
    world.break_new_pods("web", true);
    world.cordon(&node, false);
    world.pass_minutes(2).await;
    assert_undisturbed(&world, 1);
    let kept = world.pod(&old.name_any());
    assert_eq!(
        (kept.annotations(), kept.owner_references()),
        (old.annotations(), old.owner_references())
    );

    world.break_new_pods("web", false);
    world.cordon(&node, true);
    world.pass_minutes(2).await;
    assert_undisturbed(&world, 1);
    assert_ne!(world.pods_of("web"), [old.name_any()]);
}

#[tokio::test(start_paused = true)]
async fn a_detached_pod_is_seen_through_though_karpenter_starts() {
    let mut world = serving([Workload::service("web", 1, 500)]).await;
    change_image(&mut world);
    until_detached(&mut world).await;
    world.apply(json!({
        "kind": "Deployment",
        "metadata": {"name": "karpenter", "namespace": "kube-system"},
        "spec": {"selector": {}, "template": {}},
    }));
    world.pass_minutes(2).await;
    assert_eq!(
        (
            world.pods_of("web").len(),
            world.evictions(),
            world.deleted_claims()
        ),
        (1, 1, 0)
    );
    assert_eq!(world.outages(), []);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_run_twice_is_evicted_as_before_and_why_says_so() {
    let claim = |mode: &str| json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "shop"}, "spec": {"accessModes": [mode], "volumeName": "data"}, "status": {"phase": "Bound"}});
    let web = || Workload::service("web", 1, 500);
    let volume = |source: Value| {
        web().with(
            "/spec/volumes",
            json!([with(source, "/name", json!("data"))]),
        )
    };
    let mut stateful = web();
    stateful.template.owner_references_mut()[0].kind = "StatefulSet".into();
    let mut with_port = web();
    with_port.template.spec.as_mut().unwrap().containers[0].ports =
        serde_json::from_value(json!([{"containerPort": 80, "hostPort": 8080}])).unwrap();
    let claimed = || volume(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    let cases = [
        (stateful, "ReadWriteMany", "a StatefulSet"),
        (
            web().with_spec("/strategy/type", json!("Recreate")),
            "ReadWriteMany",
            "Recreate",
        ),
        (
            web().with_spec("/strategy/rollingUpdate/maxSurge", json!("0%")),
            "ReadWriteMany",
            "maxSurge: 0",
        ),
        (
            web().with_spec("/template/spec", json!({"nodeName": "a", "containers": []})),
            "ReadWriteMany",
            "names a node",
        ),
        (with_port, "ReadWriteMany", "port 8080"),
        (
            volume(json!({"awsElasticBlockStore": {"volumeID": "vol-1"}})),
            "ReadWriteMany",
            "a disk",
        ),
        (
            web().with("/metadata/annotations", json!({SURGE: "yes"})),
            "ReadWriteMany",
            "neither",
        ),
        (claimed(), "ReadWriteOnce", "PersistentVolumeClaim data"),
        (claimed(), "ReadWriteMany", "its successor is started first"),
    ];
    for (workload, mode, words) in cases {
        let mut world = World::selling(&C6A, pool());
        world.apply(json!({"kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": {}}));
        world.apply(claim(mode));
        let mut world = serving_in(world, [workload]).await;
        let report = world.why(&first_node(&world)).surges.remove(0);
        assert!(report.message.contains(words), "{report:?}");
        let is_excluded = usize::from(report.state == "excluded");
        assert_eq!(world.events("SurgeExcluded").len(), is_excluded, "{words}");
        change_image(&mut world);
        world.pass_minutes(5).await;
        assert_eq!(
            (
                world.evictions(),
                world.outages().len(),
                world.events("SurgeStarted").len()
            ),
            (1, is_excluded, 1 - is_excluded),
            "{words}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_may_not_share_a_zone_with_the_old_pod_is_planned_elsewhere_or_not_at_all()
{
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "web"}}},
    ]}});
    for (subnets, moves) in [(&[("a", 4000)][..], 0), (&[("a", 4000), ("b", 3000)], 1)] {
        let world = World::started(account(&C6A, subnets));
        let mut world = serving_in(
            world,
            [Workload::service("web", 1, 500).with("/spec/affinity", apart.clone())],
        )
        .await;
        let before = world.instances();
        change_image(&mut world);
        world.pass_minutes(10).await;
        assert_eq!(world.deleted_claims(), moves);
        assert_eq!(world.instances() == before, moves == 0);
        assert!(moves == 1 || world.causes() == ["noRoom"]);
    }
}

#[tokio::test(start_paused = true)]
async fn room_for_the_successor_of_a_spread_pod_is_planned_in_its_zone() {
    let spread = json!([{"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let world = World::started(account(&["c6a.large"], &[("a", 4000), ("b", 3000)]));
    let mut world = serving_in(
        world,
        [Workload::service("web", 2, 1000).with("/spec/topologySpreadConstraints", spread)],
    )
    .await;
    let before = world.instances();
    assert_eq!(before, ["c6a.large subnet-a", "c6a.large subnet-b"]);
    change_image(&mut world);
    world.pass_minutes(20).await;
    assert_eq!((world.deleted_claims(), world.instances()), (2, before));
}

#[tokio::test(start_paused = true)]
async fn alone_it_serves_the_drains_of_others_and_warns_of_a_workload_without_a_budget() {
    let safe = json!({SURGE: "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    for (taint, annotations, evictions) in [
        ("karpenter.sh/disrupted", json!({SURGE: "true"}), 1),
        ("ToBeDeletedByClusterAutoscaler", safe, 1),
        ("ToBeDeletedByClusterAutoscaler", json!({SURGE: "true"}), 0),
        ("dedicated", json!({SURGE: "true"}), 0),
    ] {
        let web = Workload::service("web", 1, 500).with("/metadata/annotations", annotations);
        let world = World::selling(&["c6a.large"], pool());
        let mut world = serving_in(world, [web, Workload::new("batch", 2, 1000, 500)]).await;
        world.kill();
        let (cluster, metrics) = (Arc::clone(&world.store), Arc::new(Metrics::default()));
        tokio::spawn(control_surges(
            cluster,
            world.options.clone(),
            Arc::clone(&metrics),
            world.stop.clone(),
        ));
        world.run(5).await;
        assert!(world.events("SurgeWithoutBudget")[0].contains("it has no PodDisruptionBudget"));
        world.guard("web", 1);
        let node = world
            .pod(&world.pods_of("web")[0])
            .spec
            .unwrap()
            .node_name
            .unwrap();
        world.taint(&node, taint);
        world.pass_minutes(15).await;
        assert_eq!(
            (world.evictions(), world.outages().len()),
            (evictions, 0),
            "{taint}"
        );
        assert_eq!(world.events("SurgeWithoutBudget").len(), 1);
        assert_eq!(
            metrics
                .render()
                .contains("davit_surges_total{step=\"completed\"} 1"),
            evictions == 1
        );
        world.stop.cancel();
    }
}

#[tokio::test(start_paused = true)]
async fn a_detached_pod_whose_record_is_lost_goes_back_to_its_replica_set() {
    let mut world = serving([Workload::service("web", 1, 500)]).await;
    world.break_new_pods("web", true);
    world.cordon(&first_node(&world), true);
    until_detached(&mut world).await;
    let mut pod = davit_nodes::cluster::Object::Pod(Box::new(world.pod(&world.detached_pods()[0])));
    metadata(&mut pod).annotations = None;
    world.store.lock().put(pod);
    world.run(10).await;
    assert_eq!(
        (world.pods_of("web"), world.detached_pods()),
        (vec!["web-1".to_owned()], Vec::new())
    );
}
