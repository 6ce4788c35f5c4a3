//! Launches and moves go by overlays, disks, commitments and capacity reservations.

use davit_api::names::{annotation, condition, label};
use davit_api::{ClaimPlan, Conditions, Stored};
use davit_cloud::CapacityReservation;
use davit_cloud::sim::Mishap;
use davit_nodes::Options;
use davit_nodes::cluster::{Kind, Object};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::disruption::{C6A, pool_with};
use crate::world::prices::{overlay, reservation, reserved_instances, reserving};
use crate::world::store::EPOCH;
use crate::world::{Workload, World, claim, class, one_of, pool, with};

/// They cost $0.153 and $0.192, and each holds one pod of [`web`].
const TYPES: [&str; 2] = ["c6a.xlarge", "m5.xlarge"];
const CHEAP: &str = "on-demand c6a.xlarge";
const DEAR: &str = "on-demand m5.xlarge";
const RESERVED: &str = "reserved m5.xlarge";

fn web(replicas: usize) -> Workload {
    Workload::new("web", replicas, 3000, 500)
}

fn eager() -> Value {
    pool_with(json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}))
}

fn requiring(pool: Value, rule: Value) -> Value {
    with(pool, "/spec/template/spec/requirements", json!([rule]))
}

fn half_price_m5() -> Value {
    overlay(
        "deal",
        label::INSTANCE_TYPE,
        "m5.xlarge",
        json!({"priceAdjustment": "-50%"}),
    )
}

/// A world with these objects, in which so many pods run.
async fn running(replicas: usize, objects: Vec<Value>, reserved: &[CapacityReservation]) -> World {
    let mut world = World::selling(&TYPES, pool());
    objects.into_iter().for_each(|object| world.apply(object));
    reserved
        .iter()
        .for_each(|own| world.cloud.reserve(own.clone()));
    world.deploy(web(replicas));
    world.until_running(replicas).await;
    world.until_ready(replicas).await;
    world
}

async fn until_bought(world: &mut World, expected: &[&str]) {
    let is_reached = |world: &World| world.bought() == expected && !world.is_busy();
    world
        .until(&format!("there are {expected:?}"), is_reached)
        .await;
}

/// The reason and the message of a condition.
fn said(world: &World, kind: Kind, name: &str, condition: &str) -> String {
    let conditions: Conditions = match world.get(kind, name).unwrap() {
        Object::NodeOverlay(own) => own.status.unwrap().conditions,
        Object::Commitment(own) => own.status.unwrap().conditions,
        Object::EC2NodeClass(own) => own.status.unwrap().conditions,
        _ => unreachable!(),
    };
    let found = conditions.get(condition).unwrap();
    format!("{}: {}", found.reason, found.message)
}

#[tokio::test(start_paused = true)]
async fn an_overlay_decides_the_launch_though_ec2_would_choose_another_type() {
    let varied =
        json!({"key": "karpenter.k8s.aws/instance-family", "operator": "Exists", "minValues": 2});
    for pool in [pool(), requiring(pool(), varied)] {
        let world = running(1, vec![pool, half_price_m5()], &[]).await;
        assert_eq!(world.bought(), [DEAR]);
        assert_eq!(
            said(&world, Kind::NodeOverlay, "deal", condition::READY),
            "Ready: "
        );
    }
}

#[tokio::test(start_paused = true)]
async fn on_demand_that_an_overlay_makes_cheaper_than_spot_is_launched() {
    let both = requiring(pool(), one_of(label::CAPACITY_TYPE, &["spot", "on-demand"]));
    let deal = overlay(
        "deal",
        label::CAPACITY_TYPE,
        "on-demand",
        json!({"priceAdjustment": "-90%"}),
    );
    assert_eq!(running(1, vec![both, deal], &[]).await.bought(), [CHEAP]);
}

#[tokio::test(start_paused = true)]
async fn nodes_follow_an_overlay_as_it_comes_and_goes() {
    let mut world = running(1, vec![eager()], &[]).await;
    world.apply(half_price_m5());
    until_bought(&mut world, &[DEAR]).await;
    let report = world
        .inspector()
        .report(Options::MIN_SAVING, world.now())
        .unwrap();
    // Half of $0.192, and 20 GiB at $0.08 a month. The published prices must not have it already.
    assert_eq!(report.hourly_cost.0, 96_000 + 2192);
    world.delete(Kind::NodeOverlay, "deal");
    until_bought(&mut world, &[CHEAP]).await;
}

