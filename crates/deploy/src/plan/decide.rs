//! From objects to a report. Pure.

use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{Cause, Cni, Input, Plan, Scoring, Unplaced, Usd};
use jiff::Timestamp;

use super::aws_files::AwsFiles;
use super::caveats::Caveats;
use super::demand::{Demand, DeployPhase};
use super::dry_run::DryRuns;
use super::object::SourcedObject;
use super::pools::LeftOutPool;
use super::prices::{PricedNode, Pricing};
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
    /// How pods get their addresses, if the user says so.
    pub(crate) cni: Option<Cni>,
    pub(crate) scoring: Scoring,
    /// What the API server said of the pods.
    pub(crate) dry_runs: DryRuns,
    /// What could not be read or rendered.
    pub(crate) caveats: Caveats,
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

impl PlanInput {
    pub(super) fn store(&self) -> ObjectStore<'_> {
        ObjectStore::new(
            &self.releases,
            &self.cluster.objects,
            &self.desired,
            &self.extra,
            &self.cluster.listed,
        )
    }

    pub(super) fn supply(
        &self,
        store: &ObjectStore<'_>,
        caveats: &mut Caveats,
    ) -> Result<Supply, Error> {
        let mut supply = Supply::of(store, &self.aws_files, self.now, caveats)?;
        if let Some(cni) = &self.cni {
            supply.input.cni = cni.clone();
        }
        supply.input.options.scoring = self.scoring;
        Ok(supply)
    }
}

