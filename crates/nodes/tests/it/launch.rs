//! One claim, one instance, whatever EC2 answers.

use std::time::Duration;

use davit_api::names::{annotation, condition, label, tag};
use davit_capacity::CapacityType;
use davit_cloud::sim::{Config, Mishap};
use davit_nodes::cluster::Kind;
use serde_json::json;

use crate::world::store::CLUSTER_UID;
use crate::world::{Workload, World, account, claim, class, one_of, pool, with};

fn roomy(types: &[&str]) -> Config {
    account(types, &[("a", 4000), ("b", 4000)])
}

fn lagging() -> Config {
    let mut config = roomy(&["m5.large"]);
    config.faults.read_lag = Duration::from_secs(30);
    config
}

fn refuse(world: &World, code: &str, times: usize) {
    (0..times).for_each(|_| {
        world
            .cloud
            .fail_next("CreateFleet", Mishap::Refused(code.into()))
    });
}

/// A world whose launch template and instance profile have had time to become visible.
async fn warmed_up(config: Config) -> World {
    let mut world = World::started(config);
    world.apply(claim("warm-up"));
    world.until_ready(1).await;
    world.delete(Kind::NodeClaim, "warm-up");
    world.until_ready(0).await;
    world
}

#[tokio::test(start_paused = true)]
async fn an_instance_carries_its_claim_and_its_cluster_from_launch() {
    let mut world = World::started(roomy(&["m5.large", "c5.large"]));
    world.apply(with(class(), "/spec/tags", json!({"team": "shop"})));
    world.apply(with(
        claim("one"),
        "/spec/requirements",
        json!([one_of("tier", &["web"])]),
    ));
    world.until_ready(1).await;
    let (claim, instance) = (&world.claims()[0], &world.cloud.machines()[0].instance);
    assert_eq!(
        instance.tags.get(tag::CLAIM_UID),
        claim.metadata.uid.as_ref()
    );
    assert_eq!(
        (&*instance.tags[tag::CLUSTER_UID], &*instance.tags["team"]),
        (CLUSTER_UID, "shop")
    );
    assert_eq!(instance.tags["kubernetes.io/cluster/sandbox"], "owned");
    assert_eq!(claim.provider_id(), Some(&*instance.provider_id()));
    assert_eq!(
        (claim.label(label::INSTANCE_TYPE), claim.label("tier")),
        (Some("c5.large"), Some("web"))
    );
    assert_eq!(
        claim.status.as_ref().unwrap().allocatable["memory"].0,
        "3114Mi"
    );
    assert!(
        !claim
            .annotation(annotation::LAUNCH)
            .unwrap()
            .contains("clientToken")
    );
}

