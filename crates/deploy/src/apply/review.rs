//! All that is worked out for a release, in order: for a stage's forecast, and again for one step.

use std::sync::Arc;

use davit_rollout::decide::Reason;
use davit_rollout::stored::Revision;

use super::compare::compare;
use super::context::Context;
use super::declared::Declarations;
use super::forecast::{Action, ReleaseChange, Restoration};
use super::release::{Inputs, SelectedRelease};
use super::stage::Stages;
use super::{approval, crds, effects, moves, outside, protection};
use crate::{Error, ErrorKind};

/// What would happen to one release, as if there were no other.
pub(super) fn alone(
    cx: Context<'_>,
    selected: &Arc<SelectedRelease>,
    inputs: Option<&Arc<Inputs>>,
    latest: Option<Arc<Revision>>,
) -> Result<ReleaseChange, Error> {
    let mut change = compare(cx, selected, inputs, latest)?;
    crds::forecast(cx, &mut change)?;
    effects::forecast(cx, &mut change)?;
    mask_secrets(cx, &change);
    protection::refuse_foreign(&mut change);
    Ok(change)
}

/// The same for a release that returns to an earlier revision.
pub(super) fn restoring(
    cx: Context<'_>,
    selected: &Arc<SelectedRelease>,
    latest: Arc<Revision>,
    restores: Restoration,
) -> Result<ReleaseChange, Error> {
    let action = Action::Upgrade(Reason::Rollback(restores.target.number));
    let mut change = ReleaseChange {
        manifest: Arc::new(restores.target.manifest.clone()),
        is_manifest_known: true,
        restores: Some(restores),
        ..ReleaseChange::new(Arc::clone(selected), None, action, Some(latest))
    };
    effects::forecast(cx, &mut change)?;
    mask_secrets(cx, &change);
    protection::refuse_foreign(&mut change);
    Ok(change)
}

/// Completes the changes of a stage with what they mean for each other. With `stages`, the other end of a
/// move is also looked for among the files' other releases.
pub(super) fn together(
    cx: Context<'_>,
    stages: Option<&Stages<'_>>,
    changes: Vec<ReleaseChange>,
) -> Result<Vec<ReleaseChange>, Error> {
    if cx.options.manifests_only || !changes.iter().any(ReleaseChange::has_work) {
        return Ok(changes);
    }
    let mut declarations = moves::declarations(&changes);
    let others = stages.map(|stages| outside::declarers(cx, stages, &changes, &declarations));
    if let Some(others) = others.filter(|others| !others.is_empty()) {
        declarations = declarations.with(others);
    }
    let declarations = Arc::new(declarations);
    Error::collect(
        cx.project
            .in_parallel(&changes, |change| among(cx, change.clone(), &declarations)),
    )
}

fn among(
    cx: Context<'_>,
    mut change: ReleaseChange,
    declarations: &Arc<Declarations>,
) -> Result<ReleaseChange, Error> {
    moves::mark(&mut change, declarations);
    crds::reconcile_with_other_releases(&mut change);
    protection::refuse_losses(cx, &mut change)?;
    approval::add_fingerprint(cx, &mut change);
    Ok(change)
}

/// The change of a release as it is now, among the releases of the stage of `before`.
pub(super) fn again(
    cx: Context<'_>,
    before: &ReleaseChange,
    inputs: Option<&Arc<Inputs>>,
    latest: Option<Arc<Revision>>,
) -> Result<ReleaseChange, Error> {
    // What was decided from a record alone holds only for that record.
    let number = |latest: &Option<Arc<Revision>>| latest.as_ref().map(|latest| latest.number);
    let is_gone = latest.is_none() && !before.selected.is_wanted;
    if before.selected.is_from_cluster() && number(&latest) != number(&before.stored) && !is_gone {
        return Err(
            Error::new("it has been deployed again since the diff").with_kind(ErrorKind::Conflict)
        );
    }
    let change = match before.restores.clone().zip(latest.clone()) {
        Some((restores, latest)) => restoring(cx, &before.selected, latest, restores)?,
        None => alone(cx, &before.selected, inputs, latest)?,
    };
    among(cx, change, &before.declarations)
}

/// Masks what a release that may be shown makes of its secrets, and what its revisions made of theirs.
fn mask_secrets(cx: Context<'_>, change: &ReleaseChange) {
    if !change.action.writes() && change.diff.objects.is_empty() && change.drift.objects.is_empty()
    {
        return;
    }
    let (renderer, state, release) = (cx.project.renderer(), change.state(), change.release());
    let latest = change
        .installed()
        .into_iter()
        .flat_map(|latest| [Some(latest), latest.deployed.as_deref()]);
    let restored = change
        .restores
        .iter()
        .flat_map(|restores| [&*restores.target, &*restores.undone]);
    let stored: Vec<_> = latest.flatten().chain(restored).collect();
    match &change.inputs {
        Some(inputs) => renderer.mask_secrets(state, release, &inputs.prepared, &stored, true),
        None => stored
            .iter()
            .for_each(|revision| renderer.mask_stored_secrets(state, release, revision)),
    }
}
