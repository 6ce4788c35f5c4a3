//! What becomes of the files in a chart's `crds/` folders.

use std::sync::Arc;

use davit_rollout::decide::Reason;
use davit_rollout::diff::crds::{self, Handling};
use davit_rollout::diff::{Check, Method, ObjectChange, Operation};
use davit_rollout::manifest::Object;
use davit_rollout::{labels, ownership};

use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use super::options::CrdPolicy;
use crate::Error;

/// Compares the release's `crds/` with the cluster.
///
/// An unchanged release whose record says that the cluster had them all costs no request, unless they are
/// to be upgraded.
pub(super) fn forecast(cx: Context<'_>, change: &mut ReleaseChange) -> Result<(), Error> {
    let selected = Arc::clone(&change.selected);
    if change.crd_files.is_empty() || selected.skips_crds() || cx.options.manifests_only {
        return Ok(());
    }
    let davit_applies = selected.crds == CrdPolicy::Upgrade;
    let stamp = change
        .installed()
        .and_then(|latest| latest.stamp_under(labels::CURRENT_CRDS));
    let were_current = stamp
        .zip(change.inputs.as_ref())
        .is_some_and(|(stamp, inputs)| stamp.vouches_for(&inputs.digest));
    if were_current && change.action == Action::Keep && !davit_applies && !selected.view.live {
        change.are_crds_current = true;
        return Ok(());
    }
    let helm_creates = change.operation() == Operation::Install;
    let handling = Handling {
        helm_creates,
        helm_overwrites: helm_creates && cx.releases.method(&selected, None) == Method::ServerSide,
        davit_applies,
    };
    let files = change.crd_files.objects();
    let live = cx.cluster.live_objects(&selected, files)?;
    change.crds = crds::compare(&change.crd_files, &live, handling);
    let stale = change.crds.count(ObjectChange::Stale);
    change.are_crds_current =
        stale == 0 && files.iter().all(|object| live.get(&object.id).is_known());
    if (change.action == Action::Keep || change.is_only_repaired())
        && stale < change.crds.objects.len()
    {
        change.action = Action::Upgrade(Reason::Crds);
    }
    change.live.extend(live);
    Ok(())
}

/// Keeps the definitions that leave the manifest for a `crds/` folder, as they do when a chart is first
/// patched, and refuses to upgrade one that another release has otherwise.
pub(super) fn reconcile_with_other_releases(change: &mut ReleaseChange) {
    let (declarations, server) = (Arc::clone(&change.declarations), change.server().to_owned());
    for entry in &mut change.diff.objects {
        let is_deleted = entry.change == ObjectChange::Removed
            && entry.object.is_crd()
            && !entry.object.is_hook();
        if is_deleted
            && declarations
                .with_crd_file(&server, &entry.object)
                .next()
                .is_some()
        {
            entry.keep();
        }
    }
    if change.selected.crds != CrdPolicy::Upgrade {
        return;
    }
    let id = change.id().clone();
    for entry in change
        .crds
        .objects
        .iter_mut()
        .filter(|entry| entry.change != ObjectChange::Stale)
    {
        let live = change.live.get(&entry.object.id).present();
        let owner = live
            .and_then(|live| ownership::owner(live, &id))
            .filter(|owner| *owner != id);
        let gives_it_up = |owner: &_| {
            let wanted = declarations
                .release(&server, owner)
                .and_then(|owner| owner.wanted.as_ref());
            let is_it =
                |other: &Arc<Object>| other.is_crd() && other.id.name == entry.object.id.name;
            wanted.is_some_and(|wanted| !wanted.objects().iter().any(is_it))
        };
        let mut others = declarations.with_crd_file(&server, &entry.object);
        let other = others
            .find(|(other, theirs)| other.overwrites_crds && !crds::agree(&entry.object, theirs));
        if let Some(other) = other
            .map(|(other, _)| other.id.clone())
            .or(owner.filter(|owner| !gives_it_up(owner)))
        {
            entry.check = Some(Check::Refused(format!(
                "spec: release {other} has another version of it. Make the charts agree, or label all but one of the releases `davit.dev/crds: create`"
            )));
        }
    }
}

/// The definitions that davit applies before helm runs.
pub(super) fn to_apply(change: &ReleaseChange) -> Vec<Arc<Object>> {
    let entries = change
        .crds
        .objects
        .iter()
        .filter(|_| change.selected.crds == CrdPolicy::Upgrade);
    entries
        .filter(|entry| entry.object.is_crd())
        .map(|entry| Arc::clone(&entry.object))
        .collect()
}
