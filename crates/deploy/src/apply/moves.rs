//! Finds the objects that leave one release and enter another. Pure.
//!
//! The evidence is the manifests of both releases and the marks on the live object. Nothing else is
//! remembered, so the run after a crash finds the same moves, however far they had got.

use std::collections::HashSet;
use std::sync::Arc;

use davit_rollout::diff::{Check, ObjectChange, ObjectDiff};
use davit_rollout::manifest::Object;
use davit_rollout::{ReleaseId, ownership};
use serde_json::Value;

use super::declared::{Declarations, Declarer, Query};
use super::forecast::ReleaseChange;
use super::options::CrdPolicy;

/// What the releases of a stage declare.
pub(super) fn declarations(changes: &[ReleaseChange]) -> Declarations {
    let declarer = |change: &ReleaseChange| Declarer {
        id: change.id().clone(),
        server: change.server().to_owned(),
        is_selected: true,
        may_be_written: change.action.writes(),
        wanted: (change.is_manifest_known || !change.selected.is_wanted)
            .then(|| Arc::clone(&change.manifest)),
        latest: change.stored.clone(),
        crd_files: Arc::clone(&change.crd_files),
        overwrites_crds: change.selected.crds == CrdPolicy::Upgrade
            || change.crds.count(ObjectChange::Modified) > 0,
    };
    Declarations::new(changes.iter().map(declarer).collect())
}

pub(super) fn query<'a>(change: &'a ReleaseChange, object: &'a Object) -> Query<'a> {
    let live = change.live.get(&object.id).present();
    Query {
        asker: change.id(),
        server: change.server(),
        object,
        is_namespaced: live.is_none_or(|live| !live["metadata"]["namespace"].is_null()),
    }
}

/// The release that the live object's marks name, if it is another.
pub(super) fn other_owner(change: &ReleaseChange, object: &Object) -> Option<ReleaseId> {
    ownership::owner(change.live.get(&object.id).present()?, change.id())
        .filter(|owner| owner != change.id())
}

/// The objects that exist and are new to the release, or whose hand-over has not ended.
pub(super) fn entering(change: &ReleaseChange) -> Vec<(&Arc<Object>, &Value)> {
    if !change.action.writes() || change.is_only_repaired() {
        return Vec::new();
    }
    let had: HashSet<_> = change
        .write()
        .base
        .objects()
        .iter()
        .map(|object| &object.id)
        .collect();
    let objects = change
        .manifest
        .objects()
        .iter()
        .filter(|object| !object.is_hook());
    objects
        .filter_map(|object| Some((object, change.live.get(&object.id).present()?)))
        .filter(|(object, live)| !had.contains(&object.id) || ownership::is_protected(live))
        .collect()
}

/// What becomes of an object that two releases have to do with.
enum Finding {
    /// It is handed over. This is the other release.
    Moves(ReleaseId),
    /// It would be, but this other release is not selected.
    NotSelected(ReleaseId),
}

/// Marks the objects of `change` that are handed over, and refuses those that cannot be.
pub(super) fn mark(change: &mut ReleaseChange, declarations: &Arc<Declarations>) {
    change.declarations = Arc::clone(declarations);
    let leaving = change
        .diff
        .objects
        .iter()
        .map(|entry| receiver(change, entry));
    let leaving: Vec<_> = leaving.collect();
    for (entry, finding) in change.diff.objects.iter_mut().zip(leaving) {
        match finding {
            Some(Finding::Moves(receiver)) => entry.move_to(receiver),
            Some(Finding::NotSelected(receiver)) => {
                entry.check = Some(Check::Refused(format!(
                    "it moves to release {receiver}, which is not selected, so it would be deleted. Select both releases, and it is handed over"
                )));
            }
            None => {}
        }
    }
    let entering: Vec<_> = entering(change)
        .into_iter()
        .filter_map(|(object, live)| Some((Arc::clone(object), giver(change, object, live)?)))
        .collect();
    for (object, finding) in entering {
        let entry = change.diff.adopted_mut(&object);
        match finding {
            Finding::Moves(giver) => {
                (entry.change, entry.other_release) = (ObjectChange::MovedIn, Some(giver));
            }
            Finding::NotSelected(giver) => {
                entry.check = Some(Check::Refused(format!(
                    "it comes from release {giver}, which is not selected. Select both releases, and it is handed over"
                )));
            }
        }
    }
}

fn receiver(change: &ReleaseChange, entry: &ObjectDiff) -> Option<Finding> {
    if !entry.change.leaves() || entry.object.is_hook() {
        return None;
    }
    let (query, declarations) = (query(change, &entry.object), &change.declarations);
    let wanting = declarations
        .wanting(query)
        .first()
        .map(|&(release, _)| release);
    let drops_it = |owner: &ReleaseId| {
        declarations
            .dropping(query)
            .iter()
            .any(|release| release.id.has_same_name(owner))
    };
    match (wanting, other_owner(change, &entry.object)) {
        (Some(receiver), _) if receiver.is_selected => Some(Finding::Moves(receiver.id.clone())),
        // Another release has taken it over already, and helm would delete it all the same.
        (_, Some(owner)) if !drops_it(&owner) => Some(Finding::Moves(owner)),
        (Some(receiver), _) if entry.change == ObjectChange::Removed => {
            Some(Finding::NotSelected(receiver.id.clone()))
        }
        _ => None,
    }
}

/// An object that another release owns and goes on declaring is no move, and is left to the check or to helm to refuse.
fn giver(change: &ReleaseChange, object: &Object, live: &Value) -> Option<Finding> {
    let (query, declarations) = (query(change, object), &change.declarations);
    let Some(owner) = other_owner(change, object) else {
        let dropping = declarations.dropping(query);
        return Some(Finding::Moves(dropping.first()?.id.clone()));
    };
    if declarations.wants(&owner, query) {
        return None;
    }
    match declarations.release(change.server(), &owner) {
        Some(giver) if giver.is_selected => Some(Finding::Moves(giver.id.clone())),
        _ if ownership::is_promised_to(live, change.id()) => Some(Finding::Moves(owner)),
        Some(giver) if !change.selected.upgrade.take_ownership => {
            Some(Finding::NotSelected(giver.id.clone()))
        }
        _ => None,
    }
}
