//! The rate of exchange between the price of nodes and the pods that wait on them.

/// The share of the tight plan's price that is spent readily. A dollar beyond counts [`DEAR`] times.
const READILY_SPENT: f64 = 0.10;
const DEAR: f64 = 4.0;
/// The share of the pods that may wait without a warning.
pub(super) const TOLERATED: f64 = 0.0175;
/// A pod that waits counts as the price of this many that run: up to the tolerated share, and beyond.
const WEIGHTS: [f64; 2] = [14.0, 30.0];
/// No single pod is worth more than this share of the tight plan's price.
const MOST_FOR_ONE_POD: f64 = 0.25;

pub(super) struct Tariff {
    /// The price beyond which dollars are dear.
    ready_price: f64,
    tolerated_pods: f64,
    /// The charge for a waiting pod: within the tolerated number, and beyond.
    penalties: [f64; 2],
}

impl Tariff {
    /// For a tight plan with this price, whose new nodes serve some of all `pods`.
    pub(super) fn new(price: f64, served: u32, pods: u32) -> Self {
        let for_each_pod = price / f64::from(served.max(1));
        Self {
            ready_price: price * (1.0 + READILY_SPENT),
            tolerated_pods: TOLERATED * f64::from(pods),
            penalties: WEIGHTS
                .map(|weight| (weight * for_each_pod).min(DEAR * MOST_FOR_ONE_POD * price)),
        }
    }

    /// The one figure that the allowance makes as low as it can.
    pub(super) fn charge(&self, price: f64, stranded: f64) -> f64 {
        let tolerated = stranded.min(self.tolerated_pods);
        price
            + (DEAR - 1.0) * (price - self.ready_price).max(0.0)
            + self.penalties[0] * tolerated
            + self.penalties[1] * (stranded - tolerated)
    }

    /// The stranded pods with which nodes of this price come to `charge`; `None` if their price alone does.
    pub(super) fn most_stranded(&self, price: f64, charge: f64) -> Option<f64> {
        let left = Some(charge - self.charge(price, 0.0)).filter(|left| *left > 1e-9)?;
        let tolerated = (left / self.penalties[0]).min(self.tolerated_pods);
        Some(tolerated + (left - self.penalties[0] * tolerated) / self.penalties[1])
    }
}
