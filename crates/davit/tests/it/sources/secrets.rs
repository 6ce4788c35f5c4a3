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
