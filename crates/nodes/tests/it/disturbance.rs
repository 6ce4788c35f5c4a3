//! Saving the same with fewer evictions and fewer outages.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::world::disruption::{C6A, pool_with};
use crate::world::{Workload, World, class, pool, with};

fn all_pods(world: &World) -> BTreeSet<String> {
    world.kubernetes.running.keys().cloned().collect()
}

/// How many evicted pods were not among `first`, and so had been moved before.
fn moved_twice(world: &World, first: &BTreeSet<String>) -> usize {
    let evicted = &world.store.lock().evicted;
    evicted.iter().filter(|pod| !first.contains(*pod)).count()
}

/// A `c6a.large` for each workload in turn, which then runs there alone.
async fn one_node_each(workloads: Vec<Workload>) -> World {
    let mut world = World::selling(&["c6a.large"], pool());
    world.deploy(Workload::new("filler", 0, 1300, 100));
    for (at, workload) in workloads.into_iter().enumerate() {
        world.deploy(workload);
        world.scale("filler", at + 1);
        world.pass_minutes(2).await;
    }
    world.scale("filler", 0);
    world.pass_minutes(1).await;
    world
}

#[tokio::test(start_paused = true)]
async fn of_two_moves_that_save_the_same_the_one_that_takes_no_last_pod_is_made() {
    for is_single_first in [true, false] {
        // The single replica's node is the emptier one, which would otherwise go.
        let mut workloads = vec![
            Workload::plain_service("single", 1, 400),
            Workload::service("web", 1, 600),
        ];
        workloads.rotate_left(is_single_first.into());
        let mut world = one_node_each(workloads).await;
        assert_eq!(world.nodes().len(), 2);
        world.apply(pool_with(json!({})));
        world.pass_minutes(10).await;
        assert_eq!((world.nodes().len(), world.outages()), (1, Vec::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn drifted_nodes_that_would_take_each_others_pods_are_replaced_in_one_move() {
    let workloads = ["a", "b", "c"].map(|name| Workload::new(name, 1, 500, 100));
    let mut world = one_node_each(workloads.into()).await;
    let first = all_pods(&world);
    world.apply(with(
        class(),
        "/spec/amiSelectorTerms",
        json!([{"id": "ami-2"}]),
    ));
    world.pass_minutes(15).await;
    assert_eq!(
        (
            world.deleted_claims(),
            world.evictions(),
            moved_twice(&world, &first)
        ),
        (3, 3, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_pods_never_rest_puts_a_move_off_only_once() {
    let workloads = ["a", "b"].map(|name| Workload::new(name, 1, 500, 100));
    let mut world = one_node_each(workloads.into()).await;
    let busy = world
        .pod(&world.pods_of("b")[0])
        .spec
        .unwrap()
        .node_name
        .unwrap();
    world.edit(davit_nodes::cluster::Kind::Node, &busy, |node| {
        let labels = crate::world::store::metadata(node)
            .labels
            .get_or_insert_default();
        labels.insert("busy".into(), "true".into());
    });
    world.deploy(
        Workload::new("job", 0, 100, 100).with("/spec/nodeSelector", json!({"busy": "true"})),
    );
    world.apply(pool_with(json!({"consolidateAfter": "5m"})));
    for minute in 0..12 {
        world.scale("job", minute % 2);
        world.pass_minutes(1).await;
    }
    assert_eq!(world.nodes().len(), 1);
}

/// `DAVIT_TEST_SCALE_DOWNS=0..40` plays more.
#[tokio::test(start_paused = true)]
async fn a_scale_down_whose_nodes_become_eligible_one_by_one_moves_no_pod_twice() {
    for seed in crate::world::seeds("DAVIT_TEST_SCALE_DOWNS", 2, 8) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut world = World::selling(&C6A, pool_with(json!({"consolidateAfter": "2m"})));
        let names = ["a", "b", "c", "d"];
        for name in names {
            world.deploy(Workload::new(
                name,
                rng.random_range(8..20),
                rng.random_range(3..12) * 100,
                300,
            ));
            world.pass_minutes(1).await;
        }
        world.pass_minutes(30).await;
        world.store.lock().evicted.clear();
        let first = all_pods(&world);
        for name in names {
            world.scale(name, rng.random_range(1..5));
            world.run(10).await;
        }
        world.pass_minutes(40).await;
        let (twice, ratio) = (
            moved_twice(&world, &first),
            world.cost() / world.fresh_cost(&C6A),
        );
        println!(
            "seed {seed}: {} evictions, {twice} of moved pods; {ratio:.3} of a fresh plan",
            world.evictions()
        );
        assert_eq!(
            twice,
            0,
            "seed {seed}: {:#?}",
            world.events("DisruptionPlanned")
        );
    }
}
