//! helm 3's `--recreate-pods`, which helm 4 no longer has.

use std::time::Duration;

use davit_exec::Stop;
use davit_kube::path::segment;
use davit_kube::{Client, Error, unless_not_found};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::manifest::Manifest;

const POLL_EVERY: Duration = Duration::from_millis(500);

/// The pods of one workload that were deleted.
pub struct Restarted {
    /// As in `Deployment shop/web`.
    workload: String,
    pods_path: String,
    selector: String,
    /// Of the pods that were running, and so must be replaced.
    uids: Vec<Value>,
}

/// Deletes the pods of the manifest's long-running workloads, so that their controllers replace them.
pub async fn recreate_pods(client: &Client, manifest: &Manifest) -> Result<Vec<Restarted>, Error> {
    let workloads = manifest
        .objects()
        .iter()
        .filter(|object| object.id.group == "apps" && !object.is_hook());
    let mut restarted = Vec::new();
    for workload in workloads {
        let Some(selector) = selector(&workload.body["spec"]["selector"]) else {
            continue;
        };
        let pods_path = format!(
            "/api/v1/namespaces/{}/pods",
            segment(&workload.id.namespace)
        );
        let pods: Vec<Value> = client
            .list(&pods_path, &[("labelSelector", &selector)])
            .await?;
        for name in pods
            .iter()
            .filter_map(|pod| pod["metadata"]["name"].as_str())
        {
            let path = format!("{pods_path}/{}", segment(name));
            unless_not_found(client.delete(&path, &json!({})).await)?;
        }
        let replaced = pods
            .iter()
            .filter(|pod| is_replaced(pod, &workload.id.kind));
        restarted.push(Restarted {
            workload: workload.id.to_string(),
            uids: replaced.map(|pod| pod["metadata"]["uid"].clone()).collect(),
            pods_path,
            selector,
        });
    }
    Ok(restarted)
}

/// Waits until each workload has as many new pods ready as it lost. Returns the first that has not,
/// once `timeout` is over or `stop` is triggered.
pub async fn wait_for_new_pods<'a>(
    client: &Client,
    restarted: &'a [Restarted],
    timeout: Duration,
    stop: &Stop,
) -> Result<Option<&'a str>, Error> {
    let started = Instant::now();
    for workload in restarted {
        loop {
            let query = [("labelSelector", workload.selector.as_str())];
            let pods: Vec<Value> = client.list(&workload.pods_path, &query).await?;
            let is_new = |pod: &&Value| !workload.uids.contains(&pod["metadata"]["uid"]);
            if pods
                .iter()
                .filter(is_new)
                .filter(|pod| is_ready(pod))
                .count()
                >= workload.uids.len()
            {
                break;
            }
            if started.elapsed() >= timeout || stop.is_stopped() {
                return Ok(Some(&workload.workload));
            }
            sleep(POLL_EVERY).await;
        }
    }
    Ok(None)
}

/// Whether a pod was running for a workload of this kind. A selector may match the pods of a Job too.
fn is_replaced(pod: &Value, kind: &str) -> bool {
    let owner = &pod["metadata"]["ownerReferences"][0]["kind"];
    is_ready(pod)
        && *owner
            == if kind == "Deployment" {
                "ReplicaSet"
            } else {
                kind
            }
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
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
