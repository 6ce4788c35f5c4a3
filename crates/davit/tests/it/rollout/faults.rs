//! Interruptions, other runs, lost Leases and a server that comes and goes.

use rustix::process::Signal;
use serde_json::json;

use super::bed::{Bed, Running, SANDBOX, outcomes, stuck, until, until_pending};
use super::gateway::Gateway;
use crate::support::{DAVIT, Folder};

#[test]
fn ctrl_c_stops_helm_cleanly_starts_nothing_and_says_what_was_done() {
    let bed = Bed::new("interrupt");
    bed.releases(json!([{"name": "quick"}, stuck("slow"), {"name": "later", "needs": ["slow"]}]));
    let mut davit = bed.start(&["apply"]);
    davit.until_it_says("quick: installed");
    until_pending(&bed, "slow");
    davit.signal(Signal::INT);
    assert_eq!(
        outcomes(&davit.wait().exits(130)),
        ["quick installed", "slow interrupted", "later not started"]
    );
    assert_eq!(bed.history("slow"), ["failed"]);
    assert!(bed.history("later").is_empty() && bed.leases().is_empty());
}

#[test]
fn a_second_ctrl_c_ends_a_hook_that_ignores_the_first() {
    let bed = Bed::new("deaf-hook");
    let script = "trap '' TERM; echo deaf; while [ -f helmfile.yaml ]; do sleep 0.1; done & wait";
    let hook =
        json!({"events": ["presync"], "showlogs": true, "command": "sh", "args": ["-c", script]});
    let mut davit = bed
        .releases(json!([{"name": "web", "hooks": [hook]}]))
        .start(&["apply"]);
    davit.until_it_says(": deaf");
    davit.signal(Signal::TERM);
    davit.until_it_says("once more kills it");
    davit.signal(Signal::TERM);
    assert_eq!(outcomes(&davit.wait().exits(143)), ["web interrupted"]);
    assert!(bed.history("web").is_empty() && bed.leases().is_empty());
}

#[test]
fn a_third_ctrl_c_ends_davit_whatever_it_waits_for() {
    let folder = Folder::new();
    let waits = r#"{{ exec "sh" (list "-c" "touch waits; exec sleep 600") }}"#;
    folder.write("helmfile.yaml.gotmpl", waits);
    let mut davit = Running::start(&mut folder.command(DAVIT, &["apply"]));
    until("the template runs", || folder.path("waits").exists());
    for answer in ["once more kills it", "once more ends davit"] {
        davit.signal(Signal::TERM);
        davit.until_it_says(answer);
    }
    davit.signal(Signal::TERM);
    assert_eq!(davit.wait().code, None);
}

#[test]
#[cfg(target_os = "linux")]
fn under_nohup_a_rollout_outlives_its_terminal() {
    let bed = Bed::spied("nohup");
    bed.releases(json!([{"name": "web"}]))
        .folder
        .write("hold-web", "go");
    let mut davit = Running::start(&mut bed.command("nohup", &[DAVIT, "apply"]));
    davit.until_it_says("web: installing");
    davit.signal(Signal::HUP);
    fs_err::remove_file(bed.folder.path("hold-web")).unwrap();
    assert_eq!(outcomes(&davit.wait().exits(0)), ["web installed"]);
}

#[test]
fn of_two_runs_at_once_one_waits_looks_again_and_both_end_well() {
    let bed = Bed::spied("two-runs");
    bed.releases(json!([{"name": "db"}, {"name": "app", "needs": ["db"]}]));
    bed.folder.write("hold-db", "go");
    let mut first = bed.start(&["apply"]);
    first.until_it_says("db: installing");
    let mut second = bed.start(&["apply"]);
    second.until_it_says("db: waits for its Lease, held by davit@");
    fs_err::remove_file(bed.folder.path("hold-db")).unwrap();
    first.wait().exits(0);
    assert_eq!(outcomes(&second.wait().exits(0))[0], "db unchanged");
    assert_eq!(
        [bed.history("db"), bed.history("app")],
        [["deployed"], ["deployed"]]
    );
    assert!(bed.leases().is_empty());
}

#[test]
fn a_run_that_loses_its_lease_stops_its_helm() {
    let bed = Bed::new("lost-lease");
    let davit = bed.releases(json!([stuck("web")])).start(&["apply"]);
    until_pending(&bed, "web");
    bed.by_hand(
        "kubectl",
        &[
            "patch",
            "lease",
            "davit.web",
            "--patch",
            r#"{"spec": {"holderIdentity": "another"}}"#,
        ],
    );
    davit.wait().exits(1).says("its Lease was taken by another");
    assert_ne!(bed.history("web"), ["deployed"]);
    assert_eq!(bed.leases()[0]["spec"]["holderIdentity"], "another");
}

