//! What subnets and pool limits still allow.

use crate::model::{Model, Offer};
use crate::{AddressUse, Addresses, MAX_NEW_NODES, NODES, Resources};

/// Addresses that one node takes, by index of subnet. `None` is a subnet that we know nothing of.
#[derive(Clone, Copy, Default)]
pub(super) struct Draw(pub(super) [(Option<usize>, Addresses); 2]);

impl Draw {
    pub(super) fn new(taken: AddressUse, subnet: Option<usize>, pod_subnet: Option<usize>) -> Self {
        if subnet == pod_subnet {
            let both = Addresses {
                total: taken.total(),
                prefixes: taken.prefixes(),
            };
            return Self([(subnet, both), (None, Addresses::default())]);
        }
        Self([(subnet, taken.node_subnet), (pod_subnet, taken.pod_subnet)])
    }

    /// The most that a new node can take when its kubelet allows `max_pods`.
    pub(super) fn reserving(
        model: &Model<'_>,
        offer: &Offer<'_>,
        subnet: Option<usize>,
        max_pods: u32,
    ) -> Self {
        let host_network = model.daemons[offer.site].host_network_pods();
        let taken = model.input.cni.reservation(
            offer.instance,
            max_pods.max(offer.fixed_pods),
            host_network,
        );
        Self::new(taken, subnet, model.locations[offer.location].pod_subnet)
    }

    /// What this takes on top of `earlier`, a draw of the same node.
    pub(super) fn beyond(self, earlier: Self) -> Self {
        Self([0, 1].map(|part| (self.0[part].0, self.0[part].1.less(earlier.0[part].1))))
    }

    pub(super) fn parts(self) -> impl Iterator<Item = (usize, Addresses)> {
        self.0
            .into_iter()
            .filter_map(|(subnet, taken)| Some((subnet?, taken)))
    }

    pub(super) fn total(self) -> u32 {
        self.0[0].1.total + self.0[1].1.total
    }

    pub(super) fn is_nothing(self) -> bool {
        self.total() == 0 && self.prefixes() == 0
    }

    pub(super) fn prefixes(self) -> u32 {
        self.0[0].1.prefixes + self.0[1].1.prefixes
    }
}

/// Addresses left in each subnet.
#[derive(Clone)]
pub(super) struct Room(pub(super) Vec<Addresses>);

impl Room {
    /// The subnet that cannot give its part.
    pub(super) fn shortfall(&self, draw: Draw) -> Option<(usize, Addresses)> {
        draw.parts().find(|(at, taken)| {
            taken.total > self.0[*at].total || taken.prefixes > self.0[*at].prefixes
        })
    }

    pub(super) fn affords(&self, draw: Draw) -> bool {
        self.shortfall(draw).is_none()
    }

    pub(super) fn take(&mut self, draw: Draw) {
        draw.parts()
            .for_each(|(at, taken)| self.0[at] = self.0[at].less(taken));
    }

    pub(super) fn take_if_afforded(&mut self, draw: Draw) -> bool {
        let afforded = self.affords(draw);
        if afforded {
            self.take(draw);
        }
        afforded
    }

    /// Addresses left where the pods of such a node get theirs.
    pub(super) fn for_pods(&self, draw: Draw) -> u32 {
        let left = |(at, taken): (usize, Addresses)| match taken.prefixes {
            0 => self.0[at].total,
            _ => self.0[at].total.min(self.0[at].prefixes.saturating_mul(16)),
        };
        draw.parts().last().map_or(u32::MAX, left)
    }
}

#[derive(Clone)]
pub(super) struct Budget {
    /// With every planned node capped at its planned pods.
    pub(super) room: Room,
    /// With every planned node full.
    pub(super) spare: Room,
    /// By pool: what is left of each limit.
    pub(super) limits: Vec<Resources>,
    pub(super) nodes_left: usize,
}

impl Budget {
    pub(super) fn new(model: &Model<'_>) -> Self {
        let subnets = model.input.subnets.iter();
        let room = Room(
            subnets
                .map(|s| Addresses {
                    total: s.free,
                    prefixes: s.free_prefixes.unwrap_or(u32::MAX),
                })
                .collect(),
        );
        let limits = model.input.pools.iter().map(|pool| {
            pool.limits
                .iter()
                .map(|(name, limit)| (name, limit.saturating_sub(pool.in_use.get(name))))
                .collect()
        });
        Self {
            spare: room.clone(),
            room,
            limits: limits.collect(),
            nodes_left: MAX_NEW_NODES,
        }
    }

    /// The limit that one more such node would pass, with what is left of it.
    pub(super) fn passed_limit(&self, model: &Model<'_>, offer: &Offer<'_>) -> Option<(&str, i64)> {
        let limits = &self.limits[model.locations[offer.location].pool];
        limits
            .iter()
            .find(|(name, left)| counted(offer, name) > (*left).max(0))
    }

    pub(super) fn allows(&self, model: &Model<'_>, offer: &Offer<'_>) -> bool {
        self.nodes_left > 0 && self.passed_limit(model, offer).is_none()
    }

    /// Counts a node against its pool's limits. Its addresses are taken apart.
    pub(super) fn count(&mut self, model: &Model<'_>, offer: &Offer<'_>) {
        let limits = &mut self.limits[model.locations[offer.location].pool];
        let left = |(name, left): (_, i64)| (name, left.saturating_sub(counted(offer, name)));
        *limits = limits.iter().map(left).collect();
        self.nodes_left = self.nodes_left.saturating_sub(1);
    }
}

/// What one such node counts against a limit.
pub(super) fn counted(offer: &Offer<'_>, limit: &str) -> i64 {
    if limit == NODES {
        1
    } else {
        offer.size.capacity.get(limit)
    }
}

/// The largest number from `low` to `high` that passes a test which all smaller ones pass too.
/// `low` itself is not tested.
pub(super) fn largest(mut low: u32, mut high: u32, passes: impl Fn(u32) -> bool) -> u32 {
    if high <= low || passes(high) {
        return high.max(low);
    }
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if passes(middle) {
            low = middle
        } else {
            high = middle
        }
    }
    low
}
