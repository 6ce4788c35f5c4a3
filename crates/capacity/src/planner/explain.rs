//! Why pods have no place, and the nearest fix.
//!
//! Each pool's offers are narrowed test by test. The test that leaves none is the pool's obstacle,
//! and the pool that got furthest is the one to tell the user about.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::budget::{Draw, counted};
use super::fixed::shortage;
use super::layout::{Layout, Purpose};
use crate::model::{Kind, Offer, Role, Site, type_minimums};
use crate::resources::{MIB, is_bytes};
use crate::vector::{ADDRESSES, SLOTS, Vector};
use crate::{Cause, MAX_NEW_NODES, Operator, Pod, Pool, Requirement, Unplaced, format_quantity};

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
    model
        .offers
        .iter()
        .for_each(|offer| by_pool[model.locations[offer.location].pool].push(offer));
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
            unplaced.push(entry(
                format!("NodePool/{}", pool.name),
                None,
                missing,
                obstacle,
            ));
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

/// The case of one group.
struct Inquiry<'l, 'm> {
    layout: &'l Layout<'m>,
    pod: &'l Pod,
    kind: &'l Kind,
}

impl<'m> Inquiry<'_, 'm> {
    fn site(&self, offer: &Offer<'_>) -> &'m Site<'m> {
        &self.layout.model.sites[offer.site]
    }

    fn of_pool(&self, index: usize, offers: &[&Offer<'m>]) -> Obstacle {
        let pool = &self.layout.model.input.pools[index];
        let (offers, narrowed) =
            match barren(self.layout, index).and_then(|()| self.suitable(pool, offers)) {
                Ok(found) => found,
                Err(obstacle) => return obstacle,
            };
        if let Some(replicas) = pool.replicas {
            let reason = format!(
                "pool {} is fixed at {}, with no room left for it",
                pool.name,
                plural(replicas.into(), "node")
            );
            return obstacle(
                Cause::Limit,
                reason,
                format!("raise the replicas of pool {}", pool.name),
            );
        }
        let mut obstacle = out_of_budget(self.layout, pool, offers);
        if narrowed && obstacle.cause == Cause::Addresses {
            obstacle
                .reason
                .push_str("; its spread or affinity allows no other zone");
        }
        obstacle
    }

    /// The offers that the pod could use if there were no budget, and whether topology ruled any out.
    fn suitable<'o>(
        &self,
        pool: &Pool,
        offers: &[&'o Offer<'m>],
    ) -> Result<(Offers<'o, 'm>, bool), Obstacle> {
        let (model, pod, name) = (self.layout.model, self.pod, &pool.name);
        let offers = narrow(
            offers,
            |offer| self.site(offer).is_selected_by(pod),
            || self.unselected(pool, offers),
        )?;
        let offers = narrow(
            &offers,
            |offer| self.site(offer).reaches_volumes_of(pod),
            || {
                let wanted = pod
                    .volume_affinity
                    .iter()
                    .flatten()
                    .flat_map(|term| &term.0);
                let reason = format!(
                    "its volumes need {}, which no node of pool {name} meets",
                    listed(wanted)
                );
                obstacle(
                    Cause::NodeSelector,
                    reason,
                    format!("give pool {name} a subnet where the volumes are"),
                )
            },
        )?;
        if let Some(taint) = self.site(offers[0]).barring_taint(pod) {
            let reason = format!("it does not tolerate the taint {taint} of pool {name}");
            return Err(obstacle(
                Cause::Taint,
                reason,
                format!(
                    "add a toleration for {}, or a pool without that taint",
                    taint.key
                ),
            ));
        }
        let offers = large_enough(self.layout, pool, &offers, &self.kind.need)?;
        let clash = |offer: &Offer<'_>| {
            let daemons = &model.daemons[offer.site].marks.node;
            self.kind
                .marks
                .node
                .iter()
                .find(|mark| mark.room(daemons.get(mark.counter), 0) == 0)
        };
        let offers = narrow(
            &offers,
            |offer| clash(offer).is_none(),
            || match clash(offers[0]).map(|m| model.counters[m.counter].role) {
                Some(Role::Port(port)) => obstacle(
                    Cause::HostPort,
                    format!("a DaemonSet takes host port {port} on every node of pool {name}"),
                    "use another host port, or keep the DaemonSet off some nodes",
                ),
                _ => obstacle(
                    Cause::Topology,
                    format!(
                        "anti-affinity or spread keeps it from a DaemonSet that runs on every node of pool {name}"
                    ),
                    "narrow the rule's label selector",
                ),
            },
        )?;
        let offers = available(pool, offers)?;
        let offers = narrow(
            &offers,
            |offer| self.missing_key(offer.site).is_none(),
            || {
                let key = self.missing_key(offers[0].site).unwrap_or_default();
                let reason = format!(
                    "nodes of pool {name} lack the label {key}, which is the topologyKey of its spread or affinity"
                );
                obstacle(
                    Cause::Topology,
                    reason,
                    format!("correct the topologyKey, or give pool {name} that label"),
                )
            },
        )?;
        let offers = narrow(
            &offers,
            |offer| self.kind.sites.contains(offer.site) && self.kind.need.fits(&offer.usable),
            || {
                let minimums =
                    type_minimums(pool).map(|(key, least)| format!("{least} values of {key}"));
                let reason = format!(
                    "pool {name} asks through minValues for {}, and fewer can hold the pod",
                    listed(minimums)
                );
                obstacle(
                    Cause::Resources,
                    reason,
                    format!("lower minValues, or allow more types in pool {name}"),
                )
            },
        )?;
        let mut by_site = BTreeMap::new();
        for offer in &offers {
            by_site.entry(offer.site).or_insert_with(|| {
                self.topology(offer.site, &model.daemons[offer.site].marks.node)
            });
        }
        let admitted: Vec<_> = offers
            .iter()
            .copied()
            .filter(|offer| by_site[&offer.site].is_none())
            .collect();
        match by_site.into_values().flatten().next() {
            Some(obstacle) if admitted.is_empty() => Err(obstacle),
            refusal => Ok((admitted, refusal.is_some())),
        }
    }

    fn unselected(&self, pool: &Pool, offers: &[&Offer<'m>]) -> Obstacle {
        let selector = crate::Selector::from_labels(&self.pod.node_selector);
        let terms = self.pod.node_affinity.iter().flat_map(|term| &term.0);
        let all: Vec<&Requirement> = selector.0.iter().chain(terms).collect();
        let name = &pool.name;
        let Some(unmet) = all
            .iter()
            .find(|r| !offers.iter().any(|offer| self.site(offer).meets(r)))
        else {
            let reason = format!("no node of pool {name} has all of {}", listed(all));
            return obstacle(
                Cause::NodeSelector,
                reason,
                format!("loosen its node selector or affinity, or widen pool {name}"),
            );
        };
        if unmet.operator == Operator::In
            && [crate::keys::NODE_NAME, crate::keys::HOSTNAME].contains(&unmet.key.as_str())
        {
            let reason = format!(
                "it is tied to the node {}, which is missing or cannot take it",
                listed(&unmet.values)
            );
            return obstacle(
                Cause::NodeSelector,
                reason,
                "make room on that node, or let it run on others",
            );
        }
        let values: BTreeSet<_> = offers
            .iter()
            .filter_map(|offer| self.site(offer).label(&unmet.key))
            .collect();
        let has = if values.is_empty() {
            "no such label".to_owned()
        } else {
            listed(values)
        };
        let reason = format!("it asks for {unmet}, and pool {name} has {has}");
        obstacle(
            Cause::NodeSelector,
            reason,
            format!("change its node selector or affinity, or let a pool offer {unmet}"),
        )
    }

    fn missing_key(&self, site: usize) -> Option<&str> {
        let spreads = self
            .pod
            .spread
            .iter()
            .filter(|spread| spread.required)
            .map(|spread| &spread.topology_key);
        let mut keys = spreads
            .chain(self.pod.affinity.iter().map(|term| &term.topology_key))
            .map(String::as_str);
        keys.find(|key| {
            *key != crate::keys::HOSTNAME && self.layout.model.sites[site].label(key).is_none()
        })
    }

    /// The rule between pods that keeps one more off a node with these marks at this site.
    fn topology(&self, site: usize, on_node: &crate::marks::Marks) -> Option<Obstacle> {
        let (layout, model) = (self.layout, self.layout.model);
        let key = |counter: usize| model.views[model.counters[counter].view].key;
        let refusing = self.kind.marks.wide.iter().find(|mark| {
            let present = model
                .domain(mark.counter, site)
                .map(|domain| layout.tallies[mark.counter].domains[domain]);
            present.is_some_and(|present| mark.room(present, layout.floor(mark.counter)) == 0)
        });
        if let Some(mark) = refusing {
            let (key, tally) = (key(mark.counter), &layout.tallies[mark.counter]);
            let domains = tally.open.iter().filter(|open| **open).count();
            return Some(match model.counters[mark.counter].role {
                Role::Spread { min_domains } if domains < min_domains as usize => obstacle(
                    Cause::Topology,
                    format!(
                        "a topology spread asks for {min_domains} values of {key}, and nodes can be had in {domains}"
                    ),
                    "lower minDomains, or let a pool launch in more of them",
                ),
                Role::Spread { .. } => obstacle(
                    Cause::Topology,
                    format!(
                        "a topology spread over {key} allows more pods only where no node can be had for them"
                    ),
                    "raise maxSkew, use ScheduleAnyway, or let a pool launch in the emptiest domain",
                ),
                _ => obstacle(
                    Cause::Topology,
                    format!(
                        "pod anti-affinity over {key} rules out every value that it can use ({} in all)",
                        tally.open.len()
                    ),
                    format!(
                        "make the anti-affinity preferred, lower the replicas, or add values of {key}"
                    ),
                ),
            });
        }
        let lonely = self
            .kind
            .company
            .iter()
            .find(|company| !layout.has_company(**company, site, on_node))?;
        Some(match layout.tallies[lonely.counter].total {
            0 => obstacle(
                Cause::Topology,
                "no pod matches its required pod affinity",
                "deploy the pods that it selects, or correct the selector",
            ),
            _ => obstacle(
                Cause::Topology,
                format!(
                    "its pod affinity over {} ties it to pods that have no room beside them",
                    key(lonely.counter)
                ),
                "make the affinity preferred, or lower the requests",
            ),
        })
    }

    /// Counts the existing nodes by what keeps the pod off each.
    fn without_pools(&self) -> Obstacle {
        let (layout, model) = (self.layout, self.layout.model);
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for (index, berth) in layout.berths.iter().enumerate() {
            let site = &model.sites[berth.site];
            let short =
                (0..model.dimensions.0.len()).find(|at| self.kind.need[*at] > berth.free[*at]);
            let why = if !layout.is_open(index) {
                "not schedulable".to_owned()
            } else if !site.is_selected_by(self.pod) || !site.reaches_volumes_of(self.pod) {
                "without the labels that it asks for".to_owned()
            } else if let Some(taint) = site.barring_taint(self.pod) {
                format!("with the taint {taint}")
            } else if let Some(at) = short {
                format!("short of {}", model.dimensions.0[at])
            } else if self.kind.sites.contains(berth.site)
                && self.kind.marks.node.room(&berth.marks, &layout.floors) > 0
                && self.topology(berth.site, &berth.marks).is_none()
            {
                "in a subnet that is out of addresses".to_owned()
            } else {
                "ruled out by host ports, spread or pod affinity".to_owned()
            };
            *counts.entry(why).or_default() += 1;
        }
        let nodes = counts
            .iter()
            .map(|(why, count)| format!("{} {why}", plural(*count, "node")));
        let reason = match counts.is_empty() {
            true => "there is no node, and no NodePool to launch one".to_owned(),
            false => format!(
                "no node can take it ({}), and there is no NodePool to launch one",
                listed(nodes)
            ),
        };
        obstacle(
            Cause::NoPool,
            reason,
            "add a NodePool and an EC2NodeClass, or more nodes",
        )
    }
}
