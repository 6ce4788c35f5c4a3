//! Each of kube-scheduler's constraints: what must fit does, and what cannot is explained.

use davit_capacity::{
    Cause, Effect, HostPort, Input, Plan, Pod, PodTerm, Pool, Requirement, Selector, Spread, Taint,
    Toleration, Weighted, keys,
};

use crate::support::{
    app, by_zone, checked, daemon_set, families, group, input, labels, node, pod, term, types,
    unplaced, zone,
};

fn general(pods: Vec<davit_capacity::PodGroup>) -> Input {
    input(families(&["c6a", "m6a", "m6g"]), pods)
}

fn web() -> Pod {
    pod("web", 250, 256)
}

fn over(key: &str) -> Spread {
    Spread::new(key, app("web"))
}

fn in_zone(letter: char) -> Selector {
    Selector(vec![Requirement::one_of(keys::ZONE, [zone(letter)])])
}

fn taint(effect: Effect) -> Taint {
    Taint {
        key: "dedicated".to_owned(),
        value: "db".to_owned(),
        effect,
    }
}

fn obstacle(plan: &Plan) -> (u32, Cause, &str) {
    (
        plan.unplaced[0].count,
        plan.unplaced[0].cause,
        &plan.unplaced[0].reason,
    )
}

#[test]
fn existing_nodes_are_filled_before_any_is_launched() {
    let mut input = general(vec![group(10, pod("web", 1000, 256))]);
    input.nodes = vec![
        node("busy", 'a', 4),
        node("cordoned", 'a', 16),
        node("idle", 'b', 4),
    ];
    input.nodes[0].pods.push(group(1, pod("db", 2500, 256)));
    input.nodes[1].unschedulable = true;
    let plan = checked(&input);
    let placed: Vec<_> = plan
        .existing_nodes
        .iter()
        .map(|p| (p.node.as_str(), p.pods["web"]))
        .collect();
    assert_eq!((placed, plan.fits), (vec![("busy", 1), ("idle", 4)], true));
}

#[test]
fn pods_are_rearranged_before_a_node_is_launched_for_the_last() {
    // First fit puts 5 and 4 together, and the rest no longer fit.
    let sizes = [5000, 4000, 3000, 3000, 3000, 2000];
    let mut input = general(
        sizes
            .iter()
            .enumerate()
            .map(|(i, cpu)| group(1, pod(&format!("app-{i}"), *cpu, 64)))
            .collect(),
    );
    input.nodes = vec![node("one", 'a', 10), node("two", 'a', 10)];
    let plan = checked(&input);
    assert!(plan.fits && plan.new_nodes.is_empty());
}

#[test]
fn a_new_daemon_set_takes_room_on_existing_nodes_or_is_reported() {
    let mut input = general(vec![group(4, pod("web", 1000, 64))]);
    input.nodes = vec![
        node("roomy", 'a', 4),
        node("full", 'a', 0),
        node("served", 'a', 1),
    ];
    input.nodes[2].pods.push(group(1, pod("agent", 500, 64)));
    input.daemon_sets.push(daemon_set(pod("agent", 500, 64)));
    let plan = checked(&input);
    assert_eq!(plan.existing_nodes[0].pods["web"], 3);
    assert_eq!(
        obstacle(&plan),
        (
            1,
            Cause::Resources,
            "its pod finds no room, or its host port taken, on full"
        )
    );
}

#[test]
fn selectors_and_volumes_choose_the_node_in_old_spellings_too() {
    let volume = Selector(vec![Requirement::one_of(
        "topology.ebs.csi.aws.com/zone",
        [zone('c')],
    )]);
    let arm = Pod {
        node_selector: labels(&[("beta.kubernetes.io/arch", "arm64")]),
        volume_affinity: vec![vec![volume]],
        ..web()
    };
    let plan = checked(&general(vec![group(1, arm)]));
    assert_eq!(
        (
            plan.new_nodes[0].labels[keys::ARCH].as_str(),
            by_zone(&plan, "web")
        ),
        ("arm64", [('c', 1)].into())
    );
}

