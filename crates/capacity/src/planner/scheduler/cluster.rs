//! The simulated nodes, and what is bound to them.

use typed_index_collections::{TiVec, ti_vec};

use super::pending::PendingGroup;
use crate::index::{CounterId, NodeId, ProfileId};
use crate::model::Model;
use crate::planner::draft::DraftPlan;
use crate::planner::topology::TopologyCounts;
use crate::rng::Rng;
use crate::tallies::Tallies;
use crate::vector::{MEMORY_BYTES, MILLICORES, POD_SLOTS, Vector};

/// kube-scheduler scores all of up to this many feasible nodes.
pub(super) const WIDEST_WINDOW: usize = 100;

/// A node that takes pods.
#[derive(Clone, Copy)]
pub(super) struct SimulatedNode {
    pub(super) free: Vector,
    /// The CPU and memory that scoring takes to be free.
    pub(super) free_for_scoring: [f64; 2],
    /// The percentage of the allocatable CPU that one millicore is, and of the memory that one byte
    /// is.
    pub(super) percent: [f64; 2],
    pub(super) profile: ProfileId,
    pub(super) draft_node: NodeId,
}

impl SimulatedNode {
    /// A quick test that most full nodes fail.
    pub(super) fn may_hold(&self, pending: &PendingGroup<'_>) -> bool {
        let need = &pending.variant.need;
        (need[MILLICORES] <= self.free[MILLICORES])
            & (need[MEMORY_BYTES] <= self.free[MEMORY_BYTES])
    }
}

/// The nodes of one simulation, and the counts of the pods that are bound to them.
#[derive(Clone)]
pub(super) struct SimulatedCluster<'m> {
    model: &'m Model<'m>,
    /// In the order in which they are searched.
    pub(super) nodes: Vec<SimulatedNode>,
    /// The tallies on each of `nodes`.
    pub(super) tallies: Vec<Tallies>,
    pub(super) topology: TopologyCounts<'m>,
    /// The profiles and tallies of the nodes that take no pods, and still count for spreads.
    closed: Vec<(ProfileId, &'m Tallies)>,
    /// For each spread over the hostname: its floor, and how many nodes are known to be at the
    /// floor.
    floors: TiVec<CounterId, u32>,
    emptiest: TiVec<CounterId, usize>,
}

impl<'m> SimulatedCluster<'m> {
    /// The nodes of `draft` with none of its planned pods.
    pub(super) fn new(draft: &DraftPlan<'m>) -> Self {
        let model = draft.model;
        let mut cluster = Self {
            model,
            nodes: Vec::with_capacity(draft.nodes.len()),
            tallies: Vec::new(),
            topology: TopologyCounts::new(model, &draft.profiles_in_use()),
            closed: Vec::new(),
            floors: ti_vec![0; model.counters.len()],
            emptiest: ti_vec![0; model.counters.len()],
        };
        let new_nodes = draft.caps().into_iter().map(|cap| {
            let offering = &model.offerings[cap.launch.offering];
            let mut room = offering.room;
            room[POD_SLOTS] = f64::from(cap.max_pods - model.daemons[offering.profile].pods());
            room
        });
        let rooms = model.existing.iter().map(|node| node.room).chain(new_nodes);
        for (draft_node, free) in draft.nodes.keys().zip(rooms) {
            let (profile, bound_pods) = (
                draft.nodes[draft_node].profile,
                draft.bound_pods(draft_node),
            );
            cluster
                .topology
                .add_in_domains(&bound_pods.tallies.in_domains, profile, 1);
            cluster.topology.add_on_node(&bound_pods.tallies.on_node, 1);
            if !draft.is_open(draft_node) {
                cluster.closed.push((profile, &bound_pods.tallies.on_node));
                continue;
            }
            cluster.nodes.push(SimulatedNode {
                free,
                free_for_scoring: [free[MILLICORES], free[MEMORY_BYTES]],
                percent: [MILLICORES, MEMORY_BYTES]
                    .map(|at| 100.0 / (free[at] + bound_pods.need[at]).max(1.0)),
                profile,
                draft_node,
            });
        }
        if !cluster.is_small() {
            Rng(4).shuffle(&mut cluster.nodes);
        }
        let tallies =
            |node: &SimulatedNode| draft.bound_pods(node.draft_node).tallies.on_node.clone();
        cluster.tallies = cluster.nodes.iter().map(tallies).collect();
        cluster
    }

