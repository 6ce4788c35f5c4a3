//! Groups nodes that no pod's constraints can distinguish, so that each group is checked once.
//!
//! Pods test only a few labels, so thousands of nodes and offerings fall into a few profiles.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use typed_index_collections::TiSlice;

use super::locations::SelectedLabels;
use crate::index::{LocationId, ProfileId, ProfileSet};
use crate::later_labels::{LabelList, LaterLabels, is_starting, lifecycle_label};
use crate::{
    Effect, Input, Labels, Node, NodeTerm, Operator, Pod, Requirement, Taint, Toleration, keys,
};

/// The name of a node that does not exist yet. No selector can spell it.
pub(super) const UNNAMED: &str = "(new)";

/// Nodes with the same taints and the same values for every label that some pod tests.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct NodeProfile<'a> {
    pub(crate) labels: Vec<(&'a str, Cow<'a, str>)>,
    /// Further labels that its nodes are expected to get, which count only for DaemonSets.
    pub(crate) later_labels: LabelList<'a>,
    pub(crate) taints: &'a [Taint],
    /// The location of a profile of new nodes; `None` for a profile of existing ones.
    pub(crate) location: Option<LocationId>,
}

impl<'a> NodeProfile<'a> {
    pub(super) fn of_node(
        input: &Input,
        node: &'a Node,
        selected_labels: &SelectedLabels<'a>,
        later_labels: &LaterLabels<'a>,
    ) -> Self {
        let value = |key: &str| {
            let label = node
                .labels
                .get(key)
                .or_else(|| node.labels.get(keys::canonical(key)));
            match key {
                keys::NODE_NAME => Some(node.name.as_str()),
                keys::HOSTNAME => Some(label.unwrap_or(&node.name).as_str()),
                _ => label
                    .map(String::as_str)
                    .or_else(|| lifecycle_label(key).filter(|_| is_starting(input, node))),
            }
        };
        let labels = selected_labels
            .keys()
            .filter_map(|key| Some((*key, Cow::from(value(key)?))));
        Self {
            labels: labels.collect(),
            later_labels: later_labels.of_node(node),
            taints: &node.taints,
            location: None,
        }
    }

    /// This profile once its nodes have their later labels.
    fn later(&self) -> Self {
        let mut later = self.clone();
        // A label that the nodes have from the start comes first, and so wins.
        later.labels.extend(
            self.later_labels
                .iter()
                .map(|(key, value)| (*key, Cow::from(*value))),
        );
        later
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .iter()
            .find(|label| label.0 == key)
            .map(|label| label.1.as_ref())
    }

    pub(crate) fn meets(&self, requirement: &Requirement) -> bool {
        requirement.allows(self.label(&requirement.key))
    }

    pub(crate) fn matches(&self, term: &NodeTerm) -> bool {
        term.0.iter().all(|requirement| self.meets(requirement))
    }

    pub(crate) fn matches_any(&self, terms: &[NodeTerm]) -> bool {
        terms.is_empty() || terms.iter().any(|term| self.matches(term))
    }

    /// Whether the pod's node selector and required node affinity hold.
    pub(crate) fn is_selected_by(&self, pod: &Pod) -> bool {
        pod.node_selector
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
            && self.matches_any(&pod.node_affinity)
    }

    pub(crate) fn reaches_volumes_of(&self, pod: &Pod) -> bool {
        pod.volume_affinity
            .iter()
            .all(|terms| self.matches_any(terms))
    }

    fn untolerated(&self, pod: &Pod) -> impl Iterator<Item = &Taint> {
        self.taints
            .iter()
            .filter(|taint| !pod.tolerations.iter().any(|t| t.tolerates(taint)))
    }

    /// A `NoSchedule` or `NoExecute` taint that the pod does not tolerate.
    pub(crate) fn untolerated_taint(&self, pod: &Pod) -> Option<&Taint> {
        self.untolerated(pod)
            .find(|taint| taint.effect != Effect::PreferNoSchedule)
    }

    pub(crate) fn has_prefer_no_schedule(&self) -> bool {
        let mut taints = self.taints.iter();
        taints.any(|taint| taint.effect == Effect::PreferNoSchedule)
    }

    /// How many `PreferNoSchedule` taints the pod does not tolerate.
    pub(crate) fn prefer_no_schedule_taints(&self, pod: &Pod) -> usize {
        self.untolerated(pod)
            .filter(|taint| taint.effect == Effect::PreferNoSchedule)
            .count()
    }
}

