use serde_json::json;

use crate::cluster::{SANDBOX, kubectl_as};

#[test]
fn a_limited_user_has_only_what_is_granted_and_is_audited() {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "reader"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": "reader"}],
    });
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "reader"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}],
    });
    SANDBOX.apply(&[role, binding]).unwrap();
    let reader = SANDBOX.kubeconfig_for("reader").unwrap();
    let refusal = kubectl_as(&reader, "get --raw /api/v1/secrets").unwrap_err();
    assert!(refusal.contains("Forbidden"), "{refusal}");
    kubectl_as(&reader, "get --raw /api/v1/namespaces/default/pods").unwrap();

    let log = SANDBOX.audit_log().unwrap();
    let lists: Vec<_> = log
        .iter()
        .filter(|r| r.user == "reader" && r.verb == "list")
        .collect();
    assert_eq!(lists.len(), 2, "{lists:?}");
    assert_eq!(
        (&*lists[0].uri, lists[0].code),
        ("/api/v1/secrets", Some(403))
    );
    assert!(
        log.iter()
            .all(|request| !request.user.starts_with("sandbox:"))
    );
}

#[test]
fn a_refused_object_is_named() {
    let unknown =
        json!({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "one"}});
    let error = SANDBOX.apply(&[unknown]).unwrap_err().to_string();
    assert_eq!(
        error,
        "Gadget one: the cluster has no Gadget in example.com/v1"
    );
}
