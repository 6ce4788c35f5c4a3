//! The state of the account, and the events that time brings.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use davit_capacity::Cni;
use jiff::Timestamp;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tokio::time::Instant;

use super::cni::Pool;
use super::gate::Gate;
use super::queue::Queue;
use super::vpc::{Owner, Vpc};
use super::{Config, Defect, Kubelet, Machine, Shortfall};
use crate::{
    CapacityType, FleetReply, FleetRequest, Image, Instance, InstanceProfile, InstanceState,
    InstanceType, LaunchTemplateSpec,
};

/// How long a terminated instance stays listed.
const LISTED_AFTER_END: Duration = Duration::from_secs(3600);

/// Times are counted from the start of the simulation.
pub(super) struct World {
    pub(super) config: Config,
    pub(super) rng: ChaCha8Rng,
    pub(super) gate: Gate,
    pub(super) queue: Queue,
    pub(super) vpc: Vpc,
    pub(super) hosts: Vec<Host>,
    pub(super) host_by_id: BTreeMap<String, usize>,
    pub(super) templates: BTreeMap<String, Created<Arc<LaunchTemplateSpec>>>,
    pub(super) profiles: BTreeMap<String, Created<InstanceProfile>>,
    pub(super) images: BTreeMap<String, Image>,
    pub(super) fleets: BTreeMap<String, (FleetRequest, FleetReply)>,
    pub(super) stock: BTreeMap<(String, String, CapacityType), u32>,
    /// By id.
    pub(super) reservations: BTreeMap<String, crate::CapacityReservation>,
    /// By instance type.
    pub(super) defects: BTreeMap<String, Defect>,
    pub(super) vcpu_limit: Option<u32>,
    pub(super) shortfalls: BTreeSet<Shortfall>,
    /// Counts the kubelets that joined and left.
    pub(super) revision: u64,
    pub(super) now: Duration,
    started: Instant,
    agenda: BTreeSet<(Duration, usize, Event)>,
}

pub(super) struct Created<T> {
    pub(super) item: T,
    pub(super) at: Duration,
}

/// An instance, with all that EC2 does not show.
pub(super) struct Host {
    pub(super) instance: Instance,
    pub(super) hardware: InstanceType,
    pub(super) address: Ipv4Addr,
    pub(super) user_data: Arc<str>,
    pub(super) kubelet: Result<Arc<Kubelet>, String>,
    pub(super) volume_limit: Option<u32>,
    /// The id of the capacity reservation that it runs in.
    pub(super) reservation: Option<String>,
    pub(super) pool: Pool,
    pub(super) joined: bool,
    /// Each state, and when it was entered.
    pub(super) history: Vec<(Duration, InstanceState)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Run,
    Join,
    GrowPool,
    ShrinkPool,
    End,
}

impl Host {
    pub(super) fn is_live(&self) -> bool {
        self.instance.state != InstanceState::Terminated
    }

    /// The instance as it was at `time`, if it was listed then.
    pub(super) fn instance_at(&self, time: Option<Duration>) -> Option<Instance> {
        let time = time?;
        let &(since, state) = self.history.iter().rfind(|(since, _)| *since <= time)?;
        let ended = state == InstanceState::Terminated;
        (!ended || time < since + LISTED_AFTER_END).then(|| Instance {
            state,
            subnet_id: self.instance.subnet_id.clone().filter(|_| !ended),
            ..self.instance.clone()
        })
    }

    fn enter(&mut self, state: InstanceState, now: Duration) {
        self.instance.state = state;
        self.history.push((now, state));
    }
}

