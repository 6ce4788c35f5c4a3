//! The pipeline from state files to a rollout, where releases meet capacity.
//!
//! A [`Project`] is one run's view of the state files, the charts and the clusters. Its calls
//! block; those for different releases may run on different threads.

pub mod apply;
mod cluster;
mod error;
mod hooks;
pub mod plan;
mod project;
pub mod provision;
pub mod render;
mod settings;
pub mod sources;
mod words;

pub use cluster::Cluster;
pub use error::{Error, describe};
pub use project::Project;
pub use settings::{Renderer, Settings};
pub use words::some_of;
