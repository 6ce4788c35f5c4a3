//! What the steps of a run share while they work side by side.

use std::collections::HashSet;
use std::sync::{Arc, Once};

use davit_exec::Stop;
use davit_helmfile::{HookCall, HookEvent};
use davit_rollout::ReleaseId;
use parking_lot::Mutex;

use super::context::Context;
use super::forecast::ReleaseChange;
use super::options::Mode;
use super::release::SelectedRelease;
use super::report::{Activity, Event, Reporter};
use crate::Error;

/// The reporter of a run, and what the run has changed so far.
pub(super) struct Shared<'a> {
    pub(super) cx: Context<'a>,
    pub(super) reporter: &'a Arc<dyn Reporter>,
    /// The namespace and name of each release for which the cluster may have changed since the
    /// stage's forecast. The context is left out, since two contexts may name one cluster.
    changed: Mutex<HashSet<(String, String)>>,
    /// Gives the warning that the user may not take Leases.
    pub(super) lease_warning: Once,
}

impl<'a> Shared<'a> {
    pub(super) fn new(cx: Context<'a>, reporter: &'a Arc<dyn Reporter>) -> Self {
        Self {
            cx,
            reporter,
            changed: Mutex::default(),
            lease_warning: Once::new(),
        }
    }

    /// Notes that helm, a hook or another run may have changed the cluster for this release.
    pub(super) fn note_cluster_changed(&self, id: &ReleaseId) {
        self.cx.cluster.forget_answers();
        self.changed
            .lock()
            .insert((id.namespace.clone(), id.name.clone()));
    }

    /// Whether anything has changed the cluster since the stage's forecast.
    pub(super) fn has_cluster_changed(&self) -> bool {
        !self.changed.lock().is_empty()
    }

    /// Whether the forecast of a release may no longer hold: it read a cluster that has changed since,
    /// or another state file has written the same release.
    pub(super) fn is_stale(&self, change: &ReleaseChange) -> bool {
        let (changed, id) = (self.changed.lock(), change.id());
        (change.read_cluster && !changed.is_empty())
            || changed.contains(&(id.namespace.clone(), id.name.clone()))
    }

    /// The next stage makes a forecast of its own, of the cluster as it is then.
    pub(super) fn end_stage(&self) {
        self.cx.cluster.forget_answers();
        self.changed.lock().clear();
    }

    pub(super) fn report(&self, id: &ReleaseId, activity: &Activity) {
        self.reporter.event(Event::Active(id, activity));
    }

    /// Runs a release's hooks for an event of its step. They see `error` as `.Event.Error`.
    pub(super) fn run_hooks(
        &self,
        release: &SelectedRelease,
        event: HookEvent,
        error: Option<&str>,
        stop: &Stop,
    ) -> Result<(), Error> {
        if !release.has_hooks(&[event]) {
            return Ok(());
        }
        self.report(&release.id, &Activity::Hooks(event));
        let command = match self.cx.options.mode {
            Mode::Destroy => "delete",
            Mode::Apply | Mode::Sync => "sync",
        };
        let call = HookCall {
            event,
            error,
            command,
        };
        let declaration = Some(release.declaration());
        self.cx
            .project
            .run_hooks(&release.state, declaration, call, stop)
    }
}
