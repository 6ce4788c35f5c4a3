//! Which disruptions to start. Pure.
//!
//! A pass takes every empty node, and at most one disruption that evicts pods: expired nodes before
//! drifted ones before savings. It asks the planner a bounded number of times, so its cost grows
//! with the cluster only as that of one plan does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_capacity::{CPU, MEMORY, NodePrice, Plan};
use jiff::Timestamp;
use kube::ResourceExt;

use super::blocker::Blocker;
use super::look_ahead;
use super::saving::Merit;
use super::simulate::{Scope, Simulation};
use super::snapshot::{Candidate, Snapshot};
use crate::stored::Reason;

/// The sizes of the sets of least used nodes that are tried together.
const SET_SIZES: [usize; 10] = [2, 3, 4, 6, 10, 16, 25, 40, 64, MAX_SOURCES];
const MAX_SOURCES: usize = 100;
/// A consolidation may have more nodes than the budgets let go at once, so that a tight budget does
/// not rule out merging. They are drained in at most so many batches.
const MAX_BATCHES: usize = 10;
/// So many nodes are tried one by one in a pass. The next pass takes the next ones.
const WINDOW: usize = 8;
/// So many of the best sets are planned again with the allowance.
const FINALISTS: usize = 4;
/// A disruption is extended at most so many times, and each time so many single nodes are tried.
const LOOK_AHEAD: usize = 4;
/// In thousandths, the steps of usage within which nodes without a service's last pod go first.
const SIMILAR_USAGE: i64 = 100;
/// A search that found nothing is repeated after this long, since prices and offerings change.
const SEARCH_LIFETIME: Duration = Duration::from_mins(10);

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

/// The progress of the search across passes. It lets every node be tried in time, and keeps an
/// unchanged cluster from being searched again and again.
#[derive(Default)]
pub(super) struct Search {
    /// Set to learn what can be saved once timers, budgets and rollouts allow.
    ignores_temporary_blockers: bool,
    window_index: usize,
    windows_left: usize,
    /// Since when a consolidation has been put off for a larger one.
    waiting_since: Option<Timestamp>,
    /// When the search expires, with its nodes and pools and the time of the last pod event. A change
    /// to either of these starts a new search.
    basis: Option<(Timestamp, Versions, Option<Timestamp>)>,
}

/// The names of nodes with their numbers of pods, and those of pools with their generations.
type Versions = Vec<(String, i64)>;

impl Search {
    pub(super) fn ignoring_temporary_blockers() -> Self {
        Self {
            ignores_temporary_blockers: true,
            ..Self::default()
        }
    }

    /// The nodes that are tried one by one in this pass.
    fn window<'a>(&self, eligible: &'a [usize]) -> &'a [usize] {
        let mut windows = eligible.chunks(WINDOW);
        let at = self.window_index % windows.len().max(1);
        windows.nth(at).unwrap_or_default()
    }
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
    let is_busy = prepare(snapshot);
    if search.ignores_temporary_blockers {
        snapshot.overlap = Duration::ZERO;
    }
    search.window_index = search
        .window_index
        .wrapping_add(usize::from(search.basis.is_some()));
    let mut pass = Pass {
        snapshot,
        search,
        is_busy,
        decision: Decision::default(),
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
struct Pass<'a> {
    snapshot: &'a mut Snapshot,
    search: &'a mut Search,
    /// Whether a disruption that evicts pods is under way or decided.
    is_busy: bool,
    decision: Decision,
}

