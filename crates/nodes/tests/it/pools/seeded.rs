//! Pools under faults, with a controller that keeps being killed.

use std::time::Duration;

use davit_cloud::sim::{Config, Faults};
use davit_nodes::MachinePoolMode;
use davit_nodes::cluster::Kind;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::fixture::{ROOMY, changed, in_mode, machine_pool};
use crate::world::store::ApiFaults;
use crate::world::{World, account};

fn faulty_world(seed: u64, rng: &mut ChaCha8Rng) -> World {
    let account = Config {
        seed,
        boot_time: Duration::from_secs(rng.random_range(0..10)),
        faults: Faults {
            throttled: 0.03,
            lost_reply: 0.05,
            read_lag: Duration::from_secs(rng.random_range(0..5)),
            latency: Duration::from_millis(100),
            ..Faults::default()
        },
        ..account(&["m5.large"], &ROOMY)
    };
    let mut world = in_mode(account, MachinePoolMode::Standalone);
    world.options.read_lag = Duration::from_secs(10);
    world.store.lock().api_faults = ApiFaults {
        failures: 0.04,
        watch_lag: Duration::from_millis(rng.random_range(0..2000)),
        stalled: None,
    };
    world
}

/// Runs with kills until the pool has settled, and checks every second on the way.
async fn settle(world: &mut World, rng: &mut ChaCha8Rng, replicas: usize, check: impl Fn(&World)) {
    for second in 0..3600 {
        if world.is_down() || second == 0 {
            let life = if second < 120 {
                rng.random_range(5..400)
            } else {
                usize::MAX
            };
            world.start_for(life);
        }
        world.tick().await;
        check(world);
        if second > 10 && world.is_agreed(replicas) {
            return;
        }
    }
    panic!("{}: it does not settle\n{}", world.label, world.describe());
}

#[tokio::test(start_paused = true)]
async fn limits_hold_and_all_agrees_through_faults_and_kills() {
    for seed in crate::world::seeds("DAVIT_TEST_POOL_SEEDS", 10, 40) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut world = faulty_world(seed, &mut rng);
        let (surge, unavailable) = *[(1, 0), (0, 1), (2, 1)].choose(&mut rng).unwrap();
        let mut replicas = 0;
        world.apply(changed(0, surge, unavailable));
        world.apply(machine_pool(replicas));
        for revision in 1..6 {
            let before = replicas;
            let (least, most) = match rng.random_range(0..4) {
                0 => {
                    world.apply(changed(revision, surge, unavailable));
                    (replicas.saturating_sub(unavailable), replicas + surge)
                }
                1 if replicas > 0 => {
                    let lost = world.cloud.machines().choose(&mut rng).unwrap().clone();
                    world.cloud.interrupt(&lost.instance.id);
                    (replicas - 1, replicas + 1)
                }
                _ => {
                    replicas = rng.random_range(0..6);
                    world.apply(machine_pool(replicas));
                    (replicas.min(before), replicas.max(before))
                }
            };
            settle(&mut world, &mut rng, replicas, |world| {
                let is_within = world.available() >= least && world.claims().len() <= most;
                assert!(
                    is_within,
                    "seed {seed}: {least}..{most}\n{}",
                    world.describe()
                );
            })
            .await;
        }
        world.remove(Kind::MachinePool, "system");
        world.restart();
        let is_gone = |world: &World| world.find(Kind::MachinePool, "system").is_none();
        world.until("the pool is gone", is_gone).await;
        assert_eq!(
            (world.provider_ids().len(), world.claims().len()),
            (0, 0),
            "seed {seed}"
        );
    }
}
