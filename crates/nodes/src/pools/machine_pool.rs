//! One pass over a MachinePool and its DavitMachinePool.

use std::collections::BTreeMap;

use davit_api::names::{annotation, capi, condition, finalizer};
use davit_api::{DavitMachinePool, DriftCheck, MachinePool, ResolvedMachinePool};
use davit_capacity::Pool;
use kube::{Resource, ResourceExt};

use super::desired_state::{DesiredState, Fault, Pair, is_deleting, owner};
use super::engine::{self, ClaimSource, RetryState};
use super::machines;
use super::roll::Goal;
use super::snapshot::{PoolSnapshot, Template};
use super::status::{Report, set_unless_fault};
use super::write::{Part, add_finalizer, edit, has_finalizer, remove_finalizer};
use crate::MachinePoolMode;
use crate::cluster::{ClusterError, Key, Kind, Target};
use crate::context::Context;
use crate::state::{State, Unready};

struct Pass<'a> {
    context: &'a Context,
    pair: &'a Pair,
    snapshot: PoolSnapshot,
    /// Whether it plays the MachinePool's controller too.
    is_standalone: bool,
}

/// Returns whether there is nothing left to do.
pub(super) async fn pass(
    context: &Context,
    retry: &mut RetryState,
    pair: &Pair,
) -> Result<bool, ClusterError> {
    let mode = context.options.machine_pools.as_ref();
    let desired_state = pair.desired_state(&context.state().machine_pools, mode);
    if let DesiredState::Reconcile(resolved) = &desired_state
        && retry.awaits_class(&context.state(), &resolved.pool, context.now())
    {
        return Ok(false);
    }
    let pass = Pass {
        context,
        pair,
        snapshot: snapshot(context, pair, &desired_state),
        is_standalone: mode == Some(&MachinePoolMode::Standalone),
    };
    let paused = pair.is_paused(mode);
    let fault = match &desired_state {
        DesiredState::Refuse(fault) => return pass.refuse(fault).await.map(|()| true),
        _ if pair.pool.is_none() && pair.infrastructure.is_none() => {
            return Ok(pass.warn_of_orphans());
        }
        DesiredState::Wait(fault) => Some(fault.clone()),
        DesiredState::Reconcile(resolved) => sizing(&context.state(), resolved).err(),
        DesiredState::Delete => None,
    };
    let mut is_done = match &desired_state {
        _ if paused => Ok(true),
        DesiredState::Reconcile(resolved) => pass.reconcile(retry, resolved, fault.is_none()).await,
        DesiredState::Delete => engine::end_all(context, &pass.snapshot)
            .await
            .map(|()| false),
        DesiredState::Wait(_) | DesiredState::Refuse(_) => Ok(true),
    };
    if !pass.is_standalone && !paused {
        let followed = machines::follow(context, pair, &pass.snapshot).await;
        is_done = is_done.and_then(|is_done| Ok(followed? && is_done));
    }
    let (desired, max_unavailable) = match (&desired_state, &pair.pool) {
        (DesiredState::Reconcile(resolved), _) => {
            (resolved.replicas as usize, resolved.max_unavailable)
        }
        (DesiredState::Wait(_), Some(pool)) => (pool.spec.replicas.try_into().unwrap_or(0), 0),
        _ => (0, 0),
    };
    let report = Report {
        snapshot: &pass.snapshot,
        counts: pass.snapshot.counts(),
        desired,
        max_unavailable: max_unavailable as usize,
        fault,
        shortfall: retry.shortfall.clone(),
        paused,
        deleting: matches!(desired_state, DesiredState::Delete),
        now: context.now(),
    };
    if report.deleting && !paused && pass.is_empty(retry) {
        return pass.finalize().await.map(|()| false);
    }
    pass.write_status(&report).await?;
    is_done.map(|is_done| {
        is_done && !(matches!(desired_state, DesiredState::Reconcile(_)) && report.fault.is_some())
    })
}

fn snapshot(context: &Context, pair: &Pair, desired_state: &DesiredState) -> PoolSnapshot {
    let template = match desired_state {
        DesiredState::Reconcile(resolved) => Some(Template {
            pool: &resolved.pool,
            drift_check: DriftCheck::of(&resolved.pool),
            replicas: resolved.replicas as usize,
            zones: &resolved.zones,
            min_ready: resolved.min_ready,
        }),
        _ => None,
    };
    let of = |key| PoolSnapshot::of(&context.state(), key, template.as_ref(), context.now());
    pair.key.as_ref().map(of).unwrap_or_default()
}

