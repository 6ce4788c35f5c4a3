//! From stages of state files to their [`Forecast`]. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_helmfile::{HookEvent, State};
use davit_rollout::stored::Revision;
use davit_sources::side_by_side;

use super::context::Context;
use super::forecast::{Forecast, ReleaseChange};
use super::hooks::{self, PreparedFiles};
use super::options::Mode;
use super::release::SelectedRelease;
use super::schedule::Schedule;
use super::stage::{Stage, Stages};
use super::view::View;
use super::{orphans, preflight, review};
use crate::{Error, ErrorKind};

/// The forecast of every stage, each made as if the stages before it had changed nothing.
pub(super) fn all_stages(cx: Context<'_>) -> Result<Forecast, Error> {
    let mut stages = Stages::new(cx.project, cx.options)?;
    let mut whole = Forecast::default();
    loop {
        let unseen = stages.pending();
        let mut files = PreparedFiles::new(cx.project);
        let gathered = stages.next().and_then(|stage| {
            stage
                .map(|stage| one_stage(cx, &stages, &stage, &mut files, &whole.changes))
                .transpose()
        });
        let closed = files.close(true, &cx.cancellation.cleanup);
        match gathered {
            Ok(Some(forecast)) => {
                whole.changes.extend(forecast.changes);
                whole.orphans.extend(forecast.orphans);
            }
            Ok(None) if whole.changes.is_empty() => return Err(cx.project.no_match()),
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

/// Runs the stage's `prepare` hooks, which `files` notes, and compares its releases.
///
/// `before` holds the changes of earlier stages that are not yet in the cluster.
pub(super) fn one_stage(
    cx: Context<'_>,
    stages: &Stages<'_>,
    stage: &Stage,
    files: &mut PreparedFiles<'_>,
    before: &[ReleaseChange],
) -> Result<Forecast, Error> {
    let (project, stop) = (cx.project, &cx.cancellation.work);
    for state in stage.iter().filter(|_| !cx.options.skip_prepare) {
        files.prepare(state, cx.options.mode == Mode::Destroy, stop)?;
    }
    let selected = select(cx, stage)?;
    let wanted = selected.iter().filter(|release| release.is_wanted);
    project
        .sources()
        .download_charts(wanted.map(|release| (&*release.state, release.declaration())));

    let unless_stopped = || {
        if stop.is_stopped() {
            Err(Error::new("interrupted").with_kind(ErrorKind::Stopped))
        } else {
            Ok(())
        }
    };
    // Charts and values are read while the clusters answer.
    let (inputs, stored) = std::thread::scope(|scope| {
        let reading = scope.spawn(|| read_stored(cx, &selected));
        let inputs = project.in_parallel(&selected, |release| {
            unless_stopped().and_then(|()| release.read_inputs(project))
        });
        let stored = reading.join();
        (
            inputs,
            stored.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    project.report_warnings();
    let has_hooks = selected
        .iter()
        .any(|release| release.has_hooks(&hooks::SYNC_EVENTS));
    let read: Vec<_> = selected.iter().zip(inputs).zip(stored?).collect();
    Error::collect(read.iter().map(|((release, inputs), stored)| {
        match inputs {
            Err(error)
                if stored.is_ok()
                    && !release
                        .state
                        .values_may_change(release.declaration(), has_hooks) =>
            {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }))?;
    let mut changes = Error::collect(project.in_parallel(&read, |((release, inputs), stored)| {
        unless_stopped()?;
        let release = Arc::clone(release);
        match (inputs, stored.clone()) {
            (_, Err(error)) => Ok(ReleaseChange::unreadable(release, error)),
            (Err(error), Ok(stored)) => Ok(ReleaseChange::without_values(
                release,
                stored,
                error.clone(),
            )),
            (Ok(inputs), Ok(stored)) => {
                match review::alone(cx, &release, inputs.as_ref(), stored) {
                    Err(error) if cx.goes_on_after(&error) => {
                        Ok(ReleaseChange::unreadable(release, error))
                    }
                    change => change,
                }
            }
        }
    }))?;
    if !before.iter().any(|change| change.action.writes()) {
        fail_renders_that_cannot_recover(cx, stages, stage, &changes)?;
    }
    let deferred = changes.iter().flat_map(|change| &change.deferred);
    for mut cause in deferred.flat_map(Error::diagnostics) {
        cause.hint = Some(
            "what comes before it may change that, so it is rendered again at its turn".to_owned(),
        );
        crate::warn(&cause);
    }
    let (declared, orphans) = (changes.len(), orphans::find(cx, stages)?);
    changes.extend(orphans.deletions);
    changes = review::together(cx, Some(stages), changes)?;
    if changes.iter().any(|change| preflight::is_due(cx, change)) {
        let schedule = Schedule::new(cx, stages, stage, &changes[..declared]);
        let earlier = |index| {
            if index < declared {
                schedule.earlier(index).collect()
            } else {
                (0..index).collect()
            }
        };
        changes = preflight::stage(cx, &earlier, before, &changes)?;
    }
    Ok(Forecast {
        changes,
        orphans: orphans.ids,
        unseen: stages.pending(),
        obstacle: None,
    })
}

/// The stage's selected releases, in helmfile's order.
fn select(cx: Context<'_>, stage: &Stage) -> Result<Vec<Arc<SelectedRelease>>, Error> {
    let mut ignored_arguments = BTreeSet::new();
    let mut selected = Vec::new();
    for state in stage {
        let mut releases = state.selected();
        if cx.options.mode == Mode::Destroy {
            releases.reverse();
        }
        let view = view_of(cx, state, &mut ignored_arguments)?;
        for release in releases {
            let cluster = cx.cluster.name(release.kube_context.as_deref())?;
            let release =
                SelectedRelease::new(cx.project, cx.options, (state, release), cluster, &view);
            selected.push(release.map(Arc::new));
        }
    }
    for flag in ignored_arguments {
        tracing::warn!(
            "the diff argument {flag} has no effect: davit compares releases without helm-diff"
        );
    }
    Error::collect(selected)
}

fn view_of(
    cx: Context<'_>,
    state: &State,
    ignored_arguments: &mut BTreeSet<String>,
) -> Result<View, Error> {
    let (options, renderer) = (cx.options, cx.project.renderer());
    let mut view = options.view.clone();
    // `sync` and `destroy` show no diff unless they ask, not even in their JSON.
    view.suppress_diff |= options.mode != Mode::Apply && !options.interactive;
    let arguments = options
        .diff_args
        .as_ref()
        .map_or(&state.helm_args.diff[..], std::slice::from_ref);
    if !arguments.is_empty() && (options.mode == Mode::Apply || options.interactive) {
        let general = renderer.extra_helm_args(state, &[])?.len();
        let words = renderer.extra_helm_args(state, arguments)?;
        let ignored = view.read_arguments(words.get(general..).unwrap_or_default());
        ignored_arguments.extend(
            ignored.map_err(|cause| Error::input(format!("in the diff arguments: {cause}")))?,
        );
    }
    Ok(view)
}

/// A render that failed after reading the cluster is worth trying again only if a hook or an earlier
/// release changes the cluster before it. Otherwise its error is final.
fn fail_renders_that_cannot_recover(
    cx: Context<'_>,
    stages: &Stages<'_>,
    stage: &Stage,
    changes: &[ReleaseChange],
) -> Result<(), Error> {
    if changes.iter().all(|change| change.deferred.is_none()) {
        return Ok(());
    }
    let schedule = Schedule::new(cx, stages, stage, changes);
    let errors = changes.iter().enumerate().filter_map(|(index, change)| {
        let error = change.deferred.clone()?;
        let preapplies = |other: &ReleaseChange| {
            Arc::ptr_eq(other.state(), change.state())
                && other.selected.has_hooks(&[HookEvent::PreApply])
        };
        // Values are read before the release's own `presync` hooks.
        let may_recover = (change.inputs.is_some()
            && change.selected.has_hooks(&hooks::SYNC_EVENTS))
            || changes.iter().any(preapplies)
            || schedule
                .earlier(index)
                .any(|earlier| changes[earlier].action.writes());
        (!may_recover).then_some(Err::<(), _>(error))
    });
    Error::collect(errors).map(drop)
}

/// The latest revision of a release, or why its cluster cannot be read.
type Stored = Result<Option<Arc<Revision>>, Error>;

/// Reads the clusters side by side. One that fails ends the run, unless that is to keep going.
fn read_stored(cx: Context<'_>, releases: &[Arc<SelectedRelease>]) -> Result<Vec<Stored>, Error> {
    let mut by_context: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, release) in releases.iter().enumerate() {
        by_context
            .entry(&release.id.context)
            .or_default()
            .push(index);
    }
    let has_several = by_context.len() > 1;
    let read = side_by_side(&Vec::from_iter(by_context.into_values()), 0, |indices| {
        let ids: Vec<_> = indices.iter().map(|&index| &releases[index].id).collect();
        let revisions: Vec<_> = match cx.releases.latest(&releases[indices[0]].state, &ids) {
            Ok(revisions) => revisions.into_iter().map(Ok).collect(),
            Err(error) if cx.options.keep_going => vec![Err(error); ids.len()],
            Err(error) if has_several && error.kind() == ErrorKind::Unreachable => {
                return Err(error.with_hint(
                    "with --keep-going, `apply` and `sync` deploy to the other clusters",
                ));
            }
            Err(error) => return Err(error),
        };
        Ok(indices.iter().copied().zip(revisions).collect::<Vec<_>>())
    });
    let by_index: BTreeMap<_, _> = Error::collect(read)?.into_iter().flatten().collect();
    Ok(by_index.into_values().collect())
}
