//! The cluster as it is, and as the deploy will leave it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::kinds::{self, Kind};
use super::object::{Object, Origin};
use super::report::Change;

/// A release that is planned.
#[derive(Clone, Debug)]
pub(crate) struct PlannedRelease {
    pub(crate) id: String,
    /// helm's name for it.
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) change: Change,
    /// If not, its objects are unknown, and so none of the cluster's counts as dropped.
    pub(crate) is_rendered: bool,
    pub(crate) needs: Vec<String>,
}

/// Objects by kind, then by namespace and name.
#[derive(Default)]
struct Index<'a>(HashMap<(&'a str, &'a str), ByName<'a>>);

type ByName<'a> = BTreeMap<(&'a str, &'a str), &'a Object>;

impl<'a> Index<'a> {
    fn key(object: &'a Object) -> (&'a str, &'a str) {
        let global = kinds::CLUSTER_SCOPED.iter().any(|&kind| object.is(kind));
        (if global { "" } else { &object.namespace }, &object.name)
    }

    /// Of two objects with one name, the later stays.
    fn of(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut index = Self::default();
        for object in objects {
            let of_kind = index.0.entry((&object.group, &object.kind)).or_default();
            of_kind.insert(Self::key(object), object);
        }
        index
    }

    fn all(&self, kind: Kind) -> impl Iterator<Item = &'a Object> {
        self.0
            .get(&kind)
            .into_iter()
            .flat_map(|objects| objects.values().copied())
    }

    fn twin(&self, object: &'a Object) -> Option<&'a Object> {
        let of_kind = self.0.get(&(object.group.as_str(), object.kind.as_str()))?;
        of_kind.get(&Self::key(object)).copied()
    }
}

pub(super) struct World<'a> {
    pub(super) releases: &'a [PlannedRelease],
    /// The objects of the releases or manifests.
    pub(super) desired: &'a [Object],
    /// The ids of the cluster's objects that the deploy deletes.
    pub(super) doomed: BTreeSet<String>,
    wanted: Index<'a>,
    before: Index<'a>,
    after: Index<'a>,
}

impl<'a> World<'a> {
    /// `extra` goes on top of both `live` and `desired`.
    pub(super) fn new(
        releases: &'a [PlannedRelease],
        live: &'a [Object],
        desired: &'a [Object],
        extra: &'a [Object],
    ) -> Self {
        let wanted = Index::of(desired);
        let planned: BTreeSet<_> = releases
            .iter()
            .filter(|r| r.is_rendered)
            .map(|r| (r.namespace.as_str(), r.name.as_str()))
            .collect();
        let is_doomed = |object: &&'a Object| {
            let owner = object.annotation("meta.helm.sh/release-namespace");
            let owner = owner.zip(object.annotation("meta.helm.sh/release-name"));
            owner.is_some_and(|owner| planned.contains(&owner))
                && object.get("/metadata/ownerReferences/0").is_none()
                && object.annotation("helm.sh/resource-policy") != Some("keep")
                && wanted.twin(object).is_none()
        };
        let (doomed, kept): (Vec<_>, Vec<_>) = live.iter().partition(is_doomed);
        Self {
            releases,
            desired,
            doomed: doomed.into_iter().map(Object::id).collect(),
            wanted,
            before: Index::of(live),
            after: Index::of(kept.into_iter().chain(desired).chain(extra)),
        }
    }

    /// The cluster's objects of a kind.
    pub(super) fn live(&self, kind: Kind) -> impl Iterator<Item = &'a Object> {
        self.before.all(kind)
    }

    /// The cluster's object of the same kind and name.
    pub(super) fn live_twin(&self, object: &'a Object) -> Option<&'a Object> {
        self.before.twin(object)
    }

    /// The objects of a kind once the deploy is done.
    pub(super) fn after(&self, kind: Kind) -> impl Iterator<Item = &'a Object> {
        self.after.all(kind)
    }

    /// Whether a later file states the same object again, as an overlay does. That one counts.
    pub(super) fn is_restated(&self, object: &'a Object) -> bool {
        matches!(object.origin, Origin::File(_))
            && object.get("/metadata/name").is_some()
            && object.annotation("helm.sh/hook").is_none()
            && self
                .wanted
                .twin(object)
                .is_some_and(|last| !std::ptr::eq(last, object))
    }

    /// What happens to the release that an object belongs to.
    pub(super) fn change_of(&self, object: &Object) -> Change {
        object
            .release()
            .map_or(Change::Unknown, |index| self.releases[index].change)
    }
}
