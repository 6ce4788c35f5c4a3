//! Weights, limits, capacity types, `minValues`, fixed pools and node sizes.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_capacity::{
    Blocked, CPU, CapacityType, Catalogue, Cause, Cni, MEMORY, NODES, PODS, Pod, Pool, Requirement,
    Resources, Spread, Threshold, Usd, keys,
};

use crate::support::{
    MIB, app, checked, families, group, input, instance_types, labels, node, pod, types, unplaced,
    with_subnets, zone,
};

#[test]
fn allocatable_follows_the_eks_defaults() {
    let catalogue = Catalogue::embedded();
    let rows = [
        ("t3.small", [1894, 1930, 1418, 11]),
        ("c5.large", [3788, 1930, 3114, 29]),
        ("m6g.large", [7518, 1930, 6844, 29]),
        ("m5.xlarge", [15_155, 3920, 14_162, 58]),
        ("c6a.2xlarge", [15_155, 7910, 14_162, 58]),
        ("c6a.8xlarge", [60_620, 31_850, 57_691, 234]),
    ];
    for (name, expected) in rows {
        let size = Pool::default().node_size(catalogue.get(name).unwrap(), &Cni::default());
        let room = size.allocatable;
        assert_eq!(
            [
                size.capacity.get(MEMORY) / MIB,
                room.get(CPU),
                room.get(MEMORY) / MIB,
                room.get(PODS)
            ],
            expected,
            "{name}"
        );
    }
}

#[test]
fn kubelet_settings_change_what_is_allocatable() {
    let mut pool = Pool::default();
    pool.kubelet.max_pods = Some(20);
    pool.kubelet.pods_per_core = Some(5);
    pool.kubelet.kube_reserved.set(CPU, 200);
    pool.kubelet.system_reserved.set(CPU, 100);
    pool.kubelet.eviction_memory = Some(Threshold::parse("500Mi").unwrap());
    let room = |pool: &Pool| {
        let room = pool
            .node_size(
                Catalogue::embedded().get("m5.large").unwrap(),
                &Cni::default(),
            )
            .allocatable;
        [room.get(CPU), room.get(MEMORY) / MIB, room.get(PODS)]
    };
    assert_eq!(room(&pool), [1700, 7577 - 574 - 500, 10]);
    assert_eq!(
        room(&Pool {
            bottlerocket: true,
            ..pool
        }),
        [1700, 7577 - 475 - 500, 20]
    );
}

#[test]
fn the_heavier_pool_is_used_up_before_a_cheaper_one() {
    let mut input = input(types(&["c6a.large"]), vec![group(5, pod("web", 1500, 64))]);
    let limits = Resources::default().with(CPU, 8000);
    let in_use = Resources::default().with(CPU, 2000);
    input.pools.push(Pool {
        name: "first".to_owned(),
        weight: 10,
        limits,
        in_use,
        ..types(&["r6a.large"])
    });
    assert_eq!(
        instance_types(&checked(&input)),
        [
            "c6a.large",
            "c6a.large",
            "r6a.large",
            "r6a.large",
            "r6a.large"
        ]
    );
}

#[test]
fn a_limit_is_explained_with_its_figures() {
    let mut input = input(
        types(&["c6a.xlarge"]),
        vec![group(10, pod("web", 1000, 64))],
    );
    input.pools[0].limits.set(CPU, 10_000);
    let refused = &checked(&input).unplaced[0];
    assert_eq!(
        (refused.count, refused.cause, refused.fix.as_str()),
        (4, Cause::Limit, "raise limits.cpu of pool general")
    );
    assert_eq!(
        refused.reason,
        "pool general has 2 left of its cpu limit of 10, and a c6a.xlarge counts 4"
    );
}

#[test]
fn a_limit_on_nodes_is_met_with_larger_ones() {
    let mut input = input(families(&["c6a"]), vec![group(17, pod("web", 1000, 1024))]);
    input.pools[0].limits.set(NODES, 1);
    assert_eq!(instance_types(&checked(&input)), ["c6a.8xlarge"]);
}

#[test]
fn under_a_limit_higher_priority_goes_first() {
    let mut input = input(
        families(&["c6a"]),
        vec![
            group(30, pod("web", 500, 64)),
            group(
                2,
                Pod {
                    priority: 1000,
                    ..pod("db", 3500, 64)
                },
            ),
        ],
    );
    input.pools[0].limits.set(CPU, 8000);
    assert_eq!(
        checked(&input)
            .unplaced
            .iter()
            .map(|u| u.workload.as_str())
            .collect::<Vec<_>>(),
        ["web"]
    );
}

#[test]
fn a_spread_under_a_limit_uses_most_of_it() {
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 500, 64)
    };
    let mut input = input(families(&["c6a"]), vec![group(1000, spread)]);
    input.pools[0].limits.set(CPU, 100_000);
    let placed = 1000 - unplaced(&checked(&input));
    assert!(placed >= 160, "{placed} of about 190");
}

#[test]
fn spot_is_preferred_and_on_demand_steps_in_when_it_is_blocked() {
    let mut input = input(types(&["m5.large"]), vec![group(1, pod("web", 100, 64))]);
    input.pools[0].requirements.push(Requirement::one_of(
        keys::CAPACITY_TYPE,
        ["on-demand", "spot"],
    ));
    let plan = checked(&input);
    assert_eq!(
        (plan.new_nodes[0].capacity_type, plan.hourly_cost),
        (CapacityType::Spot, Usd(96_000))
    );
    assert!(plan.warnings[0].starts_with("spot prices are unknown"));

    let mut live = input.catalogue.get("m5.large").unwrap().clone();
    live.spot = [(zone('a'), Usd(50_000)), (zone('b'), Usd(30_000))].into();
    input.catalogue = Arc::new(Catalogue::new(vec![live], "EC2"));
    assert_eq!(checked(&input).new_nodes[0].zone, zone('b'));
    input.blocked.push(Blocked {
        capacity_type: Some(CapacityType::Spot),
        ..Blocked::default()
    });
    assert_eq!(
        checked(&input).new_nodes[0].capacity_type,
        CapacityType::OnDemand
    );
    input.blocked.push(Blocked::default());
    assert_eq!(checked(&input).unplaced[0].cause, Cause::Unavailable);
}

