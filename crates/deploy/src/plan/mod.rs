//! Whether a deploy fits, on which nodes and at what cost.
//!
//! ```text
//! releases or manifests --+-> ObjectStore -+-> Demand (pods) ---+-> davit_capacity -> Report
//! a cluster or a file ----+                +-> Supply (nodes) --+
//! ```
//!
//! `gather`, `files`, `aws_files` and `snapshot` do all the reading. `decide`, and all that it calls,
//! is pure.

mod admission;
mod aws_files;
mod decide;
mod demand;
mod files;
mod gather;
mod json_limits;
mod kinds;
mod object;
mod parse;
mod pools;
mod quota;
mod report;
mod snapshot;
mod store;
mod supply;
mod template;
mod uncounted;
mod volumes;
mod workload;

pub use aws_files::read_subnets;
pub(crate) use decide::{PlanInput, PlanOutput};
pub use files::read_objects;
pub use gather::PlanOptions;
pub use report::{PlannedChange, ReleaseRow, Report, Steady, WorkloadRow};
