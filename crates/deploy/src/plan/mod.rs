//! Whether a deploy fits, on which nodes and at what cost.
//!
//! ```text
//! releases or manifests --+-> World -+-> Demand (pods) ---+-> the packer -> Report
//! a cluster or a file ----+          +-> Supply (nodes) --+
//! ```
//!
//! `gather`, `files` and `snapshot` read; everything from `decide` on is pure.

mod admission;
mod blind_spots;
mod decide;
mod demand;
mod files;
mod gather;
mod json_limits;
mod kinds;
mod network;
mod object;
mod parse;
mod pools;
mod quota;
mod report;
mod snapshot;
mod supply;
mod template;
mod volumes;
mod workload;
mod world;

pub(crate) use decide::{Decision, Situation};
pub use files::read_objects;
pub use gather::PlanOptions;
pub use network::read_subnets;
pub use report::{Change, ReleaseRow, Report, Steady, WorkloadRow};
