//! What the controller's pass over a machine pool costs, in clusters of any size.
//!
//! `cargo bench -p davit-nodes --bench references` exits 1 if the pass grows with the cluster, or a
//! steady pool causes a request. `scripts/compare-peers` times Cluster API's own pass.
#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark")]

#[path = "../tests/it/pools/fixture.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod fixture;
#[path = "../tests/it/world/mod.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod world;

use std::process::ExitCode;
use std::time::Duration;

use davit_nodes::cluster::Object;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Map, Value, json};
use world::World;

const POOLS: [usize; 3] = [10, 100, 1000];
const CLUSTERS: [usize; 3] = [100, 1000, 10_000];
const PASSES: usize = 10;
const ROUNDS: usize = 8;
/// What deeper trees and the machine's noise may add, in a cluster up to 100 times as large.
const MOST_GROWTH: f64 = 2.0;

/// A Node with as much on it as one of EKS has.
fn node(at: usize, provider_id: &str) -> Node {
    let pairs = |count: usize| -> Map<_, _> {
        let pair = |n| {
            (
                format!("example.com/some-key-{n}"),
                json!(format!("value-{n}")),
            )
        };
        (0..count).map(pair).collect()
    };
    let image = |n: usize| {
        let names = [
            format!("registry.example/team/app-{n}@sha256:{n:064}"),
            format!("registry.example/team/app-{n}:1.2.3"),
        ];
        json!({"names": names, "sizeBytes": 50_000_000})
    };
    let kinds = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"];
    let conditions = kinds.map(|kind| json!({"type": kind, "status": if kind == "Ready" { "True" } else { "False" }, "reason": "Kubelet", "message": "the kubelet says so"}));
    let amounts = json!({"cpu": "2", "memory": "7Gi", "pods": "29", "ephemeral-storage": "18Gi"});
    let node = json!({
        "metadata": {"name": format!("other-{at}"), "uid": format!("other-{at}"), "labels": pairs(30), "annotations": pairs(6)},
        "spec": {"providerID": provider_id},
        "status": {"capacity": amounts, "allocatable": amounts, "conditions": conditions, "images": (0..20).map(image).collect::<Vec<_>>()},
    });
    serde_json::from_value(node).unwrap()
}

/// Noise only ever adds time.
fn least(seconds: Vec<f64>) -> f64 {
    seconds.into_iter().fold(f64::INFINITY, f64::min)
}

/// Adds Nodes of another provider, each with a NodeClaim, so that both indexes grow.
fn grow(world: &mut World, from: usize, to: usize) {
    for at in from..to {
        let id = format!("other:///{at}");
        let class = json!({"group": "example.com", "kind": "Other", "name": "other"});
        let claim = world::claim(&format!("other-{at}"));
        let claim = world::with(claim, "/spec/nodeClassRef", class);
        world.apply(world::with(
            claim,
            "/status/providerID",
            Value::from(id.as_str()),
        ));
        world
            .store
            .lock()
            .put(Object::Node(Box::new(node(at, &id))));
    }
}

/// How many passes there have been, and their seconds in all.
fn passes(world: &World) -> (f64, f64) {
    let text = world.metrics.render();
    let read = |suffix: &str| {
        let name = format!("davit_pool_pass_duration_seconds_{suffix} ");
        let mut values = text.lines().filter_map(|line| line.strip_prefix(&name));
        values.next().unwrap().parse().unwrap()
    };
    (read("count"), read("sum"))
}

/// The seconds of a pass that a change to this object sets off.
async fn pass(world: &World, object: &Object) -> f64 {
    let mut samples = Vec::new();
    while samples.len() < PASSES {
        let (before, version) = (passes(world), world.store.lock().version);
        world.edit_metadata(object.clone(), |metadata| {
            let labels = metadata.labels.get_or_insert_default();
            labels.insert("touched".into(), version.to_string());
        });
        tokio::time::sleep(Duration::from_millis(200)).await;
        let after = passes(world);
        assert!(after.0 > before.0, "the change must set off a pass");
        samples.push((after.1 - before.1) / (after.0 - before.0));
    }
    least(samples)
}

/// The pass alone; the pass after a change to a Node, which has the other loops walk the cluster and
/// so empties the processor's caches; and the requests of both and of ten more minutes.
async fn measure(world: &World, own: &Object) -> (f64, f64, usize) {
    tokio::time::sleep(Duration::from_mins(1)).await;
    let requests = world.store.lock().writes;
    let (mut alone, mut cold) = (f64::INFINITY, f64::INFINITY);
    // The samples of one round are so close in real time that one disturbance spoils them all.
    for _ in 0..ROUNDS {
        alone = alone.min(pass(world, &Object::MachinePool(Box::new(world.pool()))).await);
        cold = cold.min(pass(world, own).await);
        std::thread::sleep(Duration::from_millis(100));
    }
    tokio::time::sleep(Duration::from_mins(10)).await;
    (alone, cold, world.store.lock().writes - requests)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    println!("| Pool | Cluster | Whole pass | After a Node changes | Requests |");
    println!("| --- | --- | --- | --- | --- |");
    let mut is_met = true;
    for pool in POOLS {
        let zones = ["a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2", "c3"];
        let mut world = fixture::standalone(&zones.map(|name| (name, 4000)))
            .with_pool(pool)
            .await;
        let own = Object::Node(Box::new(world.nodes().remove(0)));
        let (mut size, mut first) = (pool, None);
        for cluster in CLUSTERS.into_iter().filter(|cluster| *cluster >= pool) {
            grow(&mut world, size, cluster);
            size = cluster;
            let (seconds, cold, requests) = measure(&world, &own).await;
            is_met &= requests == 0 && seconds <= *first.get_or_insert(seconds) * MOST_GROWTH;
            let [alone, cold] = [seconds, cold].map(|time| time * 1e6);
            println!("| {pool} | {cluster} | {alone:.1} µs | {cold:.1} µs | {requests} |");
        }
        world.kill();
    }
    let verdict = if is_met { "met" } else { "MISSED" };
    println!(
        "\n{verdict}: no request, and a pass at most {MOST_GROWTH} times that in the smallest cluster"
    );
    ExitCode::from(u8::from(!is_met))
}
