//! An object's difference in the short form that a reviewer reads: hunks under their YAML paths, with
//! what every chart upgrade changes taken out.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::lines::{Line, SEARCH_TIME, Style};
use super::objects::ObjectDiff;

/// Unchanged lines around a change, unless the user asks for another number.
const CONTEXT: usize = 2;

/// Labels that hold nothing but the version of a chart or its program.
const VERSION_LABELS: [&str; 4] = [
    "app.kubernetes.io/version",
    "chart",
    "helm.sh/chart",
    "version",
];

/// Changed lines that lie together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// The innermost field that holds them all. A list's item goes by its name, if it has one.
    pub path: String,
    /// The lines, with their context.
    pub lines: Vec<Line>,
}

/// What changes in one object.
#[derive(Debug, Default)]
pub struct ShortForm {
    /// Everything that the other fields do not tell.
    pub hunks: Vec<Hunk>,
    /// The old and the new image of each container whose image changes.
    pub images: Vec<(String, String)>,
    /// Whether version labels change.
    pub has_version_labels: bool,
    /// Whether annotations change that hold a checksum of other objects.
    pub has_checksums: bool,
    /// Whether the schema of a CustomResourceDefinition changes.
    pub has_schema: bool,
}

/// One line of an object, and the way to it.
struct Row {
    text: String,
    path: Vec<String>,
}

impl ObjectDiff {
    /// The difference in short. An object that only one side has is one hunk.
    pub fn short_form(&self, style: &Style) -> ShortForm {
        let mut form = ShortForm::default();
        if !self.has_lines() || self.is_suppressed(style) {
            return form;
        }
        let (before, mut after) = self.shown_bodies(style);
        if let (Some(before), Some(after)) = (&before, &mut after) {
            form.take_out(before, after, "");
        }
        let [before, after] = [before, after].map(|body| {
            let mut rows = Vec::new();
            body.iter()
                .for_each(|body| add_rows(body, &mut Vec::new(), "", &mut rows));
            rows.retain(|row| {
                !style
                    .suppressed_lines
                    .iter()
                    .any(|pattern| pattern.is_match(&row.text))
            });
            rows
        });
        form.hunks = hunks(&before, &after, style.context.unwrap_or(CONTEXT));
        form
    }
}

impl ShortForm {
    /// Notes the routine changes under the field `parent`, and undoes them in `after`.
    fn take_out(&mut self, before: &Value, after: &mut Value, parent: &str) {
        match (before, after) {
            (Value::Object(before), Value::Object(after)) => {
                for (key, new) in after {
                    let Some(old) = before.get(key).filter(|old| *old != new) else {
                        continue;
                    };
                    match (parent, key.as_str(), old.as_str().zip(new.as_str())) {
                        ("labels", _, _) if VERSION_LABELS.contains(&key.as_str()) => {
                            self.has_version_labels = true
                        }
                        ("annotations", _, _) if key.starts_with("checksum/") => {
                            self.has_checksums = true
                        }
                        ("schema", "openAPIV3Schema", _) => self.has_schema = true,
                        ("containers" | "initContainers", "image", Some((old, new))) => {
                            self.images.push((old.to_owned(), new.to_owned()));
                        }
                        _ => {
                            self.take_out(old, new, key);
                            continue;
                        }
                    }
                    new.clone_from(old);
                }
            }
            (Value::Array(before), Value::Array(after)) => {
                for (index, new) in after.iter_mut().enumerate() {
                    let old = match name_of(new) {
                        Some(name) => before.iter().find(|old| name_of(old) == Some(name)),
                        None => before.get(index),
                    };
                    old.into_iter()
                        .for_each(|old| self.take_out(old, new, parent));
                }
            }
            _ => {}
        }
    }
}

fn name_of(item: &Value) -> Option<&str> {
    item.get("name")?.as_str()
}

/// Writes a map or a list as YAML. Each text keeps its lines, so that a change in it is a few lines.
fn add_rows(value: &Value, path: &mut Vec<String>, indent: &str, rows: &mut Vec<Row>) {
    let children: Vec<(String, String, &Value)> = match value {
        Value::Object(entries) => {
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| (*key != "name", *key));
            entries
                .into_iter()
                .map(|(key, child)| (step(key), format!("{}:", scalar(key)), child))
                .collect()
        }
        Value::Array(items) => {
            let step = |index: usize, item| {
                format!(
                    "[{}]",
                    name_of(item).map_or(index.to_string(), str::to_owned)
                )
            };
            items
                .iter()
                .enumerate()
                .map(|(index, item)| (step(index, item), "-".to_owned(), item))
                .collect()
        }
        Value::String(text) => {
            let row = |line| Row {
                text: format!("{indent}{line}"),
                path: path.clone(),
            };
            return rows.extend(text.split_terminator('\n').map(row));
        }
        _ => return,
    };
    for (step, head, child) in children {
        path.push(step);
        let is_nested = child.as_object().is_some_and(|map| !map.is_empty())
            || child.as_array().is_some_and(|items| !items.is_empty());
        let block = child.as_str().filter(|text| text.contains('\n'));
        let start = rows.len();
        let tail = match (block, child) {
            (Some(text), _) => if text.ends_with('\n') { " |" } else { " |-" }.to_owned(),
            _ if is_nested => String::new(),
            (_, Value::String(text)) => format!(" {}", scalar(text)),
            _ => format!(" {child}"),
        };
        if !(is_nested && value.is_array()) {
            rows.push(Row {
                text: format!("{indent}{head}{tail}"),
                path: path.clone(),
            });
        }
        if is_nested || block.is_some() {
            add_rows(child, path, &format!("{indent}  "), rows);
        }
        if is_nested && value.is_array() {
            rows[start]
                .text
                .replace_range(indent.len()..=indent.len(), "-");
        }
        path.pop();
    }
}

