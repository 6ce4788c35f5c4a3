//! Whether a MachinePool is this controller's to keep, and what it asks for. Pure.

use std::sync::Arc;

use davit_api::names::{capi, condition};
use davit_api::{DavitMachinePool, MachinePool, ResolvedMachinePool, is_paused};
use kube::{Resource, ResourceExt};

use crate::MachinePoolMode;
use crate::cluster::Key;
use crate::state::MachinePools;

/// What is in the way, as a condition's reason and message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault(pub(super) &'static str, pub(super) String);

/// What a MachinePool and its infrastructure ask of this controller.
#[derive(Debug)]
pub(super) enum DesiredState {
    Reconcile(Box<ResolvedMachinePool>),
    /// It is being deleted.
    Delete,
    /// No machine starts or ends, but the references stay true.
    Wait(Fault),
    /// It is not this controller's. The DavitMachinePool says so, and nothing else is written.
    Refuse(Fault),
}

/// A MachinePool and its infrastructure, either of which may be missing.
pub(super) struct Pair {
    /// What its claims and DavitMachines are labelled with.
    pub(super) key: Option<Key>,
    pub(super) pool: Option<Arc<MachinePool>>,
    pub(super) infrastructure: Option<Arc<DavitMachinePool>>,
}

/// The name and the UID of the MachinePool that owns it.
pub(super) fn owner(infrastructure: &DavitMachinePool) -> Option<(&str, &str)> {
    let mut owners = infrastructure.owner_references().iter();
    let owner = owners.find(|owner| owner.kind == MachinePool::kind(&()))?;
    Some((&owner.name, &owner.uid))
}

pub(super) fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

impl Pair {
    /// Of several pools that name one infrastructure, its owner has it, or else the oldest.
    pub(super) fn of_pool(index: &MachinePools, key: &Key) -> Self {
        let pool = index.pools.get(key).cloned();
        let named = pool.as_ref().and_then(|pool| pool.infrastructure());
        let infrastructure = named.and_then(|name| {
            let named = Key::new(&key.namespace, name);
            let found = index.infrastructure.get(&named)?;
            let (user, _) = index.users(&named).min_by_key(|(key, pool)| {
                let owns = owner(found).is_some_and(|(name, _)| name == key.name);
                (!owns, pool.creation_timestamp())
            })?;
            (user == key).then(|| Arc::clone(found))
        });
        Self {
            key: Some(key.clone()),
            pool,
            infrastructure,
        }
    }

    /// `None` if it is gone, or a pool names it. It answers for the machines of an owner that is gone.
    pub(super) fn of_infrastructure(index: &MachinePools, key: &Key) -> Option<Self> {
        let found = index.infrastructure.get(key)?;
        let owner = owner(found).map(|(name, _)| Key::new(&key.namespace, name));
        index.users(key).next().is_none().then(|| Self {
            key: owner.filter(|owner| !index.pools.contains_key(owner)),
            pool: None,
            infrastructure: Some(Arc::clone(found)),
        })
    }

    /// Cluster API shows a paused Cluster in the condition of each of its pools.
    pub(super) fn is_paused(&self, mode: Option<&MachinePoolMode>) -> bool {
        let by_cluster = |pool: &MachinePool| {
            matches!(mode, Some(MachinePoolMode::Provider { .. }))
                && (pool.status.as_ref()).is_some_and(|s| s.conditions.is_true(condition::PAUSED))
        };
        (self.pool.as_deref()).is_some_and(|pool| is_paused(&pool.metadata) || by_cluster(pool))
            || (self.infrastructure.as_ref()).is_some_and(|found| is_paused(&found.metadata))
    }

    pub(super) fn desired_state(
        &self,
        index: &MachinePools,
        mode: Option<&MachinePoolMode>,
    ) -> DesiredState {
        let (pool, infrastructure) = (self.pool.as_deref(), self.infrastructure.as_deref());
        let Some(mode) = mode else {
            let message = "start davit-controller with --machine-pools standalone, or beside \
                Cluster API with --machine-pools provider=NAMESPACE/CLUSTER";
            return DesiredState::Refuse(Fault("ModeNotChosen", message.into()));
        };
        if let Some(fault) = pool.and_then(|pool| refusal(pool, index, mode)) {
            return DesiredState::Refuse(fault);
        }
        let is_standalone = *mode == MachinePoolMode::Standalone;
        // Cluster API deletes the infrastructure when it is time.
        if infrastructure.is_some_and(is_deleting)
            || (is_standalone && pool.is_some_and(is_deleting))
        {
            return DesiredState::Delete;
        }
        let wait = |reason, message: String| DesiredState::Wait(Fault(reason, message));
        let Some(pool) = pool else {
            return wait("NoMachinePool", "no MachinePool names it".into());
        };
        let Some(infrastructure) = infrastructure else {
            let name = pool.infrastructure().unwrap_or_default();
            let message = format!("DavitMachinePool {name} does not exist, or another pool has it");
            return wait("NoInfrastructure", message);
        };
        if is_deleting(pool) {
            return wait("Deleting", "its MachinePool is being deleted".into());
        }
        if is_standalone {
            if let Some(error) = pool.needs_cluster_api() {
                return wait("Unsupported", error.to_string());
            }
        } else if owner(infrastructure).map(|(_, uid)| uid) != pool.metadata.uid.as_deref() {
            let message = "Cluster API has not made the MachinePool its owner yet";
            return wait("WaitingForOwner", message.into());
        } else if pool.spec.template.spec.bootstrap.data_secret_name.is_none() {
            let message = "the MachinePool names no bootstrap Secret yet";
            return wait("WaitingForBootstrapData", message.into());
        }
        match ResolvedMachinePool::of(pool, infrastructure) {
            Ok(resolved) => DesiredState::Reconcile(Box::new(resolved)),
            Err(error) => wait("Invalid", error.to_string()),
        }
    }
}

/// Cluster API may run elsewhere, or be down for an upgrade, so its finalizer counts as a sign too.
fn refusal(pool: &MachinePool, index: &MachinePools, mode: &MachinePoolMode) -> Option<Fault> {
    let deployed = (index.cluster_api.first()).map(|key| format!("Deployment {key}"));
    let is_marked = pool.finalizers().iter().any(|own| own == capi::FINALIZER);
    let sign = deployed.or_else(|| is_marked.then(|| format!("finalizer {}", capi::FINALIZER)));
    match (mode, sign) {
        (MachinePoolMode::Standalone, sign) => sign.map(|sign| {
            let message = format!(
                "Cluster API manages the pools here ({sign}); start davit-controller with \
                --machine-pools provider=NAMESPACE/CLUSTER"
            );
            Fault("WrongMode", message)
        }),
        (MachinePoolMode::Provider { .. }, None) => {
            let message = "no controller of Cluster API was found; without one, start \
                davit-controller with --machine-pools standalone";
            Some(Fault("WrongMode", message.into()))
        }
        (MachinePoolMode::Provider { cluster }, Some(_)) => {
            let named = Key::new(&pool.namespace()?, &pool.spec.cluster_name);
            (named != *cluster).then(|| {
                let message = format!(
                    "the pool is of Cluster {named}, and this controller launches machines only \
                    for the cluster that it runs in, {cluster}"
                );
                Fault("ForeignCluster", message)
            })
        }
    }
}
