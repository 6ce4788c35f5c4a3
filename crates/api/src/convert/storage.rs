use std::collections::BTreeMap;

use davit_capacity::{NodeTerm, Requirement, Selector, keys};
use k8s_openapi::api::core::v1::{
    PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec,
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;

use super::selector::node_terms;
use crate::Error;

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
    /// For a default class, when it was made: the newest one counts.
    default_since: Option<i64>,
}

/// Where volumes are, or may be made. Adding an object replaces the one of the same name.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    claims: BTreeMap<(String, String), Claim>,
    volumes: BTreeMap<String, Vec<NodeTerm>>,
    classes: BTreeMap<String, Class>,
}

impl Storage {
    /// Adds a PersistentVolumeClaim, or the one that a StatefulSet will make under this name.
    pub fn add_claim(&mut self, namespace: &str, name: &str, claim: &PersistentVolumeClaim) {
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

    /// Adds a PersistentVolume.
    pub fn add_volume(&mut self, volume: &PersistentVolume) -> Result<(), Error> {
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
        Ok(())
    }

    /// Adds a StorageClass.
    pub fn add_class(&mut self, class: &StorageClass) {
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
            default_since: is_default.then(|| created.map_or(i64::MAX, |time| time.0.as_second())),
        };
        self.classes.insert(class.name_any(), facts);
    }

    /// Forgets a PersistentVolumeClaim.
    pub fn remove_claim(&mut self, namespace: &str, name: &str) {
        self.claims.remove(&(namespace.to_owned(), name.to_owned()));
    }

    /// Forgets a PersistentVolume.
    pub fn remove_volume(&mut self, name: &str) {
        self.volumes.remove(name);
    }

    /// Forgets a StorageClass.
    pub fn remove_class(&mut self, name: &str) {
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

    fn topologies(&self, class: Option<&str>) -> Option<&Vec<NodeTerm>> {
        let class = match class {
            Some(name) => self.classes.get(name),
            None => {
                let defaults = self
                    .classes
                    .values()
                    .filter(|class| class.default_since.is_some());
                defaults.max_by_key(|class| class.default_since)
            }
        };
        class.map(|class| &class.topologies)
    }
}
