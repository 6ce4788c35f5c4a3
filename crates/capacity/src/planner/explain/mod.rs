//! Why pods have no place, and the nearest fix.
//!
//! Each pool's offers are narrowed test by test. The test that leaves none is the pool's obstacle,
//! and the pool that got furthest is the one to tell the user about.

mod inquiry;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::budget::{Draw, counted};
use super::fixed::shortage;
use super::layout::{Layout, Purpose};
use crate::model::Offer;
use crate::resources::{MIB, is_bytes};
use crate::vector::{ADDRESSES, SLOTS, Vector};
use crate::{Cause, MAX_NEW_NODES, Pool, Unplaced, format_quantity};
use inquiry::Inquiry;

struct Obstacle {
    cause: Cause,
    reason: String,
    fix: String,
}

fn obstacle(cause: Cause, reason: impl Into<String>, fix: impl Into<String>) -> Obstacle {
    Obstacle {
        cause,
        reason: reason.into(),
        fix: fix.into(),
    }
}

pub(super) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, joined by commas.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(5) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

/// An amount to read, with bytes rounded down to whole MiB.
fn amount(resource: &str, value: f64) -> String {
    let value = value.max(0.0) as i64;
    format_quantity(
        resource,
        if is_bytes(resource) && value > MIB {
            value / MIB * MIB
        } else {
            value
        },
    )
}

pub(super) fn unplaced(layout: &Layout<'_>) -> Vec<Unplaced> {
    let (model, input) = (layout.model, layout.model.input);
    let entry = |workload: String, group, count, Obstacle { cause, reason, fix }| Unplaced {
        workload,
        group,
        count,
        cause,
        reason,
        fix,
    };
    let mut by_pool: Vec<Vec<&Offer<'_>>> = vec![Vec::new(); input.pools.len()];
    if !layout.is_complete() || input.pools.iter().any(|pool| shortage(pool) > 0) {
        for offer in &model.offers {
            by_pool[model.locations[offer.location].pool].push(offer);
        }
    }
    let mut unplaced = Vec::new();

    for (group, count) in layout
        .waiting
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, count)| *count > 0)
    {
        let inquiry = Inquiry {
            layout,
            pod: &input.pods[group].pod,
            kind: model.strict(group),
        };
        let obstacles = by_pool
            .iter()
            .enumerate()
            .map(|(pool, offers)| (inquiry.of_pool(pool, offers), pool));
        let nearest = obstacles.max_by_key(|(obstacle, pool)| {
            (obstacle.cause, input.pools[*pool].weight, usize::MAX - pool)
        });
        let obstacle = nearest.map_or_else(|| inquiry.without_pools(), |nearest| nearest.0);
        unplaced.push(entry(
            input.pods[group].workload.clone(),
            Some(group),
            count,
            obstacle,
        ));
    }

    let mut crowded_out: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for (node, existing) in input.nodes.iter().zip(&model.existing) {
        existing
            .crowded_out
            .iter()
            .for_each(|daemons| crowded_out.entry(*daemons).or_default().push(&node.name));
    }
    for (daemons, nodes) in crowded_out {
        let reason = format!(
            "its pod finds no room, or its host port taken, on {}",
            listed(&nodes)
        );
        let obstacle = obstacle(
            Cause::Resources,
            reason,
            "give it a priority that preempts other pods, or move pods off those nodes",
        );
        unplaced.push(entry(
            input.daemon_sets[daemons].workload.clone(),
            None,
            nodes.len() as u32,
            obstacle,
        ));
    }

    for (index, pool) in input.pools.iter().enumerate() {
        let is_own = |offer: usize| model.locations[model.offers[offer].location].pool == index;
        let added = layout
            .launches()
            .filter(|(_, l)| l.purpose == Purpose::FixedPool && is_own(l.offer))
            .count();
        let missing = shortage(pool) - added as u32;
        if missing > 0 {
            let mut one_slot = Vector::default();
            one_slot[SLOTS] = 1.0;
            let found = barren(layout, index)
                .and_then(|()| large_enough(layout, pool, &by_pool[index], &one_slot))
                .and_then(|offers| available(pool, offers));
            let obstacle = found.map_or_else(
                |obstacle| obstacle,
                |offers| out_of_budget(layout, pool, offers),
            );
            unplaced.push(entry(pool.workload(), None, missing, obstacle));
        }
    }
    unplaced
}

type Offers<'o, 'a> = Vec<&'o Offer<'a>>;

