//! Which bins are worth trying.

use std::cmp::Reverse;

use super::problem::{Bin, Item};
use crate::vector::{Vector, WIDTH};

/// With more bins than this, the heuristics try only a spread of sizes.
const MANY: usize = 96;

/// Bins that take the same items.
struct BinFamily<'a> {
    /// One such bin, with the most room that any has in each dimension.
    envelope: Bin<'a>,
    rooms: Vec<Vector>,
}

/// The bins that no cheaper one can stand in for, by cost, and the dimensions that can run out.
pub(super) fn worthwhile<'a>(items: &[Item], mut bins: Vec<Bin<'a>>) -> (Vec<Bin<'a>>, Vec<usize>) {
    let mut total = Vector::default();
    for item in items {
        total.add(&item.need, f64::from(item.count));
    }
    // Among equally expensive bins the widest comes first, so that it can stand in for the rest.
    bins.sort_by_cached_key(|bin| (bin.cost.to_bits(), Reverse(bin.accepts.len())));
    let mut kept: Vec<Bin<'a>> = Vec::new();
    let mut families: Vec<BinFamily<'a>> = Vec::new();
    for mut bin in bins {
        // Room beyond the whole demand is no advantage.
        bin.room = bin.room.zip(&total, f64::min);
        let covers = |family: &BinFamily<'_>| {
            bin.room.fits(&family.envelope.room)
                && can_replace(&family.envelope, &bin)
                && family.rooms.iter().rev().any(|room| bin.room.fits(room))
        };
        if families.iter().any(covers) {
            continue;
        }
        let alike = |family: &&mut BinFamily<'_>| {
            (family.envelope.accepts, family.envelope.tallies) == (bin.accepts, bin.tallies)
        };
        match families.iter_mut().find(alike) {
            Some(family) => {
                family.envelope.room = family.envelope.room.zip(&bin.room, f64::max);
                family.rooms.push(bin.room);
            }
            None => families.push(BinFamily {
                envelope: bin.clone(),
                rooms: vec![bin.room],
            }),
        }
        kept.push(bin);
    }
    let is_tight = |at: &usize| kept.iter().any(|bin| bin.room[*at] < total[*at]);
    let tight = (0..WIDTH).filter(is_tight).collect();
    (kept, tight)
}

/// Indexes of the bins, without those that are a slightly larger copy of another.
pub(super) fn spread_of_sizes(bins: &[Bin<'_>]) -> Vec<usize> {
    if bins.len() <= MANY {
        return (0..bins.len()).collect();
    }
    let mut kept: Vec<usize> = Vec::new();
    for (index, bin) in bins.iter().enumerate() {
        let near = kept.iter().rev().map(|at| &bins[*at]);
        let resembled = near
            .take_while(|other| other.cost * 1.45 > bin.cost)
            .any(|other| {
                let scale = 1.02 * bin.cost / other.cost;
                can_replace(other, bin)
                    && (0..WIDTH).all(|at| other.room[at] * scale >= bin.room[at])
            });
        if !resembled {
            kept.push(index);
        }
    }
    kept
}

fn can_replace(bin: &Bin<'_>, other: &Bin<'_>) -> bool {
    other.accepts.is_subset(bin.accepts) && bin.tallies == other.tallies
}
