//! Follows the machines in capacity reservations. When one ends, its instances run on at the
//! on-demand price, and their labels must say so.

use davit_api::Stored;
use davit_api::names::{condition, label};
use davit_capacity::{CapacityReservation, CapacityType};
use davit_cloud::InstanceState;
use kube::ResourceExt;

use crate::cluster::NodeEdit;
use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::state::ClaimRecord;

fn is_reserved(record: &ClaimRecord) -> bool {
    record.claim.label(label::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str())
        && record.claim.is(condition::INITIALIZED)
        && !record.is_terminating()
}

/// Relabels the claims and Nodes whose instance EC2 no longer shows in a reservation.
pub(crate) async fn follow_reservations(context: &Context) -> Result<(), RetryableError> {
    let ids: Vec<_> = (context.state().claims.iter())
        .filter(|record| is_reserved(record))
        .filter_map(|record| Some(record.instance_id()?.to_owned()))
        .collect();
    let mut outcome = Ok(());
    for instance in context.aws.instances_by_id(&ids).await? {
        let record = (context.state().claims.of_machine(&instance.provider_id())).cloned();
        if let Some(record) = record.filter(is_reserved)
            && instance.state == InstanceState::Running
            && instance.capacity_type == CapacityType::OnDemand
        {
            outcome = outcome.and(make_on_demand(context, &record).await);
        }
    }
    outcome
}

/// The claim comes last, since its label is what has this tried again.
async fn make_on_demand(context: &Context, record: &ClaimRecord) -> Result<(), RetryableError> {
    let removed_labels: Vec<_> = CapacityReservation::labels("")
        .map(|(key, _)| key)
        .collect();
    let on_demand = (
        label::CAPACITY_TYPE.to_owned(),
        CapacityType::OnDemand.to_string(),
    );
    let nodes: Vec<_> = context.state().nodes_of(record).cloned().collect();
    for node in &nodes {
        let edit = NodeEdit {
            labels: [on_demand.clone()].into(),
            removed_labels: removed_labels.clone(),
            ..node.edit()
        };
        context.edit_node(node, &edit).await?;
    }
    let edited = context.edit_claim(&record.claim, |claim| {
        claim
            .labels_mut()
            .retain(|key, _| !removed_labels.contains(key));
        claim.labels_mut().extend([on_demand]);
        if let Some(mut launch) = record.launch.as_deref().cloned() {
            if let Some(machine) = &mut launch.machine {
                machine.capacity_type = CapacityType::OnDemand;
                machine.setup.capacity_reservation = None;
            }
            launch.store(claim);
        }
    });
    edited.await?;
    let message = "its instance is no longer in a capacity reservation, and runs on as on-demand";
    tracing::info!("NodeClaim {}: {message}", record.claim.name_any());
    (context.events).normal(target(&record.claim), "CapacityReservationEnded", message);
    Ok(())
}
