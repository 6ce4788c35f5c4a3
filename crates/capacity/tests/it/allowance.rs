//! Room for kube-scheduler's own placement. The sandbox's tests put it before the real scheduler.

use std::collections::BTreeSet;

use davit_capacity::{
    Input, Plan, Pod, PodGroup, Pool, Scoring, Share, Spread, Usd, Weighted, keys,
};

use crate::support::generator::Generator;
use crate::support::{
    app, booting, checked, families, group, input, labels, node, pod, term, types,
};

fn padded(mut input: Input) -> Plan {
    input.options.allowance = true;
    checked(&input)
}

fn workloads(seed: u64, count: u32, most: u32) -> Vec<PodGroup> {
    let mut generator = Generator::new(seed);
    let workload = |index| {
        group(
            generator.between(1, most),
            generator.constrained_pod(&format!("app-{index}")),
        )
    };
    (0..count).map(workload).collect()
}

#[test]
fn the_allowance_is_what_a_plan_costs_beyond_the_tight_one() {
    // From plans whose nodes are reshaped to those that are simulated in a narrow window.
    for (seed, count, most) in [
        (0, 4, 12),
        (1, 6, 12),
        (2, 10, 20),
        (3, 40, 100),
        (4, 150, 150),
    ] {
        let input = input(
            families(&["c6a", "m6a", "r6a"]),
            workloads(seed, count, most),
        );
        let (tight, padded) = (checked(&input), padded(input));
        assert!(padded.allowance_hourly_cost > Usd(0), "seed {seed}");
        assert_eq!(
            padded.hourly_cost,
            tight.hourly_cost + padded.allowance_hourly_cost,
            "seed {seed}"
        );
        for node in &padded.new_nodes {
            assert!(Some(node.allowance_hourly_cost) <= node.hourly_cost);
            assert!(!node.allowance || Some(node.allowance_hourly_cost) == node.hourly_cost);
        }
    }
}

#[test]
fn a_full_zone_does_not_make_a_large_plan_pay_for_room_in_the_others() {
    const PODS: u32 = 3000;
    const MIXES: u32 = 14;
    let allowance = |seed: u32| {
        let mut generator = Generator::new(seed.into());
        let (mut left, mut pods) = (PODS, Vec::new());
        while left > 0 {
            let most = PODS / generator.pick(&[1, 3, 10, 30]);
            let (count, name) = (
                generator.between(1, most).min(left),
                format!("a{}", pods.len()),
            );
            let mut pod = generator.plain_pod(&name);
            pod.spread_by_default = true;
            pod.spread.extend(
                generator
                    .one_in(2)
                    .then(|| Spread::new(keys::ZONE, app(&name))),
            );
            pods.push(group(count, pod));
            left -= count;
        }
        let plan = padded(input(families(&["c6a", "m6a", "r6a"]), pods));
        let allowance = plan.allowance_hourly_cost.dollars();
        allowance / (plan.hourly_cost.dollars() - allowance)
    };
    let mean = (0..MIXES).map(allowance).sum::<f64>() / f64::from(MIXES);
    assert!(mean <= 0.12, "{mean}");
}

#[test]
fn pods_that_prefer_to_be_apart_stay_apart() {
    for seed in 0..4 {
        let apart = Pod {
            preferred_anti_affinity: vec![Weighted {
                weight: 100,
                term: term("apart", keys::HOSTNAME),
            }],
            ..pod("apart", 100, 128)
        };
        let mut pods = workloads(seed, 5, 10);
        pods.push(group(12, apart));
        let plan = padded(input(families(&["c6a", "m6a", "r6a"]), pods));
        let counts: BTreeSet<_> = plan
            .new_nodes
            .iter()
            .filter_map(|node| node.pods.get("apart"))
            .collect();
        assert_eq!(counts, [&1].into(), "seed {seed}");
    }
}

