//! What every part of the pipeline is given.

use super::backend::{ClusterAccess, Releases};
use super::cancellation::Cancellation;
use super::options::Options;
use crate::Project;

/// The files, the options and the backend of one run.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) project: &'a Project,
    pub(super) options: &'a Options,
    pub(super) releases: &'a dyn Releases,
    pub(super) cluster: &'a dyn ClusterAccess,
    pub(super) cancellation: &'a Cancellation,
}
