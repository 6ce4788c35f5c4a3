//! The Amazon VPC CNI's pool of addresses on each node.
//!
//! Like the real daemon it only ever asks "is the pool too low?" and takes one more step. It shares
//! the planner's settings and none of its formulas, so each is a check on the other.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use davit_capacity::{Cni, PODS, VpcCni};

use super::Shortfall;
use super::vpc::{Owner, PREFIX};
use super::world::{Event, Host, World};

/// How long unused addresses are kept before they go back to the subnet.
const SHRINK_DELAY: Duration = Duration::from_secs(30);
/// Marks subnets that further interfaces may use, unless its value is `0`.
const DISCOVERY_TAG: &str = "kubernetes.io/role/cni";

/// Why a pod gets no address. Asking again makes the CNI try again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAddress {
    /// The instance has not joined, or has ended.
    #[error("the node is not running")]
    NotRunning,
    /// An address is on its way, or cooling down.
    #[error("the node's pool of addresses is still growing")]
    Growing,
    /// The node holds all that its type and the CNI's settings allow.
    #[error("all {0} pod addresses that this node can hold are in use")]
    NodeFull(u32),
    /// The subnet has too few addresses, or no whole /28.
    #[error("{0} has too few free addresses")]
    SubnetFull(String),
}

/// One node's interfaces, and who uses their addresses.
pub(super) struct Pool {
    /// The primary one first.
    cards: Vec<Card>,
    trunk: Option<usize>,
    pods: BTreeMap<String, Ipv4Addr>,
    /// Addresses in use, each with the end of its cooldown if its pod has gone.
    busy: BTreeMap<Ipv4Addr, Option<Duration>>,
    growing: bool,
    refused_by: Option<String>,
}

/// An attached interface, and the first address and size of each range that it has for pods.
struct Card {
    interface: usize,
    ranges: Vec<(Ipv4Addr, u32)>,
}

impl Card {
    fn size(&self) -> u32 {
        self.ranges.iter().map(|(_, size)| size).sum()
    }
}

fn addresses((first, size): (Ipv4Addr, u32)) -> impl Iterator<Item = Ipv4Addr> {
    (0..size).map(move |step| Ipv4Addr::from_bits(first.to_bits() + step))
}

impl Pool {
    pub(super) fn new(primary: usize) -> Self {
        Self {
            cards: vec![Card {
                interface: primary,
                ranges: Vec::new(),
            }],
            trunk: None,
            pods: BTreeMap::new(),
            busy: BTreeMap::new(),
            growing: false,
            refused_by: None,
        }
    }

    pub(super) fn interfaces(&self) -> impl Iterator<Item = usize> {
        self.cards
            .iter()
            .map(|card| card.interface)
            .chain(self.trunk)
    }

    fn size(&self) -> u32 {
        self.cards.iter().map(Card::size).sum()
    }

    fn end_cooldowns(&mut self, now: Duration) {
        self.busy
            .retain(|_, until| until.is_none_or(|until| until > now));
    }

    fn is_idle(&self, range: (Ipv4Addr, u32)) -> bool {
        addresses(range).all(|address| !self.busy.contains_key(&address))
    }

    fn hand_out(
        &mut self,
        pod: &str,
        mut choices: impl Iterator<Item = Ipv4Addr>,
    ) -> Option<Ipv4Addr> {
        let address = choices.find(|address| !self.busy.contains_key(address))?;
        self.busy.insert(address, None);
        self.pods.insert(pod.into(), address);
        Some(address)
    }
}

/// The CNI's settings, as they apply to one node.
struct Targets {
    settings: VpcCni,
    /// Addresses in one slot of an interface.
    unit: u32,
    slots: u32,
    max_cards: u32,
    max_pods: u32,
}

impl Targets {
    fn of(host: &Host, cni: &Cni) -> Option<Self> {
        let (Cni::Vpc(settings), Ok(kubelet)) = (cni, &host.kubelet) else {
            return None;
        };
        let hardware = &host.hardware;
        let prefixes = settings.prefix_delegation && hardware.hypervisor != "xen";
        let allowed = hardware.max_enis.min(settings.max_enis.unwrap_or(u32::MAX));
        // Neither Xen nor the burstable families take a trunk interface.
        let trunk = settings.trunk && hardware.hypervisor != "xen" && !hardware.burstable;
        Some(Self {
            settings: VpcCni {
                trunk,
                ..settings.clone()
            },
            unit: if prefixes { PREFIX } else { 1 },
            slots: hardware.ipv4_per_eni.saturating_sub(1),
            max_cards: allowed.saturating_sub(trunk.into()),
            max_pods: u32::try_from(kubelet.capacity.get(PODS)).unwrap_or(0),
        })
    }

    fn counts_addresses(&self) -> bool {
        self.settings.warm_ips > 0 || self.settings.minimum_ips > 0
    }

