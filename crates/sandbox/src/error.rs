//! Why a sandbox did not start, or stopped working.

use std::io;
use std::process::ExitStatus;

/// A failure of the sandbox itself. None is worth a retry.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program of the control plane is not installed.
    #[error(
        "`{program}` was not found on PATH. The sandbox needs etcd, kube-apiserver, \
         kube-controller-manager and kube-scheduler: get them with \
         `micromamba install -c conda-forge etcd kubernetes-server`, or from \
         https://etcd.io and https://kubernetes.io/releases/download/"
    )]
    MissingProgram {
        /// Its name.
        program: &'static str,
    },
    /// A program is there, but could not be started.
    #[error(transparent)]
    Start(davit_exec::Error),
    /// A program of the control plane ended.
    #[error("{program} ended ({status}). The end of its log:\n{log}")]
    Exited {
        /// Its name.
        program: &'static str,
        /// How it ended.
        status: ExitStatus,
        /// Its last lines.
        log: String,
    },
    /// Something was not ready in time.
    #[error("gave up waiting for {0}")]
    TimedOut(String),
    /// [`Options::stop`](crate::Options::stop) was pulled during the start.
    #[error("interrupted while starting")]
    Interrupted,
    /// The sandbox's folder, socket or threads could not be set up.
    #[error("cannot set up the sandbox: {0}")]
    SetUp(#[from] io::Error),
    /// A key or certificate could not be made.
    #[error("cannot make the sandbox's credentials: {0}")]
    Credentials(#[from] rcgen::Error),
    /// The API server refused an object, or could not be asked.
    #[error("{what}: {cause}")]
    Request {
        /// The object, or the step.
        what: String,
        /// What the API server said.
        cause: String,
    },
    /// The node controller ended.
    #[error("the node controller ended: {0}")]
    Controller(String),
}

impl Error {
    pub(crate) fn request(what: impl Into<String>, cause: &davit_kube::Error) -> Self {
        Self::Request {
            what: what.into(),
            cause: cause.message().to_owned(),
        }
    }
}
