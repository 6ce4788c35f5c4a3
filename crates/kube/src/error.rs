//! The one classification of what can go wrong with a cluster.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use kube::core::Status;

/// What a caller may branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Neither a kubeconfig nor a pod's ServiceAccount names a cluster.
    NoCluster,
    /// The kubeconfig, or a file or variable that goes with it, cannot be used.
    Config,
    /// No credentials could be had, or the server does not accept them (401).
    Unauthorized,
    /// The user lacks a right, or admission refused the object (403).
    Forbidden,
    /// The object, its namespace or its kind does not exist (404).
    NotFound,
    /// The object exists already, has changed, or has a field that another manager owns (409).
    Conflict,
    /// A list or a watch is too old to be continued (410).
    Expired,
    /// The server refuses the request for another reason, such as an invalid field (other 4xx).
    Invalid,
    /// The server is throttling, or a PodDisruptionBudget forbids an eviction for now (429).
    Throttled,
    /// The server, or a webhook or aggregated API behind it, has failed (5xx).
    Unavailable,
    /// No connection could be made, it broke, or no answer came in time.
    Unreachable,
    /// One side does not accept the other's certificate.
    Tls,
    /// The run was interrupted while the request waited.
    Interrupted,
    /// The request could not be built, or the answer not understood.
    Protocol,
}

/// A failure, after the retries that the client's policy allows. It holds no credentials, and its
/// text names the kube context.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The server's answer, if it gave one.
    status: Option<Arc<Status>>,
    /// Such as "kube context `prod` at https://…".
    cluster: Option<Arc<str>>,
    /// Whether it is certain that the server has not acted on the request.
    pub(crate) had_no_effect: bool,
}

impl Error {
    /// A failure that did not come from the server.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            status: None,
            cluster: None,
            had_no_effect: false,
        }
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn protocol(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Protocol, message)
    }

    /// An answer with an HTTP status of failure. A proxy's answer need not be a `Status`.
    pub fn from_response(code: http::StatusCode, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
        status.code = code.as_u16();
        if status.message.is_empty() {
            let text = String::from_utf8_lossy(body);
            let first_line = text.trim().lines().next().unwrap_or_default();
            let excerpt: String = first_line.chars().take(200).collect();
            status.message = format!("the server answered {code}: {excerpt}")
                .trim_end_matches([':', ' '])
                .to_owned();
        }
        Self::from_status(status)
    }

    pub(crate) fn from_status(status: Status) -> Self {
        let kind = match status.code {
            401 => ErrorKind::Unauthorized,
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            410 => ErrorKind::Expired,
            429 => ErrorKind::Throttled,
            500 | 502..=504 => ErrorKind::Unavailable,
            400..500 => ErrorKind::Invalid,
            _ => ErrorKind::Protocol,
        };
        Self {
            kind,
            message: status.message.clone(),
            status: Some(Arc::new(status)),
            cluster: None,
            had_no_effect: kind == ErrorKind::Throttled,
        }
    }

    /// A connection that failed. The innermost cause says most.
    pub(crate) fn of_connection(error: &(dyn StdError + 'static)) -> Self {
        // An `io::Error` does not give the error that it wraps as its source.
        let causes = std::iter::successors(Some(error), |&error| {
            match error.downcast_ref::<io::Error>() {
                Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
                None => error.source(),
            }
        });
        let cause = causes.last().unwrap_or(error);
        if cause.is::<rustls::Error>() {
            Self::new(ErrorKind::Tls, cause)
        } else {
            Self::new(ErrorKind::Unreachable, cause)
        }
    }

    pub(crate) fn in_cluster(mut self, cluster: &Arc<str>) -> Self {
        self.cluster = Some(Arc::clone(cluster));
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause alone, without the kube context. For a refusal, these are the server's words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The server's answer, with its reason and the fields that it objects to.
    pub fn status(&self) -> Option<&Status> {
        self.status.as_deref()
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Throttled | ErrorKind::Unavailable | ErrorKind::Unreachable
        )
    }

    /// Whether the server answered 403.
    pub fn is_forbidden(&self) -> bool {
        self.kind == ErrorKind::Forbidden
    }

    /// Whether the server answered 404.
    pub fn is_not_found(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    /// Whether the server answered 409.
    pub fn is_conflict(&self) -> bool {
        self.kind == ErrorKind::Conflict
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = &self.message;
        let Some(cluster) = &self.cluster else {
            return f.write_str(message);
        };
        match self.kind {
            ErrorKind::Unreachable | ErrorKind::Tls => {
                write!(f, "cannot reach {cluster}: {message}")
            }
            ErrorKind::Unauthorized => write!(f, "cannot log in to {cluster}: {message}"),
            ErrorKind::NoCluster | ErrorKind::Config => write!(f, "{cluster}: {message}"),
            _ => write!(f, "{message} ({cluster})"),
        }
    }
}

impl StdError for Error {}

/// Turns "not found" into `None`.
pub fn unless_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
