//! One release's step: lock it, read it again, and run helm between its hooks.
//!
//! ```text
//! Recheck -> OpenFile -> Lock -> Verify -> PreSync -> Check -> Write -> PostSync -> Done
//!                                    \--------- destroy --------/   \-- destroy --/
//! ```
//!
//! # Guarantees
//!
//! - helm runs only on a revision that was read while the Lease was held, if there can be a Lease.
//! - Under `--interactive` or `--expect`, helm writes only what the user has approved.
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
use super::file_hooks::FileHooks;
use super::forecast::{Action, ReleaseChange};
use super::options::Mode;
use super::release::Inputs;
use super::report::{Activity, Event, Failure, Outcome};
use super::shared::Shared;
use super::write::{HelmExit, Writer, busy};
use super::{preflight, review};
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
    /// What could not be checked before the run is checked now.
    Check,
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
    /// `None` for a release that no state file has a part in.
    file_hooks: Option<&'a FileHooks<'a>>,
    /// The forecast, until the release is compared again.
    change: Cow<'a, ReleaseChange>,
    /// Its chart and values, as they were last read.
    inputs: Option<Arc<Inputs>>,
    /// Triggered when the run is cancelled, and when the Lease is lost.
    stop: Stop,
    locking: Locking,
    helm_exit: HelmExit,
    notes: Option<String>,
}

/// Runs the step of one release. Returns its outcome, and the notes to show.
pub(super) fn run(
    shared: &Shared<'_>,
    file_hooks: Option<&FileHooks<'_>>,
    forecast: &ReleaseChange,
) -> (Outcome, Option<String>) {
    let mut step = Step {
        shared,
        file_hooks,
        change: Cow::Borrowed(forecast),
        inputs: forecast.inputs.clone(),
        stop: shared.cx.cancellation.work.branch(),
        locking: Locking::Unlocked,
        helm_exit: HelmExit::NotConclusive,
        notes: None,
    };
    let mut state = if let Err(error) = unless_failed(forecast) {
        State::Done(Err(error.into()))
    } else if forecast.action.writes() {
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
            State::Check => Ok(step
                .check()
                .unwrap_or_else(|cause| State::PostSync(Err(cause)))),
            State::Write => Ok(step.write()),
            State::PostSync(result) => Ok(State::Done(step.postsync(result))),
            State::Done(result) => return step.finish(result),
        }
        .unwrap_or_else(|failure| State::Done(Err(failure)));
    }
}

/// Fails if the release is refused, or its cluster could not be read.
fn unless_failed(change: &ReleaseChange) -> Result<(), Error> {
    match (&change.failure, change.refusals()) {
        (Some(error), _) => Err(error.clone()),
        (None, refusals) if refusals.is_empty() => Ok(()),
        (None, refusals) => Err(Error::input(format!("refused: {}", refusals.join("\n")))),
    }
}

