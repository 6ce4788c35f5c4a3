//! `davit plan` against the API server's own admission.

use serde_json::{Value, json};

use super::bed::{Bed, SANDBOX, until};

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn deployment(name: &str, spec: &Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

fn small_pod() -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "10m"}}}]})
}

fn plan(bed: &Bed, manifests: &[Value], flags: &[&str]) -> Value {
    bed.folder
        .write("manifests.json", json!(manifests).to_string());
    let args = [
        "plan",
        "--manifests=manifests.json",
        "--output=json",
        "--namespace",
        bed.namespace,
    ];
    let ran = bed.davit(&[&args, flags].concat());
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// Creates a namespace, and waits until it can have pods.
fn prepare(bed: &Bed, labels: Value) {
    SANDBOX.apply(&[namespace(bed.namespace, labels)]).unwrap();
    until("there is a ServiceAccount", || {
        !bed.get("/api/v1", "serviceaccounts/default").is_null()
    });
}

/// Makes the bed's user one who has these rights in the whole cluster, and no others.
fn act_with(bed: &mut Bed, rules: Value) {
    let (api, user) = (
        "rbac.authorization.k8s.io",
        format!("{}-only", bed.namespace),
    );
    let role = json!({"apiVersion": format!("{api}/v1"), "kind": "ClusterRole", "metadata": {"name": user}, "rules": rules});
    let binding = json!({
        "apiVersion": format!("{api}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": user},
        "roleRef": {"apiGroup": api, "kind": "ClusterRole", "name": user},
        "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
    });
    SANDBOX.apply(&[role, binding]).unwrap();
    bed.kubeconfig = SANDBOX.kubeconfig_for(&user).unwrap();
    until("the role is in force", || {
        bed.command("kubectl", &["auth", "can-i", "list", "nodes"])
            .output()
            .unwrap()
            .status
            .success()
    });
}

/// A policy for the pods of one namespace, and its binding.
fn policy(namespace: &str, mut spec: Value) -> [Value; 2] {
    spec["matchConstraints"] = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": namespace}, "spec": spec}))
}

#[test]
fn a_dry_run_shows_what_admission_adds_and_refuses_and_stores_nothing() {
    let mut bed = Bed::new("dry-pods");
    prepare(&bed, json!({}));
    // The user cannot list LimitRanges, so only the API server can tell of this default.
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": "1Mi"}}]});
    SANDBOX.apply(&[json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l", "namespace": bed.namespace}, "spec": limits})]).unwrap();
    let core = ["nodes", "pods", "serviceaccounts"];
    act_with(
        &mut bed,
        json!([{"apiGroups": [""], "resources": core, "verbs": ["list", "create"]}]),
    );
    let validation = json!({"validations": [{"expression": "object.metadata.labels.app != 'banned'", "message": "not this one"}]});
    SANDBOX.apply(&policy(bed.namespace, validation)).unwrap();

    // What the deploy itself creates must not count as missing.
    let mut dependent = small_pod();
    (
        dependent["serviceAccountName"],
        dependent["priorityClassName"],
    ) = ("new".into(), "dry-pods".into());
    dependent["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut database = deployment("db", &dependent);
    (database["kind"], database["spec"]["volumeClaimTemplates"]) = (
        "StatefulSet".into(),
        json!([{"metadata": {"name": "data"}}]),
    );
    let manifests = [
        database,
        deployment("banned", &small_pod()),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "new"}}),
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "dry-pods"}, "value": 1}),
    ];
    let mut report = Value::Null;
    until("the default and the policy are in force", || {
        report = plan(&bed, &manifests, &[]);
        report["workloads"][0]["requests"]["memory"] == 1 << 20 && report["fits"] == false
    });
    let unplaced = report["unplaced"].as_array().unwrap();
    assert_eq!(
        (unplaced.len(), &unplaced[0]["workload"]),
        (1, &json!("dry-pods/Deployment/banned"))
    );
    assert!(
        unplaced[0]["reason"]
            .as_str()
            .unwrap()
            .ends_with("not this one")
    );
    assert!(report["uncounted"].to_string().contains("limitranges"));
    assert_eq!(bed.get("/api/v1", "pods")["items"], json!([]));
}