#[test]
fn a_selector_that_no_pool_meets_is_named_with_what_there_is() {
    let plan = checked(&general(vec![group(
        2,
        Pod {
            node_selector: labels(&[(keys::ARCH, "s390x")]),
            ..web()
        },
    )]));
    let reason = "it asks for kubernetes.io/arch=s390x, and pool general has amd64, arm64";
    assert_eq!(obstacle(&plan), (2, Cause::NodeSelector, reason));
}

#[test]
fn a_pool_gives_its_own_labels_the_values_that_pods_ask_for() {
    let team = |name| {
        group(
            1,
            Pod {
                node_selector: labels(&[("team", name)]),
                ..pod(name, 100, 64)
            },
        )
    };
    let mut input = general(vec![team("red"), team("blue")]);
    input.pools[0]
        .requirements
        .push(Requirement::new("team", "Exists", [""; 0]).unwrap());
    let plan = checked(&input);
    assert!(plan.fits && plan.new_nodes.len() == 2);
}

#[test]
fn taints_keep_off_the_pods_that_do_not_tolerate_them() {
    let tolerant = Pod {
        tolerations: vec![Toleration {
            key: Some("dedicated".to_owned()),
            ..Toleration::default()
        }],
        ..pod("db", 100, 64)
    };
    let mut input = general(vec![group(1, tolerant), group(1, web())]);
    input.pools[0].taints.push(taint(Effect::NoSchedule));
    assert_eq!(
        obstacle(&checked(&input)),
        (
            1,
            Cause::Taint,
            "it does not tolerate the taint dedicated=db:NoSchedule of pool general"
        )
    );
}

#[test]
fn a_soft_taint_is_avoided_only_while_there_is_a_choice() {
    let mut input = general(vec![group(1, web())]);
    input.pools[0].taints.push(taint(Effect::PreferNoSchedule));
    assert!(checked(&input).fits);
    input.pools.push(Pool {
        name: "expensive".to_owned(),
        ..families(&["r6a"])
    });
    assert_eq!(checked(&input).new_nodes[0].pool, "expensive");
}

#[test]
fn a_pod_too_large_is_told_the_largest_there_is() {
    let mut input = input(
        types(&["c6a.large", "c6a.xlarge"]),
        vec![group(1, pod("web", 4000, 64))],
    );
    input.daemon_sets.push(daemon_set(pod("agent", 200, 64)));
    let reason = "a pod needs 4 cpu; the most in pool general is 3720m after 200m for DaemonSets, on a c6a.xlarge";
    assert_eq!(obstacle(&checked(&input)), (1, Cause::Resources, reason));
}

#[test]
fn storage_requests_count_against_the_disk() {
    let mut hungry = web();
    hungry.requests.set("ephemeral-storage", 10 << 30);
    let mut input = general(vec![group(3, hungry)]);
    assert_eq!(checked(&input).new_nodes.len(), 3);
    input.pools[0].disk = Some(100 << 30);
    assert_eq!(checked(&input).new_nodes.len(), 1);
}

#[test]
fn a_spread_over_zones_is_even_and_counts_running_pods() {
    let mut input = general(vec![group(
        7,
        Pod {
            spread: vec![over(keys::ZONE)],
            ..web()
        },
    )]);
    input.nodes.push(node("old", 'a', 0));
    input.nodes[0].pods.push(group(2, web()));
    assert_eq!(
        by_zone(&checked(&input), "web"),
        [('a', 1), ('b', 3), ('c', 3)].into()
    );
}

#[test]
fn a_spread_counts_only_the_zones_that_its_node_affinity_allows_unless_told_otherwise() {
    let two_zones = Pod {
        node_affinity: vec![in_zone('a'), in_zone('b')],
        spread: vec![over(keys::ZONE)],
        ..web()
    };
    let mut input = general(vec![group(6, two_zones.clone())]);
    input.nodes.push(node("old", 'c', 4));
    assert_eq!(
        by_zone(&checked(&input), "web"),
        [('a', 3), ('b', 3)].into()
    );
    input.pods[0] = group(
        6,
        Pod {
            spread: vec![Spread {
                honor_node_affinity: false,
                ..over(keys::ZONE)
            }],
            ..two_zones
        },
    );
    assert_eq!(unplaced(&checked(&input)), 4);
}

