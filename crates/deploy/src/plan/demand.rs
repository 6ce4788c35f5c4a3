//! The pods that a deploy adds, and those that it leaves where they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_api::convert::{self, Storage};
use davit_capacity::{Cause, DaemonSet, PodGroup, Unplaced};
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::admission::Admission;
use super::object::SourcedObject;
use super::quota::{QuotaUsage, Quotas};
use super::report::WorkloadRow;
use super::store::ObjectStore;
use super::workload::{Autoscalers, Update, Workload, WorkloadReader};
use super::{kinds, template, volumes};
use crate::Error;

/// The point of the deploy for which pods are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DeployPhase {
    /// Every surge, hook and job at once.
    Peak,
    /// Once updates, hooks and jobs have finished.
    Steady,
}

/// A pod of the cluster that has not ended and is not being deleted.
struct LivePod<'a> {
    object: &'a SourcedObject,
    node: Option<String>,
    group: PodGroup,
    quota_usage: QuotaUsage,
}

/// The pods of one [`DeployPhase`].
#[derive(Default)]
pub(super) struct Pods {
    /// The pods that need a node.
    pub(super) waiting: Vec<PodGroup>,
    /// The pods that keep running, by the name of their node.
    pub(super) staying: HashMap<String, Vec<PodGroup>>,
    /// Those that the API server would not even create.
    pub(super) refused: Vec<Unplaced>,
}

/// All pods of a plan: those in the cluster, and those that the deploy will create.
pub(super) struct Demand<'a, 'w> {
    store: &'w ObjectStore<'a>,
    storage: Storage,
    quotas: Quotas,
    /// The cluster's pods, by the id of their workload.
    live: BTreeMap<String, Vec<LivePod<'a>>>,
    pub(super) workloads: Vec<Workload<'a>>,
    pub(super) daemon_sets: Vec<DaemonSet>,
    /// The DaemonSets whose pods change size or place.
    changed_daemon_sets: BTreeSet<String>,
}

impl<'a, 'w> Demand<'a, 'w> {
    pub(super) fn of(store: &'w ObjectStore<'a>, at_max: bool) -> Result<Self, Error> {
        let (admission, storage, quotas) = (
            Admission::of(store)?,
            volumes::storage(store)?,
            Quotas::of(store)?,
        );
        let live = live_pods(store, &storage, &quotas)?;
        let reader = WorkloadReader {
            store,
            admission: &admission,
            storage: &storage,
            autoscalers: Autoscalers::of(store)?,
            at_max,
        };
        let objects = store.desired.iter().filter(|object| {
            object.makes_pods() && !object.is(kinds::DAEMON_SET) && !store.is_restated(object)
        });
        let workloads = Error::collect(objects.map(|object| {
            let running = live
                .get(&object.id())
                .and_then(|pods| pods.iter().find(|pod| pod.node.is_some()));
            reader.read(object, running.map(|pod| &*pod.group.pod))
        }))?;
        let (mut daemon_sets, mut changed_daemon_sets) = (Vec::new(), BTreeSet::new());
        for object in store.after(kinds::DAEMON_SET) {
            let set = daemon_set(object, &admission)?;
            let old = store
                .live_version(object)
                .map(|old| daemon_set(old, &admission))
                .transpose()?;
            let place = |set: &DaemonSet| {
                (
                    set.pod.requests.clone(),
                    set.pod.node_selector.clone(),
                    set.pod.node_affinity.clone(),
                )
            };
            if old.is_some_and(|old| place(&old) != place(&set)) {
                changed_daemon_sets.insert(set.workload.clone());
            }
            daemon_sets.push(set);
        }
        let workloads = workloads.into_iter().flatten().collect();
        Ok(Self {
            store,
            storage,
            quotas,
            live,
            workloads,
            daemon_sets,
            changed_daemon_sets,
        })
    }

    /// Whether the peak differs from the steady state.
    pub(super) fn has_peak(&self) -> bool {
        self.workloads
            .iter()
            .any(|workload| workload.run_once + workload.surge > 0)
    }

    pub(super) fn at(&self, phase: DeployPhase) -> Pods {
        let mut quotas = self.quotas.clone();
        let mut pods = Pods::default();
        let lasting = self
            .workloads
            .iter()
            .filter(|workload| !workload.is_job_or_hook());
        let ours: BTreeSet<_> = lasting.map(|workload| &workload.id).collect();
        let is_freed = |id: &String| {
            ours.contains(id)
                || self.store.deleted.contains(id)
                || self.changed_daemon_sets.contains(id)
        };
        let others = self
            .live
            .iter()
            .filter(|(id, _)| !is_freed(id))
            .flat_map(|(_, pods)| pods);
        let kept: Vec<_> = self
            .workloads
            .iter()
            .map(|workload| self.kept(workload, phase))
            .collect();
        for pod in others.chain(kept.iter().flatten().copied()) {
            quotas.charge(&pod.object.namespace, &pod.quota_usage, 1);
            if let Some(node) = &pod.node {
                pods.staying
                    .entry(node.clone())
                    .or_default()
                    .push(pod.group.clone());
            }
        }
        let mut counts = vec![0; self.workloads.len()];
        // Replicas use up a quota first. Surge pods, hooks and jobs get what is left.
        for lasting in [true, false]
            .into_iter()
            .filter(|&lasting| lasting || phase == DeployPhase::Peak)
        {
            for ((workload, kept), count) in self.workloads.iter().zip(&kept).zip(&mut counts) {
                let wanted = if lasting {
                    workload.replicas - kept.len() as u32
                } else {
                    workload.run_once + workload.surge
                };
                *count += admit(workload, wanted, &mut quotas, &mut pods.refused);
            }
        }
        for ((workload, kept), count) in self.workloads.iter().zip(&kept).zip(counts) {
            let ordinal =
                |pod: &&LivePod<'_>| volumes::ordinal(&pod.object.name, &workload.object.name);
            let placed = kept.iter().filter_map(ordinal).collect();
            let groups = volumes::new_pods(self.store, &self.storage, workload, count, &placed);
            pods.waiting
                .extend(groups.into_iter().filter(|group| group.count > 0));
        }
        pods.waiting = convert::group(pods.waiting);
        pods
    }

