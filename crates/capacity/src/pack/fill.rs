//! Fills one bin with the most valuable items that go together.

use rustc_hash::FxHashMap;

use super::{Bin, Contents, Problem, worth};
use crate::marks::Marks;
use crate::vector::{Vector, WIDTH};

/// The most shapes that one fill compares. Beyond that it takes an even sample.
const SAMPLE: usize = 256;

/// How a fill ranks the items that fit.
#[derive(Clone, Copy)]
pub(super) enum Taste {
    /// By value for the room that they take.
    Dense,
    /// Mostly that, but large ones earlier.
    Leaning,
    /// Halfway.
    Balanced,
    /// By value alone, so large ones first.
    Large,
}

impl Taste {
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

/// Items that differ only in their marks, so that a fill ranks them once.
struct Shape {
    /// In the tight dimensions only.
    need: [f64; WIDTH],
    class: usize,
    value: f64,
    /// Indexes into [`Heap::stock`].
    members: Vec<usize>,
}

/// The items that are still to be packed.
pub(super) struct Heap<'a> {
    problem: &'a Problem<'a>,
    values: &'a [f64],
    /// Items with what is left of them.
    stock: Contents,
    shapes: Vec<Shape>,
    /// The need of all that is left.
    pub(super) need: Vector,
}

/// A bin being filled. Its contents index [`Heap::stock`].
struct Filling {
    free: Vector,
    marks: Marks,
    taken: Contents,
}

