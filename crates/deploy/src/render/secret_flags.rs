//! Keeps secrets off helm's command line, where every user of the machine can read them.

use davit_chart::values::{Overrides, SetKind};
use davit_exec::Scratch;
use davit_gocompat::{Data, Text, bytes};
use davit_helmfile::Position;

use crate::Error;

/// A flag of the `--set` family, with its argument.
pub(super) type Set = (SetKind, String);

/// Flags that set the same, with the text of each one that is marked as a secret in private files.
///
/// A secret that only a flag can give, such as a number, stays in its flag, with a warning.
pub(super) fn without_secrets(
    sets: &[(Set, bool)],
    scratch: &Scratch,
    owner: &Position,
) -> Result<Vec<Set>, Error> {
    let mut flags: Vec<Set> = sets.iter().map(|(set, _)| set.clone()).collect();
    let mut contents = std::collections::BTreeMap::<String, Text>::new();
    let merged = |flags: &[Set], contents: &std::collections::BTreeMap<String, Text>| {
        let overrides = Overrides {
            files: Vec::new(),
            sets: flags.to_vec(),
        };
        overrides
            .merge(&|path| Ok(contents.get(path).map_or(path, |text| text).to_owned()))
            .ok()
    };
    for (index, (set, _)) in sets
        .iter()
        .enumerate()
        .filter(|(_, ((kind, _), is_secret))| *is_secret && *kind != SetKind::File)
    {
        let mut changed = flags.clone();
        let mut overridden = flags.clone();
        if let Some(through) = ThroughFiles::of(set) {
            (changed[index], overridden[index]) = (through.emptied.clone(), through.emptied);
            for (key, text) in through.files {
                let file = scratch.file("value", &bytes::from_text(&text));
                let file = file.map_err(|cause| {
                    Error::new(format!("cannot write a temporary values file: {cause}"))
                })?;
                let path = file.display().to_string();
                changed.push((
                    SetKind::File,
                    format!("{key}={}", path.replace('\\', "\\\\").replace(',', "\\,")),
                ));
                contents.insert(path, text);
            }
        }
        // `--set-file` beats the other flags. Where one of those was to win, the secret is not needed at all.
        let is_right = |other: &Vec<Set>| {
            *other != flags && merged(other, &contents) == merged(&flags, &contents)
        };
        match [changed, overridden].into_iter().find(is_right) {
            Some(right) => flags = right,
            None => tracing::warn!(
                "{owner}: a secret in `set` shows on helm's command line; put it under `values`"
            ),
        }
    }
    Ok(flags)
}

/// What an entry of `set` or `setString` becomes when its strings go into files.
struct ThroughFiles {
    /// The entry with empty strings. It keeps the entry's place among the others, and a list's length.
    emptied: Set,
    /// The key and the content for each `--set-file`.
    files: Vec<(String, Text)>,
}

impl ThroughFiles {
    /// `None` for an entry that is not made of strings alone, since `--set-file` gives nothing else.
    fn of((kind, argument): &Set) -> Option<Self> {
        let (key, value) = argument.split_once('=')?;
        let alone = Overrides {
            files: Vec::new(),
            sets: vec![(*kind, format!("value={value}"))],
        };
        let parsed = alone.merge(&|_| Err(String::new())).ok()?;
        let (empty, files) = match parsed.get("value")? {
            Data::Str(text) => (String::new(), vec![(key.to_owned(), text.clone())]),
            Data::List(items) => {
                let files = items.iter().enumerate().map(|(index, item)| match item {
                    Data::Str(text) => Some((format!("{key}[{index}]"), text.clone())),
                    _ => None,
                });
                let empty = format!("{{{}}}", vec!["-"; items.len()].join(","));
                (empty, files.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        Some(Self {
            emptied: (*kind, format!("{key}={empty}")),
            files,
        })
    }
}
