//! The cluster as it is, and as the deploy will leave it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::kinds::{self, GroupKind};
use super::object::{Origin, SourcedObject};
use super::report::PlannedChange;

/// A release that is planned.
#[derive(Clone, Debug)]
pub(crate) struct PlannedRelease {
    pub(crate) id: String,
    /// helm's name for it.
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) change: PlannedChange,
    /// Whether its objects are known. If not, none of its objects in the cluster counts as deleted.
    pub(crate) is_rendered: bool,
    pub(crate) needs: Vec<String>,
}

/// Objects by kind, then by namespace and name.
#[derive(Default)]
struct Index<'a>(HashMap<(&'a str, &'a str), ByName<'a>>);

type ByName<'a> = BTreeMap<(&'a str, &'a str), &'a SourcedObject>;

impl<'a> Index<'a> {
    fn key(object: &'a SourcedObject) -> (&'a str, &'a str) {
        let global = kinds::CLUSTER_SCOPED.iter().any(|&kind| object.is(kind));
        (if global { "" } else { &object.namespace }, &object.name)
    }

    /// Of two objects with one name, the later stays.
    fn of(objects: impl IntoIterator<Item = &'a SourcedObject>) -> Self {
        let mut index = Self::default();
        for object in objects {
            let of_kind = index.0.entry((&object.group, &object.kind)).or_default();
            of_kind.insert(Self::key(object), object);
        }
        index
    }

    fn all(&self, kind: GroupKind) -> impl Iterator<Item = &'a SourcedObject> {
        self.0
            .get(&kind)
            .into_iter()
            .flat_map(|objects| objects.values().copied())
    }

    fn get(&self, object: &'a SourcedObject) -> Option<&'a SourcedObject> {
        let of_kind = self.0.get(&(object.group.as_str(), object.kind.as_str()))?;
        of_kind.get(&Self::key(object)).copied()
    }
}

/// Looks up objects by kind, as they are now and as they will be after the deploy.
pub(super) struct ObjectStore<'a> {
    pub(super) releases: &'a [PlannedRelease],
    /// The objects of the releases or manifests.
    pub(super) desired: &'a [SourcedObject],
    /// The cluster's objects, but for most of its pods.
    pub(super) cluster: &'a [SourcedObject],
    /// The ids of the cluster's objects that the deploy deletes.
    pub(super) deleted: BTreeSet<String>,
    /// The kinds that the cluster was asked for, and listed.
    listed: &'a [String],
    wanted: Index<'a>,
    before: Index<'a>,
    after: Index<'a>,
}

impl<'a> ObjectStore<'a> {
    /// An object of `extra` replaces one of the same name in `live` or `desired`.
    pub(super) fn new(
        releases: &'a [PlannedRelease],
        live: &'a [SourcedObject],
        desired: &'a [SourcedObject],
        extra: &'a [SourcedObject],
        listed: &'a [String],
    ) -> Self {
        let wanted = Index::of(desired);
        let planned: BTreeSet<_> = releases
            .iter()
            .filter(|r| r.is_rendered)
            .map(|r| (r.namespace.as_str(), r.name.as_str()))
            .collect();
        let is_deleted = |object: &&'a SourcedObject| {
            let owner = object.annotation("meta.helm.sh/release-namespace");
            let owner = owner.zip(object.annotation("meta.helm.sh/release-name"));
            owner.is_some_and(|owner| planned.contains(&owner))
                && object.get("/metadata/ownerReferences/0").is_none()
                && object.annotation("helm.sh/resource-policy") != Some("keep")
                && wanted.get(object).is_none()
        };
        let (deleted, kept): (Vec<_>, Vec<_>) = live.iter().partition(is_deleted);
        Self {
            releases,
            desired,
            cluster: live,
            deleted: deleted.into_iter().map(SourcedObject::id).collect(),
            listed,
            wanted,
            before: Index::of(live),
            after: Index::of(kept.into_iter().chain(desired).chain(extra)),
        }
    }

    /// The cluster's objects of a kind.
    pub(super) fn live(&self, kind: GroupKind) -> impl Iterator<Item = &'a SourcedObject> {
        self.before.all(kind)
    }

    /// The cluster's object of the same kind and name.
    pub(super) fn live_version(&self, object: &'a SourcedObject) -> Option<&'a SourcedObject> {
        self.before.get(object)
    }

    /// The objects of a kind once the deploy is done.
    pub(super) fn after(&self, kind: GroupKind) -> impl Iterator<Item = &'a SourcedObject> {
        self.after.all(kind)
    }

    /// One object once the deploy is done. `namespace` is not read for a cluster-scoped kind.
    pub(super) fn find(
        &self,
        kind: GroupKind,
        namespace: &str,
        name: &str,
    ) -> Option<&'a SourcedObject> {
        let namespace = if kinds::CLUSTER_SCOPED.contains(&kind) {
            ""
        } else {
            namespace
        };
        // The maps are keyed by borrowed names, so they are viewed with the shorter lifetime of these.
        let of_kind: &BTreeMap<(&str, &str), &'a SourcedObject> = self.after.0.get(&kind)?;
        of_kind.get(&(namespace, name)).copied()
    }

    /// Whether all the cluster's objects of a kind are known, so that one which is missing does not
    /// exist. A file that has any of a kind is taken to have them all.
    pub(super) fn has_all(&self, kind: GroupKind) -> bool {
        self.listed.iter().any(|listed| listed == kind.1) || self.live(kind).next().is_some()
    }

    /// Whether the releases or manifests state an object of this kind and name.
    pub(super) fn is_desired(&self, object: &'a SourcedObject) -> bool {
        self.wanted.get(object).is_some()
    }

    /// Whether a later file states the same object again, as an overlay does. That one counts.
    pub(super) fn is_restated(&self, object: &'a SourcedObject) -> bool {
        matches!(object.origin, Origin::File(_))
            && object.get("/metadata/name").is_some()
            && object.annotation("helm.sh/hook").is_none()
            && self
                .wanted
                .get(object)
                .is_some_and(|last| !std::ptr::eq(last, object))
    }

    /// What happens to the release that an object belongs to.
    pub(super) fn change_of(&self, object: &SourcedObject) -> PlannedChange {
        object
            .release()
            .map_or(PlannedChange::Unknown, |index| self.releases[index].change)
    }
}