impl<'a> Heap<'a> {
    pub(super) fn new(
        problem: &'a Problem<'a>,
        demand: &[(usize, u32)],
        values: &'a [f64],
    ) -> Self {
        let mut stock: Contents = demand.iter().copied().filter(|entry| entry.1 > 0).collect();
        stock.sort_unstable();
        let mut shapes: Vec<Shape> = Vec::new();
        let mut known = FxHashMap::default();
        for (slot, (index, _)) in stock.iter().enumerate() {
            let (item, value) = (&problem.items[*index], values[*index]);
            let at = *known
                .entry((item.need.key(), item.class, value.to_bits()))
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
        }
        // Items that set limits are the hardest to combine, so they are tried first.
        let tolerant = |slot: &usize| {
            problem.items[stock[*slot].0]
                .marks
                .iter()
                .map(|mark| mark.limit)
                .min()
                .unwrap_or(u32::MAX)
        };
        shapes
            .iter_mut()
            .for_each(|shape| shape.members.sort_by_key(tolerant));
        shapes.sort_by(|a, b| b.value.total_cmp(&a.value));
        problem.spend(8 * stock.len());
        Self {
            problem,
            values,
            need: problem.need(&stock),
            stock,
            shapes,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shapes.is_empty()
    }

    pub(super) fn left(&self) -> Contents {
        self.stock
            .iter()
            .copied()
            .filter(|entry| entry.1 > 0)
            .collect()
    }

    fn slot(&self, item: usize) -> usize {
        self.stock.partition_point(|entry| entry.0 < item)
    }

    /// How many times over `contents` is still there.
    pub(super) fn copies(&self, contents: &[(usize, u32)]) -> u32 {
        contents
            .iter()
            .map(|(item, count)| self.stock[self.slot(*item)].1 / count)
            .min()
            .unwrap_or(0)
    }

    pub(super) fn remove(&mut self, contents: &[(usize, u32)], copies: u32) {
        for (item, count) in contents {
            let slot = self.slot(*item);
            let entry = &self.problem.items[*item];
            self.stock[slot].1 -= count * copies;
            self.need.add(&entry.need, -f64::from(count * copies));
            if self.stock[slot].1 > 0 {
                continue;
            }
            let value = self.values[*item];
            let first = self.shapes.partition_point(|shape| shape.value > value);
            let holds = |shape: &Shape| shape.class == entry.class && shape.members.contains(&slot);
            if let Some(offset) = self.shapes[first..].iter().position(holds) {
                self.shapes[first + offset]
                    .members
                    .retain(|member| *member != slot);
                if self.shapes[first + offset].members.is_empty() {
                    self.shapes.remove(first + offset);
                }
            }
        }
    }

    /// Good contents for `bin`; empty only if nothing fits.
    pub(super) fn fill(&self, bin: &Bin<'_>, taste: Taste) -> Contents {
        let mut filling = Filling {
            free: bin.room,
            marks: bin.marks.clone(),
            taken: Vec::new(),
        };
        self.top_up(bin, &mut filling, taste, None);
        self.contents(filling)
    }

    /// Improves `contents` by taking a few of one item out and filling the gap with others.
    pub(super) fn polish(&self, bin: &Bin<'_>, mut contents: Contents) -> Contents {
        let mut position = 0;
        while let Some((dropped, present)) = contents.get(position).copied() {
            let better = (1..=present.min(3)).find_map(|fewer| {
                let mut filling = Filling {
                    free: bin.room,
                    marks: bin.marks.clone(),
                    taken: Vec::new(),
                };
                for (item, count) in &contents {
                    let count = if *item == dropped {
                        count - fewer
                    } else {
                        *count
                    };
                    self.take(&mut filling, self.slot(*item), count);
                }
                self.top_up(bin, &mut filling, Taste::Balanced, Some(self.slot(dropped)));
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

    fn contents(&self, filling: Filling) -> Contents {
        let mut contents = filling.taken;
        contents
            .iter_mut()
            .for_each(|entry| entry.0 = self.stock[entry.0].0);
        contents
    }

    fn take(&self, filling: &mut Filling, slot: usize, count: u32) {
        if count == 0 {
            return;
        }
        let item = &self.problem.items[self.stock[slot].0];
        filling.free.add(&item.need, -f64::from(count));
        filling.marks.add(&item.marks, count);
        match filling.taken.binary_search_by_key(&slot, |entry| entry.0) {
            Ok(at) => filling.taken[at].1 += count,
            Err(at) => filling.taken.insert(at, (slot, count)),
        }
    }

    fn top_up(&self, bin: &Bin<'_>, filling: &mut Filling, taste: Taste, barred: Option<usize>) {
        let tight = &self.problem.tight;
        let fits = |shape: &&Shape| {
            bin.accepts.contains(shape.class)
                && tight
                    .iter()
                    .zip(&shape.need)
                    .all(|(at, need)| *need <= filling.free[*at])
        };
        let mut open: Vec<&Shape> = self.shapes.iter().filter(fits).collect();
        self.problem.spend(4 + self.shapes.len() / 2);
        let mut passed_over = Vec::new();
        if open.len() > SAMPLE {
            let stride = open.len().div_ceil(SAMPLE);
            let sample = open.iter().copied().step_by(stride).collect();
            passed_over = std::mem::replace(&mut open, sample);
        }
        loop {
            let Some(best) = self.rank(&mut open, &filling.free, taste) else {
                if passed_over.is_empty() {
                    return;
                }
                open = std::mem::take(&mut passed_over);
                continue;
            };
            if !self.take_from(open[best], filling, barred) {
                open.remove(best);
            }
        }
    }

    /// Drops the shapes that no longer fit, and returns the position of the best.
    fn rank(&self, open: &mut Vec<&Shape>, free: &Vector, taste: Taste) -> Option<usize> {
        let width = self.problem.tight.len();
        let (mut room, mut inverse) = ([0.0; WIDTH], [0.0; WIDTH]);
        for (n, at) in self.problem.tight.iter().enumerate() {
            (room[n], inverse[n]) = (free[*at], 1.0 / free[*at].max(1.0));
        }
        self.problem.spend(4 + open.len());
        let (mut kept, mut best, mut best_rank) = (0, None, -1.0);
        open.retain(|shape| {
            let mut share = 1e-12;
            for n in 0..width {
                if shape.need[n] > room[n] {
                    return false;
                }
                let part = shape.need[n] * inverse[n];
                share = if part > share { part } else { share };
            }
            let rank = taste.rank(shape.value, share);
            if rank > best_rank {
                (best, best_rank) = (Some(kept), rank);
            }
            kept += 1;
            true
        });
        best
    }

    /// Takes up to half of what fits of `shape`, which leaves room for a complement. Returns
    /// whether the shape may have more to give.
    fn take_from(&self, shape: &Shape, filling: &mut Filling, barred: Option<usize>) -> bool {
        let item = |slot: usize| &self.problem.items[self.stock[slot].0];
        let mut wanted = (item(shape.members[0]).need.times_in(&filling.free) / 2).max(1);
        for slot in shape
            .members
            .iter()
            .copied()
            .filter(|slot| Some(*slot) != barred)
        {
            self.problem.spend(2);
            let allowed = item(slot).marks.room(&filling.marks, &[]);
            if allowed == 0 {
                continue;
            }
            let taken = filling.taken.binary_search_by_key(&slot, |entry| entry.0);
            let left = self.stock[slot].1 - taken.map_or(0, |at| filling.taken[at].1);
            let count = wanted.min(allowed).min(left);
            self.take(filling, slot, count);
            wanted -= count;
            if wanted == 0 {
                return count < left.min(allowed) || shape.members.last() != Some(&slot);
            }
        }
        false
    }
}