    /// The running pods of a workload that count towards its replicas, so that no new pod is
    /// planned for them. A replacement of the same size takes the room of the pod that it replaces.
    fn kept(&self, workload: &Workload<'_>, phase: DeployPhase) -> Vec<&LivePod<'a>> {
        let stays = match workload.update {
            Update::None | Update::SameSize => true,
            // The peak comes before the first old pod has gone.
            Update::Smaller => phase == DeployPhase::Peak && workload.surge > 0,
            Update::Different => false,
        };
        let is_wanted = |pod: &&LivePod<'_>| {
            !workload.object.is(kinds::STATEFUL_SET)
                || volumes::ordinal(&pod.object.name, &workload.object.name)
                    .is_some_and(|n| workload.has_ordinal(n))
        };
        let max = if stays { workload.replicas as usize } else { 0 };
        self.running(&workload.id)
            .filter(is_wanted)
            .take(max)
            .collect()
    }

    fn running(&self, id: &str) -> impl Iterator<Item = &LivePod<'a>> {
        self.live
            .get(id)
            .into_iter()
            .flatten()
            .filter(|pod| pod.node.is_some())
    }

    /// How many pods that are not the deploy's wait for a node.
    pub(super) fn others_waiting(&self) -> usize {
        let ours: BTreeSet<_> = self.store.desired.iter().map(SourcedObject::id).collect();
        let others = self
            .live
            .iter()
            .filter(|(id, _)| !ours.contains(*id) && !self.store.deleted.contains(*id));
        others
            .flat_map(|(_, pods)| pods)
            .filter(|pod| pod.node.is_none())
            .count()
    }

    pub(super) fn rows(&self) -> Vec<WorkloadRow> {
        let row = |object: &SourcedObject, pod: &davit_capacity::Pod| WorkloadRow {
            workload: object.id(),
            release: object
                .release()
                .map(|index| self.store.releases[index].id.clone()),
            running: self.running(&object.id()).count() as u32,
            requests: pod.requests.clone(),
            ..WorkloadRow::default()
        };
        let replicated = self.workloads.iter().map(|workload| WorkloadRow {
            pods: Some(workload.replicas),
            transient: workload.run_once + workload.surge,
            ..row(workload.object, &workload.pod)
        });
        let daemons = self
            .store
            .desired
            .iter()
            .filter(|object| object.is(kinds::DAEMON_SET) && !self.store.is_restated(object));
        let daemons = daemons.filter_map(|object| {
            let set = self
                .daemon_sets
                .iter()
                .find(|set| set.workload == object.id())?;
            Some(row(object, &set.pod))
        });
        replicated.chain(daemons).collect()
    }
}

/// How many of `wanted` pods the API server would create. The rest goes into `refused`.
fn admit(
    workload: &Workload<'_>,
    wanted: u32,
    quotas: &mut Quotas,
    refused: &mut Vec<Unplaced>,
) -> u32 {
    let denial = match &workload.denial {
        _ if wanted == 0 => None,
        Some(denial) => Some((wanted, denial.clone())),
        None => quotas.admit(&workload.object.namespace, &workload.quota_usage, wanted),
    };
    let Some((count, denial)) = denial else {
        return wanted;
    };
    refused.push(Unplaced {
        workload: workload.id.clone(),
        group: None,
        count,
        cause: Cause::Limit,
        reason: denial.reason,
        fix: denial.fix,
    });
    wanted - count
}

fn live_pods<'a>(
    store: &ObjectStore<'a>,
    storage: &Storage,
    quotas: &Quotas,
) -> Result<BTreeMap<String, Vec<LivePod<'a>>>, Error> {
    let mut live: BTreeMap<String, Vec<_>> = BTreeMap::new();
    let has_ended =
        |pod: &SourcedObject| matches!(pod.text("/status/phase"), Some("Succeeded" | "Failed"));
    for object in store
        .live(kinds::POD)
        .filter(|pod| !has_ended(pod) && pod.get("/metadata/deletionTimestamp").is_none())
    {
        let mut metadata = template::only(
            &object.body["metadata"],
            &["labels", "name", "ownerReferences"],
        );
        metadata.insert("namespace".to_owned(), object.namespace.as_str().into());
        let slim = json!({"metadata": metadata, "spec": template::slim_spec(&object.body["spec"])});
        let pod: core::Pod = object.decode_part("", slim)?;
        let group = convert::live_pod(&pod, storage).map_err(|error| object.error(error))?;
        let spec = pod.spec.unwrap_or_default();
        let quota_usage = if quotas.covers(&object.namespace) {
            QuotaUsage::of(&spec)
        } else {
            QuotaUsage::default()
        };
        let node = spec.node_name.filter(|name| !name.is_empty());
        live.entry(group.workload.clone())
            .or_default()
            .push(LivePod {
                object,
                node,
                group,
                quota_usage,
            });
    }
    Ok(live)
}

fn daemon_set(object: &SourcedObject, admission: &Admission) -> Result<DaemonSet, Error> {
    let mut template = template::read(object)?;
    template
        .spec
        .iter_mut()
        .for_each(|spec| admission.apply(&object.namespace, spec));
    convert::daemon_set(&object.namespace, &object.name, &template)
        .map_err(|error| object.error(error))
}
