//! One pool for davit, while Karpenter keeps the rest. Karpenter itself does not run here.

use davit_api::names::{label, tag};
use davit_nodes::cluster::Kind;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::safety::karpenter;
use crate::world::store::metadata;
use crate::world::{Workload, World, account, one_of, pool, with};

fn own_pool() -> Value {
    let named = with(pool(), "/metadata/name", json!("trial"));
    with(
        named,
        "/spec/template/spec/nodeClassRef/group",
        json!("davit.dev"),
    )
}

fn on_trial(name: &str, replicas: usize) -> Workload {
    Workload::new(name, replicas, 1500, 100)
        .with("/spec/nodeSelector", json!({label::NODE_POOL: "trial"}))
}

/// The pool `general` has one node, whose claim has none of davit's records. No controller runs.
pub(crate) async fn as_karpenter_keeps_it(free_addresses: u32) -> World {
    let mut world = World::started(account(&["m5.large"], &[("a", free_addresses)]));
    world.deploy(Workload::new("web", 1, 1500, 100));
    world.until_ready(1).await;
    world.run(5).await;
    world.kill();
    let name = world.claims()[0].name_any();
    world.edit(Kind::NodeClaim, &name, |claim| {
        metadata(claim).annotations = None
    });
    world.apply(karpenter(2));
    world
}

/// The versions of the objects that are Karpenter's.
fn versions(world: &World, claim: &str, node: &str) -> Vec<Option<String>> {
    let theirs = [
        (Kind::NodeClaim, claim),
        (Kind::Node, node),
        (Kind::NodePool, "general"),
        (Kind::EC2NodeClass, "default"),
    ];
    let version = |(kind, name)| {
        metadata(&mut world.get(kind, name).unwrap())
            .resource_version
            .clone()
    };
    theirs.into_iter().map(version).collect()
}

async fn beside(free_addresses: u32) -> World {
    let mut world = as_karpenter_keeps_it(free_addresses).await;
    world.apply(own_pool());
    world.options.beside_karpenter = true;
    world.restart();
    world
}

#[tokio::test(start_paused = true)]
async fn only_pods_that_name_its_pool_are_served_and_nothing_of_karpenters_is_touched() {
    let mut world = beside(251).await;
    let (claim, node) = (world.claims()[0].name_any(), world.nodes()[0].name_any());
    // Karpenter has yet to act on these, and davit must not do it instead.
    world.delete(Kind::NodeClaim, &claim);
    world.delete(Kind::Node, &node);
    world.deploy(
        Workload::new("theirs", 3, 1500, 100).with("/spec/nodeSelector", json!({"team": "x"})),
    );
    let before = versions(&world, &claim, &node);
    world.deploy(on_trial("ours", 2));
    world.pass_minutes(30).await;
    assert_eq!((world.running(), world.instances().len()), (3, 3));
    assert_eq!(versions(&world, &claim, &node), before);
    assert_eq!(world.events("FailedProvisioning"), [""; 0]);

    // Karpenter would end an instance with this tag, and take a Node with this label for its own.
    let machines = world.cloud.machines();
    let tagged = machines
        .iter()
        .filter(|machine| machine.instance.tags.contains_key(tag::NODE_CLASS));
    let nodes = world.nodes();
    let labelled = nodes
        .iter()
        .filter(|node| node.labels().contains_key(label::NODE_CLASS));
    assert_eq!((tagged.count(), labelled.count()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_either_could_serve_is_left_to_karpenter() {
    let mut world = beside(251).await;
    let naming = |name, pools: &[&str]| {
        let term = json!({"matchExpressions": [crate::world::one_of(label::NODE_POOL, pools)]});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        Workload::new(name, 1, 1500, 100).with("/spec/affinity/nodeAffinity", affinity)
    };
    world.deploy(Workload::new("any", 1, 1500, 100));
    world.deploy(naming("either", &["trial", "general"]));
    world.run(120).await;
    assert_eq!(world.claims().len(), 1);
    world.deploy(naming("ours", &["trial"]));
    world.run(10).await;
    assert_eq!(world.claims().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_ledger_keeps_room_for_karpenters_nodes_to_grow() {
    let mut world = beside(70).await;
    world.run(5).await;
    assert_eq!(world.ledger("a").usable, 40);
    world.deploy(on_trial("ours", 4));
    world.run(300).await;
    assert!(world.running() > 1);
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn its_pool_keeps_its_nodes_when_it_takes_over_the_whole_cluster() {
    let mut world = beside(251).await;
    world.deploy(on_trial("ours", 1));
    world.until_running(2).await;
    world.apply(karpenter(0));
    world.options.beside_karpenter = false;
    world.restart();
    world.deploy(Workload::new("web", 2, 1500, 100));
    world.pass_minutes(20).await;
    assert_eq!((world.running(), world.deleted_claims()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn taking_over_a_spot_node_warns_if_its_pool_would_now_buy_on_demand() {
    let buying = |kind| {
        let rules = json!([one_of(label::CAPACITY_TYPE, &[kind])]);
        with(pool(), "/spec/template/spec/requirements", rules)
    };
    for (bought, taken_over, warnings) in [
        ("spot", pool(), 1),
        ("spot", buying("spot"), 0),
        ("on-demand", pool(), 0),
    ] {
        let mut world = World::selling(&["m5.large"], buying(bought));
        world.deploy(Workload::new("web", 1, 1500, 100));
        world.until_ready(1).await;
        world.kill();
        let name = world.claims()[0].name_any();
        world.edit(Kind::NodeClaim, &name, |claim| {
            metadata(claim).annotations = None
        });
        world.apply(taken_over);
        world.restart();
        world.run(120).await;
        assert_eq!(world.events("CapacityTypeNotStated").len(), warnings);
        assert_eq!(world.claims()[0].name_any(), name);
    }
}
