//! Which nodes to consolidate. Pure.

use std::collections::BTreeSet;

use davit_capacity::{CPU, MEMORY, NodePrice};
use jiff::Timestamp;

use super::blocker::Blocker;
use super::decide::{LOOK_AHEAD, MAX_BATCHES, MAX_SOURCES, Pass};
use super::look_ahead;
use super::saving::Merit;
use super::simulate::{Scope, Simulation};
use super::snapshot::Snapshot;
use crate::stored::Reason;

/// The sizes of the sets of least used nodes that are tried together.
const SET_SIZES: [usize; 10] = [2, 3, 4, 6, 10, 16, 25, 40, 64, MAX_SOURCES];
/// So many of the best sets are planned again with the allowance.
const FINALISTS: usize = 4;
/// In thousandths, the steps of usage within which nodes without a service's last pod go first.
const SIMILAR_USAGE: i64 = 100;
/// How often a set is tried again without the nodes that did not help.
const RETRIES: usize = 3;

/// What came of simulating some sets of nodes, before the allowance is paid for.
#[derive(Default)]
struct Tried {
    /// The consolidations that save enough, the best first.
    found: Vec<(Merit, Simulation)>,
    /// The nodes that were tried alone and cannot go.
    blocked: Vec<(usize, Blocker)>,
}

impl Pass<'_> {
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
            let mut found = self.worth_removing(vec![sources]).found;
            found.retain(|found| found.0.beats(*merit));
            self.best_of(found).filter(|best| best.0.beats(*merit))
        })
    }

    /// Simulates removing each set of nodes, and then the part of it that seems to help. That part
    /// must save less, and is packed anew, so it may be the better move or the only one.
    fn worth_removing(&mut self, sets: Vec<Vec<usize>>) -> Tried {
        let mut tried = Tried::default();
        let mut seen = BTreeSet::new();
        for mut sources in sets {
            for _ in 0..=RETRIES {
                if sources.is_empty() || !seen.insert(BTreeSet::from_iter(sources.clone())) {
                    break;
                }
                let (outcome, rest) = self.evaluate(&sources, Scope::NewNodes);
                match (outcome, &sources[..]) {
                    (Ok(found), _) => tried.found.push(found),
                    (Err(blocker), [candidate]) => tried.blocked.push((*candidate, blocker)),
                    (Err(_), _) => {}
                }
                sources = rest;
            }
        }
        Merit::rank(&mut tried.found);
        tried
    }

    /// Starts the best consolidation that this pass finds, unless a better one is worth waiting for.
    pub(super) fn consolidate(&mut self) {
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
        let sets = self.sets(&eligible);
        let Tried { found, blocked } = self.worth_removing(sets);
        for (candidate, blocker) in blocked {
            self.decision.block(candidate, blocker);
        }
        for candidate in found.iter().flat_map(|(_, simulation)| &simulation.sources) {
            self.decision.blocked.remove(candidate);
        }
        let Some(mut best) = self.best_of(found) else {
            if !self.search.has_windows_left() {
                self.search.waiting_since = None;
            }
            return;
        };
        self.search.end();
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
        let mut sets = Vec::new();
        if self.search.begin_if_outdated(snapshot, eligible) {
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
        if let Some(window) = self.search.take_window(eligible) {
            sets.push(self.within_budgets(window, Reason::Underutilized, MAX_BATCHES));
            sets.extend(window.iter().map(|at| vec![*at]));
        }
        if self.search.has_windows_left() {
            self.decision.look_again(snapshot.now);
        }
        sets.retain(|set| !set.is_empty());
        sets.sort();
        sets.dedup();
        sets
    }

    /// Simulates removing `sources`. Returns what that is worth, and the sources that helped.
    fn evaluate(
        &mut self,
        sources: &[usize],
        scope: Scope,
    ) -> (Result<(Merit, Simulation), Blocker>, Vec<usize>) {
        let simulated = (self.snapshot).simulate_without(sources, Reason::Underutilized, scope);
        let mut simulation = match simulated {
            Ok(simulation) => simulation,
            Err(blocker) => return (Err(blocker), Vec::new()),
        };
        let saving_above_minimum = self.snapshot.saving_above_minimum(&mut simulation);
        // What young nodes must save falls with time, so the same search may soon find this move.
        if let Err(Blocker::Young(_)) = saving_above_minimum
            && let Some(expiry) = self
                .search
                .expire_by(self.snapshot.now + self.snapshot.overlap)
        {
            self.decision.look_again(expiry);
        }
        let rest = without_unhelpful_sources(self.snapshot, &simulation);
        let outcome = saving_above_minimum.map(|saving| {
            let last_pods = self.snapshot.last_pods(sources);
            (Merit { saving, last_pods }, simulation)
        });
        (outcome, rest)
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
                match (self.evaluate(sources, Scope::Allowance).0, &sources[..]) {
                    (Ok(evaluated), _)
                        if best.as_ref().is_none_or(|best| evaluated.0.beats(best.0)) =>
                    {
                        best = Some(evaluated)
                    }
                    (Err(blocker), [candidate]) => {
                        drop(self.decision.blocked.insert(*candidate, blocker))
                    }
                    _ => {}
                }
            }
        }
        best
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
