//! Folders, archives, `.helmignore` and the digest.

use std::os::unix::fs::symlink;

use std::sync::Arc;

use davit_chart::Loader;

use crate::support::{Fixture, archive, render};

const DESCRIPTION: &[u8] = b"apiVersion: v2\nname: sub\nversion: 1.0.0\n";

#[test]
fn helmignore_follows_helm_and_not_git() {
    let mut fixture = Fixture::showing("{{ range $name, $_ := .Files }}{{ $name }} {{ end }}")
        .file("templates/.hidden.yaml", "{{ broken");
    for name in [
        "a.txt",
        "a.bak",
        "docs/a.txt",
        "docs/in/b.txt",
        "x/docs",
        "top",
        "x/top",
        "x/é.c",
    ] {
        fixture = fixture.file(name, "");
    }
    for rules in [
        "",
        "# note\r\n *.bak \r\ndocs/\r\n/top",
        "\u{feff}docs/*.txt\nx/?.[a-c]\n[^a-s]op",
        "![^d]*",
        "# note\r*.bak\r",
    ] {
        fixture = fixture.file(".helmignore", rules);
        fixture.agrees(&[]);
    }
    fixture
        .file(".helmignore", "a\n**/b")
        .is_refused(&[], ".helmignore: line 2: double-star");
}

#[test]
fn links_are_followed() {
    let fixture = Fixture::showing(r#"{{ .Files.Get "linked" }}"#)
        .file("../outside", "shared")
        .echo("../common", "common", "", "a: 1")
        .file("charts/.keep", "");
    symlink("../outside", fixture.path().join("linked")).unwrap();
    symlink("../../common", fixture.path().join("charts/common")).unwrap();
    fixture.agrees(&[]);
}

#[test]
fn the_digest_follows_the_files_and_not_the_packing() {
    let digest = |fixture: Fixture| fixture.load().digest().to_owned();
    let in_folder = |text| {
        digest(
            Fixture::new()
                .file("charts/sub/Chart.yaml", DESCRIPTION)
                .file("charts/sub/a", text),
        )
    };
    let packed = archive(&[("any/a", b"1"), ("any/./Chart.yaml", DESCRIPTION)]);
    assert_eq!(
        digest(Fixture::new().file("charts/sub-1.0.0.tgz", packed)),
        in_folder("1")
    );
    assert_ne!(in_folder("1"), in_folder("2"));
    assert_ne!(
        digest(Fixture::new().file("a", "bc")),
        digest(Fixture::new().file("ab", "c"))
    );
}

#[test]
fn a_chart_loads_from_its_archive() {
    let packed = archive(&[
        ("sub/Chart.yaml", DESCRIPTION),
        ("sub/a.txt", b"earlier"),
        ("sub/a.txt", b"later"),
        ("sub/templates/a.yaml", b"a: {{ .Files.Get `a.txt` }}"),
    ]);
    let fixture = Fixture::new().file("../sub.tgz", &packed);
    let chart = Loader::new()
        .load(&fixture.path().join("../sub.tgz"))
        .unwrap();
    assert_eq!(
        render(&chart).unwrap().manifest(),
        "---\n# Source: sub/templates/a.yaml\na: later\n"
    );
}

#[test]
fn equal_packed_subcharts_are_loaded_once() {
    let loader = Loader::new();
    let load = || {
        loader
            .load(
                &Fixture::new()
                    .file(
                        "charts/sub.tgz",
                        archive(&[("sub/Chart.yaml", DESCRIPTION)]),
                    )
                    .path(),
            )
            .unwrap()
    };
    assert!(Arc::ptr_eq(&load().subcharts()[0], &load().subcharts()[0]));
}

#[test]
fn a_wrong_description_is_refused_with_its_line() {
    for (text, message) in [
        (
            "name: app\nversion: one",
            "Chart.yaml: line 2, column 10: version \"one\"",
        ),
        ("version: 1.0.0", "name is required"),
        ("name: ../app\nversion: 1.0.0", "is not allowed"),
        (
            "name: app\nversion: 1.0.0\nkeywords: one",
            "line 3, column 11: keywords must be a list",
        ),
        (
            "name: app\nversion: 1.0.0\ndependencies: [{name: a}, {name: b, alias: a}]",
            "more than one dependency",
        ),
    ] {
        Fixture::new()
            .file("Chart.yaml", text)
            .is_refused(&[], message);
    }
    Fixture::new()
        .file("charts/README.md", "")
        .is_refused(&[], "README.md is not a chart");
    Fixture::new()
        .file("values.yaml", "a: 1\n b: 2")
        .is_refused(&[], "app/values.yaml: line 2");
    Fixture::new()
        .file("values.schema.json", "{")
        .is_refused(&[], "app/values.schema.json");
}
