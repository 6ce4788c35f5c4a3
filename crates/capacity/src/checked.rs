//! A plan that the independent checker has accepted.

use std::borrow::Cow;

use crate::{Cause, Input, Plan, PlanError, Unplaced, check};

/// How often a rejected plan is made again.
const RETRIES: usize = 4;

/// As [`plan`](crate::plan), and a plan with new nodes has passed [`check`].
///
/// A plan that the checker rejects is made again: first without the allowance, and then without the
/// pods that the violations concern. Those pods are listed as unplaced, so that a fault in the planner
/// neither launches a wrong node nor holds up the other workloads.
pub fn checked_plan(input: &Input) -> Result<Plan, PlanError> {
    plan_until_sound(input, crate::plan)
}

fn plan_until_sound(
    input: &Input,
    planner: impl Fn(&Input) -> Result<Plan, PlanError>,
) -> Result<Plan, PlanError> {
    let mut input = Cow::Borrowed(input);
    let (mut rejected, mut warnings) = (Vec::new(), Vec::new());
    let mut retries = 0..RETRIES;
    loop {
        let mut plan = planner(&input)?;
        let violations = if plan.new_nodes.is_empty() {
            Vec::new()
        } else {
            check(&input, &plan)
        };
        let Some(first) = violations.first() else {
            plan.unplaced.append(&mut rejected);
            plan.warnings.append(&mut warnings);
            plan.fits = plan.unplaced.is_empty();
            return Ok(plan);
        };
        let input = input.to_mut();
        if std::mem::take(&mut input.options.allowance) {
            warnings.push(format!("the plan has no allowance for kube-scheduler, since davit's own check rejected the one with it ({first})"));
            continue;
        }
        let before = rejected.len();
        for violation in &violations {
            for index in violation.groups.iter().copied() {
                let group = &mut input.pods[index];
                if group.count > 0 {
                    rejected.push(Unplaced {
                        workload: group.workload.clone(),
                        group: Some(index),
                        count: std::mem::take(&mut group.count),
                        cause: Cause::CheckFailed,
                        reason: format!("davit's own check rejected the place that was planned ({violation})"),
                        fix: "please report this as a bug; until then, start nodes for it by other means".to_owned(),
                    });
                }
            }
        }
        if rejected.len() == before || retries.next().is_none() {
            return Err(PlanError::Unsound(first.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CPU, Pod, PodGroup, Pool, Resources, Usd, keys, plan};

    /// Two workloads, each in a zone of its own.
    fn input() -> Input {
        let group = |name: &str, zone: &str| {
            let pod = Pod {
                requests: Resources::default().with(CPU, 1000),
                node_selector: [(keys::ZONE.to_owned(), zone.to_owned())].into(),
                ..Pod::default()
            };
            PodGroup::new(name, 1, pod)
        };
        Input {
            pods: vec![group("web", "us-east-1a"), group("db", "us-east-1b")],
            pools: vec![Pool::new("general")],
            ..Input::default()
        }
    }

    #[test]
    fn a_sound_plan_is_returned_as_it_is() {
        assert_eq!(checked_plan(&input()), plan(&input()));
    }

    #[test]
    fn pods_that_were_planned_wrongly_get_no_node_and_the_others_do() {
        let faulty = |input: &Input| {
            let mut plan = plan(input)?;
            let nodes = plan.new_nodes.iter_mut();
            nodes
                .filter(|node| node.pods.contains_key("db"))
                .for_each(|node| node.allocatable.set(CPU, 1));
            Ok(plan)
        };
        let plan = plan_until_sound(&input(), faulty).unwrap();
        let unplaced: Vec<_> = plan
            .unplaced
            .iter()
            .map(|pods| (pods.workload.as_str(), pods.count, pods.cause))
            .collect();
        assert_eq!(unplaced, [("db", 1, Cause::CheckFailed)]);
        assert!(
            !plan.fits && plan.new_nodes.len() == 1 && plan.new_nodes[0].pods.contains_key("web")
        );
    }

    #[test]
    fn a_fault_that_concerns_no_pod_stops_every_launch() {
        let faulty = |input: &Input| {
            Ok(Plan {
                hourly_cost: Usd(1),
                ..plan(input)?
            })
        };
        assert!(matches!(
            plan_until_sound(&input(), faulty),
            Err(PlanError::Unsound(_))
        ));
    }
}
