//! What the controller's loops share. They all run in one task, and take turns at each `await`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use davit_api::names::{condition, label};
use davit_api::{ConditionStatus, Conditions, NodeClaim, NodeClaimStatus};
use davit_cloud::Cloud;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::aws::Aws;
use crate::cluster::{Change, Cluster, ClusterError, Kind, NodeEdit, Target, Write};
use crate::events::Events;
use crate::requeue::Backoff;
use crate::state::{Deletion, Dirty, LaunchProgress, LocalState, NodeRecord, State};
use crate::surge::{Drains, Surge};
use crate::{Metrics, Options};

/// Wakes each loop.
#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) claims: Notify,
    pub(crate) provision: Notify,
    pub(crate) discovery: Notify,
    pub(crate) report: Notify,
    pub(crate) pools: Notify,
    pub(crate) presence: Notify,
    pub(crate) disruption: Notify,
    pub(crate) surge: Notify,
    pub(crate) validation: Notify,
}

pub(crate) struct Context {
    pub(crate) cluster: Arc<dyn Cluster>,
    pub(crate) aws: Aws,
    pub(crate) options: Options,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) events: Events,
    pub(crate) signals: Signals,
    /// Held while a launch template is being made.
    pub(crate) template_maker: tokio::sync::Mutex<()>,
    backoff: Backoff,
    state: Mutex<State>,
    woken_claims: Mutex<BTreeSet<String>>,
}

