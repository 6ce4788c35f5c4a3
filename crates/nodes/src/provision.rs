//! Turns pods that have no node into NodeClaims.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::convert::{self, VolumeSource};
use davit_api::{NodeClaim, NodePool};
use davit_capacity::{self as capacity, Cause, Input, Plan, PodGroup};
use futures::StreamExt;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use crate::cluster::{ClusterError, Key, Target};
use crate::context::{Context, target, wait};
use crate::ledger;
use crate::state::{Deletion, PodRecord, State, Unready};

const CONCURRENT_CREATES: usize = 16;
const CREATE_ATTEMPTS: u32 = 3;
/// A claim's name is its pool's and six characters, and must fit in a label.
const POOL_NAME_CHARACTERS: usize = 56;

/// The planner's input, and what is needed to act on its answer.
pub(crate) struct PlanningInput {
    pub(crate) input: Input,
    /// The pods of each of the input's groups.
    members: Vec<Vec<Target>>,
    pub(crate) pools: Vec<Arc<NodePool>>,
    /// Why pools were left out.
    unready: Vec<String>,
    /// Whether a pool was left out that may be usable in a moment.
    pub(crate) is_provisional: bool,
}

pub(crate) async fn run(context: &Context, stop: &CancellationToken) {
    loop {
        let expiry = context.state().unavailable.next_expiry();
        let interval = context.options.refresh_interval;
        wait(
            &context.signals.provision,
            expiry.map_or(interval, |at| context.until(at).min(interval)),
        )
        .await;
        let is_wanted = {
            let mut state = context.state();
            state.unavailable.expire(context.now());
            pods_needing_nodes(&state).next().is_some()
        };
        if !is_wanted {
            context.metrics.set_pods(0, 0);
            // Pods change all the time, and looking costs a pass over the claims.
            tokio::time::sleep(context.options.batch_idle / 20).await;
        } else if wait_for_batch(context, stop).await {
            Box::pin(provision(context)).await;
        }
    }
}

/// Waits until no new pod has come for a while. Returns whether to go on.
async fn wait_for_batch(context: &Context, stop: &CancellationToken) -> bool {
    let (opened, options) = (context.now(), &context.options);
    let mut quiet_since = opened;
    loop {
        tokio::time::sleep(
            context.until((quiet_since + options.batch_idle).min(opened + options.batch_max)),
        )
        .await;
        match context.state().last_new_pod {
            Some(at) if at > quiet_since && context.now() < opened + options.batch_max => {
                quiet_since = at
            }
            _ => return !stop.is_cancelled(),
        }
    }
}

/// The pods that wait for a node, and those that are about to lose theirs.
fn pods_needing_nodes(state: &State) -> impl Iterator<Item = (&Key, &PodRecord)> {
    let leaving = state.claims.iter().filter(|record| record.is_deleting());
    let nodes = leaving
        .filter_map(|record| record.claim.provider_id())
        .flat_map(|id| state.nodes.of_machine(id));
    let displaced = nodes
        .flat_map(|node| state.pods.on(&node.facts.name))
        .filter(|(_, pod)| is_displaced(pod));
    // No node helps a pod whose claim does not exist.
    let has_volumes = |key: &Key, pod: &PodRecord| {
        pod.volumes.iter().all(|volume| !matches!(volume, VolumeSource::Claim(name) if !state.storage.has_claim(&key.namespace, name)))
    };
    state
        .pods
        .waiting()
        .chain(displaced)
        .filter(move |(key, pod)| has_volumes(key, pod))
}

/// Whether a pod of a leaving node will be made again elsewhere.
fn is_displaced(pod: &PodRecord) -> bool {
    pod.is_movable() && pod.has_controller && !pod.stays_during_drain()
}

impl PlanningInput {
    /// `None` until the subnets and the catalogue are known.
    pub(crate) fn of(state: &State, margin: u32) -> Option<Self> {
        let (network, catalogue) = (ledger::network(state)?, state.catalogue.clone()?);
        let mut planning = Self {
            input: Input {
                catalogue: Arc::clone(&catalogue),
                pods: Vec::new(),
                daemon_sets: state.daemon_sets(),
                nodes: Vec::new(),
                pools: Vec::new(),
                blocked: state.unavailable.blocked(),
                subnets: Vec::new(),
                zones: Vec::new(),
                cni: network.cni.clone(),
                namespaces: state.namespaces.clone(),
                // These pods are here already, so there is no placement to make allowance for.
                options: capacity::Options {
                    allowance: false,
                    ..capacity::Options::default()
                },
            },
            members: Vec::new(),
            pools: Vec::new(),
            unready: Vec::new(),
            is_provisional: false,
        };
        planning.add_pods(state);
        planning.add_pools(state);
        let subnets = ledger::subnets(state, network, margin);
        planning.input.subnets = subnets
            .iter()
            .filter(|subnet| network.watched.contains(&subnet.id))
            .map(davit_api::inventory::SubnetRecord::for_planner)
            .collect();
        let pods_on = |name: &str| {
            let is_leaving = state
                .nodes
                .get(name)
                .and_then(|node| state.owner_of(node))
                .is_some_and(crate::state::ClaimRecord::is_deleting);
            let staying = state
                .pods
                .on(name)
                .filter(|(_, pod)| !is_leaving || pod.stays_during_drain());
            convert::group(staying.map(|(_, pod)| pod.group.clone()))
        };
        let nodes = state.nodes.iter().map(|node| &node.facts);
        let claims = state.claims.iter().filter(|record| {
            record.local.deletion != Some(Deletion::Accepted) || record.is_deleting()
        });
        // kube-scheduler fills nodes whatever their subnets have left, so that is no constraint here.
        planning.input.nodes = convert::planner_nodes(
            nodes,
            claims.map(|record| &*record.claim),
            pods_on,
            &catalogue,
            &[],
        );
        Some(planning)
    }

