//! What a change to the files costs. Pure.
//!
//! The answer is the difference of the pods' own [prices](davit_capacity::pod_prices), which is smooth: more
//! demand never shows as a saving, and the same demand shows exactly zero. The whole nodes that each side
//! would need in an empty cluster stand beside it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use davit_capacity::{Commitments, Input, Plan, Pod, Usd};
use serde::Serialize;

use super::caveats::Caveats;
use super::decide::PlanInput;
use super::demand::{Demand, DeployPhase};
use super::{parse, uncounted};
use crate::Error;
use crate::words::some_of;

const DEFAULT_POOL: &str = "a default pool, since the project has none: on-demand x86-64 types of the families c, m, r, g and p";

/// Prices are added up as whole numbers of this part of a dollar, so that their order does not matter.
const UNIT: f64 = 1e-9;

/// What one side asks for, and the pools that it has.
pub(crate) struct CostSide(pub(super) PlanInput);

/// The cost of the pods that stay, before and after a change.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CostChange {
    /// All releases together.
    #[serde(flatten)]
    pub total: Costs,
    /// The releases whose cost changes, by their ids. Plain manifests go by their workloads.
    pub releases: BTreeMap<String, Costs>,
    /// The whole nodes that the base needs in an empty cluster.
    pub nodes_before: WholeNodes,
    /// Those that the working tree needs.
    pub nodes_after: WholeNodes,
    /// What the pods were priced on, if the project has no pool.
    pub default_pool: Option<&'static str>,
    /// Where the prices come from.
    pub price_source: String,
    /// What the figures leave out, as sentences.
    pub unknown: Vec<String>,
}

/// Dollars an hour.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Costs {
    /// At the base.
    pub hourly_cost_before: f64,
    /// In the working tree.
    pub hourly_cost_after: f64,
    /// The difference. A saving is negative.
    pub hourly_cost_change: f64,
}

/// A plan's new nodes.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WholeNodes {
    /// How many.
    pub count: usize,
    /// What they cost.
    pub hourly_cost: Usd,
    /// Whether they hold every pod.
    pub fits: bool,
}

/// One workload's pods.
struct Priced {
    owner: String,
    workload: String,
    /// `None` for a DaemonSet.
    replicas: Option<u32>,
    price: Option<f64>,
}

struct PricedSide {
    workloads: Vec<Priced>,
    plan: Plan,
    price_source: String,
    uses_default_pool: bool,
    unknown: Vec<String>,
}

impl CostChange {
    /// A side that has no pool takes those of `cluster`, or else the default pool.
    pub(crate) fn between(
        before: CostSide,
        after: CostSide,
        cluster: Option<&Input>,
    ) -> Result<Self, Error> {
        let sides = [price(before.0, cluster)?, price(after.0, cluster)?];
        // Both sides count a DaemonSet on as many nodes, so that only a change of its own shows.
        let nodes_of = |workload: &String| {
            let on_side = |side: &PricedSide| {
                side.plan
                    .new_nodes
                    .iter()
                    .filter(|node| node.daemon_sets.contains(workload))
                    .count()
            };
            sides.iter().map(on_side).max().unwrap_or(0).max(1) as i128
        };
        let mut sums = BTreeMap::<&str, [i128; 2]>::new();
        for (at, side) in sides.iter().enumerate() {
            for priced in &side.workloads {
                let count = priced
                    .replicas
                    .map_or_else(|| nodes_of(&priced.workload), i128::from);
                sums.entry(&priced.owner).or_default()[at] +=
                    count * (priced.price.unwrap_or(0.0) / UNIT).round() as i128;
            }
        }
        let total = [0, 1].map(|at| sums.values().map(|sum| sum[at]).sum());
        let changed = sums.iter().filter(|(_, [before, after])| before != after);
        let mut unknown = sides[1].unknown.clone();
        unknown.extend(
            sides[0]
                .unknown
                .iter()
                .filter(|old| !sides[1].unknown.contains(old))
                .map(|old| format!("At the base: {old}")),
        );
        Ok(Self {
            total: Costs::of(total),
            releases: changed
                .map(|(owner, sum)| ((*owner).to_owned(), Costs::of(*sum)))
                .collect(),
            nodes_before: WholeNodes::of(&sides[0].plan),
            nodes_after: WholeNodes::of(&sides[1].plan),
            default_pool: sides[1].uses_default_pool.then_some(DEFAULT_POOL),
            price_source: sides[1].price_source.clone(),
            unknown,
        })
    }
}

