//! The snapshot that a plan is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    CapacityType, Catalogue, Cni, Commitments, DaemonSet, Labels, PodGroup, Pool, Resources, Share,
    Subnet, Taint,
};

/// Everything that the planner knows. The default is an empty cluster with the embedded catalogue.
#[derive(Clone, Debug)]
pub struct Input {
    /// The pods to place.
    pub pods: Vec<PodGroup>,
    /// If those pods are being moved, the [batches](crate::eviction_batches) in which they are
    /// evicted. Those of one batch reach kube-scheduler in any order, and any others come last.
    pub evictions: Vec<Vec<Share>>,
    /// DaemonSets. They take room on every new node, and on existing ones that lack their pod.
    pub daemon_sets: Vec<DaemonSet>,
    /// Nodes that exist or are still booting.
    pub nodes: Vec<Node>,
    /// Where new nodes may come from.
    pub pools: Vec<Pool>,
    /// Instance types and prices.
    pub catalogue: Arc<Catalogue>,
    /// Savings Plans and Reserved Instances, after the nodes that stay have used theirs.
    pub commitments: Commitments,
    /// Offerings that may not be launched now.
    pub blocked: Vec<Blocked>,
    /// Subnets, after [`usable`](crate::usable) has taken off what is promised to our nodes.
    /// Empty means no subnet data: addresses then bound the pods on a node, but not the nodes.
    pub subnets: Vec<Subnet>,
    /// The zones to use without subnet data. If this is empty too, they are those that nodes, pools
    /// and pods name, filled up to three.
    pub zones: Vec<Zone>,
    /// How pods get their addresses.
    pub cni: Cni,
    /// Labels of namespaces, for namespace selectors. `kubernetes.io/metadata.name` is implied.
    pub namespaces: BTreeMap<String, Labels>,
    /// How to plan.
    pub options: Options,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            pods: Vec::new(),
            evictions: Vec::new(),
            daemon_sets: Vec::new(),
            nodes: Vec::new(),
            pools: Vec::new(),
            catalogue: Catalogue::embedded(),
            commitments: Commitments::default(),
            blocked: Vec::new(),
            subnets: Vec::new(),
            zones: Vec::new(),
            cni: Cni::default(),
            namespaces: BTreeMap::new(),
            options: Options::default(),
        }
    }
}

/// How to plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Add the nodes that a simulation of kube-scheduler's own placement needs. On by default.
    pub allowance: bool,
    /// With the allowance, also find out what unlucky orders of arrival would add to the cost.
    pub highest_cost: bool,
    /// Also find out where kube-scheduler would put the pods. Each number gives other orders of arrival.
    pub scheduled: Option<u8>,
    /// Before a node is added or a pod is left out, see whether a simulation of kube-scheduler finds
    /// room for all on the nodes that are there. The planner fills those one after another, and can
    /// miss the very packing that an earlier plan chose them for.
    pub tries_scheduler: bool,
    /// How kube-scheduler scores nodes, which decides how much allowance is needed.
    pub scoring: Scoring,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            allowance: true,
            highest_cost: false,
            scheduled: None,
            tries_scheduler: false,
            scoring: Scoring::default(),
        }
    }
}

/// The scoring strategy of kube-scheduler's `NodeResourcesFit` plugin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scoring {
    /// Prefers the node with the most room left. This is kube-scheduler's default.
    #[default]
    LeastAllocated,
    /// Prefers the fullest node that still has room.
    MostAllocated,
}

/// An availability zone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Zone {
    /// Such as `us-east-1a`.
    pub name: String,
    /// Such as `use1-az1`, if known.
    pub id: Option<String>,
}

/// The region of a zone: `us-west-2` for `us-west-2a` and for `us-west-2-lax-1a`.
pub fn region_of(zone: &str) -> &str {
    let Some(digit) = zone.find(|c: char| c.is_ascii_digit()) else {
        return zone;
    };
    let end = zone[digit..].find(|c: char| !c.is_ascii_digit());
    end.map_or(zone, |end| &zone[..digit + end])
}

/// A node that exists or is still booting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// Its name, or its claim's. Also its hostname, where the labels give none.
    pub name: String,
    /// Its labels. The instance type among them gives its address limits.
    pub labels: Labels,
    /// Its taints. For a booting node, leave out those that will go by themselves.
    pub taints: Vec<Taint>,
    /// What pods may use in all, [`PODS`](crate::PODS) included.
    pub allocatable: Resources,
    /// The volumes that each CSI driver can attach, from its CSINode. Where EBS is missing, its
    /// limit follows from the instance type; other drivers then have none.
    pub volume_limits: BTreeMap<String, u32>,
    /// The pods on it, DaemonSets' too.
    pub pods: Vec<PodGroup>,
    /// It takes no more pods (cordoned, not ready, going away), but still counts for topology.
    pub unschedulable: bool,
    /// The subnet that more pods on it would draw addresses from. Leave it `None` when that is
    /// unknown, or when an [`AddressReservation`](crate::AddressReservation) already covers the
    /// node's growth.
    pub unreserved_subnet: Option<String>,
}

/// Offerings that may not be launched. A field that is `None` matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Blocked {
    /// The instance type.
    pub instance_type: Option<String>,
    /// The zone's name.
    pub zone: Option<String>,
    /// The capacity type.
    pub capacity_type: Option<CapacityType>,
}

impl Blocked {
    /// Whether it forbids this offering.
    pub(crate) fn covers(
        &self,
        instance_type: &str,
        zone: &str,
        capacity_type: CapacityType,
    ) -> bool {
        self.instance_type
            .as_ref()
            .is_none_or(|own| own == instance_type)
            && self.zone.as_ref().is_none_or(|own| own == zone)
            && self.capacity_type.is_none_or(|own| own == capacity_type)
    }
}
