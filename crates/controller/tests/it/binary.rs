//! The real binary, with its chart's arguments and rights, on a real control plane and moto.

use std::sync::atomic::Ordering;

use davit_api::names::label;
use davit_cloud::Cloud;
use serde_json::{Value, json};

use crate::cluster::{CLAIMS, CONTROLLER, cluster, live_instances};
use crate::moto::{CLUSTER, HOLD_NEXT_FLEET, MOTO, QUEUE, ROLE};
use crate::policy::{assert_policy_allows_the_binary, assert_wrong_policies_are_caught};
use crate::{REGION, eventually};

#[test]
fn a_pending_pod_gets_an_instance_which_is_drained_and_ended_with_its_claim() {
    let cluster = cluster();
    let mut replica = cluster.replica("only", CLUSTER, &[]);
    cluster.add_pod("web");
    let (claim, instance) = cluster.await_launch(&mut replica);
    assert_eq!(instance.instance_type, "m5.large");

    cluster.join("joined", &instance);
    let pod = "/api/v1/namespaces/default/pods/web";
    replica.until("the pod to run", || {
        (cluster.get(pod)["status"]["phase"] == "Running").then_some(())
    });

    cluster.finish(replica, &[&format!("nodeclaim/{claim}")]);
    assert_eq!(cluster.get(pod), Value::Null);
    assert_eq!(cluster.get("/api/v1/nodes/joined"), Value::Null);
}

#[test]
fn a_spot_warning_in_the_queue_ends_its_instance() {
    let cluster = cluster();
    let mut replica = cluster.replica("warned", CLUSTER, &[]);
    cluster.add_pod("doomed");
    let (claim, instance) = cluster.await_launch(&mut replica);
    cluster.tool("kubectl", &["delete", "pod/doomed"]);

    let warning = json!({"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": {"instance-id": instance.id}});
    let sent = MOTO.runtime.block_on(async {
        let url = MOTO.aws.queue_url(QUEUE).await.unwrap();
        MOTO.sqs
            .send_message()
            .queue_url(url)
            .message_body(warning.to_string())
            .send()
            .await
    });
    sent.unwrap();
    replica.until("the claim to go", || {
        cluster
            .get(&format!("{CLAIMS}/{claim}"))
            .is_null()
            .then_some(())
    });
    replica.until("the message to be deleted", || {
        let requests = MOTO.proxy.requests();
        requests
            .iter()
            .any(|request| request.action() == "sqs:DeleteMessage")
            .then_some(())
    });
    cluster.finish(replica, &["--ignore-not-found", "pod/doomed"]);
}

#[test]
fn a_controller_killed_after_create_fleet_adopts_the_instance() {
    let cluster = cluster();
    HOLD_NEXT_FLEET.store(true, Ordering::SeqCst);
    let mut killed = cluster.replica("restarted", CLUSTER, &[]);
    cluster.add_pod("survivor");
    killed.until("CreateFleet", || {
        (!HOLD_NEXT_FLEET.load(Ordering::SeqCst)).then_some(())
    });
    drop(killed);
    let orphans = live_instances();
    assert_eq!(
        cluster.get(CLAIMS)["items"][0]["status"]["providerID"],
        Value::Null
    );

    // moto ignores client tokens, so a second CreateFleet would show as a second instance.
    let mut replica = cluster.replica("restarted", CLUSTER, &[]);
    let (claim, instance) = cluster.await_launch(&mut replica);
    assert_eq!(orphans, [instance]);
    cluster.finish(replica, &["pod/survivor", &format!("nodeclaim/{claim}")]);
}

#[test]
fn a_second_replica_stands_by_and_takes_over() {
    let cluster = cluster();
    let mut first = cluster.replica("first", CLUSTER, &[]);
    first.until("the Lease", || (cluster.leader() == "first").then_some(()));
    let mut second = cluster.replica("second", CLUSTER, &[]);
    first.until("the standby", || {
        second.log().contains("standing by").then_some(())
    });
    cluster.add_pod("relay");
    let (claim, _) = cluster.await_launch(&mut first);
    first.stop();
    second.until("the handover", || {
        (cluster.leader() == "second").then_some(())
    });
    cluster.finish(second, &["pod/relay", &format!("nodeclaim/{claim}")]);
}

