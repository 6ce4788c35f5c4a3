//! The EBS volumes that a node is launched with, and their prices.

use std::collections::BTreeMap;

use super::{InstanceType, Usd};
use crate::resources::GIB;
use crate::{EPHEMERAL_STORAGE, Resources};

const HOURS_A_MONTH: f64 = 730.0;
/// The list prices of us-east-1, in dollars for a GiB and a month.
const STORAGE_RATES: [(&str, f64); 7] = [
    ("gp2", 0.10),
    ("gp3", 0.08),
    ("io1", 0.125),
    ("io2", 0.125),
    ("sc1", 0.015),
    ("st1", 0.045),
    ("standard", 0.05),
];

/// An EBS volume that comes and goes with its node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    /// Such as `gp3`.
    pub volume_type: String,
    /// Its size.
    pub gib: u32,
    /// The operations a second that are asked for; zero for what the type includes.
    pub iops: u32,
    /// The MiB a second that are asked for; zero for what the type includes.
    pub throughput: u32,
}

impl Disk {
    /// The size of an EKS node's volume, unless something says otherwise.
    pub const DEFAULT_GIB: u32 = 20;

    /// A gp3 volume with the speed that its price includes.
    pub fn gp3(gib: u32) -> Self {
        Self {
            volume_type: "gp3".to_owned(),
            gib,
            ..Self::default()
        }
    }

    /// The likely volume of a node of which only the Node is known.
    pub fn of_node(instance: &InstanceType, allocatable: &Resources) -> Self {
        // The kubelet keeps a tenth of the disk and 1 GiB from pods.
        let gib = (allocatable.get(EPHEMERAL_STORAGE) as f64 / GIB as f64 + 1.0) / 0.9;
        // Pods' data may be on local disks, which are part of the instance's price.
        let is_local =
            instance.local_nvme_gb > 0 && gib >= 0.85 * f64::from(instance.local_nvme_gb);
        match is_local {
            true => Self::gp3(Self::DEFAULT_GIB),
            false => Self::gp3((gib.round() as u32).max(Self::DEFAULT_GIB)),
        }
    }

    /// The price of a TiB for an hour, from AWS's rate for a GiB and a month.
    pub fn hourly_rate(dollars_a_gib_month: f64) -> Usd {
        Usd::from_dollars(dollars_a_gib_month * 1024.0 / HOURS_A_MONTH)
    }

    /// Whether EBS has a volume type of this name.
    pub fn is_volume_type(name: &str) -> bool {
        STORAGE_RATES.iter().any(|(own, _)| *own == name)
    }

    /// Its hourly price. `rates` has the region's price of a TiB for an hour, by volume type.
    ///
    /// Provisioned speed is taken to differ between regions as storage does.
    pub(super) fn price(&self, rates: &BTreeMap<String, Usd>) -> Usd {
        let mut all = STORAGE_RATES.iter();
        let Some((_, storage)) = all.find(|(name, _)| *name == self.volume_type) else {
            return Usd(0);
        };
        let regional = (rates.get(&self.volume_type)).map_or(1.0, |rate| {
            rate.dollars() / Self::hourly_rate(*storage).dollars()
        });
        let above = |amount: u32, included: u32| f64::from(amount.saturating_sub(included));
        let speed = match self.volume_type.as_str() {
            "gp3" => 0.005 * above(self.iops, 3000) + 0.04 * above(self.throughput, 125),
            "io1" => 0.065 * f64::from(self.iops),
            // Its operations get cheaper in two steps.
            "io2" => {
                0.065 * f64::from(self.iops)
                    - 0.0195 * above(self.iops, 32_000)
                    - 0.01365 * above(self.iops, 64_000)
            }
            _ => 0.0,
        };
        Usd::from_dollars(regional * (storage * f64::from(self.gib) + speed) / HOURS_A_MONTH)
    }
}
