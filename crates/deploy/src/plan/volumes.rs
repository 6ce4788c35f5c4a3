//! What volumes mean for new pods: the zones that they tie them to, and the pods that they keep out.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use davit_api::convert::{Access, Binding, Storage, VolumeProblem, VolumeSource};
use davit_capacity::{Cause, EBS_DRIVER, Pod, PodGroup, PodTerm, Selector, Unplaced, keys};
use k8s_openapi::api::core::v1::PersistentVolume;

use super::caveats::Caveats;
use super::kinds;
use super::live_pods::LivePod;
use super::store::ObjectStore;
use super::workload::Workload;
use crate::Error;

pub(super) fn storage(store: &ObjectStore<'_>) -> Result<Storage, Error> {
    let mut storage = Storage::default();
    for class in store.after(kinds::STORAGE_CLASS) {
        storage.add_class(&class.decode()?);
    }
    for node in store.live(kinds::CSI_NODE) {
        storage.add_csi_node(&node.decode()?);
    }
    let mut named = BTreeSet::new();
    for claim in store.after(kinds::VOLUME_CLAIM) {
        // Only the cluster's copy knows the volume that it is bound to.
        let claim = store.live_version(claim).unwrap_or(claim);
        named.extend(claim.text("/spec/volumeName"));
        storage.add_claim(&claim.namespace, &claim.name, &claim.decode()?);
    }
    for object in store.after(kinds::VOLUME) {
        let mut volume: PersistentVolume = object.decode()?;
        // A volume that a claim names is not free, even before Kubernetes has bound the two.
        if named.contains(object.name.as_str()) {
            (volume.spec.get_or_insert_default().claim_ref).get_or_insert_default();
        }
        storage
            .add_volume(&volume)
            .map_err(|error| object.error(error))?;
    }
    Ok(storage)
}

/// The ordinal in a name that is `stem`, a dash and a number.
pub(super) fn ordinal(name: &str, stem: &str) -> Option<u32> {
    name.strip_prefix(stem)?.strip_prefix('-')?.parse().ok()
}

/// `pod` with these volumes in place of any that it had.
pub(super) fn with_volumes(
    pod: &Arc<Pod>,
    storage: &Storage,
    sources: &[VolumeSource],
) -> Arc<Pod> {
    if sources.is_empty() {
        return Arc::clone(pod);
    }
    let mut volumes = storage.attachments(&pod.namespace, sources);
    // On EKS a volume that is not shared, and whose class was not seen, is most likely one of EBS.
    let is_unseen = |source: &&VolumeSource| {
        let is_shared = matches!(source, VolumeSource::Claim(name) if storage.access(&pod.namespace, name) == Access::Shared);
        !is_shared
            && matches!(
                storage.binding(&pod.namespace, source),
                Err(VolumeProblem::MissingClass(_) | VolumeProblem::NoDefaultClass)
            )
    };
    let unseen = sources.iter().filter(is_unseen).count() as u32;
    if unseen > 0 {
        *volumes.entry(EBS_DRIVER.to_owned()).or_default() += unseen;
    }
    Arc::new(Pod {
        volume_affinity: storage.affinity(&pod.namespace, sources),
        volumes,
        ..Pod::clone(pod)
    })
}

/// A number of new pods, and the volumes that each of them has.
pub(super) type PodsWithVolumes = (u32, Vec<VolumeSource>);

/// The volumes of `count` new pods of a StatefulSet. An ordinal whose claims exist gets those, unless
/// it is in `placed`, and so has its pod already.
pub(super) fn of_stateful_set(
    store: &ObjectStore<'_>,
    storage: &Storage,
    workload: &Workload<'_>,
    count: u32,
    placed: &BTreeSet<u32>,
) -> Vec<PodsWithVolumes> {
    let set = workload.object;
    let templates = set.body["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten();
    let stems: Vec<_> = templates
        .map(|claim| {
            let stem = format!(
                "{}-{}",
                claim["metadata"]["name"].as_str().unwrap_or_default(),
                set.name
            );
            let legacy =
                claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"]
                    .as_str();
            (
                stem,
                legacy
                    .or(claim["spec"]["storageClassName"].as_str())
                    .map(str::to_owned),
            )
        })
        .collect();
    let volumes = |ordinal: Option<u32>| {
        let source = |(stem, class): &(String, Option<String>)| {
            let name = ordinal.map(|ordinal| format!("{stem}-{ordinal}"));
            let name = name.filter(|name| storage.has_claim(&set.namespace, name));
            name.map_or_else(|| VolumeSource::Class(class.clone()), VolumeSource::Claim)
        };
        workload
            .volumes
            .iter()
            .cloned()
            .chain(stems.iter().map(source))
            .collect()
    };
    let claims = store
        .after(kinds::VOLUME_CLAIM)
        .filter(|claim| claim.namespace == set.namespace);
    let tied: BTreeSet<_> = claims
        .filter_map(|claim| {
            stems
                .iter()
                .find_map(|(stem, _)| ordinal(&claim.name, stem))
        })
        .filter(|ordinal| workload.has_ordinal(*ordinal) && !placed.contains(ordinal))
        .collect();
    let mut groups: Vec<_> = tied
        .into_iter()
        .take(count as usize)
        .map(|ordinal| (1, volumes(Some(ordinal))))
        .collect();
    groups.push((count - groups.len() as u32, volumes(None)));
    groups
}

/// The volumes of `count` new pods of an operator, which gives each the claims of one it replaces.
pub(super) fn of_operator<'p>(
    workload: &Workload<'_>,
    count: u32,
    replaced: impl Iterator<Item = &'p LivePod>,
) -> Vec<PodsWithVolumes> {
    let inherited = replaced.filter(|pod| !pod.volumes.is_empty() && workload.surge == 0);
    let mut groups: Vec<_> = inherited
        .take(count as usize)
        .map(|pod| (1, pod.volumes.clone()))
        .collect();
    groups.push((count - groups.len() as u32, workload.volumes.clone()));
    groups
}

