//! All that the controller knows, in memory. Nothing here does I/O or reads a clock.

mod activity;
mod claims;
mod machine_pools;
mod nodes;
mod pods;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use activity::Activity;
pub(crate) use claims::{ClaimRecord, Claims, Notes};
use davit_api::convert::{ContainerDefaults, PodBudget, Storage};
use davit_api::inventory::Learned;
use davit_api::presence::{is_running_cluster_api, is_running_karpenter};
use davit_api::{EC2NodeClass, NodePool};
use davit_capacity::{Catalogue, Labels};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
pub(crate) use machine_pools::{MachinePools, Subject, pool_of};
pub(crate) use nodes::{NodeRecord, Nodes, instance_id};
pub(crate) use pods::{Owner, PodRecord, Pods};
pub(crate) use views::Unready;

use crate::cluster::{Change, Key, Kind, Object, Target};
use crate::discovery::{Account, Network, Resolved};
use crate::outages::Outages;

/// Which loops have something new to look at.
#[derive(Debug, Default)]
pub(crate) struct News {
    pub(crate) claims: Vec<String>,
    pub(crate) provision: bool,
    pub(crate) discovery: bool,
    pub(crate) report: bool,
    pub(crate) pools: bool,
    pub(crate) presence: bool,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) pods: Pods,
    pub(crate) nodes: Nodes,
    pub(crate) claims: Claims,
    pub(crate) pools: BTreeMap<String, Arc<NodePool>>,
    pub(crate) classes: BTreeMap<String, Arc<EC2NodeClass>>,
    pub(crate) machine_pools: MachinePools,
    pub(crate) storage: Storage,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    /// The node of each VolumeAttachment.
    pub(crate) attachments: BTreeMap<String, String>,
    /// Deployments of Karpenter that have replicas.
    pub(crate) rivals: BTreeSet<Key>,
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

    pub(crate) account: Option<Arc<Account>>,
    pub(crate) catalogue: Option<Arc<Catalogue>>,
    pub(crate) network: Option<Arc<Network>>,
    /// Whether the subnets should be read again ahead of their time.
    pub(crate) recount: bool,
    /// By the name of the class.
    pub(crate) resolved: BTreeMap<String, Arc<Resolved>>,
    /// By the name of the class.
    pub(crate) learned: BTreeMap<String, Learned>,
    pub(crate) outages: Outages,
    /// Launch templates that are known to exist, and when each was last needed.
    pub(crate) templates: BTreeMap<String, Timestamp>,
    /// By pool, whether its latest machine joined.
    pub(crate) joins: BTreeMap<String, bool>,
}

impl State {
    /// Whether every kind has been listed once.
    pub(crate) fn is_synced(&self) -> bool {
        self.listed.len() == Kind::ALL.len()
    }

    /// Whether every claim and every Node is known, so that a missing one proves something.
    pub(crate) fn is_whole(&self) -> bool {
        let listing = [Kind::NodeClaim, Kind::Node]
            .iter()
            .any(|kind| self.unconfirmed.contains_key(kind));
        self.is_synced() && !listing && self.unreadable.is_empty()
    }

    pub(crate) fn apply(&mut self, change: Change, now: Timestamp) -> News {
        let mut news = News::default();
        match change {
            Change::Listing(kind) => drop(self.unconfirmed.insert(kind, self.keys(kind))),
            Change::Listed(kind) => {
                for key in self.unconfirmed.remove(&kind).unwrap_or_default() {
                    self.remove(kind, &key, now, &mut news);
                }
                self.listed.insert(kind);
                news.presence = true;
            }
            Change::Applied(object) => {
                let target = object.target();
                self.confirm(&target);
                if let Err(error) = self.insert(&target.key, object, now, &mut news) {
                    self.set_aside(target, &error.to_string());
                }
            }
            Change::Unreadable(target, cause) => {
                self.confirm(&target);
                self.set_aside(target, &cause);
            }
            Change::Deleted(target) => {
                if target.kind == Kind::NodeClaim {
                    self.claims.bury(&target.uid);
                }
                if !self.has_namesake(&target) {
                    self.remove(target.kind, &target.key, now, &mut news);
                }
            }
        }
        for name in &news.claims {
            let record = self.claims.get(name);
            if let Some(pool) = record.and_then(|record| pool_of(&record.claim)) {
                self.machine_pools.wake(pool);
            }
        }
        news
    }

