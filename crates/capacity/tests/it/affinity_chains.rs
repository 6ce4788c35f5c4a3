//! Pods that follow pods that follow pods.

use std::sync::Arc;

use davit_capacity::{Input, Spread, Usd, keys};

use crate::support::{app, by_zone, checked, families, group, input, labels, pod, term, zone};

/// Each link has an affinity for the one before. The input lists them backwards.
fn chain(links: usize, replicas: u32, topology_key: &str) -> Input {
    let link = |index: usize| {
        let mut pod = pod(&format!("link-{index}"), 100, 128);
        pod.affinity
            .extend((index > 0).then(|| term(&format!("link-{}", index - 1), topology_key)));
        group(replicas, pod)
    };
    input(
        families(&["c6a", "m6a"]),
        (0..links).rev().map(link).collect(),
    )
}

#[test]
fn a_chain_of_any_length_is_placed() {
    for (links, replicas, key) in [
        (300, 2, keys::ZONE),
        (60, 1, keys::HOSTNAME),
        (60, 3, keys::HOSTNAME),
    ] {
        assert_eq!(
            checked(&chain(links, replicas, key)).unplaced,
            [],
            "{links} over {key}"
        );
    }
}

#[test]
fn a_chain_needs_no_allowance_for_the_order_in_which_it_arrives() {
    let mut input = chain(100, 1, keys::ZONE);
    input.options.allowance = true;
    let plan = checked(&input);
    assert_eq!(
        (plan.may_stay_pending, plan.allowance_hourly_cost),
        (0, Usd(0))
    );
}

#[test]
fn a_chain_starts_where_its_last_link_must_run() {
    for key in [keys::ZONE, keys::HOSTNAME] {
        for letter in ['a', 'b', 'c'] {
            let mut input = chain(12, 1, key);
            Arc::make_mut(&mut input.pods[0].pod).node_selector =
                labels(&[(keys::ZONE, &zone(letter))]);
            let plan = checked(&input);
            assert_eq!(
                (plan.fits, by_zone(&plan, "link-0")),
                (true, [(letter, 1)].into()),
                "{key}"
            );
        }
    }
}

#[test]
fn a_chain_runs_through_every_zone_if_its_last_link_must_spread() {
    let mut input = chain(5, 3, keys::ZONE);
    Arc::make_mut(&mut input.pods[0].pod)
        .spread
        .push(Spread::new(keys::ZONE, app("link-4")));
    assert_eq!(
        by_zone(&checked(&input), "link-4"),
        [('a', 1), ('b', 1), ('c', 1)].into()
    );
}

#[test]
fn a_circle_of_affinities_has_no_first_pod() {
    let mut input = chain(4, 1, keys::ZONE);
    Arc::make_mut(&mut input.pods[3].pod)
        .affinity
        .push(term("link-3", keys::ZONE));
    let plan = checked(&input);
    assert!(plan.new_nodes.is_empty() && plan.unplaced.len() == 4);
}
