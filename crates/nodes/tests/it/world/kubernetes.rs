//! The rest of Kubernetes: kubelets, the cloud controller, workload controllers and a scheduler
//! that knows nothing of addresses.

use std::collections::{BTreeMap, BTreeSet};

use davit_capacity::{CPU, MEMORY, PODS, Resources, format_quantity};
use davit_cloud::sim::{Machine, Simulator};
use davit_nodes::cluster::{Key, Kind, Object, Target};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Node, NodeCondition, NodeSpec, NodeStatus, Pod, PodCondition, PodStatus, Taint,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::deployments::{Deployed, is_detached};
use super::store::Objects;

const MIB: i64 = 1 << 20;

/// Equal pods, which are made again when they go.
#[derive(Clone, Debug)]
pub(crate) struct Workload {
    pub(crate) replicas: usize,
    pub(crate) template: Pod,
    pub(crate) requests: Resources,
    /// Set for the pods of a Deployment, which alone report whether they are Ready.
    pub(crate) deployed: Option<Deployed>,
    is_daemon: bool,
}

impl Workload {
    pub(crate) fn new(name: &str, replicas: usize, millicores: i64, mib: i64) -> Self {
        let template = json!({
            "metadata": {
                "namespace": "shop",
                "labels": {"app": name},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true}],
            },
            "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": format!("{millicores}m"), "memory": format!("{mib}Mi")}}}]},
        });
        let requests = Resources::default()
            .with(CPU, millicores)
            .with(MEMORY, mib * MIB)
            .with(PODS, 1);
        Self {
            replicas,
            template: serde_json::from_value(template).unwrap(),
            requests,
            deployed: None,
            is_daemon: false,
        }
    }

    /// One pod on every node.
    pub(crate) fn daemon(name: &str, host_network: bool) -> Self {
        let mut daemon = Self::new(name, 0, 10, 10).with("/spec/hostNetwork", json!(host_network));
        daemon.template.owner_references_mut()[0].kind = "DaemonSet".into();
        Self {
            is_daemon: true,
            ..daemon
        }
    }

    pub(crate) fn in_zone(self, zone: &str) -> Self {
        self.with(
            "/spec/nodeSelector",
            json!({"topology.kubernetes.io/zone": format!("us-east-1{zone}")}),
        )
    }

    /// With one field of its pods set.
    pub(crate) fn with(self, pointer: &str, value: Value) -> Self {
        let template = super::with(serde_json::to_value(self.template).unwrap(), pointer, value);
        Self {
            template: serde_json::from_value(template).unwrap(),
            ..self
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.template.labels()["app"]
    }

    pub(super) fn daemon_set(&self) -> Option<Value> {
        self.is_daemon.then(|| {
            json!({
                "kind": "DaemonSet",
                "metadata": {"name": self.name(), "namespace": "shop"},
                "spec": {"selector": {}, "template": {"spec": self.template.spec}},
            })
        })
    }
}

#[derive(Default)]
pub(crate) struct Kubernetes {
    pub(crate) workloads: BTreeMap<String, Workload>,
    /// By instance type, MiB that real nodes have less than is predicted.
    pub(crate) missing_memory: BTreeMap<String, i64>,
    /// Keeps the Nodes of ended machines, as a cloud controller that is slow does.
    pub(crate) keeps_dead_nodes: bool,
    /// Has the scheduler prefer the emptiest node, as the real one does.
    pub(crate) spreads: bool,
    /// The instances that ended under a pod that nobody had deleted.
    pub(crate) fatal: BTreeSet<String>,
    /// The pods that have an address or need none, each with its instance.
    pub(crate) running: BTreeMap<String, String>,
    /// The pods of Deployments that run, each with when it will be Ready.
    pub(super) starting: BTreeMap<String, Timestamp>,
    /// What is allocatable on each instance that has registered.
    registered: BTreeMap<String, Resources>,
    pods_made: usize,
}

pub(crate) fn nodes(objects: &Objects) -> impl Iterator<Item = &Node> {
    objects.of(Kind::Node).filter_map(|object| {
        if let Object::Node(node) = object {
            Some(&**node)
        } else {
            None
        }
    })
}

pub(crate) fn pods(objects: &Objects) -> impl Iterator<Item = &Pod> {
    objects.of(Kind::Pod).filter_map(|object| {
        if let Object::Pod(pod) = object {
            Some(&**pod)
        } else {
            None
        }
    })
}

pub(crate) fn instance_of(node: &Node) -> &str {
    node.spec
        .as_ref()
        .and_then(|spec| spec.provider_id.as_deref()?.rsplit('/').next())
        .unwrap_or_default()
}

fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn is_ready(node: &Node) -> bool {
    node.status
        .as_ref()
        .and_then(|status| status.conditions.as_ref())
        .is_some_and(|conditions| conditions[0].status == "True")
}

fn is_avoided(node: &Node) -> bool {
    let mut taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    taints.any(|taint| taint.effect == "PreferNoSchedule")
}

