//! Refuses what must not be done to a release: taking it from another project, and deleting it or its data
//! while it is protected.

use davit_rollout::ReleaseId;
use davit_rollout::diff::{Check, ObjectChange};
use davit_rollout::labels::{Labels, PROTECT};

use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use super::project;
use crate::Error;

/// Refuses a release that another project, or another environment of this one, has marked.
pub(super) fn refuse_foreign(change: &mut ReleaseChange) {
    let theirs = change
        .installed()
        .and_then(|latest| project::owner(&latest.labels));
    if let Some((ours, theirs)) = project::owner(&change.selected.marks).zip(theirs)
        && ours != theirs
        && !change.selected.upgrade.take_ownership
    {
        change.check = Some(Check::Refused(format!(
            "it belongs to project {}, environment {}, and project {}, environment {}, claims it too. Take it out of one of them, or move it here with --take-ownership",
            theirs.0, theirs.1, ours.0, ours.1
        )));
    }
}

pub(super) fn says_protected(labels: &Labels) -> bool {
    labels.get(PROTECT).is_some_and(|value| value == "true")
}

fn is_lifted(cx: Context<'_>, id: &ReleaseId) -> bool {
    let names = [
        id.name.clone(),
        format!("{}/{}", id.namespace, id.name),
        id.to_string(),
    ];
    cx.options
        .unprotected
        .iter()
        .any(|name| names.contains(name))
}

/// Whether its entry or its record says so. An edit that drops the label does not lift it for that run.
pub(super) fn is_protected(cx: Context<'_>, change: &ReleaseChange) -> bool {
    let is_stored = change
        .installed()
        .is_some_and(|latest| says_protected(&latest.labels));
    (is_stored || says_protected(&change.selected.marks)) && !is_lifted(cx, change.id())
}

/// Refuses to delete a protected release, its data, or the namespace that holds it.
pub(super) fn refuse_losses(cx: Context<'_>, change: &mut ReleaseChange) -> Result<(), Error> {
    if !change.action.writes() || change.failure.is_some() {
        return Ok(());
    }
    let remedy = |id: &ReleaseId| format!("To allow it for one run, pass --unprotect {}", id.name);
    let (is_protected, selected) = (
        is_protected(cx, change),
        std::sync::Arc::clone(&change.selected),
    );
    if is_protected && change.action == Action::Delete {
        change.check = Some(Check::Refused(format!(
            "it is protected, and would be deleted. {}",
            remedy(&selected.id)
        )));
        return Ok(());
    }
    for entry in change
        .diff
        .objects
        .iter_mut()
        .filter(|entry| entry.destroys_data)
    {
        let id = &entry.object.id;
        if is_protected {
            entry.check = Some(Check::Refused(format!(
                "its data would be destroyed, and the release is protected. {}",
                remedy(&selected.id)
            )));
        } else if entry.change == ObjectChange::Removed && id.kind == "Namespace" {
            let selector = format!("{PROTECT}=true,status notin (superseded,uninstalled)");
            let found =
                cx.releases
                    .search(selected.id.context.as_deref(), &selector, &[&id.name])?;
            let mut inside = found.records.iter().map(|record| &record.release);
            if let Some(other) =
                inside.find(|other| other.namespace == id.name && !is_lifted(cx, other))
            {
                entry.check = Some(Check::Refused(format!(
                    "it holds the protected release {other}. {}",
                    remedy(other)
                )));
            }
        }
    }
    Ok(())
}
