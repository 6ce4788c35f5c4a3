//! The pods that a CapacityBuffer keeps room for.

use davit_capacity::{PodGroup, Resources};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;

use super::requests::parse_amounts;
use super::{Storage, pod_shape};
use crate::error::FieldError;
use crate::{CapacityBuffer, CapacityBufferSpec, Error};

const STRATEGY: &str = "buffer.x-k8s.io/active-capacity";
const SCALABLE_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "ReplicaSet"];
/// Limits beside tiny requests could otherwise ask for billions of pods.
const MOST_PODS: u64 = 10_000;

/// The object, of version `v1`, that has a buffer's pod template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BufferSource {
    /// Its API group.
    pub group: &'static str,
    /// Its kind.
    pub kind: &'static str,
    /// Its namespace, which is the buffer's.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl BufferSource {
    /// What a buffer in `namespace` refers to.
    pub fn of(buffer: &CapacityBuffer, namespace: &str) -> Result<Self, Error> {
        let (group, kind, name) =
            reference(&buffer.spec).map_err(|error| error.under("spec").of_resource(buffer))?;
        Ok(Self {
            group,
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// The JSON pointer of the pod template in it.
    pub fn template_pointer(&self) -> &'static str {
        if self.group.is_empty() {
            "/template"
        } else {
            "/spec/template"
        }
    }
}

fn reference(spec: &CapacityBufferSpec) -> Result<(&'static str, &'static str, &str), FieldError> {
    if let Some(other) = spec
        .provisioning_strategy
        .as_ref()
        .filter(|own| *own != STRATEGY)
    {
        return Err(FieldError::new(
            "provisioningStrategy",
            format!("{other:?} is not {STRATEGY}"),
        ));
    }
    match (&spec.pod_template_ref, &spec.scalable_ref) {
        (Some(_), None) if spec.percentage.is_some() => {
            Err(FieldError::new("percentage", "needs a scalableRef"))
        }
        (Some(template), None) => Ok(("", "PodTemplate", &template.name)),
        (None, Some(scalable)) => {
            let is_of_apps = matches!(scalable.api_group.as_deref(), None | Some("" | "apps"));
            let kind = SCALABLE_KINDS
                .into_iter()
                .find(|kind| is_of_apps && *kind == scalable.kind);
            let problem = "is not a Deployment, StatefulSet or ReplicaSet of the group apps";
            Ok((
                "apps",
                kind.ok_or_else(|| FieldError::new("scalableRef", problem))?,
                &scalable.name,
            ))
        }
        _ => Err(FieldError::new(
            "",
            "needs either podTemplateRef or scalableRef",
        )),
    }
}

/// The pods that a buffer keeps room for, from the template and the replicas of its source.
///
/// They have the lowest priority, and no volumes, since those are made only for real pods.
pub fn buffer_pods(
    buffer: &CapacityBuffer,
    source: &BufferSource,
    template: PodTemplateSpec,
    source_replicas: u32,
) -> Result<PodGroup, Error> {
    let mut spec = template.spec.unwrap_or_default();
    (spec.volumes, spec.node_name, spec.priority) = (None, None, Some(i32::MIN));
    let labels = template.metadata.and_then(|metadata| metadata.labels);
    let BufferSource {
        kind,
        namespace,
        name,
        ..
    } = source;
    let pod = pod_shape(
        &format!("{kind} {namespace}/{name}"),
        &format!("{}.spec", source.template_pointer()[1..].replace('/', ".")),
        namespace,
        &labels.unwrap_or_default(),
        &spec,
        &Storage::default(),
    )?;
    let count = count(&buffer.spec, &pod.requests, source_replicas)
        .map_err(|error| error.under("spec").of_resource(buffer))?;
    let workload = format!("{namespace}/CapacityBuffer/{}", buffer.name_any());
    Ok(PodGroup::new(workload, count, pod))
}

fn count(
    spec: &CapacityBufferSpec,
    requests: &Resources,
    source_replicas: u32,
) -> Result<u32, FieldError> {
    let whole = |field, number: Option<i32>| {
        let number = number.map(u64::try_from).transpose();
        number.map_err(|_| FieldError::new(field, "is negative"))
    };
    let share = whole("percentage", spec.percentage)?
        .map(|percent| (u64::from(source_replicas) * percent).div_ceil(100));
    let wanted = whole("replicas", spec.replicas)?.max(share);
    let limits = parse_amounts("limits", &spec.limits.clone().unwrap_or_default())?;
    let within_limits = limits.iter().filter_map(|(resource, limit)| {
        u64::try_from(limit.max(0).checked_div(requests.get(resource))?).ok()
    });
    match within_limits.chain(wanted).min() {
        None => Err(FieldError::new(
            "",
            "needs replicas, a percentage, or limits on something that its pod requests",
        )),
        Some(count) if count > MOST_PODS => Err(FieldError::new(
            "",
            format!("asks for {count} pods, and the limit is {MOST_PODS}"),
        )),
        Some(count) => Ok(count as u32),
    }
}
