//! Launches and ends the machines of one pool, of either kind.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::NodePool;
use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_capacity::{self as capacity, Input, Pool, Resources};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;

use super::roll::{self, Goal};
use super::snapshot::PoolSnapshot;
use super::{CONCURRENT_REQUESTS, spread};
use crate::cluster::{ClusterError, Key, Target};
use crate::context::Context;
use crate::ledger;
use crate::provision::name_claim;
use crate::state::{State, Unready};

/// How soon a pool that could not have all its machines is planned again.
const SHORTFALL_PAUSE: Duration = Duration::from_secs(10);
/// How long a claim whose creation had no clear answer may take to show in the watch.
const UNCONFIRMED_CLAIM_WAIT: Duration = Duration::from_secs(30);

/// How long a pool stands still for a class that is new or has changed, or after a restart.
const CLASS_WAIT: Duration = Duration::from_secs(30);

/// What is kept between the passes of one pool. Losing it only brings the next attempt forward.
#[derive(Default)]
pub(super) struct RetryState {
    /// Why the last launch fell short.
    pub(super) shortfall: Option<String>,
    retry_at: Timestamp,
    class_unknown_since: Option<Timestamp>,
    /// Claims that may have been created, and until when they are waited for.
    unconfirmed_claims: BTreeMap<String, Timestamp>,
}

impl RetryState {
    /// Whether to wait for the pool's class, without which an outdated machine looks like any other.
    pub(super) fn awaits_class(&mut self, state: &State, pool: &NodePool, now: Timestamp) -> bool {
        let class = state.launchable(&pool.spec.template.spec.node_class_ref.name);
        if !matches!(class, Err(Unready::Unresolved)) {
            self.class_unknown_since = None;
            return false;
        }
        now < *self.class_unknown_since.get_or_insert(now) + CLASS_WAIT
    }

    /// Whether the pool may have a claim that the state does not show yet.
    pub(super) fn has_unconfirmed_claims(&mut self, state: &State, now: Timestamp) -> bool {
        (self.unconfirmed_claims)
            .retain(|name, until| *until > now && state.claims.get(name).is_none());
        !self.unconfirmed_claims.is_empty()
    }
}

/// What a pool's new claims are made from.
pub(super) struct ClaimSource<'a> {
    pub(super) key: &'a Key,
    /// What events are about.
    pub(super) target: &'a Target,
    pub(super) pool: &'a NodePool,
    /// More for each claim. They are no part of the template, so a change to them rolls nothing.
    pub(super) annotations: BTreeMap<String, String>,
}

/// Takes one step towards the goal. Returns whether the pool was there already.
///
/// `sizing` gives the pool as the planner needs it, unless its class cannot launch.
pub(super) async fn reconcile(
    context: &Context,
    retry: &mut RetryState,
    source: &ClaimSource<'_>,
    (goal, snapshot): (Goal, &PoolSnapshot),
    sizing: impl FnOnce(&State) -> Option<Pool>,
) -> Result<bool, ClusterError> {
    let steps = roll::decide(goal, &snapshot.members);
    let surplus = format!("its pool is to have {} machines", goal.replicas);
    let surplus = (steps.surplus.iter()).map(|at| (*at, "ScaledDown", surplus.as_str()));
    let replaced = steps.replaced.iter().map(|at| {
        let why = snapshot.members[*at].outdated.as_deref();
        (*at, "Replaced", why.unwrap_or_default())
    });
    let machine_deleted =
        (0..snapshot.observed.len()).filter(|at| snapshot.observed[*at].machine_deleted);
    let machine_deleted =
        machine_deleted.map(|at| (at, "MachineDeleted", "its DavitMachine was deleted"));
    let ended = end(
        context,
        snapshot,
        surplus.chain(replaced).chain(machine_deleted),
    )
    .await;
    if steps.launch == 0 {
        (retry.shortfall, retry.retry_at) = (None, Timestamp::MIN);
    } else if let Some(input) = input(context, retry, source.key, sizing) {
        launch(context, retry, source, &input, snapshot, steps.launch).await;
    }
    ended?;
    let counts = snapshot.counts();
    let sizes = [snapshot.members.len(), counts.available, counts.up_to_date];
    Ok(sizes == [goal.replicas; 3])
}

