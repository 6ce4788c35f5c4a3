//! The ways in which a count of addresses can go wrong.

use std::time::Duration;

use davit_api::convert::PodNetwork;
use davit_api::{Reservation, Stored};
use davit_capacity::{CapacityType, PODS};
use davit_cloud::CidrReservation;
use davit_cloud::sim::{Config, Faults, Mishap};
use davit_nodes::cluster::Kind;
use serde_json::{Value, json};

use crate::world::{Workload, World, account, claim, class, one_of, with};

const LARGE: &[&str] = &["m5.large"];

/// Pods of which an m5.large holds one.
fn one_a_node(replicas: usize) -> Workload {
    Workload::new("big", replicas, 1500, 100)
}

fn pinned(name: &str, zone: &str) -> Value {
    with(
        claim(name),
        "/spec/requirements",
        json!([one_of(
            "topology.kubernetes.io/zone",
            &[&format!("us-east-1{zone}")]
        )]),
    )
}

fn reserved(world: &World) -> Vec<(String, u32)> {
    let reservations = world
        .claims()
        .into_iter()
        .filter_map(|claim| Reservation::of(&claim).unwrap());
    reservations
        .flat_map(|reservation| reservation.subnets)
        .map(|(id, reserved)| (id, reserved.addresses))
        .collect()
}

fn slow_boot(config: Config) -> Config {
    Config {
        boot_time: Duration::from_mins(10),
        ..config
    }
}

