//! The marks in the one bin that is being filled.

use crate::marks::{Mark, Marks};

/// A sum of marks that is quick to read, and can be taken back to an earlier state.
pub(super) struct Slate {
    /// By counter.
    marks: Vec<Mark>,
    /// What each change has overwritten.
    history: Vec<Mark>,
}

impl Slate {
    /// An empty slate that has a place for each of these.
    pub(super) fn new<'a>(all: impl Iterator<Item = &'a Marks>) -> Self {
        let ends = all.flat_map(Marks::iter).map(|mark| mark.counter + 1);
        Self {
            marks: (0..ends.max().unwrap_or(0)).map(Mark::blank).collect(),
            history: Vec::new(),
        }
    }

    /// How many items with these marks may join.
    pub(super) fn room(&self, marks: &Marks) -> u32 {
        let room = |mark: Mark| mark.room(self.marks[mark.counter], 0);
        marks.iter().map(room).min().unwrap_or(u32::MAX)
    }

    /// Whether all that is on the slate may go into a bin that holds `present`.
    pub(super) fn goes_with(&self, present: &Marks) -> bool {
        present.iter().all(|mark| {
            let own = self.marks[mark.counter];
            own == Mark::blank(mark.counter) || own.room(mark, 0) > 0
        })
    }

    pub(super) fn add(&mut self, marks: &Marks, times: u32) {
        for mark in marks.iter() {
            self.history.push(self.marks[mark.counter]);
            self.marks[mark.counter].absorb(mark, times);
        }
    }

    /// Names the present state for [`rewind`](Self::rewind). The empty slate is zero.
    pub(super) fn state(&self) -> usize {
        self.history.len()
    }

    pub(super) fn rewind(&mut self, state: usize) {
        for mark in self.history.drain(state..).rev() {
            self.marks[mark.counter] = mark;
        }
    }
}
