//! The custom resource types, and Kubernetes objects as the planner sees them.
//!
//! [`NodePool`], [`NodeClaim`] and [`EC2NodeClass`] follow Karpenter's API, so manifests written
//! for it work unchanged, and [`MachinePool`] follows Cluster API's. [`convert`] turns objects into the planner's input, and [`node_claim`]
//! turns its output back into objects. [`inventory`] is what the controller publishes for planning
//! without AWS credentials. Only [`hold`] talks to a cluster.

mod blueprint;
mod claim;
pub mod convert;
mod decode;
mod disruption;
mod error;
pub mod hold;
pub mod inventory;
pub mod names;
pub mod presence;
mod resources;
mod standard;
mod support;
mod versioned;

pub use blueprint::{Blueprint, is_paused};
pub use claim::{Planned, Reservation, Reserved, node_claim};
pub use decode::decode;
pub use disruption::DisruptionRules;
pub use error::Error;
pub use resources::*;
pub use standard::Standard;
pub use versioned::{Stored, digest};
