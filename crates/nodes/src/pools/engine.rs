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
use super::survey::Survey;
use super::{CONCURRENT_REQUESTS, spread};
use crate::cluster::{ClusterError, Key, Target};
use crate::context::Context;
use crate::ledger;
use crate::provision::name_claim;
use crate::state::{State, Unready};

/// How soon a pool that could not have all its machines is planned again.
const SHORTFALL_PAUSE: Duration = Duration::from_secs(10);
/// How long a claim whose creation had no clear answer may take to show in the watch.
const DOUBT: Duration = Duration::from_secs(30);

/// How long a pool stands still for a class that is new or has changed, or after a restart.
const CLASS_WAIT: Duration = Duration::from_secs(30);

/// What is kept between the passes of one pool. Losing it only brings the next attempt forward.
#[derive(Default)]
pub(super) struct Memory {
    /// Why the last launch fell short.
    pub(super) shortfall: Option<String>,
    retry_at: Timestamp,
    class_unknown_since: Option<Timestamp>,
    /// Claims that may have been created, and until when they are waited for.
    doubtful: BTreeMap<String, Timestamp>,
}

impl Memory {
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
    pub(super) fn is_in_doubt(&mut self, state: &State, now: Timestamp) -> bool {
        (self.doubtful).retain(|name, until| *until > now && state.claims.get(name).is_none());
        !self.doubtful.is_empty()
    }
}

/// What a pool's new claims are made from.
pub(super) struct Source<'a> {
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
pub(super) async fn keep(
    context: &Context,
    memory: &mut Memory,
    source: &Source<'_>,
    (goal, survey): (Goal, &Survey),
    sizing: impl FnOnce(&State) -> Option<Pool>,
) -> Result<bool, ClusterError> {
    let steps = roll::decide(goal, &survey.members);
    let surplus = format!("its pool is to have {} machines", goal.replicas);
    let surplus = (steps.surplus.iter()).map(|at| (*at, "ScaledDown", surplus.as_str()));
    let replaced = steps.replaced.iter().map(|at| {
        let why = survey.members[*at].outdated.as_deref();
        (*at, "Replaced", why.unwrap_or_default())
    });
    let dismissed = (0..survey.seen.len()).filter(|at| survey.seen[*at].dismissed);
    let dismissed = dismissed.map(|at| (at, "MachineDeleted", "its DavitMachine was deleted"));
    let ended = end(context, survey, surplus.chain(replaced).chain(dismissed)).await;
    if steps.launch == 0 {
        (memory.shortfall, memory.retry_at) = (None, Timestamp::MIN);
    } else if let Some(input) = input(context, memory, source.key, sizing) {
        launch(context, memory, source, &input, survey, steps.launch).await;
    }
    ended?;
    let counts = survey.counts();
    let sizes = [survey.members.len(), counts.available, counts.up_to_date];
    Ok(sizes == [goal.replicas; 3])
}

/// Ends every machine of a pool that is being deleted.
pub(super) async fn end_all(context: &Context, survey: &Survey) -> Result<(), ClusterError> {
    let all = 0..survey.seen.len();
    let live = all.filter(|at| !survey.members[*at].leaving || survey.seen[*at].dismissed);
    let endings = live.map(|at| (at, "PoolDeleted", "its pool is being deleted"));
    end(context, survey, endings).await
}

async fn end<'a>(
    context: &Context,
    survey: &Survey,
    endings: impl Iterator<Item = (usize, &'static str, &'a str)>,
) -> Result<(), ClusterError> {
    let endings = endings.map(|(at, reason, why)| context.end(&survey.seen[at].claim, reason, why));
    let endings: Vec<_> = endings.collect();
    let outcomes = stream::iter(endings).buffer_unordered(CONCURRENT_REQUESTS);
    outcomes.collect::<Vec<_>>().await.into_iter().collect()
}

/// `None` while it is too early to launch.
fn input(
    context: &Context,
    memory: &mut Memory,
    key: &Key,
    sizing: impl FnOnce(&State) -> Option<Pool>,
) -> Option<Input> {
    let (mut state, now) = (context.state(), context.now());
    state.outages.expire(now);
    if memory.is_in_doubt(&state, now)
        || now < memory.retry_at
        || state.outages.is_paused(&key.to_string())
    {
        return None;
    }
    let network = ledger::network(&state)?;
    let subnets = ledger::subnets(&state, network, context.options.address_margin);
    let pool = Pool {
        // The goal has them in it.
        in_use: Resources::default(),
        limits: Resources::default(),
        ..sizing(&state)?
    };
    Some(Input {
        catalogue: state.catalogue.clone()?,
        daemon_sets: state.daemon_sets(),
        blocked: state.outages.blocked(),
        subnets: subnets.iter().map(SubnetRecord::for_planner).collect(),
        cni: network.cni.clone(),
        namespaces: state.namespaces.clone(),
        options: capacity::Options { allowance: false },
        pools: vec![pool],
        pods: Vec::new(),
        nodes: Vec::new(),
        zones: Vec::new(),
    })
}

async fn launch(
    context: &Context,
    memory: &mut Memory,
    source: &Source<'_>,
    input: &Input,
    survey: &Survey,
    wanted: usize,
) {
    let (nodes, now) = (spread::place(input, &survey.members, wanted), context.now());
    memory.shortfall = (nodes.len() < wanted).then(|| {
        let outage = context.state().outages.latest_cause().map(str::to_owned);
        spread::shortfall(input, outage.as_deref())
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
        memory.shortfall = Some(format!("cannot create a NodeClaim: {error}"));
        memory.doubtful.insert(name, context.now() + DOUBT);
    }
    if let Some(shortfall) = &memory.shortfall {
        memory.retry_at = now + SHORTFALL_PAUSE;
        (context.events).warn(source.target.clone(), "FailedScaleUp", shortfall);
    }
}
