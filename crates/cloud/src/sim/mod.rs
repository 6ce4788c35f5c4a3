//! A simulated AWS account, with the faults that real ones show.
//!
//! It runs on tokio's clock and starts no task: each call first plays what has become due. So it
//! works on a paused clock, and a seed replays a run.

mod calls;
mod cni;
mod config;
mod fleet;
mod gate;
mod images;
mod kubelet;
mod matching;
mod queue;
mod reservations;
mod user_data;
mod vpc;
mod world;

use std::net::Ipv4Addr;
use std::sync::Arc;

use davit_capacity::Cni;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use cni::NoAddress;
pub use config::{Config, Defect, Faults, MATCHES_ANY_SELECTOR, Mishap, subnet};
pub use kubelet::Kubelet;

use crate::{CapacityReservation, CapacityType, Instance};
use world::World;

/// The account: a [`Cloud`](crate::Cloud), with a back door for the truth and for trouble.
pub struct Simulator {
    world: Mutex<World>,
    touched: Notify,
}

/// An instance as it really is, whatever the reads say.
#[derive(Clone, Debug)]
pub struct Machine {
    /// What EC2 will say of it.
    pub instance: Instance,
    /// Its primary address.
    pub address: Ipv4Addr,
    /// The user data that it booted with.
    pub user_data: Arc<str>,
    /// What its kubelet registers, or why it never will.
    pub kubelet: Result<Arc<Kubelet>, String>,
    /// Whether its kubelet is up: it has booted, and is not shutting down.
    pub joined: bool,
    /// The subnet addresses that it holds, those in prefixes too.
    pub addresses_held: u32,
}

/// A step of the CNI that EC2 refused, because the subnet was overdrawn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shortfall {
    /// The instance that asked.
    pub instance_id: String,
    /// The subnet that was short.
    pub subnet_id: String,
}

impl Simulator {
    /// An account with no instances.
    pub fn new(config: Config) -> Self {
        Self {
            world: Mutex::new(World::new(config)),
            touched: Notify::new(),
        }
    }

    /// Every instance that is not terminated, oldest first.
    pub fn machines(&self) -> Vec<Machine> {
        self.read().machines()
    }

    /// Waits until a kubelet has joined or an instance has ended since `seen`, which is zero or an
    /// earlier result.
    pub async fn machines_changed(&self, seen: u64) -> u64 {
        loop {
            let touched = self.touched.notified();
            let (revision, due) = {
                let world = self.read();
                (world.revision, world.next_due())
            };
            if revision != seen {
                return revision;
            }
            match due {
                Some(due) => drop(tokio::time::timeout_at(due, touched).await),
                None => touched.await,
            }
        }
    }

    /// Asks the instance's CNI for an address for `pod`, which is any unique key. Safe to repeat.
    pub fn assign_address(&self, instance_id: &str, pod: &str) -> Result<Ipv4Addr, NoAddress> {
        self.change(|world| world.assign_address(instance_id, pod))
    }

    /// Gives back the address of `pod`, if it has one.
    pub fn release_address(&self, instance_id: &str, pod: &str) {
        self.change(|world| world.release_address(instance_id, pod));
    }

    /// The free addresses of a subnet, without read lag. Zero for an unknown one.
    pub fn free_addresses(&self, subnet_id: &str) -> u32 {
        let world = self.read();
        let subnet = world.vpc.find(subnet_id);
        subnet.map_or(0, |subnet| world.vpc.subnets[subnet].free)
    }

    /// Every time that a subnet could not give a CNI what it asked for.
    pub fn shortfalls(&self) -> Vec<Shortfall> {
        self.read().shortfalls.iter().cloned().collect()
    }

    /// How often an action, such as `CreateFleet`, has been called.
    pub fn calls(&self, action: &str) -> usize {
        self.read().gate.calls(action)
    }

    /// Lets another owner take up to `count` addresses of a subnet, and returns how many it got.
    pub fn take_addresses(&self, subnet_id: &str, count: u32) -> u32 {
        self.change(|world| world.take_addresses(subnet_id, count))
    }

    /// Frees what [`take_addresses`](Self::take_addresses) took there.
    pub fn return_addresses(&self, subnet_id: &str) {
        self.change(|world| world.return_addresses(subnet_id));
    }

    /// Sets how many more instances of a type a zone can sell; `None` for no end.
    pub fn set_stock(&self, kind: &str, zone: &str, bought: CapacityType, left: Option<u32>) {
        let key = (kind.to_owned(), zone.to_owned(), bought);
        self.change(|world| match left {
            Some(left) => world.stock.insert(key, left),
            None => world.stock.remove(&key),
        });
    }

    /// Adds a capacity reservation, or replaces the one with its id. Its `available` is what is
    /// left for the instances that are launched here, those that already run in it included.
    pub fn reserve(&self, reservation: CapacityReservation) {
        self.change(|world| {
            world
                .reservations
                .insert(reservation.id.clone(), reservation)
        });
    }

    /// Ends a capacity reservation. Its instances run on, as on-demand ones.
    pub fn end_reservation(&self, id: &str) {
        self.change(|world| world.end_reservation(id));
    }

    /// Has every later launch of a type go wrong in this way, or with `None` no longer.
    pub fn set_defect(&self, kind: &str, defect: Option<Defect>) {
        self.change(|world| match defect {
            Some(defect) => world.defects.insert(kind.to_owned(), defect),
            None => world.defects.remove(kind),
        });
    }

    /// How many EBS volumes an instance's CSINode allows, if that is known of its type.
    pub fn volume_limit(&self, instance_id: &str) -> Option<u32> {
        let world = self.read();
        world.hosts[*world.host_by_id.get(instance_id)?].volume_limit
    }

    /// Sets the account's quota of running vCPUs.
    pub fn set_vcpu_limit(&self, limit: Option<u32>) {
        self.change(|world| world.vcpu_limit = limit);
    }

    /// Ends an instance from outside, as a spot interruption does.
    pub fn interrupt(&self, instance_id: &str) {
        self.change(|world| world.find(instance_id).map(|host| world.terminate(host)));
    }

    /// Puts a message in the account's queue.
    pub fn send_message(&self, body: impl Into<String>) {
        self.change(|world| world.queue.send(body.into()));
    }

    /// How many messages have not been deleted.
    pub fn queued_messages(&self) -> usize {
        self.read().queue.len()
    }

    /// Has the next call of an action go wrong. Several mishaps for one action come in order.
    pub fn fail_next(&self, action: &str, mishap: Mishap) {
        self.change(|world| world.gate.script(action, mishap));
    }

    /// Has a repeat of any fleet so far launch nothing and report nothing, which EC2's promise allows.
    pub fn forget_fleet_replies(&self) {
        self.change(|world| {
            for (_, reply) in world.fleets.values_mut() {
                *reply = crate::FleetReply::default();
            }
        });
    }

    /// Replaces the faults, for instance to let a run settle.
    pub fn set_faults(&self, faults: Faults) {
        self.change(|world| world.config.faults = faults);
    }

    /// Replaces the CNI's settings. Nodes keep what they hold, and follow them from there.
    pub fn set_cni(&self, cni: Cni) {
        self.change(|world| world.set_cni(cni));
    }

    fn read(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.catch_up();
        world
    }

    fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let result = change(&mut self.read());
        self.touched.notify_waiters();
        result
    }
}
