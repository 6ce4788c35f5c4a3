//! Carries out a release's part in the moves that [`moves`](super::moves) has found.
//!
//! Either release may be written first, or both at once. Each protects the object before its own helm
//! runs, and whichever ends last takes the protection away. See [`davit_rollout::ownership`].

use std::sync::Arc;

use davit_rollout::diff::{ObjectChange, ObjectDiff, Operation, holds_data};
use davit_rollout::manifest::Object;
use davit_rollout::{ReleaseId, ownership};

use super::backend::Marking;
use super::forecast::ReleaseChange;
use super::moves::query;
use super::shared::Shared;
use crate::Error;

/// Each object that moves, with the other release.
fn moves(change: &ReleaseChange) -> impl Iterator<Item = (&ObjectDiff, &ReleaseId)> {
    let objects = change.diff.objects.iter();
    objects.filter_map(|entry| Some((entry, entry.other_release.as_ref()?)))
}

/// Whether this run will not write the other release of a move, or has done so.
fn is_settled(shared: &Shared<'_>, change: &ReleaseChange, other: &ReleaseId) -> bool {
    let declarer = change.declarations.release(change.server(), other);
    declarer.is_none_or(|other| !other.may_be_written || shared.is_done(&other.id))
}

/// Sees to it that helm deletes no object that leaves for another release or for `crds/`, and adopts those that come.
pub(super) fn begin(shared: &Shared<'_>, change: &ReleaseChange) -> Result<(), Error> {
    let mark = |object: &Object, marking| shared.cx.cluster.mark(&change.selected, object, marking);
    let mut leaving = Vec::new();
    for (entry, other) in moves(change) {
        let is_entering = entry.change == ObjectChange::MovedIn;
        let receiver = if is_entering { change.id() } else { other };
        mark(&entry.object, Marking::Protect(receiver))?;
        // Until the receiver is written, the object stays the giver's.
        if is_entering || is_settled(shared, change, other) {
            mark(&entry.object, Marking::Transfer(receiver))?;
        }
        if !is_entering {
            leaving.push(entry.object.id.clone());
        }
    }
    for entry in change
        .diff
        .objects
        .iter()
        .filter(|entry| entry.needs_keep_policy)
    {
        mark(&entry.object, Marking::Keep)?;
        leaving.push(entry.object.id.clone());
    }
    for object in left_protected(change) {
        mark(object, Marking::Unprotect)?;
    }
    match change.installed() {
        Some(latest) if change.operation() == Operation::Uninstall && !leaving.is_empty() => {
            let stays = |object: &&Arc<Object>| !object.is_hook() && !leaving.contains(&object.id);
            let rest: Vec<_> = latest
                .manifest
                .objects()
                .iter()
                .filter(stays)
                .cloned()
                .collect();
            shared
                .cx
                .releases
                .set_objects(change.id(), latest.number, &rest)
        }
        _ => Ok(()),
    }
}

/// The release's own objects that a run which died has left protected, though their move is over.
fn left_protected(change: &ReleaseChange) -> Vec<&Arc<Object>> {
    let dropped = change
        .diff
        .objects
        .iter()
        .filter(|entry| entry.change.leaves() && !entry.needs_keep_policy);
    let objects = change
        .manifest
        .objects()
        .iter()
        .chain(dropped.map(|entry| &entry.object));
    let is_left = |object: &&Arc<Object>| {
        let live = change.live.get(&object.id).present();
        live.is_some_and(|live| {
            ownership::is_protected(live)
                && ownership::owner(live, change.id()).as_ref() == Some(change.id())
        }) && !moves(change).any(|(entry, _)| entry.object.id == object.id)
    };
    objects.filter(is_left).collect()
}

/// After helm has succeeded: ends the moves whose other release is done too.
pub(super) fn end(shared: &Shared<'_>, change: &ReleaseChange) {
    shared.note_done(change.id());
    for (entry, _) in moves(change).filter(|(_, other)| is_settled(shared, change, other)) {
        let wanting = change.declarations.wanting(query(change, &entry.object));
        let as_received = match (entry.change, wanting.first()) {
            (ObjectChange::MovedOut, Some((_, object))) => object,
            _ => &entry.object,
        };
        if let Err(cause) =
            shared
                .cx
                .cluster
                .mark(&change.selected, as_received, Marking::Unprotect)
        {
            tracing::warn!(
                "{} has moved, but stays protected from deletion until its release is next written: {cause}",
                entry.object.id
            );
        }
    }
}

/// An object that a failed install must not take along when `atomic` uninstalls it: one that is handed
/// over, or that holds data and was there before. An uninstall heeds no policy on the live object.
pub(super) fn at_risk_from_atomic(change: &ReleaseChange) -> Option<&Arc<Object>> {
    if change.operation() != Operation::Install || !change.selected.upgrade.atomic {
        return None;
    }
    let entering = moves(change).find(|(entry, _)| entry.change == ObjectChange::MovedIn);
    entering.map(|(entry, _)| &entry.object).or_else(|| {
        change.manifest.objects().iter().find(|object| {
            // davit creates the release's own namespace a moment before helm runs.
            let is_own_namespace =
                object.id.kind == "Namespace" && object.id.name == change.id().namespace;
            holds_data(object)
                && !is_own_namespace
                && change.live.get(&object.id).present().is_some()
        })
    })
}