#[test]
fn a_heavy_pool_is_not_traded_for_a_cheaper_one() {
    let of_heavy = |plan: &Plan| -> Usd {
        let own = plan.new_nodes.iter().filter(|node| node.pool == "heavy");
        own.filter_map(|node| node.hourly_cost).sum()
    };
    for seed in 0..4 {
        let heavy = Pool {
            name: "heavy".to_owned(),
            weight: 10,
            ..types(&["r6a.xlarge"])
        };
        let tied = Pod {
            node_selector: labels(&[(keys::NODE_POOL, "general")]),
            ..pod("tied", 500, 512)
        };
        let mut input = input(families(&["c6a", "m6a"]), workloads(seed, 5, 10));
        input.pools.push(heavy);
        input.pods.push(group(3, tied));
        assert!(
            of_heavy(&checked(&input)) <= of_heavy(&padded(input)),
            "seed {seed}"
        );
    }
}

#[test]
fn pods_that_fit_on_the_present_nodes_only_if_packed_get_a_warning_and_no_node() {
    let pods = vec![
        group(8, pod("web", 1000, 64)),
        group(2, pod("db", 4000, 64)),
    ];
    let mut input = input(families(&["c6a"]), pods);
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 4)).into();
    let plan = padded(input.clone());
    assert!(plan.new_nodes.is_empty() && (1..=2).contains(&plan.may_stay_pending));
    assert!(plan.warnings[0].starts_with("kube-scheduler places pods its own way"));
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 8)).into();
    assert_eq!(padded(input).may_stay_pending, 0);
}

#[test]
fn the_highest_cost_has_the_node_that_an_unlucky_order_needs() {
    // Two web pods on each node leave none with room for a database.
    let pods = vec![
        group(8, pod("web", 1000, 4096)),
        group(2, pod("db", 4000, 16384)),
    ];
    let mut input = input(types(&["m6a.2xlarge"]), pods);
    input.options.highest_cost = true;
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 4)).into();
    let plan = padded(input.clone());
    // An m6a.2xlarge has room for one database only, so both need one.
    let price = input
        .catalogue
        .get("m6a.2xlarge")
        .unwrap()
        .on_demand
        .unwrap();
    assert_eq!(
        (plan.hourly_cost, plan.highest_hourly_cost),
        (Usd(0), price + price)
    );
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 8)).into();
    assert_eq!(padded(input).highest_hourly_cost, Usd(0));
}

#[test]
fn kube_scheduler_spreads_the_pods_that_the_plan_packs() {
    let mut input = input(
        types(&["m6a.2xlarge"]),
        vec![group(4, pod("web", 1000, 1024))],
    );
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 8)).into();
    assert_eq!(padded(input.clone()).scheduled, None);
    input.options.scheduled = Some(0);
    let one = vec![Share { group: 0, count: 1 }];
    assert_eq!(padded(input).scheduled, Some(vec![one; 4]));
}

#[test]
fn kube_scheduler_finds_room_on_the_planned_nodes_where_first_fit_does_not() {
    let mut missed = 0;
    for seed in 0..20 {
        let mut generator = Generator::new(seed);
        let spread_out = |index| {
            let name = format!("app-{index}");
            let millicores = 250 * i64::from(generator.between(1, 4));
            let mib = millicores * i64::from(generator.between(1, 8));
            let mut pod = pod(&name, millicores, mib);
            pod.spread.push(Spread::new(keys::ZONE, app(&name)));
            group(generator.between(1, 4), pod)
        };
        let groups = (0..16).map(spread_out).collect();
        let mut input = input(families(&["c6a", "m6a", "r6a"]), groups);
        let plan = padded(input.clone());
        input.nodes = booting(&plan);
        missed += usize::from(!checked(&input).new_nodes.is_empty());
        input.options.tries_scheduler = true;
        assert_eq!(checked(&input).new_nodes, [], "seed {seed}");
        input.pools.clear();
        assert!(checked(&input).fits, "seed {seed}");
    }
    assert!(missed > 0, "no case needed the scheduler");
}

#[test]
fn a_scheduler_that_fills_the_fullest_node_first_leaves_room_for_the_large_pods() {
    let pods = vec![
        group(8, pod("web", 1000, 4096)),
        group(2, pod("db", 4000, 16384)),
    ];
    let mut input = input(families(&["c6a"]), pods);
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 4)).into();
    assert!(padded(input.clone()).may_stay_pending > 0);
    input.options.scoring = Scoring::MostAllocated;
    assert_eq!(padded(input).may_stay_pending, 0);
}
