//! Starts the loops once it is safe to act, and stops them when it no longer is.

use std::sync::Arc;

use davit_cloud::Cloud;
use futures::StreamExt;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::context::Context;
use crate::metrics::usage;
use crate::surge::Drains;
use crate::{
    Error, Metrics, Options, discovery, disruption, lifecycle, pools, provision, report, sweep,
    validation,
};

/// Controls the nodes of `cluster` until `stop`, with no leader election and no servers.
///
/// It starts no task that acts: dropping the future is the same as killing the process.
pub async fn control(
    cluster: Arc<dyn Cluster>,
    cloud: Arc<dyn Cloud>,
    options: Options,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let context = Arc::new(Context::new(cluster, cloud, options, metrics));
    // Karpenter reports every node and pod, so a second report beside it would double each sum.
    if !context.options.beside_karpenter {
        let running = Arc::downgrade(&context);
        let measure = move || running.upgrade().map(|own| usage::measure(&own.state()));
        context.metrics.add_to_scrapes(measure);
    }
    tokio::select! {
        biased;
        () = follow(&context) => Ok(()),
        () = context.events.send(&*context.cluster) => Ok(()),
        result = act_unless_karpenter_runs(&context, &stop) => result,
    }
}

async fn follow(context: &Context) {
    let mut changes = context.cluster.watch();
    while let Some(change) = changes.next().await {
        context.metrics.follow_pods(&change, context.now());
        let dirty = context.state().apply(change, context.now());
        context.notify(dirty);
    }
}

/// Waits until the cluster is known, and Karpenter is running or is not, as asked.
async fn karpenter(context: &Context, running: bool) -> Option<String> {
    loop {
        {
            let state = context.state();
            if state.is_synced() && state.karpenter_deployments.is_empty() != running {
                return state.karpenter_deployments.first().map(ToString::to_string);
            }
        }
        context.signals.presence.notified().await;
    }
}

async fn act_unless_karpenter_runs(
    context: &Context,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let synced = async {
        while !context.state().is_synced() {
            context.signals.presence.notified().await;
        }
    };
    if stop.run_until_cancelled(synced).await.is_none() {
        return Ok(());
    }
    context.metrics.set_synced();
    if context.options.beside_karpenter {
        return Box::pin(act(context, stop)).await;
    }
    loop {
        let deployment = tokio::select! {
            biased;
            deployment = karpenter(context, true) => deployment.unwrap_or_default(),
            result = Box::pin(act(context, stop)) => return result,
        };
        if context.options.only_run.is_some() {
            return Err(Error::KarpenterRunning(deployment));
        }
        tracing::warn!(
            "Karpenter is running (Deployment {deployment}); doing nothing until it has no replicas"
        );
        context.metrics.set_acting(false);
        tokio::select! {
            biased;
            () = stop.cancelled() => return Ok(()),
            _ = karpenter(context, false) => {}
            // A pod that was detached just before Karpenter started would otherwise stay so.
            () = Box::pin(context.surge(Drains::None).run()) => {}
        }
    }
}

async fn act(context: &Context, stop: &CancellationToken) -> Result<(), Error> {
    match stop.run_until_cancelled(discovery::start(context)).await {
        Some(started) => started?,
        None => return Ok(()),
    }
    let whole_cluster = context.options.only_run.is_none();
    if whole_cluster {
        provision::restore_backoff(context).await;
    }
    tracing::info!(
        "controlling the nodes of cluster {}",
        context.options.cluster_name
    );
    context.metrics.set_acting(true);
    context.wake_claims(|_| true);
    tokio::select! {
        biased;
        () = Box::pin(lifecycle::run(context, stop)) => Ok(()),
        error = Box::pin(discovery::follow_account(context)) => Err(error),
        () = Box::pin(discovery::follow_classes(context)) => Ok(()),
        () = Box::pin(report::run(context)) => Ok(()),
        () = Box::pin(provision::follow_buffers(context)), if whole_cluster => Ok(()),
        () = Box::pin(provision::run(context, stop)), if whole_cluster => Ok(()),
        () = Box::pin(disruption::run(context)), if whole_cluster => Ok(()),
        () = Box::pin(context.surge(Drains::Own).run()), if whole_cluster => Ok(()),
        () = Box::pin(disruption::follow_queue(context)), if whole_cluster => Ok(()),
        () = Box::pin(pools::run(context, stop)), if whole_cluster => Ok(()),
        () = Box::pin(validation::run(context)), if whole_cluster && context.options.dry_runs => Ok(()),
        () = Box::pin(sweep::run(context)), if whole_cluster => Ok(()),
    }
}
