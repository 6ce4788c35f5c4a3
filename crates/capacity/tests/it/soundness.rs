//! The checker accepts every plan and rejects broken ones, and plans are stable.

use davit_capacity::{Input, Plan, Pod, Share, Spread, Usd, check, keys, plan};

use crate::support::generator::Generator;
use crate::support::{
    app, booting, checked, families, group, input, labels, pod, soak, term, types, with_subnets,
    zone,
};

#[test]
fn the_checker_accepts_the_plan_for_any_input() {
    let (mut fitting, mut nodes) = (0, 0);
    let seeds = soak(200, 1000);
    for seed in 0..seeds as u64 {
        let input = Generator::new(seed).anything();
        let plan = plan(&input).unwrap();
        assert_eq!(check(&input, &plan), [], "seed {seed}");
        fitting += usize::from(plan.fits);
        nodes += plan.new_nodes.len();
    }
    assert!(
        fitting > seeds / 5 && nodes > seeds * 5 / 2,
        "{fitting} plans fit, on {nodes} nodes"
    );
}

#[test]
fn the_checker_accepts_the_plan_for_any_input_with_volumes_devices_and_many_pools() {
    let (seeds, mut fitting) = (soak(60, 1000), 0);
    for seed in 0..seeds {
        let input = Generator::new(seed).anything_larger();
        let plan = plan(&input).unwrap();
        assert_eq!(check(&input, &plan), [], "seed {seed}");
        fitting += u64::from(plan.fits);
    }
    assert!(fitting > seeds / 10, "{fitting} plans fit");
}

#[test]
fn the_same_input_gives_the_same_plan() {
    for seed in 0..soak(10, 40) {
        assert_eq!(
            plan(&Generator::new(seed).anything()),
            plan(&Generator::new(seed).anything()),
            "seed {seed}"
        );
    }
}

#[test]
fn planning_again_while_the_nodes_boot_adds_next_to_nothing() {
    let (mut first, mut again, mut grown) = (0.0, 0.0, 0);
    for seed in 0..30 {
        let mut generator = Generator::new(seed);
        let groups = (0..generator.between(2, 12)).map(|i| {
            group(
                generator.between(1, 20),
                generator.constrained_pod(&format!("app-{i}")),
            )
        });
        let mut input = input(families(&["c6a", "m6a", "r6a"]), groups.collect());
        input.options.allowance = true;
        let plan = checked(&input);

        input.nodes = booting(&plan);
        let second = checked(&input);
        (first, again) = (
            first + plan.hourly_cost.dollars(),
            again + second.hourly_cost.dollars(),
        );
        grown += usize::from(!second.new_nodes.is_empty());
    }
    assert!(
        again <= 0.02 * first,
        "{grown} plans grew, by {again} on top of {first}"
    );
}

/// The problems that the checker finds once `spoil` has changed the input or its plan.
fn problems(mut input: Input, spoil: impl FnOnce(&mut Input, &mut Plan)) -> String {
    let mut plan = checked(&input);
    spoil(&mut input, &mut plan);
    check(&input, &plan)
        .iter()
        .map(|violation| format!("{violation}\n"))
        .collect()
}

/// Two nodes in one zone, with three pods each.
fn sound() -> Input {
    with_subnets(
        input(types(&["m5.large"]), vec![group(6, pod("web", 600, 64))]),
        &[100],
    )
}

#[test]
fn the_checker_finds_each_kind_of_fault() {
    let with_pod = |change: fn(&mut Pod)| {
        problems(sound(), |input, _| {
            change(std::sync::Arc::make_mut(&mut input.pods[0].pod));
        })
    };
    let found = [
        (
            with_pod(|pod| pod.requests.set("cpu", 700)),
            "overdraws cpu",
        ),
        (
            with_pod(|pod| pod.volumes = [(davit_capacity::EBS_DRIVER.to_owned(), 9)].into()),
            "overdraws ebs.csi.aws.com",
        ),
        (
            with_pod(|pod| pod.requests.set("nvidia.com/gpu", 1)),
            "overdraws nvidia.com/gpu",
        ),
        (
            with_pod(|pod| pod.node_selector = labels(&[(keys::ZONE, &zone('b'))])),
            "labels or taints",
        ),
        (
            with_pod(|pod| pod.volume_affinity.push(vec![app("none")])),
            "labels or taints",
        ),
        (
            with_pod(|pod| pod.host_ports.push(davit_capacity::HostPort::tcp(80))),
            "clashes",
        ),
        (
            with_pod(|pod| pod.anti_affinity.push(term("web", keys::HOSTNAME))),
            "clashes",
        ),
        (
            with_pod(|pod| pod.anti_affinity.push(term("web", keys::ZONE))),
            "shares us-east-1a",
        ),
        (
            with_pod(|pod| pod.affinity.push(term("db", keys::ZONE))),
            "is not near the pods",
        ),
        (
            with_pod(|pod| pod.affinity.push(term("web", keys::HOSTNAME))),
            "is not near the pods",
        ),
        (
            with_pod(|pod| {
                pod.spread.push(Spread {
                    min_domains: 2,
                    ..Spread::new(keys::ZONE, app("web"))
                })
            }),
            "breaks its spread",
        ),
        (
            problems(sound(), |input, _| input.subnets[0].free = 59),
            "overdraw it",
        ),
        (
            problems(sound(), |input, _| input.pools[0].limits.set("cpu", 3000)),
            "limit on cpu",
        ),
        (
            problems(sound(), |input, _| input.pools[0] = types(&["c5.large"])),
            "misses a requirement",
        ),
        (
            problems(sound(), |input, _| {
                input.blocked.push(davit_capacity::Blocked::default())
            }),
            "cannot be launched",
        ),
        (
            problems(sound(), |_, plan| plan.new_nodes[0].reserved -= 1),
            "outgrows its reservation",
        ),
        (
            problems(sound(), |_, plan| plan.new_nodes[0].max_pods = 2),
            "cannot hold its pods",
        ),
        (
            problems(sound(), |_, plan| {
                plan.new_nodes[0].shares = vec![Share { group: 0, count: 2 }]
            }),
            "accounts for 5",
        ),
        (
            problems(sound(), |_, plan| plan.hourly_cost = Usd(1)),
            "not the sums",
        ),
    ];
    for (problems, expected) in found {
        assert!(
            problems.contains(expected),
            "{expected:?} is not among:\n{problems}"
        );
    }
}
