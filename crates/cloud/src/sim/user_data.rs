//! What a machine reads from its user data: AL2023's NodeConfig, Bottlerocket's TOML, or the
//! kubelet flags in a script.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// The kubelet's settings, as text. Later parts of the user data override earlier ones.
#[derive(Debug, Default)]
pub(super) struct Settings {
    pub(super) bottlerocket: bool,
    /// The cluster to join, where the format names it.
    pub(super) cluster: Option<String>,
    pub(super) labels: BTreeMap<String, String>,
    /// Each as `key=value:Effect`.
    pub(super) taints: Vec<String>,
    pub(super) max_pods: Option<u32>,
    pub(super) pods_per_core: Option<u32>,
    pub(super) kube_reserved: BTreeMap<String, String>,
    pub(super) system_reserved: BTreeMap<String, String>,
    pub(super) eviction_hard: BTreeMap<String, String>,
    pub(super) raid: bool,
}

/// The error says why a machine with this user data would not join.
pub(super) fn read(user_data: &str) -> Result<Settings, String> {
    let mut settings = Settings::default();
    if let Ok(Bottlerocket { settings: found }) = toml::from_str(user_data) {
        settings.read_bottlerocket(&found["kubernetes"])?;
        let commands = found["bootstrap-commands"].to_string();
        settings.raid = commands.contains(r#""ephemeral-storage","init""#);
        return Ok(settings);
    }
    let mut node_config = Value::Null;
    for part in parts(user_data) {
        if part.contains("node.eks.aws/") && !part.trim_start().starts_with("#!") {
            let documents: Vec<Value> = serde_saphyr::from_multiple(part)
                .map_err(|cause| format!("bad NodeConfig: {cause}"))?;
            for document in documents {
                merge(&mut node_config, document);
            }
        } else {
            settings.read_flags(part);
        }
    }
    if !node_config.is_null() {
        settings.read_node_config(&node_config["spec"])?;
    }
    Ok(settings)
}

#[derive(Deserialize)]
struct Bottlerocket {
    settings: Value,
}

/// The bodies of a MIME multipart text, or else the whole text.
fn parts(text: &str) -> Vec<&str> {
    fn body(part: &str) -> Option<&str> {
        let ends = ["\r\n\r\n", "\n\n"].map(|gap| part.find(gap).map(|at| at + gap.len()));
        Some(&part[ends.into_iter().flatten().min()?..])
    }
    let header = &text[..text.len() - body(text).map_or(0, str::len)];
    let boundary = header
        .split_once("boundary=")
        .filter(|_| header.contains("multipart/"));
    let Some(boundary) = boundary.and_then(|(_, rest)| rest.split([';', '\r', '\n']).next()) else {
        return vec![text];
    };
    let delimiter = format!("\n--{}", boundary.trim_matches('"'));
    text.split(&delimiter).skip(1).filter_map(body).collect()
}

/// As nodeadm merges: maps key by key, kubelet flags appended, all else replaced.
fn merge(into: &mut Value, from: Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (key, value) in from {
                match (into.entry(&key).or_insert(Value::Null), value) {
                    (Value::Array(old), Value::Array(new)) if key == "flags" => old.extend(new),
                    (old, new) => merge(old, new),
                }
            }
        }
        (into, from) => *into = from,
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn text_map(value: &Value) -> BTreeMap<String, String> {
    let entries = value.as_object().into_iter().flatten();
    entries
        .map(|(key, value)| (key.clone(), text(value)))
        .collect()
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn require(section: &Value, keys: &[&str]) -> Result<(), String> {
    match keys.iter().find(|key| text(&section[**key]).is_empty()) {
        Some(key) => Err(format!("its user data lacks the cluster's `{key}`")),
        None => Ok(()),
    }
}

impl Settings {
    fn read_node_config(&mut self, spec: &Value) -> Result<(), String> {
        let cluster = &spec["cluster"];
        require(
            cluster,
            &["name", "apiServerEndpoint", "certificateAuthority", "cidr"],
        )?;
        self.cluster = Some(text(&cluster["name"]));
        self.raid = spec["instance"]["localStorage"]["strategy"] == "RAID0";
        let config = &spec["kubelet"]["config"];
        self.max_pods = count(&config["maxPods"]);
        self.pods_per_core = count(&config["podsPerCore"]);
        self.kube_reserved = text_map(&config["kubeReserved"]);
        self.system_reserved = text_map(&config["systemReserved"]);
        self.eviction_hard = text_map(&config["evictionHard"]);
        for taint in config["registerWithTaints"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&taint[field]));
            self.taints.push(format!("{key}={value}:{effect}"));
        }
        for flag in spec["kubelet"]["flags"].as_array().into_iter().flatten() {
            self.read_flags(&text(flag));
        }
        Ok(())
    }

    fn read_bottlerocket(&mut self, kubernetes: &Value) -> Result<(), String> {
        require(
            kubernetes,
            &["cluster-name", "api-server", "cluster-certificate"],
        )?;
        self.bottlerocket = true;
        self.cluster = Some(text(&kubernetes["cluster-name"]));
        self.labels = text_map(&kubernetes["node-labels"]);
        self.max_pods = count(&kubernetes["max-pods"]);
        self.kube_reserved = text_map(&kubernetes["kube-reserved"]);
        self.system_reserved = text_map(&kubernetes["system-reserved"]);
        self.eviction_hard = text_map(&kubernetes["eviction-hard"]);
        for (key, values) in kubernetes["node-taints"].as_object().into_iter().flatten() {
            let values = values
                .as_array()
                .map_or(std::slice::from_ref(values), |list| list);
            self.taints
                .extend(values.iter().map(|value| format!("{key}={}", text(value))));
        }
        Ok(())
    }

    fn read_flags(&mut self, script: &str) {
        let unquoted = script.replace(['"', '\''], "");
        let words = unquoted.split_whitespace();
        let flags = words.filter_map(|word| word[word.find("--")?..].split_once('='));
        for (flag, value) in flags {
            let items = value.split(',').filter(|item| !item.is_empty());
            match flag {
                "--node-labels" => self.labels.extend(
                    items
                        .filter_map(|item| item.split_once('='))
                        .map(|(key, value)| (key.into(), value.into())),
                ),
                "--register-with-taints" => self.taints = items.map(Into::into).collect(),
                "--max-pods" => self.max_pods = value.parse().ok(),
                _ => {}
            }
        }
    }
}
