//! From a namespace's pods and events to the causes of one release. Pure.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::manifest::{Manifest, Object};

pub(super) const LOG_LINES: usize = 5;
/// Allows for the cluster's clock, and for event times being cut to seconds.
const EVENT_SLACK: SignedDuration = SignedDuration::from_secs(5);

/// One thing that holds a release up. Its text comes from the cluster, unmasked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The object of the release that it concerns, such as `Deployment web`.
    pub object: String,
    /// What is the matter, on one line.
    pub problem: String,
    /// False where nothing is wrong, and the object only takes its time.
    pub is_fault: bool,
    /// The last lines that a failed container wrote.
    pub log: Vec<String>,
}

impl Cause {
    /// Whether a pod cannot start. One that runs and fails its probes may only be slow.
    pub fn keeps_pod_from_starting(&self) -> bool {
        self.is_fault && !self.problem.starts_with("Unhealthy")
    }

    /// Whether it concerns one of the chart's hooks.
    pub fn is_of_hook(&self) -> bool {
        self.object.starts_with("hook ")
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.object, self.problem)
    }
}

/// The pods and events of one namespace.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) pods: Vec<Value>,
    pub(super) events: Vec<Value>,
}

pub(super) struct Finding {
    pub(super) cause: Cause,
    /// The log that would tell more.
    pub(super) log: Option<Log>,
}

pub(super) struct Log {
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) container: String,
    pub(super) previous: bool,
}

/// Whether helm may wait for the object.
pub(super) fn is_watched(object: &Object) -> bool {
    let makes_pods_now = object.pod().is_some() && object.id.kind != "CronJob";
    !object.is_test()
        && (makes_pods_now || object.is("", "PersistentVolumeClaim") || object.is("", "Service"))
}

/// At most one finding for each object of the manifest in `namespace`.
pub(super) fn explain(
    manifest: &Manifest,
    namespace: &str,
    snapshot: &Snapshot,
    since: Timestamp,
) -> Vec<Finding> {
    let here =
        |object: &&std::sync::Arc<Object>| object.id.namespace == namespace && is_watched(object);
    let objects = manifest.objects().iter().filter(here);
    objects
        .filter_map(|object| explain_object(object, snapshot, since))
        .collect()
}

fn explain_object(object: &Object, snapshot: &Snapshot, since: Timestamp) -> Option<Finding> {
    let mut pods: Vec<&Value> = snapshot
        .pods
        .iter()
        .filter(|pod| owns(object, pod))
        .collect();
    // The newest pod is of the revision that is being rolled out.
    pods.sort_by_key(|pod| std::cmp::Reverse(text(&pod["metadata"]["creationTimestamp"])));
    let unready: Vec<&Value> = pods.iter().copied().filter(|pod| !is_ready(pod)).collect();
    let fault = unready
        .iter()
        .find_map(|pod| pod_fault(pod, snapshot))
        .or_else(|| {
            // A controller that cannot create pods backs off, so its last complaint may be old.
            let is_stuck = pods.is_empty() && object.pod().is_some() && !object.is_hook();
            let newest_pod = pods
                .first()
                .and_then(|pod| text(&pod["metadata"]["creationTimestamp"]).parse().ok());
            // A pod that was created after the complaint shows that it is settled.
            let is_fresh = |time| time >= since - EVENT_SLACK && newest_pod < Some(time);
            let is_current = |event: &Value| is_stuck || time_of(event).is_some_and(is_fresh);
            let event = latest(snapshot, |event| {
                is_about(object, &event["involvedObject"]) && is_current(event)
            })?;
            Some(Fault::new(event_problem(event)))
        });
    let is_fault = fault.is_some();
    let progress = || match (object.is_hook(), unready.len()) {
        (true, _) if !pods.is_empty() => Some("is running".to_owned()),
        (_, 0) => None,
        (_, count) => Some(format!(
            "{} of {} pods ready",
            pods.len() - count,
            pods.len()
        )),
    };
    let Fault {
        problem,
        log,
        last_words,
    } = fault.or_else(|| progress().map(Fault::new))?;
    let role = if object.is_hook() { "hook " } else { "" };
    let object = format!("{role}{} {}", object.id.kind, object.id.name);
    let problem = problem.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(Finding {
        cause: Cause {
            object,
            problem,
            is_fault,
            log: last_words,
        },
        log,
    })
}

struct Fault {
    problem: String,
    log: Option<Log>,
    /// The container's termination message, which stands in where the log cannot be had.
    last_words: Vec<String>,
}

impl Fault {
    fn new(problem: String) -> Self {
        Self {
            problem,
            log: None,
            last_words: Vec::new(),
        }
    }
}

