//! Says what a release waits for, while helm runs.

use std::sync::Arc;
use std::time::Duration;

use davit_rollout::causes::Cause;
use davit_rollout::manifest::Manifest;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::conceal::conceal;
use super::site::Site;
use super::{Activity, Change, Event, Reporter};

/// Most releases are done by then, and cost no request.
const FIRST_LOOK: Duration = Duration::from_secs(2);
/// The pause between looks grows from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// Looks at a release's pods now and then, until it is dropped.
pub(super) struct Watch {
    view: Arc<Target>,
    task: JoinHandle<()>,
}

struct Target {
    site: Arc<Site>,
    manifest: Arc<Manifest>,
    since: Timestamp,
    /// The latest troubles seen. A rollback or a hook's deletion takes the evidence away.
    troubles: Mutex<Vec<Cause>>,
}

impl Watch {
    pub(super) fn start(change: &Change, reporter: &Arc<dyn Reporter>) -> Self {
        let view = Arc::new(Target {
            site: Arc::clone(&change.subject.site),
            manifest: Arc::clone(&change.manifest),
            since: Timestamp::now(),
            troubles: Mutex::default(),
        });
        let (target, reporter, id) = (Arc::clone(&view), Arc::clone(reporter), change.id().clone());
        let task = view.site.cluster.runtime.spawn(async move {
            let (mut shown, mut pause) = (Vec::new(), PAUSES.0);
            tokio::time::sleep(FIRST_LOOK).await;
            loop {
                let causes = target.look(pause).await;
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
        Self { view, task }
    }

    /// What is wrong now or, if nothing is any more, what was.
    pub(super) fn conclude(self) -> Vec<Cause> {
        self.task.abort();
        let now = self.view.site.wait(self.view.look(Duration::ZERO));
        let troubles = std::mem::take(&mut *self.view.troubles.lock());
        if troubles.is_empty() { now } else { troubles }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Target {
    async fn look(&self, max_age: Duration) -> Vec<Cause> {
        let mut causes = self
            .site
            .observer
            .look(&self.manifest, self.since, max_age)
            .await;
        for text in causes
            .iter_mut()
            .flat_map(|cause| cause.log.iter_mut().chain([&mut cause.problem]))
        {
            *text = conceal(text, &[&self.manifest]);
        }
        if causes.iter().any(|cause| cause.is_trouble) {
            *self.troubles.lock() = causes
                .iter()
                .filter(|cause| cause.is_trouble)
                .cloned()
                .collect();
        }
        causes
    }
}
