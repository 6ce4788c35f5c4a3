//! What an earlier release or hook produces is read at a release's turn, as under helmfile.

use serde_json::json;

use super::bed::Bed;

fn message(bed: &Bed, release: &str) -> serde_json::Value {
    bed.config_map(release)["data"]["message"].clone()
}

#[test]
fn values_and_charts_that_a_hook_writes_again_are_read_after_it() {
    let bed = Bed::new("from-hook");
    let script = "cp given.yaml made.yaml && cp given.yaml made/values.yaml";
    let hooks = json!([{"events": ["postsync"], "command": "sh", "args": ["-c", script]}]);
    let later =
        json!([{"name": "values", "values": ["made.yaml"]}, {"name": "chart", "chart": "./made"}]);
    bed.folder
        .chart("made", &bed.folder.read("app/templates/all.yaml"))
        .write("made.yaml", "message: none");
    bed.state(
        "1.yaml",
        json!({"releases": [{"name": "first", "values": ["given.yaml"], "hooks": hooks}]}),
    )
    .state("2.yaml", json!({"releases": later}))
    .state("helmfile.yaml", json!({"helmfiles": ["1.yaml", "2.yaml"]}));
    for (command, word) in [("sync", "one"), ("apply", "two")] {
        bed.folder.write("given.yaml", format!("message: {word}"));
        bed.davit(&[command]).exits(0);
        assert_eq!(
            [message(&bed, "values"), message(&bed, "chart")],
            [word, word],
            "{command}"
        );
    }
    bed.davit(&["diff", "--detailed-exitcode"]).exits(0);
}

#[test]
fn values_that_read_the_cluster_are_read_once_their_needs_are_deployed() {
    let bed = Bed::new("from-release");
    // This fails until the first release is installed.
    let read = r#"{{ exec "kubectl" (list "get" "configmap" "first" "-n" "from-release" "-o" "jsonpath={.data.message}") }}"#;
    bed.folder
        .write("read.yaml.gotmpl", format!("message: {read}"));
    for (command, word) in [("sync", "one"), ("apply", "two")] {
        bed.releases(json!([
            {"name": "first", "values": [{"message": word}]},
            {"name": "second", "needs": ["from-release/first"], "values": ["read.yaml.gotmpl"]},
        ]));
        bed.davit(&[command]).exits(0);
        assert_eq!(message(&bed, "second"), word, "{command}");
    }
}
