//! The pods that a deploy adds, and those that it leaves where they are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_api::convert::{self, Storage};
use davit_capacity::{Cause, DaemonSet, PodGroup, Unplaced};
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::admission::Admission;
use super::object::Object;
use super::quota::{Charge, Quotas};
use super::report::WorkloadRow;
use super::workload::{Autoscalers, Reader, Update, Workload};
use super::world::World;
use super::{kinds, template, volumes};
use crate::Error;

/// A moment of the deploy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Every surge, hook and job at once.
    Peak,
    Steady,
}

/// A pod of the cluster that has not ended and is not being deleted.
struct LivePod<'a> {
    object: &'a Object,
    node: Option<String>,
    group: PodGroup,
    charge: Charge,
}

/// The pods of one stage.
#[derive(Default)]
pub(super) struct Pods {
    pub(super) waiting: Vec<PodGroup>,
    /// By node.
    pub(super) staying: HashMap<String, Vec<PodGroup>>,
    /// Those that the API server would not even create.
    pub(super) refused: Vec<Unplaced>,
}

pub(super) struct Demand<'a, 'w> {
    world: &'w World<'a>,
    storage: Storage,
    quotas: Quotas,
    /// By workload.
    live: BTreeMap<String, Vec<LivePod<'a>>>,
    pub(super) workloads: Vec<Workload<'a>>,
    pub(super) daemon_sets: Vec<DaemonSet>,
    /// The DaemonSets whose pods change size or place.
    reshaped: BTreeSet<String>,
}

