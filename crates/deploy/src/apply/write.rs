//! The helm calls that change the cluster, with recovery and retries.

use std::sync::Arc;
use std::time::Duration;

use davit_exec::{Command, Helm, HelmError, HelmFailure, mask};
use davit_rollout::command::Uninstall;
use davit_rollout::manifest::Manifest;
use davit_rollout::retry::Backoff;
use davit_rollout::stored::Revision;
use davit_rollout::{Stamp, recovery, restart};

use super::lock::pause;
use super::turn::Turn;
use super::watch::Watch;
use super::{Action, Activity, Outcome, Trouble};

/// Shorter values would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;

/// Each try of helm may leave a failed revision, so there are few. Waiting for the API server to
/// come back happens between them, when the release is read.
pub(super) fn retry_pauses() -> impl Iterator<Item = Duration> {
    Backoff::new(Backoff::PATIENCE).skip(2).take(4)
}

/// `text` without known secrets, or the values of the manifests' Secrets: helm's errors and a
/// container's log may quote them.
pub(super) fn conceal(text: &str, manifests: &[&Manifest]) -> String {
    let values: Vec<String> = manifests
        .iter()
        .flat_map(|manifest| manifest.secret_values())
        .collect();
    let mut parts: Vec<&str> = values
        .iter()
        .flat_map(|value| value.lines())
        .map(str::trim)
        .collect();
    parts.retain(|part| part.len() >= SHORTEST_SECRET && text.contains(part));
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    let text = mask::apply(text).into_owned();
    parts
        .into_iter()
        .fold(text, |text, part| text.replace(part, mask::MASK))
}

impl Turn<'_> {
    /// Fails if the release is unfinished and not ours to recover.
    pub(super) fn check_not_busy(&self) -> Result<(), Trouble> {
        let change = self.change();
        let Some(stored) = change
            .stored
            .as_ref()
            .filter(|stored| stored.status.is_unfinished())
        else {
            return Ok(());
        };
        let is_ours = self
            .lock
            .as_ref()
            .is_some_and(|lock| recovery::was_abandoned_by_davit(stored, &lock.succession));
        let may_recover =
            (is_ours || self.rollout.run.judge.options.recover) && !self.subject().is_rehearsal();
        if may_recover || change.action == Action::Delete {
            return Ok(());
        }
        let since = stored
            .written
            .map(|time| format!(" since {time}"))
            .unwrap_or_default();
        Err(Trouble {
            message: format!(
                "revision {} is {}{since}: another tool is at work on it, or died at it",
                stored.number, stored.status
            ),
            hint: Some("if nothing is at work on it, run again with --recover".to_owned()),
            ..Trouble::default()
        })
    }

    fn recover(&self, stored: &Revision) -> Result<(), Trouble> {
        let subject = self.subject();
        let Some(store) = &subject.site.store else {
            return Err(Trouble {
                message: format!(
                    "revision {} is {}, and helm keeps it outside the cluster",
                    stored.number, stored.status
                ),
                hint: Some("run `helm rollback` on the release".to_owned()),
                ..Trouble::default()
            });
        };
        tracing::warn!(
            "{}: recovering revision {}, which was left {}",
            subject.id,
            stored.number,
            stored.status
        );
        let mut hooks = stored.manifest.objects().iter();
        let is_install_only = |object: &Arc<davit_rollout::manifest::Object>| {
            object
                .hook_events()
                .any(|event| event.ends_with("-install"))
                && !object
                    .hook_events()
                    .any(|event| event.ends_with("-upgrade"))
        };
        if stored.status.to_string() == "pending-install" && hooks.any(is_install_only) {
            tracing::warn!(
                "{}: the chart's install hooks may not have finished, and an upgrade does not run them",
                subject.id
            );
        }
        Ok(subject
            .site
            .wait(store.mark_failed(&subject.id, stored.number))?)
    }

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
        if subject.is_rehearsal() {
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
            if subject.is_rehearsal() || result.as_ref().is_err_and(|error| !self.may_pass(error)) {
                return Ok(result);
            }
            if let Err(error) = &result {
                let Some(length) = pauses.next() else {
                    return Ok(result);
                };
                self.tell(&Activity::Retrying(self.concealed(&error.message)));
                pause(length, &self.stop);
            }
            // helm exits 0 even if the server was gone when it wanted to record its success.
            reread = subject.latest()?;
            let unfinished = reread
                .as_ref()
                .filter(|latest| latest.status.is_unfinished());
            let is_ours = unfinished.map(|latest| latest.stamp.as_ref() == Some(&stamp));
            let goes_on = match (&result, is_ours) {
                (_, Some(false)) | (Ok(_), None) => false,
                (Ok(_), Some(true)) => pauses.next().is_some(),
                (Err(_), _) => true,
            };
            if !goes_on || self.stop.is_stopped() {
                return Ok(result);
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
        Ok(if self.subject().is_rehearsal() {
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
        let call = call.args(project.extra_helm_args(&subject.state, &[])?);
        let mut pauses = retry_pauses();
        while let Err(error) = self.run_helm(call.clone()) {
            match (error.failure, pauses.next()) {
                (HelmFailure::ReleaseNotFound, _) => break,
                (HelmFailure::Transient, Some(length)) => {
                    self.tell(&Activity::Retrying(self.concealed(&error.message)));
                    pause(length, &self.stop);
                    subject.latest()?;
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
        Helm::run(call).map(davit_exec::Output::into_text)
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
