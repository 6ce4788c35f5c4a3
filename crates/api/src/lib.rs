//! The custom resource types, and Kubernetes objects as the planner sees them.
//!
//! [`NodePool`], [`NodeClaim`] and [`EC2NodeClass`] follow Karpenter's API, so manifests written
//! for it work unchanged. Nothing in this crate talks to a cluster.

mod decode;
mod error;
pub mod names;
mod resources;

pub use decode::decode;
pub use error::Error;
pub use resources::*;
