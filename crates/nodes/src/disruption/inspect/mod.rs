//! What the controller would do with a cluster's nodes, and why, for people and programs.

mod reading;
mod reports;

use std::collections::BTreeMap;

use davit_api::names::{condition, label};
use davit_capacity::{CapacityType, Labels, NodePrice, PODS, Resources, Usd};
use jiff::Timestamp;
use kube::ResourceExt;

pub use self::reports::{
    DisruptionReport, Explanation, NodeOutcome, NodeReport, NodesReport, PodReport, PoolReport,
    SurgeReport,
};
use super::blocker::Blocker;
use super::decide::{self, Decision};
use super::search::Search;
use super::simulate::{Scope, Simulation};
use super::snapshot::Snapshot;
use crate::Options;
use crate::cluster::ClusterError;
use crate::state::{ClaimRecord, NodeRecord, State};
pub use crate::stored::Reason;
use crate::surge::{paused_until, terms};

const SCHEMA_VERSION: u32 = 1;

/// A cluster's objects at one moment.
#[derive(Default)]
pub struct Inspector {
    state: State,
    holds: Vec<String>,
    warnings: Vec<String>,
}

/// Why a cluster cannot be inspected.
#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    /// A request failed.
    #[error("cannot read the cluster's {0}: {1}")]
    Read(String, ClusterError),
    /// What the controller has published cannot be read.
    #[error(transparent)]
    Inventory(#[from] davit_api::Error),
    /// A Node or a NodeClaim cannot be read.
    #[error("not every Node and NodeClaim of the cluster can be read")]
    Incomplete,
    /// No Node or NodeClaim has the name.
    #[error("the cluster has no Node or NodeClaim named {0:?}; `davit nodes` lists them")]
    NoSuchNode(String),
}

