//! What the pools can launch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use typed_index_collections::{TiSlice, TiVec};

use super::locations::{Location, PoolError, SelectedLabels};
use super::profiles::{NodeProfile, UNNAMED};
use crate::index::{LocationId, OfferingId, ProfileId};
use crate::later_labels::{LaterLabels, lifecycle_label};
use crate::vector::{Dimensions, POD_ADDRESSES, POD_SLOTS, Vector};
use crate::volumes::VolumeLimits;
use crate::{Cni, Input, InstanceType, NodeSize, PODS, Pool, Usd, keys};

/// One instance type at one location.
pub(crate) struct Offering<'a> {
    pub(crate) profile: ProfileId,
    pub(crate) location: LocationId,
    pub(crate) instance: &'a InstanceType,
    /// With overlays and disks. Prepaid nodes have theirs too, so that they are packed as tightly.
    pub(crate) price: Option<Usd>,
    pub(crate) size: Rc<NodeSize>,
    /// What is allocatable after the DaemonSets. It is negative where they alone are too much.
    pub(crate) room: Vector,
    /// The part of `room` that the planner may fill. It is smaller than `room` where the pool's
    /// `minValues` requires that other instance types could hold the same pods.
    pub(crate) usable: Vector,
    pub(crate) blocked: bool,
    /// The node's `maxPods` if the pool does not let the planner lower it, and otherwise zero.
    pub(crate) fixed_pods: u32,
}

impl Offering<'_> {
    /// Whether it is bare metal or has accelerators. As in Karpenter, such types are used only for
    /// pods that no other type can take.
    pub(crate) fn is_exotic(&self) -> bool {
        self.instance.bare_metal
            || self.instance.gpus.is_some()
            || self.instance.neuron_devices > 0
            || self.instance.accelerators.is_some()
    }

    /// Cheapest first, and unknown prices last.
    pub(crate) fn price_order(&self) -> (u64, u32) {
        price_order(self.instance, self.price)
    }
}

fn price_order(instance: &InstanceType, price: Option<Usd>) -> (u64, u32) {
    (price.map_or(u64::MAX, |price| price.0), instance.vcpus)
}

/// The types that meet the pool's requirements, or why there are none.
pub(super) fn types_of<'a>(
    input: &'a Input,
    pool: &Pool,
) -> Result<Vec<&'a InstanceType>, PoolError> {
    let mut types: Vec<_> = input.catalogue.types().iter().collect();
    for requirement in &pool.requirements {
        let key = keys::canonical(&requirement.key);
        if InstanceType::decides(key) {
            types.retain(|instance| requirement.allows(instance.label(key).as_deref()));
            if types.is_empty() {
                return Err(PoolError::NoType(requirement.clone()));
            }
        }
    }
    for (key, value) in pool
        .labels
        .iter()
        .filter(|(key, _)| InstanceType::decides(key))
    {
        types.retain(|instance| instance.label(key).is_none_or(|own| own == *value));
    }
    // Offerings then come out by price, unless spot prices are known.
    types.sort_by_cached_key(|instance| price_order(instance, instance.on_demand));
    Ok(types)
}

/// What the offerings of every pool are worked out from.
pub(super) struct Tables<'t, 'a> {
    pub(super) selected_labels: &'t SelectedLabels<'a>,
    pub(super) dimensions: &'t Dimensions<'a>,
    pub(super) volume_limits: &'t VolumeLimits<'a>,
    pub(super) later_labels: &'t LaterLabels<'a>,
}