impl Pass<'_> {
    /// The candidates that may be moved for this reason.
    fn eligible(&mut self, reason: Reason) -> Vec<usize> {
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
    fn within_budgets(&self, eligible: &[usize], reason: Reason, batches: usize) -> Vec<usize> {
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

    fn start(&mut self, reason: Reason, simulation: Simulation) {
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
                .simulate_without(&sources, Scope::Allowance)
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
            match self.snapshot.simulate_without(&sources, Scope::Allowance) {
                Ok(larger) if larger.unplaced_pods().is_none() => simulation = larger,
                _ => break,
            }
        }
        simulation
    }

    /// The sources of a disruption and `more`. `None` if the budgets leave room for none of these.
    fn extended(
        &self,
        simulation: &Simulation,
        more: &[usize],
        reason: Reason,
    ) -> Option<Vec<usize>> {
        let all = [&simulation.sources[..], more].concat();
        let sources = self.within_budgets(&all, reason, MAX_BATCHES);
        (sources.len() > simulation.sources.len()).then_some(sources)
    }

    /// A better consolidation that also takes some of `others`, which come least used first. It tries
    /// those that the plan gives pods, and the emptiest, which kube-scheduler would give some anyway.
    fn larger_than(
        &mut self,
        (merit, simulation): &(Merit, Simulation),
        others: &[usize],
    ) -> Option<(Merit, Simulation)> {
        let others: Vec<_> = (others.iter().copied())
            .filter(|at| !simulation.sources.contains(at))
            .collect();
        let receivers = look_ahead::receivers(self.snapshot, simulation, &others);
        let mut additions: Vec<_> = (others.iter().take(LOOK_AHEAD).map(|at| vec![*at])).collect();
        if !additions.contains(&receivers) {
            additions.insert(0, receivers);
        }
        additions.into_iter().find_map(|more| {
            let sources = self.extended(simulation, &more, Reason::Underutilized)?;
            let found = self
                .evaluate_or_fewer(&sources)
                .ok()
                .filter(|found| found.0.beats(*merit))?;
            self.best_of(vec![found])
                .filter(|best| best.0.beats(*merit))
        })
    }

    fn evaluate_or_fewer(&mut self, sources: &[usize]) -> Result<(Merit, Simulation), Blocker> {
        match self.evaluate(sources, Scope::NewNodes) {
            Err((_, rest)) if rest.len() > 1 => self.evaluate(&rest, Scope::NewNodes),
            outcome => outcome,
        }
        .map_err(|(blocker, _)| blocker)
    }

    fn consolidate(&mut self) {
        let mut eligible = self.eligible(Reason::Underutilized);
        eligible.sort_by_cached_key(|at| {
            let (used, pods) = (
                usage(self.snapshot, *at),
                &self.snapshot.candidates[*at].pods,
            );
            (
                used / SIMILAR_USAGE,
                self.snapshot.last_pods(&[*at]),
                used,
                pods.len(),
            )
        });
        let mut found = Vec::new();
        for sources in self.sets(&eligible) {
            match (self.evaluate_or_fewer(&sources), &sources[..]) {
                (Ok(evaluated), _) => found.push(evaluated),
                (Err(blocker), [candidate]) => self.decision.block(*candidate, blocker),
                (Err(_), _) => {}
            }
        }
        Merit::rank(&mut found);
        for candidate in found.iter().flat_map(|(_, simulation)| &simulation.sources) {
            self.decision.blocked.remove(candidate);
        }
        let Some(mut best) = self.best_of(found) else {
            self.search
                .waiting_since
                .take_if(|_| self.search.windows_left == 0);
            return;
        };
        self.search.basis = None;
        // Pods would be moved twice if the next consolidation took the nodes that this one fills.
        for _ in 0..LOOK_AHEAD {
            match self.larger_than(&best, &eligible) {
                Some(larger) => best = larger,
                None => break,
            }
        }
        let since = self.search.waiting_since.unwrap_or(self.snapshot.now);
        let wait = self.wait_for_larger_move(&best, since);
        self.search.waiting_since = wait.map(|_| since);
        for candidate in eligible {
            let blocker = wait.map_or(Blocker::OtherDisruption, Blocker::LargerMove);
            self.decision.block(candidate, blocker);
        }
        match wait {
            Some(until) => self.decision.look_again(until),
            None => self.start(Reason::Underutilized, best.1),
        }
    }

    /// When a better consolidation becomes possible, which also takes nodes that this one would fill.
    fn wait_for_larger_move(
        &mut self,
        best: &(Merit, Simulation),
        since: Timestamp,
    ) -> Option<Timestamp> {
        if self.search.ignores_temporary_blockers {
            return None;
        }
        let soon = look_ahead::eligible_soon(self.snapshot, since);
        let mut others: Vec<_> = soon.keys().copied().collect();
        others.sort_by_cached_key(|at| usage(self.snapshot, *at));
        let (_, larger) = self.larger_than(best, &others)?;
        larger
            .sources
            .iter()
            .filter_map(|at| soon.get(at))
            .max()
            .copied()
    }

    /// The sets of nodes to try in this pass.
    fn sets(&mut self, eligible: &[usize]) -> Vec<Vec<usize>> {
        let snapshot = &*self.snapshot;
        let nodes = (eligible.iter()).map(|at| {
            (
                snapshot.name(*at).to_owned(),
                snapshot.candidates[*at].pods.len() as i64,
            )
        });
        let pools = (snapshot.pool_objects.iter()).map(|pool| {
            (
                pool.name_any(),
                pool.metadata.generation.unwrap_or_default(),
            )
        });
        let names: Versions = nodes.chain(pools).collect();
        let is_same = self
            .search
            .basis
            .as_ref()
            .is_some_and(|(expiry, known, event)| {
                (*known == names && *event == snapshot.last_pod_event)
                    && (self.search.windows_left > 0 || snapshot.now < *expiry)
            });
        let mut sets = Vec::new();
        if !is_same {
            let expiry = snapshot.now + SEARCH_LIFETIME;
            self.search.basis = Some((expiry, names, snapshot.last_pod_event));
            self.search.windows_left = eligible.len().div_ceil(WINDOW);
            let most = self.within_budgets(eligible, Reason::Underutilized, MAX_BATCHES);
            sets.extend(SET_SIZES.map(|size| most[..size.min(most.len())].to_vec()));
            let is_harmless = |at: &usize| snapshot.last_pods(&[*at]) == 0;
            sets.push(most.iter().copied().filter(is_harmless).collect());
            // Nodes that have been part of a failed disruption would make every larger set uncertain.
            sets.push(
                most.into_iter()
                    .filter(|at| !snapshot.was_mispredicted(&snapshot.candidates[*at]))
                    .collect(),
            );
        }
        if self.search.windows_left > 0 {
            self.search.windows_left -= 1;
            let window = self.search.window(eligible);
            sets.push(self.within_budgets(window, Reason::Underutilized, MAX_BATCHES));
            sets.extend(window.iter().map(|at| vec![*at]));
        }
        if self.search.windows_left > 0 {
            self.decision.look_again(snapshot.now);
        }
        sets.retain(|set| !set.is_empty());
        sets.sort();
        sets.dedup();
        sets
    }

    /// Simulates removing `sources`, and returns what that is worth. The
    /// error has the blocker, and the sources that did not cause it and so are worth another try.
    fn evaluate(
        &mut self,
        sources: &[usize],
        scope: Scope,
    ) -> Result<(Merit, Simulation), (Blocker, Vec<usize>)> {
        let mut simulation = self
            .snapshot
            .simulate_without(sources, scope)
            .map_err(|blocker| (blocker, Vec::new()))?;
        let saving_above_minimum = self.snapshot.saving_above_minimum(&mut simulation);
        // What young nodes must save falls with time, so the same search may soon find this move.
        if let (Err(Blocker::Young(_)), Some((expiry, ..))) =
            (&saving_above_minimum, &mut self.search.basis)
        {
            *expiry = (*expiry).min(self.snapshot.now + self.snapshot.overlap);
            self.decision.look_again(*expiry);
        }
        let rest = without_unhelpful_sources(self.snapshot, &simulation);
        let is_fewer = !rest.is_empty() && rest.len() < sources.len();
        match saving_above_minimum {
            Err(blocker) => Err((blocker, if is_fewer { rest } else { Vec::new() })),
            Ok(saving) => {
                let last_pods = self.snapshot.last_pods(sources);
                Ok((Merit { saving, last_pods }, simulation))
            }
        }
    }

    /// The best of the disruptions that were `found`, best first, once the allowance is paid for.
    fn best_of(&mut self, found: Vec<(Merit, Simulation)>) -> Option<(Merit, Simulation)> {
        let mut finalists: Vec<_> = found.iter().take(FINALISTS).collect();
        // The allowance may rule out all of those, so one whose pods fit under any placement is
        // tried too.
        finalists.extend(
            found
                .iter()
                .skip(FINALISTS)
                .find(|(_, simulation)| simulation.is_certain()),
        );
        let mut best: Option<(Merit, Simulation)> = None;
        for (without_allowance, tight_simulation) in finalists {
            if best
                .as_ref()
                .is_some_and(|best| !without_allowance.beats(best.0))
            {
                continue;
            }
            let fewer = without_unhelpful_sources(self.snapshot, tight_simulation);
            let is_fewer = !fewer.is_empty() && fewer.len() < tight_simulation.sources.len();
            for sources in is_fewer
                .then_some(&fewer)
                .into_iter()
                .chain([&tight_simulation.sources])
            {
                match (self.evaluate(sources, Scope::Allowance), &sources[..]) {
                    (Ok(evaluated), _)
                        if best.as_ref().is_none_or(|best| evaluated.0.beats(best.0)) =>
                    {
                        best = Some(evaluated)
                    }
                    (Err((blocker, _)), [candidate]) => {
                        drop(self.decision.blocked.insert(*candidate, blocker))
                    }
                    _ => {}
                }
            }
        }
        best
    }
}

