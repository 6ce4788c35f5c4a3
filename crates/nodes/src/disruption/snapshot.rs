//! All that a decision needs, copied out of the state so that it can be made on another thread.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use davit_api::names::{condition, label, taint};
use davit_api::{ConsolidationPolicy, DisruptionRules, NodeClaim, NodePool, convert};
use davit_capacity::{CPU, CapacityType, Commitments, Input, MEMORY, NodePrice, PodGroup, Usd};
use jiff::Timestamp;

use super::blocker::{Blocker, own_blocker, pod_blocker};
use super::budget::PoolCounts;
use super::drift::{drift, drift_checks, is_expired, is_fixed, node_pool};
use super::last_pods;
use super::successors::{self, Successors};
use crate::Options;
use crate::cluster::Key;
use crate::provision::PlanningInput;
use crate::state::{ClaimRecord, NodeRecord, State};
use crate::stored::{DisruptionState, Reason};

/// Expired nodes are replaced in so many batches, so that nodes of one age do not all go at once.
const EXPIRY_BATCHES: usize = 10;
/// A boot and a drain take about a minute, which is four default settle times.
const OVERLAP_IN_SETTLE_TIMES: u32 = 4;

/// The cluster at one moment. Deciding changes it, as if the disruptions that are under way were
/// done.
pub(super) struct Snapshot {
    pub(super) now: Timestamp,
    pub(super) min_saving: f64,
    pub(super) settle_time: Duration,
    /// For about how long a consolidation pays for its old and its new nodes together.
    pub(super) overlap: Duration,
    /// Every machine, the pods that have none, and the pools that may launch replacements.
    pub(super) input: Input,
    /// What the machines that are no candidates leave of the commitments.
    pub(super) commitments: Commitments,
    /// The objects of those pools.
    pub(super) pool_objects: Vec<Arc<NodePool>>,
    /// The nodes of `input` that cannot take pods yet.
    pub(super) starting: Vec<usize>,
    pub(super) candidates: Vec<Candidate>,
    /// The pods of CapacityBuffers, until they are given nodes.
    pub(super) buffers: Vec<PodGroup>,
    /// By workload, how many of its pods serve.
    pub(super) serving: HashMap<String, usize>,
    /// The workloads whose pods have a PodDisruptionBudget.
    pub(super) budgeted: HashSet<String>,
    /// By name. Claims without a pool are under the empty one.
    pub(super) pools: BTreeMap<String, PoolFacts>,
    /// By the id of a disruption, the claims that were launched for it and still stand.
    pub(super) replacements: BTreeMap<String, Vec<Arc<NodeClaim>>>,
    /// A rollout that is running.
    pub(super) held_by: Option<String>,
    pub(super) last_pod_event: Option<Timestamp>,
    pub(super) last_drain: Option<Timestamp>,
    /// Until when the replacements of evicted pods are waited for, if some have yet to be bound.
    pub(super) awaits_evicted_until: Option<Timestamp>,
    pub(super) load: i64,
}

pub(super) struct PoolFacts {
    pub(super) rules: Option<DisruptionRules>,
    pub(super) counts: PoolCounts,
    pub(super) price: Usd,
    pub(super) pods: usize,
}

/// A node that might be disrupted: it has a claim that is not being deleted.
pub(super) struct Candidate {
    pub(super) claim: Arc<NodeClaim>,
    pub(super) disruption_state: DisruptionState,
    /// An index into the input's nodes.
    pub(super) node: usize,
    pub(super) pool: String,
    pub(super) price: Option<NodePrice>,
    pub(super) is_spot: bool,
    /// The pods that would need another node.
    pub(super) pods: Vec<(Key, PodGroup)>,
    /// The pods that end with the node, such as those of DaemonSets.
    pub(super) bound_pods: Vec<PodGroup>,
    pub(super) successors: Successors,
    /// The workload of each pod that serves, and that a drain would evict without waiting.
    pub(super) exposed: Vec<String>,
    pub(super) drift: Option<String>,
    pub(super) is_expired: bool,
    /// Whether its deletion is decided, and not yet seen.
    pub(super) is_terminating: bool,
    pub(super) has_leaving_taint: bool,
    /// Whether pods are on their way to it.
    pub(super) expects_pods: bool,
    /// What rules out every disruption.
    permanent_blocker: Option<Blocker>,
    own_blocker: Option<Blocker>,
    pod_blocker: Option<Blocker>,
    rolling: Option<Blocker>,
    pub(super) last_pod_event: Timestamp,
}

