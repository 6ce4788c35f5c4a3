//! A whole run: the stages, one after the other.

mod undo;

use std::cell::OnceCell;
use std::sync::Arc;

use davit_helmfile::State;

use super::approval;
use super::backend::cluster::Connections;
use super::backend::helm::HelmCli;
use super::cancellation::Cancellation;
use super::capacity::Capacity;
use super::context::Context;
use super::file_hooks::FileHooks;
use super::forecast::{Forecast, ReleaseChange};
use super::hooks::PreparedFiles;
use super::options::Options;
use super::report::{Finished, Outcome, Refusal, Reporter, Summary};
use super::rollout::{Rollout, in_sequence};
use super::schedule::Schedule;
use super::shared::{Shared, Withdrawal};
use super::stage::{Stage, Stages};
use super::survey::Survey;
use super::{gather, labels};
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

/// The runs that have written the selected releases, the newest first.
pub fn history(
    project: &Project,
    options: &Options,
) -> Result<Vec<davit_rollout::runs::Run>, Error> {
    let states = project.load_selected()?;
    with_real_backend(project, options, &Cancellation::default(), |cx| {
        Survey::new(cx, &states)?.runs()
    })
}

/// Deploys, destroys or rolls back the selected releases. Whatever goes wrong is in the summary.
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
        expected: OnceCell::new(),
    };
    let mut summary = Summary::default();
    match Stages::new(cx.project, cx.options) {
        Ok(_) if cx.options.rollback.is_some() => {
            let undone = run.undo(&mut summary);
            summary.errors.extend(undone.err());
        }
        Ok(stages) => {
            let states = run.all_stages(stages, &mut summary);
            let undone = run.undo_after_failure(&states, &mut summary);
            summary.errors.extend(undone.err());
        }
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
    /// Under `--expect`: the changes of all stages, which were found to have that digest.
    expected: OnceCell<Vec<ReleaseChange>>,
}

