//! Writing one release through helm, with recovery and retries. The caller holds its Lease.

use std::cell::Cell;

use davit_exec::{HelmFailure, Stop};
use davit_helmfile::HookEvent;
use davit_rollout::Stamp;
use davit_rollout::command::Uninstall;
use davit_rollout::stored::{Revision, Status};

use super::backend::CallError;
use super::forecast::{Action, ReleaseChange};
use super::release::Inputs;
use super::report::{Activity, Failure, Outcome};
use super::retry::retry;
use super::shared::Shared;
use crate::{Error, ErrorKind};

/// What the runs of helm say about the release's latest revision.
#[derive(Clone, Copy)]
pub(super) enum HelmExit {
    /// helm has not run, or has only failed.
    NotConclusive,
    /// The revision is finished, or else bears davit's stamp.
    Succeeded,
    /// The revision may be an unfinished rollback or uninstall, which bears no stamp.
    Killed,
}

/// Writes one release.
pub(super) struct Writer<'a> {
    shared: &'a Shared<'a>,
    change: &'a ReleaseChange,
    stop: &'a Stop,
    helm_exit: Cell<HelmExit>,
}

/// The error for a release whose latest revision is unfinished, and not davit's to recover.
pub(super) fn busy(latest: &Revision) -> Error {
    let since = latest.written.map(|time| format!(" since {time}"));
    Error::new(format!(
        "revision {} is {}{}: another tool is at work on it, or died at it",
        latest.number,
        latest.status,
        since.unwrap_or_default()
    ))
    .with_hint("if nothing is at work on it, run again with --recover")
    .with_kind(ErrorKind::Conflict)
}

impl<'a> Writer<'a> {
    pub(super) fn new(shared: &'a Shared<'a>, change: &'a ReleaseChange, stop: &'a Stop) -> Self {
        Self {
            shared,
            change,
            stop,
            helm_exit: Cell::new(HelmExit::NotConclusive),
        }
    }

    pub(super) fn helm_exit(&self) -> HelmExit {
        self.helm_exit.get()
    }

    /// Installs, upgrades or uninstalls the release. Returns the outcome, and the notes to show.
    pub(super) fn write(&self) -> Result<(Outcome, Option<String>), Failure> {
        let change = self.change;
        let Some(inputs) = &change.inputs else {
            self.uninstall(&change.selected.uninstall)?;
            let outcome = if change.is_dry_run() {
                Outcome::DryRun
            } else {
                Outcome::Deleted
            };
            return Ok((outcome, None));
        };
        let output = change.conceal(&self.install_or_upgrade(inputs)?);
        if change.is_dry_run() {
            return Ok((Outcome::DryRun, Some(output)));
        }
        let notes = output.split_once("\nNOTES:\n");
        let notes = notes.map(|(_, notes)| notes.trim_end().to_owned());
        if change.action == Action::Install {
            return Ok((Outcome::Installed, notes));
        }
        self.shared.cx.releases.recreate_pods(change)?;
        Ok((Outcome::Upgraded, notes))
    }

    /// Returns what helm printed.
    fn install_or_upgrade(&self, inputs: &Inputs) -> Result<String, Failure> {
        let (change, shared) = (self.change, self.shared);
        self.report(if change.action == Action::Install {
            &Activity::Installing
        } else {
            &Activity::Upgrading
        });
        let watch = shared.cx.cluster.watch(change, shared.reporter)?;
        let mut written = self.upgrade(inputs, change.stored.as_deref());
        if change.release().install.reinstall_if_forbidden
            && matches!(&written, Err(error) if error.is(HelmFailure::ForbiddenUpdate))
        {
            tracing::warn!(
                "{}: the update is forbidden, so the release is installed anew, as its updateStrategy says",
                change.id()
            );
            self.uninstall(&Uninstall {
                wait: true,
                ..change.selected.uninstall.clone()
            })?;
            self.report(&Activity::Installing);
            written = self.upgrade(inputs, None);
        }
        written.map_err(|error| match error {
            CallError::Helm(_) if !self.stop.is_stopped() => Failure {
                causes: watch.causes(),
                ..self.failure(error)
            },
            _ => self.failure(error),
        })
    }

