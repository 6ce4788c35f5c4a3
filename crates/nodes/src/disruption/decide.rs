//! Which moves to start. Pure.
//!
//! A pass takes every empty node, and at most one move that evicts pods: expired nodes before
//! drifted ones before savings. It asks the planner a bounded number of times, so its cost grows
//! with the cluster only as that of one plan does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_capacity::{CPU, MEMORY, Plan};
use jiff::Timestamp;

use super::keep::Keep;
use super::scene::{Member, Scene};
use super::trial::{Means, Trial};
use crate::stored::Reason;

/// The sizes of the sets of least used nodes that are tried together.
const SET_SIZES: [usize; 10] = [2, 3, 4, 6, 10, 16, 25, 40, 64, MOST_SOURCES];
const MOST_SOURCES: usize = 100;
/// A consolidation may have more nodes than the budgets let go at once, so that a tight budget
/// does not rule out merging. They are drained in at most so many turns.
const MOST_TURNS: usize = 10;
/// So many nodes are tried one by one in a pass. The next pass takes the next ones.
const WINDOW: usize = 8;
/// So many of the best sets are planned again with the allowance.
const FINALISTS: usize = 4;
/// A search that found nothing is repeated after this long, since prices and offerings change.
const SEARCH_LIFETIME: Duration = Duration::from_mins(10);

pub(super) struct Move {
    pub(super) reason: Reason,
    pub(super) trial: Trial,
}

#[derive(Default)]
pub(super) struct Decision {
    pub(super) moves: Vec<Move>,
    /// By member, what keeps it. One that is in no move and not here was not tried in this pass.
    pub(super) kept: BTreeMap<usize, Keep>,
    /// When another pass could find more, though nothing changes.
    pub(super) again_at: Option<Timestamp>,
}

/// How far the passes so far have come, so that every node gets its turn and a still cluster is
/// not searched over and over.
#[derive(Default)]
pub(super) struct Search {
    /// Disregard whatever ends by itself, to learn what can be saved in the end.
    is_patient: bool,
    turn: usize,
    turns_left: usize,
    /// When it began, and for which candidates and which last pod event.
    basis: Option<(Timestamp, Vec<String>, Option<Timestamp>)>,
}

impl Search {
    pub(super) fn patient() -> Self {
        Self {
            is_patient: true,
            ..Self::default()
        }
    }

    /// The nodes whose turn it is.
    fn window<'a>(&self, candidates: &'a [usize]) -> &'a [usize] {
        let mut windows = candidates.chunks(WINDOW);
        let at = self.turn % windows.len().max(1);
        windows.nth(at).unwrap_or_default()
    }
}

/// The reasons for which a node could go, the first that applies first.
pub(super) fn reasons(member: &Member) -> impl Iterator<Item = Reason> + use<> {
    [
        member.pods.is_empty().then_some(Reason::Empty),
        member.is_expired.then_some(Reason::Expired),
        member.drift.is_some().then_some(Reason::Drifted),
        (!member.pods.is_empty()).then_some(Reason::Underutilized),
    ]
    .into_iter()
    .flatten()
}

/// Prepares the scene for trials: the room that pods are already on their way to is taken.
/// Returns whether a move that evicts pods has nodes left to drain.
pub(super) fn prepare(scene: &mut Scene) -> bool {
    scene.seat_the_homeless();
    let is_marked = |at: &usize| !scene.members[*at].is_ending && scene.members[*at].is_leaving();
    let marked: Vec<_> = (0..scene.members.len()).filter(is_marked).collect();
    let mut moves = marked
        .iter()
        .filter_map(|at| scene.members[*at].mark.leaving.as_ref());
    let is_busy = moves.any(|leaving| leaving.reason != Reason::Empty);
    scene.play_out(&marked);
    is_busy
}

pub(super) fn decide(scene: &mut Scene, search: &mut Search) -> Decision {
    let is_busy = prepare(scene);
    search.turn = search
        .turn
        .wrapping_add(usize::from(search.basis.is_some()));
    let mut pass = Pass {
        scene,
        search,
        is_busy,
        decision: Decision::default(),
    };
    let empty = pass.candidates(Reason::Empty);
    pass.scene.play_out(&empty);
    for member in empty {
        pass.start(
            Reason::Empty,
            Trial {
                sources: vec![member],
                groups: Vec::new(),
                pods: Vec::new(),
                plan: Plan::default(),
            },
        );
    }
    if !pass.search.is_patient {
        pass.replace(Reason::Expired);
        pass.replace(Reason::Drifted);
    }
    pass.consolidate();
    pass.decision
}

struct Pass<'a> {
    scene: &'a mut Scene,
    search: &'a mut Search,
    /// Whether a move that evicts pods is under way or decided.
    is_busy: bool,
    decision: Decision,
}

