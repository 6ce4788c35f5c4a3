//! Where a pool's new machines go, and which of its old ones are in the wrong place. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{self as capacity, Input, NewNode, Requirement, keys};

use super::roll::Member;

/// As many of `wanted` machines as can be had from the input's one pool.
///
/// Each goes to the zone with the fewest that are up to date, and among those to one where a machine
/// is due for replacement, whose volumes cannot leave it. A machine with fewer pods than usual, for
/// lack of addresses, comes last.
pub(super) fn place(input: &Input, members: &[Member], wanted: usize) -> Vec<NewNode> {
    let pool = &input.pools[0];
    let own = input.subnets.iter();
    let own = own.filter(|subnet| pool.subnets.contains(&subnet.id));
    let zones: BTreeSet<_> = own.map(|subnet| subnet.zone.as_str()).collect();
    let mut offers: Vec<_> = (zones.into_iter())
        .map(|zone| {
            let here = || members.iter().filter(|member| member.zone == zone);
            let is_due = |member: &Member| member.leaving || member.outdated.is_some();
            let fresh = here().filter(|member| !is_due(member)).count();
            let nodes = plan(input, Some(zone), wanted).into_iter().peekable();
            (fresh, here().any(is_due), nodes)
        })
        .collect();
    let next = || {
        let heads = offers.iter_mut().filter_map(|(fresh, has_due, nodes)| {
            let node = nodes.peek()?;
            let rank = (node.capped, *fresh, Reverse(*has_due), node.hourly_cost);
            Some((rank, fresh, nodes))
        });
        let (_, fresh, nodes) = heads.min_by_key(|(rank, ..)| *rank)?;
        *fresh += 1;
        nodes.next()
    };
    std::iter::from_fn(next).take(wanted).collect()
}

fn plan(input: &Input, zone: Option<&str>, count: usize) -> Vec<NewNode> {
    let mut input = input.clone();
    let pool = &mut input.pools[0];
    pool.replicas = count.try_into().ok();
    let in_zone = zone.and_then(|zone| Requirement::new(keys::ZONE, "In", &[zone.to_owned()]).ok());
    pool.requirements.extend(in_zone);
    let planned =
        capacity::checked_plan(&input).inspect_err(|error| tracing::warn!("cannot plan: {error}"));
    planned.map(|plan| plan.new_nodes).unwrap_or_default()
}

/// Why [`place`] found fewer than were wanted. `unavailable_cause` is what EC2 last refused.
pub(super) fn shortfall(input: &Input, unavailable_cause: Option<&str>) -> String {
    let mut roomy = input.clone();
    for subnet in &mut roomy.subnets {
        (subnet.free, subnet.free_prefixes) = (u16::MAX.into(), None);
    }
    if !plan(&roomy, None, 1).is_empty() {
        let pool = &input.pools[0];
        let own = input.subnets.iter();
        let own = own.filter(|subnet| pool.subnets.contains(&subnet.id));
        let left: Vec<_> = own
            .map(|subnet| format!("{} in {}", subnet.id, subnet.zone))
            .collect();
        return format!(
            "no subnet in the pool's zones has the addresses for another machine; its class has {}",
            left.join(", ")
        );
    }
    roomy.blocked.clear();
    match unavailable_cause.filter(|_| !plan(&roomy, None, 1).is_empty()) {
        Some(unavailable_cause) => {
            format!("EC2 has nothing that suits the pool now: {unavailable_cause}")
        }
        None => {
            "no instance type meets the requirements and has room for the DaemonSets, in a zone \
            of both the pool and its class's subnets"
                .into()
        }
    }
}

/// After the failure domains have changed: which members make their zone fuller than its share.
///
/// Only the `movable` ones, placed under other domains, are named. Their replacements are not
/// movable wherever they land, so a zone without addresses cannot keep a pool rolling.
pub(super) fn over_zone_share(
    zones: &[String],
    replicas: usize,
    members: &[Member],
    movable: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let mut by_zone: BTreeMap<_, Vec<usize>> =
        (zones.iter().map(|zone| (zone, Vec::new()))).collect();
    for (at, member) in members.iter().enumerate() {
        if let Some(here) = by_zone.get_mut(&member.zone)
            && !member.leaving
            && member.outdated.is_none()
        {
            here.push(at);
        }
    }
    let mut by_zone: Vec<_> = by_zone.into_values().collect();
    by_zone.sort_by_key(|here| Reverse(here.len()));
    let over = by_zone.into_iter().enumerate().flat_map(|(rank, here)| {
        let share = replicas / zones.len() + usize::from(rank < replicas % zones.len());
        let excess = here.len().saturating_sub(share);
        here.into_iter().filter(|at| movable(*at)).take(excess)
    });
    over.collect()
}
