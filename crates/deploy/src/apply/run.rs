//! A whole run: the stages, one after the other.

use std::sync::Arc;

use davit_helmfile::State;

use super::backend::cluster::Connections;
use super::backend::helm::HelmCli;
use super::cancellation::Cancellation;
use super::capacity::Capacity;
use super::context::Context;
use super::file_hooks::FileHooks;
use super::forecast::{Forecast, ReleaseChange};
use super::gather;
use super::hooks::PreparedFiles;
use super::options::Options;
use super::report::{Finished, Outcome, Reporter, Summary};
use super::rollout::Rollout;
use super::schedule::Schedule;
use super::shared::Shared;
use super::stage::{Stage, Stages};
use crate::{Error, Project};

/// Says what [`run`] would do, and writes nothing. Of the hooks, only `prepare` and `cleanup` run.
///
/// A later state file may read what an earlier one deploys. If it fails to load while such changes
/// are outstanding, the forecast ends there and names the [obstacle](Forecast::obstacle).
pub fn forecast(project: &Project, options: &Options) -> Result<Forecast, Error> {
    with_real_backend(
        project,
        options,
        &Cancellation::default(),
        gather::all_stages,
    )
}

/// Deploys or destroys the selected releases. Whatever goes wrong is in the summary.
pub fn run(
    project: &Project,
    options: &Options,
    reporter: &Arc<dyn Reporter>,
    capacity: &dyn Capacity,
    cancellation: &Cancellation,
) -> Summary {
    with_real_backend(project, options, cancellation, |cx| {
        run_in(cx, reporter, capacity)
    })
}

fn with_real_backend<T>(
    project: &Project,
    options: &Options,
    cancellation: &Cancellation,
    work: impl FnOnce(Context<'_>) -> T,
) -> T {
    let connections = Connections::new(project);
    work(Context {
        project,
        options,
        releases: &HelmCli::new(project, &connections),
        cluster: &connections,
        cancellation,
    })
}

/// [`run`] with any backend.
pub(super) fn run_in(
    cx: Context<'_>,
    reporter: &Arc<dyn Reporter>,
    capacity: &dyn Capacity,
) -> Summary {
    let run = Run {
        cx,
        shared: Shared::new(cx, reporter),
        reporter,
        capacity,
    };
    let mut summary = Summary::default();
    match Stages::new(cx.project, cx.options) {
        Ok(stages) => run.all_stages(stages, &mut summary),
        Err(error) => summary.errors.push(error),
    }
    summary
        .errors
        .extend(capacity.finish(&cx.cancellation.work).err());
    summary
}

struct Run<'a> {
    cx: Context<'a>,
    shared: Shared<'a>,
    reporter: &'a Arc<dyn Reporter>,
    capacity: &'a dyn Capacity,
}

impl Run<'_> {
    fn all_stages(&self, mut stages: Stages<'_>, summary: &mut Summary) {
        let (project, cancellation) = (self.cx.project, self.cx.cancellation);
        while summary.is_success() && !summary.declined && !cancellation.is_cancelled() {
            let stage = match stages.next() {
                Ok(Some(stage)) => stage,
                Ok(None) if summary.releases.is_empty() => {
                    return summary.errors.push(project.no_match());
                }
                Ok(None) => return,
                Err(error) => return summary.errors.push(error),
            };
            let mut files = PreparedFiles::new(project);
            if let Err(error) = self.one_stage(&stages, &stage, &mut files, summary) {
                summary.errors.push(error);
                let selects =
                    |state: &&Arc<State>| state.releases.iter().any(|release| release.selected);
                summary
                    .unreached
                    .extend(stage.iter().filter(selects).map(|state| state.path.clone()));
            }
            summary
                .errors
                .extend(files.close(false, &cancellation.cleanup).err());
        }
        summary.unreached.extend(stages.pending());
    }

    fn one_stage(
        &self,
        stages: &Stages<'_>,
        stage: &Stage,
        files: &mut PreparedFiles<'_>,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let cx = self.cx;
        let forecast = gather::one_stage(cx, stages, stage, files, false)?;
        let changes = &forecast.changes;
        self.reporter.forecast(&forecast)?;
        for change in changes.iter().filter(|change| change.action.writes()) {
            cx.releases.check(change)?;
        }
        let acts = forecast.writes() || (self.capacity.provides() && !changes.is_empty());
        if acts && !self.may_write(&forecast, summary) {
            let not_started = |change| Finished::untouched(change, Outcome::NotStarted);
            summary.releases.extend(changes.iter().map(not_started));
            return Ok(());
        }
        let runtime = cx.project.clusters().runtime()?;
        let rollout = Rollout {
            shared: &self.shared,
            capacity: self.capacity,
            changes,
            schedule: Schedule::new(cx, stages, stage, changes),
            file_hooks: FileHooks::new(cx, stage, changes, &files.take()),
        };
        rollout.execute(&runtime, summary);
        self.shared.end_stage();
        Ok(())
    }

    /// Checks the capacity, asks the user, and starts getting nodes. `summary` notes why not.
    fn may_write(&self, forecast: &Forecast, summary: &mut Summary) -> bool {
        let cancellation = self.cx.cancellation;
        summary.refusal = self.capacity.check(forecast, &cancellation.work).err();
        if summary.refusal.is_some() || cancellation.is_cancelled() {
            return false;
        }
        match self.reporter.confirm(forecast) {
            Ok(agreed) => summary.declined = !agreed,
            Err(error) => summary.errors.push(error),
        }
        if summary.declined || !summary.errors.is_empty() || cancellation.is_cancelled() {
            return false;
        }
        if !forecast.changes.iter().any(ReleaseChange::is_dry_run) {
            summary.refusal = self.capacity.provide(forecast, self.reporter).err();
        }
        summary.refusal.is_none()
    }
}
