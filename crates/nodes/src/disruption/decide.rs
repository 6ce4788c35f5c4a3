//! Which disruptions to start. Pure.
//!
//! A pass takes every empty node, and at most one disruption that evicts pods: expired nodes before
//! drifted ones before savings. It asks the planner a bounded number of times, so its cost grows
//! with the cluster only as that of one plan does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_capacity::Plan;
use jiff::Timestamp;

use super::blocker::Blocker;
use super::look_ahead;
use super::search::Search;
use super::simulate::{Scope, Simulation};
use super::snapshot::{Candidate, Snapshot};
use crate::stored::Reason;

pub(super) const MAX_SOURCES: usize = 100;
/// A consolidation may have more nodes than the budgets let go at once, so that a tight budget does
/// not rule out merging. They are drained in at most so many batches.
pub(super) const MAX_BATCHES: usize = 10;
/// A disruption is extended at most so many times, and each time so many single nodes are tried.
pub(super) const LOOK_AHEAD: usize = 4;

/// Nodes that go together, and where their pods would go.
pub(super) struct Disruption {
    pub(super) reason: Reason,
    pub(super) simulation: Simulation,
}

#[derive(Default)]
pub(super) struct Decision {
    pub(super) disruptions: Vec<Disruption>,
    /// What blocks each candidate. One that is neither here nor in a disruption was not tried in
    /// this pass.
    pub(super) blocked: BTreeMap<usize, Blocker>,
    /// How many candidates nothing holds back but a budget or another disruption.
    pub(super) eligible: BTreeMap<Reason, usize>,
    /// When another pass could find more, though nothing changes.
    pub(super) again_at: Option<Timestamp>,
}

/// The reasons for which a node could go, the first that applies first.
pub(super) fn reasons(candidate: &Candidate) -> impl Iterator<Item = Reason> + use<> {
    [
        candidate.pods.is_empty().then_some(Reason::Empty),
        candidate.is_expired.then_some(Reason::Expired),
        candidate.drift.is_some().then_some(Reason::Drifted),
        (!candidate.pods.is_empty()).then_some(Reason::Underutilized),
    ]
    .into_iter()
    .flatten()
}

/// Prepares the snapshot for simulations: the room that pods are already on their way to is taken.
/// Returns whether a disruption that evicts pods has nodes left to drain.
pub(super) fn prepare(snapshot: &mut Snapshot) -> bool {
    snapshot.reserve_for_displaced_pods();
    let is_marked = |at: &usize| {
        !snapshot.candidates[*at].is_terminating && snapshot.candidates[*at].is_leaving()
    };
    let marked: Vec<_> = (0..snapshot.candidates.len()).filter(is_marked).collect();
    let mut disruptions = marked
        .iter()
        .filter_map(|at| snapshot.candidates[*at].disruption_state.leaving.as_ref());
    let is_busy = disruptions.any(|leaving| leaving.reason != Reason::Empty);
    snapshot.assume_drained(&marked);
    snapshot.place_buffers();
    is_busy
}

pub(super) fn decide(snapshot: &mut Snapshot, search: &mut Search) -> Decision {
    let mut is_busy = prepare(snapshot);
    let mut decision = Decision::default();
    // A move that was planned now would count on the room that the evicted pods are about to take.
    if let Some(until) = snapshot.awaits_evicted_until {
        is_busy = true;
        decision.look_again(until);
    }
    if search.ignores_temporary_blockers {
        snapshot.overlap = Duration::ZERO;
    }
    search.begin_pass();
    let mut pass = Pass {
        snapshot,
        search,
        is_busy,
        decision,
    };
    let empty = pass.eligible(Reason::Empty);
    pass.snapshot.assume_drained(&empty);
    for candidate in empty {
        pass.start(
            Reason::Empty,
            Simulation {
                sources: vec![candidate],
                groups: Vec::new(),
                pods: Vec::new(),
                plan: Plan::default(),
            },
        );
    }
    if !pass.search.ignores_temporary_blockers {
        pass.replace(Reason::Expired);
        pass.replace(Reason::Drifted);
    }
    pass.consolidate();
    pass.decision
}

/// One run of the decision over one snapshot.
pub(super) struct Pass<'a> {
    pub(super) snapshot: &'a mut Snapshot,
    pub(super) search: &'a mut Search,
    /// Whether a disruption that evicts pods is under way or decided.
    is_busy: bool,
    pub(super) decision: Decision,
}

