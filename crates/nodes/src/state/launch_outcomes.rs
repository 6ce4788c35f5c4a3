//! What the outcome of a launch changes for later ones.

use std::collections::BTreeMap;

use davit_api::names::{condition, label};
use davit_api::{ClaimPlan, Stored, convert};
use davit_capacity::CapacityType;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::pods::has_started;
use super::{ClaimRecord, State};
use crate::backoff::{Offering, revision_key};

fn claimed_at(record: &ClaimRecord) -> Option<Timestamp> {
    Some(record.claim.metadata.creation_timestamp.as_ref()?.0)
}

fn launched_offering(record: &ClaimRecord) -> Option<Offering<'_>> {
    let machine = record.machine()?;
    Some(Offering {
        class: &record.claim.spec.node_class_ref.name,
        instance_type: &machine.instance_type,
        zone: &machine.zone,
        capacity_type: machine.capacity_type,
    })
}

impl State {
    /// A claim is given up. If it never gave a node, its instance's offering is set aside, or else
    /// all that it asked for.
    pub(crate) fn launch_failed(&mut self, record: &ClaimRecord, cause: &str, now: Timestamp) {
        let claim = &record.claim;
        if claim.is(condition::INITIALIZED) {
            return;
        }
        let plan = ClaimPlan::of(claim).ok().flatten().unwrap_or_default();
        for workload in plan.pods.keys() {
            self.backoff.claim_failed(workload, cause);
        }
        let asked = plan.max_pods.keys().filter_map(|instance_type| {
            Some(Offering {
                class: &claim.spec.node_class_ref.name,
                instance_type,
                zone: plan.labels.get(label::ZONE)?,
                capacity_type: CapacityType::from_label(plan.labels.get(label::CAPACITY_TYPE)?)?,
            })
        });
        let failed = launched_offering(record).map_or_else(|| asked.collect(), |own| vec![own]);
        for offering in failed {
            self.unavailable.failing.failed(offering, cause, now);
        }
    }

    /// A claim's node has become Ready.
    pub(crate) fn launch_worked(&mut self, record: &ClaimRecord) {
        if let Some(offering) = launched_offering(record) {
            self.unavailable.failing.worked(offering);
        }
    }

    /// A short pod may come and go between two plans, so its start is noted as it is seen.
    pub(super) fn observe_start(&mut self, pod: &Pod) {
        if self.backoff.is_empty() || !has_started(pod) {
            return;
        }
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        if let Some(at) = node.and_then(|name| claimed_at(self.owner_of(self.nodes.get(name)?)?)) {
            let key = revision_key(&convert::workload(&pod.metadata), pod.labels());
            self.backoff.pod_ran(&key, at);
        }
    }

    /// Brings the back-off up to date. Returns by revision key how many pods are still starting on
    /// the nodes that were launched for them.
    pub(crate) fn review_launches(&mut self, now: Timestamp) -> BTreeMap<String, u32> {
        self.backoff.expire(now);
        self.backoff.follow_claims(|name| {
            let record = self.claims.get(name)?;
            let has_instance = record.instance_id().is_some();
            (has_instance || !record.is_terminating()).then_some(has_instance)
        });
        let mut starting = BTreeMap::new();
        let Some(earliest) = self.backoff.earliest() else {
            return starting;
        };
        for record in self.claims.iter() {
            let claimed_at = claimed_at(record).filter(|at| *at >= earliest);
            let Some((at, id)) = claimed_at.zip(record.claim.provider_id()) else {
                continue;
            };
            let nodes = self.nodes.of_machine(id);
            for (_, pod) in nodes.flat_map(|node| self.pods.on(&node.facts.name)) {
                let key = pod.revision_key();
                if pod.has_started {
                    self.backoff.pod_ran(&key, at);
                } else if pod.is_movable() && self.backoff.is_new_node(&key, at) {
                    *starting.entry(key).or_default() += 1;
                }
            }
        }
        starting
    }

    /// Whoever changes a pool or a class may have mended the fault, and should not have to wait.
    pub(crate) fn end_pauses_if_settings_changed(&mut self, now: Timestamp) {
        let pools: Vec<_> = self
            .pools
            .values()
            .map(|pool| &pool.spec.template)
            .collect();
        let classes: Vec<_> = self.classes.values().map(|class| &class.spec).collect();
        let settings = davit_api::digest(&(pools, classes));
        if self.backoff_settings != settings {
            self.backoff_settings = settings;
            self.backoff.end_pauses(now);
            self.unavailable.failing = Default::default();
        }
    }
}
