//! How many addresses a node takes, and how many pods it can give one.

use std::collections::BTreeMap;

use crate::{EFA, InstanceType, POD_ENI, Resources};

/// Addresses in a delegated prefix.
const PREFIX: u32 = 16;

/// How pods get their addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cni {
    /// The Amazon VPC CNI over IPv4: pods take addresses of the subnet.
    Vpc(VpcCni),
    /// The Amazon VPC CNI over IPv6: a node takes one IPv4 address, its pods none.
    Ipv6,
    /// Another CNI, with an overlay: a node takes one address, its pods none.
    Overlay,
}

impl Default for Cni {
    fn default() -> Self {
        Self::Vpc(VpcCni::default())
    }
}

/// The settings of `aws-node` that bear on addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VpcCni {
    /// `WARM_ENI_TARGET`.
    pub warm_enis: u32,
    /// `WARM_IP_TARGET`; zero when unset.
    pub warm_ips: u32,
    /// `MINIMUM_IP_TARGET`; zero when unset.
    pub minimum_ips: u32,
    /// `ENABLE_PREFIX_DELEGATION`.
    pub prefix_delegation: bool,
    /// `WARM_PREFIX_TARGET`.
    pub warm_prefixes: u32,
    /// `MAX_ENI`.
    pub max_enis: Option<u32>,
    /// `ENABLE_POD_ENI`: a trunk interface takes one slot and one address.
    pub trunk: bool,
    /// `AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG`: the primary interface carries no pods.
    pub custom_networking: bool,
    /// Under custom networking, the pods' subnet id by zone name, from the ENIConfigs.
    pub pod_subnets: BTreeMap<String, String>,
}

impl Default for VpcCni {
    fn default() -> Self {
        Self {
            warm_enis: 1,
            warm_ips: 0,
            minimum_ips: 0,
            prefix_delegation: false,
            warm_prefixes: 1,
            max_enis: None,
            trunk: false,
            custom_networking: false,
            pod_subnets: BTreeMap::new(),
        }
    }
}

/// A variable of `aws-node` that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {value:?}, which is not {expected}")]
pub struct CniError {
    /// The variable.
    pub name: String,
    /// Its value.
    pub value: String,
    /// What it should be.
    pub expected: &'static str,
}

/// Addresses of one subnet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Addresses {
    /// All of them, those in prefixes too.
    pub total: u32,
    /// The /28 prefixes among them.
    pub prefixes: u32,
}

impl Addresses {
    pub(crate) fn less(self, other: Self) -> Self {
        Self {
            total: self.total.saturating_sub(other.total),
            prefixes: self.prefixes.saturating_sub(other.prefixes),
        }
    }
}

/// What one node takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressUse {
    /// Its network interfaces.
    pub interfaces: u32,
    /// From its own subnet.
    pub node_subnet: Addresses,
    /// From the pods' subnet, under custom networking.
    pub pod_subnet: Addresses,
}

impl AddressUse {
    /// Addresses in both subnets.
    pub fn total(&self) -> u32 {
        self.node_subnet.total + self.pod_subnet.total
    }

    /// Prefixes in both subnets.
    pub fn prefixes(&self) -> u32 {
        self.node_subnet.prefixes + self.pod_subnet.prefixes
    }
}

impl Cni {
    /// The variables that [`from_env`](Self::from_env) reads.
    pub const VARIABLES: [&str; 9] = [
        "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG",
        "ENABLE_IPv6",
        "ENABLE_POD_ENI",
        "ENABLE_PREFIX_DELEGATION",
        "MAX_ENI",
        "MINIMUM_IP_TARGET",
        "WARM_ENI_TARGET",
        "WARM_IP_TARGET",
        "WARM_PREFIX_TARGET",
    ];

