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

/// Fails if all documents of a text together are past a limit. It is for a reader that cuts the text
/// up and parses each piece, so bad syntax is left for that reader to find.
pub fn check_limits(text: &str, dialect: Dialect) -> Result<(), Error> {
    let Ok(mut parser) = Parser::new(text, dialect, Nothing) else {
        return Ok(());
    };
    let read: Result<(), Error> =
        std::iter::from_fn(|| parser.next_document().transpose()).collect();
    if parser.is_past_a_limit() {
        read
    } else {
        Ok(())
    }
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