fn admits(node: &Node, pod: &Pod) -> bool {
    let spec = pod.spec.as_ref().unwrap();
    let is_tolerated = |taint: &Taint| {
        taint.effect == "PreferNoSchedule"
            || spec
                .tolerations
                .iter()
                .flatten()
                .any(|own| own.key.as_ref().is_none_or(|key| *key == taint.key))
    };
    is_ready(node)
        && node
            .spec
            .as_ref()
            .is_none_or(|spec| spec.unschedulable != Some(true))
        && node
            .spec
            .iter()
            .flat_map(|spec| spec.taints.iter().flatten())
            .all(is_tolerated)
        && spec
            .node_selector
            .iter()
            .flatten()
            .all(|(key, value)| node.labels().get(key) == Some(value))
}

impl Kubernetes {
    pub(super) fn play(&mut self, objects: &mut Objects, cloud: &Simulator, machines: &[Machine]) {
        self.follow_machines(objects, machines);
        self.end_pods(objects, cloud);
        self.remove_surplus_pods(objects);
        self.make_pods(objects);
        self.schedule(objects);
        self.start_pods(objects, cloud);
        self.report_readiness(objects);
        objects.update_pod_budgets();
    }

    fn follow_machines(&mut self, objects: &mut Objects, machines: &[Machine]) {
        let is_up = |id: &str| {
            machines
                .iter()
                .any(|machine| machine.instance.id == id && machine.joined)
        };
        let is_dead = |node: &&Node| {
            self.registered.contains_key(instance_of(node)) && !is_up(instance_of(node))
        };
        for mut node in nodes(objects).filter(is_dead).cloned().collect::<Vec<_>>() {
            if is_ready(&node) {
                node.status.as_mut().unwrap().conditions.as_mut().unwrap()[0].status =
                    "Unknown".into();
                objects.put(Object::Node(Box::new(node)));
            } else if !self.keeps_dead_nodes {
                objects
                    .delete(&Target::of(Kind::Node, &node.metadata))
                    .unwrap();
            }
        }
        for machine in machines.iter().filter(|machine| machine.joined) {
            // As on EC2, the name follows from the address, and so is used again.
            let name = format!("ip-{}", machine.address).replace('.', "-");
            let key = (
                Kind::Node,
                Key {
                    namespace: String::new(),
                    name: name.clone(),
                },
            );
            if !self.registered.contains_key(&machine.instance.id)
                && !objects.all.contains_key(&key)
            {
                objects.put(Object::Node(Box::new(self.register(name, machine))));
            }
        }
    }

    fn register(&mut self, name: String, machine: &Machine) -> Node {
        let kubelet = machine.kubelet.as_ref().unwrap();
        let mut allocatable = kubelet.allocatable.clone();
        let missing = self
            .missing_memory
            .get(&machine.instance.instance_type)
            .unwrap_or(&0);
        allocatable.set(MEMORY, allocatable.get(MEMORY) - missing * MIB);
        let quantities = allocatable
            .iter()
            .map(|(name, amount)| (name.to_owned(), Quantity(format_quantity(name, amount))))
            .collect();
        self.registered
            .insert(machine.instance.id.clone(), allocatable);
        let taints = kubelet.taints.iter().map(|taint| Taint {
            key: taint.key.clone(),
            value: Some(taint.value.clone()),
            effect: format!("{:?}", taint.effect),
            time_added: None,
        });
        let ready = NodeCondition {
            type_: "Ready".into(),
            status: "True".into(),
            ..NodeCondition::default()
        };
        Node {
            metadata: ObjectMeta {
                name: Some(name),
                labels: Some(kubelet.labels.clone()),
                ..ObjectMeta::default()
            },
            spec: Some(NodeSpec {
                provider_id: Some(machine.instance.provider_id()),
                taints: Some(taints.collect()),
                ..NodeSpec::default()
            }),
            status: Some(NodeStatus {
                allocatable: Some(quantities),
                conditions: Some(vec![ready]),
                ..NodeStatus::default()
            }),
        }
    }

    fn end_pods(&mut self, objects: &mut Objects, cloud: &Simulator) {
        let instances: BTreeMap<_, _> = nodes(objects)
            .map(|node| (node.metadata.name.as_deref(), instance_of(node)))
            .collect();
        let is_over = |pod: &&Pod| {
            let (here, started_on) = (
                instances.get(&node_of(pod)),
                self.running.get(pod.metadata.name.as_ref().unwrap()),
            );
            pod.metadata.deletion_timestamp.is_some()
                || (node_of(pod).is_some()
                    && here
                        .is_none_or(|here| started_on.is_some_and(|started_on| started_on != here)))
        };
        let over: Vec<_> = pods(objects)
            .filter(is_over)
            .map(|pod| {
                (
                    Target::of(Kind::Pod, &pod.metadata),
                    pod.metadata.deletion_timestamp.is_none()
                        && !self.workloads[&pod.labels()["app"]].is_daemon,
                )
            })
            .collect();
        for (pod, is_killed) in over {
            if let Some(instance) = self.running.remove(&pod.key.name) {
                cloud.release_address(&instance, &pod.key.name);
                self.fatal.extend(is_killed.then_some(instance));
            }
            objects.remove(&pod);
        }
    }