#[test]
fn a_run_that_cannot_renew_its_lease_stops_its_helm_and_the_next_recovers() {
    let mut bed = Bed::new("lapsed-lease");
    let gateway = Gateway::before(&mut bed);
    let mut davit = bed.releases(json!([stuck("web")])).start(&["apply"]);
    until_pending(&bed, "web");
    // A holder goes by the duration that waiters see, so this spares the test half a minute.
    let shorter = r#"--patch={"spec": {"leaseDurationSeconds": 6}}"#;
    bed.by_hand("kubectl", &["patch", "lease", "davit.web", shorter]);
    let renewed = || bed.leases()[0]["spec"]["renewTime"].clone();
    let before = renewed();
    until("the holder has seen that", || {
        renewed() != before || davit.has_ended()
    });
    gateway.faults().is_down = true;
    davit
        .wait()
        .exits(1)
        .says("stopped, because its Lease could not be renewed");
    gateway.faults().is_down = false;
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    assert_eq!(bed.history("web").last().unwrap(), "deployed");
    assert!(bed.leases().is_empty());
}

#[test]
fn the_lease_of_a_dead_run_on_another_machine_is_waited_out() {
    let bed = Bed::new("dead-lease");
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "davit.web", "namespace": bed.namespace},
        "spec": {"holderIdentity": "davit@far/1", "leaseDurationSeconds": 2, "renewTime": "2999-01-01T00:00:00.000000Z"},
    });
    SANDBOX.apply(&[lease]).unwrap();
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0)
        .says("held by davit@far/1");
    assert!(bed.leases().is_empty());
}

#[test]
fn without_the_right_to_leases_or_nodes_it_warns_once_and_goes_on() {
    let mut bed = Bed::new("no-leases");
    bed.restrict(&[bed.namespace], &["secrets", "configmaps"]);
    bed.state("helmfile.yaml", json!({"helmDefaults": {"createNamespace": false}, "releases": [{"name": "a"}, {"name": "b"}]}));
    let ran = bed.davit(&["apply"]).exits(0);
    assert_eq!(
        ran.stderr
            .matches("warning: going on without a Lease")
            .count(),
        1,
        "{}",
        ran.stderr
    );
    assert_eq!(outcomes(&ran), ["a installed", "b installed"]);
}

#[test]
fn throttling_and_a_brief_loss_of_the_server_are_retried() {
    let mut bed = Bed::new("outage");
    let gateway = Gateway::before(&mut bed);
    gateway.faults().throttle = 2;
    bed.releases(json!([{"name": "web"}]))
        .davit(&["apply"])
        .exits(0);
    assert_eq!(gateway.faults().throttle, 0);
    // Before the Lease, while helm writes objects, and when it wants to record its success.
    for (writes, message) in [(0, "a"), (2, "b"), (4, "c")] {
        bed.releases(json!([{"name": "web", "values": [{"message": message}]}]));
        let dropped = gateway.faults().dropped;
        gateway.faults().writes_left = Some(writes);
        let mut davit = bed.start(&["apply"]);
        until("requests have failed", || {
            gateway.faults().dropped >= dropped + 4 || davit.has_ended()
        });
        assert!(std::mem::take(&mut gateway.faults().is_down));
        davit.wait().exits(0);
        assert_eq!(bed.history("web").last().unwrap(), "deployed");
        assert_eq!(bed.config_map("web")["data"]["message"], message);
    }
}

#[test]
fn bad_input_ends_the_run_before_the_first_write() {
    let bed = Bed::new("bad-input");
    bed.folder.chart("broken", "{{ fail \"no good\" }}");
    let cases = [
        (
            json!({"name": "bad", "chart": "./broken", "needs": ["good"]}),
            "no good",
        ),
        (
            json!({"name": "bad", "values": ["missing.yaml"]}),
            "missing.yaml",
        ),
        (json!({"name": "--help"}), "is not a release name"),
        (
            json!({"name": "bad", "suppressOutputLineRegex": ["("]}),
            "pattern",
        ),
    ];
    for (release, cause) in cases {
        bed.releases(json!([{"name": "good"}, release]));
        for command in ["apply", "sync"] {
            bed.davit(&[command]).exits(1).says(cause);
        }
    }
    bed.releases(json!([{"name": "good"}]))
        .davit(&["apply", "-l", "name=none"])
        .exits(3);
    assert!(
        bed.requests()
            .iter()
            .all(|request| matches!(&*request.verb, "get" | "list"))
    );
}
