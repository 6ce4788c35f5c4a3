//! The share of planned pods that wait when the real kube-scheduler chooses their nodes itself.
//!
//! `cargo bench -p davit-sandbox --bench scheduler [-- FIRST_SEED]`. kube-scheduler breaks ties by
//! chance, so the figure differs from run to run.

#![allow(clippy::print_stdout, reason = "a benchmark")]

#[path = "../tests/it/scheduler/mix.rs"]
mod mix;
#[path = "../tests/it/scheduler/replay.rs"]
mod replay;

use davit_capacity::plan;
use davit_sandbox::{Options, Sandbox};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use mix::{Mix, Workload};
use replay::{Fallible, MIXES, Replay, settled};

const MAX_WAITING: f64 = 0.02;

fn main() -> Fallible<()> {
    let first = std::env::args()
        .skip(1)
        .find(|argument| argument != "--bench");
    let first = first.map_or(Ok(0), |seed| seed.parse())?;
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    let (mut allowances, mut pods) = (Vec::new(), 0);
    for seed in first..first + MIXES {
        let mix = Mix::new(seed);
        let plan = plan(&mix.input()?)?;
        let allowance = plan.allowance_hourly_cost.dollars();
        allowances.push(allowance / (plan.hourly_cost.dollars() - allowance));
        let free = Replay {
            name: format!("free-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        let arrivals = free.free_pods(seed);
        pods += arrivals.len();
        free.run(&sandbox, arrivals)?;
    }
    let reasons = settled(&sandbox)?;
    let waiting: usize = reasons.values().map(Vec::len).sum();
    let share = waiting as f64 / pods as f64;
    allowances.sort_by(f64::total_cmp);
    println!(
        "{waiting} of {pods} pods wait ({:.2}%, at most {}%); the allowance is {:.1}% in the median and {:.1}% at most",
        100.0 * share,
        100.0 * MAX_WAITING,
        100.0 * allowances[allowances.len() / 2],
        100.0 * allowances[allowances.len() - 1],
    );
    if share > MAX_WAITING {
        println!("{reasons:#?}");
        return Err("too many pods wait".into());
    }
    Ok(())
}

impl Replay<'_> {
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
