//! What each workload of the deploy asks for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use davit_api::convert::{Storage, pod_shape};
use davit_capacity::Pod;
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::Value;

use super::admission::{Admission, AdmissionDenial};
use super::kinds;
use super::object::{SourcedObject, field_path};
use super::quota::QuotaUsage;
use super::report::PlannedChange;
use super::store::ObjectStore;
use super::template;
use crate::Error;

const HOOK: &str = "helm.sh/hook";

/// A workload other than a DaemonSet.
pub(super) struct Workload<'a> {
    pub(super) object: &'a SourcedObject,
    pub(super) id: String,
    pub(super) pod: Arc<Pod>,
    pub(super) quota_usage: QuotaUsage,
    pub(super) denial: Option<AdmissionDenial>,
    /// Its pods once the deploy has settled.
    pub(super) replicas: u32,
    /// The pods of a job or a hook, which go away again.
    pub(super) run_once: u32,
    /// What the deploy does to the pods that it has now.
    pub(super) update: Update,
    /// How many pods an update may add before it removes any.
    pub(super) surge: u32,
    /// Whether an update cannot start without a surge pod.
    pub(super) needs_surge: bool,
}

/// What a deploy does to a workload's running pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Update {
    /// They keep running.
    None,
    /// New pods of the same size replace them.
    SameSize,
    /// New pods replace them that ask for no more of anything.
    Smaller,
    /// New pods replace them that are larger, or need other nodes.
    Different,
}

/// The autoscalers' bounds, by the id of their target.
pub(super) struct Autoscalers(HashMap<String, (u32, u32)>);

impl Autoscalers {
    pub(super) fn of(store: &ObjectStore<'_>) -> Result<Self, Error> {
        let mut bounds = HashMap::new();
        let forms = [
            (
                kinds::HPA,
                ("/spec/minReplicas", 1),
                ("/spec/maxReplicas", 1),
            ),
            (
                kinds::SCALED_OBJECT,
                ("/spec/minReplicaCount", 0),
                ("/spec/maxReplicaCount", 100),
            ),
        ];
        for (kind, min, max) in forms {
            for scaler in store.after(kind) {
                let target_kind = scaler
                    .text("/spec/scaleTargetRef/kind")
                    .unwrap_or("Deployment");
                let target = scaler.text("/spec/scaleTargetRef/name").unwrap_or_default();
                let min = scaler.count(min.0)?.unwrap_or(min.1);
                let max = scaler.count(max.0)?.unwrap_or(max.1).max(min);
                bounds.insert(
                    format!("{}/{target_kind}/{target}", scaler.namespace),
                    (min, max),
                );
            }
        }
        Ok(Self(bounds))
    }
}

/// Turns the objects of a deploy into [`Workload`]s.
pub(super) struct WorkloadReader<'a, 'w> {
    pub(super) store: &'w ObjectStore<'a>,
    pub(super) admission: &'w Admission,
    pub(super) storage: &'w Storage,
    pub(super) autoscalers: Autoscalers,
    pub(super) at_max: bool,
}

