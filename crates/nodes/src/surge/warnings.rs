//! The workloads that ask for successors, and would be evicted without one. Pure.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::policy::{Exclusion, terms};
use crate::cluster::{Event, Key};
use crate::state::{PodRecord, State};

/// One warning for each such workload, by its name. A drain by another program waits only for a
/// PodDisruptionBudget, so with `needs_budgets` a workload without one is among them.
pub(super) fn warnings(
    state: &State,
    needs_budgets: bool,
    now: Timestamp,
) -> BTreeMap<String, Event> {
    let mut found = BTreeMap::new();
    for (key, pod) in state.pods.iter() {
        let warning = match terms(state, key, pod, now) {
            // A whole namespace or pool is expected to have pods that cannot run twice.
            Some(Err(why)) if pod.surge.setting.is_some() || why == Exclusion::InvalidSetting => {
                Some((
                    "SurgeExcluded",
                    format!("its pods get no successor before an eviction: {why}"),
                ))
            }
            Some(Ok(_)) if needs_budgets => {
                missing_budget(state, key, pod).map(|why| ("SurgeWithoutBudget", why))
            }
            _ => None,
        };
        if let Some((reason, message)) = warning {
            let workload = &pod.group.workload;
            let deployment = state.deployments.get(workload);
            found.entry(workload.clone()).or_insert_with(|| Event {
                target: deployment.map_or_else(|| pod.target(key), |own| own.target.clone()),
                warning: true,
                reason,
                message,
            });
        }
    }
    found
}

fn missing_budget(state: &State, key: &Key, pod: &PodRecord) -> Option<String> {
    let fault = match state.budgets_of(key, pod).next() {
        None => "it has no PodDisruptionBudget".to_owned(),
        Some((name, budget)) if budget.lets_last_pod_go => {
            format!("PodDisruptionBudget {name} lets its last pod go")
        }
        Some(_) => return None,
    };
    Some(format!(
        "{fault}, so a drain does not wait for a successor; give it one with minAvailable: 1"
    ))
}
