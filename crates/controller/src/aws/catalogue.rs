//! Instance types and prices, from the replies that describe them.

use std::collections::BTreeMap;

use aws_sdk_ec2::types as ec2;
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
    let ebs = info.ebs_info().and_then(|ebs| ebs.ebs_optimized_info());
    let extra_labels = [
        (
            "ebs-bandwidth",
            ebs.and_then(|ebs| ebs.maximum_bandwidth_in_mbps())
                .map(|mbps| mbps.to_string()),
        ),
        (
            "network-bandwidth",
            default_card
                .and_then(|card| card.baseline_bandwidth_in_gbps())
                .map(thousandths),
        ),
        (
            "cpu-sustained-clock-speed-mhz",
            processor.sustained_clock_speed_in_ghz().map(thousandths),
        ),
        (
            "encryption-in-transit-supported",
            network
                .encryption_in_transit_supported()
                .map(|yes| yes.to_string()),
        ),
    ];
    let named = |(suffix, value): (&str, Option<String>)| {
        Some((format!("karpenter.k8s.aws/instance-{suffix}"), value?))
    };
    Some(InstanceType {
        name: info.instance_type()?.as_str().into(),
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
        neuron_devices: count(neuron.and_then(|devices| devices.count())).unwrap_or(0),
        local_nvme_gb: count(nvme.and_then(|disks| disks.total_size_in_gb())).unwrap_or(0),
        max_enis: count(
            default_card.map_or(network.maximum_network_interfaces(), |card| {
                card.maximum_network_interfaces()
            }),
        )?,
        ipv4_per_eni: count(network.ipv4_addresses_per_interface())?,
        spot_supported: info
            .supported_usage_classes()
            .contains(&ec2::UsageClassType::Spot),
        extra_labels: extra_labels.into_iter().filter_map(named).collect(),
        ..InstanceType::default()
    })
}

fn thousandths(number: f64) -> String {
    format!("{:.0}", number * 1000.0)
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

/// The type and hourly price in one entry of a price list.
pub(super) fn on_demand_price(product: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let mut dimensions = terms
        .filter_map(|term| term["priceDimensions"].as_object())
        .flat_map(|all| all.values());
    let price =
        dimensions.find_map(|dimension| positive(dimension["pricePerUnit"]["USD"].as_str()?))?;
    Some((
        product["product"]["attributes"]["instanceType"]
            .as_str()?
            .into(),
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
