//! From the difference between two manifests to what helm will really do to the cluster. Pure.
//!
//! The two are not the same. helm leaves an object that has a resource policy, cannot delete one that
//! is gone, adopts one that is there, creates again one that was deleted by hand, and overwrites most
//! edits by hand. After a failed revision the cluster is somewhere between two manifests.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::live::{as_stored_by_the_server, as_written};
use super::objects::{Diff, ObjectChange, ObjectDiff};
use super::paths::differences;
use crate::ReleaseId;
use crate::cluster_objects::{Live, LiveObjects};
use crate::manifest::{Manifest, Object, ObjectId};
use crate::ownership;

/// Which of helm's commands writes a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It starts from nothing, and runs the install hooks.
    Install,
    /// It starts from the base revision, and runs the upgrade hooks.
    Upgrade,
    /// It deletes the objects of the latest revision.
    Uninstall,
    /// It goes from the latest revision to an earlier one, and runs the rollback hooks of that.
    Rollback,
}

impl Operation {
    /// Whether the object is a hook that this command runs.
    pub fn runs(self, object: &Object) -> bool {
        let end = match self {
            Self::Install => "-install",
            Self::Upgrade => "-upgrade",
            Self::Uninstall => "-delete",
            Self::Rollback => "-rollback",
        };
        object.hook_events().any(|event| event.ends_with(end))
    }
}

/// How helm updates an object that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// By a patch that it works out itself, as helm 3 always does.
    #[default]
    ClientSide,
    /// By server-side apply.
    ServerSide,
    /// By replacing the whole object, under `force`.
    Replace,
}

/// One write of a release.
pub struct Write<'a> {
    /// Which release.
    pub release: &'a ReleaseId,
    /// What helm does.
    pub operation: Operation,
    /// How it updates objects.
    pub method: Method,
    /// The manifest that helm takes for the old state.
    pub base: &'a Manifest,
    /// A revision that helm does not look at, though its objects may exist: the failed one before an
    /// install or an upgrade, or the deployed one under a failed one that is uninstalled.
    pub other: &'a Manifest,
    /// The manifest that is written.
    pub new: &'a Manifest,
}

type ById<'a> = HashMap<&'a ObjectId, &'a Arc<Object>>;

fn ordinary(manifest: &Manifest) -> impl Iterator<Item = &Arc<Object>> {
    manifest.objects().iter().filter(|object| !object.is_hook())
}

fn by_id(manifest: &Manifest) -> ById<'_> {
    ordinary(manifest)
        .map(|object| (&object.id, object))
        .collect()
}

