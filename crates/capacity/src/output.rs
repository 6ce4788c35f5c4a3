//! The plan. Its JSON form is a contract: fields are only ever added.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::{CapacityType, Labels, Resources, Usd, Violation, Zone};

/// Where every waiting pod goes, and what that takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// Whether nothing is unplaced.
    pub fits: bool,
    /// What the new nodes with a known price add to the bill, with their disks and the allowance.
    pub hourly_cost: Usd,
    /// `hourly_cost` with the further nodes that the dearest simulated order of arrival needs, if
    /// [`Options::highest_cost`](crate::Options::highest_cost) asks for that.
    pub highest_hourly_cost: Usd,
    /// The part of `hourly_cost` that is for disks.
    pub disk_hourly_cost: Usd,
    /// What commitments and capacity reservations pay of their price. It is not in `hourly_cost`.
    pub covered_hourly_cost: Usd,
    /// The part of `hourly_cost` that is allowance for kube-scheduler's own placement.
    pub allowance_hourly_cost: Usd,
    /// No set of priced nodes that holds the pods planned for the new ones costs less.
    pub lower_bound_hourly_cost: Usd,
    /// New nodes whose price is unknown, and so missing from the costs.
    pub unpriced_nodes: u32,
    /// Where the prices come from and how old they are.
    pub price_source: String,
    /// Nodes to launch.
    pub new_nodes: Vec<NewNode>,
    /// Existing nodes that get more pods, in the input's order.
    pub existing_nodes: Vec<Placement>,
    /// Every subnet of the input.
    pub subnets: Vec<SubnetUse>,
    /// Pods that have no place.
    pub unplaced: Vec<Unplaced>,
    /// How many pods kube-scheduler, placing them its own way, may leave waiting on the plan's
    /// nodes. Zero where that is a tolerable few, or where the allowance is off.
    #[serde(skip)]
    pub may_stay_pending: u32,
    /// Where a simulation of kube-scheduler puts the pods, for each of the input's nodes and then
    /// each new node. `None` unless [`Options::scheduled`](crate::Options::scheduled) asks for it, and
    /// some order of arrival left no pod waiting.
    #[serde(skip)]
    pub scheduled: Option<Vec<Vec<Share>>>,
    /// The zones that nodes could be launched in. Without subnets or zones in the input, they are assumed.
    #[serde(skip)]
    pub zones: Vec<Zone>,
    /// The spreads that cannot use every domain that their pools offer. Each also has a warning.
    #[serde(skip)]
    pub narrowed_spreads: Vec<NarrowedSpread>,
    /// What the user should know, in whole sentences without a final stop.
    pub warnings: Vec<String>,
}

/// A topology spread that is left with fewer domains than its pools offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NarrowedSpread {
    /// An index into [`Input::pods`](crate::Input::pods).
    pub group: usize,
    /// The label whose values are the domains.
    pub topology_key: String,
    /// A domain that gets no node for these pods, such as `us-east-1c`.
    pub domain: String,
    /// Why it gets none.
    pub cause: Cause,
}

/// Some pods of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Share {
    /// An index into [`Input::pods`](crate::Input::pods).
    pub group: usize,
    /// How many.
    pub count: u32,
}

/// A node to launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewNode {
    /// Its pool.
    pub pool: String,
    /// The cheapest type that does.
    pub instance_type: String,
    /// Its zone's name.
    pub zone: String,
    /// Its subnet; `None` without subnet data.
    pub subnet: Option<String>,
    /// Under custom networking, the subnet that has all but one of its addresses.
    pub pod_subnet: Option<String>,
    /// How it is bought.
    pub capacity_type: CapacityType,
    /// What it adds to the bill; `None` if its price is unknown.
    pub hourly_cost: Option<Usd>,
    /// The part of that which is for its disks.
    pub disk_hourly_cost: Usd,
    /// What commitments or a capacity reservation pay of its price. It is not in `hourly_cost`.
    pub covered_hourly_cost: Usd,
    /// The id of the capacity reservation that it is launched into.
    pub capacity_reservation: Option<String>,
    /// The kubelet's `maxPods`. The node must be launched with it, or `reserved` does not hold.
    pub max_pods: u32,
    /// Whether `max_pods` was lowered because the subnet cannot spare a full node's addresses.
    pub capped: bool,
    /// The addresses that it takes with the planned pods.
    pub addresses: u32,
    /// The most addresses that it can come to take.
    pub reserved: u32,
    /// The /28 prefixes among `reserved`.
    pub reserved_prefixes: u32,
    /// Whether it is there only as allowance. Such a node has no planned pods.
    pub allowance: bool,
    /// The part of its price that is allowance: all of it, or a part of what it has to spare.
    pub allowance_hourly_cost: Usd,
    /// The planned pods by workload, without DaemonSets.
    pub pods: BTreeMap<String, u32>,
    /// The same pods by group.
    #[serde(skip)]
    pub shares: Vec<Share>,
    /// The DaemonSets that run on it.
    pub daemon_sets: Arc<Vec<String>>,
    /// What the planned pods and the DaemonSets request, and their number.
    pub requested: Resources,
    /// What pods may use in all. Its pod count is `max_pods`.
    pub allocatable: Resources,
    /// Its labels, all but the hostname.
    #[serde(skip)]
    pub labels: Arc<Labels>,
    /// Other types that would also do in the same subnet and capacity type, cheapest first. None
    /// of them can take more addresses than are reserved.
    #[serde(skip)]
    pub alternatives: Arc<Vec<Alternative>>,
}

