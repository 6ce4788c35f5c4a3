//! What is on a node before the plan puts anything there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::constraints::CounterRegistry;
use super::counters::{Constraints, PodTallies};
use super::locations;
use super::profiles::ProfileFilter;
use crate::index::{ProfileId, ProfileSet, SubnetId};
use crate::vector::{Dimensions, POD_ADDRESSES, POD_SLOTS, Vector};
use crate::volumes::VolumeLimits;
use crate::{Input, InstanceType, Node, Pod, keys};

/// The pods on a node that the plan does not choose: those that run there, and DaemonSet pods.
#[derive(Clone, Default)]
pub(crate) struct BoundPods {
    pub(crate) need: Vector,
    pub(crate) tallies: PodTallies,
    /// The DaemonSets whose pod does not run there yet, by their position in the input.
    pub(crate) daemon_sets: Vec<usize>,
}

impl BoundPods {
    pub(crate) fn pods(&self) -> u32 {
        self.need[POD_SLOTS] as u32
    }

    pub(crate) fn host_network_pods(&self) -> u32 {
        (self.need[POD_SLOTS] - self.need[POD_ADDRESSES]) as u32
    }

    fn add(&mut self, known: &PodFootprint, count: u32) {
        self.need.add(&known.need, count.into());
        self.tallies.add(&known.tallies, count);
    }
}

/// A node of the input.
pub(crate) struct ExistingNode<'a> {
    pub(crate) profile: ProfileId,
    pub(crate) bound_pods: BoundPods,
    pub(crate) room: Vector,
    /// Set if more pods on it would take subnet addresses that no reservation covers.
    pub(crate) growth: Option<AddressGrowth<'a>>,
    /// DaemonSets that belong on it and do not fit.
    pub(crate) unfit_daemon_sets: Vec<usize>,
}

/// What it takes to work out the addresses that more pods on an existing node would need.
pub(crate) struct AddressGrowth<'a> {
    pub(crate) instance: &'a InstanceType,
    pub(crate) subnet: Option<SubnetId>,
    pub(crate) pod_subnet: Option<SubnetId>,
    pub(crate) max_pods: u32,
    /// The pods with an address that it has now.
    pub(crate) served: u32,
}

/// What one bound pod takes of its node, and adds to the counters.
struct PodFootprint {
    need: Vector,
    tallies: PodTallies,
}

/// The constraints that running pods and DaemonSet pods put on others. Equal pods share one
/// allocation, whose memory address is the key.
pub(super) type RunningConstraints<'a> = FxHashMap<*const Pod, (&'a Pod, Constraints)>;

pub(super) fn running_constraints<'a>(
    input: &'a Input,
    counters: &mut CounterRegistry<'a>,
    filter: &ProfileFilter<'_, 'a>,
) -> RunningConstraints<'a> {
    let running = input
        .nodes
        .iter()
        .flat_map(|node| &node.pods)
        .map(|group| &group.pod);
    let mut constraints = RunningConstraints::default();
    for pod in running.chain(input.daemon_sets.iter().map(|daemons| &daemons.pod)) {
        constraints
            .entry(Arc::as_ptr(pod))
            .or_insert_with(|| (pod, counters.running_constraints(pod, filter)));
    }
    constraints
}

/// Works out the bound pods of existing and of new nodes.
pub(super) struct BoundPodsBuilder<'a> {
    input: &'a Input,
    known: FxHashMap<*const Pod, PodFootprint>,
    /// The profiles that each DaemonSet runs on.
    daemon_profiles: Vec<ProfileSet>,
}

impl<'a> BoundPodsBuilder<'a> {
    pub(super) fn new(
        input: &'a Input,
        constraints: RunningConstraints<'a>,
        dimensions: &Dimensions<'_>,
        counters: &CounterRegistry<'a>,
        filter: &mut ProfileFilter<'_, 'a>,
    ) -> Self {
        let known = constraints
            .into_iter()
            .map(|(address, (pod, constraints))| {
                let tallies = counters.pod_tallies(&counters.counted_by(pod), constraints.iter());
                (
                    address,
                    PodFootprint {
                        need: dimensions.need(pod),
                        tallies,
                    },
                )
            });
        let daemon_profiles = input
            .daemon_sets
            .iter()
            .map(|daemons| filter.running(&daemons.pod));
        Self {
            input,
            known: known.collect(),
            daemon_profiles: daemon_profiles.collect(),
        }
    }

    fn daemons_at(&self, profile: ProfileId) -> impl Iterator<Item = usize> {
        (0..self.daemon_profiles.len())
            .filter(move |daemons| self.daemon_profiles[*daemons].contains(profile))
    }

    pub(super) fn new_node(&self, profile: ProfileId) -> BoundPods {
        let mut bound_pods = BoundPods::default();
        for index in self.daemons_at(profile) {
            bound_pods.add(
                &self.known[&Arc::as_ptr(&self.input.daemon_sets[index].pod)],
                1,
            );
            bound_pods.daemon_sets.push(index);
        }
        bound_pods
    }

    pub(super) fn existing(
        &self,
        node: &'a Node,
        profile: ProfileId,
        dimensions: &Dimensions<'_>,
        volume_limits: &VolumeLimits<'_>,
    ) -> ExistingNode<'a> {
        let input = self.input;
        let mut bound_pods = BoundPods::default();
        for group in node.pods.iter().filter(|group| group.count > 0) {
            bound_pods.add(&self.known[&Arc::as_ptr(&group.pod)], group.count);
        }
        let served = bound_pods.need[POD_ADDRESSES] as u32;
        // A node that serves more pods than its type allows has another network than we assume.
        let instance = node
            .labels
            .get(keys::INSTANCE_TYPE)
            .and_then(|name| input.catalogue.get(name));
        let instance = instance.filter(|instance| served <= input.cni.pod_addresses(instance));
        let mut allocatable = dimensions.room(&node.allocatable, |driver| {
            volume_limits.of_node(node, driver)
        });
        allocatable[POD_ADDRESSES] = instance
            .map_or(u32::MAX, |instance| input.cni.pod_addresses(instance))
            .into();
        let room = |bound_pods: &BoundPods| {
            allocatable.zip(&bound_pods.need, |all, used| (all - used).max(0.0))
        };

        let mut unfit_daemon_sets = Vec::new();
        for index in self.daemons_at(profile).filter(|_| !node.unschedulable) {
            let daemons = &input.daemon_sets[index];
            let known = &self.known[&Arc::as_ptr(&daemons.pod)];
            if node
                .pods
                .iter()
                .any(|group| group.workload == daemons.workload)
            {
                continue;
            }
            if known.need.fits(&room(&bound_pods))
                && known.tallies.on_node.room(&bound_pods.tallies.on_node) > 0
            {
                bound_pods.add(known, 1);
                bound_pods.daemon_sets.push(index);
            } else {
                unfit_daemon_sets.push(index);
            }
        }
        let subnet = node
            .unreserved_subnet
            .as_ref()
            .and_then(|id| input.subnets.iter().position(|s| s.id == *id))
            .map(SubnetId::from);
        let growth = instance
            .zip(subnet)
            .map(|(instance, subnet)| AddressGrowth {
                instance,
                subnet: Some(subnet),
                pod_subnet: locations::pod_subnet(input, &input.subnets[usize::from(subnet)].zone),
                max_pods: allocatable[POD_SLOTS] as u32,
                served,
            });
        ExistingNode {
            profile,
            room: room(&bound_pods),
            bound_pods,
            growth,
            unfit_daemon_sets,
        }
    }
}
