//! Instance types and prices, from the replies that describe them.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as ec2;
use davit_capacity::{Accelerators, Catalogue};
use davit_cloud::{Gpus, InstanceType, SpotPrice};
use serde_json::Value;

use super::replies::architecture;

fn count(number: Option<impl TryInto<u32>>) -> Option<u32> {
    number?.try_into().ok()
}

fn label(text: Option<&str>) -> String {
    text.unwrap_or_default().to_lowercase().replace(' ', "-")
}

/// `None` for a type that cannot be a Linux node, such as a Mac.
pub(super) fn instance_type(info: &ec2::InstanceTypeInfo) -> Option<InstanceType> {
    let (processor, network) = (info.processor_info()?, info.network_info()?);
    let default_card = network
        .network_cards()
        .iter()
        .find(|card| card.network_card_index() == network.default_network_card_index());
    let nvme = info
        .instance_storage_info()
        .filter(|disks| disks.nvme_support() != Some(&ec2::EphemeralNvmeSupport::Unsupported));
    let gpu = info.gpu_info().and_then(|all| all.gpus().first());
    let neuron = info
        .neuron_info()
        .and_then(|all| all.neuron_devices().first());
    let name = info.instance_type()?.as_str();
    let neuron_devices = count(neuron.and_then(|devices| devices.count())).unwrap_or(0);
    let cores_each = count(neuron.and_then(|devices| devices.core_info()?.count()));
    let ebs = info.ebs_info();
    let optimized =
        ebs.filter(|ebs| ebs.ebs_optimized_support() == Some(&ec2::EbsOptimizedSupport::Default));
    let usage = info.supported_usage_classes();
    Some(with_embedded_figures(InstanceType {
        name: name.into(),
        vcpus: count(info.v_cpu_info()?.default_v_cpus())?,
        memory_mib: count(info.memory_info()?.size_in_mib())?,
        arch: processor
            .supported_architectures()
            .iter()
            .find_map(|name| architecture(name.as_str()))?
            .into(),
        hypervisor: label(info.hypervisor().map(|name| name.as_str())),
        cpu_manufacturer: label(processor.manufacturer()),
        burstable: info.burstable_performance_supported() == Some(true),
        bare_metal: info.bare_metal() == Some(true),
        gpus: gpu.map(|gpu| Gpus {
            count: count(gpu.count()).unwrap_or(0),
            manufacturer: label(gpu.manufacturer()),
            name: label(gpu.name()),
            memory_mib: count(gpu.memory_info().and_then(|memory| memory.size_in_mib()))
                .unwrap_or(0),
        }),
        neuron_devices,
        neuron_cores: neuron_devices.saturating_mul(cores_each.unwrap_or(0)),
        accelerators: accelerators(info),
        local_nvme_gb: count(nvme.and_then(|disks| disks.total_size_in_gb())).unwrap_or(0),
        max_enis: count(
            default_card.map_or(network.maximum_network_interfaces(), |card| {
                card.maximum_network_interfaces()
            }),
        )?,
        ipv4_per_eni: count(network.ipv4_addresses_per_interface())?,
        spot_supported: usage.contains(&ec2::UsageClassType::Spot),
        on_demand_unsupported: !usage.contains(&ec2::UsageClassType::OnDemand),
        efa_interfaces: count(
            network
                .efa_info()
                .and_then(|efa| efa.maximum_efa_interfaces()),
        )
        .unwrap_or(0),
        ebs_attachments: count(ebs.and_then(|ebs| ebs.maximum_ebs_attachments())).unwrap_or(0),
        ebs_attachments_shared: ebs.and_then(|ebs| ebs.attachment_limit_type())
            != Some(&ec2::AttachmentLimitType::Dedicated),
        network_mbps: thousandths(default_card.and_then(|card| card.baseline_bandwidth_in_gbps())),
        ebs_mbps: count(
            optimized.and_then(|ebs| ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps()),
        )
        .unwrap_or(0),
        clock_mhz: thousandths(processor.sustained_clock_speed_in_ghz()),
        encryption_in_transit: network.encryption_in_transit_supported() == Some(true),
        ..InstanceType::default()
    }))
}

/// Adds what EC2 does not tell, or tells otherwise than Karpenter's labels and the EBS driver's limits have it.
fn with_embedded_figures(instance: InstanceType) -> InstanceType {
    match Catalogue::embedded().get(&instance.name) {
        Some(known) => InstanceType {
            branch_interfaces: known.branch_interfaces,
            network_mbps: known.network_mbps,
            ebs_attachments: known.ebs_attachments,
            ebs_attachments_shared: known.ebs_attachments_shared,
            ..instance
        },
        None => instance,
    }
}

/// Its Neuron devices, or else its other inference accelerators.
fn accelerators(info: &ec2::InstanceTypeInfo) -> Option<Accelerators> {
    let neuron = info
        .neuron_info()
        .and_then(|all| all.neuron_devices().first());
    let (number, manufacturer, name) = match neuron {
        Some(devices) => (devices.count(), Some("aws"), devices.name()),
        None => {
            let other = info.inference_accelerator_info()?.accelerators().first()?;
            (other.count(), other.manufacturer(), other.name())
        }
    };
    Some(Accelerators {
        count: count(number)?,
        manufacturer: label(manufacturer),
        name: label(name),
    })
}

/// Gigabits as megabits, or gigahertz as megahertz; zero if unknown.
fn thousandths(number: Option<f64>) -> u32 {
    (number.unwrap_or(0.0) * 1000.0).round() as u32
}

/// The newest price of each type in each zone.
pub(super) fn spot_prices(mut history: Vec<ec2::SpotPrice>) -> Vec<SpotPrice> {
    history.sort_by_key(|entry| entry.timestamp);
    let newest: BTreeMap<(String, String), f64> = history
        .into_iter()
        .filter_map(|entry| {
            let offering = (
                entry.instance_type?.as_str().into(),
                entry.availability_zone?,
            );
            Some((offering, positive(&entry.spot_price?)?))
        })
        .collect();
    let price = |((instance_type, zone), usd_per_hour)| SpotPrice {
        instance_type,
        zone,
        usd_per_hour,
    };
    newest.into_iter().map(price).collect()
}

/// The value of an attribute and the on-demand price, in one entry of a price list.
pub(super) fn on_demand_price(product: &str, attribute: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let mut dimensions = terms
        .filter_map(|term| term["priceDimensions"].as_object())
        .flat_map(|all| all.values());
    // China's list is in yuan, as its spot prices are.
    let price = dimensions.find_map(|dimension| {
        let amounts = &dimension["pricePerUnit"];
        positive(amounts["USD"].as_str().or(amounts["CNY"].as_str())?)
    })?;
    Some((
        product["product"]["attributes"][attribute].as_str()?.into(),
        price,
    ))
}

/// A price of zero marks a type that is not sold that way.
fn positive(price: &str) -> Option<f64> {
    price
        .parse()
        .ok()
        .filter(|price: &f64| price.is_finite() && *price > 0.0)
}

/// The Pricing API is served in few regions.
pub(super) fn pricing_region(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("ap") => "ap-south-1",
        Some("eu") => "eu-central-1",
        Some("cn") => "cn-northwest-1",
        _ => "us-east-1",
    }
}
