//! Fills one bin with the most valuable items that go together.

use std::cell::RefMut;

use rustc_hash::FxHashMap;

use super::bin_counters::BinCounters;
use super::problem::{Bin, Contents, Problem, worth};
use crate::vector::{Vector, WIDTH};

/// The most shapes that one fill compares. Beyond that it takes an even sample.
pub(super) const SAMPLE: usize = 256;
/// Most problems have no more tight dimensions than this, and ranking is unrolled for them.
const USUAL_WIDTH: usize = 4;

/// How a fill ranks the items that fit.
#[derive(Clone, Copy)]
pub(super) enum FillOrder {
    /// By value for the room that they take.
    Dense,
    /// Mostly that, but large ones earlier.
    Leaning,
    /// Halfway.
    Balanced,
    /// By value alone, so large ones first.
    Large,
}

impl FillOrder {
    pub(super) const ALL: [Self; 4] = [Self::Balanced, Self::Leaning, Self::Large, Self::Dense];

    /// A rank that grows with `value / share^x`, for an `x` from one down to zero.
    fn rank(self, value: f64, share: f64) -> f64 {
        let density = value / share;
        match self {
            Self::Dense => density,
            Self::Leaning => density * density * density * value,
            Self::Balanced => density * value,
            Self::Large => value,
        }
    }
}

/// Items that differ only in their tallies, so that a fill ranks them once.
struct Shape {
    /// In the tight dimensions only.
    need: [f64; WIDTH],
    class: usize,
    value: f64,
    /// Indexes into [`RemainingItems::left_over`].
    members: Vec<usize>,
}

/// The items that are still to be packed.
pub(super) struct RemainingItems<'a> {
    problem: &'a Problem<'a>,
    values: &'a [f64],
    /// Items with what is left of them.
    left_over: Contents,
    shapes: Vec<Shape>,
    /// By index into `left_over`.
    shape_of: Vec<usize>,
    /// The shapes of which something is left, the most valuable first.
    live: Vec<usize>,
    /// The need of all that is left.
    pub(super) need: Vector,
}

/// A bin being filled. Its contents index [`RemainingItems::left_over`].
struct Filling<'a> {
    free: Vector,
    tallies: RefMut<'a, BinCounters>,
    taken: Contents,
}

