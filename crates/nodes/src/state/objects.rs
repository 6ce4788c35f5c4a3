//! What each kind of object changes in the state as it comes and goes, and whom that concerns.

use davit_api::NodeClassRef;
use davit_api::convert::{ContainerDefaults, PodBudget};
use davit_api::presence::{is_running_cluster_api, is_running_karpenter};
use jiff::Timestamp;
use kube::ResourceExt;

use super::activity::deployment_workload;
use super::{
    ClaimRecord, DeploymentRecord, Dirty, NodeRecord, State, SurgeSetting, is_later, keep_later,
    pool_of, unlink,
};
use crate::cluster::{Key, Kind, Object};

impl State {
    pub(super) fn insert(
        &mut self,
        key: &Key,
        object: Object,
        now: Timestamp,
        dirty: &mut Dirty,
    ) -> Result<(), davit_api::Error> {
        let name = &key.name;
        match object {
            Object::Pod(pod) => {
                self.observe_start(&pod);
                let pod = self.pods.apply(key, &pod);
                if pod.began_waiting {
                    self.last_new_pod = Some(now);
                }
                dirty.provision = pod.changed;
                if self.listed.contains(&Kind::Pod) {
                    self.activity.observe_pod(key, &pod, now);
                }
                self.wake_drain(pod.node.as_deref(), dirty);
            }
            Object::Node(node) => self.insert_node(NodeRecord::of(*node)?, dirty),
            Object::NodeClaim(claim) if self.is_karpenters(&claim.spec.node_class_ref) => {
                dirty.report = keep_later(&mut self.karpenter_claims, name, *claim);
            }
            Object::NodeClaim(claim) => {
                if self.claims.insert(ClaimRecord::of(*claim)?) {
                    dirty.claims.push(name.clone());
                    (dirty.provision, dirty.report) = (true, true);
                }
            }
            Object::Deployment(deployment) => {
                self.names
                    .entry(Kind::Deployment)
                    .or_default()
                    .insert(key.clone());
                self.activity.observe_deployment(key, Some(&deployment));
                self.deployments
                    .insert(deployment_workload(key), DeploymentRecord::of(&deployment));
                let runs = is_running_cluster_api(&deployment);
                self.observe_cluster_api(key, runs, dirty);
                dirty.presence = if is_running_karpenter(&deployment) {
                    self.karpenter_deployments.insert(key.clone())
                } else {
                    self.karpenter_deployments.remove(key)
                };
            }
            other => {
                self.names
                    .entry(other.target().kind)
                    .or_default()
                    .insert(key.clone());
                if other.target().kind.is_of_machine_pools() {
                    self.machine_pools.insert(key, other);
                    dirty.pools = true;
                } else {
                    dirty.provision = true;
                    self.insert_setting(key, other, dirty)?;
                }
            }
        }
        Ok(())
    }

    fn is_karpenters(&self, class: &NodeClassRef) -> bool {
        self.is_beside_karpenter && !class.is_davit_only()
    }

