//! The two changes to a pod: from its ReplicaSet to its Deployment, and back. Each is one write.

use davit_api::Stored;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::cluster::Target;
use crate::stored::SurgeState;

/// The pod under its Deployment's control. The ReplicaSet stays among its owners, which is how the
/// way back is known.
pub(super) fn detached(pod: &Pod, deployment: &Target, state: &SurgeState) -> Pod {
    let mut pod = with_replica_set_in_control(pod, false, state);
    pod.owner_references_mut().push(OwnerReference {
        api_version: "apps/v1".into(),
        kind: "Deployment".into(),
        name: deployment.key.name.clone(),
        uid: deployment.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    });
    pod
}

/// The pod under its ReplicaSet's control again.
pub(super) fn reattached(pod: &Pod, state: &SurgeState) -> Pod {
    with_replica_set_in_control(pod, true, state)
}

fn with_replica_set_in_control(pod: &Pod, is_in_control: bool, state: &SurgeState) -> Pod {
    let mut pod = pod.clone();
    let owners = pod.owner_references_mut();
    owners.retain(|owner| owner.kind != "Deployment");
    if let Some(owner) = owners.iter_mut().find(|owner| owner.kind == "ReplicaSet") {
        owner.controller = Some(is_in_control);
    }
    let annotations = pod.annotations_mut();
    if *state == SurgeState::default() {
        annotations.remove(SurgeState::ANNOTATION);
    } else {
        annotations.insert(SurgeState::ANNOTATION.into(), state.to_text());
    }
    pod
}
