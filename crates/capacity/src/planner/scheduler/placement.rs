//! Where kube-scheduler would put the pods.

use std::collections::BTreeMap;
use std::num::NonZero;

use typed_index_collections::{TiVec, ti_vec};

use super::Scheduler;
use super::arrivals::{ArrivalOrder, MOST_ORDERS};
use crate::Share;
use crate::index::{GroupId, NodeId};
use crate::planner::draft::DraftPlan;
use crate::vector::Vector;

/// The node of each pod, in the first order of arrival that leaves none waiting.
fn bindings(draft: &DraftPlan<'_>, series: u8) -> Option<Vec<(NodeId, GroupId)>> {
    let groups = draft.model.pods.iter_enumerated();
    let groups = groups.map(|(id, group)| (id, group.count));
    let groups: Vec<_> = groups.filter(|(_, count)| *count > 0).collect();
    let pods: usize = groups.iter().map(|(_, count)| *count as usize).sum();
    let orders = ArrivalOrder::sample_size(NonZero::new(pods)?.get(), 1);
    let mut scheduler = Scheduler::new(draft);
    // The step is odd, so that each series starts with another kind of order.
    let first = u64::from(series) * (MOST_ORDERS as u64 + 1);
    (first..first + orders).find(|number| {
        scheduler.bindings = Some(Vec::new());
        let arrivals = scheduler.arrivals(&groups, *number);
        scheduler.run(&arrivals) == 0
    })?;
    scheduler.bindings
}

/// The pods that each of the draft's nodes gets, if all get one.
pub(in crate::planner) fn shares(draft: &DraftPlan<'_>, series: u8) -> Option<Vec<Vec<Share>>> {
    let mut counts: TiVec<NodeId, BTreeMap<GroupId, u32>> =
        ti_vec![BTreeMap::new(); draft.nodes.len()];
    for (node, group) in bindings(draft, series)? {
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

/// A draft without planned pods, with every pod placed as kube-scheduler might. `None` if that leaves
/// one waiting, or breaks a rule that only the planner knows, such as a subnet's size.
pub(in crate::planner) fn filled<'m>(empty: &DraftPlan<'m>) -> Option<DraftPlan<'m>> {
    let model = empty.model;
    let mut needed = Vector::default();
    for (group, count) in empty.waiting.iter_enumerated() {
        needed.add(&model.required_variant(group).need, f64::from(*count));
    }
    if !needed.fits(&empty.room_on(&empty.nodes_with_room())) {
        return None;
    }
    let bindings = bindings(empty, 0)?;
    let mut draft = empty.clone();
    for (node, group) in bindings {
        let variant = model.groups[group].required_variant();
        let tallies = &model.variants[variant].tallies;
        draft.raise_floors(&tallies.on_node);
        if draft.place(node, variant, 1) == 0 {
            return None;
        }
        let profile = draft.nodes[node].profile;
        draft
            .topology
            .add_in_domains(&tallies.in_domains, profile, 1);
    }
    draft.repair();
    draft.is_complete().then_some(draft)
}
