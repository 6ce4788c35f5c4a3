//! A comparison of two commits as one JSON document, in the shape of a cluster's diff. Fields are only ever added.

use davit_deploy::review::{Comparison, Outcome, ReviewedRelease};
use davit_rollout::diff::ObjectDiff;
use serde_json::{Value, json};

use crate::commands::explain;
use crate::commands::rollout::json::{chart, object};
use crate::ui;

pub(super) fn document(comparison: &Comparison) -> String {
    let costs = comparison.costs.iter().map(|(environment, change)| {
        let mut entry = json!(change);
        entry["environment"] = json!(environment);
        entry
    });
    let changes = comparison
        .costs
        .iter()
        .map(|(_, change)| change.total.hourly_cost_change);
    let document = json!({
        "schemaVersion": 1,
        "base": comparison.base,
        "changed": comparison.has_changes(),
        "environments": comparison.environments,
        "releases": comparison.releases.iter().map(release).collect::<Vec<_>>(),
        "changedSecrets": comparison.changed_secrets,
        "hourlyCostChange": changes.fold(0.0, |sum, change| sum + change),
        "costs": costs.collect::<Vec<_>>(),
        "unknown": comparison.unknown,
        "skipped": comparison.skipped,
        "errors": comparison.failure.iter().flat_map(|failure| ui::json_errors(failure)).collect::<Vec<_>>(),
    });
    format!("{document:#}\n")
}

fn release(release: &ReviewedRelease) -> Value {
    let (action, reason) = match &release.outcome {
        Outcome::Installed | Outcome::Renamed(_) => ("install", None),
        Outcome::Upgraded => ("upgrade", None),
        Outcome::Uninstalled => ("delete", None),
        Outcome::Undeclared => (
            "delete",
            Some("the files no longer declare it, and only pruning deletes it"),
        ),
        Outcome::Unchanged => ("none", None),
        Outcome::Unknown(reason) => ("unknown", Some(reason.as_str())),
    };
    let entry = |diff: &ObjectDiff| {
        let mut entry = object(diff, release.shows_objects().then_some(&release.view));
        (entry["restartsPods"], entry["immutableFields"]) =
            (json!(diff.restarts_pods()), json!(diff.immutable_fields()));
        entry
    };
    let mut entry = json!({
        "name": release.id.name,
        "namespace": release.id.namespace,
        "kubeContext": release.id.context,
        "environment": release.environment,
        "chart": chart(release.charts.0.as_ref(), release.charts.1.as_ref()),
        "action": action,
        "reason": reason,
        "objects": release.objects.iter().map(entry).collect::<Vec<_>>(),
        "unused": release.unused.iter().map(explain::unused_as_json).collect::<Vec<_>>(),
    });
    if let Outcome::Renamed(old) = &release.outcome {
        entry["renamedFrom"] = json!({"name": old.name, "namespace": old.namespace});
    }
    entry
}
