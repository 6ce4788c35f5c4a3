//! A plan in the making: nodes, the pods on them, and the counts and budgets that follow.

use super::budget::{Budget, Draw, largest};
use super::tallies::Tallies;
use crate::Usd;
use crate::bits::BitSet;
use crate::marks::Marks;
use crate::model::{Kind, Model, Occupants, Offer};
use crate::vector::{ADDRESSES, SLOTS, Vector};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The cheapest node for its planned pods.
    Pods,
    FixedPool,
    /// Chosen for its size, with or without planned pods.
    Allowance,
}

/// What a new node is launched as.
#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub(super) offer: usize,
    pub(super) subnet: Option<usize>,
    pub(super) purpose: Purpose,
    /// Its `maxPods` is at least this, whatever is planned on it.
    pub(super) least_pods: u32,
    /// The part of its price that is allowance.
    pub(super) allowance: Usd,
}

/// A node of the plan. The input's nodes come first, under their own indexes.
#[derive(Clone)]
pub(super) struct Berth {
    pub(super) launch: Option<Launch>,
    pub(super) site: usize,
    pub(super) free: Vector,
    pub(super) marks: Marks,
    /// Planned pods, by kind.
    pub(super) shares: Vec<(usize, u32)>,
    pub(super) planned: u32,
    /// The planned pods that need an address.
    pub(super) addressed: u32,
}

#[derive(Clone)]
pub(super) struct Layout<'m> {
    pub(super) model: &'m Model<'m>,
    pub(super) berths: Vec<Berth>,
    /// By group: pods that have no place yet.
    pub(super) waiting: Vec<u32>,
    pub(super) tallies: Tallies<'m>,
    /// By counter, for spreads over single nodes: the count of the emptiest node. It stays zero
    /// while empty nodes may still be added.
    pub(super) floors: Vec<u32>,
    pub(super) budget: Budget,
}

impl<'m> Layout<'m> {
    pub(super) fn new(model: &'m Model<'m>) -> Self {
        let berths = model
            .existing
            .iter()
            .map(|node| Berth::new(None, node.site, node.room, &node.occupants));
        let mut layout = Self {
            model,
            berths: berths.collect(),
            waiting: Vec::new(),
            tallies: Tallies::new(model, &BitSet::empty(model.sites.len())),
            floors: Vec::new(),
            budget: Budget::new(model),
        };
        layout.recount();
        layout
    }

    pub(super) fn is_complete(&self) -> bool {
        self.waiting.iter().all(|count| *count == 0)
    }

    /// The new nodes, with their indexes.
    pub(super) fn launches(&self) -> impl Iterator<Item = (usize, Launch)> {
        self.berths
            .iter()
            .enumerate()
            .filter_map(|(index, berth)| Some((index, berth.launch?)))
    }

    /// The new nodes, but for those of fixed pools.
    pub(super) fn growth(&self) -> impl Iterator<Item = (usize, Launch)> {
        self.launches()
            .filter(|(_, launch)| launch.purpose != Purpose::FixedPool)
    }

    /// What the new nodes with a known price cost.
    pub(super) fn cost(&self) -> Usd {
        self.launches()
            .filter_map(|(_, launch)| self.model.offers[launch.offer].price)
            .sum()
    }

    pub(super) fn is_open(&self, berth: usize) -> bool {
        self.model
            .input
            .nodes
            .get(berth)
            .is_none_or(|node| !node.unschedulable)
    }

