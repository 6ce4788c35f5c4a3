//! Pairs the releases of two sides, and finds what differs. Pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_rollout::ReleaseId;
use davit_rollout::cluster_objects::LiveObjects;
use davit_rollout::diff::{Diff, Method, ObjectChange, ObjectDiff, Operation, Write, is_built_in};
use davit_rollout::manifest::Manifest;

use super::comparison::{Outcome, ReviewedRelease};
use super::side::{Declared, Environment, Rendered};
use crate::apply::View;

/// A release, as the base and as the working tree declare it. One of the two is there.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) before: Option<&'a Declared>,
    pub(super) after: Option<&'a Declared>,
}

impl<'a> Pair<'a> {
    /// The working tree's releases, and then those that only the base has.
    pub(super) fn all(base: &'a Environment, today: &'a Environment) -> Vec<(&'a Declared, Self)> {
        let mut old: BTreeMap<_, _> = base
            .selected
            .iter()
            .map(|release| (&release.id, release))
            .collect();
        let mut pairs = Vec::new();
        for after in &today.selected {
            pairs.push((
                after,
                Self {
                    before: old.remove(&after.id),
                    after: Some(after),
                },
            ));
        }
        // One that a selector or a condition now leaves out stays in the cluster as it is.
        let gone = base
            .selected
            .iter()
            .filter(|before| old.contains_key(&before.id) && !today.others.contains(&before.id));
        pairs.extend(gone.map(|before| {
            (
                before,
                Self {
                    before: Some(before),
                    after: None,
                },
            )
        }));
        pairs
    }

    /// Both sides' renders. `None` for a side on which the release is not installed.
    pub(super) fn rendered(self) -> Result<[Option<&'a Rendered>; 2], String> {
        let of = |side: Option<&'a Declared>, name: &str| {
            let rendered = side
                .and_then(|declared| declared.rendered.as_ref())
                .map(Result::as_ref);
            rendered
                .transpose()
                .map_err(|cause| format!("it does not render {name}: {cause}"))
        };
        let after = of(self.after, "in the working tree")?;
        Ok([of(self.before, "at the base")?, after])
    }

    pub(super) fn review(self, id: &ReleaseId, environment: &str, view: View) -> ReviewedRelease {
        let mut review = ReviewedRelease {
            environment: environment.to_owned(),
            id: id.clone(),
            outcome: Outcome::Unchanged,
            charts: (None, None),
            objects: Vec::new(),
            drift: Vec::new(),
            refusals: Vec::new(),
            unused: Vec::new(),
            view,
        };
        let [before, after] = match self.rendered() {
            Ok(both) => both,
            Err(reason) => {
                return ReviewedRelease {
                    outcome: Outcome::Unknown(reason),
                    ..review
                };
            }
        };
        review.charts = (
            before.map(|side| side.chart.clone()),
            after.map(|side| side.chart.clone()),
        );
        if before
            .zip(after)
            .is_some_and(|(before, after)| Arc::ptr_eq(&before.render, &after.render))
        {
            return review;
        }
        let (operation, outcome) = match (before, after) {
            (None, None) => return review,
            (None, Some(_)) => (Operation::Install, Outcome::Installed),
            (Some(_), Some(_)) => (Operation::Upgrade, Outcome::Upgraded),
            (Some(_), None) if self.after.is_some() => (Operation::Uninstall, Outcome::Uninstalled),
            (Some(_), None) => (Operation::Uninstall, Outcome::Undeclared),
        };
        let nothing = Manifest::default();
        let [base, new] =
            [before, after].map(|side| side.map_or(&nothing, |side| &side.render.manifest));
        let write = Write {
            release: id,
            operation,
            method: Method::default(),
            base,
            other: &nothing,
            new,
        };
        review.objects = Diff::between(base, new, review.view.scope)
            .into_effects(&write, &LiveObjects::default())
            .objects;
        if let Some(after) = after {
            let crds = Diff::between(
                before.map_or(&nothing, |side| &side.render.crds),
                &after.render.crds,
                review.view.scope,
            );
            // Nothing in `crds/` is ever deleted.
            let written = crds
                .objects
                .into_iter()
                .filter(|entry| !entry.change.leaves());
            review.objects.extend(written.map(|mut entry| {
                entry.is_in_crds_folder = true;
                entry
            }));
        }
        let has_same_inputs = before
            .zip(after)
            .is_some_and(|(before, after)| before.digest == after.digest);
        if !(has_same_inputs && review.objects.is_empty()) {
            review.outcome = outcome;
        }
        review
    }
}

/// Marks the objects that leave one release for another, and the releases that were renamed.
pub(super) fn find_moves(releases: &mut [ReviewedRelease]) {
    // The objects of a kind that has no namespace carry their release's, so that is left out for them.
    let identity = |release: &ReviewedRelease, entry: &ObjectDiff| {
        let id = &entry.object.id;
        let namespace = if is_built_in(&id.group) && CLUSTER_WIDE.contains(&id.kind.as_str()) {
            ""
        } else {
            &id.namespace
        };
        (
            release.id.context.clone(),
            namespace.to_owned(),
            id.group.clone(),
            id.kind.clone(),
            id.name.clone(),
        )
    };
    let places = |wanted: fn(ObjectChange) -> bool| {
        let mut found = BTreeMap::new();
        for (index, release) in releases.iter().enumerate() {
            let entries = release.objects.iter().enumerate();
            let chosen = entries.filter(|(_, entry)| {
                wanted(entry.change) && !entry.object.is_hook() && !entry.is_in_crds_folder
            });
            found.extend(chosen.map(|(at, entry)| (identity(release, entry), (index, at))));
        }
        found
    };
    let (leaving, arriving) = (
        places(ObjectChange::leaves),
        places(|change| change == ObjectChange::Added),
    );
    for (identity, (from, old)) in leaving {
        if let Some(&(to, new)) = arriving.get(&identity).filter(|(to, _)| *to != from) {
            let (giver, receiver) = (releases[from].id.clone(), releases[to].id.clone());
            let previous = Arc::clone(&releases[from].objects[old].object);
            releases[from].objects[old].move_to(receiver);
            releases[to].objects[new].move_from(giver, previous);
        }
    }
    let chart = |release: &ReviewedRelease| {
        release
            .charts
            .0
            .as_ref()
            .or(release.charts.1.as_ref())
            .map(|chart| chart.name.clone())
    };
    for new in 0..releases.len() {
        let of_chart = |wanted: &[Outcome]| -> Vec<_> {
            let same = |other: &&ReviewedRelease| {
                wanted.contains(&other.outcome) && chart(other) == chart(&releases[new])
            };
            releases
                .iter()
                .filter(same)
                .map(|other| other.id.clone())
                .collect()
        };
        if releases[new].outcome == Outcome::Installed
            && let ([_], [old]) = (
                &of_chart(&[Outcome::Installed])[..],
                &of_chart(&[Outcome::Uninstalled, Outcome::Undeclared])[..],
            )
        {
            releases[new].outcome = Outcome::Renamed(old.clone());
        }
    }
}

/// The kinds without a namespace that charts commonly hold.
const CLUSTER_WIDE: [&str; 11] = [
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];
