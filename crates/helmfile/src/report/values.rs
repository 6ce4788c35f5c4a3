//! A release's merged values, as `helmfile write-values` writes them.

use std::path::PathBuf;

use davit_gocompat::yaml::{self, Dialect, Entry, Node, Ordered};
use davit_gocompat::{Data, Map, Text};
use rustc_hash::FxHashMap;

use crate::environment::merge::{Rule, merge};
use crate::environment::parse_map;
use crate::source::{Document, Source};
use crate::{Diagnostic, Error, Release, State};

/// What `write-values` writes: the release's values files and then `extra`, merged into one.
///
/// As in helmfile, the files are read as state values are, and `set` entries are left out.
pub fn merged_values(state: &State, release: &Release, extra: &[PathBuf]) -> Result<String, Error> {
    state.read_for(release, |reader| {
        let scope = reader.scope;
        let mut documents: Vec<_> = reader
            .values_files()?
            .into_iter()
            .map(|file| file.document)
            .collect();
        for path in extra {
            documents.push(Document::plain(Source::read(
                &state.inner.work_dir.join(path),
                None,
            )?));
        }
        let mut values = Data::from(Map::new());
        for document in &documents {
            merge(&mut values, &parse_map(document, scope)?, Rule::Files);
        }
        let spec = state.spec_of(release);
        if let Some(entry) = ["set", "setString", "env"]
            .iter()
            .find_map(|key| spec.list(key).first())
        {
            scope.warn(
                entry
                    .at
                    .diagnostic("`write-values` leaves out `set` entries, as helmfile does"),
            );
        }
        let dialect = scope.cx.switches.dialect;
        let files: Vec<_> = documents
            .iter()
            .filter_map(|document| yaml::parse_node(document.text(), dialect).ok()?)
            .collect();
        let typed = with_written_keys(&values, files.iter().collect(), false, dialect);
        yaml::ordered_to_string(&typed, dialect)
            .map_err(|error| Diagnostic::new(error.to_string()).into())
    })
}

/// Below the top level, a key such as `80` stays the number that its file made it. `written` is
/// what each file has at this place.
fn with_written_keys(
    data: &Data,
    written: Vec<&Node>,
    is_nested: bool,
    dialect: Dialect,
) -> Ordered {
    match data {
        Data::Map(map) => {
            let mut by_key = FxHashMap::<&Text, Vec<&Entry>>::default();
            for entry in written.into_iter().filter_map(Node::as_map).flatten() {
                by_key.entry(&entry.key).or_default().push(entry);
            }
            let entries = map.iter().map(|(key, value)| {
                let entries = by_key.remove(key).unwrap_or_default();
                let key = entries
                    .last()
                    .filter(|entry| is_nested && !entry.key_is_string)
                    .and_then(|entry| yaml::parse(&entry.key_text, dialect).ok())
                    .unwrap_or_else(|| Data::Str(key.clone()));
                let written = entries.iter().map(|entry| &entry.value).collect();
                (key, with_written_keys(value, written, true, dialect))
            });
            Ordered::AnyKeys(entries.collect())
        }
        // A list replaces the earlier ones whole.
        Data::List(items) if let Some(nodes) = written.last().and_then(|node| node.as_list()) => {
            let pairs = items.iter().zip(nodes);
            Ordered::List(
                pairs
                    .map(|(item, node)| with_written_keys(item, vec![node], true, dialect))
                    .collect(),
            )
        }
        _ => Ordered::Data(data.clone()),
    }
}
