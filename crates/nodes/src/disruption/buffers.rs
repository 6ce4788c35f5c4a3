//! Has disruptions keep the room of CapacityBuffers. Pure.

use std::collections::HashMap;

use davit_capacity::PodGroup;

use super::simulate::Scope;
use super::snapshot::Snapshot;
use crate::cluster::Key;

impl Snapshot {
    /// Puts the pods of the buffers on nodes, where they count like any that must be moved. Nodes
    /// that stay anyway are filled first, so that no empty one is kept without need.
    pub(super) fn place_buffers(&mut self) {
        let mut buffers = std::mem::take(&mut self.buffers);
        if buffers.is_empty() {
            return;
        }
        let empty: Vec<_> = (self.candidates.iter())
            .filter(|candidate| candidate.pods.is_empty() && !candidate.expects_pods)
            .map(|candidate| candidate.node)
            .filter(|node| !self.input.nodes[*node].unschedulable)
            .collect();
        for is_closed in [true, false] {
            for node in &empty {
                self.input.nodes[*node].unschedulable = is_closed;
            }
            self.place_some(&mut buffers);
            buffers.retain(|pods| pods.count > 0);
        }
    }

    /// Takes the pods that find room out of `buffers`.
    fn place_some(&mut self, buffers: &mut [PodGroup]) {
        let Ok(plan) = self.plan(buffers, Scope::ExistingNodes) else {
            return;
        };
        let placements: HashMap<_, _> = (plan.existing_nodes.iter())
            .map(|placement| (placement.node.as_str(), &placement.shares[..]))
            .collect();
        let mut candidates: HashMap<_, _> = (self.candidates.iter_mut())
            .map(|candidate| (candidate.node, candidate))
            .collect();
        for (at, node) in self.input.nodes.iter_mut().enumerate() {
            for share in placements
                .get(node.name.as_str())
                .copied()
                .unwrap_or_default()
            {
                let buffer = &mut buffers[share.group];
                buffer.count -= share.count;
                let some = |count| PodGroup {
                    count,
                    ..buffer.clone()
                };
                node.pods.push(some(share.count));
                if let Some(candidate) = candidates.get_mut(&at) {
                    let pod = (Key::new("", &buffer.workload), some(1));
                    candidate
                        .pods
                        .extend(std::iter::repeat_n(pod, share.count as usize));
                }
            }
        }
    }
}
