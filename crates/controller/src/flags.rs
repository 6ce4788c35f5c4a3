//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use davit_nodes::cluster::Key;
use davit_nodes::{MachinePoolMode, Options};
use jiff::SignedDuration;
use tracing::level_filters::LevelFilter;

/// The flags that mean nothing to a controller that has no nodes of its own.
const NODE_FLAGS: [&str; 18] = [
    "cluster_name",
    "region",
    "only_run",
    "check",
    "beside_karpenter",
    "no_dry_run",
    "batch_idle",
    "batch_max",
    "address_margin",
    "no_reserve_for_adopted_nodes",
    "registration_timeout",
    "interruption_queue",
    "min_saving",
    "move_cooldown",
    "repair_after",
    "no_repair",
    "machine_pools",
    "print_prices",
];

/// Launches EC2 instances for pods that wait, from Karpenter's NodePools and EC2NodeClasses.
///
/// AWS credentials come from the usual places: the environment, a profile, EKS Pod Identity or a
/// web identity token.
#[derive(Parser)]
#[command(name = "davit-controller", version)]
pub(crate) struct Flags {
    /// The EKS cluster's name [default: from the kubeconfig]
    #[arg(long, env = "DAVIT_CLUSTER_NAME", value_name = "NAME")]
    pub(crate) cluster_name: Option<String>,

    /// The AWS region [default: from the kubeconfig, or the AWS SDK's]
    #[arg(long, value_name = "NAME")]
    pub(crate) region: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The kube context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub(crate) kube_context: Option<String>,

    /// Launch the NodeClaims of this `davit apply --provision`, and do nothing else
    #[arg(long, value_name = "RUN")]
    pub(crate) only_run: Option<String>,

    /// Try every permission and every class by dry runs, say what a takeover would change, and exit
    ///
    /// It launches nothing, and works while Karpenter runs. It exits 1 if a check fails.
    #[arg(long, conflicts_with = "only_run")]
    pub(crate) check: bool,

    /// The form of the report of --check
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "table",
        requires = "check"
    )]
    pub(crate) output: Output,

    /// Act while Karpenter runs, and only on the NodePools whose nodeClassRef has the group davit.dev
    #[arg(long, conflicts_with_all = ["only_run", "machine_pools"])]
    beside_karpenter: bool,

    /// Only start successors for opted-in pods on nodes that others drain. It needs no AWS account, and acts while Karpenter runs
    #[arg(long, conflicts_with_all = NODE_FLAGS)]
    pub(crate) surge_only: bool,

    /// Do not try each EC2NodeClass by a dry run
    #[arg(long, conflicts_with = "check")]
    no_dry_run: bool,

    /// This replica's name in the leader's Lease [default: a random one]
    #[arg(long, value_name = "NAME")]
    identity: Option<String>,

    /// Serve /metrics here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS")]
    metrics_address: Option<SocketAddr>,

    /// Serve /healthz and /readyz here, such as 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS")]
    health_address: Option<SocketAddr>,

    /// Plan for pending pods once no new one has come for this long
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    batch_idle: Duration,

    /// Plan for them after this long at the latest
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    batch_max: Duration,

    /// Addresses of every subnet to leave to load balancers and other users
    #[arg(long, value_name = "N", default_value_t = 0)]
    address_margin: u32,

    /// Count nodes taken over from Karpenter by the addresses they hold, not by those they may grow to
    #[arg(long)]
    no_reserve_for_adopted_nodes: bool,

    /// How long an instance may take to become a Ready node before it is replaced
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    registration_timeout: Duration,

    /// The name or URL of the SQS queue with EC2's interruption notices and health events
    #[arg(long, value_name = "QUEUE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    interruption_queue: Option<String>,
    /// The share of the moved nodes' price that a consolidation must save
    #[arg(long, value_name = "PERCENT", default_value = "4", value_parser = Options::parse_min_saving)]
    min_saving: f64,
    /// How long a node that has received moved pods is not consolidated. Without this flag it is 5m,
    /// or until the cluster's requests have fallen by a quarter
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    move_cooldown: Option<Duration>,
    /// How long a node may stay not Ready before its machine is replaced
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    repair_after: Duration,
    /// Never replace a machine because its node is not Ready
    #[arg(long, conflicts_with = "repair_after")]
    no_repair: bool,
    /// Keep MachinePools: `standalone` where there is no Cluster API, or beside it
    /// `provider=NAMESPACE/CLUSTER`, with the Cluster object of this very cluster
    #[arg(long, value_name = "MODE", value_parser = mode, conflicts_with = "only_run")]
    machine_pools: Option<MachinePoolMode>,

    /// The longest pause before a drain or a terminating instance is looked at again. For tests
    #[arg(long, hide = true, value_name = "DURATION", value_parser = duration)]
    max_poll_interval: Option<Duration>,

    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub(crate) log_level: LevelFilter,

    /// The form of the lines on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(crate) log_format: LogFormat,

    /// Print the region's on-demand and spot prices as a file for `davit plan --prices`, and exit. It needs no cluster
    #[arg(long, conflicts_with = "only_run")]
    pub(crate) print_prices: bool,

    /// Write the man page and shell completions under this folder, such as ~/.local/share, and exit
    #[arg(long, value_name = "DIR", exclusive = true)]
    pub(crate) write_manual: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Output {
    Table,
    Json,
}

fn mode(text: &str) -> Result<MachinePoolMode, &'static str> {
    let named = text
        .strip_prefix("provider=")
        .and_then(|key| key.split_once('/'));
    match named {
        _ if text == "standalone" => Ok(MachinePoolMode::Standalone),
        Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => {
            let cluster = Key::new(namespace, name);
            Ok(MachinePoolMode::Provider { cluster })
        }
        _ => Err("expected standalone, or provider=NAMESPACE/CLUSTER"),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    (text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|span| span.try_into().ok()))
    .filter(|time| (Duration::from_millis(1)..=Duration::from_hours(24)).contains(time))
    .ok_or("expected a time such as 500ms, 10s or 15m, above zero and of a day at most")
}

impl Flags {
    pub(crate) fn options(&self, cluster_name: String) -> Options {
        let mut options = Options::new(cluster_name);
        if let Some(identity) = &self.identity {
            options.identity.clone_from(identity);
        }
        options.machine_pools.clone_from(&self.machine_pools);
        options.only_run.clone_from(&self.only_run);
        options.beside_karpenter = self.beside_karpenter;
        options.dry_runs = !self.no_dry_run;
        options.metrics_address = self.metrics_address;
        options.health_address = self.health_address;
        options.batch_idle = self.batch_idle;
        options.batch_max = self.batch_max;
        options.address_margin = self.address_margin;
        options.reserve_for_adopted_nodes = !self.no_reserve_for_adopted_nodes;
        options.registration_timeout = self.registration_timeout;
        options
            .interruption_queue
            .clone_from(&self.interruption_queue);
        options.max_poll_interval = self.max_poll_interval.unwrap_or(options.max_poll_interval);
        options.min_saving = self.min_saving;
        if let Some(cooldown) = self.move_cooldown {
            options.fix_move_cooldown(cooldown);
        }
        options.repair_after = if self.no_repair {
            Duration::MAX
        } else {
            self.repair_after
        };
        options
    }
}
