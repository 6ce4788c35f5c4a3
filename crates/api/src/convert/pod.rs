use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;

use davit_capacity::{
    DaemonSet, Effect, HostPort, Labels, Operator, Pod, PodGroup, PodTerm, Requirement, Selector,
    Spread, Toleration, Weighted, keys,
};
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::requests::{is_sidecar, pod_requests};
use super::selector::{add_label_keys, label_selector, node_term, node_terms};
use super::{Storage, VolumeSource};
use crate::Error;
use crate::error::{FieldError, each};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// What the pods of a template ask of a node.
///
/// `object` and `path` (such as `Deployment shop/web` and `spec.template.spec`) go into errors.
/// Admission is not applied here: set the priority, the overhead and LimitRange defaults in `spec` first.
pub fn pod_shape(
    object: &str,
    path: &str,
    namespace: &str,
    labels: &Labels,
    spec: &core::PodSpec,
    storage: &Storage,
) -> Result<Pod, Error> {
    let mut pod = shape(namespace, labels, spec).map_err(|error| error.under(path).of(object))?;
    let volumes = VolumeSource::of(spec);
    pod.volume_affinity = storage.affinity(namespace, &volumes);
    pod.volumes = storage.attachments(namespace, &volumes);
    if let Some(node) = spec.node_name.as_deref().filter(|name| !name.is_empty()) {
        if pod.node_affinity.is_empty() {
            pod.node_affinity.push(Selector::default());
        }
        for term in &mut pod.node_affinity {
            term.0.push(Requirement::one_of(keys::NODE_NAME, [node]));
        }
        // Such a pod bypasses kube-scheduler. The kubelet minds only `NoExecute` taints, and no
        // other pod's place.
        let ignored = [Effect::NoSchedule, Effect::PreferNoSchedule];
        pod.tolerations.extend(ignored.map(|effect| Toleration {
            effect: Some(effect),
            ..Toleration::default()
        }));
        pod.spread.clear();
        pod.affinity.clear();
        pod.anti_affinity.clear();
    }
    Ok(pod)
}

/// A pod of a cluster, as a group of one. The node that it is bound to is no constraint, so that
/// equal replicas compare equal and can be planned elsewhere.
pub fn live_pod(pod: &core::Pod, storage: &Storage) -> Result<PodGroup, Error> {
    let namespace = pod.metadata.namespace.as_deref().unwrap_or("default");
    let spec = pod
        .spec
        .as_ref()
        .ok_or_else(|| FieldError::new("spec", "is missing").of_resource(pod))?;
    let mut shape = shape(namespace, pod.labels(), spec)
        .map_err(|error| error.under("spec").of_resource(pod))?;
    let volumes = VolumeSource::of(spec);
    shape.volume_affinity = storage.affinity(namespace, &volumes);
    shape.volumes = storage.attachments(namespace, &volumes);
    let owner = controller(&pod.metadata).map(|(kind, _)| kind);
    shape.spread_by_default = matches!(
        owner,
        Some("ReplicaSet" | "StatefulSet" | "ReplicationController")
    );
    if owner == Some("DaemonSet") && spec.node_name.is_some() {
        // Its affinity only names its node.
        shape.node_affinity.clear();
    }
    Ok(PodGroup::new(workload(&pod.metadata), 1, shape))
}

/// Whether the pod has ended, and so takes no room.
pub fn is_finished(pod: &core::Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn controller(metadata: &ObjectMeta) -> Option<(&str, &str)> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    Some((&owner.kind, &owner.name))
}

/// What a pod belongs to, as `namespace/Kind/name`. A Deployment stands for its ReplicaSets.
pub fn workload(pod: &ObjectMeta) -> String {
    let namespace = pod.namespace.as_deref().unwrap_or("default");
    let (kind, name) = controller(pod).unwrap_or(("Pod", pod.name.as_deref().unwrap_or_default()));
    let hash = pod
        .labels
        .as_ref()
        .and_then(|labels| labels.get("pod-template-hash"));
    match hash.and_then(|hash| name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
        Some(deployment) if kind == "ReplicaSet" => format!("{namespace}/Deployment/{deployment}"),
        _ => format!("{namespace}/{kind}/{name}"),
    }
}

/// Merges groups of the same workload and shape, keeping the order in which they first came.
pub fn group(pods: impl IntoIterator<Item = PodGroup>) -> Vec<PodGroup> {
    let mut groups: Vec<PodGroup> = Vec::new();
    let mut positions: HashMap<(String, Arc<Pod>), usize> = HashMap::new();
    for pods in pods {
        match positions.entry((pods.workload.clone(), Arc::clone(&pods.pod))) {
            Entry::Occupied(at) => {
                let count = &mut groups[*at.get()].count;
                *count = count.saturating_add(pods.count);
            }
            Entry::Vacant(at) => {
                at.insert(groups.len());
                groups.push(pods);
            }
        }
    }
    groups
}

