//! Documents, hooks, order, and the flags that choose what is shown.

use davit_chart::HookEvent;

use crate::support::{Fixture, PEERS, tree};

fn hook(name: &str, kind: &str, events: &str) -> String {
    format!(
        "kind: {kind}\nmetadata:\n  name: {name}\n  annotations:\n    helm.sh/hook: {events}\n    helm.sh/hook-weight: \"-5\"\n"
    )
}

pub(crate) fn shop() -> Fixture {
    let kinds = [
        "Zebra",
        "ValidatingWebhookConfiguration",
        "Deployment",
        "Apple",
        "Service",
        "Namespace",
        "Service",
    ];
    let many: Vec<_> = kinds
        .iter()
        .enumerate()
        .map(|(index, kind)| format!("kind: {kind}\nindex: {index}\n"))
        .collect();
    Fixture::new()
        .file("templates/many.yaml", many.join("---\n"))
        .file(
            "templates/mixed.yaml",
            hook("job", "Job", "'pre-install, POST-upgrade'") + "---\nkind: Secret\n\n\n",
        )
        .file(
            "templates/tests/ping.yaml",
            hook("ping", "Pod", "test-success"),
        )
        .file("templates/unknown.yaml", hook("old", "Pod", "crd-install"))
        .file("templates/NOTES.txt", "not: [yaml {{ .Release.Name }}")
        .file(
            "crds/b.YML",
            "---\nkind: CustomResourceDefinition\n# {{ untouched }}\n---\nkind: Other\n",
        )
        .file("crds/a/z.json", "{}")
        .file("crds/README.md", "left out")
        .echo("charts/sub", "sub", "", "")
}

#[test]
fn documents_come_in_helms_order() {
    let fixture = shop();
    for flags in [
        &[][..],
        &["--include-crds"],
        &["--no-hooks"],
        &["--skip-tests"],
    ] {
        fixture.agrees(flags);
    }
    let rendered = fixture.render().unwrap();
    let job = &rendered.hooks[1];
    assert_eq!(
        (&*job.manifest.path, job.weight),
        ("app/templates/mixed.yaml", -5)
    );
    assert_eq!(job.events, [HookEvent::PreInstall, HookEvent::PostUpgrade]);
    assert_eq!(rendered.notes, "not: [yaml rel");
}

#[test]
fn show_only_picks_templates() {
    let fixture = shop();
    fixture.agrees(&[
        "--show-only=templates/mixed.yaml",
        "--show-only=charts/*/templates/*",
    ]);
    fixture.agrees(&[
        "--show-only=crds/*",
        "--show-only=templates/tests/ping.yaml",
        "--include-crds",
    ]);
    fixture.is_refused(
        &["--show-only=templates/absent.yaml"],
        "could not find template templates/absent.yaml",
    );
}

#[test]
fn an_output_folder_gets_helms_files() {
    for peer in PEERS.iter() {
        let fixture = shop();
        let printed = fixture
            .theirs(peer, &["--include-crds", "--output-dir=../out"])
            .unwrap();
        let (rendered, options) = fixture
            .render_with(&peer.helm, &["--include-crds"])
            .unwrap();
        let ours = rendered.output_dir(&options).unwrap();
        let lines: Vec<_> = ours
            .wrote
            .iter()
            .map(|index| format!("wrote ../out/{}", ours.files[*index].path))
            .collect();
        assert_eq!(
            lines,
            printed
                .lines()
                .filter(|line| !line.is_empty())
                .collect::<Vec<_>>()
        );
        let mut files: Vec<_> = ours
            .files
            .into_iter()
            .map(|file| (file.path, file.text))
            .collect();
        files.sort();
        assert_eq!(files, tree(&fixture.path().join("../out")));
    }
}

#[test]
fn odd_separators_and_empty_documents_are_cut_as_by_helm() {
    let outputs = [
        "",
        " \n",
        "---",
        "# only a comment\n",
        "---\n---\na: 1\n---\n\n---\nb: 2\n---\n",
        "\n\n  a: 1\n \n---a: 2\n--- # note\nb: 3  \n\n",
        "a: 1\r\n---\r\nb: 2\r\n",
        "a: |+\n  kept\n\n\n---\nb: |+\n  last\n\n\n",
        "a: 1\n...\nignored: [\n",
        "null",
        "{\"Kind\": \"Secret\"}",
        "kind: 1\nmetadata: {name: 2, annotations: {a: 1, b: true, c: null}}",
        "\u{a0}a: 1\u{a0}\n---\n\u{a0}",
        "a: <no value>",
    ];
    let add = |fixture: Fixture, (index, output)| {
        fixture.file(&format!("templates/{index}.yaml"), output)
    };
    outputs
        .iter()
        .enumerate()
        .fold(Fixture::new(), add)
        .agrees(&[]);
    Fixture::new().agrees(&[]);
}

#[test]
fn output_that_is_no_manifest_is_refused_with_its_line() {
    for (output, message) in [
        (
            &b"a: 1\n---\nb:\n  c: 1\n d: 2"[..],
            "app/templates/a.yaml renders invalid YAML: in its output, line 5, column 2",
        ),
        (b"just text", "a document must be a map"),
        (
            b"metadata:\n  annotations:\n    a: {b: c}",
            "line 3, column 8: metadata.annotations.a must be a string",
        ),
        (b"a: {b: {c: {d: {e: .inf}}}}", "no infinity"),
        (b"a: {b: {c: {d: {~: 1}}}}", "unsupported map key"),
        (br#"a: {{ b64dec "Y2Fm6Q==" }}"#, "line 1, column 7"),
        (b"a: caf\xE9", "a.yaml: line 1: this is not UTF-8 text"),
    ] {
        Fixture::new()
            .file("templates/a.yaml", output)
            .is_refused(&[], message);
    }
}
