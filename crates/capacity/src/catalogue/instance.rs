//! One instance type, and the labels that its nodes carry.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::resources::MIB;
use crate::{CapacityType, Cni, EFA, Labels, POD_ENI, Resources, Usd, keys};

const LABEL_PREFIX: &str = "karpenter.k8s.aws/instance-";
const LABEL_SUFFIXES: [&str; 22] = [
    "accelerator-count",
    "accelerator-manufacturer",
    "accelerator-name",
    "capability-flex",
    "category",
    "cpu",
    "cpu-manufacturer",
    "cpu-sustained-clock-speed-mhz",
    "ebs-bandwidth",
    "encryption-in-transit-supported",
    "family",
    "generation",
    "gpu-count",
    "gpu-manufacturer",
    "gpu-memory",
    "gpu-name",
    "hypervisor",
    "local-nvme",
    "memory",
    "network-bandwidth",
    "size",
    "tenancy",
];

/// An EC2 instance type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceType {
    /// Such as `m6a.large`.
    pub name: String,
    /// Virtual processors.
    pub vcpus: u32,
    /// Memory as advertised.
    pub memory_mib: u32,
    /// `amd64` or `arm64`.
    pub arch: String,
    /// `nitro`, `xen`, or empty for bare metal.
    pub hypervisor: String,
    /// In lower case: `intel`, `amd` or `aws`.
    pub cpu_manufacturer: String,
    /// Whether it earns and spends CPU credits.
    pub burstable: bool,
    /// Whether it has no hypervisor.
    pub bare_metal: bool,
    /// Its GPUs.
    pub gpus: Option<Gpus>,
    /// Inferentia or Trainium devices.
    pub neuron_devices: u32,
    /// The NeuronCores of all those devices together.
    pub neuron_cores: u32,
    /// Its accelerators other than GPUs, Neuron devices among them.
    pub accelerators: Option<Accelerators>,
    /// Local NVMe disks, in GB.
    pub local_nvme_gb: u32,
    /// Network interfaces on the default network card.
    pub max_enis: u32,
    /// IPv4 addresses on each interface, its own included.
    pub ipv4_per_eni: u32,
    /// How many pods can have security groups of their own; zero if it has no trunk interface.
    pub branch_interfaces: u32,
    /// How many Elastic Fabric Adapters it can be launched with.
    pub efa_interfaces: u32,
    /// How many EBS volumes it can attach, the root volume included; zero if unknown.
    pub ebs_attachments: u32,
    /// Whether each network interface after the first takes one of `ebs_attachments`.
    pub ebs_attachments_shared: bool,
    /// Its baseline network bandwidth in Mbit/s; zero if unknown.
    pub network_mbps: u32,
    /// Its highest EBS bandwidth in Mbit/s; zero unless it is EBS-optimized by default.
    pub ebs_mbps: u32,
    /// Its sustained clock speed in MHz; zero if unknown.
    pub clock_mhz: u32,
    /// Whether it encrypts traffic to other instances by itself.
    pub encryption_in_transit: bool,
    /// Whether it is sold only as spot or in capacity blocks.
    pub on_demand_unsupported: bool,
    /// Whether it can be bought as spot.
    pub spot_supported: bool,
    /// The names of the zones that offer it; `None` for all.
    pub zones: Option<BTreeSet<String>>,
    /// The hourly on-demand price, if known.
    pub on_demand: Option<Usd>,
    /// Hourly spot prices by zone name, where known.
    pub spot: BTreeMap<String, Usd>,
    /// Further labels of its nodes. They replace those that follow from the other fields.
    pub extra_labels: Labels,
}

/// The GPUs of an instance type.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpus {
    /// How many; zero for a fraction of one.
    pub count: u32,
    /// In lower case, such as `nvidia`.
    pub manufacturer: String,
    /// In lower case with dashes, such as `a10g`.
    pub name: String,
    /// The memory of each.
    pub memory_mib: u32,
}

/// The accelerators of an instance type that are no GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accelerators {
    /// How many.
    pub count: u32,
    /// In lower case, such as `aws`.
    pub manufacturer: String,
    /// In lower case with dashes, such as `inferentia2`.
    pub name: String,
}

impl InstanceType {
    /// The name up to the dot, such as `m6a`.
    pub fn family(&self) -> &str {
        self.name
            .split_once('.')
            .map_or(&self.name, |(family, _)| family)
    }

    /// Whether it can be launched there in that way.
    pub fn is_offered(&self, zone: &str, capacity_type: CapacityType) -> bool {
        self.zones.as_ref().is_none_or(|zones| zones.contains(zone))
            && match capacity_type {
                CapacityType::OnDemand => !self.on_demand_unsupported,
                CapacityType::Reserved => true,
                // Where spot prices are known, a zone without one has no spot market.
                CapacityType::Spot => {
                    self.spot_supported && (self.spot.is_empty() || self.spot.contains_key(zone))
                }
            }
    }

    /// The hourly list price, before any overlay. Where the spot price is unknown, the on-demand price is its ceiling.
    pub fn price(&self, zone: &str, capacity_type: CapacityType) -> Option<Usd> {
        match capacity_type {
            CapacityType::OnDemand | CapacityType::Reserved => self.on_demand,
            CapacityType::Spot => self.spot.get(zone).copied().or(self.on_demand),
        }
    }

