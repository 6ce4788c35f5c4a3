//! Instance types and their prices.

mod embedded;
mod instance;
mod overlay;
mod price;
mod price_file;

use std::sync::{Arc, LazyLock};

pub use instance::{Accelerators, Gpus, InstanceType};
pub use overlay::{Overlay, PriceChange};
pub use price::{CapacityType, Usd};
pub use price_file::{PriceFileError, PriceList};

/// The instance types that can be launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalogue {
    /// Ordered by name.
    types: Vec<InstanceType>,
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

    /// Where the prices come from, and when.
    pub fn price_source(&self) -> &str {
        &self.price_source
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
    }

    /// The catalogue with these overlays applied, but for those with an
    /// [`unsupported_label`](Overlay::unsupported_label).
    #[must_use]
    pub fn with_overlays<'a>(&self, overlays: impl IntoIterator<Item = &'a Overlay>) -> Self {
        let overlays = overlay::in_order(overlays);
        let pricing = overlays.iter().filter(|overlay| overlay.price.is_some());
        let names: Vec<_> = pricing.map(|overlay| overlay.name.as_str()).collect();
        let types = self.types.iter();
        Self {
            types: types.map(|own| overlay::apply(&overlays, own)).collect(),
            price_source: match names.join(", ") {
                names if names.is_empty() => self.price_source.clone(),
                names => format!("{}, as changed by NodeOverlay {names}", self.price_source),
            },
        }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.types
            .binary_search_by(|instance| instance.name.as_str().cmp(name))
            .ok()
    }
}
