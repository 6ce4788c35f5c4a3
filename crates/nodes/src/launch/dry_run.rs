//! Asks EC2 whether it would launch from a class, with a real template and the real requests.

use std::time::Duration;

use davit_api::names::label;
use davit_api::{NodeClaim, NodeClaimSpec, NodeClassRef, Reserved};
use davit_cloud::{CloudError, ErrorKind, FleetRequest, LaunchTemplateSpec};
use kube::ResourceExt;

use super::choice::{Choices, ClaimRequirements, LaunchOptions, NoChoice, choose};
use super::prepare::request;
use crate::context::Context;
use crate::discovery::Launchable;
use crate::ledger::AvailableAddresses;
use crate::state::State;
use crate::unavailable::UnavailableOfferings;

/// A new template or instance profile can take some seconds to be seen.
const ATTEMPTS: u32 = 8;
const PAUSE: Duration = Duration::from_secs(2);

pub(crate) enum DryRun {
    /// EC2 would launch this type.
    Passed(String),
    Refused(CloudError),
    /// EC2 gave no answer that says anything about the class.
    Inconclusive(String),
}

/// A claim as the first pool of the class would make it, with no pod in mind.
fn trial_claim(state: &State, class: &str) -> NodeClaim {
    let mut pools = state.pools.values();
    let pool = pools.find(|pool| pool.spec.template.spec.node_class_ref.name == class);
    let mut claim = NodeClaim::new("dry-run", NodeClaimSpec::default());
    claim.spec.node_class_ref = NodeClassRef::ec2(class);
    let pool_name = pool.map_or_else(|| "dry-run".to_owned(), |pool| pool.name_any());
    claim
        .labels_mut()
        .insert(label::NODE_POOL.into(), pool_name);
    if let Some(template) = pool.map(|pool| &pool.spec.template) {
        claim.labels_mut().extend(template.metadata.labels.clone());
        claim
            .spec
            .node_class_ref
            .clone_from(&template.spec.node_class_ref);
        claim
            .spec
            .requirements
            .clone_from(&template.spec.requirements);
    }
    claim
}

/// Requests for a cheap, a middling and a dear type, since a policy may forbid only some.
fn trial_requests(
    context: &Context,
    class: &Launchable,
) -> Result<Vec<(LaunchTemplateSpec, FleetRequest)>, String> {
    let account = context.account().map_err(|error| error.to_string())?;
    let state = context.state();
    let known = state.network.as_ref().zip(state.catalogue.as_ref());
    let (network, catalogue) = known.ok_or("the subnets could not be read")?;
    let claim = trial_claim(&state, &class.name);
    let demand = ClaimRequirements::of(&claim).map_err(|error| error.to_string())?;
    let plenty = Reserved {
        addresses: u32::MAX,
        prefixes: u32::MAX,
    };
    let room = network
        .subnets
        .iter()
        .map(|subnet| (subnet.id.clone(), plenty));
    let options = LaunchOptions {
        class,
        sizing: &class.sizing,
        catalogue,
        network,
        daemons: &[],
        // A reservation that is refused must not keep its class from launching elsewhere.
        reservations: &[],
        region: &account.region,
        unavailable: &UnavailableOfferings::default(),
        room: &AvailableAddresses(room.collect()),
    };
    let all = choose(&demand, &options).map_err(|no_choice| {
        let (NoChoice::NoMatch(why) | NoChoice::Unavailable(why) | NoChoice::Addresses(why)) =
            no_choice;
        why
    })?;
    let last = all.choices.len() - 1;
    let mut picked = [0, last / 2, last].map(|at| &all.choices[at]).to_vec();
    picked.dedup_by_key(|choice| choice.instance_type.clone());
    let mut requests = Vec::new();
    for choice in picked {
        let only = Choices {
            capacity_type: all.capacity_type,
            choices: vec![choice.clone()],
            reservation: all.reservation.clone(),
        };
        let (launch, templates) = request(&claim, &demand, class, &account, &only, None)?;
        for (mut template, mut fleet) in templates.into_iter().zip(launch.request) {
            // No launch, and no other process, may come to share a template that is deleted at once.
            let own =
                davit_api::digest(&(&template.name, &context.options.identity, context.now()));
            template.name = format!("davit.dev/dry-run-{own}");
            fleet.templates[0].name.clone_from(&template.name);
            fleet.client_token = own;
            requests.push((template, fleet));
        }
    }
    Ok(requests)
}

pub(crate) async fn dry_run(context: &Context, class: &Launchable) -> DryRun {
    let requests = match trial_requests(context, class) {
        Ok(requests) => requests,
        Err(why) => return DryRun::Inconclusive(why),
    };
    let mut outcome = DryRun::Inconclusive("there is no type to try".into());
    for (template, fleet) in &requests {
        outcome = match try_with_template(context, template, fleet).await {
            Ok(()) => return DryRun::Passed(fleet.templates[0].overrides[0].instance_type.clone()),
            Err(error)
                if error.is_retryable() || error.kind == ErrorKind::LaunchTemplateNotFound =>
            {
                return DryRun::Inconclusive(error.to_string());
            }
            Err(error) => DryRun::Refused(error),
        };
    }
    outcome
}

async fn try_with_template(
    context: &Context,
    template: &LaunchTemplateSpec,
    fleet: &FleetRequest,
) -> Result<(), CloudError> {
    let aws = &context.aws;
    aws.call("CreateLaunchTemplate", |cloud| {
        cloud.create_launch_template(template)
    })
    .await?;
    let mut outcome = try_launch(context, template, fleet).await;
    for _ in 1..ATTEMPTS {
        let lagging = [
            ErrorKind::LaunchTemplateNotFound,
            ErrorKind::InstanceProfileNotVisible,
        ];
        if !matches!(&outcome, Err(error) if error.is_retryable() || lagging.contains(&error.kind))
        {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        outcome = try_launch(context, template, fleet).await;
    }
    let deleted = aws.call("DeleteLaunchTemplate", |cloud| {
        cloud.delete_launch_template(&template.name)
    });
    if let Err(error) = deleted.await {
        tracing::warn!("{error}; the launch template {} is left", template.name);
    }
    outcome
}

async fn try_launch(
    context: &Context,
    template: &LaunchTemplateSpec,
    fleet: &FleetRequest,
) -> Result<(), CloudError> {
    let (aws, choice) = (&context.aws, &fleet.templates[0].overrides[0]);
    aws.call("DryRunCreateFleet", |cloud| cloud.dry_run_fleet(fleet))
        .await?;
    aws.call("DryRunRunInstances", |cloud| {
        cloud.dry_run_instance(template, choice, &fleet.tags)
    })
    .await
}