impl Inspector {
    pub(crate) fn of_state(state: State) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }

    fn snapshot(&self, min_saving: f64, now: Timestamp) -> Result<Snapshot, InspectError> {
        let mut options = Options::new("");
        options.min_saving = min_saving;
        Snapshot::of(&self.state, &options, &self.holds, now).ok_or(InspectError::Incomplete)
    }

    /// The consolidation that would be decided once timers, budgets and rollouts allow.
    fn eventual_decision(
        &self,
        min_saving: f64,
        now: Timestamp,
    ) -> Result<(Snapshot, Decision), InspectError> {
        let mut snapshot = self.snapshot(min_saving, now)?;
        let decision = decide::decide(&mut snapshot, &mut Search::ignoring_temporary_blockers());
        Ok((snapshot, decision))
    }

    /// The disruptions that one pass of the controller would start.
    pub fn disruptions(
        &self,
        min_saving: f64,
        now: Timestamp,
    ) -> Result<Vec<DisruptionReport>, InspectError> {
        let mut snapshot = self.snapshot(min_saving, now)?;
        let decision = decide::decide(&mut snapshot, &mut Search::default());
        Ok(reports(&snapshot, &decision))
    }

    /// Every node, and what would be done next.
    pub fn report(&self, min_saving: f64, now: Timestamp) -> Result<NodesReport, InspectError> {
        let hourly_saving = {
            let (snapshot, Decision { disruptions, .. }) =
                self.eventual_decision(min_saving, now)?;
            let savings = disruptions.iter().map(|found| {
                Usd(snapshot
                    .price(&found.simulation.sources)
                    .0
                    .saturating_sub(found.simulation.plan.hourly_cost.0))
            });
            savings.sum()
        };
        let mut snapshot = self.snapshot(min_saving, now)?;
        let decision = decide::decide(&mut snapshot, &mut Search::default());
        let nodes = self.nodes(&snapshot, &decision);
        let mut commitments = self.state.declared_commitments(now);
        let prices =
            (self.machines()).filter_map(|(node, record)| self.state.node_price(node, record));
        // A node in a capacity reservation is on the bill, though its removal would save nothing.
        let (reserved, others): (Vec<_>, Vec<_>) =
            prices.partition(|price| price.capacity_type == CapacityType::Reserved);
        let reserved: Usd = reserved.iter().map(NodePrice::total).sum();
        Ok(NodesReport {
            schema_version: SCHEMA_VERSION,
            hourly_cost: reserved + commitments.charge(&others) + commitments.fees(),
            commitment_hourly_cost: commitments.fees(),
            hourly_saving,
            price_source: snapshot.input.catalogue.describe_prices(),
            pools: PoolReport::all(&nodes),
            nodes,
            disruptions: reports(&snapshot, &decision),
            warnings: self.warnings.clone(),
        })
    }

    /// Where the pods of the Node or NodeClaim of this name would go, or what keeps it.
    pub fn explain(
        &self,
        name: &str,
        min_saving: f64,
        now: Timestamp,
    ) -> Result<Explanation, InspectError> {
        let name = self.full_name(name);
        let mut snapshot = self.snapshot(min_saving, now)?;
        let mut decision = decide::decide(&mut snapshot, &mut Search::default());
        let candidate = (0..snapshot.candidates.len()).find(|at| {
            snapshot.name(*at) == name || snapshot.candidates[*at].claim.name_any() == name
        });
        let mut disruption = None;
        if let Some(at) = candidate {
            let disruption_in = |snapshot: &Snapshot, decision: &Decision| {
                let found = decision
                    .disruptions
                    .iter()
                    .find(|found| found.simulation.sources.contains(&at))?;
                Some(report(snapshot, found.reason, &found.simulation))
            };
            disruption = disruption_in(&snapshot, &decision);
            if disruption.is_none() && decision.blocked.get(&at).is_some_and(Blocker::is_temporary)
            {
                let (later, decision) = self.eventual_decision(min_saving, now)?;
                disruption = disruption_in(&later, &decision);
            }
            disruption = disruption.or_else(|| simulate_alone(&mut snapshot, at, &mut decision));
        }
        let mut nodes = self.nodes(&snapshot, &decision).into_iter();
        let node = nodes.find(|node| node.name == name || node.claim.as_deref() == Some(name));
        let node = node.ok_or_else(|| InspectError::NoSuchNode(name.to_owned()))?;
        Ok(Explanation {
            schema_version: SCHEMA_VERSION,
            surges: self.surges(&node.name, now),
            node,
            disruption,
            warnings: self.warnings.clone(),
        })
    }

    /// The name of the one Node whose name starts with `name` and a dot, or else `name`.
    fn full_name<'a>(&'a self, name: &'a str) -> &'a str {
        let names = self.state.nodes.iter().map(|node| node.facts.name.as_str());
        let mut longer = names.filter(|own| own.split('.').next() == Some(name));
        match (longer.next(), longer.next()) {
            (Some(only), None) => only,
            _ => name,
        }
    }

    fn surges(&self, node: &str, now: Timestamp) -> Vec<SurgeReport> {
        let reports = self.state.pods.on(node).filter_map(|(key, pod)| {
            let (state, message) = match (terms(&self.state, key, pod, now)?, paused_until(pod, now)) {
                (Err(exclusion), _) => ("excluded", format!("no successor first: {exclusion}")),
                _ if pod.awaits_successor() => ("starting", "its successor is starting".into()),
                _ if pod.ready_since.is_none() => ("notReady", "no successor first: it is not Ready".into()),
                (_, Some(until)) => (
                    "failed",
                    format!("its last successor was given up, and the next is not tried before {until:.0}"),
                ),
                (_, None) => ("applies", "its successor is started first".into()),
            };
            Some(SurgeReport {
                pod: key.to_string(),
                state,
                message,
            })
        });
        reports.collect()
    }

    /// The Nodes, and the claims that have none yet.
    fn machines(&self) -> impl Iterator<Item = (Option<&NodeRecord>, Option<&ClaimRecord>)> {
        let state = &self.state;
        let joined = (state.nodes.iter()).map(|node| (Some(node), state.owner_of(node)));
        let coming = (state.claims.iter()).filter(|record| state.nodes_of(record).next().is_none());
        joined.chain(coming.map(|record| (None, Some(record))))
    }

    fn nodes(&self, snapshot: &Snapshot, decision: &Decision) -> Vec<NodeReport> {
        let due: BTreeMap<_, _> = (decision.disruptions.iter())
            .flat_map(|found| {
                found
                    .simulation
                    .sources
                    .iter()
                    .map(|at| (*at, found.reason))
            })
            .collect();
        let candidates: BTreeMap<_, _> = (0..snapshot.candidates.len())
            .map(|at| (snapshot.name(at), at))
            .collect();
        let reports = self.machines().map(|(node, record)| {
            let mut report = self.describe(snapshot, node, record);
            let candidate = candidates.get(report.name.as_str()).copied();
            report.drift = candidate.and_then(|at| snapshot.candidates[at].drift.clone());
            let blocker = match (record, candidate) {
                (None, _) => Some(&Blocker::Unmanaged),
                (Some(_), None) => Some(&Blocker::Starting),
                (Some(_), Some(at)) => decision.blocked.get(&at),
            };
            (report.outcome, report.cause, report.message) = outcome(
                record,
                candidate.and_then(|at| due.get(&at).copied()),
                blocker,
            );
            report
        });
        reports.collect()
    }

    fn describe(
        &self,
        snapshot: &Snapshot,
        node: Option<&NodeRecord>,
        record: Option<&ClaimRecord>,
    ) -> NodeReport {
        let claim = record.map(|record| &*record.claim);
        let none = Labels::new();
        let labels = node
            .map(|node| &node.facts.labels)
            .or(claim.map(ResourceExt::labels))
            .unwrap_or(&none);
        let pods = || {
            node.into_iter()
                .flat_map(|node| self.state.pods.on(&node.facts.name))
        };
        let mut requested = Resources::default().with(PODS, pods().count() as i64);
        pods().for_each(|(_, pod)| requested.add(&pod.group.pod.requests, 1));
        let allocatable = node
            .map(|node| node.facts.allocatable.clone())
            .unwrap_or_default();
        let instance = labels
            .get(label::INSTANCE_TYPE)
            .and_then(|name| snapshot.input.catalogue.get(name));
        let addressed = pods()
            .filter(|(_, pod)| !pod.group.pod.host_network)
            .count() as u32;
        let max_pods = u32::try_from(allocatable.get(PODS))
            .ok()
            .filter(|most| *most > 0);
        let reservation = record.and_then(|record| record.reservation.as_ref());
        NodeReport {
            name: node
                .map(|node| node.facts.name.clone())
                .or(claim.map(ResourceExt::name_any))
                .unwrap_or_default(),
            claim: claim.map(ResourceExt::name_any),
            pool: [label::MACHINE_POOL, label::NODE_POOL]
                .iter()
                .find_map(|key| labels.get(*key))
                .cloned(),
            instance_type: labels.get(label::INSTANCE_TYPE).cloned(),
            zone: labels.get(label::ZONE).cloned(),
            capacity_type: CapacityType::of_node(labels),
            hourly_cost: self
                .state
                .node_price(node, record)
                .map(|price| price.total()),
            addresses: instance.zip(max_pods).map(|(instance, most)| {
                snapshot
                    .input
                    .cni
                    .addresses(instance, addressed, most)
                    .total()
            }),
            reserved: reservation.map(|held| {
                held.subnets
                    .values()
                    .map(|reserved| reserved.addresses)
                    .sum()
            }),
            requested,
            allocatable,
            drift: None,
            outcome: NodeOutcome::Kept,
            cause: "",
            message: String::new(),
        }
    }
}

