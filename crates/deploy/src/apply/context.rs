//! What every part of the pipeline is given.

use super::backend::{ClusterAccess, Releases};
use super::cancellation::Cancellation;
use super::options::Options;
use crate::{Error, ErrorKind, Project};

/// The files, the options and the backend of one run.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) project: &'a Project,
    pub(super) options: &'a Options,
    pub(super) releases: &'a dyn Releases,
    pub(super) cluster: &'a dyn ClusterAccess,
    pub(super) cancellation: &'a Cancellation,
}

impl Context<'_> {
    /// Whether an error in reading one release fails only that release, and not the run.
    pub(super) fn goes_on_after(self, error: &Error) -> bool {
        self.options.keep_going && error.kind() == ErrorKind::Unreachable
    }
}
