//! What a subnet can still give, once the promises to our own nodes are kept.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;

use crate::Addresses;

/// A subnet and its room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subnet {
    /// Its id.
    pub id: String,
    /// Its zone's name.
    pub zone: String,
    /// Its zone's id, if known.
    pub zone_id: Option<String>,
    /// Free IPv4 addresses.
    pub free: u32,
    /// Wholly free, aligned /28 blocks; `None` if unknown. See [`free_prefixes`].
    pub free_prefixes: Option<u32>,
}

impl Subnet {
    /// A subnet of which only the free count is known.
    pub fn new(id: impl Into<String>, zone: impl Into<String>, free: u32) -> Self {
        Self {
            id: id.into(),
            zone: zone.into(),
            free,
            ..Self::default()
        }
    }
}

/// One node's reservation in one subnet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AddressReservation {
    /// The subnet's id.
    pub subnet: String,
    /// The most that the node can come to take.
    pub reserved: Addresses,
    /// What it had taken when EC2 was asked. Read this before the subnet's free count, so that an
    /// address taken in between is counted twice rather than missed.
    pub observed: Addresses,
}

/// The subnets as EC2 reports them, less what our nodes may still take and less `margin` addresses
/// each for everyone else.
pub fn usable(
    reported: &[Subnet],
    reservations: &[AddressReservation],
    margin: u32,
) -> Vec<Subnet> {
    let still_usable = |subnet: &Subnet| {
        let mut subnet = subnet.clone();
        subnet.free = subnet.free.saturating_sub(margin);
        for reservation in reservations
            .iter()
            .filter(|reservation| reservation.subnet == subnet.id)
        {
            let owed = reservation.reserved.less(reservation.observed);
            subnet.free = subnet.free.saturating_sub(owed.total);
            subnet.free_prefixes = subnet
                .free_prefixes
                .map(|n| n.saturating_sub(owed.prefixes));
        }
        subnet.free_prefixes = subnet.free_prefixes.map(|n| n.min(subnet.free / 16));
        subnet
    };
    reported.iter().map(still_usable).collect()
}

/// Counts the /28 blocks of `cidr` that nothing in `taken` touches: addresses (as /32), delegated
/// prefixes and explicit reservations. AWS's own addresses spoil the first and the last block.
pub fn free_prefixes(cidr: Ipv4Net, taken: impl IntoIterator<Item = Ipv4Net>) -> u32 {
    let blocks = |net: Ipv4Net| {
        (
            u32::from(net.network()) >> 4,
            u32::from(net.broadcast()) >> 4,
        )
    };
    let (first, last) = blocks(cidr);
    let ranges: BTreeSet<_> = taken.into_iter().map(blocks).collect();
    let (mut free, mut next) = (0, first + 1);
    for (from, to) in ranges {
        free += from.min(last).saturating_sub(next);
        next = next.max(to + 1);
    }
    free + last.saturating_sub(next)
}
