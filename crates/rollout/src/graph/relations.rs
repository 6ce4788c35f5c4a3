//! What a release's objects offer to other releases, and what they rely on.

use std::collections::BTreeSet;

use crate::manifest::{Manifest, Object};

/// Something that must exist before an object that refers to it can be created.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Prerequisite {
    /// A custom resource's definition.
    Kind {
        /// The API group.
        group: String,
        /// The kind.
        kind: String,
    },
    /// A namespace.
    Namespace(String),
    /// A priority class.
    PriorityClass(String),
}

/// How a release bears on the others in its cluster, whatever its `needs` say.
#[derive(Clone, Debug, Default)]
pub struct Relations {
    /// What it creates.
    pub provides: BTreeSet<Prerequisite>,
    /// What it refers to.
    pub uses: BTreeSet<Prerequisite>,
    /// Whether it may affect any release, so that all later levels wait for it.
    pub gates: bool,
}

impl Relations {
    /// Adds what the objects of a manifest show.
    pub fn add(&mut self, manifest: &Manifest) {
        for object in manifest.objects().iter().filter(|object| !object.is_test()) {
            self.provides.extend(provided(object));
            self.uses
                .insert(Prerequisite::Namespace(object.id.namespace.clone()));
            self.uses.insert(Prerequisite::Kind {
                group: object.id.group.clone(),
                kind: object.id.kind.clone(),
            });
            let class = object
                .pod()
                .and_then(|pod| pod["spec"]["priorityClassName"].as_str());
            self.uses
                .extend(class.map(|name| Prerequisite::PriorityClass(name.to_owned())));
            self.gates |= object.id.group == "admissionregistration.k8s.io"
                || object.is("apiregistration.k8s.io", "APIService")
                || object.is("storage.k8s.io", "StorageClass");
        }
    }
}

fn provided(object: &Object) -> Option<Prerequisite> {
    let name = || object.id.name.clone();
    match (object.id.group.as_str(), object.id.kind.as_str()) {
        ("", "Namespace") => Some(Prerequisite::Namespace(name())),
        ("scheduling.k8s.io", "PriorityClass") => Some(Prerequisite::PriorityClass(name())),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => Some(Prerequisite::Kind {
            group: object.text_at("/spec/group")?.to_owned(),
            kind: object.text_at("/spec/names/kind")?.to_owned(),
        }),
        _ => None,
    }
}
