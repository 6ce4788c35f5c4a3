//! A comparison as sentences and hunks, which each format then draws in its own way.
//!
//! What is equal across objects or environments stands once.

use std::collections::{BTreeMap, BTreeSet};

use davit_deploy::review::{Comparison, Outcome, ReviewedRelease};
use davit_deploy::some_of;
use davit_exec::mask;
use davit_rollout::diff::{Check, Hunk, Line, ObjectChange, ObjectDiff};

use super::cost;
use crate::commands::explain;
use crate::commands::plan::outline::counted;

/// A new object shows this many of its lines, and a new release none if it has more in all.
const LINES_OF_AN_OBJECT: usize = 40;
const LINES_OF_A_RELEASE: usize = 120;

/// The parts of a review, in the order in which they are shown.
pub(super) struct Outline {
    pub(super) headline: String,
    /// What loses data, or will be refused.
    pub(super) dangers: Vec<String>,
    /// What could not be compared or checked.
    pub(super) unknown: Vec<String>,
    /// Headings, each with its points.
    pub(super) lists: Vec<(String, Vec<String>)>,
    pub(super) sections: Vec<Section>,
}

/// Hunks that are the same in all the objects that the title names.
pub(super) struct Section {
    pub(super) title: String,
    pub(super) hunks: Vec<Hunk>,
}

/// Keys in the order of their first use, each with the things that it was added for.
struct Grouped<K, V> {
    index: BTreeMap<K, usize>,
    groups: Vec<(K, Vec<V>)>,
}

impl<K, V> Default for Grouped<K, V> {
    fn default() -> Self {
        Self {
            index: BTreeMap::new(),
            groups: Vec::new(),
        }
    }
}

impl<K: Ord + Clone, V> Grouped<K, V> {
    fn add(&mut self, key: K, value: V) {
        let at = *self.index.entry(key).or_insert_with_key(|key| {
            self.groups.push((key.clone(), Vec::new()));
            self.groups.len() - 1
        });
        self.groups[at].1.push(value);
    }
}

/// An object of a release in an environment.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    release: String,
    object: String,
    environment: &'a str,
}

/// What has been gathered from the releases so far. A sentence has the environments in which it holds.
#[derive(Default)]
struct Findings<'a> {
    environments: &'a [String],
    dangers: Grouped<String, &'a str>,
    unknown: Grouped<String, &'a str>,
    releases: Grouped<String, &'a str>,
    objects: Grouped<String, &'a str>,
    definitions: Grouped<String, &'a str>,
    unused: Grouped<String, &'a str>,
    images: Grouped<String, Place<'a>>,
    restarts: Grouped<String, Place<'a>>,
    folded: Grouped<&'static str, Place<'a>>,
    /// By the path and the changed lines.
    hunks: Grouped<(String, Vec<String>), (Place<'a>, Hunk)>,
}

impl Outline {
    pub(super) fn of(comparison: &Comparison) -> Self {
        let mut found = Findings {
            environments: &comparison.environments,
            ..Findings::default()
        };
        comparison
            .releases
            .iter()
            .for_each(|release| found.add_release(release));
        let dangers = found.sentences(&found.dangers);
        let unknown = [
            comparison.unknown.iter().map(|text| masked(text)).collect(),
            found.sentences(&found.unknown),
        ]
        .concat();
        let in_places = |grouped: &Grouped<String, Place<'_>>| -> Vec<_> {
            grouped
                .groups
                .iter()
                .map(|(what, places)| masked(&format!("{what}{}", found.places(places))))
                .collect()
        };
        let mut lists = vec![
            (
                "Skipped as untrusted".to_owned(),
                comparison.skipped.clone(),
            ),
            ("Releases".to_owned(), found.sentences(&found.releases)),
            (
                "Values that no template reads".to_owned(),
                found.sentences(&found.unused),
            ),
        ];
        let is_free = comparison
            .costs
            .iter()
            .all(|(_, change)| change.releases.is_empty());
        let mut costs = Grouped::default();
        for (environment, change) in &comparison.costs {
            if !change.releases.is_empty() || (is_free && change.default_pool.is_none()) {
                costs.add(cost::lines(change), environment.as_str());
            }
        }
        lists.extend(
            costs.groups.into_iter().map(|(lines, environments)| {
                (format!("Cost{}", found.only_in(environments)), lines)
            }),
        );
        lists.extend([
            ("Images".to_owned(), in_places(&found.images)),
            ("Pods that restart".to_owned(), in_places(&found.restarts)),
            (
                "CustomResourceDefinitions".to_owned(),
                found.sentences(&found.definitions),
            ),
            (
                "Secrets that changed, or were encrypted anew".to_owned(),
                comparison.changed_secrets.clone(),
            ),
            (
                "Objects that come, go or move".to_owned(),
                found.sentences(&found.objects),
            ),
            ("Left out".to_owned(), found.left_out()),
        ]);
        lists.retain(|(_, points)| !points.is_empty());
        Self {
            headline: headline(
                comparison,
                dangers.len(),
                unknown.len() + comparison.skipped.len(),
            ),
            sections: found.sections(),
            dangers,
            unknown,
            lists,
        }
    }
}