fn outcome(
    record: Option<&ClaimRecord>,
    due: Option<Reason>,
    blocker: Option<&Blocker>,
) -> (NodeOutcome, &'static str, String) {
    let leaving = record.and_then(|record| record.disruption_state.leaving.as_ref());
    if let Some(record) = record.filter(|record| record.is_deleting()) {
        let drain = record
            .claim
            .status
            .as_ref()
            .and_then(|status| status.conditions.get(condition::DRAINED));
        let message = drain
            .map(|drain| drain.message.as_str())
            .filter(|message| !message.is_empty());
        let cause = leaving.map_or("Deleted", |leaving| leaving.reason.as_str());
        return (
            NodeOutcome::Draining,
            cause,
            message.unwrap_or("its machine is being ended").to_owned(),
        );
    }
    match (leaving, due, blocker) {
        (Some(leaving), ..) => (
            NodeOutcome::Leaving,
            leaving.reason.as_str(),
            "it is drained once its replacements are Ready and the budgets allow".into(),
        ),
        (None, Some(reason), _) => (
            NodeOutcome::Due,
            reason.as_str(),
            reason.explanation().into(),
        ),
        (None, None, Some(blocker)) => (NodeOutcome::Kept, blocker.code(), blocker.to_string()),
        (None, None, None) => (
            NodeOutcome::Kept,
            "notTried",
            "it has not had its turn in this pass".into(),
        ),
    }
}

