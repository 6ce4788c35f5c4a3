//! An API server in memory: versions, finalizers, watches that lag, and requests that fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::convert::{BufferSource, PodNetwork, is_finished};
use davit_api::{CapacityBuffer, DavitMachine, NodeClaim};
use davit_nodes::cluster::{
    Change, Cluster, ClusterError, Event, Key, Kind, Object, Target, Write,
};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::deployments::{Outage, is_serving, outage};

pub(crate) const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);
pub(crate) const CLUSTER_UID: &str = "uid-of-kube-system";

#[derive(Clone, Debug, Default)]
pub(crate) struct ApiFaults {
    /// The chance that a request fails before it has any effect, and the same again after.
    pub(crate) failures: f64,
    /// The most that a change takes to reach a watch.
    pub(crate) watch_lag: Duration,
    /// A kind whose changes take an hour more.
    pub(crate) stalled: Option<Kind>,
}

pub(crate) struct Objects {
    pub(crate) all: BTreeMap<(Kind, Key), Object>,
    pub(crate) events: Vec<Event>,
    pub(crate) published: BTreeMap<String, ConfigMap>,
    pub(crate) secrets: BTreeMap<Key, Vec<u8>>,
    pub(crate) pod_networks: Vec<PodNetwork>,
    pub(crate) buffers: Vec<CapacityBuffer>,
    /// By name.
    pub(crate) pod_templates: BTreeMap<String, Value>,
    /// Pods whose eviction a budget forbids.
    pub(crate) budgeted: BTreeSet<String>,
    pub(crate) evicted: Vec<String>,
    /// By workload, the `minAvailable` of its PodDisruptionBudget.
    pub(crate) pod_budgets: BTreeMap<String, usize>,
    /// Every claim that the controller has deleted.
    pub(crate) deletions: Vec<Deletion>,
    /// The instances of the pods that it deleted instead of evicting them.
    pub(crate) forced: Vec<String>,
    /// Each deletion of a Deployment's last available pod, whoever asked for it.
    pub(crate) outages: Vec<Outage>,
    /// The rollouts that are running.
    pub(crate) holds: Vec<String>,
    pub(crate) api_faults: ApiFaults,
    /// Whether the reply to the next change of an object is lost.
    pub(crate) loses_next_reply: bool,
    pub(crate) writes: usize,
    /// The last resource version.
    pub(crate) version: u64,
    watches: Vec<(Kind, UnboundedSender<(Instant, Change)>)>,
    rng: ChaCha8Rng,
    started: Instant,
}

pub(crate) struct Deletion {
    pub(crate) at: Timestamp,
    pub(crate) claim: NodeClaim,
    /// All claims just before.
    pub(crate) claims: Vec<NodeClaim>,
}

pub(crate) struct Store(Mutex<Objects>);

pub(crate) fn metadata(object: &mut Object) -> &mut ObjectMeta {
    match object {
        Object::Pod(object) => &mut object.metadata,
        Object::Node(object) => &mut object.metadata,
        Object::NodeClaim(object) => &mut object.metadata,
        Object::NodePool(object) => &mut object.metadata,
        Object::EC2NodeClass(object) => &mut object.metadata,
        Object::NodeOverlay(object) => &mut object.metadata,
        Object::Commitment(object) => &mut object.metadata,
        Object::DaemonSet(object) => &mut object.metadata,
        Object::Deployment(object) => &mut object.metadata,
        Object::Namespace(object) => &mut object.metadata,
        Object::LimitRange(object) => &mut object.metadata,
        Object::PersistentVolume(object) => &mut object.metadata,
        Object::PersistentVolumeClaim(object) => &mut object.metadata,
        Object::StorageClass(object) => &mut object.metadata,
        Object::CSINode(object) => &mut object.metadata,
        Object::VolumeAttachment(object) => &mut object.metadata,
        Object::PodDisruptionBudget(object) => &mut object.metadata,
        Object::MachinePool(object) => &mut object.metadata,
        Object::DavitMachinePool(object) => &mut object.metadata,
        Object::DavitMachine(object) => &mut object.metadata,
        Object::Machine(object) => &mut object.metadata,
    }
}

