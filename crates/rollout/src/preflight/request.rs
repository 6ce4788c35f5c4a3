//! The request that helm sends for one object. Pure.

use davit_kube::{Patch, Resource, Write};
use serde_json::Value;

use super::patch;
use crate::ReleaseId;
use crate::diff::{Method, is_built_in};
use crate::manifest::Object;
use crate::ownership;

/// The object as it is sent. helm marks the objects of a manifest with their `owner`, but not its hooks
/// and the files of `crds/`.
pub(crate) fn body(object: &Object, resource: &Resource, owner: Option<&ReleaseId>) -> Value {
    let mut body = object.body.clone();
    write_whole_numbers_as_integers(&mut body);
    let Some(Value::Object(metadata)) = body.get_mut("metadata") else {
        return body;
    };
    if resource.is_namespaced {
        metadata.insert("namespace".to_owned(), object.id.namespace.as_str().into());
    } else {
        metadata.remove("namespace");
    }
    let Some(Value::Object(marks)) = owner.map(ownership::marks) else {
        return body;
    };
    for (name, marks) in marks {
        let map = metadata.entry(name).or_insert(Value::Null);
        match (map, marks) {
            (Value::Object(entries), Value::Object(marks)) => {
                entries
                    .values_mut()
                    .filter(|value| value.is_null())
                    .for_each(|value| *value = "".into());
                entries.extend(marks);
            }
            (map @ Value::Null, marks) => *map = marks,
            // The API server will name the mistake.
            _ => {}
        }
    }
    body
}

/// Go writes the float 1.0 as `1`, which an integer field then accepts.
fn write_whole_numbers_as_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_whole_numbers_as_integers),
        Value::Object(entries) => entries
            .values_mut()
            .for_each(write_whole_numbers_as_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number
                .as_f64()
                .and_then(|float| float.to_string().parse::<i64>().ok());
            *number = whole.map_or_else(|| number.clone(), Into::into);
        }
        _ => {}
    }
}

/// How helm writes `new` over `live`. `old` is the object in the base revision, as it was sent.
/// `None` if helm's patch cannot be foreseen.
pub(super) fn update(
    method: Method,
    object: &Object,
    (old, mut new): (Option<Value>, Value),
    live: &Value,
) -> Option<Write> {
    Some(match method {
        Method::ServerSide => Write::Patch(Patch::Apply, new),
        Method::Replace => {
            new["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            Write::Replace(new)
        }
        // The old state of an object that is adopted is the new one.
        Method::ClientSide if is_built_in(&object.id.group) => {
            let patch = patch::strategic(&object.id.kind, old.as_ref().unwrap_or(&new), &new)?;
            Write::Patch(Patch::Strategic, patch)
        }
        Method::ClientSide => Write::Patch(
            Patch::Merge,
            patch::merge(old.as_ref().unwrap_or(&new), &new),
        ),
    })
}
