//! The order in which pods are moved, and where kube-scheduler then puts them.

use davit_capacity::EvictionPace::{ByRank, OneByOne, Successors};
use davit_capacity::{
    Eviction, EvictionPace, Input, Pod, PodGroup, Share, Spread, eviction_batches, keys,
};

use crate::support::{app, checked, group, input, node, pod, types};

/// Pairs of a group and a count. Each group has twice the size of the one before.
type Shares<'a> = &'a [&'a [(usize, u32)]];

#[track_caller]
fn assert_batches(
    nodes: Shares<'_>,
    at_once: usize,
    paces: [EvictionPace; 3],
    batches: Shares<'_>,
) {
    let shares = |pairs: &&[(usize, u32)]| -> Vec<_> {
        pairs
            .iter()
            .map(|&(group, count)| Share { group, count })
            .collect()
    };
    let eviction = |group: usize| Eviction {
        rank: pod("app", 500 << group, 100).eviction_rank(),
        pace: paces[group],
    };
    let nodes: Vec<_> = nodes.iter().map(shares).collect();
    assert_eq!(
        eviction_batches(&nodes, at_once, eviction),
        batches.iter().map(shares).collect::<Vec<_>>()
    );
}

const NODES: Shares<'_> = &[&[(0, 2), (1, 1)], &[(0, 1), (2, 3)]];

#[test]
fn the_largest_pods_of_the_nodes_that_are_drained_together_go_first() {
    assert_batches(NODES, 2, [ByRank; 3], &[&[(2, 3)], &[(1, 1)], &[(0, 3)]]);
    assert_batches(
        NODES,
        1,
        [ByRank; 3],
        &[&[(2, 3)], &[(0, 1)], &[(1, 1)], &[(0, 2)]],
    );
}

#[test]
fn successors_come_first_and_pods_that_a_budget_may_refuse_come_last() {
    assert_batches(
        NODES,
        2,
        [Successors, ByRank, OneByOne],
        &[&[(0, 3)], &[(2, 1)], &[(1, 1)], &[(2, 2)]],
    );
}

#[test]
fn the_pods_of_a_stateful_set_come_back_one_by_one_even_without_a_budget() {
    for (kind, has_budget, pace) in [
        ("Deployment", false, ByRank),
        ("Deployment", true, OneByOne),
        ("StatefulSet", false, OneByOne),
    ] {
        let pods = PodGroup::new(format!("shop/{kind}/db"), 3, pod("db", 1000, 100));
        assert_eq!(Eviction::of(&pods, has_budget).pace, pace);
    }
}

#[test]
fn a_pod_that_must_spread_goes_before_a_somewhat_larger_one() {
    let spread = Pod {
        spread: vec![Spread::new(keys::ZONE, app("web"))],
        ..pod("web", 250, 100)
    };
    let pods = [
        pod("idle", 0, 0),
        pod("api", 1000, 100),
        spread,
        pod("cache", 100, 16384),
        pod("huge", i64::MAX, 100),
    ];
    assert!(
        pods.map(|pod| pod.eviction_rank())
            .is_sorted_by(|a, b| a < b)
    );
}

#[test]
fn pods_that_would_be_stranded_in_another_order_fit_when_the_largest_go_first() {
    let pods = vec![
        group(8, pod("web", 1000, 100)),
        group(2, pod("db", 4000, 100)),
    ];
    let mut input = input(types(&[]), pods);
    input.options.allowance = true;
    input.nodes = ["a", "b", "c", "d"].map(|name| node(name, 'a', 4)).into();
    let (web, db) = (Share { group: 0, count: 8 }, Share { group: 1, count: 2 });
    for (order, pending) in [([web, db], 2), ([db, web], 0)] {
        input.evictions = order.map(|share| vec![share]).into();
        assert_eq!(checked(&input).may_stay_pending, pending);
    }
}

#[test]
fn a_pod_is_spread_away_from_the_running_pods_of_its_own_replica_set() {
    let web = |hash: &str| {
        let mut pod = Pod {
            spread_by_default: true,
            ..pod("web", 250, 100)
        };
        pod.labels.insert("pod-template-hash".into(), hash.into());
        pod
    };
    for (running, is_on_the_large_node) in [("old", true), ("new", false)] {
        let mut input = Input {
            nodes: vec![node("large", 'a', 64), node("small", 'a', 2)],
            ..input(types(&[]), vec![group(1, web("new"))])
        };
        input.nodes[0].pods.push(group(4, web(running)));
        input.options.scheduled = Some(0);
        let shares = checked(&input).scheduled.unwrap();
        assert_eq!(shares[1].is_empty(), is_on_the_large_node, "{running}");
    }
}
