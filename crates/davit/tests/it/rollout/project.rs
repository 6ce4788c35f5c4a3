//! Ownership, pruning and protection.

use serde_json::{Value, json};

use super::bed::{Bed, assert_shows, claim, holding, objects, outcomes, under_both_helms};
use crate::support::Ran;

/// A bed whose project is named after its namespace.
fn named(namespace: &'static str) -> Bed {
    let mut bed = Bed::new(namespace);
    bed.env.push(("DAVIT_PROJECT", namespace.to_owned()));
    bed
}

fn orphans(bed: &Bed, args: &[&str]) -> Vec<Value> {
    let diff = bed.json(&[&["diff"], args].concat(), 0);
    diff["orphans"]
        .as_array()
        .unwrap()
        .iter()
        .map(|orphan| orphan["name"].clone())
        .collect()
}

#[test]
fn orphans_are_named_and_pruned_last_in_reverse_order_and_nothing_else_is() {
    let bed = named("prune");
    bed.releases(json!([{"name": "app", "needs": ["db"]}, {"name": "db"}, {"name": "web"}]));
    Ran::of(&mut bed.command("helmfile", &["sync"])).exits(0);
    bed.davit(&["apply", "--detailed-exitcode"]).exits(0);
    assert_eq!(bed.history("db").len(), 1, "marking makes no revision");
    bed.by_hand("helm", &["install", "by-hand", "./app"]);
    bed.state(
        "helmfile.yaml",
        json!({"environments": {"default": {}, "test": {}}, "releases": [{"name": "theirs"}]}),
    );
    bed.davit(&["apply", "--project=prune-other"]).exits(0);
    bed.davit(&["apply"])
        .exits(1)
        .says("belongs to project prune-other");
    bed.state(
        "helmfile.yaml",
        json!({"environments": {"test": {}}, "releases": [{"name": "tested"}]}),
    );
    bed.davit(&["apply", "-e", "test"]).exits(0);

    bed.releases(json!([{"name": "web", "values": [{"message": "new"}]}]));
    assert_eq!(orphans(&bed, &[]), ["app", "db"]);
    assert_shows(&bed.davit(&["diff"]).exits(0), "prune/db: orphan");
    assert_eq!(
        objects(&bed.json(&["diff", "--prune"], 0), "change"),
        ["web modified", "app removed", "db removed"]
    );
    let ran = bed.davit(&["apply", "--prune"]).exits(0);
    assert_eq!(
        outcomes(&ran),
        ["web upgraded", "app deleted", "db deleted"]
    );
    assert!(
        ["by-hand", "theirs", "tested"]
            .iter()
            .all(|name| bed.history(name) == ["deployed"])
    );
}

#[test]
fn what_a_run_merely_leaves_out_is_no_orphan() {
    let bed = named("left-out");
    let state = |on: bool, files: &[&str]| {
        let values = json!({"default": {"values": [{"flag": {"enabled": on}}]}});
        json!({"environments": values, "missingFileHandler": "Warn", "helmfiles": files, "releases": [{"name": "optional", "condition": "flag.enabled"}]})
    };
    bed.state(
        "a.yaml",
        json!({"releases": [{"name": "a"}, {"name": "dropped"}]}),
    );
    bed.state("b.yaml", json!({"releases": [{"name": "b"}]}));
    bed.state("helmfile.yaml", state(true, &["a.yaml", "b.yaml"]))
        .davit(&["apply"])
        .exits(0);
    bed.state("helmfile.yaml", state(false, &["a.yaml", "b.yaml"]));
    for args in [&[][..], &["-l", "name=a"], &["-f", "a.yaml"]] {
        assert!(orphans(&bed, args).is_empty(), "{args:?}");
    }

    bed.state("a.yaml", json!({"releases": [{"name": "a"}]}));
    bed.davit(&["apply", "--prune", "-l", "name=a"])
        .exits(0)
        .says("nothing is pruned under a selector");
    bed.state("helmfile.yaml", state(true, &["a.yaml", "moved.yaml"]));
    bed.davit(&["apply", "--prune"])
        .exits(1)
        .says("a sub-helmfile is missing");
    bed.releases(json!([]))
        .davit(&["apply", "--prune"])
        .exits(1)
        .says("declare no release");
    let failing = json!({"name": "a", "values": [{"message": "new"}], "hooks": [{"events": ["presync"], "command": "false"}]});
    let ran = bed
        .releases(json!([failing]))
        .davit(&["apply", "--prune"])
        .exits(1);
    assert_eq!(
        outcomes(&ran)[1..],
        [
            "optional not started",
            "b not started",
            "dropped not started"
        ]
    );
}

#[test]
fn a_user_who_may_list_only_some_namespaces_is_told_what_was_not_seen() {
    let mut bed = named("few-rights");
    bed.releases(json!([{"name": "web"}, {"name": "old"}]))
        .davit(&["apply"])
        .exits(0);
    bed.restrict(&[bed.namespace], &["secrets"]);
    let ran = bed
        .releases(json!([{"name": "web"}]))
        .davit(&["diff"])
        .exits(0);
    assert_shows(
        &ran.says("orphans outside the namespaces [few-rights] could not be seen"),
        "old: orphan",
    );
}

#[test]
fn protection_outlives_the_entry_and_stops_every_loss_before_the_first_write() {
    under_both_helms(["protect-3", "protect-4"], |bed| {
        let project = &format!("--project={}", bed.namespace);
        let mut db = holding("db", &[claim("data")]);
        db["labels"] = json!({"davit.dev/protect": "true"});
        bed.releases(json!([db, {"name": "web"}]))
            .davit(&["apply", project])
            .exits(0);
        let web = json!({"name": "web", "values": [{"message": "new"}]});
        for (releases, command) in [
            (
                json!([{"name": "db"}, web]),
                &["apply", "--no-preflight"][..],
            ),
            (json!([{"name": "db", "installed": false}, web]), &["sync"]),
            (json!([{"name": "db"}, web]), &["destroy"]),
            (json!([web]), &["apply", "--prune"]),
            (json!([web]), &["rollback", "--uninstall"]),
        ] {
            bed.releases(releases)
                .davit(&[command, &[project]].concat())
                .exits(1)
                .says("--unprotect db");
            assert_eq!(
                [bed.history("db"), bed.history("web")],
                [["deployed"], ["deployed"]],
                "{command:?}"
            );
        }
        bed.davit(&["apply", "--prune", "--unprotect=db", project])
            .exits(0);
        assert!(bed.history("db").is_empty());
    });
}