#[tokio::test(start_paused = true)]
async fn a_kill_right_after_the_fleet_leaves_exactly_one_instance_even_while_reads_hide_it() {
    for downtime in [0, 45] {
        let mut world = warmed_up(lagging()).await;
        world.cloud.fail_next("CreateFleet", Mishap::ReplyLost);
        world.apply(claim("one"));
        while world.instances().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        world.kill();
        let fleets = world.cloud.calls("CreateFleet");
        assert!(
            world.claims()[0]
                .annotation(annotation::LAUNCH)
                .unwrap()
                .contains("clientToken")
        );
        world.run(downtime).await;
        world.restart();
        world.until_ready(1).await;
        assert_eq!(world.instances().len(), 1);
        // Once EC2 lists the instance, its tag is enough, and the token is not relied on.
        assert_eq!(world.cloud.calls("CreateFleet") == fleets, downtime > 30);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_joins_before_ec2_lists_it_is_no_sign_of_a_wrong_account() {
    let mut world = warmed_up(lagging()).await;
    world.apply(claim("one"));
    while world.instances().is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    world.kill();
    world
        .until("it joins", |world| !world.nodes().is_empty())
        .await;
    world.restart();
    world.until_ready(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_request_is_not_sent_again_by_a_controller_that_has_not_heard_so() {
    let mut world = warmed_up(roomy(&["m5.large"])).await;
    world.run(10).await;
    refuse(&world, "InvalidLaunchTemplateName.NotFoundException", 1);
    world.apply(claim("one"));
    while world.cloud.calls("CreateFleet") == 1 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    world.store.lock().loses_next_reply = true;
    world.store.lock().api_faults.watch_lag = Duration::from_mins(1);
    world.until_ready(1).await;
    assert_eq!(
        (world.instances().len(), world.cloud.calls("CreateFleet")),
        (1, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn the_refusal_of_a_repeat_is_no_proof_that_the_first_call_failed() {
    let mut world = warmed_up(lagging()).await;
    world.cloud.fail_next("CreateFleet", Mishap::ReplyLost);
    refuse(&world, "UnauthorizedOperation", 2);
    world.apply(claim("one"));
    world.until_ready(1).await;
    assert_eq!(world.instances().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_names_no_instance_is_no_proof_that_there_is_none() {
    let mut world = warmed_up(lagging()).await;
    let fleets = world.cloud.calls("CreateFleet");
    world.cloud.fail_next("CreateFleet", Mishap::ReplyLost);
    world.apply(claim("one"));
    while world.instances().is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    world.cloud.forget_fleet_replies();
    world.until_ready(1).await;
    assert_eq!(world.instances().len(), 1);
    assert!(world.cloud.calls("CreateFleet") > fleets + 1);
}

#[tokio::test(start_paused = true)]
async fn a_claim_deleted_while_its_launch_is_in_doubt_waits_for_its_instance_to_show() {
    let mut world = warmed_up(lagging()).await;
    world.cloud.fail_next("CreateFleet", Mishap::ReplyLost);
    refuse(&world, "InternalError", 100);
    world.apply(claim("one"));
    world
        .until("it is launched", |world| !world.instances().is_empty())
        .await;
    world.delete(Kind::NodeClaim, "one");
    world.until_ready(0).await;
    assert!(world.cloud.machines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn sold_out_offerings_are_blocked_for_a_while_and_the_pods_get_another() {
    // The second type is too dear to be a fallback within the same fleet.
    let mut world = World::started(account(&["c5.large", "r5.large"], &[("a", 4000)]));
    world
        .cloud
        .set_stock("c5.large", "us-east-1a", CapacityType::OnDemand, Some(1));
    world.deploy(Workload::new("big", 3, 1500, 100));
    world.until_running(3).await;
    assert_eq!(
        world.instances(),
        [
            "c5.large subnet-a",
            "r5.large subnet-a",
            "r5.large subnet-a"
        ]
    );
    assert!(
        world.events("InsufficientCapacity")[0]
            .contains("InsufficientInstanceCapacity for on-demand c5.large in us-east-1a")
    );

    world
        .cloud
        .set_stock("c5.large", "us-east-1a", CapacityType::OnDemand, None);
    world.run(180).await;
    world.deploy(Workload::new("big", 4, 1500, 100));
    world.until_running(4).await;
    assert_eq!(world.instances()[..2], ["c5.large subnet-a"; 2]);
}

#[tokio::test(start_paused = true)]
async fn spot_is_preferred_and_falls_back_to_on_demand() {
    for (code, expected) in [
        (None, CapacityType::Spot),
        (
            Some("AuthFailure.ServiceLinkedRoleCreationNotPermitted"),
            CapacityType::OnDemand,
        ),
    ] {
        let mut world = World::started(roomy(&["c5.large", "m5.large"]));
        code.inspect(|code| refuse(&world, code, 1));
        world.apply(with(
            pool(),
            "/spec/template/spec/requirements",
            json!([one_of(label::CAPACITY_TYPE, &["spot", "on-demand"])]),
        ));
        world.deploy(Workload::new("web", 1, 100, 100));
        world.until_running(1).await;
        assert_eq!(world.cloud.machines()[0].instance.capacity_type, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_not_tried_in_every_zone_and_size_and_the_pod_is_told() {
    let mut world = World::started(roomy(&["c5.large", "m5.large", "m5.xlarge", "m5.2xlarge"]));
    world.cloud.set_vcpu_limit(Some(1));
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(120).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 1);
    assert!(
        world.events("FailedProvisioning")[0].contains("VcpuLimitExceeded"),
        "{}",
        world.describe()
    );
    world.cloud.set_vcpu_limit(None);
    world.until_running(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_launch_template_that_was_deleted_is_made_again() {
    let mut world = warmed_up(roomy(&["m5.large"])).await;
    let cloud: &dyn davit_cloud::Cloud = &*world.cloud;
    for template in cloud.describe_launch_templates(&[]).await.unwrap() {
        cloud.delete_launch_template(&template.name).await.unwrap();
    }
    world.apply(claim("one"));
    world.until_ready(1).await;
    assert_eq!(world.cloud.calls("CreateLaunchTemplate"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_launch_that_keeps_failing_says_why_and_is_given_up() {
    let mut world = World::started(roomy(&["m5.large"]));
    refuse(&world, "UnauthorizedOperation", 100);
    world.apply(claim("one"));
    world.run(240).await;
    let status = world.claims()[0].status.clone().unwrap();
    assert!(
        status
            .conditions
            .get(condition::READY)
            .unwrap()
            .message
            .contains("UnauthorizedOperation")
    );
    world.run(120).await;
    assert_eq!(
        (world.claims().len(), world.events("LaunchTimeout").len()),
        (0, 1)
    );
    assert!(world.cloud.calls("CreateFleet") < 20);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_launches_stays_within_the_rate_limits_and_shares_a_template() {
    let mut world = World::started(roomy(&["m5.large"]));
    (0..100).for_each(|n| world.apply(claim(&format!("node-{n}"))));
    world.run(18).await;
    assert_eq!(world.instances().len(), 100);
    assert_eq!(
        (
            world.cloud.calls("CreateFleet"),
            world.cloud.calls("CreateLaunchTemplate")
        ),
        (100, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_nothing_can_meet_is_refused_with_the_reason() {
    let too_few =
        json!({"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 3});
    for (requirement, reason, expected) in [
        (
            one_of(label::ARCH, &["arm64"]),
            "NoMatchingInstanceType",
            "no instance type",
        ),
        (
            too_few,
            "InsufficientCapacity",
            "minValues asks for 3 values of karpenter.k8s.aws/instance-family, and 2 can be had",
        ),
    ] {
        let mut world = World::started(roomy(&["m5.large", "c5.large"]));
        world.apply(with(
            claim("one"),
            "/spec/requirements",
            json!([requirement]),
        ));
        world.run(5).await;
        assert!(
            world.claims().is_empty() && world.events(reason)[0].contains(expected),
            "{}",
            world.describe()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_the_launch_under_way_be_recorded() {
    let mut world = World::started(roomy(&["m5.large"]));
    world.apply(claim("one"));
    while world.instances().is_empty() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    world.stop.cancel();
    assert!(matches!(world.ending().await, Some(Ok(()))));
    assert!(
        world.claims()[0]
            .annotation(annotation::LAUNCH)
            .unwrap()
            .contains(&world.cloud.machines()[0].instance.id)
    );
}
