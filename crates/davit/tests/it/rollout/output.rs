//! A rollout whose output has nowhere to go, or holds text that could drive the terminal.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use super::bed::{Bed, Running, assert_shows, until};
use crate::support::{DAVIT, Ran, closed_pipe, full_disk};

#[test]
fn nothing_is_written_if_the_diff_cannot_be_shown_or_helm_is_missing() {
    let bed = Bed::new("unshown");
    bed.releases(json!([{"name": "web"}]));
    let davit = |command| bed.command(DAVIT, &[command]);
    for stream in [full_disk(), closed_pipe()] {
        Ran::of(davit("apply").stdout(stream))
            .exits(1)
            .says("since the diff was not shown");
    }
    Ran::of(davit("diff").stdout(full_disk())).exits(1);
    Ran::of(davit("diff").stdout(closed_pipe())).exits(141);
    for command in ["apply", "sync"] {
        let ran = Ran::of(davit(command).env("PATH", bed.folder.tmp()));
        ran.exits(1)
            .says("`helm` was not found on PATH")
            .says("https://helm.sh");
    }
    assert!(bed.requests().iter().all(super::bed::writes_nothing));
}

#[test]
fn a_rollout_that_has_begun_goes_on_without_either_stream() {
    let bed = Bed::spied("no-streams");
    bed.state("first.yaml", json!({"releases": [{"name": "db"}]}));
    // A file that runs a command is loaded, and its diff shown, only at its turn.
    let second = "releases:\n- {name: {{ exec \"printf\" (list \"web\") }}, namespace: no-streams, chart: ./app}\n";
    bed.folder
        .write("second.yaml.gotmpl", second)
        .write("hold-db", "go");
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["first.yaml", "second.yaml.gotmpl"]}),
    );
    let mut apply = bed.command(DAVIT, &["apply"]);
    let mut davit = apply
        .stdout(Stdio::piped())
        .stderr(full_disk())
        .spawn()
        .unwrap();
    until("helm is started", || bed.folder.path("calls").exists());
    drop(davit.stdout.take());
    fs_err::remove_file(bed.folder.path("hold-db")).unwrap();
    assert_eq!(davit.wait().unwrap().code(), Some(141));
    assert_eq!(
        [bed.history("db"), bed.history("web")],
        [["deployed"], ["deployed"]]
    );

    Ran::of(bed.command(DAVIT, &["status"]).stdout(full_disk())).exits(1);
    Ran::of(
        bed.command(DAVIT, &["destroy"])
            .stdout(full_disk())
            .stderr(closed_pipe()),
    )
    .exits(0);
    assert!(bed.history("db").is_empty() && bed.history("web").is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_disk_that_fills_up_during_a_rollout_stops_nothing() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let bed = Bed::spied("disk-fills");
    bed.releases(
        json!([{"name": "db"}, {"name": "web", "needs": ["db"], "values": [{"message": "late"}]}]),
    );
    bed.folder.write("hold-db", "go");
    let script = "trap '' XFSZ; exec \"$0\" apply";
    let mut davit = Running::start(&mut bed.command("sh", &["-c", script, DAVIT]));
    davit.until_it_says("db: installing");
    let no_room = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    prlimit(Some(davit.pid()), Resource::Fsize, no_room).unwrap();
    fs_err::remove_file(bed.folder.path("hold-db")).unwrap();
    davit.wait().exits(0);
    assert_eq!(bed.config_map("web")["data"]["message"], "late");
}

#[test]
fn names_diffs_notes_and_events_cannot_drive_the_terminal() {
    let bed = Bed::new("escapes");
    let hostile = "\u{1b}[2J\rgone";
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": format!("{hostile}\nforged")}});
    bed.folder
        .write("app/templates/NOTES.txt", "{{ .Values.message }}");
    bed.releases(json!([
        {"name": "noted", "values": [{"message": hostile, "extra": [role]}]},
        {"name": "crashing", "needs": ["noted"], "wait": true, "timeout": 600, "values": [{"pod": {"outcome": "fail", "log": hostile}}]},
    ]));
    let spelled = r"\u{1b}[2J\rgone";
    let mut davit = bed.start(&["apply", "--enable-live-output"]);
    davit.until_it_says(r"| \u{1b}[2J");
    davit.signal(Signal::INT);
    let applied = davit.wait().exits(130);
    assert_shows(&applied, &format!("{spelled}\\nforged, Role"));
    assert_shows(&applied, &format!("Notes of escapes/noted:\n{spelled}"));
    let status = bed.davit(&["status"]).exits(0);
    assert_shows(&status, spelled);
    for text in [applied.stdout, applied.stderr, status.stdout] {
        assert!(!text.contains(['\u{1b}', '\r']), "{text:?}");
    }
}