impl Decision {
    /// Records why a candidate stays. The first blocker stands, since the most pressing reason is
    /// tried first.
    fn block(&mut self, candidate: usize, cause: Blocker) {
        self.blocked.entry(candidate).or_insert(cause);
    }

    fn look_again(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |known| known.min(at)));
    }
}

/// The sources that are worth removing. If some pods found no place, their nodes are left out.
/// Otherwise one source is left out for each new node of the same type and price, the fullest
/// first, since swapping those saves nothing.
fn without_unhelpful_sources(snapshot: &Snapshot, simulation: &Simulation) -> Vec<usize> {
    let mut rest = simulation.sources.clone();
    if simulation.unplaced_pods().is_some() {
        let stuck = simulation
            .plan
            .unplaced
            .iter()
            .filter_map(|pods| simulation.pods.get(pods.group?));
        let stuck: BTreeSet<_> = stuck.flatten().map(|(_, candidate)| *candidate).collect();
        rest.retain(|candidate| !stuck.contains(candidate));
        return rest;
    }
    for new in &simulation.plan.new_nodes {
        let is_same_type = |at: &usize| {
            let candidate = &snapshot.candidates[*at];
            candidate.price.as_ref().map(NodePrice::total) == new.price()
                && candidate.claim.label(davit_capacity::keys::RESERVATION_ID)
                    == new.capacity_reservation.as_deref()
                && candidate.claim.label(davit_capacity::keys::INSTANCE_TYPE)
                    == Some(&new.instance_type)
        };
        if let Some(same) = rest.iter().rposition(is_same_type) {
            rest.remove(same);
        }
    }
    rest
}

/// In thousandths, the share of its CPU or of its memory that a node's pods request, whichever is more.
fn usage(snapshot: &Snapshot, candidate: usize) -> i64 {
    let candidate = &snapshot.candidates[candidate];
    let allocatable = &snapshot.input.nodes[candidate.node].allocatable;
    let share = |resource| {
        let requests = candidate
            .pods
            .iter()
            .map(|(_, pod)| pod.pod.requests.get(resource));
        requests.fold(0, i64::saturating_add).saturating_mul(1000)
            / allocatable.get(resource).max(1)
    };
    share(CPU).max(share(MEMORY))
}
