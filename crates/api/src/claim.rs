//! A planned node as the NodeClaim that launches it.

use std::collections::BTreeMap;

use davit_capacity::{CapacityType, Input, Labels, NewNode, PODS, Usd, keys};
use kube::core::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::convert::amounts;
use crate::names::{annotation, label};
use crate::{
    ClaimPlan, ClaimResources, NodeClaim, NodeClaimSpec, NodePool, NodeRequirement, Reservation,
    Reserved, Stored,
};

/// The most instance types that a spot claim offers, unless `minValues` needs more.
const SPOT_TYPES: usize = 20;
/// The most workloads that are named on a claim.
const NAMED_WORKLOADS: usize = 20;

/// The claim for one node of a plan that was made from `input`. It has a `generateName`, and an
/// owner if `pool` came from a cluster.
///
/// An on-demand claim allows the planned type alone, so it costs what the plan said. A spot claim,
/// or one of a pool with `minValues`, allows alternatives too. Karpenter can launch these claims,
/// but it will choose the subnet and `maxPods` itself.
pub fn node_claim(node: &NewNode, pool: &NodePool, input: &Input) -> NodeClaim {
    let template = &pool.spec.template;
    let max_pods = allowed_types(node, pool);
    let pinned = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE];
    let mut requirements = vec![
        NodeRequirement::one_of(keys::INSTANCE_TYPE, max_pods.keys()),
        NodeRequirement::one_of(keys::ZONE, [&node.zone]),
        NodeRequirement::one_of(keys::CAPACITY_TYPE, [node.capacity_type.as_str()]),
    ];
    let reserved = node.capacity_reservation.iter();
    requirements.extend(reserved.map(|id| NodeRequirement::one_of(keys::RESERVATION_ID, [id])));
    // The pool's own rules stay on the claim, for whoever judges it later.
    let inherited = template
        .spec
        .requirements
        .iter()
        .filter(|r| !pinned.contains(&keys::canonical(&r.key)));
    requirements.extend(
        inherited
            .take(100 - requirements.len())
            .map(|r| NodeRequirement {
                min_values: None,
                ..r.clone()
            }),
    );

    let instance = input.catalogue.get(&node.instance_type);
    let of_type = instance
        .map(davit_capacity::InstanceType::labels)
        .unwrap_or_default();
    let chosen = node
        .labels
        .iter()
        .filter(|(key, _)| !of_type.contains_key(*key));
    let (mut place, mut labels): (Labels, Labels) = chosen
        .map(|(key, value)| (key.clone(), value.clone()))
        .filter(|(key, _)| keys::canonical(key) == key)
        // A claim gets these labels once it is launched.
        .partition(|(key, _)| keys::PLACE.contains(&key.as_str()));
    place.insert(keys::ZONE.into(), node.zone.clone());
    place.insert(
        keys::CAPACITY_TYPE.into(),
        node.capacity_type.as_str().into(),
    );
    labels.retain(|key, _| key != label::REGISTERED && key != label::INITIALIZED);
    labels.extend(template.metadata.labels.clone());
    labels.insert(label::NODE_POOL.into(), pool.name_any());
    let class = &template.spec.node_class_ref;
    if !class.is_davit_only() {
        labels.insert(label::NODE_CLASS.into(), class.name.clone());
    }
    let mut annotations = template.metadata.annotations.clone();
    annotations.insert(annotation::POOL_HASH.into(), pool.hash());

    let owner = pool.owner_ref(&()).map(|mut owner| {
        owner.block_owner_deletion = Some(true);
        vec![owner]
    });
    let mut claim = NodeClaim {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", pool.name_any())),
            labels: Some(labels),
            annotations: Some(annotations),
            owner_references: owner,
            ..ObjectMeta::default()
        },
        spec: NodeClaimSpec {
            node_class_ref: template.spec.node_class_ref.clone(),
            requirements,
            resources: Some(ClaimResources {
                requests: amounts(&node.requested),
            }),
            taints: template.spec.taints.clone(),
            startup_taints: template.spec.startup_taints.clone(),
            expire_after: template.spec.expire_after.clone(),
            termination_grace_period: template.spec.termination_grace_period.clone(),
            ..NodeClaimSpec::default()
        },
        status: None,
    };
    planned(node, input, place, max_pods).store(&mut claim);
    if let Some(reservation) = reservation(node) {
        reservation.store(&mut claim);
    }
    claim
}

fn allowed_types(node: &NewNode, pool: &NodePool) -> BTreeMap<String, u32> {
    let requirements = &pool.spec.template.spec.requirements;
    let more = if requirements.iter().any(|r| r.min_values.is_some()) {
        usize::MAX
    } else if node.capacity_type == CapacityType::Spot {
        SPOT_TYPES - 1
    } else {
        0
    };
    let alternatives = node.alternatives.iter().take(more);
    alternatives
        .map(|other| (other.instance_type.clone(), other.max_pods))
        .chain([(node.instance_type.clone(), node.max_pods)])
        .collect()
}

fn planned(
    node: &NewNode,
    input: &Input,
    labels: Labels,
    max_pods: BTreeMap<String, u32>,
) -> ClaimPlan {
    let pool = input.pools.iter().find(|pool| pool.name == node.pool);
    let size = pool
        .zip(input.catalogue.get(&node.instance_type))
        .map(|(pool, it)| pool.node_size(it, &input.cni));
    let capacity = size.map_or_else(|| node.allocatable.clone(), |size| size.capacity);
    let on_host = input
        .daemon_sets
        .iter()
        .filter(|d| d.pod.host_network && node.daemon_sets.contains(&d.workload));
    ClaimPlan {
        instance_type: node.instance_type.clone(),
        labels,
        subnet: node.subnet.clone(),
        max_pods,
        host_network_pods: u32::try_from(on_host.count()).unwrap_or(0),
        capacity: amounts(&capacity.with(PODS, node.max_pods.into())),
        allocatable: amounts(&node.allocatable),
        hourly_cost: node.hourly_cost.map(Usd::dollars),
        covered: node.covered_hourly_cost > Usd(0),
        disk_hourly_cost: Some(node.disk_hourly_cost.dollars()),
        pods: node
            .pods
            .iter()
            .take(NAMED_WORKLOADS)
            .map(|(name, count)| (name.clone(), *count))
            .collect(),
    }
}

fn reservation(node: &NewNode) -> Option<Reservation> {
    let subnet = node.subnet.as_deref()?;
    let mut reservation = Reservation::default();
    reservation.add(
        subnet,
        Reserved {
            addresses: 1,
            prefixes: 0,
        },
    );
    reservation.add(
        node.pod_subnet.as_deref().unwrap_or(subnet),
        Reserved {
            addresses: node.reserved.saturating_sub(1),
            prefixes: node.reserved_prefixes,
        },
    );
    Some(reservation)
}