pub(crate) fn decide(inputs: &PlanInput) -> Result<PlanOutput, Error> {
    let store = inputs.store();
    let mut caveats = inputs.caveats.clone();
    inputs.cluster.name_unread_kinds(&mut caveats);
    let demand = Demand::of(
        &store,
        &inputs.cluster.pods,
        &inputs.dry_runs,
        inputs.at_max,
        &mut caveats,
    )?;
    let mut supply = inputs.supply(&store, &mut caveats)?;
    let (input, mut plan) = place(&demand, &supply, DeployPhase::Peak, &mut caveats)?;
    let mut workloads = demand.rows();
    // The pods that a DaemonSet of the deploy evicts wait because of the deploy, whoever owns them.
    let adds_daemons = workloads.iter().any(|row| row.pods.is_none());
    let evicted = input.pods.iter().filter(|_| adds_daemons);
    let ours: BTreeSet<_> = (workloads.iter().map(|row| &row.workload))
        .chain(evicted.map(|group| &group.workload))
        .map(String::as_str)
        .collect();
    let is_ours = |id: &str| {
        id.starts_with("NodePool/") || id.starts_with("MachinePool/") || ours.contains(id)
    };
    demote_to_warnings(&mut plan, |id, _| {
        (!is_ours(id)).then_some("It is not part of this deploy")
    });
    let steady = if demand.has_peak() {
        let (_, mut steady) = place(
            &demand,
            &supply,
            DeployPhase::Steady,
            &mut Caveats::default(),
        )?;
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
    // With no other pool, a slip in the files is the whole answer.
    if !plan.fits
        && input.pools.is_empty()
        && let Some(mistake) = supply
            .left_out
            .iter_mut()
            .find_map(|pool| pool.mistake.take())
    {
        return Err(mistake);
    }
    plan.warnings.extend(supply.warnings);
    plan.warnings.extend(burstable_warning(&input, &plan));
    let price_caveat = qualify_prices(&mut plan, &supply.pricing);
    plan.warnings.extend(restated_warning(&store));
    uncounted::find(&store, &demand, &input, &plan, &mut caveats);
    let costs = cost_by_workload(&input, &plan);
    let mut by_release = BTreeMap::<_, f64>::new();
    for row in &mut workloads {
        let cost = costs.get(row.workload.as_str()).copied().unwrap_or(0.0);
        row.hourly_cost = Usd::from_dollars(cost);
        *by_release.entry(row.release.clone()).or_default() += cost;
    }
    let releases = inputs.releases.iter().map(|release| ReleaseRow {
        id: release.id.clone(),
        change: release.change,
        needs: release.needs.clone(),
        hourly_cost: Usd::from_dollars(
            by_release
                .get(&Some(release.id.clone()))
                .copied()
                .unwrap_or(0.0),
        ),
    });
    let releases = releases.collect();
    let report = Report {
        schema_version: Report::SCHEMA_VERSION,
        plan,
        price_caveat,
        complete: caveats.uncounted.is_empty(),
        steady,
        releases,
        workloads,
        replaced_nodes: supply.replaced,
        unknown: (caveats.uncounted.iter().chain(&caveats.assumed))
            .map(ToString::to_string)
            .collect(),
        uncounted: caveats.uncounted,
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
    caveats: &mut Caveats,
) -> Result<(Input, Plan), Error> {
    let pods = demand.at(phase);
    let mut input = Input {
        pods: pods.waiting,
        daemon_sets: demand.daemon_sets.clone(),
        nodes: supply.nodes(pods.staying, &demand.storage),
        ..supply.input.clone()
    };
    input.options.highest_cost = matches!(phase, DeployPhase::Peak);
    let evictions = davit_capacity::preempt_for_daemon_sets(&mut input);
    let mut plan =
        davit_capacity::checked_plan(&input).map_err(|error| Error::new(error.to_string()))?;
    plan.warnings.extend(evictions);
    demote_to_warnings(&mut plan, |id, _| {
        let is_buffer = demand.buffers.iter().any(|own| own.pods.workload == id);
        is_buffer.then_some("It is spare room, which no pod waits for")
    });
    blame_left_out_pools(&mut plan, &supply.left_out);
    plan.unplaced.extend(pods.refused);
    let refused = demand.refused_daemon_pods(&plan, pods.quotas);
    plan.unplaced.extend(refused);
    caveats.extend(pods.caveats);
    Ok((input, plan))
}

/// Names the pools that were left out beside the pods that have no node, and counts the nodes of
/// such a pool of a fixed size as missing.
fn blame_left_out_pools(plan: &mut Plan, left_out: &[LeftOutPool]) {
    if left_out.is_empty() {
        return;
    }
    let reasons = some_of(
        left_out
            .iter()
            .map(|pool| format!("{} is left out, since {}", pool.id, pool.reason)),
    );
    let fix = format!("mend {}", some_of(left_out.iter().map(|pool| &pool.id)));
    for pods in plan.unplaced.iter_mut().filter(|pods| pods.group.is_some()) {
        (pods.reason, pods.fix) = match pods.cause {
            Cause::NoPool => (format!("{}; {reasons}", pods.reason), fix.clone()),
            _ => (
                format!("{}; {reasons}", pods.reason),
                format!("{}, or {fix}", pods.fix),
            ),
        };
    }
    plan.unplaced.extend(
        left_out
            .iter()
            .filter(|pool| pool.replicas > 0)
            .map(|pool| Unplaced {
                workload: pool.id.clone(),
                group: None,
                count: pool.replicas,
                cause: Cause::NoPool,
                reason: pool.reason.clone(),
                fix: format!("mend {}", pool.id),
            }),
    );
}

/// Warns of new nodes whose price is doubtful, and returns what belongs in the headline.
fn qualify_prices(plan: &mut Plan, pricing: &Pricing) -> Option<String> {
    let priced = plan
        .new_nodes
        .iter()
        .filter(|node| node.hourly_cost.is_some());
    let nodes: Vec<_> = priced
        .map(|node| PricedNode {
            instance_type: &node.instance_type,
            zone: &node.zone,
            capacity_type: node.capacity_type,
        })
        .collect();
    plan.warnings.extend(pricing.warnings(&nodes));
    pricing.region_caveat(&nodes)
}

fn restated_warning(store: &ObjectStore<'_>) -> Option<String> {
    let restated = store.desired.iter();
    let restated = restated.filter(|object| object.makes_pods() && store.is_restated(object));
    let restated: Vec<_> = restated.map(SourcedObject::id).collect();
    (!restated.is_empty()).then(|| {
        format!(
            "Stated more than once, and counted as stated last: {}",
            some_of(&restated)
        )
    })
}

fn burstable_warning(input: &Input, plan: &Plan) -> Option<String> {
    let types = plan.new_nodes.iter().map(|node| &node.instance_type);
    let burstable: BTreeSet<_> = types
        .filter(|name| {
            input
                .catalogue
                .get(name)
                .is_some_and(|found| found.burstable)
        })
        .collect();
    (!burstable.is_empty()).then(|| {
        format!(
            "Some new nodes are burstable ({}): above a baseline of CPU they are throttled, or cost more than is shown. \
             To avoid them, add karpenter.k8s.aws/instance-category NotIn [t] to the pool",
            some_of(burstable)
        )
    })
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
