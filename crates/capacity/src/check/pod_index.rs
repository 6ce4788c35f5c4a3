//! Finds the pods that a selector may match, so that a check does not read every pod of a cluster.

use rustc_hash::FxHashMap;

use super::final_node::{FinalNode, PodsOnNode};
use crate::{Operator, Selector};

/// Some pods, and the node that they are on.
pub(super) type Placed<'n, 'a> = (&'n FinalNode<'a>, &'n PodsOnNode<'a>);

/// Pods by label.
#[derive(Default)]
pub(super) struct PodIndex<'n, 'a> {
    pub(super) all: Vec<Placed<'n, 'a>>,
    by_label: FxHashMap<&'a str, FxHashMap<&'a str, Vec<Placed<'n, 'a>>>>,
}

impl<'n, 'a> PodIndex<'n, 'a> {
    pub(super) fn add(&mut self, placed: Placed<'n, 'a>) {
        self.all.push(placed);
        for (key, value) in &placed.1.pod.labels {
            self.by_label
                .entry(key)
                .or_default()
                .entry(value)
                .or_default()
                .push(placed);
        }
    }

    /// Every pod that the selector matches, among as few others as one label leaves.
    pub(super) fn candidates<'s>(&'s self, selector: &'s Selector) -> &'s [Placed<'n, 'a>] {
        self.lists(selector)
            .min_by_key(|list| list.len())
            .unwrap_or(&self.all)
    }

    /// Every pod that the selector matches, among others. Later calls return the same list, with the
    /// pods that were added since at its end.
    pub(super) fn candidates_by_first_label<'s>(
        &'s self,
        selector: &'s Selector,
    ) -> &'s [Placed<'n, 'a>] {
        self.lists(selector).next().unwrap_or(&self.all)
    }

    /// For each label that the selector requires, the pods that have it.
    fn lists<'s>(&'s self, selector: &'s Selector) -> impl Iterator<Item = &'s [Placed<'n, 'a>]> {
        let exact = selector
            .0
            .iter()
            .filter(|r| r.operator == Operator::In && r.values.len() == 1);
        exact.map(|r| {
            let list = self
                .by_label
                .get(r.key.as_str())
                .and_then(|by_value| by_value.get(r.values[0].as_str()));
            list.map_or(&[][..], Vec::as_slice)
        })
    }
}

impl<'n, 'a> FromIterator<Placed<'n, 'a>> for PodIndex<'n, 'a> {
    fn from_iter<I: IntoIterator<Item = Placed<'n, 'a>>>(pods: I) -> Self {
        let mut index = Self::default();
        pods.into_iter().for_each(|placed| index.add(placed));
        index
    }
}
