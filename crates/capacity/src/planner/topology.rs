//! What each counter counts over all nodes.

use std::ops::{Index, IndexMut};

use smallvec::{SmallVec, smallvec};
use typed_index_collections::TiVec;

use crate::index::{CounterId, DomainMapId, ProfileId, ProfileSet};
use crate::model::{Model, RequiredAffinity};
use crate::tallies::{NO_LIMIT, Tallies, Tally};

/// What one counter counts over all nodes.
#[derive(Clone)]
pub(super) struct DomainCounts {
    /// The tally of each domain. It is empty for a counter that counts on each node.
    pub(super) domains: SmallVec<[Tally; 3]>,
    /// Whether each domain has a node or is expected to get one. Only those count for a spread's
    /// floor.
    pub(super) open: SmallVec<[bool; 8]>,
    pub(super) total: u32,
}

/// The counts of all counters, indexed by counter.
#[derive(Clone)]
pub(super) struct TopologyCounts<'m> {
    model: &'m Model<'m>,
    counts: TiVec<CounterId, DomainCounts>,
}

impl<'m> TopologyCounts<'m> {
    /// Nothing counted yet, with nodes at these profiles.
    pub(super) fn new(model: &'m Model<'m>, profiles: &ProfileSet) -> Self {
        let open = model.domain_maps.iter().map(|domain_map| {
            let mut open: SmallVec<_> = smallvec![false; domain_map.size];
            let domains = profiles
                .iter()
                .filter_map(|profile| domain_map.domain[profile]);
            domains.for_each(|domain| open[domain] = true);
            open
        });
        let open: TiVec<DomainMapId, _> = open.collect();
        let counts = model.counters.iter_enumerated().map(|(index, counter)| {
            let open = match counter.per_node {
                true => SmallVec::new(),
                false => open[counter.domain_map].clone(),
            };
            DomainCounts {
                domains: smallvec![Tally::blank(index); open.len()],
                open,
                total: 0,
            }
        });
        Self {
            model,
            counts: counts.collect(),
        }
    }

    /// Counts pods in the domains of a profile.
    pub(super) fn add_in_domains(&mut self, tallies: &Tallies, profile: ProfileId, times: u32) {
        for tally in tallies.iter() {
            if let Some(domain) = self.model.domain(tally.counter, profile) {
                let counts = &mut self.counts[tally.counter];
                counts.domains[domain].absorb(tally, times);
                counts.total = counts
                    .total
                    .saturating_add(tally.count.saturating_mul(times));
            }
        }
    }

    /// Counts pods that leave these tallies on their node.
    pub(super) fn add_on_node(&mut self, tallies: &Tallies, times: u32) {
        for tally in tallies.iter() {
            let total = &mut self.counts[tally.counter].total;
            *total = total.saturating_add(tally.count.saturating_mul(times));
        }
    }

    /// A counter's sum around a node that is at `profile` and has these tallies.
    pub(super) fn around(
        &self,
        counter: CounterId,
        profile: ProfileId,
        on_node: &Tallies,
    ) -> Option<Tally> {
        if self.model.counters[counter].per_node {
            return Some(on_node.get(counter));
        }
        Some(self.counts[counter].domains[self.model.domain(counter, profile)?])
    }

    /// The count from which a domain counter's limits are measured.
    pub(super) fn floor(&self, counter: CounterId) -> u32 {
        let counts = &self.counts[counter];
        let open = counts
            .domains
            .iter()
            .zip(&counts.open)
            .filter(|(_, open)| **open);
        self.model.counters[counter].floor(open.map(|(tally, _)| tally.count))
    }

    /// Whether one more pod with this tally may go to a profile's domain.
    pub(super) fn admits(&self, tally: Tally, floor: u32, profile: ProfileId) -> bool {
        let Some(domain) = self.model.domain(tally.counter, profile) else {
            return true;
        };
        let counts = &self.counts[tally.counter];
        // A domain that was not expected to get a node would lower the floor, and break the spread
        // of the pods placed so far.
        let uncounted = tally.limit != NO_LIMIT
            && self.model.counters[tally.counter].is_spread()
            && !counts.open[domain];
        !uncounted && tally.room(counts.domains[domain], floor) > 0
    }

    /// Whether a pod's affinity is met on a node of this profile that has the tallies `on_node`.
    pub(super) fn meets_affinity(
        &self,
        affinity: RequiredAffinity,
        profile: ProfileId,
        on_node: &Tallies,
    ) -> bool {
        let near = self.around(affinity.counter, profile, on_node);
        near.is_some_and(|tally| tally.count > 0)
            || self.model.daemons_count(affinity.counter, profile)
            || (affinity.selects_self && self.counts[affinity.counter].total == 0)
    }
}

impl Index<CounterId> for TopologyCounts<'_> {
    type Output = DomainCounts;

    fn index(&self, counter: CounterId) -> &DomainCounts {
        &self.counts[counter]
    }
}

impl IndexMut<CounterId> for TopologyCounts<'_> {
    fn index_mut(&mut self, counter: CounterId) -> &mut DomainCounts {
        &mut self.counts[counter]
    }
}
