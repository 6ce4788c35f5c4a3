//! A week in the life of a cluster: five days of changing load, interruptions, drift, restarts and
//! successors that never start,
//! then a day to converge and a day in which nothing may move.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_api::NodeClaim;
use davit_api::names::{condition, label};
use davit_cloud::sim::{Config, Faults};
use jiff::{SignedDuration, Timestamp};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::world::disruption::{disruption_state, instance_id, pool_with, spot_warning};
use crate::world::prices::{overlay, reservation, reserved_instances, reserving};
use crate::world::store::{ApiFaults, Deletion, EPOCH};
use crate::world::{Workload, World, account, class, with};

const TYPES: [&str; 6] = [
    "c6a.large",
    "c6a.xlarge",
    "c6a.2xlarge",
    "m6a.large",
    "m6a.xlarge",
    "m5.xlarge",
];
/// Name, most replicas, millicores and MiB.
const WORKLOADS: [(&str, usize, i64, i64); 4] = [
    ("web", 24, 400, 600),
    ("api", 8, 1100, 900),
    ("cache", 4, 300, 5000),
    ("batch", 3, 2600, 2000),
];
/// Deployments whose pods get their successors first: name, most replicas, and the `minAvailable` of
/// their PodDisruptionBudget if they have one. Their autoscaler never goes below one replica.
const SERVICES: [(&str, usize, Option<usize>); 3] = [
    ("login", 1, Some(1)),
    ("search", 1, None),
    ("cart", 3, None),
];
/// How long the controller may take to hear of what it must count.
const LAG: SignedDuration = SignedDuration::from_secs(3);

struct Week {
    world: World,
    rng: ChaCha8Rng,
    /// The budget that always holds: a number of nodes, or a percentage.
    budget: (usize, bool),
    /// The hour at which a daily freeze of six hours begins, on all but empty nodes.
    freeze: i8,
    /// Instances that were warned, each with when EC2 takes it.
    warned: Vec<(Timestamp, String)>,
    interrupted: BTreeSet<String>,
    restarts_in_drains: usize,
    /// For a week with overlays, commitments and reservations, how many reservations it has had.
    reservations: Option<u32>,
    restarts_in_surges: usize,
}

