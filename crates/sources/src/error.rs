use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a chart, a remote file or a secret could not be had.
///
/// A failure that another try could cure has been retried already. No message holds a credential or a plain text.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server could not be reached, or the transfer broke off.
    #[error("cannot download {url}: {cause}")]
    Download {
        /// The address, without credentials.
        url: String,
        /// The last attempt's fault.
        cause: String,
    },
    /// The server was asked for TLS, and speaks something else.
    #[error(
        "cannot download {url}: the server does not speak TLS; for a registry, set plainHttp: true"
    )]
    NotTls {
        /// The address, without credentials.
        url: String,
    },
    /// The server wants credentials, or other ones.
    #[error("{url} refused access ({status}): {advice}")]
    Denied {
        /// The address, without credentials.
        url: String,
        /// The HTTP status.
        status: u16,
        /// What was sent, and what to do about it.
        advice: String,
    },
    /// The source answered, and does not have what was asked for.
    #[error("{0}")]
    NotFound(String),
    /// A git repository has no such branch, tag or commit.
    #[error("{repository} has no branch, tag or commit `{reference}`")]
    NoSuchRef {
        /// The address, without credentials.
        repository: String,
        /// What was asked for.
        reference: String,
    },
    /// A download is not what its digest promised.
    #[error("{url} has the digest sha256:{actual}, but {promised_by} says sha256:{expected}")]
    Digest {
        /// The address, without credentials.
        url: String,
        /// Where the expected digest came from.
        promised_by: &'static str,
        /// The promised SHA-256, in hex.
        expected: String,
        /// The SHA-256 of what arrived, in hex.
        actual: String,
    },
    /// A reference, a setting or a file makes no sense.
    #[error("{subject}: {cause}")]
    Invalid {
        /// The reference or the file.
        subject: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        /// A verb, such as `read`.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's reason.
        cause: String,
    },
    /// sops is missing, or failed.
    #[error("cannot decrypt {}: {cause}", path.display())]
    Decrypt {
        /// The encrypted file.
        path: PathBuf,
        /// What sops said, which is the same for all files that need one key.
        #[source]
        cause: Arc<davit_exec::Error>,
    },
    /// A program is missing, or failed.
    #[error("cannot {task}: {cause}")]
    Program {
        /// What the program was run for.
        task: String,
        /// How it failed.
        cause: String,
    },
}

impl Error {
    /// Whether the source gave no usable answer, so that an earlier copy may stand for it.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Download { .. } | Self::NotTls { .. })
    }

    pub(crate) fn invalid(subject: impl ToString, cause: impl ToString) -> Self {
        Self::Invalid {
            subject: subject.to_string(),
            cause: cause.to_string(),
        }
    }

    pub(crate) fn in_file(path: &Path, cause: impl ToString) -> Self {
        Self::invalid(path.display(), cause)
    }

    /// For `map_err` on running a program.
    pub(crate) fn program<E: ToString>(task: impl ToString) -> impl FnOnce(E) -> Self {
        move |cause| Self::Program {
            task: task.to_string(),
            cause: cause.to_string(),
        }
    }

    /// For `map_err` on file operations.
    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File {
            action,
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}
