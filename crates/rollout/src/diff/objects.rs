//! Pairs the objects of two manifests, and finds those that differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::editors::Edit;
use super::paths::differences;
use crate::ReleaseId;
use crate::manifest::{Manifest, Object, ObjectId};

/// What takes part in a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// Hooks other than tests.
    pub hooks: bool,
    /// Test hooks.
    pub tests: bool,
    /// Whether a carriage return at the end of a line is no difference.
    pub strip_trailing_cr: bool,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            hooks: true,
            tests: false,
            strip_trailing_cr: false,
        }
    }
}

impl Scope {
    fn includes(self, object: &Object) -> bool {
        !object.is_hook() || (self.hooks && (self.tests || !object.is_test()))
    }

    fn finds_equal(self, before: &Object, after: &Object) -> bool {
        before.text == after.text
            || (self.strip_trailing_cr && before.text.lines().eq(after.text.lines()))
            || (before.body == after.body && !has_rounded_number(&after.body))
    }
}

/// Numbers beyond 64 bits are read as floats, so two of them can differ and still compare equal.
fn has_rounded_number(value: &Value) -> bool {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_none_or(|float| float.abs() >= EXACT)
        }
        Value::Array(items) => items.iter().any(has_rounded_number),
        Value::Object(entries) => entries.values().any(has_rounded_number),
        _ => false,
    }
}

/// How an object differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectChange {
    /// It is new.
    Added,
    /// It is deleted.
    Removed,
    /// It leaves the release, but stays in the cluster.
    Kept,
    /// It is handed over by [another release](ObjectDiff::other_release).
    MovedIn,
    /// It is handed over to [another release](ObjectDiff::other_release).
    MovedOut,
    /// It differs.
    Modified,
    /// Only Secret data or CA bundles differ that the chart makes up anew on every render.
    Regenerated,
    /// It is in `crds/`, the cluster lacks it or has it otherwise, and it will not be written.
    Stale,
}

impl ObjectChange {
    /// As JSON output names it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Kept => "kept",
            Self::MovedIn | Self::MovedOut => "moved",
            Self::Modified => "modified",
            Self::Regenerated => "generated",
            Self::Stale => "stale",
        }
    }

    /// Whether the object is no longer among those of the release.
    pub fn leaves(self) -> bool {
        matches!(self, Self::Removed | Self::Kept | Self::MovedOut)
    }
}

/// What is known beforehand of whether an object can be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// The API server would take it.
    Accepted,
    /// It cannot be written, for this reason. The text names the remedy too.
    Refused(String),
    /// It could not be checked, for this reason.
    Unchecked(String),
}

/// The difference in one object.
#[derive(Clone)]
pub struct ObjectDiff {
    /// How it differs.
    pub change: ObjectChange,
    /// The object as it will be or, if it leaves the release, as it was.
    pub object: Arc<Object>,
    /// Whether volumes, custom resources or the contents of a namespace are lost.
    pub destroys_data: bool,
    /// The release that it moves from or to.
    pub other_release: Option<ReleaseId>,
    /// `None` if no check was made.
    pub check: Option<Check>,
    /// For an object that has drifted: the fields that were changed by hand.
    pub edits: Vec<Edit>,
    /// Whether it comes from a chart's `crds/` folder.
    pub is_in_crds_folder: bool,
    /// Whether helm would delete it, and it is kept only because davit gives it a resource policy.
    pub needs_keep_policy: bool,
    /// Whether `previous` was read from the cluster, and so lacks the manifest's layout.
    pub(super) is_from_live: bool,
    /// The object as it was, if it is on both sides.
    pub(super) previous: Option<Arc<Object>>,
    /// JSON pointers to the generated fields that differ.
    pub(super) generated: Vec<String>,
}

impl ObjectDiff {
    pub(super) fn new(
        change: ObjectChange,
        object: Arc<Object>,
        previous: Option<Arc<Object>>,
    ) -> Self {
        Self {
            change,
            object,
            destroys_data: false,
            other_release: None,
            check: None,
            edits: Vec::new(),
            is_in_crds_folder: false,
            needs_keep_policy: false,
            is_from_live: false,
            previous,
            generated: Vec::new(),
        }
    }

