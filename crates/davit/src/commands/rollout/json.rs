//! The diff, and what came of it, as one JSON document. Fields are only ever added.

use std::path::PathBuf;

use davit_deploy::apply::{Action, Finished, Outcome, ReleaseChange, ReleaseId};
use davit_rollout::diff::{self, Diff};
use serde_json::{Value, json};

use super::diff::{marked, reason};

#[derive(Default)]
pub(super) struct Document {
    releases: Vec<(ReleaseId, Value)>,
}

impl Document {
    pub(super) fn add(&mut self, change: &ReleaseChange) {
        self.releases.push((change.id().clone(), release(change)));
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
        format!(
            "{:#}\n",
            json!({"schemaVersion": 1, "changed": changed, "releases": releases, "unseenFiles": unseen, "errors": errors})
        )
    }
}

fn release(change: &ReleaseChange) -> Value {
    let id = change.id();
    json!({
        "name": id.name,
        "namespace": id.namespace,
        "kubeContext": id.context,
        "revision": change.stored.as_ref().map(|stored| stored.number),
        "action": match change.action {
            Action::Install => "install",
            Action::Upgrade(_) => "upgrade",
            Action::Delete => "delete",
            Action::Keep | Action::Absent => "none",
        },
        "reason": reason(change),
        "objects": objects(change, &change.diff),
        "drift": objects(change, &change.drift),
    })
}

fn objects(change: &ReleaseChange, diff: &Diff) -> Vec<Value> {
    let object = |entry: &diff::ObjectDiff| {
        let id = &entry.object.id;
        let lines = if change.shows_objects() {
            change.lines(entry)
        } else {
            Vec::new()
        };
        json!({
            "group": id.group,
            "kind": id.kind,
            "namespace": id.namespace,
            "name": id.name,
            "source": entry.object.source,
            "hook": entry.object.is_hook(),
            "change": match entry.change {
                diff::ObjectChange::Added => "added",
                diff::ObjectChange::Removed => "removed",
                diff::ObjectChange::Modified => "modified",
                diff::ObjectChange::Regenerated => "generated",
            },
            "lines": lines.iter().map(marked).collect::<Vec<_>>(),
        })
    };
    diff.objects.iter().map(object).collect()
}

fn outcome(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Installed => "installed",
        Outcome::Upgraded => "upgraded",
        Outcome::Deleted => "deleted",
        Outcome::DryRun => "dryRun",
        Outcome::Unchanged => "unchanged",
        Outcome::Absent => "notInstalled",
        Outcome::Failed(_) => "failed",
        Outcome::Interrupted => "interrupted",
        Outcome::Blocked(_) => "blocked",
        Outcome::NotStarted => "notStarted",
    }
}