/// The offers that pass, or the obstacle if none does.
fn narrow<'o, 'a>(
    offers: &[&'o Offer<'a>],
    passes: impl Fn(&Offer<'a>) -> bool,
    otherwise: impl FnOnce() -> Obstacle,
) -> Result<Offers<'o, 'a>, Obstacle> {
    let passing: Vec<_> = offers
        .iter()
        .copied()
        .filter(|offer| passes(offer))
        .collect();
    if passing.is_empty() {
        Err(otherwise())
    } else {
        Ok(passing)
    }
}

fn barren(layout: &Layout<'_>, pool: usize) -> Result<(), Obstacle> {
    let Some(reason) = &layout.model.barren[pool] else {
        return Ok(());
    };
    let name = &layout.model.input.pools[pool].name;
    let fix =
        format!("check the requirements of pool {name} and the subnet selectors of its node class");
    Err(obstacle(
        Cause::NoPool,
        format!("pool {name} can launch nothing: {reason}"),
        fix,
    ))
}

fn large_enough<'o, 'a>(
    layout: &Layout<'_>,
    pool: &Pool,
    offers: &[&'o Offer<'a>],
    need: &Vector,
) -> Result<Offers<'o, 'a>, Obstacle> {
    let name = &pool.name;
    let too_small = || {
        for (at, resource) in layout.model.dimensions.0.iter().enumerate() {
            let largest = offers
                .iter()
                .rev()
                .max_by(|a, b| a.room[at].total_cmp(&b.room[at]));
            let Some(largest) = largest.filter(|largest| largest.room[at] < need[at]) else {
                continue;
            };
            let daemons = layout.model.daemons[largest.site].need[at];
            let (asked, most) = (
                format_quantity(resource, need[at] as i64),
                amount(resource, largest.room[at]),
            );
            if largest.room[at] + daemons <= 0.0 {
                let reason = format!("no instance type of pool {name} has {resource}");
                return obstacle(
                    Cause::Resources,
                    reason,
                    format!("add a pool whose types have {resource}"),
                );
            }
            let after = if daemons > 0.0 {
                format!(" after {} for DaemonSets", amount(resource, daemons))
            } else {
                String::new()
            };
            let reason = format!(
                "a pod needs {asked} {resource}; the most in pool {name} is {most}{after}, on a {}",
                largest.instance.name
            );
            let fix = match *resource {
                crate::EPHEMERAL_STORAGE => format!(
                    "request at most {most}, or give the node class of pool {name} a larger volume"
                ),
                _ if at == SLOTS || at == ADDRESSES => {
                    format!("raise maxPods, or allow larger types in pool {name}")
                }
                _ => format!(
                    "request at most {most} {resource}, or allow larger types in pool {name}"
                ),
            };
            return obstacle(Cause::Resources, reason, fix);
        }
        let reason = format!("no type of pool {name} has all that a pod requests at once");
        obstacle(
            Cause::Resources,
            reason,
            format!("lower the requests, or allow larger types in pool {name}"),
        )
    };
    narrow(offers, |offer| need.fits(&offer.room), too_small)
}

fn available<'o, 'a>(pool: &Pool, offers: Offers<'o, 'a>) -> Result<Offers<'o, 'a>, Obstacle> {
    narrow(
        &offers,
        |offer| !offer.blocked,
        || {
            let types: BTreeSet<_> = offers.iter().map(|offer| &offer.instance.name).collect();
            let reason = format!(
                "EC2 has no capacity now for what would do: {}",
                listed(types)
            );
            obstacle(
                Cause::Unavailable,
                reason,
                format!(
                    "wait, or allow more types, zones or capacity types in pool {}",
                    pool.name
                ),
            )
        },
    )
}

/// The limit or the subnets that keep all of these offers from being launched.
fn out_of_budget(layout: &Layout<'_>, pool: &Pool, offers: Offers<'_, '_>) -> Obstacle {
    let (model, budget) = (layout.model, &layout.budget);
    if budget.nodes_left == 0 {
        return obstacle(
            Cause::Limit,
            format!("one plan holds at most {MAX_NEW_NODES} new nodes"),
            "deploy in several steps",
        );
    }
    let within_limits: Vec<_> = offers
        .iter()
        .filter(|offer| budget.passed_limit(model, offer).is_none())
        .collect();
    if let Some((offer, (limit, left))) = offers
        .first()
        .and_then(|offer| Some((offer, budget.passed_limit(model, offer)?)))
        && within_limits.is_empty()
    {
        let show = |value: i64| amount(limit, value as f64);
        let reason = format!(
            "pool {} has {} left of its {limit} limit of {}, and a {} counts {}",
            pool.name,
            show(left),
            show(pool.limits.get(limit)),
            offer.instance.name,
            show(counted(offer, limit)),
        );
        return obstacle(
            Cause::Limit,
            reason,
            format!("raise limits.{limit} of pool {}", pool.name),
        );
    }
    // For each subnet, the offer that asks the least of it.
    let mut least: BTreeMap<usize, (crate::Addresses, &str)> = BTreeMap::new();
    for offer in within_limits {
        for subnet in &model.locations[offer.location].subnets {
            let draw = Draw::reserving(model, offer, *subnet, model.daemons[offer.site].pods() + 1);
            let Some((subnet, taken)) = budget.room.shortfall(draw) else {
                let reason = "its topology spread, pod affinity or anti-affinity cannot be met for these pods together with the others";
                return obstacle(
                    Cause::Topology,
                    reason,
                    "make one of those rules a preference",
                );
            };
            let entry = least.entry(subnet).or_insert((taken, &offer.instance.name));
            if taken.total < entry.0.total {
                *entry = (taken, &offer.instance.name);
            }
        }
    }
    let shortfalls = least.iter().map(|(subnet, (taken, instance))| {
        let (id, left) = (&model.input.subnets[*subnet].id, budget.room.0[*subnet]);
        let are = |count: u32| if count == 1 { "1 is".to_owned() } else { format!("{count} are") };
        match taken.total > left.total {
            true => format!("{id}: a {instance} needs at least {} addresses, {} left", taken.total, are(left.total)),
            false => format!(
                "{id}: a {instance} needs at least {} of the free /28 prefixes, {} left among {} free addresses",
                taken.prefixes,
                are(left.prefixes),
                left.total
            ),
        }
    });
    let zones: BTreeSet<_> = least
        .keys()
        .map(|subnet| &model.input.subnets[*subnet].zone)
        .collect();
    let or = match &model.input.cni {
        crate::Cni::Vpc(vpc) if vpc.prefix_delegation => {
            ", or keep whole prefixes free with a subnet CIDR reservation"
        }
        crate::Cni::Vpc(vpc) if vpc.warm_ips == 0 => {
            ", or set WARM_IP_TARGET on aws-node so that nodes hold fewer spare addresses"
        }
        _ => "",
    };
    obstacle(
        Cause::Addresses,
        shortfalls.collect::<Vec<_>>().join("; "),
        format!("add a subnet in {}{or}", listed(zones)),
    )
}
