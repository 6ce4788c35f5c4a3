//! The formats for people.

use serde_json::json;

use super::{Plan, capacity, run, stream, web, with, workload};
use crate::support::{Folder, Ran};

const HOSTILE: &str = "<script>|`@all\u{1b}[2J\n# x";

fn report(format: &str) -> String {
    let manifests = [
        workload("Deployment", HOSTILE, 1, "1"),
        workload("Deployment", "huge", 2, "4000"),
    ];
    run(&manifests, &[], &["--output", format]).exits(4).stdout
}

#[test]
fn every_format_gives_the_verdict_the_nodes_and_the_obstacle() {
    for format in ["text", "markdown", "html"] {
        let report = report(format);
        for text in [
            "It does not fit: no place for 2 pods.",
            "1 × c6a.large",
            "default/Deployment/huge",
            "fix: ",
            "0.0787",
        ] {
            assert!(
                report.contains(text),
                "no {text:?} in the {format}:\n{report}"
            );
        }
    }
}

#[test]
fn names_stay_text() {
    assert!(report("text").contains("<script>|`@all\\u{1b}[2J\\n# x"));
    assert!(
        report("markdown")
            .contains("&lt;script&gt;\\|\\`@\u{200b}all\\\\u{1b}\\[2J\\\\n#\u{200b} x")
    );
    let page = report("html");
    assert!(
        page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\u{1b}')
    );
}

#[test]
fn the_page_loads_nothing() {
    let page = report("html");
    assert!(
        ["src=", "href=", "url(", "@import"]
            .iter()
            .all(|reference| !page.contains(reference))
    );
}

#[test]
fn gpus_get_a_column_and_burstable_types_a_warning() {
    let pool = |family: &str| with(capacity(family).remove(0), "/metadata/name", family.into());
    let trainer = web(
        1,
        json!({"containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}),
    );
    for format in ["text", "markdown", "html"] {
        let with_gpu = run(&[pool("g5"), trainer.clone()], &[], &["--output", format])
            .exits(0)
            .stdout;
        assert!(
            with_gpu.contains("GPUs")
                && with_gpu.contains("1/1")
                && !with_gpu.contains("burstable"),
            "{with_gpu}"
        );
        assert!(!report(format).contains("GPUs"));
    }
    Plan::of(&[pool("t3"), web(1, json!({}))], &[]).mentions("warnings", "burstable (t3.");
}

#[test]
fn markdown_folds_a_long_table_and_never_the_verdict_or_the_pools() {
    let manifests: Vec<_> = (0..12)
        .map(|n| workload("Deployment", &format!("app-{n}"), 1, "1"))
        .collect();
    let report = run(&manifests, &[], &["--output=markdown"]).exits(0).stdout;
    let (open, folded) = report.split_once("<details>").unwrap();
    assert!(
        open.contains("a month") && open.contains("#### Cost by pool") && !open.contains("app-1"),
        "{open}"
    );
    assert!(folded.starts_with("\n<summary>Cost by workload ("));
}

#[test]
fn a_report_that_is_passed_on_names_the_environment_and_the_commit() {
    let folder = Folder::new();
    let state = "environments: {staging: {}}\n---\nreleases: [{name: web, chart: ./web}]\n";
    folder
        .chart(
            "web",
            &stream(&[capacity("c6a"), vec![web(1, json!({}))]].concat()),
        )
        .write("helmfile.yaml", state);
    let script = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git rev-parse HEAD";
    let commit = Ran::of(&mut folder.command("sh", &["-c", script]))
        .exits(0)
        .stdout;
    let subject = format!("Environment staging, commit {}", &commit[..12]);
    let plan = |format| {
        folder
            .davit(&["plan", "--offline", "-e", "staging", "-o", format])
            .exits(0)
            .stdout
    };
    assert!(plan("html").contains(&format!("{subject}<")) && plan("markdown").contains(&subject));
    folder.write("helmfile.yaml", format!("{state}# more\n"));
    assert!(plan("html").contains(&format!("{subject} with uncommitted changes")));
}
