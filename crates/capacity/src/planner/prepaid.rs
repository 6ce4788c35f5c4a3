//! Fills capacity reservations and commitments first, and prices a plan at the margin.
//!
//! Nodes are packed by their whole price. What is prepaid only ranks an offering before the others,
//! for as long as it lasts, and comes off the cost once the plan is made.

use std::collections::BTreeMap;

use crate::model::{Location, Model, Offering};
use crate::{CapacityType, Commitments, Input, NodePrice, Plan, Usd};

/// The share of an instance's price that commitments must cover for it to rank first. Prices are
/// not quite in proportion to sizes.
const COVERED_SHARE: f64 = 0.99;

/// What the nodes of a draft have left of the reservations and the commitments.
#[derive(Clone)]
pub(super) struct Prepaid {
    /// The new nodes in each reservation, by its id.
    launched: BTreeMap<String, u32>,
    /// None unless the model prefers them.
    commitments: Commitments,
}

impl Prepaid {
    pub(super) fn new(model: &Model<'_>) -> Self {
        Self {
            launched: BTreeMap::new(),
            commitments: match model.prefers_commitments {
                true => model.input.commitments.clone(),
                false => Commitments::default(),
            },
        }
    }

    /// The id of the offering's reservation, if that takes no more instances.
    pub(super) fn full_reservation<'m>(
        &self,
        model: &'m Model<'_>,
        offering: &Offering<'_>,
    ) -> Option<&'m str> {
        let reservation = model.locations[offering.location].reservation.as_ref()?;
        let launched = self.launched.get(&reservation.id).copied().unwrap_or(0);
        (launched >= reservation.available).then_some(&reservation.id)
    }

    /// Whether commitments could cover some type here. A fixed pool always takes the cheapest one.
    pub(super) fn may_cover(&self, model: &Model<'_>, location: &Location) -> bool {
        self.commitments.unused() > Usd(0)
            && location.capacity_type == CapacityType::OnDemand
            && model.pools[location.pool].replicas.is_none()
    }

    /// Whether one more such instance would add nothing to the bill.
    pub(super) fn covers(&self, model: &Model<'_>, offering: &Offering<'_>) -> bool {
        let (location, instance) = (&model.locations[offering.location], offering.instance);
        let is_enough = |price: Usd| {
            let unused = self.commitments.unused_for(&instance.name, &location.zone);
            unused.dollars() >= COVERED_SHARE * price.dollars()
        };
        location.reservation.is_some()
            || (self.may_cover(model, location) && instance.on_demand.is_some_and(is_enough))
    }

    pub(super) fn count(&mut self, model: &Model<'_>, offering: &Offering<'_>) {
        let (location, instance) = (&model.locations[offering.location], offering.instance);
        if let Some(reservation) = &location.reservation {
            *self.launched.entry(reservation.id.clone()).or_default() += 1;
        } else if location.capacity_type == CapacityType::OnDemand {
            let price = instance.on_demand.unwrap_or_default();
            self.commitments.take(&instance.name, &location.zone, price);
        }
    }
}

/// Whether a plan that prefers what the commitments cover could cost less than this one.
pub(super) fn may_improve(input: &Input, plan: &Plan) -> bool {
    input.commitments.unused() > Usd(0) && plan.hourly_cost > plan.disk_hourly_cost
}

/// The plan that serves the pods better, or else the cheaper one. Filling the commitments can cost
/// more than it saves, as when it takes many small nodes.
pub(super) fn better(plain: Plan, committed: Plan) -> Plan {
    let rank = |plan: &Plan| {
        let unplaced: u32 = plan.unplaced.iter().map(|pods| pods.count).sum();
        let spreads = plan.narrowed_spreads.len();
        (unplaced, spreads, plan.may_stay_pending, plan.hourly_cost)
    };
    std::cmp::min_by_key(plain, committed, rank)
}

/// Takes what is prepaid off the costs of a plan.
pub(super) fn price_at_the_margin(input: &Input, plan: &mut Plan) {
    let reservations = input.pools.iter().flat_map(|pool| &pool.reservations);
    let reserved: BTreeMap<_, _> = reservations.map(|own| (&own.id, own)).collect();
    if reserved.is_empty() && input.commitments.is_empty() {
        return;
    }
    let mut commitments = input.commitments.clone();
    let mut nodes: Vec<_> = plan.new_nodes.iter_mut().collect();
    // The allowance is what the plan could do without, so it is covered last.
    nodes.sort_by_key(|node| node.allowance_hourly_cost);
    for node in nodes {
        let price = NodePrice::of(&input.catalogue, &node.labels, |_| Vec::new());
        if let Some((price, cost)) = price.zip(node.hourly_cost.as_mut()) {
            node.covered_hourly_cost = commitments.cover(&price);
            *cost = cost.less(node.covered_hourly_cost);
            node.allowance_hourly_cost = node.allowance_hourly_cost.min(*cost);
        }
    }
    let nodes = || plan.new_nodes.iter();
    plan.covered_hourly_cost = nodes().map(|node| node.covered_hourly_cost).sum();
    plan.allowance_hourly_cost = nodes().map(|node| node.allowance_hourly_cost).sum();
    plan.hourly_cost = plan.hourly_cost.less(plan.covered_hourly_cost);
    plan.highest_hourly_cost = plan.highest_hourly_cost.less(plan.covered_hourly_cost);
    // Other nodes could use more of what is prepaid, and the bound must hold for them too.
    let slots = reserved.values().filter_map(|own| {
        let price = input.catalogue.get(&own.instance_type)?.on_demand?;
        Some(Usd(price.0.saturating_mul(own.available.into())))
    });
    let most = (input.commitments.unused() + slots.sum()).max(plan.covered_hourly_cost);
    plan.lower_bound_hourly_cost = plan.lower_bound_hourly_cost.less(most);
}
