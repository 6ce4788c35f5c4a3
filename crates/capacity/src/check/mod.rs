//! Checks a plan against its input, the slow and obvious way.
//!
//! Nothing here is shared with the planner. Both build only on the input's own types: what a
//! requirement allows, how large a node is, and what the CNI takes.

mod launches;
mod scheduling;
mod subnets;

use std::collections::BTreeMap;

use crate::{
    DaemonSet, Effect, Input, Labels, NodeTerm, PODS, Plan, Pod, Resources, Share, Taint, keys,
};

/// Something in a plan that would not hold.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{subject}: {problem}")]
pub struct Violation {
    /// The node, subnet, pool or workload.
    pub subject: String,
    /// What is wrong with it.
    pub problem: String,
}

/// Everything that is wrong with `plan`; nothing if it is sound.
///
/// In a sound plan every pod is accounted for, every placed pod passes kube-scheduler's filters even
/// if it arrives last, every new node is one that its pool may launch, no limit or subnet is
/// overdrawn even when all nodes fill up, and the sums are right.
pub fn check(input: &Input, plan: &Plan) -> Vec<Violation> {
    let mut findings = Findings::default();
    if let Some(hosts) = hosts(input, plan, &mut findings) {
        count_pods(input, plan, &hosts, &mut findings);
        scheduling::check(input, &hosts, &mut findings);
        launches::check(input, plan, &hosts, &mut findings);
    }
    findings.0
}

#[derive(Default)]
struct Findings(Vec<Violation>);

impl Findings {
    fn require(&mut self, holds: bool, subject: &str, problem: impl FnOnce() -> String) {
        if !holds {
            self.0.push(Violation {
                subject: subject.to_owned(),
                problem: problem(),
            });
        }
    }
}

/// Equal pods on one node.
#[derive(Clone, Copy)]
struct Tenant<'a> {
    workload: &'a str,
    pod: &'a Pod,
    count: u32,
    /// Their group, if the plan put them there.
    group: Option<usize>,
}

/// A node as it is once the plan has been carried out. The input's nodes come first.
#[derive(Clone)]
struct Host<'a> {
    name: String,
    labels: &'a Labels,
    taints: &'a [Taint],
    allocatable: Resources,
    unschedulable: bool,
    tenants: Vec<Tenant<'a>>,
}

impl<'a> Host<'a> {
    fn label(&self, key: &str) -> Option<&str> {
        let label = self
            .labels
            .get(key)
            .or_else(|| self.labels.get(keys::canonical(key)));
        match label {
            None if key == keys::HOSTNAME || key == keys::NODE_NAME => Some(&self.name),
            label => label.map(String::as_str),
        }
    }

    fn meets_one_of(&self, terms: &[NodeTerm]) -> bool {
        terms.is_empty()
            || terms
                .iter()
                .any(|term| term.0.iter().all(|r| r.allows(self.label(&r.key))))
    }

    fn has_labels_for(&self, pod: &Pod) -> bool {
        pod.node_selector
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
            && self.meets_one_of(&pod.node_affinity)
    }

    fn is_tolerated_by(&self, pod: &Pod) -> bool {
        let mut binding = self
            .taints
            .iter()
            .filter(|taint| taint.effect != Effect::PreferNoSchedule);
        binding.all(|taint| {
            pod.tolerations
                .iter()
                .any(|toleration| toleration.tolerates(taint))
        })
    }

    fn admits(&self, pod: &Pod) -> bool {
        self.has_labels_for(pod)
            && self.is_tolerated_by(pod)
            && pod
                .volume_affinity
                .iter()
                .all(|terms| self.meets_one_of(terms))
    }

    fn requested(&self) -> Resources {
        let mut requested = Resources::default();
        self.tenants
            .iter()
            .for_each(|tenant| requested.add(&tenant.pod.requests, tenant.count.into()));
        requested.with(PODS, self.pods(|_| true).into())
    }

