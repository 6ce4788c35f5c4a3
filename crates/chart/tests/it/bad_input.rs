//! Charts that would hang, exhaust or escape. Each gets an error with its place and the limit.

use std::io::Write;
use std::os::unix::fs::symlink;

use davit_chart::{LoadError, Loader, RenderError};

use crate::support::{Fixture, PEERS, archive};

#[track_caller]
fn assert_holds(error: impl ToString, parts: &[&str]) {
    let message = error.to_string();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{parts:?} are not all in {message:.2000}"
    );
}

fn error_of(template: &str) -> RenderError {
    let fixture = Fixture::new().file("values.yaml", "again: '{{ tpl .Values.again . }}'");
    fixture
        .file("templates/a.yaml", format!("# first line\n{template}"))
        .render()
        .unwrap_err()
}

fn error_of_archive(packed: &[u8]) -> LoadError {
    let fixture = Fixture::new().file("bad.tgz", packed);
    Loader::new()
        .load(&fixture.path().join("bad.tgz"))
        .unwrap_err()
}

#[test]
fn an_error_names_chart_file_line_and_the_chain_of_includes() {
    let fixture = Fixture::new()
        .chart("charts/db", "db", "")
        .file("charts/db/templates/_a.tpl", "{{ define \"outer\" }}\n{{ include \"inner\" . }}{{ end }}\n{{ define \"inner\" }}\n\n{{ required \"set a password\" .Values.password }}{{ end }}")
        .file("charts/db/templates/secret.yaml", "a: {{ include \"outer\" . }}");
    for place in [
        "app/charts/db/templates/_a.tpl:5",
        "set a password",
        "_a.tpl:2",
        "db/templates/secret.yaml:1",
    ] {
        fixture.is_refused(&[], place);
    }
    assert!(matches!(
        fixture.render(),
        Err(RenderError::Template { .. })
    ));
}

#[test]
fn endless_templates_meet_a_limit() {
    for template in [
        r#"{{ define "x" }}{{ include "x" . }}{{ end }}{{ include "x" . }}"#,
        r#"{{ define "x" }}{{ template "x" . }}{{ end }}{{ template "x" . }}"#,
        "{{ tpl .Values.again . }}",
        "{{ range until 1000000000000 }}{{ end }}",
        "{{ range until (int 1e12) }}{{ end }}",
        r#"{{ repeat 100000000000 "x" }}"#,
        r#"{{ $s := "x" }}{{ range until 64 }}{{ $s = print $s $s }}{{ end }}"#,
    ] {
        assert_holds(error_of(template), &["app/templates/a.yaml:2", "limit"]);
    }
}

#[test]
fn decoded_documents_cannot_pile_up() {
    let text = r#"{{ $text := print `#` (repeat 100000 ":") }}"#;
    for function in [
        "fromYaml",
        "fromYamlArray",
        "fromJson",
        "fromJsonArray",
        "fromToml",
    ] {
        let rounds = |body: &str| {
            format!("{text}{{{{ $all := list }}}}{{{{ range 8 }}}}{{{{ {body} }}}}{{{{ end }}}}")
        };
        let kept = rounds(&format!("$all = append $all ({function} $text)"));
        assert_holds(
            error_of(&kept),
            &["app/templates/a.yaml:2", "limit of 8000000 items"],
        );
        let dropped = rounds(&format!("$_ := {function} $text"));
        Fixture::new()
            .file("templates/a.yaml", dropped)
            .render()
            .unwrap();
    }
}

#[test]
fn a_releases_output_has_a_limit() {
    let fixture = (0..3).fold(Fixture::new(), |fixture, index| {
        fixture.file(
            &format!("templates/{index}.yaml"),
            r#"{{ repeat 45000000 " " }}"#,
        )
    });
    assert_holds(
        fixture.render().unwrap_err(),
        &["app/templates/0.yaml", "limit of 128 MiB"],
    );
}

#[test]
fn a_folder_has_limits_of_size_and_depth() {
    for (name, size, limit) in [
        ("large".to_owned(), 6 << 20, "limit of 5 MiB"),
        ("d/".repeat(70) + "deep", 0, "limit of 64 levels"),
    ] {
        let fixture = Fixture::new().file(&name, vec![0; size]);
        assert_holds(Loader::new().load(&fixture.path()).unwrap_err(), &[limit]);
    }
}

#[test]
fn a_map_that_holds_itself_cannot_be_written() {
    for function in [
        "toYaml",
        "toJson",
        "toToml",
        "toYamlPretty",
        "print",
        "deepCopy",
    ] {
        let template =
            format!(r#"{{{{ $m := dict }}}}{{{{ $_ := set $m "m" $m }}}}{{{{ {function} $m }}}}"#);
        assert_holds(error_of(&template), &["app/templates/a.yaml:2", "limit"]);
    }
}

#[test]
fn the_deepest_value_allowed_is_written_without_overflowing_the_stack() {
    let nest = r#"{{ $m := dict "a" 1 }}{{ range until 990 }}{{ $m = dict "a" $m }}{{ end }}"#;
    let fixture = Fixture::showing(&format!(
        "{nest}{{{{ toYaml $m | len }}}} {{{{ toToml $m | len }}}} {{{{ toYamlPretty $m | len }}}}"
    ));
    fixture.compare(&PEERS[0], &[]).unwrap();
}

#[test]
fn a_value_that_doubles_without_end_cannot_be_written() {
    for function in ["toYaml", "toToml", "toYamlPretty"] {
        let template = format!(
            "{{{{ $l := list 1 }}}}{{{{ range until 60 }}}}{{{{ $l = list $l $l }}}}{{{{ end }}}}{{{{ {function} $l }}}}"
        );
        assert_holds(error_of(&template), &["app/templates/a.yaml:2", "limit"]);
    }
}

#[test]
fn an_alias_bomb_meets_a_limit_wherever_it_stands() {
    let level = |level: usize| {
        format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        )
    };
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<String>());
    for file in ["values.yaml", "templates/a.yaml"] {
        assert_holds(
            Fixture::new().file(file, &bomb).render().unwrap_err(),
            &[file, "line 8", "limit of 2000000 nodes"],
        );
    }
}

