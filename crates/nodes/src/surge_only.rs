//! A controller that only starts successors, for the drains of other programs.

use std::sync::Arc;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::events::Events;
use crate::state::State;
use crate::surge::{Drains, Surge};
use crate::{Metrics, Options};

/// Starts successors in `cluster` until `stop`, with no leader election and no servers.
///
/// It starts no task: dropping the future is the same as killing the process.
pub async fn control_surges(
    cluster: Arc<dyn Cluster>,
    options: Options,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
) {
    let (state, changed) = (Mutex::new(State::default()), Notify::new());
    let events = Events::default();
    let follow = async {
        let mut changes = cluster.watch();
        while let Some(change) = changes.next().await {
            state.lock().apply(change, cluster.now());
            changed.notify_one();
        }
    };
    let act = async {
        while !state.lock().is_synced() {
            changed.notified().await;
        }
        tracing::info!("starting successors for opted-in pods on nodes that are being drained");
        metrics.set_synced();
        metrics.set_acting(true);
        let surge = Surge {
            cluster: &*cluster,
            state: &state,
            changed: &changed,
            events: &events,
            metrics: &metrics,
            options: &options,
            drains: Drains::Others,
        };
        surge.run().await;
    };
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        () = follow => {}
        () = events.send(&*cluster) => {}
        () = Box::pin(act) => {}
    }
}
