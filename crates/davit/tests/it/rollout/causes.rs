//! Why a release waits: said while it waits, and in the final error.

use rustix::process::Signal;
use serde_json::json;

use super::bed::{Bed, SANDBOX, outcomes, until};
use crate::support::{DAVIT, Ran};

#[test]
fn each_cause_is_named_long_before_the_timeout() {
    let bed = Bed::new("causes");
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"name": "none", "namespace": "causes-quota"}, "spec": {"hard": {"pods": "0"}},
    });
    SANDBOX.apply(&[quota]).unwrap();
    let releases = json!([
        {"name": "big", "values": [{"pod": {"cpu": 800}}]},
        {"name": "image", "values": [{"pod": {"outcome": "image-pull-error"}}]},
        {"name": "crash", "values": [{"pod": {"outcome": "fail", "log": "starting\nno such table: users"}}]},
        {"name": "quota", "namespace": "causes-quota", "values": [{"pod": {"delay": 0}}]},
        {"name": "address", "values": [{"pod": {"delay": 3600}}]},
    ]);
    bed.state(
        "helmfile.yaml",
        json!({"helmDefaults": {"wait": true, "timeout": 3600}, "releases": releases}),
    );
    let mut davit = bed.start(&["apply", "--no-preflight"]);
    davit.until_it_says(
        "big: waits for Deployment big: no node can take its pod (requests 800 CPU)",
    );
    davit.until_it_says(
        "image: waits for Deployment image: image example.invalid/app:1 cannot be pulled",
    );
    davit.until_it_says("crash: waits for Deployment crash: container app is in a crash loop");
    davit.until_it_says("| no such table: users");
    davit.until_it_says(
        "quota: waits for Deployment quota: cannot create pods: exceeded quota: none",
    );
    davit.until_it_says("address: waits for Deployment address: 0 of 1 pods ready");
    // What the kubelet reports when the VPC CNI has no address left.
    let pods = bed.get("/api/v1", "pods");
    let pod = pods["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pod| pod["metadata"]["labels"]["app"] == "address")
        .unwrap();
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "no-address", "namespace": bed.namespace},
        "involvedObject": {"kind": "Pod", "namespace": bed.namespace, "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]},
        "type": "Warning", "reason": "FailedCreatePodSandBox", "message": "add cmd: failed to assign an IP address to container",
    });
    SANDBOX.apply(&[event]).unwrap();
    let (name, pending) = (
        pod["metadata"]["name"].as_str().unwrap(),
        r#"{"status": {"phase": "Pending"}}"#,
    );
    until("the pod has started", || {
        bed.get("/api/v1", &format!("pods/{name}"))["status"]["phase"] == "Running"
    });
    bed.by_hand(
        "kubectl",
        &[
            "patch",
            "pod",
            name,
            "--subresource=status",
            "--patch",
            pending,
        ],
    );
    davit.until_it_says("its pod gets no address, so the node's subnet may be full");
    davit.signal(Signal::TERM);
    davit.wait().exits(143);
}

#[test]
fn the_final_error_holds_the_cause_of_every_failure() {
    let bed = Bed::new("final-error");
    let hook = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "migrate", "annotations": {"helm.sh/hook": "pre-install"}},
        "spec": {"backoffLimit": 0, "template": {
            "metadata": {"annotations": {"sandbox.davit.dev/outcome": "fail", "sandbox.davit.dev/log": "column exists"}},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": "example.invalid/migrate:1"}]},
        }},
    });
    bed.releases(json!([
        {"name": "big", "wait": true, "timeout": 5, "values": [{"pod": {"cpu": 800}}]},
        {"name": "db", "values": [{"extra": [hook]}]},
    ]));
    let ran = bed.davit(&["apply", "--quiet"]).exits(1);
    assert_eq!(outcomes(&ran), ["big failed", "db failed"]);
    ran.says("\n  Deployment big: no node can take its pod (requests 800 CPU)")
        .says(
            "\n  hook Job migrate: container migrate failed with exit code 1\n    | column exists",
        );
}

#[test]
fn a_release_that_cannot_fit_is_warned_of_or_refused_before_the_first_write() {
    let bed = Bed::new("misfit");
    bed.releases(json!([{"name": "small"}, {"name": "big", "values": [{"pod": {"cpu": 800}}]}]));
    let refused = bed
        .davit(&["apply", "--require-fit"])
        .exits(4)
        .says("do not fit");
    assert_eq!(outcomes(&refused), ["small not started", "big not started"]);
    assert!(bed.requests().iter().all(super::bed::writes_nothing));
    // On a busy machine the check gives up rather than delay the rollout, and says so.
    let said = bed.davit(&["apply"]).exits(0).stderr;
    let verdict = said
        .find("may find no node")
        .or_else(|| said.find("Capacity was not checked"));
    assert!(
        verdict.is_some() && verdict < said.find("installing"),
        "{said}"
    );
}

#[test]
fn a_terminal_gets_a_live_view_and_a_log_plain_lines() {
    let bed = Bed::new("live-view");
    bed.releases(json!([{"name": "db"}, {"name": "web", "needs": ["db"]}]));
    let on_a_terminal =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let screen = Ran::of(&mut bed.command("python3", &["-c", on_a_terminal, DAVIT, "sync"]))
        .exits(0)
        .stdout;
    assert!(
        screen.contains("waits for db") && screen.contains("of 2 releases done"),
        "{screen}"
    );
    let log = bed
        .davit(&["sync"])
        .exits(0)
        .says("live-view/web: waits for db\n")
        .says("live-view/web: upgraded after ");
    assert!(!log.stderr.contains('\x1b'));
}
