//! What nodes cost: the catalogue with its overlays, the commitments and the capacity reservations.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use davit_api::names::condition;
use davit_api::{ClaimPlan, RequirementOperator, Stored, convert};
use davit_capacity::{
    CapacityReservation, Catalogue, Commitments, Disk, Labels, NodePrice, Overlays, Resources, keys,
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{ClaimRecord, NodeRecord, State};

/// A claim that was launched up to this long before a reservation was read may be missing from
/// EC2's count. Conditions keep only whole seconds.
const COUNT_LAG: Duration = Duration::from_secs(2);

impl ClaimRecord {
    /// The id of the capacity reservation that its instance runs in, or is to be launched into.
    fn capacity_reservation(&self) -> Option<&str> {
        if self.instance_id().is_some() {
            return self.claim.label(keys::RESERVATION_ID);
        }
        let mut rules = self.claim.spec.requirements.iter();
        let rule = rules.find(|rule| {
            rule.key == keys::RESERVATION_ID && rule.operator == RequirementOperator::In
        })?;
        rule.values.first().map(String::as_str)
    }

    /// Its labels, with those that it is planned to get until it has an instance.
    fn expected_labels(&self) -> Option<Cow<'_, Labels>> {
        if self.instance_id().is_some() {
            return Some(Cow::Borrowed(self.claim.labels()));
        }
        let mut plan = ClaimPlan::of(&self.claim).ok()??;
        plan.labels.extend(self.claim.labels().clone());
        (plan.labels).insert(keys::INSTANCE_TYPE.to_owned(), plan.instance_type);
        Some(Cow::Owned(plan.labels))
    }
}

impl State {
    /// Takes in a catalogue with list prices.
    pub(crate) fn set_catalogue(&mut self, catalogue: Arc<Catalogue>) {
        self.catalogue = Some(catalogue);
        self.apply_overlays();
    }

    /// A faulty overlay is left out, and its status says why.
    pub(super) fn apply_overlays(&mut self) {
        let stated = self.overlays.values();
        let overlays = Overlays::new(stated.filter_map(|own| convert::node_overlay(own).ok()));
        if let Some(catalogue) = &mut self.catalogue
            && *catalogue.overlays() != overlays
        {
            *catalogue = Arc::new(Catalogue::clone(catalogue).with_overlays(overlays));
        }
    }

    /// The price of a machine, of which the Node, the claim or both are known.
    pub(crate) fn node_price(
        &self,
        node: Option<&NodeRecord>,
        record: Option<&ClaimRecord>,
    ) -> Option<NodePrice> {
        let labels = match node {
            Some(node) => Cow::Borrowed(&node.facts.labels),
            None => record?.expected_labels()?,
        };
        let class = record.map(|record| record.claim.spec.node_class_ref.name.as_str());
        let class = class.or(labels
            .get(davit_api::names::label::NODE_CLASS)
            .map(String::as_str));
        let unknown = Resources::default();
        let allocatable = node.map_or(&unknown, |node| &node.facts.allocatable);
        NodePrice::of(self.catalogue.as_ref()?, &labels, |instance| {
            match class.and_then(|name| self.classes.get(name)) {
                Some(class) => class.disks(),
                None => vec![Disk::of_node(instance, allocatable)],
            }
        })
    }

    /// The valid commitments that have not ended, wholly unused.
    pub(crate) fn declared_commitments(&self, now: Timestamp) -> Commitments {
        Commitments::new(self.commitments.values().filter_map(|stated| {
            convert::commitment(stated, self.catalogue.as_ref()?, now).ok()?
        }))
    }

    /// What is left of them after the machines that stay, of which those with a claim count only if
    /// `counts` says so. Nodes that davit does not manage use them up too.
    pub(crate) fn unused_commitments(
        &self,
        now: Timestamp,
        counts: impl Fn(&ClaimRecord) -> bool,
    ) -> Commitments {
        let mut commitments = self.declared_commitments(now);
        if commitments.is_empty() {
            return commitments;
        }
        let unmanaged = (self.nodes.iter())
            .filter(|node| !node.facts.deleting && self.owner_of(node).is_none())
            .map(|node| (Some(node), None));
        let managed = (self.claims.iter())
            .filter(|record| !record.is_terminating() && counts(record))
            .map(|record| (self.nodes_of(record).next(), Some(record)));
        let machines = unmanaged.chain(managed);
        for price in machines.filter_map(|(node, record)| self.node_price(node, record)) {
            commitments.cover(&price);
        }
        commitments
    }

    /// The reservations that a class can launch into, with the room that the claims leave in them.
    pub(crate) fn capacity_reservations(&self, class: &str) -> Vec<CapacityReservation> {
        let Some(found) = self.resolved.get(class).map(|own| &own.reservations) else {
            return Vec::new();
        };
        let with_room = found.usable().map(|stated| {
            let own = (self.claims.iter())
                .filter(|record| record.capacity_reservation() == Some(&stated.id));
            let uncounted = own.clone().filter(|record| {
                (record.since(condition::LAUNCHED)).is_none_or(|at| at + COUNT_LAG > found.read_at)
            });
            let after = |room: u32, claims: usize| room.saturating_sub(claims as u32);
            CapacityReservation {
                id: stated.id.clone(),
                instance_type: stated.instance_type.clone(),
                zone: stated.zone.clone(),
                available: after(stated.available, uncounted.count())
                    .min(after(stated.total, own.count())),
            }
        });
        with_room.collect()
    }
}