    /// Reads the environment of the `aws-node` container. Other variables are ignored.
    pub fn from_env<'a>(
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, CniError> {
        let mut vpc = VpcCni::default();
        let mut ipv6 = false;
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_empty()) {
            let error = |expected| CniError {
                name: name.into(),
                value: value.into(),
                expected,
            };
            // aws-node takes a negative number as unset.
            let number = || match value.parse::<i32>() {
                Ok(number) => Ok(u32::try_from(number).ok()),
                Err(_) => Err(error("a whole number")),
            };
            let flag = || match value {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
                _ => Err(error("true or false")),
            };
            match name {
                "WARM_ENI_TARGET" => vpc.warm_enis = number()?.unwrap_or(1),
                "WARM_IP_TARGET" => vpc.warm_ips = number()?.unwrap_or(0),
                "MINIMUM_IP_TARGET" => vpc.minimum_ips = number()?.unwrap_or(0),
                "WARM_PREFIX_TARGET" => vpc.warm_prefixes = number()?.unwrap_or(1),
                "MAX_ENI" => vpc.max_enis = number()?.filter(|n| *n > 0),
                "ENABLE_PREFIX_DELEGATION" => vpc.prefix_delegation = flag()?,
                "ENABLE_POD_ENI" => vpc.trunk = flag()?,
                "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG" => vpc.custom_networking = flag()?,
                "ENABLE_IPv6" => ipv6 = flag()?,
                _ => {}
            }
        }
        Ok(if ipv6 { Self::Ipv6 } else { Self::Vpc(vpc) })
    }

    /// The most pods with an address of their own that a node of this type can serve.
    pub fn pod_addresses(&self, instance: &InstanceType) -> u32 {
        let Self::Vpc(vpc) = self else {
            return u32::MAX;
        };
        let slots = vpc
            .pod_interfaces(instance)
            .saturating_mul(slots_per_interface(instance));
        let unit = vpc.unit(instance);
        // With a minimum and no warm target, the pool never grows past the minimum.
        let slots = match (vpc.warm_ips, vpc.minimum_ips) {
            (0, minimum @ 1..) => slots.min(minimum.div_ceil(unit)),
            _ => slots,
        };
        slots.saturating_mul(unit)
    }

    /// What a node takes once it has grown to `pods` pods with an address of their own, when its
    /// kubelet allows `max_pods`.
    pub fn addresses(&self, instance: &InstanceType, pods: u32, max_pods: u32) -> AddressUse {
        let one = Addresses {
            total: 1,
            prefixes: 0,
        };
        let Self::Vpc(vpc) = self else {
            return AddressUse {
                interfaces: 1,
                node_subnet: one,
                ..AddressUse::default()
            };
        };
        let (interfaces, slots) = vpc.pool(instance, pods, max_pods);
        let unit = vpc.unit(instance);
        let trunk = u32::from(vpc.has_trunk(instance));
        let taken = Addresses {
            total: slots
                .saturating_mul(unit)
                .saturating_add(interfaces + trunk),
            prefixes: if unit == PREFIX { slots } else { 0 },
        };
        let interfaces = interfaces + trunk;
        if vpc.custom_networking {
            AddressUse {
                interfaces: interfaces + 1,
                node_subnet: one,
                pod_subnet: taken,
            }
        } else {
            AddressUse {
                interfaces,
                node_subnet: taken,
                pod_subnet: Addresses::default(),
            }
        }
    }

    /// The most that a node can come to take when its kubelet allows `max_pods`, of which
    /// `host_network_pods` are DaemonSet pods that need no address.
    pub fn reservation(
        &self,
        instance: &InstanceType,
        max_pods: u32,
        host_network_pods: u32,
    ) -> AddressUse {
        let pods = max_pods
            .saturating_sub(host_network_pods)
            .min(self.pod_addresses(instance));
        let branches = self.branch_interfaces(instance).min(max_pods);
        let taken = self.with_branches(self.addresses(instance, pods, max_pods), branches);
        with_efa(taken, instance)
    }

    /// What a new node takes with `pods` pods that use its addresses, when all its pods together
    /// request `requested`.
    pub(crate) fn planned_addresses(
        &self,
        instance: &InstanceType,
        pods: u32,
        max_pods: u32,
        requested: &Resources,
    ) -> AddressUse {
        let branches = requested.get(POD_ENI).min(max_pods.into()) as u32;
        let branches = branches.min(self.branch_interfaces(instance));
        let taken = self.with_branches(self.addresses(instance, pods, max_pods), branches);
        if requested.get(EFA) > 0 {
            with_efa(taken, instance)
        } else {
            taken
        }
    }

    /// How many pods with security groups a node of this type can run. `aws-node` must have
    /// `ENABLE_POD_ENI` set, which is taken for granted under IPv6.
    pub fn branch_interfaces(&self, instance: &InstanceType) -> u32 {
        match self {
            Self::Vpc(vpc) if vpc.has_trunk(instance) => instance.branch_interfaces,
            Self::Ipv6 => instance.branch_interfaces,
            Self::Vpc(_) | Self::Overlay => 0,
        }
    }

    /// `taken` with the address of each branch interface, which comes from the pods' subnet.
    pub(crate) fn with_branches(&self, mut taken: AddressUse, branches: u32) -> AddressUse {
        if let Self::Vpc(vpc) = self {
            let subnet = if vpc.custom_networking {
                &mut taken.pod_subnet
            } else {
                &mut taken.node_subnet
            };
            subnet.total = subnet.total.saturating_add(branches);
        }
        taken
    }

    /// The kubelet's `maxPods` where the node class sets none.
    pub(crate) fn default_max_pods(&self, instance: &InstanceType) -> u32 {
        let spare = match self {
            Self::Vpc(vpc) => instance
                .max_enis
                .saturating_sub(vpc.pod_interfaces(instance)),
            Self::Ipv6 | Self::Overlay => 0,
        };
        instance.interface_pods(spare)
    }
}

