//! What each workload of the deploy asks for.

use std::collections::HashMap;
use std::sync::Arc;

use davit_api::convert::{Storage, VolumeSource};
use davit_capacity::Pod;
use serde_json::Value;

use super::admission::{AdmissionDenial, containers};
use super::caveats::Caveats;
use super::live_pods::{PodShape, has_ended};
use super::object::SourcedObject;
use super::pods::PodAdmitter;
use super::quota::QuotaUsage;
use super::report::PlannedChange;
use super::store::ObjectStore;
use super::{kinds, reduce, template};
use crate::Error;

const HOOK: &str = "helm.sh/hook";

/// A workload other than a DaemonSet.
pub(super) struct Workload<'a> {
    pub(super) object: &'a SourcedObject,
    pub(super) id: String,
    pub(super) pod: Arc<Pod>,
    /// The volumes that its pod template names. A StatefulSet's claim templates come on top.
    pub(super) volumes: Vec<VolumeSource>,
    /// Whether its pods have `resourceClaims`. They are not planned, since no node would be known to do.
    pub(super) claims_devices: bool,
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
        // An operator may scale its pods itself.
        for object in store.desired.iter().filter(|object| object.is_derived) {
            if let Some(max) = object.count("/spec/maxReplicas")? {
                let min = object.count("/spec/minReplicas")?.unwrap_or(0);
                bounds.insert(object.id(), (min, max.max(min)));
            }
        }
        Ok(Self(bounds))
    }
}

/// Turns the objects of a deploy into [`Workload`]s.
pub(super) struct WorkloadReader<'a, 'w> {
    pub(super) store: &'w ObjectStore<'a>,
    pub(super) admitter: &'w PodAdmitter<'a, 'w>,
    pub(super) storage: &'w Storage,
    pub(super) autoscalers: Autoscalers,
    pub(super) at_max: bool,
}

