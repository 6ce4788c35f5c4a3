//! What each counter counts over all nodes.

use std::ops::{Index, IndexMut};

use smallvec::{SmallVec, smallvec};

use crate::bits::BitSet;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::{Company, Model};

/// One counter over all nodes.
#[derive(Clone)]
pub(super) struct Tally {
    /// By domain. Empty for a counter that counts on each node.
    pub(super) domains: SmallVec<[Mark; 3]>,
    /// By domain: whether it has, or is to get, a node.
    pub(super) open: SmallVec<[bool; 8]>,
    pub(super) total: u32,
}

/// Indexed by counter.
#[derive(Clone)]
pub(super) struct Tallies<'m> {
    model: &'m Model<'m>,
    tallies: Vec<Tally>,
}

impl<'m> Tallies<'m> {
    /// Nothing counted yet, with nodes at these sites.
    pub(super) fn new(model: &'m Model<'m>, sites: &BitSet) -> Self {
        let open = model.views.iter().map(|view| {
            let mut open: SmallVec<_> = smallvec![false; view.size];
            let domains = sites.iter().filter_map(|site| view.domain[site]);
            domains.for_each(|domain| open[domain] = true);
            open
        });
        let open: Vec<_> = open.collect();
        let tallies = model.counters.iter().enumerate().map(|(index, counter)| {
            let open = match counter.per_node {
                true => SmallVec::new(),
                false => open[counter.view].clone(),
            };
            Tally {
                domains: smallvec![Mark::blank(index); open.len()],
                open,
                total: 0,
            }
        });
        Self {
            model,
            tallies: tallies.collect(),
        }
    }

    /// Counts pods in the wide domains of a site.
    pub(super) fn add_wide(&mut self, marks: &Marks, site: usize, times: u32) {
        for mark in marks.iter() {
            if let Some(domain) = self.model.domain(mark.counter, site) {
                let tally = &mut self.tallies[mark.counter];
                tally.domains[domain].absorb(mark, times);
                tally.total = tally.total.saturating_add(mark.count.saturating_mul(times));
            }
        }
    }

    /// Counts pods that leave these marks on their node.
    pub(super) fn add_on_node(&mut self, marks: &Marks, times: u32) {
        for mark in marks.iter() {
            let total = &mut self.tallies[mark.counter].total;
            *total = total.saturating_add(mark.count.saturating_mul(times));
        }
    }

    /// A counter's sum around a node that is at `site` and has these marks.
    pub(super) fn around(&self, counter: usize, site: usize, on_node: &Marks) -> Option<Mark> {
        if self.model.counters[counter].per_node {
            return Some(on_node.get(counter));
        }
        Some(self.tallies[counter].domains[self.model.domain(counter, site)?])
    }

    /// The count from which a wide counter's limits are measured.
    pub(super) fn floor(&self, counter: usize) -> u32 {
        let tally = &self.tallies[counter];
        let open = tally
            .domains
            .iter()
            .zip(&tally.open)
            .filter(|(_, open)| **open);
        self.model.counters[counter].floor(open.map(|(mark, _)| mark.count))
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
        let near = self.around(company.counter, site, on_node);
        near.is_some_and(|mark| mark.count > 0)
            || self.model.daemons_count(company.counter, site)
            || (company.own && self.tallies[company.counter].total == 0)
    }
}

impl Index<usize> for Tallies<'_> {
    type Output = Tally;

    fn index(&self, counter: usize) -> &Tally {
        &self.tallies[counter]
    }
}

impl IndexMut<usize> for Tallies<'_> {
    fn index_mut(&mut self, counter: usize) -> &mut Tally {
        &mut self.tallies[counter]
    }
}
