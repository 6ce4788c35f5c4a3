//! Says what a release waits for, while helm runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_rollout::causes::{Cause, Observer};
use davit_rollout::manifest::Manifest;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::traits::{StuckLimit, Watch};
use crate::apply::conceal::conceal;
use crate::apply::forecast::ReleaseChange;
use crate::apply::report::{Activity, Event, Reporter};

/// Most releases are done by then, and so cost no request.
const FIRST_POLL: Duration = Duration::from_secs(2);
/// The pause between polls grows from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// Polls a release's pods until it is dropped.
pub(super) struct PodWatch {
    pods: Arc<Pods>,
    task: JoinHandle<()>,
    runtime: Handle,
}

struct Pods {
    observer: Arc<Observer>,
    manifest: Arc<Manifest>,
    since: Timestamp,
    /// The latest faults seen. They are kept because a rollback, or the deletion of a hook, removes
    /// the pods that showed them.
    faults: Mutex<Vec<Cause>>,
}

impl PodWatch {
    pub(super) fn start(
        observer: &Arc<Observer>,
        runtime: &Handle,
        change: &ReleaseChange,
        reporter: &Arc<dyn Reporter>,
        limit: Option<StuckLimit>,
    ) -> Self {
        let pods = Arc::new(Pods {
            observer: Arc::clone(observer),
            manifest: Arc::clone(&change.manifest),
            since: Timestamp::now(),
            faults: Mutex::default(),
        });
        let (polled, reporter, id) = (Arc::clone(&pods), Arc::clone(reporter), change.id().clone());
        let task = runtime.spawn(async move {
            let (mut shown, mut pause) = (Vec::new(), PAUSES.0);
            let mut stuck_since = None;
            tokio::time::sleep(FIRST_POLL).await;
            loop {
                let causes = polled.poll(pause).await;
                let is_stuck = causes.iter().any(Cause::keeps_pod_from_starting);
                stuck_since = is_stuck.then(|| stuck_since.unwrap_or_else(Instant::now));
                if let Some((limit, since)) = limit.as_ref().zip(stuck_since)
                    && since.elapsed() >= limit.patience
                    && !limit.stop.is_stopped()
                {
                    limit.stop.terminate();
                }
                if causes != shown {
                    shown.clone_from(&causes);
                    // A terminal that is paused must not hold up the threads that renew Leases.
                    let waiting = Activity::Waiting(causes);
                    tokio::task::block_in_place(|| reporter.event(Event::Active(&id, &waiting)));
                }
                tokio::time::sleep(pause).await;
                pause = pause.mul_f32(1.15).min(PAUSES.1);
            }
        });
        Self {
            pods,
            task,
            runtime: runtime.clone(),
        }
    }
}

impl Watch for PodWatch {
    fn causes(self: Box<Self>) -> Vec<Cause> {
        self.task.abort();
        let now = self.runtime.block_on(self.pods.poll(Duration::ZERO));
        let faults = std::mem::take(&mut *self.pods.faults.lock());
        if faults.is_empty() { now } else { faults }
    }
}

impl Drop for PodWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Pods {
    async fn poll(&self, max_age: Duration) -> Vec<Cause> {
        let mut causes = self
            .observer
            .look(&self.manifest, self.since, max_age)
            .await;
        for text in causes
            .iter_mut()
            .flat_map(|cause| cause.log.iter_mut().chain([&mut cause.problem]))
        {
            *text = conceal(text, &[&self.manifest]);
        }
        let faults: Vec<Cause> = causes
            .iter()
            .filter(|cause| cause.is_fault)
            .cloned()
            .collect();
        if !faults.is_empty() {
            *self.faults.lock() = faults;
        }
        causes
    }
}
