//! Errors say what is wrong once, where it was written, and what was probably meant.

use serde_json::{Value, json};

use crate::support::{Folder, Ran};

/// The chart `app` with one template, and the release `web` with these further keys.
fn project(template: &str, keys: &str) -> Folder {
    let folder = Folder::new();
    folder.chart("app", template);
    folder.write(
        "helmfile.yaml",
        format!("releases:\n- name: web\n  chart: ./app\n  {keys}\n"),
    );
    folder
}

fn failure(folder: &Folder, flags: &[&str]) -> Ran {
    folder.davit(&[&["template"], flags].concat()).exits(1)
}

#[test]
fn one_cause_is_one_error_with_a_count_of_its_releases() {
    let folder = Folder::new();
    folder
        .chart("app", "kind: X\n")
        .write("v.yaml.gotmpl", "host: {{ .Values.domian }}\n");
    folder.write(
        "helmfile.yaml.gotmpl",
        "environments: {default: {values: [{domain: x}]}}\n---\nreleases:\n{{- range until 18 }}
- {name: r{{ . }}, chart: ./app, values: [v.yaml.gotmpl]}\n{{- end }}
- {name: a, chart: ./ap}\n- {name: b, chart: ./ap}\n",
    );
    let said = failure(&folder, &[]).stderr;
    let root = folder.path("").canonicalize().unwrap();
    insta::assert_snapshot!(said.replace(root.to_str().unwrap(), "ROOT"));
}

#[test]
fn the_nearest_function_template_field_file_and_selector_are_suggested() {
    for (template, keys, meant) in [
        ("{{ toYml . }}", "", "toYaml"),
        (
            "{{ define \"app.name\" }}{{ end }}{{ include \"app.nmae\" . }}",
            "",
            "app.name",
        ),
        ("{{ .Capabilities.KubeVersion.Verison }}", "", "Version"),
        ("", "values: [function.yaml.gotmpl]", "requiredEnv"),
        ("", "values: [field.yaml.gotmpl]", "Namespace"),
        ("", "values: [envs/prod.yml]", "envs/prod.yaml"),
        ("", "secrets: [env/prod.yaml]", "envs/prod.yaml"),
    ] {
        let folder = project(template, keys);
        folder
            .write("envs/prod.yaml", "")
            .write("function.yaml.gotmpl", "a: {{ requireEnv \"A\" }}")
            .write("field.yaml.gotmpl", "a: {{ .Release.namespace }}");
        failure(&folder, &[]).says(&format!("did you mean `{meant}`?"));
    }
    let folder = project("", "labels: {tier: frontend}");
    folder.write("values.yaml", "");
    failure(&folder, &["--values=value.yaml"])
        .says("did you mean ")
        .says("/values.yaml?");
    for (selector, meant) in [
        ("name=wbe", "name=web"),
        ("name=web,teir=frontend", "tier=frontend"),
    ] {
        let ran = folder.davit(&["list", "-l", selector]).exits(3);
        ran.says(&format!("did you mean `{meant}`?"));
    }
}

#[test]
fn a_missing_key_says_so_if_no_environment_was_chosen() {
    let environments =
        "environments: {default: {}, prod: {values: [{domain: x}]}, test: {}}\n---\n";
    for release in [
        "name: '{{ .Values.domain }}'",
        "name: a, values: [v.yaml.gotmpl]",
    ] {
        let folder = Folder::new();
        folder
            .chart("app", "")
            .write("v.yaml.gotmpl", "a: {{ .Values.domain }}");
        folder.write(
            "helmfile.yaml.gotmpl",
            format!("{environments}releases: [{{chart: ./app, {release}}}]"),
        );
        failure(&folder, &[]).says("pass -e with one of: prod, test");
        let chosen = failure(&folder, &["-e", "test"]).says("for an optional key");
        assert!(!chosen.stderr.contains("pass -e"));
    }
}

#[test]
fn a_value_that_breaks_a_schema_is_shown_where_it_is_set() {
    let schema = json!({"properties": {
        "image": {"properties": {"tag": {"type": "string"}}, "additionalProperties": false},
        "ports": {"items": {"type": "integer"}},
        "owner": {"required": ["email"]},
    }});
    for (keys, place, more) in [
        (
            "values: [good.yaml, bad.yaml]",
            "--> bad.yaml:3:3",
            "3 |   tag: 7",
        ),
        (
            "values: [bad.yaml.gotmpl]",
            "--> bad.yaml.gotmpl:3:",
            "at '/ports/1'",
        ),
        (
            "values:\n  - image:\n      tga: a",
            "--> helmfile.yaml:6:7",
            "did you mean `tag`?",
        ),
        (
            "values:\n  - owner:\n      emial: a",
            "--> helmfile.yaml:6:7",
            "did you mean `email`?",
        ),
        (
            "values: [good.yaml]\n  set:\n  - {name: image.tag, value: 7}",
            "--> helmfile.yaml:6:",
            "for release web",
        ),
    ] {
        let folder = project("kind: X\n", keys);
        folder
            .write("app/values.schema.json", schema.to_string())
            .write("good.yaml", "image: {tag: a}\n")
            .write("bad.yaml", "# a comment\nimage:\n  tag: 7\n")
            .write(
                "bad.yaml.gotmpl",
                "ports:\n- {{ 80 }}\n- {{ print \"http\" }}\n",
            );
        failure(&folder, &[]).says(place).says(more);
    }
    let folder = project("kind: X\n", "");
    folder.write("app/values.schema.json", schema.to_string());
    failure(&folder, &["--set=image.tag=7"]).says("`image.tag` is set by --set");
}

