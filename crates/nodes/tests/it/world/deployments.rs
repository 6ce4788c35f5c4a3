//! Deployments: ReplicaSets that count only the pods they control, kubelets that report readiness,
//! and a witness of outages.

use std::cmp::Reverse;
use std::time::Duration;

use davit_nodes::cluster::{Key, Kind, Object, Target};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::kubernetes::{Kubernetes, instance_of, nodes, pods};
use super::store::Objects;
use super::{Workload, World, with};

const REVISION: &str = "pod-template-hash";
/// How long a pod runs before it is Ready.
const START: Duration = Duration::from_secs(8);

/// What a workload has for being a Deployment.
#[derive(Clone, Debug)]
pub(crate) struct Deployed {
    spec: Value,
    /// Whether its pods that are not Ready yet stay so.
    is_broken: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Outage {
    pub(crate) at: Timestamp,
    pub(crate) pod: String,
    pub(crate) instance: String,
}

impl Workload {
    /// A Deployment that says nothing about successors.
    pub(crate) fn plain_service(name: &str, replicas: usize, millicores: i64) -> Self {
        let mut workload = Self::new(name, replicas, millicores, 200);
        workload
            .template
            .labels_mut()
            .insert(REVISION.into(), "1".into());
        workload.template.owner_references_mut()[0].name = format!("{name}-1");
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {}});
        workload.deployed = Some(Deployed {
            spec,
            is_broken: false,
        });
        workload
    }

    /// A Deployment whose pods ask for their successors first.
    pub(crate) fn service(name: &str, replicas: usize, millicores: i64) -> Self {
        Self::plain_service(name, replicas, millicores)
            .with("/metadata/annotations", json!({"davit.dev/surge": "true"}))
    }

    /// With one field of its Deployment's spec set.
    pub(crate) fn with_spec(mut self, pointer: &str, value: Value) -> Self {
        let deployed = self.deployed.as_mut().unwrap();
        deployed.spec = with(deployed.spec.take(), pointer, value);
        self
    }

    pub(crate) fn with_min_ready(self, seconds: u32) -> Self {
        self.with_spec("/minReadySeconds", json!(seconds))
    }

    pub(super) fn deployment(&self) -> Option<Value> {
        let spec = with(
            self.deployed.as_ref()?.spec.clone(),
            "/replicas",
            json!(self.replicas),
        );
        Some(
            json!({"kind": "Deployment", "metadata": {"name": self.name(), "namespace": "shop"}, "spec": spec}),
        )
    }
}

/// Whether something other than its ReplicaSet or DaemonSet controls the pod.
pub(super) fn is_detached(pod: &Pod) -> bool {
    (pod.owner_references().first()).is_some_and(|owner| owner.controller == Some(false))
}

fn ready_since(pod: &Pod) -> Option<Timestamp> {
    let ready = pod.status.as_ref()?.conditions.as_ref()?.first()?;
    let since = ready.last_transition_time.as_ref()?.0;
    (ready.type_ == "Ready" && ready.status == "True").then_some(since)
}

/// A pod that is not of a Deployment serves as soon as it has a node.
pub(super) fn is_serving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none()
        && pod.spec.as_ref().unwrap().node_name.is_some()
        && (!pod.labels().contains_key(REVISION) || ready_since(pod).is_some())
}

/// The outage that deleting this pod would be: it serves, and no other of its Deployment does.
pub(super) fn outage(objects: &Objects, pod: &Pod) -> Option<Outage> {
    ready_since(pod)?;
    let mut others = pods(objects)
        .filter(|other| other.labels()["app"] == pod.labels()["app"] && other.uid() != pod.uid());
    let home = &pod.spec.as_ref()?.node_name;
    let node = nodes(objects).find(|node| node.metadata.name == *home)?;
    (!others.any(is_serving)).then(|| Outage {
        at: objects.now(),
        pod: pod.name_any(),
        instance: instance_of(node).to_owned(),
    })
}

impl Kubernetes {
    /// A ReplicaSet keeps the pods that have been Ready for longest.
    pub(super) fn remove_surplus_pods(&self, objects: &mut Objects) {
        for (name, workload) in self
            .workloads
            .iter()
            .filter(|(_, own)| own.deployed.is_some())
        {
            let mut own: Vec<_> = pods(objects)
                .filter(|pod| pod.labels()["app"] == *name && !is_detached(pod))
                .map(|pod| {
                    (
                        ready_since(pod).map(Reverse),
                        Target::of(Kind::Pod, &pod.metadata),
                    )
                })
                .collect();
            own.sort();
            for (_, pod) in own.iter().rev().skip(workload.replicas) {
                objects.delete(pod).unwrap();
            }
        }
    }

    pub(super) fn report_readiness(&mut self, objects: &mut Objects) {
        let now = objects.now();
        let is_starting = |pod: &&Pod| {
            let deployed = &self.workloads[&pod.labels()["app"]].deployed;
            deployed.as_ref().is_some_and(|own| !own.is_broken)
                && self.running.contains_key(&pod.name_any())
                && ready_since(pod).is_none()
        };
        let starting: Vec<_> = pods(objects).filter(is_starting).cloned().collect();
        let due = std::mem::take(&mut self.starting);
        for mut pod in starting {
            let at = due.get(&pod.name_any()).copied().unwrap_or(now + START);
            if now < at {
                self.starting.insert(pod.name_any(), at);
            } else {
                let since = Timestamp::from_second(now.as_second()).unwrap();
                let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
                pod.status = serde_json::from_value(json!({"conditions": [ready]})).unwrap();
                objects.put(Object::Pod(Box::new(pod)));
            }
        }
    }
}

impl World {
    /// Has the pods of a Deployment that are not Ready yet stay so, or no longer.
    pub(crate) fn break_new_pods(&mut self, workload: &str, is_broken: bool) {
        let workload = self.kubernetes.workloads.get_mut(workload).unwrap();
        workload.deployed.as_mut().unwrap().is_broken = is_broken;
        self.at_rest = None;
    }

    fn pod_names(&self, picks: impl Fn(&Pod) -> bool) -> Vec<String> {
        let objects = self.store.lock();
        pods(&objects)
            .filter(|pod| picks(pod))
            .map(ResourceExt::name_any)
            .collect()
    }

    pub(crate) fn detached_pods(&self) -> Vec<String> {
        self.pod_names(is_detached)
    }

    pub(crate) fn pods_of(&self, workload: &str) -> Vec<String> {
        self.pod_names(|pod| pod.labels()["app"] == workload)
    }

    pub(crate) fn serving(&self, workload: &str) -> Vec<String> {
        self.pod_names(|pod| pod.labels()["app"] == workload && is_serving(pod))
    }

    pub(crate) fn pod(&self, name: &str) -> Pod {
        match &self.store.lock().all[&(Kind::Pod, Key::new("shop", name))] {
            Object::Pod(pod) => (**pod).clone(),
            _ => unreachable!("it is stored under its kind"),
        }
    }

    pub(crate) fn outages(&self) -> Vec<Outage> {
        self.store.lock().outages.clone()
    }

    pub(crate) fn cordon(&self, node: &str, is_cordoned: bool) {
        self.edit(Kind::Node, node, |object| {
            if let Object::Node(node) = object {
                node.spec.as_mut().unwrap().unschedulable = Some(is_cordoned);
            }
        });
    }
}
