//! What subnets and pool limits still allow.

use typed_index_collections::TiVec;

use super::prepaid::Prepaid;
use crate::index::{PoolId, SubnetId};
use crate::model::{Model, Offering};
use crate::{AddressUse, Addresses, MAX_NEW_NODES, NODES, Resources};

/// The addresses that one node takes from its own subnet and from its pods' subnet. A subnet is
/// `None` if the input has no data on it.
#[derive(Clone, Copy, Default)]
pub(super) struct AddressDemand(pub(super) [(Option<SubnetId>, Addresses); 2]);

impl AddressDemand {
    pub(super) fn new(
        taken: AddressUse,
        subnet: Option<SubnetId>,
        pod_subnet: Option<SubnetId>,
    ) -> Self {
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
        offering: &Offering<'_>,
        subnet: Option<SubnetId>,
        max_pods: u32,
    ) -> Self {
        let host_network = model.daemons[offering.profile].host_network_pods();
        let taken = model.input.cni.reservation(
            offering.instance,
            max_pods.max(offering.fixed_pods),
            host_network,
        );
        Self::new(taken, subnet, model.locations[offering.location].pod_subnet)
    }

    /// What this takes on top of `earlier`, an earlier demand of the same node.
    pub(super) fn beyond(self, earlier: Self) -> Self {
        Self([0, 1].map(|part| (self.0[part].0, self.0[part].1.less(earlier.0[part].1))))
    }

    pub(super) fn parts(self) -> impl Iterator<Item = (SubnetId, Addresses)> {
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
pub(super) struct FreeAddresses(pub(super) TiVec<SubnetId, Addresses>);

impl FreeAddresses {
    /// The subnet that cannot give its part.
    pub(super) fn shortfall(&self, address_demand: AddressDemand) -> Option<(SubnetId, Addresses)> {
        address_demand.parts().find(|(at, taken)| {
            taken.total > self.0[*at].total || taken.prefixes > self.0[*at].prefixes
        })
    }

    pub(super) fn affords(&self, address_demand: AddressDemand) -> bool {
        self.shortfall(address_demand).is_none()
    }

    pub(super) fn take(&mut self, address_demand: AddressDemand) {
        address_demand
            .parts()
            .for_each(|(at, taken)| self.0[at] = self.0[at].less(taken));
    }

    pub(super) fn take_if_afforded(&mut self, address_demand: AddressDemand) -> bool {
        let afforded = self.affords(address_demand);
        if afforded {
            self.take(address_demand);
        }
        afforded
    }

    /// Addresses left where the pods of such a node get theirs.
    pub(super) fn for_pods(&self, address_demand: AddressDemand) -> u32 {
        let left = |(at, taken): (SubnetId, Addresses)| match taken.prefixes {
            0 => self.0[at].total,
            _ => self.0[at].total.min(self.0[at].prefixes.saturating_mul(16)),
        };
        address_demand.parts().last().map_or(u32::MAX, left)
    }
}

/// What the subnets and the pools' limits still allow.
#[derive(Clone)]
pub(super) struct Budget {
    /// The addresses left if every new node's `maxPods` is lowered to its planned pods.
    pub(super) free_if_capped: FreeAddresses,
    /// The addresses left if every new node reserves for its full `maxPods`.
    pub(super) free_if_full: FreeAddresses,
    /// By pool: what is left of each limit.
    pub(super) limits: TiVec<PoolId, Resources>,
    pub(super) nodes_left: usize,
    pub(super) prepaid: Prepaid,
}

impl Budget {
    pub(super) fn new(model: &Model<'_>) -> Self {
        let subnets = model.input.subnets.iter();
        let room = FreeAddresses(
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
            free_if_full: room.clone(),
            free_if_capped: room,
            limits: limits.collect(),
            nodes_left: MAX_NEW_NODES,
            prepaid: Prepaid::new(model),
        }
    }

    /// The limit that one more such node would pass, with what is left of it.
    pub(super) fn passed_limit(
        &self,
        model: &Model<'_>,
        offering: &Offering<'_>,
    ) -> Option<(&str, i64)> {
        let limits = &self.limits[model.locations[offering.location].pool];
        limits
            .iter()
            .find(|(name, left)| counted(offering, name) > (*left).max(0))
    }

    pub(super) fn allows(&self, model: &Model<'_>, offering: &Offering<'_>) -> bool {
        self.nodes_left > 0
            && self.passed_limit(model, offering).is_none()
            && self.prepaid.full_reservation(model, offering).is_none()
    }

    /// Counts a node against its pool's limits. The caller takes its addresses.
    pub(super) fn count(&mut self, model: &Model<'_>, offering: &Offering<'_>) {
        let limits = &mut self.limits[model.locations[offering.location].pool];
        let left = |(name, left): (_, i64)| (name, left.saturating_sub(counted(offering, name)));
        *limits = limits.iter().map(left).collect();
        self.nodes_left = self.nodes_left.saturating_sub(1);
        self.prepaid.count(model, offering);
    }
}

/// What one such node counts against a limit.
pub(super) fn counted(offering: &Offering<'_>, limit: &str) -> i64 {
    if limit == NODES {
        1
    } else {
        offering.size.capacity.get(limit)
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
