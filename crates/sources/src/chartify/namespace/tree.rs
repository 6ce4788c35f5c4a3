//! Manifests as they were written: with styles, anchors and places.

use std::iter::Peekable;
use std::vec::IntoIter;

use granit_parser::{Event, Options, Parser, Placement, ScalarStyle, Span, StructureStyle, Tag};

use super::comments::{Comment, Comments};

pub(super) struct Node {
    pub(super) shape: Shape,
    /// The anchor and the tag.
    pub(super) properties: String,
    pub(super) line: usize,
    pub(super) last_line: usize,
}

pub(super) enum Shape {
    Scalar(String, ScalarStyle),
    /// With its `*`.
    Alias(String),
    Collection {
        items: Vec<Item>,
        is_map: bool,
        is_flow: bool,
    },
}

/// An entry of a map, or of a list when it has no key.
pub(super) struct Item {
    pub(super) key: Option<Node>,
    pub(super) value: Node,
    pub(super) line: usize,
    /// Of the key or the dash.
    pub(super) column: usize,
}

impl Node {
    pub(super) fn added(text: &str, style: ScalarStyle) -> Self {
        Self {
            shape: Shape::Scalar(text.to_owned(), style),
            properties: String::new(),
            line: 0,
            last_line: 0,
        }
    }

    pub(super) fn block_items(&self) -> Option<&[Item]> {
        match &self.shape {
            Shape::Collection {
                items,
                is_flow: false,
                ..
            } => Some(items),
            _ => None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(&self.shape, Shape::Scalar(text, ScalarStyle::Plain) if text.is_empty())
    }

    pub(super) fn is_block_scalar(&self) -> bool {
        matches!(
            self.shape,
            Shape::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded)
        )
    }
}

/// The documents, each with the line of its start, and all the comments.
pub(super) fn read(text: &str) -> Result<(Vec<(usize, Node)>, Comments), String> {
    let mut options = Options::default();
    options.emit_anchor_events = true;
    options.emit_comments = true;
    options.strict_indentation = false;
    options.max_buffered_comment_events = usize::MAX;
    let (mut events, mut comments) = (Vec::new(), Comments::default());
    for event in Parser::new_from_str_with_options(text, options) {
        match event.map_err(|cause| cause.to_string())? {
            (Event::Comment(body, placement), span) => {
                let comment = Comment {
                    text: format!("#{body}"),
                    line: span.start.line(),
                    column: span.start.col(),
                };
                comments.add(comment, placement == Placement::Right);
            }
            other => events.push(other),
        }
    }
    let mut reader = Reader {
        events: events.into_iter().peekable(),
        text,
        lines: text.lines().collect(),
    };
    let mut documents = Vec::new();
    while let Some((event, span)) = reader.events.next() {
        if matches!(event, Event::DocumentStart(..))
            && let Some(root) = reader.node()
        {
            documents.push((span.start.line(), root));
        }
    }
    Ok((documents, comments))
}

struct Reader<'a> {
    events: Peekable<IntoIter<(Event<'a>, Span)>>,
    text: &'a str,
    lines: Vec<&'a str>,
}

impl Reader<'_> {
    fn node(&mut self) -> Option<Node> {
        let (event, span) = self.events.next()?;
        let anchor = match self
            .events
            .next_if(|(event, _)| matches!(event, Event::Anchor(..)))
        {
            Some((Event::Anchor(_, name), _)) => Some(format!("&{name}")),
            _ => None,
        };
        let properties = anchor
            .into_iter()
            .chain(event.tag().map(Tag::original))
            .collect::<Vec<_>>()
            .join(" ");
        let source = self
            .text
            .get(span.start.byte_offset()?..span.end.byte_offset()?)
            .unwrap_or_default();
        let line = span.start.line();
        let mut last_line = line + source.trim_end().matches('\n').count();
        let shape = match event {
            // The parser spells an omitted value as a tilde, and gives it the place of what follows.
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if text.is_empty() || (text == "~" && source != "~") =>
            {
                last_line = 0;
                Shape::Scalar(String::new(), ScalarStyle::Plain)
            }
            Event::Scalar(text, style, ..) => Shape::Scalar(text.into_owned(), style),
            Event::Alias(_) => Shape::Alias(source.to_owned()),
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                let is_map = matches!(event, Event::MappingStart(..));
                let items = self.items(is_map, line)?;
                last_line = self.events.next()?.1.start.line();
                Shape::Collection {
                    items,
                    is_map,
                    is_flow: style == StructureStyle::Flow,
                }
            }
            _ => return None,
        };
        Some(Node {
            shape,
            properties,
            line,
            last_line,
        })
    }

    fn items(&mut self, is_map: bool, first_line: usize) -> Option<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.events.peek()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                return Some(items);
            }
            let (mut line, mut column) = (span.start.line(), span.start.col());
            let key = if is_map { Some(self.node()?) } else { None };
            if !is_map {
                (line, column) = self
                    .dash_before(line, column, first_line)
                    .unwrap_or((line, column));
            }
            items.push(Item {
                key,
                value: self.node()?,
                line,
                column,
            });
        }
    }

    /// The parser reports no place for the dash of a list item, which may be on an earlier line.
    fn dash_before(&self, line: usize, column: usize, first_line: usize) -> Option<(usize, usize)> {
        let own = self.lines.get(line.checked_sub(1)?)?;
        let before = own.get(..column).unwrap_or(own);
        if !before.trim().is_empty() {
            return Some((line, before.rfind('-')?));
        }
        let earlier = (first_line.max(1)..line)
            .rev()
            .filter_map(|line| Some((line, *self.lines.get(line - 1)?)));
        let (line, text) = earlier
            .take(100)
            .find(|(_, text)| !text.trim().is_empty() && !text.trim_start().starts_with('#'))?;
        Some((
            line,
            text.find('-')
                .filter(|_| text.trim_start().starts_with('-'))?,
        ))
    }
}
