//! The address ledger. It is derived, each time, from the claims' reservations and from EC2's last
//! whole report, so neither a refresh nor a restart can lose an entry.

use std::collections::BTreeMap;

use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_api::{NodeClaim, Reservation, Reserved};
use davit_capacity::{AddressReservation, Cni, InstanceType, PODS, Subnet, usable};

use crate::discovery::Network;
use crate::state::{ClaimRecord, State, instance_id};

/// The most that a node can come to take. `None` if its pods would have no subnet.
pub(crate) fn reservation(
    cni: &Cni,
    instance: &InstanceType,
    subnet: &SubnetRecord,
    max_pods: u32,
    host_network_pods: u32,
) -> Option<Reservation> {
    let most = cni.reservation(instance, max_pods, host_network_pods);
    let mut reservation = Reservation::default();
    reservation.add(&subnet.id, most.node_subnet.into());
    if let Cni::Vpc(vpc) = cni
        && vpc.custom_networking
    {
        reservation.add(vpc.pod_subnets.get(&subnet.zone)?, most.pod_subnet.into());
    }
    Some(reservation)
}

/// What the node of one of Karpenter's claims would take when full, and the id of its instance. The
/// claim cannot be written to, so this follows from the interfaces that the instance holds.
fn estimate<'a>(
    claim: &'a NodeClaim,
    state: &State,
    network: &Network,
) -> Option<(Reservation, &'a str)> {
    let id = instance_id(claim.provider_id()?)?;
    let is_for_pods = |subnet: &&String| matches!(&network.cni, Cni::Vpc(vpc) if vpc.pod_subnets.values().any(|own| own == *subnet));
    let home = network.taken.get(id)?.keys().min_by_key(is_for_pods)?;
    let instance = state
        .catalogue
        .as_ref()?
        .get(claim.label(label::INSTANCE_TYPE)?)?;
    let max_pods = claim.status.as_ref()?.capacity.get(PODS)?.0.parse().ok()?;
    Some((
        reservation(&network.cni, instance, network.subnet(home)?, max_pods, 0)?,
        id,
    ))
}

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
    let own = claims.map(|record| {
        let mut reservation = record.reservation.clone().unwrap_or_default();
        if let Some(admitted) = record.local.launch.admitted() {
            reservation.cover(admitted);
        }
        (reservation, record.instance_id())
    });
    let of_karpenter = (state.karpenter_claims.values())
        .filter_map(|claim| estimate(claim, state, network))
        .map(|(reservation, id)| (reservation, Some(id)));
    let mut holds = Vec::new();
    for (reservation, instance) in own.collect::<Vec<_>>().into_iter().chain(of_karpenter) {
        let taken = instance.and_then(|id| network.taken.get(id));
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
