//! What the API server does to a pod before the scheduler sees it.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::convert::{ContainerDefaults, Storage, pod_shape};
use davit_capacity::{CPU, Labels, Resources, format_quantity, parse_quantity};
use k8s_openapi::api::core::v1::{Container, LimitRange, LimitRangeItem, PodSpec, Toleration};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::kinds;
use super::store::ObjectStore;
use crate::Error;

type Quantities = BTreeMap<String, Quantity>;

const SYSTEM_PRIORITIES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

/// Why the API server would refuse pods.
#[derive(Clone, Debug)]
pub(super) struct AdmissionDenial {
    pub(super) reason: String,
    pub(super) fix: String,
}

#[derive(Default)]
pub(super) struct Admission {
    /// The LimitRanges of each namespace, each with the name that messages give it.
    ranges: BTreeMap<String, Vec<(String, LimitRange)>>,
    priorities: BTreeMap<String, i32>,
    /// The PriorityClasses with `preemptionPolicy: Never`.
    never_preempting: BTreeSet<String>,
    /// The lowest of the PriorityClasses that are the global default, with its name.
    default_priority: Option<(i32, String)>,
    runtimes: BTreeMap<String, RuntimeClass>,
}

impl Admission {
    pub(super) fn of(store: &ObjectStore<'_>) -> Result<Self, Error> {
        let mut admission = Self::default();
        for object in store.after(kinds::LIMIT_RANGE) {
            let range: LimitRange = object.decode()?;
            for (at, item) in items(&range).enumerate() {
                let lists = [
                    ("default", &item.default),
                    ("defaultRequest", &item.default_request),
                    ("max", &item.max),
                    ("min", &item.min),
                ];
                for (field, amounts) in lists {
                    for (name, amount) in amounts.iter().flatten() {
                        let pointer = format!("/spec/limits[{at}]/{field}/{name}");
                        parse_quantity(name, &amount.0)
                            .map_err(|cause| object.invalid(&pointer, &cause.to_string()))?;
                    }
                }
            }
            let ranges = admission
                .ranges
                .entry(object.namespace.clone())
                .or_default();
            ranges.push((
                format!("LimitRange {}/{}", object.namespace, object.name),
                range,
            ));
        }
        admission
            .priorities
            .extend(SYSTEM_PRIORITIES.map(|(name, value)| (name.to_owned(), value)));
        for class in store.after(kinds::PRIORITY_CLASS) {
            let value = class.body["value"].as_f64().unwrap_or(0.0) as i32;
            admission.priorities.insert(class.name.clone(), value);
            if class.body["preemptionPolicy"] == "Never" {
                admission.never_preempting.insert(class.name.clone());
            }
            if class.body["globalDefault"] == true {
                let defaults = admission.default_priority.take().into_iter();
                admission.default_priority = defaults.chain([(value, class.name.clone())]).min();
            }
        }
        for class in store.after(kinds::RUNTIME_CLASS) {
            admission
                .runtimes
                .insert(class.name.clone(), class.decode()?);
        }
        Ok(admission)
    }

    pub(super) fn has_priority_class(&self, name: &str) -> bool {
        self.priorities.contains_key(name)
    }

    /// Fills in a pod's priority, overhead, and the amounts that LimitRanges give.
    pub(super) fn apply(&self, namespace: &str, spec: &mut PodSpec) {
        if spec
            .priority_class_name
            .as_deref()
            .is_none_or(str::is_empty)
        {
            spec.priority_class_name = self.default_priority.as_ref().map(|(_, name)| name.clone());
        }
        let named = spec
            .priority_class_name
            .as_ref()
            .and_then(|name| self.priorities.get(name));
        spec.priority = named.copied().or(spec.priority);
        let class = spec.priority_class_name.as_ref();
        if class.is_some_and(|name| self.never_preempting.contains(name)) {
            spec.preemption_policy = Some("Never".to_owned());
        }
        if let Some(runtime) = spec
            .runtime_class_name
            .as_ref()
            .and_then(|name| self.runtimes.get(name))
        {
            spec.overhead = runtime
                .overhead
                .as_ref()
                .and_then(|overhead| overhead.pod_fixed.clone());
            let scheduling = runtime.scheduling.clone().unwrap_or_default();
            spec.node_selector
                .get_or_insert_default()
                .extend(scheduling.node_selector.unwrap_or_default());
            spec.tolerations
                .get_or_insert_default()
                .extend(scheduling.tolerations.unwrap_or_default());
        }
        let ranges = || {
            self.ranges
                .get(namespace)
                .into_iter()
                .flatten()
                .map(|(_, range)| range)
        };
        // Requests are defaulted before limits, because a limit that the pod states also serves as
        // its request, and a limit that a LimitRange adds does not.
        ranges().for_each(|range| ContainerDefaults::of(range).apply(spec));
        for item in ranges()
            .flat_map(items)
            .filter(|item| item.type_ == "Container")
        {
            for container in containers_mut(spec) {
                let limits = container
                    .resources
                    .get_or_insert_default()
                    .limits
                    .get_or_insert_default();
                for (name, amount) in [&item.default, &item.max].into_iter().flatten().flatten() {
                    limits.entry(name.clone()).or_insert_with(|| amount.clone());
                }
            }
        }
    }

