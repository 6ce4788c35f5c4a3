//! The fields in which two versions of an object differ.

use std::fmt::Write;

use serde_json::Value;

/// One step of the way to a field.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Field(&'a str),
    Index(usize),
}

/// A field that differs. A list whose length differs counts as one field.
pub(super) struct Difference<'a>(Vec<Key<'a>>);

impl Difference<'_> {
    pub(super) fn keys(&self) -> &[Key<'_>] {
        &self.0
    }

    /// As people write it, such as `spec.ports[0].name` or `metadata.labels["app.kubernetes.io/name"]`.
    pub(super) fn path(&self) -> String {
        let is_plain = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let mut path = String::new();
        for key in &self.0 {
            let _ = match *key {
                Key::Index(index) => write!(path, "[{index}]"),
                Key::Field(name) if !is_plain(name) => write!(path, "[{}]", Value::from(name)),
                Key::Field(name) if path.is_empty() => write!(path, "{name}"),
                Key::Field(name) => write!(path, ".{name}"),
            };
        }
        path
    }

    /// As a JSON pointer.
    pub(super) fn pointer(&self) -> String {
        let step = |key: &Key<'_>| match key {
            Key::Field(name) => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
            Key::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }
}

/// The innermost fields that differ, or that only one side has.
pub(super) fn differences<'a>(before: &'a Value, after: &'a Value) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    walk(Some(before), Some(after), &mut Vec::new(), &mut found);
    found
}

fn walk<'a>(
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    path: &mut Vec<Key<'a>>,
    found: &mut Vec<Difference<'a>>,
) {
    let children: Vec<_> = match (before, after) {
        _ if before == after => return,
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            let added = new.keys().filter(|name| !old.contains_key(*name));
            let pair = |name: &'a String| (Key::Field(name), old.get(name), new.get(name));
            old.keys().chain(added).map(pair).collect()
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => (0..old
            .len())
            .map(|index| (Key::Index(index), old.get(index), new.get(index)))
            .collect(),
        _ => return found.push(Difference(path.clone())),
    };
    for (key, before, after) in children {
        path.push(key);
        walk(before, after, path, found);
        path.pop();
    }
}

/// `first` with every field emptied that `second`, another render of the same inputs, has otherwise.
pub fn without_random_fields(first: &Value, second: &Value) -> Value {
    let mut stable = first.clone();
    for difference in differences(first, second) {
        let pointer = difference.pointer();
        // A field that only one render has may have a random name, so its whole map goes.
        let is_in_both = first.pointer(&pointer).is_some() && second.pointer(&pointer).is_some();
        let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        if let Some(value) = stable.pointer_mut(if is_in_both { &pointer } else { parent }) {
            *value = Value::Null;
        }
    }
    stable
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_name_the_innermost_fields() {
        let before =
            json!({"labels": {"a.b/c": "1", "gone": "x"}, "ports": [{"port": 1}], "args": [1]});
        let after = json!({"labels": {"a.b/c": "2"}, "ports": [{"port": 2}], "args": [1, 2], "new": {"a": 1}});
        let mut paths: Vec<_> = differences(&before, &after)
            .iter()
            .map(Difference::path)
            .collect();
        paths.sort();
        assert_eq!(
            paths,
            [
                "args",
                "labels.gone",
                r#"labels["a.b/c"]"#,
                "new",
                "ports[0].port"
            ]
        );
    }

    #[test]
    fn any_two_renders_leave_the_same_stable_part() {
        let render = |random: &str| json!({"fixed": 1, "token": random, "map": {random: "v"}});
        let stable = without_random_fields(&render("a"), &render("b"));
        assert_eq!(stable, without_random_fields(&render("c"), &render("d")));
        assert_eq!(stable["fixed"], 1);
    }
}
