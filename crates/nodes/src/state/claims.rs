//! The NodeClaims, with their stored records parsed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use davit_api::{NodeClaim, Reservation, Stored};
use jiff::Timestamp;
use kube::ResourceExt;

use super::nodes::{instance_id, machine_key};
use super::{LaunchProgress, pool_of, unlink};
use crate::cluster::Key;
use crate::stored::{DisruptionState, Launch, LaunchedInstance};

/// How many deleted claims are remembered, so that a late reply does not bring one back.
const TOMBSTONES: usize = 1024;

/// How far the controller has come with deleting a claim, before the watch shows it as deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deletion {
    /// The request may not have got through, and is repeated.
    Decided,
    /// The API server has accepted the request.
    Accepted,
}

/// What this process knows of a claim, and does not store on it. Losing it may delay a step, and
/// nothing worse.
#[derive(Clone, Debug, Default)]
pub(crate) struct LocalState {
    pub(crate) launch: LaunchProgress,
    /// When evictions were last asked for.
    pub(crate) evicted_at: Option<Timestamp>,
    /// Since when a registered claim has had no Node.
    pub(crate) without_node_since: Option<Timestamp>,
    /// Whether EC2 has been asked about an instance that Karpenter launched.
    pub(crate) looked_up: bool,
    pub(crate) deletion: Option<Deletion>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClaimRecord {
    pub(crate) claim: Arc<NodeClaim>,
    pub(crate) launch: Option<Arc<Launch>>,
    pub(crate) reservation: Option<Reservation>,
    pub(crate) disruption_state: DisruptionState,
    pub(crate) local: LocalState,
}

impl ClaimRecord {
    pub(crate) fn of(claim: NodeClaim) -> Result<Self, davit_api::Error> {
        Ok(Self {
            launch: Launch::of(&claim)?.map(Arc::new),
            reservation: Reservation::of(&claim)?,
            disruption_state: DisruptionState::of(&claim)?.unwrap_or_default(),
            claim: Arc::new(claim),
            local: LocalState::default(),
        })
    }

    pub(crate) fn machine(&self) -> Option<&LaunchedInstance> {
        self.launch.as_ref()?.machine.as_ref()
    }

    /// Known from the moment that a launch is settled, which is before the status shows it.
    pub(crate) fn provider_id(&self) -> Option<String> {
        let stated = self.claim.provider_id().map(str::to_owned);
        stated.or_else(|| self.machine().map(LaunchedInstance::provider_id))
    }

    pub(crate) fn instance_id(&self) -> Option<&str> {
        let stated = self.claim.provider_id().and_then(instance_id);
        stated.or_else(|| self.machine().map(|machine| machine.id.as_str()))
    }

    /// Whether it holds addresses for more choices than the one that its fleet will take.
    pub(crate) fn may_free_addresses(&self) -> bool {
        let request = self
            .launch
            .as_ref()
            .and_then(|launch| launch.request.as_ref());
        let choices = request
            .iter()
            .flat_map(|request| &request.templates)
            .flat_map(|template| &template.overrides);
        self.local.launch.admitted().is_some() || choices.count() > 1
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.claim.metadata.deletion_timestamp.is_some()
    }

    /// Whether it is being deleted, or is about to be seen so.
    pub(crate) fn is_terminating(&self) -> bool {
        self.is_deleting() || self.local.deletion.is_some()
    }

    /// When a condition became true.
    pub(crate) fn since(&self, condition: &str) -> Option<Timestamp> {
        let conditions = &self.claim.status.as_ref()?.conditions;
        let found = conditions
            .get(condition)
            .filter(|_| conditions.is_true(condition));
        found.map(|condition| condition.last_transition_time.0)
    }
}

#[derive(Default)]
pub(crate) struct Claims {
    records: BTreeMap<String, ClaimRecord>,
    by_provider_id: BTreeMap<String, String>,
    by_pool: BTreeMap<Key, BTreeSet<String>>,
    tombstones: VecDeque<String>,
}

impl Claims {
    /// Returns whether the record was taken in, which it is not if a later version is known.
    pub(crate) fn insert(&mut self, mut record: ClaimRecord) -> bool {
        let (name, metadata) = (record.claim.name_any(), &record.claim.metadata);
        match self.records.get_mut(&name) {
            Some(known) if known.claim.metadata.uid == metadata.uid => {
                let versions = [&known.claim.metadata, metadata]
                    .map(|m| m.resource_version.as_deref().unwrap_or_default());
                if !super::is_later(versions[1], versions[0]) {
                    return false;
                }
                record.local = std::mem::take(&mut known.local);
                if let Some(pool) = pool_of(&known.claim) {
                    unlink(&mut self.by_pool, &pool, &name);
                }
            }
            _ if metadata
                .uid
                .as_ref()
                .is_some_and(|uid| self.tombstones.contains(uid)) =>
            {
                return false;
            }
            _ => drop(self.remove(&name)),
        }
        if let Some(id) = record.provider_id() {
            self.by_provider_id
                .insert(machine_key(&id).into(), name.clone());
        }
        if let Some(pool) = pool_of(&record.claim) {
            self.by_pool.entry(pool).or_default().insert(name.clone());
        }
        self.records.insert(name, record);
        true
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<ClaimRecord> {
        let record = self.records.remove(name)?;
        if let Some(id) = record.provider_id() {
            self.by_provider_id.remove(machine_key(&id));
        }
        if let Some(pool) = pool_of(&record.claim) {
            unlink(&mut self.by_pool, &pool, &name.to_owned());
        }
        Some(record)
    }

    pub(crate) fn add_tombstone(&mut self, uid: &str) {
        self.tombstones.truncate(TOMBSTONES - 1);
        self.tombstones.push_front(uid.to_owned());
    }

    pub(crate) fn get(&self, name: &str) -> Option<&ClaimRecord> {
        self.records.get(name)
    }

    /// The local state of the claim with this UID, unless it is gone.
    pub(crate) fn local_mut(&mut self, claim: &NodeClaim) -> Option<&mut LocalState> {
        let record = self.records.get_mut(claim.metadata.name.as_deref()?)?;
        (record.claim.metadata.uid == claim.metadata.uid).then_some(&mut record.local)
    }

    pub(crate) fn of_machine(&self, provider_id: &str) -> Option<&ClaimRecord> {
        self.records
            .get(self.by_provider_id.get(machine_key(provider_id))?)
    }

    /// The claims of the pool that [`pool_of`] names.
    pub(crate) fn of_pool<'a>(
        &'a self,
        pool: &Key,
    ) -> impl Iterator<Item = &'a ClaimRecord> + use<'a> {
        let names = self.by_pool.get(pool).into_iter().flatten();
        names.filter_map(|name| self.records.get(name))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &ClaimRecord> + Clone {
        self.records.values()
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &NodeClaim> {
        self.iter().map(|record| &*record.claim)
    }
}
