//! When a release is left alone, and when it must not be.

use serde_json::json;

use super::bed::{Bed, assert_shows, outcomes};
use crate::support::Ran;

fn apply(bed: &Bed) -> Vec<String> {
    outcomes(&bed.davit(&["apply"]).exits(0))
}

fn config_map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {value}\n")
}

#[test]
fn unchanged_releases_cost_one_list_no_write_and_no_helm_upgrade() {
    let bed = Bed::spied("nothing");
    bed.releases((0..3).map(|n| json!({"name": format!("r{n}")})).collect())
        .davit(&["sync"])
        .exits(0);
    assert_eq!(bed.calls().len(), 2 * 3, "one write for each release");
    let before = bed.requests().len();
    assert_eq!(
        apply(&bed),
        ["r0 unchanged", "r1 unchanged", "r2 unchanged"]
    );
    assert!(bed.calls().is_empty());
    let requests = bed.requests().split_off(before);
    assert!(
        requests
            .iter()
            .all(|request| matches!(&*request.verb, "get" | "list")),
        "{requests:?}"
    );
    assert_eq!(
        requests
            .iter()
            .filter(|request| request.uri.contains("/namespaces/"))
            .count(),
        1,
        "{requests:?}"
    );
}

#[test]
fn an_edit_that_the_renderer_hides_is_deployed_all_the_same() {
    let mut bed = Bed::new("hidden-edit");
    bed.folder.chart("parent", &config_map("parent", "before"));
    bed.folder.write(
        "parent/charts/sub/Chart.yaml",
        "apiVersion: v2\nname: sub\nversion: 0.1.0\n",
    );
    bed.folder.write(
        "parent/charts/sub/templates/all.yaml",
        config_map("sub", "before"),
    );
    bed.releases(json!([{"name": "web", "chart": "./parent"}]))
        .davit(&["apply"])
        .exits(0);
    for (name, template) in [
        ("parent", "parent/templates/all.yaml"),
        ("sub", "parent/charts/sub/templates/all.yaml"),
    ] {
        bed.folder
            .write(template, config_map(name, &format!("after-{name}")));
        let blind = format!(
            "#!/bin/sh\n[ \"$1\" = template ] || exec helm \"$@\"\nhelm \"$@\" | sed s/after-{name}/before/\n"
        );
        bed.helm = bed.folder.script(&format!("blind-to-{name}"), &blind);
        assert!(
            !bed.davit(&["template", "--renderer=helm"])
                .exits(0)
                .stdout
                .contains(&format!("after-{name}"))
        );
        assert_shows(
            &bed.davit(&["apply", "--renderer=helm"]).exits(0),
            &format!("+   value: after-{name}"),
        );
        assert_eq!(
            bed.config_map(name)["data"]["value"],
            format!("after-{name}")
        );
    }
}

#[test]
fn the_digest_does_not_vouch_for_an_upgrade_by_hand() {
    let bed = Bed::spied("by-hand");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    bed.by_hand("helm", &["upgrade", "web", "./app"]);
    bed.davit(&["diff"]).exits(0);
    bed.calls();
    assert_eq!(apply(&bed), ["web unchanged"]);
    assert_eq!(bed.calls(), ["dry-run web"]);
    assert_eq!(apply(&bed), ["web unchanged"]);
    assert!(
        bed.calls().is_empty(),
        "the first apply has stamped the record"
    );
    assert_eq!(bed.history("web").len(), 2);
    bed.by_hand(
        "helm",
        &["upgrade", "web", "./app", "--set", "message=edited"],
    );
    assert_eq!(apply(&bed), ["web upgraded"]);
    assert_eq!(bed.config_map("web")["data"]["message"], "hello");
}

#[test]
fn a_failed_release_is_upgraded_though_its_manifests_match() {
    let bed = Bed::new("failed");
    bed.releases(json!([{"name": "web", "values": [{"pod": {"delay": 3600}}]}]));
    bed.davit(&["apply", "--wait", "--timeout", "1"]).exits(1);
    assert_shows(
        &bed.davit(&["apply"]).exits(0),
        "upgrade (the latest revision is failed)",
    );
    assert_eq!(bed.history("web").last().unwrap(), "deployed");
}

const GENERATED: &str = r#"apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
stringData:
  token: {{ randAlphaNum 20 | quote }}
  derived: {{ print .Values.password (randAlphaNum 8) | sha256sum | quote }}
"#;

