//! The grammar: documents, block and flow collections, anchors and tags.
//!
//! A recursive descent that accepts what Go's token-based parser accepts, and words its errors
//! alike so that people can search for them. Go refuses every key that is not a scalar, so one
//! scalar of look-ahead tells a key from a value.

mod block;
mod flow;

use std::borrow::Cow;
use std::vec::Drain;

use rustc_hash::FxHashMap;

use super::cursor::{Cursor, Fault, Mark, Scan};
use super::resolve::{RawScalar, Tag};
use super::{Dialect, Error, MAX_ALIASED_NODES, MAX_ANCHORS, MAX_DEPTH, MAX_NODES, Style};

/// The most characters between the start of a key and its colon.
const MAX_IMPLICIT_KEY: usize = 1024;

/// Makes a tree from the bottom up. `depth` counts the collections around the thing being made.
pub(super) trait Build {
    type Value: Clone;
    /// Whether [`Build::map`] needs the entries, which take much room in a long map.
    const READS_ENTRIES: bool = true;

    fn scalar(&mut self, scalar: &RawScalar, depth: usize) -> Scan<Self::Value>;
    fn list(&mut self, items: Drain<Self::Value>, start: Mark, depth: usize) -> Self::Value;
    fn map(
        &mut self,
        entries: Drain<(RawScalar, Self::Value)>,
        start: Mark,
        depth: usize,
    ) -> Scan<Self::Value>;
}

/// A node that may yet turn out to be a key.
#[derive(Clone)]
enum Item<'a, V> {
    Scalar(RawScalar<'a>),
    Collection(V),
}

#[derive(Clone, Copy, Default)]
struct Properties<'a> {
    anchor: Option<&'a str>,
    tag: Option<Tag>,
}

impl Properties<'_> {
    fn is_empty(&self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }
}

struct Anchored<'a, V> {
    item: Item<'a, V>,
    nodes: usize,
    height: usize,
}

pub(super) struct Parser<'a, B: Build> {
    cursor: Cursor<'a>,
    builder: B,
    anchors: FxHashMap<&'a str, Anchored<'a, B::Value>>,
    /// The items and entries of all open collections, innermost last.
    items: Vec<B::Value>,
    entries: Vec<(RawScalar<'a>, B::Value)>,
    depth: usize,
    deepest: usize,
    nodes: usize,
    aliased_nodes: usize,
    past_first_document: bool,
}

type Parsed<'a, B> = Scan<Item<'a, <B as Build>::Value>>;

impl<'a, B: Build> Parser<'a, B> {
    pub(super) fn new(text: &'a str, dialect: Dialect, builder: B) -> Result<Self, Error> {
        Ok(Self {
            cursor: Cursor::new(text, dialect).map_err(|fault| fault.locate(text))?,
            builder,
            anchors: FxHashMap::default(),
            items: Vec::new(),
            entries: Vec::new(),
            depth: 0,
            deepest: 0,
            nodes: 0,
            aliased_nodes: 0,
            past_first_document: false,
        })
    }

    pub(super) fn met_alias(&self) -> bool {
        self.aliased_nodes > 0
    }

    pub(super) fn next_document(&mut self) -> Result<Option<B::Value>, Error> {
        self.document()
            .map_err(|fault| fault.locate(self.cursor.text))
    }

    pub(super) fn all_documents(mut self) -> Result<Vec<B::Value>, Error> {
        std::iter::from_fn(|| self.next_document().transpose()).collect()
    }

    fn document(&mut self) -> Scan<Option<B::Value>> {
        let cursor = &mut self.cursor;
        let mut needs_marker = std::mem::replace(&mut self.past_first_document, true);
        cursor.skip_to_token();
        while needs_marker && cursor.at_document_marker() && cursor.peek() == b'.' {
            cursor.offset += 3;
            cursor.key_allowed = false;
            cursor.skip_to_token();
        }
        while cursor.column() == 0 && cursor.peek() == b'%' {
            if !cursor.rest().starts_with(b"%YAML ") && !cursor.rest().starts_with(b"%TAG ") {
                return cursor.fail("found unknown directive name");
            }
            cursor.take_line();
            cursor.skip_to_token();
            needs_marker = true;
        }
        if cursor.peek() == 0 {
            return Ok(None);
        } else if cursor.at_document_marker() && cursor.peek() == b'-' {
            cursor.offset += 3;
            cursor.key_allowed = false;
        } else if needs_marker {
            return cursor.fail("did not find expected <document start>");
        } else if cursor.at_document_marker() {
            return cursor.fail("did not find expected node content");
        }
        let root = self.block_node(-1, false)?;
        self.value(root).map(Some)
    }

