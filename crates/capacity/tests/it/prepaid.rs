//! Commitments and capacity reservations are used first, and priced at the margin.

use davit_capacity::{
    CapacityReservation, CapacityType, Cause, Commitment, Commitments, Disk, Input, Plan, Pool,
    Requirement, Scope, Usd, check, keys, plan,
};

use crate::support::generator::Generator;
use crate::support::{
    checked, families, group, input, instance_types, labels, pod, soak, types, unplaced, zone,
};

fn commitment(scope: Scope, dollars: f64) -> Commitment {
    Commitment {
        name: format!("{scope:?}"),
        scope,
        covers: Usd::from_dollars(dollars),
        fee: None,
    }
}

fn family(name: &str) -> Scope {
    Scope::Family(name.to_owned())
}

fn reservation(id: &str, instance_type: &str, available: u32) -> CapacityReservation {
    CapacityReservation {
        id: id.to_owned(),
        instance_type: instance_type.to_owned(),
        zone: zone('b'),
        available,
    }
}

/// Each pod needs a node of its own: a `c6a.xlarge` at $0.153, or an `m5.xlarge` at $0.192.
fn one_pod_each(pods: u32) -> Input {
    input(
        types(&["c6a.xlarge", "m5.xlarge"]),
        vec![group(pods, pod("web", 3000, 1024))],
    )
}

fn count(plan: &Plan, capacity_type: CapacityType) -> usize {
    let nodes = plan.new_nodes.iter();
    nodes
        .filter(|node| node.capacity_type == capacity_type)
        .count()
}

#[test]
fn a_dearer_family_is_launched_for_as_long_as_it_is_paid_for() {
    let mut input = one_pod_each(3);
    input.commitments = Commitments::new([commitment(family("m5"), 2.0 * 0.192)]);
    let plan = checked(&input);
    assert_eq!(
        instance_types(&plan),
        ["c6a.xlarge", "m5.xlarge", "m5.xlarge"]
    );
    assert_eq!(
        (plan.hourly_cost, plan.covered_hourly_cost),
        (Usd(153_000), Usd(384_000))
    );
}

#[test]
fn a_plan_for_any_type_is_spent_on_the_cheapest_and_covers_a_part_of_the_last_node() {
    let mut input = one_pod_each(3);
    input.commitments = Commitments::new([commitment(Scope::Any, 0.4)]);
    let plan = checked(&input);
    assert_eq!(instance_types(&plan), ["c6a.xlarge"; 3]);
    assert_eq!(plan.hourly_cost, Usd(3 * 153_000 - 400_000));
}

#[test]
fn the_narrowest_commitment_is_used_first_so_that_the_widest_is_left_for_other_types() {
    let mut input = one_pod_each(2);
    let zonal = Scope::Zone {
        instance_type: "m5.xlarge".to_owned(),
        zone: zone('c'),
    };
    input.commitments = Commitments::new([commitment(Scope::Any, 0.153), commitment(zonal, 0.192)]);
    let plan = checked(&input);
    let m5 = plan
        .new_nodes
        .iter()
        .find(|node| node.instance_type == "m5.xlarge");
    assert_eq!((plan.hourly_cost, &m5.unwrap().zone), (Usd(0), &zone('c')));
}

#[test]
fn on_demand_that_is_paid_for_comes_before_spot() {
    let mut input = one_pod_each(3);
    (input.pools[0].requirements).push(Requirement::one_of(
        keys::CAPACITY_TYPE,
        ["spot", "on-demand"],
    ));
    input.commitments = Commitments::new([commitment(Scope::Any, 0.2)]);
    let plan = checked(&input);
    assert_eq!(
        (
            count(&plan, CapacityType::OnDemand),
            count(&plan, CapacityType::Spot)
        ),
        (1, 2)
    );
}

