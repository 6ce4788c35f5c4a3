//! From objects to a report. Pure.

use std::collections::BTreeMap;

use davit_capacity::{Input, Plan, Usd};
use jiff::Timestamp;

use super::aws_files::AwsFiles;
use super::demand::{Demand, DeployPhase};
use super::object::SourcedObject;
use super::report::{ReleaseRow, Report, Steady, cost_by_workload};
use super::snapshot::Snapshot;
use super::store::{ObjectStore, PlannedRelease};
use super::supply::Supply;
use super::{kinds, uncounted};
use crate::Error;
use crate::words::some_of;

/// Everything that a plan is made from.
#[derive(Default)]
pub(crate) struct PlanInput {
    pub(crate) releases: Vec<PlannedRelease>,
    /// The objects of the releases or manifests.
    pub(crate) desired: Vec<SourcedObject>,
    pub(crate) cluster: Snapshot,
    /// The objects of `--capacity`. They replace those of the same name in the cluster and the releases.
    pub(crate) extra: Vec<SourcedObject>,
    pub(crate) aws_files: AwsFiles,
    pub(crate) at_max: bool,
    /// Sentences that name what could not be read or rendered.
    pub(crate) unknown: Vec<String>,
    pub(crate) now: Timestamp,
}

/// A report, with what it takes to launch its nodes.
pub(crate) struct PlanOutput {
    pub(crate) report: Report,
    pub(crate) input: Input,
    /// For each pool, the indices of the releases that declare it or its class.
    pub(crate) declared_by: BTreeMap<String, Vec<usize>>,
    /// Whether there is a NodePool at all, even one that the plan left out as not Ready.
    pub(crate) has_node_pools: bool,
}

pub(crate) fn decide(inputs: &PlanInput) -> Result<PlanOutput, Error> {
    let store = ObjectStore::new(
        &inputs.releases,
        &inputs.cluster.objects,
        &inputs.desired,
        &inputs.extra,
    );
    let demand = Demand::of(&store, inputs.at_max)?;
    let supply = Supply::of(&store, &inputs.aws_files, inputs.now)?;
    let (input, mut plan) = place(&demand, &supply, DeployPhase::Peak)?;
    let workloads = demand.rows();
    let is_ours = |id: &str| {
        id.starts_with("NodePool/")
            || id.starts_with("MachinePool/")
            || workloads.iter().any(|row| row.workload == id)
    };
    demote_to_warnings(&mut plan, |id, _| {
        (!is_ours(id)).then_some("It is not part of this deploy")
    });
    let steady = if demand.has_peak() {
        let (_, mut steady) = place(&demand, &supply, DeployPhase::Steady)?;
        demote_to_warnings(&mut steady, |id, _| (!is_ours(id)).then_some(""));
        demote_to_warnings(&mut plan, |id, count| {
            let workload = demand.workloads.iter().find(|workload| workload.id == id)?;
            let can_start =
                count < workload.surge || (count == workload.surge && !workload.needs_surge);
            (steady.fits && can_start)
                .then_some("They are surge pods, so the update will only be slower")
        });
        // Packing is a heuristic, so the smaller problem can get the more expensive plan. The nodes
        // of the peak hold the steady state too, and then stand for it.
        let costs_more = plan.fits && steady.hourly_cost > plan.hourly_cost;
        Steady::from(if costs_more { &plan } else { &steady })
    } else {
        Steady::from(&plan)
    };
    plan.warnings.extend(supply.warnings);
    let restated = store
        .desired
        .iter()
        .filter(|object| object.makes_pods() && store.is_restated(object));
    let restated: Vec<_> = restated.map(SourcedObject::id).collect();
    if !restated.is_empty() {
        plan.warnings.push(format!(
            "Stated more than once, and counted as stated last: {}",
            some_of(&restated)
        ));
    }

    let mut unknown = inputs.unknown.clone();
    if !inputs.cluster.forbidden.is_empty() {
        unknown.push(format!(
            "What you may not list: {}",
            some_of(&inputs.cluster.forbidden)
        ));
    }
    if !inputs.cluster.unavailable.is_empty() {
        unknown.push(format!(
            "What the API server failed to list: {}",
            some_of(&inputs.cluster.unavailable)
        ));
    }
    unknown.extend(uncounted::of(&store, &demand, &input));
    let costs = cost_by_workload(&input, &plan);
    let mut by_release = BTreeMap::<_, f64>::new();
    for row in &workloads {
        *by_release.entry(row.release.as_deref()).or_default() +=
            costs.get(row.workload.as_str()).unwrap_or(&0.0);
    }
    let releases = inputs.releases.iter().map(|release| ReleaseRow {
        id: release.id.clone(),
        change: release.change,
        needs: release.needs.clone(),
        hourly_cost: Usd::from_dollars(
            by_release
                .get(&Some(release.id.as_str()))
                .copied()
                .unwrap_or(0.0),
        ),
    });
    let releases = releases.collect();
    let report = Report {
        schema_version: Report::SCHEMA_VERSION,
        plan,
        steady,
        releases,
        workloads,
        unknown,
    };
    Ok(PlanOutput {
        report,
        input,
        declared_by: supply.declared_by,
        has_node_pools: store.after(kinds::NODE_POOL).next().is_some(),
    })
}

fn place(
    demand: &Demand<'_, '_>,
    supply: &Supply,
    phase: DeployPhase,
) -> Result<(Input, Plan), Error> {
    let pods = demand.at(phase);
    let input = Input {
        pods: pods.waiting,
        daemon_sets: demand.daemon_sets.clone(),
        nodes: supply.nodes(pods.staying),
        ..supply.input.clone()
    };
    let mut plan = davit_capacity::plan(&input).map_err(|error| Error::new(error.to_string()))?;
    plan.unplaced.extend(pods.refused);
    Ok((input, plan))
}

/// Turns into warnings the unplaced pods that do not hold up the deploy. `why` gets a
/// workload's id and its number of unplaced pods, and returns the reason if they do no harm.
fn demote_to_warnings(plan: &mut Plan, why: impl Fn(&str, u32) -> Option<&'static str>) {
    let mut totals = BTreeMap::<String, u32>::new();
    for group in &plan.unplaced {
        *totals.entry(group.workload.clone()).or_default() += group.count;
    }
    plan.unplaced.retain(|group| {
        let Some(why) = why(&group.workload, totals[&group.workload]) else {
            return true;
        };
        plan.warnings.push(format!(
            "No place for {} of {}: {}. {why}",
            group.count, group.workload, group.reason
        ));
        false
    });
    plan.fits = plan.unplaced.is_empty();
}