/// `taken` with an address for each Elastic Fabric Adapter after the first, which is the node's
/// primary interface.
fn with_efa(mut taken: AddressUse, instance: &InstanceType) -> AddressUse {
    let further = instance.efa_interfaces.saturating_sub(1);
    taken.node_subnet.total = taken.node_subnet.total.saturating_add(further);
    taken
}

fn slots_per_interface(instance: &InstanceType) -> u32 {
    instance.ipv4_per_eni.saturating_sub(1).max(1)
}

impl VpcCni {
    /// Addresses in one slot of an interface. Xen types cannot hold prefixes.
    fn unit(&self, instance: &InstanceType) -> u32 {
        if self.prefix_delegation && instance.hypervisor != "xen" {
            PREFIX
        } else {
            1
        }
    }

    fn has_trunk(&self, instance: &InstanceType) -> bool {
        self.trunk && instance.hypervisor != "xen" && !instance.burstable
    }

    fn pod_interfaces(&self, instance: &InstanceType) -> u32 {
        let all = instance.max_enis.min(self.max_enis.unwrap_or(u32::MAX));
        all.saturating_sub(u32::from(self.custom_networking) + u32::from(self.has_trunk(instance)))
    }

    /// The interfaces that carry pods, and the slots filled on them.
    fn pool(&self, instance: &InstanceType, pods: u32, max_pods: u32) -> (u32, u32) {
        let most = self.pod_interfaces(instance);
        let per_interface = slots_per_interface(instance);
        let unit = self.unit(instance);
        // Whole steps of `size` addresses, with `warm` of them spare, until max_pods are served.
        let steps = |size: u32, warm: u32| {
            let wanted = match warm {
                0 => pods / size + 1,
                warm => pods.div_ceil(size).saturating_add(warm),
            };
            wanted.min(max_pods.max(pods).div_ceil(size)).max(1)
        };
        let slots = if self.warm_ips > 0 || self.minimum_ips > 0 {
            pods.saturating_add(self.warm_ips)
                .max(self.minimum_ips)
                .div_ceil(unit)
        } else if unit == PREFIX {
            steps(PREFIX, self.warm_prefixes)
        } else {
            steps(per_interface, self.warm_enis).saturating_mul(per_interface)
        };
        let slots = slots.min(most.saturating_mul(per_interface));
        (
            slots
                .div_ceil(per_interface)
                .max(u32::from(!self.custom_networking)),
            slots,
        )
    }
}
