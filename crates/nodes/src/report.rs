//! Tells the cluster what the controller knows: the inventory, the pools' statuses and the gauges.

use std::sync::Arc;
use std::time::Duration;

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::{condition, label};
use davit_api::{ConditionStatus, NodePool, NodePoolStatus, convert};
use davit_capacity::{Catalogue, NODES};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::cluster::{ClusterError, Write};
use crate::context::Context;
use crate::error::RetryableError;
use crate::state::{State, Unready};
use crate::{ledger, price_statuses};

/// The least time between two reports.
const MIN_INTERVAL: Duration = Duration::from_secs(1);

/// What was last published, so that a steady cluster causes no write.
#[derive(Default)]
struct LastPublished {
    subnets: Option<Subnets>,
    /// The catalogue, and the rest of the document.
    prices: Option<(Arc<Catalogue>, Prices)>,
}

pub(crate) async fn run(context: &Context) {
    let (mut last, mut failures) = (LastPublished::default(), 0);
    loop {
        // The inventory comes first: whoever sees a pool become Ready will want to plan with it.
        let published = publish(context, &mut last).await;
        let recorded = record_pools(context).await;
        let priced = price_statuses::record(context).await;
        if let Err(error) = published.and(recorded).and(priced) {
            failures += 1;
            if !matches!(
                error,
                RetryableError::Cluster(ClusterError::Conflict | ClusterError::NotFound)
            ) {
                tracing::warn!("cannot report to the cluster: {error}");
            }
            tokio::time::sleep(context.backoff(failures)).await;
        } else {
            failures = 0;
            tokio::time::sleep(context.poll_interval(MIN_INTERVAL)).await;
            context.signals.report.notified().await;
        }
    }
}

async fn publish(context: &Context, last: &mut LastPublished) -> Result<(), RetryableError> {
    let (subnets, prices) = {
        let mut state = context.state();
        state.learn();
        let subnets = ledger::network(&state).map(|network| Subnets {
            observed_at: network.read_at,
            subnets: ledger::subnets(&state, network, context.options.address_margin),
            counted_claims: state.claims.objects().map(ResourceExt::name_any).collect(),
        });
        measure(context, &state, subnets.as_ref());
        let reserving = state.classes.iter().filter(|(_, class)| {
            !class.reservation_terms().is_empty() && state.resolution(class).is_some()
        });
        let rest = Prices {
            learned: state.learned.clone(),
            capacity_reservations: reserving
                .map(|(name, _)| (name.clone(), state.capacity_reservations(name)))
                .collect(),
            ..Prices::default()
        };
        (
            subnets,
            state.catalogue.clone().map(|catalogue| (catalogue, rest)),
        )
    };
    if let Some((catalogue, rest)) = prices
        && last
            .prices
            .as_ref()
            .is_none_or(|last| !Arc::ptr_eq(&last.0, &catalogue) || last.1 != rest)
    {
        let prices = Prices {
            learned: rest.learned.clone(),
            capacity_reservations: rest.capacity_reservations.clone(),
            ..Prices::of(&catalogue, &context.account()?.region)
        };
        context.cluster.publish(&prices.to_config_map()).await?;
        last.prices = Some((catalogue, rest));
    }
    if let Some(subnets) = subnets.filter(|subnets| last.subnets.as_ref() != Some(subnets)) {
        context.cluster.publish(&subnets.to_config_map()).await?;
        last.subnets = Some(subnets);
    }
    Ok(())
}

fn measure(context: &Context, state: &State, subnets: Option<&Subnets>) {
    let metrics = &context.metrics;
    metrics.begin_report(state.nodes.iter().count());
    if let Some((subnets, network)) = subnets.zip(state.network.as_ref()) {
        metrics.set_subnets(
            subnets
                .subnets
                .iter()
                .filter(|subnet| network.watched.contains(&subnet.id)),
            network.read_at,
        );
    }
    for (name, pool) in &state.pools {
        let own = state
            .claims
            .iter()
            .filter(|record| record.claim.label(label::NODE_POOL) == Some(name));
        let launched = own.filter(|record| record.machine().is_some());
        let prices =
            launched.filter_map(|record| Some(state.node_price(None, Some(record))?.total()));
        let limits = convert::resources(name, "spec.limits", &pool.spec.limits).unwrap_or_default();
        metrics.set_pool(
            name,
            &convert::pool_usage(name, state.claims.objects()),
            &limits,
            prices.sum::<davit_capacity::Usd>().dollars(),
        );
    }
}

async fn record_pools(context: &Context) -> Result<(), RetryableError> {
    let changes: Vec<_> = {
        let state = context.state();
        let statuses = state
            .pools
            .values()
            .filter_map(|pool| Some((pool, Some(status_of(&state, pool, context.now())?))));
        statuses
            .filter(|(pool, status)| pool.status != *status)
            .map(|(pool, status)| (Arc::clone(pool), status))
            .collect()
    };
    let writes = changes.into_iter().map(|(pool, status)| async move {
        let edited = NodePool {
            status,
            ..(*pool).clone()
        };
        context.write(Write::PoolStatus(&pool, &edited)).await
    });
    Ok(futures::future::join_all(writes)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?)
}

/// `None` while there is nothing to say yet.
fn status_of(state: &State, pool: &NodePool, now: Timestamp) -> Option<NodePoolStatus> {
    let name = pool.name_any();
    let mut conditions = pool
        .status
        .as_ref()
        .map(|status| status.conditions.clone())
        .unwrap_or_default();
    let class = &pool.spec.template.spec.node_class_ref.name;
    let invalid = match state.planner_pool(pool) {
        Err(Unready::Unresolved) => return None,
        Err(Unready::Invalid(why)) => Some(why),
        _ => None,
    };
    let class_fault = match state.launchable(class) {
        Err(Unready::Unresolved) => return None,
        Err(Unready::Invalid(why) | Unready::Class(why)) => Some(why),
        Ok(_) => None,
    };
    let joined = state.joins.get(&name);
    let silent =
        (joined == Some(&false)).then(|| "its latest machine did not join the cluster".to_owned());
    for (kind, reason, fault) in [
        (
            condition::VALIDATION_SUCCEEDED,
            "Unsupported",
            invalid.as_ref(),
        ),
        (
            condition::NODE_CLASS_READY,
            "NodeClassNotReady",
            class_fault.as_ref(),
        ),
        (
            condition::NODE_REGISTRATION_HEALTHY,
            "RegistrationFailed",
            silent.as_ref(),
        ),
        (
            condition::READY,
            "UnhealthyDependents",
            invalid.as_ref().or(class_fault.as_ref()),
        ),
    ] {
        match fault {
            Some(why) => conditions.set(kind, ConditionStatus::False, reason, why, now),
            None if kind == condition::NODE_REGISTRATION_HEALTHY && joined.is_none() => {}

            None => conditions.set_true(kind, now),
        }
    }
    conditions.observe(pool.metadata.generation);
    let usage = convert::pool_usage(&name, state.claims.objects());
    Some(NodePoolStatus {
        nodes: usage.get(NODES),
        resources: convert::amounts(&usage),
        node_class_observed_generation: state
            .classes
            .get(class)
            .and_then(|class| class.metadata.generation),
        conditions,
    })
}
