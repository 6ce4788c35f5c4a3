//! Random clusters under every fault at once, with a controller that keeps being killed.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_api::names::condition;
use davit_capacity::{Catalogue, Cni, Pool};
use davit_cloud::sim::{Config, Defect, Faults};
use davit_nodes::cluster::{Kind, Object};
use kube::ResourceExt;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::world::kubernetes::pods;
use crate::world::store::ApiFaults;
use crate::world::{Workload, World, account, claim, one_of, pool, with};

const TYPES: [&str; 3] = ["c5.large", "m5.large", "m5.xlarge"];
const ZONES: [&str; 2] = ["a", "b"];
const SUBNETS: [&str; 3] = ["a1", "a2", "b1"];
const CNI_SETTINGS: [&[(&str, &str)]; 4] = [
    &[],
    &[("WARM_ENI_TARGET", "0")],
    &[("WARM_IP_TARGET", "2"), ("MINIMUM_IP_TARGET", "5")],
    &[("ENABLE_PREFIX_DELEGATION", "true")],
];

fn seconds(rng: &mut ChaCha8Rng, most: f64) -> Duration {
    Duration::from_secs_f64(rng.random_range(0.0..most))
}

fn random_world(seed: u64, rng: &mut ChaCha8Rng) -> (World, Cni) {
    let free = SUBNETS.map(|name| (name, *[4, 15, 40, 70, 200].choose(rng).unwrap()));
    let mut world = World::new(Config {
        seed,
        boot_time: seconds(rng, 10.0),
        cni_step_time: seconds(rng, 2.0),
        faults: Faults {
            throttled: 0.03,
            internal_error: 0.03,
            lost_reply: 0.06,
            sold_out: 0.1,
            never_joins: 0.1,
            read_lag: seconds(rng, 6.0),
            latency: Duration::from_millis(200),
            scattered_addresses: false,
        },
        ..account(&TYPES, &free)
    });
    world.store.lock().api_faults = ApiFaults {
        failures: 0.03,
        watch_lag: seconds(rng, 2.0),
        stalled: None,
    };
    world.options.read_lag = Duration::from_secs(10);
    world.options.registration_timeout = Duration::from_secs(45);
    world.options.sweep_interval = Duration::from_secs(40);
    world.options.dry_runs = true;
    if seed % 4 == 3 {
        world.cloud.set_defect(TYPES[0], Some(Defect::NeverJoins));
    }
    let settings = CNI_SETTINGS.choose(rng).unwrap();
    world.set_cni(settings);
    if rng.random_bool(0.3) {
        world.apply(with(
            pool(),
            "/spec/template/spec/requirements",
            json!([one_of("karpenter.sh/capacity-type", &["spot", "on-demand"])]),
        ));
    }
    if rng.random_bool(0.3) {
        world.deploy(Workload::daemon("agent", rng.random()));
    }
    (world, Cni::from_env(settings.iter().copied()).unwrap())
}

/// Something that users, AWS or the API server might do.
fn inject_change(world: &mut World, rng: &mut ChaCha8Rng) {
    match rng.random_range(0..8) {
        0 => drop(
            world
                .cloud
                .machines()
                .choose(rng)
                .map(|machine| world.cloud.interrupt(&machine.instance.id)),
        ),
        1 | 2 => drop(
            world
                .claims()
                .choose(rng)
                .map(|claim| world.delete(Kind::NodeClaim, &claim.name_any())),
        ),
        3 => drop(
            world
                .nodes()
                .choose(rng)
                .map(|node| world.delete(Kind::Node, &node.name_any())),
        ),
        4 => world.apply(claim(&format!("by-hand-{}", rng.random::<u32>()))),
        5 => {
            let (mut objects, kind) = (
                world.store.lock(),
                *[Kind::NodeClaim, Kind::Node, Kind::Pod]
                    .choose(rng)
                    .unwrap(),
            );
            objects
                .listing(kind)
                .iter()
                .for_each(|change| objects.tell(kind, change));
        }
        _ => deploy(world, rng),
    }
}

fn deploy(world: &mut World, rng: &mut ChaCha8Rng) {
    let name = format!("app{}", world.kubernetes.workloads.len());
    let (most, millicores) = *[(12, 50), (4, 700), (3, 1500), (1, 3000)]
        .choose(rng)
        .unwrap();
    let workload = Workload::new(&name, rng.random_range(1..=most), millicores, 200);
    world.deploy(if rng.random_bool(0.4) {
        workload.in_zone(ZONES.choose(rng).unwrap())
    } else {
        workload
    });
}

