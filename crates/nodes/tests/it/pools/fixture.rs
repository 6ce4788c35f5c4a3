//! The MachinePool `infra/system`, and what tests ask of it.

use davit_api::{Conditions, DavitMachinePool, MachinePool, MachinePoolStatus};
use davit_cloud::sim;
use davit_nodes::MachinePoolMode;
use davit_nodes::cluster::{Key, Kind, Object};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::world::store::metadata;
use crate::world::{World, account, one_of, with};

pub(crate) const ROOMY: [(&str, u32); 3] = [("a", 4000), ("b", 4000), ("c", 4000)];

pub(crate) fn machine_pool(replicas: usize) -> Value {
    let named = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DavitMachinePool", "name": "system"});
    let machine = json!({"clusterName": "home", "bootstrap": {}, "infrastructureRef": named});
    json!({
        "kind": "MachinePool",
        "metadata": {"name": "system", "namespace": "infra"},
        "spec": {"clusterName": "home", "replicas": replicas, "template": {"spec": machine}},
    })
}

pub(crate) fn infrastructure() -> Value {
    json!({
        "kind": "DavitMachinePool",
        "metadata": {"name": "system", "namespace": "infra"},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [one_of("node.kubernetes.io/instance-type", &["m5.large"])],
        },
    })
}

/// The same with a label that makes every machine outdated, and with these limits.
pub(crate) fn changed(revision: usize, surge: usize, unavailable: usize) -> Value {
    let labels = json!({"revision": revision.to_string()});
    let strategy = json!({"maxSurge": surge, "maxUnavailable": unavailable});
    with(
        with(infrastructure(), "/spec/labels", labels),
        "/spec/strategy",
        strategy,
    )
}

pub(crate) fn key(name: &str) -> Key {
    Key::new("infra", name)
}

pub(crate) fn standalone(free: &[(&str, u32)]) -> World {
    in_mode(
        account(&["c5.large", "m5.large"], free),
        MachinePoolMode::Standalone,
    )
}

/// Started, and without the NodePool, so that only the pool launches anything.
pub(crate) fn in_mode(account: sim::Config, mode: MachinePoolMode) -> World {
    let mut world = World::new(account);
    world.delete(Kind::NodePool, "general");
    world.options.machine_pools = Some(mode);
    world.restart();
    world
}

/// A condition's status, reason and message.
pub(crate) fn shown(conditions: &Conditions, kind: &str) -> String {
    let found = conditions.get(kind);
    let text = found.map(|c| format!("{:?} {}: {}", c.status, c.reason, c.message));
    text.unwrap_or_default()
}

impl World {
    pub(crate) async fn with_pool(mut self, replicas: usize) -> Self {
        self.apply(infrastructure());
        self.apply(machine_pool(replicas));
        self.until_agreed(replicas).await;
        self
    }

    pub(crate) fn find(&self, kind: Kind, name: &str) -> Option<Object> {
        self.store.lock().all.get(&(kind, key(name))).cloned()
    }

    pub(crate) fn edit_metadata(&self, mut object: Object, change: impl FnOnce(&mut ObjectMeta)) {
        change(metadata(&mut object));
        self.store.lock().put(object);
    }

    pub(crate) fn remove(&self, kind: Kind, name: &str) {
        let target = self.find(kind, name).unwrap().target();
        self.store.lock().delete(&target).unwrap();
    }

    pub(crate) fn pool(&self) -> MachinePool {
        match self.find(Kind::MachinePool, "system") {
            Some(Object::MachinePool(pool)) => *pool,
            _ => panic!("{}: the pool is gone", self.label),
        }
    }

    pub(crate) fn status(&self) -> MachinePoolStatus {
        self.pool().status.unwrap_or_default()
    }

    pub(crate) fn infrastructure(&self) -> DavitMachinePool {
        match self.find(Kind::DavitMachinePool, "system") {
            Some(Object::DavitMachinePool(found)) => *found,
            _ => panic!("{}: the infrastructure is gone", self.label),
        }
    }

    /// One of the DavitMachinePool's conditions.
    pub(crate) fn says(&self, kind: &str) -> String {
        shown(
            &self.infrastructure().status.unwrap_or_default().conditions,
            kind,
        )
    }

    pub(crate) async fn until_it_says(&mut self, kind: &str, words: &str) {
        self.until(&format!("{kind} says {words}"), |world| {
            world.says(kind).contains(words)
        })
        .await;
    }

    pub(crate) fn provider_ids(&self) -> Vec<String> {
        let machines = self.cloud.machines().into_iter();
        let mut ids: Vec<_> = machines.map(|one| one.instance.provider_id()).collect();
        ids.sort();
        ids
    }

    /// The name and UID of each Node that the pool refers to, sorted.
    pub(crate) fn references(&self) -> Vec<(String, String)> {
        let refs = self.status().node_refs.into_iter();
        let mut refs: Vec<_> = refs.map(|r| (r.name.unwrap(), r.uid.unwrap())).collect();
        refs.sort();
        refs
    }

    /// The last letters of the instances' zones.
    pub(crate) fn zones(&self) -> String {
        let ids = self.provider_ids().into_iter();
        ids.map(|id| id["aws:///us-east-1".len()..][..1].to_owned())
            .collect()
    }

    /// Whether the instances, the Nodes, the claims and all that the pool says are of one mind.
    pub(crate) fn is_agreed(&self, replicas: usize) -> bool {
        let (pool, status, ids) = (self.pool(), self.status(), self.provider_ids());
        let own = self.infrastructure();
        let nodes = self.nodes().into_iter();
        let nodes = nodes.map(|node| (node.name_any(), node.uid().unwrap()));
        let counts = [
            status.replicas,
            status.ready_replicas,
            status.available_replicas,
            status.up_to_date_replicas,
        ];
        counts == [replicas.try_into().ok(); 4]
            && [ids.len(), self.claims().len(), status.node_refs.len()] == [replicas; 3]
            && status.phase.as_deref() == Some("Running")
            && status.observed_generation == pool.metadata.generation
            && own.status.and_then(|own| own.observed_generation) == own.metadata.generation
            && pool.spec.provider_id_list == ids
            && own.spec.provider_id_list == ids
            && nodes.eq(self.references())
    }

    pub(crate) async fn until_agreed(&mut self, replicas: usize) {
        self.run(2).await;
        self.until(&format!("the pool has {replicas} machines"), |world| {
            world.is_agreed(replicas)
        })
        .await;
    }

    /// The claims that are Ready and not being deleted.
    pub(crate) fn available(&self) -> usize {
        let claims = self.claims().into_iter();
        claims
            .filter(|claim| claim.is("Ready") && claim.metadata.deletion_timestamp.is_none())
            .count()
    }

    /// Runs until every machine has been replaced. Returns the most claims, and the fewest available.
    pub(crate) async fn watch_roll(&mut self, replicas: usize) -> (usize, usize) {
        let (old, mut most, mut fewest) = (self.provider_ids(), 0, usize::MAX);
        for _ in 0..3600 {
            self.tick().await;
            (most, fewest) = (most.max(self.claims().len()), fewest.min(self.available()));
            let is_new = self.provider_ids().iter().all(|id| !old.contains(id));
            if is_new && [self.claims().len(), self.available()] == [replicas; 2] {
                return (most, fewest);
            }
        }
        panic!("{}: the roll does not end\n{}", self.label, self.describe());
    }
}
