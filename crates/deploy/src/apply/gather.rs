//! Gathering and deciding: from a stage of state files to its [`Forecast`]. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_exec::Stop;
use davit_helmfile::State;
use davit_rollout::stored::Revision;
use davit_sources::side_by_side;

use super::hooks::{self, Files};
use super::judge::Judge;
use super::order::Schedule;
use super::site::Sites;
use super::stage::{Stage, Stages};
use super::subject::{Pick, Subject, identify};
use super::{Change, Forecast, Mode, Options, View};
use crate::{Error, Project};

/// Says what [`run`](super::run) would do, and writes nothing. Of the hooks, only `prepare` and
/// `cleanup` run.
///
/// A later state file may read what an earlier one deploys. If it fails to load while such changes
/// are outstanding, the forecast ends there and names the [obstacle](Forecast::obstacle).
pub fn forecast(project: &Project, options: &Options) -> Result<Forecast, Error> {
    let (stop, sites) = (Stop::new(), Sites::default());
    let gatherer = Gatherer {
        judge: Judge {
            project,
            options,
            stop: &stop,
        },
        sites: &sites,
    };
    let mut stages = Stages::new(project, options)?;
    let mut whole = Forecast::default();
    loop {
        let unseen = stages.pending();
        let mut files = Files::new(project);
        let gathered = stages.next().and_then(|stage| {
            stage
                .map(|stage| gatherer.gather(&stages, &stage, &mut files, whole.writes()))
                .transpose()
        });
        let closed = files.close(true, &stop);
        match gathered {
            Ok(Some(forecast)) => whole.changes.extend(forecast.changes),
            Ok(None) if whole.changes.is_empty() => return Err(project.no_match()),
            Ok(None) => return Ok(whole),
            Err(error) if whole.writes() => {
                return Ok(Forecast {
                    unseen,
                    obstacle: Some(error),
                    ..whole
                });
            }
            Err(error) => return Err(error),
        }
        closed?;
    }
}

#[derive(Clone, Copy)]
pub(super) struct Gatherer<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) sites: &'a Sites,
}

