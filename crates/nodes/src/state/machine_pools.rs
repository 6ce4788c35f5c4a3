//! Cluster API's objects and davit's own for them, and which pools have something new to look at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::names::{capi, label};
use davit_api::{DavitMachine, DavitMachinePool, Machine, MachinePool, NodeClaim};
use kube::{Resource, ResourceExt};

use super::{keep_later, unlink};
use crate::cluster::{Key, Kind, Object, Target};

/// What one pass of the pool engine is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PoolRef {
    /// A MachinePool, or with no namespace a NodePool.
    Pool(Key),
    /// A DavitMachinePool, for the case that no MachinePool names it.
    Infrastructure(Key),
}

/// The key of a claim's MachinePool, or else of its NodePool.
pub(crate) fn pool_of(claim: &NodeClaim) -> Option<Key> {
    let of_node_pool = || Some(("", claim.label(label::NODE_POOL)?));
    let (namespace, name) = claim.machine_pool().or_else(of_node_pool)?;
    Some(Key::new(namespace, name))
}

/// The little of one of Cluster API's Machines that matters here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MachineRecord {
    pub(crate) target: Target,
    pub(crate) deleting: bool,
    /// Whether someone has picked it for the next scale-down.
    pub(crate) has_delete_annotation: bool,
    pool: Option<Key>,
}

#[derive(Default)]
pub(crate) struct MachinePools {
    /// Only those that name a DavitMachinePool.
    pub(crate) pools: BTreeMap<Key, Arc<MachinePool>>,
    pub(crate) infrastructure: BTreeMap<Key, Arc<DavitMachinePool>>,
    pub(crate) machines: BTreeMap<Key, Arc<DavitMachine>>,
    /// Cluster API names each Machine after its DavitMachine.
    pub(crate) owners: BTreeMap<Key, MachineRecord>,
    /// Deployments of Cluster API's core controller that have replicas.
    pub(crate) cluster_api: BTreeSet<Key>,
    machines_by_pool: BTreeMap<Key, BTreeSet<Key>>,
    woken: BTreeSet<PoolRef>,
}

fn labelled_pool(object: &impl Resource) -> Option<Key> {
    let name = object.labels().get(capi::POOL_NAME)?;
    Some(Key::new(&object.namespace()?, name))
}

impl MachinePools {
    pub(super) fn insert(&mut self, key: &Key, object: Object) {
        match object {
            Object::MachinePool(pool) if pool.infrastructure().is_none() => {
                self.remove(Kind::MachinePool, key);
            }
            Object::MachinePool(pool) => {
                self.wake_with_infrastructure(key);
                keep_later(&mut self.pools, key, *pool);
                self.wake_with_infrastructure(key);
            }
            Object::DavitMachinePool(infrastructure) => {
                keep_later(&mut self.infrastructure, key, *infrastructure);
                self.wake_users(key);
            }
            Object::DavitMachine(machine) => {
                let pool = labelled_pool(&*machine);
                if keep_later(&mut self.machines, key, *machine)
                    && let Some(pool) = pool
                {
                    let own = self.machines_by_pool.entry(pool.clone()).or_default();
                    own.insert(key.clone());
                    self.wake(pool);
                }
            }
            Object::Machine(machine) => self.insert_owner(key, &machine),
            _ => {}
        }
    }

    fn insert_owner(&mut self, key: &Key, machine: &Machine) {
        if machine.spec.infrastructure_ref.kind != DavitMachine::kind(&()) {
            return;
        }
        let record = MachineRecord {
            target: Target::of(Kind::Machine, &machine.metadata),
            deleting: machine.metadata.deletion_timestamp.is_some(),
            has_delete_annotation: machine.annotations().contains_key(capi::DELETE_MACHINE),
            pool: labelled_pool(machine),
        };
        if self.owners.get(key) != Some(&record) {
            self.woken.extend(record.pool.clone().map(PoolRef::Pool));
            self.owners.insert(key.clone(), record);
        }
    }

