//! All that the controller knows, in memory. Nothing here does I/O or reads a clock.

mod activity;
mod claims;
mod evictions;
mod launch_outcomes;
mod launch_progress;
mod machine_pools;
mod nodes;
mod objects;
mod pods;
mod prices;
mod surge;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use activity::Activity;
pub(crate) use claims::{ClaimRecord, Claims, Deletion, LocalState};
use davit_api::convert::{ContainerDefaults, PodBudget, Storage};
use davit_api::inventory::LearnedAllocatable;
use davit_api::{Commitment, EC2NodeClass, NodeClaim, NodeOverlay, NodePool};
use davit_capacity::{Catalogue, Labels, PodGroup};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
pub(crate) use launch_progress::LaunchProgress;
pub(crate) use machine_pools::{MachinePools, PoolRef, pool_of};
pub(crate) use nodes::{NodeRecord, Nodes, instance_id};
pub(crate) use pods::{Owner, PodRecord, Pods, has_started};
pub(crate) use surge::{DeploymentRecord, SurgeSetting};
pub(crate) use views::Unready;

use crate::backoff::WorkloadBackoff;
use crate::cluster::{Change, Key, Kind, Object, Target};
use crate::discovery::{Account, Network, Resolved};
use crate::unavailable::UnavailableOfferings;

/// Which loops have something new to look at.
#[derive(Debug, Default)]
pub(crate) struct Dirty {
    pub(crate) claims: Vec<String>,
    pub(crate) provision: bool,
    pub(crate) discovery: bool,
    pub(crate) report: bool,
    pub(crate) pools: bool,
    pub(crate) presence: bool,
}

/// Whether the room of a CapacityBuffer is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum BufferFit {
    OnReadyNodes,
    OnNewNodes,
    /// With the reason.
    Nowhere(String),
}

/// The watched objects, what was read from AWS, and what the controller has learned from both.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) pods: Pods,
    pub(crate) nodes: Nodes,
    pub(crate) claims: Claims,
    pub(crate) pools: BTreeMap<String, Arc<NodePool>>,
    pub(crate) classes: BTreeMap<String, Arc<EC2NodeClass>>,
    pub(crate) overlays: BTreeMap<String, Arc<NodeOverlay>>,
    pub(crate) commitments: BTreeMap<String, Arc<Commitment>>,
    pub(crate) machine_pools: MachinePools,
    pub(crate) storage: Storage,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    /// The namespaces that say whether their pods get successors first.
    pub(crate) surge_namespaces: BTreeMap<String, SurgeSetting>,
    /// By the name of the workload, as `namespace/Deployment/name`.
    pub(crate) deployments: BTreeMap<String, DeploymentRecord>,
    /// The node of each VolumeAttachment.
    pub(crate) attachments: BTreeMap<String, String>,
    /// Whether Karpenter keeps its own pools. They are then left out of `pools`, and their claims out
    /// of `claims`, so that no loop can act on them.
    pub(crate) is_beside_karpenter: bool,
    /// Those claims, by name.
    pub(crate) karpenter_claims: BTreeMap<String, Arc<NodeClaim>>,
    /// Deployments of Karpenter that have replicas.
    pub(crate) karpenter_deployments: BTreeSet<Key>,
    /// By namespace and name.
    pub(crate) pod_budgets: BTreeMap<String, BTreeMap<String, PodBudget>>,
    pub(crate) activity: Activity,
    daemon_sets: BTreeMap<Key, PodTemplateSpec>,
    container_defaults: BTreeMap<Key, ContainerDefaults>,
    /// The names of the objects of kinds that have no index of their own.
    names: BTreeMap<Kind, BTreeSet<Key>>,
    /// For each kind that is being listed, the objects that have not come up again yet.
    unconfirmed: BTreeMap<Kind, BTreeSet<Key>>,
    listed: BTreeSet<Kind>,
    /// Claims and Nodes that exist, but are in no index.
    unreadable: BTreeSet<(Kind, Key)>,
    pub(crate) last_new_pod: Option<Timestamp>,

    /// The pods that CapacityBuffers keep room for.
    pub(crate) buffers: Vec<PodGroup>,
    /// Whether those have yet to be read, so that a node which seems empty may be kept for them.
    pub(crate) awaits_buffers: bool,
    /// By a buffer's workload, what the last plan found for it.
    pub(crate) buffer_fits: BTreeMap<String, BufferFit>,

    pub(crate) account: Option<Arc<Account>>,
    /// With the overlays.
    pub(crate) catalogue: Option<Arc<Catalogue>>,
    /// When prices were last read. Launches count on the commitments that had not ended by then.
    pub(crate) priced_at: Timestamp,
    pub(crate) network: Option<Arc<Network>>,
    /// Whether the subnets should be read again ahead of their time.
    pub(crate) recount: bool,
    /// By the name of the class.
    pub(crate) resolved: BTreeMap<String, Arc<Resolved>>,
    /// By the name of the class.
    pub(crate) learned: BTreeMap<String, LearnedAllocatable>,
    /// By the name of the class, the generation whose dry run was refused, and why.
    pub(crate) dry_run_refusals: BTreeMap<String, (Option<i64>, String)>,
    pub(crate) unavailable: UnavailableOfferings,
    pub(crate) backoff: WorkloadBackoff,
    /// A digest of the pools and classes that `backoff` and the failing offerings were learned under.
    pub(crate) backoff_settings: String,
    /// By revision key, since when plans have put a workload's waiting pods on Ready nodes.
    pub(crate) fitting_since: BTreeMap<String, Timestamp>,
    /// The workloads whose pods kube-scheduler keeps off nodes where they seem to fit.
    pub(crate) refused: BTreeSet<String>,
    /// Launch templates that are known to exist, and when each was last needed.
    pub(crate) templates: BTreeMap<String, Timestamp>,
    /// By pool, whether its latest machine joined.
    pub(crate) joins: BTreeMap<String, bool>,
}

