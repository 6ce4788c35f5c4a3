use davit_capacity::Selector;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::selector::label_selector;
use crate::Error;

/// What a PodDisruptionBudget allows now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodBudget {
    /// The pods of its namespace that it guards.
    pub selector: Selector,
    /// Whether one of them may be evicted. A status that lags behind the spec allows none.
    pub allows_eviction: bool,
    /// Whether a pod that is not Ready may be evicted whatever the budget.
    pub lets_unready_pods_go: bool,
}

impl PodBudget {
    /// Reads a PodDisruptionBudget.
    pub fn of(budget: &PodDisruptionBudget) -> Result<Self, Error> {
        let spec = budget.spec.as_ref();
        let selector = label_selector(spec.and_then(|spec| spec.selector.as_ref()));
        let policy = spec.and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
        Ok(Self {
            selector: selector.map_err(|error| error.under("spec.selector").of_resource(budget))?,
            allows_eviction: budget.status.as_ref().is_some_and(|status| {
                status.disruptions_allowed > Some(0)
                    && status.observed_generation >= budget.metadata.generation
            }),
            lets_unready_pods_go: policy == Some("AlwaysAllow"),
        })
    }
}
