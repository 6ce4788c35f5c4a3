//! One release's step: lock it, read it again, and run helm between its hooks.
//!
//! ```text
//! Recheck -> OpenFile -> Lock -> Verify -> PreSync -> Write -> PostSync -> Done
//!                                    \---- destroy ----/   \-- destroy --/
//! ```
//!
//! # Guarantees
//!
//! - helm runs only on a revision that was read while the Lease was held, if there can be a Lease.
//! - A release that turns out to need nothing is done at once, and runs no hook of its own.
//! - Once `PreSync` is entered, `PostSync` is too, whatever fails between them.
//! - If helm was killed, or davit's unfinished revision is still there, the Lease stays in the
//!   cluster. It tells the next run that this revision may be recovered.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::HookEvent;
use davit_rollout::recovery;
use davit_rollout::stored::Revision;

use super::backend::{Lock, LockAttempt};
use super::compare::compare;
use super::file_hooks::FileHooks;
use super::forecast::{Action, ReleaseChange};
use super::options::Mode;
use super::report::{Activity, Event, Failure, Outcome};
use super::shared::Shared;
use super::write::{HelmExit, Writer, busy};
use crate::Error;

/// What a step does next.
enum State {
    /// The forecast was to leave the release alone, but the cluster has changed since. It is compared
    /// again, and locked only if it then differs.
    Recheck,
    /// The `preapply` hooks of its state file run, unless another release has run them.
    OpenFile(Comparison),
    /// Its Lease is taken.
    Lock(Comparison),
    /// It is read again under the Lease.
    Verify(Comparison),
    /// Its `presync` hooks run. They may change anything, so it is then verified once more.
    PreSync,
    /// helm runs.
    Write,
    /// Its `postsync` and `cleanup` hooks run, and are told how it went.
    PostSync(Result<Outcome, Failure>),
    Done(Result<Outcome, Failure>),
}

/// When the release was last compared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Comparison {
    /// For the forecast, before the stage wrote anything.
    Forecast,
    /// In this step.
    Recheck,
}

/// Where a step stands with the release's Lease.
enum Locking {
    /// There is no Lease: it was not asked for yet, the write is a dry run, or the user has no right.
    Unlocked,
    /// It cannot be taken until the namespace exists.
    NoNamespace,
    Held(Box<dyn Lock>),
}

struct Step<'a> {
    shared: &'a Shared<'a>,
    file_hooks: &'a FileHooks<'a>,
    /// The forecast, until the release is compared again.
    change: Cow<'a, ReleaseChange>,
    /// Triggered when the run is cancelled, and when the Lease is lost.
    stop: Stop,
    locking: Locking,
    helm_exit: HelmExit,
    notes: Option<String>,
}

/// Runs the step of one release. Returns its outcome, and the notes to show.
pub(super) fn run(
    shared: &Shared<'_>,
    file_hooks: &FileHooks<'_>,
    forecast: &ReleaseChange,
) -> (Outcome, Option<String>) {
    let mut step = Step {
        shared,
        file_hooks,
        change: Cow::Borrowed(forecast),
        stop: shared.cx.cancellation.work.branch(),
        locking: Locking::Unlocked,
        helm_exit: HelmExit::NotConclusive,
        notes: None,
    };
    let mut state = if forecast.action.writes() {
        State::OpenFile(Comparison::Forecast)
    } else {
        State::Recheck
    };
    loop {
        state = match state {
            State::Recheck => step.recheck(),
            State::OpenFile(comparison) => step.open_file().map(|()| State::Lock(comparison)),
            State::Lock(comparison) => step.lock().map(|()| State::Verify(comparison)),
            State::Verify(comparison) => step.verify(comparison),
            State::PreSync => Ok(step
                .presync()
                .unwrap_or_else(|cause| State::PostSync(Err(cause)))),
            State::Write => Ok(step.write()),
            State::PostSync(result) => Ok(State::Done(step.postsync(result))),
            State::Done(result) => return step.finish(result),
        }
        .unwrap_or_else(|failure| State::Done(Err(failure)));
    }
}

