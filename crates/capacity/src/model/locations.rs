//! Where each pool can launch: zones, subnets, capacity types and the labels that go with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use typed_index_collections::TiSlice;

use crate::index::{PoolId, SubnetId};
use crate::{
    CapacityReservation, CapacityType, Cni, Input, InstanceType, Labels, Operator, Pool,
    Requirement, Zone, keys, region_of,
};

/// The most combinations of a pool's own label values that are tried.
const MOST_LABEL_SETS: usize = 256;
const DEFAULT_REGION: &str = "us-east-1";

/// Label keys that pods test, with the values that they ask for.
pub(crate) type SelectedLabels<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Everything about a new node but its instance type and which of the subnets it gets.
pub(crate) struct Location {
    pub(crate) pool: PoolId,
    pub(crate) zone: String,
    pub(crate) capacity_type: CapacityType,
    /// For the capacity type `reserved`, the reservation. Its type is the only one here.
    pub(crate) reservation: Option<CapacityReservation>,
    pub(crate) labels: Labels,
    /// The subnets that the node may be in. Without subnet data, this is a single `None`.
    pub(crate) subnets: Vec<Option<SubnetId>>,
    pub(crate) pod_subnet: Option<SubnetId>,
}

impl Location {
    /// Whether it has this type for sale or in reserve.
    pub(super) fn offers(&self, instance: &InstanceType) -> bool {
        instance.is_offered(&self.zone, self.capacity_type)
            && (self.reservation.as_ref()).is_none_or(|own| own.instance_type == instance.name)
    }

    /// Whether the pool's `minValues` hold here. A reserved instance needs no alternatives.
    pub(crate) fn needs_alternatives(&self) -> bool {
        self.reservation.is_none()
    }
}

/// Why a pool can launch nothing at all.
pub(crate) enum PoolError {
    NoSubnet,
    /// No zone, capacity type or label of its own meets this requirement.
    NoLocation(Requirement),
    /// No instance type meets this requirement together with the earlier ones.
    NoType(Requirement),
    NotOffered,
}

impl fmt::Display for PoolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSubnet => f.write_str("it has no usable subnet"),
            Self::NoLocation(requirement) => {
                write!(f, "nothing that it can launch meets {requirement}")
            }
            Self::NoType(requirement) => write!(
                f,
                "no known instance type meets {requirement} with its other requirements"
            ),
            Self::NotOffered => f.write_str("none of its instance types is offered in its zones"),
        }
    }
}

/// The zones that nodes can be launched in.
pub(super) fn zones(input: &Input, selected_labels: &SelectedLabels<'_>) -> Vec<Zone> {
    let mut zones: BTreeMap<String, Option<String>> = BTreeMap::new();
    if !input.subnets.is_empty() {
        zones.extend(
            input
                .subnets
                .iter()
                .map(|subnet| (subnet.zone.clone(), subnet.zone_id.clone())),
        );
    } else if !input.zones.is_empty() {
        zones.extend(
            input
                .zones
                .iter()
                .map(|zone| (zone.name.clone(), zone.id.clone())),
        );
    } else {
        let is_zone = |key: &str| keys::canonical(key) == keys::ZONE;
        let of_pools = input.pools.iter().flat_map(|pool| {
            let required = pool
                .requirements
                .iter()
                .filter(|r| is_zone(&r.key) && r.operator == Operator::In);
            required
                .flat_map(|requirement| &requirement.values)
                .chain(pool.labels.get(keys::ZONE))
        });
        zones.extend(of_pools.map(|name| (name.clone(), None)));
        for node in &input.nodes {
            if let Some(name) = node.labels.get(keys::ZONE) {
                zones.insert(name.clone(), node.labels.get(keys::ZONE_ID).cloned());
            }
        }
        // A zone that only a pod names must be in the cluster's region, so that a typo adds no
        // zone.
        let of_pods = selected_labels
            .iter()
            .filter(|(key, _)| is_zone(key))
            .flat_map(|(_, values)| values);
        let mut home = zones.keys().next().map(|zone| region_of(zone).to_owned());
        for name in of_pods.filter(|name| region_of(name).len() + 1 == name.len()) {
            if home.get_or_insert_with(|| region_of(name).to_owned()) == region_of(name) {
                zones.entry((*name).to_owned()).or_default();
            }
        }
        let home = home.unwrap_or_else(|| DEFAULT_REGION.to_owned());
        for letter in ['a', 'b', 'c'] {
            if zones.len() < 3 {
                zones.entry(format!("{home}{letter}")).or_default();
            }
        }
    }
    let mut zones: Vec<Zone> = zones
        .into_iter()
        .map(|(name, id)| Zone { name, id })
        .collect();
    if let Some(selected) = selected_labels
        .get(keys::ZONE_ID)
        .filter(|_| input.subnets.is_empty())
    {
        assume_ids(input, selected, &mut zones);
    }
    zones
}