impl Write<'_> {
    /// The objects that [`Diff::into_effects`] needs to see in the cluster.
    pub fn objects_to_read(&self) -> Vec<Arc<Object>> {
        let mut seen = HashSet::new();
        let objects = [self.new, self.base, self.other]
            .into_iter()
            .flat_map(ordinary);
        objects
            .chain(self.recreated_hooks_with_data())
            .filter(|object| seen.insert(object.id.first()))
            .cloned()
            .collect()
    }

    /// The hooks that helm runs.
    pub fn hooks(&self) -> impl Iterator<Item = &Arc<Object>> {
        let manifest = if self.operation == Operation::Uninstall {
            self.base
        } else {
            self.new
        };
        manifest
            .objects()
            .iter()
            .filter(|hook| self.operation.runs(hook))
    }

    /// helm deletes a hook before it runs it again, or after it has succeeded. Only a CRD is spared.
    fn recreated_hooks_with_data(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.hooks().filter(|hook| {
            let policy = hook.text_at("/metadata/annotations/helm.sh~1hook-delete-policy");
            holds_data(hook)
                && !hook.is_crd()
                && policy.is_none_or(|policy| policy.trim() != "hook-failed")
        })
    }

    /// An upgrade reads the policy from the cluster, and an uninstall from the stored manifest.
    fn keeps(&self, object: &Object, live: Live<'_>) -> bool {
        match (self.operation, live) {
            (Operation::Uninstall, _) => object.has_resource_policy(),
            // The policy that an unfinished hand-over left behind is removed before helm runs.
            (_, Live::Present(live)) if !ownership::is_protected(live) => {
                ownership::has_keep_policy(live)
            }
            _ => ownership::has_keep_policy(&object.body),
        }
    }

    /// Whether helm sets every field of the object, and not only those that differ from the base.
    /// Without a server-side apply it can do so only for the kinds that are compiled into it.
    fn overwrites(&self, object: &Object) -> bool {
        self.method != Method::ClientSide || is_built_in(&object.id.group)
    }

    /// The custom resources that helm will adopt and then leave as they are, though the chart has them
    /// otherwise. On the client's side it patches them only from the old manifest to the new.
    pub fn adopted_without_update(&self, live: &LiveObjects) -> Vec<&Arc<Object>> {
        let base = by_id(self.base);
        let is_adopted =
            |object: &&Arc<Object>| !self.overwrites(object) && !base.contains_key(&object.id);
        let differs = |object: &&Arc<Object>| {
            let live = live.get(&object.id).present();
            live.is_some_and(|live| as_written(object, live, false).is_some())
        };
        ordinary(self.new)
            .filter(is_adopted)
            .filter(differs)
            .collect()
    }

    /// The live object in the shape of `new`, if helm's write would change it. `prunes` says that helm
    /// may have written fields before that `new` lacks, which a server-side apply removes.
    fn live_if_different(&self, new: &Object, live: &Value, prunes: bool) -> Option<Arc<Object>> {
        let prunes = prunes && self.method == Method::ServerSide;
        let seen = self
            .overwrites(new)
            .then(|| as_written(new, live, prunes))?;
        seen.map(|body| Arc::new(new.with_body(body)))
    }
}

impl Diff {
    /// Turns the difference from `write.base` to `write.new` into what happens to the live objects.
    /// Where an object is unknown, the manifests decide.
    #[must_use]
    pub fn into_effects(self, write: &Write<'_>, live: &LiveObjects) -> Self {
        let (base, other, new) = (by_id(write.base), by_id(write.other), by_id(write.new));
        let (hooks, listed): (Vec<_>, Vec<_>) = self
            .objects
            .into_iter()
            .partition(|entry| entry.object.is_hook());
        let uid = |id: &ObjectId| live.get(id).present()?["metadata"]["uid"].as_str();
        // A kind without namespaces names one object under any namespace.
        let staying: HashSet<&str> = new.keys().filter_map(|id| uid(id)).collect();
        let leaves = |id: &ObjectId| uid(id).is_none_or(|uid| !staying.contains(uid));

        let listed_ids: HashSet<ObjectId> =
            listed.iter().map(|entry| entry.object.id.clone()).collect();
        let same = ordinary(write.new).filter(|object| !listed_ids.contains(&object.id));
        let mut objects = Vec::new();
        for entry in listed {
            let (id, live) = (&entry.object.id, live.get(&entry.object.id));
            if entry.change != ObjectChange::Removed {
                let (object, failed) = (Arc::clone(&entry.object), other.get(id).copied());
                objects.extend(written(write, &object, Some(entry), failed, live));
            } else if leaves(id) {
                objects.extend(dropped(write, entry, live));
            }
        }
        for object in same {
            let failed = other.get(&object.id).copied();
            objects.extend(written(write, object, None, failed, live.get(&object.id)));
        }
        for (id, object) in other {
            let owner = live
                .get(id)
                .present()
                .and_then(|live| ownership::owner(live, write.release));
            let is_forgotten = !base.contains_key(id) && !new.contains_key(id) && leaves(id);
            if is_forgotten && owner.as_ref() == Some(write.release) {
                objects.push(ObjectDiff::new(
                    ObjectChange::Kept,
                    Arc::clone(object),
                    None,
                ));
            }
        }
        objects.extend(hook_effects(write, hooks, live));
        objects.sort_by(|a, b| a.object.id.cmp(&b.object.id));
        Self { objects }
    }
}

