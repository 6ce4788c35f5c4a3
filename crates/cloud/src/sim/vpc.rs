//! Subnets, address by address, with the history that lagging reads need.

use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::Config;
use crate::{NetworkInterface, Subnet};

pub(super) const PREFIX: u32 = 16;
/// Other owners' addresses are spread over interfaces of this size.
const FOREIGN_INTERFACE: u32 = 50;

pub(super) struct Vpc {
    pub(super) subnets: Vec<Space>,
    pub(super) interfaces: Vec<Interface>,
}

/// The addresses of one subnet.
pub(super) struct Space {
    pub(super) subnet: Subnet,
    pub(super) free: u32,
    /// One bit for each address in use, sixteen to a /28 block.
    blocks: Vec<u16>,
    /// The same for addresses that only a prefix may take.
    kept_for_prefixes: Vec<u16>,
}

pub(super) struct Interface {
    pub(super) subnet: usize,
    pub(super) owner: Owner,
    /// All that it ever held; the first is its own address.
    grants: Vec<Grant>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Owner {
    Instance(String),
    /// Someone who was there at the start.
    Resident,
    /// Someone who came later.
    Newcomer,
}

/// One address or one prefix.
struct Grant {
    first: Ipv4Addr,
    size: u32,
    /// `None` for what was there before the start.
    since: Option<Duration>,
    until: Option<Duration>,
}

impl Grant {
    fn held_at(&self, time: Option<Duration>) -> bool {
        self.since <= time && self.until.is_none_or(|until| time < Some(until))
    }
}

impl Space {
    fn new(subnet: &Subnet, config: &Config) -> Self {
        let mut blocks = vec![0; 1 << (28 - subnet.cidr.prefix_len().clamp(16, 28))];
        let last = blocks.len() - 1;
        // AWS keeps the first four addresses and the last.
        blocks[0] |= 0x000f;
        blocks[last] |= 0x8000;
        let mut space = Self {
            subnet: subnet.clone(),
            free: 0,
            kept_for_prefixes: vec![0; blocks.len()],
            blocks,
        };
        let own = config.cidr_reservations.iter();
        for (_, reserved) in
            own.filter(|(id, range)| *id == subnet.id && subnet.cidr.contains(&range.cidr))
        {
            let first = space.offset(reserved.cidr.network());
            let bits = match reserved.for_prefixes {
                true => &mut space.kept_for_prefixes,
                false => &mut space.blocks,
            };
            for at in first..first + (1 << (32 - reserved.cidr.prefix_len())) {
                bits[(at / PREFIX) as usize] |= 1 << (at % PREFIX);
            }
        }
        space.free = space.blocks.iter().map(|block| block.count_zeros()).sum();
        space
    }

    fn offset(&self, address: Ipv4Addr) -> u32 {
        address.to_bits() - self.subnet.cidr.network().to_bits()
    }

    fn address(&self, block: usize, bit: u32) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.subnet.cidr.network().to_bits() + block as u32 * PREFIX + bit)
    }

    /// How many grants of this size it can still make.
    pub(super) fn room(&self, size: u32) -> u32 {
        if size == PREFIX {
            return self.blocks.iter().filter(|block| **block == 0).count() as u32;
        }
        (0..self.blocks.len())
            .map(|at| self.open(at).count_ones())
            .sum()
    }

    /// The bits of a block that a single address may take.
    fn open(&self, block: usize) -> u16 {
        !(self.blocks[block] | self.kept_for_prefixes[block])
    }

    /// Unless they are scattered, single addresses fill broken blocks before they break another.
    fn take(&mut self, size: u32, scatter: Option<&mut ChaCha8Rng>) -> Option<Ipv4Addr> {
        let count = self.blocks.len();
        let (block, mask) = if size == PREFIX {
            let whole = || (0..count).filter(|&at| self.blocks[at] == 0);
            let kept = whole().find(|&at| self.kept_for_prefixes[at] != 0);
            (kept.or_else(|| whole().next_back())?, u16::MAX)
        } else {
            let open = |at: &usize| self.open(*at) != 0;
            let block = match scatter {
                Some(rng) => {
                    let start = rng.random_range(0..count);
                    (start..count).chain(0..start).find(open)?
                }
                None => (0..count)
                    .filter(open)
                    .find(|&at| self.blocks[at] != 0)
                    .or_else(|| (0..count).find(open))?,
            };
            (block, 1 << self.open(block).trailing_zeros())
        };
        self.blocks[block] |= mask;
        self.free -= size;
        Some(self.address(block, mask.trailing_zeros()))
    }

    fn give_back(&mut self, first: Ipv4Addr, size: u32) {
        let at = self.offset(first);
        let mask = if size == PREFIX {
            u16::MAX
        } else {
            1 << (at % PREFIX)
        };
        self.blocks[(at / PREFIX) as usize] &= !mask;
        self.free += size;
    }
}

