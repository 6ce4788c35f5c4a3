//! Gives the claim for a waiting pod more to choose from than the planned offering. Pure.
//!
//! The claims of a rollout, a consolidation or a fixed pool stay as planned, since a price or a zone
//! was promised for them.

use std::collections::BTreeSet;

use davit_api::{ClaimPlan, NodeClaim, Stored};
use davit_capacity::{CapacityType, Input, NewNode, Pod, keys};

const FALLBACK_TYPES: usize = 3;
/// A fallback may cost this many times the planned type. Beyond that, a new plan does better.
const FALLBACK_PRICE: f64 = 1.25;

pub(super) struct Widening<'a> {
    input: &'a Input,
    /// Whether the zone of one pod can matter to pods that say nothing of zones themselves.
    zones_matter_to_all: bool,
}

fn names_zone(pod: &Pod) -> bool {
    let preferred = pod
        .preferred_nodes
        .iter()
        .map(|preference| &preference.term);
    let terms = pod.node_affinity.iter().chain(preferred);
    let mut labels =
        (pod.node_selector.keys()).chain(terms.flat_map(|term| &term.0).map(|rule| &rule.key));
    labels.any(|key| [keys::ZONE, keys::ZONE_ID].contains(&keys::canonical(key)))
}

fn has_zonal_affinity(pod: &Pod) -> bool {
    let mut terms = pod.affinity.iter().chain(&pod.anti_affinity);
    terms.any(|term| term.topology_key != keys::HOSTNAME)
}

fn runs_in_any_zone(pod: &Pod) -> bool {
    let preferred = pod
        .preferred_affinity
        .iter()
        .chain(&pod.preferred_anti_affinity);
    let mut topology_keys = (preferred.map(|preference| &preference.term.topology_key))
        .chain(pod.spread.iter().map(|spread| &spread.topology_key));
    !names_zone(pod)
        && pod.volume_affinity.is_empty()
        && topology_keys.all(|key| key == keys::HOSTNAME)
}

fn allow(claim: &mut NodeClaim, key: &str, values: impl IntoIterator<Item = String>) {
    let mut rules = claim.spec.requirements.iter_mut();
    if let Some(rule) = rules.find(|rule| rule.key == key) {
        let all: BTreeSet<_> = rule.values.drain(..).chain(values).collect();
        rule.values = all.into_iter().collect();
    }
}

impl<'a> Widening<'a> {
    pub(super) fn of(input: &'a Input) -> Self {
        let placed = input.nodes.iter().flat_map(|node| &node.pods);
        let mut pods = input.pods.iter().chain(placed);
        Self {
            input,
            zones_matter_to_all: pods.any(|group| has_zonal_affinity(&group.pod))
                || input.daemon_sets.iter().any(|set| names_zone(&set.pod)),
        }
    }

    pub(super) fn widen(&self, claim: &mut NodeClaim, node: &NewNode) {
        match node.capacity_type {
            CapacityType::OnDemand => add_dearer_types(claim, node),
            CapacityType::Spot => self.add_zones(claim, node),
            // If the reservation is used up, a new plan finds the best of the rest.
            CapacityType::Reserved => {}
        }
    }

    /// EC2 then weighs the spare capacity of every zone, which makes interruptions rarer.
    fn add_zones(&self, claim: &mut NodeClaim, node: &NewNode) {
        let input = self.input;
        let mut pods = node.shares.iter().map(|share| &input.pods[share.group].pod);
        let is_free = !self.zones_matter_to_all && pods.all(|pod| runs_in_any_zone(pod));
        let Some(pool) = input
            .pools
            .iter()
            .find(|pool| is_free && pool.name == node.pool)
        else {
            return;
        };
        let subnets = (input.subnets.iter()).filter(|subnet| pool.subnets.contains(&subnet.id));
        let zones = subnets.map(|subnet| subnet.zone.clone()).filter(|zone| {
            let mut rules = pool.requirements.iter();
            rules.all(|rule| keys::canonical(&rule.key) != keys::ZONE || rule.allows(Some(zone)))
        });
        allow(claim, keys::ZONE, zones);
    }
}

/// An on-demand fleet takes the lowest price that it can get, so the planned type stays first.
fn add_dearer_types(claim: &mut NodeClaim, node: &NewNode) {
    let (Ok(Some(mut plan)), Some(planned)) = (ClaimPlan::of(claim), node.price()) else {
        return;
    };
    let fallbacks = node.alternatives.iter().filter(|other| {
        (other.hourly_cost).is_some_and(|cost| {
            let [cost, planned] = [cost, planned].map(|own| own.less(node.disk_hourly_cost));
            cost > planned && cost.dollars() <= planned.dollars() * FALLBACK_PRICE
        })
    });
    for other in fallbacks.take(FALLBACK_TYPES) {
        plan.max_pods
            .insert(other.instance_type.clone(), other.max_pods);
    }
    allow(claim, keys::INSTANCE_TYPE, plan.max_pods.keys().cloned());
    plan.store(claim);
}
