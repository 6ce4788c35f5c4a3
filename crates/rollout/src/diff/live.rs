//! What was edited or deleted in the cluster since helm wrote it.
//!
//! A live object holds much that nobody wrote: defaults, status, fields of controllers. So it is
//! first cut down to the fields that the manifest sets and those that people have written.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_kube::{Client, Error};
use serde_json::{Map, Value};

use super::editors::{Edit, is_by_hand, is_whole, item_owners, owners};
use super::objects::{Diff, ObjectChange, ObjectDiff};
use super::paths::differences;
use crate::cluster_objects::{Live, LiveObjects};
use crate::manifest::{Manifest, Object, decode};
use crate::ownership::MARKS;

/// Compares the stored manifest (before) with the cluster (after). Hooks come and go, so they are
/// left out, and so is what the user may not read, with a warning.
pub async fn drift(client: &Client, stored: &Manifest) -> Result<Diff, Error> {
    let objects: Vec<_> = stored
        .objects()
        .iter()
        .filter(|object| !object.is_hook())
        .cloned()
        .collect();
    let live = LiveObjects::read(client, &objects).await?;
    let found = objects.iter().filter_map(|object| match live.get(&object.id) {
        Live::Present(live) => compare(object, live),
        Live::Absent => Some(ObjectDiff::new(ObjectChange::Removed, Arc::clone(object), None)),
        Live::Unknown => {
            tracing::warn!(
                "{} is not compared with the cluster: reading it is forbidden, or its API is unavailable",
                object.id
            );
            None
        }
    });
    Ok(Diff {
        objects: found.collect(),
    })
}

/// The `managedFields` trees of the entries that `is_wanted`.
fn managed_fields(live: &Value, is_wanted: impl Fn(&Value) -> bool) -> Vec<&Value> {
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| is_wanted(entry))
        .map(|entry| &entry["fieldsV1"])
        .collect()
}

/// The live object in the shape of `object`, or `None` if it has every field as `object` sets it.
/// `with_applied` adds the other fields that helm has set by server-side apply.
pub(super) fn as_written(object: &Object, live: &Value, with_applied: bool) -> Option<Value> {
    let written = as_stored_by_the_server(object, live);
    let applied = managed_fields(live, |entry| {
        with_applied && entry["manager"] == "helm" && entry["operation"] == "Apply"
    });
    let mut seen = project(&written, live, &applied);
    // An object may be read in another version than it is written in.
    seen["apiVersion"] = written["apiVersion"].clone();
    for pointer in ["/data", "/metadata/labels", "/metadata/annotations"] {
        compare_exactly(&mut seen, &written, live, pointer);
    }
    if seen == written {
        return None;
    }
    if object.is_secret() {
        restore_string_data(&mut seen, &object.body);
    }
    Some(seen)
}

/// In a map of strings an empty one is a value, and no request for a default. helm's own marks, which
/// no manifest holds, are no difference.
fn compare_exactly(seen: &mut Value, written: &Value, live: &Value, pointer: &str) {
    let Some(Value::Object(entries)) = seen.pointer_mut(pointer) else {
        return;
    };
    let of = |object: &Value, key: &str| object.pointer(pointer)?.get(key).cloned();
    for (key, value) in entries.iter_mut().filter(|(_, value)| **value == "") {
        *value = of(live, key).unwrap_or_else(|| "".into());
    }
    for key in MARKS {
        match of(written, key) {
            Some(value) => entries.insert(key.to_owned(), value),
            None => entries.remove(key),
        };
    }
    if entries.is_empty()
        && written.pointer(pointer).is_none()
        && let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = seen.pointer_mut(parent)
    {
        fields.remove(name);
    }
}

/// Moves back to `stringData` the keys that a Secret's manifest has there.
fn restore_string_data(seen: &mut Value, manifest: &Value) {
    for key in manifest["stringData"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
    {
        let encoded = seen
            .get_mut("data")
            .and_then(|data| data.as_object_mut()?.remove(key));
        if let Some(Value::String(encoded)) = encoded {
            seen["stringData"][key] = decode(&encoded).unwrap_or(encoded).into();
        }
    }
    if manifest.get("data").is_none()
        && let Some(fields) = seen.as_object_mut()
        && fields.get("data").is_some_and(is_unset)
    {
        fields.remove("data");
    }
}

/// The drift of one object, from what helm wrote to what the cluster has.
pub(crate) fn compare(object: &Object, live: &Value) -> Option<ObjectDiff> {
    let written = as_stored_by_the_server(object, live);
    let is_edit = |entry: &Value| entry["manager"].as_str().is_some_and(is_by_hand);
    let projected = project(&written, live, &managed_fields(live, is_edit));
    let (mut seen, mut edits) = (projected.clone(), Vec::new());
    for difference in differences(&written, &projected) {
        let (owners, pointer) = (owners(&difference, &projected, live), difference.pointer());
        let editor = owners
            .iter()
            .filter(|entry| is_edit(entry))
            .max_by_key(|entry| entry["time"].as_str());
        // A field that a controller has taken over, as an autoscaler does the replicas, is its own.
        if editor.is_none()
            && !owners.is_empty()
            && owners.iter().all(|entry| entry["manager"] != "helm")
            && let Some((value, own)) = seen.pointer_mut(&pointer).zip(written.pointer(&pointer))
        {
            *value = own.clone();
            continue;
        }
        let text = |field: &str| Some(editor?[field].as_str()?.to_owned());
        edits.push(Edit {
            path: difference.path(),
            manager: text("manager"),
            time: text("time"),
        });
    }
    (!edits.is_empty()).then(|| {
        let (before, after) = (object.with_body(written), object.with_body(seen));
        ObjectDiff {
            edits,
            ..ObjectDiff::new(
                ObjectChange::Modified,
                Arc::new(after),
                Some(Arc::new(before)),
            )
        }
    })
}

/// The object without what the API server drops or moves.
pub(super) fn as_stored_by_the_server(object: &Object, live: &Value) -> Value {
    let mut body = object.body.clone();
    let Some(fields) = body.as_object_mut() else {
        return body;
    };
    fields.remove("status");
    if object.is_secret()
        && let Some(Value::Object(plain)) = fields.remove("stringData")
    {
        let mut data = fields
            .get("data")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default();
        for (key, value) in plain {
            data.insert(
                key,
                STANDARD.encode(value.as_str().unwrap_or_default()).into(),
            );
        }
        fields.insert("data".into(), data.into());
    }
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.remove("creationTimestamp");
        if live["metadata"]["namespace"].is_null() {
            metadata.remove("namespace");
        }
    }
    body
}

