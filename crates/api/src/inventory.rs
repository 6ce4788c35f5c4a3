//! What the controller publishes, so that planning needs no AWS credentials.
//!
//! Two ConfigMaps in [`NAMESPACE`] each hold one versioned JSON document under [`KEY`].

use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{
    AddressReservation, CapacityReservation, Catalogue, Pool, Subnet, Usd, usable,
};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::FieldError;
use crate::names::NAMESPACE;
use crate::{Error, NodeClaim, Reservation, Stored, versioned};

/// The key of the document in its ConfigMap.
pub const KEY: &str = "inventory.json";

/// A document that has a ConfigMap to itself.
pub trait Published: Serialize + DeserializeOwned {
    /// The ConfigMap's name.
    const NAME: &'static str;

    /// Reads the document.
    fn from_config_map(map: &ConfigMap) -> Result<Self, Error> {
        let text = map.data.as_ref().and_then(|data| data.get(KEY));
        text.ok_or_else(|| "is missing".to_owned())
            .and_then(|text| versioned::read(text))
            .map_err(|problem| FieldError::new(format!("data[{KEY}]"), problem).of_resource(map))
    }

    /// The ConfigMap that holds the document.
    fn to_config_map(&self) -> ConfigMap {
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(Self::NAME.into()),
                namespace: Some(NAMESPACE.into()),
                labels: Some(
                    [(
                        "app.kubernetes.io/managed-by".into(),
                        "davit-controller".into(),
                    )]
                    .into(),
                ),
                ..ObjectMeta::default()
            },
            data: Some([(KEY.into(), versioned::write(self))].into()),
            ..ConfigMap::default()
        }
    }
}

/// The subnets that nodes may use, with the ledger's view of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Subnets {
    /// When EC2 was asked. A running controller renews it about every minute.
    pub observed_at: Timestamp,
    /// Every subnet of the cluster's VPCs, whether or not a class selects it yet.
    pub subnets: Vec<SubnetRecord>,
    /// The names of the NodeClaims whose reservations `usable` already leaves out.
    pub counted_claims: BTreeSet<String>,
}

impl Published for Subnets {
    const NAME: &'static str = "davit-subnets";
}

/// One subnet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SubnetRecord {
    /// Its id.
    pub id: String,
    /// Its zone's name.
    pub zone: String,
    /// Its zone's id, if known.
    pub zone_id: Option<String>,
    /// Its IPv4 range.
    pub cidr: Ipv4Net,
    /// Its tags, for the selectors of classes.
    pub tags: BTreeMap<String, String>,
    /// EC2's count of free addresses.
    pub free: u32,
    /// What is left of them once every node has grown to its reservation, less the margin.
    pub usable: u32,
    /// The whole /28 blocks among those, if known.
    pub usable_prefixes: Option<u32>,
}

impl SubnetRecord {
    /// The subnet for the planner.
    pub fn for_planner(&self) -> Subnet {
        Subnet {
            id: self.id.clone(),
            zone: self.zone.clone(),
            zone_id: self.zone_id.clone(),
            free: self.usable,
            free_prefixes: self.usable_prefixes,
        }
    }
}

impl Subnets {
    /// The subnets for the planner, less the reservations of claims made since this was published.
    pub fn for_planner<'a>(
        &self,
        claims: impl IntoIterator<Item = &'a NodeClaim>,
    ) -> Result<Vec<Subnet>, Error> {
        let mut holds = Vec::new();
        for claim in claims
            .into_iter()
            .filter(|claim| !self.counted_claims.contains(&claim.name_any()))
        {
            let reserved = Reservation::of(claim)?
                .unwrap_or_default()
                .subnets
                .into_iter();
            holds.extend(reserved.map(|(subnet, reserved)| AddressReservation {
                subnet,
                reserved: reserved.into(),
                ..AddressReservation::default()
            }));
        }
        let published: Vec<_> = self.subnets.iter().map(SubnetRecord::for_planner).collect();
        Ok(usable(&published, &holds, 0))
    }
}

/// What the region offers and charges, and what real nodes have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Prices {
    /// The region.
    pub region: String,
    /// Where the prices come from, and when.
    pub source: String,
    /// The instance types on offer, by name.
    pub types: BTreeMap<String, InstanceTypeOffer>,
    /// By EBS volume type, the USD for a TiB and an hour.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disks: BTreeMap<String, f64>,
    /// By the name of an EC2NodeClass that selects any, with the room that the NodeClaims leave.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity_reservations: BTreeMap<String, Vec<CapacityReservation>>,
    /// By the name of an EC2NodeClass.
    pub learned: BTreeMap<String, LearnedAllocatable>,
}

impl Published for Prices {
    const NAME: &'static str = "davit-prices";
}

/// Where an instance type is offered, and for how many USD an hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InstanceTypeOffer {
    /// The on-demand price, if known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_demand: Option<f64>,
    /// The zones that offer it, each with its spot price if known.
    pub zones: BTreeMap<String, Option<f64>>,
}

/// What the nodes of one class really left for pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LearnedAllocatable {
    /// The class's [`hash`](crate::EC2NodeClass::hash) when they were launched.
    pub class_hash: String,
    /// By instance type and resource, the least that was seen: millicores, or bytes.
    pub allocatable: BTreeMap<String, BTreeMap<String, i64>>,
}

impl LearnedAllocatable {
    /// Copies these figures into a pool of the class, unless its digest has changed since.
    pub fn apply_to(&self, pool: &mut Pool, class_hash: &str) {
        if self.class_hash == class_hash {
            let seen = self.allocatable.iter();
            pool.learned = seen
                .map(|(name, amounts)| {
                    (name.clone(), amounts.iter().map(|(k, v)| (k, *v)).collect())
                })
                .collect();
        }
    }
}

impl Prices {
    /// The offers of a catalogue whose types list their zones, at their list prices.
    pub fn of(catalogue: &Catalogue, region: &str) -> Self {
        let offers = catalogue.types().iter().map(|instance| {
            let zones = instance.zones.iter().flatten();
            let zones = zones.map(|zone| {
                (
                    zone.clone(),
                    instance.spot.get(zone).map(|price| price.dollars()),
                )
            });
            (
                instance.name.clone(),
                InstanceTypeOffer {
                    on_demand: instance.on_demand.map(Usd::dollars),
                    zones: zones.collect(),
                },
            )
        });
        Self {
            region: region.to_owned(),
            source: catalogue.price_source().to_owned(),
            types: offers
                .filter(|(_, offer)| !offer.zones.is_empty())
                .collect(),
            disks: (catalogue.disk_rates().iter())
                .map(|(kind, rate)| (kind.clone(), rate.dollars()))
                .collect(),
            ..Self::default()
        }
    }

    /// The types of `hardware` that the region offers, with its zones and prices.
    pub fn catalogue(&self, hardware: &Catalogue) -> Catalogue {
        let offered = hardware.types().iter().filter_map(|instance| {
            let offer = self.types.get(&instance.name)?;
            let spot = offer
                .zones
                .iter()
                .filter_map(|(zone, price)| Some((zone.clone(), Usd::from_dollars((*price)?))));
            Some(davit_capacity::InstanceType {
                zones: Some(offer.zones.keys().cloned().collect()),
                on_demand: offer.on_demand.map(Usd::from_dollars),
                spot: spot.collect(),
                ..instance.clone()
            })
        });
        let disks = self.disks.iter();
        let disks = disks.map(|(kind, rate)| (kind.clone(), Usd::from_dollars(*rate)));
        Catalogue::new(offered.collect(), &self.source).with_disk_rates(disks.collect())
    }
}
