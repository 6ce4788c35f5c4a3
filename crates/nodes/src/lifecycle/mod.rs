//! Takes each claim one step further whenever something about it changes.
//!
//! A step makes at most one change to the claim, and that change wakes the claim for the next.
//! Different claims step at once; one claim never does.

mod drain;
mod join;
mod terminate;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::cluster::ClusterError;
use crate::context::{Context, target, wait};
use crate::error::RetryableError;
use crate::launch;
use crate::requeue::Requeue;
use crate::state::Deletion;

pub(crate) use terminate::release_node;

/// How long steps that are under way may take to finish at a stop.
const STOP_GRACE: Duration = Duration::from_secs(10);
const IDLE: Duration = Duration::from_hours(1);

#[derive(Default)]
struct Queue {
    due: BTreeMap<String, Timestamp>,
    running: BTreeSet<String>,
    failures: BTreeMap<String, u32>,
}

impl Queue {
    fn schedule(&mut self, name: String, at: Timestamp) {
        let due = self.due.entry(name).or_insert(at);
        *due = at.min(*due);
    }

    fn start_due(&mut self, now: Timestamp) -> Vec<String> {
        let due = self
            .due
            .extract_if(.., |name, at| *at <= now && !self.running.contains(name));
        let names: Vec<_> = due.map(|(name, _)| name).collect();
        self.running.extend(names.iter().cloned());
        names
    }

    fn next_due(&self) -> Option<Timestamp> {
        self.due
            .iter()
            .filter(|(name, _)| !self.running.contains(*name))
            .map(|(_, at)| *at)
            .min()
    }

    fn finish(
        &mut self,
        name: String,
        outcome: Result<Requeue, RetryableError>,
        context: &Context,
    ) {
        self.running.remove(&name);
        let failures = self.failures.remove(&name).unwrap_or(0) + 1;
        match outcome {
            Ok(Requeue::OnChange) => {}
            Ok(Requeue::At(at)) => self.schedule(name, at),
            Err(error) => {
                if !matches!(
                    error,
                    RetryableError::Cluster(ClusterError::Conflict | ClusterError::NotFound)
                ) {
                    tracing::warn!("NodeClaim {name}: {error}; trying again");
                }
                self.failures.insert(name.clone(), failures);
                self.schedule(name, context.now() + context.backoff(failures));
            }
        }
    }
}

pub(crate) async fn run(context: &Context, stop: &CancellationToken) {
    let (mut queue, mut steps) = (Queue::default(), FuturesUnordered::new());
    while !stop.is_cancelled() {
        let now = context.now();
        for name in context.take_woken_claims() {
            queue.schedule(name, now);
        }
        for name in queue.start_due(now) {
            steps.push(async move { (Box::pin(step(context, &name)).await, name) });
        }
        let pause = queue
            .next_due()
            .map_or(IDLE, |due| context.until(due).max(Duration::from_millis(1)));
        tokio::select! {
            biased;
            Some((outcome, name)) = steps.next() => queue.finish(name, outcome, context),
            () = stop.cancelled() => {}
            () = wait(&context.signals.claims, pause) => {}
        }
    }
    let _ = tokio::time::timeout(STOP_GRACE, steps.count()).await;
}

async fn step(context: &Context, name: &str) -> Result<Requeue, RetryableError> {
    let record = context.state().claims.get(name).cloned();
    let Some(record) = record.filter(|record| context.manages(&record.claim)) else {
        return Ok(Requeue::OnChange);
    };
    if record.is_deleting() {
        Box::pin(terminate::step(context, &record)).await
    } else if record.local.deletion == Some(Deletion::Accepted) {
        Ok(Requeue::OnChange)
    } else if record.local.deletion == Some(Deletion::Decided) {
        context.delete(&target(&record.claim)).await?;
        Ok(Requeue::OnChange)
    } else if let Some(provider_id) = record.claim.provider_id() {
        if launch::keep_ledger(context, &record).await? {
            return Ok(Requeue::OnChange);
        }
        Box::pin(join::step(context, &record, provider_id)).await
    } else {
        Box::pin(launch::step(context, &record)).await
    }
}
