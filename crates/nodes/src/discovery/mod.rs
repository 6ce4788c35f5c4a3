//! Keeps what is known of AWS up to date. A read that fails leaves the last whole one in place.

mod account;
mod catalogue;
mod class;
mod images;
mod network;
pub(crate) mod profile;
mod reservations;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use account::{Account, follow_account, start};
pub(crate) use class::{Launchable, Resolved};
use davit_api::EC2NodeClass;
use davit_api::names::{condition, finalizer};
use kube::ResourceExt;
pub(crate) use network::Network;
pub(crate) use reservations::Reservations;

use crate::cluster::{ClusterError, Write};
use crate::context::{Context, wait};
use crate::error::RetryableError;

/// The least time between two passes.
const MIN_INTERVAL: Duration = Duration::from_millis(250);
/// The least time between two reads of the subnets that were only asked for early, for each page of
/// interfaces that a read takes.
const RECOUNT_PAUSE: Duration = Duration::from_secs(5);

/// Resolves the classes and reads their subnets: when one changes, and at each refresh.
pub(crate) async fn follow_classes(context: &Context) {
    let (mut next_refresh, mut failures) = (context.now(), 0);
    let mut stale = BTreeSet::new();
    loop {
        if context.now() >= next_refresh {
            next_refresh = context.now() + context.options.refresh_interval;
            let mut state = context.state();
            stale.extend(state.classes.keys().cloned());
            state.recount = true;
        }
        let found = refresh(context, &mut stale).await;
        let recorded = record(context).await;
        if let Err(error) = found.and(recorded) {
            failures += 1;
            if !matches!(
                error,
                RetryableError::Cluster(ClusterError::Conflict | ClusterError::NotFound)
            ) {
                tracing::warn!("cannot refresh the classes and subnets: {error}");
            }
            tokio::time::sleep(context.backoff(failures)).await;
            continue;
        }
        failures = 0;
        tokio::time::sleep(MIN_INTERVAL).await;
        let put_off = context.state().recount;
        wait(
            &context.signals.discovery,
            if put_off {
                context.poll_interval(Duration::from_secs(1))
            } else {
                context.until(next_refresh)
            },
        )
        .await;
    }
}

/// Reads every class and its subnets once.
pub(crate) async fn read_once(context: &Context) -> Result<(), RetryableError> {
    refresh(context, &mut BTreeSet::new()).await
}

/// A class comes into use together with the counts of its subnets, never before them.
async fn refresh(context: &Context, stale: &mut BTreeSet<String>) -> Result<(), RetryableError> {
    let due: Vec<_> = {
        let state = context.state();
        let is_due = |class: &&Arc<EC2NodeClass>| {
            class.metadata.deletion_timestamp.is_none()
                && state.needs_class(&class.name_any())
                && (stale.contains(&class.name_any()) || state.resolution(class).is_none())
        };
        state.classes.values().filter(is_due).cloned().collect()
    };
    let (mut fresh, mut outcome) = (BTreeMap::new(), Ok(()));
    for class in due {
        match class::resolve(context, &class).await {
            Ok(resolved) => drop(fresh.insert(class.name_any(), resolved)),
            Err(error) => outcome = Err(error),
        }
    }

    let (wanted, is_due) = {
        let state = context.state();
        let found = state
            .resolved
            .values()
            .map(|resolved| &**resolved)
            .chain(fresh.values());
        let wanted: BTreeSet<_> = found
            .flat_map(|resolved| &resolved.status.subnets)
            .map(|subnet| subnet.id.clone())
            .collect();
        let is_due = state.network.as_ref().is_none_or(|network| {
            (state.recount
                && network.read_at
                    + (network.pages() * context.poll_interval(RECOUNT_PAUSE))
                        .min(context.options.refresh_interval)
                    <= context.now())
                || !wanted.is_subset(&network.watched)
                || !network.is_for(&state.networking().0)
        });
        (wanted, is_due)
    };
    if is_due && let Err(error) = network::refresh(context, wanted).await {
        let watched = context
            .state()
            .network
            .as_ref()
            .map(|network| network.watched.clone())
            .unwrap_or_default();
        let has_unread_subnet = |resolved: &Resolved| {
            resolved
                .status
                .subnets
                .iter()
                .any(|subnet| !watched.contains(&subnet.id))
        };
        if matches!(&error, RetryableError::Cloud(error) if !error.is_retryable()) {
            for resolved in fresh
                .values_mut()
                .filter(|resolved| has_unread_subnet(resolved))
            {
                resolved.fail(condition::SUBNETS_READY, "ReadFailed", error.to_string());
            }
        } else {
            fresh.retain(|_, resolved| !has_unread_subnet(resolved));
        }
        outcome = Err(error);
    }

    let changed = !fresh.is_empty();
    for (name, resolved) in fresh {
        if outcome.is_ok() || resolved.launchable.is_ok() {
            stale.remove(&name);
        }
        let mut state = context.state();
        if state.classes.contains_key(&name) {
            state.resolved.insert(name, Arc::new(resolved));
        }
    }
    if changed {
        context.signals.validation.notify_one();
        context.wake_claims(|claim| claim.provider_id().is_none());
    }
    outcome
}

/// Writes what was found into the classes, and lets deleted ones go.
async fn record(context: &Context) -> Result<(), RetryableError> {
    // While Karpenter runs, it writes the statuses and finalizers of all classes.
    if context.options.beside_karpenter {
        return Ok(());
    }
    let names: Vec<_> = context.state().classes.keys().cloned().collect();
    let mut outcome = Ok(());
    for name in names {
        outcome = outcome.and(record_class(context, &name).await);
    }
    outcome
}

async fn record_class(context: &Context, name: &str) -> Result<(), RetryableError> {
    let current = || context.state().classes.get(name).cloned();
    let Some(class) = current() else {
        return Ok(());
    };
    // A controller for one rollout leaves nothing behind that only a controller could remove.
    if context.options.only_run.is_none() {
        let is_kept = class
            .finalizers()
            .iter()
            .any(|own| own == finalizer::NODE_CLASS);
        let is_deleted = class.metadata.deletion_timestamp.is_some();
        let mut edited = (*class).clone();
        if !is_deleted && !is_kept {
            edited.finalizers_mut().push(finalizer::NODE_CLASS.into());
        } else if is_deleted && is_kept {
            if context
                .state()
                .claims
                .objects()
                .any(|claim| claim.spec.node_class_ref.name == name)
            {
                return Ok(());
            }
            profile::delete(context, &class).await?;
            edited
                .finalizers_mut()
                .retain(|own| own != finalizer::NODE_CLASS);
        }
        if edited.metadata != class.metadata {
            context.write(Write::Class(&class, &edited)).await?;
        }
    }
    let Some(class) = current().filter(|class| class.metadata.deletion_timestamp.is_none()) else {
        return Ok(());
    };
    let status = {
        let state = context.state();
        let refusal = state.dry_run_refusal(&class);
        (state.resolution(&class))
            .map(|resolved| resolved.status_of(&class, refusal, context.now()))
    };
    if status.is_some() && status != class.status {
        context
            .write(Write::ClassStatus(
                &class,
                &EC2NodeClass {
                    status,
                    ..(*class).clone()
                },
            ))
            .await?;
    }
    Ok(())
}
