//! The flags that describe a cluster and its account to `plan` and `savings`.

use std::path::PathBuf;

use clap::Args;
use davit_capacity::Cni;
use davit_deploy::plan::ClusterOptions;

use super::capacity::ScoringFlag;

#[derive(Args)]
pub(crate) struct ClusterFlags {
    /// The cluster's objects, from `davit snapshot` or as `kubectl get -o yaml` or `-o json` lists them; `-` is standard input. No cluster is contacted. Repeatable
    #[arg(long, value_name = "FILE")]
    cluster: Vec<PathBuf>,

    /// A file or folder of NodePools, machine pools, EC2NodeClasses, NodeOverlays and Commitments, on top of those in the cluster and the releases; `-` is standard input. Repeatable
    #[arg(long, value_name = "PATH")]
    capacity: Vec<PathBuf>,

    /// The JSON output of `aws ec2 describe-subnets`; `-` is standard input
    #[arg(long, value_name = "FILE")]
    subnets: Option<PathBuf>,

    /// The JSON output of `aws ec2 describe-network-interfaces`, which shows the free /28 prefixes; `-` is standard input
    #[arg(long, value_name = "FILE", requires = "subnets")]
    network_interfaces: Option<PathBuf>,

    /// A CSV of `instance_type,usd_per_hour`, such as `davit-controller --print-prices` writes, over the built-in estimate; `-` is standard input
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,

    /// Take it that pods get their addresses from an overlay network, whatever DaemonSets there are
    #[arg(long)]
    overlay_network: bool,

    /// How the cluster's kube-scheduler scores nodes, which decides how much room is added for it
    #[arg(
        long,
        value_name = "STRATEGY",
        default_value = "LeastAllocated",
        ignore_case = true
    )]
    scoring: ScoringFlag,
}

impl ClusterFlags {
    /// Every file that they name.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let single = [&self.subnets, &self.network_interfaces, &self.prices];
        (self.cluster.iter().chain(&self.capacity)).chain(single.into_iter().flatten())
    }

    pub(crate) fn into_options(self) -> ClusterOptions {
        ClusterOptions {
            snapshots: self.cluster,
            capacity: self.capacity,
            subnets: self.subnets,
            network_interfaces: self.network_interfaces,
            prices: self.prices,
            cni: self.overlay_network.then_some(Cni::Overlay),
            scoring: self.scoring.into(),
        }
    }
}
