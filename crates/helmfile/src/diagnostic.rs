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
