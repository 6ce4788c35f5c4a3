//! The one adapter to the user's helm.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use crate::{Command, Error, Output};

/// The user's helm, 3 or 4. Clones share what is known of it.
#[derive(Clone, Debug)]
pub struct Helm {
    binary: OsString,
    variables: Vec<(&'static str, OsString)>,
    version: Arc<OnceLock<Result<HelmVersion, HelmError>>>,
}

/// What `helm version` says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HelmVersion {
    /// 3 or 4.
    pub major: u32,
    /// The minor version.
    pub minor: u32,
    /// The whole version, such as `v4.2.0`.
    pub version: String,
    /// All that it printed.
    pub text: String,
}

/// A helm call that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct HelmError {
    /// The kind of failure. Branch on this, never on the message.
    pub failure: HelmFailure,
    /// What helm said, masked.
    pub message: String,
}

/// The kinds of failure that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelmFailure {
    /// There is no helm, or none that davit can use.
    Missing,
    /// It was told to stop, or never started for that reason.
    Stopped,
    /// A signal ended it, so it may have left its revision unfinished.
    Killed,
    /// The release's last revision is pending.
    OperationInProgress,
    /// There is no such release.
    ReleaseNotFound,
    /// The API server throttled the call or could not be reached. Trying again may work.
    Transient,

    /// A custom resource's kind is unknown to the cluster.
    UnknownKind,
    /// Another manager owns a field that server-side apply wanted to set.
    FieldConflict,
    /// The update touches a field that cannot change.
    ForbiddenUpdate,
    /// Anything else.
    Other,
}

/// The first row with a phrase in helm's error decides.
const PHRASES: [(HelmFailure, &[&str]); 7] = [
    (HelmFailure::ForbiddenUpdate, &["forbidden: updates"]),
    (
        HelmFailure::OperationInProgress,
        &["another operation (install/upgrade/rollback) is in progress"],
    ),
    (
        HelmFailure::Stopped,
        &["context canceled", "has been cancelled"],
    ),
    (HelmFailure::ReleaseNotFound, &["release: not found"]),
    (
        HelmFailure::UnknownKind,
        &["no matches for kind", "ensure crds are installed first"],
    ),
    (
        HelmFailure::FieldConflict,
        &["conflict occurred while applying", "apply failed with"],
    ),
    (
        HelmFailure::Transient,
        &[
            "connection refused",
            "connection reset by peer",
            "http2: client connection lost",
            "http2: server sent goaway",
            "i/o timeout",
            "tls handshake timeout",
            "\": eof",
            "\": unexpected eof",
            "too many requests",
            "etcdserver: request timed out",
            "etcdserver: leader changed",
            "the server is currently unable to handle the request",
            "apiserver is shutting down",
        ],
    ),
];

impl Helm {
    /// `binary` is a path or a name on `PATH`. Every call gets `variables`, such as `KUBECONFIG`.
    pub fn new(binary: impl Into<OsString>, variables: Vec<(&'static str, OsString)>) -> Self {
        Self {
            binary: binary.into(),
            variables,
            version: Arc::default(),
        }
    }

    /// A call to helm, still without arguments. Hand it to [`Helm::run`].
    pub fn command(&self) -> Command {
        let add = |command: Command, (name, value): &(&str, OsString)| command.env(name, value);
        self.variables.iter().fold(Command::new(&self.binary), add)
    }

    /// Runs a call made by [`Helm::command`], and classifies its failure.
    pub fn run(command: Command) -> Result<Output, HelmError> {
        command.run().map_err(HelmError::from)
    }

    /// Starts asking for the version, so that [`Helm::version`] need not wait later.
    pub fn prefetch_version(&self) {
        if self.version.get().is_none() {
            let helm = self.clone();
            std::thread::spawn(move || helm.version().is_ok());
        }
    }

    /// Whether [`Helm::version`] would answer at once.
    pub fn knows_version(&self) -> bool {
        self.version.get().is_some()
    }

    /// The version. helm is asked once, which takes about 70 ms.
    pub fn version(&self) -> Result<&HelmVersion, HelmError> {
        let answer = self.version.get_or_init(|| {
            // Most of that time is spent starting up, and a part of it collecting garbage.
            let text = Self::run(self.command().arg("version").env("GOGC", "off"))?.into_text();
            HelmVersion::parse(&text).ok_or_else(|| HelmError {
                failure: HelmFailure::Missing,
                message: format!(
                    "`{}` is not helm 3 or later: its version is {:?}",
                    self.binary.display(),
                    text.trim()
                ),
            })
        });
        answer.as_ref().map_err(Clone::clone)
    }
}

impl HelmVersion {
    /// Reads `version.BuildInfo{Version:"v3.19.0", ...}`, or the bare version that wrappers print.
    fn parse(text: &str) -> Option<Self> {
        let quoted = text
            .split_once("{Version:\"")
            .and_then(|(_, rest)| rest.split('"').next());
        let version = quoted.unwrap_or(text.trim()).to_owned();
        let mut numbers = version.trim_start_matches('v').split(['.', '+', '-']);
        let major = numbers.next()?.parse().ok().filter(|&major| major >= 3)?;
        let minor = numbers.next()?.parse().ok()?;
        Some(Self {
            major,
            minor,
            version,
            text: text.to_owned(),
        })
    }
}

impl From<Error> for HelmError {
    fn from(error: Error) -> Self {
        let failure = match &error {
            Error::Failed { status, .. } if status.code().is_none() => HelmFailure::Killed,
            Error::Failed { stderr, .. } if !stderr.is_empty() => return Self::from_stderr(stderr),
            Error::NotFound { .. } => HelmFailure::Missing,
            Error::Stopped { .. } => HelmFailure::Stopped,
            Error::Failed { .. } | Error::Run { .. } => HelmFailure::Other,
        };
        let message = error.to_string();
        Self { failure, message }
    }
}

impl HelmError {
    /// helm's error starts at its line `Error:`; warnings come before it.
    fn from_stderr(stderr: &str) -> Self {
        let error = stderr.strip_prefix("Error: ");
        let error = error.or_else(|| stderr.split_once("\nError: ").map(|(_, rest)| rest));
        let message = error.unwrap_or(stderr);
        let lower = message.to_lowercase();
        let row = PHRASES
            .iter()
            .find(|(_, phrases)| phrases.iter().any(|phrase| lower.contains(phrase)));
        Self {
            failure: row.map_or(HelmFailure::Other, |&(failure, _)| failure),
            message: message.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_version_is_read_and_helm_2_is_refused() {
        let version = HelmVersion::parse("v3.14.2+gc309b6f\n").unwrap();
        assert_eq!((version.major, version.minor), (3, 14));
        assert_eq!(HelmVersion::parse("v2.17.0"), None);
        assert_eq!(HelmVersion::parse("usage: something else"), None);
    }

    #[test]
    fn warnings_before_the_error_do_not_decide_its_kind() {
        let error = HelmError::from_stderr(
            "level=WARN msg=\"connection refused\"\nError: UPGRADE FAILED: context deadline exceeded",
        );
        assert_eq!(error.failure, HelmFailure::Other);
        assert_eq!(error.message, "UPGRADE FAILED: context deadline exceeded");
    }
}
