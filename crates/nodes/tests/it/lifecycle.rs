//! From a launched instance to a Node, and from a deleted claim to nothing.

use std::time::Duration;

use davit_api::names::{condition, label, taint};
use davit_cloud::sim::Faults;
use davit_nodes::cluster::{Kind, Object, Target};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use crate::world::kubernetes::instance_of;
use crate::world::{Workload, World, account, claim, pool, with};

fn world() -> World {
    World::started(account(&["m5.large"], &[("a", 251)]))
}

fn taints(node: &Node) -> Vec<String> {
    node.spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten())
        .map(|taint| taint.key.clone())
        .collect()
}

fn message(world: &World, kind: &str) -> String {
    let status = world.claims()[0].status.clone().unwrap();
    status.conditions.get(kind).unwrap().message.clone()
}

/// A node with these pods on it, and no pool to replace it.
async fn loaded(spec: serde_json::Value, workloads: Vec<Workload>, pods: usize) -> World {
    let mut world = world();
    world.delete(Kind::NodePool, "general");
    world.apply(spec);
    workloads
        .into_iter()
        .for_each(|workload| world.deploy(workload));
    world.until_running(pods).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_node_gets_its_claims_labels_and_is_initialized_once_its_startup_taint_goes() {
    let mut world = world();
    let pool = with(
        pool(),
        "/spec/template/metadata",
        json!({"labels": {"node-role.kubernetes.io/web": ""}, "annotations": {"a": "b"}}),
    );
    world.apply(with(
        pool,
        "/spec/template/spec/startupTaints",
        json!([{"key": "agent", "effect": "NoSchedule"}]),
    ));
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(2000).await;
    let mut node = world.nodes().pop().unwrap();
    assert!(
        node.labels().contains_key("node-role.kubernetes.io/web") && node.annotations()["a"] == "b"
    );
    assert_eq!(
        (taints(&node), world.instances().len()),
        (vec!["agent".to_owned()], 1)
    );
    assert_eq!(
        message(&world, condition::READY),
        "the Node still has the taint agent:NoSchedule"
    );

    node.spec.as_mut().unwrap().taints = None;
    world.store.lock().put(Object::Node(Box::new(node)));
    world.until_ready(1).await;
    assert_eq!(world.nodes()[0].labels()[label::INITIALIZED], "true");
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_never_joins_is_ended_and_replaced() {
    let mut world = world();
    world.cloud.set_faults(Faults {
        never_joins: 1.0,
        ..Faults::default()
    });
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(890).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 1);
    world.cloud.set_faults(Faults::default());
    world.until_running(1).await;
    assert_eq!(
        (
            world.instances().len(),
            world.events("RegistrationTimeout").len()
        ),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_drain_evicts_in_waves_and_leaves_what_would_come_back() {
    let workloads = vec![
        Workload::new("critical", 1, 10, 10).with("/spec/priority", json!(2_000_000_000)),
        Workload::daemon("daemon", false),
        Workload::new("everywhere", 1, 10, 10)
            .with("/spec/tolerations", json!([{"operator": "Exists"}])),
        Workload::new("ordinary", 1, 10, 10),
    ];
    let mut world = loaded(claim("one"), workloads, 4).await;
    world.delete(Kind::NodeClaim, "one");
    world.until_ready(0).await;
    let evicted = world.store.lock().evicted.clone();
    assert_eq!(
        evicted
            .iter()
            .map(|name| name.split('-').next().unwrap())
            .collect::<Vec<_>>(),
        ["ordinary", "daemon", "critical"]
    );
    assert_eq!(
        (
            world.cloud.machines().len(),
            world.nodes().len(),
            world.cloud.free_addresses("subnet-a")
        ),
        (0, 0, 251)
    );
}

#[tokio::test(start_paused = true)]
async fn a_budget_holds_the_drain_and_the_instance_for_as_long_as_it_forbids() {
    let mut world = loaded(claim("one"), vec![Workload::new("db", 1, 10, 10)], 1).await;
    world.store.lock().budgeted.insert("db-1".into());
    world.delete(Kind::NodeClaim, "one");
    world.run(1000).await;
    assert_eq!((world.running(), world.instances().len()), (1, 1));
    assert_eq!(taints(&world.nodes()[0]), [taint::DISRUPTED]);
    assert!(message(&world, condition::DRAINED).contains("pod shop/db-1: it would violate"));
    world.store.lock().budgeted.clear();
    world.until_ready(0).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_the_watch_has_not_shown_yet_holds_the_drain_like_any_other() {
    let kept = json!({"karpenter.sh/do-not-disrupt": "true"});
    for (annotations, is_budgeted, stays) in [
        (json!({}), true, true),
        (kept, false, true),
        (json!({}), false, false),
    ] {
        let mut world = loaded(claim("one"), Vec::new(), 0).await;
        world.until_ready(1).await;
        world.store.lock().api_faults.stalled = Some(Kind::Pod);
        world.deploy(Workload::new("db", 1, 10, 10).with("/metadata/annotations", annotations));
        world.until_running(1).await;
        if is_budgeted {
            world.store.lock().budgeted.insert("db-1".into());
        }
        world.delete(Kind::NodeClaim, "one");
        world.run(60).await;
        assert_eq!(
            (world.instances().len(), world.evictions()),
            (stays.into(), (!stays).into())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_protected_pod_stays_until_its_time_is_up_or_the_grace_period_needs_it_gone() {
    for (annotation, grace, stays) in [("true", Some("10m"), 560), ("5m", None, 240)] {
        let protected = Workload::new("job", 1, 10, 10).with(
            "/metadata/annotations",
            json!({"karpenter.sh/do-not-disrupt": annotation}),
        );
        let mut world = loaded(
            with(claim("one"), "/spec/terminationGracePeriod", json!(grace)),
            vec![protected],
            1,
        )
        .await;
        world.delete(Kind::NodeClaim, "one");
        world.run(stays).await;
        assert_eq!(world.running(), 1);
        assert!(message(&world, condition::DRAINED).contains("do-not-disrupt"));
        world.run(70).await;
        assert_eq!((world.running(), world.claims().len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_outlives_the_attachments_of_its_evicted_pods() {
    let mut world = loaded(claim("one"), vec![Workload::new("db", 1, 10, 10)], 1).await;
    let spec = json!({"attacher": "ebs", "nodeName": world.nodes()[0].name_any(), "source": {}});
    world.apply(json!({"kind": "VolumeAttachment", "metadata": {"name": "data"}, "spec": spec}));
    world.delete(Kind::NodeClaim, "one");
    world.run(60).await;
    assert_eq!((world.running(), world.instances().len()), (0, 1));
    world.delete(Kind::VolumeAttachment, "data");
    world.run(2).await;
    assert_eq!(world.instances().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_node_ends_its_instance_and_a_replacement_is_launched_during_the_drain() {
    let mut world = world();
    world.deploy(Workload::new("web", 1, 100, 100));
    world.until_running(1).await;
    world.store.lock().budgeted.insert("web-1".into());
    let old = world.nodes().pop().unwrap();
    world.delete(Kind::Node, &old.name_any());
    world.run(60).await;
    assert_eq!(world.nodes().len(), 2);
    world.store.lock().budgeted.clear();
    world.run(60).await;
    assert_eq!(
        (
            world.running(),
            world.instances().len(),
            world.cloud.calls("CreateFleet")
        ),
        (1, 1, 2)
    );
    assert_ne!(instance_of(&world.nodes()[0]), instance_of(&old));
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_instance_has_ended_goes_without_waiting_for_its_pods() {
    let mut world = loaded(claim("one"), vec![Workload::new("db", 1, 10, 10)], 1).await;
    world.kubernetes.keeps_dead_nodes = true;
    world.store.lock().budgeted.insert("db-1".into());
    world
        .cloud
        .interrupt(&world.cloud.machines()[0].instance.id);
    world.until_ready(0).await;
    assert_eq!(
        (world.nodes().len(), world.events("InstanceLost").len()),
        (0, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_new_instance_under_an_old_nodes_name_is_not_mistaken_for_it() {
    let mut world = loaded(claim("old"), vec![Workload::new("web", 1, 10, 10)], 1).await;
    let old = world.nodes().pop().unwrap();
    world.cloud.interrupt(instance_of(&old));
    world
        .store
        .lock()
        .remove(&Target::of(Kind::Node, &old.metadata));
    world.run(5).await;
    world.apply(claim("new"));
    world
        .until("the name is taken again", |world| world.nodes().len() == 1)
        .await;
    let new = world.nodes().pop().unwrap();
    assert_eq!((new.name_any(), world.claims().len()), (old.name_any(), 2));

    world.until_ready(1).await;
    world.run(1000).await;
    assert_eq!(
        (world.claims()[0].name_any(), world.nodes()[0].uid()),
        ("new".into(), new.uid())
    );
    assert_eq!(
        (
            world.running(),
            world.instances().len(),
            world.store.lock().evicted.len()
        ),
        (1, 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_created_again_is_registered_again() {
    let mut world = loaded(claim("one"), vec![], 0).await;
    world.until_ready(1).await;
    let old = world.nodes().pop().unwrap();
    world
        .store
        .lock()
        .remove(&Target::of(Kind::Node, &old.metadata));
    world.run(30).await;
    world.apply(json!({"kind": "Node", "metadata": {"name": "renamed"}, "spec": old.spec, "status": old.status}));
    world.run(2000).await;
    assert_eq!(
        world.claims()[0]
            .status
            .as_ref()
            .unwrap()
            .node_name
            .as_deref(),
        Some("renamed")
    );
    assert_eq!(world.nodes()[0].labels()[label::INITIALIZED], "true");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_comes_back_unready_gets_the_whole_timeout_and_no_more() {
    let mut world = loaded(claim("one"), vec![], 0).await;
    world.run(2000).await;
    let old = world.nodes().pop().unwrap();
    world
        .store
        .lock()
        .remove(&Target::of(Kind::Node, &old.metadata));
    world.apply(json!({"kind": "Node", "metadata": {"name": "again"}, "spec": old.spec}));
    world.run(880).await;
    assert_eq!(world.instances().len(), 1);
    world.run(60).await;
    assert_eq!((world.instances().len(), world.claims().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn two_nodes_with_one_provider_id_are_reported_and_neither_is_chosen() {
    let mut config = account(&["m5.large"], &[("a", 251)]);
    config.boot_time = Duration::from_secs(1);
    let mut world = World::started(config);
    world.apply(claim("one"));
    world.until_ready(1).await;
    let first = world.nodes().pop().unwrap();
    world.apply(json!({"kind": "Node", "metadata": {"name": "twin"}, "spec": first.spec, "status": first.status}));
    world.run(2000).await;
    assert!(message(&world, condition::CONSISTENT).contains("twin"));
    assert_eq!(
        world.claims()[0].status.as_ref().unwrap().node_name,
        first.metadata.name
    );

    world.delete(Kind::Node, &first.name_any());
    world.run(5).await;
    assert!(world.claims()[0].is(condition::CONSISTENT));
    assert_eq!(
        (world.nodes()[0].name_any(), world.instances().len()),
        ("twin".into(), 1)
    );
}
