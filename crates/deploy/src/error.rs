//! The errors and warnings of the pipeline.

use davit_exec::{HelmError, HelmFailure};
use davit_helmfile::{Diagnostic, Position, Release};

/// What sort of failure an [`Error`] is. Code branches on this, never on a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ErrorKind {
    /// No release is selected.
    NoMatch,
    /// A file, a flag, a value or a chart is wrong. Trying again will not help.
    Input,
    /// A cluster, a repository or a registry gave no answer. Trying again may help.
    Unreachable,
    /// A server refused the credentials, or what they were used for.
    Denied,
    /// helm, a hook or another program is missing, or failed.
    Program,
    /// Somebody else holds or has changed what this run wanted to write.
    Conflict,
    /// The run was told to stop.
    Stopped,
    /// Anything else, and several errors of different kinds.
    Other,
}

impl ErrorKind {
    /// The kind of an error from one of the crates below, or [`ErrorKind::Other`].
    pub fn of(cause: &(dyn std::error::Error + 'static)) -> Self {
        use davit_sources::Error as Source;
        if let Some(error) = cause.downcast_ref::<Error>() {
            error.kind()
        } else if let Some(error) = cause.downcast_ref::<Source>() {
            match error {
                _ if error.is_unreachable() => Self::Unreachable,
                Source::Denied { .. } => Self::Denied,
                Source::Program { .. } => Self::Program,
                Source::File { .. } => Self::Other,
                _ => Self::Input,
            }
        } else if let Some(error) = cause.downcast_ref::<davit_kube::Error>() {
            use davit_kube::ErrorKind as Kube;
            match error.kind() {
                Kube::NoCluster | Kube::Config | Kube::Invalid => Self::Input,
                Kube::Unauthorized | Kube::Forbidden => Self::Denied,
                Kube::Throttled | Kube::Unavailable | Kube::Unreachable | Kube::Tls => {
                    Self::Unreachable
                }
                Kube::Conflict => Self::Conflict,
                Kube::Interrupted => Self::Stopped,
                Kube::NotFound | Kube::Expired | Kube::Protocol => Self::Other,
            }
        } else if let Some(error) = cause.downcast_ref::<HelmError>() {
            match error.failure {
                HelmFailure::Stopped => Self::Stopped,
                HelmFailure::Transient => Self::Unreachable,
                HelmFailure::OperationInProgress | HelmFailure::FieldConflict => Self::Conflict,
                _ => Self::Program,
            }
        } else {
            match cause.downcast_ref::<davit_exec::Error>() {
                Some(davit_exec::Error::Stopped { .. }) => Self::Stopped,
                Some(_) => Self::Program,
                None => Self::Other,
            }
        }
    }
}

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
    #[error("{1}")]
    Cause(ErrorKind, Box<Diagnostic>),
    /// Several releases failed.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<Error>),
}

impl Error {
    /// A cause with no place in a file, of the kind [`ErrorKind::Other`].
    pub fn new(message: impl Into<String>) -> Self {
        Self::from(Diagnostic {
            message: message.into(),
            ..Diagnostic::default()
        })
        .with_kind(ErrorKind::Other)
    }

    /// A mistake that has no place in a file, such as one on the command line.
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(message).with_kind(ErrorKind::Input)
    }

    /// A cause at a place in a file, of the kind [`ErrorKind::Input`].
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
        Self::at(&release.position, message).with_kind(ErrorKind::of(cause))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoMatch { .. } => ErrorKind::NoMatch,
            Self::Cause(kind, _) => *kind,
            Self::Several(errors) => {
                let common = |one, other| if one == other { one } else { ErrorKind::Other };
                let kinds = errors.iter().map(Self::kind);
                kinds.reduce(common).unwrap_or(ErrorKind::Other)
            }
        }
    }

    /// Sets the kind of a single cause.
    #[must_use]
    pub fn with_kind(mut self, new: ErrorKind) -> Self {
        if let Self::Cause(kind, _) = &mut self {
            *kind = new;
        }
        self
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        if let Self::Cause(_, diagnostic) = &mut self {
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
            Self::Cause(_, diagnostic) => vec![Diagnostic::clone(diagnostic)],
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
        Self::Cause(ErrorKind::Input, Box::new(diagnostic))
    }
}

impl From<davit_kube::Error> for Error {
    fn from(cause: davit_kube::Error) -> Self {
        let error = Self::new(cause.to_string()).with_kind(ErrorKind::of(&cause));
        match cause.kind() {
            davit_kube::ErrorKind::NoCluster => error.with_hint(
                "set KUBECONFIG or pass --kube-context; `davit sandbox` starts a simulated cluster",
            ),
            _ => error,
        }
    }
}

impl From<davit_helmfile::Error> for Error {
    fn from(error: davit_helmfile::Error) -> Self {
        Self::Cause(ErrorKind::Input, error.0)
    }
}

/// Raises a warning about a file. Like every other warning it is a `tracing` event. A subscriber that
/// wants to show the place downcasts the event's error to a [`davit_helmfile::Error`].
pub(crate) fn warn(diagnostic: &Diagnostic) {
    let warning = davit_helmfile::Error::from(diagnostic.clone());
    tracing::warn!(diagnostic = &warning as &dyn std::error::Error);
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
