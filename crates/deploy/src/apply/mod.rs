//! The one pipeline behind `diff`, `apply`, `sync` and `destroy`.
//!
//! ```text
//! stage -> release -> compare -> forecast -> schedule -> rollout -> step -> write -> backend
//! \------- gather (only reads) ----------/   \---------------- act ------------------------/
//! ```
//!
//! [`forecast()`] stops before acting; [`run()`] goes on. A [`Forecast`] is plain data. Only the
//! `backend` module reaches helm or a cluster, so all the rest is tested in process against a fake.
//!
//! The cluster may move after the forecast. So a release's step locks it, reads it again and, if
//! anything that it rests on has changed, compares it again.

mod backend;
mod cancellation;
mod capacity;
mod compare;
mod conceal;
mod context;
mod file_hooks;
mod forecast;
mod gather;
mod hooks;
mod inspect;
mod options;
mod release;
mod report;
mod retry;
mod rollout;
mod run;
mod schedule;
mod shared;
mod stage;
mod step;
#[cfg(test)]
mod tests;
mod view;
mod write;

pub use cancellation::Cancellation;
pub(crate) use capacity::cluster_of;
pub use capacity::{Capacity, NoCapacity};
pub use davit_rollout::ReleaseId;
pub use forecast::{Action, Forecast, ReleaseChange};
pub use inspect::{Inspected, Inspection, inspect};
pub use options::{Mode, Options, Overrides};
pub use report::{
    Activity, Event, Failure, Finished, NodeProgress, NodeState, Outcome, Refusal, Reporter,
    Summary,
};
pub use run::{forecast, run};
pub use view::View;
