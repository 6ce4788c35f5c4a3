//! Releases that were left unfinished, by davit or by another tool.

use rustix::process::Signal;
use serde_json::json;

use super::bed::{Bed, Running, outcomes, until, until_pending};

fn until_latest_is(bed: &Bed, status: &str) {
    until(status, || {
        bed.history("web").last().is_some_and(|last| last == status)
    });
}

/// Deploys a pod that is never ready, so that a rollback to it waits for as long as a test lasts.
fn deploy_unready(bed: &Bed) {
    bed.releases(json!([{"name": "web", "values": [{"pod": {"delay": 3600}}]}]));
    bed.davit(&["apply"]).exits(0);
}

#[test]
fn a_release_left_pending_by_another_tool_is_reported_and_recovered_on_request() {
    let bed = Bed::new("foreign-pending");
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    let upgrade = [
        "upgrade",
        "web",
        "./app",
        "-n",
        bed.namespace,
        "--wait",
        "--set",
        "pod.delay=3600",
    ];
    let helm = Running::start(&mut bed.command("helm", &upgrade));
    until_pending(&bed, "web");
    drop(helm);
    let uid = bed.config_map("web")["metadata"]["uid"].clone();
    bed.davit(&["apply"])
        .exits(1)
        .says("revision 2 is pending-upgrade")
        .says("--recover");
    assert_eq!(bed.history("web"), ["deployed", "pending-upgrade"]);
    bed.davit(&["apply", "--recover"]).exits(0);
    assert_eq!(bed.history("web"), ["superseded", "failed", "deployed"]);
    assert_eq!(bed.config_map("web")["metadata"]["uid"], uid);
}

#[test]
fn a_rollback_by_hand_is_not_taken_for_ours_though_it_copies_our_label() {
    let bed = Bed::new("foreign-rollback");
    deploy_unready(&bed);
    let rollback = ["rollback", "web", "1", "-n", bed.namespace, "--wait"];
    let helm = Running::start(&mut bed.command("helm", &rollback));
    until_latest_is(&bed, "pending-rollback");
    drop(helm);
    bed.davit(&["apply"])
        .exits(1)
        .says("revision 2 is pending-rollback");
    bed.davit(&["apply", "--recover"]).exits(0);
    assert_eq!(bed.history("web"), ["superseded", "failed", "deployed"]);
}

#[test]
fn a_second_ctrl_c_kills_a_rollback_and_the_next_run_recovers_unasked() {
    // The spy is a wrapper that passes no signal on.
    let bed = Bed::spied("second-interrupt");
    deploy_unready(&bed);
    let values = json!([{"pod": {"delay": 3600}, "message": "new"}]);
    bed.releases(json!([{"name": "web", "atomic": true, "timeout": 600, "values": values}]));
    let davit = bed.start(&["apply"]);
    until("helm waits", || {
        bed.config_map("web")["data"]["message"] == "new"
    });
    davit.signal(Signal::INT);
    until_latest_is(&bed, "pending-rollback");
    davit.signal(Signal::INT);
    assert_eq!(outcomes(&davit.wait().exits(130)), ["web interrupted"]);
    assert_eq!(
        bed.history("web"),
        ["deployed", "failed", "pending-rollback"]
    );

    // A run that gets no further than the Lease must leave the evidence in place.
    let failing = json!({"events": ["presync"], "command": "false"});
    bed.releases(json!([{"name": "web", "hooks": [failing]}]));
    bed.davit(&["apply"]).exits(1).says("presync hook");
    bed.releases(json!([{"name": "web"}]));
    bed.davit(&["apply"])
        .exits(0)
        .says("recovering revision 3, which was left pending-rollback");
    assert_eq!(bed.history("web").last().unwrap(), "deployed");
    assert!(bed.leases().is_empty());
}

#[test]
fn a_success_that_helm_never_recorded_is_a_failure_and_the_next_run_finishes_it() {
    // It exits 0 and leaves its revision pending, as helm does if its last write is lost.
    const FORGETFUL: &str = r#"#!/bin/sh
case "$*" in *--dry-run*) exec helm "$@" ;; upgrade* | install*) ;; *) exec helm "$@" ;; esac
helm "$@" --wait --set pod.delay=3600 &
until helm list --namespace unrecorded --pending --short | grep -q web; do
  kill -0 $! || exit 1
  sleep 0.1
done
kill -KILL $!
"#;
    let mut bed = Bed::new("unrecorded");
    bed.helm = bed.folder.script("forgetful", FORGETFUL);
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(1)
        .says("could not record");
    bed.helm = "helm".into();
    bed.davit(&["apply"]).exits(0).says("recovering revision");
    assert_eq!(bed.history("web").last().unwrap(), "deployed");
}
