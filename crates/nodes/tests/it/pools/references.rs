//! A pool's references to its Nodes stay true.

use davit_nodes::cluster::{Change, Kind, Object};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::fixture::{ROOMY, infrastructure, machine_pool, shown, standalone};
use crate::world::World;

impl World {
    /// Stores a Node as a new object, and returns its name and UID.
    fn create_node(&self, mut node: Node) -> (String, String) {
        node.metadata.uid = None;
        let stored = self.store.lock().put(Object::Node(Box::new(node))).target();
        (stored.key.name, stored.uid)
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_created_again_is_followed_on_that_event() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    let (before, node) = (world.provider_ids(), world.nodes().remove(0));
    world.delete(Kind::Node, &node.name_any());
    world.run(1).await;
    assert_eq!(
        (world.references().len(), world.status().ready_replicas),
        (1, Some(1))
    );
    let again = world.create_node(node);
    world.run(1).await;
    assert_eq!(world.references()[0], again);
    world.run(1800).await;
    assert_eq!((world.is_agreed(2), world.provider_ids()), (true, before));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_took_the_name_of_a_pools_node_is_neither_listed_nor_deleted() {
    let mut world = standalone(&ROOMY).with_pool(1).await;
    let mut node = world.nodes().remove(0);
    world.kill();
    world
        .cloud
        .interrupt(&world.cloud.machines()[0].instance.id);
    world.delete(Kind::Node, &node.name_any());
    node.spec.as_mut().unwrap().provider_id = Some("other:///healthy".into());
    node.metadata.owner_references = None;
    let stranger = world.create_node(node);
    world.apply(machine_pool(0));
    world.restart();
    world
        .until("the claim is gone", |world| world.claims().is_empty())
        .await;
    world.run(300).await;
    assert_eq!(world.nodes()[0].uid(), Some(stranger.1));
    assert_eq!(
        (world.references().len(), world.provider_ids().len()),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn two_nodes_with_one_provider_id_give_a_condition_and_an_event_and_neither_wins() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    let mut twin = world.nodes().remove(0);
    twin.metadata.name = Some("twin".into());
    world.create_node(twin);
    world.run(2).await;
    let said = shown(&world.status().conditions, "NodeReferencesUnique");
    assert!(
        said.starts_with("False MultipleNodesFound") && said.contains("twin"),
        "{said}"
    );
    assert!((world.store.lock().events.iter()).any(|event| {
        event.target.kind == Kind::MachinePool && event.reason == "MultipleNodesFound"
    }));
    assert_eq!(
        (world.references().len(), world.status().ready_replicas),
        (1, Some(1))
    );
    world.delete(Kind::Node, "twin");
    world.until_agreed(2).await;
    assert!(world.says("NodeReferencesUnique").starts_with("True"));
    assert_eq!(world.cloud.calls("CreateFleet"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_node_is_found_once_it_has_a_provider_id_in_any_of_its_spellings() {
    let mut world = standalone(&ROOMY).with_pool(1).await;
    let instance = world.cloud.machines().remove(0).instance;
    for spelling in [instance.provider_id(), format!("aws:////{}", instance.id)] {
        for (id, found) in [(None, 0), (Some(spelling), 1)] {
            let mut node = world.nodes().remove(0);
            node.spec.as_mut().unwrap().provider_id = id;
            world.store.lock().put(Object::Node(Box::new(node)));
            world.run(1).await;
            assert_eq!(world.references().len(), found);
        }
        assert!(world.is_agreed(1));
    }
}

#[tokio::test(start_paused = true)]
async fn instances_without_a_ready_node_are_listed_but_not_counted_as_ready() {
    let mut world = standalone(&ROOMY).with_pool(0).await;
    world.apply(machine_pool(3));
    world.run(10).await;
    let status = world.status();
    assert_eq!((status.replicas, status.ready_replicas), (Some(3), Some(0)));
    assert_eq!(
        (status.phase.unwrap().as_str(), status.node_refs.len()),
        ("ScalingUp", 0)
    );
    assert_eq!(world.pool().spec.provider_id_list, world.provider_ids());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_published_launched_or_deleted_on_a_partial_read() {
    for kind in [Kind::Node, Kind::NodeClaim] {
        let mut world = standalone(&ROOMY).with_pool(3).await;
        world.run(60).await;
        let (before, writes) = (world.provider_ids(), world.store.lock().writes);
        let mut listing = world.store.lock().listing(kind);
        let rest = listing.split_off(2);
        let tell = |world: &World, changes: &[Change]| {
            (changes.iter()).for_each(|change| world.store.lock().tell(kind, change));
        };
        tell(&world, &listing);
        world.apply(machine_pool(1));
        world.run(1800).await;
        assert_eq!(
            (world.provider_ids(), world.store.lock().writes),
            (before, writes)
        );
        tell(&world, &rest);
        world.until_agreed(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_carry_the_pools_labels_taints_and_annotations_and_no_node_pool() {
    let mut world = standalone(&ROOMY);
    let taints =
        serde_json::json!([{"key": "db", "effect": "NoSchedule", "propagation": "Always"}]);
    world.apply(crate::world::with(
        infrastructure(),
        "/spec/labels/role",
        "db".into(),
    ));
    world.apply(crate::world::with(
        machine_pool(1),
        "/spec/template/spec/taints",
        taints,
    ));
    world.until_agreed(1).await;
    let node = world.nodes().remove(0);
    let labels = ["role", "davit.dev/machine-pool", "karpenter.sh/nodepool"];
    let labels = labels.map(|key| node.labels().get(key).map(String::as_str));
    assert_eq!(labels, [Some("db"), Some("system"), None]);
    assert_eq!(node.annotations()["cluster.x-k8s.io/owner-name"], "system");
    assert_eq!(node.spec.unwrap().taints.unwrap()[0].key, "db");
}
