//! The pipeline from state files to a rollout, where releases meet capacity.
//!
//! A [`Project`] is one run's view of the state files, the charts and the clusters. Its calls
//! block; those for different releases may run on different threads.

pub mod apply;
mod cluster;
mod error;
mod explain;
mod helms;
mod hooks;
pub mod plan;
mod project;
pub mod provision;
pub mod render;
pub mod review;
mod settings;
pub mod sources;
mod template;
mod words;

pub use cluster::{Cluster, Clusters};
pub(crate) use error::warn;
pub use error::{Cause, Error, ErrorKind, describe};
pub use explain::OfRelease;
pub use project::Project;
pub use settings::{RenderMode, Settings};
pub use words::some_of;
