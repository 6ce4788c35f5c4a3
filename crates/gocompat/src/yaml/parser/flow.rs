//! Maps and lists in braces and brackets.

use super::{Build, Parsed, Parser, Properties, as_key};
use crate::yaml::cursor::Scan;

impl<'a, B: Build> Parser<'a, B> {
    pub(super) fn flow(&mut self, indent: isize) -> Scan<B::Value> {
        let start = self.cursor.mark();
        let is_list = self.cursor.peek() == b'[';
        let (closer, expected) = if is_list {
            (b']', "did not find expected ',' or ']'")
        } else {
            (b'}', "did not find expected ',' or '}'")
        };
        let was_in_flow = std::mem::replace(&mut self.cursor.in_flow, true);
        let (first_item, first_entry) = (self.items.len(), self.entries.len());
        loop {
            self.cursor.offset += 1;
            if self.flow_token()? == closer {
                break;
            }
            self.flow_entry(indent, is_list)?;
            match self.flow_token()? {
                b',' => {}
                byte if byte == closer => break,
                _ => return self.unexpected(expected),
            }
        }
        self.cursor.offset += 1;
        self.cursor.in_flow = was_in_flow;
        self.cursor.key_allowed = false;
        if is_list {
            Ok(self
                .builder
                .list(self.items.drain(first_item..), start, self.depth - 1))
        } else {
            self.builder
                .map(self.entries.drain(first_entry..), start, self.depth - 1)
        }
    }

    fn flow_token(&mut self) -> Scan<u8> {
        self.cursor.skip_to_token();
        if self.cursor.at_document_end() {
            return self
                .cursor
                .fail("did not find expected ']' or '}' before the document's end");
        }
        Ok(self.cursor.peek())
    }

    fn flow_node(&mut self, indent: isize) -> Parsed<'a, B> {
        let mut properties = Properties::default();
        while matches!(self.flow_token()?, b'&' | b'!') {
            let more = self.properties()?;
            properties = self.combine(properties, more)?;
        }
        self.content(indent, properties)
    }

    /// Parses what stands between two commas. In a list, `key: value` is a map of one entry.
    fn flow_entry(&mut self, indent: isize, in_list: bool) -> Scan<()> {
        let start = self.cursor.mark();
        let explicit = self.cursor.peek() == b'?';
        self.cursor.offset += usize::from(explicit);
        let item = self.flow_node(indent)?;
        let has_value = self.flow_token()? == b':' && (explicit || self.is_implicit_key(start));
        if in_list && !has_value && !explicit {
            let value = self.value(item)?;
            self.items.push(value);
            return Ok(());
        }
        let key = as_key(item, start)?;
        self.cursor.offset += usize::from(has_value);
        let item = if has_value && !matches!(self.flow_token()?, b',' | b']' | b'}') {
            self.flow_node(indent)?
        } else {
            self.empty(start, Properties::default())?
        };
        let value = self.value(item)?;
        if B::READS_ENTRIES || in_list {
            self.entries.push((key, value));
        }
        if in_list {
            let entry = self.entries.drain(self.entries.len() - 1..);
            self.items.push(self.builder.map(entry, start, self.depth)?);
        }
        Ok(())
    }
}
