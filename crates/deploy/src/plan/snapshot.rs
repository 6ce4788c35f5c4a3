//! What a plan keeps of a cluster, whether it is listed or read from a file.

use std::sync::Arc;

use davit_api::inventory::{Prices, Published, Subnets};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::caveats::Caveats;
use super::kinds::{self, GroupKind};
use super::live_pods::{LivePods, has_ended};
use super::object::SourcedObject;
use super::template::only;
use crate::Error;

/// The most objects and pods that are kept, which bounds the memory.
const MAX_OBJECTS: usize = 1_000_000;
const HELM_RELEASE: &str = "meta.helm.sh/release-name";
/// Kinds of which a dump may hold many, and which no plan reads.
const IGNORED_KINDS: [&str; 9] = [
    "ControllerRevision",
    "CustomResourceDefinition",
    "EndpointSlice",
    "Endpoints",
    "Event",
    "Lease",
    "Secret",
    "Service",
    "VolumeAttachment",
];

/// The kinds without which a plan still counts as complete.
const MINOR_KINDS: [GroupKind; 8] = [
    kinds::CAPACITY_BUFFER,
    kinds::COMMITMENT,
    kinds::CSI_NODE,
    kinds::NODE_OVERLAY,
    kinds::POD_BUDGET,
    kinds::POD_TEMPLATE,
    kinds::SECURITY_GROUP_POLICY,
    kinds::SERVICE_ACCOUNT,
];

/// A cluster's objects, without the fields that no plan reads.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// All but the pods. A bare pod is here too if a deploy may state it again.
    pub(super) objects: Vec<SourcedObject>,
    pub(super) pods: LivePods,
    /// The kinds that the API server has listed, or does not have.
    pub(super) listed: Vec<String>,
    /// The kinds that could not be listed.
    pub(super) unread: Vec<UnreadKind>,
}

/// A kind that the API server has, and did not list.
#[derive(Deserialize, Serialize)]
pub(super) struct UnreadKind {
    pub(super) kind: String,
    /// The name of its resource.
    pub(super) resource: String,
    /// What the server said, as when a conversion webhook is down. `None` if the user lacks the right.
    pub(super) failure: Option<String>,
}

/// The first object of a file from `davit snapshot`. It tells a kind of which the cluster has no
/// object from one that was not read.
#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub(super) listed: Vec<String>,
    pub(super) unread: Vec<UnreadKind>,
}

impl Manifest {
    const KIND: GroupKind = ("davit.dev", "Snapshot");
    const API_VERSION: &str = "davit.dev/v1";

    pub(super) fn to_object(&self) -> Value {
        json!({"apiVersion": Self::API_VERSION, "kind": Self::KIND.1, "metadata": {"name": "cluster"}, "spec": self})
    }

    fn of(object: &SourcedObject) -> Result<Self, Error> {
        if object.text("/apiVersion") != Some(Self::API_VERSION) {
            return Err(object.invalid("/apiVersion", "is that of a later davit"));
        }
        object.decode_part("/spec", object.body["spec"].clone())
    }
}

impl Snapshot {
    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.pods.len() == 0
    }

    pub(super) fn name_unread_kinds(&self, caveats: &mut Caveats) {
        for unread in &self.unread {
            let (what, resource) = match &unread.failure {
                None => ("What you may not list", unread.resource.clone()),
                Some(cause) => (
                    "What the API server failed to list",
                    format!("{} ({cause})", unread.resource),
                ),
            };
            if MINOR_KINDS.iter().any(|kind| kind.1 == unread.kind) {
                caveats.assume(&format!("{what}, and seldom matters"), [resource]);
            } else {
                caveats.not_counted(what, [resource]);
            }
        }
    }

    pub(super) fn add(&mut self, mut object: SourcedObject) -> Result<(), Error> {
        if self.objects.len() + self.pods.len() >= MAX_OBJECTS {
            return Err(object.error(format!(
                "the cluster has more than the limit of {MAX_OBJECTS} objects"
            )));
        }
        if object.is(Manifest::KIND) {
            let manifest = Manifest::of(&object)?;
            self.listed.extend(manifest.listed);
            self.unread.extend(manifest.unread);
            return Ok(());
        }
        let is_owned = object.get("/metadata/ownerReferences/0").is_some();
        let is_read = if object.is(kinds::POD) {
            self.pods.add(&object)?;
            !is_owned && (has_ended(&object) || object.annotation(HELM_RELEASE).is_some())
        } else if object.is(kinds::CONFIG_MAP) {
            [Subnets::NAME, Prices::NAME].contains(&object.name.as_str())
        } else {
            !(IGNORED_KINDS.contains(&object.kind.as_str())
                || (object.is(kinds::REPLICA_SET) && is_owned))
        };
        if is_read {
            object.body = Arc::new(slim(&object));
            self.objects.push(object);
        }
        Ok(())
    }
}

fn slim(object: &SourcedObject) -> Value {
    let mut body = Value::clone(&object.body);
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.remove("managedFields");
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
    }
    let keep = |body: &mut Value, field: &str, keys: &[&str]| {
        if body[field].is_object() {
            body[field] = only(&body[field], keys).into();
        }
    };
    if object.is(kinds::NODE) {
        keep(
            &mut body,
            "metadata",
            &["annotations", "deletionTimestamp", "labels", "name", "uid"],
        );
        keep(
            &mut body,
            "status",
            &["addresses", "allocatable", "conditions"],
        );
        if let Some(Value::Array(conditions)) = body.pointer_mut("/status/conditions") {
            conditions.retain(|condition| condition["type"] == "Ready");
        }
    } else if object.is(kinds::JOB) {
        body = json!({"metadata": body["metadata"]});
    } else if object.makes_pods() || object.is(kinds::VOLUME) || object.is(kinds::VOLUME_CLAIM) {
        keep(&mut body, "status", &["phase", "replicas"]);
        if object.is(kinds::DAEMON_SET) {
            body["status"].take();
        }
    }
    body
}
