//! Hooks fire as under helmfile, which is run beside davit to say how.

use serde_json::{Value, json};

use super::bed::{Bed, outcomes};
use crate::support::{DAVIT, Ran};

const EVENTS: [&str; 7] = [
    "prepare",
    "preapply",
    "presync",
    "preuninstall",
    "postuninstall",
    "postsync",
    "cleanup",
];

fn noting(who: &str) -> Value {
    let line = format!(
        "echo {who} {{{{ .Event.Name }}}} {{{{ .HelmfileCommand }}}} {{{{ if .Event.Error }}}}failed{{{{ end }}}} >> calls"
    );
    json!([{"events": EVENTS, "command": "sh", "args": ["-c", line]}])
}

fn write_state(bed: &Bed, message: &str, wants_old: bool) {
    let releases = json!([
        {"name": "web", "values": [{"message": message}], "hooks": noting("web")},
        {"name": "same", "needs": ["web"], "hooks": noting("same")},
        {"name": "old", "installed": wants_old, "hooks": noting("old")},
    ]);
    bed.state(
        "sub.yaml",
        json!({"hooks": noting("sub"), "releases": releases}),
    );
    bed.state(
        "helmfile.yaml",
        json!({"helmfiles": ["sub.yaml"], "hooks": noting("parent")}),
    );
}

#[test]
fn every_command_fires_the_same_hooks_in_the_same_order_as_helmfile() {
    let mut bed = Bed::spied("hooks");
    // helmfile asks a plugin whether a release differs; here the file `differs` answers.
    let plugin = "#!/bin/sh\n[ \"$1\" = diff ] || exec ./spy \"$@\"\ncase \" $* \" in *\" $(cat differs) \"*) exit 2 ;; esac\n";
    bed.helm = bed.folder.script("with-diff", plugin);
    let [theirs, ours] = ["helmfile", DAVIT].map(|program| {
        let run = |command| {
            Ran::of(&mut bed.command(program, &[command, "--concurrency", "1"])).exits(0);
            bed.calls()
        };
        write_state(&bed, "one", true);
        bed.folder.write("differs", "nothing");
        let quiet = ["sync", "apply", "diff"].map(run);
        write_state(&bed, "two", false);
        bed.folder.write("differs", "web");
        [&quiet[..], &["apply", "status", "destroy"].map(run)].concat()
    });
    assert!(
        ours[3].contains(&"same preapply apply".to_owned()),
        "{:?}",
        ours[3]
    );
    assert_eq!(ours, theirs);
}

#[test]
fn a_failed_presync_hook_keeps_helm_out_and_postsync_hears_of_it() {
    let bed = Bed::spied("failed-hook");
    let hooks =
        json!([{"name": "check", "events": ["presync"], "command": "false"}, noting("web")[0]]);
    bed.releases(json!([{"name": "web", "hooks": hooks}]));
    assert_eq!(
        outcomes(&bed.davit(&["sync"]).exits(1).says("presync hook `check`")),
        ["web failed"]
    );
    assert_eq!(
        bed.calls(),
        [
            "web prepare sync",
            "web postsync sync failed",
            "web cleanup sync"
        ]
    );
}

#[test]
fn a_presync_hook_may_create_the_namespace() {
    let bed = Bed::new("hook-namespace");
    let hook = json!({"events": ["presync"], "command": "kubectl", "args": ["create", "namespace", bed.namespace]});
    bed.releases(json!([{"name": "web", "hooks": [hook]}]))
        .davit(&["apply"])
        .exits(0);
    assert!(
        bed.requests()
            .iter()
            .any(|request| request.uri.contains("/leases") && request.code == Some(201))
    );
}