#[test]
fn a_spread_counts_tainted_nodes_unless_told_otherwise() {
    let mut input = general(vec![group(
        6,
        Pod {
            spread: vec![over(keys::ZONE)],
            ..web()
        },
    )]);
    input.pools[0].requirements.extend(in_zone('a').0);
    input.nodes.push(node("old", 'c', 4));
    input.nodes[0].taints.push(taint(Effect::NoSchedule));
    assert_eq!(unplaced(&checked(&input)), 5);
    input.pods[0] = group(
        6,
        Pod {
            spread: vec![Spread {
                honor_taints: true,
                ..over(keys::ZONE)
            }],
            ..web()
        },
    );
    assert!(checked(&input).fits);
}

#[test]
fn too_few_domains_hold_each_to_the_skew() {
    let plan = checked(&general(vec![group(
        9,
        Pod {
            spread: vec![Spread {
                min_domains: 4,
                max_skew: 2,
                ..over(keys::ZONE)
            }],
            ..web()
        },
    )]));
    let reason = "a topology spread asks for 4 values of topology.kubernetes.io/zone, and nodes can be had in 3";
    assert_eq!(obstacle(&plan), (3, Cause::Topology, reason));
}

#[test]
fn a_spread_over_nodes_piles_up_evenly_on_those_that_exist() {
    let mut input = general(vec![group(
        9,
        Pod {
            spread: vec![over(keys::HOSTNAME)],
            ..web()
        },
    )]);
    assert_eq!(checked(&input).new_nodes.len(), 9);
    input.nodes = ["one", "two", "three"]
        .map(|name| node(name, 'a', 4))
        .into();
    let plan = checked(&input);
    assert!(
        plan.new_nodes.is_empty() && plan.existing_nodes.iter().all(|node| node.pods["web"] == 3)
    );
}

#[test]
fn a_new_node_in_a_new_zone_draws_the_spread_there() {
    let pinned = Pod {
        node_affinity: vec![in_zone('c')],
        ..pod("db", 100, 64)
    };
    let mut input = general(vec![
        group(
            6,
            Pod {
                spread: vec![over(keys::ZONE)],
                ..web()
            },
        ),
        group(1, pinned),
    ]);
    input.nodes = vec![node("one", 'a', 4), node("two", 'b', 4)];
    let plan = checked(&input);
    assert_eq!(
        (plan.fits, by_zone(&plan, "web")),
        (true, [('c', 2)].into())
    );
}

