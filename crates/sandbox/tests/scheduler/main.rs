//! The real kube-scheduler takes every pod on the node that it was planned for, and left to choose the
//! nodes itself, it strands few.
//!
//! `DAVIT_TEST_FIRST_MIX=N` tries other mixes than the first thirty.

mod mix;
mod trial;

use std::collections::BTreeMap;

use davit_capacity::{check, plan};
use davit_sandbox::{Options, Sandbox};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use mix::{Mix, Workload};
use trial::{Fallible, MIXES, Trial, settled};

const MOST_WAITING: f64 = 0.02;
const MOST_ALLOWANCE: f64 = 0.12;

/// One test, since the control plane and the wait for it to come to rest are most of its time.
#[test]
fn kube_scheduler_accepts_the_planned_places_and_strands_few_pods_by_itself() -> Fallible<()> {
    let first = std::env::var("DAVIT_TEST_FIRST_MIX").map_or(Ok(0), |seed| seed.parse())?;
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    let (mut allowances, mut pods) = (Vec::new(), 0);
    for seed in first..first + MIXES {
        let mix = Mix::new(seed);
        let input = mix.input()?;
        let plan = plan(&input)?;
        assert_eq!(
            (&plan.unplaced[..], &check(&input, &plan)[..]),
            (&[][..], &[][..]),
            "mix {seed}"
        );
        let allowance = plan.allowance_hourly_cost.dollars();
        allowances.push(allowance / (plan.hourly_cost.dollars() - allowance));
        let [pinned, free] = ["pinned", "free"].map(|kind| Trial {
            name: format!("{kind}-{seed}"),
            mix: &mix,
            plan: &plan,
        });
        let mut arrivals = pinned.pinned_pods();
        arrivals.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        pods += arrivals.len();
        pinned.run(&sandbox, arrivals)?;
        free.run(&sandbox, free.free_pods(seed))?;
    }
    let (refused, stranded): (BTreeMap<_, _>, BTreeMap<_, _>) = settled(&sandbox)?
        .into_iter()
        .partition(|(trial, _)| trial.starts_with("pinned"));
    assert!(refused.is_empty(), "pinned pods were refused: {refused:#?}");

    let waiting: usize = stranded.values().map(Vec::len).sum();
    let share = waiting as f64 / pods as f64;
    allowances.sort_by(f64::total_cmp);
    let (median, most) = (
        allowances[allowances.len() / 2],
        allowances[allowances.len() - 1],
    );
    println!(
        "{waiting} of {pods} pods wait ({:.2}%); the allowance is {:.1}% in the median and {:.1}% at most",
        100.0 * share,
        100.0 * median,
        100.0 * most,
    );
    assert!(share <= MOST_WAITING, "too many pods wait: {stranded:#?}");
    assert!(median <= MOST_ALLOWANCE, "too dear: {allowances:?}");
    Ok(())
}

impl Trial<'_> {
    fn pinned_pods(&self) -> Vec<Value> {
        let mut pods = Vec::new();
        for (index, node) in self.plan.new_nodes.iter().enumerate() {
            let name = json!({"key": "metadata.name", "operator": "In", "values": [self.node_name(index)]});
            for share in &node.shares {
                let mut pod = self.pod(&self.mix.workloads[share.group]);
                pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!({"nodeSelectorTerms": [{"matchFields": [name]}]});
                pods.extend(std::iter::repeat_n(pod, share.count as usize));
            }
        }
        pods
    }

    /// In an order that the planner does not know: workload by workload, or all mixed.
    fn free_pods(&self, seed: u64) -> Vec<Value> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut workloads: Vec<&Workload> = self.mix.workloads.iter().collect();
        workloads.shuffle(&mut random);
        let replicas = |workload: &Workload| {
            std::iter::repeat_n(self.pod(workload), workload.replicas as usize)
        };
        let mut pods: Vec<Value> = workloads.into_iter().flat_map(replicas).collect();
        if seed % 4 == 3 {
            pods.shuffle(&mut random);
        }
        pods
    }
}