/// A DaemonSet in `namespace`, with the tolerations that its controller gives every pod.
pub fn daemon_set(
    namespace: &str,
    name: &str,
    template: &core::PodTemplateSpec,
) -> Result<DaemonSet, Error> {
    let object = format!("DaemonSet {namespace}/{name}");
    let path = "spec.template.spec";
    let spec = template
        .spec
        .as_ref()
        .ok_or_else(|| FieldError::new(path, "is missing").of(&object))?;
    let labels = template
        .metadata
        .as_ref()
        .and_then(|metadata| metadata.labels.clone());
    let mut pod = pod_shape(
        &object,
        path,
        namespace,
        &labels.unwrap_or_default(),
        spec,
        &Storage::default(),
    )?;
    let host_only = pod
        .host_network
        .then_some(("network-unavailable", Effect::NoSchedule));
    let tolerated = [
        ("not-ready", Effect::NoExecute),
        ("unreachable", Effect::NoExecute),
        ("disk-pressure", Effect::NoSchedule),
        ("memory-pressure", Effect::NoSchedule),
        ("pid-pressure", Effect::NoSchedule),
        ("unschedulable", Effect::NoSchedule),
    ];
    pod.tolerations
        .extend(
            tolerated
                .into_iter()
                .chain(host_only)
                .map(|(key, effect)| Toleration {
                    key: Some(format!("node.kubernetes.io/{key}")),
                    value: None,
                    effect: Some(effect),
                }),
        );
    Ok(DaemonSet {
        workload: format!("{namespace}/DaemonSet/{name}"),
        pod: Arc::new(pod),
    })
}

fn shape(namespace: &str, labels: &Labels, spec: &core::PodSpec) -> Result<Pod, FieldError> {
    let host_network = spec.host_network.unwrap_or(false);
    let tolerations = each("tolerations", spec.tolerations.iter().flatten(), toleration)?;
    let constraints = spec.topology_spread_constraints.iter().flatten();
    let mut pod = Pod {
        namespace: namespace.to_owned(),
        labels: labels.clone(),
        requests: pod_requests(spec)?,
        priority: spec.priority.unwrap_or(0),
        never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
        node_selector: spec.node_selector.clone().unwrap_or_default(),
        tolerations: tolerations.into_iter().flatten().collect(),
        spread: each("topologySpreadConstraints", constraints, |c| {
            spread(c, labels)
        })?,
        host_network,
        host_ports: host_ports(spec, host_network)?,
        ..Pod::default()
    };
    if let Some(affinity) = &spec.affinity {
        add_affinity(&mut pod, affinity).map_err(|error| error.under("affinity"))?;
    }
    Ok(pod)
}

fn add_affinity(pod: &mut Pod, affinity: &core::Affinity) -> Result<(), FieldError> {
    if let Some(nodes) = &affinity.node_affinity {
        if let Some(required) = &nodes.required_during_scheduling_ignored_during_execution {
            pod.node_affinity = node_terms(required)
                .map_err(|error| error.under(REQUIRED).under("nodeAffinity"))?;
        }
        let preferred = nodes
            .preferred_during_scheduling_ignored_during_execution
            .iter()
            .flatten();
        pod.preferred_nodes = each(PREFERRED, preferred, |preferred| {
            let term =
                node_term(&preferred.preference).map_err(|error| error.under("preference"))?;
            Ok(Weighted {
                weight: preferred.weight,
                term,
            })
        })
        .map_err(|error| error.under("nodeAffinity"))?;
    }
    if let Some(near) = &affinity.pod_affinity {
        (pod.affinity, pod.preferred_affinity) = pod_terms(
            near.required_during_scheduling_ignored_during_execution
                .as_deref(),
            near.preferred_during_scheduling_ignored_during_execution
                .as_deref(),
            &pod.labels,
        )
        .map_err(|error| error.under("podAffinity"))?;
    }
    if let Some(apart) = &affinity.pod_anti_affinity {
        (pod.anti_affinity, pod.preferred_anti_affinity) = pod_terms(
            apart
                .required_during_scheduling_ignored_during_execution
                .as_deref(),
            apart
                .preferred_during_scheduling_ignored_during_execution
                .as_deref(),
            &pod.labels,
        )
        .map_err(|error| error.under("podAntiAffinity"))?;
    }
    Ok(())
}

fn pod_terms(
    required: Option<&[core::PodAffinityTerm]>,
    preferred: Option<&[core::WeightedPodAffinityTerm]>,
    labels: &Labels,
) -> Result<(Vec<PodTerm>, Vec<Weighted<PodTerm>>), FieldError> {
    let required = each(REQUIRED, required.unwrap_or_default(), |term| {
        pod_term(term, labels)
    })?;
    let preferred = each(PREFERRED, preferred.unwrap_or_default(), |preferred| {
        let term = pod_term(&preferred.pod_affinity_term, labels)
            .map_err(|error| error.under("podAffinityTerm"))?;
        Ok(Weighted {
            weight: preferred.weight,
            term,
        })
    })?;
    Ok((required, preferred))
}

fn topology_key(key: &str) -> Result<String, FieldError> {
    match key {
        "" => Err(FieldError::new("topologyKey", "is missing")),
        key => Ok(key.to_owned()),
    }
}

