//! What pods and Deployments say about starting a successor before an eviction.

use std::time::Duration;

use davit_api::Stored;
use davit_api::names::annotation;
use davit_capacity::Labels;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Volume};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use crate::cluster::{Kind, Target};
use crate::stored::SurgeState;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// A Deployment may state a progress deadline of decades, to mean none.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// The value of `davit.dev/surge`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SurgeSetting {
    On,
    Off,
    /// Neither `true` nor `false`.
    Invalid,
}

impl SurgeSetting {
    /// What an object says, by an annotation or else by a label.
    pub(crate) fn of(metadata: &ObjectMeta) -> Option<Self> {
        let maps = metadata.annotations.iter().chain(&metadata.labels);
        maps.into_iter().find_map(Self::among)
    }

    pub(crate) fn among(entries: &Labels) -> Option<Self> {
        Some(match entries.get(annotation::SURGE)?.as_str() {
            "true" => Self::On,
            "false" => Self::Off,
            _ => Self::Invalid,
        })
    }
}

/// A pod's part in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodSurge {
    pub(crate) setting: Option<SurgeSetting>,
    /// Whether its Deployment controls it in place of its ReplicaSet.
    pub(crate) is_detached: bool,
    /// Whether a ReplicaSet is among its owners.
    pub(crate) has_replica_set: bool,
    /// Whether it names a disk directly, without a claim.
    pub(crate) has_inline_disk: bool,
    /// Whether cluster-autoscaler evicts it whatever its owner.
    pub(crate) is_safe_to_evict: bool,
    pub(crate) state: Option<Box<SurgeState>>,
}

impl PodSurge {
    pub(super) fn of(pod: &Pod) -> Self {
        let owned_by = |kind: &'static str| {
            let owners = pod.owner_references().iter();
            owners.filter(move |owner| owner.kind == kind && owner.api_version == "apps/v1")
        };
        let stored = pod.annotations().get(SurgeState::ANNOTATION);
        let has_replica_set = owned_by("ReplicaSet").next().is_some();
        let mut volumes = pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten());
        Self {
            setting: SurgeSetting::of(&pod.metadata),
            is_detached: (stored.is_some() || has_replica_set)
                && owned_by("Deployment").any(|owner| owner.controller == Some(true)),
            has_replica_set,
            has_inline_disk: volumes.any(is_disk),
            is_safe_to_evict: (pod.annotations().get(SAFE_TO_EVICT))
                .is_some_and(|own| own == "true"),
            state: stored.and_then(|text| SurgeState::from_text(text).ok().map(Box::new)),
        }
    }

    pub(crate) fn state(&self) -> SurgeState {
        self.state.as_deref().cloned().unwrap_or_default()
    }
}

fn is_disk(volume: &Volume) -> bool {
    volume.aws_elastic_block_store.is_some()
        || volume.azure_disk.is_some()
        || volume.cinder.is_some()
        || volume.fc.is_some()
        || volume.gce_persistent_disk.is_some()
        || volume.iscsi.is_some()
        || volume.rbd.is_some()
        || volume.vsphere_volume.is_some()
}

/// The terms on which a Deployment replaces its pods.
#[derive(Clone, Debug)]
pub(crate) struct DeploymentRecord {
    pub(crate) target: Target,
    /// The `matchLabels` of its selector.
    pub(crate) labels: Labels,
    pub(crate) replicas: u32,
    pub(crate) is_recreate: bool,
    /// How many pods it may have beyond its replicas.
    pub(crate) max_surge: u32,
    pub(crate) min_ready: Duration,
    /// How long a new pod may take to be available.
    pub(crate) progress_deadline: Duration,
    /// Whether its template has a `nodeName`.
    pub(crate) names_a_node: bool,
}

impl DeploymentRecord {
    pub(super) fn of(deployment: &Deployment) -> Self {
        let spec = &deployment.spec;
        let count = |number: i32| u32::try_from(number).unwrap_or_default();
        let seconds = |number| Duration::from_secs(count(number).into());
        let replicas = count(spec.replicas.unwrap_or(1));
        let strategy = spec.strategy.as_ref();
        // A percentage that is not zero allows one pod at least, also while the replicas are zero.
        let of_replicas = |percent: u32| replicas.max(1).saturating_mul(percent).div_ceil(100);
        let min_ready = seconds(spec.min_ready_seconds.unwrap_or(0));
        let stated_deadline = seconds(spec.progress_deadline_seconds.unwrap_or(600));
        let pod = spec.template.spec.as_ref();
        Self {
            target: Target::of(Kind::Deployment, &deployment.metadata),
            labels: spec.selector.match_labels.clone().unwrap_or_default(),
            replicas,
            is_recreate: strategy.is_some_and(|own| own.type_.as_deref() == Some("Recreate")),
            max_surge: match strategy
                .and_then(|own| own.rolling_update.as_ref()?.max_surge.as_ref())
            {
                Some(IntOrString::Int(pods)) => count(*pods),
                Some(IntOrString::String(percent)) => {
                    of_replicas(percent.trim_end_matches('%').parse().unwrap_or_default())
                }
                None => of_replicas(25),
            },
            min_ready,
            progress_deadline: stated_deadline.min(LONGEST_WAIT) + min_ready,
            names_a_node: pod
                .is_some_and(|pod| pod.node_name.as_ref().is_some_and(|name| !name.is_empty())),
        }
    }
}
