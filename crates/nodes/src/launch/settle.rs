//! From an instance to the claim's record of it.

use davit_api::convert::{self, amounts};
use davit_api::names::{annotation, condition, label};
use davit_api::{NodeClaim, NodePool, Reservation, Stored};
use davit_capacity::{CapacityType, NodeSize, PODS};
use davit_cloud::FleetInstance;
use kube::ResourceExt;

use super::placement::place_labels;
use crate::cluster::{Kind, Target};
use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::ledger::reservation;
use crate::requeue::Requeue;
use crate::state::{ClaimRecord, State};
use crate::stored::{Launch, LaunchedInstance, TemplateVariant};

fn unknown(what: &str) -> RetryableError {
    RetryableError::Unknown(what.to_owned())
}

/// What a machine reserves under the CNI's present settings, if that can be told.
fn reservation_of(
    state: &State,
    machine: &LaunchedInstance,
    host_network_pods: u32,
) -> Option<Reservation> {
    let network = state.network.as_ref()?;
    let instance = state.catalogue.as_ref()?.get(&machine.instance_type)?;
    reservation(
        &network.cni,
        instance,
        network.subnet(&machine.subnet)?,
        machine.setup.max_pods,
        host_network_pods,
    )
}

pub(super) async fn settle(
    context: &Context,
    record: &ClaimRecord,
    launch: &Launch,
    launched: &FleetInstance,
) -> Result<Requeue, RetryableError> {
    let account = context.account()?;
    let FleetInstance {
        id,
        instance_type,
        subnet_id,
    } = launched;
    let (settled, reserved, labels) = {
        let state = context.state();
        let subnet = state
            .network
            .as_ref()
            .and_then(|network| network.subnet(subnet_id))
            .ok_or_else(|| unknown(subnet_id))?;
        let instance = state
            .catalogue
            .as_ref()
            .and_then(|catalogue| catalogue.get(instance_type))
            .ok_or_else(|| unknown(instance_type))?;
        let asked = launch
            .request
            .as_ref()
            .zip(launch.setup_of(instance_type, subnet_id));
        let (request, setup) = asked.ok_or_else(|| {
            unknown(&format!(
                "why a {instance_type} was launched in {subnet_id}"
            ))
        })?;
        let machine = LaunchedInstance {
            id: id.clone(),
            instance_type: instance_type.clone(),
            capacity_type: request.capacity_type,
            zone: subnet.zone.clone(),
            subnet: subnet_id.clone(),
            setup: setup.clone(),
        };
        let mut labels = instance.labels();
        labels.extend(place_labels(
            subnet,
            &account.region,
            machine.capacity_type,
            setup.capacity_reservation.as_deref(),
        ));
        let reserved = reservation_of(&state, &machine, launch.host_network_pods);
        (
            Launch {
                machine: Some(machine),
                host_network_pods: launch.host_network_pods,
                ..Launch::default()
            },
            reserved,
            labels,
        )
    };
    context
        .edit_claim(&record.claim, |claim| {
            settled.store(claim);
            if let Some(reserved) = reserved {
                reserved.store(claim);
            }
            claim.labels_mut().extend(labels);
        })
        .await?;
    Ok(Requeue::OnChange)
}

/// Puts a settled machine into the claim's status.
pub(super) async fn write_status(
    context: &Context,
    record: &ClaimRecord,
    machine: &LaunchedInstance,
) -> Result<Requeue, RetryableError> {
    let Some(mut size) = size_of(&context.state(), record, machine) else {
        return Ok(Requeue::OnChange);
    };
    for resources in [&mut size.capacity, &mut size.allocatable] {
        resources.set(PODS, machine.setup.max_pods.into());
    }
    context
        .edit_status(&record.claim, |status, now| {
            status.provider_id = Some(machine.provider_id());
            status.image_id = Some(machine.setup.image.clone());
            status.capacity = amounts(&size.capacity);
            status.allocatable = amounts(&size.allocatable);
            status.conditions.set_true(condition::LAUNCHED, now);
        })
        .await?;
    let LaunchedInstance {
        id,
        instance_type,
        capacity_type,
        subnet,
        ..
    } = machine;
    let message = format!(
        "launched {id}: {capacity_type} {instance_type} in {subnet}, for at most {} pods",
        machine.setup.max_pods
    );
    tracing::info!("NodeClaim {}: {message}", record.claim.name_any());
    context
        .events
        .normal(target(&record.claim), "Launched", message);
    Ok(Requeue::OnChange)
}