    pub(super) fn occupants(&self, berth: usize) -> &'m Occupants {
        match self.model.existing.get(berth) {
            Some(node) => &node.occupants,
            None => &self.model.daemons[self.berths[berth].site],
        }
    }

    pub(super) fn sites_in_use(&self) -> BitSet {
        let mut sites = BitSet::empty(self.model.sites.len());
        self.berths
            .iter()
            .for_each(|berth| sites.insert(berth.site));
        sites
    }

    /// Derives everything else from the nodes and their pods.
    pub(super) fn recount(&mut self) {
        let model = self.model;
        self.tallies = Tallies::new(model, &self.sites_in_use());
        self.floors = vec![0; model.counters.len()];
        self.waiting = model.input.pods.iter().map(|group| group.count).collect();
        self.budget = Budget::new(model);
        for index in 0..self.berths.len() {
            let (berth, occupants) = (&self.berths[index], self.occupants(index));
            self.tallies.add_wide(&occupants.marks.wide, berth.site, 1);
            self.tallies.add_on_node(&berth.marks, 1);
            for (kind, count) in berth
                .shares
                .iter()
                .map(|(kind, count)| (&model.kinds[*kind], *count))
            {
                self.tallies.add_wide(&kind.marks.wide, berth.site, count);
                self.waiting[kind.group] -= count;
            }
            self.charge(index);
        }
    }

    /// The count from which a counter's limits are measured.
    pub(super) fn floor(&self, counter: usize) -> u32 {
        let model = self.model;
        if !model.counters[counter].per_node {
            return self.tallies.floor(counter);
        }
        let counted = self
            .berths
            .iter()
            .filter(|berth| model.domain(counter, berth.site).is_some());
        model.counters[counter].floor(counted.map(|berth| berth.marks.get(counter).count))
    }

    /// Measures spreads over single nodes against the present nodes. Returns whether any rose.
    pub(super) fn raise_floors(&mut self, marks: &Marks) -> bool {
        let mut raised = false;
        for mark in marks
            .iter()
            .filter(|mark| self.model.counters[mark.counter].is_spread())
        {
            let floor = self.floor(mark.counter);
            raised |= floor > std::mem::replace(&mut self.floors[mark.counter], floor);
        }
        raised
    }

    /// The least that a node must reserve once it has more pods, of which `addressed` need an address.
    pub(super) fn draw(&self, index: usize, more: u32, addressed: u32) -> Draw {
        let (model, berth) = (self.model, &self.berths[index]);
        if let Some(launch) = berth.launch {
            let pods = model.daemons[berth.site].pods() + berth.planned + more;
            return Draw::reserving(
                model,
                &model.offers[launch.offer],
                launch.subnet,
                pods.max(launch.least_pods),
            );
        }
        let node = &model.existing[index];
        let Some(growth) = &node.growth else {
            return Draw::default();
        };
        let taken = |pods| {
            let taken = model
                .input
                .cni
                .addresses(growth.instance, pods, growth.max_pods);
            Draw::new(taken, growth.subnet, growth.pod_subnet)
        };
        taken(node.occupants.need[ADDRESSES] as u32 + berth.addressed + addressed)
            .beyond(taken(growth.served))
    }

    fn charge(&mut self, index: usize) {
        let least = self.draw(index, 0, 0);
        self.budget.room.take(least);
        let Some(launch) = self.berths[index].launch else {
            return self.budget.spare.take(least);
        };
        let offer = &self.model.offers[launch.offer];
        self.budget.spare.take(Draw::reserving(
            self.model,
            offer,
            launch.subnet,
            full_pods(self.model, offer, 0),
        ));
        self.budget.count(self.model, offer);
    }

    /// Adds a new node with these pods. The caller has made sure that it is affordable.
    pub(super) fn add_node(&mut self, launch: Launch, shares: &[(usize, u32)]) {
        self.berths.push(self.furnished(None, Some(launch), shares));
        let index = self.berths.len() - 1;
        self.tallies.add_on_node(&self.berths[index].marks, 1);
        self.charge(index);
    }

    /// Gives a node other pods. Counts and budgets are stale until [`recount`](Self::recount).
    pub(super) fn refurnish(&mut self, index: usize, shares: &[(usize, u32)]) {
        self.berths[index] = self.furnished(
            self.model.existing.get(index),
            self.berths[index].launch,
            shares,
        );
    }

    fn furnished(
        &self,
        existing: Option<&crate::model::Existing<'_>>,
        launch: Option<Launch>,
        shares: &[(usize, u32)],
    ) -> Berth {
        let model = self.model;
        let mut berth = match (existing, launch.map(|launch| &model.offers[launch.offer])) {
            (Some(node), _) => Berth::new(None, node.site, node.room, &node.occupants),
            (None, Some(offer)) => {
                Berth::new(launch, offer.site, offer.usable, &model.daemons[offer.site])
            }
            (None, None) => unreachable!("a node is either in the input or launched"),
        };
        berth.shares.reserve_exact(shares.len());
        for (kind, count) in shares.iter().filter(|share| share.1 > 0) {
            berth.hold(*kind, &model.kinds[*kind], *count);
        }
        berth
    }

    /// Puts up to `most` pods on a node, as far as the node itself and its subnet allow, and
    /// returns how many. Wide domains are the caller's to check and to count.
    pub(super) fn seat(&mut self, index: usize, kind_index: usize, most: u32) -> u32 {
        let (model, berth) = (self.model, &self.berths[index]);
        let kind = &model.kinds[kind_index];
        let mut on_node = kind
            .company
            .iter()
            .filter(|company| model.counters[company.counter].per_node);
        if !kind.need.fits(&berth.free)
            || !on_node.all(|c| self.tallies.has_company(*c, berth.site, &berth.marks))
        {
            return 0;
        }
        let most = most
            .min(kind.need.times_in(&berth.free))
            .min(kind.marks.node.room(&berth.marks, &self.floors));
        if most == 0 {
            return 0;
        }
        let before = self.draw(index, 0, 0);
        let growth = |count: u32| {
            self.draw(index, count, count * kind.need[ADDRESSES] as u32)
                .beyond(before)
        };
        let count = largest(0, most, |count| self.budget.room.affords(growth(count)));
        if count > 0 {
            let growth = growth(count);
            self.budget.room.take(growth);
            self.berths[index].hold(kind_index, kind, count);
            self.tallies.add_on_node(&kind.marks.node, count);
        }
        count
    }
}

impl Berth {
    fn new(launch: Option<Launch>, site: usize, free: Vector, occupants: &Occupants) -> Self {
        Self {
            launch,
            site,
            free,
            marks: occupants.marks.node.clone(),
            shares: Vec::new(),
            planned: 0,
            addressed: 0,
        }
    }

    fn hold(&mut self, kind_index: usize, kind: &Kind, count: u32) {
        self.free.add(&kind.need, -f64::from(count));
        self.marks.add(&kind.marks.node, count);
        self.planned += count;
        self.addressed += count * kind.need[ADDRESSES] as u32;
        match self
            .shares
            .binary_search_by_key(&kind_index, |share| share.0)
        {
            Ok(at) => self.shares[at].1 += count,
            Err(at) => self.shares.insert(at, (kind_index, count)),
        }
    }

    /// What its planned pods need.
    pub(super) fn load(&self, model: &Model<'_>) -> Vector {
        let mut load = Vector::default();
        self.shares
            .iter()
            .for_each(|(kind, count)| load.add(&model.kinds[*kind].need, f64::from(*count)));
        load
    }
}

/// The `maxPods` of a node that no subnet holds back: the kubelet's, unless that would let in more
/// pods than the node can give an address.
pub(super) fn full_pods(model: &Model<'_>, offer: &Offer<'_>, planned_host_network: u32) -> u32 {
    let slots = offer.room[SLOTS].min(offer.room[ADDRESSES] + f64::from(planned_host_network));
    ((slots + model.daemons[offer.site].need[SLOTS]) as u32).max(offer.fixed_pods)
}
