//! What pools and classes report, and what their machines are given.

use davit_api::names::{condition, label};
use davit_api::{Condition, ConditionStatus};
use davit_cloud::sim::{Config, Mishap};
use davit_cloud::{Cloud, ErrorKind};
use davit_nodes::cluster::{Kind, Object};
use serde_json::json;

use crate::world::{Workload, World, account, claim, class, one_of, pool, with};

fn config() -> Config {
    account(&["m5.large"], &[("a", 251), ("a-pods", 251)])
}

fn class_status(world: &World) -> davit_api::EC2NodeClassStatus {
    let Some(Object::EC2NodeClass(class)) = world.get(Kind::EC2NodeClass, "default") else {
        panic!("the class is gone")
    };
    class.status.unwrap()
}

fn pool_ready(world: &World) -> Condition {
    let Some(Object::NodePool(pool)) = world.get(Kind::NodePool, "general") else {
        panic!("the pool is gone")
    };
    pool.status
        .unwrap()
        .conditions
        .get(condition::READY)
        .unwrap()
        .clone()
}

#[tokio::test(start_paused = true)]
async fn what_is_not_supported_or_not_found_makes_the_pool_not_ready_and_is_named() {
    for (manifest, expected) in [
        (
            with(class(), "/spec/ipPrefixCount", json!(2)),
            "spec.ipPrefixCount: is not supported",
        ),
        (
            with(class(), "/spec/placementGroupSelector/name", json!("x")),
            "spec.placementGroupSelector: is not supported",
        ),
        (
            with(class(), "/spec/fromANewerApi", json!(true)),
            "spec.fromANewerApi: is not a known field",
        ),
        (
            with(class(), "/spec/amiFamily", json!("Windows2022")),
            "Windows nodes are not supported",
        ),
        (
            with(class(), "/spec/amiFamily", json!("AL2")),
            "AL2 is not supported",
        ),
        (
            with(class(), "/spec/kubelet/maxPods", json!("many")),
            "spec.kubelet.maxPods",
        ),
        (
            with(class(), "/spec/userData", json!("x".repeat(20_000))),
            "spec.userData",
        ),
        (
            with(
                class(),
                "/spec/subnetSelectorTerms",
                json!([{"id": "subnet-none"}]),
            ),
            "spec.subnetSelectorTerms match no subnet",
        ),
        (
            with(class(), "/spec/subnetSelectorTerms", json!([{}])),
            "would select everything",
        ),
        (
            with(pool(), "/spec/replicas", json!(10_001)),
            "spec.replicas",
        ),
        (
            with(
                with(pool(), "/spec/replicas", json!(0)),
                "/spec/weight",
                json!(5),
            ),
            "spec.weight: has no meaning",
        ),
        (
            with(pool(), "/spec/limits/cpu", json!("lots")),
            "spec.limits.cpu",
        ),
        (
            with(
                pool(),
                "/spec/template/spec/nodeClassRef/name",
                json!("other"),
            ),
            "there is no EC2NodeClass other",
        ),
    ] {
        let mut world = World::started(config());
        world.apply(manifest);
        world.deploy(Workload::new("web", 1, 100, 100));
        world.run(5).await;
        let ready = pool_ready(&world);
        assert!(
            ready.status == ConditionStatus::False && ready.message.contains(expected),
            "{expected}: {ready:?}"
        );
        assert!(world.events("FailedProvisioning")[0].contains(expected));
        assert_eq!(world.claims().len(), 0);

        world.apply(class());
        world.apply(pool());
        world.until_running(1).await;
        assert_eq!(pool_ready(&world).status, ConditionStatus::True);
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_cannot_be_read_makes_its_pool_not_ready() {
    for (budget, expected) in [
        (
            json!({"nodes": "1", "schedule": "0 9 * *", "duration": "1h"}),
            "budgets[0].schedule: \"0 9 * *\" is not a cron line",
        ),
        (
            json!({"nodes": "1", "schedule": "@daily"}),
            "budgets[0].duration: is needed",
        ),
        (
            json!({"nodes": "1", "schedule": "@daily", "duration": "soon"}),
            "budgets[0].duration: \"soon\" is not a time",
        ),
        (json!({"nodes": "120%"}), "budgets[0].nodes"),
    ] {
        let mut world = World::started(config());
        world.apply(with(pool(), "/spec/disruption/budgets", json!([budget])));
        world.run(5).await;
        let ready = pool_ready(&world);
        assert!(
            ready.status == ConditionStatus::False && ready.message.contains(expected),
            "{ready:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_permission_shows_on_the_class_until_it_is_granted() {
    for (action, kind) in [
        ("DescribeNetworkInterfaces", condition::SUBNETS_READY),
        ("DescribeImages", condition::AMIS_READY),
    ] {
        let mut world = World::started(config());
        let refusals = if kind == condition::AMIS_READY { 1 } else { 6 };
        (0..refusals).for_each(|_| {
            world
                .cloud
                .fail_next(action, Mishap::Refused("UnauthorizedOperation".into()))
        });
        world.run(4).await;
        assert!(
            class_status(&world)
                .conditions
                .get(kind)
                .unwrap()
                .message
                .contains(action)
        );
        world.run(120).await;
        assert!(class_status(&world).conditions.is_true(condition::READY));
    }
}

#[tokio::test(start_paused = true)]
async fn each_machine_boots_the_variant_of_the_alias_that_suits_it() {
    for (alias, kind, variant) in [
        ("al2023@latest", "m5.large", "x86_64/standard"),
        ("al2023@latest", "m6g.large", "arm64/standard"),
        ("al2023@v20240625", "g4dn.xlarge", "x86_64/nvidia"),
        ("al2023@latest", "inf2.xlarge", "x86_64/neuron"),
        ("bottlerocket@latest", "m6g.large", "aws-k8s-1.34/arm64"),
        (
            "bottlerocket@v1.50.0",
            "g4dn.xlarge",
            "aws-k8s-1.34-nvidia/x86_64/1.50.0",
        ),
    ] {
        let mut world = World::started(account(&[kind], &[("a", 251)]));
        world.apply(with(
            with(class(), "/spec/amiFamily", json!(null)),
            "/spec/amiSelectorTerms",
            json!([{"alias": alias}]),
        ));
        world.apply(with(
            claim("one"),
            "/spec/requirements",
            json!([one_of(label::INSTANCE_TYPE, &[kind])]),
        ));
        world.until_ready(1).await;
        let booted = world.cloud.machines()[0].instance.image_id.clone();
        let image = class_status(&world)
            .amis
            .into_iter()
            .find(|image| image.id == booted)
            .unwrap();
        assert!(
            image.name.as_ref().unwrap().contains(variant),
            "{alias} on {kind}: {image:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_type_is_planned_that_the_class_has_no_image_for() {
    let mut world = World::started(account(&["m5.large", "m6g.large"], &[("a", 251)]));
    world.deploy(Workload::new("web", 1, 100, 100));
    world.until_running(1).await;
    assert_eq!(
        (world.instances(), world.events("NoMatchingInstanceType")),
        (vec!["m5.large subnet-a".into()], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_custom_class_is_never_capped_since_its_user_data_is_not_ours() {
    let mut world = World::started(account(&["m5.large"], &[("a", 45)]));
    world.apply(with(
        with(class(), "/spec/amiFamily", json!("Custom")),
        "/spec/userData",
        json!("#!/bin/sh\n/etc/eks/bootstrap.sh sandbox"),
    ));
    world.deploy(Workload::new("big", 2, 1500, 100));
    world.run(200).await;
    assert_eq!(
        (world.running(), world.events("InsufficientAddresses").len()),
        (1, 0),
        "{}",
        world.describe()
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_class_waits_for_its_claims_and_takes_its_instance_profile_along() {
    let mut world = World::started(config());
    world.apply(claim("one"));
    world.until_ready(1).await;
    let profile = class_status(&world).instance_profile.unwrap();
    world.delete(Kind::EC2NodeClass, "default");
    world.run(120).await;
    assert_eq!(
        world
            .cloud
            .get_instance_profile(&profile)
            .await
            .unwrap()
            .role
            .as_deref(),
        Some("node")
    );
    world.delete(Kind::NodeClaim, "one");
    world
        .until("the class is gone", |world| {
            world.get(Kind::EC2NodeClass, "default").is_none()
        })
        .await;
    assert_eq!(
        world
            .cloud
            .get_instance_profile(&profile)
            .await
            .unwrap_err()
            .kind,
        ErrorKind::NotFound
    );
}

#[tokio::test(start_paused = true)]
async fn without_the_pricing_service_the_built_in_estimate_ranks_the_types() {
    let mut world = World::new(account(&["c5.large", "m5.large"], &[("a", 251)]));
    world.cloud.fail_next(
        "GetProducts",
        Mishap::Refused("AccessDeniedException".into()),
    );
    world.deploy(Workload::new("web", 1, 100, 100));
    world.restart();
    world.until_running(1).await;
    assert_eq!(world.instances(), ["c5.large subnet-a"]);
    assert_eq!(
        world
            .published::<davit_api::inventory::Prices>()
            .unwrap()
            .source,
        davit_capacity::Catalogue::embedded().price_source()
    );
}
