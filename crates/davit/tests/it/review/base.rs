//! What `diff --base` compares, and with what.

use serde_json::json;

use super::{as_json, assert_has, commit, encrypt, git, project, review, with_git_alone};
use crate::support::{Folder, Ran};

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}";

#[test]
fn it_compares_with_the_merge_base_and_leaves_the_checkout_as_it_is() {
    let folder = project();
    commit(&folder);
    git(&folder, &["branch", "work"]);
    folder.write("values.yaml", "replicas: 9");
    commit(&folder);
    git(&folder, &["checkout", "--quiet", "work"]);
    folder
        .write("values.yaml", "greeting: bye")
        .write("untracked.txt", "");
    let state = || {
        (
            git(
                &folder,
                &["--no-optional-locks", "status", "--porcelain", "--ignored"],
            ),
            std::fs::read(folder.path(".git/index")).unwrap(),
        )
    };
    let before = state();
    let shown = review(&folder, &["--detailed-exitcode"]).exits(2).stdout;
    assert_has(
        &shown,
        &[
            "1 of 1 release changes",
            "@@ spec.template.spec.containers[web].env[GREETING].value",
            "value: bye",
            "Pods that restart",
        ],
    );
    assert!(!shown.contains("replicas"), "{shown}");
    assert_eq!(state(), before);
}

#[test]
fn time_randomness_and_keys_are_the_same_on_both_sides() {
    let folder = Folder::new();
    let chart = |first: &str| {
        let calls = r#"(randAlphaNum 9) uuidv4 (now | date "15:04:05.000000") (randInt 1 9999) (htpasswd "u" "p")
            (genSignedCert "a" nil nil 1 (genCA "ca" 1)).Cert (genPrivateKey "rsa") (encryptAES "k" "v") .Values.drawn"#;
        folder.chart("c", &format!("{first}\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{all: {{{{ list {calls} | join \" \" | quote }}}} }}"));
    };
    folder.write("helmfile.yaml.gotmpl", "releases: [{name: c, chart: ./c, values: [{drawn: '{{ randAlpha 9 }}{{ now | unixEpoch }}'}]}]");
    chart("");
    commit(&folder);
    chart("{{ $_ := randAlphaNum 5 }}");
    assert_eq!(
        as_json(review(&folder, &["--output", "json"]))["releases"][0]["objects"],
        json!([])
    );
}

