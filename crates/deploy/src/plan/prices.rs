//! The prices that a report rests on, and what it must say of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::convert;
use davit_api::inventory::Prices;
use davit_capacity::{CapacityType, Catalogue, InstanceType, Overlay, PriceList, region_of};
use serde_json::Value;

use super::caveats::Caveats;
use super::kinds;
use super::object::Origin;
use super::store::ObjectStore;
use crate::Error;
use crate::words::some_of;

/// A node that a report puts a price on.
#[derive(Clone, Copy)]
pub(super) struct PricedNode<'a> {
    pub(super) instance_type: &'a str,
    pub(super) zone: &'a str,
    pub(super) capacity_type: CapacityType,
}

/// The built-in estimate or the published prices, with a user's file over those.
pub(super) struct Pricing {
    pub(super) catalogue: Arc<Catalogue>,
    /// The region of the prices that the file does not replace.
    region: String,
    is_estimate: bool,
    /// The types whose on-demand price the file gives, and the regions that it names.
    listed: BTreeSet<String>,
    listed_regions: BTreeSet<String>,
}

impl Pricing {
    /// `file` has its name beside its prices.
    pub(super) fn new(
        published: Option<&Prices>,
        file: Option<&(String, PriceList)>,
        warnings: &mut Vec<String>,
    ) -> Self {
        let embedded = Catalogue::embedded();
        // A controller that may not read AWS's prices publishes the estimate.
        let true_prices = published.filter(|prices| prices.source != embedded.price_source());
        let mut pricing = Self {
            region: true_prices.map_or(Catalogue::ESTIMATE_REGION.into(), |p| p.region.clone()),
            is_estimate: true_prices.is_none(),
            catalogue: published.map_or(Arc::clone(&embedded), |prices| {
                Arc::new(prices.catalogue(&embedded))
            }),
            listed: BTreeSet::new(),
            listed_regions: BTreeSet::new(),
        };
        let Some((name, list)) = file else {
            return pricing;
        };
        let catalogue = Arc::make_mut(&mut pricing.catalogue);
        // The types that a dearer region lacks would otherwise win every comparison.
        if !list.regions.is_empty() && !list.regions.contains(&pricing.region) {
            catalogue.forget_prices();
        }
        let unknown = catalogue.apply_prices(list, name);
        if !unknown.is_empty() {
            warnings.push(format!(
                "{name} prices instance types that are not in the catalogue: {}",
                some_of(&unknown)
            ));
        }
        pricing.listed = list.on_demand.keys().cloned().collect();
        pricing.listed_regions.clone_from(&list.regions);
        pricing
    }

    /// Applies the NodeOverlays that there will be. A faulty one in the cluster is only a warning.
    pub(super) fn add_overlays(
        &mut self,
        store: &ObjectStore<'_>,
        warnings: &mut Vec<String>,
        caveats: &mut Caveats,
    ) -> Result<Vec<Overlay>, Error> {
        let mut overlays = Vec::new();
        for object in store.after(kinds::NODE_OVERLAY) {
            match convert::node_overlay(Value::clone(&object.body)) {
                Ok(overlay) => match overlay.unsupported_label() {
                    Some(label) => caveats.not_counted(
                        &format!("NodeOverlays that select by {label}, which davit cannot apply"),
                        [overlay.name.clone()],
                    ),
                    None => overlays.push(overlay),
                },
                Err(error) if matches!(object.origin, Origin::Cluster) => {
                    warnings.push(format!("Left out: {error}"));
                }
                Err(error) => return Err(object.error(error)),
            }
        }
        if !overlays.is_empty() {
            self.catalogue = Arc::new(self.catalogue.with_overlays(&overlays));
        }
        Ok(overlays)
    }

    /// A sentence for the headline, if some of these nodes are priced as in another region.
    pub(super) fn region_caveat(&self, nodes: &[PricedNode<'_>]) -> Option<String> {
        let (mut homes, mut priced_in) = (BTreeSet::new(), BTreeSet::new());
        for node in nodes {
            let home = region_of(node.zone);
            homes.insert(home);
            if !self.listed.contains(node.instance_type) {
                priced_in.insert(self.region.as_str());
            } else if self.listed_regions.is_empty() {
                priced_in.insert(home);
            } else {
                priced_in.extend(self.listed_regions.iter().map(String::as_str));
            }
        }
        let foreign: Vec<_> = priced_in.difference(&homes).collect();
        let some = if foreign.len() < priced_in.len() {
            "Some"
        } else {
            "The"
        };
        (!foreign.is_empty()).then(|| {
            format!(
                "{some} prices are those of {}, not of {}.",
                some_of(foreign),
                some_of(&homes)
            )
        })
    }

    /// The types among these nodes that are spot, and count at the on-demand price.
    pub(super) fn without_spot_price(&self, nodes: &[PricedNode<'_>]) -> BTreeSet<String> {
        self.types_where(nodes, |node, instance| {
            node.capacity_type == CapacityType::Spot && !instance.spot.contains_key(node.zone)
        })
    }

    /// A warning if the estimate is known to be poor for some of these nodes.
    pub(super) fn rough_warning(&self, nodes: &[PricedNode<'_>]) -> Option<String> {
        let rough = self.types_where(nodes, |_, instance| {
            self.is_estimate
                && instance.has_rough_estimate()
                && !self.listed.contains(&instance.name)
        });
        (!rough.is_empty()).then(|| {
            format!(
                "The built-in price is rough, and may be over 5% off, for {}. Give true ones with --prices",
                some_of(&rough)
            )
        })
    }

    fn types_where(
        &self,
        nodes: &[PricedNode<'_>],
        holds: impl Fn(&PricedNode<'_>, &InstanceType) -> bool,
    ) -> BTreeSet<String> {
        let matching = nodes.iter().filter(|node| {
            let instance = self.catalogue.get(node.instance_type);
            instance.is_some_and(|instance| holds(node, instance))
        });
        matching.map(|node| node.instance_type.to_owned()).collect()
    }
}
