//! From a stored request to a certain outcome.

use davit_api::names::tag;
use davit_api::{NodeClaim, Reservation, Stored};
use davit_cloud::{
    CloudError, ErrorKind, Filter, FleetError, FleetInstance, FleetRequest, Instance, InstanceState,
};
use kube::ResourceExt;

use super::{LAUNCH_FAILED, requeue_with_backoff, settle};
use crate::context::Context;
use crate::error::RetryableError;
use crate::requeue::Requeue;
use crate::state::{ClaimRecord, LaunchProgress};
use crate::stored::Launch;
use crate::unavailable::FailedOffering;

/// The instances that were launched for a claim, as far as EC2 shows them yet, oldest first.
pub(crate) async fn find_instances(
    context: &Context,
    claim: &NodeClaim,
) -> Result<Vec<Instance>, CloudError> {
    let uid = claim.uid().unwrap_or_default();
    let mut found = context
        .aws
        .instances(&[Filter::tag(tag::CLAIM_UID, &uid)])
        .await?;
    found.retain(|instance| instance.tags.get(tag::CLAIM_UID) == Some(&uid));
    found.sort_by(|a, b| (a.launched, &a.id).cmp(&(b.launched, &b.id)));
    Ok(found)
}

/// Says that an instance has ended, and why if EC2 tells. A wrong KMS key shows only there.
pub(crate) fn instance_ended(id: &str, listed: Option<&Instance>) -> String {
    match listed.and_then(|instance| instance.state_reason.as_ref()) {
        Some(reason) => format!("its instance {id} has ended ({reason})"),
        None => format!("its instance {id} has ended"),
    }
}

pub(super) async fn send(
    context: &Context,
    record: &ClaimRecord,
    launch: &Launch,
    request: &FleetRequest,
) -> Result<Requeue, RetryableError> {
    let (claim, token) = (&record.claim, request.client_token.as_str());
    // Without the subnets, a reply could not be settled.
    if context.state().network.is_none() {
        return Ok(Requeue::OnChange);
    }
    // What is in memory may be a request that has been withdrawn, by a write whose reply was lost
    // or by an earlier leader. So every call follows a write of its own, which would then conflict.
    if !record.local.launch.may_send(token) {
        let repeated = Launch {
            repeats: launch.repeats.wrapping_add(1),
            ..launch.clone()
        };
        context
            .edit_claim(claim, |claim| repeated.store(claim))
            .await?;
        let now = context.now();
        context.update_launch(claim, |launch| launch.request_confirmed(token, now));
        return Ok(Requeue::OnChange);
    }
    let looked_at = context.now();
    let in_doubt_since = in_doubt_since(context, claim, request);
    if in_doubt_since.is_some() {
        let found = find_instances(context, claim).await?;
        let live = found
            .iter()
            .filter(|instance| instance.state != InstanceState::Terminated);
        if let Some((instance, subnet_id)) = live
            .filter_map(|instance| Some((instance, instance.subnet_id.clone()?)))
            .next()
        {
            let launched = FleetInstance {
                id: instance.id.clone(),
                instance_type: instance.instance_type.clone(),
                subnet_id,
            };
            return settle::settle(context, record, launch, &launched).await;
        }
        if let Some(ended) = found.first() {
            context
                .give_up_launch(
                    claim,
                    "InstanceLost",
                    &instance_ended(&ended.id, Some(ended)),
                )
                .await?;
            return Ok(Requeue::OnChange);
        }
    }

    // Should this future be dropped, or the write after it fail, the call is in doubt.
    context.update_launch(claim, LaunchProgress::call_started);
    let outcome = context
        .aws
        .call("CreateFleet", |cloud| cloud.create_fleet(request))
        .await;
    let call_failed =
        |since| context.update_launch(claim, |launch| launch.call_failed(token, since));
    let may_be_hidden =
        in_doubt_since.is_some_and(|since| looked_at < since + context.options.read_lag);
    let errors = match outcome {
        Ok(reply) => match reply.instances.first() {
            Some(launched) => {
                record_errors(context, request, &reply.errors);
                return settle::settle(context, record, launch, launched).await;
            }
            // EC2 promises that a repeat launches nothing more, but not that it tells of the first
            // call's instance again.
            None if reply.errors.is_empty() && may_be_hidden => {
                call_failed(in_doubt_since);
                let message = "the repeated fleet named no instance";
                return requeue_with_backoff(context, record, "LaunchUnconfirmed", message).await;
            }
            None => reply.errors,
        },
        Err(error) if error.kind == ErrorKind::OutcomeUnknown => {
            call_failed(Some(context.now()));
            return requeue_with_backoff(context, record, "LaunchUnconfirmed", &error.to_string())
                .await;
        }
        // The refusal of a repeat says nothing of the first call, whose instance may still be hidden.
        Err(error) if error.kind == ErrorKind::Throttled || may_be_hidden => {
            call_failed(in_doubt_since);
            return requeue_with_backoff(context, record, "LaunchDelayed", &error.to_string())
                .await;
        }
        Err(error) => vec![FleetError {
            code: error.code,
            message: error.message,
            choice: None,
        }],
    };
    call_failed(None);
    withdraw(context, record, request, &errors).await
}

