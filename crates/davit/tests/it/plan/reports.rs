//! The formats for people.

use super::{run, workload};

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
            "0.0765",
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