/// Gives an id to each zone that has none, for pods that select or spread by it. Which name an id
/// has differs between accounts, so the ids that pools and pods name are dealt out in order.
fn assume_ids(input: &Input, selected: &BTreeSet<&str>, zones: &mut [Zone]) {
    let requirements = input.pools.iter().flat_map(|pool| &pool.requirements);
    let of_pools = requirements
        .filter(|r| r.key == keys::ZONE_ID && r.operator == Operator::In)
        .flat_map(|r| &r.values);
    let named: BTreeSet<&str> = of_pools
        .map(String::as_str)
        .chain(selected.iter().copied())
        .collect();
    let mut taken: BTreeSet<String> = zones.iter().filter_map(|zone| zone.id.clone()).collect();
    let made_up = (1..).map(|number| format!("assumed-az{number}"));
    let mut unused = named
        .into_iter()
        .map(str::to_owned)
        .chain(made_up)
        .filter(|id| taken.insert(id.clone()));
    for zone in zones.iter_mut().filter(|zone| zone.id.is_none()) {
        zone.id = unused.next();
    }
}

/// The pods' subnet in this zone under custom networking, where the input has it.
pub(super) fn pod_subnet(input: &Input, zone: &str) -> Option<SubnetId> {
    let Cni::Vpc(vpc) = &input.cni else {
        return None;
    };
    let id = vpc
        .pod_subnets
        .get(zone)
        .filter(|_| vpc.custom_networking)?;
    input
        .subnets
        .iter()
        .position(|subnet| subnet.id == *id)
        .map(SubnetId::from)
}

/// The pool's locations, or why it has none.
pub(super) fn of_pool(
    input: &Input,
    index: PoolId,
    zones: &[Zone],
    selected_labels: &SelectedLabels<'_>,
) -> Result<Vec<Location>, PoolError> {
    let pool = &input.pools[usize::from(index)];
    let names_capacity_type = pool.labels.contains_key(keys::CAPACITY_TYPE)
        || pool
            .requirements
            .iter()
            .any(|requirement| requirement.key == keys::CAPACITY_TYPE);
    let capacity_types: &[CapacityType] = match names_capacity_type {
        true => &[CapacityType::Spot, CapacityType::OnDemand],
        false => &[CapacityType::OnDemand],
    };
    let label_sets = label_sets(pool, selected_labels);
    let mut locations = Vec::new();
    for zone in zones {
        let subnets = subnets(input, pool, &zone.name);
        let reserved = pool.reservations.iter().filter(|own| own.zone == zone.name);
        let ways = (capacity_types.iter().map(|bought| (*bought, None)))
            .chain(reserved.map(|own| (CapacityType::Reserved, Some(own))));
        for (capacity_type, reservation) in ways.filter(|_| !subnets.is_empty()) {
            let given = [
                (keys::NODE_POOL, pool.label()),
                (keys::ZONE, Some(zone.name.as_str())),
                (keys::ZONE_ID, zone.id.as_deref()),
                (keys::REGION, Some(region_of(&zone.name))),
                (keys::CAPACITY_TYPE, Some(capacity_type.as_str())),
            ];
            let given = given
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?)));
            if given
                .clone()
                .any(|(key, value)| pool.labels.get(key).is_some_and(|own| own != value))
            {
                continue;
            }
            for label_set in &label_sets {
                let mut labels = label_set.clone();
                labels.extend(
                    given
                        .clone()
                        .map(|(key, value)| (key.to_owned(), value.to_owned())),
                );
                let ids = reservation.iter().map(|own| own.id.as_str());
                labels.extend(ids.flat_map(CapacityReservation::labels));
                locations.push(Location {
                    pool: index,
                    zone: zone.name.clone(),
                    capacity_type,
                    reservation: reservation.cloned(),
                    labels,
                    subnets: subnets.clone(),
                    pod_subnet: pod_subnet(input, &zone.name),
                });
            }
        }
    }
    if locations.is_empty() {
        return Err(PoolError::NoSubnet);
    }
    for requirement in pool
        .requirements
        .iter()
        .filter(|r| !InstanceType::decides(keys::canonical(&r.key)))
    {
        let key = keys::canonical(&requirement.key);
        // Without subnet data, zone ids are unknown and cannot rule a zone out.
        let unknowable = key == keys::ZONE_ID && input.subnets.is_empty();
        locations.retain(|location| match location.labels.get(key) {
            None if unknowable => true,
            value => requirement.allows(value.map(String::as_str)),
        });
        if locations.is_empty() {
            return Err(PoolError::NoLocation(requirement.clone()));
        }
    }
    Ok(locations)
}