impl Pass<'_> {
    /// The members that may be moved for this reason.
    fn candidates(&mut self, reason: Reason) -> Vec<usize> {
        let scene = &*self.scene;
        let taken: BTreeSet<_> = (self.decision.moves.iter())
            .flat_map(|started| started.trial.sources.clone())
            .collect();
        let budgets: BTreeMap<_, _> = scene
            .pools
            .keys()
            .map(|pool| (pool, scene.budget(pool, reason)))
            .collect();
        let mut candidates = Vec::new();
        for (at, member) in scene.members.iter().enumerate() {
            if member.is_leaving()
                || taken.contains(&at)
                || reasons(member).all(|own| own != reason)
            {
                continue;
            }
            let (most, disrupted) = budgets[&member.pool];
            let mut obstacles = scene.obstacles(member, reason);
            obstacles.extend((most <= disrupted).then(|| Keep::Budget {
                pool: member.pool.clone(),
                reason: reason.as_str(),
                most,
                disrupted,
            }));
            obstacles.extend((self.is_busy && reason != Reason::Empty).then_some(Keep::Busy));
            match obstacles
                .into_iter()
                .find(|keep| !(self.search.is_patient && keep.passes()))
            {
                None => candidates.push(at),
                Some(keep) => {
                    if let Keep::Unsettled(until) | Keep::Resting(until) = keep {
                        self.decision.look_again(until);
                    }
                    self.decision.keep(at, keep);
                }
            }
        }
        candidates
    }

    /// As many of the first `candidates` as the budgets let go in so many turns.
    fn affordable(&self, candidates: &[usize], reason: Reason, turns: usize) -> Vec<usize> {
        let mut left = BTreeMap::new();
        let within = |at: &usize| {
            let pool = &self.scene.members[*at].pool;
            let left = left.entry(pool).or_insert_with(|| {
                let (most, disrupted) = self.scene.budget(pool, reason);
                most.saturating_mul(turns).saturating_sub(disrupted)
            });
            self.search.is_patient || std::mem::replace(left, left.saturating_sub(1)) > 0
        };
        candidates
            .iter()
            .copied()
            .filter(within)
            .take(MOST_SOURCES)
            .collect()
    }

    fn start(&mut self, reason: Reason, trial: Trial) {
        self.is_busy |= reason != Reason::Empty;
        for member in &trial.sources {
            self.decision.kept.remove(member);
        }
        self.decision.moves.push(Move { reason, trial });
    }

    /// Replaces the oldest nodes, whatever it costs.
    fn replace(&mut self, reason: Reason) {
        let mut candidates = self.candidates(reason);
        candidates.sort_by_key(|at| {
            self.scene.members[*at]
                .claim
                .metadata
                .creation_timestamp
                .clone()
        });
        let together = self.affordable(&candidates, reason, 1);
        let alone = self.search.window(&candidates).iter().map(|at| vec![*at]);
        let sets: Vec<_> = (together.len() > 1)
            .then_some(together)
            .into_iter()
            .chain(alone)
            .collect();
        for sources in sets {
            let outcome = self
                .scene
                .try_without(&sources, Means::Allowance)
                .and_then(|trial| {
                    let is_overdue =
                        matches!(sources[..], [at] if self.scene.members[at].is_overdue(reason));
                    trial
                        .misfit()
                        .filter(|_| !is_overdue)
                        .map_or(Ok(trial), Err)
                });
            match (outcome, &sources[..]) {
                (Ok(trial), _) => return self.start(reason, trial),
                (Err(keep), [member]) => self.decision.keep(*member, keep),
                (Err(_), _) => {}
            }
        }
    }

    fn consolidate(&mut self) {
        let mut candidates = self.candidates(Reason::Underutilized);
        candidates
            .sort_by_cached_key(|at| (usage(self.scene, *at), self.scene.members[*at].pods.len()));
        let mut found = Vec::new();
        for sources in self.sets(&candidates) {
            let mut outcome = self.rate(&sources, Means::NewNodes);
            if let Err((_, rest)) = &outcome
                && rest.len() > 1
            {
                outcome = self.rate(&rest.clone(), Means::NewNodes);
            }
            match (outcome, &sources[..]) {
                (Ok(rated), _) => found.push(rated),
                (Err((keep, _)), [member]) => self.decision.keep(*member, keep),
                (Err(_), _) => {}
            }
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        for member in found.iter().flat_map(|(_, trial)| &trial.sources) {
            self.decision.kept.remove(member);
        }
        if let Some(trial) = self.best_of(found) {
            self.search.basis = None;
            for member in candidates {
                self.decision.keep(member, Keep::Busy);
            }
            self.start(Reason::Underutilized, trial);
        }
    }

    /// The sets of nodes to try in this pass.
    fn sets(&mut self, candidates: &[usize]) -> Vec<Vec<usize>> {
        let scene = &*self.scene;
        let names: Vec<_> = candidates
            .iter()
            .map(|at| scene.name(*at).to_owned())
            .collect();
        let is_same = self
            .search
            .basis
            .as_ref()
            .is_some_and(|(since, known, event)| {
                (*known == names && *event == scene.last_pod_event)
                    && (self.search.turns_left > 0 || scene.now < *since + SEARCH_LIFETIME)
            });
        let mut sets = Vec::new();
        if !is_same {
            self.search.basis = Some((scene.now, names, scene.last_pod_event));
            self.search.turns_left = candidates.len().div_ceil(WINDOW);
            let most = self.affordable(candidates, Reason::Underutilized, MOST_TURNS);
            sets.extend(SET_SIZES.map(|size| most[..size.min(most.len())].to_vec()));
            // Nodes that have been part of a failed move would make every larger set uncertain.
            sets.push(
                most.into_iter()
                    .filter(|at| !scene.is_wary(&scene.members[*at]))
                    .collect(),
            );
        }
        if self.search.turns_left > 0 {
            self.search.turns_left -= 1;
            let window = self.search.window(candidates);
            sets.push(self.affordable(window, Reason::Underutilized, MOST_TURNS));
            sets.extend(window.iter().map(|at| vec![*at]));
        }
        if self.search.turns_left > 0 {
            self.decision.look_again(scene.now);
        }
        sets.retain(|set| !set.is_empty());
        sets.sort();
        sets.dedup();
        sets
    }

    /// The merit of moving `sources`. Failing that, why not, and those of them that are worth
    /// another try since they are not to blame.
    fn rate(
        &mut self,
        sources: &[usize],
        means: Means,
    ) -> Result<(f64, Trial), (Keep, Vec<usize>)> {
        let mut trial = self
            .scene
            .try_without(sources, means)
            .map_err(|keep| (keep, Vec::new()))?;
        let merit = self.scene.merit(&mut trial);
        let rest = without_the_pointless(self.scene, &trial);
        let is_fewer = !rest.is_empty() && rest.len() < sources.len();
        match merit {
            Err(keep) => Err((keep, if is_fewer { rest } else { Vec::new() })),
            Ok(merit) => Ok((merit, trial)),
        }
    }

    /// The best of the moves that were `found`, best first, once the allowance is paid for.
    fn best_of(&mut self, found: Vec<(f64, Trial)>) -> Option<Trial> {
        let mut finalists: Vec<_> = found.iter().take(FINALISTS).collect();
        // One that cannot go wrong keeps the search moving when all of those are refused.
        finalists.extend(
            found
                .iter()
                .skip(FINALISTS)
                .find(|(_, trial)| trial.is_certain()),
        );
        let mut best: Option<(f64, Trial)> = None;
        for (hope, tight) in finalists {
            if best.as_ref().is_some_and(|(merit, _)| merit >= hope) {
                break;
            }
            let fewer = without_the_pointless(self.scene, tight);
            let is_fewer = !fewer.is_empty() && fewer.len() < tight.sources.len();
            for sources in is_fewer
                .then_some(&fewer)
                .into_iter()
                .chain([&tight.sources])
            {
                match (self.rate(sources, Means::Allowance), &sources[..]) {
                    (Ok(rated), _) if best.as_ref().is_none_or(|best| rated.0 > best.0) => {
                        best = Some(rated)
                    }
                    (Err((keep, _)), [member]) => drop(self.decision.kept.insert(*member, keep)),
                    _ => {}
                }
            }
        }
        best.map(|(_, trial)| trial)
    }
}