impl Week {
    fn new(seed: u64, has_prices: bool) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let faults = Faults {
            throttled: 0.01,
            lost_reply: 0.02,
            sold_out: 0.05,
            never_joins: 0.02,
            read_lag: Duration::from_secs(3),
            latency: Duration::from_millis(200),
            ..Faults::default()
        };
        let mut world = World::new(Config {
            seed,
            faults,
            ..account(&TYPES, &[("a", 2000), ("b", 2000)])
        });
        world.store.lock().api_faults = ApiFaults {
            failures: 0.01,
            watch_lag: Duration::from_secs(1),
            stalled: None,
        };
        world.kubernetes.spreads = true;
        world.options.interruption_queue = Some("notices".into());
        // Reading AWS every minute for a week would be most of the test's work.
        world.options.refresh_interval = Duration::from_mins(30);
        world.options.sweep_interval = Duration::from_mins(30);
        world.options.registration_timeout = Duration::from_mins(3);
        let budget = *[(1, false), (2, false), (10, true), (40, true)]
            .choose(&mut rng)
            .unwrap();
        let freeze = rng.random_range(0..18);
        let mut week = Self {
            world,
            rng,
            budget,
            freeze,
            warned: Vec::new(),
            interrupted: BTreeSet::new(),
            restarts_in_drains: 0,
            reservations: has_prices.then_some(0),
            restarts_in_surges: 0,
        };
        if has_prices {
            week.world.apply(week.class());
            (0..3).for_each(|kind| week.change_prices(kind));
        }
        week.world.apply(week.pool("15h"));
        for (name, _, millicores, mib) in WORKLOADS {
            week.world.deploy(Workload::new(name, 0, millicores, mib));
            week.rescale(name);
        }
        for (name, _, min_available) in SERVICES {
            week.world
                .deploy(Workload::service(name, 1, 200).with_min_ready(10));
            if let Some(least) = min_available {
                week.world.guard(name, least);
            }
        }
        week.world.restart();
        week
    }

    fn pool(&self, expire_after: &str) -> Value {
        let always = format!("{}{}", self.budget.0, if self.budget.1 { "%" } else { "" });
        let freeze = json!({"nodes": "0", "schedule": format!("0 {} * * *", self.freeze), "duration": "6h", "reasons": ["Underutilized", "Drifted"]});
        let pool =
            pool_with(json!({"consolidateAfter": "2m", "budgets": [{"nodes": always}, freeze]}));
        with(pool, "/spec/template/spec/expireAfter", json!(expire_after))
    }

    fn class(&self) -> Value {
        match self.reservations {
            Some(_) => with(
                reserving(class()),
                "/spec/blockDeviceMappings",
                json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100Gi"}}]),
            ),
            None => class(),
        }
    }

    /// Replaces the overlay, the commitment or the reservation. One overlay in five is faulty.
    fn change_prices(&mut self, kind: u32) {
        let instance_type = *TYPES.choose(&mut self.rng).unwrap();
        let count = self.rng.random_range(1..4);
        match (kind, &mut self.reservations) {
            (_, None) => {}
            (0, _) => {
                let change = ["-40%", "-15%", "+30%", "+0.02", "cheap"].choose(&mut self.rng);
                let spec = json!({"priceAdjustment": change});
                self.world
                    .apply(overlay("deal", label::INSTANCE_TYPE, instance_type, spec));
            }
            (1, _) if self.rng.random_bool(0.5) => {
                self.world.apply(reserved_instances(instance_type, count))
            }
            (1, _) => {
                let plan =
                    json!({"hourlyCommitment": 0.1 * f64::from(count), "discountPercent": 28});
                let stated = reserved_instances(instance_type, count);
                self.world
                    .apply(with(stated, "/spec", json!({"savingsPlan": plan})));
            }
            (_, Some(number)) => {
                self.world.cloud.end_reservation(&format!("cr-{number}"));
                *number += 1;
                self.world.cloud.reserve(reservation(
                    &format!("cr-{number}"),
                    instance_type,
                    count,
                ));
            }
        }
    }

    fn rescale(&mut self, name: &str) {
        let (_, most, ..) = WORKLOADS
            .iter()
            .find(|workload| workload.0 == name)
            .unwrap();
        let replicas = self.rng.random_range(0..=*most);
        self.world.scale(name, replicas);
        if name != "batch" {
            self.world.guard(name, replicas.saturating_sub(1));
        }
    }

    fn inject_change(&mut self) {
        if self.reservations.is_some() && self.rng.random_bool(0.5) {
            let kind = self.rng.random_range(0..3);
            self.change_prices(kind);
        }
        match self.rng.random_range(0..10) {
            0 => {
                let image = format!("ami-{}", self.rng.random::<u16>());
                self.world.apply(with(
                    self.class(),
                    "/spec/amiSelectorTerms",
                    json!([{"id": image}]),
                ));
            }
            1 | 2 => {
                let claims = self.world.claims();
                if let Some(claim) = claims
                    .choose(&mut self.rng)
                    .filter(|claim| claim.is(condition::READY))
                {
                    let id = instance_id(claim).to_owned();
                    self.world.cloud.send_message(spot_warning(&id));
                    self.interrupted.insert(id.clone());
                    self.warned
                        .push((self.world.now() + Duration::from_mins(2), id));
                }
            }
            _ => {
                let name = WORKLOADS.choose(&mut self.rng).unwrap().0;
                self.rescale(name);
            }
        }
    }

    /// An autoscaler acts, or the new pods of a service begin or cease to fail.
    fn change_a_service(&mut self) {
        let (name, most, _) = *SERVICES.choose(&mut self.rng).unwrap();
        self.world.scale(name, self.rng.random_range(1..=most));
        self.world.break_new_pods(name, self.rng.random_bool(0.15));
    }

    async fn until_hour(&mut self, hour: u64, is_rough: bool) {
        let mut next_change = self.world.now();
        while self.world.now() < EPOCH + Duration::from_hours(hour) {
            self.world.stride().await;
            let now = self.world.now();
            for (_, id) in self.warned.extract_if(.., |(at, _)| *at <= now) {
                self.world.cloud.interrupt(&id);
            }
            if is_rough && now >= next_change {
                self.inject_change();
                self.change_a_service();
                // Often enough, the next change falls into the disruptions that this one causes.
                let most = if self.rng.random_bool(0.4) {
                    300
                } else {
                    30_000
                };
                next_change = now + Duration::from_secs(self.rng.random_range(0..most));
            }
            if is_rough && self.rng.random_bool(0.01) && !self.world.detached_pods().is_empty() {
                let (name, most, _) = SERVICES[2];
                self.world.scale(name, self.rng.random_range(1..=most));
            }
            if is_rough && self.rng.random_bool(0.02) && self.world.is_busy() {
                self.restarts_in_surges += usize::from(!self.world.detached_pods().is_empty());
                let is_draining = self
                    .world
                    .claims()
                    .iter()
                    .any(|claim| claim.metadata.deletion_timestamp.is_some());
                self.restarts_in_drains += usize::from(is_draining);
                self.world.restart();
            }
            assert!(
                !self.world.is_down(),
                "{}: the controller has ended",
                self.world.label
            );
        }
    }

    /// Only an interruption took a service's last pod, and no pod is left detached.
    #[expect(clippy::print_stdout, reason = "shown with --nocapture")]
    fn judge_services(&self) {
        let (world, label) = (&self.world, &self.world.label);
        let mut outages = world.outages();
        outages.retain(|outage| !self.interrupted.contains(&outage.instance));
        assert!(outages.is_empty(), "{label}: {outages:?}");
        assert_eq!(world.detached_pods(), [""; 0], "{label}");
        let [completed, failed] =
            ["SurgeCompleted", "SurgeFailed"].map(|reason| world.events(reason).len());
        println!(
            "{label}: {completed} successors took over, {failed} failed; {} restarts in surges",
            self.restarts_in_surges
        );
        assert!(
            completed >= 10 && self.restarts_in_surges > 0,
            "{label}: the week has too few successors"
        );
    }

    /// A claim that a disruption deleted was within the budgets, and its replacements were Ready.
    fn judge(&self, Deletion { at, claim, claims }: &Deletion) {
        let (leaving, label) = (disruption_state(claim)["leaving"].take(), &self.world.label);
        let Some(reason) = leaving["reason"].as_str() else {
            return;
        };
        if self.interrupted.contains(instance_id(claim)) {
            return;
        }
        let mut replacements = claims
            .iter()
            .filter(|other| disruption_state(other)["launchedFor"] == leaving["id"]);
        assert!(
            replacements.all(|other| other.is(condition::INITIALIZED)),
            "{label}: at {at} a replacement was not Ready"
        );
        if reason == "Expired" {
            return;
        }
        let is_frozen = |at: Timestamp| {
            (self.freeze..self.freeze + 6).contains(&at.to_zoned(jiff::tz::TimeZone::UTC).hour())
        };
        assert!(
            reason == "Empty" || !is_frozen(*at) || !is_frozen(*at - LAG),
            "{label}: {reason} at {at}, in the freeze"
        );
        let nodes: Vec<_> = claims
            .iter()
            .filter(|other| other.is(condition::INITIALIZED))
            .filter(|other| !other.is(condition::INSTANCE_TERMINATING))
            .collect();
        let counts = |other: &&&NodeClaim| {
            let is_by_choice = !self.interrupted.contains(instance_id(other));
            other
                .metadata
                .deletion_timestamp
                .as_ref()
                .is_some_and(|time| is_by_choice || time.0 < *at - LAG)
        };
        let most = if self.budget.1 {
            (nodes.len() * self.budget.0).div_ceil(100)
        } else {
            self.budget.0
        };
        let disrupted = nodes.iter().filter(counts).count();
        assert!(
            disrupted < most,
            "{label}: {reason} at {at} with {disrupted} of {} disrupted",
            nodes.len()
        );
    }
}

