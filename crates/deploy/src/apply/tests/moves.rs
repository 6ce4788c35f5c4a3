//! The order of a hand-over's parts, and the search for its other end.

use serde_json::{Value, json};

use super::harness::{Harness, outcomes};
use crate::apply::{Mode, Refusal};

/// A release that holds the claim `data`.
fn holder(name: &str) -> Value {
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
    json!({"name": name, "values": [{"extra": [claim]}]})
}

#[test]
fn an_object_is_protected_before_its_old_release_drops_it_also_under_sync() {
    for mode in [Mode::Apply, Mode::Sync] {
        let harness = Harness::installed(json!([holder("old")]));
        harness
            .releases(json!([{"name": "old"}, holder("new")]))
            .run(mode);
        assert_eq!(
            harness.calls_but_locks()[..2],
            ["protect data", "upgrade old"]
        );
    }
}

#[test]
fn an_object_is_taken_out_of_the_record_before_its_old_release_is_uninstalled() {
    let harness = Harness::installed(json!([holder("old")]));
    harness
        .releases(json!([{"name": "old", "installed": false}, holder("new")]))
        .apply();
    assert_eq!(
        harness.calls_but_locks()[..3],
        ["protect data", "edit-record old", "uninstall old"]
    );
}

#[test]
fn a_move_to_a_release_that_is_not_selected_stops_the_run() {
    let mut harness = Harness::installed(json!([holder("old")]));
    harness.releases(json!([{"name": "old"}, holder("new")]));
    harness.selectors = vec!["name=old".to_owned()];
    let summary = harness.run(Mode::Apply);
    let Some(Refusal::Failed(error)) = &summary.refusal else {
        panic!("{:?}", outcomes(&summary));
    };
    assert!(
        error
            .to_string()
            .contains("moves to release shop/new, which is not selected"),
        "{error}"
    );
    assert!(harness.calls().is_empty());
}

#[test]
fn a_move_into_a_file_that_loads_at_its_turn_is_seen_beforehand() {
    let harness = Harness::installed(json!([holder("old")]));
    let hooks = json!([{"events": ["prepare"], "command": "true"}]);
    harness.state("first.yaml", json!({"releases": [{"name": "old"}]}));
    harness.state(
        "second.yaml",
        json!({"hooks": hooks, "releases": [holder("new")]}),
    );
    harness.state(
        "helmfile.yaml",
        json!({"helmfiles": ["first.yaml", "second.yaml"]}),
    );
    assert_eq!(harness.apply(), ["old Upgraded", "new Installed"]);
    assert_eq!(
        harness.calls_but_locks()[..2],
        ["protect data", "upgrade old"]
    );
}

#[test]
fn an_object_that_no_other_release_wants_is_deleted_and_marked_as_a_loss() {
    let mut harness = Harness::installed(json!([holder("old"), {"name": "other"}]));
    harness.releases(json!([{"name": "old"}, {"name": "other"}]));
    harness.selectors = vec!["name=old".to_owned()];
    assert_eq!(harness.forecast().changes[0].data_destroyed().count(), 1);
    harness.apply();
    assert_eq!(harness.calls_but_locks(), ["upgrade old"]);
}
