//! Weighs the price of nodes against the pods that stay pending on them.

use crate::Input;

/// The allowance's budget, as a share of the tight plan's price. A dollar beyond it counts
/// [`OVER_BUDGET_FACTOR`] times.
const BUDGET: f64 = 0.10;
const OVER_BUDGET_FACTOR: f64 = 4.0;
/// The share of the pods that may wait without a warning. It is lower for evicted pods, which were
/// serving until davit moved them.
const TOLERATED: f64 = 0.0175;
const TOLERATED_OF_EVICTED: f64 = 0.005;
/// A pending pod costs as much as this many running pods do: the first figure up to the tolerated
/// share, and the second beyond it.
const WEIGHTS: [f64; 2] = [14.0, 30.0];
/// No single pod is worth more than this share of the tight plan's price.
const MOST_FOR_ONE_POD: f64 = 0.25;

/// How many of these pods may wait, on average, without a warning.
pub(super) fn tolerated_pods(input: &Input, pods: u32) -> f64 {
    match input.evictions.is_empty() {
        true => TOLERATED * f64::from(pods),
        false => TOLERATED_OF_EVICTED * f64::from(pods),
    }
}

/// Turns the price of a set of nodes and the pods that stay pending on it into one figure.
pub(super) struct CostFunction {
    /// The price beyond which a dollar counts [`OVER_BUDGET_FACTOR`] times.
    budget: f64,
    tolerated_pods: f64,
    /// The cost of a pending pod: within the tolerated number, and beyond it.
    penalties: [f64; 2],
}

impl CostFunction {
    /// The function for a tight plan of this `price`, whose new nodes hold `served` pods.
    pub(super) fn new(price: f64, served: u32, tolerated_pods: f64) -> Self {
        let for_each_pod = price / f64::from(served.max(1));
        Self {
            budget: price * (1.0 + BUDGET),
            tolerated_pods,
            penalties: WEIGHTS.map(|weight| {
                (weight * for_each_pod).min(OVER_BUDGET_FACTOR * MOST_FOR_ONE_POD * price)
            }),
        }
    }

    /// The one figure that the allowance makes as low as it can.
    pub(super) fn total_cost(&self, price: f64, pending: f64) -> f64 {
        let tolerated = pending.min(self.tolerated_pods);
        price
            + (OVER_BUDGET_FACTOR - 1.0) * (price - self.budget).max(0.0)
            + self.penalties[0] * tolerated
            + self.penalties[1] * (pending - tolerated)
    }

    /// How many pods may stay pending on nodes of this price before they cost `total_cost`; `None`
    /// if the nodes alone cost that much.
    pub(super) fn most_pending(&self, price: f64, total_cost: f64) -> Option<f64> {
        let left = Some(total_cost - self.total_cost(price, 0.0)).filter(|left| *left > 1e-9)?;
        let tolerated = (left / self.penalties[0]).min(self.tolerated_pods);
        Some(tolerated + (left - self.penalties[0] * tolerated) / self.penalties[1])
    }
}
