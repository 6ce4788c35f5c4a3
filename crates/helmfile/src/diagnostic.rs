//! Errors and warnings, as data.

use std::cmp::Ordering;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use davit_gocompat::suggest::closest;
use davit_gocompat::yaml;

use crate::host::{HostError, describe};

/// A place in a file that the user wrote.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The absolute path.
    pub file: Arc<Path>,
    /// The line, from 1. In a template it is the line of the source, not of its output.
    pub line: Option<u32>,
    /// The column in characters, from 1.
    pub column: Option<u32>,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        [self.line, self.column]
            .into_iter()
            .map_while(|number| number)
            .try_for_each(|number| write!(f, ":{number}"))
    }
}

/// One error or warning. No field holds a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// Where the cause is, unless it is on the command line.
    pub position: Option<Position>,
    /// The cause, in lower case and with no full stop.
    pub message: String,
    /// The text of that line. The lines just before it may come first.
    pub source_line: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// How the loader got there, innermost first: "in the base named at helmfile.yaml:3".
    pub notes: Vec<String>,
    /// Other places that explain it, such as the line that set a value.
    pub related: Vec<Diagnostic>,
    /// The release for which the failed work was done. It is kept out of the other fields, so that
    /// one cause can be told in the errors of many releases.
    pub release: Option<String>,
    /// The failure of a program or a download that `message` reports.
    pub external: Option<External>,
}

/// An error from a [`Host`](crate::Host). Two are equal if their innermost causes read the same.
#[derive(Clone, Debug)]
pub struct External(pub Arc<dyn std::error::Error + Send + Sync>);

impl External {
    fn innermost(&self) -> String {
        let outermost: &dyn std::error::Error = &*self.0;
        let chain = std::iter::successors(Some(outermost), |error| error.source());
        chain.last().map(ToString::to_string).unwrap_or_default()
    }
}

impl Ord for External {
    fn cmp(&self, other: &Self) -> Ordering {
        self.innermost().cmp(&other.innermost())
    }
}

impl PartialOrd for External {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for External {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for External {}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Loading failed. Retrying helps only if a command, a secret store or a download was the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub Box<Diagnostic>);

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..Self::default()
        }
    }

    /// A place in what a template gave, with the lines up to it, for [`Diagnostic::related`].
    pub fn of_rendered(at: yaml::Position, lines: String) -> Self {
        Self {
            position: Some(Position {
                file: Path::new("<rendered>").into(),
                line: u32::try_from(at.line).ok(),
                column: u32::try_from(at.column).ok(),
            }),
            source_line: Some(lines).filter(|lines| !lines.is_empty()),
            ..Self::new("the template renders this")
        }
    }

    /// Replaces the source lines by `*`, except for YAML's punctuation and a key that starts a line.
    /// What is left shows how the YAML is built, and no secret.
    pub fn hide_values(&mut self) {
        let hide = |line: &str| {
            let is_of_key = |c: char| c.is_alphanumeric() || " -_./".contains(c);
            let (key, rest) = line.split_at(line.find(|c| !is_of_key(c)).unwrap_or(line.len()));
            let is_key = (rest == ":" || rest.starts_with(": "))
                && !key.trim_start_matches([' ', '-']).contains(' ');
            let (shown, hidden) = if is_key { (key, rest) } else { ("", line) };
            let stars = hidden.chars().map(|c| {
                if " \t:-\"'[]{},#|>".contains(c) {
                    c
                } else {
                    '*'
                }
            });
            shown.chars().chain(stars).collect::<String>()
        };
        if let Some(lines) = &mut self.source_line {
            *lines = lines.split('\n').map(hide).collect::<Vec<_>>().join("\n");
        }
    }

    /// Takes its message from the failure of a host.
    pub(crate) fn reporting(self, error: HostError) -> Self {
        Self {
            message: describe(&error),
            external: Some(External(error.into())),
            ..self
        }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Replaces the hint with "did you mean", if one of the candidates is close to `word`.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(word, known) {
            Some(best) => self.hint(format!("did you mean `{best}`?")),
            None => self,
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(Box::new(diagnostic))
    }
}

impl Error {
    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }
}
