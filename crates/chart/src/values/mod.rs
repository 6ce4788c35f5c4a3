//! The values that a user gives a release: files, and the `--set` family.

pub(crate) mod coalesce;
mod set;

use davit_gocompat::yaml::{self, Dialect, Position};
use davit_gocompat::{Data, Map};

pub use set::{SetError, SetKind, set};

use crate::Helm;

/// A values file that is not YAML, or not a map. The caller adds the file's name.
pub type ParseError = yaml::Error;

/// Whether the last line has no line end and fills a whole number of Go's 4,096-byte buffers. helm 4
/// up to 4.2.4 ignores such a line.
pub fn has_fragile_last_line(text: &str) -> bool {
    let length = text.rsplit('\n').next().unwrap_or_default().len();
    length > 0 && length.is_multiple_of(4096)
}

/// Reads a values file. helm 4 merges all its documents; helm 3 reads the first.
pub fn parse(text: &str, helm: &Helm) -> Result<Map, ParseError> {
    if !helm.is_4() {
        return document(text, 0);
    }
    let text = match helm.drops_long_last_line() && has_fragile_last_line(text) {
        true => &text[..text.rfind('\n').map_or(0, |end| end + 1)],
        false => text,
    };
    if memchr::memmem::find(text.as_bytes(), b"\n---").is_some() {
        yaml::check_limits(text, Dialect::Helm)?;
    }
    let mut values = Map::new();
    let (mut start, mut lines_before) = (0, 0);
    let later_markers = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1);
    for marker in text
        .starts_with("---")
        .then_some(0)
        .into_iter()
        .chain(later_markers)
    {
        merge(&mut values, document(&text[start..marker], lines_before)?);
        let end = text[marker..]
            .find('\n')
            .map_or(text.len(), |length| marker + length + 1);
        lines_before += memchr::memchr_iter(b'\n', &text.as_bytes()[start..marker]).count() + 1;
        let after_marker = text[marker + 3..end].trim();
        if !after_marker.is_empty() && !after_marker.starts_with('#') {
            return Err(ParseError {
                position: Position {
                    line: lines_before,
                    column: 4,
                },
                problem: "only a comment may follow ---".into(),
            });
        }
        start = end;
    }
    // helm 4 reads line by line and ends each line, which a final block scalar shows.
    let last = &text[start..];
    let ended = (!last.ends_with('\n')).then(|| format!("{last}\n"));
    merge(
        &mut values,
        document(ended.as_deref().unwrap_or(last), lines_before)?,
    );
    Ok(values)
}

fn document(text: &str, lines_before: usize) -> Result<Map, ParseError> {
    let error = match yaml::parse(text, Dialect::Helm) {
        Ok(Data::Null) => return Ok(Map::new()),
        Ok(Data::Map(map)) => return Ok(std::sync::Arc::unwrap_or_clone(map)),
        Ok(_) => ParseError {
            position: yaml::parse_node(text, Dialect::Helm)?
                .map(|root| root.position)
                .unwrap_or_default(),
            problem: "values must be a map".into(),
        },
        Err(error) => error,
    };
    let position = Position {
        line: error.position.line + lines_before,
        ..error.position
    };
    Err(ParseError { position, ..error })
}

/// The first place where [`parse`], like helm, drops something that the file says: a key that is
/// repeated, text after the end of a document, a key with an invisible character, or under helm 3 a
/// second document. For a warning.
pub fn first_loss(text: &str, helm: &Helm) -> Option<ParseError> {
    if let Some(invisible) = yaml::invisible_character(text) {
        return Some(invisible);
    }
    // helmfile's dialect refuses the first two.
    let (position, problem) = match yaml::parse_nodes(text, Dialect::Helmfile) {
        Ok(documents) if !helm.is_4() => {
            let unread = documents
                .iter()
                .skip(1)
                .find(|document| !document.is_null())?;
            (
                unread.position,
                "helm 3 reads only the first document".into(),
            )
        }
        Ok(_) => return None,
        Err(error) => (
            error.position,
            format!("{}, so helm ignores part of the file", error.problem),
        ),
    };
    parse(text, helm)
        .is_ok()
        .then_some(ParseError { position, problem })
}

/// Lays a later values file over earlier ones. Maps merge; all else replaces, null included.
pub fn merge(values: &mut Map, later: Map) {
    if values.is_empty() {
        *values = later;
        return;
    }
    for (key, value) in later {
        match (values.get_mut(&key).and_then(Data::as_map_mut), value) {
            (Some(earlier), Data::Map(later)) => {
                merge(earlier, std::sync::Arc::unwrap_or_clone(later))
            }
            (_, value) => drop(values.insert(key, value)),
        }
    }
}

/// All the values on a helm command line.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Each `--values`, from [`parse`].
    pub files: Vec<Map>,
    /// Each flag of the `--set` family, with its argument.
    pub sets: Vec<(SetKind, String)>,
}

impl Overrides {
    /// Merges them as helm does: files in order, then each kind of flag in the order of [`SetKind`].
    /// `read_file` gives the content for a path in `--set-file`.
    pub fn merge(
        mut self,
        read_file: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<Map, SetError> {
        let mut values = Map::new();
        for file in self.files {
            merge(&mut values, file);
        }
        self.sets.sort_by_key(|(kind, _)| *kind);
        for (kind, argument) in &self.sets {
            set(&mut values, *kind, argument, read_file)?;
        }
        Ok(values)
    }
}
