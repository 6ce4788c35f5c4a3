//! Nodes: those that are there from the start, and those that the cloud's instances become.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use davit_capacity::{
    CPU, Cni, EBS_DRIVER, EPHEMERAL_STORAGE, Labels, MEMORY, PODS, Resources, Taint,
    format_quantity, keys,
};
use davit_cloud::sim::{Config, Machine};
use futures::StreamExt;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Host, Simulation};
use crate::Error;
use crate::api::{Change, Verb, items, now};

const NODES: &str = "/api/v1/nodes";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";

/// A node that is no instance of the simulated cloud. Its pods take no address of any subnet.
#[derive(Clone, Debug)]
pub struct NodeSpec {
    /// Its name and host name.
    pub name: String,
    /// Its labels, over a host name, `linux` and `amd64`.
    pub labels: Labels,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// What it has for pods.
    pub allocatable: Resources,
}

impl NodeSpec {
    /// A node with 8 CPUs, 32 GiB of memory, 100 GiB of disk and room for 110 pods.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            labels: Labels::new(),
            taints: Vec::new(),
            allocatable: Resources::default()
                .with(CPU, 8000)
                .with(MEMORY, 32 << 30)
                .with(EPHEMERAL_STORAGE, 100 << 30)
                .with(PODS, 110),
        }
    }

    fn manifest(&self, provider_id: &str, capacity: &Resources, address: Ipv4Addr) -> Value {
        let defaults = [
            (keys::HOSTNAME, &*self.name),
            (keys::OS, "linux"),
            (keys::ARCH, "amd64"),
        ];
        let mut labels: Labels = defaults
            .map(|(key, value)| (key.into(), value.into()))
            .into();
        labels.extend(self.labels.clone());
        let taint = |taint: &Taint| json!({"key": taint.key, "value": taint.value, "effect": format!("{:?}", taint.effect)});
        let quantities = |resources: &Resources| -> BTreeMap<String, String> {
            resources
                .iter()
                .map(|(name, amount)| (name.into(), format_quantity(name, amount)))
                .collect()
        };
        json!({
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"providerID": provider_id, "taints": self.taints.iter().map(taint).collect::<Vec<_>>()},
            "status": {
                "capacity": quantities(capacity),
                "allocatable": quantities(&self.allocatable),
                "addresses": [
                    {"type": "InternalIP", "address": address},
                    {"type": "Hostname", "address": self.name},
                ],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
                "nodeInfo": {
                    "architecture": labels.get(keys::ARCH),
                    "operatingSystem": "linux",
                    "osImage": "simulated by davit sandbox",
                    "kubeletVersion": "simulated",
                },
                "conditions": [{
                    "type": "Ready", "status": "True", "reason": "KubeletReady",
                    "lastHeartbeatTime": now(), "lastTransitionTime": now(),
                }],
            },
        })
    }
}

/// Where the simulated account is.
pub(crate) struct Region {
    name: String,
    /// The id of each zone that has a subnet.
    zones: BTreeMap<String, String>,
}

impl Region {
    pub(crate) fn of(cloud: &Config) -> Self {
        let zones = cloud
            .subnets
            .iter()
            .map(|subnet| (subnet.zone.clone(), subnet.zone_id.clone()));
        Self {
            name: cloud.identity.region.clone(),
            zones: zones.collect(),
        }
    }

    /// The labels that the cloud provider gives a node in this zone.
    fn labels(&self, zone: &str) -> Labels {
        let id = self.zones.get(zone).map_or("", String::as_str);
        let labels = [
            (keys::REGION, &*self.name),
            (keys::ZONE, zone),
            (keys::ZONE_ID, id),
        ];
        let known = labels.into_iter().filter(|(_, value)| !value.is_empty());
        known
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    /// `node-0`, `node-1` and so on, in each zone in turn.
    pub(crate) fn initial_nodes(&self, count: usize) -> impl Iterator<Item = NodeSpec> {
        (0..count).map(|index| {
            let zone = self.zones.keys().nth(index % self.zones.len().max(1));
            NodeSpec {
                labels: self.labels(zone.map_or("", String::as_str)),
                ..NodeSpec::new(format!("node-{index}"))
            }
        })
    }
}

impl Simulation {
    pub(crate) async fn add_node(&self, node: NodeSpec) -> Result<(), Error> {
        let address = self.spare_address();
        let manifest = node.manifest(
            &format!("sandbox:///{}", node.name),
            &node.allocatable,
            address,
        );
        self.hosts.lock().insert(
            node.name.clone(),
            Host {
                instance_id: None,
                address,
            },
        );
        let created = self.api.send(Verb::Create, NODES, &manifest).await;
        created
            .map(drop)
            .map_err(|cause| Error::request(format!("Node {}", node.name), &cause))
    }

