//! `apply --live`, `status --output`, and `--stuck-timeout`.

use serde_json::{Value, json};

use super::bed::{Bed, SANDBOX, assert_shows, definition, outcomes, under_both_helms};

#[test]
fn changes_by_hand_are_undone_for_good_and_a_controllers_are_left() {
    SANDBOX
        .apply(&[definition(
            "repair.test",
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
        )])
        .unwrap();
    under_both_helms(["repair-3", "repair-4"], |bed| {
        let widget = json!({"apiVersion": "repair.test/v1", "kind": "Widget", "metadata": {"name": "one"}, "spec": {"size": 1}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"key": "value"}});
        let release = |message: &str| json!([{"name": "web", "values": [{"message": message, "pod": {"delay": 0}, "extra": [widget, secret]}]}]);
        bed.releases(release("one")).davit(&["apply"]).exits(0);
        let patch = |object: &str, manager: &str, patch: Value| {
            bed.by_hand(
                "kubectl",
                &[
                    "patch",
                    object,
                    "--type=merge",
                    "--field-manager",
                    manager,
                    "--patch",
                    &patch.to_string(),
                ],
            );
        };
        patch(
            "configmap/web",
            "kubectl-edit",
            json!({"data": {"message": "edited", "debug": "on", "first": null}}),
        );
        patch(
            "configmap/web",
            "injector",
            json!({"data": {"injected": "yes"}}),
        );
        patch(
            "widget.repair.test/one",
            "kubectl-edit",
            json!({"spec": {"size": 2}}),
        );
        patch(
            "deployment/web",
            "autoscaler",
            json!({"spec": {"replicas": 2}}),
        );
        bed.by_hand("kubectl", &["set", "env", "deployment", "web", "DEBUG=1"]);
        bed.by_hand("kubectl", &["delete", "secret", "web"]);

        let diff = bed.davit(&["diff", "--live"]).exits(0);
        assert_shows(&diff, "# data.message: by kubectl-edit at 20");
        let digest = diff.stdout.split_whitespace().last().unwrap();
        assert_eq!(
            outcomes(&bed.davit(&["apply", "--live", "--expect", digest]).exits(0)),
            ["web repaired"]
        );
        assert_eq!(
            bed.config_map("web")["data"],
            json!({"first": "one", "message": "one", "last": "two", "injected": "yes"})
        );
        assert_eq!(
            bed.get("/apis/repair.test/v1", "widgets/one")["spec"]["size"],
            1
        );
        let spec = &bed.get("/apis/apps/v1", "deployments/web")["spec"];
        assert!(
            spec["replicas"] == 2 && spec["template"]["spec"]["containers"][0]["env"].is_null(),
            "{spec}"
        );
        assert!(!bed.get("/api/v1", "secrets/web").is_null());
        bed.davit(&["apply", "--live", "--detailed-exitcode"])
            .exits(0);
        assert_eq!(bed.history("web").len(), 1);

        // helm can go on from a repaired field, and from one that is repaired in the same run.
        patch(
            "deployment/web",
            "autoscaler",
            json!({"spec": {"replicas": 1}}),
        );
        patch(
            "configmap/web",
            "kubectl-edit",
            json!({"data": {"last": "edited"}}),
        );
        bed.releases(release("two"))
            .davit(&["apply", "--live"])
            .exits(0);
        assert_eq!(bed.config_map("web")["data"]["last"], "two");
    });
}

#[test]
fn status_has_a_row_for_each_release_and_fails_for_one_that_is_not_ready() {
    let bed = Bed::new("rows");
    let good = json!({"name": "good", "wait": true, "values": [{"pod": {"delay": 0}}]});
    let bad =
        json!({"name": "bad", "wait": true, "timeout": 600, "values": [{"pod": {"cpu": 1000}}]});
    let ran = bed
        .releases(json!([good, bad]))
        .davit(&["apply", "--stuck-timeout=0"])
        .exits(1);
    assert_eq!(
        outcomes(&ran.says("could not start within --stuck-timeout")),
        ["good installed", "bad failed"]
    );

    bed.releases(json!([good, bad, {"name": "absent"}]));
    let status = bed.json(&["status"], 1);
    let row = |release: &Value| {
        json!([
            release["name"],
            release["revision"],
            release["status"],
            release["ready"]
        ])
    };
    let expected = json!([
        ["good", 1, "deployed", true],
        ["bad", 1, "failed", false],
        ["absent", null, "not-installed", false]
    ]);
    assert_eq!(
        status["releases"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect::<Value>(),
        expected
    );
    assert_shows(
        &bed.davit(&["status", "--output=table"]).exits(1),
        "0/1   Deployment bad: no node can take its pod",
    );
    assert_shows(
        &bed.davit(&["status", "--output=table", "-l", "name=good"])
            .exits(0),
        "rows/good  app-0.1.0  1 ",
    );
}

/// The records are copies of one that helm wrote, since helm would take minutes for them all.
#[test]
fn status_and_the_search_for_orphans_take_as_many_requests_for_any_number_of_releases() {
    let mut bed = Bed::new("many");
    bed.env.push(("DAVIT_PROJECT", "many".to_owned()));
    let release = |number: usize| json!({"name": format!("r{number}"), "wait": true, "values": [{"pod": {"delay": 0}}]});
    bed.releases(json!([release(0)])).davit(&["apply"]).exits(0);
    let model = bed.get("/api/v1", "secrets/sh.helm.release.v1.r0.v1");
    let copy = |number: usize| {
        let mut labels = model["metadata"]["labels"].clone();
        labels["name"] = format!("r{number}").into();
        let metadata = json!({"name": format!("sh.helm.release.v1.r{number}.v1"), "namespace": "many", "labels": labels});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": model["data"]})
    };
    let most = if std::env::var_os("DAVIT_SOAK").is_some() {
        1000
    } else {
        300
    };
    let requests = [(1, 2), (2, most)].map(|(first, count)| {
        SANDBOX
            .apply(&(first..count).map(copy).collect::<Vec<_>>())
            .unwrap();
        let before = bed.requests().len();
        bed.releases((0..count).map(release).collect())
            .json(&["status"], 0);
        let diff = bed.releases(json!([release(0)])).json(&["diff"], 0);
        assert_eq!(diff["orphans"].as_array().unwrap().len(), count - 1);
        bed.requests().len() - before
    });
    assert_eq!(requests[0], requests[1]);
}
