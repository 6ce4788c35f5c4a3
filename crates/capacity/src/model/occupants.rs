//! What is on a node before the plan puts anything there.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::counters::{Presence, Rules};
use super::locations;
use super::rules::Counters;
use super::sites::Admission;
use crate::bits::BitSet;
use crate::vector::{ADDRESSES, Dimensions, SLOTS, Vector};
use crate::{Input, InstanceType, Node, Pod, keys};

/// Pods that the plan does not move.
#[derive(Clone, Default)]
pub(crate) struct Occupants {
    pub(crate) need: Vector,
    pub(crate) marks: Presence,
    /// The DaemonSets among them that the plan adds, by index.
    pub(crate) daemon_sets: Vec<usize>,
}

impl Occupants {
    pub(crate) fn pods(&self) -> u32 {
        self.need[SLOTS] as u32
    }

    pub(crate) fn host_network_pods(&self) -> u32 {
        (self.need[SLOTS] - self.need[ADDRESSES]) as u32
    }

    fn add(&mut self, known: &Known, count: u32) {
        self.need.add(&known.need, count.into());
        self.marks.add(&known.marks, count);
    }
}

/// A node of the input.
pub(crate) struct Existing<'a> {
    pub(crate) site: usize,
    pub(crate) occupants: Occupants,
    pub(crate) room: Vector,
    /// Where its growth takes addresses that nothing has reserved.
    pub(crate) growth: Option<Growth<'a>>,
    /// DaemonSets that belong on it and do not fit.
    pub(crate) crowded_out: Vec<usize>,
}

pub(crate) struct Growth<'a> {
    pub(crate) instance: &'a InstanceType,
    pub(crate) subnet: Option<usize>,
    pub(crate) pod_subnet: Option<usize>,
    pub(crate) max_pods: u32,
    /// The pods with an address that it has now.
    pub(crate) served: u32,
}

struct Known {
    need: Vector,
    marks: Presence,
}

/// The standing rules of running pods and DaemonSets, by the address of the shared pod.
pub(super) type StandingRules<'a> = FxHashMap<*const Pod, (&'a Pod, Rules)>;

pub(super) fn standing_rules<'a>(
    input: &'a Input,
    counters: &mut Counters<'a>,
    admission: &Admission<'_, 'a>,
) -> StandingRules<'a> {
    let running = input
        .nodes
        .iter()
        .flat_map(|node| &node.pods)
        .map(|group| &group.pod);
    let mut rules = StandingRules::default();
    for pod in running.chain(input.daemon_sets.iter().map(|daemons| &daemons.pod)) {
        rules
            .entry(Arc::as_ptr(pod))
            .or_insert_with(|| (pod, counters.standing_rules(pod, admission)));
    }
    rules
}

/// Works out the occupants of nodes.
pub(super) struct Census<'a> {
    input: &'a Input,
    known: FxHashMap<*const Pod, Known>,
    /// By DaemonSet.
    daemon_sites: Vec<BitSet>,
}

impl<'a> Census<'a> {
    pub(super) fn new(
        input: &'a Input,
        rules: StandingRules<'a>,
        dimensions: &Dimensions<'_>,
        counters: &Counters<'a>,
        admission: &mut Admission<'_, 'a>,
    ) -> Self {
        let known = rules.into_iter().map(|(address, (pod, rules))| {
            let marks = counters.presence(&counters.counting(pod), rules.iter());
            (
                address,
                Known {
                    need: dimensions.need(pod),
                    marks,
                },
            )
        });
        let daemon_sites = input
            .daemon_sets
            .iter()
            .map(|daemons| admission.admitted(&daemons.pod));
        Self {
            input,
            known: known.collect(),
            daemon_sites: daemon_sites.collect(),
        }
    }

    fn daemons_at(&self, site: usize) -> impl Iterator<Item = usize> {
        (0..self.daemon_sites.len())
            .filter(move |daemons| self.daemon_sites[*daemons].contains(site))
    }

    pub(super) fn new_node(&self, site: usize) -> Occupants {
        let mut occupants = Occupants::default();
        for index in self.daemons_at(site) {
            occupants.add(
                &self.known[&Arc::as_ptr(&self.input.daemon_sets[index].pod)],
                1,
            );
            occupants.daemon_sets.push(index);
        }
        occupants
    }

    pub(super) fn existing(
        &self,
        node: &'a Node,
        site: usize,
        dimensions: &Dimensions<'_>,
    ) -> Existing<'a> {
        let input = self.input;
        let mut occupants = Occupants::default();
        for group in node.pods.iter().filter(|group| group.count > 0) {
            occupants.add(&self.known[&Arc::as_ptr(&group.pod)], group.count);
        }
        let served = occupants.need[ADDRESSES] as u32;
        // A node that serves more pods than its type allows has another network than we assume.
        let instance = node
            .labels
            .get(keys::INSTANCE_TYPE)
            .and_then(|name| input.catalogue.get(name));
        let instance = instance.filter(|instance| served <= input.cni.pod_addresses(instance));
        let mut allocatable = dimensions.vector(&node.allocatable);
        allocatable[ADDRESSES] = instance
            .map_or(u32::MAX, |instance| input.cni.pod_addresses(instance))
            .into();
        let room = |occupants: &Occupants| {
            allocatable.zip(&occupants.need, |all, used| (all - used).max(0.0))
        };

        let mut crowded_out = Vec::new();
        for index in self.daemons_at(site).filter(|_| !node.unschedulable) {
            let daemons = &input.daemon_sets[index];
            let known = &self.known[&Arc::as_ptr(&daemons.pod)];
            if node
                .pods
                .iter()
                .any(|group| group.workload == daemons.workload)
            {
                continue;
            }
            if known.need.fits(&room(&occupants))
                && known.marks.node.room(&occupants.marks.node, &[]) > 0
            {
                occupants.add(known, 1);
                occupants.daemon_sets.push(index);
            } else {
                crowded_out.push(index);
            }
        }
        let subnet = node
            .unreserved_subnet
            .as_ref()
            .and_then(|id| input.subnets.iter().position(|s| s.id == *id));
        let growth = instance.zip(subnet).map(|(instance, subnet)| Growth {
            instance,
            subnet: Some(subnet),
            pod_subnet: locations::pod_subnet(input, &input.subnets[subnet].zone),
            max_pods: allocatable[SLOTS] as u32,
            served,
        });
        Existing {
            site,
            room: room(&occupants),
            occupants,
            growth,
            crowded_out,
        }
    }
}
