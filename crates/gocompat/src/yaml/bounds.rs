//! Holds a large text against the limits before a tree is built, which takes many times its room.

use std::vec::Drain;

use super::cursor::{Mark, Scan};
use super::parser::{Build, Parser};
use super::resolve::RawScalar;
use super::{Dialect, Error};

/// A smaller text cannot take much memory on its way to a limit, and is read only once.
const LARGE: usize = 2 << 20;

/// Fails if one of the first `documents` is past a limit, or is not YAML.
pub(super) fn check(text: &str, dialect: Dialect, documents: usize) -> Result<(), Error> {
    if text.len() < LARGE {
        return Ok(());
    }
    let mut parser = Parser::new(text, dialect, Nothing)?;
    std::iter::from_fn(|| parser.next_document().transpose())
        .take(documents)
        .collect()
}

struct Nothing;

impl Build for Nothing {
    type Value = ();
    const READS_ENTRIES: bool = false;

    fn scalar(&mut self, _: &RawScalar, _: usize) -> Scan<()> {
        Ok(())
    }

    fn list(&mut self, _: Drain<()>, _: Mark, _: usize) {}

    fn map(&mut self, _: Drain<(RawScalar, ())>, _: Mark, _: usize) -> Scan<()> {
        Ok(())
    }
}
