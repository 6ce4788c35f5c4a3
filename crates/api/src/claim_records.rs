//! What davit stores on a NodeClaim: the planner's choice, and the addresses that it reserves.

use std::collections::BTreeMap;

use davit_capacity::{Addresses, Labels};
use serde::{Deserialize, Serialize};

use crate::names::annotation;
use crate::{Amounts, NodeClaim, Stored};

/// What the planner chose, beyond what a claim's requirements can say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimPlan {
    /// The cheapest of its types.
    pub instance_type: String,
    /// Its zone, region and capacity type, as labels.
    pub labels: Labels,
    /// Its subnet, if the planner knew any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet: Option<String>,
    /// The kubelet's `maxPods`, for each type that it may be.
    pub max_pods: BTreeMap<String, u32>,
    /// How many of its DaemonSets' pods share the node's address.
    pub host_network_pods: u32,
    /// The capacity of `instance_type`.
    pub capacity: Amounts,
    /// The part of that which is left for pods.
    pub allocatable: Amounts,
    /// What it adds to the bill in USD, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<f64>,
    /// The part of that which is for disks. Releases that did not count them left it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_hourly_cost: Option<f64>,
    /// Whether a commitment or a reservation pays for `instance_type`, so that no other is as good.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub covered: bool,
    /// Some of the workloads that it is meant for, and how many pods of each.
    pub pods: BTreeMap<String, u32>,
}

impl ClaimPlan {
    /// Whether a claim's node was chosen with the price of its disks in mind.
    pub fn counted_disks(claim: &NodeClaim) -> bool {
        matches!(Self::of(claim), Ok(Some(plan)) if plan.disk_hourly_cost.is_some())
    }
}

impl Stored for ClaimPlan {
    const ANNOTATION: &'static str = annotation::PLAN;
}

/// The most addresses that a claim's node can come to take. The ledger is the sum of these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    /// By subnet id. While a launch is under way, every subnet that the fleet may choose is here.
    pub subnets: BTreeMap<String, Reserved>,
}

/// A reservation in one subnet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reserved {
    /// Addresses, those in prefixes too.
    pub addresses: u32,
    /// The /28 prefixes among them.
    pub prefixes: u32,
}

impl From<Reserved> for Addresses {
    fn from(reserved: Reserved) -> Self {
        Self {
            total: reserved.addresses,
            prefixes: reserved.prefixes,
        }
    }
}

impl From<Addresses> for Reserved {
    fn from(addresses: Addresses) -> Self {
        Self {
            addresses: addresses.total,
            prefixes: addresses.prefixes,
        }
    }
}

impl Stored for Reservation {
    const ANNOTATION: &'static str = annotation::RESERVATION;
}

impl Reservation {
    /// Adds to what is reserved in a subnet.
    pub fn add(&mut self, subnet: &str, more: Reserved) {
        let reserved = self.subnets.entry(subnet.to_owned()).or_default();
        reserved.addresses = reserved.addresses.saturating_add(more.addresses);
        reserved.prefixes = reserved.prefixes.saturating_add(more.prefixes);
    }

    /// Raises it, so that it would do for `other` as well.
    pub fn cover(&mut self, other: &Self) {
        for (subnet, other) in &other.subnets {
            let reserved = self.subnets.entry(subnet.clone()).or_default();
            reserved.addresses = reserved.addresses.max(other.addresses);
            reserved.prefixes = reserved.prefixes.max(other.prefixes);
        }
    }
}