    /// How many slots the next step should fill, for a pool of `size` with `busy` in use.
    fn wanted(&self, size: u32, busy: u32) -> u32 {
        let idle = size.saturating_sub(busy);
        if size >= self.max_pods {
            return 0;
        }
        if self.counts_addresses() {
            let short = self.settings.warm_ips.saturating_sub(idle);
            return short
                .max(self.settings.minimum_ips.saturating_sub(size))
                .div_ceil(self.unit);
        }
        let (warm, step) = match self.unit {
            PREFIX => (self.settings.warm_prefixes, 1),
            _ => (self.settings.warm_enis, self.slots),
        };
        let too_low = idle == 0 || idle < warm.saturating_mul(step * self.unit);
        if too_low { step } else { 0 }
    }
}

impl World {
    pub(super) fn assign_address(&mut self, id: &str, pod: &str) -> Result<Ipv4Addr, NoAddress> {
        let running = self.find(id).filter(|&index| self.hosts[index].joined);
        let index = running.ok_or(NoAddress::NotRunning)?;
        let pool = &mut self.hosts[index].pool;
        if let Some(address) = pool.pods.get(pod) {
            return Ok(*address);
        }
        pool.end_cooldowns(self.now);
        if !matches!(self.config.cni, Cni::Vpc(_)) {
            let own = Ipv4Addr::from_bits(0xf000_0001 + ((index as u32) << 12));
            return pool
                .hand_out(pod, addresses((own, 4094)))
                .ok_or(NoAddress::NodeFull(4094));
        }
        if pool.busy.len() as u32 >= pool.size() {
            self.wake_cni(index);
            self.catch_up();
        }
        let pool = &mut self.hosts[index].pool;
        let ranges: Vec<_> = pool
            .cards
            .iter()
            .flat_map(|card| card.ranges.clone())
            .collect();
        if let Some(address) = pool.hand_out(pod, ranges.into_iter().flat_map(addresses)) {
            self.wake_cni(index);
            return Ok(address);
        }
        Err(match &pool.refused_by {
            Some(subnet) => NoAddress::SubnetFull(subnet.clone()),
            None if pool.growing || pool.busy.len() > pool.pods.len() => NoAddress::Growing,
            None => NoAddress::NodeFull(pool.size()),
        })
    }

    pub(super) fn release_address(&mut self, id: &str, pod: &str) {
        let Some(index) = self.find(id) else { return };
        let (pool, cooldown) = (&mut self.hosts[index].pool, self.config.address_cooldown);
        if let Some(address) = pool.pods.remove(pod) {
            pool.busy.insert(address, Some(self.now + cooldown));
            self.schedule(cooldown + SHRINK_DELAY, index, Event::ShrinkPool);
        }
    }

    /// Schedules a step, if there is one to take.
    pub(super) fn wake_cni(&mut self, index: usize) {
        let host = &self.hosts[index];
        let has_work = |targets: Targets| {
            let needs_trunk = targets.settings.trunk && host.pool.trunk.is_none();
            (needs_trunk && host.hardware.max_enis > host.pool.cards.len() as u32)
                || next_step(&host.pool, &targets).is_some()
        };
        if host.joined
            && !host.pool.growing
            && Targets::of(host, &self.config.cni).is_some_and(has_work)
        {
            self.hosts[index].pool.growing = true;
            self.schedule(self.config.cni_step_time, index, Event::GrowPool);
        }
    }

    pub(super) fn grow_pool(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.pool.growing = false;
        host.pool.end_cooldowns(self.now);
        let Some(targets) = Targets::of(host, &self.config.cni) else {
            return;
        };
        let has_slot = host.hardware.max_enis > host.pool.cards.len() as u32;
        let outcome = if targets.settings.trunk && host.pool.trunk.is_none() && has_slot {
            let own = self.vpc.interfaces[host.pool.cards[0].interface].subnet;
            let trunk = self.attach(index, own, 1, 0);
            trunk.map(|card| self.hosts[index].pool.trunk = Some(card.interface))
        } else {
            match next_step(&host.pool, &targets) {
                Some((Some(card), count)) => self.extend(index, card, targets.unit, count),
                Some((None, count)) => self
                    .subnet_for_interface(index, &targets.settings)
                    .and_then(|subnet| self.attach(index, subnet, targets.unit, count))
                    .map(|card| self.hosts[index].pool.cards.push(card)),
                None => Ok(()),
            }
        };
        self.hosts[index].pool.refused_by = outcome.as_ref().err().cloned();
        match outcome {
            Ok(()) => self.wake_cni(index),
            Err(subnet_id) => self.note_shortfall(index, subnet_id),
        }
    }

    fn note_shortfall(&mut self, index: usize, subnet_id: String) {
        let instance_id = self.hosts[index].instance.id.clone();
        self.shortfalls.insert(Shortfall {
            instance_id,
            subnet_id,
        });
    }

