//! Very large inputs get an answer or a stated limit.

use davit_capacity::{Cause, Input, MAX_NEW_NODES, Plan, PlanError, Pod, Spread, keys, plan};

use crate::support::generator::Generator;
use crate::support::{
    app, checked, families, group, input, pod, soak, term, unplaced, with_subnets,
};

fn padded(pods: Vec<davit_capacity::PodGroup>) -> Input {
    let mut input = input(families(&["c6a", "m6a", "r6a"]), pods);
    input.options.allowance = true;
    input
}

fn placed(plan: &Plan) -> u32 {
    plan.new_nodes
        .iter()
        .flat_map(|node| node.pods.values())
        .sum()
}

#[test]
fn a_million_replicas_are_planned() {
    let plan = checked(&padded(vec![group(1_000_000, pod("web", 250, 512))]));
    assert!(
        plan.fits && plan.hourly_cost.dollars() < 1.01 * plan.lower_bound_hourly_cost.dollars()
    );
}

#[test]
fn very_many_spread_replicas_are_planned_with_their_allowance() {
    let pods = soak(100_000, 1_000_000);
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 250, 512)
    };
    let plan = checked(&padded(vec![
        group(pods / 10 * 9, spread),
        group(pods / 10, pod("db", 2000, 8192)),
    ]));
    assert_eq!(placed(&plan), pods);
}

#[test]
fn a_million_spread_replicas_in_small_subnets_get_what_there_is() {
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 250, 512)
    };
    let plan = checked(&with_subnets(
        padded(vec![group(1_000_000, spread)]),
        &[4000, 4000, 4000],
    ));
    assert!(
        placed(&plan) > 10_000 && plan.unplaced[0].cause == Cause::Addresses,
        "{}",
        placed(&plan)
    );
}

#[test]
fn pods_that_need_more_nodes_than_a_plan_holds_are_told_so() {
    let apart = Pod {
        anti_affinity: vec![term("web", keys::HOSTNAME)],
        ..pod("web", 250, 512)
    };
    let plan = plan(&padded(vec![group(1_000_000, apart)])).unwrap();
    assert_eq!(
        (plan.new_nodes.len(), unplaced(&plan)),
        (MAX_NEW_NODES, 900_000)
    );
    assert_eq!(
        plan.unplaced[0].reason,
        "one plan holds at most 100000 new nodes"
    );
}

#[test]
fn thousands_of_different_workloads_are_packed_closely() {
    let mut generator = Generator::new(1);
    let mut workload = |index| {
        group(
            generator.between(1, 3),
            pod(
                &format!("app-{index}"),
                generator.between(10, 3000).into(),
                generator.between(32, 9000).into(),
            ),
        )
    };
    let plan = checked(&input(
        families(&["c6a", "m6a", "r6a"]),
        (0..5000).map(&mut workload).collect(),
    ));
    let above = plan.hourly_cost.dollars() / plan.lower_bound_hourly_cost.dollars();
    assert!(plan.fits && above < 1.03, "{above}");
}

#[test]
fn more_pods_or_resources_than_the_limits_are_refused() {
    let error = plan(&padded(vec![
        group(u32::MAX, pod("web", 1, 1)),
        group(5, pod("db", 1, 1)),
    ]))
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "4294967300 pods are more than the 1000000 that one plan takes; web has the most"
    );
    let mut odd = pod("web", 1, 1);
    (0..8).for_each(|index| odd.requests.set(&format!("example.com/device-{index}"), 1));
    assert!(matches!(
        plan(&padded(vec![group(1, odd)])),
        Err(PlanError::TooManyResources { .. })
    ));
}

#[test]
fn absurd_requests_are_unplaced_without_overflow() {
    let mut huge = pod("web", i64::MAX, 1);
    huge.requests.set("memory", i64::MAX);
    assert_eq!(
        checked(&padded(vec![
            group(1000, huge),
            group(3, pod("nothing", 0, 0))
        ]))
        .unplaced[0]
            .cause,
        Cause::Resources
    );
}