fn spec(object: &Object) -> serde_json::Value {
    match object {
        Object::MachinePool(pool) => serde_json::json!(pool.spec),
        Object::DavitMachinePool(pool) => serde_json::json!(pool.spec),
        _ => serde_json::Value::Null,
    }
}

impl Objects {
    pub(crate) fn now(&self) -> Timestamp {
        EPOCH + self.started.elapsed()
    }

    /// Stores an object under a new version, or removes it if its deletion waits for nothing more.
    pub(crate) fn put(&mut self, mut object: Object) -> Object {
        self.version += 1;
        let is_pod = matches!(object, Object::Pod(_));
        let meta = metadata(&mut object);
        meta.resource_version = Some(self.version.to_string());
        meta.uid
            .get_or_insert_with(|| format!("uid-{}", self.version));
        meta.generation.get_or_insert(1);
        meta.creation_timestamp.get_or_insert(Time(self.now()));
        // A pod waits for its kubelet.
        let is_over = meta.deletion_timestamp.is_some()
            && meta.finalizers.as_ref().is_none_or(Vec::is_empty)
            && !is_pod;
        let target = object.target();
        if is_over {
            self.remove(&target);
        } else {
            self.all.insert((target.kind, target.key), object.clone());
            self.tell(target.kind, &Change::Applied(object.clone()));
        }
        object
    }

    /// Removes an object at once, whatever its finalizers.
    pub(crate) fn remove(&mut self, target: &Target) {
        self.version += 1;
        self.all.remove(&(target.kind, target.key.clone()));
        self.tell(target.kind, &Change::Deleted(target.clone()));
    }

    pub(crate) fn delete(&mut self, target: &Target) -> Result<(), ClusterError> {
        let mut object = self.get(target)?;
        if metadata(&mut object).deletion_timestamp.is_none() {
            if let Object::Pod(pod) = &object {
                let outage = outage(self, pod);
                self.outages.extend(outage);
            }
            metadata(&mut object).deletion_timestamp = Some(Time(self.now()));
            self.put(object);
        }
        Ok(())
    }

    pub(crate) fn tell(&mut self, kind: Kind, change: &Change) {
        let stall = Duration::from_hours((self.api_faults.stalled == Some(kind)).into());
        let arrives = Instant::now() + stall + self.api_faults.watch_lag.mul_f64(self.rng.random());
        self.watches.retain(|(watched, watch)| {
            *watched != kind || watch.unbounded_send((arrives, change.clone())).is_ok()
        });
    }

    pub(crate) fn of(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.all
            .range((kind, Key::default())..)
            .take_while(move |((own, _), _)| *own == kind)
            .map(|(_, object)| object)
    }

    /// What a watch gets at its start, or after it has fallen too far behind.
    pub(crate) fn listing(&self, kind: Kind) -> Vec<Change> {
        let objects = self.of(kind).cloned().map(Change::Applied);
        [Change::Listing(kind)]
            .into_iter()
            .chain(objects)
            .chain([Change::Listed(kind)])
            .collect()
    }

    fn healthy_pods(&self, workload: &str) -> usize {
        let pods = super::kubernetes::pods(self);
        pods.filter(|pod| pod.labels()["app"] == workload && is_serving(pod))
            .count()
    }

    /// Whether a pod's PodDisruptionBudget, if it has one, would still be met without it.
    fn can_spare(&self, pod: &Target) -> bool {
        let workload = pod.key.name.rsplit_once('-').unwrap().0;
        let counts = !matches!(self.get(pod), Ok(Object::Pod(pod)) if !is_serving(&pod));
        (self.pod_budgets.get(workload))
            .is_none_or(|least| self.healthy_pods(workload) >= least + usize::from(counts))
    }

