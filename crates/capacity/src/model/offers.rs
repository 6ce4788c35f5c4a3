//! What the pools can launch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::locations::{Location, Mentions};
use super::sites::{Site, UNNAMED};
use crate::vector::{ADDRESSES, Dimensions, SLOTS, Vector};
use crate::{Cni, Input, InstanceType, NodeSize, PODS, Pool, Usd, keys};

/// One instance type at one location.
pub(crate) struct Offer<'a> {
    pub(crate) site: usize,
    pub(crate) location: usize,
    pub(crate) instance: &'a InstanceType,
    pub(crate) price: Option<Usd>,
    pub(crate) size: Rc<NodeSize>,
    /// What is left for the waiting pods. Negative where the DaemonSets alone are too much.
    pub(crate) room: Vector,
    /// The part of `room` that enough other types have too, for the pool's `minValues`.
    pub(crate) usable: Vector,
    pub(crate) blocked: bool,
    /// The `maxPods` that it has whatever the plan says, or zero.
    pub(crate) fixed_pods: u32,
}

impl Offer<'_> {
    /// Bare metal and accelerators: used only for pods that nothing plainer can take.
    pub(crate) fn is_exotic(&self) -> bool {
        self.instance.bare_metal || self.instance.gpus.is_some() || self.instance.neuron_devices > 0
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
pub(super) fn types_of<'a>(input: &'a Input, pool: &Pool) -> Result<Vec<&'a InstanceType>, String> {
    let mut types: Vec<_> = input.catalogue.types().iter().collect();
    for requirement in &pool.requirements {
        let key = keys::canonical(&requirement.key);
        if InstanceType::decides(key) {
            types.retain(|instance| requirement.allows(instance.label(key).as_deref()));
            if types.is_empty() {
                return Err(format!(
                    "no known instance type meets {requirement} with its other requirements"
                ));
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
    // Offers then come out by price, unless spot prices are known.
    types.sort_by_cached_key(|instance| price_order(instance, instance.on_demand));
    Ok(types)
}

/// The offers of these types at `locations[first..]`, which belong to one pool. Adds their sites.
pub(super) fn of_pool<'a>(
    input: &'a Input,
    types: &[&'a InstanceType],
    (locations, first): (&[Location], usize),
    (mentions, dimensions): (&Mentions<'a>, &Dimensions<'a>),
    sites: &mut Vec<Site<'a>>,
) -> Vec<Offer<'a>> {
    let pool = &input.pools[locations[first].pool];
    let mut looks = FxHashMap::default();
    let mut known_sites = FxHashMap::default();
    let mut offers = Vec::with_capacity(types.len() * (locations.len() - first));
    let mut tested = Vec::new();
    for instance in types.iter().copied() {
        tested.clear();
        tested.extend(
            mentions
                .keys()
                .map(|key| instance.label(keys::canonical(key))),
        );
        let look = looks.get(&tested).copied().unwrap_or(looks.len());
        if look == looks.len() {
            looks.insert(tested.clone(), look);
        }
        let size = Rc::new(pool.node_size(instance, &input.cni));
        let mut room = dimensions.vector(&size.allocatable);
        room[ADDRESSES] = input.cni.pod_addresses(instance).into();
        let fixed_pods = if pool.fixed_max_pods {
            room[SLOTS] as u32
        } else {
            0
        };
        for (index, location) in locations.iter().enumerate().skip(first) {
            if !instance.is_offered(&location.zone, location.capacity_type) {
                continue;
            }
            let site = *known_sites.entry((index, look)).or_insert_with(|| {
                let labels = mentions.keys().zip(&tested).filter_map(|(key, of_type)| {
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
                            .or(name)?,
                    ))
                });
                sites.push(Site {
                    labels: labels.collect(),
                    taints: &pool.taints,
                    location: Some(index),
                });
                sites.len() - 1
            });
            let blocked = input.blocked.iter().any(|blocked| {
                blocked
                    .instance_type
                    .as_ref()
                    .is_none_or(|name| *name == instance.name)
                    && blocked
                        .zone
                        .as_ref()
                        .is_none_or(|zone| *zone == location.zone)
                    && blocked
                        .capacity_type
                        .is_none_or(|kind| kind == location.capacity_type)
            });
            let price = instance.price(&location.zone, location.capacity_type);
            let size = Rc::clone(&size);
            offers.push(Offer {
                site,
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
    offers
}

/// The `minValues` of a pool that alternative instance types can meet.
pub(crate) fn type_minimums(pool: &Pool) -> impl Iterator<Item = (&str, usize)> {
    let minimums = pool
        .min_values
        .iter()
        .map(|(key, least)| (keys::canonical(key), *least));
    minimums.filter(|(key, least)| *least > 1 && InstanceType::decides(key))
}

/// Shrinks each offer's usable room until whatever fills it also fits types with `least` distinct
/// values of `key`.
pub(super) fn keep_alternatives(
    offers: &mut [Offer<'_>],
    peers: &[usize],
    key: &str,
    least: usize,
) {
    let mut by_value: BTreeMap<_, Vec<Vector>> = BTreeMap::new();
    for offer in peers.iter().map(|peer| &offers[*peer]) {
        let Some(value) = offer.instance.label(key) else {
            continue;
        };
        let rooms = by_value.entry(value).or_default();
        if !rooms.iter().any(|room| offer.room.fits(room)) {
            rooms.retain(|room| !room.fits(&offer.room));
            rooms.push(offer.room);
        }
    }
    for peer in peers {
        let usable = offers[*peer].usable;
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
        offers[*peer].usable = match nearest.get(..least) {
            Some(nearest) => nearest
                .iter()
                .fold(usable, |usable, (_, room)| usable.zip(room, f64::min)),
            None => Vector::default(),
        };
    }
}

/// Takes away the usable room of types that reserve so few addresses that too few others could be
/// launched in their place.
pub(super) fn drop_irreplaceable(
    cni: &Cni,
    offers: &mut [Offer<'_>],
    peers: &[usize],
    (key, least): (&str, usize),
) {
    let fewest: Vec<u32> = peers
        .iter()
        .map(|peer| cni.reservation(offers[*peer].instance, 1, 0).total())
        .collect();
    for peer in peers {
        let offer = &offers[*peer];
        let reserved = cni
            .reservation(offer.instance, offer.size.allocatable.get(PODS) as u32, 0)
            .total();
        let modest = peers
            .iter()
            .zip(&fewest)
            .filter(|(_, fewest)| **fewest <= reserved)
            .map(|(peer, _)| &offers[*peer]);
        if variety(
            modest.filter(|other| offer.usable.fits(&other.room)),
            key,
            least,
        ) < least
        {
            offers[*peer].usable = Vector::default();
        }
    }
}

/// How many distinct values of `key` these offers have, counted up to `enough`.
pub(crate) fn variety<'o, 'a: 'o>(
    offers: impl Iterator<Item = &'o Offer<'a>>,
    key: &str,
    enough: usize,
) -> usize {
    let mut values = FxHashSet::default();
    for value in offers.filter_map(|offer| offer.instance.label(key)) {
        values.insert(value);
        if values.len() == enough {
            break;
        }
    }
    values.len()
}