impl State {
    pub(crate) fn new(is_beside_karpenter: bool) -> Self {
        Self {
            is_beside_karpenter,
            ..Self::default()
        }
    }

    /// Whether every kind has been listed once.
    pub(crate) fn is_synced(&self) -> bool {
        self.listed.len() == Kind::ALL.len()
    }

    /// Whether every claim and every Node is known, so that a missing one proves something.
    pub(crate) fn is_complete(&self) -> bool {
        let listing = [Kind::NodeClaim, Kind::Node]
            .iter()
            .any(|kind| self.unconfirmed.contains_key(kind));
        self.is_synced() && !listing && self.unreadable.is_empty()
    }

    pub(crate) fn apply(&mut self, change: Change, now: Timestamp) -> Dirty {
        let mut dirty = Dirty::default();
        match change {
            Change::Listing(kind) => drop(self.unconfirmed.insert(kind, self.keys(kind))),
            Change::Listed(kind) => {
                for key in self.unconfirmed.remove(&kind).unwrap_or_default() {
                    self.remove(kind, &key, now, &mut dirty);
                }
                self.listed.insert(kind);
                dirty.presence = true;
            }
            Change::Applied(object) => {
                let target = object.target();
                self.confirm(&target);
                if let Err(error) = self.insert(&target.key, object, now, &mut dirty) {
                    self.mark_unreadable(target, &error.to_string());
                }
            }
            Change::Unreadable(target, cause) => {
                self.confirm(&target);
                self.mark_unreadable(target, &cause);
            }
            Change::Deleted(target) => {
                if target.kind == Kind::NodeClaim {
                    self.claims.add_tombstone(&target.uid);
                }
                if !self.is_superseded(&target) {
                    self.remove(target.kind, &target.key, now, &mut dirty);
                }
            }
        }
        for name in &dirty.claims {
            let record = self.claims.get(name);
            if let Some(pool) = record.and_then(|record| pool_of(&record.claim)) {
                self.machine_pools.wake(pool);
            }
        }
        dirty
    }

