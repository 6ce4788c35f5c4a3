//! Progress in words: as lines of a log here, and on a terminal as a [`Live`] view.

mod board;
mod live;

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use davit_deploy::apply::{Activity, Event, NodeProgress, NodeState, Outcome};
use davit_deploy::some_of;
use davit_rollout::causes::Cause;

pub(super) use self::live::Live;

/// One line for each thing that happens. A release with nothing to do is left to the summary.
pub(super) fn log(event: Event<'_>) {
    match event {
        Event::Queued(id, after) if !after.is_empty() => {
            tracing::info!(
                "{id}: waits for {}",
                some_of(after.iter().rev().map(|id| id.name.as_str()))
            );
        }
        Event::Active(id, Activity::Waiting(causes)) => {
            for cause in causes {
                tracing::info!("{id}: waits for {}", cause_lines(cause).join("\n  "));
            }
        }
        Event::Active(id, activity) => tracing::info!("{id}: {}", doing(activity)),
        Event::Finished(release) => match &release.outcome {
            Outcome::Unchanged | Outcome::Absent | Outcome::NotStarted => {}
            outcome @ Outcome::Blocked(_) => {
                tracing::info!("{}: {}", release.id, ending(outcome).0)
            }
            outcome => tracing::info!(
                "{}: {} after {}",
                release.id,
                ending(outcome).0,
                time(release.elapsed)
            ),
        },
        Event::Node(node) => tracing::info!("node {}: {}", node.name, node_text(node)),
        Event::Queued(..) | Event::Revised(_) => {}
    }
}

fn doing(activity: &Activity) -> String {
    match activity {
        Activity::Locked(holder) => format!("waits for its Lease, held by {holder}"),
        Activity::Hooks(event) => format!("running {event} hooks"),
        Activity::Installing => "installing".to_owned(),
        Activity::Upgrading => "upgrading".to_owned(),
        Activity::Deleting => "deleting".to_owned(),
        Activity::Waiting(_) => "waiting".to_owned(),
        Activity::Retrying(error) => format!(
            "trying again after: {}",
            error.lines().next().unwrap_or_default()
        ),
    }
}

/// The outcome in words, with its colour.
pub(super) fn ending(outcome: &Outcome) -> (String, Style) {
    let (green, yellow) = (
        AnsiColor::Green.on_default(),
        AnsiColor::Yellow.on_default(),
    );
    let (words, style) = match outcome {
        Outcome::Installed => ("installed", green),
        Outcome::Upgraded => ("upgraded", green),
        Outcome::Deleted => ("deleted", green),
        Outcome::Rehearsed => ("dry run", green),
        Outcome::Unchanged => ("unchanged", Style::new().dimmed()),
        Outcome::Absent => ("not installed", Style::new().dimmed()),
        Outcome::Failed(_) => ("failed", AnsiColor::Red.on_default().bold()),
        Outcome::Interrupted => ("interrupted", yellow),
        Outcome::NotStarted => ("not started", yellow),
        Outcome::Blocked(blocker) => return (format!("blocked by {blocker}"), yellow),
    };
    (words.to_owned(), style)
}

/// The cause, and under it the container's last words.
pub(super) fn cause_lines(cause: &Cause) -> Vec<String> {
    let log = cause.log.iter().map(|line| format!("  | {line}"));
    std::iter::once(cause.to_string()).chain(log).collect()
}

fn node_text(node: &NodeProgress) -> String {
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

pub(super) fn time(elapsed: Duration) -> String {
    match elapsed.as_secs() {
        0..60 => format!("{:.1}s", elapsed.as_secs_f64()),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}