impl<'a> WorkloadReader<'a, '_> {
    /// Returns `None` for a hook that this deploy does not run. `running` is one of the workload's
    /// present pods, if it has any.
    pub(super) fn read(
        &self,
        object: &'a SourcedObject,
        running: Option<&Pod>,
    ) -> Result<Option<Workload<'a>>, Error> {
        let change = self.store.change_of(object);
        let hook = object.annotation(HOOK);
        if hook.is_some_and(|events| !runs(events, change)) {
            return Ok(None);
        }
        let live = self.store.live_version(object).filter(|_| hook.is_none());
        let (mut pod, spec) = self.shape(object)?;
        pod.spread_by_default = !is_job(object) && !object.is(kinds::POD);
        let (replicas, run_once) = if is_job(object) {
            let done =
                change == PlannedChange::Unchanged || (object.is(kinds::JOB) && live.is_some());
            (0, if done { 0 } else { job_pods(object)? })
        } else if hook.is_some() {
            (0, self.replicas(object, live)?)
        } else {
            (self.replicas(object, live)?, 0)
        };
        let update = match running {
            Some(running) if replicas > 0 && change != PlannedChange::Unchanged => {
                self.update(object, live, &pod, running)
            }
            _ => Update::None,
        };
        let (surge, needs_surge) = if update == Update::None {
            (0, false)
        } else {
            surge(object, replicas)?
        };
        Ok(Some(Workload {
            object,
            id: object.id(),
            pod: Arc::new(pod),
            quota_usage: QuotaUsage::of(&spec),
            denial: self.admission.denial(&object.namespace, &spec),
            replicas,
            run_once,
            update,
            surge,
            needs_surge,
        }))
    }

    fn shape(&self, object: &SourcedObject) -> Result<(Pod, PodSpec), Error> {
        let template = template::read(object)?;
        let mut spec = template.spec.unwrap_or_default();
        self.admission.apply(&object.namespace, &mut spec);
        let labels: BTreeMap<_, _> = template
            .metadata
            .and_then(|metadata| metadata.labels)
            .unwrap_or_default();
        let name = format!("{} {}", object.kind, object.name);
        let path = field_path(&format!("{}/spec", template::pointer(object)));
        let pod = pod_shape(
            &name,
            &path,
            &object.namespace,
            &labels,
            &spec,
            self.storage,
        );
        Ok((pod.map_err(|error| object.error(error))?, spec))
    }

    fn replicas(&self, object: &SourcedObject, live: Option<&SourcedObject>) -> Result<u32, Error> {
        if object.is(kinds::POD) {
            let phase = live.and_then(|pod| pod.text("/status/phase"));
            return Ok(u32::from(!matches!(phase, Some("Succeeded" | "Failed"))));
        }
        let stated = object.count("/spec/replicas")?;
        let current = live
            .map(|live| live.count("/spec/replicas"))
            .transpose()?
            .flatten();
        let unchanged = self.store.change_of(object) == PlannedChange::Unchanged;
        Ok(match self.autoscalers.0.get(&object.id()) {
            Some(&(_, max)) if self.at_max => max,
            Some(&(min, max)) => current.or(stated).unwrap_or(min).clamp(min, max),
            None if unchanged => current.or(stated).unwrap_or(1),
            None => stated.or(current).unwrap_or(1),
        })
    }

    /// How the new pods differ from the present ones. The cluster's template is the better thing to
    /// compare with, since webhooks may have changed the running pod.
    fn update(
        &self,
        object: &SourcedObject,
        live: Option<&SourcedObject>,
        pod: &Pod,
        running: &Pod,
    ) -> Update {
        let old = live
            .and_then(|live| self.shape(live).ok())
            .map(|(old, _)| old);
        let old = old.as_ref().unwrap_or(running);
        let same_place = old.node_selector == pod.node_selector
            && old.node_affinity == pod.node_affinity
            && old.host_ports == pod.host_ports
            && old.host_network == pod.host_network;
        let template = |object: &'_ SourcedObject| {
            object
                .get(template::pointer(object))
                .cloned()
                .unwrap_or_default()
        };
        if !same_place
            || pod
                .requests
                .iter()
                .any(|(name, amount)| amount > old.requests.get(name))
        {
            Update::Different
        } else if pod.requests != old.requests {
            Update::Smaller
        } else if live.is_some_and(|live| !template::is_applied(&template(object), &template(live)))
        {
            Update::SameSize
        } else {
            Update::None
        }
    }
}

fn is_job(object: &SourcedObject) -> bool {
    object.is(kinds::JOB) || object.is(kinds::CRON_JOB)
}

/// Whether a hook with these events runs in this deploy.
fn runs(events: &str, change: PlannedChange) -> bool {
    events.split(',').any(|event| match event.trim() {
        "pre-install" | "post-install" => {
            matches!(change, PlannedChange::Install | PlannedChange::Unknown)
        }
        "pre-upgrade" | "post-upgrade" => {
            matches!(change, PlannedChange::Upgrade | PlannedChange::Unknown)
        }
        _ => false,
    })
}

/// How many pods a Job, or one Job of a CronJob, runs at once.
fn job_pods(object: &SourcedObject) -> Result<u32, Error> {
    let spec = if object.is(kinds::CRON_JOB) {
        "/spec/jobTemplate/spec"
    } else {
        "/spec"
    };
    if object.body["spec"]["suspend"] == true {
        return Ok(0);
    }
    let parallelism = object.count(&format!("{spec}/parallelism"))?.unwrap_or(1);
    Ok(parallelism.min(
        object
            .count(&format!("{spec}/completions"))?
            .unwrap_or(u32::MAX),
    ))
}

/// A Deployment's surge, and whether it may take no pod away first. Other kinds have none.
fn surge(object: &SourcedObject, replicas: u32) -> Result<(u32, bool), Error> {
    if !object.is(kinds::DEPLOYMENT) || object.text("/spec/strategy/type") == Some("Recreate") {
        return Ok((0, false));
    }
    let pods = |field: &str| {
        let pointer = format!("/spec/strategy/rollingUpdate/{field}");
        let percent = match object.get(&pointer) {
            None => Some(25),
            Some(Value::String(text)) => text
                .strip_suffix('%')
                .and_then(|number| number.parse::<u32>().ok()),
            Some(_) => return Ok(f64::from(object.count(&pointer)?.unwrap_or(0))),
        };
        let percent = percent
            .ok_or_else(|| object.invalid(&pointer, "is neither a number nor a percentage"))?;
        Ok::<_, Error>(f64::from(percent) * f64::from(replicas) / 100.0)
    };
    let surge = (pods("maxSurge")?.ceil() as u32).min(replicas);
    Ok((surge, surge > 0 && pods("maxUnavailable")? < 1.0))
}

impl Workload<'_> {
    /// Whether it is a job or a hook, whose present pods the deploy leaves alone.
    pub(super) fn is_job_or_hook(&self) -> bool {
        is_job(self.object) || self.object.annotation(HOOK).is_some()
    }

    /// Whether a StatefulSet will have a pod with this number.
    pub(super) fn has_ordinal(&self, ordinal: u32) -> bool {
        let first = self
            .object
            .count("/spec/ordinals/start")
            .ok()
            .flatten()
            .unwrap_or(0);
        ordinal
            .checked_sub(first)
            .is_some_and(|index| index < self.replicas)
    }
}
