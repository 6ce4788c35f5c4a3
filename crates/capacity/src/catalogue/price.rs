//! Money, and the ways to buy an instance.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Labels, keys};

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

    /// What is left of it after `other`, and never below zero.
    #[must_use]
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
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
    /// In a capacity reservation, which is paid for whether it is used or not.
    Reserved,
}

impl CapacityType {
    /// The value of `karpenter.sh/capacity-type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
            Self::Reserved => "reserved",
        }
    }

    /// The capacity type with this label value.
    pub fn from_label(value: &str) -> Option<Self> {
        [Self::OnDemand, Self::Spot, Self::Reserved]
            .into_iter()
            .find(|kind| kind.as_str() == value)
    }

    /// How a node with these labels was bought, whether it is of a pool or of a node group.
    pub fn of_node(labels: &Labels) -> Self {
        const OF_NODE_GROUPS: [&str; 3] = [
            "eks.amazonaws.com/capacityType",
            "node.kubernetes.io/lifecycle",
            "node-lifecycle",
        ];
        let stated = labels.get(keys::CAPACITY_TYPE);
        (stated.and_then(|value| Self::from_label(value))).unwrap_or_else(|| {
            let mut values = OF_NODE_GROUPS.iter().filter_map(|key| labels.get(*key));
            match values.any(|value| value.to_lowercase().ends_with("spot")) {
                true => Self::Spot,
                false => Self::OnDemand,
            }
        })
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
