//! How many nodes of a pool may be disrupted.

use davit_api::names::condition;
use davit_api::{DisruptionReason, NodePool};
use jiff::Timestamp;

use crate::cluster::Key;
use crate::state::{ClaimRecord, State, pool_of};

/// A pool's nodes that have ever been able to take pods. As in Karpenter, a drained node whose
/// instance is ending is left out, since EC2 can take minutes over that.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PoolCounts {
    pub(super) size: usize,
    /// Those that are being deleted or are not Ready, for whatever reason.
    pub(super) disrupted: usize,
    /// Those that are being deleted, the ones whose instance is ending included.
    pub(super) terminating: usize,
    /// Those that are not yet disrupted, and whose pods are leaving through their successors.
    pub(super) surging: usize,
}

impl PoolCounts {
    pub(super) fn of(state: &State, pool: &str) -> Self {
        let without_pool = (pool
            .is_empty()
            .then(|| state.claims.iter())
            .into_iter()
            .flatten())
        .filter(|record| pool_of(&record.claim).is_none());
        let own = (state
            .claims
            .of_pool(&Key::new("", pool))
            .chain(without_pool))
        .filter(|record| record.claim.is(condition::INITIALIZED));
        let (ending, own): (Vec<_>, Vec<_>) =
            own.partition(|record| record.claim.is(condition::INSTANCE_TERMINATING));
        let start = Self {
            terminating: ending.len(),
            ..Self::default()
        };
        let is_healthy = |record: &ClaimRecord| {
            let id = record.claim.provider_id().unwrap_or_default();
            !record.is_terminating() && state.nodes.is_ready(id)
        };
        own.into_iter().fold(start, |counts, record| Self {
            size: counts.size + 1,
            disrupted: counts.disrupted + usize::from(!is_healthy(record)),
            terminating: counts.terminating + usize::from(record.is_terminating()),
            surging: counts.surging
                + usize::from(is_healthy(record) && record.disruption_state.is_surging()),
        })
    }
}

/// How many more of a pool's nodes its budgets allow to be disrupted now. Invalid ones allow none.
pub(crate) fn allowed(
    state: &State,
    pool: &NodePool,
    reason: DisruptionReason,
    now: Timestamp,
) -> usize {
    let counts = PoolCounts::of(state, pool.metadata.name.as_deref().unwrap_or_default());
    pool.disruption_rules()
        .map_or(0, |rules| rules.most_at_once(reason, counts.size, now))
        .saturating_sub(counts.disrupted)
}
