//! Kubernetes events, sent in the background, at a bounded rate and without repeats.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::{Cluster, Event, Target};

const QUEUE_LENGTH: usize = 2000;
const PAUSE: Duration = Duration::from_millis(20);
/// The same words are repeated this often, so that they outlive the hour that events are kept.
const SAME_MESSAGE: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Event>,
    /// By UID and reason, the last message and when it was queued.
    recent: BTreeMap<(String, &'static str), (String, Instant)>,
}

#[derive(Default)]
pub(crate) struct Events {
    queue: Mutex<Queue>,
    queued: Notify,
}

impl Events {
    pub(crate) fn normal(&self, target: Target, reason: &'static str, message: impl Into<String>) {
        self.push(Event {
            target,
            warning: false,
            reason,
            message: message.into(),
        });
    }

    pub(crate) fn warn(&self, target: Target, reason: &'static str, message: impl Into<String>) {
        self.push(Event {
            target,
            warning: true,
            reason,
            message: message.into(),
        });
    }

    fn push(&self, event: Event) {
        let mut queue = self.queue.lock();
        let key = (event.target.uid.clone(), event.reason);
        let said = queue
            .recent
            .get(&key)
            .is_some_and(|(message, at)| *message == event.message && at.elapsed() < SAME_MESSAGE);
        if !said && queue.waiting.len() < QUEUE_LENGTH {
            tracing::debug!(
                "{:?} {}: {}: {}",
                event.target.kind,
                event.target.key,
                event.reason,
                event.message
            );
            queue
                .recent
                .insert(key, (event.message.clone(), Instant::now()));
            queue.waiting.push_back(event);
            self.queued.notify_one();
        }
    }

    fn pop(&self) -> Option<Event> {
        let mut queue = self.queue.lock();
        let event = queue.waiting.pop_front();
        if event.is_none() {
            queue
                .recent
                .retain(|_, (_, at)| at.elapsed() < SAME_MESSAGE);
        }
        event
    }

    pub(crate) async fn send(&self, cluster: &dyn Cluster) {
        loop {
            self.queued.notified().await;
            while let Some(event) = self.pop() {
                if let Err(error) = cluster.record(&event).await {
                    tracing::debug!("cannot record an event on {}: {error}", event.target.key);
                    let mut queue = self.queue.lock();
                    queue.recent.remove(&(event.target.uid, event.reason));
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}
