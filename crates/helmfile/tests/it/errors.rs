//! Bad input is named with its file, line and cause.

use crate::support::{Project, brief};

#[test]
fn each_kind_of_bad_state_is_reported_at_its_line() {
    for (line, cause) in [
        ("- {name: a, chart: [}", "bad YAML"),
        ("- {name: a, name: b}", "bad YAML"),
        (
            "- {name: a, chart: c, wiat: true}",
            "unknown key `wiat` in a release",
        ),
        (
            "- {name: a, chart: c, wait: maybe}",
            "`wait` must be true or false, not a string",
        ),
        (
            "- {name: a, chart: c, timeout: 5m}",
            "`timeout` must be a whole number",
        ),
        ("- {name: a, chart: c, needs: b}", "`needs` must be a list"),
        (
            "- {name: a, chart: c, needs: [[b]]}",
            "an entry of `needs` must be a string",
        ),
        ("- a", "a release must be a map"),
        ("- {name: a}", "this release has no `chart`"),
        ("- {chart: c}", "this release has no `name`"),
        (
            "- {name: a, chart: c, needs: [a]}",
            "the needs form a cycle: a -> a",
        ),
        (
            "- {name: a, chart: c, needs: [b]}",
            "`a` needs `b`, and there is no such release",
        ),
        (
            "- {name: first, chart: c}",
            "the release `first` is declared twice",
        ),
        (
            "- {name: a, chart: c, values: [gone.yaml]}",
            "values file `gone.yaml` does not exist",
        ),
        (
            "- {name: a, chart: c, inherit: [{template: t}]}",
            "there is no template `t`",
        ),
        (
            "- {name: a, chart: c, condition: x.on}",
            "the condition `x.on` must end in `.enabled`",
        ),
        (
            "- {name: a, chart: c, adopt: [x]}",
            "`adopt` is not supported",
        ),
        (
            "- {name: a, chart: c, installedTemplate: perhaps}",
            "`installedTemplate` must render to",
        ),
        (
            "- {name: '{{ .Values.x }}', chart: c}",
            "map has no entry for key \"x\"",
        ),
    ] {
        let text =
            format!("values: []\n---\n# note\nreleases:\n- {{name: first, chart: c}}\n{line}\n");
        let error = Project::plain(&text).error();
        assert!(
            brief(&error).starts_with(&format!("helmfile.yaml:6: {cause}")),
            "{error}"
        );
        assert_eq!(error.source_line.as_deref(), Some(line));
    }
}

#[test]
fn lines_in_a_template_are_those_of_its_source() {
    let before = "values: [{n: 30}]\r\n---\nreleases:\n{{- range until .Values.n }}\n\
                  - {name: r{{ . }}, chart: c}\n{{- end }}\n{{/* a\nlong comment */}}\n";
    for (line, column) in [
        ("- {name: {{ .Values.typo }}, chart: c}", 20),
        ("- {name: {{ nofunction }}, chart: c}", 13),
        ("- {name: {{ \"a-long-name\" | upper }}, chrat: c}", 39),
        ("- {name: é{{ 1 }}, chart: c, needs: [gone]}", 38),
        ("- {{ dict \"nmae\" 1 | toJson }}", 6),
    ] {
        let error = Project::templated(&format!("{before}{line}\n")).error();
        let position = error.position.clone().unwrap();
        assert_eq!(
            (position.line, position.column),
            (Some(9), Some(column)),
            "{error}"
        );
        assert_eq!(error.source_line.as_deref(), Some(line));
    }
}

#[test]
fn a_fault_in_a_values_template_or_its_helper_is_traced_there() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "releases: [{name: a, chart: c, values: [v.yaml.gotmpl]}]",
        ),
        (
            "_helpers.tpl",
            "\n{{ define \"bad\" }}{{ fail \"no\" }}{{ end }}",
        ),
        (
            "v.yaml.gotmpl",
            "{{ range until 9 }}\nk{{ . }}: 1\n{{ end }}\nbad: a: b\n",
        ),
    ]);
    assert!(brief(&project.error()).starts_with("v.yaml.gotmpl:4: bad YAML"));
    project.write("v.yaml.gotmpl", "\n\na: {{ include \"bad\" . }}");
    let error = project.error();
    assert_eq!(brief(&error), "_helpers.tpl:2: no");
    assert_eq!(error.notes, ["called from v.yaml.gotmpl:3"]);
    assert_eq!(error.release.as_deref(), Some("a"));
}