impl Pass<'_> {
    /// The candidates that may be moved for this reason.
    pub(super) fn eligible(&mut self, reason: Reason) -> Vec<usize> {
        let snapshot = &*self.snapshot;
        let taken: BTreeSet<_> = (self.decision.disruptions.iter())
            .flat_map(|started| started.simulation.sources.clone())
            .collect();
        let budgets: BTreeMap<_, _> = snapshot
            .pools
            .keys()
            .map(|pool| (pool, snapshot.budget_blocker(pool, reason)))
            .collect();
        let mut eligible = Vec::new();
        for (at, candidate) in snapshot.candidates.iter().enumerate() {
            if candidate.is_leaving()
                || taken.contains(&at)
                || reasons(candidate).all(|own| own != reason)
            {
                continue;
            }
            let mut blockers = snapshot.blockers(candidate, reason);
            *self.decision.eligible.entry(reason).or_default() += usize::from(blockers.is_empty());
            blockers.extend(budgets[&candidate.pool].clone());
            blockers.extend(
                (self.is_busy && reason != Reason::Empty).then_some(Blocker::OtherDisruption),
            );
            match blockers
                .into_iter()
                .find(|blocker| !(self.search.ignores_temporary_blockers && blocker.is_temporary()))
            {
                None => eligible.push(at),
                Some(blocker) => {
                    if let Blocker::ConsolidateAfter(until) | Blocker::Cooldown(until) = blocker {
                        self.decision.look_again(until);
                    }
                    // An empty node that is outdated goes for that reason, whatever keeps empty nodes.
                    let goes_anyway = reason == Reason::Empty
                        && !self.search.ignores_temporary_blockers
                        && (candidate.is_expired || candidate.drift.is_some());
                    if !goes_anyway {
                        self.decision.block(at, blocker);
                    }
                }
            }
        }
        eligible
    }

    /// As many of the first `eligible` nodes as the budgets let go in so many batches.
    pub(super) fn within_budgets(
        &self,
        eligible: &[usize],
        reason: Reason,
        batches: usize,
    ) -> Vec<usize> {
        let mut left = BTreeMap::new();
        let within = |at: &usize| {
            let pool = &self.snapshot.candidates[*at].pool;
            let left = left.entry(pool).or_insert_with(|| {
                let (most, disrupted) = self.snapshot.budget(pool, reason);
                most.saturating_mul(batches).saturating_sub(disrupted)
            });
            self.search.ignores_temporary_blockers
                || std::mem::replace(left, left.saturating_sub(1)) > 0
        };
        eligible
            .iter()
            .copied()
            .filter(within)
            .take(MAX_SOURCES)
            .collect()
    }

    pub(super) fn start(&mut self, reason: Reason, simulation: Simulation) {
        self.is_busy |= reason != Reason::Empty;
        for candidate in &simulation.sources {
            self.decision.blocked.remove(candidate);
        }
        self.decision
            .disruptions
            .push(Disruption { reason, simulation });
    }

    /// Replaces the oldest nodes, whatever it costs.
    fn replace(&mut self, reason: Reason) {
        let mut eligible = self.eligible(reason);
        eligible.sort_by_key(|at| {
            self.snapshot.candidates[*at]
                .claim
                .metadata
                .creation_timestamp
                .clone()
        });
        let together = self.within_budgets(&eligible, reason, 1);
        let alone = self.search.window(&eligible).iter().map(|at| vec![*at]);
        let sets: Vec<_> = (together.len() > 1)
            .then_some(together)
            .into_iter()
            .chain(alone)
            .collect();
        for sources in sets {
            let outcome = self
                .snapshot
                .simulate_without(&sources, reason, Scope::Allowance)
                .and_then(|simulation| {
                    let is_overdue =
                        matches!(sources[..], [at] if self.snapshot.candidates[at].is_overdue(reason));
                    simulation
                        .unplaced_pods()
                        .filter(|_| !is_overdue)
                        .map_or(Ok(simulation), Err)
                });
            match (outcome, &sources[..]) {
                (Ok(simulation), _) => {
                    let simulation = self.with_outdated_receivers(simulation, &eligible, reason);
                    return self.start(reason, simulation);
                }
                (Err(blocker), [candidate]) => self.decision.block(*candidate, blocker),
                (Err(_), _) => {}
            }
        }
    }

    /// Adds the nodes that would take the disruption's pods, and are to be replaced themselves.
    fn with_outdated_receivers(
        &mut self,
        mut simulation: Simulation,
        outdated: &[usize],
        reason: Reason,
    ) -> Simulation {
        for _ in 0..LOOK_AHEAD {
            let receivers = look_ahead::receivers(self.snapshot, &simulation, outdated);
            let Some(sources) = self.extended(&simulation, &receivers, reason) else {
                break;
            };
            match self
                .snapshot
                .simulate_without(&sources, reason, Scope::Allowance)
            {
                Ok(larger) if larger.unplaced_pods().is_none() => simulation = larger,
                _ => break,
            }
        }
        simulation
    }

    /// The sources of a disruption and `more`. `None` if the budgets leave room for none of these.
    pub(super) fn extended(
        &self,
        simulation: &Simulation,
        more: &[usize],
        reason: Reason,
    ) -> Option<Vec<usize>> {
        let all = [&simulation.sources[..], more].concat();
        let sources = self.within_budgets(&all, reason, MAX_BATCHES);
        (sources.len() > simulation.sources.len()).then_some(sources)
    }
}

impl Decision {
    /// Records why a candidate stays. The first blocker stands, since the most pressing reason is
    /// tried first.
    pub(super) fn block(&mut self, candidate: usize, cause: Blocker) {
        self.blocked.entry(candidate).or_insert(cause);
    }

    pub(super) fn look_again(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |known| known.min(at)));
    }
}
