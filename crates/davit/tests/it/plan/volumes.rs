//! Volumes that cannot be bound, or cannot be shared.

use serde_json::{Value, json};

use super::{Plan, apart_from, node, object, running, web, with, workload};

fn class(name: &str, provisioner: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner})
}

fn claim(name: &str, class: Option<&str>, mode: &str) -> Value {
    object(
        "v1",
        "PersistentVolumeClaim",
        name,
        json!({"storageClassName": class, "accessModes": [mode]}),
    )
}

fn on_claim(replicas: u32, fields: Value) -> Value {
    web(
        replicas,
        with(
            fields,
            "/volumes",
            json!([{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]),
        ),
    )
}

fn cluster() -> Vec<Value> {
    vec![
        class("gp3", "ebs.csi.aws.com"),
        claim("other", Some("gp3"), "ReadWriteOnce"),
    ]
}

#[test]
fn a_volume_that_cannot_be_bound_keeps_its_pod_out_or_is_named_if_the_cluster_is_not_known() {
    for (claims, reason, caveat) in [
        (
            vec![],
            "there is no PersistentVolumeClaim default/data",
            "PersistentVolumeClaim default/data",
        ),
        (
            vec![claim("data", Some("absent"), "ReadWriteOnce")],
            "there is no StorageClass absent",
            "StorageClass absent",
        ),
        (
            vec![claim("data", None, "ReadWriteOnce")],
            "none is the default",
            "default StorageClass",
        ),
    ] {
        let manifests = [claims, vec![on_claim(1, json!({}))]].concat();
        let plan = Plan::of(&manifests, &cluster());
        plan.mentions("unplaced", reason);
        assert!(plan.list("newNodes").is_empty());
        let blind = Plan::of(&manifests, &[]);
        blind.mentions("unknown", caveat);
        assert_eq!(blind.unplaced(), 0);
    }
}

#[test]
fn a_class_without_a_provisioner_serves_as_many_pods_as_it_has_free_volumes() {
    let templates = json!([{"metadata": {"name": "d"}, "spec": {"storageClassName": "local"}}]);
    let manifests = [
        class("local", "kubernetes.io/no-provisioner"),
        with(
            workload("StatefulSet", "db", 3, "100m"),
            "/spec/volumeClaimTemplates",
            templates,
        ),
    ];
    let volume = |name: &str| {
        let volume = object(
            "v1",
            "PersistentVolume",
            name,
            json!({"storageClassName": "local"}),
        );
        with(
            volume,
            "/metadata/labels",
            json!({"topology.kubernetes.io/zone": "us-east-1c"}),
        )
    };
    let taken = with(
        volume("taken"),
        "/spec/claimRef",
        json!({"namespace": "x", "name": "y", "uid": "1"}),
    );
    let plan = Plan::of(&manifests, &[volume("a"), volume("b"), taken.clone()]);
    assert_eq!(
        (plan.unplaced(), plan.of_new_nodes("zone")),
        (1, vec!["us-east-1c"])
    );
    assert_eq!(Plan::of(&manifests, &[taken]).unplaced(), 3);
    Plan::of(&manifests, &[]).mentions("uncounted", "nothing provisions one");
}

#[test]
fn a_claim_serves_only_as_many_pods_as_its_access_mode_lets_it() {
    let apart = json!({"affinity": apart_from(json!({"app": "web"}))});
    for (mode, fields, unplaced, complete) in [
        ("ReadWriteOncePod", json!({}), 2, true),
        ("ReadWriteOnce", apart.clone(), 2, true),
        ("ReadWriteOnce", json!({}), 0, false),
        ("ReadWriteMany", apart, 0, true),
    ] {
        let plan = Plan::of(
            &[claim("data", Some("gp3"), mode), on_claim(3, fields)],
            &cluster(),
        );
        assert_eq!(
            (plan.unplaced(), &plan.0["complete"]),
            (unplaced, &json!(complete)),
            "{mode}"
        );
    }
}

#[test]
fn pods_that_share_a_new_claim_share_its_zone() {
    let in_zone = |name: &str, zone: &str| {
        let pod = on_claim(
            1,
            json!({"nodeSelector": {"topology.kubernetes.io/zone": zone}}),
        );
        with(pod, "/metadata/name", name.into())
    };
    for (zone, unplaced) in [("us-east-1a", 0), ("us-east-1b", 1)] {
        let manifests = [
            claim("data", Some("gp3"), "ReadWriteOnce"),
            in_zone("a", "us-east-1a"),
            in_zone("b", zone),
        ];
        assert_eq!(Plan::of(&manifests, &cluster()).unplaced(), unplaced);
    }
}

#[test]
fn an_update_that_needs_a_second_pod_on_a_claim_for_one_does_not_fit() {
    let old = on_claim(1, json!({}));
    let live = [
        cluster(),
        running(&old),
        vec![
            node("old", "us-east-1a", "4"),
            claim("data", Some("gp3"), "ReadWriteOncePod"),
        ],
    ]
    .concat();
    let new = with(
        old,
        "/spec/template/spec/containers/0/image",
        "app:2".into(),
    );
    Plan::of(std::slice::from_ref(&new), &live).mentions("unplaced", "ReadWriteOncePod");
    assert_eq!(
        Plan::of(
            &[with(new, "/spec/strategy/type", "Recreate".into())],
            &live
        )
        .unplaced(),
        0
    );
}