#[test]
fn slips_get_a_suggestion() {
    for (text, hint) in [
        ("relases: []", "did you mean `releases`?"),
        (
            "helmDefaults: {createnamespace: true}",
            "did you mean `createNamespace`?",
        ),
        (
            "helmDefaults: {installed: true}",
            "it is a key of a release",
        ),
        (
            "releases: [{name: a, chart: c, needs: [postgers]}, {name: postgres, chart: c}]",
            "did you mean `postgres`?",
        ),
        (
            "releases: [{name: a, chart: c, needs: [b]}, {name: b, namespace: db, chart: c}]",
            "did you mean `db/b`?",
        ),
        (
            "templates: {base: {}}\nreleases: [{inherit: [{template: bsae}]}]",
            "did you mean `base`?",
        ),
        (
            "releases:\n- name: {{ .Values.a }}\n",
            "only files whose name ends in `.gotmpl`",
        ),
    ] {
        let error = Project::plain(text).error();
        assert!(
            error
                .hint
                .as_ref()
                .is_some_and(|found| found.starts_with(hint)),
            "{error:?}"
        );
    }
}

#[test]
fn a_template_that_counts_on_its_own_environment_is_refused() {
    let text = "environments: {default: {values: [{a: x}]}}\nreleases: [{name: {{ get \"a\" \"y\" .Values }}, chart: c}]";
    let error = brief(&Project::templated(text).error());
    assert!(error.ends_with(":2: this part cannot see the values of its own `environments`"));
}

#[test]
fn no_diagnostic_shows_a_secret() {
    let head = "environments: {default: {secrets: [secrets.yaml]}}\n---\n";
    for rest in [
        "a: {{ .Values | get \"db.user\" }}",
        "a: {{ exec \"false\" (list .Values.db.password) }}",
        "a: {{ exec \"echo\" (list .Values.db) }}",
        "a: {{ fail .Values.db.password }}",
        "a: {{ printf \"%s: [\" .Values.db.password | fromYaml }}",
        "{{ .Values.db.password }}: 1",
        "helmDefaults: {wait: {{ .Values.db.password }}}",
        "bases: [{{ .Values.db.password }}]",
        "bases: [{{ fetchSecretValue \"ref+test://other\" }}]",
        "repositories: [{name: r, password: written-in-plain, typo: 1}]",
        "bases: [\"https://user:written-in-plain@host/base.yaml\"]",
        "releases: [{name: a, chart: c, set: [{name: p, value: \"written-in-plain\"}], typo: 1}]",
        "releases: [{name: a, chart: c, secrets: [broken.yaml]}]",
    ] {
        let project = Project::templated(&format!("{head}{rest}"));
        project.write("secrets.yaml", "db: {password: hunter2}");
        project.write("broken.yaml", "a: ref+ hunter3: [");
        let error = format!("{:?}", project.error());
        for secret in ["hunter", "OTHER", "written-in-plain"] {
            assert!(!error.contains(secret), "{error}");
        }
    }
}

#[test]
fn faults_in_hcl_are_reported_at_their_attribute() {
    let project = Project::plain("values: [v.hcl]");
    for (line, cause) in [
        ("b = hv.gone", "`hv.gone` is not defined"),
        (
            "b = upper([])",
            "upper: a string is needed, and this is a list",
        ),
        ("b = 1 / 0", "division by zero"),
        ("b = = 1", "bad HCL"),
    ] {
        project.write("v.hcl", format!("values {{\n  a = hv.b\n  {line}\n}}\n"));
        assert!(
            brief(&project.error()).starts_with(&format!("v.hcl:3: {cause}")),
            "{}",
            project.error()
        );
    }
}

#[test]
fn a_no_break_space_is_pointed_out() {
    let error = Project::plain("values:\n- a:\u{a0}1").error();
    assert!(error.notes[0].contains("no-break space"), "{error:?}");
}