impl Context {
    pub(crate) fn new(
        cluster: Arc<dyn Cluster>,
        cloud: Arc<dyn Cloud>,
        options: Options,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            cluster,
            aws: Aws::new(cloud, Arc::clone(&metrics)),
            backoff: Backoff::new(&options.identity),
            state: Mutex::new(State::new(options.beside_karpenter)),
            options,
            metrics,
            events: Events::default(),
            signals: Signals::default(),
            template_maker: tokio::sync::Mutex::default(),
            woken_claims: Mutex::default(),
        }
    }

    /// What is decided under one guard is atomic. A guard cannot be held across an `await`.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The loop that starts successors, on this controller's state.
    pub(crate) fn surge(&self, drains: Drains) -> Surge<'_> {
        Surge {
            cluster: &*self.cluster,
            state: &self.state,
            changed: &self.signals.surge,
            events: &self.events,
            metrics: &self.metrics,
            options: &self.options,
            drains,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    /// The time left until a moment, or zero.
    pub(crate) fn until(&self, moment: Timestamp) -> Duration {
        moment
            .duration_since(self.now())
            .try_into()
            .unwrap_or_default()
    }

    /// The pause after so many failures in a row.
    pub(crate) fn backoff(&self, failures: u32) -> Duration {
        self.backoff.after(failures)
    }

    /// One of the loops' own intervals, shortened to [`Options::max_poll_interval`].
    pub(crate) fn poll_interval(&self, usual: Duration) -> Duration {
        usual.min(self.options.max_poll_interval)
    }

    /// Whether this controller may act on a claim.
    pub(crate) fn manages(&self, claim: &NodeClaim) -> bool {
        let run = self.options.only_run.as_deref();
        claim.spec.node_class_ref.is_ec2()
            && run.is_none_or(|run| claim.label(label::RUN) == Some(run))
    }

    /// Whether Cluster API makes and deletes the objects for a claim's machine, its Node among them.
    pub(crate) fn is_cluster_apis(&self, claim: &NodeClaim) -> bool {
        self.options.is_provider() && claim.machine_pool().is_some()
    }

    /// Has the subnets read again soon.
    pub(crate) fn recount(&self) {
        self.state().recount = true;
        self.signals.discovery.notify_one();
    }

    /// Wakes the loops that have something to look at.
    pub(crate) fn notify(&self, dirty: Dirty) {
        let signals = &self.signals;
        for (is_changed, signal) in [
            (!dirty.claims.is_empty(), &signals.claims),
            (dirty.provision, &signals.provision),
            (dirty.provision, &signals.disruption),
            (dirty.provision, &signals.surge),
            (dirty.discovery, &signals.discovery),
            (dirty.report, &signals.report),
            (dirty.report || dirty.pools, &signals.pools),
            (dirty.presence, &signals.presence),
        ] {
            if is_changed {
                signal.notify_one();
            }
        }
        self.woken_claims.lock().extend(dirty.claims);
    }

    /// Has every claim that `concerns` picks looked at again, and the pods and statuses too.
    pub(crate) fn wake_claims(&self, concerns: impl Fn(&NodeClaim) -> bool) {
        self.state().wake_pools();
        let claims = self
            .state()
            .claims
            .objects()
            .filter(|claim| concerns(claim))
            .map(ResourceExt::name_any)
            .collect();
        self.notify(Dirty {
            claims,
            provision: true,
            report: true,
            ..Dirty::default()
        });
    }

    pub(crate) fn take_woken_claims(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.woken_claims.lock())
    }

    /// Changes what this process knows of a claim, unless the claim is gone.
    pub(crate) fn update_local(&self, claim: &NodeClaim, change: impl FnOnce(&mut LocalState)) {
        self.state().claims.local_mut(claim).map(change);
    }

    /// Makes a transition in a claim's launch. `None` if the claim is gone.
    pub(crate) fn update_launch<T>(
        &self,
        claim: &NodeClaim,
        transition: impl FnOnce(&mut LaunchProgress) -> T,
    ) -> Option<T> {
        let mut state = self.state();
        Some(transition(&mut state.claims.local_mut(claim)?.launch))
    }

    /// Writes, and takes the result into the state at once, ahead of the watch.
    pub(crate) async fn write(&self, write: Write<'_>) -> Result<(), ClusterError> {
        let stored = self.cluster.write(write).await?;
        let dirty = self.state().apply_reply(stored, self.now());
        self.notify(dirty);
        Ok(())
    }

    /// Creates a claim, and takes it into the state at once.
    pub(crate) async fn create_claim(&self, claim: &NodeClaim) -> Result<(), ClusterError> {
        let stored = self.cluster.create_claim(claim).await?;
        self.metrics.claim_created(claim);
        let dirty = self.state().apply(Change::Applied(stored), self.now());
        self.notify(dirty);
        Ok(())
    }

    /// Changes a claim's metadata. Returns whether that changed anything.
    pub(crate) async fn edit_claim(
        &self,
        claim: &NodeClaim,
        edit: impl FnOnce(&mut NodeClaim),
    ) -> Result<bool, ClusterError> {
        let mut edited = claim.clone();
        edit(&mut edited);
        let changed = edited.metadata != claim.metadata;
        if changed {
            self.write(Write::Claim(claim, &edited)).await?;
        }
        Ok(changed)
    }

    /// Changes a claim's status, and has Ready follow. Returns whether that changed anything.
    pub(crate) async fn edit_status(
        &self,
        claim: &NodeClaim,
        edit: impl FnOnce(&mut NodeClaimStatus, Timestamp),
    ) -> Result<bool, ClusterError> {
        let (mut status, now) = (claim.status.clone().unwrap_or_default(), self.now());
        edit(&mut status, now);
        set_ready_condition(&mut status.conditions, now);
        status.conditions.observe(claim.metadata.generation);
        let changed = claim.status.as_ref() != Some(&status);
        if changed {
            let edited = NodeClaim {
                status: Some(status),
                ..claim.clone()
            };
            self.write(Write::ClaimStatus(claim, &edited)).await?;
        }
        Ok(changed)
    }

    pub(crate) async fn edit_node(
        &self,
        node: &NodeRecord,
        edit: &NodeEdit,
    ) -> Result<(), ClusterError> {
        self.write(Write::Node(&node.target(), &node.version, edit))
            .await
    }

    /// Deletes an object. One that is gone, or replaced by another of its name, counts as deleted.
    pub(crate) async fn delete(&self, target: &Target) -> Result<(), ClusterError> {
        match self.cluster.delete(target).await {
            Err(ClusterError::NotFound | ClusterError::Conflict) => Ok(()),
            result => result,
        }
    }

    /// Deletes a claim that will not give a working node, so that its pods are planned again.
    pub(crate) async fn delete_failed_claim(
        &self,
        claim: &NodeClaim,
        reason: &'static str,
        message: &str,
    ) -> Result<(), ClusterError> {
        self.delete(&target(claim)).await?;
        self.update_local(claim, |local| local.deletion = Some(Deletion::Accepted));
        tracing::warn!("NodeClaim {} is deleted: {message}", claim.name_any());
        self.events.warn(target(claim), reason, message);
        self.metrics.claim_disrupted(claim, reason);
        Ok(())
    }

    /// As [`delete_failed_claim`](Self::delete_failed_claim), where what the claim asked for may be
    /// at fault. It is set aside first, so that no plan in between chooses it again.
    pub(crate) async fn give_up_launch(
        &self,
        claim: &NodeClaim,
        reason: &'static str,
        message: &str,
    ) -> Result<(), ClusterError> {
        {
            let mut state = self.state();
            if let Some(record) = state.claims.get(&claim.name_any()).cloned() {
                state.launch_failed(&record, message, self.now());
            }
        }
        self.delete_failed_claim(claim, reason, message).await
    }

    /// Deletes a working claim by choice. From this call on it counts against its pool's budgets,
    /// and if the request fails, it is repeated.
    pub(crate) async fn disrupt(
        &self,
        claim: &NodeClaim,
        reason: &'static str,
        message: &str,
    ) -> Result<(), ClusterError> {
        self.update_local(claim, |local| {
            local.deletion.get_or_insert(Deletion::Decided);
        });
        tracing::info!("NodeClaim {} is deleted: {message}", claim.name_any());
        self.events.normal(target(claim), reason, message);
        self.metrics.claim_disrupted(claim, reason);
        let deleted = self.delete(&target(claim)).await;
        self.notify(Dirty {
            claims: vec![claim.name_any()],
            ..Dirty::default()
        });
        deleted
    }
}

pub(crate) fn target(claim: &NodeClaim) -> Target {
    Target::of(Kind::NodeClaim, &claim.metadata)
}

/// Waits for a signal, but no longer than `limit`.
pub(crate) async fn wait(signal: &Notify, limit: Duration) {
    let _ = tokio::time::timeout(limit, signal.notified()).await;
}

/// Sets Ready from the three conditions that a claim passes through.
fn set_ready_condition(conditions: &mut Conditions, now: Timestamp) {
    let stages = [
        condition::LAUNCHED,
        condition::REGISTERED,
        condition::INITIALIZED,
    ];
    let Some(stage) = stages.into_iter().find(|stage| !conditions.is_true(stage)) else {
        return conditions.set_true(condition::READY, now);
    };
    match conditions.get(stage).cloned() {
        Some(unmet) => conditions.set(
            condition::READY,
            unmet.status,
            &unmet.reason,
            &unmet.message,
            now,
        ),
        None => conditions.set(
            condition::READY,
            ConditionStatus::Unknown,
            &format!("Not{stage}"),
            "",
            now,
        ),
    }
}
