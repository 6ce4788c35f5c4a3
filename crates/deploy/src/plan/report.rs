//! What `davit plan` answers. Its JSON form is a contract: fields are only ever added.

use std::collections::BTreeMap;
use std::fmt;

use davit_capacity::{CPU, Input, MEMORY, NewNode, Plan, Resources, Usd};
use serde::Serialize;

/// The resources by which pods ask for GPUs and their like.
pub const ACCELERATORS: [&str; 5] = [
    "amd.com/gpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
    "nvidia.com/gpu",
];

/// A capacity plan, with the releases and workloads that it was made for.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The version of this format.
    pub schema_version: u32,
    /// The plan for the deploy's peak: the steady state, surge pods, hooks and jobs together.
    #[serde(flatten)]
    pub plan: Plan,
    /// A sentence that says so if the prices are not all those of the nodes' region.
    pub price_caveat: Option<String>,
    /// Whether everything that needs room was counted.
    pub complete: bool,
    /// What is needed once the deploy has settled.
    pub steady: Steady,
    /// The selected releases, in helmfile's order.
    pub releases: Vec<ReleaseRow>,
    /// Every workload of the releases or manifests.
    pub workloads: Vec<WorkloadRow>,
    /// The nodes that a changed pool or class will have replaced.
    pub replaced_nodes: Vec<ReplacedNode>,
    /// What makes the plan incomplete.
    pub uncounted: Vec<Uncounted>,
    /// What the plan could not see, as sentences: first those of `uncounted`, then its assumptions.
    pub unknown: Vec<String>,
}

/// Something that a plan does not know.
#[derive(Clone, Debug, Serialize)]
pub struct Uncounted {
    /// What it is, as a phrase.
    pub what: String,
    /// The objects that it is about, most as `namespace/Kind/name`.
    pub objects: Vec<String>,
}

impl fmt::Display for Uncounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMED: usize = 20;
        f.write_str(&self.what)?;
        for (at, object) in self.objects.iter().take(NAMED).enumerate() {
            write!(f, "{} {object}", if at == 0 { ":" } else { "," })?;
        }
        match self.objects.len().saturating_sub(NAMED) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// A node that has drifted from its pool or class, or will with the deploy.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplacedNode {
    /// The name of the Node, or of its NodeClaim until it has joined.
    pub node: String,
    /// Its pool.
    pub pool: String,
    /// Its instance type, once it is launched.
    pub instance_type: Option<String>,
    /// What has changed.
    pub reason: String,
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
    /// Its share of the new nodes' cost, by the CPU, memory and GPUs that its pods request on each.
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
    /// Its share of the new nodes' cost.
    pub hourly_cost: Usd,
}

impl Report {
    pub(super) const SCHEMA_VERSION: u32 = 1;

    /// The sentences of `unknown`: those that make the plan incomplete, and the others.
    pub fn gaps_and_assumptions(&self) -> (&[String], &[String]) {
        self.unknown.split_at(self.uncounted.len())
    }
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
    // An accelerator is most of its node's price.
    let accelerators: f64 = ACCELERATORS.into_iter().map(share).sum();
    (share(CPU) + share(MEMORY) + 8.0 * accelerators).max(1e-6)
}