impl Vpc {
    pub(super) fn new(config: &Config, rng: &mut ChaCha8Rng) -> Self {
        let spaces = config
            .subnets
            .iter()
            .map(|subnet| Space::new(subnet, config));
        let mut vpc = Self {
            subnets: spaces.collect(),
            interfaces: Vec::new(),
        };
        for (index, subnet) in config.subnets.iter().enumerate() {
            let used = vpc.subnets[index]
                .free
                .saturating_sub(subnet.available_addresses);
            let scatter = config.faults.scattered_addresses.then_some(&mut *rng);
            vpc.occupy(index, used, None, scatter);
        }
        vpc
    }

    pub(super) fn find(&self, id: &str) -> Option<usize> {
        self.subnets.iter().position(|space| space.subnet.id == id)
    }

    /// Gives up to `count` addresses to another owner, and returns how many there were.
    pub(super) fn occupy(
        &mut self,
        subnet: usize,
        count: u32,
        since: Option<Duration>,
        mut scatter: Option<&mut ChaCha8Rng>,
    ) -> u32 {
        let count = count.min(self.subnets[subnet].room(1));
        for taken in 0..count {
            if taken % FOREIGN_INTERFACE == 0 {
                self.add_interface(subnet, since.map_or(Owner::Resident, |_| Owner::Newcomer));
            }
            self.grant(self.interfaces.len() - 1, 1, since, scatter.as_deref_mut());
        }
        count
    }

    /// An interface exists from its first grant until that is revoked.
    pub(super) fn add_interface(&mut self, subnet: usize, owner: Owner) -> usize {
        self.interfaces.push(Interface {
            subnet,
            owner,
            grants: Vec::new(),
        });
        self.interfaces.len() - 1
    }

    /// Gives the interface one address or one prefix.
    pub(super) fn grant(
        &mut self,
        interface: usize,
        size: u32,
        since: Option<Duration>,
        scatter: Option<&mut ChaCha8Rng>,
    ) -> Option<Ipv4Addr> {
        let interface = &mut self.interfaces[interface];
        let first = self.subnets[interface.subnet].take(size, scatter)?;
        interface.grants.push(Grant {
            first,
            size,
            since,
            until: None,
        });
        Some(first)
    }

    /// Takes back the grant that starts at `only`, or all that the interface holds.
    pub(super) fn revoke(&mut self, interface: usize, only: Option<Ipv4Addr>, now: Duration) {
        let interface = &mut self.interfaces[interface];
        for grant in &mut interface.grants {
            if grant.until.is_none() && only.is_none_or(|first| first == grant.first) {
                grant.until = Some(now);
                self.subnets[interface.subnet].give_back(grant.first, grant.size);
            }
        }
    }

    pub(super) fn held(&self, interface: usize) -> u32 {
        let grants = self.interfaces[interface].grants.iter();
        grants
            .filter(|grant| grant.until.is_none())
            .map(|grant| grant.size)
            .sum()
    }

    /// The subnets as they were at `time`, which is `None` before the start.
    pub(super) fn subnets_at(&self, time: Option<Duration>) -> Vec<Subnet> {
        let mut free: Vec<i64> = self.subnets.iter().map(|space| space.free.into()).collect();
        for interface in self
            .interfaces
            .iter()
            .filter(|i| i.owner != Owner::Resident)
        {
            for grant in &interface.grants {
                let (then, now) = (grant.held_at(time), grant.until.is_none());
                free[interface.subnet] +=
                    i64::from(grant.size) * (i64::from(now) - i64::from(then));
            }
        }
        let then = |(space, free): (&Space, i64)| Subnet {
            available_addresses: free as u32,
            ..space.subnet.clone()
        };
        self.subnets.iter().zip(free).map(then).collect()
    }

    /// The interface as it was at `time`, if it existed.
    pub(super) fn interface_at(
        &self,
        index: usize,
        time: Option<Duration>,
    ) -> Option<NetworkInterface> {
        let interface = &self.interfaces[index];
        interface.grants.first().filter(|own| own.held_at(time))?;
        let held = |size| {
            let grants = interface.grants.iter();
            grants
                .filter(move |grant| grant.size == size && grant.held_at(time))
                .map(|grant| grant.first)
        };
        Some(NetworkInterface {
            id: format!("eni-{:017x}", index + 1),
            subnet_id: self.subnets[interface.subnet].subnet.id.clone(),
            instance_id: match &interface.owner {
                Owner::Instance(id) => Some(id.clone()),
                Owner::Resident | Owner::Newcomer => None,
            },
            addresses: held(1).collect(),
            prefixes: held(PREFIX)
                .map(|first| Ipv4Net::new_assert(first, 28))
                .collect(),
        })
    }
}