/// What happens to an object that leaves the manifest.
fn dropped(write: &Write<'_>, mut entry: ObjectDiff, live: Live<'_>) -> Option<ObjectDiff> {
    if matches!(live, Live::Absent) {
        return None;
    }
    if write.keeps(&entry.object, live) {
        entry.change = ObjectChange::Kept;
    } else {
        entry.destroys_data = holds_data(&entry.object);
    }
    Some(entry)
}

/// What happens to an object of the new manifest. `entry` is how it differs from the base, and `failed`
/// is the object in a failed revision.
fn written(
    write: &Write<'_>,
    object: &Arc<Object>,
    entry: Option<ObjectDiff>,
    failed: Option<&Arc<Object>>,
    live: Live<'_>,
) -> Option<ObjectDiff> {
    let live = match live {
        Live::Unknown => return entry.map(ObjectDiff::marking_scale_down),
        Live::Absent => {
            return Some(ObjectDiff::new(
                ObjectChange::Added,
                Arc::clone(object),
                None,
            ));
        }
        Live::Present(live) => live,
    };
    let from_live = |seen: Arc<Object>| ObjectDiff::from_live(Arc::clone(object), seen);
    let previous = entry.as_ref().and_then(|entry| entry.previous.as_ref());
    let is_adopted = entry.is_some() && previous.is_none();
    let old = previous.unwrap_or(object);
    let prunes = is_adopted || failed.is_some_and(|failed| failed.body != old.body);
    let seen = write.live_if_different(object, live, prunes);
    let has_drifted = |old: &Object| {
        let seen = write.live_if_different(old, live, prunes);
        seen.is_some_and(|seen| prunes || shows_an_edit(&seen, old, live))
    };
    let effect = match (previous, seen) {
        (None, Some(seen)) if prunes || shows_an_edit(&seen, object, live) => from_live(seen),
        // Only helm's marks change.
        (None, None)
            if is_adopted
                && ownership::owner(live, write.release).as_ref() != Some(write.release) =>
        {
            from_live(Arc::clone(object))
        }
        (None, _) => return unfinished_handover(object, live),
        (Some(old), None) if has_already(live, old, object) => {
            return unfinished_handover(object, live);
        }
        // An edit by hand is undone along the way, so the cluster is the side to compare with.
        (Some(old), Some(seen)) if has_drifted(old) => {
            from_live(with_dropped_fields(&seen, old, object))
        }
        (Some(_), _) => entry?,
    };
    Some(effect.marking_scale_down())
}

/// A hand-over that failed half way has left two annotations, which the next write takes away.
fn unfinished_handover(object: &Arc<Object>, live: &Value) -> Option<ObjectDiff> {
    let seen = ownership::with_protection_of(&object.body, live)?;
    Some(ObjectDiff::from_live(
        Arc::clone(object),
        Arc::new(object.with_body(seen)),
    ))
}

/// Whether someone has made the live object differ from what helm wrote. It also differs where the API
/// server drops a field or a webhook rewrites it, and writing it again then changes nothing.
fn shows_an_edit(seen: &Object, written: &Object, live: &Value) -> bool {
    let mut managers = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    // Whoever only removes a key leaves no entry.
    let maps = [
        "/data",
        "/stringData",
        "/metadata/labels",
        "/metadata/annotations",
    ];
    managers.any(|entry| entry["manager"] != "helm" && entry["subresource"] != "status")
        || maps
            .iter()
            .any(|map| seen.body.pointer(map) != written.body.pointer(map))
        || seen.body["spec"]["replicas"] != written.body["spec"]["replicas"]
}

