//! The zones that volumes tie pods to.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::convert::{Storage, VolumeSource};
use davit_capacity::PodGroup;

use super::kinds;
use super::store::ObjectStore;
use super::workload::Workload;
use crate::Error;

pub(super) fn storage(store: &ObjectStore<'_>) -> Result<Storage, Error> {
    let mut storage = Storage::default();
    for class in store.after(kinds::STORAGE_CLASS) {
        storage.add_class(&class.decode()?);
    }
    for volume in store.after(kinds::VOLUME) {
        storage
            .add_volume(&volume.decode()?)
            .map_err(|error| volume.error(error))?;
    }
    for claim in store.after(kinds::VOLUME_CLAIM) {
        // Only the cluster's copy knows the volume that it is bound to.
        let claim = store.live_version(claim).unwrap_or(claim);
        storage.add_claim(&claim.namespace, &claim.name, &claim.decode()?);
    }
    Ok(storage)
}

/// The ordinal in a name that is `stem`, a dash and a number.
pub(super) fn ordinal(name: &str, stem: &str) -> Option<u32> {
    name.strip_prefix(stem)?.strip_prefix('-')?.parse().ok()
}

/// `count` new pods of a workload. Those of a StatefulSet that have volumes already are tied to
/// them; `placed` are the ordinals that need no new pod.
pub(super) fn new_pods(
    store: &ObjectStore<'_>,
    storage: &Storage,
    workload: &Workload<'_>,
    count: u32,
    placed: &BTreeSet<u32>,
) -> Vec<PodGroup> {
    let set = workload.object;
    let templates = set.body["spec"]["volumeClaimTemplates"]
        .as_array()
        .filter(|_| set.is(kinds::STATEFUL_SET));
    let stems: Vec<_> = templates
        .into_iter()
        .flatten()
        .map(|claim| {
            let stem = format!(
                "{}-{}",
                claim["metadata"]["name"].as_str().unwrap_or_default(),
                set.name
            );
            (
                stem,
                claim["spec"]["storageClassName"]
                    .as_str()
                    .map(str::to_owned),
            )
        })
        .collect();
    if stems.is_empty() {
        return vec![PodGroup::new(
            &workload.id,
            count,
            Arc::clone(&workload.pod),
        )];
    }
    let group = |count: u32, ordinal: Option<u32>| {
        let source = |(stem, class): &(String, Option<String>)| {
            let name = ordinal.map(|ordinal| format!("{stem}-{ordinal}"));
            let name = name.filter(|name| storage.has_claim(&set.namespace, name));
            name.map_or_else(|| VolumeSource::Class(class.clone()), VolumeSource::Claim)
        };
        let mut pod = davit_capacity::Pod::clone(&workload.pod);
        pod.volume_affinity.extend(storage.affinity(
            &set.namespace,
            &stems.iter().map(source).collect::<Vec<_>>(),
        ));
        PodGroup::new(&workload.id, count, pod)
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
        .map(|ordinal| group(1, Some(ordinal)))
        .collect();
    groups.push(group(count - groups.len() as u32, None));
    groups
}
