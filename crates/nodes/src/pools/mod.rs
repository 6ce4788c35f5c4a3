//! Pools of a fixed size: Cluster API's MachinePools, and NodePools with `spec.replicas`.
//!
//! ```text
//! node_pool, machine_pool -> survey -> roll -> engine -> NodeClaims
//!                   \-> status, machines -> the pool's objects
//! ```
//!
//! The engine only creates and deletes NodeClaims; launching and draining are the same as for any
//! claim. It acts on whole lists only, and never because something is missing from one.

mod engine;
mod machine_pool;
mod machines;

mod node_pool;
mod roll;
mod spread;
mod status;
mod survey;
mod wish;
mod write;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use engine::Memory;
use jiff::Timestamp;

use tokio_util::sync::CancellationToken;
use wish::Pair;

use crate::cluster::ClusterError;
use crate::context::{Context, wait};
use crate::state::Subject;

const CONCURRENT_REQUESTS: usize = 16;
/// The least time between two rounds, so that a wave of new Nodes makes few writes.
const REST: Duration = Duration::from_millis(100);
/// How often a pool is looked at that has not reached its goal: pods, budgets and time move it too.
const POLL: Duration = Duration::from_secs(2);

/// A pool that has not reached its goal.
#[derive(Default)]
struct Unsettled {
    memory: Memory,
    due: Timestamp,
    failures: u32,
}

pub(crate) async fn run(context: &Context, stop: &CancellationToken) {
    let mut unsettled: BTreeMap<Subject, Unsettled> = BTreeMap::new();
    let mut next_round = context.now();
    loop {
        let now = context.now();
        if now >= next_round {
            context.state().wake_pools();
            next_round = now + context.options.refresh_interval;
        }
        let mut subjects = context.state().machine_pools.take_woken();
        let due = unsettled.iter().filter(|(_, pool)| pool.due <= now);
        subjects.extend(due.map(|(subject, _)| subject.clone()));
        for subject in subjects.into_iter().take_while(|_| !stop.is_cancelled()) {
            let mut pool = unsettled.remove(&subject).unwrap_or_default();
            let outcome = Box::pin(pass(context, &mut pool.memory, &subject)).await;
            if !pool.settle(&subject, outcome, context) {
                unsettled.insert(subject, pool);
            }
        }
        tokio::time::sleep(REST).await;
        let next = unsettled.values().map(|pool| pool.due).min();
        let next = next.map_or(next_round, |due| due.min(next_round));
        wait(&context.signals.pools, context.until(next)).await;
    }
}

impl Unsettled {
    /// Returns whether the pool may be forgotten until something about it changes.
    fn settle(
        &mut self,
        subject: &Subject,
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
            Ok(is_done) => is_done && !self.memory.is_in_doubt(&context.state(), now),
            Err(ClusterError::Conflict | ClusterError::NotFound) => false,
            Err(error) => {
                let (Subject::Pool(key) | Subject::Infrastructure(key)) = subject;
                tracing::warn!("pool {key}: {error}; trying again");
                false
            }
        }
    }
}

async fn pass(
    context: &Context,
    memory: &mut Memory,
    subject: &Subject,
) -> Result<bool, ClusterError> {
    if !context.state().is_whole() {
        return Ok(false);
    }
    let started = Instant::now();
    let outcome = match subject {
        Subject::Pool(key) if key.namespace.is_empty() => {
            node_pool::pass(context, memory, key).await
        }
        Subject::Pool(key) => {
            let pair = Pair::of_pool(&context.state().machine_pools, key);
            if pair.pool.is_none() {
                context.metrics.pools.forget(key);
            }
            machine_pool::pass(context, memory, &pair).await
        }
        Subject::Infrastructure(key) => {
            let pair = Pair::of_infrastructure(&context.state().machine_pools, key);
            let Some(pair) = pair else { return Ok(true) };
            machine_pool::pass(context, memory, &pair).await
        }
    };
    context.metrics.pools.passed(started.elapsed());
    outcome
}
