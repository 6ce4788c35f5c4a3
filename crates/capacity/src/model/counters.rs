//! What spread constraints, pod affinity and host ports count, and where: see [`crate::marks`].

use smallvec::SmallVec;

use crate::marks::{Mark, Marks};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Spread { min_domains: u32 },
    AntiAffinity,
    Affinity,
    Port(u16),
}

/// A way to group nodes into domains.
pub(crate) struct View<'a> {
    pub(crate) key: &'a str,
    /// By site; `None` where nodes do not count. For hostnames, any that count have domain zero.
    pub(crate) domain: Vec<Option<usize>>,
    pub(crate) size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub(crate) role: Role,
    /// Whether it serves preferences.
    pub(crate) soft: bool,
    /// Whether it counts on each node, rather than in wider domains.
    pub(crate) per_node: bool,
    pub(crate) view: usize,
}

impl Counter {
    pub(crate) fn is_spread(&self) -> bool {
        matches!(self.role, Role::Spread { .. })
    }

    /// The count from which its limits are measured, given the count of each domain.
    pub(crate) fn floor(&self, counts: impl Iterator<Item = u32>) -> u32 {
        let Role::Spread { min_domains } = self.role else {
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

/// One rule of a pod.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub(crate) counter: usize,
    /// The skew of a spread.
    pub(crate) skew: u32,
    /// The weight of a preference.
    pub(crate) weight: i32,
}

pub(crate) type Rules = SmallVec<[Rule; 2]>;
/// The counters that count a pod, in order.
pub(crate) type Counting = SmallVec<[usize; 2]>;

/// A pod's marks on its node and in its wider domains.
#[derive(Clone, Default)]
pub(crate) struct Presence {
    pub(crate) node: Marks,
    pub(crate) wide: Marks,
}

impl Presence {
    pub(crate) fn put(&mut self, counters: &[Counter], mark: Mark) {
        let marks = if counters[mark.counter].per_node {
            &mut self.node
        } else {
            &mut self.wide
        };
        marks.put(mark, 1);
    }

    pub(crate) fn add(&mut self, other: &Self, times: u32) {
        self.node.add(&other.node, times);
        self.wide.add(&other.wide, times);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Mark> {
        self.node.iter().chain(self.wide.iter())
    }
}
