//! The order in which a disruption evicts pods.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::disruption::pool_with;
use crate::world::{Workload, World, one_of, pool, with};

fn only(pool: Value, instance_type: &str) -> Value {
    let rules = json!([one_of("node.kubernetes.io/instance-type", &[instance_type])]);
    with(pool, "/spec/template/spec/requirements", rules)
}

/// One node with a large pod, and then one with four small ones. Both begin to drain, since their
/// pool has changed.
async fn draining(pool: Value, before: impl FnOnce(&mut World)) -> World {
    draining_with(Workload::new("db", 1, 3500, 100), pool, before).await
}

async fn draining_with(large: Workload, pool: Value, before: impl FnOnce(&mut World)) -> World {
    let mut world = World::selling(&["c5.xlarge", "c6a.xlarge"], only(pool, "c5.xlarge"));
    world.deploy(large);
    world.until_running(1).await;
    world.deploy(Workload::new("web", 4, 900, 100));
    world.until_running(5).await;
    world.apply(only(
        pool_with(json!({"budgets": [{"nodes": "2"}]})),
        "c6a.xlarge",
    ));
    world
        .until("the move", |world| !world.tainted().is_empty())
        .await;
    before(&mut world);
    world
        .until("both drains", |world| world.deleted_claims() == 2)
        .await;
    world
}

fn evicted(world: &World) -> Vec<String> {
    let names = world.store.lock().evicted.clone();
    let workloads = names.iter().map(|name| name.split_once('-').unwrap().0);
    workloads.map(str::to_owned).collect()
}

fn never_replace_the_large_pod(world: &mut World) {
    world.kubernetes.workloads.get_mut("db").unwrap().replicas = 0;
}

#[tokio::test(start_paused = true)]
async fn small_pods_go_once_the_large_pod_of_another_node_has_been_replaced() {
    let mut world = draining(pool(), |_| ()).await;
    world.run(3).await;
    assert_eq!(evicted(&world), ["db", "web", "web", "web", "web"]);
    assert_eq!((world.running(), world.events("Launched").len()), (5, 4));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_never_replaced_holds_the_others_up_for_half_a_minute() {
    let mut world = draining(pool(), never_replace_the_large_pod).await;
    world.run(27).await;
    assert_eq!(evicted(&world), ["db"]);
    world.run(4).await;
    assert_eq!(world.evictions(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_stateful_sets_pod_is_awaited_through_its_grace_period_up_to_five_minutes() {
    for (grace, wait) in [(60, 90), (3600, 330)] {
        let mut large = Workload::new("db", 1, 3500, 100)
            .with("/spec/terminationGracePeriodSeconds", json!(grace));
        large.template.owner_references_mut()[0].kind = "StatefulSet".into();
        let mut world = draining_with(large, pool(), never_replace_the_large_pod).await;
        world.run(wait - 3).await;
        assert_eq!(evicted(&world), ["db"]);
        world.run(4).await;
        assert_eq!(world.evictions(), 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_eviction_is_refused_holds_up_no_other() {
    let refuse = |world: &mut World| {
        let pods = world.kubernetes.running.keys();
        world.store.lock().budgeted = pods
            .filter(|name| name.starts_with("db"))
            .cloned()
            .collect();
    };
    let mut world = draining(pool(), refuse).await;
    world.run(2).await;
    assert_eq!(evicted(&world), ["web"; 4]);
}

#[tokio::test(start_paused = true)]
async fn no_pod_waits_on_a_node_that_must_end_soon() {
    let pool = with(
        pool(),
        "/spec/template/spec/terminationGracePeriod",
        json!("5m"),
    );
    let mut world = draining(pool, never_replace_the_large_pod).await;
    world.run(2).await;
    assert_eq!(world.evictions(), 5);
}

#[tokio::test(start_paused = true)]
async fn no_move_is_decided_while_an_evicted_pod_is_awaited() {
    let mut world = draining(pool(), never_replace_the_large_pod).await;
    let moves = world.events("DisruptionPlanned").len();
    world.deploy(Workload::new("api", 2, 100, 100));
    world.apply(only(
        pool_with(json!({"budgets": [{"nodes": "100%"}]})),
        "c5.xlarge",
    ));
    world.run(27).await;
    assert_eq!(
        world.events("DisruptionPlanned").len(),
        moves,
        "{}",
        world.describe()
    );
    world
        .until("the next move", |world| {
            world.events("DisruptionPlanned").len() > moves
        })
        .await;
}
