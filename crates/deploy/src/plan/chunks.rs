//! Cuts a large file of objects into pieces that can each be parsed alone.
//!
//! kubectl writes a whole cluster as one list, of gigabytes. This reads it as a stream, and cuts it
//! between two documents or two items of a list. A list that is cut is closed in one piece, and
//! opened again in the next by a copy of its header. A small file is one piece, unchanged.

use std::io::Read;
use std::path::Path;

use davit_gocompat::text::MAX_FILE_SIZE;
use encoding_rs::{DecoderResult, UTF_8};

use crate::Error;

/// The size from which a piece is cut at the next chance.
const PIECE_SIZE: usize = 4 << 20;
const MAX_TOTAL_SIZE: u64 = 16 << 30;
const READ_SIZE: usize = 64 << 10;

/// Calls `take` with each piece, and with what must be added to its line numbers to get the file's.
pub(super) fn read(
    reader: impl Read,
    name: &Path,
    take: impl FnMut(&str, usize) -> Result<(), Error>,
) -> Result<(), Error> {
    read_in_pieces(reader, name, PIECE_SIZE, take)
}

fn read_in_pieces(
    mut reader: impl Read,
    name: &Path,
    piece_size: usize,
    mut take: impl FnMut(&str, usize) -> Result<(), Error>,
) -> Result<(), Error> {
    let name = name.display();
    let not_text = |before: &str, offset: usize| {
        let line = offset + line_ends(before) + 1;
        Error::new(format!(
            "{name}: line {line}: this is not UTF-8 text; save the file as UTF-8"
        ))
    };
    let mut take = |piece: &str, offset| match piece.find('\0') {
        Some(at) => Err(not_text(&piece[..at], offset)),
        None => take(piece, offset),
    };
    let (mut decoder, mut bytes) = (UTF_8.new_decoder(), Vec::with_capacity(READ_SIZE));
    let (mut text, mut offset, mut total) = (String::new(), 0, 0);
    let mut scanner = Scanner::default();
    loop {
        bytes.clear();
        let count = (&mut reader).take(READ_SIZE as u64).read_to_end(&mut bytes);
        let count = count.map_err(|cause| Error::new(format!("cannot read {name}: {cause}")))?;
        total += count as u64;
        let mut decoded = String::with_capacity(3 * count + 16);
        let (result, _) =
            decoder.decode_to_string_without_replacement(&bytes, &mut decoded, count == 0);
        text += &decoded;
        if result != DecoderResult::InputEmpty {
            return Err(not_text(&text, offset));
        }
        while let Some(cut) = scanner.next_cut(&text, piece_size) {
            let rest = text.split_off(cut.end);
            let lines = line_ends(&text);
            text += cut.closing;
            take(&text, offset)?;
            offset += lines - line_ends(&cut.header);
            text = cut.header + &rest[cut.skipped..];
            scanner = Scanner::default();
        }
        if count == 0 {
            return take(&text, offset);
        }
        if text.len() as u64 > MAX_FILE_SIZE {
            let limit = MAX_FILE_SIZE >> 20;
            return Err(Error::new(format!(
                "{name} is larger than the limit of {limit} MiB, which only a list as kubectl writes it may exceed"
            )));
        }
        if total > MAX_TOTAL_SIZE {
            return Err(Error::new(format!(
                "{name} is larger than the limit of {} GiB",
                MAX_TOTAL_SIZE >> 30
            )));
        }
    }
}

fn line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

/// A place between two objects.
struct Cut {
    /// Where the piece ends.
    end: usize,
    /// What ends the list that is open there.
    closing: &'static str,
    /// What opens it again.
    header: String,
    /// How many bytes after `end` belong to neither piece.
    skipped: usize,
}

impl Cut {
    fn between_documents(end: usize) -> Self {
        Self {
            end,
            closing: "",
            header: String::new(),
            skipped: 0,
        }
    }
}

/// Follows just enough of JSON's or YAML's structure to find a cut. The syntax is left to the parser.
#[derive(Default)]
struct Scanner {
    /// How much of the text has been scanned.
    at: usize,
    is_json: Option<bool>,
    /// Where the present document starts.
    start: usize,
    /// Where the first of its items starts, while their list is open.
    items: Option<usize>,
    /// Whether it has stated its `kind`. kubectl does so after the items.
    has_kind: bool,
    /// For YAML, where the present line starts, and how far the dashes of the items are indented.
    line: usize,
    indent: Option<usize>,
    /// For JSON, the open brackets, and where the open string or else the last key starts.
    depth: usize,
    string: usize,
    in_string: bool,
}

impl Scanner {
    /// The first cut at `min` or later. `text` may have grown since the last call.
    fn next_cut(&mut self, text: &str, min: usize) -> Option<Cut> {
        if text.is_empty() {
            None
        } else if *self
            .is_json
            .get_or_insert_with(|| text.trim_start().starts_with(['{', '[']))
        {
            self.next_json_cut(text, min)
        } else {
            self.next_yaml_cut(text, min)
        }
    }