#[tokio::test(start_paused = true)]
async fn a_nearly_full_subnet_is_passed_over_for_another_zone() {
    let mut world = World::started(account(LARGE, &[("a", 12), ("b", 200)]));
    world.deploy(Workload::new("web", 10, 100, 100));
    world.until_running(10).await;
    world.apply(claim("anywhere"));
    world.until_ready(2).await;
    assert_eq!(world.instances(), ["m5.large subnet-b"; 2]);
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn pods_pinned_to_a_nearly_full_subnet_get_a_capped_node_and_the_rest_the_numbers() {
    let mut world = World::started(account(LARGE, &[("a", 12), ("b", 200)]));
    world.deploy(Workload::new("web", 10, 100, 100).in_zone("a"));
    world.until_running(9).await;
    world.run(120).await;
    assert_eq!(world.instances(), ["m5.large subnet-a"]);
    assert_eq!(
        world.cloud.machines()[0]
            .kubelet
            .as_ref()
            .unwrap()
            .capacity
            .get(PODS),
        9
    );
    let told = world.events("FailedProvisioning").pop().unwrap();
    assert!(
        told.contains("subnet-a")
            && told.contains("m5.large needs at least 10 addresses, 2 are left"),
        "{told}"
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn the_hungriest_type_is_reserved_for_and_the_launched_one_settled_on() {
    for (sold_out, launched, settled) in [(None, "m5.large", 30), (Some(0), "m5.4xlarge", 240)] {
        let mut world = World::started(slow_boot(account(
            &["m5.large", "m5.4xlarge"],
            &[("a", 251)],
        )));
        world
            .cloud
            .set_stock("m5.large", "us-east-1a", CapacityType::OnDemand, sold_out);
        world.cloud.fail_next(
            "CreateFleet",
            Mishap::Refused("RequestLimitExceeded".into()),
        );
        world.cloud.fail_next(
            "CreateFleet",
            Mishap::Refused("RequestLimitExceeded".into()),
        );
        world.apply(claim("either"));
        world
            .until("a request is stored", |world| !reserved(world).is_empty())
            .await;
        assert_eq!(
            (reserved(&world), world.instances()),
            (vec![("subnet-a".into(), 240)], vec![])
        );
        world.run(10).await;
        assert_eq!(world.instances(), [format!("{launched} subnet-a")]);
        assert_eq!(reserved(&world), [("subnet-a".into(), settled)]);
        assert_eq!(world.ledger("a").usable, 251 - settled);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_reserved_is_what_a_full_node_takes_and_not_its_pod_slots() {
    let prefixes: &[_] = &[("ENABLE_PREFIX_DELEGATION", "true")];
    for (kind, max_pods, cni, expected) in [
        ("m5.large", None, &[] as &[_], 30),
        ("m5.4xlarge", Some(20), &[], 30),
        ("m5.large", Some(110), prefixes, 113),
    ] {
        let mut world = World::new(account(&[kind], &[("a", 4000)]));
        world.set_cni(cni);
        world.apply(with(class(), "/spec/kubelet/maxPods", json!(max_pods)));
        world.apply(claim("one"));
        world.restart();
        world.until_ready(1).await;
        assert_eq!(reserved(&world), [("subnet-a".into(), expected)]);
        world.assert_no_overdraft_when_full().await;
        assert_eq!(world.cloud.machines()[0].addresses_held, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_refresh_nor_a_restart_forgets_nodes_that_are_still_booting() {
    let mut world = World::started(slow_boot(account(LARGE, &[("a", 251)])));
    world.deploy(one_a_node(8));
    world.run(150).await;
    assert_eq!(
        (world.ledger("a").free, world.ledger("a").usable),
        (243, 11)
    );
    world.store.lock().published.clear();
    world.restart();
    world.run(10).await;
    assert_eq!(
        (world.ledger("a").free, world.ledger("a").usable),
        (243, 11)
    );
}

#[tokio::test(start_paused = true)]
async fn two_subnets_of_ninety_take_three_full_nodes_each_and_refuse_the_seventh() {
    let mut world = World::started(slow_boot(account(LARGE, &[("a", 90), ("b", 90)])));
    (1..=7).for_each(|n| world.apply(claim(&format!("node-{n}"))));
    let three_each = ["a", "a", "a", "b", "b", "b"]
        .map(|zone| format!("m5.large subnet-{zone}"))
        .to_vec();
    world.run(30).await;
    assert_eq!(world.instances(), three_each);
    for restart in [false, true] {
        world.run(120).await;
        if restart {
            world.restart();
        }
        world.apply(claim("seventh"));
        world.run(20).await;
        assert_eq!(
            (world.instances(), world.claims().len()),
            (three_each.clone(), 6)
        );
    }
    let refusals = world.events("InsufficientAddresses");
    assert_eq!(refusals.len(), 3);
    assert!(
        refusals
            .iter()
            .all(|told| told.ends_with("needs at least 30 addresses, 0 are left")),
        "{refusals:?}"
    );
    world.until_ready(6).await;
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn freeing_a_reservation_across_a_refresh_never_gives_more_than_there_is() {
    let mut world = World::started(slow_boot(account(LARGE, &[("a", 100), ("b", 100)])));
    world
        .cloud
        .set_stock("m5.large", "us-east-1a", CapacityType::OnDemand, Some(0));
    (0..8).for_each(|_| {
        world.cloud.fail_next(
            "CreateFleet",
            Mishap::Refused("RequestLimitExceeded".into()),
        )
    });
    world.apply(claim("slow"));
    world.run(70).await;
    assert_eq!(
        (
            world.ledger("a").usable,
            world.ledger("b").usable,
            world.instances().len()
        ),
        (70, 70, 0)
    );
    world.run(120).await;
    assert_eq!(
        (
            world.ledger("a").usable,
            world.ledger("b").usable,
            world.instances().len()
        ),
        (100, 70, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_launch_template_that_cannot_be_made_holds_no_addresses() {
    let mut world = World::started(account(LARGE, &[("a", 100)]));
    (0..200).for_each(|_| {
        world.cloud.fail_next(
            "CreateLaunchTemplate",
            Mishap::Refused("UnauthorizedOperation".into()),
        )
    });
    (0..3).for_each(|n| world.apply(claim(&format!("node-{n}"))));
    world.run(50).await;
    assert!(world.cloud.calls("CreateLaunchTemplate") >= 10);
    assert_eq!((world.ledger("a").usable, reserved(&world)), (100, vec![]));
}

#[tokio::test(start_paused = true)]
async fn claims_pinned_to_one_zone_cost_the_others_nothing() {
    let mut world = World::started(slow_boot(account(
        LARGE,
        &[("a", 4000), ("b", 200), ("c", 200)],
    )));
    (0..10).for_each(|n| world.apply(pinned(&format!("node-{n}"), "a")));
    world.run(10).await;
    assert_eq!(
        ["a", "b", "c"].map(|name| world.ledger(name).usable),
        [3700, 200, 200]
    );
}

#[tokio::test(start_paused = true)]
async fn launches_at_once_end_up_booked_in_one_subnet_each() {
    let mut world = World::started(slow_boot(account(
        LARGE,
        &[("a", 1000), ("b", 1000), ("c", 1000)],
    )));
    (0..20).for_each(|n| world.apply(claim(&format!("node-{n}"))));
    world.run(10).await;
    assert_eq!(world.instances().len(), 20);
    assert_eq!(
        ["a", "b", "c"]
            .map(|name| world.ledger(name).usable)
            .iter()
            .sum::<u32>(),
        3000 - 20 * 30
    );
}

#[tokio::test(start_paused = true)]
async fn a_running_node_keeps_room_to_grow_and_its_reservation_shrinks_as_it_does() {
    let mut world = World::started(account(&["m5.4xlarge"], &[("a", 251)]));
    for (pods, free) in [(29, 191), (30, 161), (150, 41)] {
        world.deploy(Workload::new("web", pods, 10, 10));
        world.until_running(pods).await;
        world.run(70).await;
        assert_eq!(
            (world.ledger("a").free, world.ledger("a").usable),
            (free, 11)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn under_custom_networking_the_pods_subnet_is_the_one_that_is_charged() {
    let mut world = World::new(account(LARGE, &[("a", 5), ("a-pods", 45)]));
    let mut cni = davit_capacity::VpcCni {
        custom_networking: true,
        ..davit_capacity::VpcCni::default()
    };
    cni.pod_subnets
        .insert("us-east-1a".into(), "subnet-a-pods".into());
    world.set_cni(&[("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true")]);
    world.cloud.set_cni(davit_capacity::Cni::Vpc(cni));
    world.store.lock().pod_networks = vec![PodNetwork {
        name: "any-name".into(),
        subnet: "subnet-a-pods".into(),
    }];
    world.deploy(Workload::new("tiny", 50, 10, 10));
    world.restart();
    world.until_running(36).await;
    world.run(70).await;
    assert_eq!(
        (
            world.ledger("a").usable,
            world.ledger("a-pods").usable,
            world.running()
        ),
        (3, 5, 36)
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn in_an_ipv6_cluster_a_node_takes_one_address() {
    let mut world = World::new(account(LARGE, &[("a", 3)]));
    world.set_cni(&[
        ("ENABLE_IPv6", "true"),
        ("ENABLE_PREFIX_DELEGATION", "true"),
    ]);
    world.deploy(one_a_node(3));
    world.restart();
    world.until_running(3).await;
    assert_eq!(reserved(&world), vec![("subnet-a".into(), 1); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_subnet_with_many_free_addresses_and_no_whole_block_gives_no_prefix() {
    let mut config = account(LARGE, &[("a", 251), ("b", 251)]);
    let spoil = |block| {
        (
            "subnet-a".to_owned(),
            CidrReservation {
                cidr: format!("10.0.0.{}/32", block * 16 + 3).parse().unwrap(),
                for_prefixes: false,
            },
        )
    };
    config.cidr_reservations = (1..=14).map(spoil).collect();
    let mut world = World::new(config);
    world.set_cni(&[("ENABLE_PREFIX_DELEGATION", "true")]);
    world.deploy(Workload::new("pinned", 1, 100, 100).in_zone("a"));
    world.deploy(Workload::new("free", 1, 100, 100));
    world.restart();
    world.until_running(1).await;
    assert_eq!(world.instances(), ["m5.large subnet-b"]);
    assert!(world.ledger("a").free >= 237 && world.ledger("a").usable_prefixes == Some(0));
    let told = world.events("FailedProvisioning").pop().unwrap();
    assert!(
        told.contains("subnet-a") && told.contains("prefix"),
        "{told}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_ended_node_gives_its_addresses_back_without_waiting_for_a_refresh() {
    let mut world = World::new(account(LARGE, &[("a", 30)]));
    world.options.refresh_interval = Duration::from_hours(24);
    world.apply(claim("first"));
    world.restart();
    world.until_ready(1).await;
    world.restart();
    world.run(5).await;
    assert_eq!(world.ledger("a").usable, 0);
    world.delete(Kind::NodeClaim, "first");
    world.run(20).await;
    assert_eq!(world.ledger("a").usable, 30);
}

#[tokio::test(start_paused = true)]
async fn while_subnets_cannot_be_read_the_last_counts_and_the_ledger_stay_in_force() {
    let mut world = World::started(account(LARGE, &[("a1", 5), ("a2", 65)]));
    world.run(5).await;
    (0..1000).for_each(|_| {
        world
            .cloud
            .fail_next("DescribeSubnets", Mishap::Refused("InternalError".into()))
    });
    world.run(600).await;
    world.deploy(one_a_node(9));
    world.run(120).await;
    assert!(
        world.running() >= 2
            && world
                .instances()
                .iter()
                .all(|instance| instance.ends_with("a2")),
        "{}",
        world.describe()
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn a_subnet_that_others_have_filled_blocks_only_itself_even_while_its_count_lags() {
    let mut config = account(LARGE, &[("a1", 250), ("a2", 100)]);
    config.faults = Faults {
        read_lag: Duration::from_secs(30),
        ..config.faults
    };
    let mut world = World::started(config);
    world.apply(claim("warm-up"));
    world.until_ready(1).await;
    world.cloud.take_addresses("subnet-a1", 250);
    let fleets = world.cloud.calls("CreateFleet");
    world.apply(claim("first"));
    world.run(15).await;
    assert!(
        world.ledger("a1").free > 0 && world.ledger("a1").usable == 0,
        "{:?}",
        world.ledger("a1")
    );
    world.apply(claim("second"));
    world.run(5).await;
    assert_eq!(
        world.instances(),
        [
            "m5.large subnet-a1",
            "m5.large subnet-a2",
            "m5.large subnet-a2"
        ]
    );
    assert_eq!(world.cloud.calls("CreateFleet") - fleets, 3);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_tiny_pods_onto_large_nodes_cannot_overdraw_a_small_subnet() {
    let mut world = World::started(account(&["m5.8xlarge"], &[("a", 251)]));
    world.deploy(Workload::new("big", 3, 20_000, 100));
    world.until_running(3).await;
    world.deploy(Workload::new("tiny", 700, 1, 1));
    world.run(180).await;
    let bound = crate::world::kubernetes::pods(&world.store.lock())
        .filter(|pod| pod.spec.as_ref().unwrap().node_name.is_some())
        .count();
    assert_eq!(bound, world.running(), "a pod has a node and no address");
    assert!(world.running() >= 232, "{}", world.describe());
    assert!(world.events("FailedProvisioning").len() >= 703 - world.running());
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn two_plans_that_promised_the_same_addresses_give_one_launch_and_not_none() {
    let mut world = World::new(account(LARGE, &[("a", 40)]));
    let promise = json!({"davit.dev/reservation": r#"{"version":1,"subnets":{"subnet-a":{"addresses":30}}}"#});
    for name in ["mine", "yours"] {
        world.apply(with(claim(name), "/metadata/annotations", promise.clone()));
    }
    world.restart();
    world.until_ready(1).await;
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_planned_without_subnets_is_capped_to_the_room_that_there_is() {
    let mut world = World::started(account(LARGE, &[("a", 25)]));
    world.apply(with(
        claim("blind"),
        "/spec/resources/requests/pods",
        json!(5),
    ));
    world.until_ready(1).await;
    assert_eq!(
        world.cloud.machines()[0]
            .kubelet
            .as_ref()
            .unwrap()
            .capacity
            .get(PODS),
        18
    );
    world.assert_no_overdraft_when_full().await;
}

#[tokio::test(start_paused = true)]
async fn reservations_follow_a_change_of_the_cnis_settings_and_leave_the_margin() {
    let mut world = World::new(account(LARGE, &[("a", 251)]));
    world.options.address_margin = 8;
    world.apply(claim("one"));
    world.restart();
    world.until_ready(1).await;
    assert_eq!(world.ledger("a").usable, 251 - 30 - 8);
    world.set_cni(&[("ENABLE_PREFIX_DELEGATION", "true")]);
    world.run(5).await;
    assert_eq!(reserved(&world), [("subnet-a".into(), 33)]);
}
