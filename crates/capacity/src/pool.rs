//! Node pools, and the size of the nodes that they launch.

use std::collections::BTreeMap;

use crate::resources::{GIB, MIB};
use crate::{
    Blocked, CPU, CapacityReservation, Cni, Disk, EPHEMERAL_STORAGE, InstanceType, Labels, MEMORY,
    Overlays, QuantityError, Requirement, Resources, Taint, keys, parse_quantity,
};

/// A NodePool or machine pool together with its node class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    /// Its name, which its nodes carry as `karpenter.sh/nodepool`.
    pub name: String,
    /// Its nodes carry no `karpenter.sh/nodepool`, and are known by having all of `labels`.
    pub anonymous: bool,
    /// Pods go to the heaviest pool that can take them; among equals, price decides.
    pub weight: i32,
    /// What its nodes must be. With none on the capacity type, nodes are on-demand or reserved. An `In` on a
    /// label of the user's own lets the planner give a node any of the values.
    pub requirements: Vec<Requirement>,
    /// `minValues` by label: a node's type and alternatives must cover that many values.
    pub min_values: BTreeMap<String, usize>,
    /// Labels of every node.
    pub labels: Labels,
    /// Taints of every node, without startup taints.
    pub taints: Vec<Taint>,
    /// The most capacity that its nodes may add up to, [`NODES`](crate::NODES) included.
    pub limits: Resources,
    /// The capacity of its present nodes, booting ones and [`NODES`](crate::NODES) included.
    pub in_use: Resources,
    /// For a fixed pool, how many nodes it keeps. The plan adds those that `in_use` lacks, of the
    /// cheapest type and spread over the zones, and never more.
    pub replicas: Option<u32>,
    /// The ids of its subnets. Not read when the input has no subnet data.
    pub subnets: Vec<String>,
    /// The kubelet's settings.
    pub kubelet: Kubelet,
    /// Its nodes boot from user data that is not ours, so `maxPods` cannot be lowered: each needs
    /// the reservation of a full node.
    pub fixed_max_pods: bool,
    /// Bytes of the volume that holds pods' data; `None` for 20 GiB.
    pub disk: Option<i64>,
    /// The EBS volumes that are part of each node's price.
    pub disks: Vec<Disk>,
    /// The overlays that may give its nodes extended resources. Prices follow the catalogue's.
    pub overlays: Overlays,
    /// The capacity reservations of its class.
    pub reservations: Vec<CapacityReservation>,
    /// How many EBS volumes its nodes are launched with besides the root volume.
    pub extra_volumes: u32,
    /// `instanceStorePolicy: RAID0`: local NVMe disks, where a type has them, hold pods' data.
    pub instance_store: bool,
    /// Whether nodes run Bottlerocket, which sizes its reservations differently.
    pub bottlerocket: bool,
    /// Allocatable amounts seen on real nodes, by instance type. They replace the estimate. Leave
    /// out the pod count, which differs on capped nodes.
    pub learned: BTreeMap<String, Resources>,
    /// Offerings that this pool may not use for now, besides [`Input::blocked`](crate::Input::blocked).
    pub blocked: Vec<Blocked>,
}

/// The kubelet settings that decide what is allocatable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubelet {
    /// `maxPods`; `None` for what the type's network interfaces serve.
    pub max_pods: Option<u32>,
    /// `podsPerCore`.
    pub pods_per_core: Option<u32>,
    /// `kubeReserved`; what it does not state has the EKS default.
    pub kube_reserved: Resources,
    /// `systemReserved`.
    pub system_reserved: Resources,
    /// `evictionHard["memory.available"]`; `None` for 100 MiB.
    pub eviction_memory: Option<Threshold>,
    /// `evictionHard["nodefs.available"]`; `None` for 10%.
    pub eviction_disk: Option<Threshold>,
}

/// An eviction threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// An amount.
    Bytes(i64),
    /// A share of the capacity.
    Percent(f64),
}

impl Threshold {
    /// Reads `500Mi` or `5%`.
    pub fn parse(text: &str) -> Result<Self, QuantityError> {
        let Some(number) = text.trim().strip_suffix('%') else {
            return parse_quantity(MEMORY, text).map(Self::Bytes);
        };
        match number.parse() {
            Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(Self::Percent(percent)),
            _ => Err(QuantityError::Syntax(text.to_owned())),
        }
    }

    fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            // The kubelet reads 100% as "disabled".
            Self::Percent(100.0) => 0,
            Self::Percent(percent) => (capacity as f64 * percent / 100.0).ceil() as i64,
        }
    }
}

/// What a node reports in its status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSize {
    /// All that it has.
    pub capacity: Resources,
    /// What pods may use.
    pub allocatable: Resources,
}

impl Pool {
    /// A pool with no requirements and no limits.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// The `karpenter.sh/nodepool` of its nodes.
    pub(crate) fn label(&self) -> Option<&str> {
        (!self.anonymous).then_some(&self.name)
    }

    /// Its name among the unplaced, where it lacks nodes.
    pub(crate) fn workload(&self) -> String {
        let kind = if self.anonymous {
            "MachinePool"
        } else {
            "NodePool"
        };
        format!("{kind}/{}", self.name)
    }

    /// Whether a node with these labels is one of its own.
    pub(crate) fn owns(&self, labels: &Labels) -> bool {
        let has = |(key, value)| labels.get(key) == Some(value);
        labels.get(keys::NODE_POOL).map(String::as_str) == self.label()
            && (!self.anonymous || self.labels.iter().all(has))
    }

    /// The size of a node of this type, before any cap on its pods.
    pub fn node_size(&self, instance: &InstanceType, cni: &Cni) -> NodeSize {
        let kubelet = &self.kubelet;
        let mut pods = kubelet
            .max_pods
            .unwrap_or_else(|| cni.default_max_pods(instance));
        if let Some(per_core) = kubelet
            .pods_per_core
            .filter(|n| *n > 0 && !self.bottlerocket)
        {
            pods = pods.min(per_core.saturating_mul(instance.vcpus));
        }
        let disk = match i64::from(instance.local_nvme_gb) {
            gb if gb > 0 && self.instance_store => gb * 1_000_000_000,
            _ => self.disk.unwrap_or(20 * GIB),
        };
        let memory = instance.usable_memory();
        let cpu = i64::from(instance.vcpus) * 1000;

        // Amazon Linux reserves memory for the pods that the interfaces could serve, whatever
        // maxPods says.
        let sized_for = if self.bottlerocket {
            pods
        } else {
            instance.interface_pods(0)
        };
        let eviction_memory = kubelet.eviction_memory.map_or(100 * MIB, |t| t.of(memory));
        let eviction_disk = kubelet
            .eviction_disk
            .unwrap_or(Threshold::Percent(10.0))
            .of(disk);
        let left = |name: &str, all: i64, default: i64, eviction: i64| {
            let kept = kubelet.kube_reserved.stated(name).unwrap_or(default);
            let kept = kept.saturating_add(kubelet.system_reserved.get(name));
            all.saturating_sub(kept.saturating_add(eviction)).max(0)
        };
        let reserved_memory = (255 + 11 * i64::from(sized_for)) * MIB;
        let mut capacity = Resources::of_node(cpu, memory, disk, pods.into());
        let mut allocatable = Resources::of_node(
            left(CPU, cpu, reserved_cpu(instance.vcpus), 0),
            left(MEMORY, memory, reserved_memory, eviction_memory),
            left(EPHEMERAL_STORAGE, disk, GIB, eviction_disk),
            pods.into(),
        );
        let mut devices = instance.devices(cni);
        let label = |key: &str| match self.labels.get(key) {
            None if key == keys::NODE_POOL => self.label(),
            value => value.map(String::as_str),
        };
        self.overlays.set_resources(&mut devices, instance, label);
        capacity.add(&devices, 1);
        allocatable.add(&devices, 1);
        for (name, amount) in self
            .learned
            .get(&instance.name)
            .iter()
            .flat_map(|r| r.iter())
        {
            allocatable.set(name, amount);
        }
        NodeSize {
            capacity,
            allocatable,
        }
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(vcpus: u32) -> i64 {
    let cores = |from: u32, to: u32| i64::from(vcpus.min(to).saturating_sub(from));
    60 * cores(0, 1) + 10 * cores(1, 2) + 5 * cores(2, 4) + 5 * cores(4, u32::MAX) / 2
}
