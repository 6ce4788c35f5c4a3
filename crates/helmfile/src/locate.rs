//! Finds the line that sets a value, for errors that come up when a chart uses it.

use davit_gocompat::Text;
use davit_gocompat::yaml::{self, Dialect, Node};

use crate::source::Loc;
use crate::{Diagnostic, Layer, Position, SetEntry, State};

/// The lines of the keys of one values file or inline map.
pub struct KeyLines {
    written: Loc,
    documents: Vec<Node>,
}

impl KeyLines {
    pub(crate) fn of(written: &Loc) -> Self {
        Self {
            documents: yaml::parse_nodes(written.document.text(), Dialect::Kubernetes)
                .unwrap_or_default(),
            written: written.clone(),
        }
    }

    /// The place that sets the value at these keys. In a template it is the line of the source. A
    /// list's index counts as a key.
    pub fn place_of(&self, keys: &[Text]) -> Option<Diagnostic> {
        let start = self.written.position;
        let is_whole_file = start.line == 0;
        let position = self.documents.iter().rev().find_map(|root| {
            position_of(
                if is_whole_file {
                    root
                } else {
                    map_at(root, start)?
                },
                keys,
            )
        })?;
        Some(self.written.document.at(position).diagnostic(""))
    }
}

impl Layer {
    /// Where it sets each value.
    pub fn key_lines(&self) -> KeyLines {
        KeyLines::of(&self.written)
    }
}

impl SetEntry {
    /// The place of its entry in the state file.
    pub fn place(&self) -> Diagnostic {
        self.written.diagnostic("")
    }

    /// The line of its value.
    pub fn value_position(&self) -> Position {
        let value = KeyLines::of(&self.written).place_of(&["value".into()]);
        value
            .and_then(|place| place.position)
            .unwrap_or_else(|| self.written.position())
    }
}

impl State {
    /// Hides known secrets, and what looks like a credential in a quoted line. This crate's own errors
    /// have been through this; one that is made of a [`Layer`] has not.
    pub fn hide_secrets(&self, diagnostic: &mut Diagnostic) {
        self.inner.cx.secrets.hide(diagnostic);
    }
}

fn map_at(node: &Node, start: yaml::Position) -> Option<&Node> {
    match node.as_map() {
        Some(_) if node.position == start => Some(node),
        Some(entries) => entries.iter().find_map(|entry| map_at(&entry.value, start)),
        None => node.as_list()?.iter().find_map(|item| map_at(item, start)),
    }
}

fn position_of(mut node: &Node, keys: &[Text]) -> Option<yaml::Position> {
    let mut position = node.position;
    for key in keys {
        (position, node) = match node.as_map() {
            Some(entries) => {
                let entry = entries.iter().find(|entry| entry.key == *key)?;
                (entry.position, &entry.value)
            }
            None => {
                let item = node.as_list()?.get(key.parse::<usize>().ok()?)?;
                (item.position, item)
            }
        };
    }
    Some(position)
}
