//! The one pipeline behind `diff`, `apply`, `sync` and `destroy`.
//!
//! ```text
//! a stage of state files -> subjects -> changes -> graph -> turns
//!          gather (read only)     decide            act
//! ```
//!
//! [`forecast`] stops before acting; [`run`] goes on. The forecast is only that: at its turn a
//! release is locked, looked at again and, if the cluster has moved, judged again.

mod capacity;
mod change;
mod conceal;
mod gather;
mod hooks;
mod inspect;
mod judge;
mod lock;
mod options;
mod order;
mod recover;
mod report;
mod rollout;
mod run;
mod site;
mod stage;
mod subject;
mod turn;
mod view;
mod watch;
mod write;

pub use capacity::{Capacity, NoCapacity, Refusal};
pub use change::{Action, Change, Forecast};
pub use davit_rollout::ReleaseId;
pub use gather::forecast;
pub use inspect::{Inspected, Inspection, inspect};
pub use options::{Mode, Options, Overrides};
pub use report::{
    Activity, Event, Finished, NodeProgress, NodeState, Outcome, Reporter, Summary, Trouble,
};
pub use run::{Brake, run};
pub use view::View;
