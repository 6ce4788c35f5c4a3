//! The Node that a machine registers, from its hardware, its disks and its user data.

use davit_capacity::{
    CPU, EPHEMERAL_STORAGE, Effect, Labels, MEMORY, PODS, Resources, Taint, parse_quantity,
};

use super::user_data::{self, Settings};
use crate::{Cluster, InstanceType, LaunchTemplateSpec};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

/// The labels under `kubernetes.io` and `k8s.io` that a kubelet may give itself.
const OWN_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// What a machine's kubelet registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kubelet {
    /// The labels of its user data, with its type, architecture and operating system.
    pub labels: Labels,
    /// The taints of its user data.
    pub taints: Vec<Taint>,
    /// All that it has, devices included. `pods` is its `maxPods`.
    pub capacity: Resources,
    /// What is left for pods.
    pub allocatable: Resources,
}

impl Kubelet {
    /// The error says why the kubelet never joins.
    pub(super) fn boot(
        template: &LaunchTemplateSpec,
        hardware: &InstanceType,
        cluster: &Cluster,
    ) -> Result<Self, String> {
        let settings = user_data::read(&template.user_data)?;
        if let Some(other) = settings
            .cluster
            .as_ref()
            .filter(|name| **name != cluster.name)
        {
            return Err(format!("its user data names another cluster, {other}"));
        }
        if let Some(label) = settings.labels.keys().find(|label| is_forbidden(label)) {
            return Err(format!("a kubelet may not give itself the label {label}"));
        }
        let mut labels = settings.labels.clone();
        labels.insert(
            davit_capacity::keys::INSTANCE_TYPE.into(),
            hardware.name.clone(),
        );
        labels.insert(davit_capacity::keys::ARCH.into(), hardware.arch.clone());
        labels.insert(davit_capacity::keys::OS.into(), "linux".into());
        let capacity = capacity(template, hardware, &settings);
        Ok(Self {
            labels,
            taints: settings
                .taints
                .iter()
                .map(|text| taint(text))
                .collect::<Result<_, _>>()?,
            allocatable: allocatable(&capacity, hardware, &settings)?,
            capacity,
        })
    }
}

/// How many EBS volumes the CSI driver finds room for when it starts: the type's attachments, less
/// the disks that the machine has booted with. The primary interface takes none of them.
pub(super) fn volume_limit(template: &LaunchTemplateSpec, hardware: &InstanceType) -> Option<u32> {
    let disks = u32::try_from(template.block_devices.len().max(1)).ok()?;
    (hardware.ebs_attachments > 0).then(|| hardware.ebs_attachments.saturating_sub(disks).max(1))
}

fn is_forbidden(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let under = |parent: &str| {
        domain
            .strip_suffix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    (under("kubernetes.io") || under("k8s.io"))
        && !(under("node.kubernetes.io")
            || under("kubelet.kubernetes.io")
            || OWN_LABELS.contains(&label))
}

fn taint(text: &str) -> Result<Taint, String> {
    let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let effect = match effect {
        "NoSchedule" => Effect::NoSchedule,
        "PreferNoSchedule" => Effect::PreferNoSchedule,
        "NoExecute" => Effect::NoExecute,
        _ => return Err(format!("the taint {text} has no valid effect")),
    };
    Ok(Taint {
        key: key.into(),
        value: value.into(),
        effect,
    })
}

/// The EKS images' default `maxPods`.
fn default_pods(hardware: &InstanceType) -> u32 {
    hardware.max_enis * hardware.ipv4_per_eni.saturating_sub(1) + 2
}

fn capacity(
    template: &LaunchTemplateSpec,
    hardware: &InstanceType,
    settings: &Settings,
) -> Resources {
    let by_cores = settings
        .pods_per_core
        .filter(|each| *each > 0)
        .map(|each| each.saturating_mul(hardware.vcpus));
    let pods = settings.max_pods.unwrap_or_else(|| default_pods(hardware));
    let device = if settings.bottlerocket {
        "/dev/xvdb"
    } else {
        "/dev/xvda"
    };
    let disks = &template.block_devices;
    let volume = disks
        .iter()
        .find(|disk| disk.device_name == device)
        .or(disks.last());
    let disk = match i64::from(hardware.local_nvme_gb) {
        local @ 1.. if settings.raid => local * 1_000_000_000,
        _ => i64::from(volume.and_then(|disk| disk.size_gib).unwrap_or(20)) * GIB,
    };
    // What the hypervisor and the kernel keep is fitted to two real nodes: 59 MiB on a t3a.nano and
    // 32 GiB on an i4i.32xlarge (aws/karpenter-provider-aws, pull request 419 and issue 6611).
    let advertised = i64::from(hardware.memory_mib);
    let memory = (advertised - 44 - advertised / 32) * MIB;
    let mut capacity = Resources::default()
        .with(CPU, i64::from(hardware.vcpus) * 1000)
        .with(MEMORY, memory)
        .with(EPHEMERAL_STORAGE, disk)
        .with(PODS, pods.min(by_cores.unwrap_or(pods)).into());
    if let Some(gpus) = hardware.gpus.as_ref().filter(|gpus| gpus.count > 0) {
        let resource = match gpus.manufacturer.as_str() {
            "habana" => "habana.ai/gaudi".into(),
            maker => format!("{maker}.com/gpu"),
        };
        capacity.set(&resource, gpus.count.into());
    }
    if hardware.neuron_devices > 0 {
        capacity.set("aws.amazon.com/neuron", hardware.neuron_devices.into());
    }
    capacity
}

fn allocatable(
    capacity: &Resources,
    hardware: &InstanceType,
    settings: &Settings,
) -> Result<Resources, String> {
    // In hundredths of a percent of each core.
    let core_share = |core| match core {
        0 => 600,
        1 => 100,
        2 | 3 => 50,
        _ => 25,
    };
    let cpu = (0..hardware.vcpus).map(core_share).sum::<i64>() / 10;
    let pods = if settings.bottlerocket {
        capacity.get(PODS)
    } else {
        default_pods(hardware).into()
    };
    let mut left = capacity.clone();
    for (resource, default, signal, default_threshold) in [
        (CPU, cpu, "", "0"),
        (MEMORY, (255 + 11 * pods) * MIB, "memory.available", "100Mi"),
        (EPHEMERAL_STORAGE, GIB, "nodefs.available", "10%"),
    ] {
        let total = capacity.get(resource);
        let amount = |text: &str| match text.strip_suffix('%').map(str::parse::<f64>) {
            Some(Ok(percent)) => Ok((total as f64 * percent / 100.0) as i64),
            _ => parse_quantity(resource, text).map_err(|cause| cause.to_string()),
        };
        let kept = [
            settings
                .kube_reserved
                .get(resource)
                .map_or(Ok(default), |text| amount(text))?,
            settings
                .system_reserved
                .get(resource)
                .map_or(Ok(0), |text| amount(text))?,
            amount(
                settings
                    .eviction_hard
                    .get(signal)
                    .map_or(default_threshold, |text| text),
            )?,
        ];
        left.set(
            resource,
            kept.into_iter().fold(total, i64::saturating_sub).max(0),
        );
    }
    Ok(left)
}
