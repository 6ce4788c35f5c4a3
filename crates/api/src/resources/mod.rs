//! The custom resources. Doc comments of their fields become the descriptions in the CRDs.

mod common;
mod node_claim;
mod node_class;
mod node_pool;

pub use common::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use node_claim::*;
pub use node_class::*;
pub use node_pool::*;

/// The definitions of NodePool, NodeClaim and EC2NodeClass, generated from their types.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![NodePool::crd(), NodeClaim::crd(), EC2NodeClass::crd()]
}
