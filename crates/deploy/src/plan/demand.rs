//! The pods that a deploy adds, and those that it leaves where they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_api::convert::{self, Storage};
use davit_capacity::{Cause, DaemonSet, Labels, PodGroup, Unplaced};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::admission::{Admission, AdmissionDenial};
use super::buffers::{self, Buffer};
use super::caveats::Caveats;
use super::dry_run::DryRuns;
use super::kinds;
use super::live_pods::{LivePod, LivePods};
use super::object::SourcedObject;
use super::pods::{AdmittedPod, PodAdmitter};
use super::quota::{QuotaUsage, Quotas};
use super::report::{PlannedChange, WorkloadRow};
use super::store::ObjectStore;
use super::volumes::{self, VolumeLedger};
use super::workload::{Autoscalers, Update, Workload, WorkloadReader};
use crate::Error;

/// The point of the deploy for which pods are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DeployPhase {
    /// Every surge, hook and job at once.
    Peak,
    /// Once updates, hooks and jobs have finished.
    Steady,
}

/// A pod of the cluster, with its name.
type NamedPod<'a> = (&'a str, &'a LivePod);

/// The pods of one [`DeployPhase`].
#[derive(Default)]
pub(super) struct Pods {
    /// The pods that need a node.
    pub(super) waiting: Vec<PodGroup>,
    /// The pods that keep running, by the name of their node.
    pub(super) staying: HashMap<String, Vec<PodGroup>>,
    /// Those that the API server would not create, or whose volumes cannot be had.
    pub(super) refused: Vec<Unplaced>,
    pub(super) caveats: Caveats,
    /// What the quotas have left once all those pods are admitted.
    pub(super) quotas: Quotas,
}

/// All pods of a plan: those in the cluster, and those that the deploy will create.
pub(super) struct Demand<'a, 'w> {
    store: &'w ObjectStore<'a>,
    pub(super) storage: Storage,
    quotas: Quotas,
    /// The cluster's pods, by the id of their workload.
    live: BTreeMap<String, Vec<NamedPod<'a>>>,
    pub(super) workloads: Vec<Workload<'a>>,
    pub(super) daemon_sets: Vec<DaemonSet>,
    pub(super) buffers: Vec<Buffer<'a>>,
    /// The DaemonSets whose pods change size or place.
    changed_daemon_sets: BTreeSet<String>,
    /// The DaemonSets of the deploy whose pods the API server would refuse.
    refused_daemon_sets: Vec<Unplaced>,
    /// What a pod of each DaemonSet uses of a quota, in the order of `daemon_sets`.
    daemon_quota_usage: Vec<QuotaUsage>,
}

impl<'a, 'w> Demand<'a, 'w> {
    pub(super) fn of(
        store: &'w ObjectStore<'a>,
        pods: &'a LivePods,
        dry_runs: &DryRuns,
        at_max: bool,
        caveats: &mut Caveats,
    ) -> Result<Self, Error> {
        let admitter = PodAdmitter {
            store,
            admission: Admission::of(store)?,
            dry_runs,
        };
        let mut demand = Self {
            store,
            storage: volumes::storage(store)?,
            quotas: Quotas::of(store)?,
            live: by_workload(store, pods),
            workloads: Vec::new(),
            daemon_sets: Vec::new(),
            buffers: Vec::new(),
            changed_daemon_sets: BTreeSet::new(),
            refused_daemon_sets: Vec::new(),
            daemon_quota_usage: Vec::new(),
        };
        let reader = WorkloadReader {
            store,
            admitter: &admitter,
            storage: &demand.storage,
            autoscalers: Autoscalers::of(store)?,
            at_max,
        };
        let objects = store.desired.iter().filter(|object| {
            object.makes_pods() && !object.is(kinds::DAEMON_SET) && !store.is_restated(object)
        });
        let workloads = Error::collect(objects.map(|object| {
            let id = object.id();
            let running = demand.running(&id).next().map(|(_, pod)| &*pod.shape);
            reader.read(
                object,
                running,
                demand.live.get(&id).map_or(0, Vec::len) as u32,
                caveats,
            )
        }))?;
        demand.workloads = workloads.into_iter().flatten().collect();
        demand.buffers = buffers::of(store, &demand.workloads, caveats)?;
        for object in store.after(kinds::DAEMON_SET) {
            demand.add_daemon_set(object, &admitter, caveats)?;
        }
        Ok(demand)
    }