#[test]
fn pools_share_a_reservation_and_fall_back_when_it_is_used_up() {
    let mut input = one_pod_each(2);
    input.pools[0].reservations = vec![reservation("cr-1", "m5.xlarge", 3)];
    input.pools[0].disks = vec![Disk::gp3(73)];
    input.pools.push(Pool {
        name: "batch".to_owned(),
        ..input.pools[0].clone()
    });
    let mut job = pod("job", 3000, 1024);
    job.node_selector = labels(&[(keys::NODE_POOL, "batch")]);
    input.pods.push(group(2, job));
    let plan = checked(&input);
    assert_eq!(
        instance_types(&plan),
        ["c6a.xlarge", "m5.xlarge", "m5.xlarge", "m5.xlarge"]
    );
    assert_eq!(count(&plan, CapacityType::Reserved), 3);
    // A reservation does not pay for disks.
    assert_eq!(plan.hourly_cost, Usd(153_000 + 4 * 8000));
}

#[test]
fn a_reserved_node_needs_no_alternatives_for_min_values() {
    let mut input = input(
        families(&["c6a", "m5"]),
        vec![group(1, pod("web", 3000, 1024))],
    );
    input.pools[0].min_values = [(keys::INSTANCE_FAMILY.to_owned(), 2)].into();
    input.pools[0].reservations = vec![reservation("cr-1", "m5.xlarge", 1)];
    let plan = checked(&input);
    assert_eq!(
        plan.new_nodes[0].capacity_reservation.as_deref(),
        Some("cr-1")
    );
    assert_eq!(plan.warnings, [""; 0]);
}

#[test]
fn a_pool_of_reserved_nodes_alone_says_when_its_reservation_is_used_up() {
    let mut input = one_pod_each(3);
    (input.pools[0].requirements).push(Requirement::one_of(keys::CAPACITY_TYPE, ["reserved"]));
    input.pools[0].reservations = vec![reservation("cr-1", "m5.xlarge", 2)];
    let plan = checked(&input);
    assert_eq!(
        (unplaced(&plan), plan.unplaced[0].cause),
        (1, Cause::Unavailable)
    );
    assert!(
        plan.unplaced[0].reason.contains("are used up (cr-1)"),
        "{:?}",
        plan.unplaced
    );
}

#[test]
fn the_checker_rejects_a_plan_that_counts_on_more_than_is_prepaid() {
    let mut input = one_pod_each(3);
    input.pools[0].reservations = vec![reservation("cr-1", "m5.xlarge", 1)];
    input.commitments = Commitments::new([commitment(family("c6a"), 2.0 * 0.153)]);
    let plan = checked(&input);
    let mut full = input.clone();
    full.pools[0].reservations[0].available = 0;
    assert_ne!(check(&full, &plan), []);
    input.commitments = Commitments::new([commitment(family("c6a"), 0.2)]);
    assert_ne!(check(&input, &plan), []);
}

#[test]
fn any_plan_with_prepaid_nodes_is_sound_and_no_commitment_makes_it_worse() {
    let (seeds, mut covered, mut reserved) = (soak(60, 600), 0, 0);
    for seed in 0..seeds {
        let mut generator = Generator::new(seed);
        let mut input = generator.anything();
        let shared = [("cr-1", "c6a.xlarge"), ("cr-2", "m6a.2xlarge")]
            .map(|(id, instance_type)| reservation(id, instance_type, generator.between(0, 3)));
        for pool in &mut input.pools {
            pool.disks = vec![Disk::gp3(generator.pick(&[20, 200]))];
            pool.reservations = shared[..generator.pick(&[0, 1, 2])].to_vec();
        }
        let without = plan(&input).unwrap();
        assert_eq!(check(&input, &without), [], "seed {seed}");
        let scopes = [family("m6a"), family("c6a"), Scope::Any];
        input.commitments =
            Commitments::new(scopes.map(|own| commitment(own, generator.pick(&[0.0, 0.1, 0.7]))));
        let with = plan(&input).unwrap();
        assert_eq!(check(&input, &with), [], "seed {seed}");
        let rank = |plan: &Plan| {
            (
                unplaced(plan),
                plan.narrowed_spreads.len(),
                plan.may_stay_pending,
                plan.hourly_cost,
            )
        };
        assert!(rank(&with) <= rank(&without), "seed {seed}");
        covered += u64::from(with.covered_hourly_cost > without.covered_hourly_cost);
        reserved += u64::from(count(&with, CapacityType::Reserved) > 0);
    }
    assert!(
        covered > seeds / 5 && reserved > seeds / 20,
        "{covered} plans use commitments, {reserved} reservations"
    );
}
