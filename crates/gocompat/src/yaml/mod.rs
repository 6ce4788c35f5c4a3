//! YAML as Go's libraries read and write it.
//!
//! Checksum annotations hash `toYaml` output, and charts lean on what Go's parser lets through, so
//! this follows those libraries where they part from the specification. The parser borrows from
//! its input and builds the result in one pass, since every rendered manifest goes through it.

mod bounds;
mod cursor;
mod data;
mod merge;
mod node;
mod order;
mod parser;
mod resolve;
mod style;
#[cfg(test)]
mod tests;
mod timestamp;
mod tokens;
mod writer;

pub use bounds::check_limits;
pub use node::{Entry, Kind, Node, Scalar};
pub use resolve::float32_text;
pub use writer::{Ordered, WriteError, ordered_to_string, to_string};

use crate::{Data, bytes, text};
use data::DataBuilder;
use node::NodeBuilder;
use parser::Parser;

/// How deep maps and lists may nest.
pub const MAX_DEPTH: usize = 256;

/// How many nodes the aliases of one text may stand for. Each 32 bytes of a scalar count as one.
const MAX_ALIASED_NODES: usize = 2_000_000;
/// How many nodes one text may have, counted in the same way.
const MAX_NODES: usize = 10_000_000;
/// How many names of anchors one text may have.
const MAX_ANCHORS: usize = 100_000;

/// Whose reading of YAML to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// `sigs.k8s.io/yaml`, for charts and release values files. `yes` is true, every number is a
    /// float, a date is a string and the last of a repeated key wins. Output folds at 80 columns,
    /// with lists flush with their key.
    Helm,
    /// `yaml.v3`, for state files and their values. `yes` is a string, a date is a time and a
    /// repeated key is an error. Output is not folded, and lists are indented.
    Helmfile,
    /// `yaml.v2`: as [`Dialect::Helm`], but integers stay integers. It is how manifests are read,
    /// and what helmfile speaks under `HELMFILE_GO_YAML_V3=false`.
    Kubernetes,
}

/// How a scalar was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Bare.
    Plain,
    /// In `'`.
    SingleQuoted,
    /// In `"`.
    DoubleQuoted,
    /// After `|`.
    Literal,
    /// After `>`.
    Folded,
}

/// A place in a text. Both count from 1; columns count characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// Text that is not YAML, or is past a limit. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {problem}", position.line, position.column)]
pub struct Error {
    /// Where the problem was found.
    pub position: Position,
    /// The cause. It may name a key or an anchor, and never holds a value.
    pub problem: String,
}

/// Reads the first document and, like Go's `Unmarshal`, does not look at what follows it.
/// A text with no document gives [`Data::Null`].
pub fn parse(text: &str, dialect: Dialect) -> Result<Data, Error> {
    bounds::check(text, dialect, 1)?;
    let first = Parser::new(text, dialect, DataBuilder::whole(dialect))?.next_document()?;
    Ok(first.unwrap_or_default())
}

/// As [`parse`], for a string of a template. That may hold the very bytes of a file, which
/// `readFile` and `.Files.Get` do not decode, so this is where they become text.
pub fn parse_go_string(string: &str, dialect: Dialect) -> Result<Data, Error> {
    let text = text::decode(bytes::from_text(string)).map_err(|error| Error {
        position: Position {
            line: error.line,
            column: 1,
        },
        problem: "found a byte that is not UTF-8".into(),
    })?;
    parse(&text, dialect)
}

/// Reads every document. An empty one gives [`Data::Null`].
pub fn parse_all(text: &str, dialect: Dialect) -> Result<Vec<Data>, Error> {
    bounds::check(text, dialect, usize::MAX)?;
    Parser::new(text, dialect, DataBuilder::whole(dialect))?.all_documents()
}

/// Checks the first document as [`parse`] does, but need only keep its top `levels` of maps and
/// lists. Deeper ones may come back empty, which is several times as fast.
pub fn parse_outline(text: &str, dialect: Dialect, levels: usize) -> Result<Data, Error> {
    bounds::check(text, dialect, 1)?;
    let mut parser = Parser::new(text, dialect, DataBuilder::outline(dialect, levels))?;
    let outline = parser.next_document()?;
    if parser.met_alias() {
        return parse(text, dialect);
    }
    Ok(outline.unwrap_or_default())
}

/// Reads the first document with positions, or `None` if the text has no document.
pub fn parse_node(text: &str, dialect: Dialect) -> Result<Option<Node>, Error> {
    bounds::check(text, dialect, 1)?;
    Parser::new(text, dialect, NodeBuilder::new(text, dialect))?.next_document()
}

/// Reads every document with positions. An empty one gives a null scalar.
pub fn parse_nodes(text: &str, dialect: Dialect) -> Result<Vec<Node>, Error> {
    bounds::check(text, dialect, usize::MAX)?;
    Parser::new(text, dialect, NodeBuilder::new(text, dialect))?.all_documents()
}

/// The first character that cannot be seen and changes what a valid text says. For a warning.
pub fn invisible_character(text: &str) -> Option<Error> {
    stray_mark(text).or_else(|| no_break_space_after_key(text))
}

/// Copying from a web page leaves one, and it makes the whole line a string.
fn no_break_space_after_key(text: &str) -> Option<Error> {
    let colons = memchr::memmem::find_iter(text.as_bytes(), ":\u{a0}");
    let (before, key) = colons.map(|at| &text[..at]).find_map(|before| {
        let indented =
            before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_-./".contains(c));
        let earlier = indented.trim_end_matches([' ', '-']);
        (indented.len() < before.len() && (earlier.is_empty() || earlier.ends_with('\n')))
            .then(|| (earlier, &before[earlier.len()..]))
    })?;
    Some(Error {
        position: Position {
            line: before.matches('\n').count() + 1,
            column: key.len() + 2,
        },
        problem:
            "a no-break space follows the colon, so this line is read as text and not as a key"
                .into(),
    })
}

/// Joining files leaves a byte-order mark at the start of a line, which Go takes for a part of the key.
fn stray_mark(text: &str) -> Option<Error> {
    let marks = memchr::memmem::find_iter(text.as_bytes(), "\u{feff}");
    let before = marks.map(|at| &text[..at]).find(|before| {
        before.trim_end_matches(' ').ends_with('\n') && !before.trim_end().ends_with("---")
    })?;
    Some(Error {
        position: Position {
            line: before.matches('\n').count() + 1,
            column: before.len() - before.trim_end_matches(' ').len() + 1,
        },
        problem: "an invisible byte-order mark is read as a part of this line".into(),
    })
}
