//! Which of a user's values no template reads.

use davit_chart::{Capabilities, File, Helm, Loader, Release, RenderOptions, values};

/// Each unused value as `path`, or as `path -> nearest`.
fn unused(files: &[(&str, &str)], values: &str) -> Vec<String> {
    let files = [("Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")]
        .iter()
        .chain(files);
    let files = files
        .map(|(name, text)| File::new(*name, text.as_bytes()))
        .collect();
    let (chart, helm) = (Loader::new().of_files(files, &[]).unwrap(), Helm::default());
    let (release, capabilities) = (
        Release::install("r", "n"),
        Capabilities::offline(&helm, None, &[]).unwrap(),
    );
    let found = chart.unused_values(
        &values::parse(values, &helm).unwrap(),
        &RenderOptions::new(&helm, &release, &capabilities),
    );
    let describe = |unused: davit_chart::Unused| match unused.nearest {
        Some(nearest) => format!("{} -> {nearest}", unused.path),
        None => unused.path.to_string(),
    };
    found.unwrap().into_iter().map(describe).collect()
}

/// The template runs in a branch that is not taken, so only its text can tell.
fn unused_in_dead_branch(template: &str, helpers: &str, values: &str) -> Vec<String> {
    let template = format!("{{{{ if false }}}}{template}{{{{ end }}}}");
    unused(
        &[
            ("templates/a.yaml", &template),
            ("templates/_helpers.tpl", helpers),
        ],
        values,
    )
}

#[test]
fn a_key_is_followed_through_scopes_variables_and_helpers() {
    let helpers = r#"{{ define "tag" }}{{ .image.tag }}{{ end }}{{ define "root" }}{{ .root.Values.a.tag }}{{ end }}"#;
    for template in [
        "{{ .Values.a.tag }}",
        "{{ with .Values.a }}{{ .tag }}{{ end }}",
        "{{ $a := dict }}{{ if true }}{{ $a = .Values.a }}{{ end }}{{ $a.tag }}",
        r#"{{ index .Values "a" "tag" }}"#,
        r#"{{ dig "a" "tag" "" .Values.AsMap }}"#,
        r#"{{ (default (dict) .Values.a).tag }}"#,
        r#"{{ $m := dict }}{{ $_ := merge $m (deepCopy .Values.a) }}{{ get $m "tag" }}"#,
        r#"{{ include "tag" (dict "image" .Values.a) }}"#,
        r#"{{ template "root" (dict "root" $) }}"#,
        "{{ range list .Values.a }}{{ .tag }}{{ end }}",
        "{{ range $name, $each := .Values }}{{ $each.tag }}{{ end }}",
    ] {
        assert_eq!(
            unused_in_dead_branch(template, helpers, "a: {tag: 1, tga: 2}"),
            ["a.tga -> a.tag"],
            "{template}"
        );
    }
}

#[test]
fn a_subtree_that_goes_whole_into_a_function_is_read() {
    let values = "a: {b: {c: 1}}\nz: {b: 1}";
    assert_eq!(
        unused_in_dead_branch("{{ toYaml .Values.a }}", "", values),
        ["z"]
    );
    assert_eq!(
        unused_in_dead_branch(
            "{{ range $k, $v := .Values.a }}{{ $v }}{{ end }}",
            "",
            values
        ),
        ["z"]
    );
}

#[test]
fn items_of_lists_and_keys_at_the_wrong_level_are_found() {
    let template = "{{ range .Values.hosts }}{{ .host }}{{ end }}{{ .Values.server.port }}";
    let found = unused_in_dead_branch(template, "", "hosts: [{host: a}, {hots: b}]\nport: 1");
    assert_eq!(
        found,
        ["hosts.1.hots -> hosts.1.host", "port -> server.port"]
    );
}

#[test]
fn strings_and_files_for_tpl_count_as_templates() {
    let files = [
        (
            "templates/a.yaml",
            "{{ if false }}{{ tpl .Values.text . }}{{ end }}",
        ),
        ("files/a.conf", "{{ .Values.port }}"),
    ];
    assert_eq!(
        unused(
            &files,
            "text: '{{ .Values.mine }}'\nmine: 1\nport: 2\nother: 3"
        ),
        ["other"]
    );
}

#[test]
fn a_disabled_subchart_reads_its_own_values_its_condition_and_the_globals() {
    let metadata = "{apiVersion: v2, name: c, version: 1.0.0, dependencies: [{name: db, version: 1.0.0, alias: store, condition: store.enabled}]}";
    let files = [
        ("Chart.yaml", metadata),
        (
            "charts/db/Chart.yaml",
            "{apiVersion: v2, name: db, version: 1.0.0}",
        ),
        (
            "charts/db/templates/a.yaml",
            "# {{ .Values.size }} {{ .Values.global.region }}",
        ),
    ];
    let found = unused(
        &files,
        "store: {enabled: false, size: 1, sise: 2}\nglobal: {region: a, zone: b}\ndb: {size: 1}",
    );
    assert_eq!(found, ["db", "global.zone", "store.sise -> store.size"]);
}

#[test]
fn a_key_that_changes_the_output_is_read_however_the_template_gets_at_it() {
    let helpers = r#"{{ define "a-b" }}{{ .Values.hidden }}{{ end }}"#;
    let files = [
        (
            "templates/a.yaml",
            r#"a: {{ include (printf "%s-b" "a") . }}"#,
        ),
        ("templates/_helpers.tpl", helpers),
    ];
    assert_eq!(unused(&files, "hidden: 1\nidle: 2"), ["idle"]);
}
