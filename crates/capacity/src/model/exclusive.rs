//! Anti-affinity against every other value of a label, for workloads or tenants that share no node.
//!
//! With a counter for each term, `app NotIn [mine]` on N workloads would put N tallies on every pod.
//! Instead the values get numbers, and each binary digit gets two counters: one for the pods whose
//! number has a zero there, and one for a one. Two numbers differ if and only if some digit does, so
//! a pod keeps all others away by limiting the counters of the digits that it does not have.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Input, Operator, Pod, PodTerm, Requirement, Selector};

/// With fewer values than this, a counter for each term is as fast.
const FEWEST_VALUES: usize = 8;

/// A family of terms and one value of its label. Pods of two classes of one family share no node.
pub(crate) type ExclusiveClass = (usize, usize);

/// All that the terms of one family have in common, which is everything but the excluded value.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Family<'a> {
    pub(super) topology_key: &'a str,
    pub(super) namespaces: &'a [String],
    pub(super) namespace_selector: Option<&'a Selector>,
    /// The label that tells the classes apart.
    pub(super) key: &'a str,
    /// The other requirements of the selector.
    pub(super) requirements: Vec<&'a Requirement>,
}

impl<'a> Family<'a> {
    /// The family of a term and the value that it spares, if its selector has a `NotIn` with one value.
    fn of(term: &'a PodTerm, owner: &'a Pod) -> Option<(Self, &'a str)> {
        let all = &term.selector.0;
        let spared = all
            .iter()
            .rfind(|r| r.operator == Operator::NotIn && r.values.len() == 1)?;
        let family = Self {
            topology_key: &term.topology_key,
            namespaces: term.namespaces_for(owner),
            namespace_selector: term.namespace_selector.as_ref(),
            key: &spared.key,
            requirements: all.iter().filter(|r| !std::ptr::eq(*r, spared)).collect(),
        };
        Some((family, &spared.values[0]))
    }
}

/// The families of the input's required anti-affinity terms that have many values.
#[derive(Default)]
pub(super) struct Families<'a> {
    /// Each family with the numbers of its values. They start at one; zero stands for any other value.
    pub(super) all: Vec<(Family<'a>, FxHashMap<&'a str, usize>)>,
    positions: FxHashMap<Family<'a>, usize>,
}

impl<'a> Families<'a> {
    pub(super) fn of(input: &'a Input) -> Self {
        let running = input.nodes.iter().flat_map(|node| &node.pods);
        let pods = input.pods.iter().chain(running).map(|group| &group.pod);
        let (mut families, mut seen) = (Self::default(), FxHashSet::default());
        for pod in pods.filter(|pod| !pod.anti_affinity.is_empty() && seen.insert(Arc::as_ptr(pod)))
        {
            for (family, value) in pod
                .anti_affinity
                .iter()
                .filter_map(|term| Family::of(term, pod))
            {
                let at = *families
                    .positions
                    .entry(family)
                    .or_insert_with_key(|family| {
                        families.all.push((family.clone(), FxHashMap::default()));
                        families.all.len() - 1
                    });
                let numbers = &mut families.all[at].1;
                let next = numbers.len() + 1;
                numbers.entry(value).or_insert(next);
            }
        }
        families
            .all
            .retain(|(_, numbers)| numbers.len() >= FEWEST_VALUES);
        families.positions = families
            .all
            .iter()
            .map(|(family, _)| family.clone())
            .zip(0..)
            .collect();
        families
    }

    /// The class that a term spares, if the term belongs to one of these families.
    pub(super) fn spared_by(&self, term: &'a PodTerm, owner: &'a Pod) -> Option<ExclusiveClass> {
        if self.all.is_empty() {
            return None;
        }
        let (family, value) = Family::of(term, owner)?;
        let at = *self.positions.get(&family)?;
        Some((at, *self.all[at].1.get(value)?))
    }

    /// How many binary digits the numbers of a family have.
    pub(super) fn digits(&self, family: usize) -> u32 {
        self.all[family].1.len().ilog2() + 1
    }
}
