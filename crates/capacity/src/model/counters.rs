//! What spread constraints, pod affinity and host ports count, and where: see [`crate::tallies`].

use smallvec::SmallVec;
use typed_index_collections::{TiSlice, TiVec};

use crate::index::{CounterId, DomainMapId, ProfileId};
use crate::tallies::{Tallies, Tally};

/// The Kubernetes feature that a counter stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ConstraintKind {
    Spread { min_domains: u32 },
    AntiAffinity,
    Affinity,
    Port(u16),
}

/// Assigns nodes to the domains of one topology key. Domains are numbered from zero.
pub(crate) struct DomainMap<'a> {
    pub(crate) key: &'a str,
    /// The domain of each profile; `None` if its nodes are ignored. For the hostname key, every
    /// profile that is not ignored has domain zero.
    pub(crate) domain: TiVec<ProfileId, Option<usize>>,
    pub(crate) size: usize,
}

/// Counts the pods that one constraint selects, on each node or in each domain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub(crate) kind: ConstraintKind,
    /// Whether the constraint is preferred rather than required.
    pub(crate) soft: bool,
    /// Whether its topology key is the hostname, so that it counts on each node and has no domains.
    pub(crate) per_node: bool,
    pub(crate) domain_map: DomainMapId,
}

impl Counter {
    pub(crate) fn is_spread(&self) -> bool {
        matches!(self.kind, ConstraintKind::Spread { .. })
    }

    /// The floor, given the count of each domain. For a spread it is the lowest count, or zero with
    /// fewer than `minDomains` domains. For other counters it is zero.
    pub(crate) fn floor(&self, counts: impl Iterator<Item = u32>) -> u32 {
        let ConstraintKind::Spread { min_domains } = self.kind else {
            return 0;
        };
        let (mut domains, mut least) = (0, u32::MAX);
        for count in counts {
            if count == 0 {
                return 0;
            }
            (domains, least) = (domains + 1, least.min(count));
        }
        if domains < min_domains.max(1) {
            0
        } else {
            least
        }
    }
}

/// One constraint of a pod.
#[derive(Clone, Copy)]
pub(crate) struct Constraint {
    pub(crate) counter: CounterId,
    /// The skew of a spread.
    pub(crate) skew: u32,
    /// The weight of a preference.
    pub(crate) weight: i32,
}

/// All constraints of one pod.
pub(crate) type Constraints = SmallVec<[Constraint; 2]>;
/// Counters in rising order, such as those that count one pod.
pub(crate) type CounterIds = SmallVec<[CounterId; 2]>;

/// What one pod adds to the counters of its node, and to those of the node's domains.
#[derive(Clone, Default)]
pub(crate) struct PodTallies {
    pub(crate) on_node: Tallies,
    pub(crate) in_domains: Tallies,
}

impl PodTallies {
    pub(crate) fn put(&mut self, counters: &TiSlice<CounterId, Counter>, tally: Tally) {
        let tallies = if counters[tally.counter].per_node {
            &mut self.on_node
        } else {
            &mut self.in_domains
        };
        tallies.put(tally, 1);
    }

    pub(crate) fn add(&mut self, other: &Self, times: u32) {
        self.on_node.add(&other.on_node, times);
        self.in_domains.add(&other.in_domains, times);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Tally> {
        self.on_node.iter().chain(self.in_domains.iter())
    }
}
