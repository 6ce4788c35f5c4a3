//! A live object with the changes by hand undone, and all else as it is. Pure.

use serde_json::{Map, Value};

use super::editors::counterpart;
use super::objects::ObjectDiff;

impl ObjectDiff {
    /// For an entry of the [drift](super::live::drift): `live` as it would be without that drift.
    pub(crate) fn restored(&self, live: &Value) -> Value {
        let mut restored = live.clone();
        if let Some(written) = &self.previous {
            restore(&mut restored, &self.object.body, &written.body);
        }
        restored
    }
}

/// `seen` is the part of `live` that helm or a person has written, and `written` is what it should be.
fn restore(live: &mut Value, seen: &Value, written: &Value) {
    match (live, seen, written) {
        _ if seen == written => {}
        (Value::Object(live), Value::Object(seen), Value::Object(written)) => {
            restore_map(live, seen, written)
        }
        (Value::Array(live), Value::Array(seen), Value::Array(written)) => {
            *live = restored_list(live, seen, written)
        }
        (live, ..) => *live = written.clone(),
    }
}

fn restore_map(
    live: &mut Map<String, Value>,
    seen: &Map<String, Value>,
    written: &Map<String, Value>,
) {
    for (name, added) in seen.iter().filter(|(name, _)| !written.contains_key(*name)) {
        // A map that a person has added to may hold a controller's keys too.
        if let (Some(Value::Object(entries)), Value::Object(added)) = (live.get_mut(name), added) {
            restore_map(entries, added, &Map::new());
            if !entries.is_empty() {
                continue;
            }
        }
        live.remove(name);
    }
    for (name, value) in written {
        let seen = seen.get(name).unwrap_or(&Value::Null);
        if seen != value {
            restore(live.entry(name).or_insert(Value::Null), seen, value);
        }
    }
}

fn restored_list(live: &[Value], seen: &[Value], written: &[Value]) -> Vec<Value> {
    let is_named = written
        .iter()
        .chain(seen)
        .all(|item| item["name"].is_string());
    if !is_named && seen.len() != written.len() {
        return written.to_vec();
    }
    let own = written.iter().enumerate().map(|(index, item)| {
        match counterpart(written, index, live).zip(counterpart(written, index, seen)) {
            Some((in_live, in_seen)) => {
                let mut restored = live[in_live].clone();
                restore(&mut restored, &seen[in_seen], item);
                restored
            }
            None => item.clone(),
        }
    });
    let known: Vec<_> = (0..seen.len())
        .filter_map(|index| counterpart(seen, index, live))
        .collect();
    let of_controllers = live
        .iter()
        .enumerate()
        .filter(|(index, _)| !known.contains(index));
    own.chain(of_controllers.map(|(_, item)| item.clone()))
        .collect()
}
