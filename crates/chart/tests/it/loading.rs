//! Folders, archives, `.helmignore` and the digest.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use davit_chart::{File, Loader, read_archive};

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
fn files_saved_on_windows_give_the_clean_result() {
    let files = [
        ("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n"),
        ("values.yaml", "a: é\n"),
        ("templates/a.yaml", "a: {{ .Values.a }}"),
    ];
    let rendered = |encode: &dyn Fn(&str) -> Vec<u8>| {
        let fixture = files.iter().fold(Fixture::new(), |fixture, (name, text)| {
            fixture.file(name, encode(text))
        });
        fixture.render().unwrap().manifest()
    };
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let clean = rendered(&|text| text.into());
    assert_eq!(rendered(&|text| windows(text).into()), clean);
    assert_eq!(
        rendered(&|text| windows(text)
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()),
        clean
    );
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
fn an_archive_and_files_in_memory_make_the_same_chart() {
    let packed = archive(&[
        ("sub/Chart.yaml", DESCRIPTION),
        ("sub/templates/a.yaml", b"a: {{ .Chart.Name }}"),
    ]);
    let fixture = Fixture::new().file("../sub.tgz", &packed);
    let from_disk = Loader::new()
        .load(&fixture.path().join("../sub.tgz"))
        .unwrap();
    let origin = Path::new("memory");
    let in_memory = Loader::new()
        .from_files(read_archive(&packed, origin).unwrap(), origin)
        .unwrap();
    assert_eq!(from_disk.digest(), in_memory.digest());
    assert_eq!(
        render(&in_memory).unwrap().manifest(),
        "---\n# Source: sub/templates/a.yaml\na: sub\n"
    );
    assert!(
        Loader::new()
            .from_files(vec![File::new("templates/../../x", [])], origin)
            .is_err()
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
