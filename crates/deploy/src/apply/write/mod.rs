//! Writing one release through helm, with recovery and retries. The caller holds its Lease.

mod rollback;
mod upgrade;

use std::cell::Cell;

use davit_exec::{HelmFailure, Stop};
use davit_helmfile::HookEvent;
use davit_rollout::command::Uninstall;
use davit_rollout::diff::Method;
use davit_rollout::stored::{Revision, Status};

use super::backend::{CallError, StuckLimit, Watch};
use super::forecast::{Action, ReleaseChange};
use super::report::{Activity, Failure, Outcome};
use super::retry::retry;
use super::shared::Shared;
use super::{crds, handover, labels};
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
    /// Stops helm alone, and not the step: the release then fails.
    helm_stop: Stop,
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
            helm_stop: stop.branch(),
            helm_exit: Cell::new(HelmExit::NotConclusive),
        }
    }

    pub(super) fn helm_exit(&self) -> HelmExit {
        self.helm_exit.get()
    }

    /// Installs, upgrades or uninstalls the release. Returns the outcome, and the notes to show.
    pub(super) fn write(&self) -> Result<(Outcome, Option<String>), Failure> {
        let change = self.change;
        if !change.is_dry_run() {
            handover::begin(self.shared, change)?;
            self.repair()?;
            if change.is_only_repaired() {
                return Ok((Outcome::Repaired, None));
            }
            self.apply_crds()?;
            if change.selected.is_wanted {
                labels::prepare_for_rollback(self.shared.cx, change)?;
            }
        }
        if let Some(restores) = &change.restores {
            if change.is_dry_run() {
                return Ok((Outcome::DryRun, None));
            }
            self.roll_back(restores)?;
            handover::end(self.shared, change);
            return Ok((Outcome::RolledBack, None));
        }
        let Some(inputs) = &change.inputs else {
            if change.selected.is_wanted {
                return Err(Error::new("its values could not be read").into());
            }
            self.uninstall(&change.selected.uninstall)?;
            if change.is_dry_run() {
                return Ok((Outcome::DryRun, None));
            }
            handover::end(self.shared, change);
            return Ok((Outcome::Deleted, None));
        };
        let output = change.conceal(&self.install_or_upgrade(inputs)?);
        if change.is_dry_run() {
            return Ok((
                Outcome::DryRun,
                Some(output).filter(|_| !change.selected.upgrade.hide_notes),
            ));
        }
        handover::end(self.shared, change);
        let notes = output.split_once("\nNOTES:\n");
        let notes = notes.map(|(_, notes)| notes.trim_end().to_owned());
        if change.action == Action::Install {
            return Ok((Outcome::Installed, notes));
        }
        self.shared.cx.releases.recreate_pods(change, self.stop)?;
        Ok((Outcome::Upgraded, notes))
    }

    fn repair(&self) -> Result<(), Error> {
        let (change, objects) = (self.change, self.change.repairs());
        if objects.is_empty() {
            return Ok(());
        }
        self.report(&Activity::Repairing);
        let is_server_side = change
            .installed()
            .is_some_and(|latest| latest.is_server_side);
        let method = if is_server_side {
            Method::ServerSide
        } else {
            Method::ClientSide
        };
        let repaired = self
            .shared
            .cx
            .cluster
            .repair(&change.selected, &objects, method);
        repaired
            .map_err(|error| Error::new(change.conceal(&error.to_string())).with_kind(error.kind()))
    }

    fn stuck_limit(&self) -> Option<StuckLimit> {
        let stop = self.helm_stop.clone();
        self.shared
            .cx
            .options
            .stuck_timeout
            .map(|patience| StuckLimit { patience, stop })
    }

    /// Adds what the pods said, and whether `atomic` has put the release back.
    fn failure_with_causes(&self, error: CallError, watch: Box<dyn Watch>) -> Failure {
        let is_helms = matches!(error, CallError::Helm(_));
        let mut failure = self.failure(error);
        if !is_helms || self.stop.is_stopped() {
            return failure;
        }
        failure.causes = watch.causes();
        if self.helm_stop.is_stopped() {
            "helm was stopped, since a pod could not start within --stuck-timeout"
                .clone_into(&mut failure.message);
        }
        if let Some(before) = self
            .change
            .installed()
            .filter(|_| self.change.selected.upgrade.atomic)
            && let Ok(Some(latest)) = self.shared.cx.releases.latest_of(&self.change.selected)
        {
            failure.is_rolled_back = latest.number > before.number
                && latest.is_rollback
                && latest.status == Status::Deployed;
        }
        failure
    }

    fn apply_crds(&self) -> Result<(), Error> {
        let definitions = crds::to_apply(self.change);
        if definitions.is_empty() {
            return Ok(());
        }
        self.report(&Activity::Crds);
        let applied = self
            .shared
            .cx
            .cluster
            .apply_crds(&self.change.selected, &definitions);
        self.shared.note_cluster_changed(self.change.id());
        applied
    }

    /// Makes helm accept a release whose latest revision was left unfinished.
    fn recover(&self, unfinished: &Revision) -> Result<(), Error> {
        let id = self.change.id();
        tracing::warn!(
            "{id}: recovering revision {}, which was left {}",
            unfinished.number,
            unfinished.status
        );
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
            hint: hint.map(str::to_owned),
            ..Failure::default()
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
