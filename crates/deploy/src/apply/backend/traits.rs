//! The two traits that the real backend and the tests' fake implement.

use std::sync::Arc;
use std::time::Duration;

use davit_exec::{HelmError, HelmFailure, Stop};
use davit_helmfile::State;
use davit_rollout::ReleaseId;
use davit_rollout::causes::Cause;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::command::{Attempt, Uninstall};
use davit_rollout::diff::{Diff, Method};
use davit_rollout::labels::Labels;
use davit_rollout::lease::Succession;
use davit_rollout::manifest::Object;
use davit_rollout::preflight::{Findings, Problem, Trial};
use davit_rollout::stored::{Found, Revision};

use crate::Error;
use crate::apply::forecast::ReleaseChange;
use crate::apply::release::{ClusterName, Inputs, SelectedRelease};
use crate::apply::report::Reporter;
use crate::render::{Failed, Prepared, Rendered, Renderer};

/// Reads and writes releases. A call runs helm at most once: `apply::retry` repeats it.
pub(in crate::apply) trait Releases: Sync {
    /// The latest revision of each release, in the order given. All must be of one kube context.
    /// `state` names the helm to ask, where the revisions are kept outside the cluster.
    ///
    /// While the API server is briefly gone, this waits for it.
    fn latest(
        &self,
        state: &State,
        ids: &[&ReleaseId],
    ) -> Result<Vec<Option<Arc<Revision>>>, Error>;

    /// The latest revision of one release.
    fn latest_of(&self, release: &SelectedRelease) -> Result<Option<Arc<Revision>>, Error> {
        Ok(self.latest(&release.state, &[&release.id])?.pop().flatten())
    }

    /// How helm would update the release's objects. `latest` is `None` for an install.
    fn method(&self, release: &SelectedRelease, latest: Option<&Revision>) -> Method;

    /// Finds what would keep helm from even starting on a change, such as a setting that it lacks.
    fn check(&self, change: &ReleaseChange) -> Result<(), Error>;

    /// Sends the API server, as dry runs, what helm would send for a write.
    fn try_write(&self, release: &SelectedRelease, trial: &Trial<'_>) -> Result<Findings, Error>;

    /// The problem, if the revision that a change makes would be too large to store.
    fn record_problem(&self, change: &ReleaseChange) -> Option<Problem>;

    /// The revision that an upgrade would store. Nothing is written.
    fn dry_run(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        stop: &Stop,
    ) -> Result<Revision, CallError>;

    /// Installs or upgrades the release, and returns what helm printed.
    fn upgrade(
        &self,
        change: &ReleaseChange,
        inputs: &Inputs,
        attempt: &Attempt,
        stop: &Stop,
    ) -> Result<String, CallError>;

    /// Does what `recreatePods` asks for after an upgrade, unless helm has done it. If the release
    /// waits for its pods, this waits for the new ones.
    fn recreate_pods(&self, change: &ReleaseChange, stop: &Stop) -> Result<(), Error>;

    /// Uninstalls the release.
    fn uninstall(
        &self,
        change: &ReleaseChange,
        settings: &Uninstall,
        stop: &Stop,
    ) -> Result<(), CallError>;

    /// Marks an unfinished revision as failed, after which helm accepts the release again.
    fn mark_failed(&self, id: &ReleaseId, revision: &Revision) -> Result<(), Error>;

    /// Returns the release to the revision with the number `target`.
    fn roll_back(&self, change: &ReleaseChange, target: u32, stop: &Stop) -> Result<(), CallError>;

    /// The revision with this number, if helm still has it.
    fn revision(
        &self,
        release: &SelectedRelease,
        number: u32,
    ) -> Result<Option<Arc<Revision>>, Error>;

    /// The records in a cluster that match a label selector. A user who may not list all of it gets those
    /// in `namespaces`.
    fn search(
        &self,
        context: Option<&str>,
        selector: &str,
        namespaces: &[&str],
    ) -> Result<Found, Error>;

    /// Makes these the objects in the manifest of a revision, which helm takes for the old state.
    fn set_objects(
        &self,
        id: &ReleaseId,
        number: u32,
        objects: &[Arc<Object>],
    ) -> Result<(), Error>;

    /// Sets labels on the record of the revision with this number.
    fn set_labels(
        &self,
        release: &SelectedRelease,
        number: u32,
        labels: &Labels,
    ) -> Result<(), Error>;

    /// The pause before each further try of a call. There are as many retries as pauses.
    fn retry_pauses(&self) -> Vec<Duration>;
}

/// Why a call of helm gave no result.
#[derive(Debug, thiserror::Error)]
pub(in crate::apply) enum CallError {
    /// helm ran, and failed. Its message may quote the release's Secrets.
    #[error(transparent)]
    Helm(HelmError),
    /// helm exited with success, but its revision is still pending.
    #[error("helm applied the objects, but could not record that it had")]
    Unrecorded,
    /// Something around helm failed, such as writing its values files.
    #[error(transparent)]
    Other(#[from] Error),
}

impl CallError {
    /// Whether helm failed in this way.
    pub(in crate::apply) fn is(&self, failure: HelmFailure) -> bool {
        matches!(self, Self::Helm(error) if error.failure == failure)
    }
}

/// What davit does in a cluster without helm.
pub(in crate::apply) trait ClusterAccess: Sync {
    /// The cluster of a kube context. No request is made.
    fn name(&self, context: Option<&str>) -> Result<ClusterName, Error>;

