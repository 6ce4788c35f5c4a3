//! Addresses bound the pods on a node, and the nodes in a subnet.

use davit_capacity::{
    AddressReservation, Addresses, Catalogue, Cause, Cni, Input, Pod, Spread, Subnet, VpcCni,
    free_prefixes, keys, usable,
};

use crate::support::{
    app, by_zone, checked, daemon_set, families, group, input, labels, node, pod, types, unplaced,
    with_subnets, zone,
};

fn tiny_pods(count: u32) -> Input {
    input(types(&["m5.large"]), vec![group(count, pod("web", 10, 16))])
}

fn cni(variables: &[(&str, &str)]) -> Cni {
    Cni::from_env(variables.iter().copied()).unwrap()
}

#[test]
fn address_use_matches_the_examples_in_the_cni_docs() {
    let catalogue = Catalogue::embedded();
    let rows: Vec<Vec<&str>> = include_str!("cni-vectors.csv")
        .lines()
        .skip(1)
        .map(|l| l.split(',').collect())
        .collect();
    assert_eq!(rows.len(), 32);
    for row in rows {
        let prefixes = row[0] == "prefix";
        let cni = cni(&[
            (
                "ENABLE_PREFIX_DELEGATION",
                if prefixes { "true" } else { "false" },
            ),
            (
                if prefixes {
                    "WARM_PREFIX_TARGET"
                } else {
                    "WARM_ENI_TARGET"
                },
                row[2],
            ),
            ("WARM_IP_TARGET", row[3]),
            ("MINIMUM_IP_TARGET", row[4]),
        ]);
        let [pods, interfaces, slots, total] =
            [5, 6, 7, 8].map(|at| row[at].parse::<u32>().unwrap());
        let taken = cni.addresses(catalogue.get(row[1]).unwrap(), pods, 250);
        let expected = (interfaces, total, if prefixes { slots } else { 0 });
        assert_eq!(
            (taken.interfaces, taken.total(), taken.prefixes()),
            expected,
            "{row:?}"
        );
    }
}

#[test]
fn a_node_goes_to_the_subnet_that_can_serve_it() {
    let plan = checked(&with_subnets(tiny_pods(10), &[12, 200]));
    let [node] = &plan.new_nodes[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (node.subnet.as_deref(), node.addresses, node.capped),
        (Some("subnet-b"), 30, false)
    );
}

#[test]
fn pods_tied_to_a_tight_subnet_get_a_capped_node_and_then_the_figures() {
    let pinned = Pod {
        node_selector: labels(&[(keys::ZONE, &zone('a'))]),
        ..pod("web", 10, 16)
    };
    let plan = checked(&with_subnets(
        input(types(&["m5.large"]), vec![group(10, pinned)]),
        &[12, 200],
    ));
    let [node] = &plan.new_nodes[..] else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (node.max_pods, node.pods["web"], node.reserved, node.capped),
        (9, 9, 10, true)
    );
    assert_eq!(
        (plan.unplaced[0].count, plan.unplaced[0].cause),
        (1, Cause::Addresses)
    );
    assert_eq!(
        plan.unplaced[0].reason,
        "subnet-a: a m5.large needs at least 10 addresses, 2 are left"
    );
}

#[test]
fn full_nodes_fill_two_subnets_and_the_next_is_refused_even_after_a_refresh() {
    let first = with_subnets(tiny_pods(7 * 27), &[90, 90]);
    let plan = checked(&first);
    assert_eq!(by_zone(&plan, "web"), [('a', 81), ('b', 81)].into());
    assert_eq!((plan.new_nodes.len(), unplaced(&plan)), (6, 27));

    // EC2 shows only the booting nodes' first addresses.
    let hold = |node: &davit_capacity::NewNode| AddressReservation {
        subnet: node.subnet.clone().unwrap(),
        reserved: Addresses {
            total: node.reserved,
            prefixes: 0,
        },
        observed: Addresses {
            total: 1,
            prefixes: 0,
        },
    };
    let mut second = with_subnets(tiny_pods(27), &[87, 87]);
    second.subnets = usable(
        &second.subnets,
        &plan.new_nodes.iter().map(hold).collect::<Vec<_>>(),
        0,
    );
    assert_eq!(unplaced(&checked(&second)), 27);
}

#[test]
fn a_fragmented_subnet_has_addresses_and_no_prefix() {
    let cidr = "10.0.0.0/24".parse().unwrap();
    assert_eq!(free_prefixes(cidr, []), 14);
    assert_eq!(
        free_prefixes(
            cidr,
            ["10.0.0.64/26", "10.0.0.70/32", "10.9.0.0/28"].map(|n| n.parse().unwrap())
        ),
        10
    );
    let one_in_each = (1..15).map(|block| format!("10.0.0.{}/32", block * 16 + 3).parse().unwrap());
    let mut input = with_subnets(tiny_pods(1), &[237]);
    input.cni = cni(&[("ENABLE_PREFIX_DELEGATION", "true")]);
    assert!(checked(&input).warnings[0].contains("prefixes are unknown"));
    input.subnets[0].free_prefixes = Some(free_prefixes(cidr, one_in_each));
    let reason = "subnet-a: a m5.large needs at least 1 of the free /28 prefixes, 0 are left among 237 free addresses";
    assert_eq!(checked(&input).unplaced[0].reason, reason);
}

