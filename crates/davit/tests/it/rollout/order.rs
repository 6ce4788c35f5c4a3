//! What waits for what. A held release starts only once another has ended, so no test depends on timing.

use serde_json::{Value, json};

use super::bed::{Bed, outcomes};
use crate::support::Ran;

#[track_caller]
fn assert_before(calls: &[String], first: &str, second: &str) {
    let place = |line: &str| {
        calls
            .iter()
            .position(|call| call == line)
            .unwrap_or_else(|| panic!("no {line:?} in {calls:?}"))
    };
    assert!(
        place(&format!("end {first}")) < place(&format!("start {second}")),
        "{calls:?}"
    );
}

fn with(name: &str, object: &Value) -> Value {
    json!({"name": name, "values": [{"extra": [object]}]})
}

/// The API server refuses its Service.
fn broken(name: &str) -> Value {
    with(
        name,
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 99999}]}}),
    )
}

#[test]
fn a_release_starts_when_its_own_needs_are_done_unless_levels_are_asked_for() {
    let bed = Bed::spied("graph");
    bed.releases(json!([{"name": "slow"}, {"name": "db"}, {"name": "app", "needs": ["db"]}]));
    bed.folder.write("hold-slow", "end app");
    bed.davit(&["sync"]).exits(0);
    assert_before(&bed.calls(), "db", "app");
    bed.folder.write("hold-slow", "end db");
    bed.davit(&["sync", "--order", "levels"]).exits(0);
    assert_before(&bed.calls(), "slow", "app");
}

#[test]
fn one_at_a_time_is_exactly_the_order_of_helmfile() {
    let bed = Bed::spied("exact");
    bed.state("sub.yaml", json!({"releases": [{"name": "s"}]}));
    let releases = json!([{"name": "c", "needs": ["b"]}, {"name": "b"}, {"name": "a"}]);
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["sub.yaml"], "releases": releases}),
    );
    let [theirs, ours] = ["helmfile", crate::support::DAVIT].map(|program| {
        for command in ["sync", "destroy"] {
            Ran::of(&mut bed.command(program, &[command, "--concurrency", "1"])).exits(0);
        }
        bed.calls()
    });
    assert_eq!(ours.len(), 16);
    assert_eq!(ours, theirs);
}

#[test]
fn objects_come_after_what_they_refer_to_with_no_needs_and_go_first() {
    let bed = Bed::spied("implied");
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.implied.test"},
        "spec": {
            "group": "implied.test", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "urgent"},
        "spec": {"priorityClassName": "implied", "containers": [{"name": "app", "image": "example.invalid/app:1"}]},
    });
    bed.releases(json!([
        with("widget", &json!({"apiVersion": "implied.test/v1", "kind": "Widget", "metadata": {"name": "one"}})),
        {"name": "tenant", "namespace": "implied-team", "createNamespace": false},
        with("pod", &pod),
        with("definition", &definition),
        with("space", &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "implied-team"}})),
        with("class", &json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "implied"}, "value": 1})),
    ]));
    let pairs = [
        ("definition", "widget"),
        ("space", "tenant"),
        ("class", "pod"),
    ];
    bed.davit(&["apply"]).exits(0);
    let calls = bed.calls();
    pairs
        .iter()
        .for_each(|(base, user)| assert_before(&calls, base, user));
    bed.davit(&["destroy"]).exits(0);
    let calls = bed.calls();
    pairs
        .iter()
        .for_each(|(base, user)| assert_before(&calls, user, base));
}

#[test]
fn a_release_with_webhooks_or_sync_hooks_comes_before_later_levels() {
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "gate"}});
    let hooked = json!({"name": "gate", "hooks": [{"events": ["postsync"], "command": "true"}]});
    let bed = Bed::spied("gates");
    bed.folder.write("hold-gate", "end db");
    for gate in [with("gate", &webhook), hooked] {
        bed.releases(json!([gate, {"name": "db"}, {"name": "app", "needs": ["db"]}]));
        bed.davit(&["sync"])
            .exits(0)
            .says("app: waits for db, gate");
        assert_before(&bed.calls(), "gate", "app");
    }
}

#[test]
fn order_holds_through_skipped_releases_and_deletions_come_first() {
    let bed = Bed::spied("through");
    let releases = |message: &str, keeps_old: bool| {
        json!([
            {"name": "c", "needs": ["b"], "values": [{"message": message}]},
            {"name": "b", "needs": ["a"]},
            {"name": "a", "values": [{"message": message}]},
            {"name": "old", "installed": keeps_old},
        ])
    };
    bed.releases(releases("one", true))
        .davit(&["apply"])
        .exits(0);
    bed.calls();
    bed.releases(releases("two", false))
        .davit(&["apply"])
        .exits(0);
    assert_eq!(
        bed.calls(),
        [
            "start old",
            "end old",
            "start a",
            "end a",
            "start c",
            "end c"
        ]
    );
    bed.davit(&["sync", "-l", "name!=b"]).exits(0);
    assert_eq!(bed.calls(), ["start a", "end a", "start c", "end c"]);
}

#[test]
fn sub_helmfiles_keep_their_order_unless_it_is_lifted_or_a_need_crosses_it() {
    let bed = Bed::spied("files");
    bed.state("one.yaml", json!({"releases": [{"name": "a"}]}))
        .state("two.yaml", json!({"releases": [{"name": "b"}]}));
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["one.yaml", "two.yaml"]}),
    )
    .davit(&["sync"])
    .exits(0);
    assert_before(&bed.calls(), "a", "b");
    bed.folder.write("hold-a", "end b");
    bed.davit(&["sync", "--parallel-helmfiles"]).exits(0);
    bed.calls();
    bed.state(
        "one.yaml",
        json!({"releases": [{"name": "a", "needs": ["files/b"]}]}),
    )
    .davit(&["sync"])
    .exits(0);
    assert_before(&bed.calls(), "b", "a");
}

#[test]
fn every_failure_is_reported_and_stops_only_what_depends_on_it() {
    let bed = Bed::new("failures");
    bed.releases(json!([
        broken("x"), broken("y"), {"name": "db"}, {"name": "app", "needs": ["db"]}, {"name": "user", "needs": ["x"]},
    ]));
    let fast = bed
        .davit(&[
            "apply",
            "--no-preflight",
            "--fail-fast",
            "--concurrency",
            "1",
        ])
        .exits(1);
    assert_eq!(
        outcomes(&fast),
        [
            "x failed",
            "y not started",
            "db not started",
            "app not started",
            "user blocked by failures/x"
        ]
    );
    let ran = bed
        .davit(&["apply", "--keep-going"])
        .exits(1)
        .says("error: failures/x: ")
        .says("error: failures/y: ");
    assert_eq!(
        outcomes(&ran),
        [
            "x failed",
            "y failed",
            "db installed",
            "app installed",
            "user blocked by failures/x"
        ]
    );
}
