//! The diff, and what came of it, as one JSON document. Fields are only ever added.

use std::path::PathBuf;

use davit_deploy::apply::{
    self, Action, Fingerprint, Finished, Forecast, Outcome, ReleaseChange, ReleaseId,
};
use davit_rollout::diff::{Check, Edit, ObjectDiff};
use davit_rollout::stored::ChartVersion;
use serde_json::{Value, json};

use super::diff::reason;

#[derive(Default)]
pub(super) struct Document {
    releases: Vec<(ReleaseId, Value)>,
    /// Those of the forecast, so that the digest is the one that `diff` gave.
    fingerprints: Vec<Fingerprint>,
    orphans: Vec<Value>,
}

impl Document {
    pub(super) fn add(&mut self, forecast: &Forecast) {
        for change in &forecast.changes {
            self.releases.push((change.id().clone(), release(change)));
            self.fingerprints.extend(change.fingerprint);
        }
        let orphan = |id: &ReleaseId| json!({"name": id.name, "namespace": id.namespace, "kubeContext": id.context});
        self.orphans.extend(forecast.orphans.iter().map(orphan));
    }

    /// Replaces the latest forecast of a release.
    pub(super) fn revise(&mut self, change: &ReleaseChange) {
        if let Some((_, entry)) = self.releases.iter_mut().rfind(|(id, _)| id == change.id()) {
            *entry = release(change);
        }
    }

    /// `outcomes` are in the order in which the releases were added.
    pub(super) fn conclude(&mut self, outcomes: &[Finished]) {
        for ((_, entry), finished) in self.releases.iter_mut().zip(outcomes) {
            entry["outcome"] = outcome(&finished.outcome).into();
            entry["seconds"] = (finished.elapsed.as_millis() as f64 / 1000.0).into();
            match &finished.outcome {
                Outcome::Blocked(blocker) => entry["blockedBy"] = blocker.as_str().into(),
                Outcome::Failed(failure) => {
                    entry["error"] = davit_exec::mask::apply(&failure.message).into();
                    entry["rolledBack"] = failure.is_rolled_back.into();
                    entry["causes"] = failure.causes.iter().map(ToString::to_string).collect();
                }
                _ => {}
            }
        }
    }

    pub(super) fn finish<'a>(
        &self,
        unseen: &[PathBuf],
        errors: impl IntoIterator<Item = &'a davit_deploy::Error>,
    ) -> String {
        let errors: Vec<_> = errors
            .into_iter()
            .flat_map(|error| crate::ui::json_errors(error))
            .collect();
        let releases: Vec<&Value> = self.releases.iter().map(|(_, entry)| entry).collect();
        let changed = releases.iter().any(|entry| entry["action"] != "none");
        let unseen: Vec<_> = unseen.iter().map(|path| path.to_string_lossy()).collect();
        let digest = apply::digest(self.fingerprints.iter().copied());
        format!(
            "{:#}\n",
            json!({"schemaVersion": 1, "changed": changed, "digest": digest, "releases": releases, "orphans": self.orphans, "unseenFiles": unseen, "errors": errors})
        )
    }
}

fn release(change: &ReleaseChange) -> Value {
    let (id, (from, to)) = (change.id(), change.charts());
    let mut release = json!({
            "name": id.name,
            "namespace": id.namespace,
            "kubeContext": id.context,
            "environment": change.environment(),
            "chart": chart(from.as_ref(), to.as_ref()),
            "revision": change.stored.as_ref().map(|stored| stored.number),
            "action": match change.action {
                Action::Install => "install",
                Action::Upgrade(_) => "upgrade",
                Action::Delete => "delete",
                Action::Keep | Action::Absent => "none",
            },
            "reason": reason(change),
            "objects": objects(change, change.objects()),
            "drift": objects(change, &change.drift.objects),
    });
    add_check(&mut release, change.check.as_ref());
    release
}

fn objects<'a>(
    change: &ReleaseChange,
    entries: impl IntoIterator<Item = &'a ObjectDiff>,
) -> Vec<Value> {
    let view = change.shows_objects().then(|| change.view());
    entries
        .into_iter()
        .map(|entry| object(entry, view))
        .collect()
}

pub(in crate::commands) fn chart(from: Option<&ChartVersion>, to: Option<&ChartVersion>) -> Value {
    json!({
        "name": to.or(from).map(|chart| &chart.name),
        "from": from.map(|chart| &chart.version),
        "to": to.map(|chart| &chart.version),
    })
}

/// Without a `view`, nothing of the object's content is shown.
pub(in crate::commands) fn object(entry: &ObjectDiff, view: Option<&apply::View>) -> Value {
    let (id, lines) = (
        &entry.object.id,
        view.map(|view| view.lines(entry)).unwrap_or_default(),
    );
    let mut object = json!({
        "group": id.group,
        "kind": id.kind,
        "namespace": id.namespace,
        "name": id.name,
        "source": entry.object.source,
        "hook": entry.object.is_hook(),
        "change": entry.change.word(),
        "destroysData": entry.destroys_data,
        "paths": view.map(|view| view.paths(entry)).unwrap_or_default(),
        "lines": lines.iter().map(ToString::to_string).collect::<Vec<_>>(),
    });
    if let Some(other) = &entry.other_release {
        let key = if entry.change.leaves() {
            "movedTo"
        } else {
            "movedFrom"
        };
        object[key] = json!({"name": other.name, "namespace": other.namespace});
    }
    if !entry.edits.is_empty() {
        let edit =
            |edit: &Edit| json!({"path": edit.path, "manager": edit.manager, "time": edit.time});
        object["edits"] = view
            .map(|view| view.edits(entry))
            .unwrap_or_default()
            .iter()
            .map(edit)
            .collect();
    }
    add_check(&mut object, entry.check.as_ref());
    object
}

fn add_check(entry: &mut Value, check: Option<&Check>) {
    let (word, reason) = match check {
        None => return,
        Some(Check::Accepted) => ("accepted", None),
        Some(Check::Refused(reason)) => ("refused", Some(reason)),
        Some(Check::Unchecked(reason)) => ("unchecked", Some(reason)),
    };
    (entry["check"], entry["checkReason"]) = (word.into(), json!(reason));
}

fn outcome(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Installed => "installed",
        Outcome::Upgraded => "upgraded",
        Outcome::Deleted => "deleted",
        Outcome::RolledBack => "rolledBack",
        Outcome::Repaired => "repaired",
        Outcome::DryRun => "dryRun",
        Outcome::Unchanged => "unchanged",
        Outcome::Absent => "notInstalled",
        Outcome::Failed(_) => "failed",
        Outcome::Interrupted => "interrupted",
        Outcome::Blocked(_) => "blocked",
        Outcome::NotStarted => "notStarted",
    }
}
