//! The custom resource types, and Kubernetes objects as the planner sees them.
//!
//! [`NodePool`], [`NodeClaim`] and [`EC2NodeClass`] follow Karpenter's API, so manifests written
//! for it work unchanged, and [`MachinePool`] follows Cluster API's. [`convert`] turns objects into the planner's input, and [`node_claim`]
//! turns its output back into objects. [`inventory`] is what the controller publishes for planning
//! without AWS credentials. Only [`hold`] talks to a cluster.

mod claim;
mod claim_records;
pub mod convert;
mod decode;
mod disruption;
mod drift;
mod error;
pub mod hold;
pub mod inventory;
pub mod names;
pub mod presence;
mod resolved_machine_pool;
mod resources;
mod support;
mod versioned;

pub use claim::node_claim;
pub use claim_records::{ClaimPlan, Reservation, Reserved};
pub use decode::decode;
pub use disruption::DisruptionRules;
pub use drift::DriftCheck;
pub use error::Error;
pub use resolved_machine_pool::{ResolvedMachinePool, is_paused};
pub use resources::*;
pub use versioned::{Stored, digest};
