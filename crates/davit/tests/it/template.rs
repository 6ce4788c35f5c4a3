//! `davit template`, beside helmfile and under both helms.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{DAVIT, Folder, Ran, helm3};

const CHART: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
data:
  kube: {{ .Capabilities.KubeVersion.Version }}
  widgets: {{ .Capabilities.APIVersions.Has "example.com/v1" | quote }}
  values: {{ toYaml .Values | quote }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations: {helm.sh/hook: test}
"#;

const STATE: &str = r#"helmDefaults: {args: ["--set fromArgs=1"]}
apiVersions: [example.com/v1]
releases:
  - {name: web, namespace: shop, chart: ./app, needs: [db], values: [web.yaml, {big: 1000000, on: yes}]}
  - name: db
    namespace: shop
    chart: ./app
    set: [{name: list, values: [a, b]}, {name: text, value: "a,b"}, {name: file, file: web.yaml}]
  - {name: gone, chart: ./app, installed: false}
"#;

fn project() -> Folder {
    let folder = Folder::new();
    folder.chart("app", CHART).write("helmfile.yaml", STATE);
    folder.write("app/crds/widget.yaml", "kind: CustomResourceDefinition\n");
    folder
        .write("web.yaml", "flag: yes\nnested: {a: 1}\n")
        .write("more.yaml", "nested: {b: 2}\n");
    folder
}

fn single(template: &str, settings: &str) -> Folder {
    let folder = Folder::new();
    let state = format!("releases:\n  - {{name: web, chart: ./app, {settings}}}\n");
    folder.chart("app", template).write("helmfile.yaml", state);
    folder
}

fn without_programs(folder: &Folder, args: &[&str]) -> Ran {
    Ran::of(folder.command(DAVIT, args).env("PATH", "/nonexistent"))
}

#[test]
fn both_renderers_print_what_helmfile_prints_under_both_helms() {
    let (folder, helm3) = (project(), helm3());
    let flag_sets = [
        &["--values", "more.yaml", "--set", "nested.a=3"][..],
        &["--include-crds", "--skip-tests", "--kube-version", "1.31.2"],
        &[
            "--show-only",
            "templates/all.yaml",
            "--no-hooks",
            "-l",
            "name=web",
        ],
    ];
    for helm in ["helm", &helm3] {
        for flags in flag_sets {
            let args = [&["template", "--skip-deps", "-b", helm], flags].concat();
            let expected = folder.helmfile(&args).exits(0).stdout;
            for renderer in ["--renderer=native", "--renderer=helm"] {
                let ours = folder.davit(&[&args[..], &[renderer]].concat()).exits(0);
                assert_eq!(ours.stdout, expected, "{args:?} {renderer}");
            }
        }
    }
}

fn files_below(root: &Path, folder: &Path, files: &mut BTreeMap<String, String>) {
    for entry in fs_err::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files_below(root, &path, files);
        } else {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            files.insert(name, fs_err::read_to_string(&path).unwrap());
        }
    }
}

#[test]
fn an_output_folder_gets_the_files_that_helmfile_writes() {
    let folder = project();
    let written = |program: &str, name: &str| {
        let args = [
            "template",
            "--skip-deps",
            "--include-crds",
            "--output-dir",
            name,
        ];
        assert_eq!(
            Ran::of(&mut folder.command(program, &args)).exits(0).stdout,
            ""
        );
        let mut files = BTreeMap::new();
        files_below(&folder.path(name), &folder.path(name), &mut files);
        files
    };
    let expected = written("helmfile", "theirs");
    assert_eq!(expected.len(), 4);
    assert_eq!(written(DAVIT, "ours"), expected);
}