    fn add_daemon_set(
        &mut self,
        object: &'a SourcedObject,
        admitter: &PodAdmitter<'_, '_>,
        caveats: &mut Caveats,
    ) -> Result<(), Error> {
        let is_written = self.store.is_desired(object)
            && self.store.change_of(object) != PlannedChange::Unchanged;
        let mut unsaid = Caveats::default();
        let mut admitted =
            admitter.admit(object, if is_written { caveats } else { &mut unsaid })?;
        if let Some(denial) = admitted.denial.take().filter(|_| is_written) {
            self.refused_daemon_sets
                .push(unplaced(object.id(), 1, denial));
        }
        let mut place = |object| {
            let pod = daemon_set(object, admitter.emulate(object, &mut unsaid)?)?.pod;
            Ok::<_, Error>((
                pod.requests.clone(),
                pod.node_selector.clone(),
                pod.node_affinity.clone(),
            ))
        };
        if let Some(old) = self
            .store
            .live_version(object)
            .filter(|old| !std::ptr::eq(*old, object))
            && place(old)? != place(object)?
        {
            self.changed_daemon_sets.insert(object.id());
        }
        self.daemon_quota_usage.push(QuotaUsage::of(&admitted.spec));
        self.daemon_sets.push(daemon_set(object, admitted)?);
        Ok(())
    }

    /// Whether the deploy has a workload create any pod.
    pub(super) fn adds_pods(&self, workload: &Workload<'_>) -> bool {
        workload.run_once > 0
            || workload.update != Update::None
            || workload.replicas as usize > self.running(&workload.id).count()
    }

    /// The ids of the DaemonSets that have a pod in the cluster.
    pub(super) fn running_daemon_sets(&self) -> impl Iterator<Item = &str> {
        let ids = self.live.keys().map(String::as_str);
        ids.filter(|id| id.split('/').nth(1) == Some(kinds::DAEMON_SET.1))
    }