impl Gatherer<'_> {
    /// `changes_ahead` says that the cluster will change before the stage's turn.
    pub(super) fn gather(
        self,
        stages: &Stages<'_>,
        stage: &Stage,
        files: &mut Files<'_>,
        changes_ahead: bool,
    ) -> Result<Forecast, Error> {
        let Judge {
            project,
            options,
            stop,
        } = self.judge;
        for state in stage.iter().filter(|_| !options.skip_prepare) {
            files.prepare(state, options.mode == Mode::Destroy, stop)?;
        }
        let picks = self.pick(stage)?;
        let wanted = picks.iter().filter(|_| options.mode != Mode::Destroy);
        project
            .sources()
            .download_charts(wanted.map(|pick| (&**pick.state, pick.release)));

        let unless_stopped = || {
            if stop.is_stopped() {
                Err(Error::new("interrupted"))
            } else {
                Ok(())
            }
        };
        // Charts and values are read while the clusters answer.
        let (subjects, stored) = std::thread::scope(|scope| {
            let reading = scope.spawn(|| read_stored(project, &picks));
            let subjects = project.in_parallel(&picks, |pick| {
                unless_stopped().and_then(|()| Subject::new(project, options, pick).map(Arc::new))
            });
            (
                subjects,
                reading
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        project.report_warnings();
        let pairs: Vec<_> = Error::collect(subjects)?.into_iter().zip(stored?).collect();
        let judged = project.in_parallel(&pairs, |(subject, stored)| {
            unless_stopped().and_then(|()| self.judge.judge(subject, stored.clone()))
        });
        let changes = Error::collect(judged)?;
        if !changes_ahead {
            self.refuse_hopeless(stages, stage, &changes)?;
        }
        for mut cause in changes
            .iter()
            .flat_map(|change| &change.deferred)
            .flat_map(Error::diagnostics)
        {
            cause.hint =
                Some("the chart reads the cluster, so it is rendered again at its turn".to_owned());
            crate::warn(&cause);
        }

        Ok(Forecast {
            changes,
            unseen: stages.pending(),
            obstacle: None,
        })
    }

    fn pick<'s>(self, stage: &'s Stage) -> Result<Vec<Pick<'s>>, Error> {
        let project = self.judge.project;
        let mut idle_arguments = BTreeSet::new();
        let mut picks = Vec::new();
        for state in stage {
            let mut releases = state.selected();
            if self.judge.options.mode == Mode::Destroy {
                releases.reverse();
            }
            let view = self.view_of(state, &mut idle_arguments)?;
            for release in releases {
                let site = self.sites.get(project, release.kube_context.as_deref())?;
                let view = view
                    .for_release(&release.diff)
                    .map_err(|cause| Error::at(&release.position, cause));
                picks.push(identify(project, release).and_then(|id| {
                    Ok(Pick {
                        id,
                        state,
                        release,
                        site,
                        view: view?,
                    })
                }));
            }
        }
        for flag in idle_arguments {
            tracing::warn!(
                "the diff argument {flag} has no effect: davit compares releases without helm-diff"
            );
        }
        Error::collect(picks)
    }

    fn view_of(self, state: &State, idle_arguments: &mut BTreeSet<String>) -> Result<View, Error> {
        let Judge {
            project, options, ..
        } = self.judge;
        let mut view = options.view.clone();
        let arguments = options
            .diff_args
            .as_ref()
            .map_or(&state.helm_args.diff[..], std::slice::from_ref);
        if !arguments.is_empty() && (options.mode == Mode::Apply || options.preview) {
            let general = project.renderer().extra_helm_args(state, &[])?.len();
            let words = project.renderer().extra_helm_args(state, arguments)?;
            let idle = view.read_arguments(words.get(general..).unwrap_or_default());
            idle_arguments.extend(
                idle.map_err(|cause| Error::new(format!("in the diff arguments: {cause}")))?,
            );
        }
        Ok(view)
    }

    /// A render that failed is worth trying again only if something changes the cluster before it.
    fn refuse_hopeless(
        self,
        stages: &Stages<'_>,
        stage: &Stage,
        changes: &[Change],
    ) -> Result<(), Error> {
        if changes.iter().all(|change| change.deferred.is_none()) {
            return Ok(());
        }
        let schedule = Schedule::new(self.judge, stages, stage, changes);
        let hopeless = changes.iter().enumerate().filter_map(|(index, change)| {
            let error = change.deferred.clone()?;
            let preapplies = |other: &Change| {
                Arc::ptr_eq(other.state(), change.state()) && other.subject.has_hooks(&["preapply"])
            };
            let may_pass = change.subject.has_hooks(&hooks::SYNC_EVENTS)
                || changes.iter().any(preapplies)
                || schedule
                    .earlier(index)
                    .any(|earlier| changes[earlier].action.writes());
            (!may_pass).then_some(Err::<(), _>(error))
        });
        Error::collect(hopeless).map(drop)
    }
}

/// The latest revision of each pick. Clusters are read side by side.
fn read_stored(project: &Project, picks: &[Pick<'_>]) -> Result<Vec<Option<Arc<Revision>>>, Error> {
    let mut by_context: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, pick) in picks.iter().enumerate() {
        by_context.entry(&pick.id.context).or_default().push(index);
    }
    let read = side_by_side(&Vec::from_iter(by_context.into_values()), 0, |indices| {
        let ids: Vec<_> = indices.iter().map(|&index| &picks[index].id).collect();
        let first = &picks[indices[0]];
        let revisions = first.site.latest(&project.helm(first.state), &ids)?;
        Ok(indices.iter().copied().zip(revisions).collect::<Vec<_>>())
    });
    let by_index: BTreeMap<_, _> = Error::collect(read)?.into_iter().flatten().collect();
    Ok(by_index.into_values().collect())
}

/// Finds, before the first write, what would stop helm from even starting. That includes writing
/// its values files, so that a disk that fills up later stops nothing.
pub(super) fn make_ready(project: &Project, change: &Change) -> Result<(), Error> {
    if !change.action.writes() {
        return Ok(());
    }
    let subject = &change.subject;
    let version = subject
        .helm
        .version()
        .map_err(|cause| Error::new(cause.message))?;
    if subject.inputs.is_none() {
        return Ok(());
    }
    let checked = subject.upgrade.check(version);
    checked.map_err(|cause| Error::of_release(subject.release(), &cause))?;
    subject.helm_call(project, Vec::new()).map(drop)
}
