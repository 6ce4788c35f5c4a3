//! One pass over a MachinePool and its DavitMachinePool.

use std::collections::BTreeMap;

use davit_api::names::{annotation, capi, condition, finalizer};
use davit_api::{DavitMachinePool, DriftCheck, MachinePool, ResolvedMachinePool};
use davit_capacity::Pool;
use kube::{Resource, ResourceExt};

use super::engine::{self, Memory, Source};
use super::machines;
use super::roll::Goal;
use super::status::{Report, expect};
use super::survey::{Survey, Template};
use super::wish::{Fault, Pair, Wish, is_deleting, owner};
use super::write::{Part, edit, hold, is_held, release};
use crate::MachinePoolMode;
use crate::cluster::{ClusterError, Key, Kind, Target};
use crate::context::Context;
use crate::state::{State, Unready};

struct Pass<'a> {
    context: &'a Context,
    pair: &'a Pair,
    survey: Survey,
    /// Whether it plays the MachinePool's controller too.
    is_standalone: bool,
}

/// Returns whether there is nothing left to do.
pub(super) async fn pass(
    context: &Context,
    memory: &mut Memory,
    pair: &Pair,
) -> Result<bool, ClusterError> {
    let mode = context.options.machine_pools.as_ref();
    let wish = pair.wish(&context.state().machine_pools, mode);
    if let Wish::Keep(blueprint) = &wish
        && memory.awaits_class(&context.state(), &blueprint.pool, context.now())
    {
        return Ok(false);
    }
    let pass = Pass {
        context,
        pair,
        survey: survey(context, pair, &wish),
        is_standalone: mode == Some(&MachinePoolMode::Standalone),
    };
    let paused = pair.is_paused(mode);
    let fault = match &wish {
        Wish::Refuse(fault) => return pass.refuse(fault).await.map(|()| true),
        _ if pair.pool.is_none() && pair.infrastructure.is_none() => return Ok(pass.abandon()),
        Wish::Wait(fault) => Some(fault.clone()),
        Wish::Keep(blueprint) => sizing(&context.state(), blueprint).err(),
        Wish::End => None,
    };
    let mut is_done = match &wish {
        _ if paused => Ok(true),
        Wish::Keep(blueprint) => pass.keep(memory, blueprint, fault.is_none()).await,
        Wish::End => engine::end_all(context, &pass.survey).await.map(|()| false),
        Wish::Wait(_) | Wish::Refuse(_) => Ok(true),
    };
    if !pass.is_standalone && !paused {
        let followed = machines::follow(context, pair, &pass.survey).await;
        is_done = is_done.and_then(|is_done| Ok(followed? && is_done));
    }
    let (desired, max_unavailable) = match (&wish, &pair.pool) {
        (Wish::Keep(blueprint), _) => (blueprint.replicas as usize, blueprint.max_unavailable),
        (Wish::Wait(_), Some(pool)) => (pool.spec.replicas.try_into().unwrap_or(0), 0),
        _ => (0, 0),
    };
    let report = Report {
        survey: &pass.survey,
        counts: pass.survey.counts(),
        desired,
        max_unavailable: max_unavailable as usize,
        fault,
        shortfall: memory.shortfall.clone(),
        paused,
        deleting: matches!(wish, Wish::End),
        now: context.now(),
    };
    if report.deleting && !paused && pass.is_empty(memory) {
        return pass.let_go().await.map(|()| false);
    }
    pass.tell(&report).await?;
    is_done.map(|is_done| is_done && !(matches!(wish, Wish::Keep(_)) && report.fault.is_some()))
}

fn survey(context: &Context, pair: &Pair, wish: &Wish) -> Survey {
    let template = match wish {
        Wish::Keep(blueprint) => Some(Template {
            pool: &blueprint.pool,
            standard: DriftCheck::of(&blueprint.pool),
            replicas: blueprint.replicas as usize,
            zones: &blueprint.zones,
            min_ready: blueprint.min_ready,
        }),
        _ => None,
    };
    let of = |key| Survey::of(&context.state(), key, template.as_ref(), context.now());
    pair.key.as_ref().map(of).unwrap_or_default()
}

