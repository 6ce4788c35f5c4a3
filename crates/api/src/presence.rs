//! Signs of who launches nodes in a cluster.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

/// How the identity starts with which a controller for one rollout holds the controller's Lease.
/// Such a controller launches no one else's claims.
pub const RUN_IDENTITY_PREFIX: &str = "run/";

/// Whether this is Karpenter's Deployment, and has replicas or wants some.
pub fn is_running_karpenter(deployment: &Deployment) -> bool {
    let spec = &deployment.spec;
    let mut containers = spec.template.spec.iter().flat_map(|pod| &pod.containers);
    let is_karpenter = deployment.name_any() == "karpenter"
        || deployment
            .labels()
            .get("app.kubernetes.io/name")
            .is_some_and(|name| name == "karpenter")
        || containers.any(|c| {
            c.image
                .as_deref()
                .is_some_and(|image| image.contains("karpenter/controller"))
        });
    is_karpenter && has_replicas(deployment)
}

/// Whether this is the Deployment of Cluster API's core controller, and has replicas or wants some.
pub fn is_running_cluster_api(deployment: &Deployment) -> bool {
    let provider = deployment.labels().get(crate::names::capi::PROVIDER);
    let is_core = deployment.name_any() == "capi-controller-manager"
        || provider.is_some_and(|provider| provider == "cluster-api");
    is_core && has_replicas(deployment)
}

fn has_replicas(deployment: &Deployment) -> bool {
    let wanted = deployment.spec.replicas.unwrap_or(1);
    let present = deployment
        .status
        .as_ref()
        .and_then(|status| status.replicas)
        .unwrap_or(0);
    wanted > 0 || present > 0
}
