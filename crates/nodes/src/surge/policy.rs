//! Which pods get a successor before they are evicted. Pure.

use davit_api::convert::{Access, VolumeSource};
use davit_api::names::{label, taint};
use davit_capacity::{Effect, Taint};
use jiff::Timestamp;

use crate::cluster::Key;
use crate::state::{DeploymentRecord, NodeRecord, Owner, PodRecord, State, SurgeSetting};

const CORDONED: &str = "node.kubernetes.io/unschedulable";
const CLUSTER_AUTOSCALER: &str = "ToBeDeletedByClusterAutoscaler";
/// The taints with which a node's drain begins. The second is Karpenter's before its v1.
const DRAIN_TAINTS: [&str; 3] = [
    taint::DISRUPTED,
    "karpenter.sh/disruption",
    CLUSTER_AUTOSCALER,
];

/// Why a pod that is opted in gets no successor first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Exclusion {
    #[error("davit.dev/surge is neither \"true\" nor \"false\"")]
    InvalidSetting,
    #[error("a StatefulSet never runs two of the same pod")]
    StatefulSet,
    #[error("it does not belong to a Deployment")]
    NoDeployment,
    #[error("its Deployment has the strategy Recreate")]
    Recreate,
    #[error("its Deployment has maxSurge: 0")]
    NoMaxSurge,
    #[error("its Deployment names a node, so the successor would run there too")]
    NamesANode,
    #[error("PersistentVolumeClaim {0} cannot be used from two nodes at once")]
    Volume(String),
    #[error("it has a disk that cannot be used from two nodes at once")]
    InlineDisk,
    #[error("it binds port {0} of its node")]
    HostPort(u16),
    #[error("it tolerates the taint of a draining node, so the successor could run there too")]
    ToleratesDrain,
    #[error("it has the annotation karpenter.sh/do-not-disrupt")]
    DoNotDisrupt,
    #[error(
        "cluster-autoscaler would give up its drain, since the pod lacks the annotation cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\""
    )]
    NotSafeToEvict,
}

fn node_of<'a>(state: &'a State, pod: &PodRecord) -> Option<&'a NodeRecord> {
    state.nodes.get(pod.node.as_deref()?)
}

/// The nearest setting counts: the pod's own, then its namespace's, its Node's and its NodePool's.
fn setting(state: &State, key: &Key, pod: &PodRecord) -> Option<SurgeSetting> {
    let of_node = || {
        let labels = &node_of(state, pod)?.facts.labels;
        let of_pool =
            || SurgeSetting::of(&state.pools.get(labels.get(label::NODE_POOL)?)?.metadata);
        SurgeSetting::among(labels).or_else(of_pool)
    };
    (pod.surge.setting)
        .or_else(|| state.surge_namespaces.get(&key.namespace).copied())
        .or_else(of_node)
}

/// The Deployment that would make the pod's successor, or why none is made. `None` unless the pod
/// is opted in.
pub(crate) fn terms<'a>(
    state: &'a State,
    key: &Key,
    pod: &PodRecord,
    now: Timestamp,
) -> Option<Result<&'a DeploymentRecord, Exclusion>> {
    if pod.owner != Owner::Other || pod.gone_by.is_some() {
        return None;
    }
    match setting(state, key, pod)? {
        SurgeSetting::Off => None,
        SurgeSetting::Invalid => Some(Err(Exclusion::InvalidSetting)),
        SurgeSetting::On => Some(deployment_of(state, pod).and_then(|deployment| {
            pod_exclusion(state, key, pod, now).map_or(Ok(deployment), Err)
        })),
    }
}

