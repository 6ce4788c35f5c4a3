//! Topology spread: within `maxSkew`, and over every zone that the pods' pools offer.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::final_node::{FinalNode, PodsOnNode};
use super::pod_index::{Placed, PodIndex};
use super::scheduling::{node_conflict, selects};
use super::violations::Violations;
use crate::{
    CapacityType, Cni, Input, InstanceType, Labels, MAX_NEW_NODES, Plan, Pod, Pool, Requirement,
    Selector, Spread, Zone, keys,
};

/// What no node with one pod takes more addresses than, unless its type is among the largest.
const ADDRESSES_FOR_ONE_POD: u64 = 64;

/// The number of selected pods in each domain that has an eligible node.
type Domains<'n> = BTreeMap<&'n str, u32>;

pub(super) fn check(
    facts: &Facts<'_>,
    plan: &Plan,
    nodes: &[FinalNode<'_>],
    violations: &mut Violations,
) {
    let entries = || {
        nodes
            .iter()
            .flat_map(|node| node.entries.iter().map(move |entry| (node, entry)))
    };
    let mut by_group: BTreeMap<usize, Vec<Placed<'_, '_>>> = BTreeMap::new();
    for (node, entry) in
        entries().filter(|(_, entry)| entry.pod.spread.iter().any(|spread| spread.required))
    {
        if let Some(group) = entry.group {
            by_group.entry(group).or_default().push((node, entry));
        }
    }
    if by_group.is_empty() {
        return;
    }
    let index: PodIndex<'_, '_> = entries().collect();
    // The replicas of a StatefulSet are many groups, whose spreads all count alike.
    let mut counted = rustc_hash::FxHashMap::default();
    for (group, placed) in by_group {
        let PodsOnNode { pod, workload, .. } = *placed[0].1;
        for spread in pod.spread.iter().filter(|spread| spread.required) {
            let alike = (
                spread,
                &pod.namespace,
                &pod.spread,
                &pod.node_selector,
                &pod.node_affinity,
                &pod.tolerations,
            );
            let domains: &Domains<'_> = counted
                .entry(alike)
                .or_insert_with(|| count(nodes, &index, pod, spread));
            let least = domains
                .values()
                .copied()
                .min()
                .filter(|_| domains.len() >= spread.min_domains as usize)
                .unwrap_or(0);
            let mut most = 0;
            for (node, _) in &placed {
                let count = node
                    .label(&spread.topology_key)
                    .and_then(|domain| domains.get(domain));
                most = most.max(count.copied().unwrap_or(0));
                violations.require(count.is_some_and(|count| count - least <= spread.max_skew), &node.name, || {
                    format!("{workload} breaks its spread over {}: {count:?} here, {least} in the emptiest", spread.topology_key)
                });
            }
            if keys::canonical(&spread.topology_key) != keys::ZONE || most <= spread.max_skew {
                continue;
            }
            let unused = zones(facts.input, plan)
                .into_iter()
                .filter(|zone| !domains.contains_key(zone.name.as_str()));
            for zone in unused {
                let Some(pool) = facts
                    .input
                    .pools
                    .iter()
                    .find(|pool| offers(facts, pool, &zone, pod))
                else {
                    continue;
                };
                let is_told = plan
                    .narrowed_spreads
                    .iter()
                    .any(|told| told.group == group && told.domain == zone.name);
                let is_excused = || {
                    is_scarce(facts.input, plan, pool, &zone)
                        || !plan.fits
                        || is_tied_to_others(facts.input, &index, pod, spread)
                };
                violations.require(is_told && is_excused(), workload, || {
                    format!("its spread has {most} pods in one zone and none in {}, where pool {} can launch", zone.name, pool.name)
                });
            }
        }
    }
}

fn is_counted(other: &Pod, pod: &Pod, spread: &Spread) -> bool {
    other.namespace == pod.namespace
        && !spread.selector.0.is_empty()
        && spread.selector.matches(&other.labels)
}

fn count<'n>(
    nodes: &'n [FinalNode<'_>],
    index: &PodIndex<'n, '_>,
    pod: &Pod,
    spread: &Spread,
) -> Domains<'n> {
    let is_eligible = |node: &FinalNode<'_>| {
        (!spread.honor_node_affinity || node.has_labels_for(pod))
            && (!spread.honor_taints || node.is_tolerated_by(pod))
            && pod
                .spread
                .iter()
                .all(|other| !other.required || node.label(&other.topology_key).is_some())
    };
    let mut domains = Domains::new();
    for node in nodes {
        if let Some(domain) = node.label(&spread.topology_key)
            && !domains.contains_key(domain)
            && is_eligible(node)
        {
            domains.insert(domain, 0);
        }
    }
    for (node, entry) in index.candidates(&spread.selector) {
        if is_counted(entry.pod, pod, spread)
            && is_eligible(node)
            && let Some(count) = node
                .label(&spread.topology_key)
                .and_then(|domain| domains.get_mut(domain))
        {
            *count += entry.count;
        }
    }
    domains
}

