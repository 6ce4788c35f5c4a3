//! The one pipeline behind `diff`, `apply`, `sync`, `destroy` and `rollback`.
//!
//! ```text
//! gather: stage -> release -> review (compare, crds, effects, moves, approval) -> preflight -> forecast
//! act:    schedule -> rollout -> step -> handover, write -> backend
//! ```
//!
//! [`forecast()`] stops before acting; [`run()`] goes on. A [`Forecast`] is plain data. Only the
//! `backend` module reaches helm or a cluster, so all the rest is tested in process against a fake.
//!
//! The cluster may move after the forecast. So a release's step locks it, reads it again and, if
//! anything that it rests on has changed, compares it again.

mod approval;
mod backend;
mod cancellation;
mod capacity;
mod compare;
mod conceal;
mod context;
mod crds;
mod declared;
mod effects;
mod file_hooks;
mod fingerprint;
mod forecast;
mod gather;
mod handover;
mod hooks;
mod inspect;
mod labels;
mod lookups;
mod moves;
mod options;
mod orphans;
mod outside;
mod preflight;
mod project;
mod protection;
mod release;
mod renders;
mod report;
mod retry;
mod review;
mod rollback;
mod rollout;
mod run;
mod schedule;
mod shared;
mod stage;
mod status;
mod step;
mod survey;
#[cfg(test)]
mod tests;
mod view;
mod write;

pub use cancellation::Cancellation;
pub(crate) use capacity::cluster_of;
pub use capacity::{Capacity, NoCapacity};
pub use davit_rollout::ReleaseId;
pub use fingerprint::{Fingerprint, digest};
pub use forecast::{Action, Forecast, ReleaseChange};
pub use inspect::{Inspected, Inspection, inspect};
pub use options::{CrdPolicy, Mode, Options, Overrides, Preflight, Rollback};
pub(crate) use release::identify;
pub use report::{
    Activity, Event, Failure, Finished, NodeProgress, NodeState, Outcome, Refusal, Reporter,
    Summary,
};
pub use run::{forecast, history, run};
pub use status::{ReleaseStatus, status};
pub use view::View;