impl Step<'_> {
    /// Reads the chart and the values again if they may have changed, and says whether they have.
    fn read_inputs_again(&mut self) -> Result<bool, Error> {
        if !self.shared.has_outdated_inputs(&self.change) {
            return Ok(false);
        }
        let project = self.shared.cx.project;
        let inputs = self.change.selected.read_inputs(project);
        project.report_warnings();
        let before = std::mem::replace(&mut self.inputs, inputs?);
        Ok(before.as_ref().map(|inputs| &inputs.digest)
            != self.inputs.as_ref().map(|inputs| &inputs.digest))
    }

    fn recheck(&mut self) -> Result<State, Failure> {
        if !self.read_inputs_again()? && !self.shared.is_stale(&self.change) {
            return Ok(State::Done(Ok(
                Outcome::of_skipped(&self.change.action).unwrap_or(Outcome::Unchanged)
            )));
        }
        Ok(match self.compare_again(self.read_latest()?)? {
            Some(outcome) => State::Done(Ok(outcome)),
            None => State::OpenFile(Comparison::Recheck),
        })
    }

    fn open_file(&self) -> Result<(), Failure> {
        let ran_preapply = || self.shared.note_cluster_changed(self.change.id());
        Ok(self.file_hooks.map_or(Ok(()), |hooks| {
            hooks.open(self.change.state(), ran_preapply)
        })?)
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
        let has_new_inputs = comparison == Comparison::Forecast && self.read_inputs_again()?;
        let (options, change) = (self.shared.cx.options, &self.change);
        let mode = options.mode;
        // `sync` upgrades in any case. There a new render matters only if the first one failed, or if
        // what it read goes into the revision's stamp.
        let is_outdated = comparison == Comparison::Forecast
            && self.shared.is_stale(change)
            && (mode == Mode::Apply
                || change.deferred.is_some()
                || change.lookups_digest.is_some());
        // While the user was reading, the objects may have changed without a new revision.
        let ending = self.refresh(has_new_inputs || is_outdated || options.needs_approval())?;
        if self.stop.is_stopped() {
            return Ok(State::Done(Ok(Outcome::NotStarted)));
        }
        if let Some(outcome) = ending {
            return Ok(State::Done(Ok(outcome)));
        }
        self.refuse_if_files_changed()?;
        self.refuse_if_busy()?;
        Ok(if mode == Mode::Destroy {
            State::Write
        } else {
            State::PreSync
        })
    }

    fn presync(&mut self) -> Result<State, Failure> {
        if !self.has_presync_hooks() {
            return Ok(State::Check);
        }
        let release = &self.change.selected;
        self.shared
            .run_hooks(release, HookEvent::PreSync, None, &self.stop)?;
        self.shared.note_cluster_changed(&release.id);
        self.create_namespace_for_lease()?;
        if let Some(outcome) = self.refresh(self.shared.cx.options.needs_approval())? {
            return Ok(State::PostSync(Ok(outcome)));
        }
        self.refuse_if_busy()?;
        Ok(State::Check)
    }

    fn check(&mut self) -> Result<State, Failure> {
        let shared = self.shared;
        if preflight::is_due(shared.cx, &self.change) {
            preflight::at_its_turn(
                shared.cx,
                self.change.to_mut(),
                shared.has_cluster_changed(),
            )?;
            shared.reporter.event(Event::Checked(&self.change));
        }
        unless_failed(&self.change)?;
        Ok(State::Write)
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

    /// Reads the release again, and compares it again if it has moved or `always`. Returns the outcome
    /// if it is not to be written after all.
    fn refresh(&mut self, always: bool) -> Result<Option<Outcome>, Error> {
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
        if has_moved || always {
            return self.compare_again(latest);
        }
        Ok(None)
    }

    /// Returns the outcome if the release is not to be written: it needs nothing, or its new diff is not
    /// approved.
    fn compare_again(&mut self, latest: Option<Arc<Revision>>) -> Result<Option<Outcome>, Error> {
        let before = &*self.change;
        let revised = review::again(self.shared.cx, before, self.inputs.as_ref(), latest)?;
        // With `presync` hooks the render may yet pass, and helm has the last word.
        if let Some(error) = &revised.deferred
            && !self.has_presync_hooks()
        {
            return Err(error.clone());
        }
        unless_failed(&revised)?;
        let ending = match Outcome::of_skipped(&revised.action) {
            None if !self.shared.approve(before, &revised)? => Some(Outcome::NotStarted),
            ending => ending,
        };
        self.change = Cow::Owned(revised);
        Ok(ending)
    }

    /// Fails if helm would read other files than those that the approved diff was made from.
    fn refuse_if_files_changed(&self) -> Result<(), Error> {
        let (cx, release) = (self.shared.cx, &self.change.selected);
        match &self.change.inputs {
            Some(inputs)
                if cx.options.needs_approval()
                    && release.have_files_changed(cx.project, inputs) =>
            {
                let cause =
                    "its chart, or a file that it sets a value from, has changed since the diff";
                Err(Error::new(cause).with_hint("run again, to see the new diff"))
            }
            _ => Ok(()),
        }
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
