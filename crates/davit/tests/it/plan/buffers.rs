//! The spare room of CapacityBuffers.

use serde_json::{Value, json};

use super::{Plan, node, object, run, template, with, workload};

fn buffer(spec: Value) -> Value {
    object(
        "autoscaling.x-k8s.io/v1beta1",
        "CapacityBuffer",
        "spare",
        spec,
    )
}

fn of_web(sizes: Value) -> Value {
    let web = json!({"apiGroup": "apps", "kind": "Deployment", "name": "web"});
    buffer(with(sizes, "/scalableRef", web))
}

fn pod_template(cpu: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "job"}, "template": template("job", cpu)})
}

#[test]
fn a_buffer_has_the_larger_of_its_replicas_and_its_percentage_within_its_limits() {
    for (sizes, pods) in [
        (json!({"replicas": 3}), 3),
        (json!({"percentage": 25}), 3),
        (json!({"replicas": 2, "percentage": 50}), 5),
        (
            json!({"replicas": 9, "limits": {"cpu": 2, "memory": "1Gi"}}),
            4,
        ),
        (json!({"limits": {"cpu": "3200m"}}), 6),
        (json!({"replicas": 0}), 0),
    ] {
        let plan = Plan::of(
            &[
                workload("Deployment", "web", 10, "500m"),
                of_web(sizes.clone()),
            ],
            &[],
        );
        assert_eq!(
            (plan.pods("CapacityBuffer/spare"), &plan.0["complete"]),
            (pods, &json!(true)),
            "{sizes}"
        );
    }
}

#[test]
fn a_deploy_that_takes_the_room_of_the_clusters_buffer_needs_a_node_to_give_it_back() {
    let spare = buffer(json!({"podTemplateRef": {"name": "job"}, "replicas": 3}));
    let cluster = [node("old", "us-east-1a", "4"), pod_template("1"), spare];
    for (replicas, nodes) in [(1, 0), (2, 1)] {
        let plan = Plan::of(&[workload("Deployment", "web", replicas, "1")], &cluster);
        assert_eq!(plan.list("newNodes").len(), nodes);
    }
}

#[test]
fn a_buffer_that_has_no_room_is_a_warning_and_one_that_cannot_be_read_is_named() {
    let spare = buffer(json!({"podTemplateRef": {"name": "job"}, "replicas": 1}));
    let plan = Plan::of(&[pod_template("900"), spare.clone()], &[]);
    assert_eq!(plan.0["fits"], true);
    plan.mentions("warnings", "It is spare room");

    let plan = Plan::of(&[spare], &[]);
    assert_eq!(plan.0["complete"], false);
    plan.mentions("unknown", "default/CapacityBuffer/spare");

    for (sizes, words) in [
        (json!({}), "needs replicas, a percentage, or limits"),
        (json!({"replicas": -1}), "spec.replicas: is negative"),
        (json!({"limits": {"cpu": "9999"}}), "the limit is 10000"),
        (
            json!({"replicas": 1, "provisioningStrategy": "standby"}),
            "provisioningStrategy",
        ),
    ] {
        run(
            &[workload("Deployment", "web", 1, "500m"), of_web(sizes)],
            &[],
            &[],
        )
        .exits(1)
        .says(words);
    }
}