    /// An object that is changed from what the cluster has.
    pub(super) fn from_live(object: Arc<Object>, live: Arc<Object>) -> Self {
        Self {
            is_from_live: true,
            ..Self::new(ObjectChange::Modified, object, Some(live))
        }
    }

    /// The fields that differ, such as `spec.replicas`. Empty unless the object is on both sides.
    pub fn paths(&self) -> Vec<String> {
        let previous = self.previous.iter();
        let found = previous.flat_map(|previous| differences(&previous.body, &self.object.body));
        found.map(|difference| difference.path()).collect()
    }

    /// Whether the object exists, and is written with none of its own fields changed.
    pub fn is_unaltered(&self) -> bool {
        self.previous
            .as_ref()
            .is_some_and(|previous| Arc::ptr_eq(previous, &self.object))
    }

    /// Whether the cluster has it already.
    pub fn exists(&self) -> bool {
        self.previous.is_some() || self.change.leaves()
    }

    /// Makes this an object that davit keeps from being deleted.
    pub fn keep(&mut self) {
        (self.change, self.destroys_data, self.needs_keep_policy) =
            (ObjectChange::Kept, false, true);
    }

    /// Makes this new object one that `giver` hands over, and had as `previous`.
    pub fn move_from(&mut self, giver: ReleaseId, previous: Arc<Object>) {
        (self.change, self.other_release, self.previous) =
            (ObjectChange::MovedIn, Some(giver), Some(previous));
    }

    /// Makes this an object that leaves for `receiver`, and so is not deleted.
    pub fn move_to(&mut self, receiver: ReleaseId) {
        (self.change, self.destroys_data) = (ObjectChange::MovedOut, false);
        self.other_release = Some(receiver);
    }
}

/// The objects that differ, sorted by identity.
#[derive(Clone, Default)]
pub struct Diff {
    /// One entry for each object that differs.
    pub objects: Vec<ObjectDiff>,
}

impl Diff {
    /// Compares two manifests.
    pub fn between(before: &Manifest, after: &Manifest, scope: Scope) -> Self {
        if before.has_same_text(after) {
            return Self::default();
        }
        let index = |manifest: &Manifest| -> BTreeMap<ObjectId, Arc<Object>> {
            let objects = manifest
                .objects()
                .iter()
                .filter(|object| scope.includes(object));
            objects
                .map(|object| (object.id.clone(), Arc::clone(object)))
                .collect()
        };
        let mut old = index(before);
        let mut objects = Vec::new();
        for (id, object) in index(after) {
            match old.remove(&id) {
                None => objects.push(ObjectDiff::new(ObjectChange::Added, object, None)),
                // To helm a hook and an ordinary object are unrelated, whatever their names.
                Some(previous) if previous.is_hook() != object.is_hook() => objects.extend([
                    ObjectDiff::new(ObjectChange::Removed, previous, None),
                    ObjectDiff::new(ObjectChange::Added, object, None),
                ]),
                Some(previous) if scope.finds_equal(&previous, &object) => {}
                previous => objects.push(ObjectDiff::new(ObjectChange::Modified, object, previous)),
            }
        }
        objects.extend(
            old.into_values()
                .map(|object| ObjectDiff::new(ObjectChange::Removed, object, None)),
        );
        objects.sort_by(|a, b| a.object.id.cmp(&b.object.id));
        Self { objects }
    }

    /// The entry of an object that exists already and is new to the release. One is added if nothing
    /// in the object would have changed.
    pub fn adopted_mut(&mut self, object: &Arc<Object>) -> &mut ObjectDiff {
        let listed = self
            .objects
            .iter()
            .position(|entry| Arc::ptr_eq(&entry.object, object));
        let index = listed.unwrap_or_else(|| {
            let index = self
                .objects
                .partition_point(|entry| entry.object.id < object.id);
            let entry = ObjectDiff::from_live(Arc::clone(object), Arc::clone(object));
            self.objects.insert(index, entry);
            index
        });
        &mut self.objects[index]
    }

    /// How many objects differ in the given way.
    pub fn count(&self, change: ObjectChange) -> usize {
        self.objects
            .iter()
            .filter(|object| object.change == change)
            .count()
    }

    /// Whether anything differs but generated data.
    pub fn is_significant(&self) -> bool {
        self.count(ObjectChange::Regenerated) < self.objects.len()
    }
}