impl World {
    pub(super) fn new(config: Config) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(config.seed);
        Self {
            vpc: Vpc::new(&config, &mut rng),
            config,
            rng,
            gate: Gate::default(),
            queue: Queue::default(),
            hosts: Vec::new(),
            host_by_id: BTreeMap::new(),
            templates: BTreeMap::new(),
            profiles: BTreeMap::new(),
            images: BTreeMap::new(),
            fleets: BTreeMap::new(),
            stock: BTreeMap::new(),
            reservations: BTreeMap::new(),
            defects: BTreeMap::new(),
            vcpu_limit: None,
            shortfalls: BTreeSet::new(),
            revision: 0,
            now: Duration::ZERO,
            started: Instant::now(),
            agenda: BTreeSet::new(),
        }
    }

    /// Plays, in order, every event that is due.
    pub(super) fn catch_up(&mut self) {
        let present = self.started.elapsed().max(self.now);
        while let Some(&(due, host, event)) = self.agenda.first().filter(|e| e.0 <= present) {
            self.agenda.pop_first();
            self.now = due;
            self.play(host, event);
        }
        self.now = present;
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.started.checked_add(self.agenda.first()?.0)
    }

    pub(super) fn schedule(&mut self, after: Duration, host: usize, event: Event) {
        self.agenda
            .insert((self.now.saturating_add(after), host, event));
    }

    fn play(&mut self, index: usize, event: Event) {
        let host = &mut self.hosts[index];
        match (event, host.instance.state) {
            (Event::Run, InstanceState::Pending) => host.enter(InstanceState::Running, self.now),
            (Event::Join, InstanceState::Running) if host.kubelet.is_ok() => {
                host.joined = true;
                self.revision += 1;
                self.wake_cni(index);
            }
            (Event::GrowPool, InstanceState::Running) => self.grow_pool(index),
            (Event::ShrinkPool, InstanceState::Running) => self.shrink_pool(index),
            (Event::End, _) => {
                host.enter(InstanceState::Terminated, self.now);
                for interface in host.pool.interfaces() {
                    self.vpc.revoke(interface, None, self.now);
                }
                self.revision += 1;
            }
            _ => {}
        }
    }

    /// The moment that reads show; `None` while that is before the start.
    pub(super) fn seen(&self) -> Option<Duration> {
        self.now.checked_sub(self.config.faults.read_lag)
    }

    pub(super) fn is_visible<T>(&self, created: &Created<T>) -> bool {
        Some(created.at) <= self.seen()
    }

    pub(super) fn date(&self, time: Duration) -> Timestamp {
        self.config
            .epoch
            .checked_add(time)
            .unwrap_or(Timestamp::MAX)
    }

    pub(super) fn find(&self, instance_id: &str) -> Option<usize> {
        self.host_by_id.get(instance_id).copied()
    }

    pub(super) fn terminate(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        if matches!(
            host.instance.state,
            InstanceState::Pending | InstanceState::Running
        ) {
            host.enter(InstanceState::ShuttingDown, self.now);
            host.joined = false;
            self.revision += 1;
            self.schedule(self.config.shutdown_time, index, Event::End);
        }
    }

    pub(super) fn machines(&self) -> Vec<Machine> {
        let machine = |host: &Host| Machine {
            instance: host.instance.clone(),
            address: host.address,
            user_data: Arc::clone(&host.user_data),
            kubelet: host.kubelet.clone(),
            joined: host.joined,
            addresses_held: host.pool.interfaces().map(|at| self.vpc.held(at)).sum(),
        };
        self.hosts
            .iter()
            .filter(|host| host.is_live())
            .map(machine)
            .collect()
    }

    pub(super) fn set_cni(&mut self, cni: Cni) {
        self.config.cni = cni;
        for host in 0..self.hosts.len() {
            self.wake_cni(host);
        }
    }

    /// Gives an interface one address or one prefix, now.
    pub(super) fn grant(&mut self, interface: usize, size: u32) -> Option<Ipv4Addr> {
        let scatter = self
            .config
            .faults
            .scattered_addresses
            .then_some(&mut self.rng);
        self.vpc.grant(interface, size, Some(self.now), scatter)
    }

    pub(super) fn take_addresses(&mut self, subnet_id: &str, count: u32) -> u32 {
        let scatter = self
            .config
            .faults
            .scattered_addresses
            .then_some(&mut self.rng);
        let subnet = self.vpc.find(subnet_id);
        subnet.map_or(0, |subnet| {
            self.vpc.occupy(subnet, count, Some(self.now), scatter)
        })
    }

    pub(super) fn return_addresses(&mut self, subnet_id: &str) {
        let subnet = self.vpc.find(subnet_id);
        for index in 0..self.vpc.interfaces.len() {
            let interface = &self.vpc.interfaces[index];
            if Some(interface.subnet) == subnet && interface.owner == Owner::Newcomer {
                self.vpc.revoke(index, None, self.now);
            }
        }
    }
}
