//! More room, for the pods that kube-scheduler would strand.
//!
//! Nothing binds pods to their planned nodes. kube-scheduler spreads the early pods over all nodes,
//! and late large ones then find the free room in pieces that are too small. So a waiting pod is given
//! a price, and the allowance seeks the nodes for which the sum of their own price and that of the
//! pods that wait in a simulation is the lowest. It adds nodes for the stranded pods, and then, in a
//! small plan, tries other sizes and zones.

mod additions;
mod judge;
mod reshape;
mod tariff;

use std::cmp::Reverse;

use super::layout::{Layout, Purpose};
use crate::Usd;
use judge::Judge;
use tariff::TOLERATED;

/// Adds the allowance. Returns how many pods may still be left waiting, where that is more than is
/// tolerated.
pub(super) fn pad(layout: &mut Layout<'_>) -> u32 {
    let model = layout.model;
    let counts = model.input.pods.iter().zip(&layout.waiting);
    let placed = counts
        .map(|(group, waiting)| group.count - waiting)
        .enumerate();
    let placed: Vec<(usize, u32)> = placed.filter(|(_, count)| *count > 0).collect();
    // Equal pods with no rule between them fill the nodes in any order.
    let uniform = placed.len() == 1 && !model.is_entangled(placed[0].0);
    if placed.is_empty() || uniform || layout.berths.len() < 2 {
        return 0;
    }
    let pods: u32 = placed.iter().map(|(_, count)| count).sum();
    let mut judge = Judge::new(layout, placed);
    // Pods that fit on the present nodes get no allowance, or every plan made while nodes boot
    // would add to the last one's.
    if layout.growth().next().is_some() {
        let tight_cost = layout.cost();
        additions::add_nodes(layout, &mut judge);
        reshape::improve(layout, &mut judge);
        apportion(layout, tight_cost);
    }
    match judge.stranded() {
        stranded if stranded > TOLERATED * f64::from(pods) => stranded.ceil() as u32,
        _ => 0,
    }
}

/// Books what the nodes cost beyond `tight_cost` to those without planned pods, in full, and the rest
/// to those that are the emptiest.
fn apportion(layout: &mut Layout<'_>, tight_cost: Usd) {
    let model = layout.model;
    let mut left = layout.cost().0.saturating_sub(tight_cost.0);
    let chosen = layout
        .launches()
        .filter(|(_, launch)| launch.purpose == Purpose::Allowance);
    let idle = chosen.map(|(index, launch)| {
        let offer = &model.offers[launch.offer];
        let used = layout.berths[index].load(model).share_of(&offer.usable);
        (
            index,
            offer.price.unwrap_or_default().0,
            (1.0 - used).max(0.0),
        )
    });
    let mut idle: Vec<_> = idle.collect();
    idle.sort_by_key(|(.., share)| Reverse(share.to_bits()));
    for beyond_idle in [false, true] {
        for (index, price, share) in idle.iter().copied() {
            let berth = &mut layout.berths[index];
            let Some(launch) = &mut berth.launch else {
                continue;
            };
            let most = if beyond_idle {
                price
            } else {
                (price as f64 * share) as u64
            };
            let more = match berth.planned {
                0 => price - launch.allowance.0,
                _ => (most - launch.allowance.0).min(left),
            };
            (launch.allowance.0, left) = (launch.allowance.0 + more, left.saturating_sub(more));
        }
    }
}
