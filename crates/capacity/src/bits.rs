//! Small sets of indexes.

use std::marker::PhantomData;

use smallvec::{SmallVec, smallvec};

/// A set of indexes below a fixed size. Only sets of one size may be combined or compared.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct BitSet<I = usize>(SmallVec<[u64; 2]>, PhantomData<I>);

impl<I> Default for BitSet<I> {
    fn default() -> Self {
        Self(SmallVec::new(), PhantomData)
    }
}

impl<I> Clone for BitSet<I> {
    /// Copies in one piece, where the derived clone goes item by item.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0), PhantomData)
    }
}

impl<I: Copy + From<usize> + Into<usize>> BitSet<I> {
    pub(crate) fn empty(size: usize) -> Self {
        Self(smallvec![0; size.div_ceil(64)], PhantomData)
    }

    pub(crate) fn full(size: usize) -> Self {
        let word = |at: usize| u64::MAX >> (64 * (at + 1)).saturating_sub(size);
        Self((0..size.div_ceil(64)).map(word).collect(), PhantomData)
    }

    pub(crate) fn from_fn(size: usize, mut member: impl FnMut(I) -> bool) -> Self {
        let mut set = Self::empty(size);
        (0..size)
            .map(I::from)
            .filter(|index| member(*index))
            .for_each(|index| set.insert(index));
        set
    }

    pub(crate) fn insert(&mut self, index: I) {
        let index: usize = index.into();
        self.0[index / 64] |= 1 << (index % 64);
    }

    pub(crate) fn contains(&self, index: I) -> bool {
        let index: usize = index.into();
        self.0[index / 64] >> (index % 64) & 1 == 1
    }

    pub(crate) fn intersect(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(word, other)| *word &= other);
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(I) -> bool) {
        for (at, word) in self.0.iter_mut().enumerate() {
            for bit in ones(*word).filter(|bit| !keep(I::from(at * 64 + bit))) {
                *word &= !(1 << bit);
            }
        }
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(word, other)| word & !other == 0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = I> {
        let words = self.0.iter().enumerate();
        words.flat_map(|(at, word)| ones(*word).map(move |bit| I::from(at * 64 + bit)))
    }
}

/// The positions of the bits that are set.
fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}
