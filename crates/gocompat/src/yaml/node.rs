//! A tree that remembers where and how each value was written.

use std::sync::Arc;
use std::vec::Drain;

use rustc_hash::FxHashMap;

use super::cursor::{Mark, Scan};
use super::parser::Build;
use super::resolve::{self, RawScalar};
use super::{Dialect, Position, Style, merge};
use crate::{Data, Map, Text};

/// A value and its place. Cheap to clone.
///
/// Aliases and merge keys are resolved; what they bring has the position of its definition.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Where the value starts. For an omitted value, just after its indicator.
    pub position: Position,
    /// The value.
    pub kind: Kind,
}

/// The shape of a [`Node`].
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A scalar, which may be null.
    Scalar(Scalar),
    /// A list.
    List(Arc<[Node]>),
    /// A map in the order written. Each key stands once.
    Map(Arc<[Entry]>),
}

/// A scalar, both as written and as understood.
#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    /// The text without quotes or escapes: `1.10` stays `1.10`.
    pub text: Text,
    /// How it was written.
    pub style: Style,
    /// What it means in the dialect.
    pub value: Data,
}

/// One key of a map, and its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The key as [`Data`] has it: `010` is `8`.
    pub key: Text,
    /// The key as written, which is what a Go `map[string]T` receives from `yaml.v3`.
    pub key_text: Text,
    /// Whether the key is a string, and not a number, a boolean or the like.
    pub key_is_string: bool,
    /// Where the key starts.
    pub position: Position,
    /// The value.
    pub value: Node,
}

impl Node {
    /// The scalar, if this is one.
    pub fn as_scalar(&self) -> Option<&Scalar> {
        match &self.kind {
            Kind::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The items, if this is a list.
    pub fn as_list(&self) -> Option<&[Node]> {
        match &self.kind {
            Kind::List(items) => Some(items),
            _ => None,
        }
    }

    /// The entries, if this is a map.
    pub fn as_map(&self) -> Option<&[Entry]> {
        match &self.kind {
            Kind::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Whether this is null, written or omitted.
    pub fn is_null(&self) -> bool {
        self.as_scalar()
            .is_some_and(|scalar| scalar.value.is_null())
    }

    /// What a Go `string` field receives: the text of any scalar but null.
    pub fn as_text(&self) -> Option<&str> {
        let scalar = self.as_scalar().filter(|scalar| !scalar.value.is_null())?;
        Some(scalar.value.as_str().unwrap_or(&scalar.text))
    }

    /// What a Go `bool` field receives: a boolean, or a word such as `yes` or `off`.
    pub fn as_bool(&self) -> Option<bool> {
        let value = &self.as_scalar()?.value;
        value
            .as_bool()
            .or_else(|| resolve::old_bool(value.as_str()?))
    }

    /// The value under `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.as_map()?.iter().find(|entry| &*entry.key == key)?;
        Some(&entry.value)
    }

    /// The value without positions, as [`parse`](super::parse) gives it.
    pub fn to_data(&self) -> Data {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.value.clone(),
            Kind::List(items) => items.iter().map(Self::to_data).collect::<Vec<_>>().into(),
            Kind::Map(entries) => {
                let pairs = entries
                    .iter()
                    .map(|entry| (entry.key.clone(), entry.value.to_data()));
                pairs.collect::<Map>().into()
            }
        }
    }
}

pub(super) struct NodeBuilder {
    dialect: Dialect,
    /// The offset at which each line starts.
    lines: Vec<usize>,
    /// The offset of every byte that continues a character, so that long lines cost no more.
    continuations: Vec<usize>,
}

impl NodeBuilder {
    pub(super) fn new(text: &str, dialect: Dialect) -> Self {
        let bytes = text.as_bytes();
        let first = if text.starts_with('\u{feff}') { 3 } else { 0 };
        let later = memchr::memchr2_iter(b'\n', b'\r', bytes).map(|offset| offset + 1);
        let mut continuations = Vec::new();
        if !text.is_ascii() {
            continuations.extend((0..bytes.len()).filter(|offset| !text.is_char_boundary(*offset)));
        }
        Self {
            dialect,
            lines: [first].into_iter().chain(later).collect(),
            continuations,
        }
    }

    fn position(&self, mark: Mark) -> Position {
        let line = self.lines.partition_point(|start| *start <= mark.offset);
        let start = self.lines[line.saturating_sub(1)];
        let characters = |offset| offset - self.continuations.partition_point(|at| *at < offset);
        Position {
            line: mark.line,
            column: characters(mark.offset) - characters(start) + 1,
        }
    }
}

/// Entries in the order written, each key once.
#[derive(Default)]
struct Entries {
    entries: Vec<Entry>,
    places: FxHashMap<Text, usize>,
}

impl Entries {
    fn add(&mut self, entry: Entry, replaces: bool) {
        let place = *self
            .places
            .entry(entry.key.clone())
            .or_insert(self.entries.len());
        match self.entries.get_mut(place) {
            Some(earlier) if replaces => *earlier = entry,
            Some(_) => {}
            None => self.entries.push(entry),
        }
    }
}

impl Build for NodeBuilder {
    type Value = Node;

    fn scalar(&mut self, raw: &RawScalar, _: usize) -> Scan<Node> {
        let text = Text::from(raw.text.as_ref());
        let value = raw
            .typed_value(self.dialect)?
            .unwrap_or_else(|| Data::Str(text.clone()));
        let scalar = Scalar {
            text,
            style: raw.style,
            value,
        };
        Ok(Node {
            position: self.position(raw.start),
            kind: Kind::Scalar(scalar),
        })
    }

    fn list(&mut self, items: Drain<Node>, start: Mark, _: usize) -> Node {
        Node {
            position: self.position(start),
            kind: Kind::List(items.collect()),
        }
    }

    fn map(&mut self, written: Drain<(RawScalar, Node)>, start: Mark, _: usize) -> Scan<Node> {
        merge::refuse_repeats(written.as_slice(), self.dialect)?;
        let mut map = Entries::default();
        map.places.reserve(written.len());
        for (raw, value) in written {
            if raw.is_merge_key() {
                let listed = value.as_list().unwrap_or(std::slice::from_ref(&value));
                let (sources, replaces) = merge::sources(&raw, listed, Node::as_map, self.dialect)?;
                for entry in sources.into_iter().flatten() {
                    map.add(entry.clone(), replaces);
                }
            } else {
                let key_text = Text::from(raw.text.as_ref());
                let key = raw
                    .respelled_key(self.dialect)?
                    .unwrap_or_else(|| key_text.clone());
                let key_is_string = matches!(raw.typed(self.dialect)?, None | Some(Data::Str(_)));
                let position = self.position(raw.start);
                map.add(
                    Entry {
                        key,
                        key_text,
                        key_is_string,
                        position,
                        value,
                    },
                    true,
                );
            }
        }
        Ok(Node {
            position: self.position(start),
            kind: Kind::Map(map.entries.into()),
        })
    }
}
