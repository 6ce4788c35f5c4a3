//! Karpenter's NodeOverlays, which change the prices and the resources of instance types.

use std::sync::Arc;

use super::{InstanceType, Usd};
use crate::{Requirement, Resources, keys};

/// A change to the instance types that meet some requirements.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    /// Its name, which decides among equal weights: as in Karpenter, the last in the alphabet wins.
    pub name: String,
    /// Of the overlays that change one price or one resource, only the heaviest counts.
    pub weight: i32,
    /// What a node's labels must meet.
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
    /// A label by which it cannot select. A node's size is the same wherever and however it is
    /// bought, so resources cannot depend on that.
    pub fn unsupported_label(&self) -> Option<&str> {
        let mut labels = self.requirements.iter().map(|rule| rule.key.as_str());
        labels.find(|key| !self.capacity.is_empty() && keys::PLACE.contains(key))
    }

    /// Whether it selects a node of this type. `label` gives the labels that no type decides.
    fn selects<'l>(
        &self,
        instance: &InstanceType,
        label: impl Fn(&str) -> Option<&'l str>,
    ) -> bool {
        self.requirements.iter().all(|rule| {
            let of_type = instance.label(&rule.key);
            match InstanceType::decides(&rule.key) {
                true => rule.allows(of_type.as_deref()),
                false => rule.allows(of_type.as_deref().or(label(&rule.key))),
            }
        })
    }
}

/// The overlays in force, the one that wins a conflict first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlays(Arc<[Overlay]>);

impl Overlays {
    /// These overlays, but for those with an [`unsupported_label`](Overlay::unsupported_label).
    pub fn new(overlays: impl IntoIterator<Item = Overlay>) -> Self {
        let usable = overlays.into_iter();
        let mut usable: Vec<_> = usable
            .filter(|overlay| overlay.unsupported_label().is_none())
            .collect();
        usable.sort_by(|a, b| (b.weight, &b.name).cmp(&(a.weight, &a.name)));
        Self(usable.into())
    }

    /// The names of those that change a price.
    pub(super) fn pricing_names(&self) -> Vec<&str> {
        let pricing = self.0.iter().filter(|overlay| overlay.price.is_some());
        pricing.map(|overlay| overlay.name.as_str()).collect()
    }

    /// Whether any of them gives some type this resource.
    pub(crate) fn provide(&self, resource: &str) -> bool {
        let mut all = self.0.iter();
        all.any(|overlay| overlay.capacity.get(resource) > 0)
    }

    /// What becomes of the `listed` price of a node.
    pub(super) fn price<'l>(
        &self,
        listed: Option<Usd>,
        instance: &InstanceType,
        label: impl Fn(&str) -> Option<&'l str>,
    ) -> Option<Usd> {
        let mut all = self.0.iter();
        let change = all.find_map(|own| own.price.filter(|_| own.selects(instance, &label)));
        change.map_or(listed, |change| change.of(listed))
    }

    /// Puts a node's extended resources among its `devices`, in place of any of the same name.
    pub(crate) fn set_resources<'l>(
        &self,
        devices: &mut Resources,
        instance: &InstanceType,
        label: impl Fn(&str) -> Option<&'l str>,
    ) {
        let sizing = self.0.iter().filter(|own| !own.capacity.is_empty());
        for overlay in sizing.rev().filter(|own| own.selects(instance, &label)) {
            for (name, amount) in overlay.capacity.iter() {
                devices.set(name, amount);
            }
        }
    }
}
