//! Overlays, commitments and capacity reservations, as tests declare and observe them.

use std::collections::BTreeMap;

use davit_api::names::label;
use davit_capacity::keys;
use davit_cloud::CapacityReservation;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{World, one_of, with};

pub(crate) fn overlay(name: &str, key: &str, value: &str, spec: Value) -> Value {
    let spec = with(spec, "/requirements", json!([one_of(key, &[value])]));
    json!({"kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn reserved_instances(instance_type: &str, count: u32) -> Value {
    let spec = json!({"reservedInstances": {"instanceType": instance_type, "count": count}});
    json!({"kind": "Commitment", "metadata": {"name": "bought"}, "spec": spec})
}

/// It is in the first zone, and [`reserving`] selects it.
pub(crate) fn reservation(id: &str, instance_type: &str, count: u32) -> CapacityReservation {
    CapacityReservation {
        id: id.into(),
        owner: "111122223333".into(),
        instance_type: instance_type.into(),
        zone: "us-east-1a".into(),
        targeted: true,
        active: true,
        total: count,
        available: count,
        tags: [("team".into(), "shop".into())].into(),
        ..CapacityReservation::default()
    }
}

pub(crate) fn reserving(class: Value) -> Value {
    let terms = json!([{"tags": {"team": "shop"}}]);
    with(class, "/spec/capacityReservationSelectorTerms", terms)
}

impl World {
    /// The capacity type and the type of each instance, as EC2 has them, sorted.
    pub(crate) fn bought(&self) -> Vec<String> {
        let machines = self.cloud.machines().into_iter().map(|own| own.instance);
        let mut all: Vec<_> = machines
            .map(|own| format!("{} {}", own.capacity_type, own.instance_type))
            .collect();
        all.sort();
        all
    }

    /// Whether every claim and Node says how its instance is bought, and only reserved ones name a
    /// reservation.
    pub(crate) fn labels_match_ec2(&self) -> bool {
        let describe = |labels: &BTreeMap<String, String>| {
            let bought = labels.get(label::CAPACITY_TYPE)?;
            let is_named = labels.contains_key(keys::RESERVATION_ID);
            let instance_type = labels.get(label::INSTANCE_TYPE)?;
            (is_named == (bought == "reserved")).then(|| format!("{bought} {instance_type}"))
        };
        let claims = self.claims().into_iter().map(|own| describe(own.labels()));
        let nodes = self.nodes().into_iter().map(|own| describe(own.labels()));
        [Vec::from_iter(claims), Vec::from_iter(nodes)]
            .into_iter()
            .all(|mut all| {
                all.sort();
                all.into_iter().eq(self.bought().into_iter().map(Some))
            })
    }
}