#[test]
fn for_one_run_it_launches_the_claims_of_that_run_and_no_other() {
    let cluster = cluster();
    let claim = |run: &str| {
        let pool = cluster.get("/apis/karpenter.sh/v1/nodepools/general");
        let labels = json!({label::RUN: run, label::NODE_POOL: "general"});
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": run, "labels": labels},
            "spec": pool["spec"]["template"]["spec"],
        })
    };
    cluster
        .sandbox
        .apply(&[claim("other"), claim("own")])
        .unwrap();
    let mut replica = cluster.replica("laptop", CLUSTER, &["--only-run=own"]);
    let launched =
        |name: &str| cluster.get(&format!("{CLAIMS}/{name}"))["status"]["providerID"].is_string();
    replica.until("the launch", || launched("own").then_some(()));
    assert!(!launched("other"));
    assert_eq!(live_instances().len(), 1);
    cluster.finish(replica, &["nodeclaim/other", "nodeclaim/own"]);
}

#[test]
fn it_refuses_an_account_that_does_not_have_the_cluster() {
    let cluster = cluster();
    let mut replica = cluster.replica("lost", "elsewhere", &[]);
    assert_eq!(
        eventually("its end", || replica.process.exited().unwrap()).code(),
        Some(1)
    );
    assert!(replica.log().contains("no EKS cluster named elsewhere"));
}

#[test]
fn a_check_launches_nothing_and_fails_until_the_node_role_may_join() {
    let cluster = cluster();
    let mut class = cluster.get("/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default");
    let spot = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]});
    let reference = json!({"group": "davit.dev", "kind": "EC2NodeClass", "name": "trial"});
    let trial = [
        json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "trial"}, "spec": class["spec"].take()}),
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "trial"},
            "spec": {"template": {"spec": {"nodeClassRef": reference, "requirements": [spot]}}},
        }),
    ];
    cluster.sandbox.apply(&trial).unwrap();
    let check = |more: &[&str]| {
        let flags = [
            "--check",
            "--cluster-name",
            CLUSTER,
            "--region",
            REGION,
            "--interruption-queue",
            QUEUE,
        ];
        let command = cluster
            .command(CONTROLLER)
            .args(flags)
            .args(more)
            .arg("--log-level=error");
        let mut run = cluster.spawn(command.env("KUBECONFIG", cluster.sandbox.kubeconfig()));
        let status = eventually("the check", || run.process.exited().unwrap());
        (status.code(), run.log())
    };

    let (code, table) = check(&[]);
    assert_eq!(code, Some(1), "{table}");
    assert!(
        table.contains("fix: give the role an access entry"),
        "{table}"
    );

    let roles = format!("- rolearn: arn:aws:iam::123456789012:role/{ROLE}\n  username: node");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "aws-auth", "namespace": "kube-system"}, "data": {"mapRoles": roles}});
    cluster.sandbox.apply(&[map]).unwrap();
    let (code, text) = check(&["--beside-karpenter", "--output=json"]);
    cluster.tool(
        "kubectl",
        &["delete", "nodepool/trial", "ec2nodeclass/trial"],
    );
    assert_eq!(code, Some(0), "{text}");
    let report: Value = serde_json::from_str(&text).unwrap();
    for name in [
        "EC2NodeClass trial",
        "ec2:RunInstances",
        "iam:DeleteInstanceProfile",
    ] {
        let found = report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|found| found["name"] == name);
        assert_eq!(found.unwrap()["outcome"], "pass", "{text}");
    }
    assert_eq!(live_instances(), []);
    assert_policy_allows_the_binary();
    assert_wrong_policies_are_caught();
}