    fn pods(&self, counted: impl Fn(&Tenant<'a>) -> bool) -> u32 {
        self.tenants
            .iter()
            .filter(|tenant| counted(tenant))
            .map(|tenant| tenant.count)
            .sum()
    }

    /// A resource that the pod asks for and that is overdrawn.
    fn lacks(&self, pod: &'a Pod) -> Option<&'a str> {
        let requested = self.requested();
        let mut asked = pod
            .requests
            .iter()
            .filter(|(_, amount)| *amount > 0)
            .map(|(name, _)| name)
            .chain([PODS]);
        asked.find(|name| requested.get(name) > self.allocatable.get(name))
    }

    /// The most pods with an address that it can serve, where its type is known.
    fn addresses(&self, input: &Input) -> Option<u32> {
        let instance = input.catalogue.get(self.label(keys::INSTANCE_TYPE)?)?;
        Some(input.cni.pod_addresses(instance))
    }

    fn add_daemon(&mut self, daemons: &'a DaemonSet) {
        self.tenants.push(Tenant {
            workload: &daemons.workload,
            pod: &daemons.pod,
            count: 1,
            group: None,
        });
    }
}

fn hosts<'a>(input: &'a Input, plan: &'a Plan, findings: &mut Findings) -> Option<Vec<Host<'a>>> {
    let mut hosts: Vec<Host<'a>> = input
        .nodes
        .iter()
        .map(|node| existing_host(input, node))
        .collect();
    let mut planned: Vec<(usize, &[Share], &BTreeMap<String, u32>)> = Vec::new();
    for placement in &plan.existing_nodes {
        let index = input
            .nodes
            .iter()
            .position(|node| node.name == placement.node);
        findings.require(index.is_some(), &placement.node, || {
            "there is no such node".to_owned()
        });
        planned.push((index?, &placement.shares, &placement.pods));
    }
    for (number, node) in plan.new_nodes.iter().enumerate() {
        let name = format!("new node {} ({})", number + 1, node.instance_type);
        let pool = input.pools.iter().find(|pool| pool.name == node.pool);
        findings.require(pool.is_some(), &name, || {
            format!("there is no pool {}", node.pool)
        });
        let allocatable = node.allocatable.clone();
        let mut host = Host {
            name,
            labels: &node.labels,
            taints: &pool?.taints,
            allocatable,
            unschedulable: false,
            tenants: Vec::new(),
        };
        for daemons in &input.daemon_sets {
            if host.admits(&daemons.pod) {
                host.add_daemon(daemons);
            }
        }
        planned.push((hosts.len(), &node.shares, &node.pods));
        hosts.push(host);
    }
    for (index, shares, by_workload) in planned {
        let host = &mut hosts[index];
        let mut sums = BTreeMap::new();
        for share in shares {
            let group = input.pods.get(share.group);
            findings.require(group.is_some(), &host.name, || {
                format!("there is no group {}", share.group)
            });
            host.tenants.push(Tenant {
                workload: &group?.workload,
                pod: &group?.pod,
                count: share.count,
                group: Some(share.group),
            });
            *sums.entry(group?.workload.clone()).or_insert(0) += share.count;
        }
        findings.require(sums == *by_workload, &host.name, || {
            "its pods by workload and by group differ".to_owned()
        });
    }
    Some(hosts)
}

/// The node with the DaemonSet pods that it lacks and has room for.
fn existing_host<'a>(input: &'a Input, node: &'a crate::Node) -> Host<'a> {
    let running = node.pods.iter().filter(|group| group.count > 0);
    let mut host = Host {
        name: node.name.clone(),
        labels: &node.labels,
        taints: &node.taints,
        allocatable: node.allocatable.clone(),
        unschedulable: node.unschedulable,
        tenants: running
            .map(|group| Tenant {
                workload: &group.workload,
                pod: &group.pod,
                count: group.count,
                group: None,
            })
            .collect(),
    };
    for daemons in input.daemon_sets.iter().filter(|_| !node.unschedulable) {
        if host.admits(&daemons.pod)
            && !node
                .pods
                .iter()
                .any(|group| group.workload == daemons.workload)
        {
            host.add_daemon(daemons);
            let last = host.tenants.len() - 1;
            if scheduling::misfit(input, &host, last).is_some() {
                host.tenants.pop();
            }
        }
    }
    host
}

fn count_pods(input: &Input, plan: &Plan, hosts: &[Host<'_>], findings: &mut Findings) {
    let mut counts = vec![0_u64; input.pods.len()];
    let placed = hosts
        .iter()
        .flat_map(|host| &host.tenants)
        .map(|tenant| (tenant.group, tenant.count));
    for (group, count) in placed.chain(
        plan.unplaced
            .iter()
            .map(|unplaced| (unplaced.group, unplaced.count)),
    ) {
        if let Some(sum) = group.and_then(|group| counts.get_mut(group)) {
            *sum += u64::from(count);
        }
    }
    for (group, count) in input.pods.iter().zip(counts) {
        let problem = || {
            format!(
                "it has {} pods, and the plan accounts for {count}",
                group.count
            )
        };
        findings.require(count == u64::from(group.count), &group.workload, problem);
    }
    for unplaced in &plan.unplaced {
        let explained = !unplaced.reason.is_empty() && !unplaced.fix.is_empty();
        findings.require(explained, &unplaced.workload, || {
            "it is unplaced with no reason or no fix".to_owned()
        });
    }
    findings.require(plan.fits == plan.unplaced.is_empty(), "the plan", || {
        "its verdict and its unplaced pods disagree".to_owned()
    });
}