impl<'a, 'w> Demand<'a, 'w> {
    pub(super) fn of(world: &'w World<'a>, at_max: bool) -> Result<Self, Error> {
        let (admission, storage, quotas) = (
            Admission::of(world)?,
            volumes::storage(world)?,
            Quotas::of(world)?,
        );
        let live = live_pods(world, &storage, &quotas)?;
        let reader = Reader {
            world,
            admission: &admission,
            storage: &storage,
            autoscalers: Autoscalers::of(world)?,
            at_max,
        };
        let objects = world.desired.iter().filter(|object| {
            object.makes_pods() && !object.is(kinds::DAEMON_SET) && !world.is_restated(object)
        });
        let workloads = Error::collect(objects.map(|object| {
            let running = live
                .get(&object.id())
                .and_then(|pods| pods.iter().find(|pod| pod.node.is_some()));
            reader.read(object, running.map(|pod| &*pod.group.pod))
        }))?;
        let (mut daemon_sets, mut reshaped) = (Vec::new(), BTreeSet::new());
        for object in world.after(kinds::DAEMON_SET) {
            let set = daemon_set(object, &admission)?;
            let old = world
                .live_twin(object)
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
                reshaped.insert(set.workload.clone());
            }
            daemon_sets.push(set);
        }
        let workloads = workloads.into_iter().flatten().collect();
        Ok(Self {
            world,
            storage,
            quotas,
            live,
            workloads,
            daemon_sets,
            reshaped,
        })
    }

    /// Whether the peak differs from the steady state.
    pub(super) fn has_peak(&self) -> bool {
        self.workloads
            .iter()
            .any(|workload| workload.passing + workload.surge > 0)
    }

    pub(super) fn at(&self, stage: Stage) -> Pods {
        let mut quotas = self.quotas.clone();
        let mut pods = Pods::default();
        let lasting = self
            .workloads
            .iter()
            .filter(|workload| !workload.is_passing());
        let ours: BTreeSet<_> = lasting.map(|workload| &workload.id).collect();
        let is_freed = |id: &String| {
            ours.contains(id) || self.world.doomed.contains(id) || self.reshaped.contains(id)
        };
        let others = self
            .live
            .iter()
            .filter(|(id, _)| !is_freed(id))
            .flat_map(|(_, pods)| pods);
        let kept: Vec<_> = self
            .workloads
            .iter()
            .map(|workload| self.kept(workload, stage))
            .collect();
        for pod in others.chain(kept.iter().flatten().copied()) {
            quotas.charge(&pod.object.namespace, &pod.charge, 1);
            if let Some(node) = &pod.node {
                pods.staying
                    .entry(node.clone())
                    .or_default()
                    .push(pod.group.clone());
            }
        }
        let mut counts = vec![0; self.workloads.len()];
        // A quota goes to the lasting pods first.
        for lasting in [true, false]
            .into_iter()
            .filter(|&lasting| lasting || stage == Stage::Peak)
        {
            for ((workload, kept), count) in self.workloads.iter().zip(&kept).zip(&mut counts) {
                let wanted = if lasting {
                    workload.replicas - kept.len() as u32
                } else {
                    workload.passing + workload.surge
                };
                *count += admit(workload, wanted, &mut quotas, &mut pods.refused);
            }
        }
        for ((workload, kept), count) in self.workloads.iter().zip(&kept).zip(counts) {
            let ordinal =
                |pod: &&LivePod<'_>| volumes::ordinal(&pod.object.name, &workload.object.name);
            let placed = kept.iter().filter_map(ordinal).collect();
            let groups = volumes::new_pods(self.world, &self.storage, workload, count, &placed);
            pods.waiting
                .extend(groups.into_iter().filter(|group| group.count > 0));
        }
        pods.waiting = convert::group(pods.waiting);
        pods
    }

    /// The present pods of a workload that stand in for those it will have.
    fn kept(&self, workload: &Workload<'_>, stage: Stage) -> Vec<&LivePod<'a>> {
        let stays = match workload.update {
            Update::None | Update::Alike => true,
            // The peak comes before the first old pod has gone.
            Update::Smaller => stage == Stage::Peak && workload.surge > 0,
            Update::Different => false,
        };
        let is_wanted = |pod: &&LivePod<'_>| {
            !workload.object.is(kinds::STATEFUL_SET)
                || volumes::ordinal(&pod.object.name, &workload.object.name)
                    .is_some_and(|n| workload.has_ordinal(n))
        };
        let most = if stays { workload.replicas as usize } else { 0 };
        self.running(&workload.id)
            .filter(is_wanted)
            .take(most)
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
        let ours: BTreeSet<_> = self.world.desired.iter().map(Object::id).collect();
        let others = self
            .live
            .iter()
            .filter(|(id, _)| !ours.contains(*id) && !self.world.doomed.contains(*id));
        others
            .flat_map(|(_, pods)| pods)
            .filter(|pod| pod.node.is_none())
            .count()
    }

    pub(super) fn rows(&self) -> Vec<WorkloadRow> {
        let row = |object: &Object, pod: &davit_capacity::Pod| WorkloadRow {
            workload: object.id(),
            release: object
                .release()
                .map(|index| self.world.releases[index].id.clone()),
            running: self.running(&object.id()).count() as u32,
            requests: pod.requests.clone(),
            ..WorkloadRow::default()
        };
        let replicated = self.workloads.iter().map(|workload| WorkloadRow {
            pods: Some(workload.replicas),
            transient: workload.passing + workload.surge,
            ..row(workload.object, &workload.pod)
        });
        let daemons = self
            .world
            .desired
            .iter()
            .filter(|object| object.is(kinds::DAEMON_SET) && !self.world.is_restated(object));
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
    let refusal = match &workload.refusal {
        _ if wanted == 0 => None,
        Some(refusal) => Some((wanted, refusal.clone())),
        None => quotas.admit(&workload.object.namespace, &workload.charge, wanted),
    };
    let Some((count, refusal)) = refusal else {
        return wanted;
    };
    refused.push(Unplaced {
        workload: workload.id.clone(),
        group: None,
        count,
        cause: Cause::Limit,
        reason: refusal.reason,
        fix: refusal.fix,
    });
    wanted - count
}

fn live_pods<'a>(
    world: &World<'a>,
    storage: &Storage,
    quotas: &Quotas,
) -> Result<BTreeMap<String, Vec<LivePod<'a>>>, Error> {
    let mut live: BTreeMap<String, Vec<_>> = BTreeMap::new();
    let has_ended =
        |pod: &Object| matches!(pod.text("/status/phase"), Some("Succeeded" | "Failed"));
    for object in world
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
        let charge = if quotas.covers(&object.namespace) {
            Charge::of(&spec)
        } else {
            Charge::default()
        };
        let node = spec.node_name.filter(|name| !name.is_empty());
        live.entry(group.workload.clone())
            .or_default()
            .push(LivePod {
                object,
                node,
                group,
                charge,
            });
    }
    Ok(live)
}

fn daemon_set(object: &Object, admission: &Admission) -> Result<DaemonSet, Error> {
    let mut template = template::read(object)?;
    template
        .spec
        .iter_mut()
        .for_each(|spec| admission.apply(&object.namespace, spec));
    convert::daemon_set(&object.namespace, &object.name, &template)
        .map_err(|error| object.error(error))
}
