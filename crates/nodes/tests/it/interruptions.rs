//! What AWS and broken machines force on the controller.

use davit_api::names::annotation;
use davit_cloud::sim::Mishap;
use davit_nodes::cluster::Kind;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::disruption::{instance_id, pool_with, spot_warning};
use crate::world::{Workload, World, one_of, with};

fn event(source: &str, kind: &str, detail: &Value) -> String {
    json!({"source": source, "detail-type": kind, "detail": detail}).to_string()
}

fn health(instance: &str, category: &str) -> String {
    let detail = json!({
        "service": "EC2", "eventTypeCategory": category, "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
        "affectedEntities": [{"entityValue": "vol-1"}, {"entityValue": instance}],
    });
    event("aws.health", "AWS Health Event", &detail)
}

fn state_change(instance: &str, state: &str) -> String {
    event(
        "aws.ec2",
        "EC2 Instance State-change Notification",
        &json!({"instance-id": instance, "state": state}),
    )
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_drains_in_time_whatever_holds_the_node_and_avoids_that_offering() {
    let spot = json!([one_of("karpenter.sh/capacity-type", &["spot"])]);
    let frozen = pool_with(json!({"budgets": [{"nodes": "0"}]}));
    let mut world = World::selling(
        &["c6a.large", "m5.large"],
        with(frozen, "/spec/template/spec/requirements", spot),
    );
    world.deploy(Workload::new("web", 1, 1000, 500));
    world.guard("web", 1);
    world.until_ready(1).await;
    let (claim, before) = (world.claims().remove(0), world.instances());
    world.annotate(
        Kind::NodeClaim,
        &claim.name_any(),
        annotation::DO_NOT_DISRUPT,
        "true",
    );
    world.cloud.send_message(spot_warning(instance_id(&claim)));

    world.run(5).await;
    assert_eq!(
        (world.claims().len(), world.cloud.queued_messages()),
        (2, 0)
    );
    world.restart();
    world.run(75).await;
    assert_eq!(
        world.forced_deletions(),
        0,
        "the budget holds for as long as it can"
    );
    world.run(35).await;
    assert_eq!(
        (
            world.forced_deletions(),
            world.running(),
            world.kubernetes.fatal.len()
        ),
        (1, 1, 0)
    );
    assert!(
        world.instances().len() == 1 && world.instances() != before,
        "{}",
        world.describe()
    );
}

#[tokio::test(start_paused = true)]
async fn only_notices_of_an_instances_end_delete_its_claim_and_none_stays_in_the_queue() {
    type Body = fn(&str) -> String;
    let cases: [(Body, Option<&str>); 9] = [
        (
            |id| health(id, "scheduledChange"),
            Some("InstanceUnhealthy"),
        ),
        (|id| state_change(id, "stopping"), Some("InstanceStopped")),
        (|id| health(id, "accountNotification"), None),
        (|id| state_change(id, "running"), None),
        (
            |id| {
                event(
                    "aws.ec2",
                    "EC2 Instance Rebalance Recommendation",
                    &json!({"instance-id": id}),
                )
            },
            None,
        ),
        (|_| spot_warning("i-0f0f0f0f0f0f0f0f0"), None),
        (|id| spot_warning(id).replace("aws.ec2", "my.app"), None),
        (|_| "not JSON".into(), None),
        (
            |_| {
                r#"{"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": 7}"#.into()
            },
            None,
        ),
    ];
    for (body, reason) in cases {
        let mut world = World::one_pod_each(1).await;
        let body = body(instance_id(&world.claims()[0]));
        world
            .cloud
            .fail_next("DeleteMessage", Mishap::Refused("InternalError".into()));
        world.cloud.send_message(&body);
        world.pass_minutes(3).await;
        let ended = usize::from(reason.is_some());
        assert_eq!(
            (
                world.deleted_claims(),
                world.events(reason.unwrap_or("")).len()
            ),
            (ended, ended),
            "{body}"
        );
        assert_eq!(
            (
                world.running(),
                world.claims().len(),
                world.cloud.queued_messages()
            ),
            (1, 1, 0),
            "{body}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stays_not_ready_is_replaced_but_not_one_that_recovers() {
    let mut world = World::one_pod_each(2).await;
    world.guard("web", 2);
    let node = world.nodes()[0].name_any();
    world.set_ready(&node, false);
    world.pass_minutes(25).await;
    world.set_ready(&node, true);
    world.pass_minutes(1).await;
    world.set_ready(&node, false);
    world.pass_minutes(25).await;
    assert_eq!(world.deleted_claims(), 0);
    world.restart();
    world.pass_minutes(10).await;
    assert_eq!(
        (
            world.events("Unhealthy").len(),
            world.claims().len(),
            world.running()
        ),
        (1, 2, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn repair_stops_while_much_of_a_pool_is_not_ready() {
    let mut world = World::one_pod_each(3).await;
    world.nodes()[..2]
        .iter()
        .for_each(|node| world.set_ready(&node.name_any(), false));
    world.pass_minutes(40).await;
    assert_eq!(world.deleted_claims(), 0);
    assert!(world.events("NodeRepairBlocked")[0].contains("2 of its pool's 3 nodes"));
}
