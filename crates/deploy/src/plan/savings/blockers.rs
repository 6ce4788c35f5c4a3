//! What keeps nodes from consolidation, and what that costs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use davit_api::convert::PodBudget;
use davit_api::names::annotation;
use davit_api::{ConsolidationPolicy, DisruptionReason, NodePool};
use davit_capacity::{Pod, Usd};
use jiff::{SignedDuration, Timestamp};

use super::super::kinds;
use super::super::live_pods::PodShape;
use super::super::object::SourcedObject;
use super::super::store::ObjectStore;
use super::cluster::{Blocker, Cluster, Machine};
use super::consolidate::{Budget, Search};
use super::report::{BlockerCause, BlockerRow};
use crate::Error;

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// So many blockers other than spreads are priced however large the cluster is.
const ALWAYS_PRICED: usize = 3;

fn blocker(cause: BlockerCause, object: impl Into<String>) -> Blocker {
    Blocker {
        cause,
        object: object.into(),
    }
}

/// The PodDisruptionBudgets of each namespace, each with its id.
pub(super) struct PodBudgets<'a>(HashMap<&'a str, Vec<(String, PodBudget)>>);

impl<'a> PodBudgets<'a> {
    pub(super) fn of(store: &ObjectStore<'a>) -> Result<Self, Error> {
        let mut budgets = HashMap::<_, Vec<_>>::new();
        for object in store.live(kinds::POD_BUDGET) {
            let budget = PodBudget::of(&object.decode()?).map_err(|error| object.error(error))?;
            let of_namespace = budgets.entry(object.namespace.as_str()).or_default();
            of_namespace.push((object.id(), budget));
        }
        Ok(Self(budgets))
    }

    /// The budgets that select a pod.
    pub(super) fn of_pod(&self, pod: &Pod) -> Vec<&(String, PodBudget)> {
        let budgets = self.0.get(pod.namespace.as_str()).into_iter().flatten();
        budgets
            .filter(|(_, budget)| budget.selector.matches(&pod.labels))
            .collect()
    }

    /// What forbids evicting a pod of this workload.
    pub(super) fn blockers(&self, workload: &str, shape: &PodShape) -> Vec<Blocker> {
        let guards = self.of_pod(&shape.pod);
        // Kubernetes refuses to evict a pod that has more than one budget.
        let refusing = guards.iter();
        let refusing = refusing.filter(|(_, budget)| !budget.allows_eviction || guards.len() > 1);
        let is_bare = shape.owner_kind().is_none();
        (refusing.map(|(id, _)| blocker(BlockerCause::PodDisruptionBudget, id)))
            .chain((shape.protection).map(|_| blocker(BlockerCause::DoNotDisrupt, workload)))
            .chain(is_bare.then(|| blocker(BlockerCause::BarePod, workload)))
            .collect()
    }
}

/// The blocker that an annotation of a Node or a NodeClaim makes. A rollout's hold ends by itself.
pub(super) fn of_annotations(object: &SourcedObject) -> Option<Blocker> {
    let is_set = |key| object.annotation(key) == Some("true");
    let is_protected = (is_set(annotation::DO_NOT_DISRUPT) || is_set(SCALE_DOWN_DISABLED))
        && object.annotation(annotation::HELD_BY).is_none();
    let id = || format!("{}/{}", object.kind, object.name);
    is_protected.then(|| blocker(BlockerCause::DoNotDisrupt, id()))
}

/// What a NodePool's own settings forbid for good: for its empty nodes, and for the others.
pub(super) fn of_pool(name: &str, pool: &NodePool, now: Timestamp) -> [Option<Blocker>; 2] {
    let cause = |reason| {
        let rules = pool.disruption_rules()?;
        let mut week = (0..7 * 48).map(|step| now + SignedDuration::from_mins(30 * step));
        if pool.spec.replicas.is_some() {
            Some(BlockerCause::FixedPool)
        } else if rules.consolidate_after.is_none()
            || (reason != DisruptionReason::Empty && rules.policy == ConsolidationPolicy::WhenEmpty)
        {
            Some(BlockerCause::Policy)
        } else {
            week.all(|time| rules.most_at_once(reason, 1, time) == 0)
                .then_some(BlockerCause::Budget)
        }
    };
    [DisruptionReason::Empty, DisruptionReason::Underutilized]
        .map(|reason| cause(reason).map(|cause| blocker(cause, format!("NodePool/{name}"))))
}

