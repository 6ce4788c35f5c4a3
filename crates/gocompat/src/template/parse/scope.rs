//! Gives each variable a slot.

use super::Parsed;
use crate::limits::MAX_VARIABLES;
use crate::template::Cause;
use crate::template::ast::{Span, Variable};

/// The variables that can be named at a point of a tree.
///
/// Go's parser accepts some names that will not exist when the template runs: one declared in the
/// branch before an `else`, or one that is only assigned to. Those are here too, but not live.
pub(super) struct Scope<'a> {
    names: Vec<(&'a str, bool)>,
    most: usize,
}

impl<'a> Scope<'a> {
    pub(super) fn new() -> Self {
        Self {
            names: vec![("$", true)],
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
        self.names.truncate(mark);
    }

    /// Ends the life of the variables since `mark`, but keeps their names.
    pub(super) fn retire(&mut self, mark: usize) {
        self.names[mark..]
            .iter_mut()
            .for_each(|(_, live)| *live = false);
    }

    /// Adds a name that is not yet live.
    pub(super) fn announce(&mut self, name: &'a str, at: usize) -> Parsed<usize> {
        if self.names.len() >= MAX_VARIABLES {
            let message = format!("more variables are in scope than the limit of {MAX_VARIABLES}");
            return Err(Box::new((at, Cause::Limit(message))));
        }
        self.names.push((name, false));
        self.most = self.most.max(self.names.len());
        Ok(self.names.len() - 1)
    }

    pub(super) fn make_live(&mut self, slot: usize) -> Variable {
        self.names[slot].1 = true;
        Variable::Slot(slot as u32)
    }

    pub(super) fn find(&self, name: &str, span: Span) -> Option<Variable> {
        match self
            .names
            .iter()
            .rposition(|(known, live)| *live && *known == name)
        {
            Some(slot) => Some(Variable::Slot(slot as u32)),
            None => self
                .names
                .iter()
                .any(|(known, _)| *known == name)
                .then_some(Variable::Undefined(span)),
        }
    }
}
