//! Dependencies: aliases, conditions, tags, imports, globals and libraries.

use davit_chart::RenderError;

use crate::support::{Fixture, PEERS, archive};

#[test]
fn conditions_and_tags_choose_subcharts() {
    let declared = "dependencies:
- {name: db, version: 1.x, condition: 'db.absent,db.enabled', tags: [back]}
- {name: web, version: '*', alias: front, tags: [front, back]}
- {name: web, version: '*', alias: admin, condition: admin.on_}
- {name: old, version: 9.x, condition: old.enabled}";
    let fixture = Fixture::new()
        .echo(".", "app", declared, "admin: {port: 81}")
        .file("templates/deps.yaml", "deps: {{ toJson .Chart.Dependencies }}\nsubs: {{ range $name, $sub := .Subcharts }}{{ $name }}={{ $sub.Chart.Name }},{{ $sub.Values.port }} {{ end }}")
        .echo("charts/db", "db", "dependencies: [{name: disk, version: 1.0.0, condition: disk.enabled}]", "disk: {enabled: false}")
        .echo("charts/db/charts/disk", "disk", "", "size: 1")
        .file("charts/db/crds/db.yaml", "kind: CustomResourceDefinition")
        .echo("charts/web", "web", "", "port: 80")
        .echo("charts/old", "old", "", "")
        .echo("charts/undeclared", "undeclared", "", "")
        .echo("charts/_skipped", "skipped", "", "");
    for set in [
        "x=1",
        "tags.back=false",
        "tags.back=false,tags.front=true,db.enabled=true",
        "db.enabled=false,admin.on_=false,old.enabled=false",
        "db.disk.enabled=true,admin.on_=no",
    ] {
        fixture.agrees(&["--include-crds", &format!("--set={set}")]);
    }
    fixture.is_refused(&["--set=db=text"], "subchart db must be a map");
}

#[test]
fn a_parent_imports_what_subcharts_export() {
    let declared = "dependencies:
- name: db
  version: 1.0.0
  alias: store
  import-values: [data, {child: conn, parent: deep.link}, {child: absent, parent: x}, {child: conn, parent: deep}]";
    let fixture = Fixture::new()
        .echo(
            ".",
            "app",
            declared,
            "mine: parent\ndeep: {link: {port: 1}}",
        )
        .echo(
            "charts/db",
            "db",
            "",
            "exports: {data: {mine: child, more: child}}\nconn: {port: 5432, host: db, none: null}",
        );
    fixture.agrees(&[]);
    fixture.agrees(&["--set=store.conn.host=other,more=null,deep.link.host=null"]);
}

#[test]
fn globals_flow_down_and_what_a_subchart_adds_deep_inside_flows_up() {
    Fixture::new()
        .echo(
            ".",
            "app",
            "dependencies: [{name: a, version: 1.0.0}, {name: b, version: 1.0.0}]",
            "global: {one: {two: {root: 1}}, clash: text}",
        )
        .echo(
            "charts/a",
            "a",
            "",
            "global: {own: a, one: {shallow: a, two: {deep: a, root: 2}}, clash: {map: a}}",
        )
        .echo("charts/a/charts/leaf", "leaf", "", "")
        .echo("charts/b", "b", "", "")
        .agrees(&["--set=global.user=1,b.global.user=2"]);
}

#[test]
fn a_library_lends_definitions_and_renders_nothing() {
    let packed = archive(&[
        (
            "lib/Chart.yaml",
            b"apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library",
        ),
        (
            "lib/templates/_a.tpl",
            br#"{{ define "kept" }}lib{{ end }}{{ define "replaced" }}lib{{ end }}"#,
        ),
        ("lib/templates/never.yaml", b"{{ not parsed"),
    ]);
    Fixture::showing(r#"{{ include "kept" . }} {{ include "replaced" . }}"#)
        .file(
            "templates/_own.tpl",
            r#"{{ define "replaced" }}app{{ end }}"#,
        )
        .file("charts/lib-1.0.0.tgz", packed)
        .agrees(&[]);
    Fixture::new()
        .chart(".", "app", "type: library")
        .is_refused(&[], "not installable");
}

#[test]
fn old_charts_keep_their_dependencies_in_requirements() {
    Fixture::showing("{{ range $name, $_ := .Files }}{{ $name }}{{ end }} {{ .Chart.APIVersion }}")
        .file("Chart.yaml", "name: app\nversion: 1.0")
        .file(
            "requirements.yaml",
            "dependencies: [{name: db, version: 1.0.0, alias: store}]",
        )
        .echo("charts/db", "db", "", "a: 1")
        .agrees(&[]);
}

#[test]
fn missing_dependencies_are_an_error_of_their_own() {
    let fixture = Fixture::new().chart(
        ".",
        "app",
        "dependencies: [{name: db, version: 1.x, repository: 'https://example.invalid'}]",
    );
    fixture.is_refused(&[], "lacks dependencies in charts/: db");
    assert!(matches!(
        fixture.render(),
        Err(RenderError::MissingDependencies { .. })
    ));
}

#[test]
fn two_aliases_of_a_chart_with_subcharts_render_under_helm_4_and_are_left_to_helm_3() {
    let fixture = Fixture::new()
        .chart(".", "app", "dependencies: [{name: mid, version: 1.0.0, alias: one}, {name: mid, version: 1.0.0, alias: two}]")
        .echo("charts/mid", "mid", "dependencies: [{name: leaf, version: 1.0.0, condition: leaf.enabled}]", "")
        .echo("charts/mid/charts/leaf", "leaf", "", "enabled: true");
    let [helm4, helm3] = &*PEERS;
    fixture.compare(helm4, &[]).unwrap();
    fixture
        .compare(helm4, &["--set=one.leaf.enabled=false"])
        .unwrap();
    let error = fixture.render_with(&helm3.helm, &[]).unwrap_err();
    assert!(
        matches!(error.downcast_ref(), Some(RenderError::Unsupported(_))),
        "{error}"
    );
}
