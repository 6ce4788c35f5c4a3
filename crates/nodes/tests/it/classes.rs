//! What pools and classes report, and what their machines are given.

use std::sync::Arc;

use davit_api::names::{condition, label};
use davit_api::{Condition, ConditionStatus};
use davit_capacity::{Catalogue, InstanceType, Usd};
use davit_cloud::sim::{Config, Defect, Mishap};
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

fn refuse_always(world: &World, action: &str, code: &str) {
    for _ in 0..1000 {
        world.cloud.fail_next(action, Mishap::Refused(code.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_dry_run_shows_on_the_class_until_the_permission_is_granted() {
    let mut world = World::new(config());
    world.options.dry_runs = true;
    world.cloud.set_defect("m5.large", Some(Defect::Forbidden));
    world.restart();
    world.run(10).await;
    let conditions = class_status(&world).conditions;
    let validation = conditions.get(condition::VALIDATION_SUCCEEDED).unwrap();
    assert_eq!(
        (validation.status, &*validation.reason),
        (ConditionStatus::False, "DryRunFailed")
    );
    assert!(pool_ready(&world).message.contains("UnauthorizedOperation"));

    world.cloud.set_defect("m5.large", None);
    world.run(130).await;
    assert!(class_status(&world).conditions.is_true(condition::READY));
    assert_eq!(
        world.cloud.describe_launch_templates(&[]).await.unwrap(),
        []
    );
    assert_eq!(world.cloud.calls("CreateFleet"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_that_fails_for_one_type_or_for_no_permission_stops_nothing() {
    for has_other_error in [false, true] {
        let mut world = World::new(account(&["m5.large", "m5.xlarge"], &[("a", 251)]));
        world.options.dry_runs = true;
        world.cloud.set_defect("m5.large", Some(Defect::Forbidden));
        if has_other_error {
            refuse_always(&world, "DryRunRunInstances", "InvalidParameterCombination");
        }
        world.restart();
        world.run(30).await;
        assert!(class_status(&world).conditions.is_true(condition::READY));
        assert_eq!(
            world.events("DryRunFailed").len(),
            usize::from(has_other_error)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stated_instance_profile_needs_no_iam() {
    let mut world = World::new(config());
    let stated = with(class(), "/spec/instanceProfile", json!("own"));
    world.apply(with(stated, "/spec/role", json!(null)));
    refuse_always(&world, "GetInstanceProfile", "RequestTimeout");
    world.restart();
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(300).await;
    assert_eq!(
        (world.running(), world.cloud.calls("GetInstanceProfile")),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_class_that_never_got_a_profile_is_deleted_without_changing_one() {
    let mut world = World::new(config());
    world.apply(with(class(), "/spec/context", json!("not supported")));
    refuse_always(&world, "RemoveRoleFromInstanceProfile", "AccessDenied");
    world.restart();
    world.run(5).await;
    world.delete(Kind::EC2NodeClass, "default");
    world.run(5).await;
    assert!(world.get(Kind::EC2NodeClass, "default").is_none());
}

#[tokio::test(start_paused = true)]
async fn subnet_reservations_that_cannot_be_read_stop_no_launch() {
    let mut world = World::new(config());
    world.set_cni(&[("ENABLE_PREFIX_DELEGATION", "true")]);
    refuse_always(&world, "GetSubnetCidrReservations", "UnauthorizedOperation");
    world.restart();
    world.deploy(Workload::new("web", 1, 100, 100));
    world.run(60).await;
    assert_eq!(world.running(), 1);
}

fn selling(types: Vec<InstanceType>) -> World {
    World::new(Config {
        catalogue: Arc::new(Catalogue::new(types, "test")),
        ..account(&[], &[("a", 251), ("b", 251)])
    })
}

#[tokio::test(start_paused = true)]
async fn the_first_graviton_is_launched_with_bottlerocket_and_never_with_al2023() {
    let newer = Catalogue::embedded().get("c6g.large").unwrap().clone();
    let first = InstanceType {
        name: "a1.large".into(),
        on_demand: Some(Usd::from_dollars(0.051)),
        ..newer.clone()
    };
    for (family, expected) in [("al2023", "c6g.large"), ("bottlerocket", "a1.large")] {
        let mut world = selling(vec![first.clone(), newer.clone()]);
        let terms = json!([{"alias": format!("{family}@latest")}]);
        let by_alias = with(class(), "/spec/amiSelectorTerms", terms);
        world.apply(with(by_alias, "/spec/amiFamily", json!(null)));
        world.apply(claim("by-hand"));
        world.restart();
        world.deploy(Workload::new("web", 2, 1500, 100));
        world.until_running(2).await;
        let instances = world.instances();
        assert!(
            instances.iter().all(|own| own.starts_with(expected)),
            "{instances:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn spot_is_not_asked_for_in_a_zone_that_has_no_spot_price() {
    let mut hardware = Catalogue::embedded().get("m5.large").unwrap().clone();
    hardware.spot = [("us-east-1a".to_owned(), Usd::from_dollars(0.04))].into();
    let mut world = selling(vec![hardware]);
    let either = json!([one_of(label::CAPACITY_TYPE, &["spot", "on-demand"])]);
    world.apply(with(pool(), "/spec/template/spec/requirements", either));
    world.restart();
    world.deploy(Workload::new("web", 1, 100, 100).in_zone("b"));
    world.until_running(1).await;
    assert_eq!(
        world.claims()[0].label(label::CAPACITY_TYPE),
        Some("on-demand")
    );
    assert_eq!(world.cloud.calls("CreateFleet"), 1);
}
