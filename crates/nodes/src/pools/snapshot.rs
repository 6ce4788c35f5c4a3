//! A pool's claims, each with its Node. It reads only the indexes, so it costs the same in a cluster
//! of any size. Pure.

use std::sync::Arc;
use std::time::Duration;

use davit_api::names::{annotation, capi, condition};
use davit_api::{ClaimPlan, DriftCheck, NodeClaim, NodePool, Stored};
use davit_capacity::keys;
use jiff::Timestamp;
use kube::ResourceExt;

use super::desired_state::is_deleting;
use super::roll::Member;
use super::{machines, spread};
use crate::cluster::Key;
use crate::disruption::{drain_blocker, drift, is_expired};
use crate::state::{ClaimRecord, NodeRecord, State};

/// What a pool's machines should be.
pub(super) struct Template<'a> {
    pub(super) pool: &'a NodePool,
    pub(super) drift_check: DriftCheck,
    pub(super) replicas: usize,
    /// Its failure domains, sorted.
    pub(super) zones: &'a [String],
    pub(super) min_ready: Duration,
}

/// One of a pool's claims, with its Nodes.
pub(super) struct ObservedClaim {
    pub(super) claim: Arc<NodeClaim>,
    pub(super) provider_id: Option<String>,
    /// More than one is a fault, and then none of them is referred to.
    nodes: Vec<Arc<NodeRecord>>,
    /// Whether its DavitMachine has been deleted, and its claim not yet.
    pub(super) machine_deleted: bool,
}

impl ObservedClaim {
    fn node(&self) -> Option<&NodeRecord> {
        match self.nodes.as_slice() {
            [node] => Some(node),
            _ => None,
        }
    }

    fn is_ready(&self) -> bool {
        (self.node()).is_some_and(|node| node.facts.ready && !node.facts.deleting)
    }
}

/// Both lists are in the order of the provider ids.
#[derive(Default)]
pub(super) struct PoolSnapshot {
    pub(super) observed: Vec<ObservedClaim>,
    pub(super) members: Vec<Member>,
    /// What holds up a launch or a replacement.
    pub(super) obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) instances: usize,
    pub(super) draining: usize,
    pub(super) ready: usize,
    pub(super) available: usize,
    pub(super) up_to_date: usize,
    pub(super) outdated: usize,
}

fn zone_of(claim: &NodeClaim) -> String {
    let planned = || ClaimPlan::of(claim).ok()??.labels.remove(keys::ZONE);
    let actual = claim.label(keys::ZONE).map(str::to_owned);
    actual.or_else(planned).unwrap_or_default()
}

impl Template<'_> {
    fn outdated(&self, state: &State, record: &ClaimRecord, now: Timestamp) -> Option<String> {
        let claim = &record.claim;
        drift(&self.drift_check, state, record)
            .or_else(|| is_expired(claim, Some(self.pool), now).then(|| "it has expired".into()))
    }
}

impl PoolSnapshot {
    pub(super) fn of(
        state: &State,
        key: &Key,
        template: Option<&Template<'_>>,
        now: Timestamp,
    ) -> Self {
        let records = state.claims.of_pool(key);
        let mut records: Vec<_> = records
            .map(|record| (record.provider_id(), record))
            .collect();
        records.sort_by(|a, b| a.0.cmp(&b.0));
        let mut snapshot = Self::default();
        for (provider_id, record) in &records {
            snapshot.add(state, key, record, provider_id.clone(), template, now);
        }
        let Some(template) = template else {
            return snapshot;
        };
        snapshot.spread_again(template);
        let staying = snapshot.members.iter().filter(|member| !member.leaving);
        if staying.count() > template.replicas || snapshot.counts().outdated > 0 {
            snapshot.read_pods(state, records.iter().map(|(_, record)| *record), now);
        }
        snapshot
    }

