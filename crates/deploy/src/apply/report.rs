//! What a run tells the user, while it goes and when it is over.

use std::path::PathBuf;
use std::time::Duration;

use davit_helmfile::HookEvent;
use davit_rollout::ReleaseId;
use davit_rollout::causes::Cause;

use super::forecast::{Action, Forecast, ReleaseChange};
use crate::Error;

/// Shows a run. It is called from many threads.
pub trait Reporter: Send + Sync {
    /// Shows what a stage would change. An error ends the run before the stage writes anything.
    fn forecast(&self, forecast: &Forecast) -> Result<(), Error>;

    /// Whether to go ahead with a stage that changes something. An error is that no answer came.
    fn confirm(&self, forecast: &Forecast) -> Result<bool, Error>;

    /// Under `--interactive`: shows a release whose diff is no longer the one that was approved, and asks
    /// whether to write it. Other releases may be under way meanwhile.
    fn confirm_again(&self, change: &ReleaseChange) -> Result<bool, Error>;

    /// Shows progress.
    fn event(&self, event: Event<'_>);
}

/// Something that happened during a run. Texts are masked.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// A release will be written once the given ones have been.
    Queued(&'a ReleaseId, &'a [&'a ReleaseId]),
    /// A release was compared again just before its write, and differs from the forecast.
    Revised(&'a ReleaseChange),
    /// After a failure, under `--rollback-on-failure`: this is what undoing the run does to a release.
    Undoing(&'a ReleaseChange),
    /// A release was checked again just before its write.
    Checked(&'a ReleaseChange),
    /// A release has begun a new activity.
    Active(&'a ReleaseId, &'a Activity),
    /// Nothing more will happen to a release.
    Finished(&'a Finished),
    /// A node has moved on.
    Node(&'a NodeProgress),
}

/// What is being done to a release.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Another run, of this name, holds its Lease.
    Locked(String),
    /// Its hooks for this event run.
    Hooks(HookEvent),
    /// davit applies its `crds/`.
    Crds,
    /// helm installs it.
    Installing,
    /// helm upgrades it.
    Upgrading,
    /// helm rolls it back.
    RollingBack,
    /// davit undoes changes that were made by hand.
    Repairing,
    /// helm uninstalls it.
    Deleting,
    /// helm waits for these. Empty when they have gone.
    Waiting(Vec<Cause>),
    /// helm failed with this transient error, and will be run again.
    Retrying(String),
}

/// A node that is launched for the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeProgress {
    /// The name of its claim, by which later events replace earlier ones.
    pub name: String,
    /// Its instance type, or empty while unknown.
    pub instance_type: String,
    /// Its zone, or empty while unknown.
    pub zone: String,
    /// How far it is.
    pub state: NodeState,
}

/// How far a node is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeState {
    /// On its way, in words such as `booting` or `waits for NodePool general`.
    Pending(String),
    /// It takes pods.
    Ready,
    /// It will not come, for this reason.
    Failed(String),
}

/// How a release ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It is new.
    Installed,
    /// It has a new revision.
    Upgraded,
    /// It is back at the revision from before a run.
    RolledBack,
    /// Changes by hand were undone, with no new revision.
    Repaired,
    /// It was uninstalled.
    Deleted,
    /// helm was run with the user's `--dry-run`.
    DryRun,
    /// It was as it should be.
    Unchanged,
    /// It should not be installed, and was not.
    Absent,
    /// It, or one of its hooks, failed.
    Failed(Failure),
    /// It was stopped halfway by an interruption.
    Interrupted,
    /// It was not started, because it depends on something that failed.
    Blocked(String),
    /// It was not started, because the run had stopped.
    NotStarted,
}

impl Outcome {
    /// The outcome of an action that writes nothing.
    pub(super) fn of_skipped(action: &Action) -> Option<Self> {
        match action {
            Action::Keep => Some(Self::Unchanged),
            Action::Absent => Some(Self::Absent),
            Action::Install | Action::Upgrade(_) | Action::Delete => None,
        }
    }

    /// Whether the cluster was changed, with success.
    pub fn is_written(&self) -> bool {
        matches!(
            self,
            Self::Installed | Self::Upgraded | Self::Deleted | Self::RolledBack | Self::Repaired
        )
    }

    /// Whether all that was asked for this release is done.
    pub fn is_success(&self) -> bool {
        self.is_written() || matches!(self, Self::DryRun | Self::Unchanged | Self::Absent)
    }
}

/// Why a release failed.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// What helm, a hook or the cluster said.
    pub message: String,
    /// What its pods and events said.
    pub causes: Vec<Cause>,
    /// What to do about it.
    pub hint: Option<String>,
    /// Whether the release was then rolled back, and so is as it was before.
    pub is_rolled_back: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            message: error.to_string(),
            causes: Vec::new(),
            is_rolled_back: false,
            hint: error.diagnostics().into_iter().find_map(|cause| cause.hint),
        }
    }
}

/// A release with its outcome.
#[derive(Clone, Debug)]
pub struct Finished {
    /// Which.
    pub id: ReleaseId,
    /// How it ended.
    pub outcome: Outcome,
    /// From the start of its step to the end; zero if it had nothing to do.
    pub elapsed: Duration,
    /// The chart's notes or, from a dry run, helm's output.
    pub notes: Option<String>,
}

impl Finished {
    /// A release whose step did not run. It ends as `otherwise` if it was going to be written.
    pub(super) fn untouched(change: &ReleaseChange, otherwise: Outcome) -> Self {
        Self {
            id: change.id().clone(),
            outcome: Outcome::of_skipped(&change.action).unwrap_or(otherwise),
            elapsed: Duration::ZERO,
            notes: None,
        }
    }
}

/// Why a run does not go ahead.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// The releases do not fit, or cost more than allowed.
    DoesNotFit(Error),
    /// An object cannot be written, or the check or the provisioning that the user asked for failed.
    Failed(Error),
    /// The changes are not those that `--expect` names.
    Unexpected(Error),
}

/// A whole run.
#[derive(Debug, Default)]
pub struct Summary {
    /// Every release of the files that were loaded, in helmfile's order.
    pub releases: Vec<Finished>,
    /// The state files that the run did not get to.
    pub unreached: Vec<PathBuf>,
    /// Failures that belong to no single release.
    pub errors: Vec<Error>,
    /// Why the run did not go ahead, or did not go on.
    pub refusal: Option<Refusal>,
    /// Whether the user said no.
    pub declined: bool,
}

impl Summary {
    /// Whether all that was asked is done.
    pub fn is_success(&self) -> bool {
        self.errors.is_empty()
            && self.refusal.is_none()
            && self
                .releases
                .iter()
                .all(|release| release.outcome.is_success())
    }
}
