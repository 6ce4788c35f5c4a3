//! Nodes as pods tell them apart.
//!
//! Pods test only a few labels, so thousands of nodes and offerings fall into a few sites, and a
//! selector is evaluated once for each site.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::locations::Mentions;
use crate::bits::BitSet;
use crate::{
    Effect, Input, Labels, Node, NodeTerm, Operator, Pod, Requirement, Taint, Toleration, keys,
};

/// The name of a node that does not exist yet. No selector can spell it.
pub(super) const UNNAMED: &str = "(new)";

/// Nodes with the same taints and the same values for every label that some pod tests.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Site<'a> {
    pub(crate) labels: Vec<(&'a str, Cow<'a, str>)>,
    pub(crate) taints: &'a [Taint],
    /// For new nodes, their location.
    pub(crate) location: Option<usize>,
}

impl<'a> Site<'a> {
    pub(super) fn of_node(node: &'a Node, mentions: &Mentions<'a>) -> Self {
        let value = |key: &str| {
            let label = node
                .labels
                .get(key)
                .or_else(|| node.labels.get(keys::canonical(key)));
            match key {
                keys::NODE_NAME => Some(&node.name),
                keys::HOSTNAME => label.or(Some(&node.name)),
                _ => label,
            }
        };
        let labels = mentions
            .keys()
            .filter_map(|key| Some((*key, Cow::from(value(key)?))));
        Self {
            labels: labels.collect(),
            taints: &node.taints,
            location: None,
        }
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

    /// A taint that keeps the pod off.
    pub(crate) fn barring_taint(&self, pod: &Pod) -> Option<&Taint> {
        self.untolerated(pod)
            .find(|taint| taint.effect != Effect::PreferNoSchedule)
    }

    pub(crate) fn is_discouraging(&self) -> bool {
        let mut taints = self.taints.iter();
        taints.any(|taint| taint.effect == Effect::PreferNoSchedule)
    }

    /// How many taints ask the pod to go elsewhere.
    pub(crate) fn discouragements(&self, pod: &Pod) -> usize {
        self.untolerated(pod)
            .filter(|taint| taint.effect == Effect::PreferNoSchedule)
            .count()
    }
}

/// The labels that decide where any of the input's pods may go.
pub(super) fn mentions(input: &Input) -> Mentions<'_> {
    let mut mentions = Mentions::new();
    let mut topology_keys: Vec<&str> = Vec::new();
    let daemons = input.daemon_sets.iter().map(|daemons| &daemons.pod);
    for pod in input.pods.iter().map(|group| &group.pod).chain(daemons) {
        for (key, value) in &pod.node_selector {
            mentions.entry(key).or_default().insert(value);
        }
        let preferred = pod.preferred_nodes.iter().map(|preferred| &preferred.term);
        let terms = pod
            .node_affinity
            .iter()
            .chain(pod.volume_affinity.iter().flatten())
            .chain(preferred);
        for requirement in terms.flat_map(|term| &term.0) {
            let values = mentions.entry(&requirement.key).or_default();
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
        mentions.entry(key).or_default();
    }
    mentions
}

/// Which sites suit a pod. Many pods share their selectors and tolerations, so answers are kept.
pub(super) struct Admission<'s, 'a> {
    pub(super) sites: &'s [Site<'a>],
    /// Whether any site has a `PreferNoSchedule` taint.
    pub(super) discourages: bool,
    selected: FxHashMap<(&'a Labels, &'a [NodeTerm]), BitSet>,
    tolerated: FxHashMap<&'a [Toleration], BitSet>,
}

impl<'s, 'a> Admission<'s, 'a> {
    pub(super) fn new(sites: &'s [Site<'a>]) -> Self {
        Self {
            sites,
            discourages: sites.iter().any(Site::is_discouraging),
            selected: FxHashMap::default(),
            tolerated: FxHashMap::default(),
        }
    }

    pub(super) fn matching(&self, test: impl Fn(&Site<'a>) -> bool) -> BitSet {
        BitSet::from_fn(self.sites.len(), |site| test(&self.sites[site]))
    }

    pub(super) fn selected(&mut self, pod: &'a Pod) -> &BitSet {
        let sites = self.sites;
        let entry = self
            .selected
            .entry((&pod.node_selector, &pod.node_affinity));
        entry
            .or_insert_with(|| BitSet::from_fn(sites.len(), |site| sites[site].is_selected_by(pod)))
    }

    pub(super) fn tolerated(&mut self, pod: &'a Pod) -> &BitSet {
        let sites = self.sites;
        let entry = self.tolerated.entry(&pod.tolerations);
        entry.or_insert_with(|| {
            BitSet::from_fn(sites.len(), |site| sites[site].barring_taint(pod).is_none())
        })
    }

    /// The sites whose labels and taints let the pod in.
    pub(super) fn admitted(&mut self, pod: &'a Pod) -> BitSet {
        let mut sites = self.selected(pod).clone();
        sites.intersect(self.tolerated(pod));
        if !pod.volume_affinity.is_empty() {
            sites.retain(|site| self.sites[site].reaches_volumes_of(pod));
        }
        sites
    }
}