/// The part of `live` that someone wrote, spelt like `written` where the two mean the same.
/// `by_hand` holds the `managedFields` trees of their editors for this place.
fn project(written: &Value, live: &Value, by_hand: &[&Value]) -> Value {
    match (written, live) {
        (Value::Object(written), Value::Object(live)) => project_map(written, live, by_hand).into(),
        (Value::Array(written), Value::Array(live)) => project_list(written, live, by_hand).into(),
        _ if is_unset(written) && by_hand.is_empty() => written.clone(),
        _ if is_zero(written) && live.is_null() => written.clone(),
        _ if quantity(written).is_some_and(|amount| is_canonical_form(amount, written, live)) => {
            written.clone()
        }
        _ => live.clone(),
    }
}

fn project_map(
    written: &Map<String, Value>,
    live: &Map<String, Value>,
    by_hand: &[&Value],
) -> Map<String, Value> {
    let owners = |key: &str| -> Vec<&Value> {
        by_hand
            .iter()
            .filter_map(|tree| tree.get(format!("f:{key}")))
            .collect()
    };
    let mut seen = Map::new();
    for (key, value) in written {
        let projected = project(value, live.get(key).unwrap_or(&Value::Null), &owners(key));
        if !projected.is_null() || value.is_null() {
            seen.insert(key.clone(), projected);
        }
    }
    for (key, value) in live {
        let owners = owners(key);
        if written.contains_key(key)
            || owners.is_empty()
            || key.starts_with("kubectl.kubernetes.io/")
        {
            continue;
        }
        let added = match value {
            Value::Object(entries) => project_map(&Map::new(), entries, &owners).into(),
            other => other.clone(),
        };
        if !is_unset(&added) {
            seen.insert(key.clone(), added);
        }
    }
    seen
}

fn project_list(written: &[Value], live: &[Value], by_hand: &[&Value]) -> Vec<Value> {
    let names: BTreeSet<&str> = written
        .iter()
        .filter_map(|item| item["name"].as_str())
        .collect();
    let by_name = names.len() == written.len();
    let mut seen = Vec::new();
    for (index, item) in live.iter().enumerate() {
        let counterpart = if by_name {
            written.iter().find(|other| other["name"] == item["name"])
        } else {
            written.get(index)
        };
        match counterpart {
            Some(counterpart) => seen.push(project(counterpart, item, &item_owners(item, by_hand))),
            None if is_added_by_hand(item, by_hand) => seen.push(item.clone()),
            None => {}
        }
    }
    seen
}

/// A person who has edited one item of a list has not added the items that a controller put beside it.
fn is_added_by_hand(item: &Value, by_hand: &[&Value]) -> bool {
    let value = format!("v:{item}");
    !item_owners(item, by_hand).is_empty()
        || by_hand
            .iter()
            .any(|tree| is_whole(tree) || tree.get(&value).is_some())
}

/// Whether the value leaves the field to a default or a controller.
fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_unset),
        _ => false,
    }
}

/// The API server leaves out most fields that are false or zero.
fn is_zero(value: &Value) -> bool {
    is_unset(value) || *value == false || value.as_f64() == Some(0.0)
}

/// The API server rewrites quantities as strings: `0.5` becomes `500m`, `1024Mi` becomes `1Gi`.
/// Two strings of bare digits are left apart, since `1.10` is not `1.1` in a ConfigMap.
fn is_canonical_form(amount: f64, written: &Value, live: &Value) -> bool {
    let is_bare = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.parse::<f64>().is_ok())
    };
    !(is_bare(written) && is_bare(live))
        && quantity(live).is_some_and(|other| (amount - other).abs() <= amount.abs() * 1e-12)
}

pub(crate) fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else {
        return value.as_f64();
    };
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = |letter: &str| {
        (1..)
            .zip(["K", "M", "G", "T", "P", "E"])
            .find(|(_, unit)| *unit == letter)
    };
    let scale = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => 1.0,
        ("m", _) => 1e-3,
        ("k", _) => 1e3,
        (_, Some(letter)) => 1024_f64.powi(power(letter)?.0),
        (letter, None) => 1000_f64.powi(power(letter)?.0),
    };
    Some(number.parse::<f64>().ok()? * scale)
}