#[test]
fn rendering_needs_no_helm_and_leaves_no_file() {
    let folder = project();
    let ran = without_programs(&folder, &["template"]).exits(0);
    assert_eq!(ran.stdout, folder.davit(&["template"]).exits(0).stdout);
    assert_eq!(folder.tmp().read_dir().unwrap().count(), 0);
    without_programs(&folder, &["template", "--renderer=helm"])
        .exits(1)
        .says("helm.sh/docs/intro/install");
}

#[test]
fn a_chart_that_reads_the_version_of_helm_gets_the_real_one() {
    let folder = single(
        "kind: X\nhelm: {{ .Capabilities.HelmVersion.Version }}\n",
        "",
    );
    let ran = folder.davit(&["template", "-b", &helm3()]).exits(0);
    assert!(ran.stdout.contains("helm: v3."), "{}", ran.stdout);
}

#[test]
fn what_cannot_be_rendered_in_process_goes_to_helm_and_says_so() {
    let folder = single("kind: X\nupgrade: {{ .Release.IsUpgrade }}\n", "");
    let args = ["template", "--args=--is-upgrade"];
    let ran = folder
        .davit(&args)
        .exits(0)
        .says("web is rendered by helm: it passes --is-upgrade");
    assert!(ran.stdout.contains("upgrade: true"));
    let native = folder.davit(&[&args[..], &["--renderer=native"]].concat());
    native.exits(1).says("cannot be rendered in process");
}

