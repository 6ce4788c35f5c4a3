//! Snapshots of a diff and of an apply's summary.

use serde_json::json;

use super::bed::Bed;

/// The closing summary, with every duration and the padding around it replaced.
fn summary(stderr: &str) -> String {
    let is_duration = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with('s') || word == "-"
    };
    let lines = stderr
        .lines()
        .skip_while(|line| !line.starts_with("RELEASE"));
    let masked = lines.map(|line| {
        let words = line.split_whitespace();
        let words = words.map(|word| if is_duration(word) { "[time]" } else { word });
        words.collect::<Vec<_>>().join(" ") + "\n"
    });
    masked.collect()
}

#[test]
fn a_diff_and_the_summary_of_its_apply() {
    let bed = Bed::new("reported");
    bed.releases(json!([{"name": "changed"}, {"name": "removed"}, {"name": "same"}]));
    bed.davit(&["sync"]).exits(0);
    bed.releases(json!([
        {"name": "added"},
        {"name": "changed", "values": [{"message": "goodbye"}]},
        {"name": "removed", "installed": false},
        {"name": "same"},
    ]));
    let diff = bed.davit(&["diff"]).exits(0).stdout;
    // The digest is keyed with UIDs of the cluster.
    insta::assert_snapshot!("diff", diff.split_once("digest: ").unwrap().0);
    let applied = bed.davit(&["apply"]).exits(0);
    insta::assert_snapshot!("apply_summary", summary(&applied.stderr));
}