impl NewNode {
    /// Its price, whoever pays it; `None` if unknown.
    pub fn price(&self) -> Option<Usd> {
        Some(self.hourly_cost? + self.covered_hourly_cost)
    }
}

/// Another instance type for a planned node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alternative {
    /// The type.
    pub instance_type: String,
    /// Its price with the node's disks, before any commitment; `None` if unknown.
    pub hourly_cost: Option<Usd>,
    /// The `maxPods` that it must be launched with.
    pub max_pods: u32,
}

/// More pods for an existing node.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The node's name.
    pub node: String,
    /// The added pods by workload, without DaemonSets.
    pub pods: BTreeMap<String, u32>,
    /// The same pods by group.
    #[serde(skip)]
    pub shares: Vec<Share>,
    /// What all pods on it then request, and their number.
    pub requested: Resources,
    /// What pods may use in all.
    pub allocatable: Resources,
}

/// What the plan takes from a subnet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SubnetUse {
    /// The subnet's id.
    pub id: String,
    /// Its zone's name.
    pub zone: String,
    /// Usable addresses before the plan.
    pub free: u32,
    /// Addresses that the planned pods take.
    pub needed: u32,
    /// The most that can come of the plan.
    pub reserved: u32,
    /// Usable /28 prefixes before the plan, if known.
    pub free_prefixes: Option<u32>,
    /// The /28 prefixes among `reserved`.
    pub reserved_prefixes: u32,
}

/// Pods that have no place, or nodes that a fixed pool cannot get.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unplaced {
    /// The workload, or for a fixed pool `NodePool/NAME` (`MachinePool/NAME` if it is anonymous).
    pub workload: String,
    /// An index into [`Input::pods`](crate::Input::pods); `None` for a DaemonSet or a fixed pool.
    #[serde(skip)]
    pub group: Option<usize>,
    /// How many.
    pub count: u32,
    /// The kind of obstacle.
    pub cause: Cause,
    /// The obstacle, with its figures.
    pub reason: String,
    /// The nearest change that would remove it.
    pub fix: String,
}

/// The kinds of obstacle, from the one met first to the one met last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Cause {
    /// No pool can launch a node.
    NoPool,
    /// No node has the labels that the pod or its volumes ask for.
    NodeSelector,
    /// A taint is not tolerated.
    Taint,
    /// No node is large enough.
    Resources,
    /// A host port is taken.
    HostPort,
    /// What would do is blocked for now.
    Unavailable,
    /// Topology spread, affinity or anti-affinity.
    Topology,
    /// A pool's limit, or the planner's own.
    Limit,
    /// A subnet is out of addresses.
    Addresses,
    /// The independent check rejected the place that the planner had found.
    CheckFailed,
    /// A volume cannot be bound, or cannot be shared. The planner is not asked about such pods.
    Volume,
}

/// Why no plan was made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// More than [`MAX_PODS`](crate::MAX_PODS) pods wait.
    #[error("{count} pods are more than the {max} that one plan takes; {largest} has the most", max = crate::MAX_PODS)]
    TooManyPods {
        /// How many wait.
        count: u64,
        /// The workload with the most.
        largest: String,
    },
    /// The pods ask for more distinct extended resources than the planner tracks.
    #[error("{resource} is one more than the {max} kinds of extended resource or volume that one plan takes", max = crate::vector::MAX_EXTENDED)]
    TooManyResources {
        /// The first that was too many.
        resource: String,
    },
    /// The independent check rejected the plan, and leaving pods out did not help.
    #[error(
        "davit's own check rejected the plan, so nothing is launched ({0}); please report this as a bug"
    )]
    Unsound(Violation),
}
