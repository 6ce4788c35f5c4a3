//! The real kube-scheduler takes every pod on the node that it was planned for.
//!
//! How many pods wait when it chooses the nodes itself rests on chance, and is measured by the
//! benchmark `scheduler`. `DAVIT_SOAK=1` replays all mixes here, and not only the first few.

mod mix;
mod replay;

use davit_capacity::{check, plan};
use davit_sandbox::{Options, Sandbox};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use mix::Mix;
use replay::{Fallible, MIXES, Replay, settled};

const QUICK_MIXES: u64 = 8;
const MAX_MEDIAN_ALLOWANCE: f64 = 0.12;

#[test]
fn kube_scheduler_accepts_the_planned_places() -> Fallible<()> {
    let is_soak = std::env::var("DAVIT_SOAK").is_ok_and(|value| value == "1");
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    for seed in 0..if is_soak { MIXES } else { QUICK_MIXES } {
        let mix = Mix::new(seed);
        let plan = plan(&mix.input()?)?;
        let pinned = Replay {
            name: format!("pinned-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        let mut arrivals = pinned.pinned_pods();
        arrivals.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        pinned.run(&sandbox, arrivals)?;
    }
    let refused = settled(&sandbox)?;
    assert!(refused.is_empty(), "pinned pods were refused: {refused:#?}");
    Ok(())
}

#[test]
fn every_mix_has_a_valid_plan_and_the_median_allowance_is_small() -> Fallible<()> {
    let mut allowances = Vec::new();
    for seed in 0..MIXES {
        let input = Mix::new(seed).input()?;
        let plan = plan(&input)?;
        assert_eq!(
            (&plan.unplaced[..], &check(&input, &plan)[..]),
            (&[][..], &[][..]),
            "mix {seed}"
        );
        let allowance = plan.allowance_hourly_cost.dollars();
        allowances.push(allowance / (plan.hourly_cost.dollars() - allowance));
    }
    allowances.sort_by(f64::total_cmp);
    assert!(
        allowances[allowances.len() / 2] <= MAX_MEDIAN_ALLOWANCE,
        "{allowances:?}"
    );
    Ok(())
}

impl Replay<'_> {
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
}
