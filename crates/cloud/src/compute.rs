//! What discovery finds: the account, the cluster, instance types, prices and images.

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
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// The hardware of an instance type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceType {
    /// Such as `m6a.large`.
    pub name: String,
    /// Virtual CPUs.
    pub vcpus: u32,
    /// Advertised memory.
    pub memory_mib: u64,
    /// `amd64` or `arm64`, as Kubernetes spells them.
    pub architecture: String,
    /// `nitro`, `xen`, or empty on bare metal.
    pub hypervisor: String,
    /// Such as `Intel`, `AMD` or `AWS`.
    pub cpu_manufacturer: String,
    /// Whether it runs on CPU credits.
    pub burstable: bool,
    /// Whether it is bare metal.
    pub bare_metal: bool,
    /// Whether it is sold as spot.
    pub spot_supported: bool,
    /// Its GPUs.
    pub gpu: Option<Accelerator>,
    /// Its Inferentia or Trainium devices.
    pub neuron_devices: u32,
    /// Total size of its local NVMe disks.
    pub local_nvme_gb: u64,
    /// Interfaces on the default network card.
    pub max_interfaces: u32,
    /// IPv4 addresses on each, the primary one included.
    pub addresses_per_interface: u32,
}

/// The GPUs of an instance type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accelerator {
    /// Such as `NVIDIA`.
    pub manufacturer: String,
    /// Such as `A10G`.
    pub name: String,
    /// How many.
    pub count: u32,
    /// Memory of each.
    pub memory_mib: u64,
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
