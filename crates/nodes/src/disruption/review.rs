//! Checks the moves under way again, and says which of their nodes may be drained now. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::names::condition;

use super::keep::Keep;
use super::scene::Scene;
use super::trial::Means;
use crate::stored::{Leaving, Reason};

/// A move that has drained no node for this long is called off.
const PATIENCE: Duration = Duration::from_mins(30);

pub(super) enum Step {
    Drain(usize, Reason),
    CallOff(CallOff),
}

pub(super) struct CallOff {
    pub(super) leaving: Leaving,
    /// The members that stay after all.
    pub(super) sources: Vec<usize>,
    pub(super) why: String,
    /// Whether the same move, decided again, might well fail again.
    pub(super) is_failure: bool,
}

impl CallOff {
    pub(super) fn had_begun(&self) -> bool {
        self.sources.len() < self.leaving.nodes
    }
}

pub(super) fn review(scene: &mut Scene) -> Vec<Step> {
    scene.seat_the_homeless();
    let mut moves: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, member) in scene
        .members
        .iter()
        .enumerate()
        .filter(|(_, member)| !member.is_ending)
    {
        if let Some(leaving) = &member.mark.leaving {
            moves
                .entry((leaving.reason, leaving.clone()))
                .or_default()
                .push(at);
        }
    }
    // No other move may count on the room of nodes that go for being empty.
    let empty = moves
        .iter()
        .filter(|((reason, _), _)| *reason == Reason::Empty);
    let empty: Vec<_> = empty
        .flat_map(|(_, sources)| sources.clone())
        .filter(|at| scene.members[*at].pods.is_empty())
        .collect();
    scene.play_out(&empty);
    let mut steps = Vec::new();
    for ((reason, leaving), sources) in moves {
        match drainable(scene, &leaving, &sources) {
            Ok(members) => steps.extend(
                members
                    .into_iter()
                    .map(|member| Step::Drain(member, reason)),
            ),
            Err((why, is_failure)) => steps.push(Step::CallOff(CallOff {
                leaving,
                sources,
                why,
                is_failure: is_failure && reason != Reason::Empty,
            })),
        }
    }
    steps
}

/// The nodes of a move that may go now, or why it is called off and whether that is a failure.
fn drainable(
    scene: &mut Scene,
    leaving: &Leaving,
    sources: &[usize],
) -> Result<Vec<usize>, (String, bool)> {
    let reason = leaving.reason;
    let has_begun = sources.len() < leaving.nodes;
    let replacements = scene
        .replacements
        .get(&leaving.id)
        .map_or(&[][..], Vec::as_slice);
    if replacements.len() < leaving.replacements && !has_begun {
        return Err(("a replacement could not be launched".into(), true));
    }
    let are_ready = replacements
        .iter()
        .all(|claim| claim.is(condition::INITIALIZED));

    let (mut free, mut waits_for) = (Vec::new(), None);
    for at in sources {
        match obstacle(scene, *at, reason, has_begun).map_err(|why| (why, false))? {
            None => free.push(*at),
            Some(keep) => waits_for = Some(keep.to_string()),
        }
    }
    if scene.now > leaving.since.max(scene.last_drain.unwrap_or(leaving.since)) + PATIENCE {
        return Err((
            waits_for.unwrap_or_else(|| "it has waited too long".into()),
            true,
        ));
    }
    let are_marked = sources
        .iter()
        .all(|at| scene.members[*at].has_leaving_taint);
    if !are_ready || !are_marked || scene.now < leaving.since + scene.settle_time {
        return Ok(Vec::new());
    }
    let has_turn = |scene: &Scene, at: usize| {
        let (most, disrupted) = scene.budget(&scene.members[at].pool, reason);
        most > disrupted
    };
    if !free.iter().any(|at| has_turn(scene, *at)) {
        return Ok(Vec::new());
    }

    let misfit = match scene.try_without(sources, Means::PresentNodes) {
        Ok(trial) => trial.misfit(),
        Err(keep) => Some(keep),
    };
    if misfit.is_some()
        && !sources
            .iter()
            .all(|at| scene.members[*at].is_overdue(reason))
    {
        // The pods of its earlier nodes may yet land so that the rest fit.
        let is_in_flux = has_begun && scene.pools.values().any(|pool| pool.census.ending > 0);
        return if is_in_flux {
            Ok(Vec::new())
        } else {
            Err(("its pods no longer fit on the other nodes".into(), true))
        };
    }
    free.retain(|at| {
        let goes = has_turn(scene, *at);
        if let Some(pool) = scene
            .pools
            .get_mut(&scene.members[*at].pool)
            .filter(|_| goes)
        {
            pool.census.disrupted += 1;
        }
        goes
    });
    Ok(free)
}

/// What one node of a move waits for. An error if the move has lost its reason or its permission.
fn obstacle(
    scene: &Scene,
    at: usize,
    reason: Reason,
    has_begun: bool,
) -> Result<Option<Keep>, String> {
    let (member, name) = (&scene.members[at], scene.name(at));
    let still_applies = match reason {
        Reason::Empty => member.pods.is_empty(),
        Reason::Expired => member.is_expired,
        Reason::Drifted => member.drift.is_some(),
        Reason::Underutilized => true,
    };
    if !still_applies {
        return Err(format!(
            "{name} is no longer {}",
            reason.as_str().to_lowercase()
        ));
    }
    if scene.budget(&member.pool, reason).0 == 0 {
        return Err(format!(
            "the budgets of NodePool {} allow no disruption now",
            member.pool
        ));
    }
    let mut waits_for = None;
    for keep in scene.obstacles(member, reason) {
        match keep {
            // The move itself causes these.
            Keep::Resting(_) => {}
            Keep::Unsettled(_) | Keep::Expecting if has_begun => {}
            Keep::PodBudget { .. } | Keep::Expecting if reason != Reason::Empty => {
                waits_for = Some(keep)
            }
            Keep::Held(_) | Keep::Rolling(_) if has_begun => waits_for = Some(keep),
            _ => return Err(format!("{name} is kept: {keep}")),
        }
    }
    Ok(waits_for)
}
