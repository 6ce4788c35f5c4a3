//! What `davit plan` answers. Its JSON form is a contract: fields are only ever added.

use std::collections::BTreeMap;

use davit_capacity::{CPU, Input, MEMORY, NewNode, Plan, Resources, Usd};
use serde::Serialize;

/// A capacity plan, with the releases and workloads that it was made for.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The version of this format.
    pub schema_version: u32,
    /// The plan for the deploy's peak: the steady state, surge pods, hooks and jobs together.
    #[serde(flatten)]
    pub plan: Plan,
    /// What is needed once the deploy has settled.
    pub steady: Steady,
    /// The selected releases, in helmfile's order.
    pub releases: Vec<ReleaseRow>,
    /// Every workload of the releases or manifests.
    pub workloads: Vec<WorkloadRow>,
    /// What the plan could not see.
    pub unknown: Vec<String>,
}

/// The plan without the pods that go away again.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steady {
    /// Whether nothing is unplaced.
    pub fits: bool,
    /// How many new nodes.
    pub new_nodes: usize,
    /// What they cost.
    pub hourly_cost: Usd,
}

impl From<&Plan> for Steady {
    fn from(plan: &Plan) -> Self {
        Self {
            fits: plan.fits,
            new_nodes: plan.new_nodes.len(),
            hourly_cost: plan.hourly_cost,
        }
    }
}

/// What a deploy would do to a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PlannedChange {
    /// It is not there yet.
    Install,
    /// It differs.
    Upgrade,
    /// It has `installed: false`, and is there.
    Uninstall,
    /// Nothing.
    Unchanged,
    /// There is no cluster to compare with.
    Unknown,
}

/// One release.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseRow {
    /// Its id, as in `needs`.
    pub id: String,
    /// What would be done.
    pub change: PlannedChange,
    /// The ids that it needs.
    pub needs: Vec<String>,
    /// Its share of the new nodes' cost, by the CPU and memory that its pods request on each.
    pub hourly_cost: Usd,
}

/// One workload.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRow {
    /// `namespace/Kind/name`.
    pub workload: String,
    /// The id of its release.
    pub release: Option<String>,
    /// Its pods in the steady state. `None` for a DaemonSet.
    pub pods: Option<u32>,
    /// Its pods that are on a node now.
    pub running: u32,
    /// Its further pods at the peak.
    pub transient: u32,
    /// What each pod requests.
    pub requests: Resources,
}

impl Report {
    pub(super) const SCHEMA_VERSION: u32 = 1;
}

/// Splits each new node's price among its workloads. The allowance for kube-scheduler is
/// charged to none of them.
pub(super) fn cost_by_workload<'a>(input: &'a Input, plan: &Plan) -> BTreeMap<&'a str, f64> {
    let mut costs = BTreeMap::new();
    for node in plan.new_nodes.iter().filter(|node| !node.shares.is_empty()) {
        let planned = node.shares.iter().map(|share| {
            let group = &input.pods[share.group];
            (
                &group.workload,
                f64::from(share.count) * weight(node, &group.pod.requests),
            )
        });
        let daemons = input
            .daemon_sets
            .iter()
            .filter(|set| node.daemon_sets.contains(&set.workload));
        let daemons = daemons.map(|set| (&set.workload, weight(node, &set.pod.requests)));
        let weights: Vec<_> = planned.chain(daemons).collect();
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        let price =
            node.hourly_cost.unwrap_or_default().dollars() - node.allowance_hourly_cost.dollars();
        for (workload, weight) in weights {
            *costs.entry(workload.as_str()).or_default() += price * weight / total;
        }
    }
    costs
}

/// A pod's share of a node. One that requests nothing still weighs a little.
fn weight(node: &NewNode, requests: &Resources) -> f64 {
    let share = |name| requests.get(name) as f64 / node.allocatable.get(name).max(1) as f64;
    (share(CPU) + share(MEMORY)).max(1e-6)
}
