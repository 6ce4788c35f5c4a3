//! The address ledger. It is derived, each time, from the claims' reservations and from EC2's last
//! whole report, so neither a refresh nor a restart can lose an entry.

use std::collections::BTreeMap;

use davit_api::inventory::SubnetRecord;
use davit_api::{Reservation, Reserved};
use davit_capacity::{AddressReservation, Subnet, usable};

use crate::discovery::Network;
use crate::state::{ClaimRecord, State};

/// Whether the ledger can be trusted: the subnets are known, and so is every running machine.
pub(crate) fn network(state: &State) -> Option<&Network> {
    let unknown = |record: &ClaimRecord| {
        record.instance_id().is_some()
            && record.launch.is_none()
            && !record.local.looked_up
            && !record.is_deleting()
    };
    state
        .network
        .as_deref()
        .filter(|_| !state.claims.iter().any(unknown))
}

/// Every subnet, with what is left of it for new nodes.
pub(crate) fn subnets(state: &State, network: &Network, margin: u32) -> Vec<SubnetRecord> {
    let left = left_after(state.claims.iter(), state, network, margin);
    let records = network.subnets.iter().zip(left);
    records
        .map(|(subnet, left)| SubnetRecord {
            usable: left.free,
            usable_prefixes: left.free_prefixes,
            ..subnet.clone()
        })
        .collect()
}

fn left_after<'a>(
    claims: impl Iterator<Item = &'a ClaimRecord>,
    state: &State,
    network: &Network,
    margin: u32,
) -> Vec<Subnet> {
    let mut holds = Vec::new();
    for record in claims {
        let mut reservation = record.reservation.clone().unwrap_or_default();
        if let Some(admitted) = record.local.launch.admitted() {
            reservation.cover(admitted);
        }
        let taken = record.instance_id().and_then(|id| network.taken.get(id));
        holds.extend(reservation.subnets.into_iter().map(|(subnet, reserved)| {
            AddressReservation {
                observed: taken
                    .and_then(|taken| taken.get(&subnet))
                    .copied()
                    .unwrap_or_default(),
                reserved: reserved.into(),
                subnet,
            }
        }));
    }
    let reported = network.subnets.iter().map(|subnet| Subnet {
        free: if state.unavailable.is_full(&subnet.id) {
            0
        } else {
            subnet.free
        },
        ..subnet.for_planner()
    });
    usable(&reported.collect::<Vec<_>>(), &holds, margin)
}

/// What one claim may reserve in each subnet.
#[derive(Debug, Default)]
pub(crate) struct AvailableAddresses(pub(crate) BTreeMap<String, Reserved>);

impl AvailableAddresses {
    /// A claim may have what no other claim has reserved. If plans have promised more than there is,
    /// as two at once may, it still gets what its own plan reserved, provided that no launch has
    /// taken that: so the first to launch win, instead of all blocking each other.
    pub(crate) fn for_claim(
        own: &ClaimRecord,
        state: &State,
        network: &Network,
        margin: u32,
    ) -> Self {
        let others = state
            .claims
            .iter()
            .filter(|other| other.claim.metadata.name != own.claim.metadata.name);
        let is_firm = |other: &&ClaimRecord| {
            other.launch.is_some()
                || other.local.launch.admitted().is_some()
                || other.instance_id().is_some()
        };
        let after_launches = left_after(others.clone().filter(is_firm), state, network, margin);
        let after_all = left_after(others, state, network, margin);
        let room = after_all.iter().zip(&after_launches).map(|(all, firm)| {
            let planned = own
                .reservation
                .as_ref()
                .and_then(|own| own.subnets.get(&all.id));
            let planned = planned.copied().unwrap_or_default();
            let prefixes = |subnet: &Subnet| subnet.free_prefixes.unwrap_or(subnet.free / 16);
            let most = Reserved {
                addresses: all.free.max(planned.addresses.min(firm.free)),
                prefixes: prefixes(all).max(planned.prefixes.min(prefixes(firm))),
            };
            (all.id.clone(), most)
        });
        Self(room.collect())
    }

    pub(crate) fn of(&self, subnet: &str) -> Reserved {
        self.0.get(subnet).copied().unwrap_or_default()
    }

    /// The first subnet that cannot give its part.
    pub(crate) fn shortfall<'a>(&self, wanted: &'a Reservation) -> Option<(&'a str, Reserved)> {
        let short = wanted.subnets.iter().find(|(subnet, wanted)| {
            let room = self.of(subnet);
            wanted.addresses > room.addresses || wanted.prefixes > room.prefixes
        });
        short.map(|(subnet, wanted)| (subnet.as_str(), *wanted))
    }
}