    /// Checks a pod against the minimums and maximums of its namespace's LimitRanges. Call
    /// [`Admission::apply`] first.
    pub(super) fn denial(&self, namespace: &str, spec: &PodSpec) -> Option<AdmissionDenial> {
        let mut ranges = self.ranges.get(namespace)?.iter();
        ranges.find_map(|(id, range)| {
            let problem = items(range).find_map(|item| match item.type_.as_str() {
                "Container" => containers(spec).find_map(|container| {
                    let alone = PodSpec {
                        containers: vec![container.clone()],
                        ..PodSpec::default()
                    };
                    Some(format!(
                        "container {} {}",
                        container.name,
                        out_of_bounds(item, &alone)?
                    ))
                }),
                "Pod" => Some(format!("the pod {}", out_of_bounds(item, spec)?)),
                _ => None,
            })?;
            Some(AdmissionDenial {
                reason: format!("{id} refuses it: {problem}"),
                fix: format!("change the pod's resources, or {id}"),
            })
        })
    }
}

/// Has a pod tolerate the taint named after each extended resource that it asks for, as the
/// ExtendedResourceToleration plugin of EKS does.
pub(super) fn tolerate_extended_resources(spec: &mut PodSpec) {
    let amounts = containers(spec).flat_map(|container| &container.resources);
    let names = amounts
        .flat_map(|amounts| amounts.requests.iter().chain(&amounts.limits))
        .flat_map(Quantities::keys);
    let extended: BTreeSet<_> = names
        .filter(|name| name.contains('/') && !name.contains("kubernetes.io/"))
        .cloned()
        .collect();
    spec.tolerations
        .get_or_insert_default()
        .extend(extended.into_iter().map(|name| Toleration {
            key: Some(name),
            operator: Some("Exists".to_owned()),
            effect: Some("NoSchedule".to_owned()),
            ..Toleration::default()
        }));
}

fn items(range: &LimitRange) -> impl Iterator<Item = &LimitRangeItem> {
    range.spec.iter().flat_map(|spec| &spec.limits)
}

pub(super) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
}

fn containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.containers
        .iter_mut()
        .chain(spec.init_containers.iter_mut().flatten())
}

/// A pod's requests and its limits. Its quantities have been checked before.
pub(super) fn requests_and_limits(spec: &PodSpec) -> (Resources, Resources) {
    let total = |spec: &PodSpec| {
        let shape = pod_shape("", "", "", &Labels::new(), spec, &Storage::default());
        shape.map(|pod| pod.requests).unwrap_or_default()
    };
    // A missing request defaults to the limit, so a copy without requests sums up to the limits.
    let mut limited = spec.clone();
    containers_mut(&mut limited)
        .flat_map(|c| &mut c.resources)
        .for_each(|amounts| amounts.requests = None);
    limited
        .resources
        .iter_mut()
        .for_each(|amounts| amounts.requests = None);
    (total(spec), total(&limited))
}

fn out_of_bounds(item: &LimitRangeItem, spec: &PodSpec) -> Option<String> {
    fn bounds(stated: &Option<Quantities>) -> impl Iterator<Item = (&str, i64)> {
        let stated = stated.iter().flatten();
        stated.filter_map(|(name, amount)| {
            Some((name.as_str(), parse_quantity(name, &amount.0).ok()?))
        })
    }
    let (requests, limits) = requests_and_limits(spec);
    let say = |verb: &str, name: &str, amount: i64, side: &str, bound: i64| {
        let (amount, bound) = (format_quantity(name, amount), format_quantity(name, bound));
        format!("{verb} {amount} of {name}, {side} {bound}")
    };
    let below = bounds(&item.min).find(|&(name, min)| requests.get(name) < min);
    let below = below.map(|(name, min)| {
        say(
            "requests",
            name,
            requests.get(name),
            "below the minimum of",
            min,
        )
    });
    let max_of = |name: &str| requests.get(name).max(limits.get(name));
    let above = bounds(&item.max).find(|&(name, max)| max_of(name) > max);
    let above =
        above.map(|(name, max)| say("may use", name, max_of(name), "above the maximum of", max));
    let inverted = limits
        .iter()
        .find(|&(name, limit)| item.type_ == "Container" && requests.get(name) > limit);
    let inverted = inverted.map(|(name, limit)| {
        say(
            "requests",
            name,
            requests.get(name),
            "above its limit of",
            limit,
        )
    });
    let unlimited = bounds(&item.max).find(|&(name, _)| limits.get(name) == 0);
    let unlimited = unlimited.map(|(name, max)| {
        format!(
            "states no limit for {name}, which has a maximum of {}",
            format_quantity(name, max)
        )
    });
    let mut ratios = item.max_limit_request_ratio.iter().flatten();
    let overcommitted = ratios.find(|(name, ratio)| {
        // Millicores are the finest unit, and so keep a ratio's fraction.
        let thousandths = parse_quantity(CPU, &ratio.0).unwrap_or(i64::MAX);
        let (request, limit) = (i128::from(requests.get(name)), i128::from(limits.get(name)));
        limit == 0 || limit * 1000 > request * i128::from(thousandths)
    });
    let overcommitted = overcommitted.map(|(name, ratio)| {
        format!(
            "has no limit for {name} within {} times its request",
            ratio.0
        )
    });
    below.or(above).or(inverted).or(unlimited).or(overcommitted)
}