fn is_spread(pod: &Pod) -> bool {
    !pod.spread.is_empty()
        || !pod.anti_affinity.is_empty()
        || !pod.preferred_anti_affinity.is_empty()
}

/// The workloads on a machine whose pods keep apart.
fn spreads<'a>(cluster: &'a Cluster, machine: &'a Machine) -> impl Iterator<Item = &'a String> {
    let groups = machine.movable.iter();
    let groups = groups.map(|share| &cluster.groups[share.group].group);
    groups.filter_map(|group| is_spread(&group.pod).then_some(&group.workload))
}

/// Prices the blockers of a consolidated cluster, those of the idlest nodes first. Returns the ones
/// that cost something, and those that the search had no budget left for.
pub(super) fn price(cluster: &Cluster) -> (Vec<BlockerRow>, Vec<String>) {
    let mut held = BTreeMap::<Blocker, (usize, f64)>::new();
    for machine in cluster.machines.iter().filter(|machine| !machine.is_kept) {
        let apart = spreads(cluster, machine).filter(|_| machine.may_go());
        let apart = apart.map(|workload| blocker(BlockerCause::Spread, workload));
        let own: BTreeSet<_> = machine.blockers.iter().cloned().chain(apart).collect();
        let idle = cluster.idle_dollars(machine);
        for blocker in own {
            let (nodes, dollars) = held.entry(blocker).or_default();
            (*nodes, *dollars) = (*nodes + 1, *dollars + idle);
        }
    }
    let mut held = Vec::from_iter(held);
    // A spread is priced by planning much of the cluster again, and seldom costs anything.
    held.sort_by(|(a, (_, a_idle)), (b, (_, b_idle))| {
        let is_spread = |blocker: &Blocker| blocker.cause == BlockerCause::Spread;
        (is_spread(a).cmp(&is_spread(b))).then(b_idle.total_cmp(a_idle))
    });
    let (mut rows, mut unpriced, mut budget) =
        (Vec::new(), Vec::new(), Budget::for_all_blockers(cluster));
    for (rank, (blocker, (nodes, _))) in held.into_iter().enumerate() {
        let may_wait = rank >= ALWAYS_PRICED || blocker.cause == BlockerCause::Spread;
        if may_wait && budget.is_spent() {
            unpriced.push(blocker.object);
            continue;
        }
        rows.push(BlockerRow {
            hourly_cost: cost_of(cluster, &blocker, &mut budget),
            cause: blocker.cause,
            object: blocker.object,
            nodes,
        });
    }
    // One that forbids a move is worth knowing even while it costs nothing.
    rows.retain(|row| row.hourly_cost > Usd(0) || row.cause != BlockerCause::Spread);
    rows.sort_by_key(|row| std::cmp::Reverse(row.hourly_cost));
    (rows, unpriced)
}

/// What would be saved if the blocker's nodes could go, whatever else keeps them.
fn cost_of(blocked: &Cluster, blocker: &Blocker, budget: &mut Budget) -> Usd {
    let mut cluster = blocked.clone();
    let mut concerned = BTreeSet::new();
    if blocker.cause == BlockerCause::Spread {
        let hosts = cluster.machines.iter();
        let hosts = hosts.filter(|own| spreads(&cluster, own).any(|id| *id == blocker.object));
        concerned.extend(hosts.map(|machine| machine.batch));
        let groups = cluster.groups.iter_mut().map(|pods| &mut pods.group);
        for group in groups.filter(|group| group.workload == blocker.object) {
            let pod = Arc::make_mut(&mut group.pod);
            pod.spread.clear();
            pod.anti_affinity.clear();
            pod.preferred_anti_affinity.clear();
        }
    } else {
        let machines = cluster.machines.iter_mut();
        for machine in machines.filter(|machine| machine.blockers.contains(blocker)) {
            machine.blockers.clear();
            concerned.insert(machine.batch);
        }
    }
    let mut cost_after_a_move = |mut cluster: Cluster| {
        Search::new(&mut cluster, budget).run_once(|machine| concerned.contains(&machine.batch));
        cluster.hourly_cost()
    };
    let (without, mut with) = (cost_after_a_move(cluster), blocked.hourly_cost());
    // A spread's nodes may go as it is, and what that would save is not the spread's doing.
    if without < with && blocker.cause == BlockerCause::Spread {
        with = cost_after_a_move(blocked.clone());
    }
    with.less(without)
}
