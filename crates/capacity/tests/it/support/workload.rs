//! The benchmark's workloads: Karpenter's own, rebuilt from its description, and two that grow in
//! other ways than by replicas.

use std::collections::{BTreeMap, HashMap};

use davit_capacity::{
    CPU, Catalogue, Cni, Input, InstanceType, Labels, MEMORY, Operator, PODS, Pod, PodGroup,
    PodTerm, Pool, Requirement, Resources, Selector, Spread, Usd, keys,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Every pod as a group of its own: a fifth each plain, spread over zones, spread over nodes, drawn
/// together in a zone, and kept apart on nodes.
pub(crate) fn pods(count: usize) -> Vec<Pod> {
    let mut random = ChaCha8Rng::seed_from_u64(42);
    let pod = |index: usize| {
        let cpu = [100, 250, 500, 1000, 1500][random.random_range(0..5)];
        let mib: i64 = [100, 256, 512, 1024, 2048, 4096][random.random_range(0..6)];
        let mut label = |key: &str| {
            Labels::from([(key.to_owned(), random.random_range('a'..='g').to_string())])
        };
        let term = |labels: &Labels, key: &str| PodTerm {
            selector: Selector::from_labels(labels),
            topology_key: key.to_owned(),
            ..PodTerm::default()
        };
        let requests = Resources::default().with(CPU, cpu).with(MEMORY, mib << 20);
        let mut pod = Pod {
            requests,
            labels: label("my-label"),
            ..Pod::default()
        };
        match index % 5 {
            0 => {}
            1 => pod.spread.push(Spread::new(
                keys::ZONE,
                Selector::from_labels(&label("my-label")),
            )),
            2 => pod.spread.push(Spread::new(
                keys::HOSTNAME,
                Selector::from_labels(&label("my-label")),
            )),
            3 => {
                pod.labels = label("my-affinity");
                pod.affinity.push(term(&pod.labels, keys::ZONE));
            }
            _ => {
                pod.labels = Labels::from([("app".to_owned(), "nginx".to_owned())]);
                pod.anti_affinity.push(term(&pod.labels, keys::HOSTNAME));
            }
        }
        pod
    };
    (0..count).map(pod).collect()
}

/// Equal pods together, as the planner's callers hand them over.
pub(crate) fn grouped(pods: &[Pod]) -> Vec<PodGroup> {
    let mut groups: Vec<PodGroup> = Vec::new();
    let mut known = HashMap::new();
    for pod in pods {
        let index = *known.entry(pod).or_insert(groups.len());
        if index == groups.len() {
            groups.push(PodGroup::new(format!("workload-{index}"), 0, pod.clone()));
        }
        groups[index].count += 1;
    }
    groups
}

/// An empty cluster with one pool of 400 types. The k-th has k cores, 2k GiB and 10k pods.
pub(crate) fn cluster() -> Input {
    let mut learned = BTreeMap::new();
    let types = (1..=400_u32).map(|k| {
        let (name, size) = (format!("fake.{k}"), i64::from(k));
        let allocatable = [
            (CPU, 1000 * size - 100),
            (MEMORY, (2048 * size - 10) << 20),
            (PODS, 10 * size),
        ];
        learned.insert(name.clone(), allocatable.into_iter().collect());
        let price = Usd::from_dollars(0.1 * f64::from(k) * (1.0 + 2.147_483_648));
        InstanceType {
            name,
            vcpus: k,
            memory_mib: 2048 * k,
            spot_supported: true,
            on_demand: Some(price),
            ..InstanceType::default()
        }
    });
    let catalogue = Catalogue::new(types.collect(), "made up").into();
    let requirements = vec![Requirement::one_of(
        keys::CAPACITY_TYPE,
        ["spot", "on-demand"],
    )];
    let no_spot_in_the_third_zone = davit_capacity::Blocked {
        zone: Some("us-east-1c".to_owned()),
        capacity_type: Some(davit_capacity::CapacityType::Spot),
        instance_type: None,
    };
    Input {
        pools: vec![Pool {
            requirements,
            learned,
            ..Pool::new("default")
        }],
        catalogue,
        blocked: vec![no_spot_in_the_third_zone],
        cni: Cni::Overlay,
        ..Input::default()
    }
}

/// A term that selects the pods of every app but this one.
pub(crate) fn other_apps(name: &str, topology_key: &str) -> PodTerm {
    let requirement = |operator, values: &[&str]| Requirement {
        operator,
        ..Requirement::one_of("app", values.iter().copied())
    };
    PodTerm {
        selector: Selector(vec![
            requirement(Operator::NotIn, &[name]),
            requirement(Operator::Exists, &[]),
        ]),
        topology_key: topology_key.to_owned(),
        ..PodTerm::default()
    }
}

/// Deployments of three pods with random requests, which `constrain` is given with their number.
fn deployments(count: usize, constrain: impl Fn(usize, &mut Pod)) -> Vec<PodGroup> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let deployment = |index: usize| {
        let (cpu, mib): (i64, i64) = (random.random_range(50..1500), random.random_range(64..3000));
        let mut pod = Pod {
            labels: Labels::from([("app".to_owned(), format!("app-{index}"))]),
            requests: Resources::default().with(CPU, cpu).with(MEMORY, mib << 20),
            spread_by_default: true,
            ..Pod::default()
        };
        constrain(index, &mut pod);
        PodGroup::new(format!("app-{index}"), 3, pod)
    };
    (0..count).map(deployment).collect()
}

/// Workloads of which none shares a node with another, and a pool of every type.
pub(crate) fn exclusive(workloads: usize) -> Input {
    let pods = deployments(workloads, |_, pod| {
        pod.anti_affinity
            .push(other_apps(&pod.labels["app"], keys::HOSTNAME))
    });
    Input {
        pods,
        pools: vec![Pool::new("default")],
        ..Input::default()
    }
}

/// Pools of every type, each with ten workloads of its own that spread over zones and nodes.
pub(crate) fn teams(pools: usize) -> Input {
    let team = |index: usize| Labels::from([("team".to_owned(), format!("team-{index}"))]);
    let pods = deployments(10 * pools, |index, pod| {
        let selector = Selector::from_labels(&pod.labels);
        pod.node_selector = team(index / 10);
        pod.spread.push(Spread::new(keys::ZONE, selector.clone()));
        pod.anti_affinity.push(PodTerm {
            selector,
            topology_key: keys::HOSTNAME.to_owned(),
            ..PodTerm::default()
        });
    });
    let pools = (0..pools).map(|index| Pool {
        labels: team(index),
        ..Pool::new(format!("team-{index}"))
    });
    Input {
        pods,
        pools: pools.collect(),
        ..Input::default()
    }
}
