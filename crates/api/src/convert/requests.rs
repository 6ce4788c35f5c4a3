use std::collections::BTreeMap;

use davit_capacity::{Resources, format_quantity, parse_quantity};
use k8s_openapi::api::core::v1::{Container, LimitRange, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::error::{FieldError, each};
use crate::{Amount, Amounts, Error};

type Quantities = BTreeMap<String, Quantity>;

fn parse<'a>(
    field: &str,
    pairs: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<Resources, FieldError> {
    pairs
        .map(|(name, text)| match parse_quantity(name, text) {
            Ok(amount) => Ok((name, amount)),
            Err(error) => Err(FieldError::new(format!("{field}.{name}"), error)),
        })
        .collect()
}

pub(super) fn quantities(
    field: &str,
    quantities: Option<&Quantities>,
) -> Result<Resources, FieldError> {
    parse(
        field,
        quantities
            .into_iter()
            .flatten()
            .map(|(name, q)| (name, &q.0)),
    )
}

pub(super) fn parse_amounts(field: &str, amounts: &Amounts) -> Result<Resources, FieldError> {
    parse(
        field,
        amounts.iter().map(|(name, amount)| (name, &amount.0)),
    )
}

/// Reads the amounts at `field` of `object`.
pub fn resources(object: &str, field: &str, amounts: &Amounts) -> Result<Resources, Error> {
    parse_amounts(field, amounts).map_err(|error| error.of(object))
}

/// Writes resources as quantities.
pub fn amounts(resources: &Resources) -> Amounts {
    let written =
        |(name, amount): (&str, i64)| (name.to_owned(), Amount(format_quantity(name, amount)));
    resources.iter().map(written).collect()
}

/// The requests and the limits.
fn stated(resources: Option<&ResourceRequirements>) -> Result<(Resources, Resources), FieldError> {
    Ok((
        quantities(
            "resources.requests",
            resources.and_then(|r| r.requests.as_ref()),
        )?,
        quantities(
            "resources.limits",
            resources.and_then(|r| r.limits.as_ref()),
        )?,
    ))
}

fn fill_gaps(requests: &mut Resources, defaults: &Resources) {
    for (name, amount) in defaults.iter() {
        if requests.stated(name).is_none() {
            requests.set(name, amount);
        }
    }
}

fn container_requests(container: &Container) -> Result<Resources, FieldError> {
    let (mut requests, limits) = stated(container.resources.as_ref())?;
    fill_gaps(&mut requests, &limits);
    Ok(requests)
}

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// What kube-scheduler counts for the pod.
pub(super) fn pod_requests(spec: &PodSpec) -> Result<Resources, FieldError> {
    let init = || spec.init_containers.iter().flatten();
    // An init container runs beside the sidecars that were started before it.
    let (mut total, mut init_peak) = (Resources::default(), Resources::default());
    for (container, mut own) in init().zip(each("initContainers", init(), container_requests)?) {
        if is_sidecar(container) {
            total.add(&own, 1);
        } else {
            own.add(&total, 1);
            init_peak.raise_to(&own);
        }
    }
    for own in each("containers", &spec.containers, container_requests)? {
        total.add(&own, 1);
    }
    total.raise_to(&init_peak);

    let (pod_requests, pod_limits) = stated(spec.resources.as_ref())?;
    fill_gaps(&mut total, &pod_limits);
    for (name, amount) in pod_requests.iter() {
        total.set(name, amount);
    }
    total.add(&quantities("overhead", spec.overhead.as_ref())?, 1);
    Ok(total.iter().filter(|(_, amount)| *amount > 0).collect())
}

/// The requests that a LimitRange gives to containers that state none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerDefaults(Quantities);

impl ContainerDefaults {
    /// Reads a LimitRange, whether or not the API server has filled in its own defaults.
    pub fn of(range: &LimitRange) -> Self {
        let mut defaults = Quantities::new();
        let items = range.spec.iter().flat_map(|spec| &spec.limits);
        for item in items.filter(|item| item.type_ == "Container") {
            // The later of these wins.
            for source in [&item.min, &item.max, &item.default, &item.default_request] {
                defaults.extend(source.clone().into_iter().flatten());
            }
        }
        Self(defaults)
    }

    /// Changes a pod as admission will.
    pub fn apply(&self, spec: &mut PodSpec) {
        for container in spec
            .containers
            .iter_mut()
            .chain(spec.init_containers.iter_mut().flatten())
        {
            let resources = container.resources.get_or_insert_default();
            for (name, quantity) in &self.0 {
                if !resources
                    .limits
                    .as_ref()
                    .is_some_and(|limits| limits.contains_key(name))
                {
                    let requests = resources.requests.get_or_insert_default();
                    requests
                        .entry(name.clone())
                        .or_insert_with(|| quantity.clone());
                }
            }
        }
    }
}