impl Decision {
    /// The first cause that is found stands, since it concerns the most pressing reason to move.
    fn keep(&mut self, member: usize, cause: Keep) {
        self.kept.entry(member).or_insert(cause);
    }

    fn look_again(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |known| known.min(at)));
    }
}

/// A trial's sources without those whose pods found no place, or else without one for each new node
/// of the very same kind. The fullest of them stay.
fn without_the_pointless(scene: &Scene, trial: &Trial) -> Vec<usize> {
    let mut rest = trial.sources.clone();
    if trial.misfit().is_some() {
        let stuck = trial
            .plan
            .unplaced
            .iter()
            .filter_map(|pods| trial.pods.get(pods.group?));
        let stuck: BTreeSet<_> = stuck.flatten().map(|(_, member)| *member).collect();
        rest.retain(|member| !stuck.contains(member));
        return rest;
    }
    for new in &trial.plan.new_nodes {
        let is_twin = |at: &usize| {
            let member = &scene.members[*at];
            member.price == new.hourly_cost
                && member.claim.label(davit_capacity::keys::INSTANCE_TYPE)
                    == Some(&new.instance_type)
        };
        if let Some(twin) = rest.iter().rposition(is_twin) {
            rest.remove(twin);
        }
    }
    rest
}

/// In thousandths, the share of its CPU or of its memory that a node's pods request, whichever is more.
fn usage(scene: &Scene, member: usize) -> i64 {
    let member = &scene.members[member];
    let allocatable = &scene.input.nodes[member.node].allocatable;
    let share = |resource| {
        let requests = member
            .pods
            .iter()
            .map(|(_, pod)| pod.pod.requests.get(resource));
        requests.fold(0, i64::saturating_add).saturating_mul(1000)
            / allocatable.get(resource).max(1)
    };
    share(CPU).max(share(MEMORY))
}
