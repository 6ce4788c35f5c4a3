//! What the live view shows: a row for each node and each release that is written.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use davit_deploy::apply::{Activity, Event, NodeState, Outcome, ReleaseId};
use davit_deploy::some_of;
use davit_rollout::causes::Cause;

use super::text::{activity_text, cause_lines, node_text, outcome_text, time};
use crate::ui;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// In the order in which rows are kept when the terminal is too short for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Failed,
    Running,
    Queued,
    Skipped,
    Done,
}

struct Row {
    label: String,
    /// What other rows call it.
    name: String,
    is_node: bool,
    phase: Phase,
    text: String,
    causes: Vec<Cause>,
    /// The rows that it waits for, while queued.
    after: Vec<usize>,
    started: Option<Instant>,
    took: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Board {
    rows: Vec<Row>,
    by_label: HashMap<String, usize>,
}

impl Board {
    pub(super) fn update(&mut self, event: Event<'_>) {
        match event {
            Event::Queued(id, after) => {
                self.release(id);
                let after = after.iter().map(|id| self.release(id)).collect();
                let row = self.release(id);
                self.rows[row].after = after;
            }
            Event::Active(id, activity) => {
                let row = self.release(id);
                let row = &mut self.rows[row];
                row.enter(Phase::Running);
                match activity {
                    Activity::Waiting(causes) if causes.is_empty() => row.causes.clear(),
                    Activity::Waiting(causes) => {
                        (row.text, row.causes) = (activity_text(activity), causes.clone())
                    }
                    _ => (row.text, row.causes) = (activity_text(activity), Vec::new()),
                }
            }
            Event::Finished(release) => {
                let Some(&row) = self.by_label.get(&release.id.to_string()) else {
                    return;
                };
                let row = &mut self.rows[row];
                (row.text, row.causes) = (outcome_text(&release.outcome).0, Vec::new());
                match &release.outcome {
                    Outcome::Failed(failure) => {
                        row.text = format!(
                            "{}: {}",
                            row.text,
                            failure.message.lines().next().unwrap_or_default()
                        );
                        row.enter(Phase::Failed);
                    }
                    outcome if outcome.is_success() => row.enter(Phase::Done),
                    _ => row.enter(Phase::Skipped),
                }
            }
            Event::Node(node) => {
                let row = self.row(format!("node {}", node.name), &node.name, true);
                self.rows[row].text = node_text(node);
                self.rows[row].enter(match node.state {
                    NodeState::Pending(_) => Phase::Running,
                    NodeState::Ready => Phase::Done,
                    NodeState::Failed(_) => Phase::Failed,
                });
            }
            Event::Revised(_) | Event::Checked(_) | Event::Undoing(_) => {}
        }
    }

    fn release(&mut self, id: &ReleaseId) -> usize {
        self.row(id.to_string(), &id.name, false)
    }

    fn row(&mut self, label: String, name: &str, is_node: bool) -> usize {
        *self.by_label.entry(label).or_insert_with_key(|label| {
            self.rows.push(Row {
                label: label.clone(),
                name: name.to_owned(),
                is_node,
                phase: Phase::Queued,
                text: String::new(),
                causes: Vec::new(),
                after: Vec::new(),
                started: None,
                took: None,
            });
            self.rows.len() - 1
        })
    }

    /// At most `height` lines, the last of which counts everything.
    pub(super) fn lines(&self, height: usize, tick: usize, color: bool) -> Vec<String> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let mut order: Vec<usize> = (0..self.rows.len()).collect();
        order.sort_by_key(|&row| {
            (
                self.rows[row].phase,
                !self.rows[row].causes.iter().any(|cause| cause.is_fault),
            )
        });
        let width = self
            .rows
            .iter()
            .map(|row| row.label.len())
            .max()
            .unwrap_or(0);
        let (mut room, mut shown) = (height.saturating_sub(1), Vec::new());
        for row in order {
            if room == 0 {
                break;
            }
            let mut lines = self.row_lines(&self.rows[row], width, tick, color);
            lines.truncate(room);
            room -= lines.len();
            shown.push((!self.rows[row].is_node, row, lines));
        }
        shown.sort_unstable();
        let footer = ui::paint(
            color,
            Style::new().dimmed(),
            &self.counts_line(self.rows.len() - shown.len()),
        );
        shown
            .into_iter()
            .flat_map(|(_, _, lines)| lines)
            .chain([footer])
            .collect()
    }

