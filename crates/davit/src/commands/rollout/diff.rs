//! A release's diff as text. Objects are headed as helm-diff heads them, since scripts look for that.

use anstyle::{AnsiColor, Style};
use davit_deploy::apply::{Action, ReleaseChange};
use davit_rollout::decide::Reason;
use davit_rollout::diff::{self, Line, ObjectDiff};

use super::flags::Format;
use crate::ui;

/// The release's summary line, and under it its objects.
pub(super) fn text(change: &ReleaseChange, format: Format) -> String {
    let mut page = Page::default();
    let style = if change.action.writes() {
        Style::new().bold()
    } else {
        Style::new()
    };
    page.line(style, &format!("{}: {}", change.id(), headline(change)));
    if !change.shows_objects() {
        return page.0;
    }
    let objects = change
        .diff
        .objects
        .iter()
        .map(|object| (object, verb(object.change)));
    let drift = change
        .drift
        .objects
        .iter()
        .map(|object| match object.change {
            diff::ObjectChange::Removed => (object, "was deleted in the cluster"),
            _ => (object, "was edited in the cluster"),
        });
    for (object, verb) in objects.chain(drift) {
        let is_listed =
            format == Format::Simple || object.change == diff::ObjectChange::Regenerated;
        let lines = if is_listed {
            Vec::new()
        } else {
            change.lines(object)
        };
        let ending = if is_listed {
            ""
        } else if lines.is_empty() {
            " (not shown)"
        } else {
            ":"
        };
        page.line(
            AnsiColor::Yellow.on_default(),
            &format!("{} {verb}{ending}", title(object)),
        );
        for line in &lines {
            let style = match line {
                Line::Same(_) => Style::new(),
                Line::Added(_) => AnsiColor::Green.on_default(),
                Line::Removed(_) => AnsiColor::Red.on_default(),
                Line::Gap => Style::new().dimmed(),
            };
            page.line(style, &marked(line));
        }
        if !lines.is_empty() {
            page.0.push('\n');
        }
    }
    page.0
}

/// A line behind its sign.
pub(super) fn marked(line: &Line) -> String {
    match line {
        Line::Same(text) => format!("  {text}"),
        Line::Added(text) => format!("+ {text}"),
        Line::Removed(text) => format!("- {text}"),
        Line::Gap => "...".to_owned(),
    }
}

fn headline(change: &ReleaseChange) -> String {
    let action = match change.action {
        Action::Install => "install",
        Action::Upgrade(_) => "upgrade",
        Action::Delete => "delete",
        Action::Keep => "unchanged",
        Action::Absent => "not installed",
    };
    let counts = [
        (change.diff.count(diff::ObjectChange::Added), "added"),
        (change.diff.count(diff::ObjectChange::Modified), "changed"),
        (change.diff.count(diff::ObjectChange::Removed), "removed"),
        (
            change.diff.count(diff::ObjectChange::Regenerated),
            "with generated data",
        ),
        (change.drift.objects.len(), "changed in the cluster"),
    ];
    let counted = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, how)| format!("{count} {how}"));
    let details: Vec<String> = reason(change).into_iter().chain(counted).collect();
    if details.is_empty() {
        action.to_owned()
    } else {
        format!("{action} ({})", details.join(", "))
    }
}

/// Why the release is written, where its objects do not say.
pub(super) fn reason(change: &ReleaseChange) -> Option<String> {
    match (&change.action, &change.deferred) {
        (_, Some(_)) => Some("it can be rendered only once earlier changes are made".to_owned()),
        (Action::Upgrade(Reason::Objects | Reason::Requested | Reason::Drift), _) => None,
        (Action::Upgrade(reason), _) => Some(reason.to_string()),
        _ => None,
    }
}

fn title(diff: &ObjectDiff) -> String {
    let (object, id) = (&diff.object, &diff.object.id);
    let api = if id.group.is_empty() { "v1" } else { &id.group };
    let role = if object.is_hook() { " hook" } else { "" };
    format!("{}, {}, {} ({api}){role}", id.namespace, id.name, id.kind)
}

fn verb(change: diff::ObjectChange) -> &'static str {
    match change {
        diff::ObjectChange::Added => "has been added",
        diff::ObjectChange::Removed => "has been removed",
        diff::ObjectChange::Modified => "has changed",
        diff::ObjectChange::Regenerated => "differs only in generated data",
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, style: Style, text: &str) {
        self.0 += &ui::paint(
            ui::options().color_stdout,
            style,
            &ui::inert(text).replace('\n', "\\n"),
        );
        self.0.push('\n');
    }
}
