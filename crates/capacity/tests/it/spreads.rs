//! A spread uses every zone that its pools offer, whatever that costs.

use davit_capacity::{
    Blocked, Cause, Input, NODES, NarrowedSpread, Plan, Pod, Pool, Requirement, Scoring, Spread,
    Toleration, check, keys,
};

use crate::support::generator::Generator;
use crate::support::{
    app, by_zone, checked, families, group, input, labels, no_schedule, node, pod, soak, tier,
    types, with_subnets, zone,
};

fn spreading(pod: Pod) -> Pod {
    Pod {
        spread: vec![Spread::new(keys::ZONE, app(&pod.labels["app"]))],
        ..pod
    }
}

fn zones(plan: &Plan, workload: &str) -> String {
    by_zone(plan, workload).keys().collect()
}

/// A database in a pool of its own, beside other workloads that need an allowance.
fn database_beside(others: Vec<davit_capacity::PodGroup>, replicas: u32, spread: Spread) -> Input {
    let all = ["c6g", "m6g", "r6g"];
    let pg = Pod {
        node_selector: labels(&[("tier", "db")]),
        tolerations: vec![Toleration::default()],
        spread: vec![spread],
        ..pod("pg", 2000, 12 << 10)
    };
    let mut input = input(tier("apps", &all), others);
    input.pools.push(Pool {
        taints: vec![no_schedule("db")],
        ..tier("db", &all)
    });
    input.pods.push(group(replicas, pg));
    input.options.allowance = true;
    with_subnets(input, &[4000; 3])
}

#[test]
fn the_allowance_does_not_gather_a_database_in_one_zone() {
    let others = vec![
        group(20, pod("web", 500, 768)),
        group(12, pod("api", 1500, 3072)),
    ];
    let plan = checked(&database_beside(
        others,
        3,
        Spread::new(keys::ZONE, app("pg")),
    ));
    assert_eq!(by_zone(&plan, "pg"), [('a', 1), ('b', 1), ('c', 1)].into());
    assert_eq!(plan.narrowed_spreads, []);
}

#[test]
fn no_spread_loses_a_zone_to_the_allowance_whatever_its_skew_or_strength() {
    for seed in 0..soak(12, 200) {
        let mut generator = Generator::new(seed);
        let others = (0..generator.between(1, 4))
            .map(|index| {
                group(
                    generator.between(3, 20),
                    generator.plain_pod(&format!("app-{index}")),
                )
            })
            .collect();
        let spread = Spread {
            max_skew: generator.pick(&[1, 1, 2, 5]),
            required: !generator.one_in(3),
            ..Spread::new(keys::ZONE, app("pg"))
        };
        let replicas = generator.between(2, 7);
        let mut input = database_beside(others, replicas, spread);
        input.options.scoring = generator.pick(&[Scoring::LeastAllocated, Scoring::MostAllocated]);
        assert_eq!(
            by_zone(&checked(&input), "pg").len(),
            replicas.min(3) as usize,
            "seed {seed}"
        );
    }
}

#[test]
fn room_on_the_nodes_of_one_zone_does_not_draw_a_spread_there() {
    let mut input = input(
        families(&["c6a"]),
        vec![group(3, spreading(pod("web", 500, 512)))],
    );
    input.nodes.push(node("roomy", 'a', 16));
    let plan = checked(&input);
    assert_eq!(
        (
            plan.existing_nodes[0].pods["web"],
            zones(&plan, "web").as_str()
        ),
        (1, "bc")
    );
    assert!(
        plan.warnings[0].ends_with(
            "room for web: to spread over the others too, deploy with --provision or set minDomains"
        ),
        "{:?}",
        plan.warnings
    );

    input.pools[0]
        .requirements
        .push(Requirement::one_of(keys::ZONE, [zone('a')]));
    let plan = checked(&input);
    assert!(plan.fits && plan.new_nodes.is_empty() && plan.warnings.is_empty());
}

#[test]
fn a_small_subnet_gets_its_share_while_it_has_the_addresses() {
    let pods = vec![group(3, spreading(pod("web", 500, 512)))];
    let plan = checked(&with_subnets(
        input(types(&["m5.large"]), pods),
        &[14, 4000, 4000],
    ));
    assert_eq!(zones(&plan, "web"), "abc");
}

#[test]
fn a_zone_that_can_get_no_node_is_given_up_with_the_workload_and_the_cause() {
    let plain = || {
        input(
            types(&["m5.large"]),
            vec![group(6, spreading(pod("web", 100, 128)))],
        )
    };
    let mut limited = plain();
    limited.pools[0].limits.set(NODES, 2);
    let blocked = Input {
        blocked: vec![Blocked {
            zone: Some(zone('c')),
            ..Blocked::default()
        }],
        ..plain()
    };
    for (input, why) in [
        (
            with_subnets(plain(), &[4000, 4000, 3]),
            "us-east-1c: its subnets have too few addresses",
        ),
        (limited, ": a pool's limits allow no node there"),
        (blocked, "us-east-1c: EC2 has no capacity there now"),
    ] {
        let plan = checked(&input);
        assert!(plan.fits && by_zone(&plan, "web").len() == 2, "{why}");
        let [warning] = &plan.warnings[..] else {
            panic!("{:?}", plan.warnings)
        };
        assert!(
            warning.starts_with("the spread of web over") && warning.ends_with(why),
            "{warning}"
        );
    }
}

#[test]
fn the_checker_rejects_a_spread_that_leaves_out_a_zone_for_no_reason() {
    let pods = vec![group(3, spreading(pod("web", 500, 512)))];
    let free = with_subnets(input(families(&["c6a"]), pods), &[4000; 3]);
    let mut confined = free.clone();
    confined.pools[0]
        .requirements
        .push(Requirement::one_of(keys::ZONE, [zone('a'), zone('b')]));
    let mut plan = checked(&confined);
    let problems = |plan: &Plan| {
        check(&free, plan)
            .iter()
            .map(|violation| (violation.to_string(), violation.groups.clone()))
            .collect::<Vec<_>>()
    };
    let expected = [("web: its spread has 2 pods in one zone and none in us-east-1c, where pool general can launch".to_owned(), vec![0])];
    assert_eq!(problems(&plan), expected);

    // The planner's word is not enough, while the subnet has room.
    plan.narrowed_spreads.push(NarrowedSpread {
        group: 0,
        topology_key: keys::ZONE.to_owned(),
        domain: zone('c'),
        cause: Cause::Addresses,
    });
    assert_eq!(problems(&plan), expected);
}
