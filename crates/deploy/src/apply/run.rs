//! A whole run: the stages, one after the other.

use std::collections::HashSet;
use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::State;
use parking_lot::Mutex;

use super::gather::{Gatherer, make_ready};
use super::hooks::Files;
use super::judge::Judge;
use super::order::Schedule;
use super::rollout::{Rollout, untouched};
use super::site::Sites;
use super::stage::{Stage, Stages};
use super::{Capacity, Change, Forecast, Options, Outcome, Reporter, Summary};
use crate::{Error, Project};

/// Stops a run from outside. Clones are the same brake.
#[derive(Clone)]
pub struct Brake {
    /// Ends helm and the hooks that lead up to it.
    pub(super) work: Stop,
    /// Also ends the hooks that clean up.
    pub(super) all: Stop,
}

impl Default for Brake {
    fn default() -> Self {
        let all = Stop::new();
        Self {
            work: all.branch(),
            all,
        }
    }
}

impl Brake {
    /// The first pull starts nothing new and asks helm to stop cleanly. The second kills it.
    pub fn pull(&self) {
        if self.is_pulled() {
            self.all.kill()
        } else {
            self.work.terminate()
        }
    }

    /// Whether it has been pulled.
    pub fn is_pulled(&self) -> bool {
        self.work.is_stopped()
    }
}

/// What the whole run shares.
pub(super) struct Run<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) reporter: &'a Arc<dyn Reporter>,
    pub(super) brake: &'a Brake,
    pub(super) capacity: &'a dyn Capacity,
    pub(super) sites: Sites,
    /// Warnings that are worth giving once.
    warned: Mutex<HashSet<&'static str>>,
}

/// Deploys or destroys the selected releases. Whatever goes wrong is in the summary.
pub fn run(
    project: &Project,
    options: &Options,
    reporter: &Arc<dyn Reporter>,
    capacity: &dyn Capacity,
    brake: &Brake,
) -> Summary {
    let run = Run {
        judge: Judge {
            project,
            options,
            stop: &brake.work,
        },
        reporter,
        brake,
        capacity,
        sites: Sites::default(),
        warned: Mutex::default(),
    };
    let mut summary = Summary::default();
    match Stages::new(project, options) {
        Ok(stages) => run.all_stages(stages, &mut summary),
        Err(error) => summary.errors.push(error),
    }
    summary.errors.extend(capacity.finish(&brake.work).err());
    summary
}

impl Run<'_> {
    fn all_stages(&self, mut stages: Stages<'_>, summary: &mut Summary) {
        let project = self.judge.project;
        while summary.is_success() && !summary.declined && !self.brake.is_pulled() {
            let stage = match stages.next() {
                Ok(Some(stage)) => stage,
                Ok(None) if summary.releases.is_empty() => {
                    return summary.errors.push(project.no_match());
                }
                Ok(None) => return,
                Err(error) => return summary.errors.push(error),
            };
            let mut files = Files::new(project);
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
                .extend(files.close(false, &self.brake.all).err());
        }
        summary.unreached.extend(stages.pending());
    }

    fn one_stage(
        &self,
        stages: &Stages<'_>,
        stage: &Stage,
        files: &mut Files<'_>,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let forecast = Gatherer {
            judge: self.judge,
            sites: &self.sites,
        }
        .gather(stages, stage, files, false)?;
        self.reporter.forecast(&forecast)?;
        forecast
            .changes
            .iter()
            .try_for_each(|change| make_ready(self.judge.project, change))?;
        let acts = forecast.writes() || (self.capacity.provides() && !forecast.changes.is_empty());
        if acts && !self.clear_to_write(&forecast, summary) {
            summary.releases.extend(
                forecast
                    .changes
                    .iter()
                    .map(|change| untouched(change, Outcome::NotStarted)),
            );
            return Ok(());
        }
        let runtime = self.judge.project.clusters().runtime()?;
        let schedule = Schedule::new(self.judge, stages, stage, &forecast.changes);
        Rollout::new(self, stage, &forecast.changes, &schedule, &files.take())
            .execute(&runtime, summary);
        self.sites.forget();
        Ok(())
    }

    fn clear_to_write(&self, forecast: &Forecast, summary: &mut Summary) -> bool {
        summary.refusal = self.capacity.check(forecast, &self.brake.work).err();
        if summary.refusal.is_some() || self.brake.is_pulled() {
            return false;
        }
        match self.reporter.confirm(forecast) {
            Ok(agreed) => summary.declined = !agreed,
            Err(error) => summary.errors.push(error),
        }
        if summary.declined || !summary.errors.is_empty() || self.brake.is_pulled() {
            return false;
        }
        if !forecast.changes.iter().any(Change::is_rehearsal) {
            summary.refusal = self.capacity.provide(forecast, self.reporter).err();
        }
        summary.refusal.is_none()
    }

    /// Whether this is the first time that the run asks about `topic`.
    pub(super) fn is_news(&self, topic: &'static str) -> bool {
        self.warned.lock().insert(topic)
    }
}
