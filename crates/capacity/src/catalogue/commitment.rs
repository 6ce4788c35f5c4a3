//! What is paid for in advance: Savings Plans, Reserved Instances and capacity reservations.
//!
//! Their fee is due whether nodes use them or not. So at the margin an instance is free while one of
//! them covers it, and costs its price once they are used up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CapacityType, Catalogue, Disk, InstanceType, Usd};
use crate::{Labels, keys};

/// The on-demand instances that a commitment can cover, from the narrowest choice to the widest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Those of a type in a zone.
    Zone {
        /// Such as `m5.large`.
        instance_type: String,
        /// Such as `us-east-1a`.
        zone: String,
    },
    /// Those of a type.
    Type(String),
    /// Those of a family, in any size.
    Family(String),
    /// All.
    Any,
}

impl Scope {
    fn includes(&self, instance_type: &str, zone: &str) -> bool {
        match self {
            Self::Zone {
                instance_type: own,
                zone: own_zone,
            } => own == instance_type && own_zone == zone,
            Self::Type(own) => own == instance_type,
            Self::Family(own) => instance_type.split('.').next() == Some(own),
            Self::Any => true,
        }
    }
}

/// A cluster's share of a Savings Plan or of some Reserved Instances.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commitment {
    /// Its name.
    pub name: String,
    /// What it can cover.
    pub scope: Scope,
    /// How much it covers each hour, at on-demand list prices.
    pub covers: Usd,
    /// What it costs each hour, if that is known.
    pub fee: Option<Usd>,
}

/// Some commitments, and how much of each is still unused.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commitments {
    /// In the order in which AWS applies them, which is the narrowest first.
    all: Arc<[Commitment]>,
    unused: Vec<Usd>,
}

impl Commitments {
    /// These commitments, wholly unused.
    pub fn new(all: impl IntoIterator<Item = Commitment>) -> Self {
        let mut all = Vec::from_iter(all);
        all.sort_by(|a, b| (&a.scope, &a.name).cmp(&(&b.scope, &b.name)));
        Self {
            unused: all.iter().map(|own| own.covers).collect(),
            all: all.into(),
        }
    }

    /// Whether there is none, used or not.
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Each commitment, with the share of it that is used.
    pub fn utilization(&self) -> impl Iterator<Item = (&Commitment, f64)> {
        let used = |own: &Commitment, unused: &Usd| {
            own.covers.less(*unused).dollars() / own.covers.max(Usd(1)).dollars()
        };
        let each = self.all.iter().zip(&self.unused);
        each.map(move |(own, unused)| (own, used(own, unused)))
    }

    /// The known fees, summed.
    pub fn fees(&self) -> Usd {
        self.all.iter().filter_map(|own| own.fee).sum()
    }

    /// What all of them could still cover.
    pub fn unused(&self) -> Usd {
        self.unused.iter().copied().sum()
    }

    /// What they could still cover of on-demand instances of this type in this zone.
    pub(crate) fn unused_for(&self, instance_type: &str, zone: &str) -> Usd {
        let each = self.all.iter().zip(&self.unused);
        each.filter(|(own, _)| own.scope.includes(instance_type, zone))
            .map(|(_, unused)| *unused)
            .sum()
    }

    /// Covers as much of an on-demand instance's `list_price` as they can, and returns that much.
    pub(crate) fn take(&mut self, instance_type: &str, zone: &str, list_price: Usd) -> Usd {
        let mut open = list_price;
        for (own, unused) in self.all.iter().zip(&mut self.unused) {
            if own.scope.includes(instance_type, zone) {
                (open, *unused) = (open.less(*unused), unused.less(open));
            }
        }
        list_price.less(open)
    }

    /// Counts a node against them, and returns the part of its price that is paid for in advance.
    pub fn cover(&mut self, node: &NodePrice) -> Usd {
        let covered = match node.capacity_type {
            CapacityType::OnDemand => self.take(&node.instance_type, &node.zone, node.listed),
            CapacityType::Reserved => node.listed,
            CapacityType::Spot => Usd(0),
        };
        covered.min(node.instance)
    }

    /// Counts these nodes against them, and returns what the nodes add to the bill.
    pub fn charge<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodePrice>) -> Usd {
        let each = nodes.into_iter();
        each.map(|node| node.total().less(self.cover(node))).sum()
    }
}

/// An On-Demand Capacity Reservation that nodes may be launched into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CapacityReservation {
    /// `cr-...`
    pub id: String,
    /// The type that it holds.
    pub instance_type: String,
    /// Its zone's name.
    pub zone: String,
    /// How many more instances it takes. Pools that have the same reservation share them.
    pub available: u32,
}

impl CapacityReservation {
    /// The labels of a node in the reservation with this id.
    pub fn labels(id: &str) -> impl Iterator<Item = (String, String)> {
        let labels = [
            (keys::RESERVATION_ID, id),
            (keys::RESERVATION_TYPE, "default"),
            (keys::RESERVATION_INTERRUPTIBLE, "false"),
        ];
        (labels.into_iter()).map(|(key, value)| (key.to_owned(), value.to_owned()))
    }
}

/// What one node costs an hour, before any commitment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePrice {
    /// Its type's name.
    pub instance_type: String,
    /// Its zone's name.
    pub zone: String,
    /// How it is bought.
    pub capacity_type: CapacityType,
    /// The instance's price, with overlays.
    pub instance: Usd,
    /// The price of its disks.
    pub disks: Usd,
    /// The instance's price without overlays, by which it uses commitments up.
    listed: Usd,
}

impl NodePrice {
    /// The price of the node with these labels. `None` if its type, zone or price is not known.
    pub fn of(
        catalogue: &Catalogue,
        labels: &Labels,
        disks: impl FnOnce(&InstanceType) -> Vec<Disk>,
    ) -> Option<Self> {
        let instance = catalogue.get(labels.get(keys::INSTANCE_TYPE)?)?;
        let (zone, capacity_type) = (labels.get(keys::ZONE)?, CapacityType::of_node(labels));
        let price = catalogue.instance_price(instance, zone, capacity_type, labels)?;
        Some(Self {
            instance_type: instance.name.clone(),
            zone: zone.clone(),
            capacity_type,
            instance: price,
            disks: catalogue.disk_price(&disks(instance)),
            listed: instance.price(zone, capacity_type).unwrap_or(price),
        })
    }

    /// The instance and its disks.
    pub fn total(&self) -> Usd {
        self.instance + self.disks
    }
}