/// Plans the pods of a node that is in no new disruption, and completes the verdict on it.
fn simulate_alone(
    snapshot: &mut Snapshot,
    at: usize,
    decision: &mut Decision,
) -> Option<DisruptionReport> {
    let candidate = &snapshot.candidates[at];
    let reason = decide::reasons(candidate)
        .next()
        .filter(|_| !candidate.is_leaving())?;
    let mut simulation = snapshot
        .simulate_without(&[at], reason, Scope::Allowance)
        .ok()?;
    let refusal = if reason == Reason::Underutilized {
        snapshot.saving_above_minimum(&mut simulation).err()
    } else {
        simulation.unplaced_pods()
    };
    if let Some(blocker) = refusal
        && decision.blocked.get(&at).is_none_or(Blocker::is_temporary)
    {
        decision.blocked.insert(at, blocker);
    }
    Some(report(snapshot, reason, &simulation))
}

fn reports(snapshot: &Snapshot, decision: &Decision) -> Vec<DisruptionReport> {
    decision
        .disruptions
        .iter()
        .map(|found| report(snapshot, found.reason, &found.simulation))
        .collect()
}

fn report(snapshot: &Snapshot, reason: Reason, simulation: &Simulation) -> DisruptionReport {
    let mut unsent: Vec<_> = simulation.pods.iter().map(|pods| pods.iter()).collect();
    let pod = |(key, from): &(crate::cluster::Key, usize),
               to_node: Option<&String>,
               to_new_node| PodReport {
        pod: key.to_string(),
        from: snapshot.name(*from).to_owned(),
        to_node: to_node.cloned(),
        to_new_node,
    };
    let present = simulation
        .plan
        .existing_nodes
        .iter()
        .map(|node| (&node.shares, Some(&node.node), None));
    let new = simulation
        .plan
        .new_nodes
        .iter()
        .enumerate()
        .map(|(at, node)| (&node.shares, None, Some(at)));
    let mut pods = Vec::new();
    for (shares, to_node, to_new_node) in present.chain(new) {
        for share in shares {
            let sent = unsent[share.group].by_ref().take(share.count as usize);
            pods.extend(sent.map(|sent| pod(sent, to_node, to_new_node)));
        }
    }
    pods.extend(
        unsent
            .into_iter()
            .flatten()
            .map(|left| pod(left, None, None)),
    );
    pods.sort_by(|a, b| a.pod.cmp(&b.pod));
    DisruptionReport {
        reason,
        nodes: simulation
            .sources
            .iter()
            .map(|at| snapshot.name(*at).to_owned())
            .collect(),
        hourly_cost_before: snapshot.price(&simulation.sources),
        hourly_cost_after: simulation.plan.hourly_cost,
        new_nodes: simulation.plan.new_nodes.clone(),
        pods,
    }
}
