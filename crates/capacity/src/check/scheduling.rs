//! kube-scheduler's filters, for each planned pod as if it arrived last.

use std::collections::{BTreeMap, BTreeSet};

use super::{Findings, Host, Tenant};
use crate::{HostPort, Input, Pod, PodTerm, Spread, keys};

pub(super) fn check(input: &Input, hosts: &[Host<'_>], findings: &mut Findings) {
    let mut by_group: BTreeMap<usize, Vec<(&Host<'_>, Tenant<'_>)>> = BTreeMap::new();
    for host in hosts {
        for (position, tenant) in host.tenants.iter().enumerate() {
            let Some(group) = tenant.group else { continue };
            by_group.entry(group).or_default().push((host, *tenant));
            let workload = tenant.workload;
            findings.require(!host.unschedulable, &host.name, || {
                format!("it is unschedulable, and gets {workload}")
            });
            findings.require(host.admits(tenant.pod), &host.name, || {
                format!("its labels or taints keep {workload} off")
            });
            let misfit = misfit(input, host, position);
            findings.require(misfit.is_none(), &host.name, || {
                format!("{workload} {}", misfit.unwrap_or_default())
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
            check_spread(hosts, placed, spread, findings);
        }
    }
    check_anti_affinity(input, hosts, findings);
    check_affinity(input, hosts, findings);
}

/// Why the tenant at `position` cannot be on this node, judging by the node alone.
pub(super) fn misfit(input: &Input, host: &Host<'_>, position: usize) -> Option<String> {
    let tenant = host.tenants[position];
    if let Some(resource) = host.lacks(tenant.pod) {
        return Some(format!("overdraws {resource}"));
    }
    let running =
        |other: &Tenant<'_>| other.group.is_none() && !std::ptr::eq(other.pod, tenant.pod);
    // A node that already serves more pods than its type can is on some other network.
    let addresses = host
        .addresses(input)
        .filter(|most| host.pods(|t| running(t) && !t.pod.host_network) <= *most);
    if !tenant.pod.host_network
        && addresses.is_some_and(|most| host.pods(|t| !t.pod.host_network) > most)
    {
        return Some("gets no address".to_owned());
    }
    let others = host
        .tenants
        .iter()
        .enumerate()
        .filter(|(at, other)| *at != position || other.count > 1);
    others.map(|(_, other)| other).find_map(|other| {
        let ports = tenant
            .pod
            .host_ports
            .iter()
            .any(|port| other.pod.host_ports.iter().any(|taken| clash(port, taken)));
        let repels = |a: &Pod, b: &Pod| {
            a.anti_affinity
                .iter()
                .any(|t| t.topology_key == keys::HOSTNAME && selects(input, t, a, b))
        };
        (ports || repels(tenant.pod, other.pod) || repels(other.pod, tenant.pod)).then(|| {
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
    hosts: &[Host<'_>],
    placed: &[(&Host<'_>, Tenant<'_>)],
    spread: &Spread,
    findings: &mut Findings,
) {
    let Tenant { pod, workload, .. } = placed[0].1;
    let counts = |other: &Tenant<'_>| {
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
        findings.require(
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
fn check_anti_affinity(input: &Input, hosts: &[Host<'_>], findings: &mut Findings) {
    let tenants = || {
        hosts
            .iter()
            .flat_map(|host| host.tenants.iter().map(move |tenant| (host, tenant)))
    };
    for (host, owner) in tenants() {
        for term in owner
            .pod
            .anti_affinity
            .iter()
            .filter(|term| term.topology_key != keys::HOSTNAME)
        {
            let Some(domain) = host.label(&term.topology_key) else {
                continue;
            };
            let intruder = tenants().find(|(near, other)| {
                (owner.group.is_some() || other.group.is_some())
                    && (!std::ptr::eq(*other, owner) || owner.count > 1)
                    && near.label(&term.topology_key) == Some(domain)
                    && selects(input, term, owner.pod, other.pod)
            });
            findings.require(intruder.is_none(), &host.name, || {
                format!(
                    "{} shares {domain} with {}",
                    owner.workload,
                    intruder.map_or("", |found| found.1.workload)
                )
            });
        }
    }
}

/// Lets pods with affinity in as their company arrives. The first of a set that selects itself may
/// start anywhere, but only once nothing else can come.
fn check_affinity(input: &Input, hosts: &[Host<'_>], findings: &mut Findings) {
    let tenants = hosts
        .iter()
        .flat_map(|host| host.tenants.iter().map(move |tenant| (host, *tenant)));
    let (mut outside, mut inside): (Vec<_>, Vec<_>) =
        tenants.partition(|(_, t)| t.group.is_some() && !t.pod.affinity.is_empty());
    let suits = |pod: &Pod, other: &Pod| {
        pod.affinity
            .iter()
            .all(|term| selects(input, term, pod, other))
    };
    // By group: how many of `inside` it has looked at, and where those that suit it are.
    let mut seen: BTreeMap<Option<usize>, (usize, BTreeSet<_>)> = BTreeMap::new();
    loop {
        let before = outside.len();
        let mut founder = None;
        for (host, tenant) in std::mem::take(&mut outside) {
            let (looked_at, domains) = seen.entry(tenant.group).or_default();
            let keys = || {
                tenant
                    .pod
                    .affinity
                    .iter()
                    .map(|term| term.topology_key.as_str())
            };
            for (near, _) in inside[*looked_at..]
                .iter()
                .filter(|(_, other)| suits(tenant.pod, other.pod))
            {
                domains.extend(keys().filter_map(|key| Some((key, near.label(key)?))));
            }
            *looked_at = inside.len();
            if keys().all(|key| {
                host.label(key)
                    .is_some_and(|domain| domains.contains(&(key, domain)))
            }) {
                inside.push((host, tenant));
                continue;
            }
            if domains.is_empty()
                && suits(tenant.pod, tenant.pod)
                && keys().all(|key| host.label(key).is_some())
            {
                founder.get_or_insert(outside.len());
            }
            outside.push((host, tenant));
        }
        match founder {
            _ if outside.len() < before => {}
            Some(founder) => inside.push(outside.remove(founder)),
            None => break,
        }
    }
    for (host, tenant) in outside {
        findings.require(false, &host.name, || {
            format!(
                "{} lacks the company that its affinity asks for",
                tenant.workload
            )
        });
    }
}
