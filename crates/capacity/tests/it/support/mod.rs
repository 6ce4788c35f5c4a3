//! Short ways to write inputs and to read plans.

pub(crate) mod baseline;
pub(crate) mod generator;
pub(crate) mod workload;

use std::collections::BTreeMap;

use davit_capacity::{
    CPU, DaemonSet, Effect, Input, Labels, MEMORY, Node, Options, PODS, Plan, Pod, PodGroup,
    PodTerm, Pool, Requirement, Resources, Selector, Subnet, Taint, check, keys, plan,
};

pub(crate) const MIB: i64 = 1 << 20;

/// The size of a seeded test: `full` under `DAVIT_SOAK=1`, and otherwise `quick`.
pub(crate) fn soak<T>(quick: T, full: T) -> T {
    if std::env::var("DAVIT_SOAK").is_ok_and(|value| value == "1") {
        full
    } else {
        quick
    }
}

pub(crate) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect()
}

pub(crate) fn app(name: &str) -> Selector {
    Selector::from_labels(&labels(&[("app", name)]))
}

pub(crate) fn term(name: &str, topology_key: &str) -> PodTerm {
    PodTerm {
        selector: app(name),
        topology_key: topology_key.to_owned(),
        ..PodTerm::default()
    }
}

/// A pod with the label `app=NAME`.
pub(crate) fn pod(name: &str, millicores: i64, mib: i64) -> Pod {
    Pod {
        namespace: "shop".to_owned(),
        labels: labels(&[("app", name)]),
        requests: Resources::default()
            .with(CPU, millicores)
            .with(MEMORY, mib * MIB),
        ..Pod::default()
    }
}

pub(crate) fn group(count: u32, pod: Pod) -> PodGroup {
    PodGroup::new(pod.labels["app"].clone(), count, pod)
}

pub(crate) fn daemon_set(pod: Pod) -> DaemonSet {
    DaemonSet {
        workload: pod.labels["app"].clone(),
        pod: pod.into(),
    }
}

pub(crate) fn families(families: &[&str]) -> Pool {
    Pool {
        requirements: vec![Requirement::one_of(
            keys::INSTANCE_FAMILY,
            families.iter().copied(),
        )],
        ..Pool::new("general")
    }
}

pub(crate) fn types(types: &[&str]) -> Pool {
    Pool {
        requirements: vec![Requirement::one_of(
            keys::INSTANCE_TYPE,
            types.iter().copied(),
        )],
        ..Pool::new("general")
    }
}

/// An existing node in zone `us-east-1LETTER`, with 4 GiB for each core.
pub(crate) fn node(name: &str, letter: char, cores: i64) -> Node {
    Node {
        name: name.to_owned(),
        labels: labels(&[(keys::ZONE, &zone(letter))]),
        allocatable: Resources::default()
            .with(CPU, cores * 1000)
            .with(MEMORY, cores * 4096 * MIB)
            .with(PODS, 110),
        ..Node::default()
    }
}

/// A `NoSchedule` taint with no value.
pub(crate) fn no_schedule(key: &str) -> Taint {
    Taint {
        key: key.to_owned(),
        value: String::new(),
        effect: Effect::NoSchedule,
    }
}

/// A pool of these families, whose nodes have the label `tier=NAME`.
pub(crate) fn tier(name: &str, of: &[&str]) -> Pool {
    Pool {
        name: name.to_owned(),
        labels: labels(&[("tier", name)]),
        ..families(of)
    }
}

/// The plan's new nodes as they are while they boot.
pub(crate) fn booting(plan: &Plan) -> Vec<Node> {
    let nodes = plan.new_nodes.iter().enumerate();
    nodes
        .map(|(index, node)| Node {
            name: format!("node-{index}"),
            labels: (*node.labels).clone(),
            allocatable: node.allocatable.clone(),
            ..Node::default()
        })
        .collect()
}

pub(crate) fn zone(letter: char) -> String {
    format!("us-east-1{letter}")
}

/// One pool, and no allowance.
pub(crate) fn input(pool: Pool, pods: Vec<PodGroup>) -> Input {
    Input {
        pods,
        pools: vec![pool],
        options: Options {
            allowance: false,
            ..Options::default()
        },
        ..Input::default()
    }
}

/// Gives every pool the subnets `subnet-a`, `subnet-b` and so on, with these free addresses.
pub(crate) fn with_subnets(mut input: Input, free: &[u32]) -> Input {
    input.subnets = ('a'..)
        .zip(free)
        .map(|(letter, free)| Subnet::new(format!("subnet-{letter}"), zone(letter), *free))
        .collect();
    for pool in &mut input.pools {
        pool.subnets = input
            .subnets
            .iter()
            .map(|subnet| subnet.id.clone())
            .collect();
    }
    input
}

/// The plan, which the checker must accept.
#[track_caller]
pub(crate) fn checked(input: &Input) -> Plan {
    let plan = plan(input).expect("the input is within the limits");
    assert_eq!(check(input, &plan), []);
    plan
}

pub(crate) fn instance_types(plan: &Plan) -> Vec<&str> {
    let mut types: Vec<_> = plan
        .new_nodes
        .iter()
        .map(|node| node.instance_type.as_str())
        .collect();
    types.sort_unstable();
    types
}

/// A workload's pods on new nodes, by the last letter of the zone.
pub(crate) fn by_zone(plan: &Plan, workload: &str) -> BTreeMap<char, u32> {
    let mut counts = BTreeMap::new();
    for node in &plan.new_nodes {
        if let Some((count, letter)) = node.pods.get(workload).zip(node.zone.chars().last()) {
            *counts.entry(letter).or_default() += count;
        }
    }
    counts
}

pub(crate) fn unplaced(plan: &Plan) -> u32 {
    plan.unplaced.iter().map(|unplaced| unplaced.count).sum()
}
