//! The helm calls that change the cluster, with their retries.

use std::sync::Arc;
use std::time::Duration;

use davit_exec::{Command, Helm, HelmError, HelmFailure};
use davit_rollout::command::Uninstall;
use davit_rollout::retry::Backoff;
use davit_rollout::stored::Revision;
use davit_rollout::{Stamp, restart};

use super::conceal::conceal;
use super::lock::Parting;
use super::turn::Turn;
use super::watch::Watch;
use super::{Action, Activity, Outcome, Trouble};

/// Each try of helm may leave a failed revision, so there are few. Waiting for the API server to
/// come back happens between them, when the release is read.
pub(super) fn retry_pauses() -> impl Iterator<Item = Duration> {
    Backoff::new(Backoff::PATIENCE).skip(2).take(4)
}

impl Turn<'_> {
    pub(super) fn upgrade(&mut self) -> Result<Outcome, Trouble> {
        let subject = self.subject();
        let is_new = self.change().action == Action::Install;
        self.tell(if is_new {
            &Activity::Installing
        } else {
            &Activity::Upgrading
        });
        let watch = Watch::start(self.change(), self.rollout.run.reporter);
        let mut written = self.upgrade_with_retries(self.change().stored.as_deref())?;
        let is_forbidden = |error: &HelmError| error.failure == HelmFailure::ForbiddenUpdate;
        if subject.release().install.reinstall_if_forbidden
            && written.as_ref().is_err_and(is_forbidden)
        {
            tracing::warn!(
                "{}: the update is forbidden, so the release is installed anew, as its updateStrategy says",
                subject.id
            );
            self.delete(&Uninstall {
                wait: true,
                ..subject.uninstall.clone()
            })?;
            self.tell(&Activity::Installing);
            written = self.upgrade_with_retries(None)?;
        }
        let output = match written {
            Ok(output) => self.concealed(&output),
            Err(error) if self.stop.is_stopped() => return Err(self.trouble(&error)),
            Err(error) => {
                return Err(Trouble {
                    causes: watch.conclude(),
                    ..self.trouble(&error)
                });
            }
        };
        if subject.is_rehearsal {
            self.notes = Some(output);
            return Ok(Outcome::Rehearsed);
        }
        self.notes = output
            .split_once("\nNOTES:\n")
            .map(|(_, notes)| notes.trim_end().to_owned());
        if !is_new && subject.upgrade.leaves_pods_to_us(subject.helm.version()?) {
            subject.site.wait(restart::recreate_pods(
                &subject.site.api,
                &self.change().manifest,
            ))?;
        }
        Ok(if is_new {
            Outcome::Installed
        } else {
            Outcome::Upgraded
        })
    }

    /// helm's output, or its last error.
    fn upgrade_with_retries(
        &self,
        stored: Option<&Revision>,
    ) -> Result<Result<String, HelmError>, Trouble> {
        let (subject, project) = (self.subject(), self.rollout.run.judge.project);
        let Some(inputs) = &subject.inputs else {
            return Ok(Ok(String::new()));
        };
        let mut pauses = retry_pauses();
        let mut reread: Option<Arc<Revision>>;
        let mut stored = stored;
        loop {
            if let Some(unfinished) = stored.filter(|stored| stored.status.is_unfinished()) {
                self.recover(unfinished)?;
            }
            let stamp = Stamp::new(stored.map_or(1, |stored| stored.number + 1), &inputs.digest);
            let args = subject.upgrade.write(
                subject.helm.version()?,
                &subject.id,
                &inputs.prepared.chart,
                &stamp,
            );
            let result = self.run_helm(subject.helm_call(project, args)?);
            if subject.is_rehearsal || result.as_ref().is_err_and(|error| !self.may_pass(error)) {
                return Ok(result);
            }
            if let Err(error) = &result {
                let Some(length) = pauses.next() else {
                    return Ok(result);
                };
                self.tell(&Activity::Retrying(self.concealed(&error.message)));
                self.stop.sleep(length);
                if self.stop.is_stopped() {
                    return Ok(result);
                }
            }
            // helm exits 0 even if the server was gone when it wanted to record its success.
            reread = subject.latest()?;
            let unfinished = reread
                .as_ref()
                .filter(|latest| latest.status.is_unfinished());
            let is_ours = unfinished.map(|latest| latest.stamp.as_ref() == Some(&stamp));
            match (&result, is_ours) {
                (_, Some(false)) | (Ok(_), None) => return Ok(result),
                (Ok(_), Some(true)) if self.stop.is_stopped() || pauses.next().is_none() => {
                    return Err(Trouble {
                        message: "helm applied the objects, but could not record that it had"
                            .to_owned(),
                        hint: Some("run again: that finishes the release".to_owned()),
                        ..Trouble::default()
                    });
                }
                _ => {}
            }
            stored = reread.as_deref();
        }
    }

    /// A definition that this run has installed can take seconds to be served.
    fn may_pass(&self, error: &HelmError) -> bool {
        error.failure == HelmFailure::Transient
            || (error.failure == HelmFailure::UnknownKind && self.rollout.has_changed_cluster())
    }

    pub(super) fn uninstall(&self) -> Result<Outcome, Trouble> {
        self.delete(&self.subject().uninstall)?;
        Ok(if self.subject().is_rehearsal {
            Outcome::Rehearsed
        } else {
            Outcome::Deleted
        })
    }

    fn delete(&self, settings: &Uninstall) -> Result<(), Trouble> {
        let (subject, project) = (self.subject(), self.rollout.run.judge.project);
        self.fire("preuninstall", None)?;
        self.tell(&Activity::Deleting);
        let call = subject.bare_helm_call(project, settings.write(&subject.id));
        // `helm uninstall` knows no mode of a dry run, and gets none of the arguments for an upgrade.
        let mut args = project.renderer().extra_helm_args(&subject.state, &[])?;
        args.retain(|arg| !arg.starts_with("--dry-run"));
        let call = call
            .args(args)
            .args(subject.is_rehearsal.then_some("--dry-run"));
        let mut pauses = retry_pauses();
        while let Err(error) = self.run_helm(call.clone()) {
            match (error.failure, pauses.next()) {
                (HelmFailure::ReleaseNotFound, _) => break,
                (HelmFailure::Transient, Some(length)) => {
                    self.tell(&Activity::Retrying(self.concealed(&error.message)));
                    self.stop.sleep(length);
                    if !self.stop.is_stopped() {
                        // This waits for the server to come back.
                        subject.latest()?;
                    }
                }
                _ => return Err(self.trouble(&error)),
            }
        }
        Ok(self.fire("postuninstall", None)?)
    }

    /// In a group of its own, helm hears of Ctrl-C once, from us.
    fn run_helm(&self, call: Command) -> Result<String, HelmError> {
        let mut call = call.own_group().stop_with(&self.stop);
        if self.rollout.run.judge.project.settings().live_output {
            let (id, manifest) = (
                self.subject().id.clone(),
                Arc::clone(&self.change().manifest),
            );
            call =
                call.on_line(move |line| tracing::info!("{id}: {}", conceal(line, &[&manifest])));
        }
        let result = Helm::run(call);
        match result.as_ref().map_err(|error| error.failure) {
            Err(HelmFailure::Killed) => self.part_with_lease(Parting::Abandon),
            Ok(_) => self.part_with_lease(Parting::Release),
            Err(_) => {}
        }
        result.map(davit_exec::Output::into_text)
    }

    fn concealed(&self, text: &str) -> String {
        let change = self.change();
        let stored = change.stored.iter().map(|stored| &stored.manifest);
        conceal(text, &stored.chain([&*change.manifest]).collect::<Vec<_>>())
    }

    fn trouble(&self, error: &HelmError) -> Trouble {
        let hint = match error.failure {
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
        };
        Trouble {
            message: self.concealed(&error.message),
            causes: Vec::new(),
            hint: hint.map(str::to_owned),
        }
    }
}
