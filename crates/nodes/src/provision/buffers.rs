//! Keeps the room that CapacityBuffers ask for: their pods are in every plan, and never made.
//!
//! Buffers are polled. They change seldom, their CRD may come and go, and a watch of every
//! ReplicaSet and StatefulSet would cost far more than reading the few that they name.

use davit_api::names::condition;
use davit_api::{CapacityBufferStatus, ConditionStatus};
use davit_capacity::Plan;
use futures::future::join_all;
use jiff::Timestamp;

use super::input::PlanningInput;
use crate::backoff::revision_key;
use crate::buffers::{self, Buffer};
use crate::cluster::ClusterError;
use crate::context::Context;
use crate::state::{BufferFit, Dirty, State};

const READY: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";
/// Buffers are read so many times in each refresh interval.
const READS: u32 = 6;

pub(crate) async fn follow_buffers(context: &Context) {
    context.state().awaits_buffers = true;
    let mut is_forbidden = false;
    loop {
        match buffers::read(&*context.cluster).await {
            Ok(found) => {
                if found.is_none() && !is_forbidden {
                    tracing::warn!(
                        "CapacityBuffers keep no room, since the controller may not list them"
                    );
                }
                is_forbidden = found.is_none();
                take_in(context, found.unwrap_or_default()).await;
            }
            Err(error) => tracing::warn!("cannot read the CapacityBuffers: {error}"),
        }
        tokio::time::sleep(context.options.refresh_interval / READS).await;
    }
}

async fn take_in(context: &Context, mut found: Vec<Buffer>) {
    let (is_changed, statuses) = {
        let mut state = context.state();
        // Beside Karpenter, only those for davit's own pools are its concern.
        found.retain(|buffer| match &buffer.pods {
            Ok(pods) => state.serves(&pods.pod),
            Err(_) => !state.is_beside_karpenter,
        });
        let pods = buffers::pods(&found);
        let is_changed = std::mem::take(&mut state.awaits_buffers) | (state.buffers != pods);
        if is_changed {
            state.buffer_fits.clear();
            state.buffers = pods;
        }
        let statuses = found
            .iter()
            .map(|buffer| status(&state, buffer, context.now()));
        (is_changed, statuses.collect::<Vec<_>>())
    };
    context.notify(Dirty {
        provision: is_changed,
        ..Dirty::default()
    });
    let outdated = (found.iter().zip(statuses))
        .filter(|(buffer, status)| buffer.object.status.as_ref() != Some(status));
    let written = outdated.map(|(buffer, status)| async move {
        let mut new = buffer.object.clone();
        new.status = Some(status);
        match context
            .cluster
            .write_buffer_status(&buffer.object, &new)
            .await
        {
            Ok(()) | Err(ClusterError::Conflict | ClusterError::NotFound) => {}
            Err(error) => tracing::warn!("cannot write the status of a CapacityBuffer: {error}"),
        }
    });
    join_all(written.collect::<Vec<_>>()).await;
}

fn status(state: &State, buffer: &Buffer, now: Timestamp) -> CapacityBufferStatus {
    use ConditionStatus::{False, True, Unknown};
    let mut status = buffer.object.status.clone().unwrap_or_default();
    let (ready, provisioning) = match &buffer.pods {
        Err(problem) => (
            (False, "ResolutionFailed", &**problem),
            (False, "NotReadyForProvisioning", ""),
        ),
        Ok(pods) => (
            (True, "Resolved", ""),
            match state.buffer_fits.get(&pods.workload) {
                _ if pods.count == 0 => (False, "BufferEmpty", ""),
                None => (Unknown, "NotPlanned", ""),
                Some(BufferFit::OnReadyNodes) => (True, "FitsExistingCapacity", ""),
                Some(BufferFit::OnNewNodes) => (False, "RequiresNewCapacity", ""),
                Some(BufferFit::Nowhere(why)) => (False, "NoCapacity", &**why),
            },
        ),
    };
    for (kind, (holds, reason, message)) in [(READY, ready), (PROVISIONING, provisioning)] {
        status.conditions.set(kind, holds, reason, message, now);
    }
    status.conditions.observe(buffer.object.metadata.generation);
    status.replicas = buffer.pods.as_ref().ok().map(|pods| pods.count as i32);
    status
}

/// Notes what a plan found for each buffer. No pod of a buffer ever runs, so a launch for one has
/// worked once a plan puts some of its pods on the Ready node.
pub(super) fn observe(state: &mut State, planning: &PlanningInput, plan: &Plan) {
    let groups = planning.input.pods.iter().enumerate();
    for (at, group) in groups.filter(|(at, _)| planning.members[*at].is_empty()) {
        let mut on_ready_nodes = 0;
        for placement in &plan.existing_nodes {
            let own = placement.shares.iter().filter(|share| share.group == at);
            let count: u32 = own.map(|share| share.count).sum();
            let Some(node) = state.nodes.get(&placement.node).filter(|_| count > 0) else {
                continue;
            };
            let claim = state.owner_of(node).map(|record| &record.claim);
            if claim.is_none_or(|claim| claim.is(condition::INITIALIZED)) {
                on_ready_nodes += count;
                if let Some(created) =
                    claim.and_then(|claim| claim.metadata.creation_timestamp.clone())
                {
                    let key = revision_key(&group.workload, &group.pod.labels);
                    state.backoff.pod_ran(&key, created.0);
                }
            }
        }
        let fit = match plan.unplaced.iter().find(|pods| pods.group == Some(at)) {
            Some(pods) => BufferFit::Nowhere(format!(
                "no node for {} of its pods: {}",
                pods.count, pods.reason
            )),
            None if on_ready_nodes == group.count => BufferFit::OnReadyNodes,
            None => BufferFit::OnNewNodes,
        };
        state.buffer_fits.insert(group.workload.clone(), fit);
    }
}
