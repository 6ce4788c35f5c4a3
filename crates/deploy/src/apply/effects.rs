//! Holds the diff of a release that will be written against the objects in its cluster.

use std::sync::Arc;

use davit_rollout::decide::Reason;
use davit_rollout::diff::{Diff, Operation};

use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use crate::Error;

/// Reads the release's objects, and makes its diff say what helm will do to them.
pub(super) fn forecast(cx: Context<'_>, change: &mut ReleaseChange) -> Result<(), Error> {
    let operation = change.operation();
    if !change.action.writes() || cx.options.manifests_only {
        return Ok(());
    }
    let (selected, latest) = (Arc::clone(&change.selected), change.installed());
    let target = change.restores.as_ref().map(|restores| &*restores.target);
    change.method = cx.releases.method(
        &selected,
        target.or(latest.filter(|_| operation == Operation::Upgrade)),
    );
    if change.is_only_repaired() || (operation != Operation::Uninstall && !change.is_manifest_known)
    {
        return Ok(());
    }
    let between_manifests = std::mem::take(&mut change.diff);
    let write = change.write();
    let live = cx
        .cluster
        .live_objects(&selected, &write.objects_to_read())?;
    let diff = match operation {
        Operation::Uninstall | Operation::Rollback => {
            Diff::between(write.base, write.new, selected.view.scope)
        }
        Operation::Install | Operation::Upgrade => between_manifests,
    };
    if !selected.upgrade.take_ownership {
        for object in write.adopted_without_update(&live) {
            tracing::warn!(
                "{}: {} exists already, and helm does not update a custom resource that it adopts. Its differences from the chart will stay",
                selected.id,
                object.id
            );
        }
    }
    change.diff = diff.into_effects(&write, &live);
    change.live.extend(live);
    if change.diff.objects.is_empty() && change.action == Action::Upgrade(Reason::Objects) {
        change.action = Action::Upgrade(Reason::Record);
    }
    Ok(())
}
