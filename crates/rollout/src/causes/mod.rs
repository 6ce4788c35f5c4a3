//! Why a release is not ready, from its pods and their events.
//!
//! Looking is an aid, never a condition: whatever cannot be read is left out.

mod explain;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use davit_kube::Client;
use davit_kube::path::segment;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

pub use self::explain::Cause;
use self::explain::{LOG_LINES, Snapshot, last_lines};
use crate::manifest::Manifest;

const REQUEST_DEADLINE: Duration = Duration::from_secs(3);
/// A release with dozens of broken workloads is explained well enough by the first few.
const MOST_CAUSES: usize = 8;

type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Arc<Snapshot>)>>>;

/// Looks at one cluster on behalf of all the releases that wait there, so that a namespace is read
/// once however many of them it holds.
pub struct Observer {
    client: Client,
    namespaces: Mutex<HashMap<String, Slot>>,
}

impl Observer {
    /// An observer that has read nothing yet.
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.once(REQUEST_DEADLINE),
            namespaces: Mutex::default(),
        }
    }

    /// What holds up the objects of `manifest`, faults first. `since` is when the rollout began,
    /// and `max_age` how old a reading may be.
    pub async fn look(
        &self,
        manifest: &Manifest,
        since: Timestamp,
        max_age: Duration,
    ) -> Vec<Cause> {
        let watched = manifest
            .objects()
            .iter()
            .filter(|object| explain::is_watched(object));
        let namespaces: BTreeSet<&str> =
            watched.map(|object| object.id.namespace.as_str()).collect();
        let mut findings = Vec::new();
        for namespace in namespaces {
            let snapshot = self.snapshot(namespace, max_age).await;
            findings.extend(explain::explain(manifest, namespace, &snapshot, since));
        }
        findings.sort_by_key(|finding| !finding.cause.is_fault);
        findings.truncate(MOST_CAUSES);
        let with_logs = findings.into_iter().map(|finding| async {
            let mut cause = finding.cause;
            if let Some(log) = finding.log
                && let Some(lines) = self.tail(&log).await
            {
                cause.log = lines;
            }
            cause
        });
        futures::future::join_all(with_logs).await
    }

    async fn snapshot(&self, namespace: &str, max_age: Duration) -> Arc<Snapshot> {
        let slot = Arc::clone(
            self.namespaces
                .lock()
                .entry(namespace.to_owned())
                .or_default(),
        );
        let mut slot = slot.lock().await;
        if let Some((_, snapshot)) = slot.as_ref().filter(|(taken, _)| taken.elapsed() < max_age) {
            return Arc::clone(snapshot);
        }
        let (pods, events) = tokio::join!(
            self.list(namespace, "pods", "status.phase!=Succeeded"),
            self.list(namespace, "events", "type=Warning"),
        );
        Arc::clone(
            &slot
                .insert((Instant::now(), Arc::new(Snapshot { pods, events })))
                .1,
        )
    }

    async fn list(&self, namespace: &str, resource: &str, selector: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{}/{resource}", segment(namespace));
        let listed = self
            .client
            .list(&path, &[("fieldSelector", selector)])
            .await;
        listed
            .inspect_err(|error| tracing::debug!("cannot list {resource} in {namespace}: {error}"))
            .unwrap_or_default()
    }

    async fn tail(&self, log: &explain::Log) -> Option<Vec<String>> {
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}/log?container={}&previous={}&tailLines={LOG_LINES}&limitBytes=4096",
            segment(&log.namespace),
            segment(&log.pod),
            segment(&log.container),
            log.previous,
        );
        let text = self
            .client
            .text(&path)
            .await
            .inspect_err(|error| tracing::debug!("no log of {}: {error}", log.pod));
        Some(last_lines(&text.ok()?)).filter(|lines| !lines.is_empty())
    }
}
