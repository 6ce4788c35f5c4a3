//! Releases as the user's helm keeps them. They are read from helm's records, and written by running it.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use davit_exec::{Command, Helm, HelmError, HelmFailure, HelmVersion, Stop};
use davit_helmfile::State;
use davit_rollout::command::{self, Attempt, RELAXED_GC, Uninstall};
use davit_rollout::diff::Method;
use davit_rollout::labels::Labels;
use davit_rollout::manifest::Object;
use davit_rollout::preflight::{Findings, Problem, Trial};
use davit_rollout::stored::{Found, Revision, Status, Store, StoreError};
use davit_rollout::{ReleaseId, restart};
use davit_sources::side_by_side;

use super::cluster::Connections;
use super::shortcuts;
use super::traits::{CallError, Releases};
use crate::apply::conceal::conceal;
use crate::apply::forecast::ReleaseChange;
use crate::apply::release::{Inputs, SelectedRelease};
use crate::{Error, ErrorKind, Project};

/// Each try of helm may leave a failed revision, so there are few. The wait for an API server that is
/// gone happens between them, when the release is read again.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(750))
    .with_max_delay(Duration::from_secs(3))
    .with_max_times(4)
    .with_jitter();

/// helm's default for `--timeout`.
const TIMEOUT_SECONDS: u64 = 300;

/// The `helm` program that each state file names.
pub(in crate::apply) struct HelmCli<'a> {
    project: &'a Project,
    connections: &'a Connections<'a>,
}

impl<'a> HelmCli<'a> {
    pub(in crate::apply) fn new(project: &'a Project, connections: &'a Connections<'a>) -> Self {
        Self {
            project,
            connections,
        }
    }

    fn version(&self, release: &SelectedRelease) -> Result<HelmVersion, Error> {
        let version = self.project.helm(&release.state).version().cloned();
        version.map_err(|cause| Error::new(cause.message).with_kind(ErrorKind::Program))
    }

    fn command(&self, release: &SelectedRelease, args: Vec<OsString>) -> Command {
        let helm = self.project.helm(&release.state);
        let command = helm.command().dir(&release.state.folder).args(args);
        let settings = self.project.settings();
        if RELAXED_GC
            .iter()
            .any(|(name, _)| settings.variable(name).is_some())
        {
            return command;
        }
        RELAXED_GC
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value))
    }

    /// A call with `args`, then the release's values.
    fn command_with_values(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        args: Vec<OsString>,
    ) -> Result<Command, Error> {
        let (renderer, command) = (self.project.renderer(), self.command(release, args));
        renderer.with_inputs(command, &release.state, &inputs.prepared)
    }

    /// helm runs in a process group of its own, so that it hears of Ctrl-C once, from davit.
    fn write(
        &self,
        change: &ReleaseChange,
        command: Command,
        stop: &Stop,
    ) -> Result<String, CallError> {
        let mut command = command.own_group().stop_with(stop);
        if self.project.settings().live_output {
            let (id, manifest) = (change.id().clone(), Arc::clone(&change.manifest));
            command = command
                .on_line(move |line| tracing::info!("{id}: {}", conceal(line, &[&manifest])));
        }
        Ok(Helm::run(command).map_err(CallError::Helm)?.into_text())
    }
}