#[test]
fn anti_affinity_binds_both_sides_and_heeds_namespaces() {
    let mut input = general(vec![group(1, web())]);
    input.nodes.push(node("old", 'a', 4));
    let mut running = |namespace: &str, term: PodTerm| {
        input.nodes[0].pods = vec![group(
            1,
            Pod {
                namespace: namespace.to_owned(),
                anti_affinity: vec![term],
                ..pod("db", 100, 64)
            },
        )];
        checked(&input)
            .new_nodes
            .iter()
            .map(|node| node.zone.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(running("shop", term("web", keys::ZONE)), [zone('b')]);
    assert!(running("tools", term("web", keys::ZONE)).is_empty());
    assert_eq!(
        running(
            "tools",
            PodTerm {
                namespace_selector: Some(Selector::default()),
                ..term("web", keys::ZONE)
            }
        ),
        [zone('b')]
    );
}

#[test]
fn anti_affinity_over_zones_stops_at_the_number_of_zones() {
    let plan = checked(&general(vec![group(
        5,
        Pod {
            anti_affinity: vec![term("web", keys::ZONE)],
            ..web()
        },
    )]));
    assert_eq!(
        (plan.new_nodes.len(), obstacle(&plan).0, obstacle(&plan).1),
        (3, 2, Cause::Topology)
    );
}

#[test]
fn affinity_brings_pods_to_the_nodes_of_the_pods_that_they_select() {
    let cache = Pod {
        anti_affinity: vec![term("cache", keys::HOSTNAME)],
        ..pod("cache", 1500, 512)
    };
    let near = Pod {
        affinity: vec![term("cache", keys::HOSTNAME)],
        anti_affinity: vec![term("web", keys::HOSTNAME)],
        ..pod("web", 1500, 512)
    };
    let plan = checked(&general(vec![group(3, near), group(3, cache)]));
    assert!(plan.fits && plan.new_nodes.iter().all(|node| node.pods.len() == 2));
}

#[test]
fn pods_drawn_to_each_other_share_one_node() {
    let plan = checked(&general(vec![group(
        17,
        Pod {
            affinity: vec![term("web", keys::HOSTNAME)],
            ..pod("web", 1000, 64)
        },
    )]));
    assert_eq!((plan.fits, plan.new_nodes.len()), (true, 1));
}

#[test]
fn affinity_is_met_by_a_daemon_set_or_explained() {
    let mut input = general(vec![group(
        2,
        Pod {
            affinity: vec![term("agent", keys::HOSTNAME)],
            ..web()
        },
    )]);
    assert_eq!(
        obstacle(&checked(&input)),
        (
            2,
            Cause::Topology,
            "no pod matches its required pod affinity"
        )
    );
    input.daemon_sets.push(daemon_set(pod("agent", 50, 64)));
    assert!(checked(&input).fits);
}

#[test]
fn host_ports_clash_unless_protocol_or_address_differ() {
    let bound = |name, port: HostPort| {
        group(
            1,
            Pod {
                host_ports: vec![port],
                ..pod(name, 100, 64)
            },
        )
    };
    let at = |ip: &str| HostPort {
        ip: ip.parse().ok(),
        ..HostPort::tcp(53)
    };
    let udp = HostPort {
        protocol: "UDP".to_owned(),
        ..HostPort::tcp(53)
    };
    let mut input = general(vec![
        bound("one", at("10.0.0.1")),
        bound("two", at("10.0.0.2")),
        bound("udp", udp),
    ]);
    assert_eq!(checked(&input).new_nodes.len(), 1);
    input.pods.push(bound("all", HostPort::tcp(53)));
    assert_eq!(checked(&input).new_nodes.len(), 2);
    input.daemon_sets.push(daemon_set(Pod {
        host_ports: vec![at("10.0.0.9")],
        ..pod("dns", 10, 16)
    }));
    assert_eq!(
        obstacle(&checked(&input)),
        (
            1,
            Cause::HostPort,
            "a DaemonSet takes host port 53 on every node of pool general"
        )
    );
}

#[test]
fn preferences_are_kept_as_far_as_they_can_be() {
    let apart = |weight, key| Weighted {
        weight,
        term: term("web", key),
    };
    let preferred_nodes = vec![
        Weighted {
            weight: 100,
            term: app("nowhere"),
        },
        Weighted {
            weight: 5,
            term: in_zone('b'),
        },
    ];
    let picky = Pod {
        preferred_nodes,
        preferred_anti_affinity: vec![apart(10, keys::ZONE), apart(1, keys::HOSTNAME)],
        ..web()
    };
    let plan = checked(&general(vec![group(5, picky)]));
    assert_eq!(
        (plan.new_nodes.len(), by_zone(&plan, "web")),
        (5, [('a', 1), ('b', 3), ('c', 1)].into())
    );
}

#[test]
fn preferences_give_way_to_existing_room_and_to_limits() {
    let apart = Pod {
        preferred_anti_affinity: vec![Weighted {
            weight: 100,
            term: term("web", keys::HOSTNAME),
        }],
        ..web()
    };
    let mut input = general(vec![group(12, apart)]);
    input.pools[0].limits.set("cpu", 4000);
    assert!(checked(&input).fits);
    input.nodes.push(node("old", 'a', 4));
    assert!(checked(&input).new_nodes.is_empty());
}

#[test]
fn with_no_pool_the_nodes_are_counted_by_obstacle() {
    let mut input = Input {
        pools: Vec::new(),
        ..general(vec![group(1, pod("web", 3000, 64))])
    };
    input.nodes = vec![
        node("one", 'a', 2),
        node("two", 'a', 2),
        node("three", 'a', 8),
    ];
    input.nodes[2].taints.push(taint(Effect::NoExecute));
    let reason = "no node can take it (2 nodes short of cpu, 1 node with the taint dedicated=db:NoExecute), \
                  and there is no NodePool to launch one";
    assert_eq!(obstacle(&checked(&input)), (1, Cause::NoPool, reason));
}
