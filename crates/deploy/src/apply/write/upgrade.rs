//! Installs or upgrades one release.

use davit_exec::{HelmError, HelmFailure};
use davit_rollout::Stamp;
use davit_rollout::command::{Attempt, Uninstall};
use davit_rollout::diff::Operation;
use davit_rollout::stored::{Revision, Status};

use super::{Writer, busy};
use crate::Error;
use crate::apply::backend::CallError;
use crate::apply::forecast::Action;
use crate::apply::release::Inputs;
use crate::apply::report::{Activity, Failure};
use crate::apply::{handover, labels, review};

impl Writer<'_> {
    /// Returns what helm printed.
    pub(super) fn install_or_upgrade(&self, inputs: &Inputs) -> Result<String, Failure> {
        let (change, shared) = (self.change, self.shared);
        self.report(if change.action == Action::Install {
            &Activity::Installing
        } else {
            &Activity::Upgrading
        });
        if let Some(object) = handover::at_risk_from_atomic(change) {
            tracing::warn!(
                "{}: if the install fails it is not uninstalled, as `atomic` asks, since that would delete {}",
                change.id(),
                object.id
            );
        }
        let watch = shared
            .cx
            .cluster
            .watch(change, shared.reporter, self.stuck_limit())?;
        let mut written = self.upgrade(inputs, change.operation(), change.stored.as_deref());
        if change.release().install.reinstall_if_forbidden
            && matches!(&written, Err(error) if error.is(HelmFailure::ForbiddenUpdate))
        {
            self.approve_reinstall()?;
            tracing::warn!(
                "{}: the update is forbidden, so the release is installed anew, as its updateStrategy says",
                change.id()
            );
            self.uninstall(&Uninstall {
                wait: true,
                ..change.selected.uninstall.clone()
            })?;
            self.report(&Activity::Installing);
            written = self.upgrade(inputs, Operation::Install, None);
        }
        written.map_err(|error| self.failure_with_causes(error, watch))
    }

    /// The diff showed an upgrade. If the uninstall before a reinstall destroys data, that needs an
    /// approval of its own, or at least a warning.
    fn approve_reinstall(&self) -> Result<(), Error> {
        let (change, cx) = (self.change, self.shared.cx);
        let deletion = review::again(cx, change, None, cx.releases.latest_of(&change.selected)?)?;
        deletion.unless_refused()?;
        let lost: Vec<_> = deletion
            .data_destroyed()
            .map(|entry| entry.object.id.to_string())
            .collect();
        if lost.is_empty() {
            return Ok(());
        }
        let loss = format!(
            "the update is forbidden, and installing anew destroys {}",
            lost.join(", ")
        );
        if cx.options.needs_approval() && !self.shared.approve(change, &deletion)? {
            return Err(Error::new(format!("{loss}, which was not approved")));
        }
        tracing::warn!("{}: {loss}", change.id());
        Ok(())
    }

    /// Installs or upgrades on top of the revision `stored`, which the caller may recover.
    fn upgrade(
        &self,
        inputs: &Inputs,
        operation: Operation,
        stored: Option<&Revision>,
    ) -> Result<String, CallError> {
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
            let (attempt, stamp) = (
                self.attempt(number, operation, latest),
                Stamp::new(number, &inputs.digest),
            );
            last_stamp = Some(stamp.clone());
            let result =
                self.note_exit(releases.upgrade(self.change, inputs, &attempt, &self.helm_stop));
            self.unless_left_pending(result, &stamp)
        })
    }

    fn attempt(&self, number: u32, operation: Operation, latest: Option<&Revision>) -> Attempt {
        let (change, is_install) = (self.change, operation == Operation::Install);
        let has_failed =
            |latest: &Revision| latest.status == Status::Failed || latest.status.is_unfinished();
        Attempt {
            labels: labels::for_revision(change, &self.shared.run, number),
            skips_validation: false,
            has_namespace: false,
            method: self
                .shared
                .cx
                .releases
                .method(&change.selected, latest.filter(|_| !is_install)),
            replaces_failed_install: is_install && latest.is_some_and(has_failed),
            must_not_uninstall: handover::at_risk_from_atomic(change).is_some(),
        }
    }

    /// helm records how a revision ended, unless the API server is gone at that moment. It then still
    /// exits with success, or with an error that does not name the outage. Both are worth another try.
    fn unless_left_pending(
        &self,
        result: Result<String, CallError>,
        stamp: &Stamp,
    ) -> Result<String, CallError> {
        let release = &self.change.selected;
        let is_pending = || {
            let latest = self.shared.cx.releases.latest_of(release)?;
            let is_ours = |latest: &Revision| latest.stamp.as_ref() == Some(stamp);
            Ok::<_, Error>(
                latest.is_some_and(|latest| latest.status.is_unfinished() && is_ours(&latest)),
            )
        };
        match result {
            _ if release.is_dry_run => result,
            Ok(_) if is_pending()? => Err(CallError::Unrecorded),
            Err(CallError::Helm(error))
                if error.failure == HelmFailure::Other
                    && !self.helm_stop.is_stopped()
                    && is_pending().unwrap_or(false) =>
            {
                Err(CallError::Helm(HelmError {
                    failure: HelmFailure::Transient,
                    ..error
                }))
            }
            result => result,
        }
    }
}
