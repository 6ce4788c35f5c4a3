//! Starts a pod's successor before the pod is evicted, on any node that is being drained.
//!
//! ```text
//! detach the pod -> its ReplicaSet makes the successor -> that is available -> evict the pod
//!                                                      -> that is not, in time -> reattach the pod
//! ```
//!
//! Detaching makes the Deployment the pod's controller in place of the ReplicaSet. The pod keeps its
//! labels, so Services, PodDisruptionBudgets and network policies go on selecting it. It keeps a
//! controller, so `kubectl drain` accepts it and it goes when the Deployment does.
//!
//! # Guarantees
//!
//! - Only pods are written. No field of a Deployment changes, so helm, an HPA and a tool that
//!   resets `replicas` have nothing to dispute.
//! - Each step is one write, and the pod then holds all that the next one needs. Any process can
//!   carry on, and every detached pod ends evicted or reattached.
//! - A step is taken only if the watch and a fresh list of the Deployment's pods both call for it.

mod decide;
mod owners;
mod policy;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::time::Duration;

use davit_api::convert;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::decide::{Step, decide, is_due};
pub(crate) use self::policy::{needs_successor, paused_until, terms};
use crate::cluster::{Cluster, ClusterError, Key, Kind, Object, Target, Write};
use crate::events::Events;
use crate::state::{PodRecord, State};
use crate::stored::SurgeState;
use crate::{Metrics, Options};

/// The least time between two passes.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// How often the pods that wait for a successor are looked at, though nothing changes.
const POLL: Duration = Duration::from_secs(1);
/// How long a Deployment is left alone after a request for it was refused.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a successor was given up. It doubles with each further one.
const FIRST_RETRY: Duration = Duration::from_mins(10);
const LONGEST_RETRY: Duration = Duration::from_hours(24);
const FAILED: &str = "SurgeFailed";

/// Whose drains the loop serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drains {
    /// The controller's own, which wait for a successor, and those of others.
    Own,
    /// Only those of other programs.
    Others,
    /// None. The pods that are detached already are still seen through.
    None,
}

/// The loop, with the parts of a controller that it needs.
pub(crate) struct Surge<'a> {
    pub(crate) cluster: &'a dyn Cluster,
    pub(crate) state: &'a Mutex<State>,
    /// Wakes it when a pod or a Node has changed.
    pub(crate) changed: &'a Notify,
    pub(crate) events: &'a Events,
    pub(crate) metrics: &'a Metrics,
    pub(crate) options: &'a Options,
    pub(crate) drains: Drains,
}

