//! What `diff` shows, and how stored releases are read.

use serde_json::{Value, json};

use super::bed::{Bed, SANDBOX, assert_shows, outcomes, writes_nothing};
use crate::support::{DAVIT, Ran};

fn object(kind: &str, name: &str, hook: Option<&str>) -> Value {
    let annotations = hook.map(|event| json!({"helm.sh/hook": event}));
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}})
}

#[test]
fn objects_and_hooks_are_compared_and_the_flags_shape_what_is_shown() {
    let bed = Bed::new("diff");
    let old =
        json!({"name": "web", "values": [{"extra": [object("ServiceAccount", "old", None)]}]});
    bed.releases(json!([old, {"name": "same"}, {"name": "gone"}]))
        .davit(&["apply", "--detailed-exitcode"])
        .exits(2);
    assert_eq!(
        bed.davit(&["diff", "--detailed-exitcode"]).exits(0).stdout,
        "diff/web: unchanged\ndiff/same: unchanged\ndiff/gone: unchanged\n"
    );

    let extra = [
        object("ConfigMap", "hook", Some("pre-upgrade")),
        object("ConfigMap", "test", Some("test")),
    ];
    bed.releases(json!([
        {"name": "web", "values": [{"message": "new", "extra": extra}]},
        {"name": "same"},
        {"name": "gone", "installed": false},
    ]));
    let diff = |flags: &[&str]| bed.davit(&[&["diff"], flags].concat()).exits(0);
    let simple = "\
diff/web: upgrade (1 added, 1 changed, 1 removed)
diff, hook, ConfigMap (v1) hook has been added
diff, old, ServiceAccount (v1) has been removed
diff, web, ConfigMap (v1) has changed
diff/same: unchanged
diff/gone: delete (1 removed)
diff, gone, ConfigMap (v1) has been removed
digest: ";
    assert_shows(&diff(&["--output", "simple"]), simple);
    let lines = "has changed:\n...\n    first: one\n-   message: \"hello\"\n+   message: \"new\"\n    last: two\n\n";
    assert_shows(&diff(&["--context", "1"]), lines);
    assert_shows(&diff(&["--diff-args", "--context 1"]), lines);
    assert_shows(&diff(&[]), "has changed:\n  apiVersion: v1\n");
    assert_shows(&diff(&["--color"]), "\x1b[32m+   message: \"new\"");
    assert_shows(&diff(&["--no-hooks"]), "upgrade (1 changed, 1 removed)");
    assert_shows(
        &diff(&["--include-tests"]),
        "upgrade (2 added, 1 changed, 1 removed)",
    );
    assert_shows(
        &diff(&["--suppress", "ConfigMap"]),
        "web, ConfigMap (v1) has changed (not shown)",
    );
    assert_shows(
        &diff(&["--suppress-output-line-regex", "message:"]),
        "web, ConfigMap (v1) has changed (not shown)",
    );
    assert_eq!(diff(&["--suppress-diff"]).stdout.lines().count(), 4);
    diff(&["--diff-args", "--find-renames 0.5"]).says("--find-renames has no effect");

    let document: Value = serde_json::from_str(
        &bed.davit(&["diff", "--output=json", "--detailed-exitcode"])
            .exits(2)
            .stdout,
    )
    .unwrap();
    assert_eq!(
        (&document["schemaVersion"], &document["changed"]),
        (&json!(1), &json!(true))
    );
    assert_eq!(document["releases"][0]["objects"][2]["change"], "modified");
    assert!(
        document["releases"][0]["objects"][2]["lines"]
            .as_array()
            .unwrap()
            .contains(&json!("+   message: \"new\""))
    );
    assert_eq!(bed.history("web"), ["deployed"]);

    let document: Value =
        serde_json::from_str(&bed.davit(&["apply", "--output=json"]).exits(0).stdout).unwrap();
    let outcomes: Vec<&Value> = document["releases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|release| &release["outcome"])
        .collect();
    assert_eq!(outcomes, ["upgraded", "unchanged", "deleted"]);
}

#[test]
fn interactive_writes_nothing_without_a_yes() {
    let bed = Bed::new("interactive");
    bed.releases(json!([{"name": "web"}]));
    let answer = |command, text, code| {
        let input = std::fs::File::open(bed.folder.write("answer", text).path("answer")).unwrap();
        Ran::of(bed.command(DAVIT, &[command, "-i"]).stdin(input))
            .exits(code)
            .says("Go ahead?")
    };
    for (refusal, code) in [("n\n", 0), ("maybe\n", 1), ("", 1)] {
        assert_eq!(
            outcomes(&answer("apply", refusal, code)),
            ["web not started"]
        );
    }
    assert!(bed.requests().iter().all(writes_nothing));
    assert_shows(&answer("sync", "y\n", 0), "ConfigMap (v1) has been added");
    assert_eq!(outcomes(&answer("destroy", "no\n", 0)), ["web not started"]);
    assert_eq!(bed.history("web"), ["deployed"]);
}

#[test]
fn live_also_shows_what_was_edited_or_deleted_by_hand() {
    let mut bed = Bed {
        helm: crate::support::helm3(),
        ..Bed::new("live")
    };
    let mut secret = object("Secret", "web", None);
    secret["stringData"] = json!({"key": "value"});
    bed.releases(json!([{"name": "web", "values": [{"pod": {"delay": 0}, "extra": [secret]}]}]))
        .davit(&["apply"])
        .exits(0);
    bed.davit(&["diff", "--live", "--detailed-exitcode"])
        .exits(0);
    bed.by_hand("kubectl", &["scale", "deployment", "web", "--replicas=2"]);
    bed.by_hand("kubectl", &["set", "env", "deployment", "web", "DEBUG=1"]);
    bed.by_hand("kubectl", &["delete", "configmap", "web"]);
    bed.davit(&["diff", "--detailed-exitcode"]).exits(0);
    let ran = bed
        .davit(&["diff", "--live", "--detailed-exitcode"])
        .exits(2);
    assert_shows(&ran, "live/web: unchanged (2 changed in the cluster)");
    assert_shows(&ran, "ConfigMap (v1) was deleted in the cluster");
    assert_shows(&ran, "-   replicas: 1\n+   replicas: 2\n");
    assert!(
        ran.stdout
            .lines()
            .any(|line| line.starts_with('+') && line.ends_with("name: DEBUG")),
        "{}",
        ran.stdout
    );
    bed.env.push(("HELM_DIFF_THREE_WAY_MERGE", "true".into()));
    assert_eq!(outcomes(&bed.davit(&["apply"]).exits(0)), ["web upgraded"]);
    assert!(!bed.config_map("web").is_null());
}

#[test]
fn releases_are_read_from_config_maps_or_through_helm_as_the_driver_says() {
    let mut bed = Bed::new("drivers");
    bed.env.push(("HELM_DRIVER", "configmap".into()));
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    assert!(
        bed.history("web").is_empty() && !bed.config_map("sh.helm.release.v1.web.v1").is_null()
    );
    assert_eq!(outcomes(&bed.davit(&["apply"]).exits(0)), ["web unchanged"]);
    // davit is told of a driver that it cannot read, while helm finds the release where it is.
    bed.helm = bed.folder.script(
        "helm",
        "#!/bin/sh\nHELM_DRIVER=configmap exec helm \"$@\"\n",
    );
    bed.env = vec![("HELM_DRIVER", "sql".into())];
    bed.releases(json!([{"name": "web"}, {"name": "new"}]));
    assert_shows(
        &bed.davit(&["diff", "--suppress-diff"]).exits(0),
        "drivers/web: unchanged\ndrivers/new: install (1 added)\n",
    );
}

#[test]
fn many_namespaces_are_read_at_once_or_else_one_by_one() {
    let mut bed = Bed::new("scopes");
    let namespaces = ["scopes", "scopes-1", "scopes-2", "scopes-3", "scopes-4"];
    bed.releases(
        namespaces
            .iter()
            .map(|namespace| json!({"name": "web", "namespace": namespace}))
            .collect(),
    );
    bed.by_hand("helm", &["install", "web", "./app", "--create-namespace"]);
    let lists = |bed: &Bed| {
        bed.requests()
            .iter()
            .filter(|it| it.verb == "list" && it.uri.contains("/secrets"))
            .count()
    };
    assert_shows(
        &bed.davit(&["diff", "--set", "message=new"]).exits(0),
        "scopes/web: upgrade",
    );
    assert_eq!(
        lists(&bed),
        1 + 1,
        "the second is for the releases that have no deployed revision"
    );
    bed.restrict(&namespaces, &["secrets"]);
    assert_shows(
        &bed.davit(&["diff", "--set", "message=new"]).exits(0),
        "scopes/web: upgrade",
    );
    assert_eq!(lists(&bed), 2 + (1 + 5) + (1 + 4));
}

#[test]
fn the_latest_revision_is_found_beyond_the_first_page() {
    let bed = Bed::new("pages");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    let labels = json!({"owner": "helm", "name": "web", "status": "failed", "version": "0"});
    let older = |n| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("a{n}"), "namespace": "pages", "labels": labels}});
    SANDBOX
        .apply(&(0..260).map(older).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(
        bed.davit(&["diff"]).exits(0).stdout,
        "pages/web: unchanged\n"
    );
}
