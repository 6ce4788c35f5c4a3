//! kube-scheduler's filters, for each planned pod as if it arrived last.

use std::collections::{BTreeMap, BTreeSet};

use super::final_node::{FinalNode, PodsOnNode};
use super::pod_index::PodIndex;
use super::violations::Violations;
use crate::{Input, Pod, PodTerm, keys};

pub(super) fn check(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    for host in hosts {
        for (position, entry) in host.entries.iter().enumerate() {
            if entry.group.is_none() {
                continue;
            }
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
        .filter(|most| host.pods(|t| running(t) && t.pod.uses_node_address()) <= *most);
    if entry.pod.uses_node_address()
        && addresses.is_some_and(|most| host.pods(|t| t.pod.uses_node_address()) > most)
    {
        return Some("gets no address".to_owned());
    }
    let others = host
        .entries
        .iter()
        .enumerate()
        .filter(|(at, other)| *at != position || other.count > 1);
    others.map(|(_, other)| other).find_map(|other| {
        let ports = entry.pod.host_ports.iter().any(|port| {
            other
                .pod
                .host_ports
                .iter()
                .any(|taken| port.conflicts_with(taken))
        });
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

/// Whether a term of `owner` is about `other`.
pub(super) fn selects(input: &Input, term: &PodTerm, owner: &Pod, other: &Pod) -> bool {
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

/// Anti-affinity over domains wider than a node. Only pairs with a planned pod in them count.
fn check_anti_affinity(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let entries = || {
        hosts
            .iter()
            .flat_map(|host| host.entries.iter().map(move |entry| (host, entry)))
    };
    let is_wide = |term: &&PodTerm| term.topology_key != keys::HOSTNAME;
    let owners: Vec<_> = entries()
        .filter(|(_, entry)| entry.pod.anti_affinity.iter().any(|term| is_wide(&term)))
        .collect();
    if owners.is_empty() {
        return;
    }
    let everyone: PodIndex<'_, '_> = entries().collect();
    let planned: PodIndex<'_, '_> = entries()
        .filter(|(_, entry)| entry.group.is_some())
        .collect();
    for (host, owner) in owners {
        let others = if owner.group.is_some() {
            &everyone
        } else {
            &planned
        };
        for term in owner.pod.anti_affinity.iter().filter(is_wide) {
            let Some(domain) = host.label(&term.topology_key) else {
                continue;
            };
            let conflicting = others
                .candidates(&term.selector)
                .iter()
                .find(|(near, other)| {
                    (!std::ptr::eq(*other, owner) || owner.count > 1)
                        && near.label(&term.topology_key) == Some(domain)
                        && selects(input, term, owner.pod, other.pod)
                });
            if let Some((near, other)) = conflicting {
                let subject = if owner.group.is_some() {
                    &host.name
                } else {
                    &near.name
                };
                violations.require(false, subject, || {
                    format!("{} shares {domain} with {}", owner.workload, other.workload)
                });
            }
        }
    }
}

/// Lets each pod with affinity in once a pod that it selects has arrived. The first of a set that
/// selects itself may start anywhere, but only once nothing else can come.
fn check_affinity(input: &Input, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let entries = hosts
        .iter()
        .flat_map(|host| host.entries.iter().map(move |entry| (host, entry)));
    let (mut outside, inside): (Vec<_>, Vec<_>) =
        entries.partition(|(_, t)| t.group.is_some() && !t.pod.affinity.is_empty());
    if outside.is_empty() {
        return;
    }
    let mut inside: PodIndex<'_, '_> = inside.into_iter().collect();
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
            let candidates = inside.candidates_by_first_label(&entry.pod.affinity[0].selector);
            for (near, _) in candidates[*looked_at..]
                .iter()
                .filter(|(_, other)| suits(entry.pod, other.pod))
            {
                domains.extend(keys().filter_map(|key| Some((key, near.label(key)?))));
            }
            *looked_at = candidates.len();
            if keys().all(|key| {
                host.label(key)
                    .is_some_and(|domain| domains.contains(&(key, domain)))
            }) {
                inside.add((host, entry));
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
            Some(first_of_set) => inside.add(outside.remove(first_of_set)),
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
