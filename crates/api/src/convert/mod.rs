//! Kubernetes objects as the planner's types. Errors name the object and the field.

mod binding;
mod buffer;
mod class;
mod cni;
mod commitment;
mod node;
mod overlay;
mod pod;
mod pod_budget;
mod pool;
mod requests;
mod selector;
mod storage;

pub use binding::{Access, Binding, VolumeProblem};
pub use buffer::{BufferSource, buffer_pods};
pub use class::{class_pool, ebs_size_gib};
pub use cni::{Networking, PodNetwork};
pub use commitment::commitment;
pub use node::{NodeFacts, planner_nodes};
pub use overlay::node_overlay;
pub use pod::{daemon_set, group, is_finished, live_pod, pod_shape, workload};
pub use pod_budget::PodBudget;
pub use pool::{pool, pool_usage, requirements};
pub use requests::{ContainerDefaults, amounts, resources};
pub use selector::selector;
pub use storage::{Storage, VolumeSource};