    /// `AssignPrivateIpAddresses`: all that was asked for, else one. The error is the subnet's id.
    fn extend(&mut self, index: usize, card: usize, unit: u32, count: u32) -> Result<(), String> {
        let interface = self.hosts[index].pool.cards[card].interface;
        let space = &self.vpc.subnets[self.vpc.interfaces[interface].subnet];
        let subnet_id = space.subnet.id.clone();
        let count = match space.room(unit) {
            0 => return Err(subnet_id),
            room if room < count => {
                self.note_shortfall(index, subnet_id);
                1
            }
            _ => count,
        };
        let ranges = self.grant_many(interface, unit, count);
        self.hosts[index].pool.cards[card].ranges.extend(ranges);
        Ok(())
    }

    /// `CreateNetworkInterface`: all or nothing. The error is the subnet's id.
    fn attach(
        &mut self,
        index: usize,
        subnet: usize,
        unit: u32,
        count: u32,
    ) -> Result<Card, String> {
        let space = &self.vpc.subnets[subnet];
        let own_address = u32::from(unit == 1);
        if space.room(unit) < count + own_address || space.free < count * unit + 1 {
            return Err(space.subnet.id.clone());
        }
        let owner = Owner::Instance(self.hosts[index].instance.id.clone());
        let interface = self.vpc.add_interface(subnet, owner);
        let own = self.grant(interface, 1);
        let ranges = self.grant_many(interface, unit, count);
        // The interface's own address may have broken the last whole block.
        if own.is_none() || ranges.len() < count as usize {
            self.vpc.revoke(interface, None, self.now);
            return Err(self.vpc.subnets[subnet].subnet.id.clone());
        }
        Ok(Card { interface, ranges })
    }

    fn grant_many(&mut self, interface: usize, unit: u32, count: u32) -> Vec<(Ipv4Addr, u32)> {
        (0..count)
            .map_while(|_| Some((self.grant(interface, unit)?, unit)))
            .collect()
    }

    fn subnet_for_interface(&self, index: usize, settings: &VpcCni) -> Result<usize, String> {
        let host = &self.hosts[index];
        let zone = &host.instance.zone;
        if settings.custom_networking {
            let named = settings
                .pod_subnets
                .get(zone)
                .and_then(|id| self.vpc.find(id));
            return named.ok_or_else(|| format!("the missing ENIConfig of {zone}"));
        }
        let own = self.vpc.interfaces[host.pool.cards[0].interface].subnet;
        let discovered = self.vpc.subnets.iter().enumerate().filter(|(at, space)| {
            let tag = space.subnet.tags.get(DISCOVERY_TAG);
            space.subnet.zone == *zone && tag.map_or(*at == own, |value| value != "0")
        });
        Ok(discovered
            .max_by_key(|(_, space)| space.free)
            .map_or(own, |(at, _)| at))
    }

    /// Gives back what no pod uses, as far as the pool stays at its target.
    pub(super) fn shrink_pool(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let Some(targets) = Targets::of(host, &self.config.cni) else {
            return;
        };
        let pool = &mut host.pool;
        pool.end_cooldowns(self.now);
        let can_spare = |pool: &Pool, size: u32| {
            targets.wanted(pool.size() - size, pool.busy.len() as u32) == 0
        };
        for card in (0..pool.cards.len()).rev() {
            let interface = pool.cards[card].interface;
            if targets.counts_addresses() || targets.unit == PREFIX {
                for slot in (0..pool.cards[card].ranges.len()).rev() {
                    let range = pool.cards[card].ranges[slot];
                    if pool.is_idle(range) && can_spare(pool, range.1) {
                        pool.cards[card].ranges.remove(slot);
                        self.vpc.revoke(interface, Some(range.0), self.now);
                    }
                }
            }
            let idle = pool.cards[card]
                .ranges
                .iter()
                .all(|range| pool.is_idle(*range));
            if card > 0 && idle && can_spare(pool, pool.cards[card].size()) {
                pool.cards.remove(card);
                self.vpc.revoke(interface, None, self.now);
            }
        }
    }
}

/// The card to add to, or `None` for a new one, and how many slots to fill.
fn next_step(pool: &Pool, targets: &Targets) -> Option<(Option<usize>, u32)> {
    let wanted = targets
        .wanted(pool.size(), pool.busy.len() as u32)
        .min(targets.slots);
    if wanted == 0 {
        return None;
    }
    let cards = pool
        .cards
        .iter()
        .enumerate()
        .skip(targets.settings.custom_networking.into());
    let mut room =
        cards.map(|(at, card)| (at, targets.slots.saturating_sub(card.ranges.len() as u32)));
    match room.find(|(_, room)| *room > 0) {
        Some((card, room)) => Some((Some(card), wanted.min(room))),
        None => ((pool.cards.len() as u32) < targets.max_cards).then_some((None, wanted)),
    }
}
