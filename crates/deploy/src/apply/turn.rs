//! One release's turn: lock it, look again, and run helm between its hooks.

use std::cell::RefCell;
use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::HookEvent;
use davit_rollout::lease::{self, LeaseError};
use davit_rollout::stored::Revision;

use super::lock::{Lock, Parting};
use super::rollout::Rollout;
use super::subject::Subject;
use super::{Action, Activity, Change, Event, Mode, Outcome, Trouble};
use crate::Error;

pub(super) struct Turn<'a> {
    pub(super) rollout: &'a Rollout<'a>,
    forecast: &'a Change,
    /// Replaces the forecast once the release has been judged again.
    revised: Option<Change>,
    /// Pulled by the brake, and by the loss of the Lease.
    pub(super) stop: Stop,
    pub(super) lock: Option<Lock>,
    /// Whether the Lease could not be taken yet for want of its namespace.
    lacks_namespace: bool,
    pub(super) notes: Option<String>,
}

impl<'a> Turn<'a> {
    /// The outcome, and the notes to show.
    pub(super) fn take(
        rollout: &'a Rollout<'a>,
        forecast: &'a Change,
    ) -> (Outcome, Option<String>) {
        let stop = rollout.run.brake.work.branch();
        let mut turn = Self {
            rollout,
            forecast,
            revised: None,
            stop,
            lock: None,
            lacks_namespace: false,
            notes: None,
        };
        let outcome = match (turn.play(), turn.lock.as_ref().and_then(Lock::loss)) {
            (Err(_) | Ok(Outcome::NotStarted), Some(loss)) => Outcome::Failed(Trouble {
                message: format!("stopped, because {loss}"),
                ..Trouble::default()
            }),
            (Ok(outcome), _) => outcome,
            (Err(_), None) if turn.stop.is_stopped() => Outcome::Interrupted,
            (Err(trouble), None) => Outcome::Failed(trouble),
        };
        (outcome, turn.notes.take())
    }

    pub(super) fn change(&self) -> &Change {
        self.revised.as_ref().unwrap_or(self.forecast)
    }