fn deployment_of<'a>(state: &'a State, pod: &PodRecord) -> Result<&'a DeploymentRecord, Exclusion> {
    let workload = &pod.group.workload;
    match state.deployments.get(workload) {
        None if pod.group.is_of_stateful_set() => Err(Exclusion::StatefulSet),
        None => Err(Exclusion::NoDeployment),
        Some(deployment) if deployment.is_recreate => Err(Exclusion::Recreate),
        Some(deployment) if deployment.max_surge == 0 => Err(Exclusion::NoMaxSurge),
        Some(deployment) if deployment.names_a_node => Err(Exclusion::NamesANode),
        Some(deployment) => Ok(deployment),
    }
}

fn pod_exclusion(state: &State, key: &Key, pod: &PodRecord, now: Timestamp) -> Option<Exclusion> {
    let exclusive_claim = pod.volumes.iter().find_map(|volume| match volume {
        VolumeSource::Claim(name) => {
            (state.storage.access(&key.namespace, name) != Access::Shared).then_some(name)
        }
        VolumeSource::Class(_) => None,
    });
    let mut taints = node_of(state, pod)
        .into_iter()
        .flat_map(|node| &node.facts.taints);
    if let Some(name) = exclusive_claim {
        Some(Exclusion::Volume(name.clone()))
    } else if pod.surge.has_inline_disk {
        Some(Exclusion::InlineDisk)
    } else if let Some(bound) = pod.group.pod.host_ports.first() {
        Some(Exclusion::HostPort(bound.port))
    } else if pod.stays_during_drain() {
        Some(Exclusion::ToleratesDrain)
    } else if pod.protected_until.is_some_and(|until| until > now) {
        Some(Exclusion::DoNotDisrupt)
    } else if !pod.surge.is_safe_to_evict && taints.any(|own| own.key == CLUSTER_AUTOSCALER) {
        Some(Exclusion::NotSafeToEvict)
    } else {
        None
    }
}

/// Whether a drain must leave the pod to the surge loop. One that is not Ready serves nobody, and
/// is evicted like any other.
pub(crate) fn needs_successor(state: &State, key: &Key, pod: &PodRecord, now: Timestamp) -> bool {
    pod.awaits_successor()
        || (pod.ready_since.is_some() && matches!(terms(state, key, pod, now), Some(Ok(_))))
}

/// Until when the pod gets no further successor, because the last one was given up.
pub(crate) fn paused_until(pod: &PodRecord, now: Timestamp) -> Option<Timestamp> {
    pod.surge.state.as_ref()?.retry_at.filter(|at| *at > now)
}

/// The taints that say that a node is being drained. A cordon counts as one.
pub(super) fn drain_taints(node: &NodeRecord) -> impl Iterator<Item = Taint> {
    let cordon = node.facts.cordoned.then(|| Taint {
        key: CORDONED.into(),
        value: String::new(),
        effect: Effect::NoSchedule,
    });
    let is_of_drain = |own: &&Taint| {
        own.effect != Effect::PreferNoSchedule && DRAIN_TAINTS.contains(&own.key.as_str())
    };
    (node.facts.taints.iter().filter(is_of_drain).cloned()).chain(cordon)
}

/// Whether the pod's node is being drained, and is closed to its successor.
pub(super) fn is_being_drained(state: &State, pod: &PodRecord) -> bool {
    let mut taints = node_of(state, pod).into_iter().flat_map(drain_taints);
    taints.any(|taint| !(pod.group.pod.tolerations.iter()).any(|own| own.tolerates(&taint)))
}

/// Whether EC2 has announced the end of the pod's machine.
pub(super) fn is_interrupted(state: &State, pod: &PodRecord) -> bool {
    let claim = node_of(state, pod).and_then(|node| state.owner_of(node));
    claim.is_some_and(|record| record.disruption_state.deadline.is_some())
}

/// Whether this controller looks after the pod's node. Beside Karpenter, only its own are its concern.
pub(super) fn is_in_scope(state: &State, pod: &PodRecord) -> bool {
    !state.is_beside_karpenter
        || node_of(state, pod).is_some_and(|node| state.owner_of(node).is_some())
}
