//! Each group of waiting pods, with fewer and fewer of its preferences.

use std::ops::Range;

use super::counters::{Counting, Presence, Role, Rule, Rules};
use super::rules::Counters;
use super::sites::Admission;
use crate::Pod;
use crate::bits::BitSet;
use crate::vector::{BYTES, CORES, Vector};

/// Further preferences of a pod, the lightest ones, are not tried.
const MOST_PREFERENCES: usize = 8;

/// A pod must be where this counter counts another pod.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Company {
    pub(crate) counter: usize,
    /// Whether the counter counts the pod too, so that the first one may go anywhere.
    pub(crate) own: bool,
}

/// The pods of one group, with some of their preferences taken as rules.
pub(crate) struct Kind {
    pub(crate) group: usize,
    pub(crate) need: Vector,
    pub(crate) sites: BitSet,
    pub(crate) marks: Presence,
    pub(crate) company: Vec<Company>,
}

impl Kind {
    /// One figure for how large a pod is. A core costs about as much as 8 GiB.
    pub(crate) fn size(&self) -> f64 {
        self.need[CORES] + self.need[BYTES] / 8e6
    }

    /// Whether its pods need no company, and count in no wide domain.
    pub(crate) fn is_loose(&self) -> bool {
        self.company.is_empty() && self.marks.wide.is_empty()
    }
}

/// A group of waiting pods.
pub(crate) struct Group {
    /// Its kinds, from the one with all preferences to the one with none.
    pub(crate) kinds: Range<usize>,
    pub(crate) rules: Rules,
    /// The counters that count its pods.
    pub(crate) counting: Counting,
}

impl Group {
    /// The kind with only what is required.
    pub(crate) fn strict(&self) -> usize {
        self.kinds.end - 1
    }
}

enum Wish {
    Sites(BitSet),
    Rule(Rule),
}

/// Adds the kinds of one group, the most demanding first.
pub(super) fn add_ladder<'a>(
    kinds: &mut Vec<Kind>,
    (index, group): (usize, &Group),
    (pod, need): (&'a Pod, Vector),
    counters: &Counters<'a>,
    admission: &mut Admission<'_, 'a>,
) {
    let admitted = admission.admitted(pod);
    let is_soft = |counter: usize| counters.counters[counter].soft;
    let kind = |wishes: &[(i32, Wish)], counting: &[usize]| {
        let mut sites = admitted.clone();
        let mut rules: Rules = group
            .rules
            .iter()
            .copied()
            .filter(|rule| !is_soft(rule.counter))
            .collect();
        for (_, wish) in wishes {
            match wish {
                Wish::Sites(preferred) => sites.intersect(preferred),
                Wish::Rule(rule) => rules.push(*rule),
            }
        }
        // Pods that have given up a preference are not held to it by their own kind either.
        let follows =
            |rules: &[Rule], counter: usize| rules.iter().any(|rule| rule.counter == counter);
        let heeded =
            |counter: &usize| follows(&rules, *counter) || !follows(&group.rules, *counter);
        let counting: Counting = counting.iter().copied().filter(heeded).collect();
        let mut company = Vec::new();
        for rule in &rules {
            let counter = counters.counters[rule.counter];
            if counter.role == Role::Affinity {
                company.push(Company {
                    counter: rule.counter,
                    own: counting.contains(&rule.counter),
                });
            }
            if counter.role != Role::AntiAffinity && !counter.per_node {
                sites.retain(|site| counters.views[counter.view].domain[site].is_some());
            }
        }
        Kind {
            group: index,
            need,
            sites,
            marks: counters.presence(&counting, rules.iter()),
            company,
        }
    };

    let wishes = wishes(pod, group, &admitted, counters, admission);
    // Without the lightest, or without the heaviest where those are what cannot be had.
    let count = wishes.len();
    let mut choices: Vec<_> = (1..=count)
        .rev()
        .map(|end| 0..end)
        .chain((1..count).map(|start| start..count))
        .collect();
    choices.sort_by_key(|choice| {
        -wishes[choice.clone()]
            .iter()
            .map(|wish| i64::from(wish.0))
            .sum::<i64>()
    });
    let wishful = choices
        .into_iter()
        .map(|choice| kind(&wishes[choice], &group.counting));
    kinds.extend(wishful.filter(|kind| !kind.sites.is_empty()));
    // The last kind does not yield to other pods' preferences either.
    let strictly_counting: Counting = group
        .counting
        .iter()
        .copied()
        .filter(|c| !is_soft(*c))
        .collect();
    if strictly_counting.len() < group.counting.len() {
        kinds.push(kind(&[], &group.counting));
    }
    kinds.push(kind(&[], &strictly_counting));
}

/// The pod's preferences with their weights, the heaviest first.
fn wishes<'a>(
    pod: &'a Pod,
    group: &Group,
    admitted: &BitSet,
    counters: &Counters<'a>,
    admission: &Admission<'_, 'a>,
) -> Vec<(i32, Wish)> {
    let preferred = pod
        .preferred_nodes
        .iter()
        .map(|p| (p.weight, admission.matching(|site| site.matches(&p.term))));
    // kube-scheduler weighs taints half as much again as node affinity.
    let untainted = admission.discourages.then(|| {
        (
            150,
            admission.matching(|site| site.discouragements(pod) == 0),
        )
    });
    let of_sites = preferred
        .chain(untainted)
        .filter_map(|(weight, mut sites)| {
            sites.intersect(admitted);
            (!sites.is_empty() && sites != *admitted).then_some((weight, Wish::Sites(sites)))
        });
    let soft_rules = group
        .rules
        .iter()
        .filter(|rule| counters.counters[rule.counter].soft);
    let mut wishes: Vec<_> = of_sites
        .chain(soft_rules.map(|rule| (rule.weight, Wish::Rule(*rule))))
        .collect();
    wishes.sort_by_key(|wish| std::cmp::Reverse(wish.0));
    wishes.truncate(MOST_PREFERENCES);
    wishes
}
