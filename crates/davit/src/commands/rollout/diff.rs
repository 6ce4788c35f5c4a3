//! A release's diff as text. Objects are headed as helm-diff heads them, since scripts look for that.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use davit_deploy::apply::{Action, Forecast, ReleaseChange};
use davit_deploy::some_of;
use davit_rollout::decide::Reason;
use davit_rollout::diff::{Check, ObjectChange, ObjectDiff};

use super::flags::Format;
use crate::ui::Page;

/// The release's summary line, and under it its objects.
pub(super) fn text(change: &ReleaseChange, format: Format) -> String {
    let mut page = Page::default();
    let style = if change.action.writes() {
        Style::new().bold()
    } else {
        Style::new()
    };
    page.line(style, &format!("{}: {}", change.id(), headline(change)));
    add_refusal(&mut page, change.check.as_ref(), "");
    if !change.shows_objects() {
        for object in change.objects() {
            add_refusal(
                &mut page,
                object.check.as_ref(),
                &format!("{} ", title(object)),
            );
        }
        return page.finish();
    }
    for (reason, count) in unchecked(change) {
        let subject = if count > 0 {
            format!("{count} ")
        } else {
            String::new()
        };
        page.line(
            AnsiColor::Cyan.on_default(),
            &format!("? {subject}unchecked: {reason}"),
        );
    }
    let objects = change.objects().map(|object| (object, verb(object)));
    let drift = change
        .drift
        .objects
        .iter()
        .map(|object| match object.change {
            ObjectChange::Removed => (object, "was deleted in the cluster".to_owned()),
            _ => (object, "was edited in the cluster".to_owned()),
        });
    for (object, verb) in objects.chain(drift) {
        add_object(&mut page, change, (object, &verb), format);
    }
    page.finish()
}

fn add_object(
    page: &mut Page,
    change: &ReleaseChange,
    (object, verb): (&ObjectDiff, &str),
    format: Format,
) {
    let is_listed = format == Format::Simple
        || !object.has_lines()
        || object.change == ObjectChange::Regenerated;
    let lines = if is_listed {
        Vec::new()
    } else {
        change.view().lines(object)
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
    if object.destroys_data {
        page.line(AnsiColor::Red.on_default().bold(), "! this destroys data");
    }
    add_refusal(page, object.check.as_ref(), "");
    if object.change == ObjectChange::Stale && object.exists() && format != Format::Simple {
        page.line(
            Style::new(),
            &format!("  it differs in {}", some_of(change.view().paths(object))),
        );
    }
    for edit in change
        .view()
        .edits(object)
        .iter()
        .filter(|_| format != Format::Simple)
    {
        let time = edit
            .time
            .as_ref()
            .map(|time| format!(" at {time}"))
            .unwrap_or_default();
        let who = edit
            .manager
            .as_ref()
            .map(|manager| format!("by {manager}{time}"));
        page.line(
            Style::new().dimmed(),
            &format!(
                "# {}: {}",
                edit.path,
                who.as_deref().unwrap_or("no editor is recorded")
            ),
        );
    }
    for line in &lines {
        page.diff_line(line);
    }
    if !lines.is_empty() {
        page.line(Style::new(), "");
    }
}

/// A line for each orphan that is not being deleted.
pub(super) fn orphans(forecast: &Forecast) -> String {
    let is_pruned = forecast.changes.iter().any(ReleaseChange::is_undeclared);
    let orphans = forecast.orphans.iter().filter(|_| !is_pruned);
    orphans
        .map(|id| format!("{id}: orphan (the files no longer declare it; --prune deletes it)\n"))
        .collect()
}

/// Each reason for which something could not be checked, with the number of objects that it concerns.
fn unchecked(change: &ReleaseChange) -> BTreeMap<&str, usize> {
    let mut reasons = BTreeMap::new();
    let checks = change.objects().map(|object| (&object.check, 1));
    for (check, count) in checks.chain([(&change.check, 0)]) {
        if let Some(Check::Unchecked(reason)) = check {
            *reasons.entry(reason.as_str()).or_default() += count;
        }
    }
    reasons
}

fn headline(change: &ReleaseChange) -> String {
    let action = match change.action {
        Action::Install => "install",
        Action::Upgrade(Reason::Rollback(_)) => "rollback",
        Action::Upgrade(_) if change.is_only_repaired() => "repair",
        Action::Upgrade(_) => "upgrade",
        Action::Delete => "delete",
        Action::Keep => "unchanged",
        Action::Absent => "not installed",
    };
    let count = |how| {
        change
            .objects()
            .filter(|object| object.change == how)
            .count()
    };
    let counts = [
        (count(ObjectChange::Added), "added"),
        (count(ObjectChange::Modified), "changed"),
        (count(ObjectChange::Removed), "removed"),
        (count(ObjectChange::Kept), "kept"),
        (count(ObjectChange::MovedIn), "moved in"),
        (count(ObjectChange::MovedOut), "moved out"),
        (count(ObjectChange::Regenerated), "with generated data"),
        (count(ObjectChange::Stale), "stale in crds/"),
        (change.drift.objects.len(), "changed in the cluster"),
        (change.refusals().len(), "refused"),
        (unchecked(change).values().sum(), "unchecked"),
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
        _ if change.failure.is_some() => Some("its cluster cannot be read".to_owned()),
        _ if change.is_undeclared() && change.action == Action::Delete => {
            Some("no file asks for it".to_owned())
        }
        (_, Some(_)) => Some("it can be rendered only once earlier changes are made".to_owned()),
        (Action::Upgrade(Reason::Objects | Reason::Requested | Reason::Drift), _) => None,
        (Action::Upgrade(reason), _) => Some(reason.to_string()),
        _ => None,
    }
}

pub(in crate::commands) fn title(diff: &ObjectDiff) -> String {
    let (object, id) = (&diff.object, &diff.object.id);
    let api = if id.group.is_empty() { "v1" } else { &id.group };
    let role = if object.is_hook() { " hook" } else { "" };
    format!("{}, {}, {} ({api}){role}", id.namespace, id.name, id.kind)
}

pub(in crate::commands) fn verb(object: &ObjectDiff) -> String {
    let other = object
        .other_release
        .as_ref()
        .map(ToString::to_string)
        .unwrap_or_default();
    match object.change {
        ObjectChange::Added => "has been added".to_owned(),
        ObjectChange::Removed => "has been removed".to_owned(),
        ObjectChange::Kept => "leaves the release, and is kept in the cluster".to_owned(),
        ObjectChange::MovedIn => format!("moves here from release {other}"),
        ObjectChange::MovedOut => format!("moves to release {other}"),
        ObjectChange::Stale if object.exists() => {
            "differs from crds/, and only `--crds upgrade` writes it".to_owned()
        }
        ObjectChange::Stale => {
            "is in crds/ and not in the cluster, and only `--crds upgrade` writes it".to_owned()
        }
        ObjectChange::Modified
            if object.destroys_data && (object.object.is_hook() || object.is_unaltered()) =>
        {
            "is deleted and created again".to_owned()
        }
        ObjectChange::Modified if object.is_unaltered() => "exists, and is adopted".to_owned(),
        ObjectChange::Modified => "has changed".to_owned(),
        ObjectChange::Regenerated => "differs only in generated data".to_owned(),
    }
}

/// Says why an object or a release is refused, if it is.
fn add_refusal(page: &mut Page, check: Option<&Check>, subject: &str) {
    if let Some(Check::Refused(reason)) = check {
        page.line(
            AnsiColor::Red.on_default().bold(),
            &format!("! {subject}refused: {reason}"),
        );
    }
}
