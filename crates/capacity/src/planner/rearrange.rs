//! Rearranges pods on the existing nodes to make room for the last few.
//!
//! First fit wastes a little, and that little must not cost a node: when a plan is made again while
//! its nodes boot, the pods have to be found to fit.

use typed_index_collections::TiVec;

use super::batch::PodSet;
use super::draft::{DraftPlan, PlannedNode};
use crate::index::{NodeId, ProfileId, VariantId};
use crate::model::{ConstraintKind, Model, PodVariant};
use crate::rng::Rng;
use crate::vector::{Vector, WIDTH};

/// The search may make this many swaps for each node.
const SWAPS: usize = 200;

/// Whether pods of this variant have no affinity over the hostname, and are selected by none.
fn is_movable(model: &Model<'_>, variant: &PodVariant) -> bool {
    variant
        .affinities
        .iter()
        .all(|affinity| !model.counters[affinity.counter].per_node)
        && variant
            .tallies
            .on_node
            .iter()
            .all(|tally| model.counters[tally.counter].kind != ConstraintKind::Affinity)
}

/// The pods that a swap took off a node of `profile`. They may move only within that node's
/// domains, where they are still counted.
fn displaced(
    model: &Model<'_>,
    variant_index: VariantId,
    count: u32,
    profile: ProfileId,
) -> PodSet {
    let variant = &model.variants[variant_index];
    let mut pod_set = PodSet::new(model, variant_index, count, &variant.profiles);
    for counter in variant
        .tallies
        .in_domains
        .iter()
        .map(|tally| tally.counter)
        .chain(variant.affinities.iter().map(|c| c.counter))
    {
        pod_set
            .profiles
            .retain(|other| model.domain(counter, other) == model.domain(counter, profile));
    }
    pod_set
}

impl DraftPlan<'_> {
    /// The waiting pods that can move between nodes freely, and that some existing node could hold
    /// alone.
    pub(super) fn independent_pods(&self) -> Vec<PodSet> {
        let model = self.model;
        let independent = model
            .order
            .iter()
            .filter(|group| self.waiting[**group] > 0)
            .filter_map(|group| {
                let variant = model.required_variant(*group);
                let could_fit = model.existing.iter().any(|node| {
                    variant.profiles.contains(node.profile) && variant.need.fits(&node.room)
                });
                (could_fit && variant.is_independent()).then(|| {
                    PodSet::new(
                        model,
                        model.groups[*group].required_variant(),
                        self.waiting[*group],
                        &variant.profiles,
                    )
                })
            });
        independent.collect()
    }

    /// The open nodes, but for those whose sliver of room is too small for any pod. In a full
    /// cluster the slivers add up to room that no search can find.
    pub(super) fn nodes_with_room(&self) -> Vec<NodeId> {
        let needs = self.model.variants.iter().map(|variant| &variant.need);
        let least = needs.fold(Vector([f64::INFINITY; WIDTH]), |a, b| a.zip(b, f64::min));
        let can_hold = |node: &PlannedNode| !node.shares.is_empty() || least.fits(&node.free);
        self.nodes
            .keys()
            .filter(|index| self.is_open(*index) && can_hold(&self.nodes[*index]))
            .collect()
    }

    /// What these nodes have free, all together.
    pub(super) fn room_on(&self, nodes: &[NodeId]) -> Vector {
        let mut free = Vector::default();
        for node in nodes {
            free.add(&self.nodes[*node].free, 1.0);
        }
        free
    }

    /// This draft with all of `pod_sets` placed, if a search of `most_work` swaps finds a way.
    ///
    /// A pod takes the place of the pods with the lowest weight that make room for it. Its own
    /// weight grows each time, so that the search does not go round in circles. Counts and budgets
    /// are stale afterwards.
    pub(super) fn rearranged(&self, pod_sets: &[PodSet], most_work: usize) -> Option<Self> {
        let model = self.model;
        let open = self.nodes_with_room();
        let mut wanted = Vector::default();
        pod_sets
            .iter()
            .for_each(|pod_set| wanted.add(&pod_set.need, pod_set.count.into()));
        if pod_sets.is_empty() || !wanted.fits(&self.room_on(&open)) {
            return None;
        }
        let movable: TiVec<VariantId, bool> = model
            .variants
            .iter()
            .map(|variant| is_movable(model, variant))
            .collect();
        let (mut draft, mut queue) = (self.clone(), pod_sets.to_vec());
        let mut weights: TiVec<VariantId, f64> = model
            .variants
            .iter()
            .map(|variant| variant.size() + 1.0)
            .collect();
        let (mut rng, mut work) = (Rng(2), 0);
        for _ in 0..SWAPS * open.len() + pod_sets.len() {
            queue.retain(|pod_set| pod_set.count > 0);
            let weight = |pod_set: &PodSet| weights[pod_set.members[0].0];
            let Some(pod_set) = queue
                .iter_mut()
                .max_by(|a, b| weight(a).total_cmp(&weight(b)))
            else {
                return Some(draft);
            };
            let variant = Some(pod_set.members[0].0)
                .filter(|variant| movable[*variant] && work < most_work)?;
            let mut cheapest: Option<(f64, NodeId, usize, u32)> = None;
            for index in open
                .iter()
                .copied()
                .filter(|index| pod_set.profiles.contains(self.nodes[*index].profile))
            {
                work += 1 + draft.nodes[index].shares.len();
                pod_set.count -= draft.place(index, variant, pod_set.count);
                let node = &draft.nodes[index];
                if pod_set.count == 0
                    || pod_set.tallies.room_above(&node.tallies, &draft.floors) == 0
                {
                    continue;
                }
                for (share, (other, count)) in node.shares.iter().copied().enumerate() {
                    let leaving =
                        to_displace(&pod_set.need, &node.free, &model.variants[other].need);
                    let price = f64::from(leaving) * weights[other] * (1.0 + 0.2 * rng.fraction());
                    let possible =
                        movable[other] && other != variant && (1..=count).contains(&leaving);
                    if possible && cheapest.is_none_or(|best| price < best.0) {
                        cheapest = Some((price, index, share, leaving));
                    }
                }
            }
            if pod_set.count == 0 {
                continue;
            }
            let (_, index, share, leaving) = cheapest?;
            let mut shares = draft.nodes[index].shares.clone();
            shares[share].1 -= leaving;
            draft.replace_pods(index, &shares);
            pod_set.count -= draft.place(index, variant, 1);
            queue.push(displaced(
                model,
                shares[share].0,
                leaving,
                draft.nodes[index].profile,
            ));
            weights[variant] += 0.1 * model.variants[variant].size();
        }
        None
    }
}

/// How many pods that each need `other` must go for `need` to fit into `free`.
fn to_displace(need: &Vector, free: &Vector, other: &Vector) -> u32 {
    let short = (0..WIDTH).filter(|at| need[*at] > free[*at]);
    short
        .map(|at| ((need[at] - free[at]) / other[at]).ceil() as u32)
        .max()
        .unwrap_or(0)
}