#[test]
fn generated_secret_data_alone_is_no_change_whoever_deployed_it() {
    let bed = Bed::new("generated");
    bed.folder.chart("random", GENERATED);
    let both = |password: &str| {
        ["ours", "theirs"].map(
            |name| json!({"name": name, "chart": "./random", "values": [{"password": password}]}),
        )
    };
    bed.releases(json!(both("one")))
        .davit(&["apply", "-l", "name=ours"])
        .exits(0);
    Ran::of(&mut bed.command("helmfile", &["sync", "-l", "name=theirs"])).exits(0);
    for renderer in ["--renderer=native", "--renderer=helm"] {
        let ran = bed
            .davit(&["diff", "--detailed-exitcode", renderer])
            .exits(0);
        assert_eq!(
            ran.stdout
                .matches("Secret (v1) differs only in generated data")
                .count(),
            2,
            "{}",
            ran.stdout
        );
    }
    bed.releases(json!(both("two")));
    assert_eq!(apply(&bed), ["ours upgraded", "theirs upgraded"]);
}

#[test]
fn generated_secret_data_is_no_change_in_a_patched_chart_either() {
    let bed = Bed::new("generated-patched");
    bed.folder.chart("random", GENERATED);
    let apply_with = |password: &str, fields: serde_json::Value| {
        let patch = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": fields});
        bed.releases(json!([{"name": "web", "chart": "./random", "values": [{"password": password}], "strategicMergePatches": [patch]}]));
        apply(&bed)
    };
    assert_eq!(apply_with("one", json!({"added": "a"})), ["web installed"]);
    assert_eq!(apply_with("one", json!({"added": "a"})), ["web unchanged"]);
    assert_eq!(apply_with("two", json!({"added": "a"})), ["web upgraded"]);
    assert_eq!(
        apply_with("two", json!({"added": "a", "token": "fixed"})),
        ["web upgraded"]
    );
}

#[test]
fn a_random_annotation_on_a_pod_template_is_a_restart() {
    let bed = Bed::new("restart");
    let template = bed.folder.read("app/templates/all.yaml");
    bed.folder.chart(
        "app",
        &template.replace(
            "      annotations:\n",
            "      annotations:\n        roll: x{{ randAlphaNum 12 }}\n",
        ),
    );
    bed.releases(json!([{"name": "web", "values": [{"pod": {"delay": 0}}]}]));
    assert_eq!(
        [apply(&bed), apply(&bed)],
        [["web installed"], ["web upgraded"]]
    );
}

#[test]
fn a_release_that_reads_the_cluster_is_compared_again_at_its_turn() {
    let bed = Bed::new("compared-again");
    let read = r#"{{ (lookup "v1" "ConfigMap" .Release.Namespace "source").data.message | required "no source" }}"#;
    bed.folder.chart("copy", &config_map("copy", read));
    let releases = |message: &str| json!([{"name": "source", "values": [{"message": message}]}, {"name": "copy", "chart": "./copy", "needs": ["source"]}]);
    bed.releases(releases("one"))
        .davit(&["apply", "-l", "name=copy"])
        .exits(1);
    assert_shows(
        &bed.davit(&["diff"]).exits(0),
        "copy: install (it can be rendered only once earlier changes are made)",
    );
    assert_eq!(apply(&bed), ["source installed", "copy installed"]);
    assert_shows(
        &bed.releases(releases("two")).davit(&["diff"]).exits(0),
        "copy: unchanged",
    );
    assert_shows(&bed.davit(&["apply"]).exits(0), "+   value: two");
    assert_eq!(bed.config_map("copy")["data"]["value"], "two");
    assert_eq!(apply(&bed), ["source unchanged", "copy unchanged"]);
}

#[test]
fn a_second_sub_helmfile_reads_what_the_first_creates() {
    let bed = Bed::new("second-file");
    let read = r#"{{ exec "kubectl" (list "get" "configmap" "source" "-n" "second-file" "-o" "jsonpath={.data.message}") }}"#;
    bed.state(
        "first.yaml",
        json!({"releases": [{"name": "source", "values": [{"message": "made"}]}]}),
    );
    let second = format!(
        "releases:\n- name: copy\n  namespace: second-file\n  chart: ./app\n  values:\n  - message: {read}\n"
    );
    bed.folder.write("second.yaml.gotmpl", second);
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["first.yaml", "second.yaml.gotmpl"]}),
    );
    assert_shows(
        &bed.davit(&["diff"]).exits(1).says("the diff is incomplete"),
        "source: install",
    );
    assert_eq!(apply(&bed), ["source installed", "copy installed"]);
    assert_eq!(bed.config_map("copy")["data"]["message"], "made");
}

#[test]
fn a_release_that_one_file_deletes_and_a_later_one_wants_ends_up_installed() {
    let bed = Bed::new("moved");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    bed.state(
        "old.yaml",
        json!({"releases": [{"name": "web", "installed": false}]}),
    );
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["old.yaml"], "releases": [{"name": "web"}]}),
    );
    assert_eq!(apply(&bed), ["web deleted", "web installed"]);
}

#[test]
fn reused_values_are_compared_as_helm_merges_them() {
    let bed = Bed::new("reuse");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply", "--set", "message=kept"])
        .exits(0);
    bed.davit(&["diff", "--detailed-exitcode", "--reuse-values"])
        .exits(0);
    bed.davit(&["diff", "--detailed-exitcode"]).exits(2);
}
