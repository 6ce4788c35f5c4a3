//! A pool replaces its machines within its limits.

use serde_json::json;

use super::fixture::{ROOMY, changed, infrastructure, machine_pool, standalone};
use crate::world::{Workload, class, one_of, with};

#[tokio::test(start_paused = true)]
async fn a_roll_uses_its_surge_and_unavailability_and_no_more() {
    let mut world = standalone(&ROOMY).with_pool(6).await;
    for (revision, (surge, unavailable)) in [(1, 0), (0, 1), (2, 2), (6, 0)].into_iter().enumerate()
    {
        world.apply(changed(revision, surge, unavailable));
        assert_eq!(world.watch_roll(6).await, (6 + surge, 6 - unavailable));
        world.until_agreed(6).await;
        assert_eq!(world.zones(), "aabbcc");
    }
}

#[tokio::test(start_paused = true)]
async fn percentages_round_the_surge_up_and_the_unavailability_down() {
    let mut world = standalone(&ROOMY).with_pool(6).await;
    let quarter = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    world.apply(with(changed(1, 0, 0), "/spec/strategy", quarter));
    assert_eq!(world.watch_roll(6).await, (8, 5));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_change_to_the_machines_rolls_them() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    let smaller = json!([one_of("node.kubernetes.io/instance-type", &["c5.large"])]);
    for change in [
        with(class(), "/spec/amiSelectorTerms", json!([{"id": "ami-2"}])),
        with(
            machine_pool(2),
            "/spec/template/spec/version",
            json!("v1.35.0"),
        ),
        with(infrastructure(), "/spec/requirements", smaller),
        with(infrastructure(), "/spec/expireAfter", json!("20m")),
    ] {
        world.apply(change);
        assert_eq!(world.watch_roll(2).await, (3, 2));
        assert_eq!(world.zones(), "ab");
    }
    assert_eq!(world.watch_roll(2).await, (3, 2), "they expire");
}

#[tokio::test(start_paused = true)]
async fn a_change_of_the_failure_domains_moves_only_the_machines_that_must() {
    let mut world = standalone(&ROOMY);
    world.apply(infrastructure());
    for (domains, zones, launched) in [
        ("ab", "aaabbb", 6),
        ("abc", "aabbcc", 8),
        ("bc", "bbbccc", 10),
    ] {
        let domains: Vec<_> = domains
            .chars()
            .map(|zone| format!("us-east-1{zone}"))
            .collect();
        world.apply(with(
            machine_pool(6),
            "/spec/failureDomains",
            json!(domains),
        ));
        world.until_agreed(6).await;
        world.run(300).await;
        assert_eq!(
            (world.zones().as_str(), world.cloud.calls("CreateFleet")),
            (zones, launched)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_failure_domain_without_addresses_does_not_keep_the_pool_rolling() {
    let mut world = standalone(&[("a", 4000), ("b", 0)]);
    world.apply(infrastructure());
    for domains in [json!(["us-east-1a"]), json!(["us-east-1a", "us-east-1b"])] {
        world.apply(with(machine_pool(4), "/spec/failureDomains", domains));
        world.until_agreed(4).await;
    }
    let before = world.provider_ids();
    world.run(1800).await;
    assert_eq!(world.provider_ids(), before);
}

#[tokio::test(start_paused = true)]
async fn a_roll_waits_for_min_ready_seconds() {
    let mut world = standalone(&ROOMY).with_pool(1).await;
    world.apply(with(
        machine_pool(1),
        "/spec/template/spec/minReadySeconds",
        json!(300),
    ));
    world.apply(changed(1, 1, 0));
    world.run(300).await;
    assert_eq!(world.available(), 2);
    world.run(60).await;
    assert!(world.is_agreed(1));
}

#[tokio::test(start_paused = true)]
async fn a_roll_whose_machines_never_join_stops_and_can_be_taken_back() {
    let mut world = standalone(&ROOMY).with_pool(3).await;
    let before = world.provider_ids();
    world.cloud.set_faults(davit_cloud::sim::Faults {
        never_joins: 1.0,
        ..Default::default()
    });
    world.apply(changed(1, 1, 0));
    world.run(3000).await;
    assert_eq!(world.available(), 3);
    world.apply(infrastructure());
    world.until_agreed(3).await;
    assert_eq!(world.provider_ids(), before);
}

#[tokio::test(start_paused = true)]
async fn a_roll_leaves_a_protected_pod_and_says_so() {
    let mut world = standalone(&ROOMY).with_pool(3).await;
    let protection = json!({"karpenter.sh/do-not-disrupt": "true"});
    world.deploy(Workload::new("db", 1, 100, 100).with("/metadata/annotations", protection));
    world.until_running(1).await;
    world.apply(changed(1, 1, 0));
    world.run(900).await;
    let said = world.says("RollingOut");
    assert!(
        said.contains("1 to be replaced") && said.contains("pod shop/db-1"),
        "{said}"
    );
    assert_eq!((world.running(), world.store.lock().evicted.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn no_machine_is_given_up_while_its_class_cannot_launch_another() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    let before = world.provider_ids();
    world.apply(with(
        changed(1, 0, 1),
        "/spec/nodeClassRef/name",
        json!("typo"),
    ));
    world.run(600).await;
    assert_eq!(world.provider_ids(), before);
}

#[tokio::test(start_paused = true)]
async fn restarts_during_a_roll_for_the_class_waste_no_machine() {
    let mut world = standalone(&ROOMY).with_pool(2).await;
    world.apply(with(
        class(),
        "/spec/amiSelectorTerms",
        json!([{"id": "ami-2"}]),
    ));
    for _ in 0..20 {
        world.run(9).await;
        world.restart();
    }
    world.until_agreed(2).await;
    assert_eq!(world.cloud.calls("CreateFleet"), 4);
}