#[test]
fn aliases_of_subcharts_cannot_multiply_without_end() {
    let aliases: Vec<_> = (0..10)
        .map(|index| format!("{{name: c, version: 1.0.0, alias: a{index}}}"))
        .collect();
    let declared = format!("dependencies: [{}]", aliases.join(", "));
    let nest = |fixture: Fixture, depth| {
        fixture.chart(&format!("./{}", "charts/c/".repeat(depth)), "c", &declared)
    };
    assert_holds(
        (0..12).fold(Fixture::new(), nest).render().unwrap_err(),
        &["limit of 5000 subcharts"],
    );
}

#[test]
fn a_chart_reads_neither_the_environment_nor_other_files() {
    for function in ["env", "expandenv"] {
        Fixture::showing(&format!("{{{{ {function} \"HOME\" }}}}")).is_refused(&[], "not defined");
    }
    let fixture = Fixture::new().file("../beside.json", "true");
    let schema = format!(
        r#"{{"$ref": "file://{}/beside.json"}}"#,
        fixture.path().parent().unwrap().display()
    );
    assert_holds(
        fixture
            .file("values.schema.json", schema)
            .render()
            .unwrap_err(),
        &["outside the chart"],
    );
}

#[test]
fn an_archive_cannot_reach_outside_its_folder() {
    for path in [
        "app/../../x",
        "app/a/../../x",
        "app//etc/x",
        "Chart.yaml",
        "app\\..\\x",
        "app/c:/x",
    ] {
        let error = error_of_archive(&archive(&[(path, b"")]));
        assert_holds(error, &["bad.tgz", "outside the chart's folder"]);
    }
    let whole = archive(&[("app/a", &(0..=255).cycle().take(9000).collect::<Vec<u8>>())]);
    for broken in [&whole[..whole.len() / 2], b"name: app"] {
        assert_holds(error_of_archive(broken), &["cannot unpack", "bad.tgz"]);
    }
}

#[test]
fn an_archive_cannot_unpack_without_end() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let header = |kind, size| {
        let mut header = tar::Header::new_gnu();
        header.set_path("app/a").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        gzip(header.as_bytes())
    };
    let mebibyte = gzip(&vec![0; 1 << 20]);
    for (packed, limit) in [
        (header(tar::EntryType::Regular, 1 << 40), "limit of 5 MiB"),
        (
            [header(tar::EntryType::Regular, 1 << 20), mebibyte.clone()]
                .concat()
                .repeat(1000),
            "limit of 200 MiB",
        ),
        (
            [
                header(tar::EntryType::GNULongName, 1 << 40),
                mebibyte.repeat(1000),
            ]
            .concat(),
            "limit of 1 MiB",
        ),
    ] {
        assert_holds(error_of_archive(&packed), &["bad.tgz", limit]);
    }

    let description: (_, &[u8]) = ("c/Chart.yaml", b"name: c\nversion: 1.0.0");
    let nested = (0..20).fold(archive(&[description]), |inner, _| {
        archive(&[description, ("c/charts/c.tgz", &inner)])
    });
    let error = Loader::new()
        .load(&Fixture::new().file("charts/c.tgz", nested).path())
        .unwrap_err();
    assert_holds(error, &["limit of 16 levels"]);
}

#[test]
fn a_circle_of_links_is_refused() {
    let fixture = Fixture::new().file("a/file", "");
    symlink("..", fixture.path().join("a/up")).unwrap();
    assert_holds(
        Loader::new().load(&fixture.path()).unwrap_err(),
        &["a/up", "leads to a folder that holds it"],
    );
}

#[test]
fn the_lines_of_an_empty_file_fail_as_in_helm() {
    let fixture =
        Fixture::showing(r#"{{ .Files.Lines "a" | len }} {{ (.Files.Glob "*").Lines "b" | len }}"#);
    let fixture = fixture.file("a", "\n");
    fixture.agrees(&[]);
    fixture.file("b", "").is_refused(&[], "b is empty");
}

#[test]
fn a_last_line_that_fills_its_buffers_is_lost_where_helm_loses_it() {
    for length in [4095, 4096, 8192] {
        let values = format!("a: 1\nk: {}", "x".repeat(length - 3));
        let fixture = Fixture::new().echo(".", "app", "", &values);
        fixture
            .file("given.yaml", values.replace("k:", "g:"))
            .agrees(&["--values=given.yaml"]);
    }
}

#[test]
fn the_limits_count_all_documents_of_a_values_file_together() {
    let wide = format!(
        "---\na: &a [{}]\nb: [{}]\n",
        "1,".repeat(1000),
        "*a,".repeat(900)
    );
    let parse =
        |count| davit_chart::values::parse(&wide.repeat(count), &davit_chart::Helm::default());
    parse(2).unwrap();
    assert!(parse(3).unwrap_err().problem.contains("past the limit"));
}