#[test]
fn a_program_post_renders_under_both_helms_and_both_renderers() {
    let chart = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: before}\n";
    let folder = single(
        chart,
        "postRenderer: ./my tools/rename, postRendererArgs: ['after,all']",
    );
    folder.write("my tools/rename", "#!/bin/sh\nsed \"s/before/'$1'/\"\n");
    fs_err::set_permissions(
        folder.path("my tools/rename"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    for helm in ["helm", &helm3()] {
        for renderer in ["--renderer=native", "--renderer=helm"] {
            let ran = folder.davit(&["template", "-b", helm, renderer]).exits(0);
            assert!(
                ran.stdout.contains("after,all"),
                "{helm} {renderer}: {}",
                ran.stdout
            );
        }
    }
}

#[test]
fn a_template_error_names_file_line_and_the_chain_of_includes() {
    let folder = single("kind: X\nname: {{ include \"name\" . }}\n", "");
    folder.write(
        "app/templates/_name.tpl",
        "{{ define \"name\" }}\n{{ required \"set a name\" .Values.name }}\n{{ end }}",
    );
    let ran = folder.davit(&["template"]).exits(1).says("set a name");
    let ran = ran
        .says("--> app/templates/_name.tpl:2:")
        .says("2 | {{ required");
    assert_eq!(
        ran.says("in \"name\", called from app/templates/all.yaml:2:")
            .stdout,
        ""
    );
}

#[test]
fn a_bad_values_file_is_reported_at_its_line() {
    let folder = single("kind: X\n", "values: [bad.yaml]");
    folder.write("bad.yaml", "a: 1\nb: 2\n  c: 3\n");
    folder.davit(&["template"]).exits(1).says("bad.yaml:3");
}

#[test]
fn a_repeated_key_in_a_values_file_wins_with_a_warning() {
    let folder = single("kind: X\na: {{ .Values.a }}\n", "values: [twice.yaml]");
    folder.write("twice.yaml", "a: 1\nb: 2\na: 3\n");
    let ran = folder.davit(&["template"]).exits(0).says("warning: ");
    assert!(ran.says("twice.yaml:3").stdout.contains("a: 3"));
}

#[test]
fn every_release_that_fails_is_reported() {
    let folder = Folder::new();
    folder.chart("app", "{{ fail (print \"no \" .Release.Name) }}");
    folder.write(
        "helmfile.yaml",
        "releases: [{name: a, chart: ./app}, {name: b, chart: ./app}]\n",
    );
    folder
        .davit(&["template"])
        .exits(1)
        .says("error: no a")
        .says("error: no b");
}

#[test]
fn hooks_run_in_the_order_of_helmfile() {
    let hook = |owner: &str| {
        let script =
            format!("echo {owner} {{{{ .Event.Name }}}} {{{{ .HelmfileCommand }}}} >> log");
        format!("[{{events: [prepare, cleanup, presync], command: sh, args: [-c, '{script}']}}]")
    };
    let folder = single("kind: X\n", &format!("hooks: {}", hook("release")));
    folder.write(
        "helmfile.yaml",
        format!(
            "hooks: {}\n{}",
            hook("global"),
            folder.read("helmfile.yaml")
        ),
    );
    folder.helmfile(&["template", "--skip-deps"]).exits(0);
    let expected = folder.read("log");
    folder.write("log", "").davit(&["template"]).exits(0);
    assert_eq!(expected.lines().count(), 4);
    assert_eq!(folder.read("log"), expected);
}

#[test]
fn a_selector_that_matches_nothing_exits_3_unless_allowed() {
    let folder = project();
    folder
        .davit(&["template", "-l", "name=none"])
        .exits(3)
        .says("no releases found");
    folder
        .davit(&["-l", "name=none", "template", "--allow-no-matching-release"])
        .exits(0);
}

#[test]
fn helm_gets_the_last_line_of_a_values_file_whatever_its_length() {
    let folder = single(
        "kind: X\nk: {{ .Values.k | default \"none\" | trunc 4 }}\n",
        "values: [long.yaml]",
    );
    folder.write("long.yaml", format!("k: {}", "x".repeat(4093)));
    for renderer in ["--renderer=native", "--renderer=helm"] {
        let ran = folder.davit(&["template", renderer]).exits(0);
        assert!(ran.stdout.contains("k: xxxx"), "{renderer}: {}", ran.stdout);
    }
}

#[test]
fn template_args_replace_those_of_the_state_file() {
    let folder = single("kind: X\nvalues: {{ toJson .Values }}\n", "");
    let state = folder.read("helmfile.yaml");
    folder.write(
        "helmfile.yaml",
        format!("helmDefaults: {{templateArgs: [--set=a=1]}}\n{state}"),
    );
    let values = |args: &[&str]| {
        folder
            .davit(&[&["template"], args].concat())
            .exits(0)
            .stdout
    };
    assert!(values(&[]).contains(r#"values: {"a":1}"#));
    assert!(values(&["--template-args=--set b=2"]).contains(r#"values: {"b":2}"#));
}

#[test]
fn certificates_have_the_extensions_that_helm_gives_them() {
    let chart = r#"{{- $ca := genCA "ca" 1 }}
kind: X
{{- range $index, $pair := list $ca (genSignedCert "a" nil (list "a.test") 1 $ca) (genSelfSignedCert "b" nil nil 1) }}
cert{{ $index }}: {{ $pair.Cert | replace "\n" "" | trimPrefix "-----BEGIN CERTIFICATE-----" | trimSuffix "-----END CERTIFICATE-----" }}
{{- end }}"#;
    let folder = single(chart, "");
    let extensions = |renderer| {
        let printed = folder.davit(&["template", renderer]).exits(0).stdout;
        let certificates = printed
            .lines()
            .filter_map(|line| line.strip_prefix("cert")?.split_once(": "));
        let of_one = |(_, text): (&str, &str)| {
            let der =
                base64::Engine::decode(&base64::engine::general_purpose::STANDARD, text).unwrap();
            // Each extension starts with an object identifier under 2.5.29.
            let found = der
                .windows(5)
                .filter_map(|bytes| bytes.strip_prefix(&[6, 3, 0x55, 0x1d]));
            found
                .map(|last| last[0])
                .collect::<std::collections::BTreeSet<_>>()
        };
        certificates.map(of_one).collect::<Vec<_>>()
    };
    let expected = extensions("--renderer=helm");
    assert_eq!(expected.len(), 3);
    assert_eq!(extensions("--renderer=native"), expected);
}
