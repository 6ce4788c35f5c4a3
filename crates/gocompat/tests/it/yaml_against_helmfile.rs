//! helmfile's YAML dialects, held against the real helmfile. The chart crate tests helm's.

#![expect(clippy::unwrap_used, reason = "test support may panic too")]

use std::process::Command;

use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, json};

const DOCUMENTS: &[&str] = &[
    "[yes, No, on, y, true, TRUE, ~, null, '', 1000000, 1e3, 1.10, 010, 0o10, 0x1F, 1_000, 09, -0, +1, .5, 1:30]",
    "[9223372036854775807, 18446744073709551615, 1e21, 0.00001, .inf, -.Inf, 1234567.5, 0b11]",
    "[2024-01-02, 2024-1-2T3:4:5.50+02:00, 2024-01-02 03:04:05, '2024-01-02', 2024-13-01, 2024-01-02t03:04:05Z]",
    "[!!str 1, !!float 1, !!int '2', !!binary aGk=, !custom x, !!null '']",
    "{a10: 1, a2: 1, a2b: 1, a2-: 1, B: 1, _: 1, a01: 1, a1: 1}",
    "base: &b {a: 1, b: 1}\nbefore: {a: 0, <<: *b}\nafter: {<<: [*b, {b: 2, c: 2}], a: 0}",
    "a:\n- b:\n  - - c\n    - {}\n  - []\n- d: |\n    text\n     more\n\n- e: >-\n    one\n    two\n- \" lead\\nx\"\n- \"tab\\there\\n\"",
    "long: a line that is far longer than the eighty columns at which the older library starts to fold text",
    "['- a', '#', 'a: b', 'a #b', \"it's\", '@', ' x', \"\\U0001F6A2\", é, \"\\e\", '---', '<<', \"\\n\"]",
];

/// What helmfile's `fromYaml | toYaml` makes of each document, and a dot to keep it untrimmed.
fn reprinted_by_helmfile(version_3: bool) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let documents: Vec<Data> = DOCUMENTS.iter().map(|text| (*text).into()).collect();
    std::fs::write(
        folder.path().join("documents.json"),
        json::to_string(&documents.into()).unwrap(),
    )
    .unwrap();
    let state = "releases:\n{{ range $i, $text := readFile \"documents.json\" | fromJson }}
- {name: r{{ add 100 $i }}, chart: c, version: {{ fromYaml $text | toYaml | printf \"%s.\" | toJson }} }{{ end }}";
    std::fs::write(folder.path().join("helmfile.yaml.gotmpl"), state).unwrap();
    let output = Command::new("helmfile")
        .args(["list", "--skip-charts", "--output", "json"])
        .current_dir(folder.path())
        .env("HOME", folder.path())
        .env("KUBECONFIG", folder.path().join("no-kubeconfig"))
        .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
        .env("HELMFILE_GO_YAML_V3", version_3.to_string())
        .output()
        .expect("helmfile is on PATH");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let releases = json::parse(&String::from_utf8_lossy(&output.stdout)).unwrap();
    let version = |release: &Data| {
        release
            .get("version")
            .and_then(Data::as_str)
            .unwrap()
            .to_owned()
    };
    releases.as_list().unwrap().iter().map(version).collect()
}

#[test]
fn documents_are_read_and_written_as_by_helmfile() {
    for dialect in [Dialect::Helmfile, Dialect::Kubernetes] {
        let reprint = |text: &&str| {
            yaml::to_string(&yaml::parse(text, dialect).unwrap(), dialect).unwrap() + "."
        };
        let ours: Vec<_> = DOCUMENTS.iter().map(reprint).collect();
        assert_eq!(
            ours,
            reprinted_by_helmfile(dialect == Dialect::Helmfile),
            "{dialect:?}"
        );
    }
}