fn sizing(state: &State, resolved: &ResolvedMachinePool) -> Result<Pool, Fault> {
    let name = &resolved.pool.spec.template.spec.node_class_ref.name;
    let class = state.launchable(name).map_err(|unready| match unready {
        Unready::Invalid(why) | Unready::Class(why) => Fault("NodeClassNotReady", why),
        Unready::Unresolved => Fault(
            "NodeClassNotReady",
            format!("EC2NodeClass {name} has not been resolved yet"),
        ),
    })?;
    let pool = resolved.planner_pool(&class.object, &[]);
    let mut pool = pool.map_err(|error| Fault("Invalid", error.to_string()))?;
    pool.subnets.clone_from(&class.subnets);
    state.apply_learned(&mut pool, &class);
    Ok(pool)
}

impl Pass<'_> {
    fn pool(&self) -> Option<&MachinePool> {
        self.pair.pool.as_deref()
    }

    fn infrastructure(&self) -> Option<&DavitMachinePool> {
        self.pair.infrastructure.as_deref()
    }

    fn warn(&self, reason: &'static str, message: &str) {
        let pool = (self.pool()).map(|pool| Target::of(Kind::MachinePool, &pool.metadata));
        let own =
            (self.infrastructure()).map(|own| Target::of(Kind::DavitMachinePool, &own.metadata));
        if let Some(target) = pool.or(own) {
            self.context.events.warn(target, reason, message);
        }
    }

    async fn refuse(&self, fault: &Fault) -> Result<(), ClusterError> {
        self.warn(fault.0, &fault.1);
        let (context, is_empty) = (self.context, self.snapshot.members.is_empty());
        if let Some(pool) = self
            .pool()
            .filter(|pool| self.is_standalone && is_empty && is_deleting(*pool))
        {
            remove_finalizer(context, pool).await?;
        }
        let Some(own) = self.infrastructure() else {
            return Ok(());
        };
        if is_empty && is_deleting(own) {
            return remove_finalizer(context, own).await;
        }
        let written = edit(context, own, Part::Status, |own| {
            let generation = own.metadata.generation;
            let conditions = &mut own.status.get_or_insert_default().conditions;
            set_unless_fault(conditions, condition::READY, Some(fault), context.now());
            conditions.observe(generation);
        });
        written.await
    }

    /// Only taking off the finalizers leaves machines without a pool, and whoever did may want them.
    fn warn_of_orphans(&self) -> bool {
        let members = self.snapshot.observed.iter().zip(&self.snapshot.members);
        for (observed, _) in members.filter(|(_, member)| !member.leaving) {
            let message = "its MachinePool is gone; create the pool again, or delete this claim";
            let target = crate::context::target(&observed.claim);
            self.context.events.warn(target, "PoolGone", message);
        }
        true
    }

    /// No machine is launched before the objects are held, so none can outlive its pool unseen.
    async fn adopt(&self, pool: &MachinePool, own: &DavitMachinePool) -> Result<(), ClusterError> {
        let context = self.context;
        if self.is_standalone && !has_finalizer(pool) {
            edit(context, pool, Part::Body, add_finalizer).await?;
        } else if !self.is_standalone && has_finalizer(pool) {
            let message = format!(
                "take off the finalizer {}, or the pool cannot be deleted",
                finalizer::MACHINE_POOL
            );
            self.warn("StaleFinalizer", &message);
        }
        let is_owned = owner(own).map(|(_, uid)| uid) == pool.metadata.uid.as_deref();
        if has_finalizer(own) && is_owned {
            return Ok(());
        }
        let adopted = edit(context, own, Part::Body, |own| {
            add_finalizer(own);
            if !is_owned {
                let owners = own.owner_references_mut();
                owners.retain(|owner| owner.kind != MachinePool::kind(&()));
                owners.extend(pool.owner_ref(&()));
            }
        });
        adopted.await
    }

    async fn reconcile(
        &self,
        retry: &mut RetryState,
        resolved: &ResolvedMachinePool,
        can_launch: bool,
    ) -> Result<bool, ClusterError> {
        let (Some(key), Some(pool), Some(own)) =
            (&self.pair.key, self.pool(), self.infrastructure())
        else {
            return Ok(true);
        };
        self.adopt(pool, own).await?;
        let goal = Goal {
            replicas: resolved.replicas as usize,
            max_surge: resolved.max_surge as usize,
            // A machine that cannot be replaced is not given up first.
            max_unavailable: resolved.max_unavailable as usize * usize::from(can_launch),
            budget: usize::MAX,
        };
        let source = ClaimSource {
            key,
            target: &Target::of(Kind::MachinePool, &pool.metadata),
            pool: &resolved.pool,
            annotations: self.annotations(key, pool, resolved),
        };
        let sizing = |state: &State| sizing(state, resolved).ok();
        engine::reconcile(self.context, retry, &source, (goal, &self.snapshot), sizing).await
    }

    /// Nodes get these from their claims. Cluster API sets its own where it runs.
    fn annotations(
        &self,
        key: &Key,
        pool: &MachinePool,
        resolved: &ResolvedMachinePool,
    ) -> BTreeMap<String, String> {
        let of_cluster_api = [
            (capi::CLUSTER_NAME, pool.spec.cluster_name.clone()),
            (capi::CLUSTER_NAMESPACE, key.namespace.clone()),
            (capi::OWNER_KIND, MachinePool::kind(&()).into()),
            (capi::OWNER_NAME, key.name.clone()),
        ];
        let all = of_cluster_api.into_iter().filter(|_| self.is_standalone);
        let all = all.chain([(annotation::FAILURE_DOMAINS, resolved.zones.join(","))]);
        all.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn is_empty(&self, retry: &mut RetryState) -> bool {
        let state = self.context.state();
        let has_machines = |key| {
            state.claims.of_pool(key).next().is_some()
                || state.machine_pools.machines_of(key).next().is_some()
        };
        !retry.has_unconfirmed_claims(&state, self.context.now())
            && !self.pair.key.as_ref().is_some_and(has_machines)
    }

    /// As under Cluster API, a MachinePool takes its infrastructure with it, and goes last.
    async fn finalize(&self) -> Result<(), ClusterError> {
        let context = self.context;
        match (self.infrastructure(), self.pool()) {
            (Some(own), _) if is_deleting(own) => remove_finalizer(context, own).await,
            (Some(own), _) => {
                let target = Target::of(Kind::DavitMachinePool, &own.metadata);
                context.delete(&target).await
            }
            (None, Some(pool)) => remove_finalizer(context, pool).await,
            (None, None) => Ok(()),
        }
    }

    /// The list goes before the count: Cluster API ignores an empty list beside a count above zero.
    async fn write_status(&self, report: &Report<'_>) -> Result<(), ClusterError> {
        let (context, snapshot) = (self.context, &self.snapshot);
        if let Some(duplicate_nodes) = self.snapshot.duplicate_nodes() {
            self.warn("MultipleNodesFound", &duplicate_nodes);
        }
        if let (Some(key), Some(_)) = (&self.pair.key, self.pool()) {
            let counts = &report.counts;
            let numbers = [
                report.desired,
                counts.instances,
                counts.ready,
                counts.up_to_date,
            ];
            context.metrics.pools.set(key, numbers);
        }
        if let Some(own) = self.infrastructure() {
            if !snapshot.is_listed_as(&own.spec.provider_id_list) {
                let list = |own: &mut DavitMachinePool| {
                    own.spec.provider_id_list = snapshot.provider_ids()
                };
                edit(context, own, Part::Body, list).await?;
            }
            let status = Some(report.of_infrastructure(own, !self.is_standalone));
            if status != own.status {
                edit(context, own, Part::Status, |own| own.status = status).await?;
            }
        } else if let Some(Fault(reason, message)) = &report.fault
            && !self.pool().is_some_and(is_deleting)
        {
            self.warn(reason, message);
        }
        if let Some(pool) = self.pool().filter(|_| self.is_standalone) {
            if !snapshot.is_listed_as(&pool.spec.provider_id_list) {
                let list =
                    |pool: &mut MachinePool| pool.spec.provider_id_list = snapshot.provider_ids();
                edit(context, pool, Part::Body, list).await?;
            }
            if let Some(status) = report.changed_pool_status(pool, self.infrastructure()) {
                edit(context, pool, Part::Status, |pool| {
                    pool.status = Some(status)
                })
                .await?;
            }
        }
        Ok(())
    }
}
