use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, FieldError};

/// Reads a manifest as a typed object, with the path of the field in any error. As for the API
/// server, a `null` is an absent field.
pub fn decode<T: DeserializeOwned>(mut manifest: Value) -> Result<T, Error> {
    drop_nulls(&mut manifest);
    davit_json::from_value(&manifest)
        .map_err(|error| FieldError::new(error.path, error.problem).of(describe(&manifest)))
}

fn describe(manifest: &Value) -> String {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
    let kind = text("/kind").unwrap_or("object");
    match (text("/metadata/namespace"), text("/metadata/name")) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => kind.to_owned(),
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
