//! Whether a pod's volumes can be bound at all. A pod waits for them, whatever nodes there are.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::ResourceExt;

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
const LEGACY_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// Why a volume cannot be bound.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VolumeProblem {
    /// The pod names a claim that does not exist.
    #[error("there is no PersistentVolumeClaim {0}")]
    MissingClaim(String),
    /// A claim names a class that does not exist, and no free volume has it.
    #[error("there is no StorageClass {0}")]
    MissingClass(String),
    /// A claim names no class, and none is the default.
    #[error("a claim names no StorageClass, and none is the default")]
    NoDefaultClass,
    /// Nothing provisions volumes of this class, and none is free.
    #[error("no PersistentVolume of class {0:?} is free, and nothing provisions one")]
    NoFreeVolume(String),
}

/// How many pods may use a claim at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// `ReadWriteOncePod`.
    OnePod,
    /// `ReadWriteOnce`: any number, on one node.
    OneNode,
    /// Any number, anywhere.
    #[default]
    Shared,
}

/// Where the volume for a claim comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding<'a> {
    /// The claim has its volume.
    Bound,
    /// A provisioner will make one.
    Provisioned,
    /// It must be one of the free volumes of a class. There is at least one.
    Static {
        /// The class, which is empty for volumes that have none.
        class: &'a str,
        /// The names of the volumes.
        free: Vec<&'a str>,
    },
}

#[derive(Clone, Debug)]
struct Claim {
    is_bound: bool,
    is_deleted: bool,
    class: Option<String>,
    access: Access,
}

#[derive(Clone, Debug)]
struct Class {
    provisions: bool,
    waits_for_pod: bool,
    is_default: bool,
}

/// The claims, volumes and classes of a cluster, as far as binding goes. Sizes, selectors and volume
/// modes are not compared.
#[derive(Clone, Debug, Default)]
pub(super) struct Bindings {
    claims: BTreeMap<(String, String), Claim>,
    classes: BTreeMap<String, Class>,
    /// The class of each volume that is free, by the volume's name.
    free: BTreeMap<String, String>,
    /// The claim that each volume is set aside for, while Kubernetes has not bound the two.
    reserved: BTreeMap<String, (String, String)>,
}

impl Bindings {
    pub(super) fn add_claim(&mut self, namespace: &str, name: &str, claim: &PersistentVolumeClaim) {
        let spec = claim.spec.clone().unwrap_or_default();
        let access = match spec.access_modes.as_deref().unwrap_or_default() {
            [mode] if mode == "ReadWriteOncePod" => Access::OnePod,
            [mode] if mode == "ReadWriteOnce" => Access::OneNode,
            _ => Access::Shared,
        };
        let facts = Claim {
            is_bound: spec.volume_name.is_some_and(|volume| !volume.is_empty()),
            is_deleted: claim.metadata.deletion_timestamp.is_some(),
            class: claim
                .annotations()
                .get(LEGACY_CLASS)
                .cloned()
                .or(spec.storage_class_name),
            access,
        };
        self.claims
            .insert((namespace.to_owned(), name.to_owned()), facts);
    }

    pub(super) fn add_volume(&mut self, volume: &PersistentVolume) {
        let name = volume.name_any();
        self.remove_volume(&name);
        let Some(spec) = &volume.spec else { return };
        match &spec.claim_ref {
            None => {
                self.free
                    .insert(name, spec.storage_class_name.clone().unwrap_or_default());
            }
            Some(claim) if claim.uid.is_none() => {
                self.reserved.extend(
                    claim
                        .namespace
                        .clone()
                        .zip(claim.name.clone())
                        .map(|key| (name, key)),
                );
            }
            Some(_) => {}
        }
    }

    pub(super) fn add_class(&mut self, class: &StorageClass) {
        let facts = Class {
            provisions: class.provisioner != NO_PROVISIONER,
            waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            is_default: class
                .annotations()
                .get(DEFAULT_CLASS)
                .is_some_and(|value| value == "true"),
        };
        self.classes.insert(class.name_any(), facts);
    }

    pub(super) fn remove_claim(&mut self, namespace: &str, name: &str) {
        self.claims.remove(&(namespace.to_owned(), name.to_owned()));
    }

    pub(super) fn remove_volume(&mut self, name: &str) {
        self.free.remove(name);
        self.reserved.remove(name);
    }

    pub(super) fn remove_class(&mut self, name: &str) {
        self.classes.remove(name);
    }

    pub(super) fn access(&self, namespace: &str, name: &str) -> Access {
        let claim = self.claims.get(&(namespace.to_owned(), name.to_owned()));
        claim.map(|claim| claim.access).unwrap_or_default()
    }

    pub(super) fn unusable_claim(&self, namespace: &str, name: &str) -> Option<&'static str> {
        let claim = self.claims.get(&(namespace.to_owned(), name.to_owned()))?;
        let class = claim.class.as_ref().and_then(|name| self.classes.get(name));
        if claim.is_deleted {
            Some("is being deleted")
        } else if !claim.is_bound && class.is_some_and(|class| !class.waits_for_pod) {
            Some("is not bound yet, and its volume decides where the pod can run")
        } else {
            None
        }
    }

    pub(super) fn of_claim(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Binding<'_>, VolumeProblem> {
        let key = (namespace.to_owned(), name.to_owned());
        match self.claims.get(&key) {
            None => Err(VolumeProblem::MissingClaim(format!("{namespace}/{name}"))),
            Some(claim) if claim.is_bound || self.reserved.values().any(|own| *own == key) => {
                Ok(Binding::Bound)
            }
            Some(claim) => self.of_class(claim.class.as_deref()),
        }
    }

    /// For a new claim of this class, or else of the default one.
    pub(super) fn of_class(&self, stated: Option<&str>) -> Result<Binding<'_>, VolumeProblem> {
        let default = || self.classes.iter().find(|(_, class)| class.is_default);
        let name = stated.or_else(|| Some(default()?.0.as_str()));
        let class = name.and_then(|name| self.classes.get(name));
        if class.is_some_and(|class| class.provisions) {
            return Ok(Binding::Provisioned);
        }
        let of_class = || {
            self.free
                .iter()
                .filter(|(_, own)| *own == name.unwrap_or_default())
        };
        match (of_class().next(), name) {
            (Some((_, class)), _) => Ok(Binding::Static {
                class,
                free: of_class().map(|(volume, _)| volume.as_str()).collect(),
            }),
            (None, None) => Err(VolumeProblem::NoDefaultClass),
            (None, Some(name)) if class.is_none() && !name.is_empty() => {
                Err(VolumeProblem::MissingClass(name.to_owned()))
            }
            (None, Some(name)) => Err(VolumeProblem::NoFreeVolume(name.to_owned())),
        }
    }
}
