//! Charts and values as people save them. Where helm takes a file, its result is the right one.
//! Where it does not, we give that of the clean file, or name the cause.

use std::os::unix::fs::symlink;

use davit_chart::RenderError;

use crate::support::{Fixture, PEERS};

const FILES: [(&str, &str); 11] = [
    (
        "Chart.yaml",
        "# é\napiVersion: v1\nname: app\nversion: 1.0.0\ndescription: Été\n",
    ),
    (
        "requirements.yaml",
        "# é\ndependencies:\n- {name: sub, version: 1.x, alias: db}\n",
    ),
    (
        "requirements.lock",
        "# é\ndependencies:\n- {name: sub, version: 1.0.0}\n",
    ),
    ("values.yaml", "# é\na: é\ntext: |\n  one\n  two\nlast: 1\n"),
    ("my values.yaml", "---\n# é\nb: >\n  one\n  two\nc: 2\n"),
    (
        "values.schema.json",
        "{\n\"title\": \"é\",\n\"required\": [\"a\"]\n}\n",
    ),
    (".helmignore", "# é\n*.bak\n"),
    ("data.yaml", "# é\nd: é\n"),
    ("crds/a.yaml", "# é\nkind: CustomResourceDefinition\n"),
    (
        "templates/_a.tpl",
        "{{/* é */}}\n{{- define \"a\" -}}\n{{ .Chart.Description }}\n{{- end }}\n",
    ),
    (
        "templates/a.yaml",
        "{{/* é */ -}}\nkind: A\nhelper: {{ include \"a\" . }}\nvalues: {{ toJson .Values }}\n---\n# nothing\n---\n\
         kind: List\nitems:\n- {{ .Files.Get \"data.yaml\" | fromYaml | toJson }}\n- ignored: {{ .Files.Get \"a.bak\" }}\n",
    ),
];
const FLAGS: [&str; 2] = ["--values=my values.yaml", "--include-crds"];

type Save = fn(&str) -> Vec<u8>;

fn utf16(text: &str) -> Vec<u8> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    windows.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn clean() -> Fixture {
    let fixture = Fixture::new()
        .echo("charts/sub", "sub", "", "e: 1")
        .file("a.bak", "no");
    FILES
        .iter()
        .fold(fixture, |fixture, (name, text)| fixture.file(name, text))
}

#[test]
fn line_ends_and_marks_give_helms_result() {
    let ways: [Save; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end()).into(),
        |text| text.replace('\n', " \n").into(),
        |text| text.replace('é', "日本 עברית 🚢").into(),
    ];
    for save in ways {
        let resave = |fixture: Fixture, (name, text): &(&str, &str)| fixture.file(name, save(text));
        FILES.iter().fold(clean(), resave).agrees(&FLAGS);
    }
}

