//! Leases: the controller's own, and those of rollouts.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use davit_api::NodeClaim;
use davit_api::hold::Hold;
use davit_nodes::Error;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::controller::{
    CLAIMS, Controller, LEASES, NODES, SANDBOX, claim, class, eventually, get, list, ready,
    request, run_alone, shared_controller,
};

fn await_leader(identity: &str) {
    eventually(&format!("{identity} leads"), || {
        (get(&format!("{LEASES}/davit-controller"))["spec"]["holderIdentity"] == identity)
            .then_some(())
    });
}

fn await_page(address: SocketAddr, path: &str, words: &str) {
    eventually(&format!("{path} says {words}"), || {
        let (mut stream, mut page) = (TcpStream::connect(address).ok()?, String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nhost: test\r\n\r\n").ok()?;
        stream.read_to_string(&mut page).ok()?;
        (page.starts_with("HTTP/1.1 200") && page.contains(words)).then_some(())
    });
}

#[test]
fn a_standby_is_ready_takes_over_after_a_stop_and_stops_when_its_lease_is_taken() {
    let (_alone, first) = (run_alone(), Controller::start());
    await_leader("test");
    // Bound but not listening, which keeps others off the port and lets the controller listen there.
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = reserved.local_addr().unwrap();
    let second = Controller::with(|options| {
        options.identity = "second".into();
        (options.metrics_address, options.health_address) = (Some(address), Some(address));
    });
    await_page(address, "/readyz", "ok");
    await_page(address, "/metrics", "davit_controller_acting 0");
    first.stop();
    await_page(address, "/metrics", "davit_controller_acting 1");

    request(
        "PATCH",
        &format!("{LEASES}/davit-controller"),
        &json!({"spec": {"holderIdentity": "test"}}),
    )
    .unwrap();
    assert!(matches!(second.ending(), Err(Error::LeadershipLost(_))));
}

/// Creates a claim of a run, and returns the run's hold.
fn held_claim(run: &str) -> Hold {
    let hold = SANDBOX
        .block_on(Hold::take(
            crate::controller::client_of(SANDBOX.kubeconfig()),
            run,
        ))
        .unwrap();
    let mut claim: NodeClaim = davit_api::decode(claim(run, run)).unwrap();
    hold.mark(&mut claim);
    SANDBOX
        .apply(&[class(run, &["roomy"]), json!(claim)])
        .unwrap();
    hold
}

/// The annotation on the run's claim and on its Node.
fn protection(run: &str) -> [Value; 2] {
    [CLAIMS, NODES].map(|collection| {
        list(collection, run)[0]["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].clone()
    })
}

#[test]
fn a_controller_for_one_run_launches_its_held_nodes_and_the_run_releases_them() {
    let (_alone, earlier) = (run_alone(), Controller::start());
    await_leader("test");
    eventually("it leads", || {
        get("/api/v1/namespaces/kube-system/configmaps/davit-prices")
            .is_object()
            .then_some(())
    });
    earlier.stop();
    let hold = held_claim("rollout");
    let controller = Controller::with(|options| options.only_run = Some("rollout".into()));
    ready(CLAIMS, "rollout", 1);
    await_leader("run/rollout");
    assert_eq!(protection("rollout"), ["true", "true"]);
    SANDBOX.block_on(hold.release()).unwrap();
    assert_eq!(protection("rollout"), [Value::Null, Value::Null]);
    assert_eq!(get(&format!("{LEASES}/davit-hold-rollout")), Value::Null);
    controller.stop();
}

#[test]
fn the_hold_of_a_run_that_died_ends_by_itself_and_a_live_one_does_not() {
    let _controller = shared_controller();
    let (live, dead) = (held_claim("live"), held_claim("dead"));
    ready(CLAIMS, "live", 1);
    ready(CLAIMS, "dead", 1);
    drop(dead);
    let lease = format!("{LEASES}/davit-hold-dead");
    request(
        "PATCH",
        &lease,
        &json!({"spec": {"leaseDurationSeconds": 1}}),
    )
    .unwrap();
    eventually("the Lease is gone", || get(&lease).is_null().then_some(()));
    assert_eq!(protection("dead"), [Value::Null, Value::Null]);
    assert_eq!(protection("live"), ["true", "true"]);
    // Left to run out, it would have a later test's controller list the Nodes to end it.
    SANDBOX.block_on(live.release()).unwrap();
}
