//! Labels that a node gets only after it has joined the cluster.
//!
//! A DaemonSet that selects such a label takes its room late, and evicts a planned pod if the plan
//! left it none. The two labels that the controller itself sets are certain, so any pod may select
//! them. The others are forecasts, and count only for DaemonSets.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Input, InstanceType, Node, Pool, keys};

/// Labels as keys and values, ordered by key.
pub(crate) type LabelList<'a> = Vec<(&'a str, &'a str)>;

/// The value that every node of a pool comes to have for this key, if there is one.
pub(crate) fn lifecycle_label(key: &str) -> Option<&'static str> {
    (key == keys::REGISTERED || key == keys::INITIALIZED).then_some("true")
}

/// Whether Node Feature Discovery or NVIDIA's operator sets this label to `true` on a node with an
/// NVIDIA GPU.
fn marks_nvidia_node(key: &str) -> bool {
    key == "nvidia.com/gpu.present"
        || key == "feature.node.kubernetes.io/pci-10de.present"
        || [
            "container-toolkit",
            "dcgm",
            "dcgm-exporter",
            "device-plugin",
            "driver",
            "gpu-feature-discovery",
            "node-status-exporter",
            "operator-validator",
        ]
        .map(Some)
        .contains(&key.strip_prefix("nvidia.com/gpu.deploy."))
}

/// Whether a node of the input was launched for a pool, and has not finished starting.
pub(crate) fn is_starting(input: &Input, node: &Node) -> bool {
    !node.labels.contains_key(keys::INITIALIZED)
        && (node.labels.contains_key(keys::NODE_POOL)
            || input.pools.iter().any(|pool| pool.owns(&node.labels)))
}

/// Forecasts the labels that DaemonSets select, from those that the pool's running nodes have.
pub(crate) struct LaterLabels<'a> {
    input: &'a Input,
    /// The keys that DaemonSets select, and that do not follow from a node's type or name.
    keys: BTreeSet<&'a str>,
    /// Those labels as they were seen, by the name of the pool and then by instance type.
    seen: BTreeMap<&'a str, BTreeMap<&'a str, BTreeMap<&'a str, &'a str>>>,
}

impl<'a> LaterLabels<'a> {
    pub(crate) fn of(input: &'a Input) -> Self {
        let selected = input.daemon_sets.iter().flat_map(|daemons| {
            let terms = daemons.pod.node_affinity.iter().flat_map(|term| &term.0);
            daemons
                .pod
                .node_selector
                .keys()
                .chain(terms.map(|requirement| &requirement.key))
        });
        let is_open = |key: &&str| {
            !InstanceType::decides(keys::canonical(key))
                && ![keys::HOSTNAME, keys::NODE_NAME].contains(key)
        };
        let keys: BTreeSet<&str> = selected.map(String::as_str).filter(is_open).collect();
        let mut seen: BTreeMap<_, BTreeMap<_, BTreeMap<_, _>>> = BTreeMap::new();
        for pool in input.pools.iter().filter(|_| !keys.is_empty()) {
            let mut nodes: Vec<&Node> = input
                .nodes
                .iter()
                .filter(|node| pool.owns(&node.labels))
                .collect();
            let is_initialized = |node: &&Node| node.labels.contains_key(keys::INITIALIZED);
            if nodes.iter().any(is_initialized) {
                nodes.retain(is_initialized);
            }
            for node in nodes {
                let instance_type = node
                    .labels
                    .get(keys::INSTANCE_TYPE)
                    .map_or("", String::as_str);
                let labels = keys
                    .iter()
                    .filter_map(|key| Some((*key, node.labels.get(*key)?.as_str())));
                seen.entry(pool.name.as_str())
                    .or_default()
                    .entry(instance_type)
                    .or_default()
                    .extend(labels);
            }
        }
        Self { input, keys, seen }
    }

    /// The labels that a new node is expected to get: those of the pool's nodes of the same type,
    /// or else those that all of the pool's types have.
    pub(crate) fn of_new_node(&self, pool: &Pool, instance: &InstanceType) -> LabelList<'a> {
        let by_type = self.seen.get(pool.name.as_str());
        let is_nvidia = instance
            .gpus
            .as_ref()
            .is_some_and(|gpus| gpus.manufacturer == "nvidia");
        let seen = |key: &str| match by_type?.get(instance.name.as_str()) {
            Some(labels) => labels.get(key).copied(),
            None if marks_nvidia_node(key) => None,
            None => {
                let mut values = by_type?.values().map(|labels| labels.get(key));
                let first = values.next()??;
                values.all(|value| value == Some(first)).then_some(*first)
            }
        };
        let value =
            |key: &str| seen(key).or((is_nvidia && marks_nvidia_node(key)).then_some("true"));
        self.keys
            .iter()
            .filter_map(|key| Some((*key, value(key)?)))
            .collect()
    }

    /// The labels that a node of the input is still expected to get.
    pub(crate) fn of_node(&self, node: &Node) -> LabelList<'a> {
        let expected = || {
            let pool = self
                .input
                .pools
                .iter()
                .find(|pool| pool.owns(&node.labels))?;
            let instance = self
                .input
                .catalogue
                .get(node.labels.get(keys::INSTANCE_TYPE)?)?;
            Some(self.of_new_node(pool, instance))
        };
        if self.keys.is_empty() || node.labels.contains_key(keys::INITIALIZED) {
            return LabelList::new();
        }
        expected().unwrap_or_default()
    }
}
