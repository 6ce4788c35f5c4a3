//! What EC2 has lately refused, and so is not asked for again for a while.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_capacity::{Blocked, CapacityType, Catalogue, InstanceType};
use davit_cloud::ErrorKind;
use jiff::Timestamp;

use crate::backoff::{FailingOfferings, Offering};

const SOLD_OUT: Duration = Duration::from_mins(3);
const NOT_OFFERED: Duration = Duration::from_hours(1);
const NO_SPOT_ROLE: Duration = Duration::from_mins(15);
/// Keeps a pool whose claims cannot even be attempted from making them in a tight loop.
const POOL_PAUSE: Duration = Duration::from_secs(15);

/// One choice of a fleet that failed.
pub(crate) struct FailedOffering<'a> {
    pub(crate) kind: ErrorKind,
    pub(crate) code: &'a str,
    pub(crate) instance_type: &'a str,
    pub(crate) zone: &'a str,
    pub(crate) subnet: &'a str,
    pub(crate) capacity_type: CapacityType,
}

#[derive(Debug, Default)]
pub(crate) struct UnavailableOfferings {
    /// Until when, and why.
    offerings: BTreeMap<Blocked, (Timestamp, String)>,
    /// When EC2 found each of these subnets full.
    full_subnets: BTreeMap<String, Timestamp>,
    paused_pools: BTreeMap<String, Timestamp>,
    pub(crate) failing: FailingOfferings,
}

impl UnavailableOfferings {
    /// Blocks what the error is about, and nothing else. Returns whether another choice could help.
    pub(crate) fn record(
        &mut self,
        refused: &FailedOffering<'_>,
        catalogue: &Catalogue,
        now: Timestamp,
    ) -> bool {
        let FailedOffering {
            code,
            instance_type,
            zone,
            capacity_type,
            ..
        } = *refused;
        let mut block = |instance_type: Option<&str>, zone: Option<&str>, duration, why: &str| {
            let blocked = Blocked {
                instance_type: instance_type.map(str::to_owned),
                zone: zone.map(str::to_owned),
                capacity_type: Some(capacity_type),
            };
            self.offerings
                .insert(blocked, (now + duration, why.to_owned()));
        };
        let here = format!("{code} for {capacity_type} {instance_type} in {zone}");
        match refused.kind {
            ErrorKind::InsufficientCapacity => {
                block(Some(instance_type), Some(zone), SOLD_OUT, &here)
            }
            ErrorKind::Unsupported => block(Some(instance_type), Some(zone), NOT_OFFERED, &here),
            ErrorKind::SpotRoleMissing => block(
                None,
                None,
                NO_SPOT_ROLE,
                &format!("{code}: the account lacks the service-linked role for spot"),
            ),
            ErrorKind::QuotaExceeded => {
                let why = format!(
                    "{code}: the account's quota has no room for {capacity_type} {instance_type}; ask AWS to raise it"
                );
                block(Some(instance_type), None, SOLD_OUT, &why);
                let refused = catalogue.get(instance_type);
                let as_large = |other: &&InstanceType| {
                    refused.is_some_and(|it| other.vcpus >= it.vcpus && quota(other) == quota(it))
                };
                for other in catalogue.types().iter().filter(as_large) {
                    block(Some(&other.name), None, SOLD_OUT, &why);
                }
            }
            ErrorKind::SubnetFull => drop(self.full_subnets.insert(refused.subnet.to_owned(), now)),
            // EC2 has many codes for a reservation that has ended, or that may not be used.
            ErrorKind::Rejected | ErrorKind::NotFound | ErrorKind::Unauthorized
                if capacity_type == CapacityType::Reserved =>
            {
                block(Some(instance_type), Some(zone), SOLD_OUT, &here)
            }
            _ => return false,
        }
        true
    }

    pub(crate) fn pause_pool(&mut self, pool: &str, now: Timestamp) {
        self.paused_pools.insert(pool.to_owned(), now + POOL_PAUSE);
    }

    pub(crate) fn is_paused(&self, pool: &str) -> bool {
        self.paused_pools.contains_key(pool)
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        self.offerings.retain(|_, (until, _)| *until > now);
        self.paused_pools.retain(|_, until| *until > now);
        self.failing.expire(now);
    }

    pub(crate) fn next_expiry(&self) -> Option<Timestamp> {
        let offerings = self.offerings.values().map(|(until, _)| until);
        let own = offerings.chain(self.paused_pools.values()).copied();
        own.chain(self.failing.next_expiry()).min()
    }

    /// Lifts the blocks of subnets, once EC2's counts are sure to show everything up to `known`.
    pub(crate) fn trust_counts_until(&mut self, known: Timestamp) {
        self.full_subnets
            .retain(|_, found_full| *found_full > known);
    }

    pub(crate) fn is_full(&self, subnet: &str) -> bool {
        self.full_subnets.contains_key(subnet)
    }

    pub(crate) fn blocked(&self) -> Vec<Blocked> {
        self.offerings.keys().cloned().collect()
    }

    /// Why this offering is blocked, if it is.
    pub(crate) fn cause(&self, offering: Offering<'_>) -> Option<&str> {
        let Offering {
            instance_type,
            zone,
            capacity_type,
            ..
        } = offering;
        let mut covering = self.offerings.iter().filter(|(blocked, _)| {
            blocked.capacity_type == Some(capacity_type)
                && blocked
                    .instance_type
                    .as_deref()
                    .is_none_or(|own| own == instance_type)
                && blocked.zone.as_deref().is_none_or(|own| own == zone)
        });
        let refused = covering.next().map(|(_, (_, why))| why.as_str());
        refused.or_else(|| self.failing.cause(offering))
    }

    pub(crate) fn latest_cause(&self) -> Option<&str> {
        let refused = self.offerings.values().max().map(|(_, why)| why.as_str());
        refused.or_else(|| self.failing.latest_cause())
    }
}

/// The vCPU quota that a type counts against: the common families share one.
fn quota(instance: &InstanceType) -> &str {
    let letters = instance
        .name
        .split(|c: char| !c.is_ascii_alphabetic())
        .next();
    match letters.unwrap_or_default() {
        "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => "standard",
        "g" | "gr" | "vt" => "g",
        other => other,
    }
}
