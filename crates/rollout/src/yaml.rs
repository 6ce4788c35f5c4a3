//! Manifests as JSON values, which is how the cluster's objects arrive too.

use davit_gocompat::Data;
use davit_gocompat::yaml::{self, Dialect};
use serde_json::Value;

pub(crate) fn read(text: &str) -> Option<Value> {
    serde_json::to_value(yaml::parse(text, Dialect::Kubernetes).ok()?).ok()
}

/// Written without folding, so that one value is one line of a diff. JSON is the fallback.
pub(crate) fn write(value: &Value) -> String {
    yaml::to_string(&Data::from(value), Dialect::Helmfile)
        .unwrap_or_else(|_| format!("{value:#}\n"))
}
