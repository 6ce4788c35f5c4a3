//! Replaces machines whose Node stays not Ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::names::condition;

use crate::cluster::ClusterError;
use crate::context::{Context, target};
use crate::state::{ClaimRecord, pool_of};

/// Repair stops while more than one in so many of a pool's nodes is not Ready: the cause is then
/// likely to be outside the machines, and new ones would fail too.
const MAX_UNREADY: usize = 5;

pub(super) async fn repair(context: &Context) -> Result<(), ClusterError> {
    let mut dead = Vec::new();
    {
        let (state, now) = (context.state(), context.now());
        let mut pools: BTreeMap<_, Vec<&ClaimRecord>> = BTreeMap::new();
        for record in state.claims.iter().filter(|_| state.is_complete()) {
            let claim = &record.claim;
            if claim.is(condition::INITIALIZED) && context.manages(claim) {
                pools.entry(pool_of(claim)).or_default().push(record);
            }
        }
        for records in pools.values() {
            let unready: Vec<_> = (records.iter())
                .filter_map(|record| {
                    Some((
                        record,
                        state
                            .nodes_of(record)
                            .map(|node| node.unready_since)
                            .min()??,
                    ))
                })
                .collect();
            let is_due = |since: jiff::Timestamp| {
                since
                    .checked_add(context.options.repair_after)
                    .is_ok_and(|due| due <= now)
            };
            let due = unready
                .iter()
                .filter(|(record, since)| !record.is_terminating() && is_due(*since));
            dead.extend(due.map(|(record, since)| {
                (
                    Arc::clone(&record.claim),
                    *since,
                    unready.len(),
                    records.len(),
                )
            }));
        }
    }
    for (claim, since, unready, size) in dead {
        let message = format!("its Node has not been Ready since {since:.0}");
        if unready > size.div_ceil(MAX_UNREADY) {
            let message = format!(
                "{message}, but it is kept, since {unready} of its pool's {size} nodes are not"
            );
            context
                .events
                .warn(target(&claim), "NodeRepairBlocked", message);
        } else {
            context
                .delete_failed_claim(&claim, "Unhealthy", &message)
                .await?;
        }
    }
    Ok(())
}
