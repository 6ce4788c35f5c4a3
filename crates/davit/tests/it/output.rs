//! Output that has nowhere to go, and text that must not drive the terminal.

use crate::sources::server::ChartRepository;
use crate::support::{DAVIT, Folder, Ran, closed_pipe, full_disk};

/// The commands that print without a cluster.
const PRINTING: [&str; 16] = [
    "build",
    "cache info",
    "completion bash",
    "crds",
    "fetch --output-dir=out --write-output",
    "init",
    "lint",
    "list",
    "list --output=json",
    "plan --offline",
    "plan --offline --output=json",
    "print-env",
    "schema",
    "show-dag",
    "template",
    "version",
];

fn project(data: &str) -> Folder {
    let folder = Folder::new();
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    folder.chart("app", &format!("{object}data: {{{data}}}\n"));
    folder.write(
        "helmfile.yaml",
        "releases:\n- {name: a, chart: ./app, values: [{a: 1}]}\n",
    );
    folder
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn a_full_disk_is_an_error_and_a_closed_pipe_is_silent() {
    let folder = project("");
    for line in PRINTING {
        let mut davit = folder.command(DAVIT, &words(line));
        davit.arg("--quiet");
        Ran::of(davit.stdout(full_disk()))
            .exits(1)
            .says("cannot write to standard output");
        assert_eq!(
            Ran::of(davit.stdout(closed_pipe())).exits(141).stderr,
            "",
            "{line}"
        );
    }
}

#[test]
fn without_standard_error_the_data_and_the_exit_code_are_the_same() {
    let folder = project("");
    let failing = [
        "template --file=absent.yaml",
        "list --selector=name=none",
        "--no-such-flag",
    ];
    for line in ["template --debug", "write-values", "deps"]
        .into_iter()
        .chain(failing)
    {
        let mut davit = folder.command(DAVIT, &words(line));
        let usual = Ran::of(&mut davit);
        assert_ne!(usual.stderr, "", "{line}");
        for stream in [full_disk(), closed_pipe()] {
            let ran = Ran::of(davit.stderr(stream));
            assert_eq!(
                (ran.code, &ran.stdout),
                (usual.code, &usual.stdout),
                "{line}"
            );
        }
    }
}

#[test]
fn a_file_that_cannot_be_written_is_an_error_and_spoils_no_later_run() {
    let (site, folder) = (ChartRepository::new(&["db-1.0.0"]), project(""));
    let url = &site.server.url;
    folder.write(
        "remote.yaml",
        format!(
            "repositories: [{{name: r, url: '{url}'}}]\nreleases:\n- {{name: db, chart: r/db}}\n"
        ),
    );
    // No file may grow, which needs no privilege and fails where a full disk would.
    let on_a_full_disk = |line: &str| {
        let script = format!("trap '' XFSZ; ulimit -f 0; exec \"$0\" {line}");
        Ran::of(&mut folder.command("sh", &["-c", &script, DAVIT]))
    };
    for line in [
        "template --file=remote.yaml",
        "deps --file=remote.yaml",
        "fetch --output-dir=charts",
        "template --output-dir=manifests",
        "template --renderer=helm",
        "write-values",
        "lint",
    ] {
        on_a_full_disk(line).exits(1).says("File too large");
        assert_eq!(fs_err::read_dir(folder.tmp()).unwrap().count(), 0, "{line}");
        folder.davit(&words(line)).exits(0);
    }
    on_a_full_disk("sandbox -- true")
        .exits(1)
        .says("File too large");
    on_a_full_disk("cache cleanup").exits(0);
}

#[test]
fn data_is_spelled_out_on_a_terminal_and_left_as_it_is_in_a_pipe() {
    const REVERSES: &str = "\u{202e}";
    let folder = project(&format!("a: 'x{REVERSES}y'"));
    let state =
        "releases:\n- {name: a, chart: ./app, labels: {a: \"\\e]0;title\\a\\u009b2J\\u202e\"}}\n";
    folder.write("helmfile.yaml", state);
    assert!(
        folder
            .davit(&["template"])
            .exits(0)
            .stdout
            .contains(REVERSES)
    );
    let on_a_terminal =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    for line in ["template", "build", "list", "list --output=json"] {
        let mut davit = folder.command("python3", &["-c", on_a_terminal, DAVIT]);
        let screen = Ran::of(davit.args(words(line))).exits(0).stdout;
        assert!(
            screen.to_lowercase().contains("202e")
                && !screen.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']),
            "{line}: {screen:?}"
        );
    }
}

#[test]
fn what_a_chart_a_hook_or_helm_says_cannot_drive_the_terminal() {
    let folder = project("{{ fail .Values.words }}");
    let words = r#""\e[2J\rgone""#;
    let hook = format!("{{events: [prepare], showlogs: true, command: echo, args: [{words}]}}");
    folder.write(
        "helmfile.yaml",
        format!("releases:\n- {{name: a, chart: ./app, values: [{{words: {words}}}], hooks: [{hook}]}}\n"),
    );
    for args in [
        &["template"][..],
        &["template", "--renderer=helm"],
        &["plan", "--offline"],
        &["lint"],
    ] {
        let ran = folder.davit(args).says(r"\u{1b}[2J\rgone");
        assert!(
            !format!("{}{}", ran.stdout, ran.stderr).contains(['\x1b', '\r']),
            "{ran:?}"
        );
    }
}
