//! Compares sets of nodes by their price and by the pods that kube-scheduler would strand on them.

use std::cmp::Reverse;

use super::tariff::Tariff;
use crate::planner::layout::{Layout, Purpose};
use crate::planner::scheduler::{Arrivals, Outcome, Scheduler};
use crate::planner::stock::cost;

/// The most orders of arrival that a set of nodes is judged by, and the most pods in them all.
const ORDERS: usize = 32;
const PODS: usize = 10_000;
/// Fewer orders than this often miss the workload that must not come last, so a large plan may
/// simulate more pods to get them.
const FAIR_ORDERS: usize = 10;
const MOST_PODS: usize = 36_000;
/// A challenger gets at least this many orders.
const FEWEST_ORDERS: usize = 4;

/// Holds the record of the best nodes so far.
pub(super) struct Judge<'m> {
    scheduler: Scheduler<'m>,
    /// Groups with their counts.
    placed: Vec<(usize, u32)>,
    tariff: Tariff,
    /// Orders with the pods that they strand on the best nodes, the worst first.
    record: Vec<(Arrivals, u32)>,
    /// The price of the best nodes.
    price: f64,
    /// How many orders have been drawn.
    drawn: u64,
}

impl<'m> Judge<'m> {
    pub(super) fn new(tight: &Layout<'m>, placed: Vec<(usize, u32)>) -> Self {
        let launched = tight
            .launches()
            .filter(|(_, launch)| launch.purpose == Purpose::Pods);
        let served: u32 = launched.map(|(index, _)| tight.berths[index].planned).sum();
        let pods = placed.iter().map(|(_, count)| count).sum();
        let mut judge = Self {
            scheduler: Scheduler::new(tight),
            placed,
            tariff: Tariff::new(price(tight), served, pods),
            record: Vec::new(),
            price: price(tight),
            drawn: 0,
        };
        judge.draw_orders();
        judge
    }

    pub(super) fn pods(&self) -> usize {
        self.placed.iter().map(|(_, count)| *count as usize).sum()
    }

    /// The steps that all simulations have taken.
    pub(super) fn work(&self) -> usize {
        self.scheduler.work()
    }

    /// The pods that wait on the best nodes, on average.
    pub(super) fn stranded(&self) -> f64 {
        let stranded = self.record.iter().map(|(_, stranded)| f64::from(*stranded));
        stranded.sum::<f64>() / self.record.len() as f64
    }

    /// Judges the best nodes, which `layout` must have, by new orders: their record flatters them,
    /// since they were chosen for it.
    pub(super) fn renew(&mut self, layout: &Layout<'m>) {
        self.scheduler.load(layout);
        self.draw_orders();
    }

    fn draw_orders(&mut self) {
        let fair = (MOST_PODS / self.pods()).clamp(1, FAIR_ORDERS);
        let orders = (PODS / self.pods()).clamp(fair, ORDERS) as u64;
        let record = (self.drawn..self.drawn + orders).map(|number| {
            let arrivals = self.scheduler.arrivals(&self.placed, number);
            let stranded = self.scheduler.run(&arrivals);
            (arrivals, stranded)
        });
        self.record = record.collect();
        self.record.sort_by_key(|(_, stranded)| Reverse(*stranded));
        self.drawn += orders;
    }

    /// How the best nodes fare in an order that is worse than most. No
    /// challenge may have been lost since they became the best.
    pub(super) fn bad_outcome(&mut self) -> Outcome<'m> {
        // With a single order, its run was the last.
        if self.record.len() > 1 {
            let stranding = self.record.partition_point(|(_, stranded)| *stranded > 0);
            self.scheduler.run(&self.record[stranding / 4].0);
        }
        self.scheduler.outcome()
    }

    /// Whether these nodes would beat the best if they stranded no pod.
    pub(super) fn is_worth_a_try(&self, layout: &Layout<'m>) -> bool {
        self.most_stranded(layout).is_some()
    }

    /// The pods that these nodes may strand, on average, and still beat the best.
    fn most_stranded(&self, layout: &Layout<'m>) -> Option<f64> {
        let to_beat = self.tariff.charge(self.price, self.stranded());
        self.tariff.most_stranded(price(layout), to_beat)
    }

    /// Takes these nodes as the best if they beat them. Most that do not are found out after a few
    /// orders.
    pub(super) fn challenge(&mut self, layout: &Layout<'m>) -> bool {
        let Some(most) = self.most_stranded(layout) else {
            return false;
        };
        // Over all orders: what it may strand, and what the best do.
        let [most, all] = [most, self.stranded()].map(|pods| pods * self.record.len() as f64);
        self.scheduler.load(layout);
        let (mut record, mut theirs, mut ours) = (Vec::new(), 0.0, 0.0);
        for (arrivals, stranded) in &self.record {
            let own = self.scheduler.run(arrivals);
            record.push(own);
            (theirs, ours) = (theirs + f64::from(*stranded), ours + f64::from(own));
            let behind = record.len() >= FEWEST_ORDERS && ours * all > theirs * most;
            if behind || ours >= most {
                return false;
            }
        }
        self.price = price(layout);
        for (entry, stranded) in self.record.iter_mut().zip(record) {
            entry.1 = stranded;
        }
        self.record.sort_by_key(|(_, stranded)| Reverse(*stranded));
        true
    }
}

/// What the nodes that the allowance may change cost, with a stand-in for unknown prices.
fn price(layout: &Layout<'_>) -> f64 {
    let own = layout.growth();
    own.map(|(_, launch)| cost(layout.model, &layout.model.offers[launch.offer]))
        .sum()
}
