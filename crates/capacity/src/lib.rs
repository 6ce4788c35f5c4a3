//! Places pods on nodes: constraints, packing for price and subnet addresses.
//!
//! [`plan`] takes an [`Input`] (waiting pods, nodes, pools, subnets, the instance catalogue) and
//! returns a [`Plan`]. It is pure: no I/O, no clock, no Kubernetes types, and the same input gives
//! the same plan.

mod bits;
mod catalogue;
mod check;
mod cni;
mod index;
mod input;
pub mod keys;
mod ledger;
mod model;
mod output;
mod pack;
mod planner;
mod pod;
mod pool;
mod resources;
mod rng;
mod selector;
mod tallies;
mod vector;

pub use catalogue::{CapacityType, Catalogue, Gpus, InstanceType, PriceFileError, PriceList, Usd};
pub use check::{Violation, check};
pub use cni::{AddressUse, Addresses, Cni, CniError, VpcCni};
pub use input::{Blocked, Input, Node, Options, Zone};
pub use ledger::{AddressReservation, Subnet, free_prefixes, usable};
pub use output::{
    Alternative, Cause, NewNode, Placement, Plan, PlanError, Share, SubnetUse, Unplaced,
};
pub use planner::plan;
pub use pod::{
    DaemonSet, Effect, HostPort, NodeTerm, Pod, PodGroup, PodTerm, Spread, Taint, Toleration,
    Weighted,
};
pub use pool::{Kubelet, NodeSize, Pool, Threshold};
pub use resources::{
    CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, QuantityError, Resources, format_quantity,
    parse_quantity,
};
pub use selector::{Labels, Operator, Requirement, RequirementError, Selector};

/// The most waiting pods that one plan takes.
pub const MAX_PODS: u64 = 1_000_000;
/// The most new nodes in one plan. Pods that would need more are reported as unplaced.
pub const MAX_NEW_NODES: usize = 100_000;