    /// Whether a later object of the same name is known already, from the reply to a write.
    fn has_namesake(&self, target: &Target) -> bool {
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
    pub(crate) fn absorb(&mut self, object: Object, now: Timestamp) -> News {
        let target = object.target();
        let name = &target.key.name;
        let is_known = match target.kind {
            Kind::Node => self.nodes.get(name).is_some(),
            Kind::NodePool => self.pools.contains_key(name),
            Kind::EC2NodeClass => self.classes.contains_key(name),
            kind if kind.is_of_machine_pools() => self.machine_pools.knows(&target),
            _ => true,
        };
        if is_known && !self.has_namesake(&target) {
            self.apply(Change::Applied(object), now)
        } else {
            News::default()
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

    fn set_aside(&mut self, target: Target, cause: &str) {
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
                .map(|claim| named(claim.name_any()))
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

    fn insert(
        &mut self,
        key: &Key,
        object: Object,
        now: Timestamp,
        news: &mut News,
    ) -> Result<(), davit_api::Error> {
        let name = &key.name;
        match object {
            Object::Pod(pod) => {
                let pod = self.pods.apply(key, &pod);
                if pod.began_waiting {
                    self.last_new_pod = Some(now);
                }
                news.provision = pod.changed;
                if self.listed.contains(&Kind::Pod) {
                    self.activity.see_pod(&pod, now);
                }
                self.wake_drain(pod.node.as_deref(), news);
            }
            Object::Node(node) => self.insert_node(NodeRecord::of(*node)?, news),
            Object::NodeClaim(claim) => {
                if self.claims.insert(ClaimRecord::of(*claim)?) {
                    news.claims.push(name.clone());
                    (news.provision, news.report) = (true, true);
                }
            }
            Object::Deployment(deployment) => {
                self.names
                    .entry(Kind::Deployment)
                    .or_default()
                    .insert(key.clone());
                self.activity.see_deployment(key, Some(&deployment));
                let runs = is_running_cluster_api(&deployment);
                self.see_cluster_api(key, runs, news);
                news.presence = if is_running_karpenter(&deployment) {
                    self.rivals.insert(key.clone())
                } else {
                    self.rivals.remove(key)
                };
            }
            other => {
                self.names
                    .entry(other.target().kind)
                    .or_default()
                    .insert(key.clone());
                if other.target().kind.is_of_machine_pools() {
                    self.machine_pools.insert(key, other);
                    news.pools = true;
                } else {
                    news.provision = true;
                    self.insert_setting(key, other, news)?;
                }
            }
        }
        Ok(())
    }

    fn insert_setting(
        &mut self,
        key: &Key,
        object: Object,
        news: &mut News,
    ) -> Result<(), davit_api::Error> {
        let name = key.name.clone();
        match object {
            Object::NodePool(pool) => {
                news.report = replace_older(&mut self.pools, *pool);
                news.provision = news.report;
                self.machine_pools.wake(key.clone());
            }
            Object::EC2NodeClass(class) => {
                news.discovery = replace_older(&mut self.classes, *class);
                news.report = news.discovery;
            }
            Object::DaemonSet(set) => {
                let template = set.spec.template;
                news.discovery = self.daemon_sets.get(key) != Some(&template);
                self.daemon_sets.insert(key.clone(), template);
            }
            Object::Namespace(namespace) => drop(
                self.namespaces
                    .insert(name, namespace.metadata.labels.unwrap_or_default()),
            ),
            Object::LimitRange(range) => drop(
                self.container_defaults
                    .insert(key.clone(), ContainerDefaults::of(&range)),
            ),
            Object::PersistentVolume(volume) => self.storage.add_volume(&volume)?,
            Object::PersistentVolumeClaim(claim) => {
                self.storage.add_claim(&key.namespace, &name, &claim)
            }
            Object::PodDisruptionBudget(budget) => {
                let budgets = self.pod_budgets.entry(key.namespace.clone()).or_default();
                budgets.insert(name, PodBudget::of(&budget)?);
            }
            Object::StorageClass(class) => self.storage.add_class(&class),
            Object::VolumeAttachment(attachment) => {
                drop(self.attachments.insert(name, attachment.spec.node_name))
            }
            Object::Pod(_)
            | Object::Node(_)
            | Object::NodeClaim(_)
            | Object::Deployment(_)
            | Object::MachinePool(_)
            | Object::DavitMachinePool(_)
            | Object::DavitMachine(_)
            | Object::Machine(_) => {}
        }
        Ok(())
    }

    fn insert_node(&mut self, record: NodeRecord, news: &mut News) {
        let known = self.nodes.get(&record.facts.name);
        if known.is_some_and(|known| !is_later(&record.version, &known.version)) {
            return;
        }
        // Most changes to a Node are heartbeats.
        let same = known.is_some_and(|known| {
            known.facts == record.facts
                && known.protected == record.protected
                && known.edit() == record.edit()
        });
        if !same {
            self.wake_owner(&record, news);
        }
        if let Some(replaced) = self.nodes.insert(record).filter(|_| !same) {
            self.wake_owner(&replaced, news);
        }
    }

    fn remove(&mut self, kind: Kind, key: &Key, now: Timestamp, news: &mut News) {
        let name = &key.name;
        unlink(&mut self.names, &kind, key);
        self.unreadable.remove(&(kind, key.clone()));
        news.provision = true;
        match kind {
            Kind::Pod => {
                let pod = self.pods.remove(key);
                self.activity.see_pod(&pod, now);
                self.wake_drain(pod.node.as_deref(), news);
            }
            Kind::Node => {
                self.activity.by_node.remove(name);
                if let Some(node) = self.nodes.remove(name) {
                    self.wake_owner(&node, news);
                }
            }
            Kind::NodeClaim => {
                let removed = self.claims.remove(name);
                if let Some(pool) = removed.and_then(|record| pool_of(&record.claim)) {
                    self.machine_pools.wake(pool);
                }
                news.report = true;
                news.discovery |= self
                    .classes
                    .values()
                    .any(|class| class.metadata.deletion_timestamp.is_some());
            }
            Kind::NodePool => {
                self.pools.remove(name);
                self.joins.remove(name);
                news.report = true;
            }
            Kind::EC2NodeClass => {
                self.classes.remove(name);
                self.resolved.remove(name);
                self.learned.remove(name);
                news.report = true;
            }
            Kind::DaemonSet => news.discovery |= self.daemon_sets.remove(key).is_some(),
            Kind::Deployment => {
                self.activity.see_deployment(key, None);
                self.see_cluster_api(key, false, news);
                news.presence |= self.rivals.remove(key);
            }
            Kind::MachinePool | Kind::DavitMachinePool | Kind::DavitMachine | Kind::Machine => {
                self.machine_pools.remove(kind, key);
                news.pools = true;
            }
            Kind::PodDisruptionBudget => {
                if let Some(budgets) = self.pod_budgets.get_mut(&key.namespace) {
                    budgets.remove(name);
                }
            }
            Kind::Namespace => drop(self.namespaces.remove(name)),
            Kind::LimitRange => drop(self.container_defaults.remove(key)),
            Kind::PersistentVolume => self.storage.remove_volume(name),
            Kind::PersistentVolumeClaim => self.storage.remove_claim(&key.namespace, name),
            Kind::StorageClass => self.storage.remove_class(name),
            Kind::VolumeAttachment => {
                let node = self.attachments.remove(name);
                self.wake_drain(node.as_deref(), news);
            }
        }
    }

    pub(crate) fn owner_of(&self, node: &NodeRecord) -> Option<&ClaimRecord> {
        self.claims.of_machine(node.facts.provider_id.as_deref()?)
    }

    pub(crate) fn nodes_of(&self, record: &ClaimRecord) -> impl Iterator<Item = &NodeRecord> {
        self.nodes
            .of_machine(record.claim.provider_id().unwrap_or_default())
    }

    fn wake_owner(&self, node: &NodeRecord, news: &mut News) {
        news.claims
            .extend(self.owner_of(node).map(|record| record.claim.name_any()));
        (news.provision, news.report) = (true, true);
    }

    fn wake_drain(&self, node: Option<&str>, news: &mut News) {
        let owner = node.and_then(|name| self.owner_of(self.nodes.get(name)?));
        news.claims.extend(
            owner
                .filter(|record| record.is_deleting())
                .map(|record| record.claim.name_any()),
        );
    }
}

/// Resource versions of one kind are decimal numbers that only grow. A write's reply overtakes the
/// watch, whose echo of an earlier version must then not undo it.
fn is_later(version: &str, than: &str) -> bool {
    (version.len(), version) > (than.len(), than)
}

fn replace_older<K: kube::Resource>(objects: &mut BTreeMap<String, Arc<K>>, object: K) -> bool {
    let version = |object: &K| object.resource_version().unwrap_or_default();
    let is_news = objects
        .get(&object.name_any())
        .is_none_or(|known| is_later(&version(&object), &version(known)));
    if is_news {
        objects.insert(object.name_any(), Arc::new(object));
    }
    is_news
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
