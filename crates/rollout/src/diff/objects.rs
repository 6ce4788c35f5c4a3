//! Pairs the objects of two manifests, and finds those that differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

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
    /// It is no longer there.
    Removed,
    /// It differs.
    Modified,
    /// Only Secret data or CA bundles differ that the chart makes up anew on every render.
    Regenerated,
}

/// The difference in one object.
#[derive(Clone)]
pub struct ObjectDiff {
    /// How it differs.
    pub change: ObjectChange,
    /// The object as it will be or, if removed, as it was.
    pub object: Arc<Object>,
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
            previous,
            generated: Vec::new(),
        }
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
