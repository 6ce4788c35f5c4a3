//! Pods that need new nodes, to the packer's items and back.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::stock::{Stock, Tier};
use crate::bits::BitSet;
use crate::marks::{Mark, Marks};
use crate::model::Model;
use crate::pack::{self, Bin, Effort, Item, Load};
use crate::vector::Vector;

/// Equal sets of pods that each go on a new node at one of `sites`. Most sets are a single pod.
#[derive(Clone)]
pub(super) struct Parcel {
    /// Kinds with their counts.
    pub(super) members: SmallVec<[(usize, u32); 1]>,
    pub(super) need: Vector,
    pub(super) marks: Marks,
    pub(super) sites: BitSet,
    pub(super) count: u32,
}

impl Parcel {
    pub(super) fn new(model: &Model<'_>, kind_index: usize, count: u32, sites: &BitSet) -> Self {
        let kind = &model.kinds[kind_index];
        Self {
            members: smallvec![(kind_index, 1)],
            need: kind.need,
            marks: kind.marks.node.clone(),
            sites: sites.clone(),
            count,
        }
    }
}

/// Parcels as the packer sees them: those that it cannot tell apart are one item.
pub(super) struct Batch {
    items: Vec<Item>,
    /// By item: the parcels that it stands for, the next to be taken last.
    queues: Vec<SmallVec<[usize; 2]>>,
    /// By class: its sites.
    classes: Vec<BitSet>,
    /// By counter: whether any limit on it can be reached.
    binding: Vec<bool>,
}

impl Batch {
    pub(super) fn new(model: &Model<'_>, parcels: &[Parcel], chosen: &[usize]) -> Self {
        let mut all: Vec<Mark> = (0..model.counters.len()).map(Mark::blank).collect();
        for parcel in chosen.iter().map(|index| &parcels[*index]) {
            parcel
                .marks
                .iter()
                .for_each(|mark| all[mark.counter].absorb(mark, parcel.count));
        }
        for mark in model
            .daemons
            .iter()
            .flat_map(|daemons| daemons.marks.node.iter())
        {
            all[mark.counter].absorb(mark, 1);
        }
        let binding = all.iter().map(|mark| mark.count > mark.limit).collect();
        let mut batch = Self {
            items: Vec::with_capacity(chosen.len()),
            queues: Vec::with_capacity(chosen.len()),
            classes: Vec::new(),
            binding,
        };
        let (mut known_classes, mut known_items) = (FxHashMap::default(), FxHashMap::default());
        let mut shapes = FxHashMap::default();
        for index in chosen.iter().copied() {
            let parcel = &parcels[index];
            let class = *known_classes.entry(&parcel.sites).or_insert_with(|| {
                batch.classes.push(parcel.sites.clone());
                batch.classes.len() - 1
            });
            let next = shapes.len();
            let shape = *shapes.entry((parcel.need.key(), class)).or_insert(next);
            let marks = batch.binding(&parcel.marks);
            let item = *known_items.entry((shape, marks)).or_insert_with_key(|key| {
                batch.items.push(Item {
                    need: parcel.need,
                    marks: key.1.clone(),
                    class,
                    shape,
                    count: 0,
                });
                batch.queues.push(SmallVec::new());
                batch.items.len() - 1
            });
            batch.items[item].count += parcel.count;
            batch.queues[item].push(index);
        }
        batch.queues.iter_mut().for_each(|queue| queue.reverse());
        batch
    }

    fn binding(&self, marks: &Marks) -> Marks {
        marks
            .iter()
            .filter(|mark| self.binding[mark.counter])
            .collect()
    }

    pub(super) fn pack(
        &self,
        model: &Model<'_>,
        stock: &Stock,
        tier: Tier,
        effort: Effort,
    ) -> Vec<Load> {
        let accepted = |site: usize| {
            BitSet::from_fn(self.classes.len(), |class| {
                self.classes[class].contains(site)
            })
        };
        let sites = (0..model.sites.len()).map(|site| {
            (
                accepted(site),
                self.binding(&model.daemons[site].marks.node),
            )
        });
        let sites: Vec<_> = sites.collect();
        let mut bins = Vec::new();
        for ((accepts, marks), entries) in sites
            .iter()
            .zip(&stock.by_site)
            .filter(|(site, _)| !site.0.is_empty())
        {
            let entries = entries.iter().filter(|entry| entry.tier == tier);
            bins.extend(entries.map(|entry| Bin {
                room: entry.room,
                marks,
                accepts,
                cost: entry.cost,
            }));
        }
        pack::pack(&self.items, bins, effort)
    }

    /// The sites that can take a load, and its need.
    pub(super) fn demands(&self, model: &Model<'_>, load: &Load) -> (BitSet, Vector) {
        let mut sites = self.classes[self.items[load.contents[0].0].class].clone();
        let (mut need, mut marks) = (Vector::default(), Marks::default());
        for (item, count) in load
            .contents
            .iter()
            .map(|(item, count)| (&self.items[*item], *count))
        {
            sites.intersect(&self.classes[item.class]);
            need.add(&item.need, count.into());
            marks.add(&item.marks, count);
        }
        sites.retain(|site| marks.room(&model.daemons[site].marks.node, &[]) > 0);
        (sites, need)
    }

    /// Takes one bin's worth out of the parcels.
    pub(super) fn withdraw(
        &mut self,
        load: &Load,
        parcels: &mut [Parcel],
        shares: &mut Vec<(usize, u32)>,
    ) {
        shares.clear();
        for (item, mut wanted) in load.contents.iter().copied() {
            while let Some(parcel) = self.queues[item]
                .last()
                .map(|at| &mut parcels[*at])
                .filter(|_| wanted > 0)
            {
                let taken = wanted.min(parcel.count);
                shares.extend(
                    parcel
                        .members
                        .iter()
                        .map(|(kind, count)| (*kind, count * taken)),
                );
                (parcel.count, wanted) = (parcel.count - taken, wanted - taken);
                if parcel.count == 0 {
                    self.queues[item].pop();
                }
            }
        }
    }
}
