//! kube-scheduler's filters, for each planned pod as if it arrived last.

use std::collections::{BTreeMap, BTreeSet};

use super::final_node::{FinalNode, PodsOnNode};
use super::violations::Violations;
use crate::{HostPort, Input, Pod, PodTerm, Spread, keys};

pub(super) fn check(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let mut by_group: BTreeMap<usize, Vec<(&FinalNode<'_>, PodsOnNode<'_>)>> = BTreeMap::new();
    for host in hosts {
        for (position, entry) in host.entries.iter().enumerate() {
            let Some(group) = entry.group else { continue };
            by_group.entry(group).or_default().push((host, *entry));
            let workload = entry.workload;
            violations.require(!host.unschedulable, &host.name, || {
                format!("it is unschedulable, and gets {workload}")
            });
            violations.require(host.admits(entry.pod), &host.name, || {
                format!("its labels or taints keep {workload} off")
            });
            let node_conflict = node_conflict(input, host, position);
            violations.require(node_conflict.is_none(), &host.name, || {
                format!("{workload} {}", node_conflict.unwrap_or_default())
            });
        }
    }
    for placed in by_group.values() {
        for spread in placed[0]
            .1
            .pod
            .spread
            .iter()
            .filter(|spread| spread.required)
        {
            check_spread(hosts, placed, spread, violations);
        }
    }
    check_anti_affinity(input, hosts, violations);
    check_affinity(input, hosts, violations);
}

/// Why the pods at `position` cannot be on this node, judging by the node alone.
pub(super) fn node_conflict(
    input: &Input,
    host: &FinalNode<'_>,
    position: usize,
) -> Option<String> {
    let entry = host.entries[position];
    if let Some(resource) = host.lacks(entry.pod) {
        return Some(format!("overdraws {resource}"));
    }
    let running =
        |other: &PodsOnNode<'_>| other.group.is_none() && !std::ptr::eq(other.pod, entry.pod);
    // A node that already serves more pods than its type can is on some other network.
    let addresses = host
        .addresses(input)
        .filter(|most| host.pods(|t| running(t) && !t.pod.host_network) <= *most);
    if !entry.pod.host_network
        && addresses.is_some_and(|most| host.pods(|t| !t.pod.host_network) > most)
    {
        return Some("gets no address".to_owned());
    }
    let others = host
        .entries
        .iter()
        .enumerate()
        .filter(|(at, other)| *at != position || other.count > 1);
    others.map(|(_, other)| other).find_map(|other| {
        let ports = entry
            .pod
            .host_ports
            .iter()
            .any(|port| other.pod.host_ports.iter().any(|taken| clash(port, taken)));
        let repels = |a: &Pod, b: &Pod| {
            a.anti_affinity
                .iter()
                .any(|t| t.topology_key == keys::HOSTNAME && selects(input, t, a, b))
        };
        (ports || repels(entry.pod, other.pod) || repels(other.pod, entry.pod)).then(|| {
            format!(
                "clashes with {} by host port or anti-affinity",
                other.workload
            )
        })
    })
}

fn clash(a: &HostPort, b: &HostPort) -> bool {
    let everywhere = |port: &HostPort| port.ip.is_none_or(|ip| ip.is_unspecified());
    a.port == b.port && a.protocol == b.protocol && (everywhere(a) || everywhere(b) || a.ip == b.ip)
}

/// Whether a term of `owner` is about `other`.
fn selects(input: &Input, term: &PodTerm, owner: &Pod, other: &Pod) -> bool {
    let in_namespace = match &term.namespace_selector {
        _ if term.namespaces.contains(&other.namespace) => true,
        Some(selector) => {
            let mut labels = input
                .namespaces
                .get(&other.namespace)
                .cloned()
                .unwrap_or_default();
            labels.insert(
                "kubernetes.io/metadata.name".to_owned(),
                other.namespace.clone(),
            );
            selector.matches(&labels)
        }
        None => term.namespaces.is_empty() && owner.namespace == other.namespace,
    };
    in_namespace && term.selector.matches(&other.labels)
}