    fn add_pods(&mut self, state: &State) {
        let mut positions = HashMap::new();
        for (key, pod) in pods_needing_nodes(state) {
            let mut shape = Arc::clone(&pod.group.pod);
            let affinity = state.storage.affinity(&key.namespace, &pod.volumes);
            if !affinity.is_empty() {
                Arc::make_mut(&mut shape).volume_affinity = affinity;
            }
            let at = *positions
                .entry((&pod.group.workload, Arc::clone(&shape)))
                .or_insert(self.members.len());
            if at == self.members.len() {
                self.input
                    .pods
                    .push(PodGroup::new(&pod.group.workload, 0, shape));
                self.members.push(Vec::new());
            }
            self.input.pods[at].count += 1;
            self.members[at].push(pod.target(key));
        }
    }

    fn add_pools(&mut self, state: &State) {
        for (name, pool) in state
            .pools
            .iter()
            .filter(|(_, pool)| pool.metadata.deletion_timestamp.is_none())
        {
            match state.planner_pool(pool) {
                Ok(_) if state.unavailable.is_paused(name) => self.is_provisional = true,
                Ok(converted) => {
                    self.input.pools.push(converted);
                    self.pools.push(Arc::clone(pool));
                }
                Err(Unready::Unresolved) => self.is_provisional = true,
                Err(Unready::Invalid(why) | Unready::Class(why)) => self
                    .unready
                    .push(format!("NodePool {name} is not Ready: {why}")),
            }
        }
    }
}

async fn provision(context: &Context) {
    let planning = {
        let mut state = context.state();
        state.learn();
        state.pods.drop_unused_shapes();
        PlanningInput::of(&state, context.options.address_margin)
    };
    let Some(planning) = planning.filter(|planning| !planning.members.is_empty()) else {
        return;
    };
    let started = Instant::now();
    let plan = match capacity::plan(&planning.input) {
        Ok(plan) => plan,
        Err(error) => return tracing::warn!("cannot plan: {error}"),
    };
    context.metrics.planned(started.elapsed());
    let waiting = planning.input.pods.iter().map(|group| group.count).sum();
    context.metrics.set_pods(
        waiting,
        plan.unplaced.iter().map(|unplaced| unplaced.count).sum(),
    );
    if !planning.is_provisional {
        explain_unplaced(context, &planning, &plan);
    }

    let now = context.now();
    let claims = plan.new_nodes.iter().enumerate().filter_map(|(at, node)| {
        let pool = planning
            .pools
            .iter()
            .find(|pool| pool.name_any() == node.pool)
            // A pool of a fixed size launches its own machines.
            .filter(|pool| pool.spec.replicas.is_none())?;
        let mut claim = davit_api::node_claim(node, pool, &planning.input);
        name_claim(
            &mut claim,
            &node.pool,
            &(&context.options.identity, now, at),
        );
        Some(claim)
    });
    let claims: Vec<_> = claims.collect();
    drop((planning, plan));
    futures::stream::iter(claims)
        .for_each_concurrent(CONCURRENT_CREATES, |claim| create(context, claim))
        .await;
}

/// Names a claim after its pool. The suffix is a digest of `occasion`, which must differ for each
/// claim.
pub(crate) fn name_claim(claim: &mut NodeClaim, pool: &str, occasion: &impl serde::Serialize) {
    let stem: String = pool.chars().take(POOL_NAME_CHARACTERS).collect();
    let suffix = davit_api::digest(occasion);
    claim.metadata.name = Some(format!("{}-{}", stem.trim_end_matches('.'), &suffix[..6]));
    claim.metadata.generate_name = None;
}

/// Gives the pods that have no place an event. The pods of a group are alike, so it goes to the
/// last ones.
fn explain_unplaced(context: &Context, planning: &PlanningInput, plan: &Plan) {
    let mut without_event: Vec<_> = planning
        .members
        .iter()
        .map(|members| members.iter().rev())
        .collect();
    let unavailable_cause = context
        .state()
        .unavailable
        .latest_cause()
        .map(str::to_owned);
    for unplaced in &plan.unplaced {
        let mut parts = vec![unplaced.reason.as_str()];
        match unplaced.cause {
            Cause::Unavailable => parts.extend(unavailable_cause.as_deref()),
            _ if planning.unready.is_empty() => parts.push(&unplaced.fix),
            _ => parts.extend(planning.unready.iter().map(String::as_str)),
        }
        parts.retain(|part| !part.is_empty());
        let message = format!("no node can be launched for this pod: {}", parts.join("; "));
        let pods = unplaced
            .group
            .and_then(|group| without_event.get_mut(group))
            .into_iter()
            .flatten();
        for pod in pods.take(unplaced.count as usize) {
            context
                .events
                .warn(pod.clone(), "FailedProvisioning", &message);
        }
    }
}

/// A claim keeps its name through repeats, so a lost reply cannot make two of it.
pub(crate) async fn create(context: &Context, claim: NodeClaim) {
    for attempt in 1..=CREATE_ATTEMPTS {
        match context.create_claim(&claim).await {
            Ok(()) => return,
            Err(ClusterError::Conflict) => break,
            Err(error) => tracing::warn!("cannot create NodeClaim {}: {error}", target(&claim).key),
        }
        tokio::time::sleep(context.backoff(attempt)).await;
    }
    // Time for the watch to show the claim, if it was made after all.
    tokio::time::sleep(Duration::from_secs(2)).await;
    context.signals.provision.notify_one();
}
