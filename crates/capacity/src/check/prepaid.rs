//! New nodes against the capacity reservations and the commitments that are said to pay for them.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::violations::Violations;
use crate::{CapacityType, Plan, Usd, keys};

pub(super) fn check(facts: &Facts<'_>, plan: &Plan, violations: &mut Violations) {
    let commitments = &facts.input.commitments;
    let (mut launched, mut committed) = (BTreeMap::<_, u32>::new(), Usd(0));
    for node in &plan.new_nodes {
        let id = node.capacity_reservation.as_ref();
        let is_sound = match node.capacity_type {
            CapacityType::Spot => id.is_none() && node.covered_hourly_cost == Usd(0),
            CapacityType::OnDemand => {
                committed = committed + node.covered_hourly_cost;
                let most = commitments.unused_for(&node.instance_type, &node.zone);
                id.is_none() && node.covered_hourly_cost <= most
            }
            CapacityType::Reserved => {
                let count = launched.entry(id).or_default();
                *count += 1;
                let mut known = facts
                    .pool(node)
                    .into_iter()
                    .flat_map(|pool| &pool.reservations);
                known.any(|own| {
                    (Some(&own.id), &own.instance_type, &own.zone)
                        == (id, &node.instance_type, &node.zone)
                        && *count <= own.available
                })
            }
        };
        violations.require(
            is_sound && node.labels.get(keys::RESERVATION_ID) == id,
            &node.pool,
            || {
                format!(
                    "no reservation or commitment has room for its {}",
                    node.instance_type
                )
            },
        );
    }
    violations.require(committed <= commitments.unused(), "the plan", || {
        "it uses more of the commitments than is left".to_owned()
    });
}
