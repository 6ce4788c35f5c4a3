//! What a cluster's nodes cost, and what they would cost under davit. It only reads.
//!
//! `read` turns the cluster's objects into a `Cluster`, with a pool from `node_groups` for each node
//! group. `consolidate` then moves pods in that model for as long as it saves. Each option and each
//! blocker is priced by going on from there with one thing changed. All but the first step is pure.

mod blockers;
mod cluster;
mod consolidate;
mod decide;
mod node_groups;
mod options;
mod read;
mod report;

pub use report::{
    BlockerCause, BlockerRow, CommitmentRow, OptionName, OptionRow, PoolRow, SavingsReport,
};

use super::{ClusterOptions, listing};
use crate::{Error, Project};

/// The flags of `davit savings`.
pub struct SavingsOptions {
    /// What is known of the cluster. With a snapshot among it, no cluster is contacted.
    pub cluster: ClusterOptions,
    /// The share of its nodes' price that a consolidation must save.
    pub min_saving: f64,
}

impl Project {
    /// Prices the current cluster, or a snapshot, as it is and as consolidation would leave it.
    pub fn savings(&self, options: &SavingsOptions) -> Result<SavingsReport, Error> {
        let mut inputs = self.read_files(&options.cluster)?;
        if options.cluster.snapshots.is_empty() {
            let (cluster, resources) = (self.current_cluster()?, listing::with_pod_budgets());
            let listed = listing::snapshot(&cluster.client, &resources);
            inputs.cluster = cluster.runtime.block_on(listed)?;
        }
        decide::decide(&inputs, options.min_saving)
    }
}
