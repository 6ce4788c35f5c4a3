use std::collections::BTreeMap;

use davit_capacity::{EBS_DRIVER, NodeTerm, Requirement, Selector, keys};
use k8s_openapi::api::core::v1::{
    PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec,
};
use k8s_openapi::api::storage::v1::{CSINode, StorageClass};
use kube::ResourceExt;

use super::binding::{Access, Binding, Bindings, VolumeProblem};
use super::selector::node_terms;
use crate::Error;

/// The provisioner of EKS's own `gp2` class. Kubernetes hands its volumes to the CSI driver.
const IN_TREE_EBS: &str = "kubernetes.io/aws-ebs";
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// A volume of a pod that can tie it to some nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumeSource {
    /// The PersistentVolumeClaim of this name, in the pod's namespace.
    Claim(String),
    /// A claim yet to be made, of this StorageClass or else the default one.
    Class(Option<String>),
}

impl VolumeSource {
    /// The pod's claims and ephemeral volumes.
    pub fn of(spec: &PodSpec) -> Vec<Self> {
        let volumes = spec.volumes.iter().flatten();
        volumes
            .filter_map(
                |volume| match (&volume.persistent_volume_claim, &volume.ephemeral) {
                    (Some(claim), _) => Some(Self::Claim(claim.claim_name.clone())),
                    (_, Some(ephemeral)) => {
                        let template = ephemeral.volume_claim_template.as_ref()?;
                        Some(Self::Class(template.spec.storage_class_name.clone()))
                    }
                    _ => None,
                },
            )
            .collect()
    }
}

#[derive(Clone, Debug, Default)]
struct Claim {
    volume: Option<String>,
    class: Option<String>,
}

#[derive(Clone, Debug)]
struct Class {
    topologies: Vec<NodeTerm>,
    /// The CSI driver of its volumes.
    driver: String,
    /// For a default class, when it was made: the newest one counts.
    default_since: Option<i64>,
}

/// Where volumes are, or may be made. Adding an object replaces the one of the same name.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    claims: BTreeMap<(String, String), Claim>,
    volumes: BTreeMap<String, Vec<NodeTerm>>,
    classes: BTreeMap<String, Class>,
    /// The CSI driver of each PersistentVolume that has one.
    drivers: BTreeMap<String, String>,
    /// The attachment limits of each node, by CSI driver.
    limits: BTreeMap<String, BTreeMap<String, u32>>,
    bindings: Bindings,
}

impl Storage {
    /// Adds a PersistentVolumeClaim, or the one that a StatefulSet will make under this name.
    pub fn add_claim(&mut self, namespace: &str, name: &str, claim: &PersistentVolumeClaim) {
        self.bindings.add_claim(namespace, name, claim);
        let facts = |spec: &PersistentVolumeClaimSpec| Claim {
            volume: spec.volume_name.clone(),
            class: spec.storage_class_name.clone(),
        };
        let key = (namespace.to_owned(), name.to_owned());
        self.claims
            .insert(key, claim.spec.as_ref().map(facts).unwrap_or_default());
    }

    /// Whether a claim of this name was added.
    pub fn has_claim(&self, namespace: &str, name: &str) -> bool {
        self.claims
            .contains_key(&(namespace.to_owned(), name.to_owned()))
    }

