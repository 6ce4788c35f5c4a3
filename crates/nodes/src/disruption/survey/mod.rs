//! What the controller would do with a cluster's nodes, and why, for people and programs.

mod reading;
mod reports;

use std::collections::BTreeMap;

use davit_api::names::{condition, label};
use davit_capacity::{Labels, PODS, Resources, Usd};
use jiff::Timestamp;
use kube::ResourceExt;

pub use self::reports::{Explanation, Fate, MoveReport, NodeReport, PodReport, Survey};
use super::decide::{self, Decision, Search};
use super::keep::Keep;
use super::scene::{Scene, capacity_type, price};
use super::trial::{Means, Trial};
use crate::Options;
use crate::cluster::ClusterError;
use crate::state::{ClaimRecord, NodeRecord, State};
pub use crate::stored::Reason;

const SCHEMA_VERSION: u32 = 1;

/// A cluster's objects at one moment.
#[derive(Default)]
pub struct Snapshot {
    state: State,
    holds: Vec<String>,
    warnings: Vec<String>,
}

/// Why a cluster cannot be surveyed.
#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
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

impl Snapshot {
    fn scene(&self, min_saving: f64, now: Timestamp) -> Result<Scene, SurveyError> {
        let mut options = Options::new("");
        options.min_saving = min_saving;
        Scene::of(&self.state, &options, &self.holds, now).ok_or(SurveyError::Incomplete)
    }

    /// The consolidation that would be decided once timers, budgets and rollouts allow.
    fn in_the_end(
        &self,
        min_saving: f64,
        now: Timestamp,
    ) -> Result<(Scene, Decision), SurveyError> {
        let mut scene = self.scene(min_saving, now)?;
        let decision = decide::decide(&mut scene, &mut Search::patient());
        Ok((scene, decision))
    }

    /// The moves that one pass of the controller would start.
    pub fn moves(&self, min_saving: f64, now: Timestamp) -> Result<Vec<MoveReport>, SurveyError> {
        let mut scene = self.scene(min_saving, now)?;
        let decision = decide::decide(&mut scene, &mut Search::default());
        Ok(reports(&scene, &decision))
    }

    /// Every node, and what would be done next.
    pub fn survey(&self, min_saving: f64, now: Timestamp) -> Result<Survey, SurveyError> {
        let hourly_saving = {
            let (scene, Decision { moves, .. }) = self.in_the_end(min_saving, now)?;
            let savings = moves.iter().map(|found| {
                Usd(scene
                    .price(&found.trial.sources)
                    .0
                    .saturating_sub(found.trial.plan.hourly_cost.0))
            });
            savings.sum()
        };
        let mut scene = self.scene(min_saving, now)?;
        let decision = decide::decide(&mut scene, &mut Search::default());
        let nodes = self.nodes(&scene, &decision);
        Ok(Survey {
            schema_version: SCHEMA_VERSION,
            hourly_cost: nodes.iter().filter_map(|node| node.hourly_cost).sum(),
            hourly_saving,
            price_source: scene.input.catalogue.price_source().to_owned(),
            nodes,
            moves: reports(&scene, &decision),
            warnings: self.warnings.clone(),
        })
    }

    /// Where the pods of the Node or NodeClaim of this name would go, or what keeps it.
    pub fn explain(
        &self,
        name: &str,
        min_saving: f64,
        now: Timestamp,
    ) -> Result<Explanation, SurveyError> {
        let mut scene = self.scene(min_saving, now)?;
        let mut decision = decide::decide(&mut scene, &mut Search::default());
        let member = (0..scene.members.len())
            .find(|at| scene.name(*at) == name || scene.members[*at].claim.name_any() == name);
        let mut way_out = None;
        if let Some(at) = member {
            let move_in = |scene: &Scene, decision: &Decision| {
                let found = decision
                    .moves
                    .iter()
                    .find(|found| found.trial.sources.contains(&at))?;
                Some(report(scene, found.reason, &found.trial))
            };
            way_out = move_in(&scene, &decision);
            if way_out.is_none() && decision.kept.get(&at).is_some_and(Keep::passes) {
                let (later, decision) = self.in_the_end(min_saving, now)?;
                way_out = move_in(&later, &decision);
            }
            way_out = way_out.or_else(|| what_if(&mut scene, at, &mut decision));
        }
        let mut nodes = self.nodes(&scene, &decision).into_iter();
        let node = nodes.find(|node| node.name == name || node.claim.as_deref() == Some(name));
        Ok(Explanation {
            schema_version: SCHEMA_VERSION,
            node: node.ok_or_else(|| SurveyError::NoSuchNode(name.to_owned()))?,
            way_out,
            warnings: self.warnings.clone(),
        })
    }

