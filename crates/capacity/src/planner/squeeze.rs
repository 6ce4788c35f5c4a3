//! Rearranges pods on the present nodes to make room for the last few.
//!
//! First fit wastes a little, and that little must not cost a node: when a plan is made again while
//! its nodes boot, the pods have to be found to fit.

use super::batch::Parcel;
use super::layout::{Berth, Layout};
use crate::dice::Dice;
use crate::model::{Kind, Model, Role};
use crate::vector::{Vector, WIDTH};

/// Swaps that it may make for each node.
const SWAPS: usize = 200;

/// Whether pods of this kind neither need nor give company on their node.
fn is_movable(model: &Model<'_>, kind: &Kind) -> bool {
    kind.company
        .iter()
        .all(|company| !model.counters[company.counter].per_node)
        && kind
            .marks
            .node
            .iter()
            .all(|mark| model.counters[mark.counter].role != Role::Affinity)
}

/// Pods that have left a node at `site`. They stay in its wide domains, where they are counted.
fn ejected(model: &Model<'_>, kind_index: usize, count: u32, site: usize) -> Parcel {
    let kind = &model.kinds[kind_index];
    let mut parcel = Parcel::new(model, kind_index, count, &kind.sites);
    for counter in kind
        .marks
        .wide
        .iter()
        .map(|mark| mark.counter)
        .chain(kind.company.iter().map(|c| c.counter))
    {
        parcel
            .sites
            .retain(|other| model.domain(counter, other) == model.domain(counter, site));
    }
    parcel
}

impl Layout<'_> {
    /// The waiting pods that need no wide domain, and that some present node could hold alone.
    pub(super) fn loose_pods(&self) -> Vec<Parcel> {
        let model = self.model;
        let loose = model
            .order
            .iter()
            .filter(|group| self.waiting[**group] > 0)
            .filter_map(|group| {
                let kind = model.strict(*group);
                let could_fit = model
                    .existing
                    .iter()
                    .any(|node| kind.sites.contains(node.site) && kind.need.fits(&node.room));
                (could_fit && kind.is_loose()).then(|| {
                    Parcel::new(
                        model,
                        model.groups[*group].strict(),
                        self.waiting[*group],
                        &kind.sites,
                    )
                })
            });
        loose.collect()
    }

    /// The open nodes, but for those whose sliver of room is too small for any pod. In a full
    /// cluster the slivers add up to room that no search can find.
    fn berths_in_play(&self) -> Vec<usize> {
        let needs = self.model.kinds.iter().map(|kind| &kind.need);
        let least = needs.fold(Vector([f64::INFINITY; WIDTH]), |a, b| a.zip(b, f64::min));
        let can_hold = |berth: &Berth| !berth.shares.is_empty() || least.fits(&berth.free);
        (0..self.berths.len())
            .filter(|index| self.is_open(*index) && can_hold(&self.berths[*index]))
            .collect()
    }

    /// This layout with all of `parcels` seated, if a search of `most_work` swaps finds one. A pod
    /// takes the place of the lightest pods that make room for it, and pods grow heavier each time that they wait, so
    /// that the search does not go round in circles. Counts and budgets are stale afterwards.
    pub(super) fn squeezed(&self, parcels: &[Parcel], most_work: usize) -> Option<Self> {
        let model = self.model;
        let open = self.berths_in_play();
        let (mut wanted, mut free) = (Vector::default(), Vector::default());
        parcels
            .iter()
            .for_each(|parcel| wanted.add(&parcel.need, parcel.count.into()));
        open.iter()
            .for_each(|berth| free.add(&self.berths[*berth].free, 1.0));
        if parcels.is_empty() || !wanted.fits(&free) {
            return None;
        }
        let movable: Vec<bool> = model
            .kinds
            .iter()
            .map(|kind| is_movable(model, kind))
            .collect();
        let (mut layout, mut queue) = (self.clone(), parcels.to_vec());
        let mut weights: Vec<f64> = model.kinds.iter().map(|kind| kind.size() + 1.0).collect();
        let (mut dice, mut work) = (Dice(2), 0);
        for _ in 0..SWAPS * open.len() + parcels.len() {
            queue.retain(|parcel| parcel.count > 0);
            let weight = |parcel: &Parcel| weights[parcel.members[0].0];
            let Some(parcel) = queue
                .iter_mut()
                .max_by(|a, b| weight(a).total_cmp(&weight(b)))
            else {
                return Some(layout);
            };
            let kind =
                Some(parcel.members[0].0).filter(|kind| movable[*kind] && work < most_work)?;
            let mut cheapest: Option<(f64, usize, usize, u32)> = None;
            for index in open
                .iter()
                .copied()
                .filter(|index| parcel.sites.contains(self.berths[*index].site))
            {
                work += 1 + layout.berths[index].shares.len();
                parcel.count -= layout.seat(index, kind, parcel.count);
                let berth = &layout.berths[index];
                if parcel.count == 0 || parcel.marks.room(&berth.marks, &layout.floors) == 0 {
                    continue;
                }
                for (share, (other, count)) in berth.shares.iter().copied().enumerate() {
                    let leaving = to_eject(&parcel.need, &berth.free, &model.kinds[other].need);
                    let price = f64::from(leaving) * weights[other] * (1.0 + 0.2 * dice.fraction());
                    let possible =
                        movable[other] && other != kind && (1..=count).contains(&leaving);
                    if possible && cheapest.is_none_or(|best| price < best.0) {
                        cheapest = Some((price, index, share, leaving));
                    }
                }
            }
            if parcel.count == 0 {
                continue;
            }
            let (_, index, share, leaving) = cheapest?;
            let mut shares = layout.berths[index].shares.clone();
            shares[share].1 -= leaving;
            layout.refurnish(index, &shares);
            parcel.count -= layout.seat(index, kind, 1);
            queue.push(ejected(
                model,
                shares[share].0,
                leaving,
                layout.berths[index].site,
            ));
            weights[kind] += 0.1 * model.kinds[kind].size();
        }
        None
    }
}

/// How many pods that each need `other` must go for `need` to fit into `free`.
fn to_eject(need: &Vector, free: &Vector, other: &Vector) -> u32 {
    let short = (0..WIDTH).filter(|at| need[*at] > free[*at]);
    short
        .map(|at| ((need[at] - free[at]) / other[at]).ceil() as u32)
        .max()
        .unwrap_or(0)
}