fn step(key: &str) -> String {
    let is_plain = !key.is_empty()
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain {
        format!(".{key}")
    } else {
        format!("[{}]", Value::from(key))
    }
}

/// A text, in quotes wherever it could be taken for something else.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || "/(".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(char::is_control)
        && ![": ", " #"].iter().any(|sign| text.contains(sign))
        && text.parse::<f64>().is_err()
        && !["true", "false", "null"].contains(&text);
    if is_plain {
        text.to_owned()
    } else {
        Value::from(text).to_string()
    }
}

fn hunks(before: &[Row], after: &[Row], context: usize) -> Vec<Hunk> {
    let [old, new] =
        [before, after].map(|rows| rows.iter().map(|row| row.text.as_str()).collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(SEARCH_TIME)
        .diff_slices(&old, &new);
    let hunk = |group: &Vec<similar::DiffOp>| {
        let (mut lines, mut common) = (Vec::new(), None::<&[String]>);
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let text = change.value().to_owned();
            let (line, row) = match change.tag() {
                ChangeTag::Equal => (Line::Same(text), None),
                ChangeTag::Insert => (
                    Line::Added(text),
                    change.new_index().map(|index| &after[index]),
                ),
                ChangeTag::Delete => (
                    Line::Removed(text),
                    change.old_index().map(|index| &before[index]),
                ),
            };
            lines.push(line);
            if let Some(Row { path, .. }) = row {
                let shared = common.map_or(path.len(), |common| {
                    common.iter().zip(path).take_while(|(a, b)| a == b).count()
                });
                common = Some(&path[..shared]);
            }
        }
        let path = common.unwrap_or_default().concat();
        Hunk {
            path: path.strip_prefix('.').unwrap_or(&path).to_owned(),
            lines,
        }
    };
    diff.grouped_ops(context.min(old.len()))
        .iter()
        .map(hunk)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::{Diff, Scope};
    use crate::manifest::Manifest;

    fn short_form(before: &str, after: &str) -> ShortForm {
        let [before, after] = [before, after].map(|text| Manifest::new("shop", [text]));
        Diff::between(&before, &after, Scope::default()).objects[0].short_form(&Style::default())
    }

    fn pod(version: &str, containers: &str) -> String {
        format!(
            "{{kind: Pod, metadata: {{name: a, labels: {{helm.sh/chart: c-{version}}}}}, spec: {{containers: {containers}}}}}"
        )
    }

    #[test]
    fn versions_and_images_are_taken_out_of_the_hunks() {
        let form = short_form(
            &pod("1", "[{name: a, image: 'a:1'}]"),
            &pod("2", "[{name: a, image: 'a:2'}]"),
        );
        assert_eq!((form.hunks, form.has_version_labels), (vec![], true));
        assert_eq!(form.images, [("a:1".to_owned(), "a:2".to_owned())]);
    }

    #[test]
    fn a_hunk_names_list_items_and_shows_a_change_of_type() {
        let with = |value| {
            pod(
                "1",
                &format!("[{{name: app, env: [{{name: PORT, value: {value}}}]}}]"),
            )
        };
        let form = short_form(&with("80"), &with("'80'"));
        assert_eq!(form.hunks[0].path, "spec.containers[app].env[PORT].value");
        let lines = [
            Line::Same("      env:".into()),
            Line::Same("        - name: PORT".into()),
            Line::Removed("          value: 80".into()),
            Line::Added("          value: \"80\"".into()),
        ];
        assert_eq!(form.hunks[0].lines, lines);
    }

    #[test]
    fn a_long_text_changes_by_its_lines_and_by_its_last_line_break() {
        let with = |text: &str| {
            format!("{{kind: ConfigMap, metadata: {{name: a}}, data: {{a.conf: {text:?}}}}}")
        };
        let text = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
        let form = short_form(&with(text), &with(&text.replace('5', "five")));
        assert_eq!(
            (form.hunks[0].path.as_str(), form.hunks[0].lines.len()),
            (r#"data["a.conf"]"#, 6)
        );
        assert_eq!(
            short_form(&with(text), &with(text.trim_end())).hunks.len(),
            1
        );
    }
}
