//! Asks the API server what each workload's pod becomes, by creating one with `dryRun=All`.
//!
//! That runs the cluster's own admission, webhooks and policies included, and stores nothing. The
//! cluster is asked as it is now, so a pod is not sent where the deploy changes the rules first.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::kinds::{self, GroupKind};
use super::object::SourcedObject;
use super::report::PlannedChange;
use super::store::ObjectStore;
use super::template;

/// The fields of a pod that name an object which must exist before the pod does.
const REFERENCES: [(&str, GroupKind); 4] = [
    ("priorityClassName", kinds::PRIORITY_CLASS),
    ("runtimeClassName", kinds::RUNTIME_CLASS),
    ("serviceAccount", kinds::SERVICE_ACCOUNT),
    ("serviceAccountName", kinds::SERVICE_ACCOUNT),
];
/// The groups of the objects that configure admission.
const ADMISSION_GROUPS: [&str; 3] = [
    "admissionregistration.k8s.io",
    "gatekeeper.sh",
    "kyverno.io",
];

/// What the API server said of one workload's pod.
pub(super) enum Answer {
    /// The pod that it would store.
    Created(Value),
    /// Why it would refuse the pod.
    Denied(String),
    /// Why there is no answer, as the end of a sentence.
    Unknown(&'static str),
}

/// The answers, by the id of the workload. Empty if no API server was asked.
#[derive(Default)]
pub(crate) struct DryRuns {
    pub(super) answers: HashMap<String, Answer>,
    /// Whether the deploy changes webhooks or policies, so that an answer may not hold afterwards.
    pub(super) may_be_outdated: bool,
}

/// The pod to send for one workload.
pub(super) struct Question {
    pub(super) workload: String,
    pub(super) namespace: String,
    pub(super) pod: Value,
    /// The fields that were taken out, since they name what the deploy has yet to create.
    withheld: Vec<(&'static str, Value)>,
    /// The names of the volumes that stand in for a StatefulSet's claims.
    stand_ins: Vec<Value>,
}

impl DryRuns {
    /// The pods to send, and the answers that are clear without sending any.
    pub(super) fn prepare(store: &ObjectStore<'_>) -> (Self, Vec<Question>) {
        let written = || {
            store
                .desired
                .iter()
                .filter(|object| store.change_of(object) != PlannedChange::Unchanged)
        };
        let differs = |object: &SourcedObject, pointer: &str| {
            let (wanted, live) = (object.get(pointer), store.live_version(object));
            live.is_none_or(|live| {
                !template::is_applied(
                    wanted.unwrap_or(&Value::Null),
                    live.get(pointer).unwrap_or(&Value::Null),
                )
            })
        };
        let relabelled = written().filter(|object| {
            object.is(kinds::NAMESPACE)
                && (differs(object, "/metadata/labels") || differs(object, "/metadata/annotations"))
        });
        let ranges =
            written().filter(|object| object.is(kinds::LIMIT_RANGE) && differs(object, "/spec"));
        let dropped = store
            .live(kinds::LIMIT_RANGE)
            .filter(|range| store.deleted.contains(&range.id()));
        let changing: BTreeSet<_> = (relabelled.map(|space| &space.name))
            .chain(ranges.chain(dropped).map(|range| &range.namespace))
            .collect();
        let mut runs = Self {
            answers: HashMap::new(),
            may_be_outdated: written().any(|object| {
                ADMISSION_GROUPS
                    .iter()
                    .any(|group| object.group.ends_with(group))
            }),
        };
        let mut questions = Vec::new();
        for workload in written().filter(|object| object.makes_pods() && !store.is_restated(object))
        {
            if changing.contains(&workload.namespace) {
                runs.answers.insert(
                    workload.id(),
                    Answer::Unknown("the deploy creates or changes their namespace"),
                );
            } else if workload.is_derived {
                runs.answers
                    .insert(workload.id(), Answer::Unknown("an operator writes them"));
            } else {
                questions.extend(Question::of(store, workload));
            }
        }
        (runs, questions)
    }
}

impl Question {
    fn of(store: &ObjectStore<'_>, workload: &SourcedObject) -> Option<Self> {
        let stated = workload.get(template::pointer(workload))?;
        let mut spec = stated["spec"].as_object()?.clone();
        let mut withheld = Vec::new();
        for (field, kind) in REFERENCES {
            let named = spec
                .get(field)
                .and_then(Value::as_str)
                .and_then(|name| store.find(kind, &workload.namespace, name));
            if named.is_some_and(|named| store.live_version(named).is_none()) {
                withheld.extend(spec.remove(field).map(|name| (field, name)));
            }
        }
        let claims = workload.body["spec"]["volumeClaimTemplates"]
            .as_array()
            .into_iter()
            .flatten();
        let stand_ins: Vec<_> = claims
            .map(|claim| claim["metadata"]["name"].clone())
            .collect();
        let own = spec
            .get("volumes")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let own = own
            .filter(|volume| !stand_ins.contains(&volume["name"]))
            .cloned();
        let added = stand_ins
            .iter()
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let volumes = own.chain(added).collect();
        spec.insert("volumes".to_owned(), volumes);
        let mut metadata = template::only(&stated["metadata"], &["annotations", "labels"]);
        let stem = workload.name.trim_end_matches(['-', '.']);
        metadata.insert("generateName".to_owned(), format!("{stem}-").into());
        if !workload.is(kinds::POD) {
            // Policies often tell bare pods from those of a controller.
            let (version, kind) = match workload.kind.as_str() {
                "Deployment" => ("apps/v1", "ReplicaSet"),
                "CronJob" => ("batch/v1", "Job"),
                kind => (workload.text("/apiVersion")?, kind),
            };
            let owner = json!({"apiVersion": version, "kind": kind, "name": stem, "uid": "dry-run", "controller": true});
            metadata.insert("ownerReferences".to_owned(), json!([owner]));
        }
        Some(Self {
            workload: workload.id(),
            namespace: workload.namespace.clone(),
            pod: json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            withheld,
            stand_ins,
        })
    }

    /// The answer for a pod that the API server took, with what was changed for the request undone.
    pub(super) fn created(&self, pod: &Value) -> Answer {
        let mut spec = template::slim_spec(&pod["spec"]);
        if let Some(volumes) = spec["volumes"].as_array_mut() {
            volumes.retain(|volume| !self.stand_ins.contains(&volume["name"]));
        }
        for (field, name) in &self.withheld {
            spec[field] = name.clone();
        }
        Answer::Created(json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": spec}))
    }
}

impl Answer {
    /// Classifies the API server's refusal. Authorization, quotas and admission all answer 403, and
    /// only their wording tells them apart.
    pub(super) fn of_refusal(code: u16, message: &str) -> Self {
        match code {
            403 if message.contains("cannot create resource") => {
                Self::Unknown("you may not create pods there, even in a dry run")
            }
            // The plan counts quotas itself, since the deploy may free or raise them.
            403 if ["exceeded quota", "failed quota", "for quota"]
                .iter()
                .any(|words| message.contains(words)) =>
            {
                Self::Unknown("a ResourceQuota refuses them today")
            }
            404 => Self::Unknown("their namespace does not exist yet"),
            400 | 403 | 422 => {
                // The pod's name is drawn at random, and of no use to the reader.
                let cause = [" is forbidden: ", " is invalid: "]
                    .iter()
                    .find_map(|words| message.split_once(words));
                Self::Denied(cause.map_or(message, |(_, cause)| cause).to_owned())
            }
            _ => Self::Unknown("the dry run failed"),
        }
    }
}