#[tokio::test(start_paused = true)]
async fn an_overlay_gives_the_nodes_of_one_pool_a_resource() {
    let mut world = World::selling(&TYPES, pool());
    world.apply(with(pool(), "/metadata/name", json!("fuse")));
    world.apply(overlay(
        "fuse",
        label::NODE_POOL,
        "fuse",
        json!({"capacity": {"example.com/fuse": 2}}),
    ));
    let requests = json!({"requests": {"example.com/fuse": "1"}});
    let containers = json!([{"name": "main", "resources": requests}]);
    world.deploy(Workload::new("mount", 3, 100, 100).with("/spec/containers", containers));
    let are_launched = |world: &World| {
        world
            .claims()
            .iter()
            .filter(|own| own.is(condition::LAUNCHED))
            .count()
            == 2
    };
    world.until("two claims are launched", are_launched).await;
    for claim in world.claims() {
        assert_eq!(claim.label(label::NODE_POOL), Some("fuse"));
        assert_eq!(claim.status.unwrap().allocatable["example.com/fuse"].0, "2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_faulty_overlay_or_commitment_names_its_field_and_stops_no_launch() {
    let unsigned = with(half_price_m5(), "/spec/priceAdjustment", json!("50%"));
    let world = running(1, vec![unsigned, reserved_instances("m5.xlrage", 1)], &[]).await;
    assert_eq!(world.bought(), [CHEAP]);
    let overlay = said(
        &world,
        Kind::NodeOverlay,
        "deal",
        condition::VALIDATION_SUCCEEDED,
    );
    assert!(
        overlay.starts_with("RuntimeValidation: spec.priceAdjustment: \"50%\""),
        "{overlay}"
    );
    let commitment = said(&world, Kind::Commitment, "bought", condition::READY);
    assert!(
        commitment.contains("spec.reservedInstances.instanceType: \"m5.xlrage\""),
        "{commitment}"
    );
}

#[tokio::test(start_paused = true)]
async fn reserved_instances_are_filled_first_and_left_when_their_term_ends() {
    let end = EPOCH + std::time::Duration::from_hours(2);
    // Four of the smaller size pay for two of the larger.
    let mut world = World::selling(&["c6a.xlarge", "m5.large", "m5.xlarge"], eager());
    world.apply(with(
        reserved_instances("m5.large", 4),
        "/spec/end",
        json!(end.to_string()),
    ));
    world.deploy(web(1));
    until_bought(&mut world, &[DEAR]).await;
    world.scale("web", 3);
    until_bought(&mut world, &[CHEAP, DEAR, DEAR]).await;
    world.pass_minutes(60).await;
    assert_eq!((world.bought().len(), world.evictions()), (3, 0));
    let Some(Object::Commitment(bought)) = world.get(Kind::Commitment, "bought") else {
        unreachable!()
    };
    assert_eq!(bought.status.unwrap().utilization.as_deref(), Some("100%"));

    world.pass_minutes(90).await;
    assert_eq!(world.bought(), [CHEAP; 3]);
    assert!(said(&world, Kind::Commitment, "bought", condition::READY).starts_with("Ended"));
}

#[tokio::test(start_paused = true)]
async fn a_new_commitment_takes_over_as_many_nodes_as_it_covers() {
    let mut world = running(3, vec![eager()], &[]).await;
    world.apply(reserved_instances("m5.xlarge", 2));
    world.pass_minutes(90).await;
    assert_eq!(
        (world.bought(), world.evictions()),
        ([CHEAP, DEAR, DEAR].map(String::from).into(), 2)
    );
}

/// Two `c6a.large` cost what one `c6a.xlarge` does, so only a disk is saved.
#[tokio::test(start_paused = true)]
async fn nodes_are_merged_for_their_disks_unless_an_earlier_release_launched_them() {
    for (is_earlier, nodes) in [(false, 1), (true, 2)] {
        let mut world = World::selling(&C6A, pool());
        let disks = json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "500Gi"}}]);
        world.apply(with(class(), "/spec/blockDeviceMappings", disks));
        world.deploy(Workload::new("web", 0, 1500, 500));
        for replicas in 1..=2 {
            world.scale("web", replicas);
            world.until_ready(replicas).await;
        }
        for claim in world.claims().iter().filter(|_| is_earlier) {
            world.edit(Kind::NodeClaim, &claim.name_any(), |object| {
                let Object::NodeClaim(claim) = object else {
                    unreachable!()
                };
                let plan = ClaimPlan::of(claim).unwrap().unwrap();
                ClaimPlan {
                    disk_hourly_cost: None,
                    ..plan
                }
                .store(claim);
            });
        }
        world.apply(eager());
        world.pass_minutes(30).await;
        assert_eq!(world.bought().len(), nodes, "{}", world.describe());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reservation_is_filled_first_and_its_nodes_run_on_when_it_ends() {
    let mut world = running(
        3,
        vec![reserving(class())],
        &[reservation("cr-1", "m5.xlarge", 2)],
    )
    .await;
    assert_eq!(world.bought(), [CHEAP, RESERVED, RESERVED]);
    assert!(world.labels_match_ec2());
    assert_eq!(world.cloud.calls("CreateFleet"), 3);

    world.cloud.end_reservation("cr-1");
    world.pass_minutes(10).await;
    assert_eq!(world.bought(), [CHEAP, DEAR, DEAR]);
    assert!(
        world.labels_match_ec2() && world.deleted_claims() == 0,
        "{}",
        world.describe()
    );
    world.apply(eager());
    until_bought(&mut world, &[CHEAP; 3]).await;
}

