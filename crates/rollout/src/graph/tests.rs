use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::manifest::Manifest;

fn step(file: usize, level: usize, needs: &[usize], objects: &str) -> Step {
    let mut relations = Relations::default();
    relations.add(&Manifest::new("shop", [objects]));
    Step {
        file,
        level,
        needs: needs.to_vec(),
        relations,
        ..Step::default()
    }
}

fn deleted(step: Step) -> Step {
    Step {
        deletes: true,
        ..step
    }
}

fn in_sequence(count: usize) -> Vec<File> {
    (0..count)
        .map(|file| File {
            after: file.checked_sub(1).into_iter().collect(),
        })
        .collect()
}

fn ancestors(steps: &[Step], order: Order) -> Vec<Vec<usize>> {
    let files = in_sequence(steps.iter().map(|step| step.file + 1).max().unwrap());
    let graph = Graph::new(steps, &files, order);
    (0..steps.len()).map(|step| graph.ancestors(step)).collect()
}

const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: a.io, names: {kind: Widget}}}";
const WIDGET: &str = "{apiVersion: a.io/v1, kind: Widget}";
const WEBHOOK: &str =
    "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}";

#[test]
fn a_release_waits_for_its_needs_and_not_for_its_level() {
    let steps = [
        step(0, 0, &[], ""),
        step(0, 0, &[], ""),
        step(0, 1, &[0], ""),
    ];
    assert_eq!(ancestors(&steps, Order::Graph)[2], [0]);
    assert_eq!(ancestors(&steps, Order::Levels)[2], [0, 1]);
}

#[test]
fn an_object_comes_after_what_it_refers_to_and_goes_before_it() {
    let pairs = [
        (WIDGET, CRD),
        (
            "{kind: Role, metadata: {namespace: team}}",
            "{apiVersion: v1, kind: Namespace, metadata: {name: team}}",
        ),
        (
            "{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [], priorityClassName: high}}}}}}",
            "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}}",
        ),
    ];
    for (user, base) in pairs {
        let mut steps = [step(0, 0, &[], user), step(0, 0, &[], base)];
        assert_eq!(ancestors(&steps, Order::Graph), [vec![1], vec![]]);
        assert_eq!(
            ancestors(&steps.clone().map(deleted), Order::Graph),
            [vec![], vec![0]]
        );
        steps[1].context = Some("elsewhere".into());
        assert!(ancestors(&steps, Order::Graph)[0].is_empty());
    }
}

#[test]
fn a_gate_holds_back_later_levels_only() {
    for gate in [
        WEBHOOK,
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService}",
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass}",
    ] {
        let steps = [
            step(0, 0, &[], gate),
            step(0, 0, &[], ""),
            step(0, 1, &[1], ""),
        ];
        assert_eq!(
            ancestors(&steps, Order::Graph),
            [vec![], vec![], vec![0, 1]]
        );
    }
}

#[test]
fn a_gate_gives_way_to_the_definition_that_it_uses() {
    let steps = [
        step(0, 0, &[], &format!("{WEBHOOK}\n---\n{WIDGET}")),
        step(0, 0, &[], ""),
        step(0, 1, &[1], CRD),
    ];
    assert_eq!(ancestors(&steps, Order::Graph)[0], [1, 2]);
}

#[test]
fn a_need_in_a_later_file_runs_along_with_the_file_that_needs_it() {
    let steps = [
        step(0, 0, &[], ""),
        step(1, 0, &[2], ""),
        step(2, 0, &[], ""),
        step(2, 0, &[], ""),
    ];
    assert_eq!(
        ancestors(&steps, Order::Graph),
        [vec![], vec![0, 2], vec![0], vec![0, 1, 2]]
    );
}

#[test]
fn order_holds_through_a_release_that_is_deleted() {
    let steps = [
        step(0, 0, &[], ""),
        deleted(step(0, 1, &[0], "")),
        step(0, 2, &[1], ""),
    ];
    assert_eq!(
        ancestors(&steps, Order::Graph),
        [vec![1], vec![], vec![1, 0]]
    );
}

/// Up to 12 steps in 3 files, with acyclic needs and arbitrary relations.
pub(crate) fn any_steps(needs_cross_files: bool) -> impl Strategy<Value = Vec<Step>> {
    let things = || prop::collection::btree_set("[a-c]".prop_map(Prerequisite::Namespace), 0..2);
    let one = (
        0..3_usize,
        prop::bool::weighted(0.2),
        prop::collection::vec(0..12_usize, 0..3),
        things(),
        things(),
        any::<bool>(),
    );
    prop::collection::vec(one, 1..12).prop_map(move |drawn| {
        let mut steps: Vec<Step> = Vec::new();
        for (file, deletes, mut needs, provides, uses, gates) in drawn {
            needs.retain(|&need| {
                need < steps.len() && (needs_cross_files || steps[need].file == file)
            });
            let levels = needs
                .iter()
                .filter(|&&need| steps[need].file == file)
                .map(|&need| steps[need].level + 1);
            let level = levels.max().unwrap_or(0);
            steps.push(Step {
                file,
                level,
                deletes,
                needs,
                context: None,
                relations: Relations {
                    provides,
                    uses,
                    gates,
                },
            });
        }
        steps
    })
}

pub(crate) fn graph_of(steps: &[Step], order: Order) -> Graph {
    Graph::new(steps, &in_sequence(3), order)
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn needs_always_hold_and_nothing_makes_a_cycle(steps in any_steps(true), levels: bool) {
        let graph = graph_of(&steps, if levels { Order::Levels } else { Order::Graph });
        for (user, step) in steps.iter().enumerate() {
            prop_assert!(!graph.ancestors(user).contains(&user));
            for &base in step.needs.iter().filter(|&&base| steps[base].deletes == step.deletes) {
                let (first, second) = if step.deletes { (user, base) } else { (base, user) };
                prop_assert!(graph.ancestors(second).contains(&first));
            }
        }
    }

    #[test]
    fn files_keep_their_order_and_deletions_come_first(steps in any_steps(false)) {
        let graph = graph_of(&steps, Order::Graph);
        for (later, b) in steps.iter().enumerate() {
            let ancestors = graph.ancestors(later);
            for (earlier, a) in steps.iter().enumerate() {
                prop_assert!((a.file, !a.deletes) >= (b.file, !b.deletes) || ancestors.contains(&earlier));
            }
        }
    }

    #[test]
    fn a_weak_rule_holds_unless_the_opposite_order_does(steps in any_steps(true)) {
        let graph = graph_of(&steps, Order::Graph);
        let upgrades = || steps.iter().enumerate().filter(|(_, step)| !step.deletes);
        for ((user, a), (base, b)) in upgrades().flat_map(|a| upgrades().map(move |b| (a, b))) {
            let refers = a.relations.uses.difference(&a.relations.provides).any(|used| b.relations.provides.contains(used));
            let gated = b.relations.gates && a.file == b.file && a.level > b.level;
            if refers || gated {
                prop_assert!(graph.ancestors(user).contains(&base) || graph.ancestors(base).contains(&user));
            }
        }
    }
}