    pub(super) fn update_pod_budgets(&mut self) {
        for (name, least) in self.pod_budgets.clone() {
            let healthy = self.healthy_pods(&name);
            let budget: PodDisruptionBudget = serde_json::from_value(json!({
                "metadata": {"name": name, "namespace": "shop"},
                "spec": {"selector": {"matchLabels": {"app": name}}},
                "status": {"observedGeneration": 1, "disruptionsAllowed": healthy.saturating_sub(least), "currentHealthy": healthy, "desiredHealthy": least, "expectedPods": healthy},
            }))
            .unwrap();
            let target = Target::of(Kind::PodDisruptionBudget, &budget.metadata);
            let known = self.all.get(&(target.kind, target.key));
            if !matches!(known, Some(Object::PodDisruptionBudget(known)) if known.status == budget.status)
            {
                self.put(Object::PodDisruptionBudget(Box::new(budget)));
            }
        }
    }

    fn witness_deletion(&mut self, target: &Target) {
        match self.get(target) {
            Ok(Object::Pod(pod)) => {
                let home = pod.spec.and_then(|spec| spec.node_name);
                let node = super::kubernetes::nodes(self).find(|node| node.metadata.name == home);
                let instance = node.map(|node| super::kubernetes::instance_of(node).to_owned());
                self.forced.extend(instance);
            }
            Ok(Object::NodeClaim(claim)) if claim.metadata.deletion_timestamp.is_none() => {
                let claims = self.claims();
                self.deletions.push(Deletion {
                    at: self.now(),
                    claim: *claim,
                    claims,
                });
            }
            _ => {}
        }
    }

    pub(crate) fn claims(&self) -> Vec<NodeClaim> {
        let claims = self.of(Kind::NodeClaim).filter_map(|object| match object {
            Object::NodeClaim(claim) => Some((**claim).clone()),
            _ => None,
        });
        claims.collect()
    }

    fn get(&self, target: &Target) -> Result<Object, ClusterError> {
        let object = self
            .all
            .get(&(target.kind, target.key.clone()))
            .ok_or(ClusterError::NotFound)?;
        if object.target().uid == target.uid {
            Ok(object.clone())
        } else {
            Err(ClusterError::Conflict)
        }
    }

    fn write(&mut self, write: Write<'_>) -> Result<Object, ClusterError> {
        let of = |kind, meta: &ObjectMeta| (Target::of(kind, meta), meta.resource_version.clone());
        let (target, version) = match write {
            Write::Claim(old, _) | Write::ClaimStatus(old, _) => of(Kind::NodeClaim, &old.metadata),
            Write::PoolStatus(old, _) => of(Kind::NodePool, &old.metadata),
            Write::Class(old, _) | Write::ClassStatus(old, _) => {
                of(Kind::EC2NodeClass, &old.metadata)
            }
            Write::Body(old, _) | Write::Status(old, _) => {
                of(old.target().kind, metadata(&mut old.clone()))
            }
            Write::Node(target, version, _) => (target.clone(), Some(version.to_owned())),
        };
        let mut object = self.get(&target)?;
        if metadata(&mut object).resource_version != version {
            return Err(ClusterError::Conflict);
        }
        match (write, &mut object) {
            (Write::Claim(_, new), Object::NodeClaim(claim)) => {
                claim.metadata = new.metadata.clone()
            }
            (Write::ClaimStatus(_, new), Object::NodeClaim(claim)) => {
                claim.status.clone_from(&new.status)
            }
            (Write::PoolStatus(_, new), Object::NodePool(pool)) => {
                pool.status.clone_from(&new.status)
            }
            (Write::Class(_, new), Object::EC2NodeClass(class)) => {
                class.metadata = new.metadata.clone()
            }
            (Write::ClassStatus(_, new), Object::EC2NodeClass(class)) => {
                class.status.clone_from(&new.status)
            }
            (Write::Body(_, new) | Write::Status(_, new), stored) => {
                let is_new_spec = spec(new) != spec(stored);
                *stored = new.clone();
                *metadata(stored).generation.get_or_insert(0) += i64::from(is_new_spec);
            }
            (Write::Node(_, _, edit), Object::Node(node)) => {
                node.metadata
                    .labels
                    .get_or_insert_default()
                    .extend(edit.labels.clone());
                node.labels_mut()
                    .retain(|key, _| !edit.removed_labels.contains(key));
                node.metadata
                    .annotations
                    .get_or_insert_default()
                    .extend(edit.annotations.clone());
                node.metadata.finalizers = Some(edit.finalizers.clone());
                node.metadata.owner_references = Some(edit.owners.clone());
                node.spec.get_or_insert_default().taints = Some(edit.taints.clone());
            }
            _ => unreachable!("the target has the write's kind"),
        }
        let stored = self.put(object);
        if std::mem::take(&mut self.loses_next_reply) {
            return Err(ClusterError::Failed("no reply".into()));
        }
        Ok(stored)
    }
}

