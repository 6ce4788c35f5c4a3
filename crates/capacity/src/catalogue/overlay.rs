//! Karpenter's NodeOverlays, which change the prices and the resources of instance types.

use std::cmp::Reverse;

use super::{CapacityType, InstanceType, Usd};
use crate::{Requirement, Resources, keys};

/// A change to the instance types that meet some requirements.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    /// Its name, which decides among equal weights: the first in the alphabet wins.
    pub name: String,
    /// Of the overlays that change one price or one resource, only the heaviest counts.
    pub weight: i32,
    /// What a type and a capacity type must meet.
    pub requirements: Vec<Requirement>,
    /// What becomes of the price.
    pub price: Option<PriceChange>,
    /// Extended resources, in place of any that the type has under the same name.
    pub capacity: Resources,
}

/// How an overlay changes an hourly price.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PriceChange {
    /// It is this, even where none was known.
    To(Usd),
    /// So many dollars are added, or taken off.
    ByDollars(f64),
    /// So many percent are added, or taken off.
    ByPercent(f64),
}

impl PriceChange {
    /// The result is never zero, so that fewer nodes stay cheaper than more.
    fn of(self, price: Option<Usd>) -> Option<Usd> {
        let changed = match self {
            Self::To(fixed) => fixed,
            Self::ByDollars(dollars) => Usd::from_dollars(price?.dollars() + dollars),
            Self::ByPercent(percent) => {
                Usd::from_dollars(price?.dollars() * (1.0 + percent / 100.0))
            }
        };
        Some(changed.max(Usd(1)))
    }
}

impl Overlay {
    /// A label that keeps it from being applied. Prices and resources are held by instance type, so
    /// they cannot differ by pool or zone, nor resources by capacity type.
    pub fn unsupported_label(&self) -> Option<&str> {
        let mut labels = self.requirements.iter().map(|rule| rule.key.as_str());
        labels.find(|key| {
            !InstanceType::decides(key)
                && (*key != keys::CAPACITY_TYPE || !self.capacity.is_empty())
        })
    }

    fn selects(&self, instance: &InstanceType, capacity_type: CapacityType) -> bool {
        self.requirements.iter().all(|rule| match &*rule.key {
            keys::CAPACITY_TYPE => rule.allows(Some(capacity_type.as_str())),
            key => rule.allows(instance.label(key).as_deref()),
        })
    }
}

/// The overlays that can be applied, the one that wins a conflict first.
pub(super) fn in_order<'a>(overlays: impl IntoIterator<Item = &'a Overlay>) -> Vec<&'a Overlay> {
    let usable = overlays.into_iter();
    let mut usable: Vec<_> = usable
        .filter(|overlay| overlay.unsupported_label().is_none())
        .collect();
    usable.sort_by_key(|overlay| (Reverse(overlay.weight), &overlay.name));
    usable
}

pub(super) fn apply(overlays: &[&Overlay], original: &InstanceType) -> InstanceType {
    let selecting = |capacity_type| {
        let all = overlays.iter();
        all.filter(move |overlay| overlay.selects(original, capacity_type))
    };
    let change = |capacity_type| selecting(capacity_type).find_map(|overlay| overlay.price);
    let mut instance = original.clone();
    if let Some(change) = change(CapacityType::OnDemand) {
        instance.on_demand = change.of(instance.on_demand);
    }
    if let Some(change) = change(CapacityType::Spot) {
        for price in instance.spot.values_mut() {
            *price = change.of(Some(*price)).unwrap_or(*price);
        }
    }
    for overlay in selecting(CapacityType::OnDemand).rev() {
        for (name, amount) in overlay.capacity.iter() {
            instance.extra_resources.set(name, amount);
        }
    }
    instance
}