    fn insert_setting(
        &mut self,
        key: &Key,
        object: Object,
        dirty: &mut Dirty,
    ) -> Result<(), davit_api::Error> {
        let name = key.name.clone();
        match object {
            Object::NodePool(pool)
                if self.is_karpenters(&pool.spec.template.spec.node_class_ref) =>
            {
                self.pools.remove(&name);
            }
            Object::NodePool(pool) => {
                dirty.discovery = self.is_beside_karpenter;
                dirty.report = keep_later(&mut self.pools, &name, *pool);
                dirty.provision = dirty.report;
                self.machine_pools.wake(key.clone());
            }
            Object::EC2NodeClass(class) => {
                dirty.discovery = keep_later(&mut self.classes, &name, *class);
                dirty.report = dirty.discovery;
            }
            Object::NodeOverlay(overlay) => {
                dirty.report = keep_later(&mut self.overlays, &name, *overlay);
                self.apply_overlays();
            }
            Object::Commitment(commitment) => {
                dirty.report = keep_later(&mut self.commitments, &name, *commitment);
            }
            Object::DaemonSet(set) => {
                let template = set.spec.template;
                dirty.discovery = self.daemon_sets.get(key) != Some(&template);
                self.daemon_sets.insert(key.clone(), template);
            }
            Object::Namespace(namespace) => {
                match SurgeSetting::of(&namespace.metadata) {
                    Some(setting) => self.surge_namespaces.insert(name.clone(), setting),
                    None => self.surge_namespaces.remove(&name),
                };
                self.namespaces
                    .insert(name, namespace.metadata.labels.unwrap_or_default());
            }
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
            Object::CSINode(node) => self.storage.add_csi_node(&node),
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

    fn insert_node(&mut self, record: NodeRecord, dirty: &mut Dirty) {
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
            self.wake_owner(&record, dirty);
        }
        if let Some(replaced) = self.nodes.insert(record).filter(|_| !same) {
            self.wake_owner(&replaced, dirty);
        }
    }

    pub(super) fn remove(&mut self, kind: Kind, key: &Key, now: Timestamp, dirty: &mut Dirty) {
        let name = &key.name;
        unlink(&mut self.names, &kind, key);
        self.unreadable.remove(&(kind, key.clone()));
        dirty.provision = true;
        match kind {
            Kind::Pod => {
                let pod = self.pods.remove(key);
                self.activity.observe_pod(key, &pod, now);
                self.wake_drain(pod.node.as_deref(), dirty);
            }
            Kind::Node => {
                self.activity.by_node.remove(name);
                if let Some(node) = self.nodes.remove(name) {
                    self.wake_owner(&node, dirty);
                }
            }
            Kind::NodeClaim => {
                self.karpenter_claims.remove(name);
                let removed = self.claims.remove(name);
                if let Some(pool) = removed.and_then(|record| pool_of(&record.claim)) {
                    self.machine_pools.wake(pool);
                }
                dirty.report = true;
                dirty.discovery |= self
                    .classes
                    .values()
                    .any(|class| class.metadata.deletion_timestamp.is_some());
            }
            Kind::NodePool => {
                self.pools.remove(name);
                self.joins.remove(name);
                dirty.report = true;
            }
            Kind::EC2NodeClass => {
                self.classes.remove(name);
                self.resolved.remove(name);
                self.learned.remove(name);
                self.dry_run_refusals.remove(name);
                dirty.report = true;
            }
            Kind::NodeOverlay => {
                self.overlays.remove(name);
                self.apply_overlays();
                dirty.report = true;
            }
            Kind::Commitment => dirty.report |= self.commitments.remove(name).is_some(),
            Kind::DaemonSet => dirty.discovery |= self.daemon_sets.remove(key).is_some(),
            Kind::Deployment => {
                self.activity.observe_deployment(key, None);
                self.deployments.remove(&deployment_workload(key));
                self.observe_cluster_api(key, false, dirty);
                dirty.presence |= self.karpenter_deployments.remove(key);
            }
            Kind::MachinePool | Kind::DavitMachinePool | Kind::DavitMachine | Kind::Machine => {
                self.machine_pools.remove(kind, key);
                dirty.pools = true;
            }
            Kind::PodDisruptionBudget => {
                if let Some(budgets) = self.pod_budgets.get_mut(&key.namespace) {
                    budgets.remove(name);
                }
            }
            Kind::Namespace => {
                self.namespaces.remove(name);
                self.surge_namespaces.remove(name);
            }
            Kind::LimitRange => drop(self.container_defaults.remove(key)),
            Kind::PersistentVolume => self.storage.remove_volume(name),
            Kind::PersistentVolumeClaim => self.storage.remove_claim(&key.namespace, name),
            Kind::CSINode => self.storage.remove_csi_node(name),
            Kind::StorageClass => self.storage.remove_class(name),
            Kind::VolumeAttachment => {
                let node = self.attachments.remove(name);
                self.wake_drain(node.as_deref(), dirty);
            }
        }
    }

    fn wake_owner(&self, node: &NodeRecord, dirty: &mut Dirty) {
        dirty
            .claims
            .extend(self.owner_of(node).map(|record| record.claim.name_any()));
        (dirty.provision, dirty.report) = (true, true);
    }

    fn wake_drain(&self, node: Option<&str>, dirty: &mut Dirty) {
        let owner = node.and_then(|name| self.owner_of(self.nodes.get(name)?));
        dirty.claims.extend(
            owner
                .filter(|record| record.is_deleting())
                .map(|record| record.claim.name_any()),
        );
    }
}
