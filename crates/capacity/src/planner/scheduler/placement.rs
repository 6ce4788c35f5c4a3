//! Where kube-scheduler would put the pods of a plan.

use std::collections::BTreeMap;

use typed_index_collections::{TiVec, ti_vec};

use super::Scheduler;
use crate::Share;
use crate::index::{GroupId, NodeId};
use crate::planner::draft::DraftPlan;

/// The most orders of arrival that are tried, and the most pods in them all.
const ORDERS: usize = 16;
const PODS: usize = 10_000;

/// The pods of each of the draft's nodes, in the first order of arrival that leaves none waiting.
pub(in crate::planner) fn placement(draft: &DraftPlan<'_>) -> Option<Vec<Vec<Share>>> {
    let placed = draft.placed();
    let pods: usize = placed.iter().map(|(_, count)| *count as usize).sum();
    let orders = PODS.checked_div(pods)?.clamp(1, ORDERS) as u64;
    let mut scheduler = Scheduler::new(draft);
    (0..orders).find(|number| {
        scheduler.bindings = Some(Vec::new());
        let arrivals = scheduler.arrivals(&placed, *number);
        scheduler.run(&arrivals) == 0
    })?;
    let mut counts: TiVec<NodeId, BTreeMap<GroupId, u32>> =
        ti_vec![BTreeMap::new(); draft.nodes.len()];
    for (node, group) in scheduler.bindings? {
        *counts[node].entry(group).or_default() += 1;
    }
    let share = |(group, count): (GroupId, u32)| Share {
        group: group.into(),
        count,
    };
    let shares = counts
        .into_iter()
        .map(|own| own.into_iter().map(share).collect());
    Some(shares.collect())
}
