//! The custom resources. Doc comments of their fields become the descriptions in the CRDs.

mod capacity_buffer;
mod commitment;
mod common;
mod davit_machine_pool;
mod machine_pool;
mod node_claim;
mod node_class;
mod node_overlay;
mod node_pool;

pub use capacity_buffer::*;
pub use commitment::*;
pub use common::*;
pub use davit_machine_pool::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use machine_pool::*;
pub use node_claim::*;
pub use node_class::*;
pub use node_overlay::*;
pub use node_pool::*;

/// The definitions of all the kinds that a cluster without Cluster API needs, generated from their types.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        NodePool::crd(),
        NodeClaim::crd(),
        EC2NodeClass::crd(),
        NodeOverlay::crd(),
        Commitment::crd(),
        DavitMachinePool::crd(),
        DavitMachine::crd(),
        MachinePool::crd(),
        CapacityBuffer::crd(),
    ]
}