/// One figure for what all pods request, which rises and falls with the demand for nodes.
pub(super) fn load(state: &State) -> i64 {
    let bound = state
        .nodes
        .iter()
        .flat_map(|node| state.pods.on(&node.facts.name));
    let pods = bound
        .chain(state.pods.waiting())
        .filter(|(_, pod)| pod.is_movable());
    // A core weighs about as much as four GiB, or a hundred pods.
    pods.map(|(_, pod)| &pod.group.pod.requests)
        .map(|requests| {
            requests
                .get(CPU)
                .saturating_add((requests.get(MEMORY) >> 22) + 10)
        })
        .fold(0, i64::saturating_add)
}

/// One pod stands for its workload, since matching every pod against every budget is slow.
fn budgeted_workloads(state: &State) -> HashSet<String> {
    let mut seen = HashSet::new();
    let pods = state.pods.iter();
    pods.filter(|(key, pod)| {
        seen.insert(&pod.group.workload) && state.budgets_of(key, pod).next().is_some()
    })
    .map(|(_, pod)| pod.group.workload.clone())
    .collect()
}

impl Snapshot {
    /// `None` while anything that bears on a disruption is not known.
    pub(super) fn of(
        state: &State,
        options: &Options,
        holds: &[String],
        now: Timestamp,
    ) -> Option<Self> {
        let planning = PlanningInput::of(state, options).filter(|planning| {
            state.is_complete() && !state.awaits_buffers && !planning.is_provisional
        })?;
        let mut input = planning.input;
        input.pools.retain(|pool| pool.replicas.is_none());
        let places: HashMap<_, _> = (input.nodes.iter().enumerate())
            .map(|(at, node)| (node.name.as_str(), at))
            .collect();

        let drift_checks = drift_checks(state);
        let (mut candidates, mut starting) = (Vec::new(), Vec::new());
        let mut replacements: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for record in state.claims.iter().filter(|record| !record.is_deleting()) {
            let node = state.nodes_of(record).next();
            let name = node
                .map(|node| &node.facts.name)
                .or(record.claim.metadata.name.as_ref());
            let place = name.and_then(|name| places.get(name.as_str())).copied();
            starting.extend(place.filter(|_| !record.claim.is(condition::INITIALIZED)));
            if let Some(id) = record
                .disruption_state
                .launched_for
                .clone()
                .filter(|_| !record.is_terminating())
            {
                replacements
                    .entry(id)
                    .or_default()
                    .push(Arc::clone(&record.claim));
            }
            if let Some((node, place)) = node.zip(place) {
                let mut candidate = Candidate::of(state, record, node, now);
                candidate.drift =
                    (drift_checks.get(&candidate.pool)).and_then(|pool| drift(pool, state, record));
                candidate.node = place;
                if state.activity.arrivals.contains_key(&node.facts.name) {
                    candidate.disruption_state.cooldown_until = Some(now + options.move_cooldown);
                    candidate.disruption_state.cooldown_above_load = None;
                }
                candidates.push(candidate);
            }
        }

        let mut pools = BTreeMap::new();
        for candidate in &candidates {
            let facts = pools
                .entry(candidate.pool.clone())
                .or_insert_with(|| PoolFacts {
                    rules: node_pool(state, &candidate.claim).and_then(NodePool::disruption_rules),
                    counts: PoolCounts::of(state, &candidate.pool),
                    price: Usd(0),
                    pods: 0,
                });
            facts.price = facts.price + candidate.price.as_ref().map_or(Usd(0), NodePrice::total);
            facts.pods += candidate.pods.len();
        }
        // A replacement that is still empty is kept until the last node of its disruption has gone.
        let moving: Vec<_> = state
            .claims
            .iter()
            .filter_map(|record| record.disruption_state.leaving.as_ref())
            .collect();
        for candidate in &mut candidates {
            candidate.expects_pods = (candidate.disruption_state.launched_for.as_ref())
                .is_some_and(|id| moving.iter().any(|leaving| leaving.id == *id));
        }
        let claims: HashSet<_> = (candidates.iter().map(|own| &own.claim.metadata.name)).collect();
        let commitments =
            state.unused_commitments(now, |record| !claims.contains(&record.claim.metadata.name));
        Some(Self {
            now,
            commitments,
            min_saving: options.min_saving,
            settle_time: options.settle_time,
            overlap: options.settle_time * OVERLAP_IN_SETTLE_TIMES,
            input,
            pool_objects: planning.pools,
            starting,
            candidates,
            buffers: state.buffers.clone(),
            serving: last_pods::serving(state),
            budgeted: budgeted_workloads(state),
            pools,
            replacements,
            held_by: holds.first().cloned(),
            last_pod_event: state.activity.latest,
            last_drain: state.activity.last_drain,
            awaits_evicted_until: state.activity.evictions.awaited_until(now),
            load: load(state),
        })
    }

