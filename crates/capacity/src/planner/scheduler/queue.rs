//! What the simulation keeps of one group of pods.

use smallvec::SmallVec;

use crate::Pod;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::{Company, Kind, Model, Presence};
use crate::vector::{BYTES, CORES};

/// What scoring assumes of a pod that requests no CPU, or no memory.
const ASSUMED: [f64; 2] = [100.0, 200.0 * 1024.0 * 1024.0];

pub(super) struct Queue<'m> {
    pub(super) pod: &'m Pod,
    /// With its required rules only.
    pub(super) kind: &'m Kind,
    /// Its CPU and memory, as scoring sees them.
    pub(super) assumed: [f64; 2],
    /// The marks that can keep it off a node, and out of a wide domain.
    pub(super) node_rules: Marks,
    pub(super) wide_rules: Marks,
    pub(super) node_company: SmallVec<[Company; 1]>,
    pub(super) wide_company: SmallVec<[Company; 1]>,
    /// Whether each of its pods changes the wide domains that let the next one in.
    pub(super) shifts: bool,
    pub(super) has_preferences: bool,
    /// Whether kube-scheduler gives it spread constraints, since it has none.
    pub(super) spreads_by_default: bool,
    /// What a bound pod leaves behind: its spread constraints bind no other pod.
    pub(super) leaves: Presence,
}

impl<'m> Queue<'m> {
    pub(super) fn new(model: &'m Model<'m>, group: usize) -> Self {
        let kind = model.strict(group);
        let is_spread = |mark: &Mark| model.counters[mark.counter].is_spread();
        let mut leaves = Presence::default();
        for counter in &model.groups[group].counting {
            leaves.put(&model.counters, Mark::count(*counter));
        }
        for mark in kind.marks.iter().filter(|mark| !is_spread(mark)) {
            leaves.put(&model.counters, Mark::limit(mark.counter, mark.limit));
        }
        let binds = |mark: &Mark| mark.limit != NO_LIMIT || !is_spread(mark);
        let wide_rules: Marks = kind.marks.wide.iter().filter(binds).collect();
        let (node_company, wide_company): (_, SmallVec<[Company; 1]>) = kind
            .company
            .iter()
            .copied()
            .partition(|company| model.counters[company.counter].per_node);
        let asked = |at: usize| {
            if kind.need[at] > 0.0 {
                kind.need[at]
            } else {
                ASSUMED[at]
            }
        };
        let shifts = wide_rules.iter().any(|mark| mark.count > 0);
        let (pod, mut rules) = (
            &model.input.pods[group].pod,
            model.groups[group].rules.iter(),
        );
        Self {
            pod,
            has_preferences: !pod.preferred_nodes.is_empty()
                || rules.any(|rule| model.counters[rule.counter].soft),
            spreads_by_default: pod.spread_by_default && pod.spread.is_empty(),
            kind,
            assumed: [CORES, BYTES].map(asked),
            node_rules: kind.marks.node.iter().filter(binds).collect(),
            shifts,
            wide_rules,
            node_company,
            wide_company,
            leaves,
        }
    }
}