impl Run<'_> {
    /// Returns the state files that were loaded.
    fn all_stages(&self, mut stages: Stages<'_>, summary: &mut Summary) -> Vec<Arc<State>> {
        let (project, cancellation) = (self.cx.project, self.cx.cancellation);
        while summary.is_success() && !summary.declined && !cancellation.is_cancelled() {
            let stage = match stages.next() {
                Ok(Some(stage)) => stage,
                ended => {
                    let no_match = || summary.releases.is_empty().then(|| project.no_match());
                    summary.errors.extend(ended.err().or_else(no_match));
                    return stages.loaded();
                }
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
        stages.loaded()
    }

    fn one_stage(
        &self,
        stages: &Stages<'_>,
        stage: &Stage,
        files: &mut PreparedFiles<'_>,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let cx = self.cx;
        let forecast = gather::one_stage(cx, stages, stage, files, &[])?;
        let changes = &forecast.changes;
        self.reporter.forecast(&forecast)?;
        for change in changes
            .iter()
            .filter(|change| change.action.writes() && change.failure.is_none())
        {
            cx.releases.check(change)?;
        }
        summary.refusal = self.refusal(&forecast)?;
        let acts = forecast.writes() || (self.capacity.provides() && !changes.is_empty());
        if summary.refusal.is_some() || (acts && !self.may_write(&forecast, summary)) {
            let not_started = |change| Finished::untouched(change, Outcome::NotStarted);
            summary.releases.extend(changes.iter().map(not_started));
            return Ok(());
        }
        let (changes, orphans) =
            changes.split_at(changes.partition_point(|change| !change.is_undeclared()));
        let runtime = cx.project.clusters().runtime()?;
        let rollout = Rollout {
            shared: &self.shared,
            capacity: self.capacity,
            changes,
            schedule: Schedule::new(cx, stages, stage, changes),
            file_hooks: FileHooks::new(cx, stage, changes, &files.take()),
        };
        let first = summary.releases.len();
        rollout.execute(&runtime, summary);
        let ended = changes.iter().zip(&summary.releases[first..]);
        let unchanged = ended.filter(|(_, finished)| {
            matches!(finished.outcome, Outcome::Unchanged | Outcome::Repaired)
        });
        if !cx.cancellation.is_cancelled() {
            labels::update_unchanged(cx, &unchanged.map(|(change, _)| change).collect::<Vec<_>>());
        }
        in_sequence(&self.shared, orphans, summary);
        self.shared.end_stage();
        self.note_withdrawal(summary);
        Ok(())
    }

    fn note_withdrawal(&self, summary: &mut Summary) {
        match self.shared.withdrawal.get() {
            Some(Withdrawal::Declined) => summary.declined = true,
            Some(Withdrawal::Unexpected(error)) => {
                summary.refusal = Some(Refusal::Unexpected(error.clone()))
            }
            None => {}
        }
    }

    /// Why a stage must not be written at all: it is not what `--expect` names, or an object is refused.
    fn refusal(&self, forecast: &Forecast) -> Result<Option<Refusal>, Error> {
        if let Some(difference) = self.difference_from_expected(forecast)? {
            return Ok(Some(Refusal::Unexpected(approval::unexpected(&difference))));
        }
        let refused = Error::collect(forecast.changes.iter().map(ReleaseChange::unless_refused));
        Ok(refused
            .err()
            .filter(|_| !self.cx.options.keep_going)
            .map(Refusal::Failed))
    }

    /// The digest covers all stages, so it is checked before the first. Each stage is then held against
    /// its part of that forecast.
    fn difference_from_expected(&self, stage: &Forecast) -> Result<Option<String>, Error> {
        let Some(digest) = &self.cx.options.expect else {
            return Ok(None);
        };
        if self.expected.get().is_none() {
            let later = (!stage.unseen.is_empty())
                .then(|| self.forecast_of_all_stages())
                .transpose()?;
            let whole = later.as_ref().unwrap_or(stage);
            if whole.digest() != *digest {
                return Ok(Some(format!("their digest is {}", whole.digest())));
            }
            self.expected.get_or_init(|| whole.changes.clone());
        }
        let is_expected = |change: &ReleaseChange| {
            let mut approved = self.expected.get().into_iter().flatten();
            approved.any(|approved| {
                approved.id() == change.id() && approval::is_expected(approved, change)
            })
        };
        let mut written = stage.changes.iter().filter(|change| change.action.writes());
        let other = written.find(|change| !is_expected(change));
        Ok(other.map(|change| format!("the diff of {} has changed during the run", change.id())))
    }

    /// What `diff` gives. It has a project of its own, since the run must load later files at their turn
    /// and not from a cache.
    fn forecast_of_all_stages(&self) -> Result<Forecast, Error> {
        let project = &Project::open(self.cx.project.settings().clone())?;
        let mut whole = gather::all_stages(Context { project, ..self.cx })?;
        whole.obstacle.take().map_or(Ok(whole), Err)
    }

    /// Checks the capacity, asks the user, and starts getting nodes. `summary` notes why not.
    fn may_write(&self, forecast: &Forecast, summary: &mut Summary) -> bool {
        let cancellation = self.cx.cancellation;
        // Under `--keep-going`, no node is wanted for what will not be deployed.
        let mut deployable = forecast.clone();
        deployable.changes.retain(|change| {
            change.failure.is_none() && change.refusals().is_empty() && !change.is_undeclared()
        });
        let needs_room = !deployable.changes.is_empty();
        if needs_room {
            summary.refusal = self.capacity.check(&deployable, &cancellation.work).err();
        }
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
        if needs_room && !forecast.changes.iter().any(ReleaseChange::is_dry_run) {
            summary.refusal = self.capacity.provide(&deployable, self.reporter).err();
        }
        summary.refusal.is_none()
    }
}
