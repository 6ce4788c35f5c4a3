//! Says on each NodeOverlay and Commitment whether it is in force, or why it is left out.

use davit_api::names::condition;
use davit_api::{
    Commitment, CommitmentStatus, ConditionStatus, Conditions, NodeOverlay, NodeOverlayStatus,
    convert,
};
use davit_capacity::{Catalogue, Commitments};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::cluster::{Object, Write};
use crate::context::Context;
use crate::error::RetryableError;

pub(crate) async fn record(context: &Context) -> Result<(), RetryableError> {
    // A controller for one rollout leaves no status behind that nothing would keep true.
    if context.options.only_run.is_some() {
        return Ok(());
    }
    let changes: Vec<_> = {
        let (state, now) = (context.state(), context.now());
        // While Karpenter runs, it writes the statuses of overlays.
        let overlays = (state.overlays.values())
            .filter(|_| !context.options.beside_karpenter)
            .filter_map(|stated| overlay_change(stated, now));
        let unused = state.unused_commitments(now, |_| true);
        let commitments = (state.commitments.values()).filter_map(|stated| {
            commitment_change(stated, state.catalogue.as_ref()?, &unused, now)
        });
        overlays.chain(commitments).collect()
    };
    let mut outcome = Ok(());
    for (old, new) in &changes {
        outcome = outcome.and(context.write(Write::Status(old, new)).await);
    }
    Ok(outcome?)
}

/// Sets both conditions by the field that is at fault, if one is.
fn validated(conditions: &mut Conditions, problem: Option<String>, now: Timestamp) {
    for kind in [condition::VALIDATION_SUCCEEDED, condition::READY] {
        match &problem {
            Some(why) => {
                conditions.set(kind, ConditionStatus::False, "RuntimeValidation", why, now)
            }
            None => conditions.set_true(kind, now),
        }
    }
}

fn describe(error: &davit_api::Error) -> String {
    format!("{}: {}", error.field, error.problem)
}

fn overlay_change(stated: &NodeOverlay, now: Timestamp) -> Option<(Object, Object)> {
    let NodeOverlayStatus { mut conditions } = stated.status.clone().unwrap_or_default();
    let problem = match convert::node_overlay(stated) {
        Ok(overlay) => (overlay.unsupported_label())
            .map(|label| format!("spec.requirements: spec.capacity cannot depend on {label}")),
        Err(error) => Some(describe(&error)),
    };
    validated(&mut conditions, problem, now);
    conditions.observe(stated.metadata.generation);
    let status = Some(NodeOverlayStatus { conditions });
    let with = |status| {
        Object::NodeOverlay(Box::new(NodeOverlay {
            status,
            ..stated.clone()
        }))
    };
    (status != stated.status).then(|| (with(stated.status.clone()), with(status)))
}

fn commitment_change(
    stated: &Commitment,
    catalogue: &Catalogue,
    unused: &Commitments,
    now: Timestamp,
) -> Option<(Object, Object)> {
    let mut conditions = stated.status.clone().unwrap_or_default().conditions;
    match convert::commitment(stated, catalogue, now) {
        Ok(None) => {
            conditions.set_true(condition::VALIDATION_SUCCEEDED, now);
            conditions.set(
                condition::READY,
                ConditionStatus::False,
                "Ended",
                "its term has ended",
                now,
            );
        }
        converted => validated(&mut conditions, converted.as_ref().err().map(describe), now),
    }
    conditions.observe(stated.metadata.generation);
    let name = stated.name_any();
    let used = unused.utilization().find(|(own, _)| own.name == name);
    let status = Some(CommitmentStatus {
        utilization: used.map(|(_, share)| format!("{:.0}%", 100.0 * share)),
        conditions,
    });
    let with = |status| {
        Object::Commitment(Box::new(Commitment {
            status,
            ..stated.clone()
        }))
    };
    (status != stated.status).then(|| (with(stated.status.clone()), with(status)))
}
