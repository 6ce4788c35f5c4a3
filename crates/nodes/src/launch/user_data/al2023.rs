//! Amazon Linux 2023: a MIME document whose last part is the NodeConfig, so that its settings win.

use davit_api::EC2NodeClassSpec;
use serde_json::{Value, json};

use super::BootConfig;

const NODE_CONFIG: &str = "application/node.eks.aws";

pub(super) fn render(class: &EC2NodeClassSpec, boot: &BootConfig<'_>) -> Result<String, String> {
    let mut parts = user_parts(class.user_data.as_deref().unwrap_or_default())?;
    parts.push(format!(
        "Content-Type: {NODE_CONFIG}\n\n{:#}\n",
        node_config(class, boot)
    ));
    // No part can contain its own digest.
    let boundary = format!("davit-{}", davit_api::digest(&parts));
    let parts = parts.join(&format!("\n--{boundary}\n"));
    Ok(format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n--{boundary}\n{parts}\n--{boundary}--\n"
    ))
}

/// In JSON, which is also YAML.
fn node_config(class: &EC2NodeClassSpec, boot: &BootConfig<'_>) -> Value {
    let mut kubelet = class.kubelet.clone().unwrap_or_default().0;
    let taints = boot
        .all_taints()
        .map(|(key, value, effect)| json!({"key": key, "value": value, "effect": effect}));
    let stated = kubelet
        .get("registerWithTaints")
        .and_then(Value::as_array)
        .cloned();
    kubelet.insert(
        "registerWithTaints".into(),
        stated.into_iter().flatten().chain(taints).collect(),
    );
    kubelet.insert("maxPods".into(), boot.max_pods.into());
    // Validation and the API server have checked that labels hold no comma, space or quote.
    let labels: Vec<_> = boot
        .own_labels()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let cluster = boot.cluster;
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            "cidr": cluster.service_cidr,
        },
        "kubelet": {"config": kubelet, "flags": [format!("--node-labels={}", labels.join(","))]},
    });
    if class.instance_store_policy.is_some() {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})
}

/// The user's parts, each with its headers.
fn user_parts(text: &str) -> Result<Vec<String>, String> {
    // A script that was saved with a byte-order mark keeps it when it is pasted into a manifest.
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(text.as_bytes());
    let text = text.trim_start().replace("\r\n", "\n");
    let starts_with = |prefix: &str| {
        text.get(..prefix.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    let kind = if text.is_empty() {
        return Ok(Vec::new());
    } else if starts_with("MIME-Version:") || starts_with("Content-Type:") {
        return mime_parts(&text);
    } else if starts_with("#cloud-config") {
        "text/cloud-config"
    } else if !starts_with("#!") && text.contains("node.eks.aws/") && text.contains("NodeConfig") {
        NODE_CONFIG
    } else {
        "text/x-shellscript; charset=\"utf-8\""
    };
    Ok(vec![format!("Content-Type: {kind}\n\n{text}")])
}

fn mime_parts(text: &str) -> Result<Vec<String>, String> {
    let (header, body) = text
        .split_once("\n\n")
        .ok_or("spec.userData: an empty line must follow the MIME header")?;
    let lower = header.to_ascii_lowercase();
    if !lower.contains("multipart/") {
        return Ok(vec![text.to_owned()]);
    }
    let at = lower
        .find("boundary=")
        .ok_or("spec.userData: the MIME header names no boundary")?;
    let stated = &header[at + "boundary=".len()..];
    let boundary = match stated.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => stated.split([';', ' ', '\n']).next(),
    };
    let opening = format!("--{}", boundary.unwrap_or_default());
    let closing = format!("{opening}--");
    let mut parts: Vec<Vec<&str>> = Vec::new();
    for line in body
        .split('\n')
        .take_while(|line| line.trim_end() != closing)
    {
        if line.trim_end() == opening {
            parts.push(Vec::new());
        } else if let Some(part) = parts.last_mut() {
            part.push(line);
        }
    }
    if parts.is_empty() {
        return Err(format!(
            "spec.userData: no line starts a part with {opening}"
        ));
    }
    Ok(parts
        .iter()
        .map(|lines| lines.join("\n"))
        .filter(|part| !part.trim().is_empty())
        .collect())
}