    /// Whether a later object of the same name is known already, from the reply to a write.
    fn is_superseded(&self, target: &Target) -> bool {
        let uid = match target.kind {
            Kind::Node => self.nodes.get(&target.key.name).map(|node| &node.facts.uid),
            Kind::NodeClaim => self
                .claims
                .get(&target.key.name)
                .and_then(|record| record.claim.metadata.uid.as_ref()),
            _ => None,
        };
        uid.is_some_and(|uid| *uid != target.uid)
    }

    /// Takes in the reply to a change, unless the watch has meanwhile shown the object go.
    pub(crate) fn apply_reply(&mut self, object: Object, now: Timestamp) -> Dirty {
        let target = object.target();
        let name = &target.key.name;
        let is_known = match target.kind {
            Kind::Node => self.nodes.get(name).is_some(),
            Kind::NodePool => self.pools.contains_key(name),
            Kind::EC2NodeClass => self.classes.contains_key(name),
            Kind::NodeOverlay => self.overlays.contains_key(name),
            Kind::Commitment => self.commitments.contains_key(name),
            kind if kind.is_of_machine_pools() => self.machine_pools.knows(&target),
            _ => true,
        };
        if is_known && !self.is_superseded(&target) {
            self.apply(Change::Applied(object), now)
        } else {
            Dirty::default()
        }
    }

    fn confirm(&mut self, target: &Target) {
        if let Some(unconfirmed) = self.unconfirmed.get_mut(&target.kind) {
            unconfirmed.remove(&target.key);
        }
        if !self.unreadable.is_empty() {
            self.unreadable.remove(&(target.kind, target.key.clone()));
        }
    }

    fn mark_unreadable(&mut self, target: Target, cause: &str) {
        tracing::warn!("cannot read {:?} {}: {cause}", target.kind, target.key);
        if matches!(target.kind, Kind::NodeClaim | Kind::Node) {
            self.unreadable.insert((target.kind, target.key));
        }
    }

    fn keys(&self, kind: Kind) -> BTreeSet<Key> {
        let named = |name: String| Key {
            namespace: String::new(),
            name,
        };
        let mut keys: BTreeSet<_> = match kind {
            Kind::Pod => self.pods.keys().cloned().collect(),
            Kind::Node => self
                .nodes
                .iter()
                .map(|node| named(node.facts.name.clone()))
                .collect(),
            Kind::NodeClaim => self
                .claims
                .objects()
                .map(ResourceExt::name_any)
                .chain(self.karpenter_claims.keys().cloned())
                .map(named)
                .collect(),
            _ => self.names.get(&kind).cloned().unwrap_or_default(),
        };
        keys.extend(
            self.unreadable
                .iter()
                .filter(|(of, _)| *of == kind)
                .map(|(_, key)| key.clone()),
        );
        keys
    }

    pub(crate) fn owner_of(&self, node: &NodeRecord) -> Option<&ClaimRecord> {
        self.claims.of_machine(node.facts.provider_id.as_deref()?)
    }

    pub(crate) fn nodes_of(&self, record: &ClaimRecord) -> impl Iterator<Item = &NodeRecord> {
        self.nodes
            .of_machine(record.claim.provider_id().unwrap_or_default())
    }
}

/// Resource versions of one kind are decimal numbers that only grow. A write's reply overtakes the
/// watch, whose echo of an earlier version must then not undo it.
fn is_later(version: &str, than: &str) -> bool {
    (version.len(), version) > (than.len(), than)
}

/// Keeps the later of the two. Returns whether that is the new one.
fn keep_later<N: Ord + Clone, K: kube::Resource>(
    objects: &mut BTreeMap<N, Arc<K>>,
    name: &N,
    object: K,
) -> bool {
    let version = |object: &K| object.resource_version().unwrap_or_default();
    let is_changed =
        (objects.get(name)).is_none_or(|known| is_later(&version(&object), &version(known)));
    if is_changed {
        objects.insert(name.clone(), Arc::new(object));
    }
    is_changed
}

/// Takes a member out of its set, and the set out of the index once it is empty.
fn unlink<K: Ord, V: Ord>(index: &mut BTreeMap<K, BTreeSet<V>>, key: &K, member: &V) {
    if index
        .get_mut(key)
        .is_some_and(|members| members.remove(member) && members.is_empty())
    {
        index.remove(key);
    }
}