    fn is_implicit_key(&self, start: Mark) -> bool {
        let key = || &self.cursor.text[start.offset..self.cursor.offset];
        start.line == self.cursor.line
            && (self.cursor.offset - start.offset <= MAX_IMPLICIT_KEY
                || key().chars().count() <= MAX_IMPLICIT_KEY)
    }

    /// Parses an alias, a flow collection, or a scalar that is not a block.
    #[inline]
    fn content(&mut self, indent: isize, properties: Properties<'a>) -> Parsed<'a, B> {
        let start = self.cursor.mark();
        let (text, style) = match self.cursor.peek() {
            b'"' => (self.cursor.quoted()?, Style::DoubleQuoted),
            b'\'' => (self.cursor.quoted()?, Style::SingleQuoted),
            b'[' | b'{' => return self.collection(properties, |this| this.flow(indent)),
            b'*' if properties.is_empty() => return self.alias(),
            _ if self.cursor.at_plain() => (self.cursor.plain(indent)?, Style::Plain),
            b',' | b']' | b'}' | b':' if !properties.is_empty() => ("".into(), Style::Plain),
            b':' if !self.cursor.in_flow && !self.cursor.key_allowed => {
                return self
                    .cursor
                    .fail("mapping values are not allowed in this context");
            }
            _ => return self.unexpected("did not find expected node content"),
        };
        self.scalar(text, style, start, properties)
    }

    /// Scans an anchor and a tag on the current line, and moves to the token after them.
    #[inline]
    fn properties(&mut self) -> Scan<Properties<'a>> {
        let mut properties = Properties::default();
        while matches!(self.cursor.peek(), b'&' | b'!') {
            let mut more = Properties::default();
            if self.cursor.peek() == b'&' {
                more.anchor = Some(self.cursor.anchor_name()?);
            } else {
                more.tag = Some(self.cursor.tag()?);
            }
            properties = self.combine(properties, more)?;
            self.cursor.key_allowed = false;
            self.cursor.skip_to_token();
            if self.cursor.key_allowed {
                break;
            }
        }
        Ok(properties)
    }

