//! The prices that a report rests on, and what it must say of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::convert;
use davit_api::inventory::Prices;
use davit_capacity::{
    CapacityType, Catalogue, Commitments, InstanceType, Overlays, PriceList, region_of,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::caveats::Caveats;
use super::kinds::{self, GroupKind};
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
        let is_other_region = !list.regions.is_empty() && !list.regions.contains(&pricing.region);
        if is_other_region {
            catalogue.forget_prices();
        }
        let unknown = catalogue.apply_prices(list, name);
        if !unknown.is_empty() {
            warnings.push(format!(
                "{name} prices instance types that are not in the catalogue: {}",
                some_of(&unknown)
            ));
        }
        if !list.empty.is_empty() {
            let rows = list
                .empty
                .iter()
                .map(|(line, name)| format!("{name} (line {line})"));
            let instead = match is_other_region {
                true => "have no price",
                false => "keep the price that they have without the file",
            };
            warnings.push(format!(
                "{name} has rows with an empty price, which {instead}: {}",
                some_of(rows)
            ));
        }
        pricing.listed = list.on_demand.keys().cloned().collect();
        pricing.listed_regions.clone_from(&list.regions);
        pricing
    }

    /// Applies the NodeOverlays that there will be.
    pub(super) fn add_overlays(
        &mut self,
        store: &ObjectStore<'_>,
        warnings: &mut Vec<String>,
        caveats: &mut Caveats,
    ) -> Result<(), Error> {
        let overlays = read_each(store, kinds::NODE_OVERLAY, warnings, convert::node_overlay)?;
        for overlay in &overlays {
            if let Some(label) = overlay.unsupported_label() {
                let what = format!(
                    "NodeOverlays whose resources depend on {label}, which davit cannot apply"
                );
                caveats.not_counted(&what, [overlay.name.clone()]);
            }
        }
        if !overlays.is_empty() {
            let catalogue = Catalogue::clone(&self.catalogue);
            self.catalogue = Arc::new(catalogue.with_overlays(Overlays::new(overlays)));
        }
        Ok(())
    }

    /// The commitments that there will be, wholly unused.
    pub(super) fn commitments(
        &self,
        store: &ObjectStore<'_>,
        now: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Commitments, Error> {
        let convert = |stated: &davit_api::Commitment| {
            let in_force = convert::commitment(stated, &self.catalogue, now)?;
            Ok(in_force.ok_or_else(|| stated.metadata.name.clone().unwrap_or_default()))
        };
        let mut in_force = Vec::new();
        for read in read_each(store, kinds::COMMITMENT, warnings, convert)? {
            match read {
                Ok(commitment) => in_force.push(commitment),
                Err(name) => warnings.push(format!("Left out: Commitment {name} has ended")),
            }
        }
        Ok(Commitments::new(in_force))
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

    /// What a reader should know of the prices of these nodes, beyond the headline.
    pub(super) fn warnings(&self, nodes: &[PricedNode<'_>]) -> impl Iterator<Item = String> {
        let is_abroad = |node: &PricedNode<'_>| region_of(node.zone) != Catalogue::ESTIMATE_REGION;
        let lacks_disks = self.catalogue.disk_rates().is_empty()
            && nodes.iter().any(is_abroad)
            && self.region_caveat(nodes).is_none();
        let disks = lacks_disks.then(|| {
            format!(
                "Disks count at the prices of {}. `davit-controller --print-prices` writes the region's for --prices",
                Catalogue::ESTIMATE_REGION
            )
        });
        self.rough_warning(nodes).into_iter().chain(disks)
    }

    /// A warning if the estimate is known to be poor for some of these nodes.
    fn rough_warning(&self, nodes: &[PricedNode<'_>]) -> Option<String> {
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

/// Converts the objects of a kind. A faulty one in the user's files is an error. One in the cluster
/// or its snapshot is left out with a warning, as the controller leaves it out.
fn read_each<K: DeserializeOwned, T>(
    store: &ObjectStore<'_>,
    kind: GroupKind,
    warnings: &mut Vec<String>,
    convert: impl Fn(&K) -> Result<T, davit_api::Error>,
) -> Result<Vec<T>, Error> {
    let mut converted = Vec::new();
    for object in store.after(kind) {
        let stated = davit_api::decode(serde_json::Value::clone(&object.body));
        match stated.and_then(|stated| convert(&stated)) {
            Ok(own) => converted.push(own),
            Err(error)
                if store
                    .live_version(object)
                    .is_some_and(|live| std::ptr::eq(live, object)) =>
            {
                warnings.push(format!("Left out: {error}"));
            }
            Err(error) => return Err(object.error(error)),
        }
    }
    Ok(converted)
}
