//! State and values files as people save them, held against the real helmfile. Where it takes a
//! file, its result is the right one. Where it does not, we give that of the clean file, or name
//! the cause.

use std::process::Command;

use davit_helmfile::report;

use crate::support::Project;

const FILES: [(&str, &str); 11] = [
    (
        "my é/helmfile.yaml.gotmpl",
        "{{/* é */ -}}\nbases: [base é.yaml]\n---\n# nothing\n---\nvalues: [state.yaml, state.yaml.gotmpl, state.hcl]\n---\n\
         helmfiles: [sub.yaml]\nreleases:\n- name: {{ include \"name\" . }}\n  chart: repo/c\n  values: [v.yaml, v.yaml.gotmpl]\n",
    ),
    (
        "my é/base é.yaml",
        "# é\nrepositories:\n- {name: repo, url: 'https://example.invalid'}\n",
    ),
    (
        "my é/sub.yaml",
        "# é\nreleases:\n- {name: sub, chart: repo/c}\n",
    ),
    (
        "my é/helmfile.lock",
        "# é\nversion: 1.0.0\ndependencies:\n- {name: c, version: 1.2.3}\n",
    ),
    ("my é/state.yaml", "---\n# é\ntext: |\n  one\n  two\na: é\n"),
    ("my é/state.yaml.gotmpl", "{{/* é */ -}}\nb: {{ 1 }}\n"),
    ("my é/state.hcl", "# é\nvalues {\n  c = \"é\"\n}\n"),
    (
        "my é/_a.tpl",
        "{{/* é */}}\n{{- define \"name\" -}}\nr{{ .Values.b }}\n{{- end }}\n",
    ),
    ("my é/v.yaml", "# é\nd: >\n  one\n  two\ne: 1\n"),
    (
        "my é/v.yaml.gotmpl",
        "{{/* é */ -}}\nf: {{ readFile \"data.yaml\" | fromYaml | toJson }}\n",
    ),
    ("my é/data.yaml", "# é\ng: é\n"),
];

type Save = fn(&str) -> Vec<u8>;

fn helmfile(project: &Project, args: &[&str]) -> Result<String, String> {
    let output = Command::new("helmfile")
        .args(["--file", project.options.file.as_deref().unwrap()])
        .args(args)
        .current_dir(project.path(""))
        .env("HOME", project.path(""))
        .env("KUBECONFIG", project.path("no-kubeconfig"))
        .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
        .output()
        .expect("helmfile is on PATH");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

fn theirs(project: &Project) -> Result<String, String> {
    helmfile(project, &["build", "--embed-values"])
}

fn ours(project: &Project) -> Result<String, String> {
    let states = project.loader().load_all();
    let built = states.and_then(|states| {
        states
            .iter()
            .map(|state| report::build(state, true))
            .collect()
    });
    built.map_err(|error| error.to_string())
}

#[test]
fn line_ends_and_other_scripts_give_helmfiles_result() {
    let ways: [Save; 4] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.trim_end().into(),
        |text| text.replace(": é", ": 日本 עברית 🚢").into(),
    ];
    for save in ways {
        let project = Project::new(&FILES);
        for (name, text) in FILES {
            project.write(name, save(text));
        }
        assert_eq!(ours(&project).unwrap(), theirs(&project).unwrap());
    }
}

#[test]
fn other_encodings_give_the_clean_result_or_name_the_cause() {
    let ways: [(&str, Save); 3] = [
        ("UTF-8 with a mark", |text| format!("\u{feff}{text}").into()),
        ("UTF-16", |text| {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }),
        ("Latin-1", |text| text.chars().map(|c| c as u8).collect()),
    ];
    let project = Project::new(&FILES);
    let expected = ours(&project).unwrap();
    let mut wrong = Vec::new();
    for ((encoding, save), (name, text)) in
        ways.iter().flat_map(|way| FILES.map(|file| (way, file)))
    {
        project.write(name, save(text));
        let (ours, theirs) = (ours(&project), theirs(&project));
        let holds = match &ours {
            Ok(ours) => {
                *ours == expected && theirs.as_ref().ok().is_none_or(|theirs| theirs == ours)
            }
            // helmfile lets any byte pass in a template's comment.
            Err(error) => {
                let is_template = name.ends_with("tmpl") || name.ends_with(".tpl");
                *encoding == "Latin-1"
                    && error.contains("not UTF-8")
                    && (theirs.is_err() || is_template && error.contains(name))
            }
        };
        if !holds {
            wrong.push(format!("{name} in {encoding}:\n{ours:?}\n{theirs:?}"));
        }
        project.write(name, text);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn every_file_may_be_a_link() {
    let project = Project::new(&FILES);
    for (index, (name, _)) in FILES.iter().enumerate() {
        let target = project.path(&index.to_string());
        fs_err::rename(project.path(name), &target).unwrap();
        std::os::unix::fs::symlink(target, project.path(name)).unwrap();
    }
    assert_eq!(ours(&project).unwrap(), theirs(&project).unwrap());
}

#[test]
fn empty_files_and_parts_hold_nothing() {
    for nothing in [
        "",
        "\u{feff}",
        "# note",
        "\r\n \r\n",
        "---\n---\n",
        "---\n# note\n---\n",
    ] {
        let state = "bases: [nothing.yaml]\nhelmfiles: [nothing.yaml]\nvalues: [nothing.yaml]\n\
                     releases: [{name: a, chart: c, values: [nothing.yaml]}]";
        let project = Project::new(&[("helmfile.yaml", state), ("nothing.yaml", nothing)]);
        let states = project.load();
        assert!(states[0].releases.is_empty());
        let values = report::merged_values(&states[1], &states[1].releases[0], &[]);
        assert_eq!(values.unwrap(), "{}\n");
        assert_eq!(project.warnings(), [""; 0]);
    }
}

#[test]
fn a_mark_that_joining_files_leaves_inside_is_pointed_out() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "values: [joined.yaml]\nreleases: [{name: a, chart: c, values: [v.yaml.gotmpl]}]",
        ),
        ("joined.yaml", "\u{feff}a: 1\n\u{feff}b: 2\n"),
        (
            "v.yaml.gotmpl",
            "c:\n\n{{ readFile \"marked.yaml\" | indent 2 }}",
        ),
        ("marked.yaml", "\u{feff}d: 1"),
    ]);
    let message = "an invisible byte-order mark is read as a part of this line";
    assert_eq!(
        project.warnings(),
        [
            format!("joined.yaml:2: {message}"),
            format!("v.yaml.gotmpl:3: {message}")
        ]
    );
}

#[test]
fn written_values_keep_the_types_of_their_keys() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "releases: [{name: a, chart: ./c, values: [a.yaml, b.yaml, {inline: {80: a}}]}]",
        ),
        ("c/Chart.yaml", "apiVersion: v2\nname: c\nversion: 1.0.0"),
        (
            "a.yaml",
            "80: a\nb: {8080: a, 9: a, '10': a, z: a, true: a, 1.5: a, 0x10: a, -1: a}\nc: [{1: {2: a}}]",
        ),
        ("b.yaml", "d: {443: {}, '443x': []}"),
    ]);
    helmfile(
        &project,
        &["write-values", "--output-file-template", "out.yaml"],
    )
    .unwrap();
    let state = project.state();
    assert_eq!(
        report::merged_values(&state, &state.releases[0], &[]).unwrap(),
        fs_err::read_to_string(project.path("out.yaml")).unwrap()
    );
}
