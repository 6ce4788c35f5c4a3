//! Many workloads that share no node, and many pools.

use davit_capacity::{Input, Labels, Pod, keys};

use crate::support::workload::{exclusive, other_apps, teams};
use crate::support::{checked, families, group, input, node, pod};

fn tight(mut input: Input) -> Input {
    input.options.allowance = false;
    input
}

fn tenants(count: usize) -> Input {
    let tenant = |index| {
        let name = format!("tenant-{index}");
        group(
            2,
            Pod {
                anti_affinity: vec![other_apps(&name, keys::HOSTNAME)],
                ..pod(&name, 500, 512)
            },
        )
    };
    input(families(&["c6a"]), (0..count).map(tenant).collect())
}

#[test]
fn each_of_hundreds_of_exclusive_workloads_gets_nodes_of_its_own() {
    let plan = checked(&tight(exclusive(300)));
    assert!(plan.fits && plan.new_nodes.iter().all(|node| node.pods.len() == 1));
}

#[test]
fn exclusive_workloads_keep_off_other_apps_and_take_in_pods_that_they_do_not_select() {
    for count in [3, 7, 8, 16, 17] {
        let mut input = tenants(count);
        let unlabelled = Pod {
            labels: Labels::new(),
            ..pod("", 100, 64)
        };
        input
            .pods
            .push(davit_capacity::PodGroup::new("unlabelled", 3, unlabelled));
        input.pods.push(group(
            1,
            Pod {
                namespace: "tools".to_owned(),
                ..pod("elsewhere", 100, 64)
            },
        ));
        input.pods.push(group(1, pod("other", 100, 64)));
        let plan = checked(&input);
        assert_eq!((plan.fits, plan.new_nodes.len()), (true, count + 1));
    }
}

#[test]
fn a_running_exclusive_pod_shares_its_node_with_its_own_workload_only() {
    let mut input = tenants(20);
    input.nodes = vec![node("own", 'a', 16), node("foreign", 'a', 16)];
    input.nodes[0].pods.push(input.pods[13].clone());
    input.nodes[1].pods.push(group(1, pod("other", 100, 64)));
    let plan = checked(&input);
    let [placement] = &plan.existing_nodes[..] else {
        panic!("{:?}", plan.existing_nodes)
    };
    assert_eq!(
        (placement.node.as_str(), &placement.pods),
        ("own", &[("tenant-13".to_owned(), 2)].into())
    );
}

#[test]
fn a_pool_among_many_is_planned_as_it_would_be_alone() {
    let of_first = |pools| {
        let plan = checked(&tight(teams(pools)));
        assert!(plan.fits);
        let own = plan.new_nodes.iter().filter(|node| node.pool == "team-0");
        own.filter_map(|node| node.hourly_cost)
            .sum::<davit_capacity::Usd>()
            .dollars()
    };
    let (alone, among_many) = (of_first(1), of_first(12));
    assert!(among_many <= alone * 1.02, "{among_many} against {alone}");
}

#[test]
fn pods_that_may_run_anywhere_use_the_room_left_in_many_pools() {
    let mut input = tight(teams(9));
    let without = checked(&input).hourly_cost;
    input.pods.push(group(9, pod("tiny", 1, 1)));
    assert_eq!(checked(&input).hourly_cost, without);
}
