//! What a simulated account holds at the start, and what goes wrong in it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use davit_capacity::{Catalogue, Cni};
use ipnet::Ipv4Net;
use jiff::Timestamp;

use crate::{CidrReservation, Cluster, Identity, SecurityGroup, Subnet, Tags};

/// The tag that subnets show under [`Config::subnets_match_any_selector`], for those who match
/// selectors themselves.
pub const MATCHES_ANY_SELECTOR: &str = "sandbox.davit.dev/matches-any-selector";

const ACCOUNT: &str = "111122223333";
const REGION: &str = "us-east-1";

/// A simulated account. The default one has three roomy subnets, and nothing goes wrong in it.
#[derive(Clone, Debug)]
pub struct Config {
    /// The same seed and the same calls give the same results.
    pub seed: u64,
    /// The date at which the simulation starts.
    pub epoch: Timestamp,
    /// The account and region.
    pub identity: Identity,
    /// Its one cluster.
    pub cluster: Cluster,
    /// Instance types and prices. A type without spot prices costs 40% of its on-demand price.
    pub catalogue: Arc<Catalogue>,
    /// The subnets. What one lacks of its full size is held by interfaces of other owners.
    pub subnets: Vec<Subnet>,
    /// Whether every subnet answers to any tag, and to ids that no subnet has.
    pub subnets_match_any_selector: bool,
    /// Reserved ranges, by subnet id. Single addresses are never taken from them.
    pub cidr_reservations: Vec<(String, CidrReservation)>,
    /// The security groups; `None` for one that answers to any filter.
    pub security_groups: Option<Vec<SecurityGroup>>,
    /// The settings of the CNI.
    pub cni: Cni,
    /// From launch until the kubelet joins.
    pub boot_time: Duration,
    /// From `TerminateInstances` until the instance is gone and its addresses are free.
    pub shutdown_time: Duration,
    /// How long the CNI takes for one step: one interface, or one batch of addresses.
    pub cni_step_time: Duration,
    /// How long a pod's address rests before it is used again; 30 s on AWS.
    pub address_cooldown: Duration,
    /// Whether EC2's documented request rates are enforced.
    pub rate_limits: bool,
    /// What goes wrong by chance.
    pub faults: Faults,
}

impl Default for Config {
    fn default() -> Self {
        let roomy = |(index, zone): (u8, &str)| {
            let cidr = Ipv4Net::new_assert(Ipv4Addr::new(10, 0, index * 64, 0), 18);
            let id = format!("subnet-0{}", zone.repeat(16));
            subnet(&id, &format!("{REGION}{zone}"), cidr)
        };
        Self {
            seed: 0,
            epoch: Timestamp::now(),
            identity: Identity {
                account: ACCOUNT.into(),
                region: REGION.into(),
            },
            cluster: Cluster {
                name: "sandbox".into(),
                account: ACCOUNT.into(),
                endpoint: "https://sandbox.invalid".into(),
                certificate_authority: "c2ltdWxhdGVk".into(),
                service_cidr: "172.20.0.0/16".into(),
                version: "1.34".into(),
                auto_mode: false,
            },
            catalogue: Catalogue::embedded(),
            subnets: (0..).zip(["a", "b", "c"]).map(roomy).collect(),
            subnets_match_any_selector: true,
            cidr_reservations: Vec::new(),
            security_groups: None,
            cni: Cni::default(),
            boot_time: Duration::ZERO,
            shutdown_time: Duration::ZERO,
            cni_step_time: Duration::ZERO,
            address_cooldown: Duration::ZERO,
            rate_limits: true,
            faults: Faults::default(),
        }
    }
}

/// An empty subnet without tags, for a [`Config`].
pub fn subnet(id: &str, zone: &str, cidr: Ipv4Net) -> Subnet {
    let letter = zone.bytes().last().unwrap_or(b'a');
    Subnet {
        id: id.into(),
        vpc_id: "vpc-0123456789abcdef0".into(),
        zone: zone.into(),
        zone_id: format!("use1-az{}", letter.saturating_sub(b'a') + 1),
        cidr,
        available_addresses: (1_u32 << (32 - cidr.prefix_len().max(16))).saturating_sub(5),
        tags: Tags::new(),
    }
}

/// What goes wrong by chance. Chances lie between 0 and 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// That a call is throttled.
    pub throttled: f64,
    /// That a call fails with `InternalError`, before it has any effect.
    pub internal_error: f64,
    /// That a call takes effect, and its reply is lost.
    pub lost_reply: f64,
    /// That a fleet finds a choice sold out, drawn for each instance: so fleets come out partial.
    pub sold_out: f64,
    /// That an instance runs, but its kubelet never joins.
    pub never_joins: f64,
    /// How far reads are behind. For as long, new instances, templates and profiles are unknown.
    pub read_lag: Duration,
    /// The most that a request, and then its reply, is on the way.
    pub latency: Duration,
    /// Whether single addresses fall anywhere in a subnet, and so spoil its /28 blocks.
    pub scattered_addresses: bool,
}

/// What happens to one chosen call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is refused with this AWS error code.
    Refused(String),
    /// It takes effect, and the reply is lost.
    ReplyLost,
}

/// What is wrong with every launch of one instance type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defect {
    /// EC2 has none to sell, in any zone.
    SoldOut,
    /// A policy of the organisation forbids it.
    Forbidden,
    /// It runs, but its kubelet never joins.
    NeverJoins,
    /// It ends at once, as it does when the key of its disk cannot be used.
    EndsAtOnce,
}