    fn combine(&self, one: Properties<'a>, other: Properties<'a>) -> Scan<Properties<'a>> {
        if one.anchor.and(other.anchor).is_some() || one.tag.and(other.tag).is_some() {
            return self.cursor.fail("found a second anchor or tag on one node");
        }
        Ok(Properties {
            anchor: one.anchor.or(other.anchor),
            tag: one.tag.or(other.tag),
        })
    }

    fn alias(&mut self) -> Parsed<'a, B> {
        let start = self.cursor.mark();
        let name = self.cursor.anchor_name()?;
        self.cursor.key_allowed = false;
        let Some(anchored) = self.anchors.get(name) else {
            return Err(Fault::new(
                start,
                format!("unknown anchor '{name}' referenced"),
            ));
        };
        self.nodes += anchored.nodes;
        self.aliased_nodes += anchored.nodes;
        if self.aliased_nodes > MAX_ALIASED_NODES {
            let problem = format!("aliases expand past the limit of {MAX_ALIASED_NODES} nodes");
            return Err(Fault::new(start, problem));
        }
        self.deepest = self.deepest.max(self.depth + anchored.height);
        if self.deepest > MAX_DEPTH {
            return Err(too_deep(start));
        }
        Ok(anchored.item.clone())
    }

    /// Runs `parse` one level down, and records the result under its anchor.
    fn collection(
        &mut self,
        properties: Properties<'a>,
        parse: impl FnOnce(&mut Self) -> Scan<B::Value>,
    ) -> Parsed<'a, B> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep(self.cursor.mark()));
        }
        if let Some(name) = properties.anchor {
            self.anchors.remove(name);
        }
        self.depth += 1;
        let (nodes, deepest) = (self.nodes, std::mem::replace(&mut self.deepest, self.depth));
        let item = Item::Collection(parse(self)?);
        self.depth -= 1;
        self.count(1)?;
        if let Some(name) = properties.anchor {
            self.remember(name, &item, self.nodes - nodes, self.deepest - self.depth)?;
        }
        self.deepest = self.deepest.max(deepest);
        Ok(item)
    }

    /// Whether the documents so far have more nodes, aliases or anchors than a text may.
    pub(super) fn is_past_a_limit(&self) -> bool {
        self.nodes > MAX_NODES
            || self.aliased_nodes > MAX_ALIASED_NODES
            || self.anchors.len() > MAX_ANCHORS
    }

    #[inline]
    fn count(&mut self, nodes: usize) -> Scan<()> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES {
            return self.past_limit("nodes", MAX_NODES);
        }
        Ok(())
    }

    #[cold]
    fn past_limit(&self, what: &str, limit: usize) -> Scan<()> {
        self.cursor
            .fail(&format!("the text is past the limit of {limit} {what}"))
    }

    fn remember(
        &mut self,
        name: &'a str,
        item: &Item<'a, B::Value>,
        nodes: usize,
        height: usize,
    ) -> Scan<()> {
        let item = item.clone();
        self.anchors.insert(
            name,
            Anchored {
                item,
                nodes,
                height,
            },
        );
        if self.anchors.len() > MAX_ANCHORS {
            return self.past_limit("anchors", MAX_ANCHORS);
        }
        Ok(())
    }

    fn empty(&mut self, start: Mark, properties: Properties<'a>) -> Parsed<'a, B> {
        self.scalar("".into(), Style::Plain, start, properties)
    }

    #[inline]
    fn scalar(
        &mut self,
        text: Cow<'a, str>,
        style: Style,
        start: Mark,
        properties: Properties<'a>,
    ) -> Parsed<'a, B> {
        self.count(weight(&text))?;
        let scalar = RawScalar {
            text,
            style,
            tag: None,
            start,
        };
        self.decorate(Item::Scalar(scalar), properties)
    }

    /// Gives a scalar its tag, and records it under its anchor.
    #[inline]
    fn decorate(
        &mut self,
        mut item: Item<'a, B::Value>,
        properties: Properties<'a>,
    ) -> Parsed<'a, B> {
        if properties.is_empty() {
            return Ok(item);
        }
        let Item::Scalar(scalar) = &mut item else {
            return self.cursor.fail("an alias cannot have an anchor or a tag");
        };
        scalar.tag = properties.tag.or(scalar.tag);
        let nodes = weight(&scalar.text);
        if let Some(name) = properties.anchor {
            self.remember(name, &item, nodes, 0)?;
        }
        Ok(item)
    }

    #[inline]
    fn value(&mut self, item: Item<'a, B::Value>) -> Scan<B::Value> {
        match item {
            Item::Scalar(scalar) => self.builder.scalar(&scalar, self.depth),
            Item::Collection(value) => Ok(value),
        }
    }

    fn unexpected<T>(&self, expected: &str) -> Scan<T> {
        self.cursor.fail(match self.cursor.peek() {
            b'\t' => "found character that cannot start any token (a tab; indent with spaces)",
            b'`' => "found character that cannot start any token (a backtick)",
            b'@' | b'%' => "found character that cannot start any token",
            b':' if !self.cursor.in_flow && !self.cursor.key_allowed => {
                "mapping values are not allowed in this context"
            }
            _ => expected,
        })
    }
}

fn weight(text: &str) -> usize {
    1 + text.len() / 32
}

fn as_key<V>(item: Item<'_, V>, start: Mark) -> Scan<RawScalar<'_>> {
    match item {
        Item::Scalar(scalar) => Ok(scalar),
        Item::Collection(_) => Err(key_is_not_scalar(start)),
    }
}

fn key_is_not_scalar(start: Mark) -> Fault {
    Fault::new(
        start,
        "invalid map key: a map or a list cannot be a key (quote text that starts with '{{')",
    )
}

fn too_deep(start: Mark) -> Fault {
    Fault::new(
        start,
        format!("maps and lists nest past the limit of {MAX_DEPTH} levels"),
    )
}
