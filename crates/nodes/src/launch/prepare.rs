//! From a claim to a stored request.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::names::{annotation, finalizer, label, tag};
use davit_api::{NodeClaim, Stored};
use davit_cloud::{FleetOverride, FleetRequest, FleetTemplate, LaunchTemplateSpec, Tags};
use kube::ResourceExt;

use super::choice::{Choices, ClaimRequirements, LaunchOptions, NoChoice, choose};
use super::{explain, requeue_with_backoff, template, user_data};
use crate::context::Context;
use crate::discovery::{Account, Launchable};
use crate::error::RetryableError;
use crate::ledger::{self, AvailableAddresses};
use crate::requeue::Requeue;
use crate::state::{ClaimRecord, LaunchProgress, Unready, pool_of};
use crate::stored::Launch;

enum Admission {
    Granted(Arc<Launchable>, Choices),
    Refused(NoChoice),
    ClassNotReady(String),
    /// Discovery has yet to report, or other launches have yet to free what they will not need.
    NotYet,
}

pub(super) async fn prepare(
    context: &Context,
    record: &ClaimRecord,
) -> Result<Requeue, RetryableError> {
    let (claim, account) = (&record.claim, context.account()?);
    let demand = match ClaimRequirements::of(claim) {
        Ok(demand) => demand,
        Err(error) => {
            return requeue_with_backoff(
                context,
                record,
                "Unsupported",
                &format!("{}: {}", error.field, error.problem),
            )
            .await;
        }
    };
    let bootstrap = match user_data::bootstrap_data(context, claim).await {
        Ok(data) => data,
        Err(problem) => {
            return requeue_with_backoff(context, record, "BootstrapDataUnusable", &problem).await;
        }
    };
    let (class, choices) = match admit(context, record, &demand, &account) {
        Admission::Granted(class, choices) => (class, choices),
        Admission::Refused(no_choice) => return refuse(context, record, &no_choice).await,
        Admission::ClassNotReady(problem) => {
            return requeue_with_backoff(context, record, "NodeClassNotReady", &problem).await;
        }
        Admission::NotYet => {
            return Ok(Requeue::At(
                context.now() + std::time::Duration::from_secs(1),
            ));
        }
    };
    // From here on the addresses are held in memory. Every way out lets go of them, but for a write
    // that may have stored them.
    let release_addresses = || context.update_launch(claim, LaunchProgress::release_addresses);
    let (launch, templates) = match request(
        claim,
        &demand,
        &class,
        &account,
        &choices,
        bootstrap.as_deref(),
    ) {
        Ok(made) => made,
        Err(problem) => {
            release_addresses();
            return requeue_with_backoff(context, record, "NodeClassNotReady", &problem).await;
        }
    };
    if let Err(error) = template::ensure(context, &templates).await {
        release_addresses();
        return requeue_with_backoff(context, record, "LaunchTemplateFailed", &error.to_string())
            .await;
    }
    context
        .edit_claim(claim, |claim| {
            launch.store(claim);
            choices.reservation.store(claim);
            claim.labels_mut().clone_from(&demand.labels);
            claim.annotations_mut().extend([
                (annotation::CLASS_HASH.into(), class.hash.clone()),
                (
                    annotation::SECURITY_GROUPS_HASH.into(),
                    class.security_groups_hash.clone(),
                ),
            ]);
            if !claim
                .finalizers()
                .iter()
                .any(|own| own == finalizer::TERMINATION)
            {
                claim.finalizers_mut().push(finalizer::TERMINATION.into());
            }
        })
        .await?;
    if let Some(request) = &launch.request {
        context.update_launch(claim, |launch| launch.request_stored(&request.client_token));
    }
    Ok(Requeue::OnChange)
}

