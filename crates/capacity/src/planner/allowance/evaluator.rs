//! Compares sets of nodes by their price and by the pods that kube-scheduler leaves pending on
//! them.

use std::cmp::Reverse;

use super::cost_function::{CostFunction, tolerated_pods};
use crate::index::GroupId;
use crate::planner::available::cost;
use crate::planner::draft::{DraftPlan, Purpose};
use crate::planner::scheduler::{ArrivalOrder, Scheduler, SimulationResult};

/// Fewer orders than this often miss the workload that must not come last, so a large plan may
/// simulate more pods to get them.
const FAIR_ORDERS: usize = 10;
const MOST_PODS: usize = 36_000;
/// A set of nodes is simulated in at least this many orders before it is rejected on a trend.
const FEWEST_ORDERS: usize = 4;

/// Keeps the simulation results of the best set of nodes so far, and compares other sets with it.
pub(super) struct Evaluator<'m> {
    scheduler: Scheduler<'m>,
    /// The groups to simulate, with their numbers of pods.
    placed: Vec<(GroupId, u32)>,
    cost_function: CostFunction,
    /// The orders of arrival, each with the pods that it leaves pending on the best nodes, the
    /// worst first.
    results: Vec<(ArrivalOrder, u32)>,
    /// The price of the best nodes.
    price: f64,
    /// How many orders have been drawn.
    drawn: u64,
}

impl<'m> Evaluator<'m> {
    pub(super) fn new(tight: &DraftPlan<'m>, placed: Vec<(GroupId, u32)>) -> Self {
        let launched = tight
            .launches()
            .filter(|(_, launch)| launch.purpose == Purpose::Pods);
        let served: u32 = launched.map(|(index, _)| tight.nodes[index].planned).sum();
        let pods = placed.iter().map(|(_, count)| count).sum();
        let mut evaluator = Self {
            scheduler: Scheduler::new(tight),
            placed,
            cost_function: CostFunction::new(
                price(tight),
                served,
                tolerated_pods(tight.model.input, pods),
            ),
            results: Vec::new(),
            price: price(tight),
            drawn: 0,
        };
        evaluator.draw_orders();
        evaluator
    }

    pub(super) fn pods(&self) -> usize {
        self.placed.iter().map(|(_, count)| *count as usize).sum()
    }

    /// The steps that all simulations have taken.
    pub(super) fn work(&self) -> usize {
        self.scheduler.work()
    }

    /// The pods that wait on the best nodes, on average.
    pub(super) fn pending(&self) -> f64 {
        let pending = self.results.iter().map(|(_, pending)| f64::from(*pending));
        pending.sum::<f64>() / self.results.len() as f64
    }

    /// Simulates the best nodes, which `draft` must have, in new orders. Their old results are too
    /// good, since the nodes were chosen for those very orders.
    pub(super) fn resample(&mut self, draft: &DraftPlan<'m>) {
        self.scheduler.load(draft);
        self.draw_orders();
    }

    fn draw_orders(&mut self) {
        let fair = (MOST_PODS / self.pods()).clamp(1, FAIR_ORDERS);
        let orders = ArrivalOrder::sample_size(self.pods(), fair);
        let results = (self.drawn..self.drawn + orders).map(|number| {
            let arrivals = self.scheduler.arrivals(&self.placed, number);
            let pending = self.scheduler.run(&arrivals);
            (arrivals, pending)
        });
        self.results = results.collect();
        self.results.sort_by_key(|(_, pending)| Reverse(*pending));
        self.drawn += orders;
    }

    /// How the best nodes fare in an order that is worse than most. No other set may have been
    /// simulated since they became the best.
    pub(super) fn bad_outcome(&mut self) -> SimulationResult<'m> {
        // With a single order, its run was the last.
        if self.results.len() > 1 {
            let stranding = self.results.partition_point(|(_, pending)| *pending > 0);
            self.scheduler.run(&self.results[stranding / 4].0);
        }
        self.scheduler.outcome()
    }

    /// Whether these nodes would beat the best if they left no pod pending.
    pub(super) fn is_worth_a_try(&self, draft: &DraftPlan<'m>) -> bool {
        self.most_pending(draft).is_some()
    }

    /// How many pods these nodes may leave pending, on average, and still beat the best.
    fn most_pending(&self, draft: &DraftPlan<'m>) -> Option<f64> {
        let to_beat = self.cost_function.total_cost(self.price, self.pending());
        self.cost_function.most_pending(price(draft), to_beat)
    }

    /// Takes these nodes as the best if they beat them. Most that do not are found out after a few
    /// orders.
    pub(super) fn accept_if_better(&mut self, draft: &DraftPlan<'m>) -> bool {
        let Some(most) = self.most_pending(draft) else {
            return false;
        };
        // Summed over all orders: the pods that these nodes may leave pending, and that the best
        // do.
        let [most, all] = [most, self.pending()].map(|pods| pods * self.results.len() as f64);
        self.scheduler.load(draft);
        let (mut results, mut of_best, mut of_other) = (Vec::new(), 0.0, 0.0);
        for (arrivals, pending) in &self.results {
            let own = self.scheduler.run(arrivals);
            results.push(own);
            (of_best, of_other) = (of_best + f64::from(*pending), of_other + f64::from(own));
            let behind = results.len() >= FEWEST_ORDERS && of_other * all > of_best * most;
            if behind || of_other >= most {
                return false;
            }
        }
        self.price = price(draft);
        for (entry, pending) in self.results.iter_mut().zip(results) {
            entry.1 = pending;
        }
        self.results.sort_by_key(|(_, pending)| Reverse(*pending));
        true
    }
}

/// What the nodes that the allowance may change cost, with a stand-in for unknown prices.
fn price(draft: &DraftPlan<'_>) -> f64 {
    let own = draft.scale_up_launches();
    own.map(|(_, launch)| cost(draft.model, &draft.model.offerings[launch.offering]))
        .sum()
}
