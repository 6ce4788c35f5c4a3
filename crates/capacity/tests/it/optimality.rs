//! The cost before the allowance, against an exact optimum, a lower bound and Karpenter's method.

use davit_capacity::{
    CPU, Cni, Input, MEMORY, NewNode, PODS, Plan, Pool, Requirement, Resources, keys,
};
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, microlp, variable};

use crate::support::generator::Generator;
use crate::support::{
    MIB, baseline, checked, daemon_set, families, group, input, pod, soak, term, workload,
};

/// Pods of each group on one node, and the node's price.
type Pattern = (Vec<u32>, f64);

fn pool(sizes: &[&str]) -> Pool {
    let mut pool = families(&["c6a", "m6a", "r6a"]);
    pool.requirements.push(Requirement::one_of(
        "karpenter.k8s.aws/instance-size",
        sizes.iter().copied(),
    ));
    pool
}

/// The pool's types: what is left for pods after the DaemonSets, and the price.
fn node_types(input: &Input) -> Vec<(Resources, f64)> {
    let pool = &input.pools[0];
    let allowed = input
        .catalogue
        .types()
        .iter()
        .filter(|t| pool.requirements.iter().all(|r| r.matches(&t.labels())));
    let types = allowed.map(|instance| {
        let mut room = pool.node_size(instance, &input.cni).allocatable;
        input
            .daemon_sets
            .iter()
            .for_each(|daemons| room.add(&daemons.pod.requests.clone().with(PODS, 1), -1));
        (room, instance.on_demand.unwrap().dollars())
    });
    types.collect()
}

/// Every way to load a node to which no pod can be added at the same price.
fn maximal_patterns(input: &Input) -> Vec<Pattern> {
    let types = node_types(input);
    let price = |counts: &[u32]| {
        let mut need = Resources::default();
        for (group, count) in input.pods.iter().zip(counts) {
            let most = if group.pod.anti_affinity.is_empty() {
                group.count
            } else {
                1
            };
            need.add(
                &group.pod.requests.clone().with(PODS, 1),
                i64::from(Some(*count).filter(|count| *count <= most)?),
            );
        }
        let fitting = types
            .iter()
            .filter(|(room, _)| need.iter().all(|(name, amount)| amount <= room.get(name)));
        fitting.map(|(_, price)| *price).reduce(f64::min)
    };
    let with_one_more = |counts: &[u32], group: usize| {
        let mut more = counts.to_vec();
        more[group] += 1;
        price(&more).map(|price| (more, price))
    };
    let (mut patterns, mut open) = (Vec::new(), vec![(vec![0; input.pods.len()], 0.0, 0)]);
    while let Some((counts, cost, first)) = open.pop() {
        let larger: Vec<_> = (0..counts.len())
            .filter_map(|group| Some((with_one_more(&counts, group)?, group)))
            .collect();
        if cost > 0.0 && larger.iter().all(|((_, price), _)| *price > cost) {
            patterns.push((counts, cost));
        }
        open.extend(
            larger
                .into_iter()
                .filter(|(_, group)| *group >= first)
                .map(|((more, price), group)| (more, price, group)),
        );
    }
    patterns
}

fn exact_optimum(input: &Input) -> f64 {
    let mut variables = ProblemVariables::new();
    let patterns: Vec<_> = maximal_patterns(input)
        .into_iter()
        .map(|p| (variables.add(variable().integer().min(0)), p))
        .collect();
    let cost: Expression = patterns
        .iter()
        .map(|(nodes, (_, price))| *nodes * *price)
        .sum();
    let mut problem = variables.minimise(&cost).using(microlp);
    for (index, group) in input.pods.iter().enumerate() {
        let placed: Expression = patterns
            .iter()
            .map(|(nodes, (counts, _))| *nodes * counts[index])
            .sum();
        problem.add_constraint(placed.geq(f64::from(group.count)));
    }
    problem.solve().unwrap().eval(cost)
}

