//! Finds what needs room, or decides whether pods run, and is not counted in a plan.

use std::collections::BTreeSet;

use davit_capacity::{Input, Plan};
use serde_json::Value;

use super::caveats::Caveats;
use super::demand::Demand;
use super::object::SourcedObject;
use super::report::PlannedChange;
use super::store::ObjectStore;
use super::{kinds, template};

/// Fields by which a resource shows, at any depth, that pods are made for it.
const POD_FIELDS: [&str; 12] = [
    "containers",
    "image",
    "imageName",
    "instances",
    "jobTemplate",
    "nodeSets",
    "numberOfInstances",
    "podSpec",
    "podTemplate",
    "replicaCount",
    "replicas",
    "tolerations",
];

/// Groups whose resources describe pods without making any: policies, and what the plan reads itself.
const PODLESS_GROUPS: [&str; 7] = [
    ".k8s.io",
    "gatekeeper.sh",
    "karpenter.k8s.aws",
    "karpenter.sh",
    "kyverno.io",
    "policy",
    "autoscaling",
];

/// Kinds for which pods are made even when they have none of those fields.
const POD_MAKERS: [(&str, &str); 12] = [
    ("agent.k8s.elastic.co", "Agent"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("argoproj.io", "Rollout"),
    ("beat.k8s.elastic.co", "Beat"),
    ("grafana.integreatly.org", "Grafana"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("logstash.k8s.elastic.co", "Logstash"),
    ("monitoring.coreos.com", "PrometheusAgent"),
    ("opentelemetry.io", "OpenTelemetryCollector"),
    ("rabbitmq.com", "RabbitmqCluster"),
];

pub(super) fn find(
    store: &ObjectStore<'_>,
    demand: &Demand<'_, '_>,
    input: &Input,
    plan: &Plan,
    caveats: &mut Caveats,
) {
    // The pods of a resource that does not change are in the cluster, and count as any others do.
    let changes = |object: &&SourcedObject| {
        let live = store.live_version(object);
        store.change_of(object) != PlannedChange::Unchanged
            && live.is_none_or(|live| live.body["spec"] != object.body["spec"])
    };
    let operated = store
        .desired
        .iter()
        .filter(|object| may_make_pods(object))
        .filter(changes);
    caveats.not_counted(
        "The pods that an operator will create or resize, unless --operators describes them",
        operated.map(SourcedObject::id),
    );
    scheduling(demand, caveats);
    let resizes =
        |scaler: &&SourcedObject| scaler.text("/spec/updatePolicy/updateMode") != Some("Off");
    caveats.assume(
        "The requests that a VerticalPodAutoscaler will set",
        store
            .after(kinds::VPA)
            .filter(resizes)
            .map(SourcedObject::id),
    );
    let without_requests = demand
        .workloads
        .iter()
        .filter(|workload| workload.replicas > 0 && workload.pod.requests.is_empty());
    caveats.assume(
        "The CPU and memory of pods that request none",
        without_requests.map(|workload| workload.id.clone()),
    );
    if !plan.new_nodes.is_empty() {
        let known: BTreeSet<_> = input
            .daemon_sets
            .iter()
            .map(|set| set.workload.as_str())
            .collect();
        let unseen = demand
            .running_daemon_sets()
            .filter(|id| !known.contains(id) && !store.deleted.contains(*id));
        caveats.not_counted(
            "The room on new nodes for DaemonSets of which only the pods were seen",
            unseen.map(str::to_owned),
        );
    }
    let has_system_daemons = store.live(kinds::NODE).next().is_some()
        || store.live(kinds::DAEMON_SET).next().is_some()
        || store
            .after(kinds::DAEMON_SET)
            .any(|set| matches!(set.name.as_str(), "aws-node" | "cilium" | "kube-proxy"));
    if !has_system_daemons && !input.pools.is_empty() {
        caveats
            .note("System DaemonSets, such as aws-node and kube-proxy: none was seen".to_owned());
    }
    if input.subnets.is_empty() && !input.pools.is_empty() {
        caveats.note("The subnets' free addresses: pass --subnets, or run davit-controller, which publishes them".to_owned());
    }
    match demand.others_waiting() {
        0 => {}
        count => caveats.note(format!(
            "The room that other waiting pods will take ({count} in the cluster)"
        )),
    }
}

/// Names the pods that kube-scheduler does not place by the rules that the planner knows.
fn scheduling(demand: &Demand<'_, '_>, caveats: &mut Caveats) {
    for workload in demand
        .workloads
        .iter()
        .filter(|workload| demand.adds_pods(workload))
    {
        let object = workload.object;
        let field = |name: &str| object.get(&format!("{}/spec/{name}", template::pointer(object)));
        let id = || [workload.id.clone()];
        if workload.claims_devices {
            caveats.not_counted(
                "Pods with resourceClaims, since dynamic resource allocation is not modelled",
                id(),
            );
        }
        if field("schedulingGates/0").is_some() {
            caveats.not_counted(
                "Whether anything will remove the schedulingGates of pods that were planned",
                id(),
            );
        }
        if let Some(name) = field("schedulerName")
            .and_then(Value::as_str)
            .filter(|name| !matches!(*name, "" | "default-scheduler"))
        {
            let what = format!(
                "Whether the schedulerName {name:?} runs, and places pods as kube-scheduler would"
            );
            caveats.not_counted(&what, id());
        }
    }
}

/// Whether a resource that is no known workload looks as if pods are made for it.
pub(super) fn may_make_pods(object: &SourcedObject) -> bool {
    let is_read = object.makes_pods()
        || object.group.is_empty()
        || [
            kinds::CAPACITY_BUFFER,
            kinds::SCALED_OBJECT,
            kinds::MACHINE_POOL,
            kinds::MACHINE_POOL_INFRASTRUCTURE,
        ]
        .iter()
        .any(|&kind| object.is(kind));
    !is_read
        && !PODLESS_GROUPS
            .iter()
            .any(|group| object.group.ends_with(group))
        && (POD_MAKERS.iter().any(|&kind| object.is(kind)) || describes_pods(&object.body["spec"]))
}

fn describes_pods(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(describes_pods),
        Value::Object(fields) => fields.iter().any(|(key, field)| {
            // In policies `resources` lists kinds, and in a claim it states storage.
            let amounts = ["requests", "limits"]
                .into_iter()
                .filter_map(|key| field[key].as_object());
            let sizes_pods = key.to_ascii_lowercase().ends_with("resources")
                && (amounts.flatten().any(|(name, _)| name != "storage")
                    || !field["cpu"].is_null()
                    || !field["memory"].is_null());
            (POD_FIELDS.contains(&key.as_str()) && !field.is_null())
                || sizes_pods
                || describes_pods(field)
        }),
        _ => false,
    }
}
