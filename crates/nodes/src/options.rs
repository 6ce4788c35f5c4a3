use std::net::SocketAddr;
use std::time::Duration;

use crate::cluster::Key;

/// What the controller is to MachinePools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MachinePoolMode {
    /// Their controller and their infrastructure provider, where there is no Cluster API.
    Standalone,
    /// Only their infrastructure provider, beside Cluster API.
    Provider {
        /// The Cluster object that stands for the cluster in which the controller runs.
        cluster: Key,
    },
}

/// How the controller runs. Start from [`Options::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The EKS cluster's name.
    pub cluster_name: String,
    /// Launch only the claims of this rollout. Nothing is provisioned or swept, and no other claim
    /// is touched. Statuses and the inventory are still written, since the rollout plans with them.
    pub only_run: Option<String>,
    /// Act while Karpenter runs, and only on the pools that name their class under `davit.dev`.
    pub beside_karpenter: bool,
    /// Whether each class is tried by a dry run.
    pub dry_runs: bool,
    /// The name under which it holds the Lease. No two running replicas may share one.
    pub identity: String,
    /// Whether it acts only while it holds the Lease.
    pub leader_election: bool,
    /// The URL of the API server in use. If it is an EKS one, it must be the named cluster's.
    pub api_server: Option<String>,
    /// Where to serve `/metrics`.
    pub metrics_address: Option<SocketAddr>,
    /// Where to serve `/healthz` and `/readyz`.
    pub health_address: Option<SocketAddr>,
    /// Pending pods are planned once no new one has come for this long.
    pub batch_idle: Duration,
    /// They are planned after this long at the latest.
    pub batch_max: Duration,
    /// Addresses of every subnet that are left to load balancers and other users.
    pub address_margin: u32,
    /// Whether nodes taken over from Karpenter reserve what they would take when full.
    pub reserve_for_adopted_nodes: bool,
    /// How long a launch may keep failing before its claim is deleted.
    pub launch_timeout: Duration,
    /// How long an instance may take to become a Ready Node before its claim is deleted.
    pub registration_timeout: Duration,
    /// How often subnets and classes are read again.
    pub refresh_interval: Duration,
    /// How long EC2 may hide a new instance. Before that, its absence proves nothing.
    pub read_lag: Duration,
    /// The longest pause before a drain, a terminating instance or an unfinished pool is looked at
    /// again. A shorter one costs more calls, which suits a simulated cloud.
    pub max_poll_interval: Duration,
    /// How often leaked instances and lost claims are looked for.
    pub sweep_interval: Duration,
    /// The share of its nodes' price that a consolidation must save.
    pub min_saving: f64,
    /// How long a node that has received moved pods is left alone.
    pub move_cooldown: Duration,
    /// Whether that ends early once the cluster's requests have fallen by a quarter, from what they
    /// were when the move was decided.
    pub scale_down_ends_cooldown: bool,
    /// How long the pods must have been still before disruptions are decided, and how long a node is
    /// marked before it is drained.
    pub settle_time: Duration,
    /// How long a Node may stay not Ready before its machine is replaced.
    pub repair_after: Duration,
    /// The name or URL of the SQS queue with EC2's interruption notices.
    pub interruption_queue: Option<String>,
    /// Without a mode, each DavitMachinePool is told that one must be chosen.
    pub machine_pools: Option<MachinePoolMode>,
    /// What plans call the cloud's prices.
    pub price_list: &'static str,
}

impl Options {
    /// The default of [`min_saving`](Self::min_saving).
    pub const MIN_SAVING: f64 = 0.04;

    /// Reads a percentage such as `4` or `2.5%` as a [`min_saving`](Self::min_saving).
    pub fn parse_min_saving(text: &str) -> Result<f64, &'static str> {
        let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
        percent
            .filter(|percent| (0.0..100.0).contains(percent))
            .map(|percent| percent / 100.0)
            .ok_or("expected a percentage from 0 to below 100, such as 4")
    }

    /// Sets a cooldown that always runs its whole length.
    pub fn fix_move_cooldown(&mut self, cooldown: Duration) {
        self.move_cooldown = cooldown;
        self.scale_down_ends_cooldown = false;
    }

    /// The load below which the cooldown after a move that was decided at `load` does not hold.
    pub(crate) fn cooldown_above_load(&self, load: i64) -> Option<i64> {
        self.scale_down_ends_cooldown.then_some(load - load / 4)
    }

    pub(crate) fn is_provider(&self) -> bool {
        matches!(self.machine_pools, Some(MachinePoolMode::Provider { .. }))
    }

    /// The defaults, with leader election under a random identity and without any server.
    pub fn new(cluster_name: impl Into<String>) -> Self {
        Self {
            cluster_name: cluster_name.into(),
            only_run: None,
            beside_karpenter: false,
            dry_runs: true,
            identity: format!("davit-controller-{:08x}", rand::random::<u32>()),
            leader_election: true,
            api_server: None,
            metrics_address: None,
            health_address: None,
            batch_idle: Duration::from_secs(1),
            batch_max: Duration::from_secs(10),
            address_margin: 0,
            reserve_for_adopted_nodes: true,
            launch_timeout: Duration::from_mins(5),
            registration_timeout: Duration::from_mins(15),
            refresh_interval: Duration::from_mins(1),
            read_lag: Duration::from_mins(1),
            max_poll_interval: Duration::from_secs(5),
            min_saving: Self::MIN_SAVING,
            move_cooldown: Duration::from_mins(5),
            scale_down_ends_cooldown: true,
            settle_time: Duration::from_secs(15),
            repair_after: Duration::from_mins(30),
            interruption_queue: None,
            machine_pools: None,
            price_list: "AWS prices",
            sweep_interval: Duration::from_mins(2),
        }
    }
}