#[test]
fn small_plans_are_within_two_percent_of_the_exact_optimum() {
    let mut worst: f64 = 0.0;
    for seed in 0..soak(10, 30) {
        let mut generator = Generator::new(seed);
        let groups = (0..generator.between(2, 5)).map(|index| {
            let name = format!("app-{index}");
            let mut pod = generator.plain_pod(&name);
            pod.anti_affinity
                .extend(generator.one_in(5).then(|| term(&name, keys::HOSTNAME)));
            group(generator.between(1, 8), pod)
        });
        let mut input = Input {
            cni: Cni::Overlay,
            ..input(pool(&["large", "xlarge", "2xlarge"]), groups.collect())
        };
        input
            .daemon_sets
            .extend((seed % 2 == 0).then(|| daemon_set(pod("agent", 200, 256))));
        let (cost, optimum) = (checked(&input).hourly_cost.dollars(), exact_optimum(&input));
        assert!(
            cost > optimum - 1e-6 && cost <= optimum * 1.02,
            "seed {seed}: {cost} against {optimum}"
        );
        worst = worst.max(cost / optimum);
    }
    println!("at worst {:.2}% above the optimum", 100.0 * (worst - 1.0));
}

/// The grid on which the large cases' requests lie.
const STEP: [i64; 2] = [100, 512 * MIB];

/// For each type, the pattern that is worth the most at these values, by an exact unbounded knapsack.
fn best_patterns(input: &Input, types: &[(Resources, f64)], values: &[f64]) -> Vec<Pattern> {
    let steps = |resources: &Resources| {
        [
            resources.get(CPU) / STEP[0],
            resources.get(MEMORY) / STEP[1],
        ]
        .map(|n| n as usize)
    };
    let sizes: Vec<_> = input
        .pods
        .iter()
        .map(|group| steps(&group.pod.requests))
        .collect();
    let [cores, width] = [0, 1].map(|at| {
        types
            .iter()
            .map(|(room, _)| steps(room)[at] + 1)
            .max()
            .unwrap()
    });
    let (mut worth, mut last) = (vec![0.0; cores * width], vec![usize::MAX; cores * width]);
    for (group, [cpu, memory]) in sizes.iter().copied().enumerate() {
        for cell in (cpu..cores).flat_map(|row| row * width + memory..(row + 1) * width) {
            let with = worth[cell - cpu * width - memory] + values[group];
            if with > worth[cell] {
                (worth[cell], last[cell]) = (with, group);
            }
        }
    }
    let pattern = |(room, price): &(Resources, f64)| {
        let (mut counts, mut cell) = (
            vec![0; sizes.len()],
            steps(room)[0] * width + steps(room)[1],
        );
        while let Some([cpu, memory]) = sizes.get(last[cell]) {
            counts[last[cell]] += 1;
            cell -= cpu * width + memory;
        }
        (counts, *price)
    };
    types.iter().map(pattern).collect()
}

/// The pattern LP's optimum to half a percent, from below: column generation, on the dual side. The
/// plan's own nodes only give it a start. The bound rests on the exact knapsack alone.
fn pattern_bound(input: &Input, plan: &Plan) -> f64 {
    let types = node_types(input);
    let pattern = |node: &NewNode| {
        let counts = input
            .pods
            .iter()
            .map(|group| node.pods.get(&group.workload).copied().unwrap_or(0));
        (counts.collect(), node.hourly_cost.unwrap().dollars())
    };
    let mut patterns: Vec<Pattern> = plan.new_nodes.iter().map(pattern).collect();
    patterns.dedup();
    loop {
        let mut variables = ProblemVariables::new();
        let values = variables.add_vector(variable().min(0).max(10), input.pods.len());
        let total: Expression = values
            .iter()
            .zip(&input.pods)
            .map(|(value, group)| *value * group.count)
            .sum();
        let mut problem = variables.maximise(&total).using(microlp);
        for (counts, price) in &patterns {
            problem.add_constraint(
                values
                    .iter()
                    .zip(counts)
                    .filter(|(_, count)| **count > 0)
                    .map(|(value, count)| *value * *count)
                    .sum::<Expression>()
                    .leq(*price),
            );
        }
        let solution = problem.solve().unwrap();
        let values: Vec<f64> = values.iter().map(|value| solution.value(*value)).collect();
        let excess = |(counts, price): &Pattern| {
            counts
                .iter()
                .zip(&values)
                .map(|(c, v)| f64::from(*c) * v)
                .sum::<f64>()
                / price
        };
        let best = best_patterns(input, &types, &values);
        let greatest = best.iter().map(excess).fold(1.0, f64::max);
        if greatest < 1.005 {
            return solution.eval(total) / greatest;
        }
        patterns.extend(best.into_iter().filter(|pattern| excess(pattern) > 1.0));
    }
}

