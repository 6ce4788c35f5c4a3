//! The obstacles that do not depend on a pod's constraints: size, availability, limits and
//! addresses.

use std::collections::{BTreeMap, BTreeSet};

use super::resources::{any_type_has, how_to_get};
use crate::index::{PoolId, SubnetId};
use crate::model::{Offering, PoolError};
use crate::planner::budget::{AddressDemand, counted};
use crate::planner::draft::DraftPlan;
use crate::vector::{POD_ADDRESSES, POD_SLOTS, Vector};
use crate::wording::{amount, listed};
use crate::{Cause, MAX_NEW_NODES, Pool, format_quantity, keys};

/// What keeps pods from a pool, as [`Unplaced`](crate::Unplaced) reports it.
pub(super) struct Obstacle {
    pub(super) cause: Cause,
    pub(super) reason: String,
    pub(super) fix: String,
}

pub(super) fn obstacle(
    cause: Cause,
    reason: impl Into<String>,
    fix: impl Into<String>,
) -> Obstacle {
    Obstacle {
        cause,
        reason: reason.into(),
        fix: fix.into(),
    }
}

/// The offerings of one pool that have passed every test so far.
pub(super) type Offerings<'o, 'a> = Vec<&'o Offering<'a>>;

/// The offerings that pass, or the obstacle if none does.
pub(super) fn narrow<'o, 'a>(
    offerings: &[&'o Offering<'a>],
    passes: impl Fn(&Offering<'a>) -> bool,
    otherwise: impl FnOnce() -> Obstacle,
) -> Result<Offerings<'o, 'a>, Obstacle> {
    let passing: Vec<_> = offerings
        .iter()
        .copied()
        .filter(|offering| passes(offering))
        .collect();
    if passing.is_empty() {
        Err(otherwise())
    } else {
        Ok(passing)
    }
}

pub(super) fn can_launch(draft: &DraftPlan<'_>, pool: PoolId) -> Result<(), Obstacle> {
    let Some(reason) = &draft.model.pool_errors[pool] else {
        return Ok(());
    };
    let name = &draft.model.pools[pool].name;
    let fix = match reason {
        PoolError::NoSubnet => format!(
            "correct the subnetSelectorTerms of the node class of pool {name}, or add a subnet that they select"
        ),
        PoolError::NoLocation(unmet)
            if [keys::ZONE, keys::ZONE_ID, keys::REGION].contains(&keys::canonical(&unmet.key)) =>
        {
            format!(
                "give the node class of pool {name} a subnet with {unmet}, or change that requirement"
            )
        }
        PoolError::NoLocation(unmet) | PoolError::NoType(unmet) => format!(
            "change or remove the requirement on {} of pool {name}",
            unmet.key
        ),
        PoolError::NotOffered => {
            format!("allow more instance types, zones or capacity types in pool {name}")
        }
    };
    Err(obstacle(
        Cause::NoPool,
        format!("pool {name} can launch nothing: {reason}"),
        fix,
    ))
}

pub(super) fn large_enough<'o, 'a>(
    draft: &DraftPlan<'_>,
    pool: &Pool,
    offerings: &[&'o Offering<'a>],
    need: &Vector,
) -> Result<Offerings<'o, 'a>, Obstacle> {
    let name = &pool.name;
    let too_small = || {
        for (at, resource) in draft.model.dimensions.names.iter().enumerate() {
            let largest = offerings
                .iter()
                .rev()
                .max_by(|a, b| a.room[at].total_cmp(&b.room[at]));
            let Some(largest) = largest.filter(|largest| largest.room[at] < need[at]) else {
                continue;
            };
            let daemons = draft.model.daemons[largest.profile].need[at];
            let (asked, most) = (
                format_quantity(resource, need[at] as i64),
                amount(resource, largest.room[at]),
            );
            if largest.room[at] + daemons <= 0.0 {
                let reason = format!("no instance type of pool {name} has {resource}");
                return obstacle(
                    Cause::Resources,
                    reason,
                    how_to_get(draft.model.input, pool, resource),
                );
            }
            if draft.model.dimensions.is_driver(at) {
                let reason = format!(
                    "a pod has {asked} volumes of {resource}; the most that a node of pool {name} can attach is {most}, on a {}",
                    largest.instance.name
                );
                return obstacle(
                    Cause::Resources,
                    reason,
                    format!(
                        "give each pod at most {most} volumes, or allow types that attach more in pool {name}"
                    ),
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
                _ if at == POD_SLOTS || at == POD_ADDRESSES => {
                    format!("raise maxPods, or allow larger types in pool {name}")
                }
                _ if !any_type_has(draft.model.input, pool, resource, need[at] + daemons) => {
                    format!("request at most {most} {resource}; no instance type has {asked}")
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
    narrow(offerings, |offering| need.fits(&offering.room), too_small)
}

pub(super) fn available<'o, 'a>(
    pool: &Pool,
    offerings: Offerings<'o, 'a>,
) -> Result<Offerings<'o, 'a>, Obstacle> {
    narrow(
        &offerings,
        |offering| !offering.blocked,
        || {
            let types: BTreeSet<_> = offerings
                .iter()
                .map(|offering| &offering.instance.name)
                .collect();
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

/// The offerings but for those of reservations that are used up. It is an obstacle if none is left.
fn with_room_reserved<'o, 'a>(
    draft: &DraftPlan<'_>,
    pool: &Pool,
    mut offerings: Offerings<'o, 'a>,
) -> Result<Offerings<'o, 'a>, Obstacle> {
    let mut used_up = BTreeSet::new();
    offerings.retain(|offering| {
        let full = draft.budget.prepaid.full_reservation(draft.model, offering);
        used_up.extend(full);
        full.is_none()
    });
    if used_up.is_empty() || !offerings.is_empty() {
        return Ok(offerings);
    }
    let name = &pool.name;
    Err(obstacle(
        Cause::Unavailable,
        format!(
            "the capacity reservations of pool {name} are used up ({})",
            listed(used_up)
        ),
        format!("reserve more instances, or allow on-demand in pool {name}"),
    ))
}

/// The limit or the subnets that keep all of these offerings from being launched.
pub(super) fn out_of_budget(
    draft: &DraftPlan<'_>,
    pool: &Pool,
    offerings: Offerings<'_, '_>,
) -> Obstacle {
    let (model, budget) = (draft.model, &draft.budget);
    if budget.nodes_left == 0 {
        return obstacle(
            Cause::Limit,
            format!("one plan holds at most {MAX_NEW_NODES} new nodes"),
            "deploy in several steps",
        );
    }
    let offerings = match with_room_reserved(draft, pool, offerings) {
        Ok(offerings) => offerings,
        Err(obstacle) => return obstacle,
    };
    let within_limits: Vec<_> = offerings
        .iter()
        .filter(|offering| budget.passed_limit(model, offering).is_none())
        .collect();
    if let Some((offering, (limit, left))) = offerings
        .first()
        .and_then(|offering| Some((offering, budget.passed_limit(model, offering)?)))
        && within_limits.is_empty()
    {
        let show = |value: i64| amount(limit, value as f64);
        let reason = format!(
            "pool {} has {} left of its {limit} limit of {}, and a {} counts {}",
            pool.name,
            show(left),
            show(pool.limits.get(limit)),
            offering.instance.name,
            show(counted(offering, limit)),
        );
        return obstacle(
            Cause::Limit,
            reason,
            format!("raise limits.{limit} of pool {}", pool.name),
        );
    }
    // For each subnet, the offering that asks the least of it.
    let mut least: BTreeMap<SubnetId, (crate::Addresses, &str)> = BTreeMap::new();
    for offering in within_limits {
        for subnet in &model.locations[offering.location].subnets {
            let address_demand = AddressDemand::reserving(
                model,
                offering,
                *subnet,
                model.daemons[offering.profile].pods() + 1,
            );
            let Some((subnet, taken)) = budget.free_if_capped.shortfall(address_demand) else {
                let reason = "its topology spread, pod affinity or anti-affinity cannot be met for these pods together with the others";
                return obstacle(
                    Cause::Topology,
                    reason,
                    "make one of those rules a preference",
                );
            };
            let entry = least
                .entry(subnet)
                .or_insert((taken, &offering.instance.name));
            if taken.total < entry.0.total {
                *entry = (taken, &offering.instance.name);
            }
        }
    }
    let shortfalls = least.iter().map(|(subnet, (taken, instance))| {
        let (id, left) = (&model.subnets[*subnet].id, budget.free_if_capped.0[*subnet]);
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
        .map(|subnet| &model.subnets[*subnet].zone)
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