    pub(super) fn name(&self, candidate: usize) -> &str {
        &self.input.nodes[self.candidates[candidate].node].name
    }

    /// How many workloads would be left without a pod that serves, if these nodes were drained.
    pub(super) fn last_pods(&self, sources: &[usize]) -> usize {
        let exposed = sources.iter().flat_map(|at| &self.candidates[*at].exposed);
        last_pods::count(exposed, &self.serving)
    }

    /// The most nodes of a pool that may be disrupted at once, and how many are.
    pub(super) fn budget(&self, pool: &str, reason: Reason) -> (usize, usize) {
        let PoolFacts { rules, counts, .. } = &self.pools[pool];
        let most = match reason.budgeted() {
            Some(reason) => rules
                .as_ref()
                .map_or(0, |rules| rules.most_at_once(reason, counts.size, self.now)),
            None => counts.size.div_ceil(EXPIRY_BATCHES),
        };
        (most, counts.disrupted + counts.surging)
    }

    /// The budget that leaves no room for one more disruption of a pool, if one does.
    pub(super) fn budget_blocker(&self, pool: &str, reason: Reason) -> Option<Blocker> {
        let (most, disrupted) = self.budget(pool, reason);
        let PoolFacts { rules, counts, .. } = &self.pools[pool];
        (most <= disrupted).then(|| Blocker::Budget {
            pool: pool.to_owned(),
            reason: reason.as_str(),
            most,
            disrupted,
            tightest: match reason.budgeted() {
                Some(reason) => (rules.as_ref())
                    .and_then(|rules| rules.tightest_budget(reason, counts.size, self.now))
                    .unwrap_or_else(|| "one that cannot be read".into()),
                None => "the limit on expiry, a tenth of the pool".into(),
            },
        })
    }

    /// Everything but budgets that blocks the node's disruption for this reason. Temporary blockers
    /// come last.
    pub(super) fn blockers(&self, candidate: &Candidate, reason: Reason) -> Vec<Blocker> {
        let saves_money = matches!(reason, Reason::Empty | Reason::Underutilized);
        let is_forced = candidate.is_forced(reason);
        let own = candidate.own_blocker.clone().filter(|blocker| {
            !(candidate.is_overdue(reason) && matches!(blocker, Blocker::DoNotDisrupt(_)))
        });
        let has_cooldown = reason == Reason::Underutilized
            || (!saves_money && candidate.disruption_state.failures > 0);
        let has_scaled_down = (candidate.disruption_state.cooldown_above_load)
            .is_some_and(|least| saves_money && self.load < least);
        let cooldown = candidate
            .disruption_state
            .cooldown_until
            .filter(|until| has_cooldown && !has_scaled_down && *until > self.now);
        let mut all: Vec<_> = [
            candidate.permanent_blocker.clone(),
            own,
            saves_money
                .then(|| self.policy_blocker(candidate, reason))
                .flatten(),
            candidate.pod_blocker.clone().filter(|_| !is_forced),
            candidate.expects_pods.then_some(Blocker::ExpectsPods),
            self.held_by.clone().map(Blocker::RolloutHold),
            candidate.rolling.clone().filter(|_| saves_money),
            cooldown.map(Blocker::Cooldown),
        ]
        .into_iter()
        .flatten()
        .collect();
        all.sort_by_key(Blocker::is_temporary);
        all
    }

    fn policy_blocker(&self, candidate: &Candidate, reason: Reason) -> Option<Blocker> {
        let Some(rules) = &self.pools[&candidate.pool].rules else {
            return Some(Blocker::NoPool);
        };
        let Some(after) = rules.consolidate_after else {
            return Some(Blocker::Policy("consolidateAfter: Never"));
        };
        if reason == Reason::Underutilized && rules.policy == ConsolidationPolicy::WhenEmpty {
            return Some(Blocker::Policy("consolidationPolicy: WhenEmpty"));
        }
        let due = candidate
            .last_pod_event
            .checked_add(after)
            .unwrap_or(Timestamp::MAX);
        (!after.is_zero() && due > self.now).then_some(Blocker::ConsolidateAfter(due))
    }

