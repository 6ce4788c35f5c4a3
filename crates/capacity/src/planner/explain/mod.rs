//! Why pods have no place, and the nearest fix.
//!
//! The pools that come nearest to taking a pod are found first. Their offerings are then narrowed
//! test by test, and the test that leaves none is the obstacle to tell the user about.

mod diagnosis;
mod nearest;
mod obstacles;
mod resources;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use typed_index_collections::{TiVec, ti_vec};

use super::draft::{DraftPlan, Purpose};
use super::fixed::shortage;
use crate::index::{OfferingId, PoolId};
use crate::wording::listed;

use crate::vector::{POD_SLOTS, Vector};
use crate::{Cause, Unplaced};
use diagnosis::Diagnosis;
use nearest::{PoolOfferings, nearest_pools};
use obstacles::{Obstacle, available, can_launch, large_enough, obstacle, out_of_budget};

/// The pods, DaemonSet pods and nodes of fixed pools that the draft has no place for.
pub(super) fn unplaced(draft: &DraftPlan<'_>) -> Vec<Unplaced> {
    let (model, input) = (draft.model, draft.model.input);
    let mut by_pool: TiVec<PoolId, PoolOfferings<'_>> =
        ti_vec![PoolOfferings::default(); input.pools.len()];
    if !draft.is_complete() || input.pools.iter().any(|pool| shortage(pool) > 0) {
        for offering in &model.offerings {
            by_pool[model.locations[offering.location].pool]
                .offerings
                .push(offering);
        }
        for (id, profile) in model.profiles.iter_enumerated() {
            if let Some(location) = profile.location {
                by_pool[model.locations[location].pool].profiles.push(id);
            }
        }
    }
    let mut unplaced = Vec::new();

    for (group, count) in draft
        .waiting
        .iter_enumerated()
        .map(|(group, count)| (group, *count))
        .filter(|(_, count)| *count > 0)
    {
        let diagnosis = Diagnosis {
            draft,
            pod: &model.pods[group].pod,
            variant: model.required_variant(group),
        };
        let pools = nearest_pools(model, &by_pool, diagnosis.pod, diagnosis.variant).into_iter();
        let obstacles = pools.map(|(pool, share)| {
            (
                diagnosis.of_pool(pool, &by_pool[pool].offerings),
                pool,
                share,
            )
        });
        let nearest = obstacles.max_by_key(|(obstacle, pool, share)| {
            (
                obstacle.cause,
                Reverse(share.to_bits()),
                model.pools[*pool].weight,
                Reverse(*pool),
            )
        });
        let obstacle = nearest.map_or_else(|| diagnosis.without_pools(), |nearest| nearest.0);
        unplaced.push(entry(
            model.pods[group].workload.clone(),
            Some(group.into()),
            count,
            obstacle,
        ));
    }

    unplaced.extend(unfit_daemon_sets(draft));

    for (index, pool) in model.pools.iter_enumerated() {
        let is_own = |offering: OfferingId| {
            model.locations[model.offerings[offering].location].pool == index
        };
        let added = draft
            .launches()
            .filter(|(_, l)| l.purpose == Purpose::FixedPool && is_own(l.offering))
            .count();
        let missing = shortage(pool) - added as u32;
        if missing > 0 {
            let mut one_slot = Vector::default();
            one_slot[POD_SLOTS] = 1.0;
            let found = can_launch(draft, index)
                .and_then(|()| large_enough(draft, pool, &by_pool[index].offerings, &one_slot))
                .and_then(|offerings| available(pool, offerings));
            let obstacle = found.map_or_else(
                |obstacle| obstacle,
                |offerings| out_of_budget(draft, pool, offerings),
            );
            unplaced.push(entry(pool.workload(), None, missing, obstacle));
        }
    }
    unplaced
}

/// The DaemonSets whose pods find no room on existing nodes.
fn unfit_daemon_sets(draft: &DraftPlan<'_>) -> Vec<Unplaced> {
    let (model, input) = (draft.model, draft.model.input);
    let mut unplaced = Vec::new();
    let mut unfit_daemon_sets: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for (node, existing) in input.nodes.iter().zip(&model.existing) {
        existing.unfit_daemon_sets.iter().for_each(|daemons| {
            unfit_daemon_sets
                .entry(*daemons)
                .or_default()
                .push(&node.name)
        });
    }
    for (daemons, nodes) in unfit_daemon_sets {
        let reason = format!(
            "its pod finds no room, or its host port taken, on {}",
            listed(&nodes)
        );
        let obstacle = obstacle(
            Cause::Resources,
            reason,
            "give it a priorityClassName that preempts other pods, lower its requests, or replace those nodes: new ones are sized for it",
        );
        unplaced.push(entry(
            input.daemon_sets[daemons].workload.clone(),
            None,
            nodes.len() as u32,
            obstacle,
        ));
    }
    unplaced
}

fn entry(workload: String, group: Option<usize>, count: u32, obstacle: Obstacle) -> Unplaced {
    let Obstacle { cause, reason, fix } = obstacle;
    Unplaced {
        workload,
        group,
        count,
        cause,
        reason,
        fix,
    }
}
