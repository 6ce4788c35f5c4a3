//! A plan in the making: nodes, the pods on them, and the counts and budgets that follow.

use super::budget::{Budget, Draw, largest};
use crate::Usd;
use crate::bits::BitSet;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::{Company, Kind, Model, Occupants, Offer, Role};
use crate::vector::{ADDRESSES, SLOTS, Vector};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Pods,
    FixedPool,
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
    /// The offer that was enough for its planned pods, where the allowance chose a larger one.
    pub(super) tight_offer: Option<usize>,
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

/// One counter over all nodes.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// By domain. Empty for a counter that counts on each node.
    pub(super) domains: Vec<Mark>,
    /// By domain: whether it has, or is to get, a node.
    pub(super) open: Vec<bool>,
    pub(super) total: u32,
}

#[derive(Clone)]
pub(super) struct Layout<'m> {
    pub(super) model: &'m Model<'m>,
    pub(super) berths: Vec<Berth>,
    /// By group: pods that have no place yet.
    pub(super) waiting: Vec<u32>,
    /// By counter.
    pub(super) tallies: Vec<Tally>,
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
            tallies: Vec::new(),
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
        let sites = self.sites_in_use();
        let present = model.views.iter().map(|view| {
            let mut present = vec![false; view.size];
            sites
                .iter()
                .filter_map(|site| view.domain[site])
                .for_each(|domain| present[domain] = true);
            present
        });
        let present: Vec<_> = present.collect();
        let tallies = model.counters.iter().enumerate().map(|(index, counter)| {
            let open = if counter.per_node {
                Vec::new()
            } else {
                present[counter.view].clone()
            };
            Tally {
                domains: vec![Mark::limit(index, NO_LIMIT); open.len()],
                open,
                total: 0,
            }
        });
        self.tallies = tallies.collect();
        self.floors = vec![0; model.counters.len()];
        self.waiting = model.input.pods.iter().map(|group| group.count).collect();
        self.budget = Budget::new(model);
        for index in 0..self.berths.len() {
            let site = self.berths[index].site;
            self.tally(&self.occupants(index).marks.wide, site, 1);
            for mark in self.berths[index].marks.iter() {
                self.tallies[mark.counter].total =
                    self.tallies[mark.counter].total.saturating_add(mark.count);
            }
            for share in 0..self.berths[index].shares.len() {
                let (kind, count) = self.berths[index].shares[share];
                self.tally(&model.kinds[kind].marks.wide, site, count);
                self.waiting[model.kinds[kind].group] -= count;
            }
            self.charge(index);
        }
    }

    /// Counts pods in the wide domains of a site.
    pub(super) fn tally(&mut self, marks: &Marks, site: usize, times: u32) {
        for mark in marks.iter() {
            if let Some(domain) = self.model.domain(mark.counter, site) {
                let tally = &mut self.tallies[mark.counter];
                tally.domains[domain].absorb(mark, times);
                tally.total = tally.total.saturating_add(mark.count.saturating_mul(times));
            }
        }
    }

    /// A counter's sum in the domain of a node.
    pub(super) fn present(&self, counter: usize, berth: usize) -> Option<Mark> {
        if self.model.counters[counter].per_node {
            return Some(self.berths[berth].marks.get(counter));
        }
        Some(self.tallies[counter].domains[self.model.domain(counter, self.berths[berth].site)?])
    }

    /// The count from which a counter's limits are measured.
    pub(super) fn floor(&self, counter: usize) -> u32 {
        let Role::Spread { min_domains } = self.model.counters[counter].role else {
            return 0;
        };
        let least = |counts: &mut dyn Iterator<Item = u32>| {
            let (domains, least) =
                counts.fold((0, u32::MAX), |(n, least), count| (n + 1, least.min(count)));
            if domains < min_domains.max(1) {
                0
            } else {
                least
            }
        };
        if self.model.counters[counter].per_node {
            let counted = self
                .berths
                .iter()
                .filter(|berth| self.model.domain(counter, berth.site).is_some());
            return least(&mut counted.map(|berth| berth.marks.get(counter).count));
        }
        let tally = &self.tallies[counter];
        least(
            &mut tally
                .domains
                .iter()
                .zip(&tally.open)
                .filter(|(_, open)| **open)
                .map(|(mark, _)| mark.count),
        )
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

    /// Whether one more pod with this mark may go to a site's wide domain.
    pub(super) fn admits(&self, mark: Mark, floor: u32, site: usize) -> bool {
        let Some(domain) = self.model.domain(mark.counter, site) else {
            return true;
        };
        let tally = &self.tallies[mark.counter];
        // A domain that is not counted on would become the emptiest for the pods placed so far.
        let uncounted = mark.limit != NO_LIMIT
            && self.model.counters[mark.counter].is_spread()
            && !tally.open[domain];
        !uncounted && mark.room(tally.domains[domain], floor) > 0
    }

    /// Whether a pod has the company that it asks for at this site, on a node with these marks.
    pub(super) fn has_company(&self, company: Company, site: usize, on_node: &Marks) -> bool {
        let tally = &self.tallies[company.counter];
        let near = match self.model.counters[company.counter].per_node {
            true => on_node.get(company.counter).count,
            false => self
                .model
                .domain(company.counter, site)
                .map_or(0, |domain| tally.domains[domain].count),
        };
        near > 0
            || self.model.daemons_count(company.counter, site)
            || (company.own && tally.total == 0)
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
        self.budget.count(self.model, offer, 1);
    }

    /// Adds a new node with these pods. The caller has made sure that it is affordable.
    pub(super) fn add_node(&mut self, launch: Launch, shares: &[(usize, u32)]) {
        self.berths.push(self.furnished(None, Some(launch), shares));
        let index = self.berths.len() - 1;
        for mark in self.berths[index].marks.iter() {
            self.tallies[mark.counter].total =
                self.tallies[mark.counter].total.saturating_add(mark.count);
        }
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
        for (kind, count) in shares.iter().filter(|share| share.1 > 0) {
            berth.hold(
                *kind,
                &model.kinds[*kind],
                *count,
                &model.kinds[*kind].marks.node,
            );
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
            || !on_node.all(|c| self.has_company(*c, berth.site, &berth.marks))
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
            self.place(index, kind_index, count, &kind.marks.node);
        }
        count
    }

    /// Puts pods on a node without any check. Each leaves `marks` there.
    pub(super) fn place(&mut self, index: usize, kind_index: usize, count: u32, marks: &Marks) {
        self.berths[index].hold(kind_index, &self.model.kinds[kind_index], count, marks);
        for mark in marks.iter() {
            self.tallies[mark.counter].total = self.tallies[mark.counter]
                .total
                .saturating_add(mark.count * count);
        }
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

    fn hold(&mut self, kind_index: usize, kind: &Kind, count: u32, marks: &Marks) {
        self.free.add(&kind.need, -f64::from(count));
        self.marks.add(marks, count);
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
