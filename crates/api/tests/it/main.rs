//! The crate's public behaviour.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod claims;
mod pods;
mod pools;

use serde_json::Value;

/// Lays `over` on `base`, object by object.
fn merged(mut base: Value, over: Value) -> Value {
    match over {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = merged(base[&key].take(), value);
            }
            base
        }
        over => over,
    }
}
