//! Whether a deploy fits, on which nodes and at what cost.
//!
//! ```text
//! releases or manifests --+-> ObjectStore -+-> Demand (pods) ---+-> davit_capacity -> Report
//! a cluster or a file ----+                +-> Supply (nodes) --+
//! ```
//!
//! `gather`, `files`, `aws_files` and `listing` do all the reading. `decide`, and all that it calls,
//! is pure.

mod admission;
mod aws_files;
mod buffers;
mod caveats;
mod chunks;
mod cost_change;
mod decide;
mod demand;
mod dry_run;
mod export;
mod files;
mod gather;
mod injection;
mod json_limits;
mod kinds;
mod listing;
mod live_pods;
mod object;
mod operators;
mod parse;
mod pod_security;
mod pods;
mod pools;
mod prices;
mod quota;
mod reduce;
mod replacements;
mod report;
pub mod savings;
mod snapshot;
mod store;
mod substitute;
mod supply;
mod template;
mod uncounted;
mod volumes;
mod workload;

pub use aws_files::read_subnets;
pub(crate) use cost_change::CostSide;
pub use cost_change::{CostChange, Costs, WholeNodes};
pub(crate) use decide::{PlanInput, PlanOutput};
pub use files::read_objects;
pub(crate) use gather::AdmissionSource;
pub use gather::{ClusterOptions, PlanOptions};
pub(crate) use operators::Operators;
pub use report::{
    ACCELERATORS, PlannedChange, ReleaseRow, ReplacedNode, Report, Steady, Uncounted, WorkloadRow,
};