    /// Runs `helm upgrade --install` on top of the revision `stored`, which the caller may recover.
    fn upgrade(&self, inputs: &Inputs, stored: Option<&Revision>) -> Result<String, CallError> {
        let (releases, release) = (self.shared.cx.releases, &self.change.selected);
        // A CustomResourceDefinition that this run has installed can take seconds to be served.
        let is_transient = |error: &CallError| {
            !release.is_dry_run
                && (error.is(HelmFailure::Transient)
                    || (error.is(HelmFailure::UnknownKind) && self.shared.has_cluster_changed()))
        };
        let mut last_stamp = None;
        self.retry(is_transient, |is_retry| {
            let reread = is_retry.then(|| releases.latest_of(release)).transpose()?;
            let latest = reread.as_ref().map_or(stored, Option::as_deref);
            if let Some(unfinished) = latest.filter(|latest| latest.status.is_unfinished()) {
                if is_retry && unfinished.stamp != last_stamp {
                    return Err(busy(unfinished).into());
                }
                self.recover(unfinished)?;
            }
            let number = latest.map_or(1, |latest| latest.number + 1);
            let stamp = last_stamp.insert(Stamp::new(number, &inputs.digest));
            let output = self.note_exit(releases.upgrade(self.change, inputs, stamp, self.stop))?;
            // helm exits with success even if the API server was gone when it wanted to record that.
            let is_ours_and_pending = |latest: &Revision| {
                latest.status.is_unfinished() && latest.stamp.as_ref() == Some(stamp)
            };
            if !release.is_dry_run
                && releases
                    .latest_of(release)?
                    .as_deref()
                    .is_some_and(is_ours_and_pending)
            {
                return Err(CallError::Unrecorded);
            }
            Ok(output)
        })
    }

    /// Makes helm accept a release whose latest revision was left unfinished.
    fn recover(&self, unfinished: &Revision) -> Result<(), Error> {
        let id = self.change.id();
        tracing::warn!(
            "{id}: recovering revision {}, which was left {}",
            unfinished.number,
            unfinished.status
        );
        let has_install_only_hooks = || {
            unfinished.manifest.objects().iter().any(|object| {
                let runs_on = |end| object.hook_events().any(|event| event.ends_with(end));
                runs_on("-install") && !runs_on("-upgrade")
            })
        };
        if unfinished.status == Status::PendingInstall && has_install_only_hooks() {
            tracing::warn!(
                "{id}: the chart's install hooks may not have finished, and an upgrade does not run them"
            );
        }
        self.shared.cx.releases.mark_failed(id, unfinished)
    }

    /// Runs `helm uninstall` between the release's `preuninstall` and `postuninstall` hooks.
    fn uninstall(&self, settings: &Uninstall) -> Result<(), Failure> {
        let (shared, release) = (self.shared, &self.change.selected);
        shared.run_hooks(release, HookEvent::PreUninstall, None, self.stop)?;
        self.report(&Activity::Deleting);
        let is_transient = |error: &CallError| error.is(HelmFailure::Transient);
        let deleted = self.retry(is_transient, |is_retry| {
            if is_retry {
                // The read waits for the API server to come back.
                shared.cx.releases.latest_of(release)?;
            }
            self.note_exit(
                shared
                    .cx
                    .releases
                    .uninstall(self.change, settings, self.stop),
            )
        });
        match deleted {
            Err(error) if !error.is(HelmFailure::ReleaseNotFound) => Err(self.failure(error)),
            _ => Ok(shared.run_hooks(release, HookEvent::PostUninstall, None, self.stop)?),
        }
    }

    fn retry<T>(
        &self,
        is_transient: impl Fn(&CallError) -> bool,
        attempt: impl FnMut(bool) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let announce = |error: &CallError| {
            self.report(&Activity::Retrying(self.change.conceal(&error.to_string())));
        };
        retry(
            self.shared.cx.releases,
            self.stop,
            is_transient,
            announce,
            attempt,
        )
    }

    fn note_exit<T>(&self, result: Result<T, CallError>) -> Result<T, CallError> {
        match &result {
            Ok(_) => self.helm_exit.set(HelmExit::Succeeded),
            Err(error) if error.is(HelmFailure::Killed) => self.helm_exit.set(HelmExit::Killed),
            Err(_) => {}
        }
        result
    }

    fn report(&self, activity: &Activity) {
        self.shared.report(self.change.id(), activity);
    }

    fn failure(&self, error: CallError) -> Failure {
        let hint = match &error {
            CallError::Other(error) => return error.clone().into(),
            CallError::Unrecorded => Some("run again: that finishes the release"),
            CallError::Helm(error) => hint_for(error.failure),
        };
        Failure {
            message: self.change.conceal(&error.to_string()),
            causes: Vec::new(),
            hint: hint.map(str::to_owned),
        }
    }
}

fn hint_for(failure: HelmFailure) -> Option<&'static str> {
    match failure {
        HelmFailure::FieldConflict => Some(
            "something else, such as `kubectl scale`, has set that field; `forceConflicts: true` on the release takes it back",
        ),
        HelmFailure::UnknownKind => {
            Some("install the definition first: select its release too, or name it in `needs`")
        }
        HelmFailure::OperationInProgress => {
            Some("if nothing is at work on the release, run again with --recover")
        }
        _ => None,
    }
}