impl Store {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Mutex::new(Objects {
            all: BTreeMap::new(),
            events: Vec::new(),
            published: BTreeMap::new(),
            secrets: BTreeMap::new(),
            pod_networks: Vec::new(),
            buffers: Vec::new(),
            pod_templates: BTreeMap::new(),
            budgeted: BTreeSet::new(),
            evicted: Vec::new(),
            pod_budgets: BTreeMap::new(),
            deletions: Vec::new(),
            forced: Vec::new(),
            outages: Vec::new(),
            holds: Vec::new(),
            api_faults: ApiFaults::default(),
            loses_next_reply: false,
            writes: 0,
            version: 0,
            watches: Vec::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            started: Instant::now(),
        }))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Objects> {
        self.0.lock().unwrap()
    }

    /// A request and its reply each take time, so that a crash can fall before or after its effect.
    async fn request<T>(
        &self,
        effect: impl FnOnce(&mut Objects) -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        let leg = || async {
            let (delay, fails) = {
                let objects = &mut *self.lock();
                (
                    objects.rng.random_range(1..20),
                    objects.rng.random_bool(objects.api_faults.failures),
                )
            };
            sleep(Duration::from_millis(delay)).await;
            if fails {
                Err(ClusterError::Failed("a simulated fault".into()))
            } else {
                Ok(())
            }
        };
        leg().await?;
        let result = effect(&mut self.lock());
        leg().await?;
        result
    }

    async fn change<T>(
        &self,
        effect: impl FnOnce(&mut Objects) -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        self.lock().writes += 1;
        self.request(effect).await
    }
}

#[async_trait]
impl Cluster for Store {
    fn now(&self) -> Timestamp {
        self.lock().now()
    }

