//! Telling data that a chart makes up on every render from a real change.
//!
//! Only Secret data and CA bundles qualify. Randomness anywhere else, above all in a pod template,
//! is how people ask for a restart.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::objects::{Diff, ObjectChange, ObjectDiff};
use crate::cluster_objects::{Live, LiveObjects};
use crate::manifest::{self, Manifest, Object, ObjectId};

/// A shorter random string could turn up in a value by chance.
const SHORTEST_EVIDENCE: usize = 8;

/// The fields of a manifest that are known to differ from one render to the next.
#[derive(Default)]
pub struct Generated {
    fields: BTreeSet<(ObjectId, String)>,
}

impl Generated {
    /// The fields that hold one of the random strings that the renderer made.
    pub fn containing(manifest: &Manifest, random: &[impl AsRef<str>]) -> Self {
        let random = random.iter().map(|text| text.as_ref().trim());
        let random: Vec<&str> = random
            .filter(|text| text.len() >= SHORTEST_EVIDENCE)
            .collect();
        let holds_one = |text: &str| random.iter().any(|made| text.contains(made));
        let mut fields = BTreeSet::new();
        for object in manifest.objects() {
            for pointer in candidates(object) {
                let value = object.text_at(&pointer).unwrap_or_default();
                if holds_one(value)
                    || manifest::decode(value).is_some_and(|plain| holds_one(&plain))
                {
                    fields.insert((object.id.clone(), pointer));
                }
            }
        }
        Self { fields }
    }

    /// Adds the fields in which two renders of the same inputs differ.
    pub fn learn(&mut self, first: &Manifest, second: &Manifest) {
        let others: HashMap<_, _> = second
            .objects()
            .iter()
            .map(|object| (&object.id, object))
            .collect();
        for object in first.objects() {
            if let Some(other) = others.get(&object.id) {
                let fields = differing(object, other).into_iter();
                self.fields
                    .extend(fields.map(|pointer| (object.id.clone(), pointer)));
            }
        }
    }
}

impl Diff {
    /// Marks the generated fields, and the objects in which nothing else differs.
    pub fn mark(&mut self, generated: &Generated) {
        for entry in &mut self.objects {
            let Some(previous) = &entry.previous else {
                continue;
            };
            let mut fields = differing(previous, &entry.object);
            fields.retain(|pointer| {
                generated
                    .fields
                    .contains(&(entry.object.id.clone(), pointer.clone()))
            });
            if entry.differs_only_in(&fields) {
                entry.change = ObjectChange::Regenerated;
            }
            entry.generated = fields;
        }
    }

    /// Whether a generated field holds more than one of the `random` strings that the renderer made.
    pub fn mixes_generated_with_other_text(&self, random: &[impl AsRef<str>]) -> bool {
        self.objects.iter().any(|entry| {
            entry.generated.iter().any(|pointer| {
                let value = plain_text(&entry.object, pointer);
                !random
                    .iter()
                    .any(|made| made.as_ref().trim() == value.trim())
            })
        })
    }

    /// Counts a generated field as changed after all, if a word that two renders of the same inputs
    /// both put into it is missing from the old value. Such a word is not random: it may be a password
    /// that a `lookup` or a post-renderer has supplied.
    pub fn unmark_changed_words(&mut self, first: &Manifest, second: &Manifest) {
        for entry in &mut self.objects {
            let words_in = |manifest: &Manifest, pointer: &str| {
                let same = manifest
                    .objects()
                    .iter()
                    .find(|object| object.id == entry.object.id);
                same.map(|object| words(&plain_text(object, pointer)))
                    .unwrap_or_default()
            };
            let has_changed = |pointer: &String| {
                let old = entry
                    .previous
                    .as_ref()
                    .map(|old| words(&plain_text(old, pointer)));
                let fixed = &words_in(first, pointer) & &words_in(second, pointer);
                old.is_some_and(|old| !fixed.is_subset(&old))
            };
            let (changed, generated): (Vec<_>, _) =
                entry.generated.iter().cloned().partition(has_changed);
            entry.generated = generated;
            if !changed.is_empty() {
                entry.change = ObjectChange::Modified;
            }
        }
    }