/// Hands out claims and free volumes to the new pods of one phase.
pub(super) struct VolumeLedger<'a, 'w> {
    store: &'w ObjectStore<'a>,
    storage: &'w Storage,
    /// The pods that use each claim so far, by namespace and name.
    users: HashMap<(String, String), Vec<Arc<Pod>>>,
    /// How many pods the deploy's workloads want on each claim.
    wanted: HashMap<(&'w str, &'w str), u32>,
    /// How many free volumes of each class are spoken for.
    taken: HashMap<&'w str, u32>,
    pub(super) refused: Vec<Unplaced>,
    pub(super) caveats: Caveats,
}

fn claims(sources: &[VolumeSource]) -> impl Iterator<Item = &String> {
    sources.iter().filter_map(|source| match source {
        VolumeSource::Claim(name) => Some(name),
        VolumeSource::Class(_) => None,
    })
}

impl<'a, 'w> VolumeLedger<'a, 'w> {
    pub(super) fn new(
        store: &'w ObjectStore<'a>,
        storage: &'w Storage,
        workloads: &'w [Workload<'a>],
    ) -> Self {
        let mut wanted = HashMap::<_, u32>::new();
        for workload in workloads {
            for claim in claims(&workload.volumes) {
                let pods = wanted
                    .entry((workload.object.namespace.as_str(), claim.as_str()))
                    .or_default();
                *pods = pods
                    .saturating_add(workload.replicas)
                    .saturating_add(workload.run_once);
            }
        }
        Self {
            store,
            storage,
            users: HashMap::new(),
            wanted,
            taken: HashMap::new(),
            refused: Vec::new(),
            caveats: Caveats::default(),
        }
    }

    /// Notes a pod that keeps running.
    pub(super) fn add_user(&mut self, pod: &Arc<Pod>, sources: &[VolumeSource]) {
        for claim in claims(sources) {
            self.users
                .entry((pod.namespace.clone(), claim.clone()))
                .or_default()
                .push(Arc::clone(pod));
        }
    }

    /// Those of `count` new pods whose volumes can be had. The rest goes into `refused`.
    pub(super) fn admit(
        &mut self,
        workload: &Workload<'_>,
        (mut count, sources): PodsWithVolumes,
    ) -> PodGroup {
        let mut pod = with_volumes(&workload.pod, self.storage, &sources);
        for source in &sources {
            if count > 0 {
                count = self.bind(workload, source, count, &mut pod);
            }
            if let (VolumeSource::Claim(claim), 1..) = (source, count) {
                count = self.share(workload, claim, count);
            }
        }
        if count > 0 && !workload.is_job_or_hook() {
            self.add_user(&pod, &sources);
        }
        PodGroup::new(&workload.id, count, pod)
    }

    /// Returns how many of `count` pods get this volume, and ties `pod` to where it can be.
    fn bind(
        &mut self,
        workload: &Workload<'_>,
        source: &VolumeSource,
        count: u32,
        pod: &mut Arc<Pod>,
    ) -> u32 {
        let (storage, namespace) = (self.storage, workload.object.namespace.as_str());
        let binding = match storage.binding(namespace, source) {
            Ok(Binding::Bound) => return count,
            Ok(binding) => binding,
            Err(problem) => return self.unbindable(workload, &problem, count),
        };
        if let VolumeSource::Claim(claim) = source
            && self
                .wanted
                .get(&(namespace, claim.as_str()))
                .is_some_and(|&pods| pods > 1)
            && storage.access(namespace, claim) != Access::Shared
        {
            // The first pod decides the volume's zone, and the others must follow it there.
            let label = [(
                format!("persistentvolumeclaim/{claim}"),
                "shared".to_owned(),
            )]
            .into();
            let pod = Arc::make_mut(pod);
            pod.affinity.push(PodTerm {
                selector: Selector::from_labels(&label),
                topology_key: keys::ZONE.to_owned(),
                ..PodTerm::default()
            });
            pod.labels.extend(label);
        }
        let Binding::Static { class, free } = binding else {
            return count;
        };
        let places: Vec<_> = free
            .iter()
            .map(|volume| storage.nodes_of_volume(volume))
            .collect();
        if places.iter().all(|terms| !terms.is_empty()) {
            Arc::make_mut(pod).volume_affinity.push(places.concat());
        }
        let needed = match source {
            VolumeSource::Class(_) => count,
            VolumeSource::Claim(claim) => u32::from(
                !self
                    .users
                    .contains_key(&(namespace.to_owned(), claim.clone())),
            ),
        };
        let taken = self.taken.entry(class).or_default();
        let granted = needed.min((free.len() as u32).saturating_sub(*taken));
        *taken += granted;
        if granted == needed {
            return count;
        }
        let reason = format!(
            "the {} free PersistentVolumes of class {class:?} go to other pods, and nothing provisions more",
            free.len()
        );
        self.refuse(
            workload,
            count - granted,
            reason,
            format!("add PersistentVolumes of class {class:?}"),
        );
        granted
    }

    /// Refuses the pods if the problem is certain. Otherwise it may only be that the plan has not
    /// seen the cluster's objects.
    fn unbindable(&mut self, workload: &Workload<'_>, problem: &VolumeProblem, count: u32) -> u32 {
        let (kind, fix) = match problem {
            VolumeProblem::MissingClaim(_) => {
                (kinds::VOLUME_CLAIM, "create the claim, or name another")
            }
            VolumeProblem::MissingClass(_) => {
                (kinds::STORAGE_CLASS, "create the class, or name another")
            }
            VolumeProblem::NoDefaultClass => (
                kinds::STORAGE_CLASS,
                "set storageClassName, or make a class the default",
            ),
            VolumeProblem::NoFreeVolume(_) => (
                kinds::VOLUME,
                "add a PersistentVolume, or name a class that has a provisioner",
            ),
        };
        if self.store.has_all(kind) {
            self.refuse(
                workload,
                count,
                format!("its volume cannot be bound: {problem}"),
                fix.to_owned(),
            );
            return 0;
        }
        let id = [workload.id.clone()];
        match problem {
            VolumeProblem::MissingClaim(name) => self.caveats.assume(
                &format!("Whether PersistentVolumeClaim {name} exists, and in which zone"),
                id,
            ),
            VolumeProblem::MissingClass(name) => self.caveats.assume(
                &format!("Whether StorageClass {name} exists, and which zones it allows"),
                id,
            ),
            VolumeProblem::NoDefaultClass => self
                .caveats
                .assume("Whether there is a default StorageClass", id),
            VolumeProblem::NoFreeVolume(class) => {
                self.caveats.not_counted(&format!("Whether a PersistentVolume of class {class:?} is free, since nothing provisions one"), id);
            }
        }
        count
    }

    /// Returns how many of `count` pods can use a claim beside its present users.
    fn share(&mut self, workload: &Workload<'_>, claim: &str, count: u32) -> u32 {
        let (namespace, pod) = (workload.object.namespace.as_str(), &workload.pod);
        let users = self.users.get(&(namespace.to_owned(), claim.to_owned()));
        // A hook or a job may well run before or after the others.
        let users = users
            .filter(|_| !workload.is_job_or_hook())
            .map_or(&[][..], Vec::as_slice);
        let avoids = |other: &Pod| {
            pod.anti_affinity
                .iter()
                .any(|term| term.selector.matches(&other.labels))
        };
        let (room, limit) = match self.storage.access(namespace, claim) {
            Access::Shared => return count,
            Access::OnePod => (
                u32::from(users.is_empty()),
                "is ReadWriteOncePod, so only one pod can use it",
            ),
            Access::OneNode if avoids(pod) => (
                u32::from(!users.iter().any(|user| avoids(user))),
                "is ReadWriteOnce, so only one node can attach it, and the pods must be apart",
            ),
            Access::OneNode => {
                if count > 1 || !users.is_empty() {
                    let what = "Whether pods that share a ReadWriteOnce claim land on the one node that can attach it";
                    self.caveats.not_counted(what, [workload.id.clone()]);
                }
                return count;
            }
        };
        if count > room {
            let fix = "give each pod a claim of its own, or run one pod with the strategy Recreate"
                .to_owned();
            self.refuse(
                workload,
                count - room,
                format!("PersistentVolumeClaim {namespace}/{claim} {limit}"),
                fix,
            );
        }
        count.min(room)
    }

    fn refuse(&mut self, workload: &Workload<'_>, count: u32, reason: String, fix: String) {
        self.refused.push(Unplaced {
            workload: workload.id.clone(),
            group: None,
            count,
            cause: Cause::Volume,
            reason,
            fix,
        });
    }
}