fn masked(text: &str) -> String {
    mask::apply(text).into_owned()
}

fn headline(comparison: &Comparison, dangers: usize, unknown: usize) -> String {
    let ids = |wanted: fn(&Outcome) -> bool| {
        let releases = comparison
            .releases
            .iter()
            .filter(|release| wanted(&release.outcome));
        releases
            .map(|release| &release.id)
            .collect::<BTreeSet<_>>()
            .len()
    };
    let (all, changed) = (
        ids(|_| true),
        ids(|outcome| !matches!(outcome, Outcome::Unchanged | Outcome::Unknown(_))),
    );
    let mut text = match changed {
        0 if comparison.has_changes() || unknown > 0 => {
            format!("No change was found in {}", counted(all, "release"))
        }
        0 => format!("No change in {}", counted(all, "release")),
        _ => format!(
            "{changed} of {} {}",
            counted(all, "release"),
            if changed == 1 { "changes" } else { "change" }
        ),
    };
    text.extend(
        comparison
            .base
            .iter()
            .map(|commit| format!(" since {commit:.8}")),
    );
    if comparison.environments != ["default"] && !comparison.environments.is_empty() {
        text += &format!(", in {}", some_of(&comparison.environments));
    }
    let cost: f64 = comparison
        .costs
        .iter()
        .map(|(_, change)| change.total.hourly_cost_change)
        .sum();
    let total = comparison
        .costs
        .first()
        .filter(|_| cost != 0.0)
        .map(|(_, first)| davit_deploy::plan::Costs {
            hourly_cost_change: cost,
            ..first.total
        });
    let remarks = [
        (dangers > 0).then(|| counted(dangers, "danger")),
        (unknown > 0).then(|| format!("{} not known", counted(unknown, "thing"))),
        (!comparison.changed_secrets.is_empty())
            .then(|| counted(comparison.changed_secrets.len(), "changed secret")),
        total.as_ref().map(cost::signed),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    if remarks.is_empty() {
        text
    } else {
        format!("{text}: {}", remarks.join(", "))
    }
}

/// What becomes of a release, in a few words.
pub(super) fn summary(release: &ReviewedRelease) -> String {
    let action = match &release.outcome {
        Outcome::Installed => "new".to_owned(),
        Outcome::Renamed(old) => format!("new, in place of {old}"),
        Outcome::Upgraded => "upgraded".to_owned(),
        Outcome::Uninstalled => "uninstalled".to_owned(),
        Outcome::Undeclared => {
            "no longer declared, and stays in the cluster until it is pruned".to_owned()
        }
        Outcome::Unchanged => "unchanged".to_owned(),
        Outcome::Unknown(_) => "not compared".to_owned(),
    };
    let chart = match &release.charts {
        (Some(from), Some(to)) if from == to => None,
        (Some(from), Some(to)) if from.name == to.name => Some(format!(
            "chart {} {} → {}",
            to.name, from.version, to.version
        )),
        (Some(from), Some(to)) => Some(format!(
            "chart {} {} → {} {}",
            from.name, from.version, to.name, to.version
        )),
        (None, Some(to)) => Some(format!("chart {} {}", to.name, to.version)),
        (_, None) => None,
    };
    let mut counts = Grouped::default();
    release
        .objects
        .iter()
        .for_each(|object| counts.add(object.change.word(), ()));
    let counts: Vec<_> = counts
        .groups
        .iter()
        .map(|(word, all)| format!("{} {word}", all.len()))
        .collect();
    let objects = match counts.join(", ") {
        none if none.is_empty() => {
            (release.outcome == Outcome::Upgraded).then(|| "no object differs".to_owned())
        }
        counts => Some(format!("objects: {counts}")),
    };
    let parts: Vec<_> = [Some(action), chart, objects]
        .into_iter()
        .flatten()
        .collect();
    format!("{}: {}", release.id, parts.join("; "))
}

impl<'a> Findings<'a> {
    fn add_release(&mut self, release: &'a ReviewedRelease) {
        let (id, environment) = (&release.id, release.environment.as_str());
        match &release.outcome {
            Outcome::Unchanged => {}
            Outcome::Unknown(reason) => self.unknown.add(format!("{id}: {reason}"), environment),
            _ => self.releases.add(summary(release), environment),
        }
        for refusal in &release.refusals {
            self.dangers
                .add(format!("{id} is refused: {refusal}"), environment);
        }
        for unused in &release.unused {
            self.unused.add(
                format!("{id}: {}", explain::describe_unused(unused)),
                environment,
            );
        }
        let mut unchecked = Grouped::default();
        for object in &release.objects {
            self.add_consequences(release, object);
            if let Some(Check::Unchecked(reason)) = &object.check {
                unchecked.add(reason, ());
            }
        }
        for (reason, objects) in unchecked.groups {
            self.unknown.add(
                format!(
                    "{id}: {} unchecked: {reason}",
                    counted(objects.len(), "object")
                ),
                environment,
            );
        }
        if release.shows_objects() {
            self.add_lines(release);
        }
    }

    fn add_consequences(&mut self, release: &'a ReviewedRelease, object: &ObjectDiff) {
        let (id, environment, place) = (
            &release.id,
            release.environment.as_str(),
            place(release, object),
        );
        let name = &place.object;
        if object.destroys_data {
            let when = if release.outcome == Outcome::Undeclared {
                " once it is pruned"
            } else {
                ""
            };
            self.dangers
                .add(format!("{id} destroys data{when}: {name}"), environment);
        }
        // The API server's own answer, where there is one, is among the refusals.
        if !matches!(object.check, Some(Check::Accepted | Check::Refused(_))) {
            for field in object.immutable_fields() {
                self.dangers.add(
                    format!("{id} changes an immutable field: {field} of {name}"),
                    environment,
                );
            }
        }
        for version in object.dropped_versions() {
            self.dangers.add(
                format!("{id} stops serving version {version} of {name}"),
                environment,
            );
        }
        if object.restarts_pods() {
            self.restarts.add(String::new(), place.clone());
        }
        let other = object
            .other_release
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        let verb = match object.change {
            ObjectChange::Added => "is added".to_owned(),
            ObjectChange::Removed if release.outcome == Outcome::Undeclared => {
                "is removed by pruning".to_owned()
            }
            ObjectChange::Removed => "is removed".to_owned(),
            ObjectChange::Kept => "leaves the release, and is kept".to_owned(),
            ObjectChange::MovedOut => format!("moves to {other}"),
            ObjectChange::Stale => {
                "differs from crds/, and only `--crds upgrade` writes it".to_owned()
            }
            ObjectChange::Modified if object.is_in_crds_folder && object.check.is_none() => {
                "changes in crds/, which only `--crds upgrade` writes".to_owned()
            }
            ObjectChange::Modified => "changes".to_owned(),
            ObjectChange::Regenerated => return self.folded.add("generated data", place),
            ObjectChange::MovedIn => return,
        };
        if object.object.id.kind == "CustomResourceDefinition" {
            self.definitions.add(
                format!("{id}: {} {verb}", object.object.id.name),
                environment,
            );
        } else if object.change != ObjectChange::Modified
            && !(object.change == ObjectChange::Added && is_new(release))
        {
            self.objects
                .add(format!("{id}: {name} {verb}"), environment);
        }
    }

    fn add_lines(&mut self, release: &'a ReviewedRelease) {
        let style = &release.view.style;
        let shown = release
            .objects
            .iter()
            .filter(|object| !object.change.leaves() && object.change != ObjectChange::Regenerated);
        let objects = shown.map(|object| (object, "")).chain(
            release
                .drift
                .iter()
                .map(|object| (object, ", as changed in the cluster")),
        );
        let forms: Vec<_> = objects
            .map(|(object, remark)| (object, remark, object.short_form(style)))
            .collect();
        let lines: usize = forms
            .iter()
            .flat_map(|(.., form)| &form.hunks)
            .map(|hunk| hunk.lines.len())
            .sum();
        for (object, remark, form) in forms {
            let mut place = place(release, object);
            place.object += remark;
            for (from, to) in &form.images {
                self.images.add(format!("{from} → {to} in "), place.clone());
            }
            let is_added = object.change == ObjectChange::Added;
            for image in object
                .object
                .images()
                .into_iter()
                .filter(|_| is_added && !object.is_suppressed(style))
            {
                self.images.add(format!("{image}, new in "), place.clone());
            }
            let is_whole = !object.exists() || object.change.leaves();
            let is_too_long = is_whole
                && (object.object.id.kind == "CustomResourceDefinition"
                    || (is_new(release) && lines > LINES_OF_A_RELEASE));
            let routine = [
                (form.has_version_labels, "version labels"),
                (form.has_checksums, "checksum annotations"),
                (form.has_schema, "schemas"),
                (is_too_long, "lines"),
                (object.is_suppressed(style), "suppressed lines"),
            ];
            routine
                .into_iter()
                .filter(|(is_there, _)| *is_there)
                .for_each(|(_, what)| self.folded.add(what, place.clone()));
            for mut hunk in form.hunks.into_iter().filter(|_| !is_too_long) {
                if is_whole && hunk.lines.len() > LINES_OF_AN_OBJECT {
                    hunk.lines.splice(LINES_OF_AN_OBJECT.., [Line::Gap]);
                    self.folded.add("later lines", place.clone());
                }
                release.view.mask(&mut hunk.lines);
                hunk.path = masked(&hunk.path);
                let changed = hunk
                    .lines
                    .iter()
                    .filter(|line| !matches!(line, Line::Same(_)));
                self.hunks.add(
                    (
                        hunk.path.clone(),
                        changed.map(ToString::to_string).collect(),
                    ),
                    (place.clone(), hunk),
                );
            }
        }
    }

    /// Empty for what holds in every environment.
    fn only_in<'e>(&self, environments: impl IntoIterator<Item = &'e str>) -> String {
        let environments: BTreeSet<_> = environments.into_iter().collect();
        match environments.len() < self.environments.len() {
            true => format!(" (in {})", Vec::from_iter(environments).join(", ")),
            false => String::new(),
        }
    }

    fn sentences(&self, grouped: &Grouped<String, &str>) -> Vec<String> {
        let sentence = |(text, environments): &(String, Vec<&str>)| {
            masked(text) + &self.only_in(environments.iter().copied())
        };
        grouped.groups.iter().map(sentence).collect()
    }

    /// As in `shop/web: Deployment web, Job migrate (in staging)`.
    fn places<'p>(&self, places: impl IntoIterator<Item = &'p Place<'p>>) -> String {
        let mut objects = Grouped::default();
        for place in places {
            objects.add((&place.release, &place.object), place.environment);
        }
        let mut releases = Grouped::default();
        for ((release, object), environments) in objects.groups {
            releases.add((release, self.only_in(environments)), object);
        }
        let of_release = |((release, only), objects): &((&String, String), Vec<&String>)| {
            format!("{release}: {}{only}", some_of(objects))
        };
        releases
            .groups
            .iter()
            .map(of_release)
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn left_out(&self) -> Vec<String> {
        let sentence = |(what, places): &(&str, Vec<Place<'_>>)| {
            let objects: BTreeSet<_> = places
                .iter()
                .map(|place| (&place.release, &place.object))
                .collect();
            format!("the {what} of {}", counted(objects.len(), "object"))
        };
        let parts: Vec<_> = self.folded.groups.iter().map(sentence).collect();
        (!parts.is_empty())
            .then(|| format!("`--output diff` also shows {}", parts.join(", ")))
            .into_iter()
            .collect()
    }

    fn sections(&self) -> Vec<Section> {
        let mut sections = Grouped::default();
        for (_, found) in &self.hunks.groups {
            let places: BTreeSet<_> = found.iter().map(|(place, _)| place).collect();
            sections.add(places, found[0].1.clone());
        }
        let section = |(places, hunks): (BTreeSet<_>, _)| Section {
            title: masked(&self.places(places)),
            hunks,
        };
        sections.groups.into_iter().map(section).collect()
    }
}

fn is_new(release: &ReviewedRelease) -> bool {
    matches!(release.outcome, Outcome::Installed | Outcome::Renamed(_))
}

fn place<'a>(release: &'a ReviewedRelease, diff: &ObjectDiff) -> Place<'a> {
    let id = &diff.object.id;
    let namespace = if id.namespace == release.id.namespace {
        String::new()
    } else {
        format!("{}/", id.namespace)
    };
    let role = if diff.object.is_hook() { " hook" } else { "" };
    Place {
        release: release.id.to_string(),
        object: format!("{}{role} {namespace}{}", id.kind, id.name),
        environment: &release.environment,
    }
}