#[test]
fn an_unknown_price_is_never_taken_for_zero() {
    let mut input = input(Pool::new("any"), vec![group(1, pod("web", 100, 64))]);
    let mut known: Vec<_> = ["m5.large", "m5.4xlarge"]
        .map(|name| input.catalogue.get(name).unwrap().clone())
        .into();
    known[0].on_demand = None;
    input.catalogue = Arc::new(Catalogue::new(known, "a test"));
    assert_eq!(instance_types(&checked(&input)), ["m5.4xlarge"]);
    input.pools[0] = types(&["m5.large"]);
    let plan = checked(&input);
    assert_eq!(
        (plan.new_nodes[0].hourly_cost, plan.unpriced_nodes),
        (None, 1)
    );
    assert_eq!(
        plan.warnings,
        ["the price of m5.large is unknown, and missing from the cost"]
    );
}

#[test]
fn accelerators_are_bought_only_for_pods_that_need_them_and_then_shared() {
    let mut trainer = pod("trainer", 1000, 1024);
    trainer.requests.set("nvidia.com/gpu", 1);
    let mut input = input(
        families(&["g5", "x1e"]),
        vec![group(2, pod("web", 500, 512))],
    );
    assert!(instance_types(&checked(&input))[0].starts_with("x1e."));
    input.pods.push(group(1, trainer));
    assert_eq!(instance_types(&checked(&input)), ["g5.xlarge"]);
}

#[test]
fn min_values_keeps_nodes_small_enough_for_that_many_families() {
    let mut input = input(
        families(&["c6a", "c5", "t3"]),
        vec![group(60, pod("web", 1000, 512))],
    );
    input.pools[0]
        .min_values
        .insert(keys::INSTANCE_FAMILY.to_owned(), 3);
    let plan = checked(&input);
    assert!(plan.fits && plan.warnings.is_empty(), "{:?}", plan.warnings);
    for node in &plan.new_nodes {
        let names = node
            .alternatives
            .iter()
            .map(|other| &other.instance_type)
            .chain([&node.instance_type]);
        assert_eq!(
            names
                .filter_map(|name| name.split('.').next())
                .collect::<BTreeSet<_>>()
                .len(),
            3
        );
    }
    input.pods[0] = group(1, pod("web", 12_000, 512));
    assert!(checked(&input).unplaced[0].reason.contains("minValues"));
}

#[test]
fn a_pool_that_can_launch_nothing_says_why() {
    let plan = checked(&input(
        families(&["z9"]),
        vec![group(1, pod("web", 100, 64))],
    ));
    assert!(
        plan.unplaced[0]
            .reason
            .contains("no known instance type meets karpenter.k8s.aws/instance-family=z9")
    );
}

#[test]
fn a_fixed_pool_is_filled_up_across_zones_and_never_grows() {
    let fixed = Pool {
        replicas: Some(5),
        in_use: Resources::default().with(NODES, 2),
        ..types(&["m5.large", "m5.xlarge"])
    };
    let mut input = input(fixed, vec![group(4, pod("web", 1500, 64))]);
    input.nodes = vec![node("one", 'a', 0), node("two", 'a', 0)];
    input
        .nodes
        .iter_mut()
        .for_each(|node| node.labels.extend(labels(&[(keys::NODE_POOL, "general")])));
    let plan = checked(&input);
    assert!(
        instance_types(&plan) == ["m5.large"; 3]
            && plan.new_nodes.iter().all(|node| node.zone != zone('a'))
    );
    assert_eq!(
        plan.unplaced[0].reason,
        "pool general is fixed at 5 nodes, with no room left for it"
    );
}

#[test]
fn a_fixed_pool_follows_the_addresses() {
    let plan = checked(&with_subnets(
        input(
            Pool {
                replicas: Some(5),
                ..types(&["m5.large"])
            },
            Vec::new(),
        ),
        &[12, 95],
    ));
    let nodes: Vec<_> = plan
        .new_nodes
        .iter()
        .map(|node| (node.zone.clone(), node.max_pods))
        .collect();
    assert_eq!(
        nodes,
        [
            (zone('b'), 27),
            (zone('b'), 27),
            (zone('b'), 27),
            (zone('a'), 9)
        ]
    );
    assert_eq!(
        (plan.unplaced[0].workload.as_str(), plan.unplaced[0].cause),
        ("NodePool/general", Cause::Addresses)
    );
}

#[test]
fn an_anonymous_pool_is_known_by_its_labels_and_sets_no_pool_label() {
    let pool = Pool {
        anonymous: true,
        labels: labels(&[("machines", "workers")]),
        replicas: Some(3),
        in_use: Resources::default().with(NODES, 1),
        ..types(&["m5.large"])
    };
    let mut own = node("own", 'a', 2);
    own.labels.extend(pool.labels.clone());
    let mut input = input(pool, Vec::new());
    input.nodes = vec![own, node("other", 'b', 2)];
    let plan = checked(&input);
    let zones: Vec<_> = plan.new_nodes.iter().map(|node| &node.zone).collect();
    assert_eq!(zones, ["us-east-1b", "us-east-1c"]);
    assert_eq!(plan.new_nodes[0].labels.get(keys::NODE_POOL), None);
}
