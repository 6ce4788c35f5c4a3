//! `secrets:` files and references, with sops and no helm plugin.

use crate::support::{DAVIT, Folder, Ran};

#[test]
fn secrets_reach_the_chart_and_no_message_or_leftover_file() {
    let folder = Folder::new();
    folder
        .write("release.yaml", "password: from-the-release\n")
        .write("environment.yaml", "token: from-the-environment\n");
    let script = "age-keygen -o key && for file in release.yaml environment.yaml; do sops -e -i --age $(age-keygen -y key) $file; done";
    Ran::of(&mut folder.command("sh", &["-c", script])).exits(0);
    folder.chart("app", "kind: Secret\nstringData: {{ toJson .Values }}\n{{ if .Values.fail }}{{ fail (toJson .Values) }}{{ end }}");
    folder.write(
        "helmfile.yaml.gotmpl",
        "environments: {default: {secrets: [environment.yaml]}}
---
releases:
- name: a
  chart: ./app
  secrets: [release.yaml]
  values: [{password: loses, token: {{ .Values.token }}, again: 'ref+sops://release.yaml#/password'}]
",
    );
    for renderer in ["--renderer=native", "--renderer=helm"] {
        let davit = |set| {
            Ran::of(
                folder
                    .command(DAVIT, &["template", "--debug", renderer, set])
                    .env("SOPS_AGE_KEY_FILE", folder.path("key")),
            )
        };
        let passed = davit("--set=fail=null").exits(0);
        for value in [
            r#""again":"from-the-release""#,
            r#""password":"from-the-release""#,
            r#""token":"from-the-environment""#,
        ] {
            assert!(passed.stdout.contains(value), "{}", passed.stdout);
        }
        let failed = davit("--set=fail=true").exits(1).says("***");
        assert!(
            ![passed.stderr, failed.stderr, failed.stdout]
                .concat()
                .contains("from-the-")
        );
        assert_eq!(fs_err::read_dir(folder.tmp()).unwrap().count(), 0);
    }
    folder
        .davit(&["template"])
        .exits(1)
        .says("cannot decrypt")
        .says("environment.yaml");
}

/// A folder with `a.yaml` and `b.yaml`, encrypted for a key that davit is not given.
fn without_the_key() -> Folder {
    let folder = Folder::new();
    folder.chart("app", "kind: X\n");
    let script = "age-keygen -o key && for file in a.yaml b.yaml; do printf 'word: hidden\\nflag: true\\n' > $file; \
                  sops -e -i --age $(age-keygen -y key) $file; done";
    Ran::of(&mut folder.command("sh", &["-c", script])).exits(0);
    folder
}

#[test]
fn a_missing_key_is_one_error_for_all_files_and_releases() {
    let folder = without_the_key();
    let release =
        |(name, file)| format!("- {{name: {name}, chart: ./app, secrets: [{file}.yaml]}}\n");
    let releases = [("x", "a"), ("y", "a"), ("z", "b")].map(release).concat();
    folder.write("helmfile.yaml", format!("releases:\n{releases}"));
    let ran = folder
        .davit(&["template"])
        .exits(1)
        .says("for 3 releases: x, y, z");
    assert_eq!(
        ran.stderr.matches("cannot decrypt").count(),
        1,
        "{}",
        ran.stderr
    );
}

#[test]
fn list_needs_no_key_unless_it_shows_what_a_secret_decides() {
    let folder = without_the_key();
    let list = |fields: &str| {
        let state = format!(
            "environments: {{default: {{secrets: [a.yaml]}}}}\n---\nreleases: [{{name: web, chart: ./app, {fields}}}]"
        );
        folder.write("helmfile.yaml.gotmpl", state).davit(&["list"])
    };
    let listed = list(
        "values: [{a: {{ .Values.word }}, b: {{ fetchSecretValue \"ref+sops://b.yaml#/word\" }}}]",
    )
    .exits(0);
    let with_key = Ran::of(
        folder
            .command(DAVIT, &["list"])
            .env("SOPS_AGE_KEY_FILE", folder.path("key")),
    );
    assert_eq!(
        listed.says("the secrets could not be read").stdout,
        with_key.exits(0).stdout
    );
    for fields in [
        "namespace: {{ .Values.word }}",
        "installed: {{ .Values.flag }}",
        "version: {{ fetchSecretValue \"ref+sops://b.yaml#/word\" }}",
    ] {
        assert_eq!(list(fields).exits(1).says("cannot decrypt").stdout, "");
    }
}
