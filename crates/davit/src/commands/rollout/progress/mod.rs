//! Progress in words: as lines of a log here, and on a terminal as a [`Live`] view.

mod board;
mod live;
mod text;

use davit_deploy::apply::{Activity, Event, Outcome};
use davit_deploy::some_of;

pub(super) use self::live::Live;
use self::text::{activity_text, node_text};
pub(super) use self::text::{cause_lines, outcome_text, time};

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
        Event::Active(id, activity) => tracing::info!("{id}: {}", activity_text(activity)),
        Event::Finished(release) => match &release.outcome {
            Outcome::Unchanged | Outcome::Absent | Outcome::NotStarted => {}
            outcome @ Outcome::Blocked(_) => {
                tracing::info!("{}: {}", release.id, outcome_text(outcome).0)
            }
            outcome => tracing::info!(
                "{}: {} after {}",
                release.id,
                outcome_text(outcome).0,
                time(release.elapsed)
            ),
        },
        Event::Node(node) => tracing::info!("node {}: {}", node.name, node_text(node)),
        Event::Queued(..) | Event::Revised(_) | Event::Checked(_) | Event::Undoing(_) => {}
    }
}