    /// How many nodes it has, those that take no pods included.
    pub(super) fn len(&self) -> usize {
        self.nodes.len() + self.closed.len()
    }

    /// Whether one window holds all its nodes.
    pub(super) fn is_small(&self) -> bool {
        self.nodes.len() <= WIDEST_WINDOW
    }

    /// Becomes a copy of `other`, and keeps its memory.
    pub(super) fn reset_to(&mut self, other: &Self) {
        self.nodes.clone_from(&other.nodes);
        self.tallies
            .resize_with(other.tallies.len(), Tallies::default);
        for (tallies, other) in self.tallies.iter_mut().zip(&other.tallies) {
            tallies.reset_to(other);
        }
        self.topology.clone_from(&other.topology);
        self.closed.clone_from(&other.closed);
        self.floors.fill(0);
        self.emptiest.fill(0);
    }

    /// Whether the pods on a node allow one more of this group.
    pub(super) fn pods_allow(&self, pending: &PendingGroup<'_>, node: usize) -> bool {
        let (tallies, profile) = (&self.tallies[node], self.nodes[node].profile);
        let mut affinities = pending.node_affinities.iter();
        pending.node_limits.room_above(tallies, &self.floors) > 0
            && affinities.all(|affinity| self.topology.meets_affinity(*affinity, profile, tallies))
    }

    /// Brings the floors of a group's spreads over single nodes up to date. Returns whether any
    /// rose.
    pub(super) fn raise_floors(&mut self, pending: &PendingGroup<'_>) -> bool {
        let model = self.model;
        let mut raised = false;
        for counter in pending.node_limits.iter().map(|tally| tally.counter) {
            if self.emptiest[counter] > 0 || !model.counters[counter].is_spread() {
                continue;
            }
            let counts = || {
                let open = self
                    .nodes
                    .iter()
                    .map(|node| node.profile)
                    .zip(&self.tallies);
                let nodes = open.chain(self.closed.iter().copied());
                let counted =
                    nodes.filter(|(profile, _)| model.domain(counter, *profile).is_some());
                counted.map(|(_, tallies)| tallies.get(counter).count)
            };
            let floor = model.counters[counter].floor(counts());
            // Some of them are enough to know that the floor holds for a while.
            let emptiest = counts()
                .filter(|count| *count == floor)
                .take(WIDEST_WINDOW)
                .count();
            self.emptiest[counter] = if emptiest == 0 { usize::MAX } else { emptiest };
            raised |= floor > std::mem::replace(&mut self.floors[counter], floor);
        }
        raised
    }

    /// Puts a pod on a node. Returns whether that may have changed which other nodes take the next.
    pub(super) fn bind(&mut self, pending: &PendingGroup<'_>, index: usize) -> bool {
        let node = &mut self.nodes[index];
        node.free.add(&pending.variant.need, -1.0);
        node.free_for_scoring = [0, 1].map(|at| node.free_for_scoring[at] - pending.assumed[at]);
        let mut affinities = pending.node_affinities.iter();
        let is_first = affinities.any(|affinity| self.topology[affinity.counter].total == 0);
        for tally in pending
            .when_bound
            .on_node
            .iter()
            .filter(|tally| tally.count > 0)
        {
            let emptiest = &mut self.emptiest[tally.counter];
            if *emptiest > 0
                && self.tallies[index].get(tally.counter).count == self.floors[tally.counter]
            {
                *emptiest -= 1;
            }
        }
        self.tallies[index].add(&pending.when_bound.on_node, 1);
        self.topology.add_on_node(&pending.when_bound.on_node, 1);
        self.topology
            .add_in_domains(&pending.when_bound.in_domains, node.profile, 1);
        self.raise_floors(pending) || is_first
    }
}