/// Since when it is unknown whether a stored request has launched an instance. `None` if it surely
/// has not.
pub(crate) fn in_doubt_since(
    context: &Context,
    claim: &NodeClaim,
    request: &FleetRequest,
) -> Option<jiff::Timestamp> {
    let now = context.now();
    let known = context.update_launch(claim, |launch| {
        launch.in_doubt_since(&request.client_token, now)
    });
    known.unwrap_or(Some(now))
}

/// Drops a request that has surely launched nothing, with all that it reserved.
async fn withdraw(
    context: &Context,
    record: &ClaimRecord,
    request: &FleetRequest,
    errors: &[FleetError],
) -> Result<Requeue, RetryableError> {
    let unexplained = record_errors(context, request, errors);
    context
        .edit_claim(&record.claim, |claim| {
            Launch::erase(claim);
            Reservation::erase(claim);
        })
        .await?;
    match unexplained {
        Some(error) => {
            requeue_with_backoff(
                context,
                record,
                LAUNCH_FAILED,
                &format!("{}: {}", error.code, error.message),
            )
            .await
        }
        None if errors.is_empty() => {
            requeue_with_backoff(
                context,
                record,
                LAUNCH_FAILED,
                "the fleet launched nothing, and gave no reason",
            )
            .await
        }
        None => Ok(Requeue::OnChange),
    }
}

/// Blocks what failed. Returns an error that no other choice would avoid.
fn record_errors<'a>(
    context: &Context,
    request: &FleetRequest,
    errors: &'a [FleetError],
) -> Option<&'a FleetError> {
    if errors
        .iter()
        .any(|error| error.kind() == ErrorKind::SubnetFull)
    {
        context.recount();
    }
    let mut state = context.state();
    let (network, catalogue) = (state.network.clone()?, state.catalogue.clone()?);
    let mut unexplained = None;
    for error in errors {
        if error.kind() == ErrorKind::LaunchTemplateNotFound {
            state.templates.retain(|name, _| {
                request
                    .templates
                    .iter()
                    .all(|template| template.name != *name)
            });
        }
        let asked = request
            .templates
            .iter()
            .flat_map(|template| &template.overrides);
        let mut is_explained = false;
        for choice in
            asked.filter(|asked| error.choice.as_ref().is_none_or(|failed| failed == *asked))
        {
            let refused = FailedOffering {
                kind: error.kind(),
                code: &error.code,
                instance_type: &choice.instance_type,
                zone: network
                    .subnet(&choice.subnet_id)
                    .map_or("", |subnet| &subnet.zone),
                subnet: &choice.subnet_id,
                capacity_type: request.capacity_type,
            };
            context.metrics.launch_failed(&refused);
            is_explained |= state
                .unavailable
                .record(&refused, &catalogue, context.now());
        }
        if !is_explained {
            unexplained = Some(error);
        }
    }
    unexplained
}