    /// Where one of a pod's volumes comes from, or why it cannot be bound.
    pub fn binding(
        &self,
        namespace: &str,
        source: &VolumeSource,
    ) -> Result<Binding<'_>, VolumeProblem> {
        match source {
            VolumeSource::Claim(name) => self.bindings.of_claim(namespace, name),
            VolumeSource::Class(class) => self.bindings.of_class(class.as_deref()),
        }
    }

    /// Why a pod with these volumes can run on no node, if so.
    pub fn problem(&self, namespace: &str, sources: &[VolumeSource]) -> Option<VolumeProblem> {
        sources
            .iter()
            .find_map(|source| self.binding(namespace, source).err())
    }

    /// Why kube-scheduler places no pod with this claim for now, as the end of a sentence about it.
    pub fn unusable_claim(&self, namespace: &str, claim: &str) -> Option<&'static str> {
        self.bindings.unusable_claim(namespace, claim)
    }

    /// How many pods may use a claim at once.
    pub fn access(&self, namespace: &str, claim: &str) -> Access {
        self.bindings.access(namespace, claim)
    }

    /// The nodes that can reach a PersistentVolume. Empty means all.
    pub fn nodes_of_volume(&self, name: &str) -> &[NodeTerm] {
        self.volumes.get(name).map_or(&[], Vec::as_slice)
    }

    /// Adds a PersistentVolume.
    pub fn add_volume(&mut self, volume: &PersistentVolume) -> Result<(), Error> {
        self.bindings.add_volume(volume);
        let affinity = volume
            .spec
            .as_ref()
            .and_then(|spec| spec.node_affinity.as_ref());
        let terms = match affinity.and_then(|affinity| affinity.required.as_ref()) {
            Some(required) => node_terms(required).map_err(|error| {
                error
                    .under("spec.nodeAffinity.required")
                    .of_resource(volume)
            })?,
            // Old in-tree volumes name their zones in a label.
            None => volume
                .labels()
                .iter()
                .find(|(key, _)| keys::canonical(key) == keys::ZONE)
                .map(|(_, zones)| {
                    Selector(vec![Requirement::one_of(keys::ZONE, zones.split("__"))])
                })
                .into_iter()
                .collect(),
        };
        self.volumes.insert(volume.name_any(), terms);
        let driver = volume.spec.as_ref().and_then(|spec| match &spec.csi {
            Some(csi) => Some(csi.driver.clone()),
            None => spec
                .aws_elastic_block_store
                .as_ref()
                .map(|_| EBS_DRIVER.to_owned()),
        });
        self.drivers.remove(&volume.name_any());
        self.drivers
            .extend(driver.map(|driver| (volume.name_any(), driver)));
        Ok(())
    }

    /// Adds a StorageClass.
    pub fn add_class(&mut self, class: &StorageClass) {
        self.bindings.add_class(class);
        let terms = class.allowed_topologies.iter().flatten();
        let topologies = terms.map(|term| {
            let expressions = term.match_label_expressions.iter().flatten();
            Selector(
                expressions
                    .map(|e| Requirement::one_of(&e.key, &e.values))
                    .collect(),
            )
        });
        let is_default = class
            .annotations()
            .get(DEFAULT_CLASS)
            .is_some_and(|value| value == "true");
        let created = class.metadata.creation_timestamp.as_ref();
        let facts = Class {
            topologies: topologies.collect(),
            driver: match class.provisioner.as_str() {
                IN_TREE_EBS => EBS_DRIVER,
                other => other,
            }
            .to_owned(),
            default_since: is_default.then(|| created.map_or(i64::MAX, |time| time.0.as_second())),
        };
        self.classes.insert(class.name_any(), facts);
    }

    /// Adds a CSINode, which says how many volumes of each driver its node can attach.
    pub fn add_csi_node(&mut self, node: &CSINode) {
        let limits = node.spec.drivers.iter().filter_map(|driver| {
            let count = driver.allocatable.as_ref()?.count?;
            Some((driver.name.clone(), u32::try_from(count).ok()?))
        });
        self.limits.insert(node.name_any(), limits.collect());
    }

    /// Forgets a CSINode.
    pub fn remove_csi_node(&mut self, name: &str) {
        self.limits.remove(name);
    }

    /// The planner's `volume_limits` for the Node of this name.
    pub fn volume_limits(&self, node: &str) -> BTreeMap<String, u32> {
        self.limits.get(node).cloned().unwrap_or_default()
    }

    /// Forgets a PersistentVolumeClaim.
    pub fn remove_claim(&mut self, namespace: &str, name: &str) {
        self.bindings.remove_claim(namespace, name);
        self.claims.remove(&(namespace.to_owned(), name.to_owned()));
    }

    /// Forgets a PersistentVolume.
    pub fn remove_volume(&mut self, name: &str) {
        self.bindings.remove_volume(name);
        self.volumes.remove(name);
        self.drivers.remove(name);
    }

    /// Forgets a StorageClass.
    pub fn remove_class(&mut self, name: &str) {
        self.bindings.remove_class(name);
        self.classes.remove(name);
    }

    /// The planner's `volume_affinity` for a pod with these volumes. What is not known here
    /// constrains nothing.
    pub fn affinity(&self, namespace: &str, sources: &[VolumeSource]) -> Vec<Vec<NodeTerm>> {
        let terms = sources.iter().filter_map(|source| match source {
            VolumeSource::Class(class) => self.topologies(class.as_deref()),
            VolumeSource::Claim(name) => {
                let claim = self.claims.get(&(namespace.to_owned(), name.clone()))?;
                match claim
                    .volume
                    .as_ref()
                    .and_then(|volume| self.volumes.get(volume))
                {
                    Some(terms) => Some(terms),
                    None => self.topologies(claim.class.as_deref()),
                }
            }
        });
        terms.filter(|terms| !terms.is_empty()).cloned().collect()
    }

    /// The planner's `volumes` for a pod with these volumes: how many it attaches, by CSI driver.
    /// A claim that is not known here attaches nothing.
    pub fn attachments(&self, namespace: &str, sources: &[VolumeSource]) -> BTreeMap<String, u32> {
        let mut counts = BTreeMap::new();
        for (at, source) in sources.iter().enumerate() {
            // A pod may name one claim twice, but each ephemeral volume is a claim of its own.
            let is_repeated =
                matches!(source, VolumeSource::Claim(_)) && sources[..at].contains(source);
            if let Some(driver) = self.driver(namespace, source).filter(|_| !is_repeated) {
                *counts.entry(driver.clone()).or_default() += 1;
            }
        }
        counts
    }

    fn driver(&self, namespace: &str, source: &VolumeSource) -> Option<&String> {
        let class = match source {
            VolumeSource::Class(class) => class,
            VolumeSource::Claim(name) => {
                let claim = self.claims.get(&(namespace.to_owned(), name.clone()))?;
                match &claim.volume {
                    Some(volume) if self.volumes.contains_key(volume) => {
                        return self.drivers.get(volume);
                    }
                    _ => &claim.class,
                }
            }
        };
        Some(&self.class(class.as_deref())?.driver)
    }

    fn topologies(&self, class: Option<&str>) -> Option<&Vec<NodeTerm>> {
        Some(&self.class(class)?.topologies)
    }

    /// The class of this name, or else the default one.
    fn class(&self, name: Option<&str>) -> Option<&Class> {
        match name {
            Some(name) => self.classes.get(name),
            None => {
                let defaults = self
                    .classes
                    .values()
                    .filter(|class| class.default_since.is_some());
                defaults.max_by_key(|class| class.default_since)
            }
        }
    }
}