impl<'a> WorkloadReader<'a, '_> {
    /// Returns `None` for a hook that this deploy does not run. `running` is one of the workload's
    /// pods that are on a node, and `present` the number of all that it has.
    pub(super) fn read(
        &self,
        object: &'a SourcedObject,
        running: Option<&PodShape>,
        present: u32,
        caveats: &mut Caveats,
    ) -> Result<Option<Workload<'a>>, Error> {
        let change = self.store.change_of(object);
        let hook = object.annotation(HOOK);
        if hook.is_some_and(|events| !runs(events, change)) {
            return Ok(None);
        }
        let live = self.store.live_version(object).filter(|_| hook.is_none());
        let (replicas, run_once) = if is_job(object) {
            let done = change == PlannedChange::Unchanged
                || (!object.is(kinds::CRON_JOB) && live.is_some())
                || (object.is_derived && present > 0);
            (0, if done { 0 } else { job_pods(object)? })
        } else if hook.is_some() {
            (0, self.replicas(object, live, present)?)
        } else {
            (self.replicas(object, live, present)?, 0)
        };
        let mut found = Caveats::default();
        let mut admitted = self.admitter.admit(object, &mut found)?;
        let update = match running {
            Some(running) if replicas > 0 && change != PlannedChange::Unchanged => {
                match self.update(
                    object,
                    live,
                    &admitted.shape(object, self.storage)?,
                    &running.pod,
                ) {
                    Update::None => Update::None,
                    // No replacement would be created, so none can stand for the present pods.
                    _ if admitted.denial.is_some() => Update::Different,
                    update => update,
                }
            }
            _ => Update::None,
        };
        let (surge, needs_surge) = if update == Update::None {
            (0, false)
        } else {
            surge(object, replicas)?
        };
        if update == Update::None
            && running.is_some()
            && object.is(kinds::DEPLOYMENT)
            && live.is_some_and(reduce::is_reduced)
        {
            caveats.assume(
                "The surge of a change to only variables, arguments or annotations, which the snapshot leaves out",
                [object.id()],
            );
        }
        if run_once > 0 || replicas > present || update != Update::None {
            caveats.extend(found);
        }
        let same_revision = running.filter(|_| update == Update::None && !is_job(object));
        admitted.add_controller_labels(object, same_revision.map(|shape| &*shape.pod));
        let mut pod = admitted.shape(object, self.storage)?;
        pod.spread_by_default = !is_job(object) && !object.is(kinds::POD);
        if let Some((live, running)) = live
            .zip(running)
            .filter(|_| !self.admitter.has_answer(object))
        {
            self.add_injected_requests(&mut pod, live, running);
        }
        let claims = format!("{}/spec/resourceClaims/0", template::pointer(object));
        Ok(Some(Workload {
            object,
            id: object.id(),
            pod: Arc::new(pod),
            volumes: VolumeSource::of(&admitted.spec),
            claims_devices: object.get(&claims).is_some(),
            quota_usage: QuotaUsage::of(&admitted.spec),
            denial: admitted.denial,
            replicas,
            run_once,
            update,
            surge,
            needs_surge,
        }))
    }

    /// A template's pod without asking the API server, and its number of containers.
    fn emulated(&self, object: &SourcedObject) -> Option<(Pod, usize)> {
        let admitted = self
            .admitter
            .emulate(object, &mut Caveats::default())
            .ok()?;
        Some((
            admitted.shape(object, self.storage).ok()?,
            containers(&admitted.spec).count(),
        ))
    }

    /// A running pod with more containers than its template shows what a webhook adds to the next.
    fn add_injected_requests(&self, pod: &mut Pod, live: &SourcedObject, running: &PodShape) {
        if let Some((stated, containers)) = self.emulated(live)
            && running.containers > containers
        {
            let added = running
                .pod
                .requests
                .iter()
                .map(|(name, amount)| (name, amount - stated.requests.get(name)));
            pod.requests
                .add(&added.filter(|(_, amount)| *amount > 0).collect(), 1);
        }
    }

    fn replicas(
        &self,
        object: &SourcedObject,
        live: Option<&SourcedObject>,
        present: u32,
    ) -> Result<u32, Error> {
        if object.is(kinds::POD) {
            return Ok(u32::from(!live.is_some_and(has_ended)));
        }
        let stated = object.count("/spec/replicas")?;
        let current = live
            .map(|live| live.count("/spec/replicas"))
            .transpose()?
            .flatten();
        // The cluster's own copy of an operator's resource is seldom at hand, but its pods are.
        let is_scaled = stated.is_none() || self.autoscalers.0.contains_key(&object.id());
        let current =
            current.or(Some(present).filter(|&count| object.is_derived && is_scaled && count > 0));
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
        // Like is compared with like: two templates both without what only the API server knows.
        let templates = live
            .and_then(|live| self.emulated(live))
            .zip(self.emulated(object));
        let (old, pod) = templates
            .as_ref()
            .map_or((running, pod), |((old, _), (new, _))| (old, new));
        let same_place = old.node_selector == pod.node_selector
            && old.node_affinity == pod.node_affinity
            && old.host_ports == pod.host_ports
            && old.host_network == pod.host_network;
        let template = |object: &'_ SourcedObject| {
            let whole = object
                .get(template::pointer(object))
                .unwrap_or(&Value::Null);
            if live.is_some_and(reduce::is_reduced) {
                reduce::pod_template(whole)
            } else {
                whole.clone()
            }
        };
        let may_roll = object.is_derived && object.get("/spec/strategy").is_some();
        if !same_place
            || pod
                .requests
                .iter()
                .any(|(name, amount)| amount > old.requests.get(name))
        {
            Update::Different
        } else if pod.requests != old.requests {
            Update::Smaller
        } else if live.map_or(may_roll, |live| {
            !template::is_applied(&template(object), &template(live))
        }) {
            Update::SameSize
        } else {
            Update::None
        }
    }
}

fn is_job(object: &SourcedObject) -> bool {
    object.is(kinds::JOB)
        || object.is(kinds::CRON_JOB)
        || (object.is_derived && object.get("/spec/parallelism").is_some())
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

/// A Deployment's surge, and whether it may take no pod away first. Most other kinds have none.
fn surge(object: &SourcedObject, replicas: u32) -> Result<(u32, bool), Error> {
    let rolls = object.is(kinds::DEPLOYMENT)
        || (object.is_derived && object.get("/spec/strategy").is_some());
    if !rolls || object.text("/spec/strategy/type") == Some("Recreate") {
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
