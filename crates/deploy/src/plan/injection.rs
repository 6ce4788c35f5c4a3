//! What well-known mutating webhooks add to a pod, for when no API server can be asked.
//!
//! Only what takes room is added. The default sizes are those of each mesh's own chart.

use std::collections::BTreeMap;

use davit_api::convert;
use davit_capacity::{Labels, Selector, parse_quantity};
use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::caveats::Caveats;
use super::object::SourcedObject;
use super::store::ObjectStore;
use super::{kinds, template};
use crate::Error;

const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";

/// The annotations that size Istio's proxy: its CPU and memory requests, and then its limits.
const ISTIO_SIZES: [&str; 4] = [
    "sidecar.istio.io/proxyCPU",
    "sidecar.istio.io/proxyMemory",
    "sidecar.istio.io/proxyCPULimit",
    "sidecar.istio.io/proxyMemoryLimit",
];
const ISTIO_DEFAULTS: [&str; 4] = ["100m", "128Mi", "2", "1Gi"];

/// The same for Linkerd's, which by default requests nothing.
const LINKERD_SIZES: [&str; 4] = [
    "config.linkerd.io/proxy-cpu-request",
    "config.linkerd.io/proxy-memory-request",
    "config.linkerd.io/proxy-cpu-limit",
    "config.linkerd.io/proxy-memory-limit",
];

/// Labels and annotations that ask other injectors for a sidecar, whose size is not known here.
const OTHER_INJECTORS: [&str; 6] = [
    "appmesh.k8s.aws/sidecarInjectorWebhook",
    "consul.hashicorp.com/connect-inject",
    "dapr.io/enabled",
    "kuma.io/sidecar-injection",
    "sidecar.opentelemetry.io/inject",
    "vault.hashicorp.com/agent-inject",
];

/// The labels and annotations of a pod template or of a Namespace.
#[derive(Default)]
struct Metadata {
    labels: Labels,
    annotations: Labels,
}

