//! The checker's own picture of a node and its pods.

use std::collections::BTreeMap;

use crate::later_labels::{LabelList, lifecycle_label};
use crate::{
    DaemonSet, Effect, Input, InstanceType, Labels, NodeTerm, PODS, Pod, Resources, Taint, keys,
};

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
    /// If the node is tried as another instance type, that type's labels.
    pub(super) type_labels: Option<&'a Labels>,
    /// Whether it has yet to get the labels that say that it has started.
    pub(super) is_starting: bool,
    pub(super) taints: &'a [Taint],
    pub(super) allocatable: Resources,
    /// The attachment limit of each CSI driver that a pending pod uses, where it has one.
    pub(super) volume_limits: BTreeMap<&'a str, u32>,
    pub(super) unschedulable: bool,
    pub(super) entries: Vec<PodsOnNode<'a>>,
    /// The sum of the requests of `entries`, and their number.
    pub(super) requested: Resources,
}

impl<'a> FinalNode<'a> {
    /// A new node with no pods and no room.
    pub(super) fn new(name: String, labels: &'a Labels, taints: &'a [Taint]) -> Self {
        Self {
            name,
            labels,
            type_labels: None,
            is_starting: true,
            taints,
            allocatable: Resources::default(),
            volume_limits: BTreeMap::new(),
            unschedulable: false,
            entries: Vec::new(),
            requested: Resources::default().with(PODS, 0),
        }
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        let canonical = keys::canonical(key);
        let labels = self
            .type_labels
            .filter(|_| InstanceType::decides(canonical))
            .unwrap_or(self.labels);
        match labels.get(key).or_else(|| labels.get(canonical)) {
            Some(value) => Some(value),
            None if key == keys::HOSTNAME || key == keys::NODE_NAME => Some(&self.name),
            None => lifecycle_label(key).filter(|_| self.is_starting),
        }
    }

    pub(super) fn has_labels_for(&self, pod: &Pod) -> bool {
        is_selected(pod, |key| self.label(key))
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
                .all(|terms| meets_one_of(terms, |key| self.label(key)))
    }

    /// Whether a DaemonSet runs on it, now or once it has the `later` labels too.
    pub(super) fn runs(&self, daemon: &Pod, later: &LabelList<'_>) -> bool {
        let label = |key: &str| {
            self.label(key)
                .or_else(|| Some(later.iter().find(|label| label.0 == key)?.1))
        };
        self.admits(daemon)
            || (!later.is_empty() && self.is_tolerated_by(daemon) && is_selected(daemon, label))
    }

    pub(super) fn pods(&self, counted: impl Fn(&PodsOnNode<'a>) -> bool) -> u32 {
        self.entries
            .iter()
            .filter(|entry| counted(entry))
            .map(|entry| entry.count)
            .sum()
    }

    /// A resource that the pod asks for and that is overdrawn, or a CSI driver whose limit is passed.
    pub(super) fn lacks(&self, pod: &'a Pod) -> Option<&'a str> {
        let asked = pod.requests.iter().filter(|(_, amount)| *amount > 0);
        let resource = asked
            .map(|(name, _)| name)
            .chain([PODS])
            .find(|name| self.requested.get(name) > self.allocatable.get(name));
        let attached = |driver: &str| {
            let each = |entry: &PodsOnNode<'_>| {
                u64::from(entry.pod.volumes.get(driver).copied().unwrap_or(0))
                    * u64::from(entry.count)
            };
            self.entries.iter().map(each).sum::<u64>()
        };
        let mut drivers = pod
            .volumes
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(driver, _)| driver.as_str());
        resource.or_else(|| {
            drivers.find(|driver| {
                self.volume_limits
                    .get(driver)
                    .is_some_and(|limit| attached(driver) > u64::from(*limit))
            })
        })
    }

    /// The most pods with an address that it can serve, where its type is known.
    pub(super) fn addresses(&self, input: &Input) -> Option<u32> {
        let instance = input.catalogue.get(self.label(keys::INSTANCE_TYPE)?)?;
        Some(input.cni.pod_addresses(instance))
    }

    pub(super) fn add(&mut self, entry: PodsOnNode<'a>) {
        self.count(entry.pod, entry.count.into());
        self.entries.push(entry);
    }

    pub(super) fn add_daemon(&mut self, daemons: &'a DaemonSet) {
        self.add(PodsOnNode {
            workload: &daemons.workload,
            pod: &daemons.pod,
            count: 1,
            group: None,
        });
    }

    pub(super) fn remove_last(&mut self) {
        if let Some(entry) = self.entries.pop() {
            self.count(entry.pod, -i64::from(entry.count));
        }
    }

    fn count(&mut self, pod: &Pod, times: i64) {
        let pods = self.requested.get(PODS) + times;
        self.requested.add(&pod.requests, times);
        self.requested.set(PODS, pods);
    }
}

fn meets_one_of<'l>(terms: &[NodeTerm], label: impl Fn(&str) -> Option<&'l str>) -> bool {
    terms.is_empty()
        || terms
            .iter()
            .any(|term| term.0.iter().all(|r| r.allows(label(&r.key))))
}

fn is_selected<'l>(pod: &Pod, label: impl Fn(&str) -> Option<&'l str>) -> bool {
    pod.node_selector
        .iter()
        .all(|(key, value)| label(key) == Some(value))
        && meets_one_of(&pod.node_affinity, label)
}