    /// Whether kube-scheduler placed the pods of a disruption around this node otherwise than
    /// planned, and the cluster's load has not fallen by 5% since.
    pub(super) fn was_mispredicted(&self, candidate: &Candidate) -> bool {
        candidate
            .disruption_state
            .mispredicted_at_load
            .is_some_and(|then| self.load >= then - then / 20)
    }
}

impl Candidate {
    fn of(state: &State, record: &ClaimRecord, node: &NodeRecord, now: Timestamp) -> Self {
        let (claim, facts) = (&record.claim, &node.facts);
        let (movable, bound): (Vec<_>, Vec<_>) = state
            .pods
            .on(&facts.name)
            .partition(|(_, pod)| pod.is_movable());
        let pods = (movable.iter()).map(|(key, pod)| {
            (
                (*key).clone(),
                successors::to_place(state, key, pod, facts, now),
            )
        });
        let events = [
            claim
                .status
                .as_ref()
                .and_then(|status| Some(status.last_pod_event_time.as_ref()?.0)),
            record.since(condition::INITIALIZED),
            state.activity.by_node.get(&facts.name).copied(),
            movable.iter().filter_map(|(_, pod)| pod.created).max(),
        ];
        let mut workloads = movable.iter().map(|(_, pod)| &pod.group.workload);
        let pool = node_pool(state, claim);
        Self {
            claim: Arc::clone(claim),
            disruption_state: record.disruption_state.clone(),
            node: 0,
            pool: claim.label(label::NODE_POOL).unwrap_or_default().to_owned(),
            price: state.node_price(Some(node), Some(record)),
            is_spot: CapacityType::of_node(&facts.labels) == CapacityType::Spot,
            pods: pods.collect(),
            bound_pods: convert::group(bound.iter().map(|(_, pod)| pod.group.clone())),
            successors: Successors::on(state, &facts.name, now),
            exposed: last_pods::exposed(state, &facts.name, now),
            drift: None,
            is_expired: is_expired(claim, pool, now),
            is_terminating: record.is_terminating(),
            has_leaving_taint: facts.taints.iter().any(|own| own.key == taint::LEAVING),
            expects_pods: false,
            permanent_blocker: permanent_blocker(state, record, node),
            own_blocker: own_blocker(state, record),
            pod_blocker: pod_blocker(state, record, now),
            rolling: workloads
                .find(|workload| state.activity.rolling.contains(*workload))
                .map(|workload| Blocker::DeploymentRollout(workload.clone())),
            last_pod_event: events.into_iter().flatten().max().unwrap_or(now),
        }
    }

    /// A `terminationGracePeriod` says that an outdated node must go, whatever its pods want.
    pub(super) fn is_forced(&self, reason: Reason) -> bool {
        matches!(reason, Reason::Expired | Reason::Drifted)
            && self.claim.termination_grace_period().is_some()
    }

    /// Whether it must go even if its pods have nowhere else: it has a hard limit on its life.
    pub(super) fn is_overdue(&self, reason: Reason) -> bool {
        reason == Reason::Expired && self.is_forced(reason)
    }

    /// Whether a disruption has it already.
    pub(super) fn is_leaving(&self) -> bool {
        self.is_terminating || self.disruption_state.leaving.is_some()
    }
}

fn permanent_blocker(state: &State, record: &ClaimRecord, node: &NodeRecord) -> Option<Blocker> {
    let claim = &record.claim;
    let pool = claim.label(label::NODE_POOL).unwrap_or_default();
    let is_unusable = |pool: &NodePool| {
        pool.metadata.deletion_timestamp.is_some() || !pool.unsupported().is_empty()
    };
    if !claim.spec.node_class_ref.is_ec2() {
        Some(Blocker::Unmanaged)
    } else if is_fixed(state, record) {
        Some(Blocker::FixedPool(match claim.label(label::MACHINE_POOL) {
            Some(name) => format!("the machine pool {name}"),
            None => format!("NodePool {pool}"),
        }))
    } else if node_pool(state, claim).is_some_and(is_unusable) {
        Some(Blocker::PoolUnusable(pool.to_owned()))
    } else if !claim.is(condition::INITIALIZED) {
        Some(Blocker::Starting)
    } else if !node.facts.ready || node.facts.deleting || state.nodes_of(record).count() > 1 {
        Some(Blocker::NotReady)
    } else {
        None
    }
}