/// Checks the ledger and enters the claim in it as one step, so that no two claims get the same room.
fn admit(
    context: &Context,
    record: &ClaimRecord,
    demand: &ClaimRequirements,
    account: &Account,
) -> Admission {
    let mut state = context.state();
    state.unavailable.expire(context.now());
    if let Some(local) = state.claims.local_mut(&record.claim) {
        local.launch.release_addresses();
    }
    let class = match state.launchable(&record.claim.spec.node_class_ref.name) {
        Ok(class) => class,
        Err(Unready::Unresolved) => return Admission::NotYet,
        Err(Unready::Class(problem) | Unready::Invalid(problem)) => {
            return Admission::ClassNotReady(problem);
        }
    };
    let (Some(network), Some(catalogue)) = (ledger::network(&state), &state.catalogue) else {
        return Admission::NotYet;
    };
    // The claims' own count would include this claim, so EC2's is taken, and EC2 has the last word.
    let reservations: Vec<_> = (state.resolved.get(&class.name).into_iter())
        .flat_map(|resolved| resolved.reservations.usable())
        .filter(|reservation| reservation.available > 0)
        .collect();
    let options = LaunchOptions {
        reservations: &reservations,
        class: &class,
        sizing: &state.sizing(&class, &demand.labels),
        catalogue,
        network,
        daemons: &if demand.plan.max_pods.is_empty() {
            state.daemon_sets()
        } else {
            Vec::new()
        },
        region: &account.region,
        unavailable: &state.unavailable,
        room: &AvailableAddresses::for_claim(
            record,
            &state,
            network,
            context.options.address_margin,
        ),
    };
    match choose(demand, &options) {
        Ok(choices) => {
            if let Some(local) = state.claims.local_mut(&record.claim) {
                local.launch.admit(choices.reservation.clone());
            }
            Admission::Granted(class, choices)
        }
        Err(NoChoice::Addresses(_)) if state.claims.iter().any(ClaimRecord::may_free_addresses) => {
            Admission::NotYet
        }
        Err(no_choice) => Admission::Refused(no_choice),
    }
}

/// A claim's spec cannot change, so the claim goes, and its pods are planned with what is now known.
async fn refuse(
    context: &Context,
    record: &ClaimRecord,
    no_choice: &NoChoice,
) -> Result<Requeue, RetryableError> {
    let (reason, message) = match no_choice {
        NoChoice::NoMatch(message) => ("NoMatchingInstanceType", message),
        NoChoice::Unavailable(message) => ("InsufficientCapacity", message),
        NoChoice::Addresses(message) => ("InsufficientAddresses", message),
    };
    // A refusal that EC2 had no part in taught the planner nothing, so it could make this claim again.
    let was_never_sent =
        !record.local.launch.has_called_ec2() && !matches!(no_choice, NoChoice::Unavailable(_));
    if let Some(pool) = pool_of(&record.claim).filter(|_| was_never_sent) {
        context
            .state()
            .unavailable
            .pause_pool(&pool.to_string(), context.now());
    }
    explain(context, record, reason, message).await?;
    context
        .delete_failed_claim(&record.claim, reason, message)
        .await?;
    Ok(Requeue::OnChange)
}

pub(super) fn request(
    claim: &NodeClaim,
    demand: &ClaimRequirements,
    class: &Launchable,
    account: &Account,
    choices: &Choices,
    bootstrap: Option<&str>,
) -> Result<(Launch, Vec<LaunchTemplateSpec>), String> {
    let mut labels = demand.labels.clone();
    labels.insert(
        label::CAPACITY_TYPE.into(),
        choices.capacity_type.as_str().into(),
    );
    let mut by_setup: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for choice in &choices.choices {
        let choice_of_fleet = FleetOverride {
            instance_type: choice.instance_type.clone(),
            subnet_id: choice.subnet.clone(),
        };
        by_setup
            .entry(&choice.setup)
            .or_default()
            .push(choice_of_fleet);
    }
    let mut launch = Launch {
        host_network_pods: demand.plan.host_network_pods,
        ..Launch::default()
    };
    let (mut specs, mut templates) = (Vec::new(), Vec::new());
    for (setup, overrides) in by_setup {
        let spec = template::template(class, account, claim, &labels, setup, bootstrap)?;
        launch.setups.push(setup.clone());
        templates.push(FleetTemplate {
            name: spec.name.clone(),
            overrides,
        });
        specs.push(spec);
    }
    let (uid, version) = (
        claim.uid().unwrap_or_default(),
        claim.resource_version().unwrap_or_default(),
    );
    launch.request = Some(FleetRequest {
        // Only one write can follow a version, so no other request ever gets this token.
        client_token: format!("{uid}-{version}"),
        capacity_type: choices.capacity_type,
        count: 1,
        templates,
        tags: tags(claim, class, account),
    });
    Ok((launch, specs))
}

fn tags(claim: &NodeClaim, class: &Launchable, account: &Account) -> Tags {
    let mut tags = Tags::from([("Name".into(), claim.name_any())]);
    tags.extend(template::pool_tags(claim, class, account));
    tags.insert(tag::NODE_CLAIM.into(), claim.name_any());
    tags.insert(tag::CLAIM_UID.into(), claim.uid().unwrap_or_default());
    tags
}
