//! Instance types and their prices.

mod embedded;
mod instance;
mod price_file;

use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize, Serializer};

pub use instance::{Gpus, InstanceType};
pub use price_file::{PriceFileError, PriceList};

/// An amount of US dollars, in whole millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Usd(pub u64);

impl Usd {
    /// The nearest amount. A negative one becomes zero.
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }

    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.*}", f.precision().unwrap_or(4), self.dollars())
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

/// How an instance is bought.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum CapacityType {
    /// At the list price.
    #[default]
    OnDemand,
    /// Spare capacity, which EC2 may take back.
    Spot,
}

impl CapacityType {
    /// The value of `karpenter.sh/capacity-type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        }
    }

    /// The capacity type with this label value.
    pub fn from_label(value: &str) -> Option<Self> {
        [Self::OnDemand, Self::Spot]
            .into_iter()
            .find(|kind| kind.as_str() == value)
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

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
        static EMBEDDED: LazyLock<Arc<Catalogue>> = LazyLock::new(|| Arc::new(embedded::load()));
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
