//! The gauges of single nodes and their pods. They are many, so they are made only for a scrape.

use davit_capacity::{PODS, Resources, keys};
use prometheus_client::registry::Registry;

use super::labels::{Labels, Levels, labels, set_resources};
use crate::state::{NodeRecord, Owner, PodRecord, State};

const PLACE: [(&str, &str); 5] = [
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
    ("nodepool", keys::NODE_POOL),
    ("zone", keys::ZONE),
];

fn place(node: Option<&NodeRecord>) -> Labels {
    let value = |key| Some(node?.facts.labels.get(key)?.as_str());
    labels(PLACE.map(|(name, key)| (name, value(key).unwrap_or_default())))
}

fn requests<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> Resources {
    let (mut sum, mut count) = (Resources::default(), 0);
    for pod in pods {
        sum.add(&pod.group.pod.requests, 1);
        count += 1;
    }
    sum.with(PODS, count)
}

pub(crate) fn measure(state: &State) -> Registry {
    let mut registry = Registry::default();
    let [allocatable, pod_requests, daemon_requests, pod_states] = [
        ("karpenter_nodes_allocatable", "What a node has for pods"),
        (
            "karpenter_nodes_total_pod_requests",
            "What a node's pods request, those of DaemonSets too",
        ),
        (
            "karpenter_nodes_total_daemon_requests",
            "What the pods of DaemonSets request on a node",
        ),
        (
            "karpenter_pods_state",
            "How many of a namespace's pods are Pending or Running on a node",
        ),
    ]
    .map(|(name, help)| {
        let levels = Levels::default();
        registry.register(name, help, levels.clone());
        levels
    });
    for node in state.nodes.iter() {
        let name = node.facts.name.as_str();
        let of_node = [labels([("node_name", name)]), place(Some(node))].concat();
        let bound = || {
            let pods = state.pods.on(name).map(|(_, pod)| pod);
            pods.filter(|pod| pod.node.is_some())
        };
        let daemons = bound().filter(|pod| pod.owner == Owner::DaemonSet);
        set_resources(&allocatable, &of_node, &node.facts.allocatable);
        set_resources(&pod_requests, &of_node, &requests(bound()));
        set_resources(&daemon_requests, &of_node, &requests(daemons));
    }
    for (key, pod) in state.pods.iter() {
        let node = pod.node.as_deref().unwrap_or_default();
        let phase = if pod.has_started {
            "Running"
        } else {
            "Pending"
        };
        let own = labels([
            ("namespace", &key.namespace),
            ("node", node),
            ("phase", phase),
        ]);
        let all = [own, place(state.nodes.get(node))].concat();
        pod_states.get_or_create(&all).inc();
    }
    registry
}