#[test]
fn large_plans_are_within_three_percent_of_the_pattern_bound() {
    let mut gaps = Vec::new();
    for seed in 0..soak(3, 12) {
        let mut generator = Generator::new(seed);
        let (groups, most) = [(4, 900), (12, 300), (18, 150), (26, 80)][seed as usize % 4];
        let largest = generator.pick(&[15, 40, 70]);
        let groups = (0..groups).map(|index| {
            let pod = pod(
                &format!("app-{index}"),
                100 * i64::from(generator.between(1, largest)),
                512 * i64::from(generator.between(1, largest / 2)),
            );
            group(generator.between(most / 4, most), pod)
        });
        let sizes = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"];
        let mut input = Input {
            cni: Cni::Overlay,
            ..input(pool(&sizes[..3 + seed as usize % 3]), groups.collect())
        };
        input.pools[0].kubelet.max_pods = Some(400);
        let plan = checked(&input);
        let (cost, bound) = (plan.hourly_cost.dollars(), pattern_bound(&input, &plan));
        assert!(
            plan.fits && cost >= bound,
            "seed {seed}: {cost} against {bound}"
        );
        gaps.push(cost / bound - 1.0);
    }
    gaps.sort_by(f64::total_cmp);
    let worst = gaps[gaps.len() - 1];
    println!(
        "above the bound by {:.2}% in the median and {:.2}% at worst",
        100.0 * gaps[gaps.len() / 2],
        100.0 * worst
    );
    assert!(worst <= 0.03, "{gaps:?}");
}

#[test]
fn no_plan_costs_more_than_our_rendition_of_karpenters_method() {
    let (mut savings, mut costlier) = (Vec::new(), Vec::new());
    for seed in 0..soak(60, 300) {
        let mut generator = Generator::new(seed);
        let most = generator.pick(&[3, 10, 40]);
        let groups = (0..generator.between(1, 14)).map(|i| {
            group(
                generator.between(1, most),
                generator.constrained_pod(&format!("app-{i}")),
            )
        });
        let mut input = Input {
            cni: Cni::Overlay,
            ..input(families(&["c6a", "m6a", "r6a"]), groups.collect())
        };
        input
            .daemon_sets
            .extend((seed % 2 == 0).then(|| daemon_set(pod("agent", 200, 256))));
        let (plan, theirs) = (checked(&input), baseline::solve(&input));
        assert!(
            plan.fits && theirs.unplaced == 0 && theirs.nodes > 0,
            "seed {seed}"
        );
        costlier.extend((plan.hourly_cost > theirs.hourly_cost).then_some((
            seed,
            plan.hourly_cost,
            theirs.hourly_cost,
        )));
        savings.push(1.0 - plan.hourly_cost.dollars() / theirs.hourly_cost.dollars());
    }
    savings.sort_by(f64::total_cmp);
    println!(
        "cheaper by {:.1}% in the median",
        100.0 * savings[savings.len() / 2]
    );
    assert_eq!(costlier, []);
}

#[test]
fn karpenters_benchmark_workload_is_planned_soundly_and_for_less() {
    let mut input = Input {
        pods: workload::grouped(&workload::pods(500)),
        ..workload::cluster()
    };
    input.options.allowance = false;
    let (plan, theirs) = (checked(&input), baseline::solve(&input));
    assert!(
        plan.fits && plan.hourly_cost < theirs.hourly_cost,
        "{} against {}",
        plan.hourly_cost,
        theirs.hourly_cost
    );
}
