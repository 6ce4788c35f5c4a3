//! Snapshots of the reports that need no cluster, for the example shop.
//!
//! After a deliberate change, run the tests with `INSTA_UPDATE=always`, and review the difference.

use crate::support::{DAVIT, Folder, Ran, repository};

fn shop(args: &[&str]) -> String {
    let folder = Folder::new();
    let mut command = folder.command(DAVIT, args);
    // Without git, a report names no commit.
    let ran = Ran::of(
        command
            .current_dir(repository("examples/shop"))
            .env("PATH", "/nonexistent"),
    );
    ran.exits(0).stdout
}

fn plan(format: &str) -> String {
    let files = ["--capacity=capacity.yaml", "--subnets=subnets.json"];
    shop(&[&["plan", "--offline", "--output", format], &files[..]].concat())
}

#[test]
fn plan_as_text() {
    insta::assert_snapshot!(plan("text"));
}

#[test]
fn plan_as_markdown() {
    insta::assert_snapshot!(plan("markdown"));
}

#[test]
fn plan_as_json() {
    insta::assert_snapshot!(plan("json"));
}

#[test]
fn plan_as_html() {
    // The page is written without line ends, which would make any difference one long line.
    insta::assert_snapshot!(plan("html").replace("><", ">\n<"));
}

#[test]
fn list_of_releases() {
    insta::assert_snapshot!(shop(&["list"]));
}
