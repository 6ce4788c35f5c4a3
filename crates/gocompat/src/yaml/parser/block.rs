//! Maps and lists that are laid out by indentation.

use super::{Build, Item, Parsed, Parser, Properties, as_key, key_is_not_scalar};
use crate::yaml::Style;
use crate::yaml::cursor::{Fault, Mark, Scan};
use crate::yaml::resolve::RawScalar;

impl<'a, B: Build> Parser<'a, B> {
    /// Parses the node after an indicator of the block collection at column `indent`.
    /// The value of a key may be a list at the key's own column.
    pub(super) fn block_node(&mut self, indent: isize, after_key: bool) -> Parsed<'a, B> {
        let after_indicator = self.cursor.mark();
        // Properties on a line of their own belong to the node, others to its first key if it has one.
        let mut properties = Properties::default();
        loop {
            self.cursor.skip_to_token();
            let (start, column) = (self.cursor.mark(), self.cursor.column());
            if column < indent || self.cursor.at_document_end() {
                return self.empty(after_indicator, properties);
            }
            if self.cursor.at_indicator(b'-') && (column > indent || after_key) {
                return self.collection(properties, |this| this.block_list(column == indent));
            }
            if column == indent && !matches!(self.cursor.peek(), b'|' | b'>') {
                return self.empty(after_indicator, properties);
            }
            if self.cursor.at_indicator(b'?') {
                return self.collection(properties, |this| this.block_map(start, column, None));
            }
            let may_be_key = self.cursor.key_allowed;
            let inline = self.properties()?;
            if !inline.is_empty() && (self.cursor.key_allowed || self.cursor.peek() == 0) {
                properties = self.combine(properties, inline)?;
                continue;
            }
            if matches!(self.cursor.peek(), b'|' | b'>') {
                let properties = self.combine(properties, inline)?;
                let folded = self.cursor.peek() == b'>';
                let style = if folded {
                    Style::Folded
                } else {
                    Style::Literal
                };
                let text = self.cursor.block_scalar(indent)?;
                return self.scalar(text.into(), style, start, properties);
            }
            if matches!(self.cursor.peek(), b'[' | b'{') {
                let properties = self.combine(properties, inline)?;
                let collection = self.content(indent, properties)?;
                if self.at_colon() {
                    return Err(key_is_not_scalar(start));
                }
                return Ok(collection);
            }
            let item = self.content(indent, inline)?;
            if !self.at_colon() {
                self.combine(properties, inline)?;
                return self.decorate(item, properties);
            }
            if !may_be_key || !self.is_implicit_key(start) {
                return self
                    .cursor
                    .fail("mapping values are not allowed in this context");
            }
            let key = Some(as_key(item, start)?);
            return self.collection(properties, |this| this.block_map(start, column, key));
        }
    }

    /// Whether a colon follows on the line of the last token.
    fn at_colon(&mut self) -> bool {
        if self.cursor.key_allowed {
            return false;
        }
        self.cursor.skip_blanks();
        self.cursor.at_indicator(b':')
    }

    fn block_list(&mut self, flush_with_key: bool) -> Scan<B::Value> {
        let (start, indent) = (self.cursor.mark(), self.cursor.column());
        let first = self.items.len();
        loop {
            if !self.cursor.key_allowed {
                return self
                    .cursor
                    .fail("block sequence entries are not allowed in this context");
            }
            self.cursor.offset += 1;
            let item = self.block_node(indent, false)?;
            let value = self.value(item)?;
            self.items.push(value);
            if self.block_ends(indent) {
                break;
            }
            if self.cursor.column() > indent || !self.cursor.at_indicator(b'-') {
                if flush_with_key {
                    break;
                }
                return self.unexpected("did not find expected '-' indicator");
            }
        }
        Ok(self
            .builder
            .list(self.items.drain(first..), start, self.depth - 1))
    }

    fn block_map(
        &mut self,
        start: Mark,
        indent: isize,
        mut first_key: Option<RawScalar<'a>>,
    ) -> Scan<B::Value> {
        let first = self.entries.len();
        loop {
            let (key, item) = if first_key.is_none() && self.cursor.at_indicator(b'?') {
                self.explicit_entry(indent)?
            } else {
                let key = match first_key.take() {
                    Some(key) => key,
                    None => self.implicit_key(indent)?,
                };
                self.cursor.offset += 1;
                (key, self.block_node(indent, true)?)
            };
            let value = self.value(item)?;
            if B::READS_ENTRIES {
                self.entries.push((key, value));
            }
            if self.block_ends(indent) {
                return self
                    .builder
                    .map(self.entries.drain(first..), start, self.depth - 1);
            }
            if self.cursor.column() > indent || !self.cursor.key_allowed {
                return self.unexpected("did not find expected key");
            }
        }
    }

    fn block_ends(&mut self, indent: isize) -> bool {
        self.cursor.skip_to_token();
        self.cursor.column() < indent || self.cursor.at_document_end()
    }

    /// Parses a key of a block map, up to its colon.
    fn implicit_key(&mut self, indent: isize) -> Scan<RawScalar<'a>> {
        let start = self.cursor.mark();
        if !self.cursor.at_plain() && !b"\"'&*![{".contains(&self.cursor.peek()) {
            return self.unexpected("did not find expected key");
        }
        let properties = self.properties()?;
        let item = self.content(indent, properties)?;
        if !self.at_colon() || !self.is_implicit_key(start) {
            return Err(Fault::new(start, "could not find expected ':'"));
        }
        as_key(item, start)
    }

    fn explicit_entry(&mut self, indent: isize) -> Scan<(RawScalar<'a>, Item<'a, B::Value>)> {
        let start = self.cursor.mark();
        if !self.cursor.key_allowed {
            return self
                .cursor
                .fail("mapping keys are not allowed in this context");
        }
        self.cursor.offset += 1;
        let key = as_key(self.block_node(indent, true)?, start)?;
        if self.block_ends(indent)
            || self.cursor.column() > indent
            || !self.cursor.at_indicator(b':')
        {
            return Ok((key, self.empty(start, Properties::default())?));
        }
        self.cursor.offset += 1;
        Ok((key, self.block_node(indent, true)?))
    }
}
