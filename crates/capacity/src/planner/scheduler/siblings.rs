//! The pods that kube-scheduler's default constraints spread a pod away from: those of its ReplicaSet
//! or StatefulSet, whether they run already or have just been bound.

use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

use crate::PodGroup;
use crate::index::{GroupId, NodeId, ProfileId};
use crate::model::Model;

/// Some pods of one controller on one node.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub(super) node: NodeId,
    pub(super) profile: ProfileId,
    pub(super) count: u32,
}

pub(super) struct Siblings {
    /// The number of each group's controller, if its pods are spread by default.
    controllers: TiVec<GroupId, Option<usize>>,
    /// By controller: its pods, and how many of these entries are for running ones, which come first.
    pods: Vec<(Vec<Placed>, usize)>,
}

impl Siblings {
    pub(super) fn new(model: &Model<'_>) -> Self {
        let mut numbers = FxHashMap::default();
        let controllers = model.pods.iter().map(|group| {
            let next = numbers.len();
            (group.pod.spread_by_default && group.pod.spread.is_empty())
                .then(|| *numbers.entry(controller(group)).or_insert(next))
        });
        let controllers = controllers.collect();
        let mut pods = vec![(Vec::new(), 0); numbers.len()];
        for (node, existing) in model
            .nodes
            .iter_enumerated()
            .filter(|_| !numbers.is_empty())
        {
            for group in &existing.pods {
                if let Some(number) = numbers.get(&controller(group)) {
                    let (placed, running) = &mut pods[*number];
                    placed.push(Placed {
                        node,
                        profile: model.existing[node].profile,
                        count: group.count,
                    });
                    *running += 1;
                }
            }
        }
        Self { controllers, pods }
    }

    /// Forgets the pods that a simulation has bound.
    pub(super) fn reset(&mut self) {
        for (placed, running) in &mut self.pods {
            placed.truncate(*running);
        }
    }

    /// Empty for a group that is not spread by default.
    pub(super) fn of(&self, group: GroupId) -> &[Placed] {
        self.controllers[group].map_or(&[], |number| &self.pods[number].0)
    }

    /// Adds pods of a group. Returns whether they count, since it is spread by default.
    pub(super) fn add(&mut self, group: GroupId, placed: Placed) -> bool {
        let pods = self.controllers[group].map(|number| &mut self.pods[number].0);
        pods.map(|pods| pods.push(placed)).is_some()
    }
}

/// Each revision of a Deployment has a ReplicaSet of its own.
fn controller(group: &PodGroup) -> (&str, Option<&String>) {
    (&group.workload, group.pod.labels.get("pod-template-hash"))
}