#[test]
fn a_changed_secret_shows_as_changed_without_a_key() {
    let folder = project();
    folder.write(
        "helmfile.yaml",
        "releases: [{name: web, chart: ./web, secrets: [secrets.yaml]}]",
    );
    encrypt(
        &folder,
        "secrets.yaml",
        "greeting: first-secret\napp: same-secret\nflag: true\n",
    );
    commit(&folder);
    assert_has(
        &review(&folder, &["--detailed-exitcode"]).exits(0).stdout,
        &["No change in 1 release"],
    );
    for (key, value) in [
        (r#"["greeting"]"#, r#""second-secret""#),
        (r#"["flag"]"#, "false"),
    ] {
        Ran::of(
            folder
                .command("sops", &["set", "secrets.yaml", key, value])
                .env("SOPS_AGE_KEY_FILE", "../key.txt"),
        )
        .exits(0);
    }
    let document = as_json(review(&folder, &["--output", "json"]));
    assert_eq!(
        document["changedSecrets"],
        json!(["secrets.yaml: flag", "secrets.yaml: greeting"])
    );
    assert_eq!(
        document["releases"][0]["objects"][0]["paths"],
        json!(["spec.template.spec.containers[0].env[0].value"])
    );
}

#[test]
fn releases_that_come_go_or_are_renamed_show_with_what_they_destroy() {
    let folder = project();
    folder
        .chart("disk", CLAIM)
        .chart("other", &CLAIM.replace("name: data", "name: logs"));
    folder.write("helmfile.yaml", "releases: [{name: a, chart: ./disk}, {name: b, chart: ./other}, {name: web, chart: ./web}]");
    commit(&folder);
    folder.write("helmfile.yaml", "releases: [{name: z, chart: ./disk}, {name: b, chart: ./other, installed: false}, {name: web, chart: ./web, values: [{app: shop}]}]");
    let shown = review(&folder, &[]).exits(0).stdout;
    assert_has(
        &shown,
        &[
            ": 2 dangers",
            "default/b destroys data: PersistentVolumeClaim logs",
            "default/web changes an immutable field: spec.selector of Deployment web",
            "default/z: new, in place of default/a",
            "default/a: PersistentVolumeClaim data moves to default/z",
        ],
    );
}

#[test]
fn all_environments_of_both_sides_are_compared_and_equal_changes_stand_once() {
    let folder = project();
    let state = |environments: &str| {
        let releases = "releases: [{name: web, namespace: shop, chart: ./web, values: [values.yaml, {replicas: {{ .Values.replicas }} }]}]";
        folder.write(
            "helmfile.yaml.gotmpl",
            format!("environments: {environments}\n---\n{releases}"),
        );
    };
    std::fs::remove_file(folder.path("helmfile.yaml")).unwrap();
    state("{test: {values: [{replicas: 1}]}, live: {values: [{replicas: 2}]}}");
    commit(&folder);
    state("{test: {values: [{replicas: 1}]}, live: {values: [{replicas: 3}]}}");
    folder.write("values.yaml", "greeting: bye");
    let shown = review(&folder, &["--all-environments"]).exits(0).stdout;
    assert_has(
        &shown,
        &[
            "in live, test",
            "shop/web: Deployment web (in live)\n@@ spec.replicas",
        ],
    );
    assert_eq!(shown.matches("value: bye").count(), 1, "{shown}");
    state("{test: {values: [{replicas: 1}]}, trial: {values: [{replicas: 2}]}}");
    let document = as_json(review(&folder, &["--all-environments", "--output", "json"]));
    let releases = document["releases"].as_array().unwrap().iter();
    let actions: Vec<_> = releases
        .map(|release| json!([release["environment"], release["action"]]))
        .collect();
    assert_eq!(
        json!(actions),
        json!([
            ["live", "delete"],
            ["test", "upgrade"],
            ["trial", "install"]
        ])
    );
}

#[test]
fn paths_into_the_repository_and_ignored_files_work_at_the_base() {
    let folder = project();
    let values = r#"['{{ requiredEnv "CONFIG" }}/values.yaml', local.yaml, '{{ exec "git" (list "rev-parse" "--show-toplevel") | trim }}/top.yaml']"#;
    folder.write(
        "sub/helmfile.yaml.gotmpl",
        format!("releases: [{{name: web, chart: ../web, values: {values}}}]"),
    );
    folder
        .write(".gitignore", "local.yaml")
        .write("sub/local.yaml", "app: local")
        .write("top.yaml", "replicas: 1");
    commit(&folder);
    folder
        .write("values.yaml", "greeting: bye")
        .write("top.yaml", "replicas: 2");
    let mut command = with_git_alone(&folder, &["diff", "--base", "main", "--output", "json"]);
    let document = as_json(Ran::of(
        command
            .current_dir(folder.path("sub"))
            .env("CONFIG", folder.path("")),
    ));
    assert_eq!(
        document["releases"][0]["objects"][0]["paths"],
        json!([
            "spec.replicas",
            "spec.template.spec.containers[0].env[0].value"
        ])
    );
}

#[test]
fn a_missing_repository_an_unknown_ref_and_a_shallow_clone_are_named() {
    let folder = project();
    review(&folder, &[])
        .exits(1)
        .says("--base needs a git repository");
    commit(&folder);
    review(&folder, &["--base", "mian"])
        .exits(1)
        .says("no commit or branch `mian`");
    git(&folder, &["branch", "work"]);
    folder.write("values.yaml", "replicas: 2");
    commit(&folder);
    let origin = format!("file://{}", folder.path("").display());
    git(
        &folder,
        &[
            "clone",
            "--quiet",
            "--depth",
            "1",
            "--no-single-branch",
            "--branch",
            "work",
            &origin,
            "shallow",
        ],
    );
    let in_clone = |base| {
        Ran::of(
            with_git_alone(&folder, &["diff", "--base", base]).current_dir(folder.path("shallow")),
        )
    };
    in_clone("main")
        .exits(1)
        .says("did you mean `origin/main`?");
    in_clone("origin/main")
        .exits(1)
        .says("shallow clone")
        .says("git fetch --unshallow");
}

#[test]
fn a_base_that_does_not_render_is_unknown_and_a_working_tree_that_does_not_fails() {
    let folder = project();
    folder.write("values.yaml", "replicas: [");
    commit(&folder);
    folder.write("values.yaml", "replicas: 2");
    let shown = review(&folder, &["--detailed-exitcode"]).exits(2).stdout;
    assert_has(
        &shown,
        &[
            "1 thing not known",
            "shop/web: it does not render at the base: values.yaml:",
        ],
    );
    commit(&folder);
    folder.write("values.yaml", "replicas: [");
    let failed = review(&folder, &[]).exits(1).says("values.yaml");
    assert_has(&failed.stdout, &["it does not render in the working tree"]);
}

#[test]
fn a_project_that_the_base_lacks_is_new() {
    let folder = project();
    let state = folder.read("helmfile.yaml");
    std::fs::remove_file(folder.path("helmfile.yaml")).unwrap();
    commit(&folder);
    folder.write("helmfile.yaml", state);
    assert_has(
        &review(&folder, &[]).exits(0).stdout,
        &["shop/web: new; chart web 0.1.0", "web:0.1.0, new in"],
    );
}
