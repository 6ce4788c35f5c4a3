//! From stages of state files to their [`Forecast`]. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_helmfile::{HookEvent, State};
use davit_rollout::stored::Revision;
use davit_sources::side_by_side;

use super::compare::compare;
use super::context::Context;
use super::forecast::{Forecast, ReleaseChange};
use super::hooks::{self, PreparedFiles};
use super::options::Mode;
use super::release::SelectedRelease;
use super::schedule::Schedule;
use super::stage::{Stage, Stages};
use super::view::View;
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
                .map(|stage| one_stage(cx, &stages, &stage, &mut files, whole.writes()))
                .transpose()
        });
        let closed = files.close(true, &cx.cancellation.cleanup);
        match gathered {
            Ok(Some(forecast)) => whole.changes.extend(forecast.changes),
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
/// `follows_writes` says that an earlier stage has changes that are not yet in the cluster.
pub(super) fn one_stage(
    cx: Context<'_>,
    stages: &Stages<'_>,
    stage: &Stage,
    files: &mut PreparedFiles<'_>,
    follows_writes: bool,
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
    let inputs = Error::collect(inputs)?;
    let releases: Vec<_> = selected.iter().zip(inputs).zip(stored?).collect();
    let changes = Error::collect(
        project.in_parallel(&releases, |((release, inputs), stored)| {
            unless_stopped().and_then(|()| compare(cx, release, inputs.as_ref(), stored.clone()))
        }),
    )?;
    if !follows_writes {
        fail_renders_that_cannot_recover(cx, stages, stage, &changes)?;
    }
    let deferred = changes.iter().flat_map(|change| &change.deferred);
    for mut cause in deferred.flat_map(Error::diagnostics) {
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
            let server = cx.cluster.server(release.kube_context.as_deref())?;
            let release =
                SelectedRelease::new(cx.project, cx.options, (state, release), server, &view);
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
    let arguments = options
        .diff_args
        .as_ref()
        .map_or(&state.helm_args.diff[..], std::slice::from_ref);
    if !arguments.is_empty() && (options.mode == Mode::Apply || options.preview) {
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
        let may_recover = change.selected.has_hooks(&hooks::SYNC_EVENTS)
            || changes.iter().any(preapplies)
            || schedule
                .earlier(index)
                .any(|earlier| changes[earlier].action.writes());
        (!may_recover).then_some(Err::<(), _>(error))
    });
    Error::collect(errors).map(drop)
}

/// The latest revision of each release. Clusters are read side by side.
fn read_stored(
    cx: Context<'_>,
    releases: &[Arc<SelectedRelease>],
) -> Result<Vec<Option<Arc<Revision>>>, Error> {
    let mut by_context: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, release) in releases.iter().enumerate() {
        by_context
            .entry(&release.id.context)
            .or_default()
            .push(index);
    }
    let read = side_by_side(&Vec::from_iter(by_context.into_values()), 0, |indices| {
        let ids: Vec<_> = indices.iter().map(|&index| &releases[index].id).collect();
        let revisions = cx.releases.latest(&releases[indices[0]].state, &ids)?;
        Ok(indices.iter().copied().zip(revisions).collect::<Vec<_>>())
    });
    let by_index: BTreeMap<_, _> = Error::collect(read)?.into_iter().flatten().collect();
    Ok(by_index.into_values().collect())
}
