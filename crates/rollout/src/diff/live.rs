//! What was edited or deleted in the cluster since helm wrote it.
//!
//! A live object holds much that nobody wrote: defaults, status, fields of controllers. So it is
//! first cut down to the fields that the manifest sets and those that `kubectl` has written.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use davit_kube::{Client, Error};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value};

use super::objects::{Diff, ObjectChange, ObjectDiff};
use crate::manifest::{Manifest, Object};

const PARALLEL_READS: usize = 8;

/// Compares the stored manifest (before) with the cluster (after). Hooks come and go, so they are
/// left out, and so is what the user may not read, with a warning.
pub async fn drift(client: &Client, stored: &Manifest) -> Result<Diff, Error> {
    let objects: Vec<_> = stored
        .objects()
        .iter()
        .filter(|object| !object.is_hook())
        .collect();
    let served = &client.discovery().await?;
    let reads = objects.into_iter().map(|object| async move {
        let (id, api_version) = (
            &object.id,
            object.text_at("/apiVersion").unwrap_or_default(),
        );
        let live = match served.resource(api_version, &id.kind) {
            Some(resource) => {
                client
                    .find::<Value>(&resource.object(&id.namespace, &id.name))
                    .await
            }
            None if served.unavailable.contains(api_version) => {
                tracing::warn!(
                    "{id} is not compared with the cluster: {api_version} is unavailable"
                );
                return Ok(None);
            }
            None => Ok(None),
        };
        match live {
            Ok(Some(live)) => Ok(compare(object, &live)),
            Ok(None) => Ok(Some(ObjectDiff::new(
                ObjectChange::Removed,
                Arc::clone(object),
                None,
            ))),
            Err(error) if error.is_forbidden() => {
                tracing::warn!("{} is not compared with the cluster: {error}", object.id);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    });
    let found: Vec<_> = stream::iter(reads)
        .buffered(PARALLEL_READS)
        .try_collect()
        .await?;
    Ok(Diff {
        objects: found.into_iter().flatten().collect(),
    })
}

pub(super) fn compare(object: &Object, live: &Value) -> Option<ObjectDiff> {
    let written = as_stored_by_the_server(object, live);
    let managers = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let by_hand: Vec<&Value> = managers
        .filter(|entry| {
            entry["manager"]
                .as_str()
                .is_some_and(|name| name.starts_with("kubectl"))
        })
        .map(|entry| &entry["fieldsV1"])
        .collect();
    let seen = project(&written, live, &by_hand);
    (seen != written).then(|| {
        let (before, after) = (object.with_body(written), object.with_body(seen));
        ObjectDiff::new(
            ObjectChange::Modified,
            Arc::new(after),
            Some(Arc::new(before)),
        )
    })
}

/// The object without what the API server drops or moves.
fn as_stored_by_the_server(object: &Object, live: &Value) -> Value {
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
    if live["metadata"]["namespace"].is_null()
        && let Some(Value::Object(metadata)) = fields.get_mut("metadata")
    {
        metadata.remove("namespace");
    }
    body
}

/// The part of `live` that someone wrote, spelt like `written` where the two mean the same.
/// `by_hand` holds the `managedFields` trees of `kubectl` for this place.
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
            None if !by_hand.is_empty() => seen.push(item.clone()),
            None => {}
        }
    }
    seen
}

/// The trees for one item of a list. They are filed under `k:` and the item's key fields as JSON.
fn item_owners<'a>(item: &Value, by_hand: &[&'a Value]) -> Vec<&'a Value> {
    let names_item = |key: &str| {
        let fields = key
            .strip_prefix("k:")
            .and_then(|json| serde_json::from_str::<Map<_, _>>(json).ok());
        fields.is_some_and(|fields| fields.iter().all(|(name, value)| item[name] == *value))
    };
    let entries = by_hand.iter().filter_map(|tree| tree.as_object()).flatten();
    entries
        .filter(|(key, _)| names_item(key))
        .map(|(_, tree)| tree)
        .collect()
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

fn quantity(value: &Value) -> Option<f64> {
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
