//! The catalogue built into the program. `data/README.md` names its sources.

use std::collections::BTreeMap;

use super::instance::{Accelerators, Gpus, InstanceType};
use super::price::Usd;

const HARDWARE: &str = include_str!("../../data/ec2-hardware.csv");
const FEATURES: &str = include_str!("../../data/ec2-features.csv");
const RATES: &str = include_str!("../../data/ec2-family-rates.csv");
pub(super) const SOURCE: &str =
    "an estimate from the Linux on-demand list prices of us-east-1 on 2026-07-20";

pub(super) fn types() -> Vec<InstanceType> {
    let rates: BTreeMap<_, _> = rows(RATES).filter_map(family_rates).collect();
    let priced = |mut instance: InstanceType| {
        instance.on_demand = rates
            .get(instance.family())
            .map(|[vcpu, gib, accelerator]| {
                let gpus = instance.gpus.as_ref().map_or(0, |gpus| gpus.count);
                Usd::from_dollars(
                    vcpu * f64::from(instance.vcpus)
                        + gib * f64::from(instance.memory_mib) / 1024.0
                        + accelerator * f64::from(gpus.max(instance.neuron_devices)),
                )
            });
        instance.on_demand = instance.on_demand.filter(|price| price.0 > 0);
        instance
    };
    // The two tables list the same types in the same order.
    let both = rows(HARDWARE).zip(rows(FEATURES));
    both.filter_map(|(basics, features)| with_features(hardware(basics)?, features))
        .map(priced)
        .collect()
}

fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    table
        .lines()
        .skip(1)
        .filter_map(|line| line.split(',').collect::<Vec<_>>().try_into().ok())
}

fn family_rates([family, vcpu, gib, accelerator]: [&str; 4]) -> Option<(&str, [f64; 3])> {
    Some((
        family,
        [
            vcpu.parse().ok()?,
            gib.parse().ok()?,
            accelerator.parse().ok()?,
        ],
    ))
}

fn label(text: &str) -> String {
    text.to_lowercase().replace(' ', "-")
}

fn with_features(instance: InstanceType, row: [&str; 13]) -> Option<InstanceType> {
    let [name, network, ebs, clock, encryption, rest @ ..] = row;
    let [efa, branches, attachments, shared, rest @ ..] = rest;
    let [neuron_cores, count, manufacturer, accelerator] = rest;
    let accelerators = Accelerators {
        count: count.parse().ok()?,
        manufacturer: label(manufacturer),
        name: label(accelerator),
    };
    (name == instance.name).then_some(InstanceType {
        network_mbps: network.parse().ok()?,
        ebs_mbps: ebs.parse().ok()?,
        clock_mhz: clock.parse().ok()?,
        encryption_in_transit: encryption == "true",
        efa_interfaces: efa.parse().ok()?,
        branch_interfaces: branches.parse().ok()?,
        ebs_attachments: attachments.parse().ok()?,
        ebs_attachments_shared: shared == "true",
        neuron_cores: neuron_cores.parse().ok()?,
        accelerators: Some(accelerators).filter(|all| all.count > 0),
        ..instance
    })
}

fn hardware(row: [&str; 18]) -> Option<InstanceType> {
    let [
        name,
        vcpus,
        memory,
        arch,
        hypervisor,
        burstable,
        metal,
        rest @ ..,
    ] = row;
    let [gpu_count, gpu_maker, gpu_name, gpu_memory, rest @ ..] = rest;
    let [nvme, enis, per_eni, cpu_maker, spot, neuron, eks_max_pods] = rest;

    let gpus = (!gpu_maker.is_empty()).then(|| Gpus {
        count: gpu_count.parse().unwrap_or(0),
        manufacturer: label(gpu_maker),
        name: label(gpu_name),
        memory_mib: gpu_memory.parse().unwrap_or(0),
    });
    let ipv4_per_eni: u32 = per_eni.parse().ok()?;
    // EKS's own pod count shows how many interfaces the default network card has.
    let on_default_card = eks_max_pods
        .parse::<u32>()
        .ok()?
        .checked_sub(2)?
        .checked_div(ipv4_per_eni - 1)?;
    Some(InstanceType {
        name: name.to_owned(),
        vcpus: vcpus.parse().ok()?,
        memory_mib: memory.parse().ok()?,
        arch: arch.to_owned(),
        hypervisor: hypervisor.to_owned(),
        cpu_manufacturer: label(cpu_maker),
        burstable: burstable == "true",
        bare_metal: metal == "true",
        gpus,
        neuron_devices: neuron.parse().ok()?,
        local_nvme_gb: nvme.parse().ok()?,
        max_enis: on_default_card.min(enis.parse().ok()?),
        ipv4_per_eni,
        spot_supported: spot == "true",
        ..InstanceType::default()
    })
}
