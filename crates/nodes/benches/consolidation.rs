//! The time of one consolidation pass over 500 nodes and over 5,000: from the controller's state to
//! the disruptions, as the least CPU time of three runs. It fails if the larger takes more than 15 times as
//! long. Linux only, since it reads `/proc`.
//!
//! Every node is a candidate, pools may launch any c, m or r type, a fifth of the workloads spread
//! over zones, and each has a PodDisruptionBudget. The workloads grow in number with the nodes.
#![allow(clippy::print_stdout, reason = "a benchmark's result is its output")]

use std::error::Error;

use davit_api::decode;
use davit_capacity::{Catalogue, Cni, Pool};
use davit_nodes::Options;
use davit_nodes::cluster::Object;
use davit_nodes::inspect::Inspector;
use jiff::Timestamp;
use serde_json::{Value, json};

type Fallible<T> = Result<T, Box<dyn Error>>;

const MOST_GROWTH: f64 = 15.0;
const RUNS: usize = 3;
const TYPE: &str = "c6a.2xlarge";
const REPLICAS: usize = 30;
const BORN: &str = "2030-01-01T00:00:00Z";
const NOW: &str = "2030-01-02T00:00:00Z";

fn main() -> Fallible<()> {
    println!(
        "{:<12}{:>7}{:>8}{:>10}{:>13}",
        "cluster", "nodes", "pods", "seconds", "nodes moved"
    );
    let mut steepest: f64 = 0.0;
    for (name, pods_on) in [
        ("half empty", (|node| 3 + node % 10) as fn(usize) -> usize),
        ("full", |_| 15),
    ] {
        let (small, large) = (measure(name, 500, pods_on)?, measure(name, 5000, pods_on)?);
        println!(
            "{name}: ten times the nodes take {:.1} times as long",
            large / small
        );
        steepest = steepest.max(large / small);
    }
    if steepest > MOST_GROWTH {
        return Err(
            format!("a pass grows {steepest:.1} times, and the target is {MOST_GROWTH}").into(),
        );
    }
    Ok(())
}

fn measure(name: &str, nodes: usize, pods_on: fn(usize) -> usize) -> Fallible<f64> {
    let homes: Vec<_> = (0..15)
        .flat_map(|slot| (0..nodes).filter(move |node| slot < pods_on(*node)))
        .collect();
    let mut objects = capacity()?;
    for node in 0..nodes {
        objects.extend(machine(node)?);
    }
    for workload in 0..homes.len().div_ceil(REPLICAS) {
        objects.push(pod_budget(workload)?);
    }
    let pods = homes.iter().enumerate().map(|(at, node)| pod(at, *node));
    let mut failure = None;
    let pods = pods.map_while(|pod| pod.map_err(|cause| failure = Some(cause)).ok());
    let inspector = Inspector::of(objects.into_iter().chain(pods), None, None);
    failure.map_or(Ok(()), Err)?;

    let (mut least, mut disruption_reasons) = (f64::MAX, 0);
    for _ in 0..RUNS {
        let started = cpu_seconds()?;
        let disruptions = inspector.disruptions(Options::MIN_SAVING, NOW.parse::<Timestamp>()?)?;
        least = least.min(cpu_seconds()? - started);
        disruption_reasons = disruptions.iter().map(|found| found.nodes.len()).sum();
    }
    println!(
        "{name:<12}{nodes:>7}{:>8}{least:>10.3}{disruption_reasons:>13}",
        homes.len()
    );
    Ok(least)
}

fn cpu_seconds() -> Fallible<f64> {
    let counters = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    let (nanoseconds, _) = counters.split_once(' ').ok_or("schedstat has one field")?;
    Ok(nanoseconds.parse::<f64>()? / 1e9)
}

fn conditions(kinds: &[&str]) -> Value {
    let affirmed = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": BORN});
    kinds.iter().map(affirmed).collect()
}

fn node_rules() -> Value {
    json!({
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]},
            {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
        ],
    })
}

fn capacity() -> Fallible<Vec<Object>> {
    let terms = json!([{"tags": {"use": "nodes"}}]);
    let class = json!({
        "metadata": {"name": "default"},
        "spec": {"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "subnetSelectorTerms": terms, "securityGroupSelectorTerms": terms},
        "status": {"conditions": conditions(&["Ready"])},
    });
    let pool =
        json!({"metadata": {"name": "general"}, "spec": {"template": {"spec": node_rules()}}});
    Ok(vec![
        Object::EC2NodeClass(decode(class)?),
        Object::NodePool(decode(pool)?),
    ])
}

fn machine(at: usize) -> Fallible<[Object; 2]> {
    let catalogue = Catalogue::embedded();
    let instance = catalogue
        .get(TYPE)
        .ok_or("the type is not in the catalogue")?;
    let room = davit_api::convert::amounts(
        &Pool::default()
            .node_size(instance, &Cni::default())
            .allocatable,
    );
    let (name, zone) = (
        format!("node-{at}"),
        format!("us-east-1{}", ["a", "b", "c"][at % 3]),
    );
    let provider_id = format!("aws:///{zone}/i-{at:017x}");
    let mut labels = instance.labels();
    let own = [
        ("karpenter.sh/nodepool", "general"),
        ("karpenter.sh/capacity-type", "on-demand"),
        ("kubernetes.io/hostname", &name),
        ("topology.kubernetes.io/zone", &zone),
    ];
    labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let metadata = json!({"name": name, "uid": name, "labels": labels, "creationTimestamp": BORN, "resourceVersion": "1"});
    let status = json!({"providerID": provider_id, "capacity": room, "allocatable": room, "conditions": conditions(&["Launched", "Registered", "Initialized", "Ready"])});
    let claim = json!({"metadata": metadata, "spec": node_rules(), "status": status});
    let node = json!({"metadata": metadata, "spec": {"providerID": provider_id}, "status": {"allocatable": room, "conditions": conditions(&["Ready"])}});
    Ok([
        Object::NodeClaim(decode(claim)?),
        Object::Node(decode(node)?),
    ])
}

fn namespace(workload: usize) -> String {
    format!("team-{}", workload / 20)
}

fn pod_budget(workload: usize) -> Fallible<Object> {
    let app = format!("app-{workload}");
    Ok(Object::PodDisruptionBudget(decode(json!({
        "metadata": {"name": app, "namespace": namespace(workload)},
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": 3},
    }))?))
}

fn pod(at: usize, node: usize) -> Fallible<Object> {
    let workload = at / REPLICAS;
    let app = format!("app-{workload}");
    let requests = json!({"cpu": format!("{}m", 480 + workload % 5 * 10), "memory": format!("{}Mi", 600 + workload % 7 * 50)});
    let spread = workload.is_multiple_of(5).then(|| {
        json!([{"maxSkew": 2, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}}])
    });
    Ok(Object::Pod(decode(json!({
        "metadata": {
            "name": format!("{app}-{at}"), "namespace": namespace(workload), "labels": {"app": app},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true}],
        },
        "spec": {"nodeName": format!("node-{node}"), "topologySpreadConstraints": spread, "containers": [{"name": "main", "resources": {"requests": requests}}]},
    }))?))
}
