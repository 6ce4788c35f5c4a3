//! Acts on EC2's notices, which EventBridge puts in an SQS queue.

use std::time::Duration;

use davit_capacity::CapacityType;
use davit_cloud::{ErrorKind, QueueMessage};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::execute::edit_disruption_state;
use crate::cluster::ClusterError;
use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::state::ClaimRecord;
use crate::unavailable::FailedOffering;

/// EC2 takes a spot instance back this long after its warning.
const SPOT_WARNING: Duration = Duration::from_mins(2);
/// The pause after a poll that brought nothing, in case it returned at once.
const MIN_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq)]
enum Notice {
    /// With the time of the warning, if it states one.
    SpotWarning(Option<Timestamp>),
    ScheduledChange(String),
    /// With the state that the instance has entered.
    Stopped(String),
    Rebalance,
}

/// A notice and its instances; `None` for an event of no concern.
fn read(body: &str) -> serde_json::Result<Option<(Notice, Vec<String>)>> {
    let event: Value = serde_json::from_str(body)?;
    let text = |pointer| {
        event
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let notice = match (text("/source"), text("/detail-type")) {
        ("aws.ec2", "EC2 Spot Instance Interruption Warning") => {
            Notice::SpotWarning(text("/time").parse().ok())
        }
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => Notice::Rebalance,
        ("aws.ec2", "EC2 Instance State-change Notification") => match text("/detail/state") {
            state @ ("stopping" | "stopped" | "shutting-down" | "terminated") => {
                Notice::Stopped(state.into())
            }
            _ => return Ok(None),
        },
        ("aws.health", "AWS Health Event")
            if text("/detail/service") == "EC2"
                && text("/detail/eventTypeCategory") == "scheduledChange"
                && text("/detail/statusCode") != "closed" =>
        {
            Notice::ScheduledChange(text("/detail/eventTypeCode").into())
        }
        _ => return Ok(None),
    };
    let affected = event
        .pointer("/detail/affectedEntities")
        .and_then(Value::as_array);
    let named = affected
        .into_iter()
        .flatten()
        .filter_map(|entity| entity["entityValue"].as_str());
    let instances = named
        .chain([text("/detail/instance-id")])
        .filter_map(|name| name.rsplit('/').next().filter(|id| id.starts_with("i-")));
    Ok(Some((notice, instances.map(str::to_owned).collect())))
}

/// Follows the queue, if there is one.
pub(crate) async fn follow_queue(context: &Context) {
    let Some(name) = &context.options.interruption_queue else {
        return std::future::pending().await;
    };
    let (mut url, mut failures) = (name.contains("://").then(|| name.clone()), 0);
    loop {
        match poll(context, name, &mut url).await {
            Ok(()) => failures = 0,
            Err(error) => {
                failures += 1;
                tracing::warn!("cannot follow the interruption queue {name}: {error}");
                tokio::time::sleep(context.backoff(failures)).await;
            }
        }
    }
}

async fn poll(
    context: &Context,
    name: &str,
    url: &mut Option<String>,
) -> Result<(), RetryableError> {
    let aws = &context.aws;
    let url: &str = match url {
        Some(url) => url,
        None => url.insert(
            aws.call("GetQueueUrl", |cloud| cloud.queue_url(name))
                .await?,
        ),
    };
    let messages = aws
        .call("ReceiveMessage", |cloud| cloud.receive_messages(url))
        .await?;
    if messages.is_empty() {
        tokio::time::sleep(MIN_INTERVAL).await;
    }
    // A message is deleted only once it has been acted on, so a crash has it delivered again.
    let handled = messages.iter().map(|message| async move {
        handle(context, message).await?;
        Ok(aws
            .call("DeleteMessage", |cloud| {
                cloud.delete_message(url, &message.receipt)
            })
            .await?)
    });
    join_all(handled).await.into_iter().collect()
}

async fn handle(context: &Context, message: &QueueMessage) -> Result<(), RetryableError> {
    let found = read(&message.body).unwrap_or_else(|cause| {
        tracing::warn!(
            "a message of the interruption queue is dropped, since it is not JSON: {cause}"
        );
        None
    });
    let Some((notice, instances)) = found else {
        context.metrics.notice_received("no_op");
        return Ok(());
    };
    context.metrics.notice_received(match notice {
        Notice::SpotWarning(_) => "spot_interrupted",
        Notice::ScheduledChange(_) => "scheduled_change",
        Notice::Stopped(_) => "instance_stopped",
        Notice::Rebalance => "rebalance_recommendation",
    });
    let records: Vec<_> = {
        let state = context.state();
        let is_named = |record: &&ClaimRecord| {
            record
                .instance_id()
                .is_some_and(|id| instances.iter().any(|own| own == id))
        };
        state.claims.iter().filter(is_named).cloned().collect()
    };
    for record in &records {
        act(context, record, &notice).await?;
    }
    Ok(())
}

async fn act(
    context: &Context,
    record: &ClaimRecord,
    notice: &Notice,
) -> Result<(), RetryableError> {
    let (claim, now) = (&record.claim, context.now());
    let (reason, message, deadline) = match notice {
        Notice::Rebalance => {
            let message = "EC2 is likely to take this spot instance back soon";
            context
                .events
                .normal(target(claim), "SpotRebalanceRecommendation", message);
            return Ok(());
        }
        // The echo of our own termination.
        Notice::Stopped(_) if claim.is(davit_api::names::condition::INSTANCE_TERMINATING) => {
            return Ok(());
        }
        Notice::Stopped(state) => (
            "InstanceStopped",
            format!("its instance is {state}"),
            Some(now),
        ),
        Notice::ScheduledChange(code) => (
            "InstanceUnhealthy",
            format!("AWS has scheduled {code} for its instance"),
            None,
        ),
        Notice::SpotWarning(at) => {
            avoid_offering(context, record);
            let deadline = at.map_or(now, |at| at.min(now)) + SPOT_WARNING;
            (
                "SpotInterrupted",
                "EC2 is taking its spot instance back".to_owned(),
                Some(deadline),
            )
        }
    };
    if !record.is_terminating() {
        match notice {
            Notice::Stopped(_) => context.give_up_launch(claim, reason, &message).await?,
            _ => context.delete_failed_claim(claim, reason, &message).await?,
        }
    }
    // The deletion has changed the claim, and the watch takes a moment to show that.
    for attempt in 1.. {
        let noted = edit_disruption_state(context, claim, |disruption_state| {
            disruption_state.deadline = disruption_state.deadline.into_iter().chain(deadline).min()
        });
        match noted.await {
            Err(ClusterError::Conflict) if attempt < 5 => {
                tokio::time::sleep(context.backoff(attempt)).await
            }
            Ok(()) | Err(ClusterError::NotFound) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// What EC2 is taking back, it would soon take back from the replacement too.
fn avoid_offering(context: &Context, record: &ClaimRecord) {
    let mut state = context.state();
    if let Some((machine, catalogue)) = record.machine().zip(state.catalogue.clone()) {
        let refused = FailedOffering {
            kind: ErrorKind::InsufficientCapacity,
            code: "a spot interruption",
            instance_type: &machine.instance_type,
            zone: &machine.zone,
            subnet: &machine.subnet,
            capacity_type: CapacityType::Spot,
        };
        state
            .unavailable
            .record(&refused, &catalogue, context.now());
    }
}
