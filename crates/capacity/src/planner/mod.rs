//! From the compiled input to the plan.
//!
//! `solve` chooses among attempts. In each `attempt`, `assign` gives pods their zones and existing
//! nodes, `launch` packs the rest onto new nodes, and `repair` takes back what no longer holds.
//! Then `allowance` adds room for kube-scheduler, and `report` writes the result down. The words
//! that these files use are explained in [`crate::model`].

mod allowance;
mod alternatives;
mod assign;
mod attempt;
mod available;
mod batch;
mod bound;
mod budget;
mod caps;
mod colocate;
mod draft;
mod explain;
mod fallbacks;
mod fixed;
mod launch;
mod partition;
mod prepaid;
mod rearrange;
mod repair;
mod report;
mod scheduler;
mod solve;
mod spread;
mod strategy;
mod topology;
mod warnings;

use crate::model::Model;
use crate::{Input, MAX_PODS, Plan, PlanError};

/// Places the waiting pods on the existing nodes, then on the cheapest new ones.
///
/// Pods that do not fit are not an error: they are listed in [`Plan::unplaced`].
pub fn plan(input: &Input) -> Result<Plan, PlanError> {
    let count = input.pods.iter().map(|group| u64::from(group.count)).sum();
    if let Some(largest) = input
        .pods
        .iter()
        .max_by_key(|group| group.count)
        .filter(|_| count > MAX_PODS)
    {
        return Err(PlanError::TooManyPods {
            count,
            largest: largest.workload.clone(),
        });
    }
    let mut model = Model::new(input)?;
    let plain = plan_for(&model);
    if !prepaid::may_improve(input, &plain) {
        return Ok(plain);
    }
    model.prefers_commitments = true;
    Ok(prepaid::better(plain, plan_for(&model)))
}

fn plan_for<'m>(model: &'m Model<'m>) -> Plan {
    let input = model.input;
    let mut draft = solve::solve(model);
    let unplaced = explain::unplaced(&draft);
    let lower_bound = bound::lower_bound(&draft);
    let risk = if input.options.allowance {
        allowance::add(&mut draft)
    } else {
        allowance::Risk::default()
    };
    let mut plan = report::report(&draft, unplaced, lower_bound, risk);
    if let Some(series) = input.options.scheduled {
        plan.scheduled = scheduler::shares(&draft, series);
    }
    prepaid::price_at_the_margin(input, &mut plan);
    plan
}