    fn nodes(&self, scene: &Scene, decision: &Decision) -> Vec<NodeReport> {
        let state = &self.state;
        let due: BTreeMap<_, _> = (decision.moves.iter())
            .flat_map(|found| found.trial.sources.iter().map(|at| (*at, found.reason)))
            .collect();
        let members: BTreeMap<_, _> = (0..scene.members.len())
            .map(|at| (scene.name(at), at))
            .collect();
        let joined = state
            .nodes
            .iter()
            .map(|node| (Some(node), state.owner_of(node)));
        let coming = state
            .claims
            .iter()
            .filter(|record| state.nodes_of(record).next().is_none());
        let reports =
            joined
                .chain(coming.map(|record| (None, Some(record))))
                .map(|(node, record)| {
                    let mut report = self.describe(scene, node, record);
                    let member = members.get(report.name.as_str()).copied();
                    report.drift = member.and_then(|at| scene.members[at].drift.clone());
                    let keep = match (record, member) {
                        (None, _) => Some(&Keep::Unmanaged),
                        (Some(_), None) => Some(&Keep::Starting),
                        (Some(_), Some(at)) => decision.kept.get(&at),
                    };
                    (report.fate, report.cause, report.message) =
                        fate(record, member.and_then(|at| due.get(&at).copied()), keep);
                    report
                });
        reports.collect()
    }

    fn describe(
        &self,
        scene: &Scene,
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
            .and_then(|name| scene.input.catalogue.get(name));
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
            capacity_type: capacity_type(labels),
            hourly_cost: price(&scene.input.catalogue, labels),
            addresses: instance.zip(max_pods).map(|(instance, most)| {
                scene.input.cni.addresses(instance, addressed, most).total()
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
            fate: Fate::Kept,
            cause: "",
            message: String::new(),
        }
    }
}

fn fate(
    record: Option<&ClaimRecord>,
    due: Option<Reason>,
    keep: Option<&Keep>,
) -> (Fate, &'static str, String) {
    let leaving = record.and_then(|record| record.mark.leaving.as_ref());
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
            Fate::Draining,
            cause,
            message.unwrap_or("its machine is being ended").to_owned(),
        );
    }
    match (leaving, due, keep) {
        (Some(leaving), ..) => (
            Fate::Leaving,
            leaving.reason.as_str(),
            "it is drained once its replacements are Ready and the budgets allow".into(),
        ),
        (None, Some(reason), _) => (Fate::Due, reason.as_str(), reason.explanation().into()),
        (None, None, Some(keep)) => (Fate::Kept, keep.code(), keep.to_string()),
        (None, None, None) => (
            Fate::Kept,
            "notTried",
            "it has not had its turn in this pass".into(),
        ),
    }
}

/// Plans the pods of a node that is in no new move, and completes the verdict on it.
fn what_if(scene: &mut Scene, at: usize, decision: &mut Decision) -> Option<MoveReport> {
    let member = &scene.members[at];
    let reason = decide::reasons(member)
        .next()
        .filter(|_| !member.is_leaving())?;
    let mut trial = scene.try_without(&[at], Means::Allowance).ok()?;
    let refusal = if reason == Reason::Underutilized {
        scene.merit(&mut trial).err()
    } else {
        trial.misfit()
    };
    if let Some(keep) = refusal
        && decision.kept.get(&at).is_none_or(Keep::passes)
    {
        decision.kept.insert(at, keep);
    }
    Some(report(scene, reason, &trial))
}

fn reports(scene: &Scene, decision: &Decision) -> Vec<MoveReport> {
    decision
        .moves
        .iter()
        .map(|found| report(scene, found.reason, &found.trial))
        .collect()
}

fn report(scene: &Scene, reason: Reason, trial: &Trial) -> MoveReport {
    let mut unsent: Vec<_> = trial.pods.iter().map(|pods| pods.iter()).collect();
    let pod = |(key, from): &(crate::cluster::Key, usize),
               to_node: Option<&String>,
               to_new_node| PodReport {
        pod: key.to_string(),
        from: scene.name(*from).to_owned(),
        to_node: to_node.cloned(),
        to_new_node,
    };
    let present = trial
        .plan
        .existing_nodes
        .iter()
        .map(|node| (&node.shares, Some(&node.node), None));
    let new = trial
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
    MoveReport {
        reason,
        nodes: trial
            .sources
            .iter()
            .map(|at| scene.name(*at).to_owned())
            .collect(),
        hourly_cost_before: scene.price(&trial.sources),
        hourly_cost_after: trial.plan.hourly_cost,
        new_nodes: trial.plan.new_nodes.clone(),
        pods,
    }
}