    fn next_json_cut(&mut self, text: &str, min: usize) -> Option<Cut> {
        while let Some(&byte) = text.as_bytes().get(self.at) {
            let at = self.at;
            self.at += 1;
            let is_key = |key: &str| self.depth == 1 && text[self.string..at].trim_end() == key;
            match byte {
                b'\\' if self.in_string => self.at += 1,
                b'"' if self.in_string => self.in_string = false,
                _ if self.in_string => {}
                b'"' => (self.in_string, self.string) = (true, at),
                b':' if is_key("\"kind\"") => self.has_kind = true,
                b'{' | b'[' => {
                    if self.depth == 0 {
                        (self.start, self.has_kind) = (at, false);
                    }
                    if byte == b'['
                        && (self.depth == 0
                            || (self.depth == 1 && text[self.string..].starts_with("\"items\"")))
                    {
                        self.items = Some(self.at);
                    }
                    self.depth += 1;
                }
                b'}' | b']' => {
                    if self.depth == self.depth_of_items(text) {
                        self.items = None;
                    }
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == 0 && at >= min {
                        return Some(Cut::between_documents(self.at));
                    }
                }
                b',' if at >= min && self.depth == self.depth_of_items(text) => {
                    let Some(items) = self.items else { continue };
                    let closing = match (self.depth, self.has_kind) {
                        (1, _) => "]",
                        (_, true) => "]}",
                        (_, false) => "],\"kind\":\"List\"}",
                    };
                    return Some(Cut {
                        end: at,
                        closing,
                        header: text[self.start..items].to_owned(),
                        skipped: 1,
                    });
                }
                _ => {}
            }
        }
        None
    }

    /// A bare list has its items one level higher than one of `kind: List`.
    fn depth_of_items(&self, text: &str) -> usize {
        if text.as_bytes()[self.start] == b'[' {
            1
        } else {
            2
        }
    }

    fn next_yaml_cut(&mut self, text: &str, min: usize) -> Option<Cut> {
        while let Some(length) = text[self.at..].find('\n') {
            self.at += length + 1;
            let (at, line) = (self.line, text[self.line..self.at].trim_end());
            self.line = self.at;
            let content = line.trim_start_matches(' ');
            let indent = line.len() - content.len();
            if line == "---" || line.starts_with("--- ") {
                (self.start, self.items, self.has_kind) = (self.at, None, false);
                if at >= min {
                    return Some(Cut::between_documents(at));
                }
            } else if let Some(items) = self.items
                && (content == "-" || content.starts_with("- "))
            {
                // Before the first item there is nothing to cut off.
                if self.indent == Some(indent) && at >= min {
                    let closing = if self.has_kind { "" } else { "kind: List\n" };
                    return Some(Cut {
                        end: at,
                        closing,
                        header: text[self.start..items].to_owned(),
                        skipped: 0,
                    });
                }
                self.indent.get_or_insert(indent);
            } else if indent == 0 && !line.is_empty() && !line.starts_with('#') {
                self.has_kind |= line.starts_with("kind:");
                (self.items, self.indent) = ((line == "items:").then_some(self.at), None);
            }
        }
        self.at = text.len();
        None
    }
}

#[cfg(test)]
mod tests {
    use davit_gocompat::Data;
    use davit_gocompat::yaml::{self, Dialect};
    use serde_json::{Value, json};

    use super::super::object::Origin;
    use super::super::parse;
    use super::*;

    /// The objects of a text with their lines, and the number of pieces.
    fn objects(text: &str, piece_size: usize) -> (Vec<(Option<u32>, Value)>, usize) {
        let (file, mut found, mut pieces) = (Path::new("cluster"), Vec::new(), 0);
        read_in_pieces(text.as_bytes(), file, piece_size, |piece, offset| {
            pieces += 1;
            for object in parse::piece(piece, offset, file, "default")?.unwrap_or_default() {
                let Origin::File(position) = object.origin else {
                    unreachable!()
                };
                found.push((position.line, Value::clone(&object.body)));
            }
            Ok(())
        })
        .unwrap();
        (found, pieces)
    }

    #[test]
    fn wherever_a_file_is_cut_it_gives_the_same_objects_at_the_same_lines() {
        let tricky = "é \"items\": [{,\\\n- a\n---\nkind: x\n";
        let pod = |n| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{n}")}, "items": [1, 2], "note": tricky});
        let pods: Vec<_> = (0..5).map(pod).collect();
        let list =
            json!({"apiVersion": "v1", "items": pods, "kind": "List", "metadata": {"a": [1, 2]}});
        let as_yaml =
            |value: &Value| yaml::to_string(&Data::from(value), Dialect::Kubernetes).unwrap();
        let untyped = (0..5).map(|n| json!({"metadata": {"name": format!("p{n}")}}));
        let typed = format!(
            r#"{{"kind": "PodList", "apiVersion": "v1", "items": {:#}}}"#,
            Value::from_iter(untyped)
        );
        let indented: String = as_yaml(&json!(pods))
            .lines()
            .map(|line| format!("  {line}\r\n"))
            .collect();
        for text in [
            format!("{list:#}\n"),
            format!("{list}{list}"),
            format!("{:#}", json!(pods)),
            typed,
            as_yaml(&list),
            format!("# saved\n---\n{}---\n{}", as_yaml(&list), as_yaml(&list)),
            format!("kind: List\r\nitems:\r\n{indented}"),
        ] {
            let (whole, _) = objects(&text, usize::MAX);
            assert!(whole.len() >= 5, "{text}");
            for piece_size in [60, 100, 250] {
                let (cut, pieces) = objects(&text, piece_size);
                assert!(cut == whole && pieces > 1, "at {piece_size}:\n{text}");
            }
        }
    }
}