/// The offerings of these types at `locations[first..]`, which belong to one pool. Adds their
/// profiles.
pub(super) fn of_pool<'a>(
    input: &'a Input,
    types: &[&'a InstanceType],
    (locations, first): (&TiSlice<LocationId, Location>, LocationId),
    tables: &Tables<'_, 'a>,
    profiles: &mut TiVec<ProfileId, NodeProfile<'a>>,
) -> Vec<Offering<'a>> {
    let pool = &input.pools[usize::from(locations[first].pool)];
    let selected_labels = tables.selected_labels;
    let disks = input.catalogue.disk_price(&pool.disks);
    let mut label_sets = FxHashMap::default();
    let mut known_profiles = FxHashMap::default();
    let mut offerings = Vec::with_capacity(types.len() * locations[first..].len());

    for instance in types.iter().copied() {
        let of_type = selected_labels
            .keys()
            .map(|key| instance.label(keys::canonical(key)));
        let labels = (
            of_type.collect::<Vec<_>>(),
            tables.later_labels.of_new_node(pool, instance),
        );
        let label_set = label_sets.get(&labels).copied().unwrap_or(label_sets.len());
        if label_set == label_sets.len() {
            label_sets.insert(labels.clone(), label_set);
        }
        let (tested, later_labels) = labels;
        let size = Rc::new(pool.node_size(instance, &input.cni));
        let max_pods = size.allocatable.get(PODS) as u32;
        let mut room = tables.dimensions.room(&size.allocatable, |driver| {
            tables
                .volume_limits
                .of_new_node(pool, instance, max_pods, driver)
        });
        room[POD_ADDRESSES] = input.cni.pod_addresses(instance).into();
        let fixed_pods = if pool.fixed_max_pods {
            room[POD_SLOTS] as u32
        } else {
            0
        };
        for (index, location) in locations.iter_enumerated().skip(first.into()) {
            if !location.offers(instance) {
                continue;
            }
            let profile = *known_profiles.entry((index, label_set)).or_insert_with(|| {
                let labels = selected_labels
                    .keys()
                    .zip(&tested)
                    .filter_map(|(key, of_type)| {
                        let own = location
                            .labels
                            .get(*key)
                            .or_else(|| location.labels.get(keys::canonical(key)));
                        let name = [keys::HOSTNAME, keys::NODE_NAME]
                            .contains(key)
                            .then_some(Cow::from(UNNAMED));
                        Some((
                            *key,
                            own.cloned()
                                .map(Cow::from)
                                .or_else(|| of_type.clone())
                                .or(name)
                                .or(lifecycle_label(key).map(Cow::from))?,
                        ))
                    });
                profiles.push_and_get_key(NodeProfile {
                    labels: labels.collect(),
                    later_labels: later_labels.clone(),
                    taints: &pool.taints,
                    location: Some(index),
                })
            });
            let blocked = input.blocked.iter().chain(&pool.blocked).any(|blocked| {
                blocked.covers(&instance.name, &location.zone, location.capacity_type)
            });
            let (zone, labels) = (&location.zone, &location.labels);
            let price = (input.catalogue)
                .instance_price(instance, zone, location.capacity_type, labels)
                .map(|price| price + disks);
            let size = Rc::clone(&size);
            offerings.push(Offering {
                profile,
                location: index,
                instance,
                price,
                size,
                room,
                usable: room,
                blocked,
                fixed_pods,
            });
        }
    }
    offerings
}

/// The `minValues` of a pool that alternative instance types can meet.
pub(crate) fn type_minimums(pool: &Pool) -> impl Iterator<Item = (&str, usize)> {
    let minimums = pool
        .min_values
        .iter()
        .map(|(key, least)| (keys::canonical(key), *least));
    minimums.filter(|(key, least)| *least > 1 && InstanceType::decides(key))
}

/// Shrinks each offering's usable room until whatever fills it also fits types with `least`
/// distinct values of `key`.
pub(super) fn limit_room_for_min_values(
    offerings: &mut TiSlice<OfferingId, Offering<'_>>,
    peers: &[OfferingId],
    key: &str,
    least: usize,
) {
    let mut by_value: BTreeMap<_, Vec<Vector>> = BTreeMap::new();
    for offering in peers.iter().map(|peer| &offerings[*peer]) {
        let Some(value) = offering.instance.label(key) else {
            continue;
        };
        let rooms = by_value.entry(value).or_default();
        if !rooms.iter().any(|room| offering.room.fits(room)) {
            rooms.retain(|room| !room.fits(&offering.room));
            rooms.push(offering.room);
        }
    }
    for peer in peers {
        let usable = offerings[*peer].usable;
        let mut nearest: Vec<(f64, &Vector)> = Vec::new();
        let mut covering = 0;
        for rooms in by_value.values() {
            let shares = rooms.iter().map(|room| (usable.share_of(room), room));
            nearest.extend(shares.min_by(|a, b| a.0.total_cmp(&b.0)));
            covering += usize::from(nearest.last().is_some_and(|last| last.0 <= 1.0));
            if covering == least {
                break;
            }
        }
        nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
        offerings[*peer].usable = match nearest.get(..least) {
            Some(nearest) => nearest
                .iter()
                .fold(usable, |usable, (_, room)| usable.zip(room, f64::min)),
            None => Vector::default(),
        };
    }
}

/// Takes away the usable room of types that reserve so few addresses that too few others could be
/// launched in their place.
pub(super) fn drop_types_without_alternatives(
    cni: &Cni,
    offerings: &mut TiSlice<OfferingId, Offering<'_>>,
    peers: &[OfferingId],
    (key, least): (&str, usize),
) {
    let fewest: Vec<u32> = peers
        .iter()
        .map(|peer| cni.reservation(offerings[*peer].instance, 1, 0).total())
        .collect();
    for peer in peers {
        let offering = &offerings[*peer];
        let reserved = cni
            .reservation(
                offering.instance,
                offering.size.allocatable.get(PODS) as u32,
                0,
            )
            .total();
        let modest = peers
            .iter()
            .zip(&fewest)
            .filter(|(_, fewest)| **fewest <= reserved)
            .map(|(peer, _)| &offerings[*peer]);
        if distinct_values(
            modest.filter(|other| offering.usable.fits(&other.room)),
            key,
            least,
        ) < least
        {
            offerings[*peer].usable = Vector::default();
        }
    }
}

/// How many distinct values of `key` these offerings have, counted up to `enough`.
pub(crate) fn distinct_values<'o, 'a: 'o>(
    offerings: impl Iterator<Item = &'o Offering<'a>>,
    key: &str,
    enough: usize,
) -> usize {
    let mut values = FxHashSet::default();
    for value in offerings.filter_map(|offering| offering.instance.label(key)) {
        values.insert(value);
        if values.len() == enough {
            break;
        }
    }
    values.len()
}