#[expect(clippy::print_stdout, reason = "shown with --nocapture")]
async fn play(seed: u64, has_prices: bool) {
    let mut week = Week::new(seed, has_prices);
    week.until_hour(5 * 24, true).await;
    week.world.apply(week.pool("Never"));
    week.world.cloud.set_faults(Faults::default());
    for (name, ..) in SERVICES {
        week.world.break_new_pods(name, false);
    }
    week.until_hour(6 * 24, false).await;
    let activity = |world: &World| {
        (
            world.cloud.calls("CreateFleet"),
            world.events("DisruptionPlanned").len(),
            world.disruption_reasons(),
        )
    };
    let converged = activity(&week.world);
    week.world.restart();
    week.until_hour(7 * 24, false).await;

    let (world, label) = (&week.world, &week.world.label);
    assert!(
        activity(world) == converged,
        "{label}: it moves under a steady load\n{}",
        world.describe()
    );
    assert!(
        !world.is_busy() && world.tainted().is_empty(),
        "{label}\n{}",
        world.describe()
    );
    let replicas = world
        .kubernetes
        .workloads
        .values()
        .map(|workload| workload.replicas);
    assert_eq!(
        (world.running(), world.cloud.machines().len()),
        (replicas.sum(), world.claims().len()),
        "{label}"
    );
    assert!(world.labels_match_ec2(), "{label}\n{}", world.describe());
    let launches = world.events("Launched");
    let reserved = launches.iter().filter(|own| own.contains(": reserved "));
    assert_eq!(reserved.count() > 0, has_prices, "{label}");
    // Evictions respect PodDisruptionBudgets by themselves. These are the two ways around them.
    assert!(
        world.kubernetes.fatal.is_subset(&week.interrupted),
        "{label}: a machine ended under its pods"
    );
    assert!(
        world
            .store
            .lock()
            .forced
            .iter()
            .all(|id| week.interrupted.contains(id)),
        "{label}: a pod was deleted"
    );
    world
        .store
        .lock()
        .deletions
        .iter()
        .for_each(|deletion| week.judge(deletion));

    week.judge_services();

    let disruption_reasons = world.disruption_reasons();
    let count = |reason| {
        disruption_reasons
            .iter()
            .filter(|own| *own == reason)
            .count()
    };
    let reasons = ["Empty", "Underutilized", "Drifted", "Expired"].map(count);
    println!(
        "{label}: {reasons:?} empty, underutilized, drifted, expired; {} called off, {} interrupted, {} restarts in drains; {:.3} of a fresh plan",
        world.events("DisruptionCalledOff").len(),
        week.interrupted.len(),
        week.restarts_in_drains,
        world.cost() / world.fresh_cost(&TYPES),
    );
    assert!(
        disruption_reasons.len() >= 10 && week.restarts_in_drains > 0,
        "{label}: the week has become too tame"
    );
}

/// `DAVIT_TEST_WEEKS=17..18` replays a week, and a wider range searches further.
fn play_weeks(has_prices: bool) {
    for seed in crate::world::seeds("DAVIT_TEST_WEEKS", 1, 4) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(play(seed, has_prices));
    }
}

#[test]
fn no_week_breaks_a_budget_takes_a_last_pod_leaves_a_taint_or_churns() {
    play_weeks(false);
}

#[test]
fn nor_does_one_whose_overlays_commitments_and_reservations_change() {
    play_weeks(true);
}
