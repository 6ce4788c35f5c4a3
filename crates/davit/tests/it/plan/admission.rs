//! What admission makes of a pod, when there is no API server to ask.

use serde_json::{Value, json};

use super::{Plan, capacity, node, object, running, web, with, yaml};

const ANNOTATIONS: &str = "/spec/template/metadata/annotations";

fn namespace(metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": with(metadata, "/name", "default".into())})
}

#[test]
fn a_mesh_adds_its_sidecar_where_it_would_inject_one() {
    let istio = json!({"labels": {"istio-injection": "enabled"}});
    let linkerd = json!({"annotations": {"linkerd.io/inject": "enabled", "config.linkerd.io/proxy-cpu-request": "200m"}});
    let sized =
        json!({"sidecar.istio.io/proxyCPU": "500m", "sidecar.istio.io/proxyMemory": "512Mi"});
    for (space, annotations, expected) in [
        (&istio, json!({}), (200, 128)),
        (&istio, sized.clone(), (600, 512)),
        (
            &istio,
            json!({"sidecar.istio.io/proxyCPULimit": "1"}),
            (1100, 0),
        ),
        (
            &istio,
            json!({"sidecar.istio.io/inject": "false"}),
            (100, 0),
        ),
        (
            &json!({"labels": {"istio.io/rev": "canary"}}),
            json!({}),
            (200, 128),
        ),
        (&json!({}), sized, (100, 0)),
        (&linkerd, json!({}), (300, 0)),
        (
            &linkerd,
            json!({"config.linkerd.io/proxy-cpu-request": "1"}),
            (1100, 0),
        ),
        (&linkerd, json!({"linkerd.io/inject": "disabled"}), (100, 0)),
    ] {
        let manifests = [
            namespace(space.clone()),
            with(web(2, json!({})), ANNOTATIONS, annotations.clone()),
        ];
        assert_eq!(
            Plan::of(&manifests, &[]).requests("Deployment/web"),
            expected,
            "{space} {annotations}"
        );
    }
    let on_host = [namespace(istio), web(1, json!({"hostNetwork": true}))];
    assert_eq!(Plan::of(&on_host, &[]).requests("Deployment/web"), (100, 0));
}

#[test]
fn a_sidecar_of_unknown_size_makes_the_plan_incomplete() {
    let asking = with(
        web(1, json!({})),
        ANNOTATIONS,
        json!({"vault.hashicorp.com/agent-inject": "true"}),
    );
    Plan::of(&[asking], &[]).mentions("uncounted", "vault.hashicorp.com/agent-inject");
}

#[test]
fn a_running_pod_shows_what_a_webhook_adds_to_the_next() {
    let mut cluster = [
        running(&web(1, json!({}))),
        vec![node("old", "us-east-1a", "4")],
    ]
    .concat();
    let sidecar = json!({"name": "agent", "resources": {"requests": {"cpu": "1"}}});
    cluster[0]["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    let plan = Plan::of(&[web(3, json!({}))], &cluster);
    assert_eq!(
        (plan.pods("Deployment/web"), plan.requests("Deployment/web")),
        (2, (1100, 0))
    );
}

#[test]
fn a_pod_tolerates_the_taint_of_an_extended_resource_that_it_asks_for() {
    let pool = with(capacity("g5").remove(0), "/metadata/name", "gpu".into());
    let pool = with(
        pool,
        "/spec/template/spec/taints",
        json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]),
    );
    let trainer = web(
        1,
        json!({"containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}),
    );
    assert_eq!(
        Plan::of(&[pool.clone(), trainer], &[]).of_new_nodes("pool"),
        ["gpu"]
    );
    let other = web(1, json!({"nodeSelector": {"karpenter.sh/nodepool": "gpu"}}));
    assert_eq!(Plan::of(&[pool, other], &[]).unplaced(), 1);
}

#[test]
fn a_security_group_policy_has_its_pods_ask_for_an_interface() {
    for (app, interfaces) in [("web", json!(1)), ("other", Value::Null)] {
        let policy = object(
            "vpcresources.k8s.aws/v1beta1",
            "SecurityGroupPolicy",
            "db",
            json!({"podSelector": {"matchLabels": {"app": app}}}),
        );
        let plan = Plan::of(&[policy, web(1, json!({}))], &[]);
        assert_eq!(
            plan.list("workloads")[0]["requests"]["vpc.amazonaws.com/pod-eni"],
            interfaces
        );
    }
}

#[test]
fn a_missing_class_refuses_the_pod_if_the_classes_are_known_and_is_named_if_not() {
    let classes = yaml(
        "
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: other}, value: 1}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: other}
",
    );
    for (field, class) in [
        ("priorityClassName", "PriorityClass absent"),
        ("runtimeClassName", "RuntimeClass absent"),
    ] {
        let manifests = [web(2, json!({field: "absent"}))];
        Plan::of(&manifests, &classes).mentions("unplaced", &format!("there is no {class}"));
        Plan::of(&manifests, &[]).mentions("unknown", class);
        assert_eq!(
            Plan::of(&[web(2, json!({field: "other"}))], &classes).unplaced(),
            0
        );
    }
}

#[test]
fn a_limit_range_refuses_a_pod_without_the_limits_that_it_bounds() {
    for (item, words) in [
        (
            json!({"type": "Pod", "max": {"cpu": 2}}),
            "states no limit for cpu",
        ),
        (
            json!({"type": "Container", "default": {"cpu": 1}, "maxLimitRequestRatio": {"cpu": "2.5"}}),
            "within 2.5 times its request",
        ),
    ] {
        let range = object("v1", "LimitRange", "l", json!({"limits": [item]}));
        Plan::of(&[range, web(1, json!({}))], &[]).mentions("unplaced", words);
    }
}

#[test]
fn a_quota_on_the_default_priority_class_counts_pods_that_name_none() {
    let rules = yaml("
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 1, globalDefault: true}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: q}
spec: {hard: {pods: 1}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [usual]}]}}
");
    assert_eq!(Plan::of(&[web(3, json!({}))], &rules).unplaced(), 2);
}

#[test]
fn a_daemon_set_that_pod_security_refuses_does_not_fit() {
    let space = namespace(json!({"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}));
    let daemon = with(
        web(0, json!({"hostPID": true})),
        "/kind",
        "DaemonSet".into(),
    );
    Plan::of(&[space, daemon], &[]).mentions("unplaced", "shares a namespace of the host");
}