impl Surge<'_> {
    /// Never ends.
    pub(crate) async fn run(self) {
        let mut paused: BTreeMap<String, Timestamp> = BTreeMap::new();
        let (mut warned, mut next_review) = (BTreeSet::new(), self.cluster.now());
        let at_most = |usual: Duration| usual.min(self.options.max_poll_interval);
        loop {
            let now = self.cluster.now();
            if now >= next_review && self.drains != Drains::None {
                warned = self.warn(&warned);
                next_review = now + self.options.refresh_interval;
            }
            paused.retain(|_, until| *until > now);
            let busy = self.busy_workloads(now);
            let turns = busy
                .iter()
                .filter(|(workload, _)| !paused.contains_key(*workload));
            let turns = turns.map(async |(workload, namespace)| {
                (workload, self.advance(workload, namespace).await)
            });
            for (workload, outcome) in join_all(turns.collect::<Vec<_>>()).await {
                if let Err(error) = outcome {
                    if matches!(error, ClusterError::Failed(_)) {
                        tracing::warn!("cannot move a pod of {workload}: {error}; trying again");
                    }
                    paused.insert(
                        workload.clone(),
                        self.cluster.now() + at_most(REFUSAL_PAUSE),
                    );
                }
            }
            tokio::time::sleep(at_most(MIN_INTERVAL)).await;
            let limit = if busy.is_empty() {
                self.options.refresh_interval
            } else {
                at_most(POLL)
            };
            let _ = tokio::time::timeout(limit, self.changed.notified()).await;
        }
    }

    /// Repeats the events, so that they outlive the hour that events are kept. The log gets only
    /// what is not among the lines that it has had. Returns all lines.
    fn warn(&self, logged: &BTreeSet<String>) -> BTreeSet<String> {
        let needs_budgets = self.drains == Drains::Others;
        let found = warnings::warnings(&self.state.lock(), needs_budgets, self.cluster.now());
        let lines = found.into_iter().map(|(workload, event)| {
            let line = format!("{workload}: {}", event.message);
            if !logged.contains(&line) {
                tracing::warn!("{line}");
            }
            self.events.warn(event.target, event.reason, event.message);
            line
        });
        lines.collect()
    }

    /// The workloads that have a pod which is detached or is to be, each with its namespace.
    fn busy_workloads(&self, now: Timestamp) -> BTreeMap<String, String> {
        let state = self.state.lock();
        let due = (state.nodes.iter())
            .filter(|node| {
                self.drains != Drains::None && policy::drain_taints(node).next().is_some()
            })
            .flat_map(|node| state.pods.on(&node.facts.name))
            .filter(|(key, pod)| is_due(&state, key, pod, now));
        let pods = due.chain(state.pods.detached());
        pods.map(|(key, pod)| (pod.group.workload.clone(), key.namespace.clone()))
            .collect()
    }

    /// Takes the next step for each pod of a workload.
    async fn advance(&self, workload: &str, namespace: &str) -> Result<(), ClusterError> {
        let may_start = self.drains != Drains::None;
        let (expected, deployment) = {
            let state = self.state.lock();
            let pods = state.pods.in_namespace(namespace);
            let pods: Vec<_> = pods
                .filter(|(_, pod)| pod.group.workload == workload)
                .collect();
            let steps = decide(&state, &pods, may_start, self.cluster.now());
            (steps, state.deployments.get(workload).cloned())
        };
        if expected.is_empty() {
            return Ok(());
        }
        let labels = deployment.as_ref().map(|own| own.labels.clone());
        let listed = (self
            .cluster
            .pods_labelled(namespace, &labels.unwrap_or_default()))
        .await?;
        let live: BTreeMap<_, _> = (listed.iter())
            .filter(|pod| convert::workload(&pod.metadata) == workload)
            .map(|pod| (Key::of(&pod.metadata), (pod, PodRecord::of(pod))))
            .collect();
        let records: Vec<_> = live
            .iter()
            .map(|(key, (_, record))| (key, record))
            .collect();
        let mut steps = decide(&self.state.lock(), &records, may_start, self.cluster.now());
        steps.retain(|(key, step)| {
            (expected.iter())
                .any(|(other, own)| other == key && discriminant(own) == discriminant(step))
        });
        if steps.is_empty() {
            return Err(ClusterError::Conflict);
        }
        let deployment = deployment.as_ref().map(|own| &own.target);
        let taken = steps.into_iter().map(|(key, step)| {
            let (pod, record) = &live[&key];
            self.take(step, pod, record.surge.state(), deployment)
        });
        join_all(taken).await.into_iter().collect()
    }

    async fn take(
        &self,
        step: Step,
        pod: &Pod,
        stored: SurgeState,
        deployment: Option<&Target>,
    ) -> Result<(), ClusterError> {
        let target = Target::of(Kind::Pod, &pod.metadata);
        match step {
            Step::Detach { ready_pods } => {
                let state = SurgeState {
                    since: Some(self.cluster.now()),
                    ready_pods,
                    failures: stored.failures,
                    retry_at: None,
                };
                let owner = deployment.ok_or(ClusterError::NotFound)?;
                self.write(pod, owners::detached(pod, owner, &state))
                    .await?;
                let what = "its node is being drained, so its successor is started";
                self.report(&target, deployment, ("SurgeStarted", "started"), what);
                Ok(())
            }
            Step::Evict { is_overdue } => match self.cluster.evict(&target).await {
                Ok(()) => {
                    let what = "its successor is available, so it is evicted";
                    self.report(&target, deployment, ("SurgeCompleted", "completed"), what);
                    Ok(())
                }
                Err(ClusterError::Later(cause) | ClusterError::Failed(cause)) if is_overdue => {
                    let why = format!("it cannot be evicted even beside its successor: {cause}");
                    self.reattach(pod, &stored, deployment, &why, true).await
                }
                Err(error) => Err(error),
            },
            Step::Reattach { why, is_failure } => {
                self.reattach(pod, &stored, deployment, &why, is_failure)
                    .await
            }
        }
    }

    async fn reattach(
        &self,
        pod: &Pod,
        stored: &SurgeState,
        deployment: Option<&Target>,
        why: &str,
        is_failure: bool,
    ) -> Result<(), ClusterError> {
        let pause = (FIRST_RETRY * (1 << stored.failures.min(16))).min(LONGEST_RETRY);
        let state = SurgeState {
            failures: stored.failures.saturating_add(is_failure.into()),
            retry_at: is_failure.then(|| self.cluster.now() + pause),
            ..SurgeState::default()
        };
        self.write(pod, owners::reattached(pod, &state)).await?;
        let outcome = if is_failure {
            (FAILED, "failed")
        } else {
            ("SurgeCalledOff", "called_off")
        };
        let target = Target::of(Kind::Pod, &pod.metadata);
        self.report(
            &target,
            deployment,
            outcome,
            &format!("it stays, since {why}"),
        );
        Ok(())
    }

    async fn write(&self, old: &Pod, new: Pod) -> Result<(), ClusterError> {
        let [old, new] = [old.clone(), new].map(|pod| Object::Pod(Box::new(pod)));
        self.cluster.write(Write::Body(&old, &new)).await.map(drop)
    }

    /// The event goes to the Deployment, which outlasts the pod.
    fn report(
        &self,
        pod: &Target,
        deployment: Option<&Target>,
        (reason, outcome): (&'static str, &str),
        what: &str,
    ) {
        let message = format!("pod {}: {what}", pod.key);
        let target = deployment.unwrap_or(pod).clone();
        self.metrics.surge_step(outcome);
        if reason == FAILED {
            tracing::warn!("{message}");
            self.events.warn(target, reason, message);
        } else {
            tracing::info!("{message}");
            self.events.normal(target, reason, message);
        }
    }
}
