use serde_json::json;

use super::*;

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: []}}}}";
const START: &str = "2030-01-01T10:00:00Z";

fn pod(owner: &str, status: &Value) -> Value {
    json!({
        "metadata": {"name": "p", "uid": "1", "ownerReferences": [{"kind": "ReplicaSet", "name": owner}]},
        "spec": {"containers": [{"resources": {"requests": {"cpu": "8"}}}]},
        "status": status,
    })
}

fn causes(pods: Vec<Value>, events: Vec<Value>) -> Vec<Cause> {
    let manifest = Manifest::new("shop", [WEB]);
    let findings = explain::explain(
        &manifest,
        "shop",
        &Snapshot { pods, events },
        START.parse().unwrap(),
    );
    findings.into_iter().map(|finding| finding.cause).collect()
}

fn waiting(state: &Value) -> Value {
    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "out of\nmemory"}});
    json!({"containerStatuses": [{"name": "app", "image": "web:2", "state": {"waiting": state}, "lastState": ended}]})
}

#[test]
fn an_unschedulable_pod_is_given_with_its_requests() {
    let message =
        "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available";
    let status =
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
    assert_eq!(
        causes(vec![pod("web-5d", &status)], vec![])[0].to_string(),
        "Deployment web: no node can take its pod (requests 8 CPU): 0/3 nodes are available: 3 Insufficient cpu",
    );
}

#[test]
fn a_crash_loop_comes_with_the_last_words() {
    let found = causes(
        vec![pod(
            "web-5d",
            &waiting(&json!({"reason": "CrashLoopBackOff"})),
        )],
        vec![],
    );
    assert!(
        found[0].problem.ends_with("exit code 137 (OOMKilled)"),
        "{}",
        found[0]
    );
    assert_eq!(found[0].log, ["out of", "memory"]);
}

#[test]
fn a_pod_without_an_address_points_to_the_subnet() {
    let event = json!({
        "involvedObject": {"uid": "1"},
        "reason": "FailedCreatePodSandBox",
        "message": "add cmd: failed to assign an IP address to container",
    });
    let found = causes(
        vec![pod(
            "web-5d",
            &waiting(&json!({"reason": "ContainerCreating"})),
        )],
        vec![event],
    );
    assert!(
        found[0].is_fault && found[0].problem.contains("subnet"),
        "{}",
        found[0]
    );
}

#[test]
fn pods_of_a_workload_with_a_longer_name_are_not_ours() {
    assert_eq!(
        causes(
            vec![pod(
                "web-admin-5d",
                &waiting(&json!({"reason": "ErrImagePull"}))
            )],
            vec![]
        ),
        []
    );
}

#[test]
fn an_old_complaint_counts_only_while_there_is_no_pod() {
    let event = json!({
        "involvedObject": {"kind": "ReplicaSet", "name": "web-5d"},
        "reason": "FailedCreate",
        "message": "Error creating: pods \"web-5d-x\" is forbidden: exceeded quota: small",
        "lastTimestamp": "2030-01-01T09:50:00Z",
    });
    assert_eq!(
        causes(vec![], vec![event.clone()])[0].problem,
        "cannot create pods: exceeded quota: small"
    );
    let found = causes(vec![pod("web-5d", &json!({}))], vec![event]);
    assert_eq!(
        (found[0].problem.as_str(), found[0].is_fault),
        ("0 of 1 pods ready", false)
    );
}

#[test]
fn a_complaint_that_has_been_overtaken_is_no_cause() {
    let mut running = pod("web-5d", &json!({"phase": "Running"}));
    running["metadata"]["creationTimestamp"] = "2030-01-01T10:00:02Z".into();
    let event = |reason: &str, second: u8| {
        let about = match reason {
            "FailedCreate" => json!({"kind": "ReplicaSet", "name": "web-5d"}),
            _ => json!({"uid": "1"}),
        };
        json!({"involvedObject": about, "reason": reason, "lastTimestamp": format!("2030-01-01T10:00:0{second}Z")})
    };
    let is_fault = |event| causes(vec![running.clone()], vec![event])[0].is_fault;
    assert!(!is_fault(event("FailedCreate", 1)) && is_fault(event("FailedCreate", 3)));
    assert!(!is_fault(event("FailedMount", 3)) && is_fault(event("Unhealthy", 3)));
}
