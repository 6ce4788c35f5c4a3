//! The pods, reduced to what placing and evicting them needs. Equal pods share one shape.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use davit_api::convert::{self, Storage, VolumeSource};
use davit_api::names::{annotation, taint};
use davit_capacity::{self as capacity, Effect, PodGroup, Taint};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::surge::PodSurge;
use crate::backoff::revision_key;
use crate::cluster::{Key, Kind, Target};

/// The priority of `system-cluster-critical`.
const CRITICAL: i32 = 2_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Owner {
    #[default]
    Other,
    DaemonSet,
    /// A static pod, which the API server cannot evict.
    Node,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodRecord {
    pub(crate) uid: String,
    /// A group of one, without volume affinity.
    pub(crate) group: PodGroup,
    pub(crate) volumes: Vec<VolumeSource>,
    pub(crate) owner: Owner,
    /// Whether something makes another when it goes.
    pub(crate) has_controller: bool,
    /// Where it is bound.
    pub(crate) node: Option<String>,
    /// Where it is making room for itself by preemption.
    pub(crate) nominated: Option<String>,
    /// Whether kube-scheduler has found no node for it.
    pub(crate) unschedulable: bool,
    /// Whether its spec could not be read, so that `group` says nothing of its needs.
    pub(crate) is_unreadable: bool,
    /// Whether its kubelet says that it is not Ready.
    pub(crate) is_unready: bool,
    /// Since when it has been Ready, if it is.
    pub(crate) ready_since: Option<Timestamp>,
    /// Whether a kubelet has started it.
    pub(crate) has_started: bool,
    /// Whether it asks for devices through dynamic resource allocation, which plans do not cover.
    pub(crate) has_resource_claims: bool,
    pub(crate) created: Option<Timestamp>,
    pub(crate) grace: SignedDuration,
    /// When its grace period ends, once it is being deleted.
    pub(crate) gone_by: Option<Timestamp>,
    /// Until when it asks not to be disrupted.
    pub(crate) protected_until: Option<Timestamp>,
    pub(crate) surge: PodSurge,
}

/// A pod that its kubelet refuses goes from `Pending` straight to `Failed`.
pub(crate) fn has_started(pod: &Pod) -> bool {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    pod.spec
        .as_ref()
        .is_some_and(|spec| spec.node_name.is_some())
        && !matches!(phase, Some("Pending" | "Failed"))
}

impl PodRecord {
    pub(crate) fn of(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
        let converted = convert::live_pod(pod, &Storage::default())
            .inspect_err(|error| tracing::warn!("{error}; the pod is left out of plans"));
        let conditions = status
            .and_then(|s| s.conditions.as_ref())
            .into_iter()
            .flatten();
        let refused = conditions.clone().any(|c| {
            c.type_ == "PodScheduled"
                && c.status == "False"
                && c.reason.as_deref() == Some("Unschedulable")
        });
        let owner = pod
            .owner_references()
            .iter()
            .find_map(|owner| match owner.kind.as_str() {
                "DaemonSet" => Some(Owner::DaemonSet),
                "Node" => Some(Owner::Node),
                _ => None,
            });
        let started = status
            .and_then(|s| s.start_time.as_ref())
            .or(pod.metadata.creation_timestamp.as_ref());
        let protected_until = pod
            .annotations()
            .get(annotation::DO_NOT_DISRUPT)
            .and_then(|value| match value.as_str() {
                "true" => Some(Timestamp::MAX),
                duration => started?
                    .0
                    .checked_add(duration.parse::<SignedDuration>().ok()?)
                    .ok(),
            });
        Self {
            uid: pod.uid().unwrap_or_default(),
            unschedulable: refused && converted.is_ok(),
            is_unreadable: converted.is_err(),
            is_unready: conditions
                .clone()
                .any(|c| c.type_ == "Ready" && c.status == "False"),
            ready_since: (conditions.clone())
                .find(|c| c.type_ == "Ready" && c.status == "True")
                .map(|c| {
                    c.last_transition_time
                        .as_ref()
                        .map_or(Timestamp::UNIX_EPOCH, |time| time.0)
                }),
            has_started: has_started(pod),
            has_resource_claims: spec
                .and_then(|spec| spec.resource_claims.as_ref())
                .is_some_and(|claims| !claims.is_empty()),
            created: pod.metadata.creation_timestamp.as_ref().map(|time| time.0),
            group: converted.unwrap_or_else(|_| {
                PodGroup::new(
                    convert::workload(&pod.metadata),
                    1,
                    capacity::Pod::default(),
                )
            }),
            volumes: spec.map(VolumeSource::of).unwrap_or_default(),
            owner: owner.unwrap_or_default(),
            has_controller: pod
                .owner_references()
                .iter()
                .any(|owner| owner.controller == Some(true)),
            node: spec
                .and_then(|s| s.node_name.clone())
                .filter(|name| !name.is_empty()),
            nominated: status
                .and_then(|s| s.nominated_node_name.clone())
                .filter(|name| !name.is_empty()),
            grace: SignedDuration::from_secs(
                spec.and_then(|s| s.termination_grace_period_seconds)
                    .unwrap_or(30),
            ),
            gone_by: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            protected_until,
            surge: PodSurge::of(pod),
        }
    }

    pub(crate) fn target(&self, key: &Key) -> Target {
        Target {
            kind: Kind::Pod,
            key: key.clone(),
            uid: self.uid.clone(),
        }
    }

    pub(crate) fn revision_key(&self) -> String {
        revision_key(&self.group.workload, &self.group.pod.labels)
    }

    pub(crate) fn is_critical(&self) -> bool {
        self.group.pod.priority >= CRITICAL
    }

    /// Whether it, or one like it, could run on another node. A detached pod has its successor for
    /// that already.
    pub(crate) fn is_movable(&self) -> bool {
        self.owner == Owner::Other && self.gone_by.is_none() && !self.surge.is_detached
    }

    /// Whether it is detached from its ReplicaSet, and serves until its successor does.
    pub(crate) fn awaits_successor(&self) -> bool {
        self.surge.is_detached && self.gone_by.is_none()
    }

    /// Whether a drain leaves it alone: it is static, or tolerates the taint of a draining node and
    /// would only come back.
    pub(crate) fn stays_during_drain(&self) -> bool {
        let draining = Taint {
            key: taint::DISRUPTED.into(),
            value: String::new(),
            effect: Effect::NoSchedule,
        };
        let mut tolerations = self.group.pod.tolerations.iter();
        self.owner == Owner::Node || tolerations.any(|toleration| toleration.tolerates(&draining))
    }

    fn assigned_node(&self) -> Option<&String> {
        self.node.as_ref().or(self.nominated.as_ref())
    }

    fn is_bound_and_movable(&self) -> bool {
        self.node.is_some() && self.is_movable()
    }

    fn is_waiting(&self) -> bool {
        self.unschedulable && self.assigned_node().is_none() && self.is_movable()
    }
}

/// What a change to a pod concerns.
#[derive(Debug, Default)]
pub(crate) struct PodChange {
    pub(crate) changed: bool,
    pub(crate) began_waiting: bool,
    /// Its workload, if it could run elsewhere and has just been bound.
    pub(crate) bound_workload: Option<String>,
    /// Whether it could have run elsewhere, and has just begun to leave its node.
    pub(crate) left: bool,
    pub(crate) node: Option<String>,
}

#[derive(Default)]
pub(crate) struct Pods {
    records: BTreeMap<Key, PodRecord>,
    by_node: BTreeMap<String, BTreeSet<Key>>,
    waiting: BTreeSet<Key>,
    detached: BTreeSet<Key>,
    shapes: HashSet<Arc<capacity::Pod>>,
}

impl Pods {
    pub(crate) fn apply(&mut self, key: &Key, pod: &Pod) -> PodChange {
        if convert::is_finished(pod) {
            return self.remove(key);
        }
        let mut record = PodRecord::of(pod);
        if self.records.get(key) == Some(&record) {
            return PodChange::default();
        }
        let was_waiting = self.waiting.contains(key);
        let was_bound = self.remove(key).left;
        match self.shapes.get(&record.group.pod) {
            Some(shared) => record.group.pod = Arc::clone(shared),
            None => drop(self.shapes.insert(Arc::clone(&record.group.pod))),
        }
        if let Some(node) = record.assigned_node() {
            self.by_node
                .entry(node.clone())
                .or_default()
                .insert(key.clone());
        }
        if record.is_waiting() {
            self.waiting.insert(key.clone());
        }
        if record.awaits_successor() {
            self.detached.insert(key.clone());
        }
        let change = PodChange {
            changed: true,
            began_waiting: record.is_waiting() && !was_waiting,
            bound_workload: (record.is_bound_and_movable() && !was_bound)
                .then(|| record.group.workload.clone()),
            left: was_bound && !record.is_bound_and_movable(),
            node: record.node.clone(),
        };
        self.records.insert(key.clone(), record);
        change
    }

    pub(crate) fn remove(&mut self, key: &Key) -> PodChange {
        let Some(record) = self.records.remove(key) else {
            return PodChange::default();
        };
        self.waiting.remove(key);
        self.detached.remove(key);
        if let Some(node) = record.assigned_node() {
            super::unlink(&mut self.by_node, node, key);
        }
        // The set and this record are the last to share it.
        if Arc::strong_count(&record.group.pod) == 2 {
            self.shapes.remove(&record.group.pod);
        }
        PodChange {
            changed: true,
            began_waiting: false,
            bound_workload: None,
            left: record.is_bound_and_movable(),
            node: record.node,
        }
    }

    /// Drops the shapes that a plan still shared when their last pod went.
    pub(crate) fn drop_unused_shapes(&mut self) {
        self.shapes.retain(|shape| Arc::strong_count(shape) > 1);
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&PodRecord> {
        self.records.get(key)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.records.keys()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Key, &PodRecord)> {
        self.records.iter()
    }

    /// The pods that await their successors.
    pub(crate) fn detached(&self) -> impl Iterator<Item = (&Key, &PodRecord)> {
        (self.detached.iter()).filter_map(|key| self.records.get_key_value(key))
    }

    pub(crate) fn in_namespace<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a PodRecord)> {
        let from_first = self.records.range(Key::new(namespace, "")..);
        from_first.take_while(move |(key, _)| key.namespace == namespace)
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = (&Key, &PodRecord)> {
        self.waiting
            .iter()
            .filter_map(|key| self.records.get_key_value(key))
    }

    /// The pods that are bound to a node, or nominated for it.
    pub(crate) fn on(&self, node: &str) -> impl Iterator<Item = (&Key, &PodRecord)> {
        let keys = self.by_node.get(node).into_iter().flatten();
        keys.filter_map(|key| self.records.get_key_value(key))
    }
}
