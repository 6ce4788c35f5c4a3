//! The controller on a real API server.

use std::sync::Arc;

use davit_api::names::{CONTROLLER_LEASE, SURGE_LEASE};
use davit_api::presence::RUN_IDENTITY_PREFIX;
use davit_cloud::Cloud;
use davit_kube::Client;
use tokio_util::sync::CancellationToken;

use crate::cluster::ApiServer;
use crate::leader::Election;
use crate::{Error, Metrics, Options, control, control_surges, server};

/// Runs the controller until `stop`. It then finishes the steps under way, and hands over its Lease.
///
/// While Karpenter has replicas it waits and does nothing.
pub async fn run(
    client: Client,
    cloud: Arc<dyn Cloud>,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Error> {
    let metrics = Arc::new(Metrics::default());
    let addresses = [options.metrics_address, options.health_address];
    let _servers = server::start(addresses.into_iter().flatten(), &metrics).await?;
    let mut cluster = ApiServer::new(client.clone());
    cluster.prepare(&options).await?;
    metrics.set_started();

    let identity = match &options.only_run {
        Some(run) => format!("{RUN_IDENTITY_PREFIX}{run}"),
        None => options.identity.clone(),
    };
    let election = options
        .leader_election
        .then(|| Election::new(client, CONTROLLER_LEASE, identity));
    let controlling = control(Arc::new(cluster), cloud, options, metrics, stop.clone());
    while_leading(election, &stop, Box::pin(controlling)).await
}

/// Runs a controller that only starts successors for opted-in pods on nodes that others drain.
///
/// It needs no cloud and none of davit's CRDs, and acts while Karpenter runs. Its Lease is its own,
/// so nothing takes it for a controller that launches nodes.
pub async fn run_surge_only(
    client: Client,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Error> {
    let metrics = Arc::new(Metrics::default());
    let addresses = [options.metrics_address, options.health_address];
    let _servers = server::start(addresses.into_iter().flatten(), &metrics).await?;
    let mut cluster = ApiServer::new(client.clone());
    cluster.prepare_for_surges().await?;
    metrics.set_started();

    let election = options
        .leader_election
        .then(|| Election::new(client, SURGE_LEASE, options.identity.clone()));
    let controlling = async {
        control_surges(Arc::new(cluster), options, metrics, stop.clone()).await;
        Ok(())
    };
    while_leading(election, &stop, Box::pin(controlling)).await
}

/// Starts `controlling` once the election is won, and drops it if the Lease is lost.
async fn while_leading(
    election: Option<Election>,
    stop: &CancellationToken,
    controlling: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let Some(election) = election else {
        return controlling.await;
    };
    let Some(mut term) = stop.run_until_cancelled(election.win()).await else {
        return Ok(());
    };
    let result = tokio::select! {
        biased;
        cause = term.lost() => return Err(Error::LeadershipLost(cause)),
        result = controlling => result,
    };
    term.resign().await;
    result
}