#[test]
fn other_encodings_give_helms_result_or_the_clean_one_or_name_the_cause() {
    let ways: [(&str, Save); 2] = [
        ("UTF-16", utf16),
        ("Latin-1", |text| text.chars().map(|c| c as u8).collect()),
    ];
    let mut wrong = Vec::new();
    for peer in PEERS.iter() {
        let expected = clean().ours(&peer.helm, &FLAGS).unwrap();
        for ((encoding, save), (name, text)) in
            ways.iter().flat_map(|way| FILES.map(|file| (way, file)))
        {
            let fixture = clean().file(name, save(text));
            let ours = fixture
                .ours(&peer.helm, &FLAGS)
                .map_err(|error| error.to_string());
            let theirs = fixture.theirs(peer, &FLAGS);
            let holds = match (&ours, &theirs) {
                // `fromYaml` hands its error to the template, and ours is worded differently.
                (Ok(ours), Ok(theirs)) if theirs.contains("UTF-8 octet") => {
                    ours.contains("not UTF-8")
                }
                // A template or a schema that is not text is left to helm.
                (Err(_), Ok(_)) => matches!(
                    fixture.render(),
                    Err(RenderError::Unsupported(reason)) if reason.contains(name) && reason.contains("not UTF-8")
                ),
                (ours, Ok(theirs)) => ours.as_ref() == Ok(theirs),
                (Ok(ours), Err(_)) => ours.lines().eq(expected.lines()),
                (Err(error), Err(_)) => {
                    *encoding == "Latin-1" && error.contains(name) && error.contains("not UTF-8")
                }
            };
            if !holds {
                wrong.push(format!(
                    "{name} in {encoding}, helm {}:\n{ours:?}\n{theirs:?}",
                    peer.helm.version()
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn files_that_hold_nothing_give_helms_result() {
    let names = [
        "values.yaml",
        "given.yaml",
        "requirements.yaml",
        "templates/a.yaml",
        ".helmignore",
    ];
    for nothing in [
        "",
        "\u{feff}",
        "# note",
        "\r\n \r\n",
        "---",
        "---\n# note\n---\n...\n",
    ] {
        let fixture = Fixture::new().echo(".", "app", "", "");
        let fixture = names
            .iter()
            .fold(fixture, |fixture, name| fixture.file(name, nothing));
        for peer in PEERS.iter() {
            let flags = ["--values=given.yaml"];
            match fixture.compare(peer, &flags) {
                // helm cuts a file at each `---`, and takes no piece that is only `...`. helm 4 cuts
                // values files too, and so fails sooner.
                Err(theirs) if nothing.ends_with("...\n") => {
                    let ours = fixture.ours(&peer.helm, &flags).unwrap_err().to_string();
                    let (their_cause, our_cause) = match peer.helm.is_4() {
                        true => ("given.yaml", "line 4"),
                        false => ("templates/a.yaml", "templates/a.yaml"),
                    };
                    assert!(theirs.contains(their_cause), "{theirs}");
                    assert!(ours.contains(our_cause), "{ours}");
                }
                theirs => assert!(theirs.unwrap().contains("values: {}"), "{nothing:?}"),
            }
        }
    }
    for nothing in ["", "\n"] {
        let fixture = Fixture::new().file("values.schema.json", nothing);
        fixture.is_refused(&[], "app/values.schema.json: line");
    }
}

#[test]
fn a_file_that_helm_loses_or_cannot_install_gets_a_warning() {
    for (name, content, warning) in [
        (
            ".helmignore",
            utf16("*.bak"),
            ".helmignore:1: helm matches no file",
        ),
        (
            ".helmignore",
            "a\rb\r".into(),
            ".helmignore:1: helm matches no file",
        ),
        (
            "templates/a.yaml",
            utf16("a: 1"),
            "helm cannot install from app/templates/a.yaml",
        ),
    ] {
        let fixture = Fixture::new().file(name, content);
        let log = fixture.path().with_file_name("log");
        let subscriber =
            tracing_subscriber::fmt().with_writer(std::fs::File::create(&log).unwrap());
        tracing::subscriber::with_default(subscriber.finish(), || fixture.render().unwrap());
        let logged = std::fs::read_to_string(log).unwrap();
        assert!(logged.contains(warning), "{logged}");
    }
}

#[test]
fn joined_files_keep_the_second_ones_mark_as_in_helm() {
    let fixture = Fixture::new().echo(".", "app", "", "\u{feff}a: 1\n\u{feff}b: 2\n");
    fixture.agrees(&[]);
}

#[test]
fn every_file_may_be_a_link_and_have_any_name() {
    let fixture = clean().file("templates/日本 語/é a.yaml", "name: {{ .Template.Name }}");
    for (index, (name, _)) in FILES.iter().enumerate() {
        let (link, target) = (
            fixture.path().join(name),
            fixture.path().with_file_name(format!("é {index}")),
        );
        std::fs::rename(&link, &target).unwrap();
        symlink(target, link).unwrap();
    }
    fixture.agrees(&FLAGS);
}
