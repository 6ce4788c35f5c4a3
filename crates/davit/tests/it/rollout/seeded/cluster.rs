//! What the cluster really has, read with no code of davit's, and the changes that people make by hand.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use serde_json::{Value, json};

use super::model::{self, GROUP, Model, OBJECTS};
use crate::rollout::bed::{Bed, SANDBOX, definition, until};

const KINDS: [(&str, &str); 7] = [
    ("/api/v1", "configmap"),
    ("/api/v1", "secret"),
    ("/api/v1", "service"),
    ("/api/v1", "serviceaccount"),
    ("/api/v1", "persistentvolumeclaim"),
    ("/apis/apps/v1", "deployment"),
    ("/apis/seeded.test/v1", "widget"),
];
/// A release of another project, and one that was installed by hand.
pub(super) const FOREIGN: [&str; 2] = ["theirs", "by-hand"];
/// What `kubectl edit` calls itself.
const BY_HAND: &str = "kubectl-edit";

pub(super) fn prepare(bed: &Bed) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    SANDBOX.apply(&[definition(GROUP, schema)]).unwrap();
    bed.releases(json!([{"name": FOREIGN[0]}]));
    bed.davit(&["apply", &format!("--project={}-other", bed.namespace)])
        .exits(0);
    bed.by_hand("helm", &["install", FOREIGN[1], "./app"]);
    until("widgets are served", || {
        !bed.get(KINDS[6].0, "widgets").is_null()
    });
}

/// The objects of a namespace, and helm's records.
#[derive(PartialEq)]
pub(super) struct Snapshot {
    /// By name: the UID, and all that a chart can set.
    pub(super) objects: BTreeMap<String, (Value, Value)>,
    /// By name: the labels.
    pub(super) records: BTreeMap<String, Value>,
}

impl Snapshot {
    /// Waits until no object is half deleted.
    pub(super) fn take(bed: &Bed) -> Self {
        let mut items = Vec::new();
        until("deletions are over", || {
            let lists = KINDS.map(|(api, kind)| bed.get(api, &format!("{kind}s")));
            items = lists
                .iter()
                .flat_map(|list| list["items"].as_array().unwrap().clone())
                .collect();
            items
                .iter()
                .all(|item| item["metadata"]["deletionTimestamp"].is_null())
        });
        let (mut objects, mut records) = (BTreeMap::new(), BTreeMap::new());
        for item in items {
            let (metadata, name) = (
                &item["metadata"],
                item["metadata"]["name"].as_str().unwrap().to_owned(),
            );
            let mut annotations = metadata["annotations"]
                .as_object()
                .cloned()
                .unwrap_or_default();
            annotations.retain(|key, _| !key.contains("kubernetes.io/"));
            if metadata["labels"]["owner"] == "helm" {
                records.insert(name, metadata["labels"].clone());
            } else if !["default", "kube-root-ca.crt"].contains(&name.as_str())
                && !name.starts_with("hook-")
            {
                // A Service that is created again gets another address.
                let mut spec = item["spec"].as_object().cloned().unwrap_or_default();
                spec.retain(|key, _| !key.starts_with("clusterIP"));
                let content = json!({"labels": metadata["labels"], "annotations": annotations, "spec": spec, "data": item["data"]});
                objects.insert(name, (metadata["uid"].clone(), content));
            }
        }
        Self { objects, records }
    }

    /// The labels of a release's latest record.
    pub(super) fn latest(&self, release: &str) -> Option<&Value> {
        let own = self
            .records
            .values()
            .filter(|labels| labels["name"] == release);
        own.max_by_key(|labels| labels["version"].as_str().unwrap().parse::<u32>().unwrap())
    }

    /// Each object that differs, in the words of davit's JSON. One with a new UID is both removed and added.
    pub(super) fn changes_since(&self, before: &Self) -> BTreeSet<(String, &'static str)> {
        let mut changes = BTreeSet::new();
        for name in before.objects.keys().chain(self.objects.keys()) {
            let words: &[&str] = match (before.objects.get(name), self.objects.get(name)) {
                (old, new) if old == new => &[],
                (None, _) => &["added"],
                (_, None) => &["removed"],
                (Some(old), Some(new)) if old.0 == new.0 => &["modified"],
                _ => &["removed", "added"],
            };
            changes.extend(words.iter().map(|word| (name.clone(), *word)));
        }
        changes
    }
}

fn requests_for(bed: &Bed, name: &str) -> kube::core::Request {
    let (api, kind) = KINDS
        .iter()
        .find(|(_, kind)| name.split('-').next() == Some(kind))
        .unwrap_or(&KINDS[0]);
    kube::core::Request::new(format!("{api}/namespaces/{}/{kind}s", bed.namespace))
}

pub(super) fn delete(bed: &Bed, name: &str) -> bool {
    let request = requests_for(bed, name)
        .delete(name, &DeleteParams::default())
        .unwrap();
    SANDBOX
        .block_on(SANDBOX.client().request_text(request))
        .is_ok()
}

fn patch(bed: &Bed, name: &str, metadata: &Value) -> bool {
    let params = PatchParams {
        field_manager: Some(BY_HAND.to_owned()),
        ..PatchParams::default()
    };
    let request =
        requests_for(bed, name).patch(name, &params, &Patch::Merge(json!({"metadata": metadata})));
    SANDBOX
        .block_on(SANDBOX.client().request_text(request.unwrap()))
        .is_ok()
}

fn create(bed: &Bed, name: &str) -> bool {
    let params = PostParams {
        field_manager: Some(BY_HAND.to_owned()),
        ..PostParams::default()
    };
    let request =
        requests_for(bed, name).create(&params, model::plain(name).to_string().into_bytes());
    SANDBOX
        .block_on(SANDBOX.client().request_text(request.unwrap()))
        .is_ok()
}

/// Changes the cluster, and says how. `None` if the change that was drawn does not apply.
///
/// A diff without `--live` does not look at the objects of a release that is unchanged, so the releases that
/// the object may belong to are changed too.
pub(super) fn edit_by_hand(bed: &Bed, model: &mut Model, random: &mut impl Rng) -> Option<String> {
    let name = *OBJECTS.choose(random)?;
    let (what, is_done) = match random.random_range(0..6) {
        0 | 1 => ("delete", delete(bed, name)),
        2 => (
            "edit",
            patch(bed, name, &json!({"labels": {"value": "edited"}})),
        ),
        3 => (
            "add a label to",
            patch(bed, name, &json!({"labels": {"added": "yes"}})),
        ),
        4 => (
            "annotate keep on",
            patch(
                bed,
                name,
                &json!({"annotations": {"helm.sh/resource-policy": "keep"}}),
            ),
        ),
        _ => ("create", create(bed, name)),
    };
    if let Some(release) = model.objects.get(name).map(|object| object.release) {
        model.touch(release);
    }
    is_done.then(|| format!("{what} {name} by hand"))
}
