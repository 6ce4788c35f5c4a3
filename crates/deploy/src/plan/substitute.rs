//! The little language of the table of operators: `$(path)`, and list items with `each`, `when` and
//! `unless`. docs/operators.md describes it for users.

use serde_json::{Map, Value};

/// What paths are looked up in.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    /// The custom resource.
    pub(super) resource: &'a Value,
    /// What paths that start with `ref` read: the object that the resource refers to.
    pub(super) referenced: &'a Value,
    /// What paths that start with `item` read: the element of the innermost `each`.
    pub(super) item: &'a Value,
}

impl<'a> Scope<'a> {
    /// `pattern` with every reference replaced. A field or an item whose value is missing is left out.
    pub(super) fn fill(&self, pattern: &Value) -> Value {
        match pattern {
            Value::String(text) => self.fill_text(text),
            Value::Array(items) => items.iter().flat_map(|item| self.fill_item(item)).collect(),
            Value::Object(fields) => Value::Object(self.fill_fields(fields.iter())),
            other => other.clone(),
        }
    }

    fn fill_fields<'p>(
        &self,
        fields: impl Iterator<Item = (&'p String, &'p Value)>,
    ) -> Map<String, Value> {
        let filled = fields.map(|(key, field)| (key.clone(), self.fill(field)));
        filled.filter(|(_, field)| !field.is_null()).collect()
    }

    fn fill_item(&self, pattern: &Value) -> Vec<Value> {
        let Value::Object(fields) = pattern else {
            return Some(self.fill(pattern))
                .filter(|item| !item.is_null())
                .into_iter()
                .collect();
        };
        let items = match pattern["each"].as_str().map(|paths| self.first(paths)) {
            None => std::slice::from_ref(self.item),
            Some(None) => &[],
            Some(Some(Value::Array(items))) => items,
            Some(Some(item)) => std::slice::from_ref(item),
        };
        let scopes = items.iter().map(|item| Scope { item, ..*self });
        let wanted = scopes.filter(|scope| {
            pattern["when"]
                .as_str()
                .is_none_or(|tests| scope.holds(tests))
                && !pattern["unless"]
                    .as_str()
                    .is_some_and(|tests| scope.holds(tests))
        });
        let content = || {
            fields
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "each" | "when" | "unless"))
        };
        wanted
            .map(|scope| Value::Object(scope.fill_fields(content())))
            .collect()
    }

    /// A text that is one reference becomes that value, of whatever type.
    fn fill_text(&self, text: &str) -> Value {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("$(")
            && let Some((choices, after)) = after.split_once(')')
        {
            let value = self.choose(choices);
            if value.is_null() || choices.len() + "$()".len() == text.len() {
                return value;
            }
            filled += before;
            filled += &as_text(&value);
            rest = after;
        }
        Value::String(filled + rest)
    }

    /// The first of `a|b|...` that has a value. A choice that starts with a digit, or stands in
    /// single quotes, is its own value.
    fn choose(&self, choices: &str) -> Value {
        let value = |choice: &str| {
            if let Ok(number) = choice.parse::<u64>() {
                Some(number.into())
            } else if choice.starts_with(|c: char| c.is_ascii_digit() || c == '\'') {
                Some(choice.trim_matches('\'').into())
            } else {
                self.first(choice).cloned()
            }
        };
        choices
            .split('|')
            .map(str::trim)
            .find_map(value)
            .unwrap_or_default()
    }

    /// Whether one of `a|b=text|...` has a value, or that very value.
    fn holds(&self, tests: &str) -> bool {
        tests.split('|').any(|test| match test.split_once('=') {
            Some((path, wanted)) => self
                .first(path)
                .is_some_and(|value| as_text(value) == wanted.trim()),
            None => self.first(test).is_some(),
        })
    }

    fn first(&self, paths: &str) -> Option<&'a Value> {
        paths.split('|').find_map(|path| {
            let path = path.trim();
            match path.split_once('.').unwrap_or((path, "")) {
                ("item", rest) => at(self.item, rest),
                ("ref", rest) => at(self.referenced, rest),
                _ => at(self.resource, path),
            }
        })
    }
}

/// The value at a dotted path. Its last key may have dots itself, as that of a label does.
fn at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let found = match (value.get(path), path.split_once('.')) {
        _ if path.is_empty() => value,
        (Some(field), _) => field,
        (None, Some((key, rest))) => at(value.get(key)?, rest)?,
        (None, None) => return None,
    };
    Some(found).filter(|found| !found.is_null())
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Lays `upper` over `lower`. Maps merge, and lists are joined, but for items of the same `name`,
/// which merge. `resources` that state anything replace the lower ones whole, as operators have it.
pub(super) fn merge(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(others)) => {
            for (key, other) in others {
                if key == "resources"
                    && other.as_object().is_some_and(|amounts| !amounts.is_empty())
                {
                    fields.remove(&key);
                }
                merge(fields.entry(key).or_insert(Value::Null), other);
            }
        }
        (Value::Array(items), Value::Array(others)) => {
            for other in others {
                let name = &other["name"];
                match items
                    .iter_mut()
                    .find(|item| name.is_string() && item["name"] == *name)
                {
                    Some(item) => merge(item, other),
                    None => items.push(other),
                }
            }
        }
        (lower, upper) => *lower = upper,
    }
}
