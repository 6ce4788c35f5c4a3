//! What the checker works out once from the input, for all of its checks.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::final_node::FinalNode;
use crate::later_labels::LaterLabels;
use crate::volumes::VolumeLimits;
use crate::{Input, InstanceType, Labels, NewNode, PODS, Pool, keys};

/// The input, with what follows from it about nodes that do not exist yet.
pub(super) struct Facts<'a> {
    pub(super) input: &'a Input,
    pub(super) later_labels: LaterLabels<'a>,
    volume_limits: VolumeLimits<'a>,
    /// The CSI drivers that pending pods and DaemonSets use.
    drivers: BTreeSet<&'a str>,
    /// The labels of each instance type, worked out when they are first needed.
    type_labels: BTreeMap<&'a str, OnceCell<Labels>>,
    pools: BTreeMap<(&'a str, Option<&'a str>), &'a Pool>,
}

impl<'a> Facts<'a> {
    pub(super) fn of(input: &'a Input) -> Self {
        let daemons = input.daemon_sets.iter().map(|daemons| &daemons.pod);
        let pods = input.pods.iter().map(|group| &group.pod).chain(daemons);
        let types = input.catalogue.types().iter();
        Self {
            input,
            later_labels: LaterLabels::of(input),
            volume_limits: VolumeLimits::of(input),
            drivers: pods
                .flat_map(|pod| pod.volumes.keys())
                .map(String::as_str)
                .collect(),
            type_labels: types
                .map(|instance| (instance.name.as_str(), OnceCell::new()))
                .collect(),
            pools: input
                .pools
                .iter()
                .map(|pool| ((pool.name.as_str(), pool.label()), pool))
                .collect(),
        }
    }

    /// The pool of a new node. A NodePool and a machine pool may have the same name.
    pub(super) fn pool(&self, node: &NewNode) -> Option<&'a Pool> {
        let label = node.labels.get(keys::NODE_POOL).map(String::as_str);
        self.pools.get(&(node.pool.as_str(), label)).copied()
    }

    /// The labels of a type of the input's catalogue.
    pub(super) fn labels(&self, instance: &InstanceType) -> &Labels {
        self.type_labels[instance.name.as_str()].get_or_init(|| instance.labels())
    }

    pub(super) fn volume_limits_of(&self, node: &crate::Node) -> BTreeMap<&'a str, u32> {
        let limit = |driver: &&'a str| Some((*driver, self.volume_limits.of_node(node, driver)?));
        self.drivers.iter().filter_map(limit).collect()
    }

    /// Gives a new node the room that it has as this type, before any cap on its pods.
    pub(super) fn size<'n>(&self, node: &mut FinalNode<'n>, pool: &Pool, instance: &InstanceType)
    where
        'a: 'n,
    {
        node.allocatable = pool.node_size(instance, &self.input.cni).allocatable;
        let max_pods = node.allocatable.get(PODS) as u32;
        let limit = |driver: &&'a str| {
            Some((
                *driver,
                self.volume_limits
                    .of_new_node(pool, instance, max_pods, driver)?,
            ))
        };
        node.volume_limits = self.drivers.iter().filter_map(limit).collect();
    }

    /// Puts the DaemonSets that will run there on a new node of this type.
    pub(super) fn add_daemons<'n>(
        &self,
        node: &mut FinalNode<'n>,
        pool: &Pool,
        instance: &InstanceType,
    ) where
        'a: 'n,
    {
        let later = self.later_labels.of_new_node(pool, instance);
        for daemons in &self.input.daemon_sets {
            if node.runs(&daemons.pod, &later) {
                node.add_daemon(daemons);
            }
        }
    }
}