/// Ends every machine of a pool that is being deleted.
pub(super) async fn end_all(
    context: &Context,
    snapshot: &PoolSnapshot,
) -> Result<(), ClusterError> {
    let all = 0..snapshot.observed.len();
    let live =
        all.filter(|at| !snapshot.members[*at].leaving || snapshot.observed[*at].machine_deleted);
    let endings = live.map(|at| (at, "PoolDeleted", "its pool is being deleted"));
    end(context, snapshot, endings).await
}

async fn end<'a>(
    context: &Context,
    snapshot: &PoolSnapshot,
    endings: impl Iterator<Item = (usize, &'static str, &'a str)>,
) -> Result<(), ClusterError> {
    let endings =
        endings.map(|(at, reason, why)| context.disrupt(&snapshot.observed[at].claim, reason, why));
    let endings: Vec<_> = endings.collect();
    let outcomes = stream::iter(endings).buffer_unordered(CONCURRENT_REQUESTS);
    outcomes.collect::<Vec<_>>().await.into_iter().collect()
}

/// `None` while it is too early to launch.
fn input(
    context: &Context,
    retry: &mut RetryState,
    key: &Key,
    sizing: impl FnOnce(&State) -> Option<Pool>,
) -> Option<Input> {
    let (mut state, now) = (context.state(), context.now());
    state.unavailable.expire(now);
    if retry.has_unconfirmed_claims(&state, now)
        || now < retry.retry_at
        || state.unavailable.is_paused(&key.to_string())
    {
        return None;
    }
    let network = ledger::network(&state)?;
    let subnets = ledger::subnets(&state, network, context.options.address_margin);
    let pool = Pool {
        // The goal already accounts for the pool's limits.
        in_use: Resources::default(),
        limits: Resources::default(),
        ..sizing(&state)?
    };
    Some(Input {
        evictions: Vec::new(),
        catalogue: state.catalogue.clone()?,
        daemon_sets: state.daemon_sets(),
        commitments: state.unused_commitments(now, |_| true),
        blocked: state.unavailable.blocked(),
        subnets: subnets.iter().map(SubnetRecord::for_planner).collect(),
        cni: network.cni.clone(),
        namespaces: state.namespaces.clone(),
        options: capacity::Options {
            allowance: false,
            ..capacity::Options::default()
        },
        pools: vec![pool],
        pods: Vec::new(),
        nodes: Vec::new(),
        zones: Vec::new(),
    })
}

async fn launch(
    context: &Context,
    retry: &mut RetryState,
    source: &ClaimSource<'_>,
    input: &Input,
    snapshot: &PoolSnapshot,
    wanted: usize,
) {
    let (nodes, now) = (
        spread::place(input, &snapshot.members, wanted),
        context.now(),
    );
    retry.shortfall = (nodes.len() < wanted).then(|| {
        let unavailable_cause = context
            .state()
            .unavailable
            .latest_cause()
            .map(str::to_owned);
        spread::shortfall(input, unavailable_cause.as_deref())
    });
    let claims = nodes.iter().enumerate().map(|(at, node)| {
        let mut claim = davit_api::node_claim(node, source.pool, input);
        let occasion = (&context.options.identity, &source.target.uid, now, at);
        name_claim(&mut claim, &source.key.name, &occasion);
        claim.annotations_mut().extend(source.annotations.clone());
        if claim.machine_pool().is_some() {
            claim.labels_mut().remove(label::NODE_POOL);
        }
        async move {
            context
                .create_claim(&claim)
                .await
                .map_err(|error| (claim.name_any(), error))
        }
    });
    let claims: Vec<_> = claims.collect();
    let outcomes = stream::iter(claims).buffer_unordered(CONCURRENT_REQUESTS);
    let outcomes: Vec<_> = outcomes.collect().await;
    for (name, error) in outcomes.into_iter().filter_map(Result::err) {
        retry.shortfall = Some(format!("cannot create a NodeClaim: {error}"));
        retry
            .unconfirmed_claims
            .insert(name, context.now() + UNCONFIRMED_CLAIM_WAIT);
    }
    if let Some(shortfall) = &retry.shortfall {
        retry.retry_at = now + SHORTFALL_PAUSE;
        (context.events).warn(source.target.clone(), "FailedScaleUp", shortfall);
    }
}
