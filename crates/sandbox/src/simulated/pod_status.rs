//! A pod's status at each stage of its life, as a kubelet reports it.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::api::{items, now};

#[derive(Clone, Copy)]
pub(super) enum Stage<'a> {
    /// No container has started. Init containers are the first to be held up.
    Waiting {
        reason: &'a str,
        message: &'a str,
    },
    Running {
        ready: bool,
    },
    CrashLoop {
        restarts: u32,
    },
    Exited {
        code: i32,
    },
}

/// What stays the same through all stages.
pub(super) struct Facts {
    pub(super) spec: Value,
    pub(super) started: String,
    pub(super) host_address: Ipv4Addr,
    pub(super) address: Option<Ipv4Addr>,
}

impl Facts {
    pub(super) fn status(&self, stage: Stage<'_>) -> Value {
        let (inits, containers) = (
            items(&self.spec["initContainers"]),
            items(&self.spec["containers"]),
        );
        let waiting = matches!(stage, Stage::Waiting { .. });
        let initializing = waiting && !inits.is_empty();
        let queued = Stage::Waiting {
            reason: "PodInitializing",
            message: "",
        };
        let init_stage = |index: usize, container: &Value| match stage {
            Stage::Waiting { reason, .. } if index == 0 && reason != "ContainerCreating" => stage,
            Stage::Waiting { .. } => queued,
            Stage::Running { .. } | Stage::CrashLoop { .. }
                if container["restartPolicy"] == "Always" =>
            {
                Stage::Running { ready: true }
            }
            _ => Stage::Exited { code: 0 },
        };
        let init_statuses = inits.iter().enumerate().map(|(index, container)| {
            let mut status = self.container(container, init_stage(index, container));
            status["ready"] = (!waiting).into();
            status
        });
        let statuses = containers
            .iter()
            .map(|container| self.container(container, if initializing { queued } else { stage }));
        json!({
            "phase": match stage {
                Stage::Waiting { .. } => "Pending",
                Stage::Running { .. } | Stage::CrashLoop { .. } => "Running",
                Stage::Exited { code: 0 } => "Succeeded",
                Stage::Exited { .. } => "Failed",
            },
            "startTime": self.started,
            "hostIP": self.host_address,
            "hostIPs": [{"ip": self.host_address}],
            "podIP": self.address,
            "podIPs": self.address.map(|address| json!([{"ip": address}])),
            "conditions": self.conditions(stage, initializing),
            "initContainerStatuses": init_statuses.collect::<Vec<_>>(),
            "containerStatuses": statuses.collect::<Vec<_>>(),
        })
    }

    fn conditions(&self, stage: Stage<'_>, initializing: bool) -> Vec<Value> {
        let ready = matches!(stage, Stage::Running { ready: true });
        let why_not_ready = match stage {
            Stage::Exited { code: 0 } => "PodCompleted",
            Stage::Exited { .. } => "PodFailed",
            _ => "ContainersNotReady",
        };
        // The controllers that open readiness gates do not run here.
        let gates = items(&self.spec["readinessGates"])
            .iter()
            .filter_map(|gate| gate["conditionType"].as_str());
        let own = [
            ("PodReadyToStartContainers", self.address.is_some(), None),
            (
                "Initialized",
                !initializing,
                Some("ContainersNotInitialized"),
            ),
            ("ContainersReady", ready, Some(why_not_ready)),
            ("Ready", ready, Some(why_not_ready)),
        ];
        let condition = |(kind, holds, why_not): (&str, bool, Option<&str>)| {
            json!({
                "type": kind,
                "status": if holds { "True" } else { "False" },
                "reason": why_not.filter(|_| !holds),
                "lastTransitionTime": now(),
            })
        };
        own.into_iter()
            .chain(gates.map(|gate| (gate, ready, None)))
            .map(condition)
            .collect()
    }

    fn container(&self, container: &Value, stage: Stage<'_>) -> Value {
        let exited = |code: i32| {
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": self.started, "finishedAt": now()}})
        };
        let mut status = json!({
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": matches!(stage, Stage::Running { ready: true }),
            "started": matches!(stage, Stage::Running { .. }),
            "restartCount": 0,
        });
        let text = |field: &str| container[field].as_str().unwrap_or_default();
        status["state"] = match stage {
            Stage::Waiting {
                reason: reason @ "ImagePullBackOff",
                ..
            } => {
                json!({"waiting": {"reason": reason, "message": format!("Back-off pulling image {:?}", text("image"))}})
            }
            Stage::Waiting { reason, message } => {
                json!({"waiting": {"reason": reason, "message": message}})
            }
            Stage::Running { .. } => json!({"running": {"startedAt": self.started}}),
            Stage::Exited { code } => exited(code),
            Stage::CrashLoop { restarts } => {
                status["restartCount"] = restarts.into();
                status["lastState"] = exited(1);
                let message = format!(
                    "back-off {}s restarting failed container={}",
                    back_off_seconds(restarts),
                    text("name")
                );
                json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
            }
        };
        status
    }
}

/// The kubelet restarts a container at once, and after that waits longer each time.
pub(super) fn back_off_seconds(restarts: u32) -> u64 {
    (5_u64 << restarts.min(6)).min(300)
}
