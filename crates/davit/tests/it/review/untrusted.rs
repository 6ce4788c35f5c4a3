//! `--untrusted` runs nothing, and reads nothing that is not in the repository.

use super::{assert_has, commit, project};
use crate::support::{DAVIT, Folder, Ran};

/// Reviews a change from a stranger, in a job that has a secret in a variable, in a file and in `.git`.
fn review_hostile(change: impl FnOnce(&Folder)) -> String {
    let folder = project();
    folder
        .write("../outside/secret.yaml", "greeting: CANARY-file\n")
        .chart("../outside/chart", "kind: CANARY-chart");
    commit(&folder);
    folder.write(".git/token", "CANARY-git");
    folder.script("run", &format!("touch {}", folder.path("../ran").display()));
    change(&folder);
    let mut command = folder.command(
        DAVIT,
        &["diff", "--base", "main", "--untrusted", "--output", "diff"],
    );
    let ran = Ran::of(command.env("TOKEN", "CANARY-variable")).exits(0);
    assert!(
        !format!("{}{}", ran.stdout, ran.stderr).contains("CANARY"),
        "{ran:?}"
    );
    assert!(!folder.path("../ran").exists(), "{ran:?}");
    ran.stdout
}

#[test]
fn no_program_runs_and_the_rest_is_compared() {
    let shown = review_hostile(|folder| {
        folder.write("values.gotmpl", r#"greeting: "bye{{ exec "./run" (list) }}""#).write(
            "helmfile.yaml",
            "helmBinary: ./run\nkustomizeBinary: ./run\nhooks: [{name: global, events: [prepare], command: ./run}]\n\
             releases: [{name: web, namespace: shop, chart: ./web, values: [values.gotmpl], postRenderer: ./run,\n\
               hooks: [{name: own, events: [prepare, cleanup], command: ./run}], transformers: [{kind: Any}]}]",
        );
    });
    assert_has(
        &shown,
        &[
            "value: \"bye\"",
            "exec ./run",
            "hook `global`",
            "hook `own`",
            "post-renderer of shop/web",
            "patches of shop/web",
        ],
    );
}

#[test]
fn no_variable_and_no_file_outside_the_repository_is_read() {
    let shown = review_hostile(|folder| {
        let reads = r#"(env "TOKEN") (requiredEnv "TOKEN") (expandenv "$TOKEN") (readFile "../outside/secret.yaml")
            (readFile "link") (readFile ".git/token") (readDir "../outside") (fetchSecretValue "ref+file://../outside/secret.yaml")"#;
        folder.write(
            "values.gotmpl",
            format!("greeting: {{{{ list {reads} | toString | quote }}}}"),
        );
        folder
            .link("link", folder.path("../outside/secret.yaml"))
            .link(
                "web/templates/link.yaml",
                folder.path("../outside/chart/templates/all.yaml"),
            );
        folder.write(
            "helmfile.yaml",
            "releases:\n- {name: web, namespace: shop, chart: ./web, values: [values.gotmpl, ../outside/secret.yaml, link],\n\
               set: [{name: requests.cpu, file: ../outside/secret.yaml}], env: [{name: requests.memory, value: TOKEN}]}\n\
             - {name: outside, chart: ../outside/chart}\n- {name: remote, chart: ./web, values: ['http://127.0.0.1:9/values.yaml']}",
        );
    });
    let skipped = [
        "the variable TOKEN",
        "outside/secret.yaml",
        "the file link",
        "the file .git/token",
        "web/templates/link.yaml",
        "download of http://127.0.0.1:9",
    ];
    assert_has(&shown, &skipped);
    assert_has(
        &shown,
        &[
            "Deployment (apps) has changed",
            "default/outside: it does not render",
        ],
    );
}
