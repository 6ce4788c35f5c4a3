//! Which nodes are bought.

use davit_capacity::{MEMORY, Resources, Usd};

use crate::support::{MIB, checked, daemon_set, families, group, input, instance_types, pod};

#[test]
fn two_smaller_nodes_win_over_a_dearer_large_one() {
    let mut input = input(
        families(&["c6a"]),
        vec![group(1, pod("web", 1000, 0)), group(1, pod("db", 3000, 0))],
    );
    input.options.allowance = true;
    let plan = checked(&input);
    assert_eq!(instance_types(&plan), ["c6a.large", "c6a.xlarge"]);
    assert_eq!(plan.hourly_cost, Usd::from_dollars(0.2295));
}

#[test]
fn two_pods_too_many_do_not_double_the_node() {
    let plan = checked(&input(
        families(&["c6a"]),
        vec![group(17, pod("web", 1000, 1024))],
    ));
    assert_eq!(instance_types(&plan), ["c6a.4xlarge", "c6a.xlarge"]);
    assert_eq!(plan.hourly_cost, Usd::from_dollars(0.765));
}

#[test]
fn a_type_seen_to_be_smaller_is_not_launched_again() {
    let mut input = input(families(&["c5"]), vec![group(1, pod("web", 100, 3100))]);
    assert_eq!(instance_types(&checked(&input)), ["c5.large"]);
    input.pools[0].learned.insert(
        "c5.large".to_owned(),
        Resources::default().with(MEMORY, 3034 * MIB),
    );
    assert_eq!(instance_types(&checked(&input)), ["c5.xlarge"]);
}

#[test]
fn daemon_sets_take_their_share_of_each_node() {
    let mut input = input(families(&["c6a"]), vec![group(1, pod("web", 15_000, 1024))]);
    assert_eq!(instance_types(&checked(&input)), ["c6a.4xlarge"]);
    input.daemon_sets.push(daemon_set(pod("agent", 1630, 0)));
    assert_eq!(instance_types(&checked(&input)), ["c6a.8xlarge"]);
}
