//! From the compiled input to the plan.
//!
//! `strategy` chooses among attempts. In each `attempt`, `assign` gives pods their zones and present
//! nodes, `launch` packs the rest onto new nodes, and `repair` takes back what no longer holds. Then
//! `allowance` pads for kube-scheduler, and `report` writes the result down.

mod allowance;
mod alternatives;
mod assign;
mod attempt;
mod batch;
mod bound;
mod budget;
mod bundle;
mod caps;
mod explain;
mod fixed;
mod launch;
mod layout;
mod repair;
mod report;
mod scheduler;
mod squeeze;
mod stock;
mod strategy;
mod tallies;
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
    let model = Model::new(input)?;
    let mut layout = strategy::solve(&model);
    let unplaced = explain::unplaced(&layout);
    let lower_bound = bound::lower_bound(&layout);
    let may_stay_pending = if input.options.allowance {
        allowance::pad(&mut layout)
    } else {
        0
    };
    Ok(report::report(
        &layout,
        unplaced,
        lower_bound,
        may_stay_pending,
    ))
}