impl Releases for HelmCli<'_> {
    fn latest(
        &self,
        state: &State,
        ids: &[&ReleaseId],
    ) -> Result<Vec<Option<Arc<Revision>>>, Error> {
        let Some(first) = ids.first() else {
            return Ok(Vec::new());
        };
        let connection = self.connections.of(first)?;
        let Some(store) = &connection.store else {
            let helm = self.project.helm(state);
            return side_by_side(ids, 0, |id| latest_by_helm(&helm, id))
                .into_iter()
                .collect();
        };
        let read = connection.block_on(store.latest(ids));
        read.map_err(|cause| {
            let kind = match &cause {
                StoreError::List { error, .. } => ErrorKind::of(error),
                _ => ErrorKind::Other,
            };
            Error::new(cause.to_string()).with_kind(kind)
        })
    }

    /// Without a helm, `diff` follows helm 4, as the renderer does.
    fn method(&self, release: &SelectedRelease, latest: Option<&Revision>) -> Method {
        let version = self.version(release).unwrap_or_else(|_| HelmVersion {
            major: 4,
            ..HelmVersion::default()
        });
        release.upgrade.method(&version, latest)
    }

    /// This also writes the values files, so that a disk that fills up during the run stops nothing.
    fn check(&self, change: &ReleaseChange) -> Result<(), Error> {
        let (release, version) = (&*change.selected, self.version(&change.selected)?);
        let Some(inputs) = &change.inputs else {
            return Ok(());
        };
        let checked = release.upgrade.check(&version);
        checked.map_err(|cause| Error::of_release(release.declaration(), &cause))?;
        self.command_with_values(release, inputs, Vec::new())
            .map(drop)
    }

    fn try_write(&self, release: &SelectedRelease, trial: &Trial<'_>) -> Result<Findings, Error> {
        let connection = self.connections.of(&release.id)?;
        let tries = trial.run(
            connection.client(),
            connection.store.as_ref().map(Store::driver),
        );
        let found = connection.block_on(
            self.project
                .clusters()
                .interruption()
                .run_until_cancelled(tries),
        );
        Ok(found.ok_or_else(|| Error::new("interrupted").with_kind(ErrorKind::Stopped))??)
    }

    fn record_problem(&self, change: &ReleaseChange) -> Option<Problem> {
        self.connections.of(change.id()).ok()?.store.as_ref()?;
        self.project
            .renderer()
            .record_problem(&change.inputs.as_ref()?.prepared, change.rendered.as_ref()?)
    }

    fn dry_run(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        stop: &Stop,
    ) -> Result<Revision, CallError> {
        let (version, chart) = (self.version(release)?, &inputs.prepared.chart);
        let (start, end) = release.upgrade.dry_run(&version, &release.id, chart);
        let command = self
            .command_with_values(release, inputs, start)?
            .args(&release.extra_args);
        let output = Helm::run(command.args(end).stop_with(stop)).map_err(CallError::Helm)?;
        Revision::from_json(&output.stdout).ok_or_else(|| {
            CallError::Helm(HelmError {
                failure: HelmFailure::Other,
                message: "its output is not a release".into(),
            })
        })
    }

    fn upgrade(
        &self,
        change: &ReleaseChange,
        inputs: &Inputs,
        attempt: &Attempt,
        stop: &Stop,
    ) -> Result<String, CallError> {
        let release = &*change.selected;
        let (version, chart) = (self.version(release)?, &inputs.prepared.chart);
        let connection = self.connections.of(&release.id)?;
        let attempt = &Attempt {
            skips_validation: shortcuts::may_skip_validation(&connection, change),
            has_namespace: shortcuts::has_namespace(&connection, change, attempt.method),
            ..attempt.clone()
        };
        let args = release.upgrade.write(&version, &release.id, chart, attempt);
        let command = self.command_with_values(release, inputs, args)?;
        let command = if attempt.replaces_failed_install {
            command.args(command::for_install(&release.extra_args))
        } else {
            command.args(&release.extra_args)
        };
        self.write(change, command, stop)
    }

    fn recreate_pods(&self, change: &ReleaseChange, stop: &Stop) -> Result<(), Error> {
        let (release, settings) = (&*change.selected, &change.selected.upgrade);
        if !settings.leaves_pods_to_us(&self.version(release)?) {
            return Ok(());
        }
        let connection = self.connections.of(&release.id)?;
        let client = connection.client();
        let restarted = connection.block_on(restart::recreate_pods(client, &change.manifest))?;
        if !settings.wait && !settings.atomic {
            return Ok(());
        }
        let seconds = settings.timeout_seconds.unwrap_or(TIMEOUT_SECONDS);
        let waiting =
            restart::wait_for_new_pods(client, &restarted, Duration::from_secs(seconds), stop);
        match connection.block_on(waiting)? {
            Some(workload) => Err(Error::new(format!(
                "the pods that recreatePods gave {workload} were not ready within {seconds} s"
            ))),
            None => Ok(()),
        }
    }

    fn uninstall(
        &self,
        change: &ReleaseChange,
        settings: &Uninstall,
        stop: &Stop,
    ) -> Result<(), CallError> {
        let release = &*change.selected;
        // `helm uninstall` gets none of the arguments for an upgrade, and its `--dry-run` takes no value.
        let mut extra_args = self
            .project
            .renderer()
            .extra_helm_args(&release.state, &[])?;
        extra_args.retain(|arg| !arg.starts_with("--dry-run"));
        let command = self
            .command(release, settings.write(&release.id))
            .args(extra_args)
            .args(release.is_dry_run.then_some("--dry-run"));
        self.write(change, command, stop).map(drop)
    }

    fn mark_failed(&self, id: &ReleaseId, revision: &Revision) -> Result<(), Error> {
        let (connection, number) = (self.connections.of(id)?, revision.number);
        let Some(store) = &connection.store else {
            let status = &revision.status;
            let cause =
                format!("revision {number} is {status}, and helm keeps it outside the cluster");
            return Err(Error::new(cause).with_hint("run `helm rollback` on the release"));
        };
        let marked = connection.block_on(store.mark_failed(id, number));
        marked.map_err(|cause| Error::new(cause.to_string()))
    }

    fn roll_back(&self, change: &ReleaseChange, target: u32, stop: &Stop) -> Result<(), CallError> {
        let release = &*change.selected;
        let args =
            release
                .upgrade
                .rollback(&self.version(release)?, &release.id, target, change.method);
        let extra_args = self
            .project
            .renderer()
            .extra_helm_args(&release.state, &[])?;
        self.write(change, self.command(release, args).args(extra_args), stop)
            .map(drop)
    }

    fn revision(
        &self,
        release: &SelectedRelease,
        number: u32,
    ) -> Result<Option<Arc<Revision>>, Error> {
        let connection = self.connections.of(&release.id)?;
        Ok(connection
            .block_on(connection.records()?.revision(&release.id, number))?
            .map(Arc::new))
    }

    fn search(
        &self,
        context: Option<&str>,
        selector: &str,
        namespaces: &[&str],
    ) -> Result<Found, Error> {
        let connection = self.connections.to(context)?;
        Ok(connection.block_on(connection.records()?.search(context, selector, namespaces))?)
    }

    fn set_objects(
        &self,
        id: &ReleaseId,
        number: u32,
        objects: &[Arc<Object>],
    ) -> Result<(), Error> {
        let connection = self.connections.of(id)?;
        let set = connection.block_on(connection.records()?.set_objects(id, number, objects));
        set.map_err(|cause| Error::new(cause.to_string()))
    }

    fn set_labels(
        &self,
        release: &SelectedRelease,
        number: u32,
        labels: &Labels,
    ) -> Result<(), Error> {
        let connection = self.connections.of(&release.id)?;
        let set = connection.block_on(connection.records()?.set_labels(
            &release.id,
            number,
            labels,
        ));
        set.map_err(|cause| Error::new(cause.to_string()))
    }

    fn retry_pauses(&self) -> Vec<Duration> {
        RETRIES.build().collect()
    }
}