#[tokio::test(start_paused = true)]
async fn a_launch_falls_back_at_once_if_the_reservation_was_used_up_or_ended_unseen() {
    for is_ended in [false, true] {
        let mut world = running(
            0,
            vec![reserving(class())],
            &[reservation("cr-1", "m5.xlarge", 1)],
        )
        .await;
        world.options.refresh_interval = std::time::Duration::from_hours(1);
        world.restart();
        world.run(30).await;
        match is_ended {
            true => world.cloud.end_reservation("cr-1"),
            false => world.cloud.reserve(reservation("cr-1", "m5.xlarge", 0)),
        }
        world.scale("web", 1);
        world.run(45).await;
        assert_eq!(
            (world.running(), world.cloud.calls("CreateFleet")),
            (1, 2),
            "{}",
            world.describe()
        );
        assert_eq!(world.bought(), [CHEAP]);
    }
}

#[tokio::test(start_paused = true)]
async fn selecting_a_reservation_drifts_no_node_and_dropping_it_drifts_only_its_own() {
    let mut world = running(2, vec![eager()], &[reservation("cr-1", "m5.xlarge", 1)]).await;
    world.apply(reserving(class()));
    until_bought(&mut world, &[CHEAP, RESERVED]).await;
    world.pass_minutes(30).await;
    world.apply(class());
    until_bought(&mut world, &[CHEAP, CHEAP]).await;
    assert_eq!(world.disruption_reasons(), ["Underutilized", "Drifted"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_taken_over_while_its_class_was_refused_does_not_drift() {
    let mut world = running(1, vec![eager(), reserving(class())], &[]).await;
    // The first release's digest of this class, which covers its reservation terms.
    let (name, earlier) = (world.claims()[0].name_any(), "v1:7788207eef7d0573");
    world.annotate(Kind::NodeClaim, &name, annotation::CLASS_HASH, earlier);
    world.pass_minutes(10).await;
    assert_eq!(world.deleted_claims(), 0, "{}", world.describe());
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_allows_any_capacity_type_goes_into_the_reservation() {
    let mut world = running(
        0,
        vec![reserving(class())],
        &[reservation("cr-1", "m5.xlarge", 1)],
    )
    .await;
    world.apply(claim("first"));
    world.apply(claim("second"));
    world.until_ready(2).await;
    assert_eq!(world.bought(), [CHEAP, RESERVED]);
}

#[tokio::test(start_paused = true)]
async fn reservations_that_cannot_be_read_or_used_are_named_and_stop_no_launch() {
    let block = CapacityReservation {
        special: Some("a Capacity Block".into()),
        ..reservation("cr-1", "m5.xlarge", 1)
    };
    let mut world = running(1, vec![reserving(class())], &[block]).await;
    let said = |world: &World| {
        said(
            world,
            Kind::EC2NodeClass,
            "default",
            condition::CAPACITY_RESERVATIONS_READY,
        )
    };
    assert!(
        said(&world).ends_with("cr-1 is a Capacity Block"),
        "{}",
        said(&world)
    );
    for _ in 0..10 {
        (world.cloud).fail_next(
            "DescribeCapacityReservations",
            Mishap::Refused("UnauthorizedOperation".into()),
        );
    }
    world
        .until("the class says so", |world| {
            said(world).starts_with("ReadFailed")
        })
        .await;
    world.scale("web", 2);
    world.run(45).await;
    assert_eq!(world.bought(), [CHEAP, CHEAP]);
}
