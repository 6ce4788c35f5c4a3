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
