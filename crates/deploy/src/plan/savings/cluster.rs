//! The model of a cluster that consolidation changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_capacity::{
    CPU, CapacityType, Commitments, Eviction, Input, MEMORY, Node, NodePrice, PODS, PodGroup,
    Resources, Share, Usd, keys,
};

use super::super::prices::PricedNode;
use super::report::BlockerCause;

#[derive(Clone)]
pub(super) struct Cluster {
    /// The planner's input without nodes and pods. Its subnets, capacity reservations and
    /// commitments count what the machines take as free.
    pub(super) input: Input,
    pub(super) machines: Vec<Machine>,
    /// What the machines' shares refer to.
    pub(super) groups: Vec<MovablePods>,
    pub(super) min_saving: f64,
    /// By pool, how many nodes its budgets let go at a time.
    pub(super) drained_at_once: BTreeMap<String, usize>,
    /// What the instances of today cost in capacity reservations. That is due without them too.
    pub(super) reserved_cost: Usd,
}

/// Equal pods that a controller makes again on another node.
#[derive(Clone)]
pub(super) struct MovablePods {
    pub(super) group: PodGroup,
    /// The architectures that their pool has today. Their images may run on no other.
    pub(super) architectures: Arc<BTreeSet<String>>,
    /// The capacity types that their pool has today.
    pub(super) capacity_types: Arc<BTreeSet<String>>,
    pub(super) eviction: Eviction,
    pub(super) has_volumes: bool,
}

/// A node of today, or one that consolidation would launch.
#[derive(Clone)]
pub(super) struct Machine {
    /// The node, with only the pods that end with it. Clones of the model share it.
    pub(super) node: Arc<Node>,
    pub(super) movable: Vec<Share>,
    pub(super) pool: String,
    pub(super) price: Option<Arc<NodePrice>>,
    /// Whether the controller would replace it for the price of its disks.
    pub(super) disks_count: bool,
    /// What it counts against its pool's limits.
    pub(super) capacity: Resources,
    pub(super) subnet: Option<String>,
    /// Machines of one batch go only together. They hold their pods as the planner packed them, which
    /// is tighter than kube-scheduler would, so removing one would drop the allowance among them.
    pub(super) batch: usize,
    pub(super) blockers: Vec<Blocker>,
    /// Whether it stays whatever changes, since it cannot be judged.
    pub(super) is_kept: bool,
    /// A workload on it for which no pool has a node, with the reason.
    pub(super) no_room: Option<(String, String)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Blocker {
    pub(super) cause: BlockerCause,
    pub(super) object: String,
}

impl Machine {
    pub(super) fn may_go(&self) -> bool {
        !self.is_kept && self.blockers.is_empty()
    }

    pub(super) fn label(&self, key: &str) -> &str {
        self.node.labels.get(key).map_or("", String::as_str)
    }

    pub(super) fn is_spot(&self) -> bool {
        self.label(keys::CAPACITY_TYPE) == CapacityType::Spot.as_str()
    }

    pub(super) fn priced(&self) -> Option<PricedNode<'_>> {
        self.price.as_ref().map(|price| PricedNode {
            instance_type: &price.instance_type,
            zone: &price.zone,
            capacity_type: price.capacity_type,
        })
    }
}

impl Cluster {
    /// The bill: what is paid in advance, and what the machines add to it.
    pub(super) fn hourly_cost(&self) -> Usd {
        self.prepaid_cost() + self.input.commitments.clone().charge(self.prices())
    }

    /// What is due whichever machines run.
    pub(super) fn prepaid_cost(&self) -> Usd {
        self.input.commitments.fees() + self.reserved_cost
    }

    pub(super) fn prices(&self) -> impl Iterator<Item = &NodePrice> {
        (self.machines.iter()).filter_map(|machine| machine.price.as_deref())
    }

    /// What the machines leave of the commitments, but for those at the ascending indices `without`.
    pub(super) fn unused_commitments(&self, without: &[usize]) -> Commitments {
        let mut unused = self.input.commitments.clone();
        if !unused.is_empty() {
            let others = (self.machines.iter().enumerate())
                .filter(|(at, _)| without.binary_search(at).is_err());
            unused.charge(others.filter_map(|(_, machine)| machine.price.as_deref()));
        }
        unused
    }

    /// The batches in which the controller would evict the pods of these machines.
    pub(super) fn eviction_batches(&self, sources: &[usize]) -> Vec<Vec<Share>> {
        let machines = || sources.iter().map(|at| &self.machines[*at]);
        let pools: BTreeSet<_> = machines().map(|own| &own.pool).collect();
        let budgets = pools
            .into_iter()
            .filter_map(|pool| self.drained_at_once.get(pool));
        let pods: Vec<_> = machines().map(|own| &own.movable).collect();
        davit_capacity::eviction_batches(
            &pods,
            budgets.copied().fold(0, usize::saturating_add),
            |group| self.groups[group].eviction,
        )
    }

    /// The part of a machine's price that pays for CPU and memory which no pod requests.
    pub(super) fn idle_dollars(&self, machine: &Machine) -> f64 {
        machine
            .price
            .as_deref()
            .map_or(Usd(0), NodePrice::total)
            .dollars()
            * (1.0 - self.usage(machine))
    }

    /// The share of its CPU or of its memory that a machine's movable pods request, whichever is more.
    pub(super) fn usage(&self, machine: &Machine) -> f64 {
        let share = |resource| {
            let requests = machine.movable.iter().map(|share| {
                let pod = &self.groups[share.group].group.pod;
                pod.requests.get(resource) as f64 * f64::from(share.count)
            });
            requests.sum::<f64>() / machine.node.allocatable.get(resource).max(1) as f64
        };
        share(CPU).max(share(MEMORY)).min(1.0)
    }

    /// The addresses that the CNI takes for a machine's pods; zero for an unknown type.
    pub(super) fn addresses(&self, machine: &Machine) -> u32 {
        let Some(instance) = self.input.catalogue.get(machine.label(keys::INSTANCE_TYPE)) else {
            return 0;
        };
        let bound = machine.node.pods.iter().map(|pods| (pods, pods.count));
        let movable = machine.movable.iter();
        let movable = movable.map(|share| (&self.groups[share.group].group, share.count));
        let pods = bound.chain(movable);
        let pods = pods.filter_map(|(group, count)| (!group.pod.host_network).then_some(count));
        let max_pods = machine.node.allocatable.get(PODS) as u32;
        let taken = self.input.cni.addresses(instance, pods.sum(), max_pods);
        taken.total()
    }

    pub(super) fn total_addresses(&self) -> u64 {
        let each = self.machines.iter().map(|machine| self.addresses(machine));
        each.map(u64::from).sum()
    }
}