    fn row_lines(&self, row: &Row, width: usize, tick: usize, color: bool) -> Vec<String> {
        let (sign, style) = match row.phase {
            Phase::Failed => ('✗', AnsiColor::Red.on_default()),
            Phase::Running => (SPINNER[tick % SPINNER.len()], AnsiColor::Cyan.on_default()),
            Phase::Queued => ('·', Style::new().dimmed()),
            Phase::Skipped => ('-', AnsiColor::Yellow.on_default()),
            Phase::Done => ('✓', AnsiColor::Green.on_default()),
        };
        let (faults, progress): (Vec<&Cause>, Vec<&Cause>) =
            row.causes.iter().partition(|cause| cause.is_fault);
        let mut open = row
            .after
            .iter()
            .rev()
            .map(|&other| &self.rows[other])
            .filter(|other| other.phase != Phase::Done)
            .peekable();
        let text = match (row.phase, progress.first()) {
            (Phase::Queued, _) if open.peek().is_none() => "queued".to_owned(),
            (Phase::Queued, _) => format!(
                "waits for {}",
                some_of(open.map(|other| other.name.as_str()))
            ),
            (_, Some(cause)) => format!("{}: {cause}", row.text),
            (_, None) => row.text.clone(),
        };
        let clock = row
            .took
            .or(row.started.map(|started| started.elapsed()))
            .map(time)
            .unwrap_or_default();
        let paint = |style, text: &str| {
            ui::paint(
                color,
                style,
                &ui::inert(&davit_exec::mask::apply(text)).replace(['\n', '\t'], " "),
            )
        };
        let label = paint(Style::new(), &format!("{:width$}", row.label));
        let first = format!(
            "{} {label} {clock:>6}  {}",
            paint(style, &sign.to_string()),
            paint(style, &text)
        );
        let details = faults.into_iter().flat_map(cause_lines);
        std::iter::once(first)
            .chain(
                details.map(|line| format!("    {}", paint(AnsiColor::Yellow.on_default(), &line))),
            )
            .collect()
    }

    fn counts_line(&self, hidden: usize) -> String {
        let part = |is_node: bool, what: &str| {
            let rows = || self.rows.iter().filter(|row| row.is_node == is_node);
            let done = rows().filter(|row| row.phase == Phase::Done).count();
            rows()
                .next()
                .map(|_| format!("{done} of {} {what}", rows().count()))
        };
        let parts = [
            part(false, "releases done"),
            part(true, "nodes ready"),
            (hidden > 0).then(|| format!("{hidden} not shown")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Row {
    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.took = match phase {
            Phase::Running => {
                self.started.get_or_insert_with(Instant::now);
                None
            }
            _ => self.took.or(self.started.map(|started| started.elapsed())),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_terminal_keeps_what_is_running() {
        let ids: Vec<_> = (0..50)
            .map(|n| ReleaseId::new(None, "shop".into(), format!("r{n}")).unwrap())
            .collect();
        let mut board = Board::default();
        board.update(Event::Queued(&ids[0], &[&ids[49]]));
        ids[1..]
            .iter()
            .for_each(|id| board.update(Event::Queued(id, &[])));
        board.update(Event::Active(&ids[40], &Activity::Installing));
        let lines = board.lines(3, 0, false);
        assert!(
            lines[0].ends_with("waits for r49") && lines[1].contains("shop/r40"),
            "{lines:?}"
        );
        assert_eq!(lines[2..], ["0 of 50 releases done, 48 not shown"]);
    }
}