impl<'a> RemainingItems<'a> {
    pub(super) fn new(
        problem: &'a Problem<'a>,
        demand: &[(usize, u32)],
        values: &'a [f64],
    ) -> Self {
        let mut left_over: Contents = demand.iter().copied().filter(|entry| entry.1 > 0).collect();
        left_over.sort_unstable();
        let mut shapes: Vec<Shape> = Vec::new();
        let mut shape_of = Vec::with_capacity(left_over.len());
        let mut known = FxHashMap::default();
        for (slot, (index, _)) in left_over.iter().enumerate() {
            let (item, value) = (&problem.items[*index], values[*index]);
            let at = *known
                .entry((item.shape, value.to_bits()))
                .or_insert(shapes.len());
            if at == shapes.len() {
                let need =
                    std::array::from_fn(|n| problem.tight.get(n).map_or(0.0, |at| item.need[*at]));
                shapes.push(Shape {
                    need,
                    class: item.class,
                    value,
                    members: Vec::new(),
                });
            }
            shapes[at].members.push(slot);
            shape_of.push(at);
        }
        // Items that set limits are the hardest to combine, so they are tried first.
        let tolerant = |slot: &usize| {
            problem.items[left_over[*slot].0]
                .tallies
                .iter()
                .map(|tally| tally.limit)
                .min()
                .unwrap_or(u32::MAX)
        };
        shapes
            .iter_mut()
            .for_each(|shape| shape.members.sort_by_cached_key(tolerant));
        let mut live: Vec<usize> = (0..shapes.len()).collect();
        live.sort_by(|a, b| shapes[*b].value.total_cmp(&shapes[*a].value));
        problem.spend(32 * left_over.len());
        Self {
            problem,
            values,
            need: problem.need(&left_over),
            left_over,
            shapes,
            shape_of,
            live,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub(super) fn left(&self) -> Contents {
        self.left_over
            .iter()
            .copied()
            .filter(|entry| entry.1 > 0)
            .collect()
    }

    fn slot(&self, item: usize) -> usize {
        self.left_over.partition_point(|entry| entry.0 < item)
    }

    /// How many times over `contents` is still there.
    pub(super) fn copies(&self, contents: &[(usize, u32)]) -> u32 {
        contents
            .iter()
            .map(|(item, count)| self.left_over[self.slot(*item)].1 / count)
            .min()
            .unwrap_or(0)
    }

    pub(super) fn remove(&mut self, contents: &[(usize, u32)], copies: u32) {
        for (item, count) in contents {
            let slot = self.slot(*item);
            let entry = &self.problem.items[*item];
            self.left_over[slot].1 -= count * copies;
            self.need.add(&entry.need, -f64::from(count * copies));
            if self.left_over[slot].1 > 0 {
                continue;
            }
            let shape = self.shape_of[slot];
            let members = &mut self.shapes[shape].members;
            members.retain(|member| *member != slot);
            if members.is_empty() {
                self.live.retain(|other| *other != shape);
            }
        }
    }

    /// Good contents for `bin`; empty only if nothing fits.
    pub(super) fn fill(&self, bin: &Bin<'_>, order: FillOrder) -> Contents {
        let mut filling = self.start(bin);
        self.top_up(bin, &mut filling, order, None);
        self.contents(filling)
    }

    /// Contents of the same shapes as an earlier fill of `bin`, out of the items that are left.
    /// They are worth as much, and take no ranking.
    pub(super) fn refill(&self, bin: &Bin<'_>, earlier: &[(usize, u32)]) -> Option<Contents> {
        let mut filling = self.start(bin);
        for (item, count) in earlier {
            let shape = &self.shapes[self.shape_of[self.slot(*item)]];
            self.take_from(shape, *count, &mut filling, None)?;
        }
        Some(self.contents(filling)).filter(|contents| !contents.is_empty())
    }

    /// Improves `contents` by taking a few of one item out and filling the gap with others.
    pub(super) fn polish(&self, bin: &Bin<'_>, mut contents: Contents) -> Contents {
        let mut position = 0;
        while let Some((dropped, present)) = contents.get(position).copied() {
            let better = (1..=present.min(3)).find_map(|fewer| {
                let mut filling = self.start(bin);
                for (item, count) in &contents {
                    let count = if *item == dropped {
                        count - fewer
                    } else {
                        *count
                    };
                    self.take(&mut filling, self.slot(*item), count);
                }
                self.top_up(
                    bin,
                    &mut filling,
                    FillOrder::Balanced,
                    Some(self.slot(dropped)),
                );
                let other = self.contents(filling);
                (worth(&other, self.values) > worth(&contents, self.values) * (1.0 + 1e-9))
                    .then_some(other)
            });
            match better {
                Some(better) => (contents, position) = (better, 0),
                None => position += 1,
            }
        }
        contents
    }

    fn start(&self, bin: &Bin<'_>) -> Filling<'a> {
        let mut tallies = self.problem.bin_counters();
        tallies.add(bin.tallies, 1);
        Filling {
            free: bin.room,
            tallies,
            taken: Vec::new(),
        }
    }

    fn contents(&self, filling: Filling<'_>) -> Contents {
        let mut contents = filling.taken;
        contents
            .iter_mut()
            .for_each(|entry| entry.0 = self.left_over[entry.0].0);
        contents
    }

    fn take(&self, filling: &mut Filling<'_>, slot: usize, count: u32) {
        if count == 0 {
            return;
        }
        self.problem.spend(12);
        let item = &self.problem.items[self.left_over[slot].0];
        filling.free.add(&item.need, -f64::from(count));
        filling.tallies.add(&item.tallies, count);
        match filling.taken.binary_search_by_key(&slot, |entry| entry.0) {
            Ok(at) => filling.taken[at].1 += count,
            Err(at) => filling.taken.insert(at, (slot, count)),
        }
    }

    fn top_up(
        &self,
        bin: &Bin<'_>,
        filling: &mut Filling<'_>,
        order: FillOrder,
        barred: Option<usize>,
    ) {
        let shapes = self.live.iter().map(|shape| &self.shapes[*shape]);
        let mut open: Vec<&Shape> = Vec::with_capacity(self.live.len());
        open.extend(shapes.filter(|shape| bin.accepts.contains(shape.class)));
        self.problem.spend(8 + self.live.len() / 2);
        let mut passed_over = Vec::new();
        if open.len() > SAMPLE {
            let tight = &self.problem.tight;
            let fits = |(at, need): (&usize, &f64)| *need <= filling.free[*at];
            open.retain(|shape| tight.iter().zip(&shape.need).all(fits));
        }
        if open.len() > SAMPLE {
            let stride = open.len().div_ceil(SAMPLE);
            let sample = open.iter().copied().step_by(stride).collect();
            passed_over = std::mem::replace(&mut open, sample);
        }
        loop {
            let Some(best) = self.rank(&mut open, &filling.free, order) else {
                if passed_over.is_empty() {
                    return;
                }
                open = std::mem::take(&mut passed_over);
                continue;
            };
            // Half of what fits leaves room for a complement.
            let need = &self.problem.items[self.left_over[open[best].members[0]].0].need;
            let wanted = (need.times_in(&filling.free) / 2).max(1);
            if self.take_from(open[best], wanted, filling, barred) != Some(true) {
                open.remove(best);
            }
        }
    }

    /// Drops the shapes that no longer fit, and returns the position of the best.
    fn rank(&self, open: &mut Vec<&Shape>, free: &Vector, order: FillOrder) -> Option<usize> {
        let width = self.problem.tight.len();
        let (mut room, mut inverse) = ([0.0; WIDTH], [0.0; WIDTH]);
        for (n, at) in self.problem.tight.iter().enumerate() {
            (room[n], inverse[n]) = (free[*at], 1.0 / free[*at].max(1.0));
        }
        self.problem.spend(4 + open.len());
        let (mut kept, mut best, mut best_rank) = (0, None, -1.0);
        open.retain(|shape| {
            let (mut share, mut fits) = (1e-12, true);
            let mut measure = |n: usize| {
                let part = shape.need[n] * inverse[n];
                share = if part > share { part } else { share };
                fits &= shape.need[n] <= room[n];
            };
            (0..USUAL_WIDTH).for_each(&mut measure);
            (USUAL_WIDTH..width).for_each(&mut measure);
            if !fits {
                return false;
            }
            let rank = order.rank(shape.value, share);
            if rank > best_rank {
                (best, best_rank) = (Some(kept), rank);
            }
            kept += 1;
            true
        });
        best
    }

    /// Takes `wanted` of a shape, which must fit, and returns whether it may have more to give.
    /// `None` if it gave less.
    fn take_from(
        &self,
        shape: &Shape,
        mut wanted: u32,
        filling: &mut Filling<'_>,
        barred: Option<usize>,
    ) -> Option<bool> {
        let item = |slot: usize| &self.problem.items[self.left_over[slot].0];
        for slot in shape
            .members
            .iter()
            .copied()
            .filter(|slot| Some(*slot) != barred)
        {
            self.problem.spend(2);
            let allowed = filling.tallies.room(&item(slot).tallies);
            if allowed == 0 {
                continue;
            }
            let taken = filling.taken.binary_search_by_key(&slot, |entry| entry.0);
            let left = self.left_over[slot].1 - taken.map_or(0, |at| filling.taken[at].1);
            let count = wanted.min(allowed).min(left);
            self.take(filling, slot, count);
            wanted -= count;
            if wanted == 0 {
                return Some(count < left.min(allowed) || shape.members.last() != Some(&slot));
            }
        }
        None
    }
}
