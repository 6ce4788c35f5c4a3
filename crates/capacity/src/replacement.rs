//! What is saved by replacing some nodes with those of a plan.

use crate::{Commitments, NodePrice, Plan, Usd};

/// What some nodes cost, for comparison with a plan for their pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplacedCost {
    /// By how much the bill would fall without them.
    pub at_the_margin: Usd,
    total: Usd,
    disks: Usd,
    /// Whether all of them were chosen with the price of their disks in mind.
    disks_count: bool,
}

impl ReplacedCost {
    /// The cost of `nodes`, given the commitments that all other nodes leave `unused`.
    ///
    /// Unless `disks_count`, a replacement must pay on the price of the instances too. So nodes
    /// that were chosen by that price alone are never replaced for their disks' sake.
    pub fn of(nodes: &[&NodePrice], unused: &Commitments, disks_count: bool) -> Self {
        Self {
            at_the_margin: unused.clone().charge(nodes.iter().copied()),
            total: nodes.iter().map(|node| node.total()).sum(),
            disks: nodes.iter().map(|node| node.disks).sum(),
            disks_count,
        }
    }

    /// The most dollars an hour that the plan's nodes may cost, if they are to save this `share` of
    /// the price. The share is one of the whole price, so that no prepaid node is moved for cents.
    pub fn ceiling(&self, plan: &Plan, share: f64) -> f64 {
        let with_disks = self.at_the_margin.dollars() - share * self.total.dollars();
        if self.disks_count {
            return with_disks;
        }
        let instances = self.at_the_margin.less(self.disks).dollars()
            - share * self.total.less(self.disks).dollars();
        // Without a share to save, the instances must still get cheaper.
        with_disks.min(instances + plan.disk_hourly_cost.dollars() - 5e-7)
    }

    /// Whether the plan's nodes cost less, and no more than the [`ceiling`](Self::ceiling).
    pub fn is_beaten_by(&self, plan: &Plan, share: f64) -> bool {
        plan.hourly_cost < self.at_the_margin
            && plan.hourly_cost.dollars() <= self.ceiling(plan, share)
    }
}
