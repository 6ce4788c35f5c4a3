//! Beside Cluster API: one DavitMachine for each instance, from which Cluster API makes a Machine.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::names::capi;
use davit_api::{DavitMachine, DavitMachineSpec, DavitMachineStatus, Provisioned};
use futures::{StreamExt, stream};
use kube::{Resource, ResourceExt};

use super::CONCURRENT_REQUESTS;
use super::desired_state::{Pair, is_deleting};
use super::snapshot::{ObservedClaim, PoolSnapshot};
use super::write::{Part, add_finalizer, edit, remove_finalizer};
use crate::cluster::{ClusterError, Key, Kind, Target};
use crate::context::Context;

/// Instance ids are never used again, so a new DavitMachine cannot meet the Machine of an old one.
pub(super) fn key_of(pool: &Key, provider_id: &str) -> Key {
    let instance = provider_id.rsplit('/').next().unwrap_or_default();
    Key::new(&pool.namespace, &format!("{}-{instance}", pool.name))
}

enum Job {
    Create(Box<DavitMachine>),
    MarkReady(Arc<DavitMachine>, String),
    Delete(Arc<DavitMachine>),
}

/// Returns whether there is nothing left to do.
pub(super) async fn follow(
    context: &Context,
    pair: &Pair,
    snapshot: &PoolSnapshot,
) -> Result<bool, ClusterError> {
    let jobs = jobs(context, pair, snapshot);
    let is_done = jobs.is_empty();
    let outcomes = stream::iter(jobs).map(|job| perform(context, job));
    let outcomes: Vec<_> = outcomes.buffered(CONCURRENT_REQUESTS).collect().await;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(is_done)
}

fn jobs(context: &Context, pair: &Pair, snapshot: &PoolSnapshot) -> Vec<Job> {
    let Some(pool) = &pair.key else {
        return Vec::new();
    };
    let state = context.state();
    let index = &state.machine_pools;
    let (mut jobs, mut live) = (Vec::new(), BTreeSet::new());
    for (observed, member) in snapshot.observed.iter().zip(&snapshot.members) {
        let Some(id) = &observed.provider_id else {
            continue;
        };
        let key = key_of(pool, id);
        match index.machines.get(&key) {
            _ if member.leaving => {}
            None => jobs.extend(describe(pair, &key, observed).map(Job::Create)),
            Some(known) if known.status.as_ref().is_none_or(|status| !status.ready) => {
                jobs.push(Job::MarkReady(Arc::clone(known), member.zone.clone()));
            }
            Some(_) => {}
        }
        live.insert(key.name);
    }
    let dangling = index.machines_of(pool);
    let dangling = dangling.filter(|machine| !live.contains(&machine.name_any()));
    jobs.extend(dangling.cloned().map(Job::Delete));
    jobs
}

fn describe(pair: &Pair, key: &Key, observed: &ObservedClaim) -> Option<Box<DavitMachine>> {
    let (pool, infrastructure) = (pair.pool.as_ref()?, pair.infrastructure.as_ref()?);
    let spec = DavitMachineSpec {
        provider_id: observed.provider_id.clone()?,
        node_claim: observed.claim.name_any(),
    };
    let mut machine = DavitMachine::new(&key.name, spec);
    machine.metadata.namespace = Some(key.namespace.clone());
    machine.labels_mut().extend([
        (capi::POOL_NAME.into(), pool.name_any()),
        (capi::CLUSTER_NAME.into(), pool.spec.cluster_name.clone()),
    ]);
    // Not as its controller: that place is the Machine's.
    (machine.owner_references_mut()).extend(infrastructure.owner_ref(&()));
    add_finalizer(&mut machine);
    Some(Box::new(machine))
}

async fn perform(context: &Context, job: Job) -> Result<(), ClusterError> {
    match job {
        Job::Create(machine) => context.cluster.create_machine(&machine).await,
        Job::MarkReady(machine, zone) => {
            let status = DavitMachineStatus {
                ready: true,
                initialization: Provisioned { provisioned: true },
                failure_domain: Some(zone),
            };
            let mark_ready = |machine: &mut DavitMachine| machine.status = Some(status);
            edit(context, &*machine, Part::Status, mark_ready).await
        }
        Job::Delete(machine) => delete_machine(context, &machine).await,
    }
}

/// Cluster API never removes the Machine of an instance that has ended: the contract leaves that to
/// the provider. It goes first, so that a crash cannot leave it without its DavitMachine.
async fn delete_machine(context: &Context, machine: &DavitMachine) -> Result<(), ClusterError> {
    let target = Target::of(Kind::DavitMachine, &machine.metadata);
    let owner = (context.state().machine_pools.owners.get(&target.key)).cloned();
    if let Some(owner) = owner.filter(|owner| !owner.deleting) {
        context.delete(&owner.target).await?;
    }
    if is_deleting(machine) {
        return remove_finalizer(context, machine).await;
    }
    context.delete(&target).await
}
