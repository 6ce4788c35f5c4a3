//! What discovery finds: the account, the cluster, offerings, prices and images.

use jiff::Timestamp;

use crate::{Filter, Tags};

/// Who is calling, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The twelve digits of the account.
    pub account: String,
    /// The region in use.
    pub region: String,
}

/// An EKS cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// Its name.
    pub name: String,
    /// The account in its ARN.
    pub account: String,
    /// The API server's URL.
    pub endpoint: String,
    /// The API server's CA bundle: PEM, in base64.
    pub certificate_authority: String,
    /// The range of Service addresses; an IPv6 one in an IPv6 cluster.
    pub service_cidr: String,
    /// The Kubernetes version, such as `1.34`.
    pub version: String,
    /// Whether EKS Auto Mode manages compute.
    pub auto_mode: bool,
}

/// An instance type that a zone offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offering {
    /// The type's name.
    pub instance_type: String,
    /// The zone's name.
    pub zone: String,
}

/// The spot price of an [`Offering`].
#[derive(Clone, Debug, PartialEq)]
pub struct SpotPrice {
    /// The type's name.
    pub instance_type: String,
    /// The zone's name.
    pub zone: String,
    /// Its price.
    pub usd_per_hour: f64,
}

/// A capacity reservation that the account owns, or that is shared with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CapacityReservation {
    /// `cr-...`
    pub id: String,
    /// The account that owns it.
    pub owner: String,
    /// The type that it holds.
    pub instance_type: String,
    /// The zone's name.
    pub zone: String,
    /// Whether only instances that name it run in it. Otherwise it is open to any that match.
    pub targeted: bool,
    /// Whether it takes instances now. It does not before its start, or after its end.
    pub active: bool,
    /// How many instances it holds room for.
    pub total: u32,
    /// How many more it takes.
    pub available: u32,
    /// When it ends, if it does.
    pub end: Option<Timestamp>,
    /// What it is, such as `a Capacity Block`, unless it is a plain one for Linux on shared hosts.
    pub special: Option<String>,
    /// Its tags.
    pub tags: Tags,
}

/// Which images to describe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageQuery {
    /// Account ids, `self` or `amazon`. Empty accepts any owner.
    pub owners: Vec<String>,
    /// `image-id`, `name` and tags.
    pub filters: Vec<Filter>,
}

/// An available machine image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// `ami-...`
    pub id: String,
    /// Its name.
    pub name: String,
    /// `amd64` or `arm64`, as Kubernetes spells them.
    pub architecture: String,
    /// When it was made.
    pub created: Timestamp,
    /// When it is, or was, deprecated.
    pub deprecated_at: Option<Timestamp>,
    /// Its tags.
    pub tags: Tags,
}

/// An IAM instance profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceProfile {
    /// Its name.
    pub name: String,
    /// The name of the role that it holds.
    pub role: Option<String>,
    /// Its tags.
    pub tags: Tags,
}
