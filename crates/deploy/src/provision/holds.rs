//! Keeps davit's controller from starting to disrupt nodes while a rollout writes to its cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::hold::Hold;

use super::run_id::new_run_id;
use crate::apply::{Forecast, cluster_of};
use crate::{Cluster, Project, describe};

/// How long a rollout waits for a hold to be taken or released. It goes on without.
const TIMEOUT: Duration = Duration::from_secs(5);

/// By API server. A cluster without the controller has no hold.
#[derive(Default)]
pub(super) struct Holds(BTreeMap<String, Option<(Arc<Cluster>, Hold)>>);

impl Holds {
    pub(super) fn take(&mut self, project: &Project, forecast: &Forecast) {
        for change in forecast
            .changes
            .iter()
            .filter(|change| change.action.writes())
        {
            let Ok(cluster) = &cluster_of(project, change) else {
                continue;
            };
            self.0.entry(cluster.server.clone()).or_insert_with(|| {
                let run = new_run_id();
                let taking = Hold::take_if_controlled(cluster.client.clone(), &run);
                let hold = with_timeout(cluster, taking).inspect_err(|cause| {
                    tracing::warn!("nodes may be consolidated during this rollout: {cause}")
                });
                Some((Arc::clone(cluster), hold.ok()??))
            });
        }
    }

    pub(super) fn release(self) {
        for (cluster, hold) in self.0.into_values().flatten() {
            if let Err(cause) = with_timeout(&cluster, hold.release()) {
                tracing::warn!("consolidation waits two more minutes: {cause}");
            }
        }
    }
}

fn with_timeout<T>(
    cluster: &Cluster,
    request: impl Future<Output = Result<T, davit_api::hold::HoldError>>,
) -> Result<T, String> {
    let outcome = cluster
        .runtime
        .block_on(async { tokio::time::timeout(TIMEOUT, request).await });
    outcome
        .map_err(|_| "the API server did not answer in time".to_owned())?
        .map_err(|cause| describe(&cause))
}
