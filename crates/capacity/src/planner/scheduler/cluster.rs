//! The simulated nodes, and what is bound to them.

use super::WIDEST_WINDOW;
use super::queue::Queue;
use crate::dice::Dice;
use crate::marks::Marks;
use crate::model::Model;
use crate::planner::layout::Layout;
use crate::planner::tallies::Tallies;
use crate::vector::{BYTES, CORES, SLOTS, Vector};

/// A node that takes pods.
#[derive(Clone, Copy)]
pub(super) struct Host {
    pub(super) free: Vector,
    /// The CPU and memory that scoring takes to be free.
    pub(super) unclaimed: [f64; 2],
    /// What one unit of each is of the allocatable amount.
    pub(super) percent: [f64; 2],
    pub(super) site: usize,
    pub(super) berth: usize,
}

impl Host {
    /// A quick test that most full nodes fail.
    pub(super) fn may_hold(&self, queue: &Queue<'_>) -> bool {
        let need = &queue.kind.need;
        (need[CORES] <= self.free[CORES]) & (need[BYTES] <= self.free[BYTES])
    }
}

#[derive(Clone)]
pub(super) struct Cluster<'m> {
    model: &'m Model<'m>,
    /// In the order in which they are searched.
    pub(super) hosts: Vec<Host>,
    /// By host.
    pub(super) marks: Vec<Marks>,
    pub(super) tallies: Tallies<'m>,
    /// The sites and marks of the nodes that take no pods, and still count for spreads.
    closed: Vec<(usize, &'m Marks)>,
    /// By counter, for spreads over single nodes: the count of the emptiest node, and how many nodes
    /// have no more.
    floors: Vec<u32>,
    emptiest: Vec<usize>,
}

impl<'m> Cluster<'m> {
    /// The nodes of `layout` with none of its planned pods.
    pub(super) fn new(layout: &Layout<'m>) -> Self {
        let model = layout.model;
        let mut cluster = Self {
            model,
            hosts: Vec::with_capacity(layout.berths.len()),
            marks: Vec::new(),
            tallies: Tallies::new(model, &layout.sites_in_use()),
            closed: Vec::new(),
            floors: vec![0; model.counters.len()],
            emptiest: vec![0; model.counters.len()],
        };
        let new_nodes = layout.caps().into_iter().map(|cap| {
            let offer = &model.offers[cap.launch.offer];
            let mut room = offer.room;
            room[SLOTS] = f64::from(cap.max_pods - model.daemons[offer.site].pods());
            room
        });
        let rooms = model.existing.iter().map(|node| node.room).chain(new_nodes);
        for (berth, free) in rooms.enumerate() {
            let (site, occupants) = (layout.berths[berth].site, layout.occupants(berth));
            cluster.tallies.add_wide(&occupants.marks.wide, site, 1);
            cluster.tallies.add_on_node(&occupants.marks.node, 1);
            if !layout.is_open(berth) {
                cluster.closed.push((site, &occupants.marks.node));
                continue;
            }
            cluster.hosts.push(Host {
                free,
                unclaimed: [free[CORES], free[BYTES]],
                percent: [CORES, BYTES].map(|at| 100.0 / (free[at] + occupants.need[at]).max(1.0)),
                site,
                berth,
            });
        }
        if !cluster.is_small() {
            Dice(4).shuffle(&mut cluster.hosts);
        }
        let marks = |host: &Host| layout.occupants(host.berth).marks.node.clone();
        cluster.marks = cluster.hosts.iter().map(marks).collect();
        cluster
    }

    /// How many nodes it has, those that take no pods included.
    pub(super) fn len(&self) -> usize {
        self.hosts.len() + self.closed.len()
    }

    /// Whether one window holds all its nodes.
    pub(super) fn is_small(&self) -> bool {
        self.hosts.len() <= WIDEST_WINDOW
    }

    /// Becomes a copy of `other`, and keeps its memory.
    pub(super) fn reset_to(&mut self, other: &Self) {
        self.hosts.clone_from(&other.hosts);
        self.marks.resize_with(other.marks.len(), Marks::default);
        for (marks, other) in self.marks.iter_mut().zip(&other.marks) {
            marks.reset_to(other);
        }
        self.tallies.clone_from(&other.tallies);
        self.closed.clone_from(&other.closed);
        self.floors.fill(0);
        self.emptiest.fill(0);
    }

    /// Whether the pods on a node allow one more of this group.
    pub(super) fn tolerates(&self, queue: &Queue<'_>, host: usize) -> bool {
        let (marks, site) = (&self.marks[host], self.hosts[host].site);
        let mut company = queue.node_company.iter();
        queue.node_rules.room(marks, &self.floors) > 0
            && company.all(|company| self.tallies.has_company(*company, site, marks))
    }

    /// Brings the floors of a group's spreads over single nodes up to date. Returns whether any rose.
    pub(super) fn raise_floors(&mut self, queue: &Queue<'_>) -> bool {
        let model = self.model;
        let mut raised = false;
        for counter in queue.node_rules.iter().map(|mark| mark.counter) {
            if self.emptiest[counter] > 0 || !model.counters[counter].is_spread() {
                continue;
            }
            let counts = || {
                let open = self.hosts.iter().map(|host| host.site).zip(&self.marks);
                let nodes = open.chain(self.closed.iter().copied());
                let counted = nodes.filter(|(site, _)| model.domain(counter, *site).is_some());
                counted.map(|(_, marks)| marks.get(counter).count)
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
    pub(super) fn bind(&mut self, queue: &Queue<'_>, index: usize) -> bool {
        let host = &mut self.hosts[index];
        host.free.add(&queue.kind.need, -1.0);
        host.unclaimed = [0, 1].map(|at| host.unclaimed[at] - queue.assumed[at]);
        let mut company = queue.node_company.iter();
        let founds = company.any(|company| self.tallies[company.counter].total == 0);
        for mark in queue.leaves.node.iter().filter(|mark| mark.count > 0) {
            let emptiest = &mut self.emptiest[mark.counter];
            if *emptiest > 0
                && self.marks[index].get(mark.counter).count == self.floors[mark.counter]
            {
                *emptiest -= 1;
            }
        }
        self.marks[index].add(&queue.leaves.node, 1);
        self.tallies.add_on_node(&queue.leaves.node, 1);
        self.tallies.add_wide(&queue.leaves.wide, host.site, 1);
        self.raise_floors(queue) || founds
    }
}