/// The zones of the input, or else those that the plan assumes.
fn zones(input: &Input, plan: &Plan) -> Vec<Zone> {
    let of_subnets = input.subnets.iter().map(|subnet| Zone {
        name: subnet.zone.clone(),
        id: subnet.zone_id.clone(),
    });
    let mut zones: Vec<Zone> = of_subnets.collect();
    if zones.is_empty() {
        zones.clone_from(if input.zones.is_empty() {
            &plan.zones
        } else {
            &input.zones
        });
    }
    zones.sort();
    zones.dedup_by(|a, b| a.name == b.name);
    zones
}

/// Whether the pool can surely launch a node for the pod in this zone, given the addresses and the
/// limits. Pools with `minValues`, and labels whose value the planner may choose, are not judged.
fn offers(facts: &Facts<'_>, pool: &Pool, zone: &Zone, pod: &Pod) -> bool {
    let input = facts.input;
    let has_subnet = input.subnets.is_empty()
        || input
            .subnets
            .iter()
            .any(|subnet| subnet.zone == zone.name && pool.subnets.contains(&subnet.id));
    let has_pod_subnet = match &input.cni {
        Cni::Vpc(vpc) if vpc.custom_networking => {
            vpc.pod_subnets.is_empty() || vpc.pod_subnets.contains_key(&zone.name)
        }
        _ => true,
    };
    if pool.replicas.is_some() || !pool.min_values.is_empty() || !has_subnet || !has_pod_subnet {
        return false;
    }
    let names_capacity_type = pool.labels.contains_key(keys::CAPACITY_TYPE)
        || pool
            .requirements
            .iter()
            .any(|r| r.key == keys::CAPACITY_TYPE);
    let mut capacity_types = [CapacityType::OnDemand]
        .into_iter()
        .chain(names_capacity_type.then_some(CapacityType::Spot));
    capacity_types.any(|capacity_type| {
        let given = [
            (keys::ZONE, Some(zone.name.as_str())),
            (keys::ZONE_ID, zone.id.as_deref()),
            (keys::NODE_POOL, pool.label()),
            (keys::CAPACITY_TYPE, Some(capacity_type.as_str())),
        ];
        let mut labels: Labels = pool.labels.clone();
        for (key, value) in given
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
        {
            if *labels
                .entry(key.to_owned())
                .or_insert_with(|| value.to_owned())
                != value
            {
                return false;
            }
        }
        let node = FinalNode::new(String::new(), &labels, &pool.taints);
        let is_sold = |instance: &&InstanceType| {
            instance.is_offered(&zone.name, capacity_type)
                && !input
                    .blocked
                    .iter()
                    .chain(&pool.blocked)
                    .any(|blocked| blocked.covers(&instance.name, &zone.name, capacity_type))
        };
        suits_some_type(&node, pool, pod)
            && input
                .catalogue
                .types()
                .iter()
                .filter(is_sold)
                .any(|instance| holds(facts, node.clone(), pool, instance, pod))
    })
}

/// Whether the labels that do not depend on the instance type let the pod onto this node.
fn suits_some_type(node: &FinalNode<'_>, pool: &Pool, pod: &Pod) -> bool {
    let passes = |r: &Requirement| {
        InstanceType::decides(keys::canonical(&r.key)) || r.allows(node.label(&r.key))
    };
    let one_passes = |terms: &Vec<Selector>| {
        terms.is_empty() || terms.iter().any(|term| term.0.iter().all(passes))
    };
    node.is_tolerated_by(pod)
        && Selector::from_labels(&pod.node_selector)
            .0
            .iter()
            .all(passes)
        && pool.requirements.iter().all(passes)
        && one_passes(&pod.node_affinity)
        && pod.volume_affinity.iter().all(one_passes)
}

