//! Names what needs room, or may, and is not counted in a plan.

use serde_json::Value;

use super::demand::Demand;
use super::kinds;
use super::object::SourcedObject;
use super::store::ObjectStore;
use crate::words::some_of;

/// Fields by which a custom resource shows that its operator makes pods.
const POD_FIELDS: [&str; 10] = [
    "containers",
    "image",
    "imageName",
    "instances",
    "nodeSets",
    "podTemplate",
    "replicaCount",
    "replicas",
    "resources",
    "tolerations",
];

/// Kinds whose operator makes pods even when they have none of those fields.
const POD_MAKERS: [&str; 6] = [
    "Alertmanager",
    "Prometheus",
    "PrometheusAgent",
    "Rollout",
    "ScaledJob",
    "ThanosRuler",
];

pub(super) fn of(
    store: &ObjectStore<'_>,
    demand: &Demand<'_, '_>,
    input: &davit_capacity::Input,
) -> Vec<String> {
    let mut unknown = Vec::new();
    let operated: Vec<_> = store
        .desired
        .iter()
        .filter(|object| is_operated(object) && store.live_version(object).is_none())
        .map(SourcedObject::id)
        .collect();
    if !operated.is_empty() {
        unknown.push(format!(
            "The pods that an operator will create or resize for {}",
            some_of(&operated)
        ));
    }
    let unbounded = demand
        .workloads
        .iter()
        .filter(|workload| workload.replicas > 0 && workload.pod.requests.is_empty());
    let unbounded: Vec<_> = unbounded.map(|workload| workload.id.clone()).collect();
    if !unbounded.is_empty() {
        unknown.push(format!(
            "The CPU and memory of pods that request none: {}",
            some_of(&unbounded)
        ));
    }
    if store.live(kinds::NODE).next().is_none()
        && store.live(kinds::DAEMON_SET).next().is_none()
        && !input.pools.is_empty()
    {
        unknown
            .push("System DaemonSets, such as aws-node and kube-proxy: none was seen".to_owned());
    }
    if input.subnets.is_empty() && !input.pools.is_empty() {
        unknown.push("The subnets' free addresses: pass --subnets, or run davit-controller, which publishes them".to_owned());
    }
    match demand.others_waiting() {
        0 => {}
        count => unknown.push(format!(
            "The room that other waiting pods will take ({count} in the cluster)"
        )),
    }
    unknown
}

fn is_operated(object: &SourcedObject) -> bool {
    let is_custom = object.group.contains('.')
        && !object.group.ends_with(".k8s.io")
        && !object.group.contains("karpenter");
    is_custom
        && (POD_MAKERS.contains(&object.kind.as_str()) || describes_pods(&object.body["spec"], 2))
}

fn describes_pods(spec: &Value, depth: u8) -> bool {
    let mut fields = spec.as_object().into_iter().flatten();
    fields.any(|(key, field)| {
        // In policies, `resources` lists kinds.
        let names_pods =
            POD_FIELDS.contains(&key.as_str()) && (key != "resources" || field.is_object());
        names_pods || (depth > 0 && describes_pods(field, depth - 1))
    })
}
