//! Releases as the user's helm keeps them. They are read from helm's records, and written by running it.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use davit_exec::{Command, Helm, HelmError, HelmFailure, HelmVersion, Stop};
use davit_helmfile::State;
use davit_rollout::command::{self, RELAXED_GC, Uninstall};
use davit_rollout::stored::Revision;
use davit_rollout::{ReleaseId, Stamp, restart};
use davit_sources::side_by_side;

use super::cluster::Connections;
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

    /// A call with `args`, then the release's values, and then the user's own arguments.
    fn command_with_values(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        args: Vec<OsString>,
    ) -> Result<Command, Error> {
        let (renderer, command) = (self.project.renderer(), self.command(release, args));
        let command = renderer.with_inputs(command, &release.state, &inputs.prepared)?;
        Ok(command.args(&release.extra_args))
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
            return side_by_side(ids, 0, |id| status(&helm, id))
                .into_iter()
                .collect();
        };
        let read = connection.block_on(store.latest(ids));
        read.map_err(|cause| Error::new(cause.to_string()))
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

    fn dry_run(
        &self,
        release: &SelectedRelease,
        inputs: &Inputs,
        stop: &Stop,
    ) -> Result<Revision, CallError> {
        let (version, chart) = (self.version(release)?, &inputs.prepared.chart);
        let (start, end) = release.upgrade.dry_run(&version, &release.id, chart);
        let command = self.command_with_values(release, inputs, start)?;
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
        stamp: &Stamp,
        stop: &Stop,
    ) -> Result<String, CallError> {
        let release = &*change.selected;
        let (version, chart) = (self.version(release)?, &inputs.prepared.chart);
        let args = release.upgrade.write(&version, &release.id, chart, stamp);
        self.write(
            change,
            self.command_with_values(release, inputs, args)?,
            stop,
        )
    }

    fn recreate_pods(&self, change: &ReleaseChange) -> Result<(), Error> {
        let release = &*change.selected;
        if !release.upgrade.leaves_pods_to_us(&self.version(release)?) {
            return Ok(());
        }
        let connection = self.connections.of(&release.id)?;
        let deleted = connection.block_on(restart::recreate_pods(
            connection.client(),
            &change.manifest,
        ));
        Ok(deleted?)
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

    fn retry_pauses(&self) -> Vec<Duration> {
        RETRIES.build().collect()
    }
}

/// The latest revision as `helm status` gives it.
fn status(helm: &Helm, id: &ReleaseId) -> Result<Option<Arc<Revision>>, Error> {
    let unreadable = |cause: &str| {
        Error::new(format!("cannot read release {id} through helm: {cause}"))
            .with_kind(ErrorKind::Program)
    };
    let command = helm.command().args(command::about("status", id));
    match Helm::run(command.arg("--output=json")) {
        Ok(output) => Revision::from_json(&output.stdout)
            .map(|revision| Some(Arc::new(revision)))
            .ok_or_else(|| unreadable("unexpected output")),
        Err(error) if error.failure == HelmFailure::ReleaseNotFound => Ok(None),
        Err(error) => Err(unreadable(&error.message)),
    }
}
