//! Instance types and their prices.

mod embedded;
mod instance;
mod price;
mod price_file;

use std::sync::{Arc, LazyLock};

pub use instance::{Accelerators, Gpus, InstanceType};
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

    /// Replaces the on-demand prices of the listed types; `source` names the list for users.
    /// Returns the listed names that are no known type, which the caller should warn of.
    #[must_use]
    pub fn apply_prices(&mut self, prices: &PriceList, source: &str) -> Vec<String> {
        let mut unknown = Vec::new();
        for (name, price) in &prices.0 {
            match self.position(name) {
                Some(at) => self.types[at].on_demand = Some(*price),
                None => unknown.push(name.clone()),
            }
        }
        let priced = self
            .types
            .iter()
            .filter(|instance| instance.on_demand.is_some())
            .count();
        self.price_source = match prices.0.len() - unknown.len() {
            listed if listed == priced => source.to_owned(),
            listed => format!(
                "{source} for {listed} of the types, else {}",
                self.price_source
            ),
        };
        unknown
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.types
            .binary_search_by(|instance| instance.name.as_str().cmp(name))
            .ok()
    }
}
