//! Takes a claim to Launched, with exactly one instance.
//!
//! 1. [`prepare`] chooses, and stores the request, its client token and its reservation on the claim.
//! 2. [`send`] calls EC2. It repeats the very same request until the outcome is certain, and first
//!    looks for an instance with the claim's UID whenever an earlier call may have launched one.
//! 3. [`settle`] replaces the request with the machine, and frees what the other choices held.
//!
//! Each write is conditional on the claim's version, and one precedes each call, so a process that
//! has fallen behind can neither start a second request nor repeat a withdrawn one.
//! [`LaunchProgress`](crate::state::LaunchProgress) has the states that one process goes through.

mod choice;
mod dry_run;
mod placement;
mod prepare;
mod reservation;
mod send;
mod settle;
mod template;
mod user_data;

use davit_api::ConditionStatus;
use davit_api::names::condition;
pub(crate) use dry_run::{DryRun, dry_run};
pub(crate) use reservation::follow_reservations;
pub(crate) use send::{find_instances, in_doubt_since, instance_ended};
pub(crate) use settle::{capacity_type_warning, keep_ledger};
pub(crate) use user_data::check_user_data;

use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::requeue::Requeue;
use crate::state::ClaimRecord;

/// The reason when EC2 refuses a fleet with an error that names no remedy.
const LAUNCH_FAILED: &str = "LaunchFailed";

/// The next step of a claim whose status names no instance.
pub(crate) async fn step(
    context: &Context,
    record: &ClaimRecord,
) -> Result<Requeue, RetryableError> {
    let launch = record.launch.as_deref();
    if let Some(machine) = record.machine() {
        return settle::write_status(context, record, machine).await;
    }
    if let Some(at) = record
        .local
        .launch
        .retry_at()
        .filter(|at| *at > context.now())
    {
        return Ok(Requeue::At(at));
    }
    match launch.and_then(|launch| Some((launch, launch.request.as_ref()?))) {
        Some((launch, request)) => send::send(context, record, launch, request).await,
        None => prepare::prepare(context, record).await,
    }
}

/// Says why the claim is not launched, on its latest version.
async fn explain(
    context: &Context,
    record: &ClaimRecord,
    reason: &str,
    message: &str,
) -> Result<(), RetryableError> {
    let name = record.claim.metadata.name.as_deref().unwrap_or_default();
    let latest = context
        .state()
        .claims
        .get(name)
        .map(|latest| latest.claim.clone());
    if let Some(claim) = latest.filter(|latest| latest.metadata.uid == record.claim.metadata.uid) {
        context
            .edit_status(&claim, |status, now| {
                status.conditions.set(
                    condition::LAUNCHED,
                    ConditionStatus::False,
                    reason,
                    message,
                    now,
                )
            })
            .await?;
    }
    Ok(())
}

/// Tries again after a pause, or gives the claim up once it has been failing for too long.
async fn requeue_with_backoff(
    context: &Context,
    record: &ClaimRecord,
    reason: &'static str,
    message: &str,
) -> Result<Requeue, RetryableError> {
    let (claim, now) = (&record.claim, context.now());
    let retry_at = now + context.backoff(record.local.launch.failed_attempts() + 1);
    let since = context.update_launch(claim, |launch| launch.attempt_failed(now, retry_at));
    let since = since.unwrap_or(now);
    explain(context, record, reason, message).await?;
    if now >= since + context.options.launch_timeout {
        let (timeout, message) = (
            "LaunchTimeout",
            format!("it could not be launched in time: {message}"),
        );
        // Throttling, or a class that is not Ready, says nothing against the offering.
        if reason == LAUNCH_FAILED {
            context.give_up_launch(claim, timeout, &message).await?;
        } else {
            context
                .delete_failed_claim(claim, timeout, &message)
                .await?;
        }
        return Ok(Requeue::OnChange);
    }
    context.events.warn(target(claim), reason, message);
    Ok(Requeue::At(retry_at))
}
