//! The answers. Their JSON form is a contract: fields are only ever added.

use std::collections::BTreeMap;

use davit_capacity::{NewNode, Resources, Usd};
use serde::Serialize;

use crate::stored::Reason;

/// Every node, and what would be done next.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodesReport {
    /// The version of this form.
    pub schema_version: u32,
    /// What the nodes with a known price cost with their disks: the commitments, and what they do
    /// not cover.
    pub hourly_cost: Usd,
    /// The part of that which is the fees of commitments.
    pub commitment_hourly_cost: Usd,
    /// What removing the empty nodes and the best consolidation would save, once timers, budgets
    /// and rollouts allow.
    pub hourly_saving: Usd,
    /// Where the prices come from.
    pub price_source: String,
    /// The totals of each pool, and first those of the nodes that are in none.
    pub pools: Vec<PoolReport>,
    /// The Nodes, and the claims that have none yet.
    pub nodes: Vec<NodeReport>,
    /// The disruptions that would be started now.
    #[serde(rename = "moves")]
    pub disruptions: Vec<DisruptionReport>,
    /// What qualifies the answer.
    pub warnings: Vec<String>,
}

/// The nodes of one pool, summed.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolReport {
    /// The NodePool or machine pool.
    pub name: Option<String>,
    /// How many nodes it has.
    pub nodes: usize,
    /// What those with a known price cost.
    pub hourly_cost: Usd,
    /// What their pods request, and the number of those.
    pub requested: Resources,
    /// What pods may use.
    pub allocatable: Resources,
}

impl PoolReport {
    pub(super) fn all(nodes: &[NodeReport]) -> Vec<Self> {
        let mut pools = BTreeMap::<_, Self>::new();
        for node in nodes {
            let pool = pools.entry(&node.pool).or_default();
            pool.name.clone_from(&node.pool);
            pool.nodes += 1;
            pool.hourly_cost = pool.hourly_cost + node.hourly_cost.unwrap_or_default();
            pool.requested.add(&node.requested, 1);
            pool.allocatable.add(&node.allocatable, 1);
        }
        pools.into_values().collect()
    }
}

/// One node, and where its pods would go.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// The version of this form.
    pub schema_version: u32,
    /// The node.
    pub node: NodeReport,
    /// The disruption that takes it away, now or once it may, or else what would happen if it alone went.
    #[serde(rename = "move")]
    pub disruption: Option<DisruptionReport>,
    /// Its pods that are opted in to getting a successor before they are evicted.
    pub surges: Vec<SurgeReport>,
    /// What qualifies the answer.
    pub warnings: Vec<String>,
}

/// Whether a pod gets its successor first.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SurgeReport {
    /// `namespace/name`.
    pub pod: String,
    /// `applies`, `starting`, `failed`, `notReady` or `excluded`.
    pub state: &'static str,
    /// The same for people, with the cause.
    pub message: String,
}

/// A node.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    /// The Node's name, or its claim's until it has joined.
    pub name: String,
    /// Its NodeClaim.
    pub claim: Option<String>,
    /// Its NodePool or machine pool.
    pub pool: Option<String>,
    /// Its instance type.
    pub instance_type: Option<String>,
    /// Its zone.
    pub zone: Option<String>,
    /// `on-demand`, `spot` or `reserved`.
    pub capacity_type: davit_capacity::CapacityType,
    /// Its price with its disks, before any commitment, if known.
    pub hourly_cost: Option<Usd>,
    /// What its pods request, and their number.
    pub requested: Resources,
    /// What pods may use.
    pub allocatable: Resources,
    /// The addresses that the CNI takes for its present pods, if its type is known.
    pub addresses: Option<u32>,
    /// The addresses that its claim has reserved.
    pub reserved: Option<u32>,
    /// How it differs from what its pool would launch now.
    pub drift: Option<String>,
    /// What becomes of it.
    #[serde(rename = "fate")]
    pub outcome: NodeOutcome,
    /// Why, in one word: the disruption's reason, or the kind of thing that keeps it.
    pub cause: &'static str,
    /// Why, for people.
    pub message: String,
}

/// What becomes of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeOutcome {
    /// It stays.
    Kept,
    /// The next pass would start a disruption for it.
    Due,
    /// Its disruption has started, and waits for replacements or for its turn.
    Leaving,
    /// It is being drained and ended.
    Draining,
}

/// Nodes that go together.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionReport {
    /// Why.
    pub reason: Reason,
    /// The nodes that go.
    pub nodes: Vec<String>,
    /// By how much the bill falls without them.
    pub hourly_cost_before: Usd,
    /// What the new nodes cost.
    pub hourly_cost_after: Usd,
    /// The nodes that are launched first.
    pub new_nodes: Vec<NewNode>,
    /// Where each pod is planned to go. kube-scheduler has the last word.
    pub pods: Vec<PodReport>,
}

/// A pod of a disruption. With neither destination, it has no place.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    /// `namespace/name`.
    pub pod: String,
    /// The node that it is on.
    pub from: String,
    /// A node that exists.
    pub to_node: Option<String>,
    /// An index into the disruption's new nodes.
    pub to_new_node: Option<usize>,
}
