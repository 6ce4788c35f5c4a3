//! Machines from launch to their end, with the real scheduler and the real eviction API.

use davit_cloud::sim::Mishap;
use serde_json::{Value, json};

use crate::controller::{
    CLAIMS, Controller, NODES, PODS, SANDBOX, claim, class, condition, delete, event, eventually,
    get, instances, list, name, pod, pool, ready, request, run_alone, shared_controller,
};

#[test]
fn a_nearly_full_subnet_gets_a_capped_node_and_the_pod_left_over_is_told_the_numbers() {
    let _alone = run_alone();
    let pods = (0..10).map(|n| pod(&format!("tight-{n}"), "tight", "10Mi"));
    SANDBOX
        .apply(
            &[class("tight", &["tight"]), pool("tight")]
                .into_iter()
                .chain(pods)
                .collect::<Vec<_>>(),
        )
        .unwrap();
    let _controller = Controller::start();
    ready(PODS, "tight", 9);
    event(
        "FailedProvisioning",
        "needs at least 10 addresses, 2 are left",
    );
    assert_eq!(
        list(NODES, "tight")[0]["status"]["allocatable"]["pods"],
        "9"
    );
    assert_eq!(
        (instances("tight").len(), SANDBOX.cloud().shortfalls()),
        (1, vec![])
    );
}

#[test]
fn the_ledger_refuses_a_seventh_node_after_a_restart() {
    let (_alone, controller) = (run_alone(), Controller::start());
    let claims = (0..6).map(|n| claim(&format!("ninety-{n}"), "ninety"));
    SANDBOX
        .apply(
            &[class("ninety", &["ninety-1", "ninety-2"])]
                .into_iter()
                .chain(claims)
                .collect::<Vec<_>>(),
        )
        .unwrap();
    ready(CLAIMS, "ninety", 6);
    drop(controller);
    assert_eq!(
        SANDBOX.cloud().free_addresses("subnet-ninety-1"),
        60,
        "EC2 alone shows room"
    );
    SANDBOX.apply(&[claim("seventh", "ninety")]).unwrap();
    let _controller = Controller::start();
    event(
        "InsufficientAddresses",
        "needs at least 30 addresses, 0 are left",
    );
    assert_eq!(instances("ninety").len(), 6);
}

#[test]
fn a_drain_waits_for_a_disruption_budget_and_then_leaves_nothing() {
    let _controller = shared_controller();
    let mut budget = crate::controller::object(
        "policy/v1",
        "PodDisruptionBudget",
        "drain",
        "drain",
        &json!({"minAvailable": 1, "selector": {"matchLabels": {"test": "drain"}}}),
    );
    budget["metadata"]["namespace"] = "default".into();
    SANDBOX
        .apply(&[
            class("drain", &["roomy"]),
            pool("drain"),
            budget,
            pod("guarded", "drain", "10Mi"),
        ])
        .unwrap();
    ready(PODS, "drain", 1);
    let claim = ready(CLAIMS, "drain", 1).remove(0);
    delete(CLAIMS, name(&claim));
    event(
        "FailedDraining",
        "pod default/guarded: Cannot evict pod as it would violate the pod's disruption budget",
    );
    assert_eq!(
        list(NODES, "drain")[0]["spec"]["taints"][0]["key"],
        "karpenter.sh/disrupted"
    );
    assert_eq!(instances("drain").len(), 1);

    delete(
        "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
        "drain",
    );
    eventually("all is gone", || {
        [CLAIMS, NODES, PODS]
            .iter()
            .all(|collection| list(collection, "drain").is_empty())
            .then_some(())
    });
    assert_eq!(instances("drain"), []);
}

#[test]
fn a_controller_killed_before_it_learned_of_its_instance_leaves_exactly_one() {
    let (_alone, controller) = (run_alone(), Controller::start());
    SANDBOX.apply(&[class("killed", &["roomy"])]).unwrap();
    ready(crate::controller::CLASSES, "killed", 1);
    SANDBOX.cloud().fail_next("CreateFleet", Mishap::ReplyLost);
    // Until the kill, the controller cannot find out.
    (0..60).for_each(|_| {
        SANDBOX
            .cloud()
            .fail_next("DescribeInstances", Mishap::Refused("Unavailable".into()))
    });
    SANDBOX.apply(&[claim("killed", "killed")]).unwrap();
    let launched = eventually("it is launched", || instances("killed").pop());
    drop(controller);
    assert_eq!(
        get(&format!("{CLAIMS}/killed"))["status"]["providerID"],
        Value::Null
    );
    let cloud: &dyn davit_cloud::Cloud = &**SANDBOX.cloud();
    while SANDBOX.block_on(cloud.describe_instances(&[])).is_err() {}

    let _controller = Controller::start();
    assert_eq!(
        ready(CLAIMS, "killed", 1)[0]["status"]["providerID"],
        launched.provider_id()
    );
    assert_eq!(instances("killed").len(), 1);
}

#[test]
fn a_node_that_took_a_dead_ones_name_outlives_the_dead_ones_claim() {
    let (_alone, controller) = (run_alone(), Controller::start());
    SANDBOX
        .apply(&[
            class("same-name", &["roomy"]),
            claim("same-name", "same-name"),
        ])
        .unwrap();
    ready(CLAIMS, "same-name", 1);
    drop(controller);
    let path = format!("{NODES}/{}", name(&list(NODES, "same-name")[0]));
    request("PATCH", &path, &json!({"metadata": {"finalizers": null}})).unwrap();
    SANDBOX.cloud().interrupt(&instances("same-name")[0].id);
    eventually("the dead Node is gone", || {
        get(&path).is_null().then_some(())
    });
    SANDBOX
        .add_node(davit_sandbox::NodeSpec::new(
            path.rsplit('/').next().unwrap(),
        ))
        .unwrap();
    let successor = get(&path);

    let _controller = Controller::start();
    eventually("the claim is gone", || {
        list(CLAIMS, "same-name").is_empty().then_some(())
    });
    let after = get(&path);
    assert_eq!(
        (
            &after["metadata"]["uid"],
            &after["metadata"]["deletionTimestamp"]
        ),
        (&successor["metadata"]["uid"], &Value::Null)
    );
    assert_eq!(condition(&after, "Ready")["status"], "True");
    assert!(!after["spec"]["taints"].to_string().contains("disrupted"));
}

#[test]
fn a_type_with_less_memory_than_predicted_is_launched_once() {
    let _controller = shared_controller();
    let mut class = class("learning", &["roomy"]);
    // The planner does not read user data, so this stands in for a kernel that keeps more.
    class["spec"]["userData"] = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {systemReserved: {memory: 216Mi}}}}\n".into();
    SANDBOX
        .apply(&[
            class,
            pool("learning"),
            pod("large-1", "learning", "3100Mi"),
        ])
        .unwrap();
    ready(PODS, "learning", 1);
    SANDBOX
        .apply(&[
            pod("large-2", "learning", "3100Mi"),
            pod("large-3", "learning", "3100Mi"),
        ])
        .unwrap();
    ready(PODS, "learning", 3);
    let types: Vec<_> = instances("learning")
        .into_iter()
        .map(|instance| instance.instance_type)
        .collect();
    assert_eq!(types, ["c5.large", "m5.large", "m5.large"]);
}
