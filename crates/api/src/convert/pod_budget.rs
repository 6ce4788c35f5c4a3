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
    /// Whether it has as many healthy pods as it wants, so that one more would allow an eviction.
    pub is_met: bool,
    /// Whether it has pods, and wants none of them to stay healthy.
    pub lets_last_pod_go: bool,
}

impl PodBudget {
    /// Reads a PodDisruptionBudget.
    pub fn of(budget: &PodDisruptionBudget) -> Result<Self, Error> {
        let spec = budget.spec.as_ref();
        let selector = label_selector(spec.and_then(|spec| spec.selector.as_ref()));
        let policy = spec.and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
        let status = (budget.status.as_ref())
            .filter(|status| status.observed_generation >= budget.metadata.generation);
        Ok(Self {
            selector: selector.map_err(|error| error.under("spec.selector").of_resource(budget))?,
            allows_eviction: status.is_some_and(|status| status.disruptions_allowed > Some(0)),
            lets_unready_pods_go: policy == Some("AlwaysAllow"),
            is_met: status.is_some_and(|status| status.current_healthy >= status.desired_healthy),
            lets_last_pod_go: status.is_some_and(|status| {
                status.expected_pods > Some(0) && status.desired_healthy == Some(0)
            }),
        })
    }
}
