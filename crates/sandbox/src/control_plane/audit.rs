//! The API server's record of requests.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{COMPONENTS, SIMULATOR};

/// One request to the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditedRequest {
    /// The name of its user.
    pub user: String,
    /// Its `User-Agent`.
    pub user_agent: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`...
    pub verb: String,
    /// Its path and query.
    pub uri: String,
    /// The status of the response, once there is one.
    pub code: Option<u16>,
}

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": [COMPONENTS, SIMULATOR, "system:apiserver"]},
            {"level": "Metadata"},
        ],
    })
}

/// The log has a line for each stage of a request, and its last line may be half written.
pub(super) fn parse(log: &str) -> Vec<AuditedRequest> {
    let mut requests = Vec::new();
    let mut by_id = HashMap::new();
    for stage in log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
    {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let index = *by_id.entry(text(&stage["auditID"])).or_insert_with(|| {
            requests.push(AuditedRequest {
                user: text(&stage["user"]["username"]),
                user_agent: text(&stage["userAgent"]),
                verb: text(&stage["verb"]),
                uri: text(&stage["requestURI"]),
                code: None,
            });
            requests.len() - 1
        });
        let code = stage["responseStatus"]["code"].as_u64();
        requests[index].code = code.and_then(|code| code.try_into().ok());
    }
    requests
}
