//! Translates between pods that need new nodes and the packer's items.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use typed_index_collections::TiVec;

use super::available::{AvailableOfferings, Tier};
use crate::bits::BitSet;
use crate::index::{CounterId, ProfileId, ProfileSet, VariantId};
use crate::model::Model;
use crate::pack::{self, Bin, Effort, Item, Load};
use crate::tallies::{Tallies, Tally};
use crate::vector::Vector;

/// Pods that must share one new node of one of `profiles`, `count` times over. Most sets are a
/// single pod.
#[derive(Clone)]
pub(super) struct PodSet {
    /// The pods of one set, as variants with their counts.
    pub(super) members: SmallVec<[(VariantId, u32); 1]>,
    pub(super) need: Vector,
    pub(super) tallies: Tallies,
    pub(super) profiles: ProfileSet,
    pub(super) count: u32,
}

impl PodSet {
    pub(super) fn new(
        model: &Model<'_>,
        variant_index: VariantId,
        count: u32,
        profiles: &ProfileSet,
    ) -> Self {
        let variant = &model.variants[variant_index];
        Self {
            members: smallvec![(variant_index, 1)],
            need: variant.need,
            tallies: variant.tallies.on_node.clone(),
            profiles: profiles.clone(),
            count,
        }
    }
}

/// The pod sets that are packed together. Sets that the packer cannot tell apart become one item.
pub(super) struct PackingBatch {
    items: Vec<Item>,
    /// The pod sets that each item stands for, with the next to be taken at the end.
    queues: Vec<SmallVec<[usize; 2]>>,
    /// The profiles that the items of each class may use.
    classes: Vec<ProfileSet>,
    /// Whether each counter's limit can be reached at all. The packer is not told of the others.
    binding: TiVec<CounterId, bool>,
}

impl PackingBatch {
    pub(super) fn new(model: &Model<'_>, pod_sets: &[PodSet], chosen: &[usize]) -> Self {
        let mut all: TiVec<CounterId, Tally> = model.counters.keys().map(Tally::blank).collect();
        for pod_set in chosen.iter().map(|index| &pod_sets[*index]) {
            pod_set
                .tallies
                .iter()
                .for_each(|tally| all[tally.counter].absorb(tally, pod_set.count));
        }
        for tally in model
            .daemons
            .iter()
            .flat_map(|daemons| daemons.tallies.on_node.iter())
        {
            all[tally.counter].absorb(tally, 1);
        }
        let binding = all.iter().map(|tally| tally.count > tally.limit).collect();
        let mut batch = Self {
            items: Vec::with_capacity(chosen.len()),
            queues: Vec::with_capacity(chosen.len()),
            classes: Vec::new(),
            binding,
        };
        let (mut known_classes, mut known_items) = (FxHashMap::default(), FxHashMap::default());
        let mut shapes = FxHashMap::default();
        for index in chosen.iter().copied() {
            let pod_set = &pod_sets[index];
            let class = *known_classes.entry(&pod_set.profiles).or_insert_with(|| {
                batch.classes.push(pod_set.profiles.clone());
                batch.classes.len() - 1
            });
            let next = shapes.len();
            let shape = *shapes.entry((pod_set.need.key(), class)).or_insert(next);
            let tallies = batch.binding(&pod_set.tallies);
            let item = *known_items
                .entry((shape, tallies))
                .or_insert_with_key(|key| {
                    batch.items.push(Item {
                        need: pod_set.need,
                        tallies: key.1.clone(),
                        class,
                        shape,
                        count: 0,
                    });
                    batch.queues.push(SmallVec::new());
                    batch.items.len() - 1
                });
            batch.items[item].count += pod_set.count;
            batch.queues[item].push(index);
        }
        batch.queues.iter_mut().for_each(|queue| queue.reverse());
        batch
    }

    fn binding(&self, tallies: &Tallies) -> Tallies {
        tallies
            .iter()
            .filter(|tally| self.binding[tally.counter])
            .collect()
    }

    pub(super) fn pack(
        &self,
        model: &Model<'_>,
        available: &AvailableOfferings,
        tier: Tier,
        effort: Effort,
    ) -> Vec<Load> {
        let accepted = |profile: ProfileId| {
            BitSet::from_fn(self.classes.len(), |class: usize| {
                self.classes[class].contains(profile)
            })
        };
        let profiles = model.profiles.keys().map(|profile| {
            (
                accepted(profile),
                self.binding(&model.daemons[profile].tallies.on_node),
            )
        });
        let profiles: Vec<_> = profiles.collect();
        let mut bins = Vec::new();
        for ((accepts, tallies), entries) in profiles
            .iter()
            .zip(&available.by_profile)
            .filter(|(profile, _)| !profile.0.is_empty())
        {
            let entries = entries.iter().filter(|entry| entry.tier == tier);
            bins.extend(entries.map(|entry| Bin {
                room: entry.room,
                tallies,
                accepts,
                cost: entry.cost,
            }));
        }
        pack::pack(&self.items, bins, effort)
    }

    /// The profiles that can take a load, and its need.
    pub(super) fn demands(&self, model: &Model<'_>, load: &Load) -> (ProfileSet, Vector) {
        let mut profiles = self.classes[self.items[load.contents[0].0].class].clone();
        let (mut need, mut tallies) = (Vector::default(), Tallies::default());
        for (item, count) in load
            .contents
            .iter()
            .map(|(item, count)| (&self.items[*item], *count))
        {
            profiles.intersect(&self.classes[item.class]);
            need.add(&item.need, count.into());
            tallies.add(&item.tallies, count);
        }
        profiles.retain(|profile| tallies.room(&model.daemons[profile].tallies.on_node) > 0);
        (profiles, need)
    }

    /// Takes one bin's worth out of the pod sets.
    pub(super) fn withdraw(
        &mut self,
        load: &Load,
        pod_sets: &mut [PodSet],
        shares: &mut Vec<(VariantId, u32)>,
    ) {
        shares.clear();
        for (item, mut wanted) in load.contents.iter().copied() {
            while let Some(pod_set) = self.queues[item]
                .last()
                .map(|at| &mut pod_sets[*at])
                .filter(|_| wanted > 0)
            {
                let taken = wanted.min(pod_set.count);
                shares.extend(
                    pod_set
                        .members
                        .iter()
                        .map(|(variant, count)| (*variant, count * taken)),
                );
                (pod_set.count, wanted) = (pod_set.count - taken, wanted - taken);
                if pod_set.count == 0 {
                    self.queues[item].pop();
                }
            }
        }
    }
}