fn sizing(state: &State, blueprint: &ResolvedMachinePool) -> Result<Pool, Fault> {
    let name = &blueprint.pool.spec.template.spec.node_class_ref.name;
    let class = state.launchable(name).map_err(|unready| match unready {
        Unready::Invalid(why) | Unready::Class(why) => Fault("NodeClassNotReady", why),
        Unready::Unresolved => Fault(
            "NodeClassNotReady",
            format!("EC2NodeClass {name} has not been resolved yet"),
        ),
    })?;
    let pool = blueprint.planner_pool(&class.object, &[]);
    let mut pool = pool.map_err(|error| Fault("Invalid", error.to_string()))?;
    pool.subnets.clone_from(&class.subnets);
    state.teach(&mut pool, &class);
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
        let (context, is_empty) = (self.context, self.survey.members.is_empty());
        if let Some(pool) = self
            .pool()
            .filter(|pool| self.is_standalone && is_empty && is_deleting(*pool))
        {
            release(context, pool).await?;
        }
        let Some(own) = self.infrastructure() else {
            return Ok(());
        };
        if is_empty && is_deleting(own) {
            return release(context, own).await;
        }
        let written = edit(context, own, Part::Status, |own| {
            let generation = own.metadata.generation;
            let conditions = &mut own.status.get_or_insert_default().conditions;
            expect(conditions, condition::READY, Some(fault), context.now());
            conditions.observe(generation);
        });
        written.await
    }

    /// Only taking off the finalizers leaves machines without a pool, and whoever did may want them.
    fn abandon(&self) -> bool {
        let members = self.survey.seen.iter().zip(&self.survey.members);
        for (seen, _) in members.filter(|(_, member)| !member.leaving) {
            let message = "its MachinePool is gone; create the pool again, or delete this claim";
            let target = crate::context::target(&seen.claim);
            self.context.events.warn(target, "PoolGone", message);
        }
        true
    }

    /// No machine is launched before the objects are held, so none can outlive its pool unseen.
    async fn adopt(&self, pool: &MachinePool, own: &DavitMachinePool) -> Result<(), ClusterError> {
        let context = self.context;
        if self.is_standalone && !is_held(pool) {
            edit(context, pool, Part::Body, hold).await?;
        } else if !self.is_standalone && is_held(pool) {
            let message = format!(
                "take off the finalizer {}, or the pool cannot be deleted",
                finalizer::MACHINE_POOL
            );
            self.warn("StaleFinalizer", &message);
        }
        let is_owned = owner(own).map(|(_, uid)| uid) == pool.metadata.uid.as_deref();
        if is_held(own) && is_owned {
            return Ok(());
        }
        let adopted = edit(context, own, Part::Body, |own| {
            hold(own);
            if !is_owned {
                let owners = own.owner_references_mut();
                owners.retain(|owner| owner.kind != MachinePool::kind(&()));
                owners.extend(pool.owner_ref(&()));
            }
        });
        adopted.await
    }

    async fn keep(
        &self,
        memory: &mut Memory,
        blueprint: &ResolvedMachinePool,
        can_launch: bool,
    ) -> Result<bool, ClusterError> {
        let (Some(key), Some(pool), Some(own)) =
            (&self.pair.key, self.pool(), self.infrastructure())
        else {
            return Ok(true);
        };
        self.adopt(pool, own).await?;
        let goal = Goal {
            replicas: blueprint.replicas as usize,
            max_surge: blueprint.max_surge as usize,
            // A machine that cannot be replaced is not given up first.
            max_unavailable: blueprint.max_unavailable as usize * usize::from(can_launch),
            budget: usize::MAX,
        };
        let source = Source {
            key,
            target: &Target::of(Kind::MachinePool, &pool.metadata),
            pool: &blueprint.pool,
            annotations: self.annotations(key, pool, blueprint),
        };
        let sizing = |state: &State| sizing(state, blueprint).ok();
        engine::keep(self.context, memory, &source, (goal, &self.survey), sizing).await
    }

    /// Nodes get these from their claims. Cluster API sets its own where it runs.
    fn annotations(
        &self,
        key: &Key,
        pool: &MachinePool,
        blueprint: &ResolvedMachinePool,
    ) -> BTreeMap<String, String> {
        let of_cluster_api = [
            (capi::CLUSTER_NAME, pool.spec.cluster_name.clone()),
            (capi::CLUSTER_NAMESPACE, key.namespace.clone()),
            (capi::OWNER_KIND, MachinePool::kind(&()).into()),
            (capi::OWNER_NAME, key.name.clone()),
        ];
        let all = of_cluster_api.into_iter().filter(|_| self.is_standalone);
        let all = all.chain([(annotation::FAILURE_DOMAINS, blueprint.zones.join(","))]);
        all.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    fn is_empty(&self, memory: &mut Memory) -> bool {
        let state = self.context.state();
        let has_machines = |key| {
            state.claims.of_pool(key).next().is_some()
                || state.machine_pools.machines_of(key).next().is_some()
        };
        !memory.is_in_doubt(&state, self.context.now())
            && !self.pair.key.as_ref().is_some_and(has_machines)
    }

    /// As under Cluster API, a MachinePool takes its infrastructure with it, and goes last.
    async fn let_go(&self) -> Result<(), ClusterError> {
        let context = self.context;
        match (self.infrastructure(), self.pool()) {
            (Some(own), _) if is_deleting(own) => release(context, own).await,
            (Some(own), _) => {
                let target = Target::of(Kind::DavitMachinePool, &own.metadata);
                context.delete(&target).await
            }
            (None, Some(pool)) => release(context, pool).await,
            (None, None) => Ok(()),
        }
    }

    /// The list goes before the count: Cluster API ignores an empty list beside a count above zero.
    async fn tell(&self, report: &Report<'_>) -> Result<(), ClusterError> {
        let (context, survey) = (self.context, &self.survey);
        if let Some(twins) = self.survey.twins() {
            self.warn("MultipleNodesFound", &twins);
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
            if !survey.is_listed_as(&own.spec.provider_id_list) {
                let list =
                    |own: &mut DavitMachinePool| own.spec.provider_id_list = survey.provider_ids();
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
            if !survey.is_listed_as(&pool.spec.provider_id_list) {
                let list =
                    |pool: &mut MachinePool| pool.spec.provider_id_list = survey.provider_ids();
                edit(context, pool, Part::Body, list).await?;
            }
            if let Some(status) = report.news_for_pool(pool, self.infrastructure()) {
                edit(context, pool, Part::Status, |pool| {
                    pool.status = Some(status)
                })
                .await?;
            }
        }
        Ok(())
    }
}