    async fn register(&self, machine: &Machine, region: &Region) {
        let Ok(kubelet) = &machine.kubelet else {
            return;
        };
        let instance = &machine.instance;
        let mut node = NodeSpec {
            name: node_name(&instance.id),
            labels: kubelet.labels.clone(),
            taints: kubelet.taints.clone(),
            allocatable: kubelet.allocatable.clone(),
        };
        node.labels.extend(region.labels(&instance.zone));
        let host = Host {
            instance_id: Some(instance.id.clone()),
            address: machine.address,
        };
        self.hosts.lock().insert(node.name.clone(), host);
        let manifest = node.manifest(&instance.provider_id(), &kubelet.capacity, machine.address);
        self.api.insist(Verb::Create, NODES, &manifest).await;
        // It follows the Node, as on a real machine. A pod that has run into a volume limit is
        // tried again when a CSINode appears, and not when a Node does.
        if let Some(count) = self.cloud.volume_limit(&instance.id) {
            let driver =
                json!({"name": EBS_DRIVER, "nodeID": instance.id, "allocatable": {"count": count}});
            let csi_node = json!({"metadata": {"name": node.name}, "spec": {"drivers": [driver]}});
            self.api.insist(Verb::Create, CSI_NODES, &csi_node).await;
        }
    }
}

fn node_name(instance_id: &str) -> String {
    format!("{instance_id}.ec2.internal")
}

/// Registers each machine that has booted and, as the cloud provider does, deletes the Node of one
/// that has ended.
pub(super) async fn follow_machines(simulation: Arc<Simulation>, region: Region) {
    let (mut registered, mut reported) = (HashSet::new(), HashSet::new());
    let mut revision = 0;
    loop {
        revision = simulation.cloud.machines_changed(revision).await;
        let machines = simulation.cloud.machines();
        for machine in &machines {
            let id = &machine.instance.id;
            if let Some(cause) = machine
                .kubelet
                .as_ref()
                .err()
                .filter(|_| reported.insert(id.clone()))
            {
                tracing::warn!("sandbox: {id} will never join the cluster: {cause}");
            }
        }
        let new = machines
            .iter()
            .filter(|m| m.joined && registered.insert(m.instance.id.clone()));
        join_all(
            new.map(|machine| simulation.register(machine, &region))
                .collect::<Vec<_>>(),
        )
        .await;
        let live: HashSet<_> = machines
            .iter()
            .map(|machine| &machine.instance.id)
            .collect();
        let ended: Vec<_> = registered.extract_if(|id| !live.contains(id)).collect();
        for id in ended {
            for objects in [NODES, CSI_NODES] {
                let path = format!("{objects}/{}", node_name(&id));
                simulation
                    .api
                    .insist(Verb::Delete, &path, &Value::Null)
                    .await;
            }
        }
    }
}

/// Has the simulated CNI follow the environment of an `aws-node` DaemonSet, once there is one.
pub(super) async fn follow_cni_settings(simulation: Arc<Simulation>) {
    let api = &simulation.api;
    let mut changes = api.watch(
        "apps",
        "DaemonSet",
        "metadata.namespace=kube-system,metadata.name=aws-node",
    );
    while let Some(change) = changes.next().await {
        let Change::Seen(daemon_set) = change else {
            continue;
        };
        let containers = items(&daemon_set.data["spec"]["template"]["spec"]["containers"]);
        let own = containers
            .iter()
            .filter(|container| container["name"] == "aws-node");
        let variables = own
            .flat_map(|container| items(&container["env"]))
            .filter_map(|variable| Some((variable["name"].as_str()?, variable["value"].as_str()?)));
        match Cni::from_env(variables) {
            Ok(Cni::Vpc(mut settings)) if settings.custom_networking => {
                let configs = api
                    .get("/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs")
                    .await;
                let subnet_of = |config: &Value| {
                    Some((
                        config["metadata"]["name"].as_str()?.into(),
                        config["spec"]["subnet"].as_str()?.into(),
                    ))
                };
                settings.pod_subnets = items(&configs.unwrap_or_default()["items"])
                    .iter()
                    .filter_map(subnet_of)
                    .collect();
                simulation.cloud.set_cni(Cni::Vpc(settings));
            }
            Ok(cni) => simulation.cloud.set_cni(cni),
            Err(cause) => tracing::warn!("sandbox: DaemonSet aws-node: {cause}"),
        }
    }
}
