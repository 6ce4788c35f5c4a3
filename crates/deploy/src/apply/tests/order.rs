//! Which release is written when, and what a failure stops.

use davit_exec::HelmFailure;
use serde_json::json;

use super::harness::{Harness, outcomes};
use crate::apply::Mode;

#[test]
fn needs_come_first_and_are_destroyed_last() {
    let mut harness = Harness::new(json!([
        {"name": "web", "needs": ["api"]},
        {"name": "api", "needs": ["db"]},
        {"name": "db"},
    ]));
    harness.concurrency = 0;
    harness.apply();
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade db", "upgrade api", "upgrade web"]
    );
    assert!(harness.run(Mode::Destroy).is_success());
    assert_eq!(
        harness.calls_but_locks(),
        ["uninstall web", "uninstall api", "uninstall db"]
    );
}

#[test]
fn deletions_come_before_upgrades() {
    let mut harness = Harness::installed(json!([{"name": "old"}]));
    harness.concurrency = 0;
    harness.releases(json!([{"name": "new"}, {"name": "old", "installed": false}]));
    assert_eq!(harness.apply(), ["new Installed", "old Deleted"]);
    assert_eq!(harness.calls_but_locks(), ["uninstall old", "upgrade new"]);
}

#[test]
fn a_custom_resource_waits_for_its_definition_without_needs() {
    let widget = json!({"apiVersion": "shop.test/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.shop.test"},
        "spec": {"group": "shop.test", "names": {"kind": "Widget"}},
    });
    let harness = Harness::new(json!([
        {"name": "user", "values": [{"extra": [widget]}]},
        {"name": "operator", "values": [{"extra": [definition]}]},
    ]));
    harness.apply();
    assert_eq!(
        harness.calls_but_locks(),
        ["upgrade operator", "upgrade user"]
    );
}

#[test]
fn a_failure_stops_only_what_needs_it_unless_the_run_fails_fast() {
    for (fail_fast, other) in [(false, "other Installed"), (true, "other NotStarted")] {
        let mut harness = Harness::new(
            json!([{"name": "db"}, {"name": "other"}, {"name": "web", "needs": ["db"]}]),
        );
        harness.options.fail_fast = fail_fast;
        harness.fail("db", None, Some(HelmFailure::Other));
        assert_eq!(
            harness.apply(),
            [
                "db Failed: helm failed: Other",
                other,
                "web Blocked by shop/db"
            ]
        );
    }
}

#[test]
fn cancelling_stops_helm_and_starts_nothing_new() {
    let harness = Harness::new(json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]));
    let cancellation = harness.cancellation.clone();
    harness.before("upgrade b", move |_, _| cancellation.cancel());
    assert_eq!(
        harness.apply(),
        ["a Installed", "b Interrupted", "c NotStarted"]
    );
    assert!(harness.world().leases.is_empty());
}

#[test]
fn the_answer_no_writes_nothing() {
    let harness = Harness::new(json!([{"name": "web"}]));
    harness.user.answers.lock().push(false);
    let summary = harness.run(Mode::Apply);
    assert!(summary.declined);
    assert_eq!(outcomes(&summary), ["web NotStarted"]);
    assert!(harness.calls().is_empty());
}