    fn add(
        &mut self,
        state: &State,
        key: &Key,
        record: &ClaimRecord,
        provider_id: Option<String>,
        template: Option<&Template<'_>>,
        now: Timestamp,
    ) {
        let (claim, index) = (&record.claim, &state.machine_pools);
        let id = provider_id.as_deref();
        let machine = id.filter(|_| !index.machines.is_empty());
        let machine = machine.map(|id| machines::key_of(key, id));
        let owner = machine.as_ref().and_then(|key| index.owners.get(key));
        let own = machine.as_ref().and_then(|key| index.machines.get(key));
        let observed = ObservedClaim {
            claim: Arc::clone(claim),
            nodes: id.map_or(&[][..], |id| state.nodes.shared(id)).to_vec(),
            machine_deleted: !record.is_terminating() && own.is_some_and(|own| is_deleting(&**own)),
            provider_id,
        };
        let min_ready = template.map(|template| template.min_ready);
        let since = record.since(condition::INITIALIZED);
        self.members.push(Member {
            zone: zone_of(claim),
            created: claim.creation_timestamp().map_or(now, |time| time.0),
            outdated: template.and_then(|template| template.outdated(state, record, now)),
            // Cluster API drains the Node of a deleted Machine before it deletes the DavitMachine.
            leaving: record.is_terminating()
                || observed.machine_deleted
                || owner.is_some_and(|o| o.deleting),
            available: observed.is_ready()
                && since.is_some_and(|since| since + min_ready.unwrap_or_default() <= now),
            has_delete_annotation: claim.annotation(capi::DELETE_MACHINE).is_some()
                || owner.is_some_and(|owner| owner.has_delete_annotation),
            ..Member::default()
        });
        if self.obstacle.is_none() && !claim.is(condition::LAUNCHED) {
            let launched =
                (claim.status.iter()).find_map(|s| s.conditions.get(condition::LAUNCHED));
            let cause = launched.filter(|launched| !launched.message.is_empty());
            self.obstacle = cause.map(|cause| cause.message.clone());
        }
        self.observed.push(observed);
    }

    fn spread_again(&mut self, template: &Template<'_>) {
        let domains = template.zones.join(",");
        let is_movable = |at: usize| {
            let stored = self.observed[at]
                .claim
                .annotation(annotation::FAILURE_DOMAINS);
            stored.unwrap_or_default() != domains
        };
        for at in
            spread::over_zone_share(template.zones, template.replicas, &self.members, is_movable)
        {
            self.members[at].outdated = Some("the failure domains have changed".into());
        }
    }

    /// Looks at the pods, which only a choice of machines to end needs.
    fn read_pods<'a>(
        &mut self,
        state: &State,
        records: impl Iterator<Item = &'a ClaimRecord>,
        now: Timestamp,
    ) {
        let members = self.members.iter_mut().zip(records);
        for (member, record) in members.filter(|(member, _)| !member.leaving) {
            let pods = (state.nodes_of(record)).flat_map(|node| state.pods.on(&node.facts.name));
            member.pods = pods.filter(|(_, pod)| pod.is_movable()).count();
            let Some(blocker) = drain_blocker(state, record, now) else {
                continue;
            };
            member.protected = true;
            if member.outdated.is_some() && self.obstacle.is_none() {
                self.obstacle = Some(format!("{} stays: {blocker}", record.claim.name_any()));
            }
        }
    }

    pub(super) fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for (observed, member) in self.observed.iter().zip(&self.members) {
            let (exists, stays) = (observed.provider_id.is_some(), !member.leaving);
            counts.instances += usize::from(exists);
            counts.draining += usize::from(exists && !stays);
            counts.ready += usize::from(stays && observed.is_ready());
            counts.available += usize::from(stays && member.available);
            counts.up_to_date += usize::from(exists && stays && member.outdated.is_none());
            counts.outdated += usize::from(member.outdated.is_some());
        }
        counts
    }

    /// A machine is listed until it has ended: Cluster API deletes the Node of one that is not.
    pub(super) fn provider_ids(&self) -> Vec<String> {
        let ids = self
            .observed
            .iter()
            .map(|observed| observed.provider_id.clone());
        ids.flatten().collect()
    }

    pub(super) fn is_listed_as(&self, listed: &[String]) -> bool {
        let ids = self
            .observed
            .iter()
            .filter_map(|observed| observed.provider_id.as_ref());
        ids.eq(listed)
    }

    /// The name and the UID of each machine's Node.
    pub(super) fn nodes(&self) -> impl Iterator<Item = (&str, &str)> {
        let nodes = self.observed.iter().filter_map(ObservedClaim::node);
        nodes.map(|node| (node.facts.name.as_str(), node.facts.uid.as_str()))
    }

    /// Describes a machine that has several Nodes.
    pub(super) fn duplicate_nodes(&self) -> Option<String> {
        let observed = self
            .observed
            .iter()
            .find(|observed| observed.nodes.len() > 1)?;
        let names: Vec<_> = (observed.nodes.iter().map(|node| node.facts.name.as_str())).collect();
        Some(format!(
            "the Nodes {} all have the provider id {}; delete those that are stale",
            names.join(", "),
            observed.provider_id.as_deref()?
        ))
    }
}
