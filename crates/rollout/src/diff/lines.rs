//! An object's difference as lines of YAML, with Secrets masked.

use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::generated::overwritten;
use super::objects::{ObjectChange, ObjectDiff};
use crate::manifest::Object;
use crate::yaml;

/// Past this, a diff is still right but may not be the shortest.
pub(super) const SEARCH_TIME: Duration = Duration::from_secs(2);

/// Unchanged lines around a change in a file of `crds/`, unless the user has chosen a number.
const CRD_CONTEXT: usize = 3;

/// `kubectl apply` copies the whole object, data included, into this annotation.
const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

/// How much of a Secret is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Secrets {
    /// The keys, and which values differ.
    #[default]
    Masked,
    /// Everything.
    Shown,
    /// Only that it differs.
    Suppressed,
}

/// What is shown of a difference. It has no bearing on whether there is one.
#[derive(Clone, Debug, Default)]
pub struct Style {
    /// Unchanged lines around each change; `None` shows them all.
    pub context: Option<usize>,
    /// How much of a Secret is shown.
    pub secrets: Secrets,
    /// Kinds whose lines are left out.
    pub suppressed_kinds: Vec<String>,
    /// Lines that match are left out.
    pub suppressed_lines: Vec<Regex>,
}

/// One line of a difference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// On both sides.
    Same(String),
    /// Only in the new object.
    Added(String),
    /// Only in the old object.
    Removed(String),
    /// Stands for unchanged lines that are left out.
    Gap,
}

impl ObjectDiff {
    /// The lines to show. Empty if nothing in the object changes, or the style suppresses all that does.
    pub fn lines(&self, style: &Style) -> Vec<Line> {
        if !self.has_lines() || self.is_suppressed(style) {
            return Vec::new();
        }
        let (before, after) = self.texts(style);
        let kept = |line: &&str| {
            !style
                .suppressed_lines
                .iter()
                .any(|pattern| pattern.is_match(line))
        };
        let before: Vec<&str> = before.lines().filter(kept).collect();
        let after: Vec<&str> = after.lines().filter(kept).collect();
        let context = style
            .context
            .or(self.is_in_crds_folder.then_some(CRD_CONTEXT));
        compare(
            &before,
            &after,
            context.unwrap_or(before.len()).min(before.len()),
        )
    }

    /// Whether there is more to show than what happens to the object. The files of `crds/` run to thousands
    /// of lines, so they are shown only where they change the cluster's.
    pub fn has_lines(&self) -> bool {
        match self.change {
            ObjectChange::Kept | ObjectChange::MovedOut | ObjectChange::Stale => false,
            ObjectChange::Added => !self.is_in_crds_folder,
            _ => !self.is_unaltered(),
        }
    }

    /// Whether the style shows only that the object differs, and not where.
    pub fn is_suppressed(&self, style: &Style) -> bool {
        style.suppressed_kinds.contains(&self.object.id.kind)
            || (self.is_sensitive() && style.secrets == Secrets::Suppressed)
    }

    /// A document of unknown kind may be a Secret that could not be parsed.
    fn is_sensitive(&self) -> bool {
        matches!(self.object.id.kind.as_str(), "Secret" | "")
    }

    /// The object before and after.
    fn sides(&self) -> (Option<&Object>, Option<&Object>) {
        match self.change {
            ObjectChange::Removed => (Some(&*self.object), None),
            _ => (self.previous.as_deref(), Some(&*self.object)),
        }
    }

    /// Both sides without the values of a Secret and without generated data, unless the style shows those.
    pub(super) fn shown_bodies(&self, style: &Style) -> (Option<Value>, Option<Value>) {
        let (before, after) = self.sides();
        let shown = |object: Option<&Object>, other: Option<&Object>, side: &str| {
            let mut body = object?.body.clone();
            if style.secrets == Secrets::Shown {
                return Some(body);
            }
            if self.is_sensitive() {
                mask(&mut body, other.map(|other| &other.body), side);
            }
            Some(overwritten(
                &body,
                &self.generated,
                &format!("(generated, {side})"),
            ))
        };
        (shown(before, after, "old"), shown(after, before, "new"))
    }

    /// Both sides as they were written, where nothing has to be hidden.
    fn texts(&self, style: &Style) -> (String, String) {
        let hides =
            style.secrets != Secrets::Shown && (self.is_sensitive() || !self.generated.is_empty());
        if hides || self.is_from_live {
            let (before, after) = self.shown_bodies(style);
            return [before, after]
                .map(|body| body.as_ref().map(yaml::write).unwrap_or_default())
                .into();
        }
        let (before, after) = self.sides();
        [before, after]
            .map(|object| object.map_or("", Object::shown_text).to_owned())
            .into()
    }
}

/// The line behind its sign.
impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Same(text) => write!(f, "  {text}"),
            Self::Added(text) => write!(f, "+ {text}"),
            Self::Removed(text) => write!(f, "- {text}"),
            Self::Gap => f.write_str("..."),
        }
    }
}

/// Hides every value, in a way that still shows which ones differ from the other side.
fn mask(body: &mut Value, other: Option<&Value>, side: &str) {
    let hide = |value: &mut Value, other: Option<&Value>| {
        let same = other == Some(&*value);
        *value = if same {
            "(hidden)".to_owned()
        } else {
            format!("(hidden, {side})")
        }
        .into();
    };
    if body["kind"] != "Secret" {
        return hide(body, other);
    }
    let expected = |key: &str| {
        matches!(
            key,
            "apiVersion" | "kind" | "metadata" | "type" | "immutable"
        )
    };
    // A misplaced or misspelt `data` is as secret as the real one.
    for (key, value) in body
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !expected(key))
    {
        let other = other.and_then(|other| other.get(key));
        match value {
            Value::Object(entries) => {
                for (name, value) in entries {
                    hide(value, other.and_then(|other| other.get(name)));
                }
            }
            Value::Null => {}
            _ => hide(value, other),
        }
    }
    if let Some(value) = body.pointer_mut(LAST_APPLIED) {
        hide(value, other.and_then(|other| other.pointer(LAST_APPLIED)));
    }
}

fn compare(before: &[&str], after: &[&str], context: usize) -> Vec<Line> {
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_slices(before, after);
    let mut lines = Vec::new();
    let mut shown = 0;
    for group in diff.grouped_ops(context) {
        if group.first().is_some_and(|op| op.old_range().start > shown) {
            lines.push(Line::Gap);
        }
        shown = group.last().map_or(shown, |op| op.old_range().end);
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let text = change.value().to_owned();
            lines.push(match change.tag() {
                ChangeTag::Equal => Line::Same(text),
                ChangeTag::Insert => Line::Added(text),
                ChangeTag::Delete => Line::Removed(text),
            });
        }
    }
    if !lines.is_empty() && shown < before.len() {
        lines.push(Line::Gap);
    }
    lines
}
