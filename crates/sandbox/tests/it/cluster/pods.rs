use serde_json::{Value, json};

use crate::cluster::{SANDBOX, condition, kubectl, kubectl_as, pod, pod_path, wait_for};

fn waits_for(reason: &str) -> impl Fn(&Value) -> bool {
    move |pod| pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
}

#[test]
fn a_pod_becomes_ready_after_its_init_containers_and_can_be_deleted() {
    let spec = json!({
        "initContainers": [
            {"name": "migrate", "image": "app:1"},
            {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"},
        ],
        "readinessGates": [{"conditionType": "example.com/registered"}],
    });
    SANDBOX.apply(&[pod("plain", &[], spec)]).unwrap();
    let ready = wait_for(&pod_path("plain"), |pod| condition(pod, "Ready"));
    let inits = &ready["status"]["initContainerStatuses"];
    assert_eq!(inits[0]["state"]["terminated"]["exitCode"], 0);
    assert!(inits[1]["state"]["running"].is_object());
    assert!(ready["status"]["podIP"].is_string());
    assert!(kubectl("get pod plain").contains("2/2     Running"));
    let refusal = kubectl_as(SANDBOX.kubeconfig(), "exec plain -c app -- ls").unwrap_err();
    assert!(refusal.contains("machines are simulated"), "{refusal}");
    kubectl("delete pod plain --wait=false");
    wait_for(&pod_path("plain"), Value::is_null);
}

#[test]
fn a_pod_runs_unready_until_its_delay_is_over() {
    let slow = pod("slow", &[("ready-after", "3600")], json!({}));
    let quick = pod("quick", &[("ready-after", "0.5")], json!({}));
    SANDBOX.apply(&[slow, quick]).unwrap();
    wait_for(&pod_path("quick"), |pod| condition(pod, "Ready"));
    let slow = wait_for(&pod_path("slow"), |pod| pod["status"]["phase"] == "Running");
    assert!(!condition(&slow, "Ready"));
}

#[test]
fn a_failing_pod_loops_and_its_log_can_be_read() {
    let annotations = [("outcome", "fail"), ("log", "starting\npanic: no database")];
    SANDBOX
        .apply(&[pod("crashing", &annotations, json!({}))])
        .unwrap();
    let looping = wait_for(&pod_path("crashing"), waits_for("CrashLoopBackOff"));
    let last = &looping["status"]["containerStatuses"][0]["lastState"];
    assert_eq!(last["terminated"]["exitCode"], 1);
    assert_eq!(kubectl("logs crashing"), "starting\npanic: no database\n");
    assert_eq!(
        kubectl("logs crashing --previous --tail=1"),
        "panic: no database\n"
    );
}

#[test]
fn a_pod_whose_image_cannot_be_pulled_stays_pending_without_a_log() {
    SANDBOX
        .apply(&[pod(
            "unpulled",
            &[("outcome", "image-pull-error")],
            json!({}),
        )])
        .unwrap();
    let stuck = wait_for(&pod_path("unpulled"), waits_for("ImagePullBackOff"));
    assert_eq!(stuck["status"]["phase"], "Pending");
    let refusal = kubectl_as(SANDBOX.kubeconfig(), "logs unpulled").unwrap_err();
    assert!(refusal.contains("waiting to start"), "{refusal}");
}

#[test]
fn a_misspelt_annotation_holds_the_pod_and_is_named() {
    SANDBOX
        .apply(&[pod("misspelt", &[("outcome", "failure")], json!({}))])
        .unwrap();
    let stuck = wait_for(
        &pod_path("misspelt"),
        waits_for("CreateContainerConfigError"),
    );
    assert!(
        stuck["status"]
            .to_string()
            .contains("sandbox.davit.dev/outcome is")
    );
}

#[test]
fn jobs_complete_or_fail_under_either_restart_policy() {
    let cases = [
        ("job-a", "Never", "succeed", "Complete"),
        ("job-b", "OnFailure", "succeed", "Complete"),
        ("job-c", "Never", "fail", "Failed"),
        ("job-d", "OnFailure", "fail", "Failed"),
    ];
    let jobs = cases.map(|(name, policy, outcome, _)| {
        let pod = pod(name, &[("outcome", outcome)], json!({"restartPolicy": policy}));
        json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
            "spec": {"backoffLimit": 0, "template": {"metadata": pod["metadata"], "spec": pod["spec"]}},
        })
    });
    SANDBOX.apply(&jobs).unwrap();
    for (name, _, _, end) in cases {
        wait_for(
            &format!("/apis/batch/v1/namespaces/default/jobs/{name}"),
            |job| condition(job, end),
        );
    }
}
