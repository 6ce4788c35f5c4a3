use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use davit_capacity::{self as capacity, Catalogue, Labels, PodGroup, Resources, Taint};
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;

use super::pod::effect;
use super::requests::{parse_amounts, quantities};
use crate::error::each;
use crate::inventory::SubnetRecord;
use crate::names::{annotation, condition, label, taint};
use crate::{ClaimPlan, Error, NodeClaim, Stored};

/// Taints of a node that is starting, which go by themselves.
const EPHEMERAL_TAINTS: [&str; 5] = [
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    taint::UNREGISTERED,
];

/// The node readiness controller removes the taints with this prefix as their conditions are met.
const READINESS_TAINTS: &str = "readiness.k8s.io/";

/// The fields of a Node that planning and the controller read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    /// Its name, which a later machine may take again.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its provider id, once it has one.
    pub provider_id: Option<String>,
    /// Its labels.
    pub labels: Labels,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// What pods may use.
    pub allocatable: Resources,
    /// Its private IPv4 address.
    pub address: Option<Ipv4Addr>,
    /// Whether its kubelet reports it Ready.
    pub ready: bool,
    /// Whether it is cordoned.
    pub cordoned: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
}

impl NodeFacts {
    /// Reads a Node.
    pub fn of(node: &core::Node) -> Result<Self, Error> {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let taints = each(
            "spec.taints",
            spec.and_then(|s| s.taints.as_ref()).into_iter().flatten(),
            |taint| {
                Ok(Taint {
                    key: taint.key.clone(),
                    value: taint.value.clone().unwrap_or_default(),
                    effect: effect(&taint.effect)?,
                })
            },
        );
        let allocatable = quantities(
            "status.allocatable",
            status.and_then(|s| s.allocatable.as_ref()),
        );
        let mut conditions = status
            .and_then(|s| s.conditions.as_ref())
            .into_iter()
            .flatten();
        let addresses = status
            .and_then(|s| s.addresses.as_ref())
            .into_iter()
            .flatten();
        Ok(Self {
            name: node.name_any(),
            uid: node.uid().unwrap_or_default(),
            provider_id: spec
                .and_then(|s| s.provider_id.clone())
                .filter(|id| !id.is_empty()),
            labels: node.labels().clone(),
            taints: taints.map_err(|error| error.of_resource(node))?,
            allocatable: allocatable.map_err(|error| error.of_resource(node))?,
            address: addresses
                .filter(|a| a.type_ == "InternalIP")
                .find_map(|a| a.address.parse().ok()),
            ready: conditions.any(|c| c.type_ == condition::READY && c.status == "True"),
            cordoned: spec.and_then(|s| s.unschedulable).unwrap_or(false),
            deleting: node.metadata.deletion_timestamp.is_some(),
        })
    }

    /// A taint that must go before the node of this claim has finished starting.
    pub fn starting_taint(&self, claim: &NodeClaim) -> Option<&Taint> {
        self.taints
            .iter()
            .find(|taint| is_startup_taint(taint, claim))
    }
}

fn is_startup_taint(taint: &Taint, claim: &NodeClaim) -> bool {
    let same = |startup: Taint| startup.key == taint.key && startup.effect == taint.effect;
    EPHEMERAL_TAINTS.contains(&taint.key.as_str())
        || taint.key.starts_with(READINESS_TAINTS)
        || claim.spec.startup_taints.iter().map(Taint::from).any(same)
}

/// Every machine once: the Nodes, and the claims whose Node is yet to come. One that is still
/// starting is shown as it will be.
///
/// `pods_on` gives the pods on the Node of that name. A claim that is not launched counts only if
/// davit planned it, since nothing else says what it will become.
pub fn planner_nodes<'a>(
    nodes: impl IntoIterator<Item = &'a NodeFacts>,
    claims: impl IntoIterator<Item = &'a NodeClaim>,
    mut pods_on: impl FnMut(&str) -> Vec<PodGroup>,
    catalogue: &Catalogue,
    subnets: &[SubnetRecord],
) -> Vec<capacity::Node> {
    let claims: Vec<_> = claims.into_iter().collect();
    let launched: BTreeMap<_, _> = claims
        .iter()
        .filter_map(|claim| Some((claim.provider_id()?, *claim)))
        .collect();
    let mut joined = BTreeSet::new();
    let mut machines = Vec::new();
    for node in nodes {
        let claim = node
            .provider_id
            .as_deref()
            .and_then(|id| launched.get(id).copied());
        joined.extend(node.provider_id.as_deref());
        let mut machine = joined_node(node, claim, catalogue);
        machine.pods = pods_on(&node.name);
        if claim.is_none_or(|claim| claim.annotation(annotation::RESERVATION).is_none()) {
            let home = |subnet: &&SubnetRecord| {
                node.address
                    .is_some_and(|address| subnet.cidr.contains(&address))
            };
            machine.unreserved_subnet = subnets.iter().find(home).map(|subnet| subnet.id.clone());
        }
        machines.push(machine);
    }
    let coming = claims.into_iter().filter(|claim| {
        claim.metadata.deletion_timestamp.is_none()
            && !claim.is(condition::REGISTERED)
            && claim.provider_id().is_none_or(|id| !joined.contains(id))
    });
    machines.extend(coming.filter_map(|claim| in_flight_node(claim, catalogue)));
    machines
}

fn joined_node(
    node: &NodeFacts,
    claim: Option<&NodeClaim>,
    catalogue: &Catalogue,
) -> capacity::Node {
    let leaving =
        node.deleting || claim.is_some_and(|claim| claim.metadata.deletion_timestamp.is_some());
    let mut machine = capacity::Node {
        name: node.name.clone(),
        labels: node.labels.clone(),
        taints: node.taints.clone(),
        allocatable: node.allocatable.clone(),
        unschedulable: leaving || node.cordoned || !node.ready,
        ..capacity::Node::default()
    };
    let starting = claim.filter(|claim| !claim.is(condition::INITIALIZED));
    if let Some((claim, expected)) =
        starting.and_then(|claim| Some((claim, in_flight_node(claim, catalogue)?)))
    {
        machine.unschedulable = leaving || node.cordoned;
        machine.labels.extend(expected.labels);
        machine
            .taints
            .retain(|taint| !is_startup_taint(taint, claim) && !expected.taints.contains(taint));
        machine.taints.extend(expected.taints);
        // Devices appear only once their plug-in runs.
        for (name, amount) in expected.allocatable.iter() {
            if machine.allocatable.get(name) == 0 {
                machine.allocatable.set(name, amount);
            }
        }
    }
    machine
}

fn in_flight_node(claim: &NodeClaim, catalogue: &Catalogue) -> Option<capacity::Node> {
    let mut labels = claim.labels().clone();
    let allocatable = match claim
        .status
        .as_ref()
        .filter(|status| !status.allocatable.is_empty())
    {
        Some(status) => parse_amounts("", &status.allocatable).ok()?,
        None => {
            let plan = ClaimPlan::of(claim).ok()??;
            let of_type = catalogue
                .get(&plan.instance_type)
                .map(capacity::InstanceType::labels);
            for (key, value) in plan.labels.into_iter().chain(of_type.into_iter().flatten()) {
                labels.entry(key).or_insert(value);
            }
            parse_amounts("", &plan.allocatable).ok()?
        }
    };
    labels.remove(label::RUN);
    Some(capacity::Node {
        name: claim.name_any(),
        labels,
        taints: claim.spec.taints.iter().map(Taint::from).collect(),
        allocatable,
        ..capacity::Node::default()
    })
}
