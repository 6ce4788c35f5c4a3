//! kube-scheduler's default scoring plugins, all but image locality.

use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

use super::cluster::{SimulatedCluster, SimulatedNode, WIDEST_WINDOW};
use super::pending::PendingGroup;
use super::siblings::{Placed, Siblings};
use crate::index::{NodeId, ProfileId};
use crate::model::{Constraint, ConstraintKind, Model, NodeProfile};
use crate::vector::{MEMORY_BYTES, MILLICORES};
use crate::{Scoring, keys};

/// The low bits of a score: random ones that break ties, and below them the node's position in the
/// window.
const TIE_BITS: u32 = 16;
const POSITION: i32 = 0xff;

/// A node that has room for the next pod.
#[derive(Clone, Copy)]
pub(super) struct ScoredNode {
    pub(super) node: usize,
    pub(super) profile: ProfileId,
    zone: usize,
    /// The part of its score that does not depend on the other nodes.
    score: i32,
    /// The siblings of the arriving pod on it.
    siblings: f32,
}

/// Scores the feasible nodes for the pods of one batch after another.
pub(super) struct Scorer<'m> {
    model: &'m Model<'m>,
    strategy: Scoring,
    /// The number of each profile's zone.
    zones: TiVec<ProfileId, usize>,
    any_prefer_no_schedule: bool,
    /// The most points that chance adds to a score.
    most_error: u32,
    /// By the number of domains: how much one pod weighs in a spread.
    weights: Vec<f32>,
    siblings: Siblings,
    /// The arriving group's siblings, by node and by zone.
    on_node: TiVec<NodeId, u32>,
    in_zone: Vec<f32>,
    /// For each feasible node: the raw value of one plugin, and the sum of all plugins' scores.
    raw: Vec<f32>,
    sums: Vec<i32>,
}

impl<'m> Scorer<'m> {
    pub(super) fn new(model: &'m Model<'m>) -> Self {
        let mut known = FxHashMap::default();
        let zones = model.profiles.iter().map(|profile| {
            let next = known.len();
            *known.entry(profile.label(keys::ZONE)).or_insert(next)
        });
        Self {
            model,
            strategy: model.input.options.scoring,
            zones: zones.collect(),
            any_prefer_no_schedule: model
                .profiles
                .iter()
                .any(NodeProfile::has_prefer_no_schedule),
            most_error: 0,
            weights: (0..=WIDEST_WINDOW)
                .map(|domains| (domains as f32 + 2.0).ln())
                .collect(),
            siblings: Siblings::new(model),
            on_node: TiVec::new(),
            in_zone: vec![0.0; known.len()],
            raw: Vec::new(),
            sums: Vec::new(),
        }
    }

    /// Starts a run on this many nodes.
    pub(super) fn reset(&mut self, nodes: usize, has_inexact_scores: bool) {
        self.most_error = if has_inexact_scores { 3 } else { 0 };
        self.siblings.reset();
        self.on_node.resize(nodes, 0);
    }

    /// Starts on a batch of one group's pods.
    pub(super) fn begin(&mut self, pending: &PendingGroup<'_>) {
        self.in_zone.fill(0.0);
        for placed in self.siblings.of(pending.variant.group) {
            self.on_node[placed.node] += placed.count;
            self.in_zone[self.zones[placed.profile]] += placed.count as f32;
        }
    }

    pub(super) fn bound(&mut self, pending: &PendingGroup<'_>, node: &SimulatedNode) {
        let placed = Placed {
            node: node.draft_node,
            profile: node.profile,
            count: 1,
        };
        if self.siblings.add(pending.variant.group, placed) {
            self.on_node[placed.node] += 1;
            self.in_zone[self.zones[placed.profile]] += 1.0;
        }
    }

    pub(super) fn end(&mut self, pending: &PendingGroup<'_>) {
        for placed in self.siblings.of(pending.variant.group) {
            self.on_node[placed.node] = 0;
        }
    }

    /// Scores a node for least or most allocation, and for balanced allocation.
    pub(super) fn scored(
        &self,
        pending: &PendingGroup<'_>,
        (index, node): (usize, &SimulatedNode),
        tie_seed: u32,
    ) -> ScoredNode {
        let need = &pending.variant.need;
        let allocation = |at: usize| {
            let unused =
                (node.free_for_scoring[at] - pending.assumed[at]).max(0.0) * node.percent[at];
            match self.strategy {
                Scoring::LeastAllocated => unused as i32,
                Scoring::MostAllocated => (100.0 - unused) as i32,
            }
        };
        let left = |at: usize| (node.free[at] - need[at]) * node.percent[at];
        let balance = match need[MILLICORES] > 0.0 || need[MEMORY_BYTES] > 0.0 {
            true => (100.0 - (left(MILLICORES) - left(MEMORY_BYTES)).abs() / 2.0) as i32,
            false => 0,
        };
        let siblings = self.on_node[node.draft_node];
        let tie = ((usize::from(node.draft_node) as u32 + (siblings << 20)) ^ tie_seed)
            .wrapping_mul(0x9e37_79b1)
            >> (32 - TIE_BITS);
        let error = ((tie * (self.most_error + 1)) >> TIE_BITS) as i32;
        let points = (allocation(MILLICORES) + allocation(MEMORY_BYTES)) / 2 + balance + error;
        ScoredNode {
            node: index,
            profile: node.profile,
            zone: self.zones[node.profile],
            score: points << TIE_BITS | tie as i32 & !POSITION,
            siblings: siblings as f32,
        }
    }

