//! What pods have lately done. Losing it delays a disruption, or at worst lets one node be
//! disrupted again early: what must last is copied to the claims.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;

use super::evictions::Evictions;
use super::pods::PodChange;
use crate::cluster::Key;

/// How long after a drain began a new pod of the same workload is taken for an evicted one.
const REPLACEMENT_WINDOW: Duration = Duration::from_mins(30);

#[derive(Default)]
pub(crate) struct Activity {
    /// When a pod last came to any node or left one.
    pub(crate) latest: Option<Timestamp>,
    /// The same, by node.
    pub(crate) by_node: BTreeMap<String, Timestamp>,
    /// When the drain of a disruption last began.
    pub(crate) last_drain: Option<Timestamp>,
    /// The cluster's load when the last disruption that evicts pods was decided.
    pub(crate) decided_at_load: Option<i64>,
    /// By node, when the drain began whose pod has come to it. Not yet on the claims.
    pub(crate) arrivals: BTreeMap<String, Timestamp>,
    /// The workloads of Deployments that are replacing their pods.
    pub(crate) rolling: BTreeSet<String>,
    pub(crate) evictions: Evictions,
    /// By workload, how many evicted pods have yet to come back, and since when.
    evicted: BTreeMap<String, (u32, Timestamp)>,
}

/// The workload of a Deployment's pods.
pub(super) fn deployment_workload(key: &Key) -> String {
    format!("{}/Deployment/{}", key.namespace, key.name)
}

impl Activity {
    pub(super) fn observe_pod(&mut self, key: &Key, pod: &PodChange, now: Timestamp) {
        let Some(node) = pod
            .node
            .as_ref()
            .filter(|_| pod.left || pod.bound_workload.is_some())
        else {
            return;
        };
        self.latest = Some(now);
        self.by_node.insert(node.clone(), now);
        match &pod.bound_workload {
            Some(workload) => self.evictions.observe_binding(workload),
            None => self.evictions.observe_leaving(key),
        }
        if let Some((count, since)) = pod
            .bound_workload
            .as_ref()
            .and_then(|name| self.evicted.get_mut(name))
            && *count > 0
            && now < *since + REPLACEMENT_WINDOW
        {
            *count -= 1;
            self.arrivals.insert(node.clone(), *since);
        }
    }

    /// A rollout that is paused or has passed its deadline may never end, and so holds nothing.
    pub(super) fn observe_deployment(&mut self, key: &Key, deployment: Option<&Deployment>) {
        let is_rolling = deployment.is_some_and(|deployment| {
            let status = deployment.status.clone().unwrap_or_default();
            let mut conditions = status.conditions.iter().flatten();
            status.updated_replicas.unwrap_or(0) < status.replicas.unwrap_or(0)
                && conditions.any(|c| {
                    c.type_.as_deref() == Some("Progressing") && c.status.as_deref() == Some("True")
                })
                && deployment.spec.paused != Some(true)
        });
        let workload = deployment_workload(key);
        if is_rolling {
            self.rolling.insert(workload);
        } else {
            self.rolling.remove(&workload);
        }
    }

    /// Takes note of a drain that evicts one pod of each of these workloads.
    pub(crate) fn expect_replacements<'a>(
        &mut self,
        workloads: impl Iterator<Item = &'a str>,
        now: Timestamp,
    ) {
        self.evicted
            .retain(|_, (count, since)| *count > 0 && now < *since + REPLACEMENT_WINDOW);
        for workload in workloads {
            let (count, since) = self.evicted.entry(workload.to_owned()).or_insert((0, now));
            (*count, *since) = (*count + 1, now);
            self.last_drain = Some(now);
        }
    }
}
