//! The words for activities, outcomes and times, shared by the log, the live view and the summary.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use davit_deploy::apply::{Activity, NodeProgress, NodeState, Outcome};
use davit_rollout::causes::Cause;

pub(super) fn activity_text(activity: &Activity) -> String {
    match activity {
        Activity::Locked(holder) => format!("waits for its Lease, held by {holder}"),
        Activity::Hooks(event) => format!("running {event} hooks"),
        Activity::Crds => "applying its CRDs".to_owned(),
        Activity::Installing => "installing".to_owned(),
        Activity::Upgrading => "upgrading".to_owned(),
        Activity::RollingBack => "rolling back".to_owned(),
        Activity::Repairing => "undoing changes by hand".to_owned(),
        Activity::Deleting => "deleting".to_owned(),
        Activity::Waiting(causes) if causes.iter().any(Cause::is_of_hook) => {
            "waiting for a hook".to_owned()
        }
        Activity::Waiting(_) => "waiting for pods".to_owned(),
        Activity::Retrying(error) => format!(
            "trying again after: {}",
            error.lines().next().unwrap_or_default()
        ),
    }
}

/// The outcome in words, with its colour.
pub(in crate::commands::rollout) fn outcome_text(outcome: &Outcome) -> (String, Style) {
    let (green, yellow) = (
        AnsiColor::Green.on_default(),
        AnsiColor::Yellow.on_default(),
    );
    let (words, style) = match outcome {
        Outcome::Installed => ("installed", green),
        Outcome::Upgraded => ("upgraded", green),
        Outcome::Deleted => ("deleted", green),
        Outcome::RolledBack => ("rolled back", yellow),
        Outcome::Repaired => ("repaired", green),
        Outcome::Failed(failure) if failure.is_rolled_back => {
            ("rolled back", AnsiColor::Red.on_default())
        }
        Outcome::DryRun => ("dry run", green),
        Outcome::Unchanged => ("unchanged", Style::new().dimmed()),
        Outcome::Absent => ("not installed", Style::new().dimmed()),
        Outcome::Failed(_) => ("failed", AnsiColor::Red.on_default().bold()),
        Outcome::Interrupted => ("interrupted", yellow),
        Outcome::NotStarted => ("not started", yellow),
        Outcome::Blocked(blocker) => return (format!("blocked by {blocker}"), yellow),
    };
    (words.to_owned(), style)
}

/// The cause, and under it the end of the container's log.
pub(in crate::commands::rollout) fn cause_lines(cause: &Cause) -> Vec<String> {
    let log = cause.log.iter().map(|line| format!("  | {line}"));
    std::iter::once(cause.to_string()).chain(log).collect()
}

pub(super) fn node_text(node: &NodeProgress) -> String {
    let state = match &node.state {
        NodeState::Pending(words) => words.clone(),
        NodeState::Ready => "ready".to_owned(),
        NodeState::Failed(reason) => format!("failed: {reason}"),
    };
    let facts: Vec<&str> = [&*node.instance_type, &*node.zone]
        .into_iter()
        .filter(|fact| !fact.is_empty())
        .collect();
    if facts.is_empty() {
        state
    } else {
        format!("{state} ({})", facts.join(", "))
    }
}

pub(in crate::commands::rollout) fn time(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..60 => format!("{:.1}s", elapsed.as_secs_f64()),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}
