//! ResourceQuotas: how many more pods a namespace takes.

use std::collections::BTreeMap;

use davit_capacity::{
    CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources, format_quantity, parse_quantity,
};
use k8s_openapi::api::core::v1::{PodSpec, ResourceQuota, ScopedResourceSelectorRequirement};

use super::admission::{AdmissionDenial, containers, requests_and_limits};
use super::kinds;
use super::store::ObjectStore;
use crate::Error;

/// What one pod adds to the usage of a ResourceQuota.
#[derive(Clone, Debug, Default)]
pub(super) struct QuotaUsage {
    requests: Resources,
    limits: Resources,
    /// Quota entries for CPU and memory that some container leaves unstated.
    unstated: Vec<QuotaResource>,
    priority_class: Option<String>,
    has_deadline: bool,
}

/// A key of a ResourceQuota's `spec.hard` that pods count against.
#[derive(Clone, Debug, PartialEq, Eq)]
enum QuotaResource {
    Pods,
    Requests(String),
    Limits(String),
}

impl QuotaResource {
    /// `None` for what pods do not use, such as a count of Services.
    fn parse(key: &str) -> Option<Self> {
        match key.split_once('.') {
            _ if matches!(key, "pods" | "count/pods") => Some(Self::Pods),
            Some(("requests", "storage")) => None,
            Some(("requests", name)) => Some(Self::Requests(name.to_owned())),
            Some(("limits", name)) => Some(Self::Limits(name.to_owned())),
            _ if matches!(key, CPU | MEMORY | EPHEMERAL_STORAGE)
                || key.starts_with("hugepages-") =>
            {
                Some(Self::Requests(key.to_owned()))
            }
            _ => None,
        }
    }

    fn resource(&self) -> &str {
        match self {
            Self::Pods => PODS,
            Self::Requests(name) | Self::Limits(name) => name,
        }
    }
}

impl QuotaUsage {
    pub(super) fn of(spec: &PodSpec) -> Self {
        let (requests, limits) = requests_and_limits(spec);
        let mut unstated = Vec::new();
        for container in containers(spec).filter(|_| spec.resources.is_none()) {
            let amounts = container.resources.clone().unwrap_or_default();
            let (requests, limits) = (
                amounts.requests.unwrap_or_default(),
                amounts.limits.unwrap_or_default(),
            );
            for name in [CPU, MEMORY]
                .into_iter()
                .filter(|&name| !limits.contains_key(name))
            {
                unstated.push(QuotaResource::Limits(name.to_owned()));
                unstated.extend(
                    (!requests.contains_key(name))
                        .then(|| QuotaResource::Requests(name.to_owned())),
                );
            }
        }
        Self {
            requests,
            limits,
            unstated,
            priority_class: spec
                .priority_class_name
                .clone()
                .filter(|name| !name.is_empty()),
            has_deadline: spec.active_deadline_seconds.is_some(),
        }
    }

    fn amount(&self, entry: &QuotaResource) -> i64 {
        match entry {
            QuotaResource::Pods => 1,
            QuotaResource::Requests(name) => self.requests.get(name),
            QuotaResource::Limits(name) => self.limits.get(name),
        }
    }

    fn is_in(&self, scope: &ScopedResourceSelectorRequirement) -> bool {
        let best_effort = [CPU, MEMORY]
            .iter()
            .all(|name| self.requests.get(name) == 0 && self.limits.get(name) == 0);
        let listed = || {
            scope
                .values
                .iter()
                .flatten()
                .any(|name| Some(name) == self.priority_class.as_ref())
        };
        match (scope.scope_name.as_str(), scope.operator.as_str()) {
            ("BestEffort", _) => best_effort,
            ("NotBestEffort", _) => !best_effort,
            ("Terminating", _) => self.has_deadline,
            ("NotTerminating", _) => !self.has_deadline,
            ("PriorityClass", "In") => listed(),
            ("PriorityClass", "NotIn") => !listed(),
            ("PriorityClass", "DoesNotExist") => self.priority_class.is_none(),
            ("PriorityClass", _) => self.priority_class.is_some(),
            _ => false,
        }
    }
}

/// One entry of a ResourceQuota's `spec.hard`, with its usage so far.
#[derive(Clone)]
struct QuotaLimit {
    quota: String,
    key: String,
    entry: QuotaResource,
    scopes: Vec<ScopedResourceSelectorRequirement>,
    hard: i64,
    used: i64,
}

