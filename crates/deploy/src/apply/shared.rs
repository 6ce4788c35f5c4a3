//! What the steps of a run share while they work side by side.

use std::collections::HashSet;
use std::sync::{Arc, Once, OnceLock};

use davit_exec::Stop;
use davit_helmfile::{HookCall, HookEvent};
use davit_rollout::ReleaseId;
use parking_lot::Mutex;

use super::approval;
use super::context::Context;
use super::forecast::ReleaseChange;
use super::options::Mode;
use super::release::SelectedRelease;
use super::report::{Activity, Event, Reporter};
use crate::Error;

/// Why the approval of a run ended half way.
pub(super) enum Withdrawal {
    /// The user was asked again, and said no.
    Declined,
    /// A release no longer does what `--expect` names.
    Unexpected(Error),
}

/// The reporter of a run, and what the run has changed so far.
pub(super) struct Shared<'a> {
    pub(super) cx: Context<'a>,
    pub(super) reporter: &'a Arc<dyn Reporter>,
    /// The namespace and name of each release for which the cluster may have changed since the
    /// stage's forecast. The context is left out, since two contexts may name one cluster.
    changed: Mutex<HashSet<(String, String)>>,
    /// The releases that are as they should be, in all stages so far.
    done: Mutex<HashSet<ReleaseId>>,
    /// Set once a step has found that the approval no longer holds. Nothing new starts after that.
    pub(super) withdrawal: OnceLock<Withdrawal>,
    /// The id that the run marks its revisions with.
    pub(super) run: String,
    /// Gives the warning that the user may not take Leases.
    pub(super) lease_warning: Once,
}

impl<'a> Shared<'a> {
    pub(super) fn new(cx: Context<'a>, reporter: &'a Arc<dyn Reporter>) -> Self {
        Self {
            cx,
            reporter,
            changed: Mutex::default(),
            done: Mutex::default(),
            withdrawal: OnceLock::new(),
            run: davit_rollout::runs::new_id(jiff::Timestamp::now(), rand::random()),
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

    /// Whether the release's chart or values must be read again, since a hook or an earlier release may have
    /// produced them.
    pub(super) fn has_outdated_inputs(&self, change: &ReleaseChange) -> bool {
        match &change.inputs {
            None => change.deferred.is_some(),
            Some(inputs) => {
                let renderer = self.cx.project.renderer();
                self.has_cluster_changed()
                    && renderer.is_outdated(change.state(), change.release(), &inputs.prepared)
            }
        }
    }

    /// Notes that helm has written the release, or that it needed nothing.
    pub(super) fn note_done(&self, id: &ReleaseId) {
        self.done.lock().insert(id.clone());
    }

    pub(super) fn is_done(&self, id: &ReleaseId) -> bool {
        self.done.lock().contains(id)
    }

    /// Shows a release that was compared again, and says whether it may be written. `shown` is what the
    /// user has seen of it. After a no, the run starts nothing new.
    pub(super) fn approve(
        &self,
        shown: &ReleaseChange,
        now: &ReleaseChange,
    ) -> Result<bool, Error> {
        let options = self.cx.options;
        let withdrawal = if options.expect.is_some() && !approval::is_expected(shown, now) {
            self.reporter.event(Event::Revised(now));
            let difference = format!("the diff of {} has changed during the run", now.id());
            Withdrawal::Unexpected(approval::unexpected(&difference))
        } else if options.interactive && !approval::is_same(shown, now) {
            if self.reporter.confirm_again(now)? {
                return Ok(true);
            }
            Withdrawal::Declined
        } else {
            if now.action != shown.action || !now.diff.is_like(&shown.diff) {
                self.reporter.event(Event::Revised(now));
            }
            return Ok(true);
        };
        self.withdrawal.get_or_init(|| withdrawal);
        Ok(false)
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