fn pod_term(term: &core::PodAffinityTerm, labels: &Labels) -> Result<PodTerm, FieldError> {
    let mut selector = label_selector(term.label_selector.as_ref())
        .map_err(|error| error.under("labelSelector"))?;
    add_label_keys(
        &mut selector,
        term.match_label_keys.as_ref(),
        Operator::In,
        labels,
    );
    add_label_keys(
        &mut selector,
        term.mismatch_label_keys.as_ref(),
        Operator::NotIn,
        labels,
    );
    let namespace_selector = term
        .namespace_selector
        .as_ref()
        .map(|selector| label_selector(Some(selector)));
    Ok(PodTerm {
        selector,
        namespaces: term.namespaces.clone().unwrap_or_default(),
        namespace_selector: namespace_selector
            .transpose()
            .map_err(|error| error.under("namespaceSelector"))?,
        topology_key: topology_key(&term.topology_key)?,
    })
}

fn spread(
    constraint: &core::TopologySpreadConstraint,
    labels: &Labels,
) -> Result<Spread, FieldError> {
    let mut selector = label_selector(constraint.label_selector.as_ref())
        .map_err(|error| error.under("labelSelector"))?;
    add_label_keys(
        &mut selector,
        constraint.match_label_keys.as_ref(),
        Operator::In,
        labels,
    );
    let positive = |field, number: i32| match u32::try_from(number) {
        Ok(number @ 1..) => Ok(number),
        _ => Err(FieldError::new(field, "must be at least 1")),
    };
    let either = |field, value: &str, yes: &str, no: &str| {
        if value == yes || value == no {
            Ok(value == yes)
        } else {
            Err(FieldError::new(
                field,
                format!("{value:?} is neither {yes} nor {no}"),
            ))
        }
    };
    let honors = |field, policy: Option<&str>, default| {
        either(field, policy.unwrap_or(default), "Honor", "Ignore")
    };
    Ok(Spread {
        topology_key: topology_key(&constraint.topology_key)?,
        selector,
        max_skew: positive("maxSkew", constraint.max_skew)?,
        required: either(
            "whenUnsatisfiable",
            &constraint.when_unsatisfiable,
            "DoNotSchedule",
            "ScheduleAnyway",
        )?,
        min_domains: positive("minDomains", constraint.min_domains.unwrap_or(1))?,
        honor_node_affinity: honors(
            "nodeAffinityPolicy",
            constraint.node_affinity_policy.as_deref(),
            "Honor",
        )?,
        honor_taints: honors(
            "nodeTaintsPolicy",
            constraint.node_taints_policy.as_deref(),
            "Ignore",
        )?,
    })
}

pub(super) fn effect(text: &str) -> Result<Effect, FieldError> {
    match text {
        "NoSchedule" => Ok(Effect::NoSchedule),
        "PreferNoSchedule" => Ok(Effect::PreferNoSchedule),
        "NoExecute" => Ok(Effect::NoExecute),
        _ => Err(FieldError::new(
            "effect",
            format!("{text:?} is not NoSchedule, PreferNoSchedule or NoExecute"),
        )),
    }
}

/// `None` for a numeric comparison, which is taken to tolerate nothing: the pod then gets a node
/// that it can surely use.
fn toleration(toleration: &core::Toleration) -> Result<Option<Toleration>, FieldError> {
    let set = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let value = match toleration.operator.as_deref().unwrap_or_default() {
        "" | "Equal" => Some(toleration.value.clone().unwrap_or_default()),
        "Exists" => None,
        "Gt" | "Lt" => return Ok(None),
        other => {
            return Err(FieldError::new(
                "operator",
                format!("{other:?} is neither Equal nor Exists"),
            ));
        }
    };
    let effect = set(&toleration.effect).as_deref().map(effect).transpose()?;
    Ok(Some(Toleration {
        key: set(&toleration.key),
        value,
        effect,
    }))
}

fn host_ports(spec: &core::PodSpec, host_network: bool) -> Result<Vec<HostPort>, FieldError> {
    let port = |port: &core::ContainerPort| {
        let (field, number) = match port.host_port {
            None | Some(0) if host_network => ("containerPort", port.container_port),
            None | Some(0) => return Ok(None),
            Some(number) => ("hostPort", number),
        };
        let ip = port
            .host_ip
            .as_deref()
            .and_then(|ip| ip.parse::<IpAddr>().ok());
        Ok(Some(HostPort {
            port: u16::try_from(number)
                .map_err(|_| FieldError::new(field, format!("{number} is no port")))?,
            protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
            ip: ip.filter(|ip| !ip.is_unspecified()),
        }))
    };
    let ports = |container: &core::Container| each("ports", container.ports.iter().flatten(), port);
    let mut all = each("containers", &spec.containers, ports)?;
    all.extend(each(
        "initContainers",
        spec.init_containers.iter().flatten(),
        |container| {
            if is_sidecar(container) {
                ports(container)
            } else {
                Ok(Vec::new())
            }
        },
    )?);
    Ok(all.into_iter().flatten().flatten().collect())
}
