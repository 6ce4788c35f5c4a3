//! What `davit savings` answers. Its JSON form is a contract: fields are only ever added.

use davit_capacity::Usd;
use serde::Serialize;
use serde_json::Value;

use super::super::report::Uncounted;

/// A cluster's cost today, and after consolidation. Both rest on the same prices.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavingsReport {
    /// The version of this format.
    pub schema_version: u32,
    /// What the nodes with a known price cost now, with their disks and all that is prepaid.
    pub hourly_cost: Usd,
    /// What they would cost, with the same capacity types and architectures and every constraint kept.
    pub reachable_hourly_cost: Usd,
    /// The part of both that is due in any case: commitments, and today's reserved instances.
    pub prepaid_hourly_cost: Usd,
    /// The part of today's cost that is for disks.
    pub disk_hourly_cost: Usd,
    /// The same part of the reachable cost.
    pub reachable_disk_hourly_cost: Usd,
    /// The nodes that are missing from the costs, since their price is not known.
    pub unpriced_nodes: usize,
    /// The Savings Plans and Reserved Instances that are declared.
    pub commitments: Vec<CommitmentRow>,
    /// Whether every node could be priced and judged.
    pub complete: bool,
    /// Where the prices come from, and when.
    pub price_source: String,
    /// A sentence that says so if the prices are not all those of the nodes' region.
    pub price_caveat: Option<String>,
    /// How many nodes there are.
    pub nodes: usize,
    /// How many there would be.
    pub reachable_nodes: usize,
    /// The subnets' addresses that the nodes take, by the settings of the CNI.
    pub addresses: u64,
    /// Those that they would take.
    pub reachable_addresses: u64,
    /// Each NodePool and node group that has nodes, or would have.
    pub pools: Vec<PoolRow>,
    /// Further changes, each priced alone, the one that saves most first.
    pub options: Vec<OptionRow>,
    /// What keeps nodes that cost money, the dearest first.
    pub blockers: Vec<BlockerRow>,
    /// The NodePools and EC2NodeClasses that stand in for the node groups.
    pub node_pools: Vec<Value>,
    /// What could not be priced or moved.
    pub uncounted: Vec<Uncounted>,
    /// What the report takes for granted, as sentences.
    pub assumptions: Vec<String>,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

/// One NodePool or node group.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRow {
    /// Its name.
    pub name: String,
    /// Whether it is a node group today.
    pub node_group: bool,
    /// How many nodes it has.
    pub nodes: usize,
    /// What they cost, beyond what is prepaid.
    pub hourly_cost: Usd,
    /// How many it would have.
    pub reachable_nodes: usize,
    /// What those would cost.
    pub reachable_hourly_cost: Usd,
}

/// One commitment.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentRow {
    /// Its name.
    pub name: String,
    /// Its fee, if that is declared.
    pub hourly_cost: Option<Usd>,
    /// The share of it that the nodes use, from 0 to 1.
    pub utilization: f64,
    /// The share that they would use.
    pub reachable_utilization: f64,
}

/// A change that takes a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum OptionName {
    /// Pods without persistent volumes may run on spot.
    Spot,
    /// Pods may run on Arm types of the same size.
    Arm,
    /// Pools may launch later generations of their types.
    NewerFamilies,
    /// kube-scheduler scores by `MostAllocated`.
    MostAllocated,
}

/// The price of one option.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OptionRow {
    /// Which.
    pub name: OptionName,
    /// What all nodes would cost with it.
    pub hourly_cost: Usd,
    /// By how much that is below the reachable cost.
    pub hourly_saving: Usd,
}

/// The kinds of thing that keep a node. Those that `davit nodes` knows have the same names there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum BlockerCause {
    /// A PodDisruptionBudget allows no eviction.
    PodDisruptionBudget,
    /// An annotation on a pod or a node forbids the move.
    DoNotDisrupt,
    /// Nothing would make a pod again.
    BarePod,
    /// A pool's disruption budgets never let a node go.
    Budget,
    /// A pool's consolidation policy keeps the node.
    Policy,
    /// A pool keeps a fixed number of nodes.
    FixedPool,
    /// A workload's spread or anti-affinity needs more nodes than its requests do.
    Spread,
}

/// The price of one blocker.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockerRow {
    /// Its kind.
    pub cause: BlockerCause,
    /// What to change, as `namespace/Kind/name` or `Kind/name`.
    pub object: String,
    /// How many nodes it bears on.
    pub nodes: usize,
    /// What consolidation would save further if those nodes could go.
    pub hourly_cost: Usd,
}

impl SavingsReport {
    pub(super) const SCHEMA_VERSION: u32 = 1;
}
