//! Instance types and their prices.

mod commitment;
mod disk;
mod embedded;
mod instance;
mod overlay;
mod price;
mod price_file;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use crate::{Labels, keys};

pub use commitment::{CapacityReservation, Commitment, Commitments, NodePrice, Scope};
pub use disk::Disk;
pub use instance::{Accelerators, Gpus, InstanceType};
pub use overlay::{Overlay, Overlays, PriceChange};
pub use price::{CapacityType, Usd};
pub use price_file::{PriceFileError, PriceList};

/// The instance types that can be launched, and the one source of prices for nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Catalogue {
    /// Ordered by name.
    types: Vec<InstanceType>,
    /// The price of a TiB for an hour, by volume type, where it is not the built-in one.
    disk_rates: BTreeMap<String, Usd>,
    overlays: Overlays,
    price_source: String,
}

impl Catalogue {
    /// The region whose prices the built-in estimate follows.
    pub const ESTIMATE_REGION: &str = "us-east-1";

    /// A catalogue of these types. `price_source` tells users where the prices come from, and when.
    pub fn new(mut types: Vec<InstanceType>, price_source: impl Into<String>) -> Self {
        types.sort_by(|a, b| a.name.cmp(&b.name));
        types.dedup_by(|a, b| a.name == b.name);
        Self {
            types,
            disk_rates: BTreeMap::new(),
            overlays: Overlays::default(),
            price_source: price_source.into(),
        }
    }

    /// The types built into the program, offered in every zone, at estimated on-demand prices.
    pub fn embedded() -> Arc<Self> {
        static EMBEDDED: LazyLock<Arc<Catalogue>> =
            LazyLock::new(|| Arc::new(Catalogue::new(embedded::types(), embedded::SOURCE)));
        Arc::clone(&EMBEDDED)
    }

    /// Every type, ordered by name.
    pub fn types(&self) -> &[InstanceType] {
        &self.types
    }

    /// The type with this name.
    pub fn get(&self, name: &str) -> Option<&InstanceType> {
        self.position(name).map(|at| &self.types[at])
    }

    /// Where the list prices come from, and when.
    pub fn price_source(&self) -> &str {
        &self.price_source
    }

    /// The same for a report, with the overlays that change them.
    pub fn describe_prices(&self) -> String {
        match self.overlays.pricing_names().join(", ") {
            names if names.is_empty() => self.price_source.clone(),
            names => format!("{}, as changed by NodeOverlay {names}", self.price_source),
        }
    }

    /// The hourly price of an instance, with overlays. These may select by its node's `labels`.
    pub fn instance_price(
        &self,
        instance: &InstanceType,
        zone: &str,
        capacity_type: CapacityType,
        labels: &Labels,
    ) -> Option<Usd> {
        let label = |key: &str| match key {
            keys::ZONE => Some(zone),
            keys::CAPACITY_TYPE => Some(capacity_type.as_str()),
            _ => labels.get(key).map(String::as_str),
        };
        let listed = instance.price(zone, capacity_type);
        self.overlays.price(listed, instance, label)
    }

    /// The hourly price of these disks.
    pub fn disk_price(&self, disks: &[Disk]) -> Usd {
        disks.iter().map(|disk| disk.price(&self.disk_rates)).sum()
    }

    /// The region's price of a TiB for an hour, by volume type. Other types cost what they do in
    /// [`ESTIMATE_REGION`](Self::ESTIMATE_REGION).
    pub fn disk_rates(&self) -> &BTreeMap<String, Usd> {
        &self.disk_rates
    }

    /// The catalogue with these [`disk_rates`](Self::disk_rates).
    #[must_use]
    pub fn with_disk_rates(self, disk_rates: BTreeMap<String, Usd>) -> Self {
        Self { disk_rates, ..self }
    }

    /// The overlays in force.
    pub fn overlays(&self) -> &Overlays {
        &self.overlays
    }

    /// The catalogue with these overlays in place of any others. Its types keep their list prices.
    #[must_use]
    pub fn with_overlays(self, overlays: Overlays) -> Self {
        Self { overlays, ..self }
    }

    /// Replaces the prices of the listed types; `source` names the list for users.
    /// Returns the listed names that are no known type, which the caller should warn of.
    #[must_use]
    pub fn apply_prices(&mut self, prices: &PriceList, source: &str) -> Vec<String> {
        let mut unknown = Vec::new();
        for (name, price) in &prices.on_demand {
            match self.position(name) {
                Some(at) => self.types[at].on_demand = Some(*price),
                None => unknown.push(name.clone()),
            }
        }
        for (name, by_zone) in &prices.spot {
            if let Some(at) = self.position(name) {
                self.types[at].spot.clone_from(by_zone);
            }
        }
        self.disk_rates.extend(prices.disks.clone());
        let priced = self
            .types
            .iter()
            .filter(|instance| instance.on_demand.is_some())
            .count();
        self.price_source = match prices.on_demand.len() - unknown.len() {
            listed if listed == priced => source.to_owned(),
            0 if !prices.spot.is_empty() => {
                format!("{source} for spot, else {}", self.price_source)
            }
            listed => format!(
                "{source} for {listed} of the types, else {}",
                self.price_source
            ),
        };
        unknown
    }

    /// Leaves every type without a price.
    pub fn forget_prices(&mut self) {
        for instance in &mut self.types {
            instance.on_demand = None;
            instance.spot.clear();
        }
        self.disk_rates.clear();
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.types
            .binary_search_by(|instance| instance.name.as_str().cmp(name))
            .ok()
    }
}