    /// The position of the node that the next pod goes to.
    pub(super) fn best(
        &mut self,
        pending: &PendingGroup<'_>,
        cluster: &SimulatedCluster<'_>,
        feasible: &[ScoredNode],
    ) -> Option<usize> {
        if feasible.len() < 2 {
            return feasible.first().map(|_| 0);
        }
        self.sums.clear();
        self.sums.extend(
            feasible
                .iter()
                .zip(0..POSITION)
                .map(|(node, at)| node.score | at),
        );
        if pending.has_preferences || self.any_prefer_no_schedule {
            self.add_node_preferences(pending, feasible);
            self.add_pod_preferences(pending, cluster, feasible);
        }
        if !self.siblings.of(pending.variant.group).is_empty() {
            let (per_node, per_zone) = self.spread_weights(feasible);
            // The default skews are 3 for nodes and 5 for zones, and each adds one less.
            let spread_score = |node: &ScoredNode| {
                node.siblings * per_node + self.in_zone[node.zone] * per_zone + 6.0
            };
            self.raw
                .extend(feasible.iter().map(spread_score).map(rounded));
            self.add(2, emptier);
        }
        self.sums
            .iter()
            .copied()
            .max()
            .map(|highest| (highest & POSITION) as usize)
    }

    /// Scores `PreferNoSchedule` taints and preferred node affinity.
    fn add_node_preferences(&mut self, pending: &PendingGroup<'_>, feasible: &[ScoredNode]) {
        let (model, pod) = (self.model, pending.pod);
        let profiles = || feasible.iter().map(|node| &model.profiles[node.profile]);
        if self.any_prefer_no_schedule {
            self.raw
                .extend(profiles().map(|profile| profile.prefer_no_schedule_taints(pod) as f32));
            self.add(3, |raw, _, most| 1.0 - raw / most);
        }
        if !pod.preferred_nodes.is_empty() {
            let preference = |profile: &NodeProfile<'_>| {
                let met = pod
                    .preferred_nodes
                    .iter()
                    .filter(|p| profile.matches(&p.term));
                met.map(|preferred| preferred.weight as f32).sum::<f32>()
            };
            self.raw.extend(profiles().map(preference));
            self.add(2, |raw, _, most| raw / most);
        }
    }

    /// Preferred pod affinity and anti-affinity, and spreads that are not required.
    fn add_pod_preferences(
        &mut self,
        pending: &PendingGroup<'_>,
        cluster: &SimulatedCluster<'_>,
        feasible: &[ScoredNode],
    ) {
        let (model, pod) = (self.model, pending.pod);
        let soft = || {
            let constraints = model.groups[pending.variant.group].constraints.iter();
            constraints.filter(|constraint| model.counters[constraint.counter].soft)
        };
        let near = |constraint: &Constraint, node: &ScoredNode| {
            let around = cluster.topology.around(
                constraint.counter,
                node.profile,
                &cluster.tallies[node.node],
            );
            around.map_or(0.0, |tally| tally.count as f32)
        };
        if !pod.preferred_affinity.is_empty() || !pod.preferred_anti_affinity.is_empty() {
            let affinity_score = |node: &ScoredNode| {
                let terms =
                    soft().map(|constraint| match model.counters[constraint.counter].kind {
                        ConstraintKind::Affinity => {
                            constraint.weight as f32 * near(constraint, node)
                        }
                        ConstraintKind::AntiAffinity => {
                            -constraint.weight as f32 * near(constraint, node)
                        }
                        ConstraintKind::Spread { .. } | ConstraintKind::Port(_) => 0.0,
                    });
                terms.sum::<f32>()
            };
            self.raw.extend(feasible.iter().map(affinity_score));
            self.add(2, |raw, least, most| (raw - least) / (most - least));
        }
        if pod.spread.iter().any(|spread| !spread.required) {
            let (per_node, per_zone) = self.spread_weights(feasible);
            let spread_score = |node: &ScoredNode| {
                let spreads =
                    soft().filter(|constraint| model.counters[constraint.counter].is_spread());
                let terms = spreads.map(|constraint| {
                    let weight = if model.counters[constraint.counter].per_node {
                        per_node
                    } else {
                        per_zone
                    };
                    near(constraint, node) * weight + (constraint.skew - 1) as f32
                });
                rounded(terms.sum())
            };
            self.raw.extend(feasible.iter().map(spread_score));
            self.add(2, emptier);
        }
    }

    /// The weight of one pod on the same node, and in the same zone.
    fn spread_weights(&self, feasible: &[ScoredNode]) -> (f32, f32) {
        let zones = feasible
            .iter()
            .fold(0_u64, |zones, node| zones | 1 << (node.zone % 64));
        (
            self.weights[feasible.len().min(WIDEST_WINDOW)],
            self.weights[zones.count_ones() as usize],
        )
    }

    /// Adds one plugin's raw values, which `scale` relates to the least and the greatest of them.
    fn add(&mut self, weight: i32, scale: impl Fn(f32, f32, f32) -> f32) {
        let (least, most) = self
            .raw
            .iter()
            .fold((f32::MAX, f32::MIN), |(least, most), raw| {
                (
                    if *raw < least { *raw } else { least },
                    if *raw > most { *raw } else { most },
                )
            });
        if most > least {
            for (sum, raw) in self.sums.iter_mut().zip(&self.raw) {
                *sum += (weight * (100.0 * scale(*raw, least, most) + 1e-3) as i32) << TIE_BITS;
            }
        }
        self.raw.clear();
    }
}

fn emptier(raw: f32, least: f32, most: f32) -> f32 {
    (most + least - raw) / most
}

/// The nearest whole number to one that is not negative, without a call into the maths library.
fn rounded(value: f32) -> f32 {
    (value + 0.5) as i32 as f32
}
