//! What the commands do that helmfile does not.

use std::fs::File;

use crate::support::{DAVIT, Folder, Ran, repository};

const ONE_RELEASE: &str = "releases: [{name: web, chart: r/web}]\n";

#[test]
fn the_committed_schema_is_current() {
    let printed = Folder::new().davit(&["schema"]).exits(0).stdout;
    let committed = fs_err::read_to_string(repository("schema/helmfile.schema.json")).unwrap();
    assert!(
        printed == committed,
        "run `davit schema > schema/helmfile.schema.json`"
    );
}

#[test]
fn the_state_can_come_from_standard_input() {
    let folder = Folder::new();
    let input = File::open(folder.write("piped", ONE_RELEASE).path("piped")).unwrap();
    let ran = Ran::of(folder.command(DAVIT, &["-f", "-", "list"]).stdin(input)).exits(0);
    assert!(ran.stdout.contains("r/web"), "{}", ran.stdout);
}

#[test]
fn a_typo_is_shown_with_its_line_and_a_suggestion() {
    let folder = Folder::new();
    folder.write(
        "helmfile.yaml",
        "values: []\n---\nreleases:\n- {name: a, chart: r/a, nedds: [b]}\n",
    );
    let ran = folder.davit(&["list"]).exits(1).says("helmfile.yaml:4:25");
    assert_eq!(
        ran.says("chart: r/a, nedds")
            .says("did you mean `needs`?")
            .stdout,
        ""
    );
}

#[test]
fn a_mistyped_environment_matches_nothing_and_names_the_likely_one() {
    let folder = Folder::new();
    folder.write(
        "helmfile.yaml",
        format!("environments: {{staging: {{}}}}\n---\n{ONE_RELEASE}"),
    );
    folder
        .davit(&["list", "-e", "stagign"])
        .exits(3)
        .says("did you mean `staging`?");
}

#[test]
fn failures_and_debug_output_show_no_secret() {
    let folder = Folder::new();
    let values = "values: [{db: {password: hunter2}}]\n---\n";
    for action in [
        r#".Values | get "db.usr""#,
        r#"exec "false" (list .Values.db.password)"#,
    ] {
        folder.write(
            "helmfile.yaml.gotmpl",
            format!("{values}releases: [{{name: a{{{{ {action} }}}}}}]"),
        );
        let ran = folder
            .davit(&["--debug", "list"])
            .exits(1)
            .says("helmfile.yaml.gotmpl:3");
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn the_output_of_build_is_a_state_file() {
    let folder = Folder::new();
    folder.write("helmfile.yaml", ONE_RELEASE);
    folder.write("built.yaml", folder.davit(&["build"]).exits(0).stdout);
    let listed = folder.davit(&["list", "-f", "built.yaml"]).exits(0).stdout;
    assert_eq!(listed, folder.davit(&["list"]).exits(0).stdout);
}

#[test]
fn write_values_warns_when_one_file_replaces_another() {
    let folder = Folder::new();
    folder.write(
        "helmfile.yaml",
        "releases: [{name: a, chart: r/a}, {name: b, chart: r/b}]",
    );
    let args = ["write-values", "--output-file-template", "one.yaml"];
    folder
        .davit(&args)
        .exits(0)
        .says("replace those of another release");
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let folder = Folder::new();
    folder.write(
        "helmfile.yaml",
        r#"releases: [{name: "a\e[2J", chart: r/a}]"#,
    );
    for command in ["list", "show-dag"] {
        assert!(!folder.davit(&[command]).exits(0).stdout.contains('\u{1b}'));
    }
}