fn subnets(input: &Input, pool: &Pool, zone: &str) -> Vec<Option<SubnetId>> {
    if let Cni::Vpc(vpc) = &input.cni
        && vpc.custom_networking
        && !vpc.pod_subnets.is_empty()
        && !vpc.pod_subnets.contains_key(zone)
    {
        return Vec::new();
    }
    if input.subnets.is_empty() {
        return vec![None];
    }
    let subnets = TiSlice::<SubnetId, _>::from_ref(&input.subnets).iter_enumerated();
    subnets
        .filter(|(_, subnet)| subnet.zone == zone && pool.subnets.contains(&subnet.id))
        .map(|(id, _)| Some(id))
        .collect()
}

/// The pool's labels, once for each choice of values for the user's own labels that it requires.
fn label_sets(pool: &Pool, selected_labels: &SelectedLabels<'_>) -> Vec<Labels> {
    let is_given = |key: &str| key == keys::NODE_POOL || keys::PLACE.contains(&key);
    let mut chosen: BTreeMap<&str, Vec<&Requirement>> = BTreeMap::new();
    for requirement in &pool.requirements {
        let key = keys::canonical(&requirement.key);
        if !InstanceType::decides(key) && !is_given(key) && !pool.labels.contains_key(key) {
            chosen.entry(key).or_default().push(requirement);
        }
    }
    let mut label_sets = vec![pool.labels.clone()];
    for (key, requirements) in chosen {
        let mut values = choices(&requirements, selected_labels.get(key));
        let affordable = if selected_labels.contains_key(key) {
            MOST_LABEL_SETS / label_sets.len()
        } else {
            1
        };
        values.truncate(affordable.max(1));
        let with = |labels: &Labels, value: &Option<String>| {
            let mut labels = labels.clone();
            labels.extend(value.clone().map(|value| (key.to_owned(), value)));
            labels
        };
        if !values.is_empty() {
            label_sets = label_sets
                .iter()
                .flat_map(|labels| values.iter().map(|v| with(labels, v)))
                .collect();
        }
    }
    label_sets
}

/// The values that a label may be given; `None` stands for leaving it off.
fn choices(
    requirements: &[&Requirement],
    mentioned: Option<&BTreeSet<&str>>,
) -> Vec<Option<String>> {
    let allowed = |value: &Option<String>| requirements.iter().all(|r| r.allows(value.as_deref()));
    let listed = || {
        requirements
            .iter()
            .flat_map(|requirement| &requirement.values)
    };
    let named: BTreeSet<&str> = listed()
        .map(String::as_str)
        .chain(mentioned.into_iter().flatten().copied())
        .collect();
    let named = named.into_iter().map(|value| Some(value.to_owned()));
    let mut choices: Vec<_> = std::iter::once(None).chain(named).filter(allowed).collect();
    if choices.is_empty() {
        let bounds = listed().filter_map(|value| value.parse::<i64>().ok());
        let near = bounds.flat_map(|bound| [bound.saturating_add(1), bound.saturating_sub(1)]);
        choices.extend(
            near.chain([0])
                .map(|number| Some(number.to_string()))
                .find(allowed),
        );
    }
    choices
}
