//! A chart's `crds/` folder against the cluster. Pure.
//!
//! helm writes these files only in an install. There helm 3 skips an object that exists, and a
//! server-side install of helm 4 overwrites it, even with an older one.

use std::sync::Arc;

use serde_json::Value;

use super::live::as_written;
use super::objects::{Check, Diff, ObjectChange, ObjectDiff};
use crate::cluster_objects::{Live, LiveObjects};
use crate::manifest::{Manifest, Object};

const BUNDLE: &str = "/spec/conversion/webhook/clientConfig/caBundle";

/// What a write does with the objects of `crds/`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handling {
    /// Whether helm creates those that are missing.
    pub helm_creates: bool,
    /// Whether helm overwrites those that exist.
    pub helm_overwrites: bool,
    /// Whether davit applies the CustomResourceDefinitions among them.
    pub davit_applies: bool,
}

/// The objects of `files` that the cluster lacks or has otherwise.
pub fn compare(files: &Manifest, live: &LiveObjects, handling: Handling) -> Diff {
    let entry = |object: &Arc<Object>| {
        let is_applied = handling.davit_applies && object.is_crd();
        let (mut entry, is_written) = match live.get(&object.id) {
            Live::Unknown if !handling.helm_creates && !is_applied => return None,
            Live::Absent | Live::Unknown => (
                ObjectDiff::new(ObjectChange::Added, Arc::clone(object), None),
                handling.helm_creates,
            ),
            Live::Present(live) => {
                let seen = Arc::new(object.with_body(if_different(object, live)?));
                let mut entry = ObjectDiff::from_live(Arc::clone(object), seen);
                entry.check = obstacle(object, live)
                    .filter(|_| is_applied)
                    .map(Check::Refused);
                (entry, handling.helm_overwrites)
            }
        };
        if !is_written && !is_applied {
            entry.change = ObjectChange::Stale;
        }
        entry.is_in_crds_folder = true;
        Some(entry)
    };
    // Subcharts may bring the same file.
    let first = files
        .objects()
        .iter()
        .filter(|object| object.id.occurrence == 0);
    Diff {
        objects: first.filter_map(entry).collect(),
    }
}

/// Whether two definitions of one name would give the cluster the same API.
pub fn agree(one: &Object, other: &Object) -> bool {
    let parts = ["group", "scope", "versions"];
    parts
        .iter()
        .all(|part| is_same(&one.body["spec"][part], &other.body["spec"][part]))
}

/// Puts the cluster's CA bundle in place of a chart's placeholder, since an injector has set it.
pub(crate) fn keep_injected_bundle(body: &mut Value, live: &Value) {
    if let Some(injected) = live.pointer(BUNDLE)
        && body
            .pointer(BUNDLE)
            .and_then(Value::as_str)
            .is_none_or(|own| own.len() <= "Cg==".len())
        && let Some(Value::Object(config)) =
            body.pointer_mut("/spec/conversion/webhook/clientConfig")
    {
        config.insert("caBundle".to_owned(), injected.clone());
    }
}

/// The live object in the shape of the file's, if the two differ.
fn if_different(object: &Object, live: &Value) -> Option<Value> {
    if !object.is_crd() {
        return as_written(object, live, false);
    }
    // The versions are one value, so a field that only the cluster has in them is a difference too.
    let mut rest = object.body.clone();
    let versions = rest
        .get_mut("spec")?
        .as_object_mut()?
        .remove("versions")
        .unwrap_or_default();
    keep_injected_bundle(&mut rest, live);
    let seen = as_written(&object.with_body(rest.clone()), live, false);
    let live_versions = &live["spec"]["versions"];
    let has_same_versions = is_same(&versions, live_versions);
    if has_same_versions && seen.is_none() {
        return None;
    }
    let mut seen = seen.unwrap_or(rest);
    seen["spec"]["versions"] = if has_same_versions {
        versions
    } else {
        live_versions.clone()
    };
    Some(seen)
}

/// Equality, but for the empty fields that the API server drops.
fn is_same(one: &Value, other: &Value) -> bool {
    let is_dropped = |name: &str, value: &Value| match value {
        Value::Null => true,
        _ if matches!(name, "default" | "additionalProperties") => false,
        Value::Object(fields) => name == "properties" && fields.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => *value == false || *value == "" || (name == "priority" && *value == 0),
    };
    match (one, other) {
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.iter().all(|(name, value)| {
                theirs
                    .get(name)
                    .map_or_else(|| is_dropped(name, value), |twin| is_same(value, twin))
            }) && theirs
                .iter()
                .all(|(name, value)| ours.contains_key(name) || is_dropped(name, value))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs)
                    .all(|(ours, theirs)| is_same(ours, theirs))
        }
        (Value::Number(ours), Value::Number(theirs)) => ours.as_f64() == theirs.as_f64(),
        _ => one == other,
    }
}

/// Why the definition must not replace the live one.
fn obstacle(object: &Object, live: &Value) -> Option<String> {
    let spec = &object.body["spec"];
    if spec["scope"] != live["spec"]["scope"] {
        return Some(format!(
            "spec.scope: it changes from {} to {}. That takes deleting the definition with all its objects, which davit never does",
            live["spec"]["scope"], spec["scope"]
        ));
    }
    let is_kept = |name: &&Value| {
        spec["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|version| version["name"] == **name)
    };
    let dropped = live["status"]["storedVersions"]
        .as_array()?
        .iter()
        .find(|name| !is_kept(name))?;
    Some(format!(
        "spec.versions: it drops the stored version {dropped}. Migrate the objects, and then take that version out of status.storedVersions"
    ))
}
