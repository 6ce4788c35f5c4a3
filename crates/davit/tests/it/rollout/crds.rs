//! The charts' `crds/` folders.

use serde_json::{Value, json};

use super::bed::{
    Bed, SANDBOX, assert_shows, definition, holding, objects, outcomes, under_both_helms,
};

/// A definition whose `spec` has these fields.
fn with_fields(group: &str, fields: &[&str]) -> Value {
    let fields: serde_json::Map<_, _> = fields
        .iter()
        .map(|name| ((*name).to_owned(), json!({"type": "string"})))
        .collect();
    definition(
        group,
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}),
    )
}

fn widget(group: &str, field: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "one"}, "spec": {field: "set"}})
}

fn ship(bed: &Bed, chart: &str, definition: &Value) {
    bed.folder
        .write(&format!("{chart}/crds/widget.yaml"), definition.to_string());
}

#[test]
fn a_changed_definition_is_stale_until_it_is_upgraded_on_request() {
    under_both_helms(["crds-3", "crds-4"], |bed| {
        let group = &format!("{}.test", bed.namespace);
        ship(bed, "app", &with_fields(group, &["size"]));
        let installed = bed
            .releases(json!([holding("op", &[widget(group, "size")])]))
            .json(&["apply"], 0);
        assert_eq!(
            objects(&installed, "change")[0],
            format!("widgets.{group} added")
        );
        let before = bed.requests().len();
        bed.davit(&["diff", "--detailed-exitcode"]).exits(0);
        assert!(
            bed.requests()[before..]
                .iter()
                .all(|request| !request.uri.contains("customresourcedefinitions"))
        );

        ship(bed, "app", &with_fields(group, &["size", "tls"]));
        assert_shows(
            &bed.davit(&["apply"]).exits(0),
            "op: unchanged (1 stale in crds/)",
        );
        assert_eq!(
            objects(&bed.json(&["diff"], 0), "change"),
            [format!("widgets.{group} stale")]
        );

        bed.releases(json!([holding("op", &[widget(group, "tls")])]));
        bed.davit(&["apply", "--crds=upgrade"]).exits(0);
        assert_eq!(
            bed.get(&format!("/apis/{group}/v1"), "widgets/one")["spec"],
            json!({"tls": "set"})
        );
        assert_eq!(
            outcomes(&bed.davit(&["apply", "--crds=upgrade"]).exits(0)),
            ["op unchanged"]
        );
    });
}

#[test]
fn an_install_shows_whether_helm_overwrites_a_newer_definition() {
    under_both_helms(["older-3", "older-4"], |bed| {
        let group = &format!("{}.test", bed.namespace);
        ship(bed, "app", &with_fields(group, &["size", "tls"]));
        bed.releases(json!([{"name": "new"}]))
            .davit(&["apply"])
            .exits(0);
        ship(bed, "app", &with_fields(group, &["size"]));
        let applied = bed.releases(json!([{"name": "old"}])).json(&["apply"], 0);
        let is_kept = bed
            .by_hand(
                "kubectl",
                &["get", "crd", &format!("widgets.{group}"), "-ojson"],
            )
            .contains("tls");
        assert_eq!(is_kept, bed.helm != "helm");
        assert_eq!(
            applied["releases"][0]["objects"][0]["change"],
            if is_kept { "stale" } else { "modified" }
        );
    });
}

#[test]
fn an_upgrade_refuses_a_dropped_stored_version_a_changed_scope_and_a_disagreement() {
    let (bed, group) = (Bed::new("crd-refusals"), "crd-refusals.test");
    let first = with_fields(group, &["size"]);
    ship(&bed, "app", &first);
    let release = json!({"name": "op", "labels": {"davit.dev/crds": "upgrade"}});
    bed.releases(json!([release])).davit(&["apply"]).exits(0);
    for (pointer, value, cause) in [
        (
            "/spec/versions/0/name",
            "v2",
            "drops the stored version \"v1\"",
        ),
        ("/spec/scope", "Cluster", "spec.scope"),
    ] {
        let mut changed = first.clone();
        *changed.pointer_mut(pointer).unwrap() = value.into();
        ship(&bed, "app", &changed);
        bed.davit(&["sync"]).exits(1).says(cause);
    }
    ship(&bed, "app", &first);
    bed.folder.chart("other", "");
    ship(&bed, "other", &with_fields(group, &["tls"]));
    bed.releases(json!([release, {"name": "other", "chart": "./other"}]));
    bed.davit(&["apply", "--crds=upgrade"])
        .exits(1)
        .says("release crd-refusals/op has another version");
    assert_eq!(bed.history("op").len(), 1);
}

#[test]
fn adding_a_patch_deletes_no_definition() {
    let (bed, group) = (Bed::new("patched-crd"), "patched-crd.test");
    let mut release = holding("op", &[with_fields(group, &["size"])]);
    bed.releases(json!([release]))
        .davit(&["apply", "--wait"])
        .exits(0);
    let mut mine = widget(group, "size");
    mine["metadata"]["namespace"] = bed.namespace.into();
    SANDBOX.apply(&[mine]).unwrap();
    release["strategicMergePatches"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "op"}, "data": {"a": "b"}}]);
    let applied = bed.releases(json!([release])).json(&["apply"], 0);
    assert_eq!(
        objects(&applied, "change"),
        ["op modified".to_owned(), format!("widgets.{group} kept")]
    );
    assert!(
        !bed.by_hand(
            "kubectl",
            &["get", "crd", &format!("widgets.{group}"), "-ojson"]
        )
        .contains("deletionTimestamp")
    );
    assert!(
        !bed.get(&format!("/apis/{group}/v1"), "widgets/one")
            .is_null()
    );
}
