//! The end of a run: every failure with its causes, then every release with its outcome and time.

use std::time::Duration;

use anstyle::Style;
use davit_deploy::apply::{Failure, Finished, Outcome, Refusal, Summary};
use tracing::level_filters::LevelFilter;

use super::progress::{cause_lines, outcome_text, time};
use crate::ui;

pub(super) fn show(summary: &Summary, elapsed: Duration) {
    for release in &summary.releases {
        if let Outcome::Failed(failure) = &release.outcome {
            tracing::error!("{}: {}", release.id, explain(failure));
        }
    }
    summary.errors.iter().for_each(|error| ui::error(error));
    if let Some(Refusal::DoesNotFit(error) | Refusal::Failed(error) | Refusal::Unexpected(error)) =
        &summary.refusal
    {
        ui::error(error);
    }
    if summary.releases.is_empty()
        || (summary.is_success() && ui::options().level < LevelFilter::INFO)
    {
        return;
    }
    ui::say(&table(&summary.releases));
    for file in &summary.unreached {
        ui::say(&ui::inert(&format!("not reached: {}", file.display())));
    }
    ui::say(&format!(
        "{} in {}",
        counts_line(&summary.releases),
        time(elapsed)
    ));
}

fn explain(failure: &Failure) -> String {
    let causes = failure.causes.iter().flat_map(cause_lines);
    let hint = failure.hint.iter().map(|hint| format!("hint: {hint}"));
    let lines: Vec<String> = failure
        .message
        .lines()
        .map(str::to_owned)
        .chain(causes)
        .chain(hint)
        .collect();
    lines.join("\n  ")
}

fn table(releases: &[Finished]) -> String {
    let color = ui::options().color_stderr;
    let mut rows = vec![["RELEASE", "  TIME", "OUTCOME"].map(str::to_owned).to_vec()];
    for release in releases {
        let (words, style) = outcome_text(&release.outcome);
        let clock = if release.elapsed.is_zero() {
            "-".to_owned()
        } else {
            time(release.elapsed)
        };
        rows.push(vec![
            ui::inert(&release.id.to_string()).into_owned(),
            format!("{clock:>6}"),
            ui::paint(color, style, &ui::inert(&words)),
        ]);
    }
    let mut lines = ui::columns(&rows);
    lines[0] = ui::paint(color, Style::new().bold(), &lines[0]);
    format!("\n{}", lines.join("\n"))
}

/// As in `2 installed, 5 unchanged`, in the order of first appearance.
fn counts_line(releases: &[Finished]) -> String {
    let mut counts: Vec<(String, usize)> = Vec::new();
    for release in releases {
        let words = match release.outcome {
            Outcome::Blocked(_) => "blocked".to_owned(),
            ref other => outcome_text(other).0,
        };
        match counts.iter_mut().find(|(known, _)| *known == words) {
            Some((_, count)) => *count += 1,
            None => counts.push((words, 1)),
        }
    }
    counts
        .iter()
        .map(|(words, count)| format!("{count} {words}"))
        .collect::<Vec<_>>()
        .join(", ")
}