    /// Counts generated data as changed where the cluster lacks it, since a chart that looks up its own
    /// Secret makes up a value only when there is none.
    pub fn unmark_missing(&mut self, live: &LiveObjects) {
        for entry in &mut self.objects {
            let is_missing = |pointer: &String| match live.get(&entry.object.id) {
                Live::Present(live) => live
                    .pointer(&pointer.replace("/stringData/", "/data/"))
                    .is_none(),
                Live::Absent => true,
                Live::Unknown => false,
            };
            if entry.generated.iter().any(is_missing) {
                entry.change = ObjectChange::Modified;
            }
        }
    }

    /// Whether both would do the same, leaving aside Secret data and CA bundles, which may be made
    /// up anew on every render.
    pub fn is_like(&self, other: &Self) -> bool {
        self.objects.len() == other.objects.len()
            && self.objects.iter().zip(&other.objects).all(|(a, b)| {
                a.change == b.change
                    && without_candidates(&a.object) == without_candidates(&b.object)
            })
    }

    /// Whether the diff is significant, and knowing more generated fields could end that.
    pub fn may_be_generated(&self) -> bool {
        self.is_significant()
            && self.objects.iter().all(|entry| {
                let fields = entry
                    .previous
                    .as_ref()
                    .map(|previous| differing(previous, &entry.object));
                fields.is_some_and(|fields| entry.differs_only_in(&fields))
            })
    }
}

impl ObjectDiff {
    fn differs_only_in(&self, fields: &[String]) -> bool {
        let blank = |object: &Object| overwritten(&object.body, fields, "");
        !fields.is_empty()
            && self
                .previous
                .as_deref()
                .is_some_and(|old| blank(old) == blank(&self.object))
    }
}

/// The text of a field that may hold generated data. All of them but `stringData` are in base64.
fn plain_text(object: &Object, pointer: &str) -> String {
    let value = object.text_at(pointer).unwrap_or_default();
    let decoded = (!pointer.starts_with("/stringData/")).then(|| manifest::decode(value));
    decoded.flatten().unwrap_or_else(|| value.to_owned())
}

/// The words of a text, without its PEM blocks: two keys of one size begin alike, and two certificates
/// of one second have the same dates.
fn words(text: &str) -> BTreeSet<String> {
    let outside = text
        .split("-----BEGIN ")
        .enumerate()
        .map(|(index, piece)| match index {
            0 => piece,
            _ => piece.split_once("-----END ").map_or("", |(_, rest)| rest),
        });
    outside
        .flat_map(|piece| piece.split(|c: char| c.is_whitespace() || "=:;,&@\"'".contains(c)))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// The object with every field emptied that may hold generated data.
fn without_candidates(object: &Object) -> Value {
    overwritten(&object.body, &candidates(object), "")
}

/// A copy of `body` with `text` in each of the fields.
pub(super) fn overwritten(body: &Value, fields: &[String], text: &str) -> Value {
    let mut body = body.clone();
    for pointer in fields {
        if let Some(value) = body.pointer_mut(pointer) {
            *value = text.into();
        }
    }
    body
}

/// The candidate fields that both objects have, with different values.
fn differing(one: &Object, other: &Object) -> Vec<String> {
    let mut fields = candidates(one);
    fields.retain(
        |pointer| match (one.text_at(pointer), other.text_at(pointer)) {
            (Some(a), Some(b)) => a != b && !a.is_empty() && !b.is_empty(),
            _ => false,
        },
    );
    fields
}

/// JSON pointers to the fields that may hold generated data.
fn candidates(object: &Object) -> Vec<String> {
    match object.id.kind.as_str() {
        "Secret" if object.is_secret() => ["data", "stringData"]
            .into_iter()
            .flat_map(|field| {
                let keys = object.body[field]
                    .as_object()
                    .into_iter()
                    .flat_map(|map| map.keys());
                keys.map(move |key| {
                    format!("/{field}/{}", key.replace('~', "~0").replace('/', "~1"))
                })
            })
            .collect(),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            let count = object.body["webhooks"].as_array().map_or(0, Vec::len);
            (0..count)
                .map(|index| format!("/webhooks/{index}/clientConfig/caBundle"))
                .collect()
        }
        "APIService" => vec!["/spec/caBundle".into()],
        "CustomResourceDefinition" => vec!["/spec/conversion/webhook/clientConfig/caBundle".into()],
        _ => Vec::new(),
    }
}