    /// Deletes pods of a workload, here and there, until it has so many.
    pub(super) fn scale(&mut self, objects: &mut Objects, name: &str, replicas: usize) {
        self.workloads.get_mut(name).unwrap().replicas = replicas;
        if self.workloads[name].deployed.is_some() {
            return;
        }
        let own = pods(objects)
            .filter(|pod| pod.labels()["app"] == name && pod.metadata.deletion_timestamp.is_none());
        let mut own: Vec<_> = own
            .map(|pod| Target::of(Kind::Pod, &pod.metadata))
            .collect();
        own.sort_by_cached_key(|pod| davit_api::digest(&pod.uid));
        own.iter()
            .skip(replicas)
            .for_each(|pod| objects.delete(pod).unwrap());
    }

    fn make_pods(&mut self, objects: &mut Objects) {
        for (name, workload) in &self.workloads {
            let own: Vec<_> = pods(objects)
                .filter(|pod| pod.labels()["app"] == *name && !is_detached(pod))
                .collect();
            let wanted: Vec<_> = if workload.is_daemon {
                let served: BTreeSet<_> = own.iter().map(|pod| node_of(pod)).collect();
                let lacking = nodes(objects).filter(|node| {
                    admits(node, &workload.template)
                        && !served.contains(&node.metadata.name.as_deref())
                });
                lacking.map(|node| node.metadata.name.clone()).collect()
            } else {
                vec![None; workload.replicas.saturating_sub(own.len())]
            };
            for node in wanted {
                self.pods_made += 1;
                let mut pod = workload.template.clone();
                pod.metadata.name = Some(format!("{name}-{}", self.pods_made));
                pod.spec.as_mut().unwrap().node_name = node;
                objects.put(Object::Pod(Box::new(pod)));
            }
        }
    }

    /// First fit, which fills a node to its `maxPods`, unless it `spreads`.
    fn schedule(&self, objects: &mut Objects) {
        let requests = |pod: &Pod| &self.workloads[&pod.labels()["app"]].requests;
        if pods(objects).all(|pod| node_of(pod).is_some()) {
            return;
        }
        let room_of = |node: &'_ Node| {
            let mut room = self.registered.get(instance_of(node))?.clone();
            pods(objects)
                .filter(|pod| node_of(pod) == node.metadata.name.as_deref())
                .for_each(|pod| room.add(requests(pod), -1));
            Some(room)
        };
        let mut rooms: Vec<_> = nodes(objects)
            .filter_map(|node| Some((node, room_of(node)?)))
            .collect();
        let mut changed = Vec::new();
        for pod in pods(objects).filter(|pod| node_of(pod).is_none()) {
            let fits = |room: &Resources| {
                requests(pod)
                    .iter()
                    .all(|(name, amount)| amount <= room.get(name))
            };
            let emptiness = |node: &Node, room: &Resources| {
                let all = &self.registered[instance_of(node)];
                [CPU, MEMORY]
                    .map(|name| room.get(name) * 100 / all.get(name))
                    .iter()
                    .sum::<i64>()
            };
            if let Some((node, room)) = rooms
                .iter_mut()
                .filter(|(node, room)| fits(room) && admits(node, pod))
                .min_by_key(|(node, room)| {
                    (
                        is_avoided(node),
                        self.spreads.then(|| -emptiness(node, room)),
                    )
                })
            {
                room.add(requests(pod), -1);
                let mut pod = Pod {
                    status: None,
                    ..pod.clone()
                };
                pod.spec
                    .as_mut()
                    .unwrap()
                    .node_name
                    .clone_from(&node.metadata.name);
                changed.push(pod);
            } else if pod.status.is_none() {
                let refused = PodCondition {
                    type_: "PodScheduled".into(),
                    status: "False".into(),
                    reason: Some("Unschedulable".into()),
                    ..PodCondition::default()
                };
                changed.push(Pod {
                    status: Some(PodStatus {
                        conditions: Some(vec![refused]),
                        ..PodStatus::default()
                    }),
                    ..pod.clone()
                });
            }
        }
        for pod in changed {
            objects.put(Object::Pod(Box::new(pod)));
        }
    }

    fn start_pods(&mut self, objects: &Objects, cloud: &Simulator) {
        for pod in pods(objects).filter(|pod| node_of(pod).is_some()) {
            let name = pod.metadata.name.as_ref().unwrap();
            if self.running.contains_key(name) {
                continue;
            }
            let instance = nodes(objects)
                .find(|node| node.metadata.name.as_deref() == node_of(pod))
                .map(instance_of)
                .unwrap();
            if pod.spec.as_ref().unwrap().host_network == Some(true)
                || cloud.assign_address(instance, name).is_ok()
            {
                self.running.insert(name.clone(), instance.to_owned());
            }
        }
    }
}
