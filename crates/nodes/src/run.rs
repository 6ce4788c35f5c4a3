//! The controller on a real API server.

use std::sync::Arc;

use davit_api::presence::RUN_IDENTITY_PREFIX;
use davit_cloud::Cloud;
use davit_kube::Client;
use tokio_util::sync::CancellationToken;

use crate::cluster::ApiServer;
use crate::leader::Election;
use crate::{Error, Metrics, Options, control, server};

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
        .then(|| Election::new(client, identity));
    let controlling = Box::pin(control(
        Arc::new(cluster),
        cloud,
        options,
        metrics,
        stop.clone(),
    ));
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