fn pod_fault(pod: &Value, snapshot: &Snapshot) -> Option<Fault> {
    let status = &pod["status"];
    if let Some(scheduled) =
        condition(pod, "PodScheduled").filter(|condition| condition["status"] == "False")
    {
        // The rest of the message says why preemption would not help either.
        let verdict = text(&scheduled["message"])
            .split(" preemption:")
            .next()
            .unwrap_or_default();
        let verdict = verdict
            .split(" no new claims")
            .next()
            .unwrap_or_default()
            .trim_end_matches('.');
        return Some(Fault::new(format!(
            "no node can take its pod{}: {verdict}",
            requests(pod)
        )));
    }
    let mut containers =
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    containers
        .find_map(|container| container_fault(pod, container))
        .or_else(|| {
            if status["phase"] == "Failed" {
                return Some(Fault::new(format!(
                    "its pod failed: {} {}",
                    text(&status["reason"]),
                    text(&status["message"])
                )));
            }
            let is_own = |event: &Value| event["involvedObject"]["uid"] == pod["metadata"]["uid"];
            // Once it runs, only its probes can hold it up.
            let still_applies = |reason: &str| match status["phase"].as_str() {
                Some("Running") => reason == "Unhealthy",
                _ => reason != "FailedScheduling",
            };
            let event = latest(snapshot, |event| {
                is_own(event) && still_applies(text(&event["reason"]))
            })?;
            Some(Fault::new(event_problem(event)))
        })
}

fn container_fault(pod: &Value, container: &Value) -> Option<Fault> {
    let name = text(&container["name"]);
    let waiting = &container["state"]["waiting"];
    let failed = |verb: &str, ending: &Value, previous: bool| {
        let how = match (ending["exitCode"].as_i64(), text(&ending["reason"])) {
            (None, _) => String::new(),
            (Some(code), "" | "Error") => format!(" with exit code {code}"),
            (Some(code), reason) => format!(" with exit code {code} ({reason})"),
        };
        let log = Log {
            namespace: text(&pod["metadata"]["namespace"]).to_owned(),
            pod: text(&pod["metadata"]["name"]).to_owned(),
            container: name.to_owned(),
            previous,
        };
        let problem = format!("container {name} {verb}{how}");
        Some(Fault {
            problem,
            log: Some(log),
            last_words: last_lines(text(&ending["message"])),
        })
    };
    let ended = &container["state"]["terminated"];
    if ended["exitCode"].as_i64().is_some_and(|code| code != 0) {
        return failed("failed", ended, false);
    }
    let problem = match text(&waiting["reason"]) {
        "" | "ContainerCreating" | "PodInitializing" => return None,
        "CrashLoopBackOff" => {
            return failed(
                "is in a crash loop (CrashLoopBackOff)",
                &container["lastState"]["terminated"],
                true,
            );
        }
        reason @ ("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName"
        | "ErrImageNeverPull") => {
            format!(
                "image {} cannot be pulled ({reason})",
                text(&container["image"])
            )
        }
        reason => format!("container {name} cannot start ({reason})"),
    };
    Some(Fault::new(match text(&waiting["message"]) {
        "" => problem,
        message => format!("{problem}: {message}"),
    }))
}

fn event_problem(event: &Value) -> String {
    let message = text(&event["message"]);
    match text(&event["reason"]) {
        "FailedCreatePodSandBox" if message.contains("IP address") => {
            format!("its pod gets no address, so the node's subnet may be full: {message}")
        }
        "FailedCreate" => {
            // The pod's name differs with every attempt, and says nothing.
            let why = message
                .split_once("is forbidden: ")
                .map_or(message, |(_, why)| why);
            format!("cannot create pods: {why}")
        }
        reason => format!("{reason}: {message}"),
    }
}

/// What the containers ask for, as in ` (requests 8 CPU, 1Gi memory)`.
fn requests(pod: &Value) -> String {
    let amounts = |resource: &str, unit: &str| {
        let each = items(&pod["spec"]["containers"])
            .filter_map(|c| c["resources"]["requests"][resource].as_str());
        let each: Vec<&str> = each.collect();
        (!each.is_empty()).then(|| format!("{} {unit}", each.join(" + ")))
    };
    let asked: Vec<String> = [amounts("cpu", "CPU"), amounts("memory", "memory")]
        .into_iter()
        .flatten()
        .collect();
    if asked.is_empty() {
        String::new()
    } else {
        format!(" (requests {})", asked.join(", "))
    }
}

fn owns(object: &Object, pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    metadata["deletionTimestamp"].is_null()
        && if object.is("", "Pod") {
            metadata["name"] == object.id.name.as_str()
        } else {
            items(&metadata["ownerReferences"]).any(|owner| is_about(object, owner))
        }
}

/// Whether a reference names the object, or a ReplicaSet of it: `NAME-HASH`.
fn is_about(object: &Object, reference: &Value) -> bool {
    let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
    let is_its_set = || {
        name.rsplit_once('-')
            .is_some_and(|(owner, _)| owner == object.id.name)
    };
    (kind == object.id.kind && name == object.id.name)
        || (kind == "ReplicaSet"
            && matches!(object.id.kind.as_str(), "Deployment" | "Rollout")
            && is_its_set())
}

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready["status"] == "True")
}

fn condition<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&pod["status"]["conditions"]).find(|condition| condition["type"] == kind)
}

fn latest(snapshot: &Snapshot, wanted: impl Fn(&Value) -> bool) -> Option<&Value> {
    snapshot
        .events
        .iter()
        .filter(|event| wanted(event))
        .max_by_key(|event| time_of(event))
}

fn time_of(event: &Value) -> Option<Timestamp> {
    let times = [
        &event["series"]["lastObservedTime"],
        &event["lastTimestamp"],
        &event["eventTime"],
    ];
    times
        .into_iter()
        .find_map(|time| time.as_str()?.parse().ok())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|&line| line.to_owned())
        .collect()
}
