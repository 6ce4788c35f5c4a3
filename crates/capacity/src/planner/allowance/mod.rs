//! More room, for the pods that kube-scheduler would leave pending.
//!
//! Nothing binds pods to their planned nodes. kube-scheduler spreads the early pods over all nodes,
//! and late large ones then find the free room in pieces that are too small. So a pending pod is
//! given a price, and the allowance seeks the nodes for which the sum of their own price and that
//! of the pods that stay pending in a simulation is the lowest. It adds nodes for those pods, and
//! then, in a small plan, tries other sizes and zones.

mod additions;
mod cost_function;
mod evaluator;
mod highest_cost;
mod reshape;

use std::cmp::Reverse;

use super::draft::{DraftPlan, Purpose};
use crate::Usd;
use cost_function::tolerated_pods;
use evaluator::Evaluator;

/// What kube-scheduler may still do to a plan that has its allowance.
#[derive(Clone, Copy, Default)]
pub(super) struct Risk {
    /// How many pods it is likely to leave waiting, where that is more than is tolerated.
    pub(super) pending_pods: u32,
    /// The most that the nodes for waiting pods may cost, if the input asks for that.
    pub(super) further_cost: Usd,
}

/// Adds the allowance.
pub(super) fn add(draft: &mut DraftPlan<'_>) -> Risk {
    let model = draft.model;
    let placed = draft.placed();
    // Equal pods with no constraint between them fill the nodes in any order.
    let uniform = placed.len() == 1 && !model.depends_on_other_pods(placed[0].0);
    if placed.is_empty() || uniform || draft.nodes.len() < 2 {
        return Risk::default();
    }
    let pods: u32 = placed.iter().map(|(_, count)| count).sum();
    let mut evaluator = Evaluator::new(draft, placed.clone());
    // Pods that fit on the existing nodes get no allowance, or every plan made while nodes boot
    // would add to the last one's.
    if draft.scale_up_launches().next().is_some() {
        let tight_cost = draft.cost();
        additions::add_nodes(draft, &mut evaluator);
        reshape::improve(draft, &mut evaluator);
        attribute_cost(draft, tight_cost);
    }
    Risk {
        pending_pods: match evaluator.pending() {
            pending if pending > tolerated_pods(model.input, pods) => pending.ceil() as u32,
            _ => 0,
        },
        further_cost: match model.input.options.highest_cost {
            true => highest_cost::of_further_nodes(draft, &placed),
            false => Usd(0),
        },
    }
}

/// Attributes what the nodes cost beyond `tight_cost` to single nodes: to those without planned
/// pods in full, and the rest to the emptiest.
fn attribute_cost(draft: &mut DraftPlan<'_>, tight_cost: Usd) {
    let model = draft.model;
    let mut left = draft.cost().0.saturating_sub(tight_cost.0);
    let chosen = draft
        .launches()
        .filter(|(_, launch)| launch.purpose == Purpose::Allowance);
    let idle = chosen.map(|(index, launch)| {
        let offering = &model.offerings[launch.offering];
        let used = draft.nodes[index].load(model).share_of(&offering.usable);
        (
            index,
            offering.price.unwrap_or_default().0,
            (1.0 - used).max(0.0),
        )
    });
    let mut idle: Vec<_> = idle.collect();
    idle.sort_by_key(|(.., share)| Reverse(share.to_bits()));
    for beyond_idle in [false, true] {
        for (index, price, share) in idle.iter().copied() {
            let node = &mut draft.nodes[index];
            let Some(launch) = &mut node.launch else {
                continue;
            };
            let most = if beyond_idle {
                price
            } else {
                (price as f64 * share) as u64
            };
            let more = match node.planned {
                0 => price - launch.allowance.0,
                _ => (most - launch.allowance.0).min(left),
            };
            (launch.allowance.0, left) = (launch.allowance.0 + more, left.saturating_sub(more));
        }
    }
}