/// Every claim has a Ready node, every instance a claim, and every pod runs or has been told that
/// the addresses are used up.
fn is_settled(world: &World) -> bool {
    let objects = world.store.lock();
    let mut claimed = BTreeSet::new();
    for object in objects.of(Kind::NodeClaim) {
        match object {
            Object::NodeClaim(claim)
                if claim.is(condition::READY) && claim.metadata.deletion_timestamp.is_none() =>
            {
                claimed.insert(claim.provider_id().unwrap().to_owned());
            }
            _ => return false,
        }
    }
    let is_refused = |name: &str| {
        let last = objects
            .events
            .iter()
            .rfind(|event| event.target.key.name == name);
        last.is_some_and(|event| event.message.contains("subnet-"))
    };
    pods(&objects).all(|pod| {
        world.kubernetes.running.contains_key(&pod.name_any()) || is_refused(&pod.name_any())
    }) && objects.of(Kind::Node).count() == claimed.len()
        && world
            .cloud
            .machines()
            .iter()
            .map(|machine| machine.instance.provider_id())
            .collect::<BTreeSet<_>>()
            == claimed
}

/// What a subnet has left, beyond what the CNI may still take for its full nodes.
///
/// The CNI stops once a node has an address for each of its pods. How much of `WARM_IP_TARGET` it has
/// taken on top by then, perhaps on one more interface, depends on how fast the pods came. One
/// filling shows only one such outcome, and the ledger must allow for all.
fn spare_addresses(world: &World, cni: &Cni, subnet: &str) -> u32 {
    let per_node = match cni {
        Cni::Vpc(vpc) if vpc.warm_ips > 0 => vpc.warm_ips + 1,
        _ => 0,
    };
    let nodes = world.instances().into_iter();
    let open = nodes
        .filter(|node| node.ends_with(subnet))
        .map(|_| per_node);
    world
        .cloud
        .free_addresses(subnet)
        .saturating_sub(open.sum())
}

/// With every node full, no subnet that a waiting pod may use has room for the least node that holds it.
fn assert_none_could_be_served(world: &World, cni: &Cni) {
    let waiting: Vec<_> = pods(&world.store.lock())
        .filter(|pod| !world.kubernetes.running.contains_key(&pod.name_any()))
        .cloned()
        .collect();
    let catalogue = Catalogue::embedded();
    let daemons = u32::from(world.kubernetes.workloads.contains_key("agent"));
    for pod in waiting {
        let requests = &world.kubernetes.workloads[&pod.labels()["app"]].requests;
        let holds = |instance: &&_| {
            Pool::default()
                .node_size(instance, cni)
                .allocatable
                .get("cpu")
                >= requests.get("cpu") + 10
        };
        let types = TYPES
            .iter()
            .filter_map(|name| catalogue.get(name))
            .filter(holds);
        let least = types
            .map(|instance| cni.reservation(instance, 1 + daemons, 0))
            .min_by_key(davit_capacity::AddressUse::total)
            .unwrap();
        let zone = pod
            .spec
            .as_ref()
            .unwrap()
            .node_selector
            .iter()
            .flatten()
            .next()
            .map_or("", |(_, zone)| &zone[zone.len() - 1..]);
        for subnet in SUBNETS.iter().filter(|name| name.starts_with(zone)) {
            let free = spare_addresses(world, cni, &format!("subnet-{subnet}"));
            let lacks_prefixes = world
                .ledger(subnet)
                .usable_prefixes
                .is_some_and(|left| left < least.prefixes());
            assert!(
                free < least.total() || lacks_prefixes,
                "{}: {} waits, and {subnet} has {free} to spare\n{}",
                world.label,
                pod.name_any(),
                world.describe()
            );
        }
    }
}

#[derive(Debug, Default)]
struct Tally {
    runs: usize,
    kills: usize,
    fleets: usize,
    running: usize,
    refused: usize,
}

