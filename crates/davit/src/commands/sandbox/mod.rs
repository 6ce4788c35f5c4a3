//! Commands for rehearsing a deploy.

mod faults;
mod rehearse;

use clap::Subcommand;
use davit_gocompat::Data;
use davit_gocompat::yaml::{self, Dialect};

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a throwaway cluster: a real control plane, with simulated machines
    ///
    /// It needs etcd, kube-apiserver, kube-controller-manager and kube-scheduler on PATH, and no
    /// cloud account. No container runs.
    Sandbox(rehearse::Flags),
    /// Print the definitions of the custom resources, for `kubectl apply --server-side -f -`
    Crds {
        /// Leave out MachinePool, which Cluster API defines itself
        #[arg(long)]
        beside_cluster_api: bool,
        /// Leave out NodePool, NodeClaim, EC2NodeClass and CapacityBuffer, which Karpenter defines itself
        #[arg(long)]
        beside_karpenter: bool,
    },
}

impl Command {
    pub(crate) fn run(self, globals: &Globals) -> Outcome {
        globals.refuse_state_flags(&[])?;
        match self {
            Self::Sandbox(flags) => flags.run(globals),
            Self::Crds {
                beside_cluster_api,
                beside_karpenter,
            } => print_definitions(beside_cluster_api, beside_karpenter),
        }
    }
}

fn print_definitions(beside_cluster_api: bool, beside_karpenter: bool) -> Outcome {
    let mut definitions = davit_api::crds();
    definitions.retain(|crd| !(beside_cluster_api && crd.spec.group == "cluster.x-k8s.io"));
    let is_karpenters =
        |group: &str| group.starts_with("karpenter.") || group == "autoscaling.x-k8s.io";
    definitions.retain(|crd| !(beside_karpenter && is_karpenters(&crd.spec.group)));
    for definition in definitions {
        let document: Data = serde_json::from_value(serde_json::to_value(definition)?)?;
        ui::print(format!(
            "---\n{}",
            yaml::to_string(&document, Dialect::Kubernetes)?
        ))?;
    }
    Ok(Exit::Success)
}
