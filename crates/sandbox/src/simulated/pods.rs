//! The kubelet of every node: takes each bound pod through its life, and finishes its deletion.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::sim::NoAddress;
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::pod_status::{Facts, Stage, back_off_seconds};
use super::script::{Outcome, Script};
use super::{Host, Simulation};
use crate::api::{Change, Verb, items, now, path_of};

const WHILE_GROWING: Duration = Duration::from_millis(100);
const WHILE_STUCK: Duration = Duration::from_secs(1);

/// A pod on a node. Dropping it stops it and frees its address.
struct BoundPod {
    pod: Arc<Pod>,
    task: AbortHandle,
    leaving: bool,
}

struct Pod {
    simulation: Arc<Simulation>,
    uid: String,
    namespace: String,
    name: String,
    path: String,
    host: Host,
}

impl Drop for BoundPod {
    fn drop(&mut self) {
        self.task.abort();
        self.pod.release_address();
        self.pod.simulation.logs.lock().remove(&self.pod.log_key());
    }
}

pub(super) async fn run(simulation: Arc<Simulation>) {
    let mut bound_pods: HashMap<String, BoundPod> = HashMap::new();
    let mut unseen = HashSet::new();
    let mut changes = simulation.api.watch("", "Pod", "spec.nodeName!=");
    while let Some(change) = changes.next().await {
        match change {
            Change::Relisting => unseen = bound_pods.keys().cloned().collect(),
            Change::Relisted => bound_pods.retain(|uid, _| !unseen.contains(uid)),
            Change::Deleted(object) => drop(bound_pods.remove(&object.uid().unwrap_or_default())),
            Change::Seen(object) => {
                let uid = object.uid().unwrap_or_default();
                unseen.remove(&uid);
                let leaving = object.metadata.deletion_timestamp.is_some();
                if bound_pods
                    .get(&uid)
                    .is_some_and(|bound| bound.leaving == leaving)
                {
                    continue;
                }
                bound_pods.remove(&uid);
                let pod = Arc::new(Pod::new(&simulation, &object));
                let task = tokio::spawn(Arc::clone(&pod).follow(object)).abort_handle();
                bound_pods.insert(uid, BoundPod { pod, task, leaving });
            }
        }
    }
}