/// The latest revision, and the deployed one under it, as helm itself reports them.
fn latest_by_helm(helm: &Helm, id: &ReleaseId) -> Result<Option<Arc<Revision>>, Error> {
    let unreadable = |cause: &str| {
        Error::new(format!("cannot read release {id} through helm: {cause}"))
            .with_kind(ErrorKind::Program)
    };
    let status = |number: Option<u32>| {
        let command = helm
            .command()
            .args(command::about("status", id))
            .arg("--output=json");
        match Helm::run(command.args(number.map(|number| format!("--revision={number}")))) {
            Ok(output) => Revision::from_json(&output.stdout)
                .map(Some)
                .ok_or_else(|| unreadable("unexpected output")),
            Err(error) if error.failure == HelmFailure::ReleaseNotFound => Ok(None),
            Err(error) => Err(unreadable(&error.message)),
        }
    };
    let Some(mut latest) = status(None)? else {
        return Ok(None);
    };
    let is_settled = matches!(latest.status, Status::Deployed | Status::Uninstalled);
    for number in (1..latest.number).rev().filter(|_| !is_settled) {
        let Some(earlier) = status(Some(number))? else {
            // The history is pruned here, and a deployed revision may lie below the gap.
            continue;
        };
        latest.has_succeeded |= earlier.has_succeeded;
        if earlier.status == Status::Deployed {
            latest.deployed = Some(Arc::new(earlier));
            break;
        }
    }
    Ok(Some(Arc::new(latest)))
}
