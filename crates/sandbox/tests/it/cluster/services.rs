use serde_json::{Value, json};

use crate::cluster::{SANDBOX, condition, get, kubectl, pod, pod_path, wait_for};

fn service(name: &str, kind: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"type": kind, "selector": {"app": name}, "ports": [{"port": 443}]},
    })
}

#[test]
fn a_volume_binds_in_the_zone_of_its_first_pod_and_goes_with_its_claim() {
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}},
    });
    let spec = json!({
        "nodeSelector": {"topology.kubernetes.io/zone": "us-east-1b"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    SANDBOX.apply(&[claim, pod("database", &[], spec)]).unwrap();
    wait_for(&pod_path("database"), |pod| condition(pod, "Ready"));
    let claim = get("/api/v1/namespaces/default/persistentvolumeclaims/data");
    let volume = format!(
        "/api/v1/persistentvolumes/{}",
        claim["spec"]["volumeName"].as_str().unwrap()
    );
    let term = &get(&volume)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
    assert_eq!(term["matchExpressions"][0]["values"], json!(["us-east-1b"]));
    kubectl("delete pod/database pvc/data --wait=false");
    wait_for(&volume, Value::is_null);
}

#[test]
fn a_load_balancer_gets_an_address() {
    SANDBOX.apply(&[service("front", "LoadBalancer")]).unwrap();
    wait_for("/api/v1/namespaces/default/services/front", |service| {
        service["status"]["loadBalancer"]["ingress"][0]["hostname"]
            == "front.default.sandbox.invalid"
    });
}

#[test]
fn a_webhook_that_nothing_serves_blocks_no_write() {
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "strict"},
        "webhooks": [{
            "name": "strict.example.com", "failurePolicy": "Fail", "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }],
    });
    SANDBOX.apply(&[webhook]).unwrap();
    // kubectl takes long enough to start for the API server to have loaded the webhook.
    kubectl("get validatingwebhookconfiguration strict");
    kubectl("create configmap admitted");
}

#[test]
fn an_extension_api_becomes_available_so_that_discovery_works() {
    let api_service = |group: &str, skip_verify: bool| {
        json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
            "metadata": {"name": format!("v1.{group}")},
            "spec": {
                "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "insecureSkipTLSVerify": skip_verify,
                "service": {"namespace": "default", "name": "metrics"},
            },
        })
    };
    SANDBOX
        .apply(&[
            service("metrics", "ClusterIP"),
            pod("metrics", &[], json!({})),
        ])
        .unwrap();
    wait_for(&pod_path("metrics"), |pod| condition(pod, "Ready"));
    for (group, skip_verify) in [("a.example.com", true), ("b.example.com", false)] {
        SANDBOX.apply(&[api_service(group, skip_verify)]).unwrap();
        let path = format!("/apis/apiregistration.k8s.io/v1/apiservices/v1.{group}");
        wait_for(&path, |api_service| condition(api_service, "Available"));
    }
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(180);
    while let Err(cause) = crate::cluster::kubectl_as(SANDBOX.kubeconfig(), "api-resources") {
        assert!(std::time::Instant::now() < deadline, "{cause}");
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
}