    pub(super) fn subject(&self) -> &'a Arc<Subject> {
        &self.forecast.subject
    }

    pub(super) fn tell(&self, activity: &Activity) {
        self.rollout
            .run
            .reporter
            .event(Event::Active(&self.subject().id, activity));
    }

    pub(super) fn part_with_lease(&self, parting: Parting) {
        self.lock.iter().for_each(|lock| lock.parting.set(parting));
    }

    fn play(&mut self) -> Result<Outcome, Trouble> {
        // A release that was to be left alone is locked only if it turns out to have changed.
        let mut is_judged = false;
        if !self.forecast.action.writes() {
            self.judge_again(self.subject().latest()?)?;
            if let Some(outcome) = self.idle_outcome() {
                return Ok(outcome);
            }
            is_judged = true;
        }
        self.rollout.open(self.forecast)?;
        self.take_lock()?;
        // Only hooks come between here and the namespace, and they may expect it to be missing.
        if !self.subject().has_hooks(&["presync"]) {
            self.make_namespace()?;
        }
        let is_outdated =
            !is_judged && self.rollout.is_stale(self.forecast) && self.may_turn_out_otherwise();
        self.look_again(is_outdated)?;
        if self.was_abandoned_by_davit() {
            // Until helm has run, the evidence must outlast this turn.
            self.part_with_lease(Parting::Abandon);
        }
        if self.stop.is_stopped() {
            return Ok(Outcome::NotStarted);
        }
        if let Some(outcome) = self.idle_outcome() {
            return Ok(outcome);
        }
        self.check_not_busy()?;
        let result = if self.rollout.run.judge.options.mode == Mode::Destroy {
            self.uninstall()
        } else {
            self.sync()
        };
        self.rollout.touch(&self.subject().id);
        result
    }

    /// Whether a new render could change what is done or shown. `sync` upgrades in any case.
    fn may_turn_out_otherwise(&self) -> bool {
        self.rollout.run.judge.options.mode == Mode::Apply || self.forecast.deferred.is_some()
    }

    fn idle_outcome(&self) -> Option<Outcome> {
        match self.change().action {
            Action::Keep => Some(Outcome::Unchanged),
            Action::Absent => Some(Outcome::Absent),
            _ => None,
        }
    }

    fn sync(&mut self) -> Result<Outcome, Trouble> {
        let written = self
            .fire("presync", None)
            .map_err(Trouble::from)
            .and_then(|()| {
                if self.subject().has_hooks(&["presync"]) {
                    self.rollout.touch(&self.subject().id);
                    self.make_namespace()?;
                    self.look_again(false)?;
                    self.check_not_busy()?;
                }
                match self.idle_outcome() {
                    Some(outcome) => Ok(outcome),
                    None if self.change().action == Action::Delete => self.uninstall(),
                    None => self.upgrade(),
                }
            });
        ["postsync", "cleanup"]
            .into_iter()
            .fold(written, |so_far, event| {
                let trouble = so_far.as_ref().err().filter(|_| event == "postsync");
                let fired = self.fire(event, trouble.map(|trouble| trouble.message.as_str()));
                match (so_far, fired) {
                    (Ok(Outcome::Installed | Outcome::Upgraded), Err(error)) => Err(error.into()),
                    (so_far, fired) => {
                        self.rollout.run.judge.project.or_warn(fired);
                        so_far
                    }
                }
            })
    }

    pub(super) fn fire(&self, name: &'static str, error: Option<&str>) -> Result<(), Error> {
        let (subject, run) = (self.subject(), self.rollout.run);
        if !subject.has_hooks(&[name]) {
            return Ok(());
        }
        self.tell(&Activity::Hooks(name));
        let command = if run.judge.options.mode == Mode::Destroy {
            "delete"
        } else {
            "sync"
        };
        // What tidies up after a release runs even when the release was interrupted.
        let stop = if matches!(name, "postsync" | "cleanup") {
            &run.brake.all
        } else {
            &self.stop
        };
        run.judge.project.run_hooks(
            &subject.state,
            Some(subject.release()),
            HookEvent {
                name,
                error,
                command,
            },
            stop,
        )
    }

    fn take_lock(&mut self) -> Result<(), Trouble> {
        if self.subject().is_rehearsal {
            return Ok(());
        }
        let known = RefCell::new(String::new());
        let taken = Lock::take(self.subject(), &self.stop, |holder| {
            if known.replace(holder.to_owned()) != holder {
                self.tell(&Activity::Locked(holder.to_owned()));
            }
        });
        self.lacks_namespace = matches!(taken, Err(LeaseError::NoNamespace));
        match taken {
            Ok(lock) => self.lock = lock,
            Err(LeaseError::NoNamespace) => {}
            Err(LeaseError::Forbidden(cause)) if self.rollout.run.is_news("leases") => {
                tracing::warn!(
                    "going on without a Lease, so nothing keeps a second run out: {cause}"
                );
            }
            Err(LeaseError::Forbidden(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Creates the namespace a moment before helm would, so that even a first install is locked.
    fn make_namespace(&mut self) -> Result<(), Trouble> {
        let subject = self.subject();
        if !self.lacks_namespace {
            return Ok(());
        }
        if subject.inputs.is_some() && subject.upgrade.create_namespace {
            let is_owned = self.change().manifest.has_namespace(&subject.id.namespace);
            if let Err(cause) = subject.site.wait(lease::create_namespace(
                &subject.site.api,
                &subject.id,
                is_owned,
            )) {
                tracing::debug!("{}: the namespace is left to helm: {cause}", subject.id);
            }
        }
        self.take_lock()
    }

    /// Reads the release again, and judges it again if it has moved or `anyway`.
    fn look_again(&mut self, anyway: bool) -> Result<(), Error> {
        let latest = self.subject().latest()?;
        let mark = |revision: &Revision| {
            (
                revision.number,
                revision.status.clone(),
                revision.stamp.clone(),
            )
        };
        let has_moved = latest.as_deref().map(mark) != self.change().stored.as_deref().map(mark);
        if has_moved {
            self.rollout.touch(&self.subject().id);
        }
        if has_moved || anyway {
            self.judge_again(latest)
        } else {
            Ok(())
        }
    }

    fn judge_again(&mut self, latest: Option<Arc<Revision>>) -> Result<(), Error> {
        let revised = self.rollout.run.judge.judge(self.subject(), latest)?;
        // With hooks still to run the render may yet pass, and helm has the last word.
        if let Some(error) = revised
            .deferred
            .as_ref()
            .filter(|_| !self.subject().has_hooks(&["presync"]))
        {
            return Err(error.clone());
        }
        let before = self.change();
        if revised.action.writes()
            && (revised.action != before.action || !revised.diff.is_like(&before.diff))
        {
            self.rollout.run.reporter.event(Event::Revised(&revised));
        }
        self.revised = Some(revised);
        Ok(())
    }
}
