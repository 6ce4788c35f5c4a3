//! helm 3's `--recreate-pods`, which helm 4 no longer has.

use davit_kube::path::segment;
use davit_kube::{Client, Error, unless_not_found};
use serde_json::{Value, json};

use crate::manifest::Manifest;

/// Deletes the pods of the manifest's long-running workloads, so that their controllers replace them.
pub async fn recreate_pods(client: &Client, manifest: &Manifest) -> Result<(), Error> {
    let workloads = manifest
        .objects()
        .iter()
        .filter(|object| object.id.group == "apps" && !object.is_hook());
    for workload in workloads {
        let Some(selector) = selector(&workload.body["spec"]["selector"]) else {
            continue;
        };
        let pods = format!(
            "/api/v1/namespaces/{}/pods",
            segment(&workload.id.namespace)
        );
        let add_name = |names: &mut Vec<String>, pod: Value| {
            names.extend(pod["metadata"]["name"].as_str().map(segment));
        };
        for name in client
            .list_into(&pods, &[("labelSelector", &selector)], add_name)
            .await?
        {
            unless_not_found(client.delete(&format!("{pods}/{name}"), &json!({})).await)?;
        }
    }
    Ok(())
}

/// A label selector as a query. `None` if it is malformed or would match every pod.
fn selector(spec: &Value) -> Option<String> {
    let mut terms = Vec::new();
    for (key, value) in spec["matchLabels"].as_object().into_iter().flatten() {
        terms.push(format!("{key}={}", value.as_str()?));
    }
    for term in spec["matchExpressions"].as_array().into_iter().flatten() {
        let key = term["key"].as_str()?;
        let values: Vec<&str> = term["values"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        terms.push(match term["operator"].as_str()? {
            "In" => format!("{key} in ({})", values.join(",")),
            "NotIn" => format!("{key} notin ({})", values.join(",")),
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            _ => return None,
        });
    }
    (!terms.is_empty()).then(|| terms.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_selector_selects_nothing() {
        assert_eq!(selector(&json!({"matchLabels": {}})), None);
        let spec = json!({
            "matchLabels": {"app": "web"},
            "matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["a", "b"]}],
        });
        assert_eq!(selector(&spec).unwrap(), "app=web,tier notin (a,b)");
    }
}