impl Step<'_> {
    fn recheck(&mut self) -> Result<State, Failure> {
        self.compare_again(self.read_latest()?)?;
        Ok(match Outcome::of_skipped(&self.change.action) {
            Some(outcome) => State::Done(Ok(outcome)),
            None => State::OpenFile(Comparison::Recheck),
        })
    }

    fn open_file(&self) -> Result<(), Failure> {
        let ran_preapply = || self.shared.note_cluster_changed(self.change.id());
        Ok(self.file_hooks.open(self.change.state(), ran_preapply)?)
    }

    fn lock(&mut self) -> Result<(), Failure> {
        self.take_lease()?;
        // `presync` hooks may expect the namespace to be missing, so then it is created after them.
        if !self.has_presync_hooks() {
            self.create_namespace_for_lease()?;
        }
        Ok(())
    }

    fn verify(&mut self, comparison: Comparison) -> Result<State, Failure> {
        let mode = self.shared.cx.options.mode;
        // `sync` upgrades in any case, so there a new render matters only if the first one failed.
        let needs_new_render = comparison == Comparison::Forecast
            && self.shared.is_stale(&self.change)
            && (mode == Mode::Apply || self.change.deferred.is_some());
        self.refresh(needs_new_render)?;
        if self.stop.is_stopped() {
            return Ok(State::Done(Ok(Outcome::NotStarted)));
        }
        if let Some(outcome) = Outcome::of_skipped(&self.change.action) {
            return Ok(State::Done(Ok(outcome)));
        }
        self.refuse_if_busy()?;
        Ok(if mode == Mode::Destroy {
            State::Write
        } else {
            State::PreSync
        })
    }

    fn presync(&mut self) -> Result<State, Failure> {
        if !self.has_presync_hooks() {
            return Ok(State::Write);
        }
        let release = &self.change.selected;
        self.shared
            .run_hooks(release, HookEvent::PreSync, None, &self.stop)?;
        self.shared.note_cluster_changed(&release.id);
        self.create_namespace_for_lease()?;
        self.refresh(false)?;
        self.refuse_if_busy()?;
        Ok(match Outcome::of_skipped(&self.change.action) {
            Some(outcome) => State::PostSync(Ok(outcome)),
            None => State::Write,
        })
    }

    fn write(&mut self) -> State {
        let writer = Writer::new(self.shared, &self.change, &self.stop);
        let written = writer.write();
        self.helm_exit = writer.helm_exit();
        let result = written.map(|(outcome, notes)| {
            self.notes = notes;
            outcome
        });
        if self.shared.cx.options.mode == Mode::Destroy {
            self.shared.note_cluster_changed(self.change.id());
            State::Done(result)
        } else {
            State::PostSync(result)
        }
    }

    /// A hook that fails here fails a release that was installed or upgraded. Otherwise it only warns.
    fn postsync(&self, mut result: Result<Outcome, Failure>) -> Result<Outcome, Failure> {
        let (release, cx) = (&self.change.selected, self.shared.cx);
        for event in [HookEvent::PostSync, HookEvent::Cleanup] {
            let failure = result
                .as_ref()
                .err()
                .filter(|_| event == HookEvent::PostSync);
            let error = failure.map(|failure| failure.message.as_str());
            match self
                .shared
                .run_hooks(release, event, error, &cx.cancellation.cleanup)
            {
                Err(error) if matches!(result, Ok(Outcome::Installed | Outcome::Upgraded)) => {
                    result = Err(error.into());
                }
                ran => cx.project.or_warn(ran),
            }
        }
        self.shared.note_cluster_changed(&release.id);
        result
    }

    /// Lets go of the Lease, and names the outcome.
    fn finish(self, result: Result<Outcome, Failure>) -> (Outcome, Option<String>) {
        let may_be_unfinished = match self.helm_exit {
            HelmExit::Succeeded => false,
            HelmExit::Killed => true,
            HelmExit::NotConclusive => self.was_abandoned_by_davit(),
        };
        let loss = match &self.locking {
            Locking::Held(lock) => lock.loss(),
            _ => None,
        };
        let outcome = match (result, loss) {
            (Err(_) | Ok(Outcome::NotStarted), Some(loss)) => Outcome::Failed(Failure {
                message: format!("stopped, because {loss}"),
                ..Failure::default()
            }),
            (Ok(outcome), _) => outcome,
            (Err(_), None) if self.stop.is_stopped() => Outcome::Interrupted,
            (Err(failure), None) => Outcome::Failed(failure),
        };
        if let Locking::Held(lock) = self.locking
            && may_be_unfinished
        {
            lock.abandon();
        }
        (outcome, self.notes)
    }

    fn has_presync_hooks(&self) -> bool {
        self.change.selected.has_hooks(&[HookEvent::PreSync])
    }

    fn take_lease(&mut self) -> Result<(), Error> {
        let (shared, release) = (self.shared, &self.change.selected);
        if release.is_dry_run {
            return Ok(());
        }
        let reported = RefCell::new(String::new());
        let waiting = |holder: &str| {
            if reported.replace(holder.to_owned()) != holder {
                shared.report(&release.id, &Activity::Locked(holder.to_owned()));
            }
        };
        self.locking = match shared.cx.cluster.lock(release, &self.stop, &waiting)? {
            LockAttempt::Held(lock) => Locking::Held(lock),
            LockAttempt::NoNamespace => Locking::NoNamespace,
            LockAttempt::Stopped => Locking::Unlocked,
            LockAttempt::Forbidden(cause) => {
                shared.lease_warning.call_once(|| {
                    tracing::warn!(
                        "going on without a Lease, so nothing keeps a second run out: {cause}"
                    );
                });
                Locking::Unlocked
            }
        };
        Ok(())
    }

    /// Creates the namespace a moment before helm would, so that even a first install is locked.
    fn create_namespace_for_lease(&mut self) -> Result<(), Error> {
        if !matches!(self.locking, Locking::NoNamespace) {
            return Ok(());
        }
        let release = &self.change.selected;
        if release.is_wanted
            && release.upgrade.create_namespace
            && let Err(cause) = self.shared.cx.cluster.create_namespace(&self.change)
        {
            tracing::debug!("{}: the namespace is left to helm: {cause}", release.id);
        }
        self.take_lease()
    }

    fn read_latest(&self) -> Result<Option<Arc<Revision>>, Error> {
        self.shared.cx.releases.latest_of(&self.change.selected)
    }

    /// Reads the release again, and compares it again if it has moved or `needs_new_render`.
    fn refresh(&mut self, needs_new_render: bool) -> Result<(), Error> {
        let latest = self.read_latest()?;
        let identity = |revision: &Revision| {
            (
                revision.number,
                revision.status.clone(),
                revision.stamp.clone(),
            )
        };
        let has_moved =
            latest.as_deref().map(identity) != self.change.stored.as_deref().map(identity);
        if has_moved {
            self.shared.note_cluster_changed(self.change.id());
        }
        if has_moved || needs_new_render {
            self.compare_again(latest)?;
        }
        Ok(())
    }

    fn compare_again(&mut self, latest: Option<Arc<Revision>>) -> Result<(), Error> {
        let before = &*self.change;
        let revised = compare(
            self.shared.cx,
            &before.selected,
            before.inputs.as_ref(),
            latest,
        )?;
        // With `presync` hooks the render may yet pass, and helm has the last word.
        if let Some(error) = &revised.deferred
            && !self.has_presync_hooks()
        {
            return Err(error.clone());
        }
        if revised.action.writes()
            && (revised.action != before.action || !revised.diff.is_like(&before.diff))
        {
            self.shared.reporter.event(Event::Revised(&revised));
        }
        self.change = Cow::Owned(revised);
        Ok(())
    }

    /// Whether the latest revision is unfinished, and a davit that is now gone left it so.
    fn was_abandoned_by_davit(&self) -> bool {
        match (&self.change.stored, &self.locking) {
            (Some(stored), Locking::Held(lock)) => {
                recovery::was_abandoned_by_davit(stored, lock.succession())
            }
            _ => false,
        }
    }

    /// Fails if the latest revision is unfinished, and another tool may still be at work on it.
    fn refuse_if_busy(&self) -> Result<(), Error> {
        let change = &self.change;
        let may_recover = (self.was_abandoned_by_davit() || self.shared.cx.options.recover)
            && !change.is_dry_run();
        match &change.stored {
            _ if may_recover || change.action == Action::Delete => Ok(()),
            Some(stored) if stored.status.is_unfinished() => Err(busy(stored)),
            _ => Ok(()),
        }
    }
}
