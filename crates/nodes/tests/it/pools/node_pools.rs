//! A NodePool with `spec.replicas` runs on the same engine.

use serde_json::{Value, json};

use super::fixture::{ROOMY, standalone};
use crate::world::{Workload, World, pool, with};

fn fixed(replicas: usize, revision: &str, budgets: &Value) -> Value {
    let pool = with(pool(), "/spec/replicas", json!(replicas));
    let pool = with(
        pool,
        "/spec/template/metadata/labels/revision",
        json!(revision),
    );
    with(
        pool,
        "/spec/disruption",
        json!({"consolidateAfter": "0s", "budgets": budgets}),
    )
}

async fn started(replicas: usize) -> World {
    let mut world = standalone(&ROOMY);
    world.options.machine_pools = None;
    world.restart();
    world.apply(fixed(replicas, "1", &json!([{"nodes": "100%"}])));
    world.until_ready(replicas).await;
    world
}

#[tokio::test(start_paused = true)]
async fn it_keeps_its_size_whatever_the_pods_need() {
    let mut world = started(3).await;
    world.run(900).await;
    world.deploy(Workload::new("web", 9, 1500, 100));
    world.run(900).await;
    assert_eq!((world.zones().as_str(), world.running()), ("abc", 3));
    assert_eq!(world.cloud.calls("CreateFleet"), 3);
    world.apply(fixed(1, "1", &json!([{"nodes": "0"}])));
    world.until_ready(1).await;
}

#[tokio::test(start_paused = true)]
async fn it_rolls_within_its_budgets() {
    let mut world = started(6).await;
    let before = world.provider_ids();
    world.apply(fixed(
        6,
        "2",
        &json!([{"nodes": "0", "reasons": ["Drifted"]}]),
    ));
    world.run(900).await;
    assert_eq!(world.provider_ids(), before);
    world.apply(fixed(6, "2", &json!([{"nodes": "2"}])));
    assert_eq!(world.watch_roll(6).await, (8, 6));
}

#[tokio::test(start_paused = true)]
async fn its_limit_on_nodes_caps_both_its_size_and_its_surge() {
    let mut world = started(1).await;
    let limited = |revision| {
        with(
            fixed(5, revision, &json!([{"nodes": "1"}])),
            "/spec/limits/nodes",
            json!(2),
        )
    };
    world.apply(limited("1"));
    world.until_ready(2).await;
    world.apply(limited("2"));
    world.run(600).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 2);
    assert!(world.events("Blocked")[0].contains("limits.nodes"));
}