impl Costs {
    fn of([before, after]: [i128; 2]) -> Self {
        let dollars = |units: i128| units as f64 / UNIT.recip().round();
        Self {
            hourly_cost_before: dollars(before),
            hourly_cost_after: dollars(after),
            hourly_cost_change: dollars(after - before),
        }
    }
}

impl WholeNodes {
    fn of(plan: &Plan) -> Self {
        Self {
            count: plan.new_nodes.len(),
            hourly_cost: plan.hourly_cost,
            fits: plan.fits,
        }
    }
}

fn price(mut inputs: PlanInput, cluster: Option<&Input>) -> Result<PricedSide, Error> {
    let pools_of = |inputs: &PlanInput| {
        Ok::<_, Error>(
            inputs
                .supply(&inputs.store(), &mut Caveats::default())?
                .input,
        )
    };
    let mut pools = pools_of(&inputs)?;
    if let Some(cluster) =
        cluster.filter(|cluster| pools.pools.is_empty() && !cluster.pools.is_empty())
    {
        pools = cluster.clone();
    }
    let uses_default_pool = pools.pools.is_empty();
    if uses_default_pool {
        inputs.extra.extend(parse::objects(
            include_str!("default_pool.yaml"),
            Path::new("the default pool"),
            "default",
        )?);
        inputs.aws_files.subnets = None;
        pools = pools_of(&inputs)?;
    }
    let (store, mut caveats) = (inputs.store(), Caveats::default());
    let demand = Demand::of(
        &store,
        &inputs.cluster.pods,
        &inputs.dry_runs,
        inputs.at_max,
        &mut caveats,
    )?;
    let input = Input {
        pods: demand.at(DeployPhase::Steady).waiting,
        daemon_sets: demand.daemon_sets.clone(),
        nodes: Vec::new(),
        // Pods are priced by what they take, whoever has paid for it.
        commitments: Commitments::default(),
        ..pools
    };
    let failed = |error: davit_capacity::PlanError| Error::new(error.to_string());
    let plan = davit_capacity::plan(&input).map_err(failed)?;
    uncounted::find(&store, &demand, &input, &plan, &mut caveats);
    let pod_of = |id: &str| {
        let workload = demand
            .workloads
            .iter()
            .find(|workload| workload.id == id)
            .map(|workload| &workload.pod);
        workload.or_else(|| {
            demand
                .daemon_sets
                .iter()
                .find(|set| set.workload == id)
                .map(|set| &set.pod)
        })
    };
    let (rows, pods): (Vec<_>, Vec<Arc<Pod>>) = demand
        .rows()
        .into_iter()
        .filter_map(|row| pod_of(&row.workload).cloned().map(|pod| (row, pod)))
        .unzip();
    let prices = davit_capacity::pod_prices(&input, &pods).map_err(failed)?;
    let workloads: Vec<_> = (rows.into_iter().zip(prices))
        .map(|(row, price)| Priced {
            owner: row.release.unwrap_or_else(|| row.workload.clone()),
            workload: row.workload,
            replicas: row.pods,
            price,
        })
        .collect();
    let unpriced: Vec<_> = workloads
        .iter()
        .filter(|priced| priced.price.is_none())
        .map(|priced| &priced.workload)
        .collect();
    let mut unknown: Vec<_> = caveats.uncounted.iter().map(ToString::to_string).collect();
    if !unpriced.is_empty() {
        unknown.push(format!(
            "Pods that request what no priced type of the pools has: {}",
            some_of(unpriced)
        ));
    }
    Ok(PricedSide {
        workloads,
        plan,
        price_source: input.catalogue.describe_prices(),
        uses_default_pool,
        unknown,
    })
}