async fn play(seed: u64, tally: &mut Tally) {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut world, cni) = random_world(seed, rng);
    deploy(&mut world, rng);
    deploy(&mut world, rng);
    for _ in 0..40 {
        if world.is_down() {
            let ending = world.ending().await;
            assert!(ending.is_none(), "seed {seed}: it stopped with {ending:?}");
            world.start_for(rng.random_range(1..250));
            tally.kills += 1;
        }
        if rng.random_bool(0.08) {
            inject_change(&mut world, rng);
        }
        world.tick().await;
    }
    world.cloud.set_faults(Faults::default());
    world.store.lock().api_faults = ApiFaults::default();
    world.restart();
    // A pod that was refused gets another chance when addresses come back, so one calm look is not enough.
    for round in 0.. {
        assert!(
            round < 20,
            "seed {seed}: it never comes to rest\n{}",
            world.describe()
        );
        world.until("all is settled", is_settled).await;
        let fleets = world.cloud.calls("CreateFleet");
        let all_run = pods(&world.store.lock()).count() == world.running();
        world.run(if all_run { 3 } else { 200 }).await;
        if is_settled(&world) && (all_run || world.cloud.calls("CreateFleet") == fleets) {
            break;
        }
    }
    world.assert_no_overdraft_when_full().await;
    assert_none_could_be_served(&world, &cni);
    tally.fleets += world.cloud.calls("CreateFleet");
    tally.running += world.running();
    tally.refused += pods(&world.store.lock()).count() - world.running();
}

/// `DAVIT_TEST_SEEDS=17..18` replays a run, and a wider range searches further.
fn seeds() -> std::ops::Range<u64> {
    crate::world::seeds("DAVIT_TEST_SEEDS", 100, 1000)
}

#[expect(clippy::print_stdout, reason = "shown with --nocapture")]
fn play_all(seeds: impl Iterator<Item = u64>) {
    let mut tally = Tally::default();
    for seed in seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
            .block_on(play(seed, &mut tally));
        tally.runs += 1;
    }
    println!("{tally:?}");
    let Tally {
        runs,
        kills,
        fleets,
        running,
        refused,
    } = tally;
    let is_rough =
        kills > 2 * runs && fleets > 2 * runs && running > 4 * runs && refused > runs / 10;
    assert!(is_rough || runs < 50, "the runs have become too tame");
}

#[test]
fn no_even_seed_overdraws_duplicates_leaks_or_strands_a_pod() {
    play_all(seeds().filter(|seed| seed % 2 == 0));
}

#[test]
fn no_odd_seed_overdraws_duplicates_leaks_or_strands_a_pod() {
    play_all(seeds().filter(|seed| seed % 2 == 1));
}

/// One claim from its creation to its end, killed at the first step, then at the second, and so on.
#[tokio::test(start_paused = true)]
async fn a_kill_at_any_step_of_a_claims_life_leaves_one_instance_and_then_none() {
    for steps in 1.. {
        let mut config = account(&["m5.large"], &[("a", 30)]);
        config.boot_time = Duration::from_secs(2);
        config.faults.read_lag = Duration::from_secs(2);
        let mut world = World::new(config);
        world.label = format!("killed after {steps} steps");
        world.deploy(Workload::new("web", 1, 100, 100));
        world.start_for(steps);
        let mut was_killed = false;
        let mut wait_for = async |world: &mut World, holds: fn(&World) -> bool| {
            while !holds(world) {
                world
                    .until("it holds, or the controller is killed", |world| {
                        holds(world) || world.is_down()
                    })
                    .await;
                if world.is_down() {
                    was_killed = true;
                    world.restart();
                }
            }
        };
        wait_for(&mut world, |world| {
            world.running() == 1 && world.claims()[0].is(condition::READY)
        })
        .await;
        assert_eq!(world.instances(), ["m5.large subnet-a"], "{}", world.label);
        assert_eq!(world.events("InstanceLost"), [""; 0], "{}", world.label);

        world.deploy(Workload::new("web", 0, 100, 100));
        world.delete(Kind::NodePool, "general");
        world.delete(Kind::NodeClaim, &world.claims()[0].name_any());
        wait_for(&mut world, |world| world.claims().is_empty()).await;
        assert_eq!(
            (world.cloud.machines().len(), world.nodes().len()),
            (0, 0),
            "{}",
            world.label
        );
        assert_eq!(world.cloud.free_addresses("subnet-a"), 30);
        world.kill();
        if !was_killed {
            assert!(steps > 50, "a claim's life has only {steps} steps");
            break;
        }
    }
}
