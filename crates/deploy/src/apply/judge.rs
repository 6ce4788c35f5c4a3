//! Works out the [`Change`] of one release. The rules are in [`davit_rollout::decide`]; this fetches
//! the evidence that they ask for, the cheapest first.

use std::sync::Arc;

use davit_exec::{Helm, HelmError, HelmFailure, Stop};
use davit_rollout::decide::{self, Reason, Verdict};
use davit_rollout::diff::{Diff, Generated, live};
use davit_rollout::manifest::Manifest;
use davit_rollout::stored::{Revision, Status};

use super::conceal::conceal;
use super::subject::{Inputs, Subject};
use super::write::retry_pauses;
use super::{Action, Change, Mode, Options};
use crate::render::{Failed, Prepared, Rendered, Target};
use crate::{Error, Project};

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub(super) project: &'a Project,
    pub(super) options: &'a Options,
    pub(super) stop: &'a Stop,
}

impl Judge<'_> {
    /// A render that fails after reading the cluster is no error here: it is left in
    /// [`Change::deferred`], for the caller to say whether the cluster may yet change.
    pub(super) fn judge(
        self,
        subject: &Arc<Subject>,
        stored: Option<Arc<Revision>>,
    ) -> Result<Change, Error> {
        let is_installed = stored.as_deref().is_some_and(Revision::is_installed);
        let Some(inputs) = &subject.inputs else {
            return Ok(Change::new(
                subject,
                if is_installed {
                    Action::Delete
                } else {
                    Action::Absent
                },
                stored,
            ));
        };
        let reason = if self.options.mode == Mode::Sync {
            Reason::Requested
        } else {
            Reason::Unknown
        };
        let mut change = Change::new(
            subject,
            if is_installed {
                Action::Upgrade(reason)
            } else {
                Action::Install
            },
            stored,
        );
        match self.render(&change, &inputs.prepared) {
            Ok(rendered) => {
                change.manifest = Arc::new(manifest_of(subject, &rendered));
                change.read_cluster = rendered.read_cluster;
                change.rendered = Some(rendered);
            }
            // The values that it lacks may be among those that only helm is given.
            Err(_) if subject.has_unseen_values() => change.read_cluster = true,
            Err(Failed {
                error,
                read_cluster: true,
            }) => {
                (change.deferred, change.read_cluster) = (Some(error), true);
                return Ok(change);
            }
            Err(Failed { error, .. }) => return Err(error),
        }
        if self.options.mode == Mode::Apply {
            change.action = self.decide(&mut change, inputs)?;
        } else if self.options.preview {
            self.compare(&mut change, inputs);
        }
        Ok(change)
    }

    fn render(self, change: &Change, prepared: &Prepared) -> Result<Rendered, Failed> {
        let installed = change
            .stored
            .as_ref()
            .filter(|stored| stored.is_installed());
        let target = Target {
            cluster: Some(change.cluster()),
            upgrade_to: installed.map(|stored| stored.number + 1),
        };
        self.project
            .renderer()
            .render(change.state(), change.release(), prepared, target)
    }

    /// A second render of the same inputs, which differs from the first only where that is random.
    fn render_again(self, change: &Change, prepared: &Prepared) -> Result<Rendered, Failed> {
        if !prepared.is_frozen() {
            return self.render(change, prepared);
        }
        let anew =
            self.project
                .renderer()
                .prepare_again(change.state(), change.release(), prepared)?;
        self.render(change, &anew)
    }

    fn decide(self, change: &mut Change, inputs: &Inputs) -> Result<Action, Error> {
        let mut generated = self.compare(change, inputs);
        let subject = Arc::clone(&change.subject);
        let is_deployed = change
            .stored
            .as_ref()
            .is_some_and(|stored| stored.status == Status::Deployed);
        let own = decide::judge(change.stored.as_deref(), &change.diff, &inputs.digest);
        let verdict = match own.filter(|_| !(is_deployed && subject.has_unseen_values())) {
            Some(verdict) => verdict,
            None => self.confirm(change, inputs, &mut generated)?,
        };
        if let Some(stored) = change
            .stored
            .as_ref()
            .filter(|stored| stored.is_installed())
            && (subject.view.live || subject.view.mend_drift)
        {
            let drift = subject
                .site
                .wait(live::drift(&subject.site.api, &stored.manifest));
            change.drift = drift.map_err(|cause| Error::of_release(subject.release(), &cause))?;
        }
        Ok(match verdict {
            Verdict::Install => Action::Install,
            Verdict::Upgrade(reason) => Action::Upgrade(reason),
            Verdict::Skip if subject.view.mend_drift && change.drift.is_significant() => {
                Action::Upgrade(Reason::Drift)
            }
            Verdict::Skip => Action::Keep,
        })
    }

    /// Fills in the diff from our own render, and returns the fields known to be generated.
    fn compare(self, change: &mut Change, inputs: &Inputs) -> Generated {
        let Some(rendered) = &change.rendered else {
            return Generated::default();
        };
        let nothing = Manifest::default();
        let installed = change
            .stored
            .as_ref()
            .filter(|stored| stored.is_installed());
        let before = installed.map_or(&nothing, |stored| &stored.manifest);
        let mut diff = Diff::between(before, &change.manifest, change.subject.view.scope);
        let mut generated = Generated::default();
        if installed.is_some() && !diff.objects.is_empty() {
            generated = Generated::containing(
                &change.manifest,
                rendered.generated.as_deref().unwrap_or_default(),
            );
            diff.mark(&generated);
            let may_be_random = inputs.prepared.is_frozen()
                || rendered
                    .generated
                    .as_ref()
                    .is_none_or(|made| !made.is_empty());
            if may_be_random
                && diff.may_be_generated()
                && let Ok(again) = self.render_again(change, &inputs.prepared)
            {
                generated.learn(&change.manifest, &manifest_of(&change.subject, &again));
                diff.mark(&generated);
            }
        }
        change.diff = diff;
        generated
    }

    /// Lets helm's own render decide, and replaces the diff with the one that it gives.
    fn confirm(
        self,
        change: &mut Change,
        inputs: &Inputs,
        generated: &mut Generated,
    ) -> Result<Verdict, Error> {
        let subject = &change.subject;
        let Some(stored) = &change.stored else {
            return Ok(Verdict::Install);
        };
        tracing::debug!("{}: helm confirms by a dry run", subject.id);
        let dry_run = match self.dry_run(subject, inputs)? {
            Ok(dry_run) => dry_run,
            Err(cause) => {
                let cause = conceal(&cause.message, &[&change.manifest, &stored.manifest]);
                tracing::warn!(
                    "{} counts as changed, since helm's dry run failed: {cause}",
                    subject.id
                );
                return Ok(Verdict::Upgrade(Reason::Unknown));
            }
        };
        let mut diff = Diff::between(&stored.manifest, &dry_run.manifest, subject.view.scope);
        diff.mark(generated);
        if diff.may_be_generated()
            && let Ok(again) = self.dry_run(subject, inputs)?
        {
            generated.learn(&dry_run.manifest, &again.manifest);
            diff.mark(generated);
        }
        let verdict = decide::confirm(stored, &dry_run, &diff);
        change.diff = diff;
        change.manifest = Arc::new(dry_run.manifest);
        Ok(verdict)
    }

    /// The inner error is helm's verdict on the release; the outer one is that helm did not run.
    fn dry_run(
        self,
        subject: &Subject,
        inputs: &Inputs,
    ) -> Result<Result<Revision, HelmError>, Error> {
        let failed = |cause: &HelmError| Error::of_release(subject.release(), cause);
        let version = subject
            .helm
            .version()
            .map_err(|cause| Error::new(cause.message))?;
        let (start, end) = subject
            .upgrade
            .dry_run(version, &subject.id, &inputs.prepared.chart);
        let call = subject
            .helm_call(self.project, start)?
            .args(end)
            .stop_with(self.stop);
        let mut pauses = retry_pauses();
        loop {
            let error = match Helm::run(call.clone()) {
                Ok(output) => {
                    let odd = || HelmError {
                        failure: HelmFailure::Other,
                        message: "its output is not a release".into(),
                    };
                    return Ok(Revision::from_json(&output.stdout).ok_or_else(odd));
                }
                Err(error) if self.stop.is_stopped() => return Err(failed(&error)),
                Err(error) => error,
            };
            match pauses
                .next()
                .filter(|_| error.failure == HelmFailure::Transient)
            {
                Some(length) => self.stop.sleep(length),
                None => return Ok(Err(error)),
            }
        }
    }
}

fn manifest_of(subject: &Subject, rendered: &Rendered) -> Manifest {
    let hooks = rendered
        .hooks
        .iter()
        .map(|hook| (hook.path.as_str(), hook.manifest.as_str()));
    Manifest::of_release(&subject.id.namespace, &rendered.manifest, hooks)
}
