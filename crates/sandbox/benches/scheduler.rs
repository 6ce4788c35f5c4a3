//! How many pods the real kube-scheduler strands on a plan's nodes, and what the allowance costs.
//!
//! It exits 1 unless at most 2% of all pods wait, at a median allowance of at most 12%. The figure
//! varies from run to run, since kube-scheduler breaks ties by chance.
#![allow(clippy::print_stdout, reason = "a benchmark's result is its output")]

#[path = "../tests/scheduler/mix.rs"]
mod mix;
#[path = "../tests/scheduler/trial.rs"]
mod trial;

use davit_capacity::plan;
use davit_sandbox::{Options, Sandbox};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use mix::{Mix, Workload};
use trial::{Fallible, MIXES, Trial, settled};

const MOST_WAITING: f64 = 0.02;
const MOST_ALLOWANCE: f64 = 0.12;

fn main() -> Fallible<()> {
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    let (mut allowances, mut pods) = (Vec::new(), 0);
    for seed in 0..MIXES {
        let mix = Mix::new(seed);
        let plan = plan(&mix.input()?)?;
        let allowance = plan.allowance_hourly_cost.dollars();
        allowances.push(allowance / (plan.hourly_cost.dollars() - allowance));
        let trial = Trial {
            name: format!("free-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        let arrivals = trial.free_pods(seed);
        pods += arrivals.len();
        trial.run(&sandbox, arrivals)?;
    }
    let stranded: usize = settled(&sandbox)?.values().map(Vec::len).sum();
    let waiting = stranded as f64 / pods as f64;
    allowances.sort_by(f64::total_cmp);
    let (median, most) = (
        allowances[allowances.len() / 2],
        allowances[allowances.len() - 1],
    );
    println!(
        "{stranded} of {pods} pods wait ({:.1}%); the allowance is {:.1}% in the median and {:.1}% at most",
        100.0 * waiting,
        100.0 * median,
        100.0 * most,
    );
    if waiting > MOST_WAITING || median > MOST_ALLOWANCE {
        return Err("a target is missed".into());
    }
    Ok(())
}

impl Trial<'_> {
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