    /// The UID of the namespace `kube-system` in the release's cluster, if the user may read it.
    fn uid(&self, release: &SelectedRelease) -> Option<String>;

    /// Reads objects from the release's cluster.
    fn live_objects(
        &self,
        release: &SelectedRelease,
        objects: &[Arc<Object>],
    ) -> Result<LiveObjects, Error>;

    /// Writes one part of a hand-over to an object in the release's cluster.
    fn mark(
        &self,
        release: &SelectedRelease,
        object: &Object,
        marking: Marking<'_>,
    ) -> Result<(), Error>;

    /// Applies definitions of `crds/`, and waits until the cluster serves them.
    fn apply_crds(
        &self,
        release: &SelectedRelease,
        definitions: &[Arc<Object>],
    ) -> Result<(), Error>;

    /// Renders a release, with its cluster answering `lookup` and `.Capabilities`. `upgrade_to` is the
    /// number of the new revision, or `None` for an install.
    fn render(
        &self,
        renderer: &Renderer,
        release: &SelectedRelease,
        prepared: &Prepared,
        upgrade_to: Option<u32>,
    ) -> Result<Rendered, Failed>;

    /// Drops the answers that renders were given, so that the next one sees the cluster as it is.
    fn forget_answers(&self);

    /// What was changed in the cluster since helm wrote `stored`.
    fn drift(&self, release: &SelectedRelease, stored: &Revision) -> Result<Diff, Error>;

    /// Waits for the release's Lease, and meanwhile calls `waiting` with the holder's name again and
    /// again. If the Lease is later lost, `stop` is triggered.
    fn lock(
        &self,
        release: &SelectedRelease,
        stop: &Stop,
        waiting: &dyn Fn(&str),
    ) -> Result<LockAttempt, Error>;

    /// Creates the release's namespace as helm's `--create-namespace` would.
    fn create_namespace(&self, change: &ReleaseChange) -> Result<(), Error>;

    /// Starts telling `reporter` what the release's pods wait for.
    fn watch(
        &self,
        change: &ReleaseChange,
        reporter: &Arc<dyn Reporter>,
        limit: Option<StuckLimit>,
    ) -> Result<Box<dyn Watch>, Error>;

    /// Undoes the changes by hand to these objects of the release's latest revision.
    fn repair(
        &self,
        release: &SelectedRelease,
        objects: &[Arc<Object>],
        method: Method,
    ) -> Result<(), Error>;
}

/// Ends a wait for a pod that cannot start.
pub(in crate::apply) struct StuckLimit {
    /// For how long that may last.
    pub(in crate::apply) patience: Duration,
    /// What is triggered then.
    pub(in crate::apply) stop: Stop,
}

/// A part of a hand-over: see [`davit_rollout::ownership`]. It names the receiving release.
#[derive(Clone, Copy, Debug)]
pub(in crate::apply) enum Marking<'a> {
    Protect(&'a ReleaseId),
    Transfer(&'a ReleaseId),
    Unprotect,
    /// No hand-over, but a policy that keeps the object for good.
    Keep,
}

/// What came of asking for a release's Lease.
pub(in crate::apply) enum LockAttempt {
    /// It is ours.
    Held(Box<dyn Lock>),
    /// The namespace that would hold it does not exist.
    NoNamespace,
    /// The user has no right to Leases. It holds the server's message.
    Forbidden(String),
    /// The run was stopped while it waited.
    Stopped,
}

/// A Lease that is renewed in the background. Dropping this deletes the Lease.
pub(in crate::apply) trait Lock {
    /// What is known of the run that held it before.
    fn succession(&self) -> &Succession;

    /// How the Lease was lost, if it was.
    fn loss(&self) -> Option<String>;

    /// Stops renewing the Lease but leaves it in place. It tells the next run that an unfinished
    /// revision is davit's, and so may be recovered.
    fn abandon(self: Box<Self>);
}

/// Looks at a release's pods until it is dropped.
pub(in crate::apply) trait Watch {
    /// What is wrong with them now or, if nothing is any more, what was wrong last.
    fn causes(self: Box<Self>) -> Vec<Cause>;
}
