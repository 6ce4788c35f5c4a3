//! Bottlerocket: the user's TOML, with the generated settings laid over it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use davit_api::EC2NodeClassSpec;
use ipnet::IpNet;
use serde_json::json;
use toml::{Table, Value};

use super::BootConfig;

const CLUSTER_DNS: &str = "cluster-dns-ip";

/// The kubelet's settings that Bottlerocket has, and its names for them.
const SETTINGS: [(&str, &str); 11] = [
    ("clusterDNS", CLUSTER_DNS),
    ("cpuCFSQuota", "cpu-cfs-quota-enforced"),
    ("evictionHard", "eviction-hard"),
    ("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period"),
    ("evictionSoft", "eviction-soft"),
    ("evictionSoftGracePeriod", "eviction-soft-grace-period"),
    (
        "imageGCHighThresholdPercent",
        "image-gc-high-threshold-percent",
    ),
    (
        "imageGCLowThresholdPercent",
        "image-gc-low-threshold-percent",
    ),
    ("kubeReserved", "kube-reserved"),
    ("maxPods", "max-pods"),
    ("systemReserved", "system-reserved"),
];

pub(super) fn render(class: &EC2NodeClassSpec, boot: &BootConfig<'_>) -> Result<String, String> {
    let stated = class.user_data.as_deref().unwrap_or_default();
    // The error's own display quotes the line, which may hold a secret.
    let mut document: Table = stated.parse().map_err(|error: toml::de::Error| {
        let before = error
            .span()
            .and_then(|span| stated.get(..span.start))
            .unwrap_or_default();
        format!(
            "spec.userData: line {} is not TOML: {}",
            before.matches('\n').count() + 1,
            error.message()
        )
    })?;
    let mut kubernetes = serde_json::Map::new();
    for (key, value) in class.kubelet.iter().flat_map(|kubelet| &kubelet.0) {
        let known = SETTINGS.iter().find(|(own, _)| own == key);
        let (_, name) = known.ok_or_else(|| {
            format!("spec.kubelet.{key}: is not supported with Bottlerocket; set it in userData")
        })?;
        let mut value = value.clone();
        for amount in value
            .as_object_mut()
            .into_iter()
            .flat_map(|amounts| amounts.values_mut())
            .filter(|amount| amount.is_number())
        {
            *amount = amount.to_string().into();
        }
        kubernetes.insert((*name).to_owned(), value);
    }
    // Left alone, a node asks EKS for this, and guesses if it cannot reach it.
    let is_stated = (document.get("settings"))
        .and_then(|settings| settings.get("kubernetes")?.get(CLUSTER_DNS))
        .is_some();
    if let Some(address) = cluster_dns(&boot.cluster.service_cidr).filter(|_| !is_stated) {
        kubernetes.entry(CLUSTER_DNS).or_insert(json!(address));
    }
    let mut taints: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, value, effect) in boot.all_taints() {
        taints
            .entry(key)
            .or_default()
            .push(format!("{value}:{effect}"));
    }
    let mut settings = json!({"kubernetes": kubernetes});
    for (name, value) in [
        ("cluster-name", json!(boot.cluster.name)),
        ("api-server", json!(boot.cluster.endpoint)),
        (
            "cluster-certificate",
            json!(boot.cluster.certificate_authority),
        ),
        ("max-pods", json!(boot.max_pods)),
        (
            "node-labels",
            json!(boot.own_labels().collect::<BTreeMap<_, _>>()),
        ),
        ("node-taints", json!(taints)),
    ] {
        settings["kubernetes"][name] = value;
    }
    if class.instance_store_policy.is_some() {
        let commands = [
            vec!["apiclient", "ephemeral-storage", "init"],
            vec![
                "apiclient",
                "ephemeral-storage",
                "bind",
                "--dirs",
                "/var/lib/containerd",
                "/var/lib/kubelet",
                "/var/log/pods",
            ],
        ];
        settings["bootstrap-commands"]["000-mount-instance-storage"] =
            json!({"commands": commands, "essential": true, "mode": "always"});
    }
    let generated = Table::try_from(json!({"settings": settings}))
        .map_err(|error| format!("spec.kubelet: {error}"))?;
    overlay(&mut document, generated);
    Ok(document.to_string())
}

/// EKS gives its DNS Service the tenth address of the range.
fn cluster_dns(service_cidr: &str) -> Option<IpAddr> {
    Some(match service_cidr.parse::<IpNet>().ok()?.network() {
        IpAddr::V4(first) => IpAddr::V4((first.to_bits() | 10).into()),
        IpAddr::V6(first) => IpAddr::V6((first.to_bits() | 10).into()),
    })
}

fn overlay(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(over)) => overlay(base, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