/// Whether each field that differs from `old` to `new` is exactly as `new` has it.
fn has_already(live: &Value, old: &Object, new: &Object) -> bool {
    let (old, new) = (
        as_stored_by_the_server(old, live),
        as_stored_by_the_server(new, live),
    );
    let differences = differences(&old, &new);
    !differences.is_empty()
        && differences.iter().all(|difference| {
            let pointer = difference.pointer();
            match (
                live.pointer(&pointer),
                old.pointer(&pointer),
                new.pointer(&pointer),
            ) {
                // A map that is new to the manifest may hold other keys already, such as helm's marks.
                (Some(Value::Object(has)), None, Some(Value::Object(added))) => {
                    added.iter().all(|(key, value)| has.get(key) == Some(value))
                }
                (has, _, wanted) => pointer != "/apiVersion" && has == wanted,
            }
        })
}

/// `seen`, which has only the fields of `new`, with those added that `old` has and `new` drops.
fn with_dropped_fields(seen: &Object, old: &Object, new: &Object) -> Arc<Object> {
    let mut body = seen.body.clone();
    for difference in differences(&old.body, &new.body) {
        let pointer = difference.pointer();
        if let (Some(value), None) = (old.body.pointer(&pointer), new.body.pointer(&pointer))
            && let Some((parent, name)) = pointer.rsplit_once('/')
            && let Some(Value::Object(fields)) = body.pointer_mut(parent)
        {
            fields.insert(name.replace("~1", "/").replace("~0", "~"), value.clone());
        }
    }
    Arc::new(seen.with_body(body))
}

/// An uninstall leaves the hooks alone. A hook that holds data loses it each time that it runs.
fn hook_effects(
    write: &Write<'_>,
    mut hooks: Vec<ObjectDiff>,
    live: &LiveObjects,
) -> Vec<ObjectDiff> {
    if write.operation == Operation::Uninstall {
        hooks.clear();
    }
    for hook in write.recreated_hooks_with_data() {
        if live.get(&hook.id).present().is_none() {
            continue;
        }
        let listed = hooks
            .iter()
            .position(|entry| Arc::ptr_eq(&entry.object, hook));
        let previous = listed.and_then(|index| hooks.remove(index).previous);
        let previous = previous.unwrap_or_else(|| Arc::clone(hook));
        let mut entry = ObjectDiff::new(ObjectChange::Modified, Arc::clone(hook), Some(previous));
        entry.destroys_data = true;
        hooks.push(entry);
    }
    hooks
}

/// Whether deleting the object deletes what cannot be made again from a chart.
pub fn holds_data(object: &Object) -> bool {
    ["PersistentVolumeClaim", "PersistentVolume", "Namespace"]
        .iter()
        .any(|kind| object.is("", kind))
        || object.is_crd()
        || deletes_claims(object, "whenDeleted")
}

fn deletes_claims(object: &Object, when: &str) -> bool {
    let spec = &object.body["spec"];
    object.is("apps", "StatefulSet")
        && spec["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
        && spec["volumeClaimTemplates"]
            .as_array()
            .is_some_and(|claims| !claims.is_empty())
}

impl ObjectDiff {
    /// A StatefulSet may delete the claims of the pods that it loses.
    fn marking_scale_down(mut self) -> Self {
        let replicas = |object: &Object| object.body["spec"]["replicas"].as_u64().unwrap_or(1);
        let shrinks = |old: &Arc<Object>| replicas(&self.object) < replicas(old);
        self.destroys_data |= deletes_claims(&self.object, "whenScaled")
            && self.previous.as_ref().is_some_and(shrinks);
        self
    }
}

/// Whether helm has the Go types of an API group: those of client-go, and CustomResourceDefinition.
pub fn is_built_in(group: &str) -> bool {
    const UNDER_K8S_IO: [&str; 15] = [
        "admissionregistration",
        "apiextensions",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    let start = group.strip_suffix(".k8s.io");
    !group.contains('.') || start.is_some_and(|start| UNDER_K8S_IO.contains(&start))
}
