//! Gives each variable a slot.

use rustc_hash::FxHashMap;

use super::Parsed;
use crate::limits::MAX_VARIABLES;
use crate::template::Cause;
use crate::template::ast::{Span, Variable};

/// The variables that can be named at a point of a tree.
///
/// Go's parser accepts some names that will not exist when the template runs: one declared in the
/// branch before an `else`, or one that is only assigned to. Those are here too, but not live.
pub(super) struct Scope<'a> {
    /// By slot. The first is `$`.
    names: Vec<Name<'a>>,
    /// The last slot of each name, other than the first slot.
    latest: FxHashMap<&'a str, usize>,
    most: usize,
}

struct Name<'a> {
    text: &'a str,
    is_live: bool,
    /// The slot before this one with the same name.
    hides: Option<usize>,
}

impl<'a> Scope<'a> {
    pub(super) fn new() -> Self {
        Self {
            names: vec![Name {
                text: "$",
                is_live: true,
                hides: None,
            }],
            latest: FxHashMap::default(),
            most: 1,
        }
    }

    pub(super) fn slots(&self) -> usize {
        self.most
    }

    pub(super) fn mark(&self) -> usize {
        self.names.len()
    }

    /// Forgets the variables since `mark`.
    pub(super) fn leave(&mut self, mark: usize) {
        for name in self.names.drain(mark..).rev() {
            match name.hides {
                Some(slot) => self.latest.insert(name.text, slot),
                None => self.latest.remove(name.text),
            };
        }
    }

    /// Ends the life of the variables since `mark`, but keeps their names.
    pub(super) fn retire(&mut self, mark: usize) {
        for name in &mut self.names[mark..] {
            name.is_live = false;
        }
    }

    /// Adds a name that is not yet live.
    pub(super) fn announce(&mut self, text: &'a str, at: usize) -> Parsed<usize> {
        let slot = self.names.len();
        if slot >= MAX_VARIABLES {
            let message = format!("more variables are in scope than the limit of {MAX_VARIABLES}");
            return Err(Box::new((at, Cause::Limit(message))));
        }
        let hides = self.latest.insert(text, slot);
        self.names.push(Name {
            text,
            is_live: false,
            hides,
        });
        self.most = self.most.max(self.names.len());
        Ok(slot)
    }

    pub(super) fn make_live(&mut self, slot: usize) -> Variable {
        self.names[slot].is_live = true;
        Variable::Slot(slot as u32)
    }

    pub(super) fn find(&self, name: &str, span: Span) -> Option<Variable> {
        let latest = self.latest.get(name).copied();
        std::iter::successors(latest, |slot| self.names[*slot].hides)
            .find(|slot| self.names[*slot].is_live)
            .or((name == "$").then_some(0))
            .map(|slot| Variable::Slot(slot as u32))
            .or(latest.map(|_| Variable::Undefined(span)))
    }
}