impl Pod {
    fn new(simulation: &Arc<Simulation>, object: &DynamicObject) -> Self {
        let node = object.data["spec"]["nodeName"].as_str().unwrap_or_default();
        let known = simulation.hosts.lock().get(node).cloned();
        Self {
            simulation: Arc::clone(simulation),
            uid: object.uid().unwrap_or_default(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            path: path_of("pods", object),
            host: known.unwrap_or_else(|| Host {
                instance_id: None,
                address: simulation.spare_address(),
            }),
        }
    }

    async fn follow(self: Arc<Self>, mut object: DynamicObject) {
        let status = &object.data["status"];
        let ended = matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"));
        let facts = Facts {
            started: status["startTime"].as_str().map_or_else(now, Into::into),
            address: status["podIP"].as_str().and_then(|text| text.parse().ok()),
            host_address: self.host.address,
            spec: object.data["spec"].take(),
        };
        let script = Script::of(object.annotations());
        let (leaving, held) = (
            object.metadata.deletion_timestamp.is_some(),
            !object.finalizers().is_empty(),
        );
        drop(object);
        if leaving {
            // Whoever holds the pod by a finalizer, as a Job does, waits for its last phase.
            if held && !ended {
                self.report(&facts, Stage::Exited { code: 143 }).await;
            }
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}});
            self.simulation
                .api
                .insist(Verb::Delete, &self.path, &options)
                .await;
        } else if !ended {
            match script {
                Ok(script) => self.live(facts, &script).await,
                Err(message) => {
                    self.hold(&facts, "CreateContainerConfigError", "Failed", &message)
                        .await
                }
            }
        }
    }

    async fn live(&self, mut facts: Facts, script: &Script) {
        facts.address = Some(self.await_address(&facts).await);
        if script.outcome == Outcome::ImagePullError {
            let first = items(&facts.spec["initContainers"])
                .first()
                .unwrap_or(&facts.spec["containers"][0]);
            let message = format!(
                "Failed to pull image {}: not found (simulated)",
                first["image"]
            );
            return self
                .hold(&facts, "ImagePullBackOff", "Failed", &message)
                .await;
        }
        self.simulation
            .logs
            .lock()
            .insert(self.log_key(), script.log().into());
        if !script.delay.is_zero() {
            tokio::join!(
                self.report(&facts, Stage::Running { ready: false }),
                sleep(script.delay)
            );
        }
        let fails = script.outcome == Outcome::Fail;
        match (facts.spec["restartPolicy"].as_str(), fails) {
            (Some("Never"), _) | (Some("OnFailure"), false) => {
                self.release_address();
                self.report(&facts, Stage::Exited { code: fails.into() })
                    .await;
            }
            (_, false) => self.report(&facts, Stage::Running { ready: true }).await,
            (_, true) => {
                let container = facts.spec["containers"][0]["name"]
                    .as_str()
                    .unwrap_or_default();
                let message = format!(
                    "Back-off restarting failed container {container} in pod {}",
                    self.name
                );
                self.warn("BackOff", &message).await;
                for restarts in 1.. {
                    self.report(&facts, Stage::CrashLoop { restarts }).await;
                    sleep(Duration::from_secs(back_off_seconds(restarts))).await;
                }
            }
        }
    }

    /// As on AWS, a pod that gets no address stays on its node, and the kubelet keeps asking.
    async fn await_address(&self, facts: &Facts) -> Ipv4Addr {
        if facts.spec["hostNetwork"] == true {
            return self.host.address;
        }
        let Some(instance) = &self.host.instance_id else {
            return self.simulation.spare_address();
        };
        let mut told = None;
        loop {
            match self.simulation.cloud.assign_address(instance, &self.uid) {
                Ok(address) => return address,
                Err(NoAddress::Growing) => sleep(WHILE_GROWING).await,
                Err(cause) if cause == NoAddress::NotRunning || told.as_ref() == Some(&cause) => {
                    sleep(WHILE_STUCK).await
                }
                Err(cause) => {
                    let message = format!(
                        "Failed to create pod sandbox: plugin type=\"aws-cni\" name=\"aws-cni\" failed (add): \
                         add cmd: failed to assign an IP address to container (simulated: {cause})"
                    );
                    self.warn("FailedCreatePodSandBox", &message).await;
                    self.report(
                        facts,
                        Stage::Waiting {
                            reason: "ContainerCreating",
                            message: "",
                        },
                    )
                    .await;
                    told = Some(cause);
                }
            }
        }
    }

    fn release_address(&self) {
        if let Some(instance) = &self.host.instance_id {
            self.simulation.cloud.release_address(instance, &self.uid);
        }
    }

    fn log_key(&self) -> (String, String) {
        (self.namespace.clone(), self.name.clone())
    }

    /// Leaves the pod waiting for good.
    async fn hold(&self, facts: &Facts, reason: &str, event: &str, message: &str) {
        self.warn(event, message).await;
        self.report(facts, Stage::Waiting { reason, message }).await;
    }

    async fn report(&self, facts: &Facts, stage: Stage<'_>) {
        let patch = json!({"metadata": {"uid": self.uid}, "status": facts.status(stage)});
        let path = format!("{}/status", self.path);
        self.simulation.api.insist(Verb::Patch, &path, &patch).await;
    }

    async fn warn(&self, reason: &str, message: &str) {
        let event: Value = json!({
            "metadata": {"generateName": format!("{}-", self.name)},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet"},
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        });
        let path = format!("/api/v1/namespaces/{}/events", self.namespace);
        self.simulation
            .api
            .insist(Verb::Create, &path, &event)
            .await;
    }
}