#[test]
fn a_value_that_breaks_a_template_is_shown_where_it_is_set() {
    for (template, values, expected) in [
        (
            "a: {{ .Values.image.tag }}",
            "image: nginx",
            "`image` is set here",
        ),
        (
            "{{ with .Values.image }}\n{{ if true }}{{ end }}a: {{ .tag }}\n{{ end }}",
            "image: nginx",
            "`image` is set here",
        ),
        (
            "{{ define \"up\" }}{{ upper . }}{{ end }}a: {{ include \"up\" .Values.name }}",
            "name: 7",
            "`name` is set here",
        ),
        (
            "a: {{ required \"no host\" .Values.host }}",
            "hots: a",
            "did you mean `host`?",
        ),
    ] {
        let top = project(template, "values: [v.yaml]");
        top.write("v.yaml", format!("other: 1\n{values}\n"));
        failure(&top, &[])
            .says("--> app/templates/all.yaml:")
            .says("--> v.yaml:2:1")
            .says(expected);
        let nested = project("", "values: [v.yaml]");
        nested
            .write(
                "app/charts/db/Chart.yaml",
                "{apiVersion: v2, name: db, version: 1.0.0}",
            )
            .write("app/charts/db/templates/all.yaml", template)
            .write("v.yaml", format!("db:\n  {values}\n"));
        failure(&nested, &[]).says("--> v.yaml:2:3");
    }
}

#[test]
fn bad_rendered_yaml_shows_the_rendered_lines_but_no_secret() {
    let chart = |kind: &str| {
        format!("kind: A\n---\nkind: {kind}\ndata:\n  word: {{{{ .Values.word }}}}\n   next: 1\n")
    };
    let values = "values: [{word: plain-word}]";
    failure(&project(&chart("ConfigMap"), values), &[])
        .says("--> app/templates/all.yaml")
        .says("5 |   word: plain-word\n6 |    next: 1");
    let hidden = failure(&project(&chart("Secret"), values), &[]).says("5 |   word: *****-****");
    assert!(!hidden.stderr.contains("plain"));

    let folder = project("", "values: [v.yaml.gotmpl]");
    folder.write("v.yaml.gotmpl", "a: {{ print \"b\" \": c\" }}\n");
    failure(&folder, &[])
        .says("--> v.yaml.gotmpl:1:")
        .says("1 | a: b: c");
    folder.write(
        "v.yaml.gotmpl",
        "a: {{ exec \"echo\" (list \"b:\" \"c\") }}",
    );
    failure(&folder, &[]).says("1 | a: *: *");
}

#[test]
fn json_output_holds_the_error() {
    let folder = project("", "valeus: []");
    for command in [&["diff"][..], &["apply"], &["sync"], &["plan", "--offline"]] {
        let ran = folder
            .davit(&[command, &["--output=json"]].concat())
            .exits(1);
        let document: Value = serde_json::from_str(&ran.stdout).unwrap();
        let error = &document["errors"][0];
        assert_eq!(
            json!([
                document["schemaVersion"],
                error["kind"],
                error["line"],
                error["hint"]
            ]),
            json!([1, "input", 4, "did you mean `values`?"]),
            "{command:?}"
        );
        ran.says(error["message"].as_str().unwrap());
    }
    let folder = project("", "");
    for command in [&["diff"][..], &["apply"]] {
        let ran = folder.davit(&[command, &["--output=json", "-l", "name=none"]].concat());
        let document: Value = serde_json::from_str(&ran.exits(3).stdout).unwrap();
        assert_eq!(document["errors"][0]["kind"], "noMatch");
    }
}

#[test]
fn the_flags_that_helmfile_1_7_added_are_taken() {
    let folder = project("", "");
    let both = [
        "--skip-diff-validation-on-install",
        "--server-side=auto",
        "--template-args=--dry-run=server",
        "--repo-retries=1",
    ];
    let tracking = ["--track-failed-logs", "--helm-stuck-grace=5"];
    for (command, more) in [("diff", &[][..]), ("apply", &tracking), ("sync", &tracking)] {
        let ran = folder.davit(&[&[command, "-l", "name=none"], &both[..], more].concat());
        let said = ran.says("no release").stderr;
        assert_eq!(said.matches("has no effect").count(), more.len(), "{said}");
    }
}

#[test]
fn a_no_break_space_that_turns_a_key_into_text_gets_a_warning() {
    for name in ["v.yaml", "v.yaml.gotmpl"] {
        let folder = project("kind: X\n", &format!("values: [{name}]"));
        let warnings = |text: &str| {
            folder
                .write(name, text)
                .davit(&["template"])
                .exits(0)
                .stderr
        };
        let said = warnings("a: 1\nimage:\n  tag:\u{a0}v1\n");
        assert!(
            said.contains("no-break space") && said.contains(&format!("{name}:3:7")),
            "{said}"
        );
        assert_eq!(warnings("note: see this:\u{a0}that\n"), "");
    }
}
