//! What a MachinePool and its DavitMachinePool say of the pool. Pure.

use davit_api::names::{capi, condition};
use davit_api::{
    ConditionStatus, Conditions, DavitMachine, DavitMachinePool, DavitMachinePoolStatus,
    MachinePool, MachinePoolStatus, PoolInitialization, Provisioned,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};

use super::desired_state::Fault;
use super::snapshot::{Counts, PoolSnapshot};

/// What one pass found and did.
pub(super) struct Report<'a> {
    pub(super) snapshot: &'a PoolSnapshot,
    pub(super) counts: Counts,
    pub(super) desired: usize,
    /// How many fewer than `desired` a roll may leave available.
    pub(super) max_unavailable: usize,
    /// Why the pool cannot launch any machine.
    pub(super) fault: Option<Fault>,
    /// Why it has fewer machines than it wants.
    pub(super) shortfall: Option<String>,
    pub(super) paused: bool,
    pub(super) deleting: bool,
    pub(super) now: Timestamp,
}

fn count(number: usize) -> Option<i32> {
    number.try_into().ok()
}

/// Sets a condition that should be true, unless there is a fault.
pub(super) fn set_unless_fault(
    conditions: &mut Conditions,
    kind: &str,
    fault: Option<&Fault>,
    now: Timestamp,
) {
    match fault {
        Some(Fault(reason, text)) => {
            conditions.set(kind, ConditionStatus::False, reason, text, now)
        }
        None => conditions.set_true(kind, now),
    }
}