#[test]
fn custom_networking_costs_an_interface_and_draws_on_the_pods_subnet() {
    let mut input = with_subnets(tiny_pods(25), &[8]);
    input
        .subnets
        .push(Subnet::new("subnet-pods", zone('a'), 1000));
    let pod_subnets = [(zone('a'), "subnet-pods".to_owned())].into();
    input.cni = Cni::Vpc(VpcCni {
        custom_networking: true,
        pod_subnets,
        ..VpcCni::default()
    });
    let plan = checked(&input);
    assert_eq!(
        plan.new_nodes
            .iter()
            .map(|node| node.max_pods)
            .collect::<Vec<_>>(),
        [18, 18]
    );
    assert_eq!(
        plan.subnets
            .iter()
            .map(|subnet| subnet.reserved)
            .collect::<Vec<_>>(),
        [2, 40]
    );
}

#[test]
fn with_ipv6_or_an_overlay_a_node_takes_one_address() {
    for cni in [cni(&[("ENABLE_IPv6", "true")]), Cni::Overlay] {
        let mut input = Input {
            cni,
            ..with_subnets(tiny_pods(200), &[2])
        };
        input.pools[0].kubelet.max_pods = Some(110);
        let plan = checked(&input);
        assert_eq!((plan.fits, plan.subnets[0].reserved), (true, 2));
    }
}

#[test]
fn max_pods_never_lets_in_a_pod_that_would_get_no_address() {
    let mut input = tiny_pods(27);
    input.pools[0].kubelet.max_pods = Some(110);
    assert_eq!(checked(&input).new_nodes[0].max_pods, 27);
    input.daemon_sets.push(daemon_set(Pod {
        host_network: true,
        ..pod("proxy", 0, 0)
    }));
    input.pods.push(group(
        3,
        Pod {
            host_network: true,
            ..pod("edge", 10, 16)
        },
    ));
    let plan = checked(&input);
    assert_eq!((plan.new_nodes.len(), plan.new_nodes[0].max_pods), (1, 31));
}

#[test]
fn a_minimum_with_no_warm_target_bounds_the_pods_and_is_warned_of() {
    let plan = checked(&Input {
        cni: cni(&[("MINIMUM_IP_TARGET", "10")]),
        ..tiny_pods(25)
    });
    assert_eq!(plan.new_nodes.len(), 3);
    assert!(plan.warnings[0].contains("MINIMUM_IP_TARGET=10"));
}

#[test]
fn a_bad_cni_variable_is_named() {
    let error = Cni::from_env([("WARM_IP_TARGET", "two")]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "WARM_IP_TARGET is \"two\", which is not a whole number"
    );
}

#[test]
fn a_large_node_is_capped_in_a_roomy_subnet_rather_than_put_in_a_tight_one() {
    let pods = vec![
        group(3, pod("web", 15_000, 1024)),
        group(20, pod("api", 10, 16)),
    ];
    let plan = checked(&with_subnets(
        input(families(&["c6a", "t3"]), pods),
        &[12, 200, 251],
    ));
    assert!(plan.fits);
    assert_eq!(plan.subnets[0].reserved, 0);
}

#[test]
fn a_pool_that_cannot_be_capped_needs_the_full_reservation() {
    let mut input = with_subnets(tiny_pods(1), &[29]);
    assert!(checked(&input).fits);
    input.pools[0].fixed_max_pods = true;
    assert_eq!(
        checked(&input).unplaced[0].reason,
        "subnet-a: a m5.large needs at least 30 addresses, 29 are left"
    );
}

#[test]
fn a_spread_leaves_a_nearly_full_zone_without_nodes_and_says_so() {
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 250, 256)
    };
    for tight in [12, 40] {
        let plan = checked(&with_subnets(
            input(types(&["m5.large"]), vec![group(100, spread.clone())]),
            &[tight, 251, 251],
        ));
        assert_eq!(
            by_zone(&plan, "web").keys().collect::<String>(),
            "bc",
            "{tight}"
        );
        assert!(
            plan.warnings
                .iter()
                .any(|warning| warning == "the spread of web over topology.kubernetes.io/zone does without us-east-1a: its subnets have too few addresses")
        );
    }
}

#[test]
fn a_full_zone_with_a_node_holds_the_whole_spread_back() {
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 100, 64)
    };
    let mut input = with_subnets(
        input(types(&["m5.large"]), vec![group(60, spread)]),
        &[12, 251, 251],
    );
    input.nodes.push(node("old", 'a', 0));
    let plan = checked(&input);
    assert_eq!(
        by_zone(&plan, "web"),
        [('a', 9), ('b', 10), ('c', 10)].into()
    );
    assert!(
        plan.unplaced[0].reason.starts_with("subnet-a: "),
        "{:?}",
        plan.unplaced
    );
}

#[test]
fn more_expensive_nodes_are_bought_when_the_cheapest_would_run_out_of_addresses() {
    let mut input = input(
        types(&["c6a.large", "m6a.4xlarge"]),
        vec![group(24, pod("web", 1900, 512))],
    );
    assert_eq!(checked(&input).new_nodes.len(), 24);
    input = with_subnets(input, &[100]);
    assert!(checked(&input).fits);
}

#[test]
fn pods_on_a_node_without_a_reservation_draw_on_its_subnet() {
    let mut input = with_subnets(
        Input {
            pools: Vec::new(),
            ..tiny_pods(20)
        },
        &[10],
    );
    input.nodes.push(node("old", 'a', 2));
    input.nodes[0]
        .labels
        .extend(labels(&[(keys::INSTANCE_TYPE, "m5.large")]));
    input.nodes[0].unreserved_subnet = Some("subnet-a".to_owned());
    let plan = checked(&input);
    assert_eq!(
        (plan.existing_nodes[0].pods["web"], plan.subnets[0].needed),
        (9, 10)
    );
    assert!(plan.unplaced[0].reason.contains("out of addresses"));
}
