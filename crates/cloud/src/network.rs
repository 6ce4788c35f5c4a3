//! Subnets and what lives in them.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::Tags;

/// A subnet with an IPv4 range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnet {
    /// `subnet-...`
    pub id: String,
    /// `vpc-...`
    pub vpc_id: String,
    /// The zone's name, such as `us-east-1a`.
    pub zone: String,
    /// The zone's id, such as `use1-az1`. Empty if the source left it out.
    pub zone_id: String,
    /// Its IPv4 range.
    pub cidr: Ipv4Net,
    /// EC2's count of free addresses.
    pub available_addresses: u32,
    /// Its tags.
    pub tags: Tags,
}

/// An elastic network interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkInterface {
    /// `eni-...`
    pub id: String,
    /// The subnet that all its addresses come from.
    pub subnet_id: String,
    /// The instance that it is attached to, if any.
    pub instance_id: Option<String>,
    /// Its private addresses, the primary one first.
    pub addresses: Vec<Ipv4Addr>,
    /// The /28 prefixes delegated to it.
    pub prefixes: Vec<Ipv4Net>,
}

impl NetworkInterface {
    /// How many of its subnet's addresses it holds.
    pub fn addresses_held(&self) -> u32 {
        (self.addresses.len() + 16 * self.prefixes.len()) as u32
    }
}

/// A range of a subnet that EC2 does not hand out as single addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CidrReservation {
    /// The range.
    pub cidr: Ipv4Net,
    /// Whether it is kept for delegated prefixes, rather than for explicit assignment.
    pub for_prefixes: bool,
}

/// A security group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecurityGroup {
    /// `sg-...`
    pub id: String,
    /// Its name.
    pub name: String,
    /// `vpc-...`
    pub vpc_id: String,
    /// Its tags.
    pub tags: Tags,
}