    /// The DaemonSets' pods on a plan's new nodes that the quotas have no room left for.
    pub(super) fn refused_daemon_pods(
        &self,
        plan: &davit_capacity::Plan,
        mut quotas: Quotas,
    ) -> Vec<Unplaced> {
        let refused = self
            .daemon_sets
            .iter()
            .zip(&self.daemon_quota_usage)
            .filter_map(|(set, usage)| {
                let nodes = plan
                    .new_nodes
                    .iter()
                    .filter(|node| node.daemon_sets.contains(&set.workload));
                let count = Some(nodes.count() as u32).filter(|count| *count > 0)?;
                let (count, denial) = quotas.admit(&set.pod.namespace, usage, count)?;
                Some(unplaced(set.workload.clone(), count, denial))
            });
        refused.collect()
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
        let others = self.live.iter().filter(|(id, _)| !is_freed(id));
        let kept: Vec<_> = self
            .workloads
            .iter()
            .map(|workload| self.kept(workload, phase))
            .collect();
        let mut ledger = VolumeLedger::new(self.store, &self.storage, &self.workloads);
        for (id, staying) in others.chain(
            self.workloads
                .iter()
                .map(|workload| &workload.id)
                .zip(&kept),
        ) {
            for (_, pod) in staying {
                let shape = &pod.shape;
                quotas.charge(&shape.pod.namespace, &shape.quota_usage, 1);
                if let Some(node) = &pod.node {
                    ledger.add_user(&shape.pod, &pod.volumes);
                    let group = PodGroup::new(
                        id,
                        1,
                        volumes::with_volumes(&shape.pod, &self.storage, &pod.volumes),
                    );
                    pods.staying.entry(node.clone()).or_default().push(group);
                }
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
        pods.quotas = quotas;
        for ((workload, kept), count) in self.workloads.iter().zip(&kept).zip(counts) {
            if count == 0 || workload.claims_devices {
                continue;
            }
            let groups = if workload.object.is(kinds::STATEFUL_SET) {
                let placed = kept
                    .iter()
                    .filter_map(|(name, _)| volumes::ordinal(name, &workload.object.name));
                volumes::of_stateful_set(
                    self.store,
                    &self.storage,
                    workload,
                    count,
                    &placed.collect(),
                )
            } else if workload.object.is_derived {
                let replaced = self.running(&workload.id).skip(kept.len());
                volumes::of_operator(workload, count, replaced.map(|(_, pod)| pod))
            } else {
                vec![(count, workload.volumes.clone())]
            };
            let admitted = groups
                .into_iter()
                .map(|group| ledger.admit(workload, group));
            pods.waiting
                .extend(admitted.filter(|group| group.count > 0));
        }
        pods.waiting = convert::group(pods.waiting);
        pods.waiting
            .extend(self.buffers.iter().map(|buffer| buffer.pods.clone()));
        pods.refused.extend(ledger.refused);
        pods.refused
            .extend(self.refused_daemon_sets.iter().cloned());
        pods.caveats = ledger.caveats;
        pods
    }

    /// The running pods of a workload that count towards its replicas, so that no new pod is
    /// planned for them. A replacement of the same size takes the room of the pod that it replaces.
    fn kept(&self, workload: &Workload<'_>, phase: DeployPhase) -> Vec<NamedPod<'a>> {
        let stays = match workload.update {
            Update::None | Update::SameSize => true,
            // The peak comes before the first old pod has gone.
            Update::Smaller => phase == DeployPhase::Peak && workload.surge > 0,
            Update::Different => false,
        };
        let is_wanted = |(name, _): &NamedPod<'_>| {
            !workload.object.is(kinds::STATEFUL_SET)
                || volumes::ordinal(name, &workload.object.name)
                    .is_some_and(|n| workload.has_ordinal(n))
        };
        let max = if stays { workload.replicas as usize } else { 0 };
        self.running(&workload.id)
            .filter(is_wanted)
            .take(max)
            .collect()
    }

    fn running(&self, id: &str) -> impl Iterator<Item = NamedPod<'a>> {
        self.live
            .get(id)
            .into_iter()
            .flatten()
            .copied()
            .filter(|(_, pod)| pod.node.is_some())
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
            .filter(|(_, pod)| pod.node.is_none())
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
        let buffers = self
            .buffers
            .iter()
            .filter(|buffer| self.store.is_desired(buffer.object));
        let buffers = buffers.map(|buffer| WorkloadRow {
            pods: Some(buffer.pods.count),
            ..row(buffer.object, &buffer.pods.pod)
        });
        replicated.chain(daemons).chain(buffers).collect()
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
    refused.push(unplaced(workload.id.clone(), count, denial));
    wanted - count
}

fn unplaced(workload: String, count: u32, denial: AdmissionDenial) -> Unplaced {
    Unplaced {
        workload,
        group: None,
        count,
        cause: Cause::Limit,
        reason: denial.reason,
        fix: denial.fix,
    }
}

/// Sorts the cluster's pods by workload. An operator's are known by their labels, since their owner
/// is some object of the operator's own making.
fn by_workload<'a>(
    store: &ObjectStore<'a>,
    pods: &'a LivePods,
) -> BTreeMap<String, Vec<NamedPod<'a>>> {
    let mut selectors = HashMap::<&str, Vec<(String, Labels)>>::new();
    for object in store
        .desired
        .iter()
        .chain(store.cluster)
        .filter(|object| object.is_derived)
    {
        let selector = (object.id(), object.strings("/spec/selector/matchLabels"));
        selectors
            .entry(&object.namespace)
            .or_default()
            .push(selector);
    }
    let declared: BTreeSet<_> = store
        .desired
        .iter()
        .filter(|object| object.makes_pods())
        .map(SourcedObject::id)
        .collect();
    let mut live = BTreeMap::<_, Vec<_>>::new();
    for (name, owner, pod) in pods.iter() {
        let has = |(key, wanted): (&String, &String)| {
            let own = pod.shape.pod.labels.get(key);
            own.is_some_and(|own| {
                wanted
                    .strip_suffix('*')
                    .map_or(own == wanted, |prefix| own.starts_with(prefix))
            })
        };
        let mut candidates = selectors
            .get(pod.shape.pod.namespace.as_str())
            .into_iter()
            .flatten();
        let operated =
            candidates.find(|(_, labels)| !declared.contains(&owner) && labels.iter().all(has));
        live.entry(operated.map_or(owner, |(id, _)| id.clone()))
            .or_default()
            .push((name, pod));
    }
    live
}

fn daemon_set(object: &SourcedObject, pod: AdmittedPod) -> Result<DaemonSet, Error> {
    let template = PodTemplateSpec {
        metadata: Some(ObjectMeta {
            labels: Some(pod.labels),
            ..ObjectMeta::default()
        }),
        spec: Some(pod.spec),
    };
    convert::daemon_set(&object.namespace, &object.name, &template)
        .map_err(|error| object.error(error))
}