/// A class that has gone or broken since the launch must not keep the machine off the record.
fn size_of(state: &State, record: &ClaimRecord, machine: &LaunchedInstance) -> Option<NodeSize> {
    let name = &record.claim.spec.node_class_ref.name;
    let sizing = match state.launchable(name) {
        Ok(class) => state.sizing(&class, record.claim.labels()),
        Err(_) => state
            .classes
            .get(name)
            .and_then(|class| convert::class_pool(class).ok())
            .unwrap_or_default(),
    };
    Some(sizing.node_size(
        state.catalogue.as_ref()?.get(&machine.instance_type)?,
        &state.network.as_ref()?.cni,
    ))
}

/// Keeps a launched claim's entry in the ledger true: makes one for a machine that Karpenter
/// launched, and follows the CNI's settings. Returns whether the claim was changed.
pub(crate) async fn keep_ledger(
    context: &Context,
    record: &ClaimRecord,
) -> Result<bool, RetryableError> {
    let (Some(launch), Some(machine)) = (&record.launch, record.machine()) else {
        return adopt(context, record).await;
    };
    let due = reservation_due(context, launch, machine);
    if due.is_none() || due == record.reservation {
        return Ok(false);
    }
    Ok(context
        .edit_claim(&record.claim, |claim| {
            due.iter().for_each(|due| due.store(claim))
        })
        .await?)
}

fn reservation_due(
    context: &Context,
    launch: &Launch,
    machine: &LaunchedInstance,
) -> Option<Reservation> {
    if launch.adopted && !context.options.reserve_for_adopted_nodes {
        return Some(Reservation::default());
    }
    reservation_of(&context.state(), machine, launch.host_network_pods)
}

async fn adopt(context: &Context, record: &ClaimRecord) -> Result<bool, RetryableError> {
    let claim = &record.claim;
    let is_due = !record.local.looked_up && context.state().network.is_some();
    let Some(id) = record.instance_id().filter(|_| is_due) else {
        return Ok(false);
    };
    let found = context.aws.instance(id).await?;
    let Some((instance, subnet)) =
        found.and_then(|instance| instance.subnet_id.clone().map(|subnet| (instance, subnet)))
    else {
        context.update_local(claim, |local| local.looked_up = true);
        context.signals.provision.notify_one();
        return Ok(false);
    };
    let stated = claim
        .status
        .as_ref()
        .and_then(|status| status.capacity.get(PODS)?.0.parse().ok());
    let machine = LaunchedInstance {
        id: instance.id,
        instance_type: instance.instance_type,
        capacity_type: instance.capacity_type,
        zone: instance.zone,
        subnet,
        // Without a figure, the interfaces are the limit.
        setup: TemplateVariant {
            image: instance.image_id,
            max_pods: stated.unwrap_or(u16::MAX.into()),
            capacity_reservation: None,
        },
    };
    let mut launch = Launch {
        adopted: true,
        ..Launch::default()
    };
    let reserved = reservation_due(context, &launch, &machine);
    if machine.capacity_type == CapacityType::Spot {
        warn_if_pool_turns_on_demand(context, claim);
    }
    launch.machine = Some(machine);
    // Karpenter's digests cannot be compared with ours, so the node is taken to match what is there now.
    let hashes = {
        let state = context.state();
        let pool = claim
            .label(label::NODE_POOL)
            .and_then(|name| state.pools.get(name));
        let class = state.classes.get(&claim.spec.node_class_ref.name);
        [
            (annotation::POOL_HASH, pool.map(|pool| pool.hash())),
            (annotation::CLASS_HASH, class.map(|class| class.hash())),
        ]
    };
    let edited = context.edit_claim(claim, |claim| {
        launch.store(claim);
        if let Some(reserved) = reserved {
            reserved.store(claim);
        }
        claim.annotations_mut().extend(
            hashes
                .into_iter()
                .filter_map(|(key, hash)| Some((key.to_owned(), hash?))),
        );
    });
    let edited = edited.await?;
    context.recount();
    Ok(edited)
}

fn warn_if_pool_turns_on_demand(context: &Context, claim: &NodeClaim) {
    let state = context.state();
    let pool = claim
        .label(label::NODE_POOL)
        .and_then(|name| state.pools.get(name));
    if let Some(pool) = pool
        && let Some(warning) = capacity_type_warning(pool)
    {
        let target = Target::of(Kind::NodePool, &pool.metadata);
        context
            .events
            .warn(target, "CapacityTypeNotStated", warning);
    }
}

/// Karpenter buys spot for a pool that names no capacity type, and davit does not.
pub(crate) fn capacity_type_warning(pool: &NodePool) -> Option<String> {
    let mut rules = pool.spec.template.spec.requirements.iter();
    rules.all(|rule| rule.key != label::CAPACITY_TYPE).then(|| {
        format!(
            "NodePool {} has no requirement on {}, so its new nodes are on-demand, where Karpenter chose spot; add one to keep spot",
            pool.name_any(),
            label::CAPACITY_TYPE
        )
    })
}
