//! A review for a terminal or a log.

use anstyle::{AnsiColor, Style};
use davit_deploy::review::{Comparison, Outcome};
use davit_rollout::diff::Line;

use super::outline::{Outline, summary};
use crate::commands::rollout::diff::{title, verb};
use crate::ui::Page;

const BOLD: Style = Style::new().bold();

pub(super) fn draw(outline: &Outline, log_groups: bool) -> String {
    let mut page = Page::for_log(log_groups);
    top(outline, &mut page);
    for (heading, points) in &outline.lists {
        list(&mut page, BOLD, heading, points);
    }
    for section in &outline.sections {
        page.line(Style::new(), "");
        page.begin_group(AnsiColor::Yellow.on_default(), &section.title);
        for hunk in &section.hunks {
            page.line(
                AnsiColor::Cyan.on_default(),
                format!("@@ {}", hunk.path).trim_end(),
            );
            hunk.lines.iter().for_each(|line| page.diff_line(line));
        }
        page.end_group();
    }
    page.finish()
}

/// Every object that differs, as the diff against a cluster shows it.
pub(super) fn objects(comparison: &Comparison, outline: &Outline, has_lines: bool) -> String {
    let mut page = Page::default();
    top(outline, &mut page);
    list(&mut page, BOLD, "Skipped as untrusted", &comparison.skipped);
    list(
        &mut page,
        BOLD,
        "Secrets that changed, or were encrypted anew",
        &comparison.changed_secrets,
    );
    for release in comparison
        .releases
        .iter()
        .filter(|release| release.outcome != Outcome::Unchanged)
    {
        page.line(Style::new(), "");
        page.line(
            BOLD,
            &format!("{} (in {})", summary(release), release.environment),
        );
        for object in release.objects.iter().filter(|_| release.shows_objects()) {
            let lines: Vec<Line> = if has_lines {
                release.view.lines(object)
            } else {
                Vec::new()
            };
            let ending = if lines.is_empty() { "" } else { ":" };
            page.line(
                AnsiColor::Yellow.on_default(),
                &format!("{} {}{ending}", title(object), verb(object)),
            );
            lines.iter().for_each(|line| page.diff_line(line));
        }
    }
    page.finish()
}

fn top(outline: &Outline, page: &mut Page) {
    page.line(BOLD, &outline.headline);
    list(
        page,
        AnsiColor::Red.on_default().bold(),
        "Dangers",
        &outline.dangers,
    );
    list(
        page,
        AnsiColor::Yellow.on_default().bold(),
        "Not known",
        &outline.unknown,
    );
}

fn list(page: &mut Page, style: Style, heading: &str, points: &[String]) {
    if !points.is_empty() {
        page.line(Style::new(), "");
        page.line(style, heading);
        points
            .iter()
            .for_each(|point| page.line(Style::new(), &format!("  {point}")));
    }
}
