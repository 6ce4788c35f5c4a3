//! What can go wrong before a rollout starts.

use davit_helmfile::{Diagnostic, Position, Release};

/// A failed step. No variant holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// No release is selected.
    #[error(
        "no releases found that match the selector ({selectors}) and environment ({environment}), in any helmfile"
    )]
    NoMatch {
        /// The selectors, joined.
        selectors: String,
        /// The environment's name.
        environment: String,
    },
    /// A cause, with its place in the user's files where it has one.
    #[error("{0}")]
    Cause(Box<Diagnostic>),
    /// Several releases failed.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<Error>),
}

impl Error {
    /// A cause with no place in a file.
    pub fn new(message: impl Into<String>) -> Self {
        Self::from(Diagnostic {
            message: message.into(),
            ..Diagnostic::default()
        })
    }

    /// A cause at a place in a file.
    pub fn at(position: &Position, message: impl Into<String>) -> Self {
        Self::from(Diagnostic {
            position: Some(position.clone()),
            message: message.into(),
            ..Diagnostic::default()
        })
    }

    /// A cause that concerns a release as a whole.
    pub fn of_release(release: &Release, cause: &(dyn std::error::Error + 'static)) -> Self {
        let message = format!("release {}: {}", release.id, describe(cause));
        Self::at(&release.position, message)
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        if let Self::Cause(diagnostic) = &mut self {
            diagnostic.hint = Some(hint.into());
        }
        self
    }

    /// Each cause, for display.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        match self {
            Self::NoMatch { .. } => vec![Diagnostic {
                message: self.to_string(),
                ..Diagnostic::default()
            }],
            Self::Cause(diagnostic) => vec![Diagnostic::clone(diagnostic)],
            Self::Several(errors) => errors.iter().flat_map(Self::diagnostics).collect(),
        }
    }

    /// Every value, or else every error.
    pub fn collect<T>(results: impl IntoIterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let mut errors = Vec::new();
        let keep = |result: Result<T, Self>| result.map_err(|error| errors.push(error)).ok();
        let values = results.into_iter().filter_map(keep).collect();
        match errors.len() {
            0 => Ok(values),
            1 => Err(errors.remove(0)),
            _ => Err(Self::Several(errors)),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Cause(Box::new(diagnostic))
    }
}

impl From<davit_helmfile::Error> for Error {
    fn from(error: davit_helmfile::Error) -> Self {
        Self::Cause(error.0)
    }
}

/// An error and its sources on one line, without those that it already quotes.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |source| source.source()) {
        let cause = source.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
