//! The node controller: it launches machines for pods that wait, never past what a subnet can give,
//! and ends them without leaving any behind.
//!
//! ```text
//! watches -> state -> provision -> NodeClaims -> launch -> join -> drain -> terminate
//!              ^                                    |
//!          discovery <------------ Cloud <----------+
//!
//! state -> disruption -> replacements, then successors (surge), then deleted NodeClaims
//! ```
//!
//! [`run`] connects it to an API server. [`control`] is the same controller on any
//! [`Cluster`](cluster::Cluster), which is how it is simulated on a virtual clock.
//!
//! All that must outlive the process is in the cluster, so it may be killed at any moment.

mod aws;
mod backoff;
mod buffers;
pub mod check;
pub mod cluster;
mod context;
mod controller;
mod discovery;
mod disruption;
mod error;
mod events;
mod launch;
mod leader;
mod ledger;
mod lifecycle;
mod metrics;
mod options;
mod pools;
mod price_statuses;
mod provision;
mod report;
mod requeue;
mod run;
mod server;
mod state;
mod stored;
mod surge;
mod surge_only;
mod sweep;
mod unavailable;
mod validation;

pub use controller::control;
pub use disruption::inspect;
pub use error::Error;
pub use metrics::Metrics;
pub use options::{MachinePoolMode, Options};
pub use run::{run, run_surge_only};
pub use surge_only::control_surges;