/// Whether an empty node of this type is one of the pool's, and can run the pod.
fn holds<'n>(
    facts: &'n Facts<'_>,
    mut node: FinalNode<'n>,
    pool: &Pool,
    instance: &InstanceType,
    pod: &'n Pod,
) -> bool {
    node.type_labels = Some(facts.labels(instance));
    let is_own = pool
        .requirements
        .iter()
        .all(|r| r.allows(node.label(&r.key)))
        && pool
            .labels
            .iter()
            .all(|(key, value)| node.label(key) == Some(value));
    let mut required = pod.spread.iter().filter(|spread| spread.required);
    if !is_own
        || !node.admits(pod)
        || !required.all(|spread| node.label(&spread.topology_key).is_some())
        || !pod
            .affinity
            .iter()
            .all(|term| node.label(&term.topology_key).is_some())
    {
        return false;
    }
    facts.size(&mut node, pool, instance);
    facts.add_daemons(&mut node, pool, instance);
    let counts_daemon = |spread: &Spread| {
        node.entries
            .iter()
            .any(|daemon| is_counted(daemon.pod, pod, spread))
    };
    if pod.spread.iter().any(counts_daemon) {
        return false;
    }
    node.add(PodsOnNode {
        workload: "",
        pod,
        count: 1,
        group: Some(0),
    });
    (0..node.entries.len()).all(|position| node_conflict(facts.input, &node, position).is_none())
}

/// Whether the pool's limits or the zone's addresses could run out for the pending pods.
fn is_scarce(input: &Input, plan: &Plan, pool: &Pool, zone: &Zone) -> bool {
    let pods: u64 = input.pods.iter().map(|group| u64::from(group.count)).sum();
    let pod_subnet = match &input.cni {
        Cni::Vpc(vpc) => vpc.pod_subnets.get(&zone.name),
        Cni::Ipv6 | Cni::Overlay => None,
    };
    let mut subnets = input
        .subnets
        .iter()
        .filter(|subnet| subnet.zone == zone.name || Some(&subnet.id) == pod_subnet);
    let is_short = subnets.any(|subnet| {
        let free = subnet.free.min(
            subnet
                .free_prefixes
                .map_or(u32::MAX, |prefixes| prefixes.saturating_mul(16)),
        );
        u64::from(free) < ADDRESSES_FOR_ONE_POD * (pods + 2)
    });
    is_short || !pool.limits.is_empty() || plan.new_nodes.len() >= MAX_NEW_NODES
}

/// Whether something other than this spread has a say in the pod's zone, or in that of the other
/// pending pods that the spread counts.
fn is_tied_to_others(input: &Input, index: &PodIndex<'_, '_>, pod: &Pod, spread: &Spread) -> bool {
    let is_wide = |key: &String| key != keys::HOSTNAME;
    let has_other_constraint = !pod.affinity.is_empty()
        || pod
            .anti_affinity
            .iter()
            .any(|term| is_wide(&term.topology_key))
        || pod
            .spread
            .iter()
            .any(|other| other.required && other != spread && is_wide(&other.topology_key));
    let bears_on_it = |(_, other): &Placed<'_, '_>| {
        let is_pending = other.group.is_some() && !std::ptr::eq(other.pod, pod);
        let mut terms = other
            .pod
            .anti_affinity
            .iter()
            .filter(|term| is_wide(&term.topology_key))
            .chain(other.pod.affinity.iter().filter(|_| is_pending));
        let mut spreads = other
            .pod
            .spread
            .iter()
            .filter(|theirs| *theirs != spread && is_wide(&theirs.topology_key));
        let is_placed_alike = || {
            other.pod.spread == pod.spread
                && other.pod.node_selector == pod.node_selector
                && other.pod.node_affinity == pod.node_affinity
                && other.pod.volume_affinity == pod.volume_affinity
                && other.pod.tolerations == pod.tolerations
                && other.pod.affinity.is_empty()
                && other.pod.anti_affinity == pod.anti_affinity
        };
        terms.any(|term| selects(input, term, other.pod, pod))
            || (is_pending
                && (spreads.any(|theirs| is_counted(pod, other.pod, theirs))
                    || (is_counted(other.pod, pod, spread) && !is_placed_alike())))
    };
    has_other_constraint || index.all.iter().any(bears_on_it)
}
