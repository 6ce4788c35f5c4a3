//! Calls to AWS: paced below the documented rate limits, bounded in time, and measured.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::{Cloud, CloudError, ErrorKind, Filter, Instance};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::Metrics;

/// Long enough to read every page of the largest list.
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
/// EC2 takes this many values in the filters of one call.
pub(crate) const FILTER_VALUES: usize = 200;
/// The least time between two batches of look-ups, which so take a quarter of the rate at most.
const BATCH_INTERVAL: Duration = Duration::from_millis(250);

/// The burst and the rate per second of each bucket that an action draws on. They are a fifth below
/// EC2's, since the account has other callers too. Fleets are assumed to draw on the bucket of
/// instances as well.
fn limits(action: &str) -> &'static [(f64, f64)] {
    match action {
        "CreateFleet" => &[(40.0, 4.0), (800.0, 1.6)],
        "TerminateInstances" => &[(80.0, 4.0)],
        // SQS has no limit that one caller could reach.
        "ReceiveMessage" | "DeleteMessage" => &[],
        "DescribeSubnets" => &[(40.0, 8.0)],
        _ if action.starts_with("Describe") || action.starts_with("Get") => &[(80.0, 16.0)],
        _ => &[(40.0, 4.0)],
    }
}

/// Token buckets. A debt is a queue: each caller waits until its own token has been refilled.
struct Buckets {
    tokens: Vec<f64>,
    at: Instant,
}

type Answer = Arc<OnceCell<Result<Vec<Instance>, CloudError>>>;

/// The instances that will be asked for together, and the answer that their callers wait for.
struct Batch {
    ids: Vec<String>,
    due: Instant,
    answer: Answer,
}

impl Batch {
    fn due_at(due: Instant) -> Self {
        Self {
            ids: Vec::new(),
            due,
            answer: Answer::default(),
        }
    }
}

pub(crate) struct Aws {
    cloud: Arc<dyn Cloud>,
    buckets: Mutex<BTreeMap<&'static str, Buckets>>,
    next_batch: Mutex<Batch>,
    metrics: Arc<Metrics>,
    /// By action, the outcome of its latest call.
    outcomes: Mutex<BTreeMap<&'static str, Result<(), CloudError>>>,
}

impl Aws {
    pub(crate) fn new(cloud: Arc<dyn Cloud>, metrics: Arc<Metrics>) -> Self {
        Self {
            cloud,
            buckets: Mutex::default(),
            next_batch: Mutex::new(Batch::due_at(Instant::now())),
            metrics,
            outcomes: Mutex::default(),
        }
    }

    /// How the latest call of an action went, if there has been one.
    pub(crate) fn outcome(&self, action: &str) -> Option<Result<(), CloudError>> {
        self.outcomes.lock().get(action).cloned()
    }

    pub(crate) async fn call<'a, T>(
        &'a self,
        action: &'static str,
        call: impl FnOnce(&'a dyn Cloud) -> BoxFuture<'a, Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        let wait = self.draw(action, |tokens| tokens - 1.0);
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        let started = Instant::now();
        let result = tokio::time::timeout(CALL_TIMEOUT, call(&*self.cloud)).await;
        let result =
            result.unwrap_or_else(|_| Err(CloudError::no_reply(action, "no answer in time")));
        self.metrics
            .cloud_call(action, started.elapsed(), result.as_ref().err());
        let outcome = result.as_ref().map(drop).map_err(CloudError::clone);
        self.outcomes.lock().insert(action, outcome);
        if result
            .as_ref()
            .is_err_and(|error| error.kind == ErrorKind::Throttled)
        {
            // Others have used up the burst.
            self.draw(action, |tokens| tokens.min(0.0));
        }
        result
    }

    /// Changes the action's buckets, and returns how long until they are out of debt.
    fn draw(&self, action: &'static str, change: fn(f64) -> f64) -> Duration {
        let (limits, now) = (limits(action), Instant::now());
        let mut all = self.buckets.lock();
        let full = || Buckets {
            tokens: limits.iter().map(|(burst, _)| *burst).collect(),
            at: now,
        };
        let buckets = all.entry(action).or_insert_with(full);
        let elapsed = now
            .duration_since(std::mem::replace(&mut buckets.at, now))
            .as_secs_f64();
        let mut wait = 0.0_f64;
        for (tokens, (burst, rate)) in buckets.tokens.iter_mut().zip(limits) {
            *tokens = change((*tokens + elapsed * rate).min(*burst));
            wait = wait.max(-*tokens / rate);
        }
        Duration::from_secs_f64(wait.abs())
    }

    pub(crate) async fn instances(&self, filters: &[Filter]) -> Result<Vec<Instance>, CloudError> {
        self.call("DescribeInstances", |cloud| {
            cloud.describe_instances(filters)
        })
        .await
    }

    /// Those of these instances that EC2 lists.
    pub(crate) async fn instances_by_id(
        &self,
        ids: &[String],
    ) -> Result<Vec<Instance>, CloudError> {
        let mut found = Vec::new();
        for ids in ids.chunks(FILTER_VALUES) {
            found.extend(self.instances(&[Filter::new("instance-id", ids)]).await?);
        }
        Ok(found)
    }

    /// One instance, if EC2 lists it. Callers share a call, which starts after each has asked.
    pub(crate) async fn instance(&self, id: &str) -> Result<Option<Instance>, CloudError> {
        loop {
            let (due, answer) = {
                let mut batch = self.next_batch.lock();
                batch.ids.push(id.to_owned());
                (batch.due, Arc::clone(&batch.answer))
            };
            let asking = answer.get_or_try_init(async || {
                tokio::time::sleep_until(due).await;
                let ids = self.close_batch(&answer).ok_or(())?;
                Ok::<_, ()>(self.instances_by_id(&ids).await)
            });
            // Otherwise the caller who had taken the batch was dropped, and the ids with it.
            if let Ok(listed) = asking.await {
                let listed = listed.as_ref().map_err(CloudError::clone)?;
                return Ok(listed.iter().find(|found| found.id == id).cloned());
            }
        }
    }

    /// Opens the next batch and returns the ids of this one, unless it is closed already.
    fn close_batch(&self, answer: &Answer) -> Option<Vec<String>> {
        let mut batch = self.next_batch.lock();
        let next = Batch::due_at(Instant::now() + BATCH_INTERVAL);
        Arc::ptr_eq(&batch.answer, answer).then(|| std::mem::replace(&mut *batch, next).ids)
    }

    /// One instance at a time, since one unknown id fails a whole call.
    pub(crate) async fn terminate(&self, id: &str) -> Result<(), CloudError> {
        let ids = [id.to_owned()];
        self.call("TerminateInstances", |cloud| {
            cloud.terminate_instances(&ids)
        })
        .await
    }
}