/// The limits of all ResourceQuotas, by namespace.
#[derive(Clone, Default)]
pub(super) struct Quotas(BTreeMap<String, Vec<QuotaLimit>>);

impl Quotas {
    pub(super) fn of(store: &ObjectStore<'_>) -> Result<Self, Error> {
        let mut quotas = Self::default();
        for object in store.after(kinds::QUOTA) {
            let spec = object.decode::<ResourceQuota>()?.spec.unwrap_or_default();
            let mut scopes = spec
                .scope_selector
                .and_then(|selector| selector.match_expressions)
                .unwrap_or_default();
            scopes.extend(spec.scopes.into_iter().flatten().map(|scope_name| {
                ScopedResourceSelectorRequirement {
                    scope_name,
                    ..ScopedResourceSelectorRequirement::default()
                }
            }));
            for (key, amount) in spec.hard.unwrap_or_default() {
                let Some(entry) = QuotaResource::parse(&key) else {
                    continue;
                };
                let hard = parse_quantity(entry.resource(), &amount.0).map_err(|cause| {
                    object.invalid(&format!("/spec/hard/{key}"), &cause.to_string())
                })?;
                let quota = format!("ResourceQuota {}/{}", object.namespace, object.name);
                let bound = QuotaLimit {
                    quota,
                    key,
                    entry,
                    scopes: scopes.clone(),
                    hard,
                    used: 0,
                };
                quotas
                    .0
                    .entry(object.namespace.clone())
                    .or_default()
                    .push(bound);
            }
        }
        Ok(quotas)
    }

    fn bounds<'a>(
        &'a mut self,
        namespace: &str,
        pod: &'a QuotaUsage,
    ) -> impl Iterator<Item = &'a mut QuotaLimit> {
        let all = self.0.get_mut(namespace).into_iter().flatten();
        all.filter(|bound| bound.scopes.iter().all(|scope| pod.is_in(scope)))
    }

    /// Counts pods that are there already.
    pub(super) fn charge(&mut self, namespace: &str, pod: &QuotaUsage, count: u32) {
        for bound in self.bounds(namespace, pod) {
            bound.used = bound
                .used
                .saturating_add(pod.amount(&bound.entry).saturating_mul(count.into()));
        }
    }

    /// Admits as many of `count` pods as it can, and returns how many are refused, and why.
    pub(super) fn admit(
        &mut self,
        namespace: &str,
        pod: &QuotaUsage,
        count: u32,
    ) -> Option<(u32, AdmissionDenial)> {
        let rooms = self
            .bounds(namespace, pod)
            .map(|bound| (bound.room_for(pod), &*bound));
        let tightest = rooms
            .min_by_key(|&(room, _)| room)
            .filter(|&(room, _)| room < count);
        let refused = tightest.map(|(room, bound)| (count - room, bound.denial(pod, count)));
        self.charge(
            namespace,
            pod,
            count - refused.as_ref().map_or(0, |(refused, _)| *refused),
        );
        refused
    }
}

impl QuotaLimit {
    fn room_for(&self, pod: &QuotaUsage) -> u32 {
        if pod.unstated.contains(&self.entry) {
            return 0;
        }
        let room = self
            .hard
            .saturating_sub(self.used)
            .max(0)
            .checked_div(pod.amount(&self.entry));
        room.and_then(|room| u32::try_from(room).ok())
            .unwrap_or(u32::MAX)
    }

    fn denial(&self, pod: &QuotaUsage, count: u32) -> AdmissionDenial {
        let Self { quota, key, .. } = self;
        if pod.unstated.contains(&self.entry) {
            return AdmissionDenial {
                reason: format!(
                    "{quota} bounds {key}, and so refuses a container that states none"
                ),
                fix: format!("state {key} for every container, or add a LimitRange with a default"),
            };
        }
        let show = |amount| format_quantity(self.entry.resource(), amount);
        let wanted = pod.amount(&self.entry).saturating_mul(count.into());
        AdmissionDenial {
            reason: format!(
                "{quota} allows {} of {key}: {} is taken, and these pods add {}",
                show(self.hard),
                show(self.used),
                show(wanted)
            ),
            fix: format!(
                "raise {key} of {quota} to {}",
                show(self.used.saturating_add(wanted))
            ),
        }
    }
}