    fn watch(&self) -> BoxStream<'static, Change> {
        let mut objects = self.lock();
        let watches = Kind::ALL.iter().map(|&kind| {
            let (sender, receiver) = unbounded();
            objects.watches.push((kind, sender));
            let lagging = receiver.then(|(arrives, change)| async move {
                if arrives > Instant::now() {
                    sleep_until(arrives).await;
                }
                change
            });
            stream::iter(objects.listing(kind)).chain(lagging).boxed()
        });
        stream::select_all(watches).boxed()
    }

    async fn uid(&self) -> Result<String, ClusterError> {
        self.request(|_| Ok(CLUSTER_UID.into())).await
    }

    async fn create_claim(&self, claim: &NodeClaim) -> Result<Object, ClusterError> {
        let claim = Object::NodeClaim(Box::new(claim.clone()));
        self.change(|objects| match objects.get(&claim.target()) {
            Err(ClusterError::NotFound) => Ok(objects.put(claim)),
            _ => Err(ClusterError::Conflict),
        })
        .await
    }

    async fn create_machine(&self, machine: &DavitMachine) -> Result<(), ClusterError> {
        let machine = Object::DavitMachine(Box::new(machine.clone()));
        self.change(|objects| match objects.get(&machine.target()) {
            Err(ClusterError::NotFound) => Ok(objects.put(machine)),
            _ => Err(ClusterError::Conflict),
        })
        .await
        .map(drop)
    }

    async fn bootstrap_data(&self, secret: &Key) -> Result<Vec<u8>, ClusterError> {
        self.request(|objects| {
            objects
                .secrets
                .get(secret)
                .cloned()
                .ok_or(ClusterError::NotFound)
        })
        .await
    }

    async fn write(&self, write: Write<'_>) -> Result<Object, ClusterError> {
        self.change(|objects| objects.write(write)).await
    }

    async fn delete(&self, target: &Target) -> Result<(), ClusterError> {
        self.change(|objects| {
            objects.witness_deletion(target);
            objects.delete(target)
        })
        .await
    }

    async fn evict(&self, pod: &Target) -> Result<(), ClusterError> {
        self.change(|objects| {
            if objects.budgeted.contains(&pod.key.name) || !objects.can_spare(pod) {
                return Err(ClusterError::Later(
                    "it would violate the pod's disruption budget".into(),
                ));
            }
            objects.evicted.push(pod.key.name.clone());
            objects.delete(pod)
        })
        .await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ClusterError> {
        let is_bound = |pod: &&Pod| {
            pod.spec.as_ref().unwrap().node_name.as_deref() == Some(node) && !is_finished(pod)
        };
        self.request(|objects| {
            Ok(super::kubernetes::pods(objects)
                .filter(is_bound)
                .cloned()
                .collect())
        })
        .await
    }

    async fn pods_labelled(
        &self,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<Pod>, ClusterError> {
        let is_selected = |pod: &&Pod| {
            pod.namespace().as_deref() == Some(namespace)
                && (labels.iter()).all(|(key, value)| pod.labels().get(key) == Some(value))
        };
        self.request(|objects| {
            Ok(super::kubernetes::pods(objects)
                .filter(is_selected)
                .cloned()
                .collect())
        })
        .await
    }

    async fn capacity_buffers(&self) -> Result<Option<Vec<CapacityBuffer>>, ClusterError> {
        Ok(Some(self.lock().buffers.clone()))
    }

    async fn buffer_source(&self, source: &BufferSource) -> Result<Value, ClusterError> {
        let key = (Kind::Deployment, Key::new(&source.namespace, &source.name));
        self.request(|objects| match (source.kind, objects.all.get(&key)) {
            ("Deployment", Some(Object::Deployment(found))) => Ok(json!(found)),
            _ => (objects.pod_templates.get(&source.name).cloned()).ok_or(ClusterError::NotFound),
        })
        .await
    }

    async fn write_buffer_status(
        &self,
        old: &CapacityBuffer,
        new: &CapacityBuffer,
    ) -> Result<(), ClusterError> {
        self.change(|objects| {
            let stored = objects.buffers.iter_mut().find(|stored| *stored == old);
            stored.ok_or(ClusterError::Conflict)?.clone_from(new);
            Ok(())
        })
        .await
    }

    async fn pod_networks(&self) -> Result<Vec<PodNetwork>, ClusterError> {
        self.request(|objects| Ok(objects.pod_networks.clone()))
            .await
    }

    async fn published(&self, name: &str) -> Result<ConfigMap, ClusterError> {
        self.request(|objects| {
            objects
                .published
                .get(name)
                .cloned()
                .ok_or(ClusterError::NotFound)
        })
        .await
    }

    async fn publish(&self, map: &ConfigMap) -> Result<(), ClusterError> {
        self.request(|objects| {
            Ok(objects
                .published
                .insert(map.metadata.name.clone().unwrap(), map.clone()))
        })
        .await
        .map(drop)
    }

    async fn record(&self, event: &Event) -> Result<(), ClusterError> {
        self.change(|objects| {
            objects.events.push(event.clone());
            Ok(())
        })
        .await
    }

    async fn holds(&self) -> Result<Vec<String>, ClusterError> {
        self.request(|objects| Ok(objects.holds.clone())).await
    }

    /// Holds are Leases, which only the tests on a real API server have.
    async fn release_expired_holds(&self) -> Result<(), ClusterError> {
        Ok(())
    }
}
