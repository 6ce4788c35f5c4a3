//! One pass over a NodePool that has `spec.replicas`.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::{DisruptionReason, DriftCheck, NodePool, convert};
use davit_capacity::NODES;

use super::desired_state::is_deleting;
use super::engine::{self, ClaimSource, RetryState};
use super::roll::Goal;
use super::snapshot::{PoolSnapshot, Template};
use crate::cluster::{ClusterError, Key, Kind, Target};
use crate::context::Context;
use crate::disruption::allowed;
use crate::state::State;

/// Returns whether there is nothing left to do.
pub(super) async fn pass(
    context: &Context,
    retry: &mut RetryState,
    key: &Key,
) -> Result<bool, ClusterError> {
    let pool = context.state().pools.get(&key.name).cloned();
    // The claims of a deleted pool go with it, since it owns them.
    let pool = pool.filter(|pool| !is_deleting(&**pool) && pool.unsupported().is_empty());
    let Some((pool, replicas)) = pool.and_then(|pool| Some((pool.clone(), size(&pool)?))) else {
        return Ok(true);
    };
    let (goal, snapshot) = {
        let (state, now) = (context.state(), context.now());
        if retry.awaits_class(&state, &pool, now) {
            return Ok(false);
        }
        let template = Template {
            pool: &pool,
            drift_check: DriftCheck::of(&pool),
            replicas,
            zones: &[],
            min_ready: Duration::ZERO,
        };
        let snapshot = PoolSnapshot::of(&state, key, Some(&template), now);
        let budget = match snapshot.counts().outdated {
            0 => 0,
            _ => allowed(&state, &pool, DisruptionReason::Drifted, now),
        };
        let goal = Goal {
            replicas,
            max_surge: budget.min(limit(&pool) - replicas),
            max_unavailable: 0,
            budget,
        };
        (goal, snapshot)
    };
    let target = Target::of(Kind::NodePool, &pool.metadata);
    let stuck = (limit(&pool) == replicas && snapshot.counts().outdated > 0)
        .then(|| "limits.nodes leaves no room for a replacement".to_owned());
    if let Some(obstacle) = stuck.as_ref().or(snapshot.obstacle.as_ref()) {
        context.events.warn(target.clone(), "Blocked", obstacle);
    }
    let source = ClaimSource {
        key,
        target: &target,
        pool: &pool,
        annotations: BTreeMap::new(),
    };
    let sizing = |state: &State| state.planner_pool(&pool).ok();
    engine::reconcile(context, retry, &source, (goal, &snapshot), sizing).await
}

fn limit(pool: &NodePool) -> usize {
    let limits = convert::resources("", "", &pool.spec.limits).ok();
    let stated = limits.filter(|_| pool.spec.limits.contains_key(NODES));
    let stated = stated.and_then(|limits| limits.get(NODES).try_into().ok());
    stated.unwrap_or(usize::MAX)
}

fn size(pool: &NodePool) -> Option<usize> {
    let replicas = usize::try_from(pool.spec.replicas?).ok()?;
    Some(replicas.min(limit(pool)))
}