impl Report<'_> {
    /// Sets a condition that is true while something goes on, which the message describes.
    fn during(&self, conditions: &mut Conditions, kind: &str, message: Option<String>) {
        let (status, reason) = match message {
            Some(_) => (ConditionStatus::True, kind.to_owned()),
            None => (ConditionStatus::False, format!("Not{kind}")),
        };
        conditions.set(
            kind,
            status,
            &reason,
            &message.unwrap_or_default(),
            self.now,
        );
    }

    fn shared(&self, conditions: &mut Conditions) {
        let (counts, desired) = (&self.counts, self.desired);
        let obstacle = self.shortfall.as_ref().or(self.snapshot.obstacle.as_ref());
        let launched = counts.instances - counts.draining;
        let up = (launched < desired).then(|| format!("it has {launched} of {desired} machines"));
        let down = (counts.instances > desired && counts.outdated == 0)
            .then(|| format!("it has {} machines, and wants {desired}", counts.instances));
        let mut members = self.snapshot.members.iter();
        let rolling = members.find_map(|member| member.outdated.as_ref());
        let rolling = rolling.map(|why| format!("{} to be replaced ({why})", counts.outdated));
        self.during(conditions, condition::PAUSED, self.paused.then(String::new));
        self.during(conditions, condition::SCALING_DOWN, down);
        for (kind, message) in [
            (condition::SCALING_UP, up),
            (condition::ROLLING_OUT, rolling),
        ] {
            match message.as_ref().zip(obstacle) {
                Some((text, obstacle)) => {
                    let message = format!("{text}: {obstacle}");
                    conditions.set(kind, ConditionStatus::True, "Blocked", &message, self.now);
                }
                None => self.during(conditions, kind, message),
            }
        }
        self.during(
            conditions,
            condition::DELETING,
            self.deleting.then(String::new),
        );
        let duplicate_nodes =
            (self.snapshot.duplicate_nodes()).map(|text| Fault("MultipleNodesFound", text));
        set_unless_fault(
            conditions,
            condition::NODE_REFERENCES_UNIQUE,
            duplicate_nodes.as_ref(),
            self.now,
        );
    }

    fn is_provisioned(&self, infrastructure: Option<&DavitMachinePool>) -> bool {
        let status = infrastructure.and_then(|found| found.status.as_ref());
        (self.fault.is_none() && !self.deleting)
            || status.is_some_and(|status| status.ready == Some(true))
    }

    pub(super) fn of_infrastructure(
        &self,
        infrastructure: &DavitMachinePool,
        has_machines: bool,
    ) -> DavitMachinePoolStatus {
        let old = infrastructure.status.as_ref();
        let mut conditions = old.map(|old| old.conditions.clone()).unwrap_or_default();
        set_unless_fault(
            &mut conditions,
            condition::READY,
            self.fault.as_ref(),
            self.now,
        );
        self.shared(&mut conditions);
        conditions.observe(infrastructure.metadata.generation);
        let provisioned = self.is_provisioned(Some(infrastructure));
        DavitMachinePoolStatus {
            ready: Some(provisioned),
            initialization: Some(Provisioned { provisioned }),
            replicas: count(self.counts.instances),
            ready_replicas: count(self.counts.ready),
            up_to_date_replicas: count(self.counts.up_to_date),
            infrastructure_machine_kind: has_machines.then(|| DavitMachine::kind(&()).into()),
            observed_generation: infrastructure.metadata.generation,
            conditions,
        }
    }

    /// `None` if the pool says all this already. A steady pool's long lists are never copied.
    pub(super) fn changed_pool_status(
        &self,
        pool: &MachinePool,
        infrastructure: Option<&DavitMachinePool>,
    ) -> Option<MachinePoolStatus> {
        let status = self.without_references(pool, infrastructure);
        let is_current = pool.status.as_ref().is_some_and(|old| {
            let stated = old
                .node_refs
                .iter()
                .map(|node| node.name.as_deref().zip(node.uid.as_deref()));
            let rest = MachinePoolStatus {
                node_refs: Vec::new(),
                phase: old.phase.clone(),
                initialization: old.initialization.clone(),
                conditions: old.conditions.clone(),
                ..*old
            };
            rest == status && stated.eq(self.snapshot.nodes().map(Some))
        });
        let reference = |(name, uid): (&str, &str)| ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(name.into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        };
        (!is_current).then(|| MachinePoolStatus {
            node_refs: self.snapshot.nodes().map(reference).collect(),
            ..status
        })
    }

    fn without_references(
        &self,
        pool: &MachinePool,
        infrastructure: Option<&DavitMachinePool>,
    ) -> MachinePoolStatus {
        let (counts, desired, now) = (&self.counts, self.desired, self.now);
        let old = pool.status.as_ref();
        let mut conditions = old.map(|old| old.conditions.clone()).unwrap_or_default();
        let lacking = |reason, present: usize, least: usize, what: &str| {
            let text = || format!("{present} of {desired} machines are {what}");
            (present < least).then(|| Fault(reason, text()))
        };
        let unready =
            (self.fault.clone()).or_else(|| lacking("NotReady", counts.ready, desired, "Ready"));
        let least = desired.saturating_sub(self.max_unavailable);
        let unavailable = lacking("NotAvailable", counts.available, least, "available");
        for (kind, fault) in [
            (condition::READY, &unready),
            (condition::AVAILABLE, &unavailable),
            (condition::INFRASTRUCTURE_READY, &self.fault),
        ] {
            set_unless_fault(&mut conditions, kind, fault.as_ref(), now);
        }
        self.shared(&mut conditions);
        conditions.observe(pool.metadata.generation);
        let provisioned = self.is_provisioned(infrastructure);
        MachinePoolStatus {
            node_refs: Vec::new(),
            replicas: count(counts.instances),
            ready_replicas: count(counts.ready),
            available_replicas: count(counts.available),
            up_to_date_replicas: count(counts.up_to_date),
            phase: Some(
                self.phase(pool, infrastructure.is_some(), provisioned)
                    .into(),
            ),
            observed_generation: pool.metadata.generation,
            initialization: Some(PoolInitialization {
                infrastructure_provisioned: provisioned,
                bootstrap_data_secret_created: pool
                    .spec
                    .template
                    .spec
                    .bootstrap
                    .config_ref
                    .is_none(),
            }),
            conditions,
        }
    }

    fn phase(
        &self,
        pool: &MachinePool,
        has_infrastructure: bool,
        provisioned: bool,
    ) -> &'static str {
        let scaler = pool.annotations().get(capi::REPLICAS_MANAGED_BY);
        let (ready, claims) = (self.counts.ready, self.snapshot.members.len());
        if self.deleting {
            "Deleting"
        } else if !has_infrastructure {
            "Pending"
        } else if !provisioned {
            "Provisioning"
        } else if ready == self.desired && claims == self.desired {
            "Running"
        } else if scaler.is_some_and(|scaler| scaler != "false") {
            "Scaling"
        } else if ready < self.desired {
            "ScalingUp"
        } else {
            "ScalingDown"
        }
    }
}