    /// Whether the built-in estimate of its price may be over 5% off, since the list prices of its
    /// kind do not grow in step with its size.
    pub fn has_rough_estimate(&self) -> bool {
        self.bare_metal || matches!(self.family(), "g6f" | "g7e" | "inf2" | "x8i")
    }

    /// The node labels that follow from the type alone.
    pub fn labels(&self) -> Labels {
        let own = LABEL_SUFFIXES.iter().map(|s| format!("{LABEL_PREFIX}{s}"));
        own.chain([keys::INSTANCE_TYPE, keys::ARCH, keys::OS].map(str::to_owned))
            .chain(self.extra_labels.keys().cloned())
            .filter_map(|key| self.label(&key).map(|value| (key, value.into_owned())))
            .collect()
    }

    /// Whether the value of this label follows from the instance type.
    pub(crate) fn decides(key: &str) -> bool {
        key.starts_with(LABEL_PREFIX) || [keys::INSTANCE_TYPE, keys::ARCH, keys::OS].contains(&key)
    }

    /// One of [`labels`](Self::labels), without building them all.
    pub(crate) fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        fn text(value: &str) -> Option<Cow<'_, str>> {
            (!value.is_empty()).then_some(Cow::Borrowed(value))
        }
        let number = |value: u32| (value > 0).then(|| Cow::Owned(value.to_string()));
        if let Some(value) = self.extra_labels.get(key) {
            return Some(Cow::Borrowed(value));
        }
        let Some(suffix) = key.strip_prefix(LABEL_PREFIX) else {
            return match key {
                keys::INSTANCE_TYPE => text(&self.name),
                keys::ARCH => text(&self.arch),
                keys::OS => text("linux"),
                _ => None,
            };
        };
        let family = self.family();
        let flag = |value: bool| text(if value { "true" } else { "false" });
        match suffix {
            "family" => text(family),
            "size" => text(self.name.split_once('.')?.1),
            "category" => text(family.split(|c: char| !c.is_ascii_alphabetic()).next()?),
            "generation" => text(
                family
                    .split(|c: char| !c.is_ascii_digit())
                    .find(|s| !s.is_empty())?,
            ),
            "cpu" => number(self.vcpus),
            "memory" => number(self.memory_mib),
            "cpu-manufacturer" => text(&self.cpu_manufacturer),
            "hypervisor" => Some(Cow::Borrowed(&self.hypervisor)),
            "local-nvme" => number(self.local_nvme_gb),
            "capability-flex" => flag(family.ends_with("-flex")),
            "cpu-sustained-clock-speed-mhz" => number(self.clock_mhz),
            "ebs-bandwidth" => number(self.ebs_mbps),
            "network-bandwidth" => number(self.network_mbps),
            "encryption-in-transit-supported" => flag(self.encryption_in_transit),
            "tenancy" => text("default"),
            // A fraction of a GPU counts as zero, and still needs an image with the driver.
            "gpu-count" => Some(self.gpus.as_ref()?.count.to_string().into()),
            "gpu-manufacturer" => text(&self.gpus.as_ref()?.manufacturer),
            "gpu-name" => text(&self.gpus.as_ref()?.name),
            "gpu-memory" => number(self.gpus.as_ref()?.memory_mib),
            "accelerator-count" => number(
                self.accelerators
                    .as_ref()
                    .map_or(self.neuron_devices, |all| all.count),
            ),
            "accelerator-manufacturer" => text(&self.accelerators.as_ref()?.manufacturer),
            "accelerator-name" => text(&self.accelerators.as_ref()?.name),
            _ => None,
        }
    }

    /// The extended resources that its device plugins and the VPC resource controller advertise.
    pub(crate) fn devices(&self, cni: &Cni) -> Resources {
        let gpus = self
            .gpus
            .iter()
            .filter_map(|gpus| match gpus.manufacturer.as_str() {
                "nvidia" => Some(("nvidia.com/gpu", gpus.count)),
                "amd" => Some(("amd.com/gpu", gpus.count)),
                "habana" => Some(("habana.ai/gaudi", gpus.count)),
                _ => None,
            });
        gpus.chain([
            ("aws.amazon.com/neuron", self.neuron_devices),
            ("aws.amazon.com/neuroncore", self.neuron_cores),
            (EFA, self.efa_interfaces),
            (POD_ENI, cni.branch_interfaces(self)),
        ])
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| (name, i64::from(count)))
        .collect()
    }

    /// Bytes that the operating system sees: an estimated 7.5% goes to the hypervisor and kernel.
    pub(crate) fn usable_memory(&self) -> i64 {
        let mib = self
            .memory_mib
            .saturating_sub(if self.arch == "arm64" { 64 } else { 0 });
        (i64::from(mib) - (u64::from(mib) * 75).div_ceil(1000) as i64) * MIB
    }

    /// EKS's pod count: an address for each pod but two, on all interfaces but `spare`.
    pub(crate) fn interface_pods(&self, spare: u32) -> u32 {
        let interfaces = self.max_enis.saturating_sub(spare);
        interfaces
            .saturating_mul(self.ipv4_per_eni.saturating_sub(1))
            .saturating_add(2)
    }
}