#[test]
fn a_user_who_may_only_read_gets_a_plan_that_says_what_was_not_asked() {
    let mut bed = Bed::new("reader");
    prepare(&bed, json!({}));
    act_with(
        &mut bed,
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
    let report = plan(&bed, &[deployment("web", &small_pod())], &[]);
    assert!(
        report["fits"] == true
            && report["unknown"]
                .to_string()
                .contains("you may not create pods"),
        "{report:#}"
    );
}

/// Deployments that each differ in one field from a pod that meets `restricted`.
fn nearly_safe_deployments() -> Vec<Value> {
    let mut safe = small_pod();
    safe["securityContext"] =
        json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    safe["containers"][0]["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let changes = [
        ("", "hostname", json!("harmless")),
        ("", "hostIPC", json!(true)),
        (
            "",
            "volumes",
            json!([{"name": "v", "hostPath": {"path": "/"}}]),
        ),
        (
            "",
            "volumes",
            json!([{"name": "v", "nfs": {"server": "a", "path": "/"}}]),
        ),
        ("", "volumes", json!([{"name": "v", "emptyDir": {}}])),
        ("/securityContext", "runAsUser", json!(0)),
        ("/securityContext", "runAsNonRoot", Value::Null),
        ("/securityContext", "seccompProfile", Value::Null),
        (
            "/containers/0",
            "ports",
            json!([{"containerPort": 80, "hostPort": 80}]),
        ),
        (
            "/containers/0",
            "securityContext",
            json!({"privileged": true}),
        ),
        (
            "/containers/0/securityContext",
            "allowPrivilegeEscalation",
            Value::Null,
        ),
        (
            "/containers/0/securityContext",
            "seccompProfile",
            json!({"type": "Unconfined"}),
        ),
        (
            "/containers/0/securityContext/capabilities",
            "drop",
            json!([]),
        ),
        (
            "/containers/0/securityContext/capabilities",
            "add",
            json!(["NET_BIND_SERVICE"]),
        ),
        (
            "/containers/0/securityContext/capabilities",
            "add",
            json!(["CHOWN"]),
        ),
        (
            "/containers/0/securityContext/capabilities",
            "add",
            json!(["SYS_ADMIN"]),
        ),
    ];
    let variant = |(at, (parent, key, value)): (usize, &(&str, &str, Value))| {
        let mut spec = safe.clone();
        spec.pointer_mut(parent).unwrap()[*key] = value.clone();
        deployment(&format!("case-{at}"), &spec)
    };
    changes.iter().enumerate().map(variant).collect()
}

#[test]
fn pod_security_without_a_cluster_refuses_the_same_pods_as_the_api_server() {
    let manifests = nearly_safe_deployments();
    for (name, level, count) in [
        ("pss-baseline", "baseline", 6),
        ("pss-restricted", "restricted", 13),
    ] {
        let (bed, labels) = (
            Bed::new(name),
            json!({"pod-security.kubernetes.io/enforce": level}),
        );
        prepare(&bed, labels.clone());
        bed.folder
            .write("cluster.json", namespace(name, labels).to_string());
        let offline = plan(&bed, &manifests, &["--cluster=cluster.json"]);
        let unplaced = offline["unplaced"].as_array().unwrap().iter();
        let refused: Vec<_> = unplaced
            .filter(|pods| pods["reason"].to_string().contains("PodSecurity"))
            .map(|pods| pods["workload"].as_str().unwrap())
            .collect();
        let is_refused = |manifest: &&Value| {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": manifest["spec"]["template"]["spec"]});
            bed.folder.write("pod.json", pod.to_string());
            let answer = bed
                .command(
                    "kubectl",
                    &[
                        "create",
                        "-n",
                        name,
                        "--dry-run=server",
                        "--validate=false",
                        "-f",
                        "pod.json",
                    ],
                )
                .output()
                .unwrap();
            String::from_utf8_lossy(&answer.stderr).contains("violates PodSecurity")
        };
        let expected = manifests.iter().filter(is_refused).map(|manifest| {
            format!(
                "{name}/Deployment/{}",
                manifest["metadata"]["name"].as_str().unwrap()
            )
        });
        assert_eq!(
            (refused.len(), refused.join(" ")),
            (count, expected.collect::<Vec<_>>().join(" "))
        );
    }
}