/// The labels that decide where any of the input's pods may go.
pub(super) fn selected_labels(input: &Input) -> SelectedLabels<'_> {
    let mut selected_labels = SelectedLabels::new();
    let mut topology_keys: Vec<&str> = Vec::new();
    let daemons = input.daemon_sets.iter().map(|daemons| &daemons.pod);
    for pod in input.pods.iter().map(|group| &group.pod).chain(daemons) {
        for (key, value) in &pod.node_selector {
            selected_labels.entry(key).or_default().insert(value);
        }
        let preferred = pod.preferred_nodes.iter().map(|preferred| &preferred.term);
        let terms = pod
            .node_affinity
            .iter()
            .chain(pod.volume_affinity.iter().flatten())
            .chain(preferred);
        for requirement in terms.flat_map(|term| &term.0) {
            let values = selected_labels.entry(&requirement.key).or_default();
            if requirement.operator == Operator::In {
                values.extend(requirement.values.iter().map(String::as_str));
            }
        }
        let preferred = pod
            .preferred_affinity
            .iter()
            .chain(&pod.preferred_anti_affinity);
        let terms = pod
            .affinity
            .iter()
            .chain(&pod.anti_affinity)
            .chain(preferred.map(|p| &p.term));
        topology_keys.extend(terms.map(|term| term.topology_key.as_str()));
        topology_keys.extend(pod.spread.iter().map(|spread| spread.topology_key.as_str()));
        topology_keys.extend(pod.spread_by_default.then_some(keys::ZONE));
    }
    let running = input.nodes.iter().flat_map(|node| &node.pods);
    topology_keys.extend(
        running
            .flat_map(|group| &group.pod.anti_affinity)
            .map(|term| term.topology_key.as_str()),
    );
    topology_keys.dedup();
    // Every node is its own hostname domain, which needs no label.
    for key in topology_keys
        .into_iter()
        .filter(|key| *key != keys::HOSTNAME)
    {
        selected_labels.entry(key).or_default();
    }
    selected_labels
}

/// Finds the profiles whose labels and taints allow a pod. Many pods have the same selectors and
/// tolerations, so the answers are cached.
pub(super) struct ProfileFilter<'s, 'a> {
    pub(super) profiles: &'s TiSlice<ProfileId, NodeProfile<'a>>,
    /// Whether any profile has a `PreferNoSchedule` taint.
    pub(super) any_prefer_no_schedule: bool,
    selected: FxHashMap<(&'a Labels, &'a [NodeTerm]), ProfileSet>,
    tolerated: FxHashMap<&'a [Toleration], ProfileSet>,
}

impl<'s, 'a> ProfileFilter<'s, 'a> {
    pub(super) fn new(profiles: &'s TiSlice<ProfileId, NodeProfile<'a>>) -> Self {
        Self {
            profiles,
            any_prefer_no_schedule: profiles.iter().any(NodeProfile::has_prefer_no_schedule),
            selected: FxHashMap::default(),
            tolerated: FxHashMap::default(),
        }
    }

    pub(super) fn matching(&self, test: impl Fn(&NodeProfile<'a>) -> bool) -> ProfileSet {
        ProfileSet::from_fn(self.profiles.len(), |profile| test(&self.profiles[profile]))
    }

    pub(super) fn selected(&mut self, pod: &'a Pod) -> &ProfileSet {
        let profiles = self.profiles;
        let entry = self
            .selected
            .entry((&pod.node_selector, &pod.node_affinity));
        entry.or_insert_with(|| {
            ProfileSet::from_fn(profiles.len(), |profile| {
                profiles[profile].is_selected_by(pod)
            })
        })
    }

    pub(super) fn tolerated(&mut self, pod: &'a Pod) -> &ProfileSet {
        let profiles = self.profiles;
        let entry = self.tolerated.entry(&pod.tolerations);
        entry.or_insert_with(|| {
            ProfileSet::from_fn(profiles.len(), |profile| {
                profiles[profile].untolerated_taint(pod).is_none()
            })
        })
    }

    /// The profiles that a DaemonSet runs on, from the start or once they have their later labels.
    pub(super) fn running(&mut self, daemon: &'a Pod) -> ProfileSet {
        let mut profiles = self.admitted(daemon);
        for (id, profile) in self.profiles.iter_enumerated() {
            if !profile.later_labels.is_empty()
                && profile.untolerated_taint(daemon).is_none()
                && profile.later().is_selected_by(daemon)
            {
                profiles.insert(id);
            }
        }
        profiles
    }

    /// The profiles whose labels and taints let the pod in.
    pub(super) fn admitted(&mut self, pod: &'a Pod) -> ProfileSet {
        let mut profiles = self.selected(pod).clone();
        profiles.intersect(self.tolerated(pod));
        if !pod.volume_affinity.is_empty() {
            profiles.retain(|profile| self.profiles[profile].reaches_volumes_of(pod));
        }
        profiles
    }
}
