//! The forecast for undoing a run. Its changes are then written like any others, one at a time.

use std::cmp::Reverse;
use std::sync::Arc;

use davit_rollout::diff::{Check, ObjectChange, Operation};
use davit_rollout::runs::{self, Run, Standing, Written};
use davit_rollout::stored::Revision;

use super::context::Context;
use super::forecast::{Action, Forecast, ReleaseChange, Restoration};
use super::options::Rollback;
use super::survey::Survey;
use super::{preflight, review};
use crate::{Error, some_of};

/// The run with this id, or else the last that is no rollback. So a rollback that was cut short is
/// finished by the same command.
pub(super) fn choose(runs: Vec<Run>, id: Option<&str>) -> Result<Run, Error> {
    let mut runs = runs.into_iter();
    let (found, cause) = match id {
        Some(id) => (
            runs.find(|run| run.id == id),
            format!("no revision of these releases is of the run {id}"),
        ),
        None => (
            runs.find(|run| run.undoes.is_none()),
            "no revision of these releases records a run".to_owned(),
        ),
    };
    found.ok_or_else(|| {
        Error::input(cause)
            .with_hint("`davit history` lists the runs that helm still has revisions of")
    })
}

/// What undoing the run does to each of its releases, the last that it wrote first.
pub(super) fn forecast(
    cx: Context<'_>,
    survey: &Survey<'_>,
    run: &Run,
    request: &Rollback,
) -> Result<Forecast, Error> {
    let changes = cx.project.in_parallel(&run.releases, |written| {
        undo(cx, survey, run, written, request)
    });
    let mut changes: Vec<_> = Error::collect(changes)?.into_iter().flatten().collect();
    changes.sort_by_key(|(began, _)| Reverse(*began));
    let changes: Vec<_> = changes.into_iter().map(|(_, change)| change).collect();
    let mut changes = review::together(cx, None, changes)?;
    if changes.iter().any(|change| preflight::is_due(cx, change)) {
        changes = preflight::stage(cx, &|index| (0..index).collect(), &[], &changes)?;
    }
    changes.iter().for_each(warn_of_what_stays);
    Ok(Forecast {
        changes,
        ..Forecast::default()
    })
}

/// The change, and when the run began to write the release. `None` if there is nothing to say of it.
fn undo(
    cx: Context<'_>,
    survey: &Survey<'_>,
    run: &Run,
    written: &Written,
    request: &Rollback,
) -> Result<Option<(Option<jiff::Timestamp>, ReleaseChange)>, Error> {
    let (id, Written { from, to, .. }) = (&written.release, written);
    if from.is_none() && !request.uninstalls {
        tracing::warn!(
            "{id} was installed by that run, and stays; `davit rollback --uninstall` removes it"
        );
        return Ok(None);
    }
    let selected = survey.adopt(id, from.is_some())?;
    let latest = cx
        .releases
        .latest_of(&selected)?
        .filter(|latest| latest.is_installed());
    let (Some(latest), Some(made)) = (latest, cx.releases.revision(&selected, *to)?) else {
        return Ok(None);
    };
    let before = from
        .map(|from| cx.releases.revision(&selected, from))
        .transpose()?
        .flatten();
    let plain = |action| {
        ReleaseChange::new(
            Arc::clone(&selected),
            None,
            action,
            Some(Arc::clone(&latest)),
        )
    };
    let refused = |reason: String| ReleaseChange {
        check: Some(Check::Refused(reason)),
        ..plain(Action::Keep)
    };
    let began = made.began;
    let change = match (
        runs::standing(&latest, &made, before.as_deref()),
        from,
        before,
    ) {
        (Standing::Undone, ..) => plain(Action::Keep),
        (_, Some(from), None) => refused(format!(
            "its revision {from}, from before that run, is gone. Deploy the old files instead, and raise `historyMax`"
        )),
        (Standing::MovedOn, ..) => refused(format!(
            "it has moved on from revision {to} to {} since that run. Undo the later run first, or leave it out with a selector",
            latest.number
        )),
        (Standing::Due, _, Some(target)) => {
            let undone = made;
            review::restoring(
                cx,
                &selected,
                latest,
                Restoration {
                    target,
                    undone,
                    run: run.id.clone(),
                },
            )?
        }
        (Standing::Due, None, None) => review::alone(cx, &selected, None, Some(latest))?,
    };
    Ok(Some((began, change)))
}

/// A rollback restores objects. It cannot undo what a hook has done, and it never touches `crds/`.
fn warn_of_what_stays(change: &ReleaseChange) {
    let Some(Restoration { target, undone, .. }) = &change.restores else {
        return;
    };
    let (id, objects) = (change.id(), undone.manifest.objects().iter());
    let hooks: Vec<_> = objects
        .filter(|object| Operation::Upgrade.runs(object))
        .map(|hook| hook.id.to_string())
        .collect();
    if !hooks.is_empty() {
        tracing::warn!(
            "{id}: what its upgrade hooks have done, such as a migration, is not undone: {}",
            some_of(hooks)
        );
    }
    if !Revision::have_same_crds(target, undone) {
        tracing::warn!(
            "{id}: its chart's crds/ changed in that run, and the CRDs are not rolled back"
        );
    }
    for entry in change
        .diff
        .objects
        .iter()
        .filter(|entry| entry.object.is_crd() && entry.change == ObjectChange::Modified)
    {
        tracing::warn!(
            "{id}: {} is rolled back, but the objects that were stored under its newer schema are not",
            entry.object.id
        );
    }
}
