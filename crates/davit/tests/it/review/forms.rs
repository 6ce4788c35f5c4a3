//! The review as text and as Markdown.

use serde_json::{Value, json};

use super::{assert_has, commit, project, review, with_git_alone};
use crate::support::Ran;

fn config_map(name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
}

#[test]
fn a_new_chart_version_shows_its_images_and_folds_its_labels() {
    let folder = project();
    commit(&folder);
    folder.write(
        "web/Chart.yaml",
        folder.read("web/Chart.yaml").replace("0.1.0", "0.2.0"),
    );
    let shown = review(&folder, &[]).exits(0).stdout;
    assert_has(
        &shown,
        &[
            "chart web 0.1.0 → 0.2.0",
            "web:0.1.0 → web:0.2.0 in shop/web: Deployment web",
            "the version labels of 1 object",
        ],
    );
    assert!(!shown.contains("@@"), "{shown}");
    assert_has(
        &review(&folder, &["--output", "diff"]).exits(0).stdout,
        &["shop, web, Deployment (apps) has changed:", "web-0.2.0"],
    );
}

#[test]
fn a_value_that_is_newly_unused_gets_a_warning_and_an_old_one_does_not() {
    let folder = project();
    folder.write("values.yaml", "old: 1\n");
    commit(&folder);
    folder.write("values.yaml", "old: 1\nreplikas: 2\n");
    let shown = review(&folder, &[]).exits(0).stdout;
    assert_has(
        &shown,
        &["values.yaml:2: `replikas` is not read; did you mean `replicas`?"],
    );
    assert!(!shown.contains("`old`"), "{shown}");
}

#[test]
fn markdown_fits_a_comment_with_the_dangers_first_and_says_what_it_left_out() {
    let folder = project();
    let maps = |word: &str| {
        (0..400)
            .map(|at| config_map(&format!("m{at}"), &format!("{word}-{at}-").repeat(30)))
            .collect::<Vec<_>>()
    };
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "zz"}});
    folder.write(
        "values.yaml",
        json!({"extra": ([maps("old"), vec![claim]].concat())}).to_string(),
    );
    commit(&folder);
    folder.write("values.yaml", json!({"extra": maps("new")}).to_string());
    let comment = review(&folder, &["--output", "markdown"]).exits(0).stdout;
    assert!(
        (60_000..65_000).contains(&comment.len()),
        "{}",
        comment.len()
    );
    assert_has(
        &comment[..300],
        &["1 danger", "destroys data: PersistentVolumeClaim zz"],
    );
    let left_out = 400 - comment.matches("@@ data.text @@").count();
    assert_has(
        comment.lines().last().unwrap(),
        &[&format!("**Left out to fit a comment:** {left_out} hunks")],
    );
}

#[test]
fn text_from_the_files_makes_no_markup_and_gives_the_runner_no_command() {
    let folder = project();
    let hostile = "````\n</details><img src=x> @all\n::error::forged\n\u{1b}[2J";
    let values =
        |text: &str| json!({"extra": [config_map("<b>[a](b)", text)], "@typo*": 1}).to_string();
    folder.write("values.yaml", values(hostile).replace("@typo", "old"));
    commit(&folder);
    folder.write("values.yaml", values(&hostile.replace("@all", "@team")));
    let comment = review(&folder, &["--output", "markdown"]).exits(0).stdout;
    let outside: String = comment.split("`````").step_by(2).collect();
    assert_eq!(comment.matches("`````").count(), 2, "{comment}");
    for markup in ["<b>", "<img", "@team", "@typo", "\u{1b}"] {
        assert!(!outside.contains(markup), "{markup} in {outside}");
    }
    let log =
        Ran::of(with_git_alone(&folder, &["diff", "--base", "main"]).env("GITHUB_ACTIONS", "true"))
            .exits(0)
            .stdout;
    assert_has(
        &log,
        &["\n::group::shop/web: ConfigMap", "\n::endgroup::\n"],
    );
    assert!(!log.contains("::error") && !log.contains('\u{1b}'), "{log}");
}
