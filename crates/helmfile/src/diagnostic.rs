//! Errors and warnings, as data.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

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
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    /// Where the cause is, unless it is on the command line.
    pub position: Option<Position>,
    /// The cause, in lower case and with no full stop.
    pub message: String,
    /// The text of that line.
    pub source_line: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// How the loader got there, innermost first: "in the values of release shop/web".
    pub notes: Vec<String>,
}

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

/// The candidate that `word` is most likely a slip for.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 200;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    let tolerance = word.len().div_ceil(3).min(3);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let abbreviated = word.len() >= 3 && candidate.starts_with(&word);
        let near = candidate.len().abs_diff(word.len()) <= tolerance;
        near.then(|| strsim::osa_distance(&word, &candidate))
            .filter(|distance| *distance <= tolerance && *distance < word.len())
            .or(abbreviated.then_some(tolerance + 1))
    };
    let scored = known.into_iter().filter_map(|c| Some((distance(c)?, c)));
    scored.min().map(|(_, candidate)| candidate)
}