impl Metadata {
    fn of(object: &SourcedObject, pointer: &str) -> Self {
        Self {
            labels: object.strings(&format!("{pointer}/metadata/labels")),
            annotations: object.strings(&format!("{pointer}/metadata/annotations")),
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .or(self.annotations.get(key))
            .map(String::as_str)
    }
}

/// Adds the proxies of Istio and Linkerd that a workload or its namespace asks for.
pub(super) fn add_sidecars(
    store: &ObjectStore<'_>,
    workload: &SourcedObject,
    spec: &mut PodSpec,
    caveats: &mut Caveats,
) -> Result<(), Error> {
    let pod = Metadata::of(workload, template::pointer(workload));
    let namespace = store.find(kinds::NAMESPACE, "", &workload.namespace);
    let is_namespace_known = namespace.is_some();
    let namespace = namespace
        .map(|found| Metadata::of(found, ""))
        .unwrap_or_default();
    let asks_other = |key: &&str| {
        pod.get(key)
            .or(namespace.get(key))
            .is_some_and(|value| !matches!(value, "false" | "disabled"))
    };
    for key in OTHER_INJECTORS.into_iter().filter(asks_other) {
        caveats.not_counted(&format!("The sidecar that {key} asks for"), [workload.id()]);
    }
    if spec.host_network == Some(true) || workload.namespace == "kube-system" {
        return Ok(());
    }
    let sizes = ISTIO_SIZES.map(|key| pod.get(key));
    let is_sized = sizes.iter().any(Option::is_some);
    let wants_istio = match (
        pod.get("sidecar.istio.io/inject"),
        namespace.get("istio-injection"),
    ) {
        (Some("false"), _) | (_, Some("disabled")) => false,
        (_, Some("enabled")) => true,
        // As an annotation it only counts in a namespace that is in the mesh.
        (Some("true"), _)
            if pod.labels.contains_key("sidecar.istio.io/inject") || !is_namespace_known =>
        {
            true
        }
        _ => {
            namespace.get("istio.io/rev").is_some()
                || pod.labels.contains_key("istio.io/rev")
                || (is_sized && !is_namespace_known)
        }
    };
    if wants_istio {
        // One annotation is enough to switch off all the defaults.
        let sizes = if is_sized {
            sizes
        } else {
            ISTIO_DEFAULTS.map(Some)
        };
        if add_proxy(
            spec,
            "istio-proxy",
            resources(workload, ISTIO_SIZES, sizes)?,
        ) && !is_sized
        {
            caveats.assume("The size that the mesh gives Istio's sidecar, counted at the default 100m and 128Mi", [workload.id()]);
        }
    }
    let of_linkerd = |key: &str| {
        pod.annotations
            .get(key)
            .or(namespace.annotations.get(key))
            .map(String::as_str)
    };
    if matches!(of_linkerd("linkerd.io/inject"), Some("enabled" | "ingress")) {
        let sizes = LINKERD_SIZES.map(of_linkerd);
        if add_proxy(
            spec,
            "linkerd-proxy",
            resources(workload, LINKERD_SIZES, sizes)?,
        ) && sizes == [None; 4]
        {
            caveats.assume(
                "The size that the mesh gives Linkerd's sidecar, which by default requests nothing",
                [workload.id()],
            );
        }
    }
    Ok(())
}

fn resources(
    workload: &SourcedObject,
    keys: [&str; 4],
    sizes: [Option<&str>; 4],
) -> Result<ResourceRequirements, Error> {
    let mut amounts = [BTreeMap::new(), BTreeMap::new()];
    for (at, size) in sizes.into_iter().enumerate() {
        let (Some(size), name) = (size, ["cpu", "memory"][at % 2]) else {
            continue;
        };
        parse_quantity(name, size).map_err(|cause| {
            workload.error(format!(
                "{} {}: annotation {}: {cause}",
                workload.kind, workload.name, keys[at]
            ))
        })?;
        amounts[at / 2].insert(name.to_owned(), Quantity(size.to_owned()));
    }
    let [requests, limits] = amounts.map(Some);
    Ok(ResourceRequirements {
        requests,
        limits,
        claims: None,
    })
}

/// Returns whether `resources` were used. A template that has the proxy, and sizes it, keeps that.
fn add_proxy(spec: &mut PodSpec, name: &str, resources: ResourceRequirements) -> bool {
    let mut containers = spec
        .containers
        .iter_mut()
        .chain(spec.init_containers.iter_mut().flatten());
    match containers.find(|container| container.name == name) {
        Some(own)
            if own
                .resources
                .as_ref()
                .is_some_and(|own| own.requests.is_some() || own.limits.is_some()) =>
        {
            return false;
        }
        Some(own) => own.resources = Some(resources),
        None => spec.containers.push(Container {
            name: name.to_owned(),
            resources: Some(resources),
            ..Container::default()
        }),
    }
    true
}

/// Has a pod that a SecurityGroupPolicy selects ask for a network interface of its own, as the
/// webhook of EKS does.
pub(super) fn add_pod_interface(
    store: &ObjectStore<'_>,
    workload: &SourcedObject,
    labels: &Labels,
    spec: &mut PodSpec,
    caveats: &mut Caveats,
) -> Result<(), Error> {
    let policies = store
        .after(kinds::SECURITY_GROUP_POLICY)
        .filter(|policy| policy.namespace == workload.namespace);
    let mut is_selected = false;
    for policy in policies.filter(|_| spec.host_network != Some(true)) {
        let (pods, accounts) = (
            selector(policy, "podSelector")?,
            selector(policy, "serviceAccountSelector")?,
        );
        if pods
            .as_ref()
            .map_or(accounts.is_none(), |pods| !pods.matches(labels))
        {
            continue;
        }
        let name = workload.text(&format!(
            "{}/spec/serviceAccountName",
            template::pointer(workload)
        ));
        match (
            accounts,
            store.find(
                kinds::SERVICE_ACCOUNT,
                &workload.namespace,
                name.unwrap_or("default"),
            ),
        ) {
            (None, _) => is_selected = true,
            (Some(accounts), Some(account)) => {
                is_selected |= accounts.matches(&account.strings("/metadata/labels"))
            }
            (Some(accounts), None) if name.is_none() || accounts.0.is_empty() => {
                is_selected |= accounts.matches(&Labels::new())
            }
            (Some(_), None) => caveats.not_counted(
                "Whether a SecurityGroupPolicy selects a ServiceAccount that was not seen",
                [workload.id()],
            ),
        }
    }
    if let Some(container) = spec.containers.first_mut().filter(|_| is_selected) {
        let limits = container
            .resources
            .get_or_insert_default()
            .limits
            .get_or_insert_default();
        limits.insert(POD_ENI.to_owned(), Quantity("1".to_owned()));
    }
    Ok(())
}

fn selector(policy: &SourcedObject, field: &str) -> Result<Option<Selector>, Error> {
    let pointer = format!("/spec/{field}");
    let Some(stated) = policy.get(&pointer) else {
        return Ok(None);
    };
    let stated = policy.decode_part(&pointer, stated.clone())?;
    let converted = convert::selector(
        &format!("{} {}", policy.kind, policy.name),
        &format!("spec.{field}"),
        &stated,
    );
    converted.map(Some).map_err(|error| policy.error(error))
}
