//! Everything that the pipeline asks of helm and of a cluster.
//!
//! [`Releases`] reads and writes releases, with helm behind it. [`ClusterAccess`] is what davit does
//! through the API server itself. Every call blocks, and may be made from any thread.

pub(super) mod cluster;
pub(super) mod helm;
mod lock;
mod shortcuts;
mod traits;
mod watch;

pub(super) use traits::{
    CallError, ClusterAccess, Lock, LockAttempt, Marking, Releases, StuckLimit, Watch,
};
