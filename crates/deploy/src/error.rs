//! The errors and warnings of the pipeline.

use std::collections::BTreeMap;

use davit_exec::{HelmError, HelmFailure};
use davit_helmfile::{Diagnostic, Position, Release};

use crate::some_of;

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
                Source::Program { .. } | Source::Decrypt { .. } => Self::Program,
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
        /// The label that a selector may be a slip for.
        nearest: Option<String>,
    },
    /// A cause, with its place in the user's files where it has one.
    #[error("{1}")]
    Cause(ErrorKind, Box<Diagnostic>),
    /// A cause that concerns a release as a whole. Its place is where the release is declared.
    #[error("{}", with_release_in_message(.1))]
    OfRelease(ErrorKind, Box<Diagnostic>),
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
        Self::in_release(release, describe(cause)).with_kind(ErrorKind::of(cause))
    }

    /// A mistake that concerns a release as a whole.
    pub fn in_release(release: &Release, message: impl ToString) -> Self {
        let diagnostic = Diagnostic {
            position: Some(release.position.clone()),
            message: message.to_string(),
            release: Some(release.id.to_string()),
            ..Diagnostic::default()
        };
        Self::OfRelease(ErrorKind::Input, Box::new(diagnostic))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::NoMatch { .. } => ErrorKind::NoMatch,
            Self::Cause(kind, _) | Self::OfRelease(kind, _) => *kind,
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
        if let Self::Cause(kind, _) | Self::OfRelease(kind, _) = &mut self {
            *kind = new;
        }
        self
    }

    /// Adds what to do about it.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        if let Self::Cause(_, diagnostic) | Self::OfRelease(_, diagnostic) = &mut self {
            diagnostic.hint = Some(hint.into());
        }
        self
    }

    /// Each cause once, for display.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.causes()
            .into_iter()
            .map(|cause| cause.diagnostic)
            .collect()
    }

    /// Each cause once, with the releases that it hits, in the order of first appearance.
    pub fn causes(&self) -> Vec<Cause> {
        let (mut groups, mut by_identity) = (Vec::<(&Self, Vec<String>)>::new(), BTreeMap::new());
        for error in self.leaves() {
            let index = *by_identity.entry(error.identity()).or_insert(groups.len());
            if index == groups.len() {
                groups.push((error, Vec::new()));
            }
            groups[index].1.extend(error.diagnostic().release);
        }
        groups
            .into_iter()
            .map(|(first, releases)| first.cause_of(releases))
            .collect()
    }

    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Several(errors) => errors.iter().flat_map(Self::leaves).collect(),
            single => vec![single],
        }
    }

    fn diagnostic(&self) -> Diagnostic {
        let hint = match self {
            Self::Cause(_, diagnostic) | Self::OfRelease(_, diagnostic) => {
                return *diagnostic.clone();
            }
            Self::NoMatch { nearest, .. } => nearest
                .as_ref()
                .map(|label| format!("did you mean `{label}`?")),
            Self::Several(_) => None,
        };
        Diagnostic {
            message: self.to_string(),
            hint,
            ..Diagnostic::default()
        }
    }

    /// What is equal for two errors that have one cause, and so one remedy.
    fn identity(&self) -> Diagnostic {
        let Diagnostic {
            position,
            message,
            external,
            ..
        } = self.diagnostic();
        match self {
            // A key that is missing fails every file that needs it.
            _ if external.is_some() => Diagnostic {
                external,
                ..Diagnostic::default()
            },
            Self::OfRelease(..) => Diagnostic {
                message,
                ..Diagnostic::default()
            },
            _ => Diagnostic {
                position,
                message,
                ..Diagnostic::default()
            },
        }
    }

    fn cause_of(&self, mut releases: Vec<String>) -> Cause {
        releases.dedup();
        let mut diagnostic = self.diagnostic();
        match &releases[..] {
            [] => {}
            [_] if matches!(self, Self::OfRelease(..)) => {
                diagnostic = with_release_in_message(&diagnostic)
            }
            [release] => diagnostic.notes.push(format!("for release {release}")),
            many => {
                diagnostic
                    .notes
                    .push(format!("for {} releases: {}", many.len(), some_of(many)))
            }
        }
        Cause {
            kind: self.kind(),
            diagnostic,
            releases,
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

/// One cause of a failure.
#[derive(Clone, Debug)]
pub struct Cause {
    /// Its kind.
    pub kind: ErrorKind,
    /// What to show. It names the releases too.
    pub diagnostic: Diagnostic,
    /// The releases that it hits.
    pub releases: Vec<String>,
}

fn with_release_in_message(diagnostic: &Diagnostic) -> Diagnostic {
    let release = diagnostic.release.as_deref().unwrap_or_default();
    Diagnostic {
        message: format!("release {release}: {}", diagnostic.message),
        ..diagnostic.clone()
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
        let external = error.0.external.as_ref();
        let kind = external.map_or(ErrorKind::Input, |external| {
            match ErrorKind::of(&*external.0) {
                ErrorKind::Other => ErrorKind::Input,
                kind => kind,
            }
        });
        Self::Cause(kind, error.0)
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