fn check_spread(
    hosts: &[FinalNode<'_>],
    placed: &[(&FinalNode<'_>, PodsOnNode<'_>)],
    spread: &Spread,
    violations: &mut Violations,
) {
    let PodsOnNode { pod, workload, .. } = placed[0].1;
    let counts = |other: &PodsOnNode<'_>| {
        other.pod.namespace == pod.namespace
            && !spread.selector.0.is_empty()
            && spread.selector.matches(&other.pod.labels)
    };
    let mut domains: BTreeMap<&str, u32> = BTreeMap::new();
    for host in hosts {
        let has_keys = pod
            .spread
            .iter()
            .all(|other| !other.required || host.label(&other.topology_key).is_some());
        let eligible = has_keys
            && (!spread.honor_node_affinity || host.has_labels_for(pod))
            && (!spread.honor_taints || host.is_tolerated_by(pod));
        if let Some(domain) = host.label(&spread.topology_key).filter(|_| eligible) {
            *domains.entry(domain).or_default() += host.pods(counts);
        }
    }
    let least = domains
        .values()
        .copied()
        .min()
        .filter(|_| domains.len() >= spread.min_domains as usize)
        .unwrap_or(0);
    for (host, _) in placed {
        let count = host
            .label(&spread.topology_key)
            .and_then(|domain| domains.get(domain));
        violations.require(
            count.is_some_and(|count| count - least <= spread.max_skew),
            &host.name,
            || {
                format!(
                    "{workload} breaks its spread over {}: {count:?} here, {least} in the emptiest",
                    spread.topology_key
                )
            },
        );
    }
}

/// Anti-affinity over domains wider than a node.
fn check_anti_affinity(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let entries = || {
        hosts
            .iter()
            .flat_map(|host| host.entries.iter().map(move |entry| (host, entry)))
    };
    for (host, owner) in entries() {
        for term in owner
            .pod
            .anti_affinity
            .iter()
            .filter(|term| term.topology_key != keys::HOSTNAME)
        {
            let Some(domain) = host.label(&term.topology_key) else {
                continue;
            };
            let conflicting = entries().find(|(near, other)| {
                (owner.group.is_some() || other.group.is_some())
                    && (!std::ptr::eq(*other, owner) || owner.count > 1)
                    && near.label(&term.topology_key) == Some(domain)
                    && selects(input, term, owner.pod, other.pod)
            });
            violations.require(conflicting.is_none(), &host.name, || {
                format!(
                    "{} shares {domain} with {}",
                    owner.workload,
                    conflicting.map_or("", |found| found.1.workload)
                )
            });
        }
    }
}

/// Lets each pod with affinity in once a pod that it selects has arrived. The first of a set that
/// selects itself may start anywhere, but only once nothing else can come.
fn check_affinity(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let entries = hosts
        .iter()
        .flat_map(|host| host.entries.iter().map(move |entry| (host, *entry)));
    let (mut outside, mut inside): (Vec<_>, Vec<_>) =
        entries.partition(|(_, t)| t.group.is_some() && !t.pod.affinity.is_empty());
    let suits = |pod: &Pod, other: &Pod| {
        pod.affinity
            .iter()
            .all(|term| selects(input, term, pod, other))
    };
    // By group: how many of `inside` it has looked at, and where those that suit it are.
    let mut seen: BTreeMap<Option<usize>, (usize, BTreeSet<_>)> = BTreeMap::new();
    loop {
        let before = outside.len();
        let mut first_of_set = None;
        for (host, entry) in std::mem::take(&mut outside) {
            let (looked_at, domains) = seen.entry(entry.group).or_default();
            let keys = || {
                entry
                    .pod
                    .affinity
                    .iter()
                    .map(|term| term.topology_key.as_str())
            };
            for (near, _) in inside[*looked_at..]
                .iter()
                .filter(|(_, other)| suits(entry.pod, other.pod))
            {
                domains.extend(keys().filter_map(|key| Some((key, near.label(key)?))));
            }
            *looked_at = inside.len();
            if keys().all(|key| {
                host.label(key)
                    .is_some_and(|domain| domains.contains(&(key, domain)))
            }) {
                inside.push((host, entry));
                continue;
            }
            if domains.is_empty()
                && suits(entry.pod, entry.pod)
                && keys().all(|key| host.label(key).is_some())
            {
                first_of_set.get_or_insert(outside.len());
            }
            outside.push((host, entry));
        }
        match first_of_set {
            _ if outside.len() < before => {}
            Some(first_of_set) => inside.push(outside.remove(first_of_set)),
            None => break,
        }
    }
    for (host, entry) in outside {
        violations.require(false, &host.name, || {
            format!(
                "{} is not near the pods that its affinity asks for",
                entry.workload
            )
        });
    }
}
