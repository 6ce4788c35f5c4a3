//! Places pods on nodes: constraints, packing for price and subnet addresses.
//!
//! [`plan`] takes an [`Input`] (waiting pods, nodes, pools, subnets, the instance catalogue) and
//! returns a [`Plan`]. It is pure: no I/O, no clock, no Kubernetes types, and the same input gives
//! the same plan. [`check`] verifies a plan with code of its own, and [`checked_plan`] does both:
//! use that wherever a plan may lead to a launch.

mod bits;
mod catalogue;
mod check;
mod checked;
mod cni;
mod eviction;
mod index;
mod input;
pub mod keys;
mod later_labels;
mod ledger;
mod model;
mod output;
mod pack;
mod planner;
mod pod;
mod pod_price;
mod pool;
mod preemption;
mod replacement;
mod resources;
mod rng;
mod selector;
mod tallies;
mod vector;
mod volumes;
mod wording;

pub use catalogue::{
    Accelerators, CapacityReservation, CapacityType, Catalogue, Commitment, Commitments, Disk,
    Gpus, InstanceType, NodePrice, Overlay, Overlays, PriceChange, PriceFileError, PriceList,
    Scope, Usd,
};
pub use check::{Violation, check};
pub use checked::checked_plan;
pub use cni::{AddressUse, Addresses, Cni, CniError, VpcCni};
pub use eviction::{Eviction, EvictionPace, EvictionRank, eviction_batches};
pub use input::{Blocked, Input, Node, Options, Scoring, Zone, region_of};
pub use ledger::{AddressReservation, Subnet, free_prefixes, usable};
pub use output::{
    Alternative, Cause, NarrowedSpread, NewNode, Placement, Plan, PlanError, Share, SubnetUse,
    Unplaced,
};
pub use planner::plan;
pub use pod::{
    DaemonSet, Effect, HostPort, NodeTerm, Pod, PodGroup, PodTerm, Spread, Taint, Toleration,
    Weighted,
};
pub use pod_price::pod_prices;
pub use pool::{Kubelet, NodeSize, Pool, Threshold};
pub use preemption::preempt_for_daemon_sets;
pub use replacement::ReplacedCost;
pub use resources::{
    CPU, EFA, EPHEMERAL_STORAGE, MEMORY, NODES, POD_ENI, PODS, QuantityError, Resources,
    format_quantity, parse_quantity,
};
pub use selector::{Labels, Operator, Requirement, RequirementError, Selector};
pub use volumes::EBS_DRIVER;

/// The most waiting pods that one plan takes.
pub const MAX_PODS: u64 = 1_000_000;
/// The most new nodes in one plan. Pods that would need more are reported as unplaced.
pub const MAX_NEW_NODES: usize = 100_000;
