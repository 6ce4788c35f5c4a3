//! Pools of a fixed size: Cluster API's MachinePools, and NodePools with `spec.replicas`.
//!
//! ```text
//! node_pool, machine_pool -> snapshot -> roll -> engine -> NodeClaims
//!                   \-> status, machines -> the pool's objects
//! ```
//!
//! The engine only creates and deletes NodeClaims; launching and draining are the same as for any
//! claim. It acts on whole lists only, and never because something is missing from one.

mod engine;
mod machine_pool;
mod machines;

mod desired_state;
mod node_pool;
mod roll;
mod snapshot;
mod spread;
mod status;
mod write;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use engine::RetryState;
use jiff::Timestamp;

use desired_state::Pair;
use tokio_util::sync::CancellationToken;

use crate::cluster::ClusterError;
use crate::context::{Context, wait};
use crate::state::PoolRef;

const CONCURRENT_REQUESTS: usize = 16;
/// The least time between two rounds, so that a wave of new Nodes makes few writes.
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// How often a pool is looked at that has not reached its goal: pods, budgets and time move it too.
const POLL: Duration = Duration::from_secs(2);

/// A pool that has not reached its goal.
#[derive(Default)]
struct Requeued {
    retry: RetryState,
    due: Timestamp,
    failures: u32,
}

pub(crate) async fn run(context: &Context, stop: &CancellationToken) {
    let mut requeued: BTreeMap<PoolRef, Requeued> = BTreeMap::new();
    let mut next_round = context.now();
    loop {
        let now = context.now();
        if now >= next_round {
            context.state().wake_pools();
            next_round = now + context.options.refresh_interval;
        }
        let mut pool_refs = context.state().machine_pools.take_woken();
        let due = requeued.iter().filter(|(_, pool)| pool.due <= now);
        pool_refs.extend(due.map(|(pool_ref, _)| pool_ref.clone()));
        for pool_ref in pool_refs.into_iter().take_while(|_| !stop.is_cancelled()) {
            let mut pool = requeued.remove(&pool_ref).unwrap_or_default();
            let outcome = Box::pin(pass(context, &mut pool.retry, &pool_ref)).await;
            if !pool.record_outcome(&pool_ref, outcome, context) {
                requeued.insert(pool_ref, pool);
            }
        }
        tokio::time::sleep(MIN_INTERVAL).await;
        let next = requeued.values().map(|pool| pool.due).min();
        let next = next.map_or(next_round, |due| due.min(next_round));
        wait(&context.signals.pools, context.until(next)).await;
    }
}

impl Requeued {
    /// Returns whether the pool may be forgotten until something about it changes.
    fn record_outcome(
        &mut self,
        pool_ref: &PoolRef,
        outcome: Result<bool, ClusterError>,
        context: &Context,
    ) -> bool {
        let now = context.now();
        self.failures = outcome.as_ref().map_or(self.failures + 1, |_| 0);
        self.due = now
            + outcome
                .as_ref()
                .map_or(context.backoff(self.failures), |_| {
                    context.poll_interval(POLL)
                });
        match outcome {
            Ok(is_done) => is_done && !self.retry.has_unconfirmed_claims(&context.state(), now),
            Err(ClusterError::Conflict | ClusterError::NotFound) => false,
            Err(error) => {
                let (PoolRef::Pool(key) | PoolRef::Infrastructure(key)) = pool_ref;
                tracing::warn!("pool {key}: {error}; trying again");
                false
            }
        }
    }
}

async fn pass(
    context: &Context,
    retry: &mut RetryState,
    pool_ref: &PoolRef,
) -> Result<bool, ClusterError> {
    if !context.state().is_complete() {
        return Ok(false);
    }
    let started = Instant::now();
    let outcome = match pool_ref {
        PoolRef::Pool(key) if key.namespace.is_empty() => {
            node_pool::pass(context, retry, key).await
        }
        PoolRef::Pool(key) => {
            let pair = Pair::of_pool(&context.state().machine_pools, key);
            if pair.pool.is_none() {
                context.metrics.pools.forget(key);
            }
            machine_pool::pass(context, retry, &pair).await
        }
        PoolRef::Infrastructure(key) => {
            let pair = Pair::of_infrastructure(&context.state().machine_pools, key);
            let Some(pair) = pair else { return Ok(true) };
            machine_pool::pass(context, retry, &pair).await
        }
    };
    context.metrics.pools.passed(started.elapsed());
    outcome
}
