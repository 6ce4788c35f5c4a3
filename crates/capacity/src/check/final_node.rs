//! The checker's own picture of a node and its pods.

use crate::{DaemonSet, Effect, Input, Labels, NodeTerm, PODS, Pod, Resources, Taint, keys};

/// Equal pods on one node.
#[derive(Clone, Copy)]
pub(super) struct PodsOnNode<'a> {
    pub(super) workload: &'a str,
    pub(super) pod: &'a Pod,
    pub(super) count: u32,
    /// Their group, if the plan put them there.
    pub(super) group: Option<usize>,
}

/// A node as it is once the plan has been carried out. The input's nodes come first.
#[derive(Clone)]
pub(super) struct FinalNode<'a> {
    pub(super) name: String,
    pub(super) labels: &'a Labels,
    pub(super) taints: &'a [Taint],
    pub(super) allocatable: Resources,
    pub(super) unschedulable: bool,
    pub(super) entries: Vec<PodsOnNode<'a>>,
}

impl<'a> FinalNode<'a> {
    pub(super) fn label(&self, key: &str) -> Option<&str> {
        let label = self
            .labels
            .get(key)
            .or_else(|| self.labels.get(keys::canonical(key)));
        match label {
            None if key == keys::HOSTNAME || key == keys::NODE_NAME => Some(&self.name),
            label => label.map(String::as_str),
        }
    }

    pub(super) fn meets_one_of(&self, terms: &[NodeTerm]) -> bool {
        terms.is_empty()
            || terms
                .iter()
                .any(|term| term.0.iter().all(|r| r.allows(self.label(&r.key))))
    }

    pub(super) fn has_labels_for(&self, pod: &Pod) -> bool {
        pod.node_selector
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
            && self.meets_one_of(&pod.node_affinity)
    }

    pub(super) fn is_tolerated_by(&self, pod: &Pod) -> bool {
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

    pub(super) fn admits(&self, pod: &Pod) -> bool {
        self.has_labels_for(pod)
            && self.is_tolerated_by(pod)
            && pod
                .volume_affinity
                .iter()
                .all(|terms| self.meets_one_of(terms))
    }

    pub(super) fn requested(&self) -> Resources {
        let mut requested = Resources::default();
        self.entries
            .iter()
            .for_each(|entry| requested.add(&entry.pod.requests, entry.count.into()));
        requested.with(PODS, self.pods(|_| true).into())
    }

    pub(super) fn pods(&self, counted: impl Fn(&PodsOnNode<'a>) -> bool) -> u32 {
        self.entries
            .iter()
            .filter(|entry| counted(entry))
            .map(|entry| entry.count)
            .sum()
    }

    /// A resource that the pod asks for and that is overdrawn.
    pub(super) fn lacks(&self, pod: &'a Pod) -> Option<&'a str> {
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
    pub(super) fn addresses(&self, input: &Input) -> Option<u32> {
        let instance = input.catalogue.get(self.label(keys::INSTANCE_TYPE)?)?;
        Some(input.cni.pod_addresses(instance))
    }

    pub(super) fn add_daemon(&mut self, daemons: &'a DaemonSet) {
        self.entries.push(PodsOnNode {
            workload: &daemons.workload,
            pod: &daemons.pod,
            count: 1,
            group: None,
        });
    }
}
