//! The planner's input, from the state.

use std::collections::HashMap;
use std::sync::Arc;

use davit_api::NodePool;
use davit_api::convert::{self, Access, VolumeSource};
use davit_api::inventory::SubnetRecord;
use davit_api::names::condition;
use davit_capacity::{self as capacity, Catalogue, Input, PodGroup};
use jiff::Timestamp;

use crate::cluster::{Key, Target};
use crate::state::{ClaimRecord, Deletion, PodRecord, State, Unready};
use crate::{Options, ledger};

/// For fewer pods the allowance is often a whole node, which can as well be launched once it is needed.
const FEWEST_PODS_WITH_ALLOWANCE: usize = 30;

/// The planner's input, and what is needed to act on its answer.
pub(crate) struct PlanningInput {
    pub(crate) input: Input,
    /// The pods of each of the input's groups. That of a CapacityBuffer has none.
    pub(super) members: Vec<Vec<Target>>,
    pub(crate) pools: Vec<Arc<NodePool>>,
    /// Why pools were left out.
    pub(super) unready: Vec<String>,
    /// Whether a pool was left out that may be usable in a moment.
    pub(crate) is_provisional: bool,
}

/// Which of the pods that need nodes are planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    Usual,
    /// Those that kube-scheduler keeps off nodes where they seem to fit. The nodes that were Ready
    /// before this time take none of them.
    Refused {
        ready_before: Timestamp,
    },
}

/// The pods that wait for a node, and those that are about to lose theirs.
pub(super) fn pods_needing_nodes(state: &State) -> impl Iterator<Item = (&Key, &PodRecord)> {
    let leaving = state.claims.iter().filter(|record| record.is_deleting());
    let displaced = leaving
        .flat_map(|record| state.nodes_of(record))
        .flat_map(|node| state.pods.on(&node.facts.name))
        .filter(|(_, pod)| is_displaced(pod));
    (state.pods.waiting().chain(displaced)).filter(|(_, pod)| state.serves(&pod.group.pod))
}

/// Whether a pod of a leaving node will be made again elsewhere.
fn is_displaced(pod: &PodRecord) -> bool {
    pod.is_movable() && pod.has_controller && !pod.stays_during_drain()
}

/// Why no new node would get this pod running, if so.
pub(super) fn obstacle(state: &State, key: &Key, pod: &PodRecord) -> Option<String> {
    if pod.has_resource_claims {
        return Some(
            "it has resourceClaims, and davit cannot tell which nodes would have their devices"
                .into(),
        );
    }
    let (storage, namespace) = (&state.storage, &key.namespace);
    if let Some(problem) = storage.problem(namespace, &pod.volumes) {
        return Some(problem.to_string());
    }
    pod.volumes.iter().find_map(|volume| {
        let VolumeSource::Claim(name) = volume else {
            return None;
        };
        if let Some(why) = storage.unusable_claim(namespace, name) {
            return Some(format!("PersistentVolumeClaim {name} {why}"));
        }
        if storage.access(namespace, name) != Access::OnePod {
            return None;
        }
        let (user, _) = state.pods.in_namespace(namespace).find(|(other, user)| {
            *other != key && user.node.is_some() && user.volumes.contains(volume)
        })?;
        Some(format!(
            "PersistentVolumeClaim {name} is ReadWriteOncePod, and pod {user} uses it"
        ))
    })
}

impl PlanningInput {
    /// `None` until the subnets and the catalogue are known.
    pub(crate) fn of(state: &State, options: &Options) -> Option<Self> {
        Self::select(state, options, Selection::Usual)
    }

    pub(super) fn select(state: &State, options: &Options, selection: Selection) -> Option<Self> {
        let (network, catalogue) = (ledger::network(state)?, state.catalogue.clone()?);
        let subnets = ledger::subnets(state, network, options.address_margin);
        let watched = subnets
            .iter()
            .filter(|subnet| network.watched.contains(&subnet.id));
        let mut planning = Self {
            input: Input {
                evictions: Vec::new(),
                nodes: nodes(state, &catalogue, selection),
                catalogue,
                pods: Vec::new(),
                daemon_sets: state.daemon_sets(),
                pools: Vec::new(),
                commitments: state.unused_commitments(state.priced_at, |_| true),
                blocked: state.unavailable.blocked(),
                subnets: watched.map(SubnetRecord::for_planner).collect(),
                zones: Vec::new(),
                cni: network.cni.clone(),
                namespaces: state.namespaces.clone(),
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
        planning.add_pods(state, selection);
        planning.add_pools(state);
        Some(planning)
    }

    fn add_pods(&mut self, state: &State, selection: Selection) {
        let is_selected = |(key, pod): &(&Key, &PodRecord)| {
            let is_refused =
                !state.refused.is_empty() && state.refused.contains(&pod.revision_key());
            is_refused != (selection == Selection::Usual) && obstacle(state, key, pod).is_none()
        };
        let mut positions = HashMap::new();
        for (key, pod) in pods_needing_nodes(state).filter(is_selected) {
            let group = state.pod_to_place(key, pod);
            let at = *positions
                .entry((&pod.group.workload, Arc::clone(&group.pod)))
                .or_insert(self.members.len());
            if at == self.members.len() {
                self.input.pods.push(PodGroup { count: 0, ..group });
                self.members.push(Vec::new());
            }
            self.input.pods[at].count += 1;
            self.members[at].push(pod.target(key));
        }
    }

    /// Many pods get the allowance. On the tightest packing, kube-scheduler would leave some of them
    /// to wait for a second round of small nodes, which cost more than the allowance does. While nodes
    /// boot, their pods are planned again and again, and must be found to fit on them.
    pub(super) fn allow_for_scheduler(&mut self) {
        let pods: usize = self.members.iter().map(Vec::len).sum();
        self.input.options.allowance = pods >= FEWEST_PODS_WITH_ALLOWANCE;
        self.input.options.tries_scheduler = true;
    }

    pub(super) fn add_buffers(&mut self, state: &State) {
        self.input.pods.extend(state.buffers.iter().cloned());
        self.members.resize(self.input.pods.len(), Vec::new());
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

fn nodes(state: &State, catalogue: &Catalogue, selection: Selection) -> Vec<capacity::Node> {
    let owner = |name: &str| state.owner_of(state.nodes.get(name)?);
    let pods_on = |name: &str| {
        let is_leaving = owner(name).is_some_and(ClaimRecord::is_deleting);
        let staying =
            (state.pods.on(name)).filter(|(_, pod)| !is_leaving || pod.stays_during_drain());
        convert::group(staying.map(|(key, pod)| state.pod_in_place(key, pod)))
    };
    let claims = (state.claims.iter())
        .filter(|record| record.local.deletion != Some(Deletion::Accepted) || record.is_deleting());
    // kube-scheduler fills nodes whatever their subnets have left, so that is no constraint here.
    let mut nodes = convert::planner_nodes(
        state.nodes.iter().map(|node| &node.facts),
        claims.map(|record| &*record.claim),
        pods_on,
        catalogue,
        &[],
    );
    for node in &mut nodes {
        node.volume_limits = state.storage.volume_limits(&node.name);
        if let Selection::Refused { ready_before } = selection {
            node.unschedulable |= state.nodes.get(&node.name).is_some()
                && owner(&node.name).is_none_or(|record| {
                    (record.since(condition::INITIALIZED)).is_some_and(|at| at <= ready_before)
                });
        }
    }
    nodes
}