    pub(super) fn remove(&mut self, kind: Kind, key: &Key) {
        match kind {
            Kind::MachinePool => {
                self.wake_with_infrastructure(key);
                self.pools.remove(key);
            }
            Kind::DavitMachinePool => {
                self.infrastructure.remove(key);
                self.wake_users(key);
            }
            Kind::DavitMachine => {
                let removed = self.machines.remove(key);
                if let Some(pool) = removed.and_then(|machine| labelled_pool(&*machine)) {
                    unlink(&mut self.machines_by_pool, &pool, key);
                    self.wake(pool);
                }
            }
            Kind::Machine => drop(self.owners.remove(key)),
            _ => {}
        }
    }

    /// Whether a reply to a write of this object may be taken in: it has not been seen to go.
    pub(super) fn knows(&self, target: &Target) -> bool {
        let key = &target.key;
        let uid = match target.kind {
            Kind::MachinePool => self.pools.get(key).and_then(|known| known.uid()),
            Kind::DavitMachinePool => self.infrastructure.get(key).and_then(|known| known.uid()),
            _ => self.machines.get(key).and_then(|known| known.uid()),
        };
        uid.is_some_and(|uid| uid == target.uid)
    }

    /// The MachinePools that name this DavitMachinePool.
    pub(crate) fn users<'a>(
        &'a self,
        infrastructure: &'a Key,
    ) -> impl Iterator<Item = (&'a Key, &'a Arc<MachinePool>)> {
        self.pools
            .range(Key::new(&infrastructure.namespace, "")..)
            .take_while(|(key, _)| key.namespace == infrastructure.namespace)
            .filter(|(_, pool)| pool.infrastructure() == Some(&infrastructure.name))
    }

    pub(crate) fn machines_of(&self, pool: &Key) -> impl Iterator<Item = &Arc<DavitMachine>> {
        let keys = self.machines_by_pool.get(pool).into_iter().flatten();
        keys.filter_map(|key| self.machines.get(key))
    }

    pub(crate) fn wake(&mut self, pool: Key) {
        self.woken.insert(PoolRef::Pool(pool));
    }

    fn wake_with_infrastructure(&mut self, key: &Key) {
        self.wake(key.clone());
        if let Some(name) = self.pools.get(key).and_then(|pool| pool.infrastructure()) {
            self.wake_users(&Key::new(&key.namespace, name));
        }
    }

    fn wake_users(&mut self, infrastructure: &Key) {
        let users = self.users(infrastructure);
        let users: Vec<_> = users.map(|(key, _)| PoolRef::Pool(key.clone())).collect();
        self.woken.extend(users);
        self.woken
            .insert(PoolRef::Infrastructure(infrastructure.clone()));
    }

    pub(crate) fn take_woken(&mut self) -> BTreeSet<PoolRef> {
        std::mem::take(&mut self.woken)
    }
}

impl super::State {
    pub(super) fn observe_cluster_api(
        &mut self,
        deployment: &Key,
        runs: bool,
        dirty: &mut super::Dirty,
    ) {
        let known = &mut self.machine_pools.cluster_api;
        let is_changed = if runs {
            known.insert(deployment.clone())
        } else {
            known.remove(deployment)
        };
        if is_changed {
            self.wake_pools();
            dirty.pools = true;
        }
    }

    /// Has every pool of a fixed size looked at again.
    pub(crate) fn wake_pools(&mut self) {
        let index = &mut self.machine_pools;
        let fixed = self.pools.iter();
        let fixed = fixed.filter(|(_, pool)| pool.spec.replicas.is_some());
        let pools = fixed
            .map(|(name, _)| Key::new("", name))
            .chain(index.pools.keys().cloned());
        let infrastructure = index.infrastructure.keys().cloned();
        index.woken.extend(pools.map(PoolRef::Pool));
        index
            .woken
            .extend(infrastructure.map(PoolRef::Infrastructure));
    }
}
