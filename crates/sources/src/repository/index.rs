//! Reading one chart's entries out of an `index.yaml`, which may hold tens of megabytes of others.

use std::collections::HashMap;
use std::ops::Range;

use davit_gocompat::semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::yaml::{self, Fields, Node};

/// One version of a chart.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) version: String,
    pub(super) url: String,
    pub(super) digest: String,
}

/// An index, cut into one piece of text for each chart. A piece is parsed when it is asked for.
pub(super) struct Index {
    text: String,
    /// Empty when the layout is unusual; the whole text is then parsed.
    charts: HashMap<String, Range<usize>>,
}

impl Index {
    pub(super) fn new(text: String) -> Self {
        let charts = cut_json(&text)
            .or_else(|| cut_yaml(&text))
            .unwrap_or_default();
        Self { text, charts }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.charts.keys().map(String::as_str)
    }

    /// The chart's versions that can be downloaded, in the index's order.
    pub(super) fn entries(&self, chart: &str) -> Result<Vec<Entry>, String> {
        match self.charts.get(chart) {
            None if !self.charts.is_empty() => return Ok(Vec::new()),
            None => {}
            // A piece fails alone when it refers to an anchor in another.
            Some(piece) => {
                if let Ok(versions) = yaml::parse(&self.text[piece.clone()]) {
                    return Ok(entries(&versions));
                }
            }
        }
        let whole = yaml::parse(&self.text)?;
        let charts = whole.get("entries").ok_or("it has no `entries`")?;
        Ok(charts.get(chart).map(entries).unwrap_or_default())
    }
}

fn entries(versions: &Node) -> Vec<Entry> {
    let entry = |fields: &Node| {
        Some(Entry {
            version: fields.optional("version")?.to_owned(),
            url: fields.items("urls").first()?.as_text()?.to_owned(),
            digest: fields
                .text("digest")
                .trim_start_matches("sha256:")
                .to_ascii_lowercase(),
        })
    };
    versions
        .as_list()
        .unwrap_or_default()
        .iter()
        .filter(|fields| is_valid(fields))
        .filter_map(entry)
        .collect()
}

/// helm leaves out an entry that would not be a valid `Chart.yaml`.
fn is_valid(entry: &Node) -> bool {
    let is_alias = |alias: &str| {
        alias
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    let name = entry.text("name");
    !matches!(name, "" | "." | "..")
        && !name.contains('/')
        && Version::parse(entry.text("version")).is_ok()
        && matches!(entry.text("type"), "" | "application" | "library")
        && !entry.items("maintainers").iter().any(Node::is_null)
        && (entry.items("dependencies").iter())
            .all(|dependency| !dependency.is_null() && is_alias(dependency.text("alias")))
}

fn cut_json(text: &str) -> Option<HashMap<String, Range<usize>>> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        entries: HashMap<String, &'a RawValue>,
    }
    let outline: Outline<'_> = serde_json::from_str(text).ok()?;
    let place = |piece: &str| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        start..start + piece.len()
    };
    Some(
        outline
            .entries
            .into_iter()
            .map(|(name, piece)| (name, place(piece.get())))
            .collect(),
    )
}

/// Finds the keys of a block-style `entries` by their indentation alone.
fn cut_yaml(text: &str) -> Option<HashMap<String, Range<usize>>> {
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (end, line)
    });
    lines.find(|(_, line)| line.trim_end() == "entries:")?;
    let mut charts = HashMap::new();
    let mut current: Option<&mut Range<usize>> = None;
    let mut key_indent = None;
    for (end, line) in lines {
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        if content.starts_with(['#', '\r', '\n']) || content.is_empty() {
            continue;
        }
        if indent == 0 && content.starts_with('\t') {
            return None;
        }
        if indent == 0 {
            break;
        }
        let key_indent = *key_indent.get_or_insert(indent);
        if indent > key_indent || (indent == key_indent && content.starts_with('-')) {
            current.as_mut()?.end = end;
            continue;
        }
        let key = content.trim_end().trim_end_matches(" []").strip_suffix(':');
        let name = key
            .filter(|_| indent == key_indent)?
            .trim_matches(['"', '\'']);
        current = Some(charts.entry(name.to_owned()).or_insert(end..end));
    }
    Some(charts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: &str = "apiVersion: v1\nentries:\n  a:\n  - description: |\n      b:\n      - version: 9\n    \
        urls: [a.tgz]\n    version: 1.0.0\n  empty: []\n  \"b\":\n  # note\n  - digest: AB\n\n    urls:\n    - b.tgz\n    \
        version: 1.10\n    name: b\n  - version: 2.0.0\ngenerated: now\n";

    #[test]
    fn every_layout_gives_the_same_entries() {
        let expected = [Entry {
            version: "1.10".into(),
            url: "b.tgz".into(),
            digest: "ab".into(),
        }];
        for (text, is_cut) in [
            (BLOCK, true),
            (&BLOCK.replace('\n', "\r\n"), true),
            (
                "entries:\n    b:\n        -   {name: b, version: '1.10', urls: [b.tgz], digest: 'sha256:ab'}",
                true,
            ),
            (
                r#"{"entries": {"a": [], "b": [{"name": "b", "version": "1.10", "urls": ["b.tgz"], "digest": "ab"}]}}"#,
                true,
            ),
            (
                "entries:\n  a:\n  - urls: &u [b.tgz]\n  b:\n  - {name: b, version: 1.10, urls: *u, digest: ab}\n",
                true,
            ),
            (
                "entries:\n  b: [{name: b, version: 1.10, urls: [b.tgz], digest: ab}]\n",
                false,
            ),
            (
                "entries: {b: [{name: b, version: 1.10, urls: [b.tgz], digest: ab}]}",
                false,
            ),
        ] {
            let index = Index::new(text.to_owned());
            assert_eq!(index.entries("b").unwrap(), expected, "{text}");
            assert_eq!(index.entries("absent").unwrap(), []);
            assert_eq!(index.names().count() > 0, is_cut, "{text}");
        }
    }

    #[test]
    fn entries_that_helm_finds_invalid_are_left_out() {
        for flaw in [
            "version: 2.0.0",
            "name: a/b, version: 2.0.0",
            "name: b, version: latest",
            "name: b, version: 2.0.0, type: bogus",
            "name: b, version: 2.0.0, maintainers: [null]",
            "name: b, version: 2.0.0, dependencies: [{name: c, alias: 'c d'}]",
        ] {
            let text = format!(
                "entries: {{b: [{{urls: [x], {flaw}}}, {{urls: [x], name: b, version: 1.0.0}}]}}"
            );
            let entries = Index::new(text).entries("b").unwrap();
            let versions: Vec<_> = entries.iter().map(|entry| &*entry.version).collect();
            assert_eq!(versions, ["1.0.0"], "{flaw}");
        }
    }

    #[test]
    fn other_charts_are_never_parsed() {
        let index = Index::new(BLOCK.replace("urls: [a.tgz]", "urls: [{{{"));
        assert_eq!(index.entries("b").unwrap().len(), 1);
        assert!(index.entries("a").is_err());
    }

    #[test]
    fn a_tab_for_indentation_is_an_error_and_does_not_end_the_entries() {
        let text = "entries:\n  a:\n\t- name: a\n    version: 1.0.0\n    urls: [a.tgz]\n";
        assert!(Index::new(text.to_owned()).entries("a").is_err());
    }

    #[test]
    fn a_web_page_is_no_index() {
        assert!(
            Index::new("<html>sign in</html>".to_owned())
                .entries("a")
                .is_err()
        );
    }
}
