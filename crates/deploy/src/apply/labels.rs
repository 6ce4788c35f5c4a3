//! The labels that a run puts on helm's records.

use davit_rollout::Stamp;
use davit_rollout::labels::{
    CURRENT_CRDS, DIGEST, ENTRY, ENVIRONMENT, LOOKUPS, Labels, ORDER, PROJECT, PROTECT, RUN,
    RunMark, UNDOES,
};
use davit_rollout::secret_paths::SecretPaths;
use davit_rollout::stored::{Revision, Status};

use super::context::Context;
use super::forecast::{Action, ReleaseChange};
use super::protection::says_protected;

/// The labels for a revision that the run with the id `run` makes.
pub(super) fn for_revision(change: &ReleaseChange, run: &str, number: u32) -> Labels {
    let has_succeeded =
        |base: &&Revision| matches!(base.status, Status::Deployed | Status::Superseded);
    let base = change.installed().map(Revision::base).filter(has_succeeded);
    let mark = |id: &str| {
        let from = base
            .or(change.restores.as_ref().map(|restores| &*restores.undone))
            .map(|base| base.number);
        RunMark {
            id: id.to_owned(),
            from,
            to: number,
        }
        .to_string()
    };
    let mut labels = stamps(change, number);
    labels.insert(RUN.to_owned(), mark(run));
    match &change.restores {
        Some(restores) => drop(labels.insert(UNDOES.to_owned(), mark(&restores.run))),
        None => labels.extend(marks(change)),
    }
    labels
}

/// The release's owner and protection as its entry has them.
fn marks(change: &ReleaseChange) -> Labels {
    let mut marks = change.selected.marks.clone();
    if change
        .installed()
        .is_some_and(|latest| says_protected(&latest.labels))
        && !says_protected(&marks)
    {
        tracing::warn!(
            "{} is no longer protected, since its entry lacks the label {PROTECT}",
            change.id()
        );
        marks.insert(PROTECT.to_owned(), "false".to_owned());
    }
    marks
}

/// Gives the revision that a rollback may return to the release's present owner and protection, since helm
/// takes a rollback's labels from there.
pub(super) fn prepare_for_rollback(
    cx: Context<'_>,
    change: &ReleaseChange,
) -> Result<(), crate::Error> {
    let Some(latest) = change.installed() else {
        return Ok(());
    };
    let target = change
        .restores
        .as_ref()
        .map_or(latest.base(), |restores| &restores.target);
    let mut labels = latest.labels.clone();
    labels.retain(|key, _| [PROJECT, ENVIRONMENT, ENTRY, ORDER, PROTECT].contains(&key.as_str()));
    if change.restores.is_none() {
        labels.extend(change.selected.marks.clone());
    }
    labels.retain(|key, value| target.labels.get(key) != Some(value));
    if labels.is_empty() || (change.restores.is_none() && !change.selected.upgrade.atomic) {
        return Ok(());
    }
    cx.releases
        .set_labels(&change.selected, target.number, &labels)
}

/// The stamps for the revision with this number, if it holds what `change` has rendered.
fn stamps(change: &ReleaseChange, number: u32) -> Labels {
    let inputs = change.inputs.as_ref().map(|inputs| &inputs.digest);
    let digests = [
        (DIGEST, inputs),
        (LOOKUPS, change.lookups_digest.as_ref()),
        (CURRENT_CRDS, inputs.filter(|_| change.are_crds_current)),
    ];
    let stamp = |(key, digest): (&str, Option<&Vec<u8>>)| {
        Some((key.to_owned(), Stamp::new(number, digest?).to_string()))
    };
    let had_secrets = change
        .stored
        .as_ref()
        .is_some_and(|stored| stored.secret_paths().is_some());
    let secrets = change.inputs.as_ref().and_then(|inputs| {
        inputs
            .prepared
            .secret_paths()
            .or(had_secrets.then_some(SecretPaths::NONE))
    });
    let secrets =
        secrets.map(|paths| (davit_rollout::labels::SECRETS.to_owned(), paths.to_string()));
    digests
        .into_iter()
        .filter_map(stamp)
        .chain(secrets)
        .collect()
}

/// Labels the records of the releases that are left alone, where they lack something. A release that
/// helm's dry run has confirmed then needs none next time.
pub(super) fn update_unchanged(cx: Context<'_>, changes: &[&ReleaseChange]) {
    let due: Vec<_> = changes
        .iter()
        .filter_map(|change| Some((change, missing(change)?)))
        .collect();
    cx.project.in_parallel(&due, |(change, (number, labels))| {
        if let Err(cause) = cx.releases.set_labels(&change.selected, *number, labels) {
            // A stamp only saves time.
            if labels.contains_key(PROJECT) || labels.contains_key(PROTECT) {
                tracing::warn!(
                    "{} is not marked with its project and protection: {cause}",
                    change.id()
                );
            } else {
                tracing::debug!("{} is not labelled: {cause}", change.id());
            }
        }
    });
}

fn missing(change: &ReleaseChange) -> Option<(u32, Labels)> {
    let latest = change.installed().filter(|_| {
        (change.action == Action::Keep || change.is_only_repaired()) && !change.is_dry_run()
    })?;
    let mut labels = stamps(change, latest.number);
    // What `lookup` finds may change all the time, to no effect on the objects.
    if latest.stamp_under(LOOKUPS).is_some() {
        labels.remove(LOOKUPS);
    }
    labels.extend(marks(change));
    labels.retain(|key, value| latest.labels.get(key) != Some(value));
    (!labels.is_empty()).then_some((latest.number, labels))
}
