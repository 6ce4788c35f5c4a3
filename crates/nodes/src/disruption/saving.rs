//! Whether a consolidation is worth its evictions.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{ClaimPlan, ConsolidationPolicy};
use davit_capacity::{CapacityType, Commitments, NewNode, ReplacedCost, Usd};

use super::blocker::Blocker;
use super::simulate::Simulation;
use super::snapshot::Snapshot;

/// Spot prices wander, and the cheapest types are the likeliest to be taken back.
const MIN_SPOT_TO_SPOT_SAVING: f64 = 0.15;
/// The most that a consolidation must save because its nodes are young.
const MOST_FOR_YOUNG_NODES: f64 = 0.20;
/// Under `Balanced`, the least share of a pool's price to be saved for each share of its pods moved.
const BALANCE: f64 = 0.5;
/// Two savings are about the same if the smaller is at least this share of the larger.
const ABOUT_THE_SAME: f64 = 0.9;

/// What a consolidation is worth.
#[derive(Clone, Copy, Debug)]
pub(super) struct Merit {
    /// By how many USD an hour it beats the least that it must save.
    pub(super) saving: f64,
    /// How many workloads it leaves without a pod that serves.
    pub(super) last_pods: usize,
}

impl Merit {
    fn saves_about_as_much_as(self, other: Self) -> bool {
        self.saving.min(other.saving) >= ABOUT_THE_SAME * self.saving.max(other.saving)
    }

    /// Of two that save about the same, the one that takes fewer last pods is the better.
    pub(super) fn beats(self, other: Self) -> bool {
        if self.last_pods != other.last_pods && self.saves_about_as_much_as(other) {
            self.last_pods < other.last_pods
        } else {
            self.saving > other.saving
        }
    }

    /// Puts the best first.
    pub(super) fn rank(found: &mut [(Self, Simulation)]) {
        found.sort_by(|a, b| b.0.saving.total_cmp(&a.0.saving));
        if let Some(&(most, _)) = found.first() {
            let close = found.partition_point(|(own, _)| own.saves_about_as_much_as(most));
            found[..close].sort_by_key(|(own, _)| own.last_pods);
        }
    }
}

impl Snapshot {
    /// By how much the bill would fall without these candidates, as far as their prices are known.
    pub(super) fn price(&self, sources: &[usize]) -> Usd {
        self.replaced_cost(sources).at_the_margin
    }

    /// What all machines but these candidates leave of the commitments.
    pub(super) fn commitments_without(&self, sources: &[usize]) -> Commitments {
        let mut commitments = self.commitments.clone();
        if commitments.unused() > Usd(0) {
            let others = (self.candidates.iter().enumerate())
                .filter(|(at, candidate)| !candidate.is_terminating && !sources.contains(at));
            commitments.charge(others.filter_map(|(_, candidate)| candidate.price.as_ref()));
        }
        commitments
    }

    fn replaced_cost(&self, sources: &[usize]) -> ReplacedCost {
        let candidates = || sources.iter().map(|at| &self.candidates[*at]);
        let prices: Vec<_> = candidates().filter_map(|own| own.price.as_ref()).collect();
        // An upgrade of davit must replace no node, and earlier releases did not count disks.
        let disks_count = candidates().all(|own| ClaimPlan::counted_disks(&own.claim));
        ReplacedCost::of(&prices, &self.commitments_without(sources), disks_count)
    }

    /// By how many USD an hour the disruption beats the least that it must save. Replacements lose the
    /// alternative types that would not save that much.
    pub(super) fn saving_above_minimum(&self, simulation: &mut Simulation) -> Result<f64, Blocker> {
        if let Some(unplaced_pods) = simulation.unplaced_pods() {
            return Err(unplaced_pods);
        }
        if let Some(narrowed) = simulation.narrowed_spread() {
            return Err(narrowed);
        }
        let sources = || simulation.sources.iter().map(|at| &self.candidates[*at]);
        let plan = &simulation.plan;
        if plan.may_stay_pending > 0
            || (!simulation.is_certain()
                && sources().any(|candidate| self.was_mispredicted(candidate)))
        {
            return Err(Blocker::Uncertain);
        }
        if plan.unpriced_nodes > 0
            || (!plan.new_nodes.is_empty() && sources().any(|candidate| candidate.price.is_none()))
        {
            return Err(Blocker::Unpriced);
        }
        let is_spot_to_spot = sources().any(|candidate| candidate.is_spot)
            && plan
                .new_nodes
                .iter()
                .any(|node| node.capacity_type == CapacityType::Spot);
        let share = if is_spot_to_spot {
            self.min_saving.max(MIN_SPOT_TO_SPOT_SAVING)
        } else {
            self.min_saving
        };
        let replaced = self.replaced_cost(&simulation.sources);
        let (before, after) = (replaced.at_the_margin, plan.hourly_cost);
        if !plan.new_nodes.is_empty() && !replaced.is_beaten_by(plan, share) {
            let of_what = if after.dollars() < before.dollars() * (1.0 - share) {
                " of the instances' price"
            } else {
                ""
            };
            return Err(Blocker::NoSaving(format!(
                "other nodes for its pods would cost {after} an hour against {before}, and a move must save {}%{of_what}",
                (share * 1e4).round() / 100.0
            )));
        }
        self.check_balance(simulation, before.dollars() - after.dollars())?;
        let share = share.max(self.share_that_repays_overlap(&simulation.sources));
        if !plan.new_nodes.is_empty() && !replaced.is_beaten_by(plan, share) {
            return Err(Blocker::Young((share * 100.0).round() as u8));
        }
        let ceiling = replaced.ceiling(plan, share);
        // A prepaid node is launched as its own type, unless EC2 has none.
        let new_nodes = simulation.plan.new_nodes.iter_mut();
        for node in new_nodes.filter(|node| node.covered_hourly_cost == Usd(0)) {
            self.narrow(node, ceiling / after.dollars())?;
        }
        Ok(ceiling - after.dollars())
    }

    /// The share of their price that replacing these nodes must save, to repay the time in which old
    /// and new nodes both run. The best guess of how long a saving will last is how long the nodes
    /// have, so a cluster whose load keeps changing is not repacked for a few percent.
    fn share_that_repays_overlap(&self, sources: &[usize]) -> f64 {
        let (mut required, mut total) = (0.0, 0.0);
        for candidate in sources.iter().map(|at| &self.candidates[*at]) {
            let created = candidate.claim.metadata.creation_timestamp.as_ref();
            let Some((created, price)) = created.zip(candidate.price.as_ref()) else {
                continue;
            };
            let age = self.now.duration_since(created.0).as_secs_f64().max(1.0);
            let share = (self.overlap.as_secs_f64() / age).min(MOST_FOR_YOUNG_NODES);
            required += share * price.total().dollars();
            total += price.total().dollars();
        }
        if total > 0.0 { required / total } else { 0.0 }
    }

    fn check_balance(&self, simulation: &Simulation, saving: f64) -> Result<(), Blocker> {
        let names: BTreeSet<_> = simulation
            .sources
            .iter()
            .map(|at| &self.candidates[*at].pool)
            .collect();
        let pools = || names.iter().map(|name| &self.pools[*name]);
        let mut policies = pools().filter_map(|pool| Some(pool.rules.as_ref()?.policy));
        let saved = saving / pools().map(|pool| pool.price).sum::<Usd>().dollars();
        let moved = simulation.pods.iter().map(Vec::len).sum::<usize>() as f64
            / pools().map(|pool| pool.pods).sum::<usize>() as f64;
        if policies.any(|policy| policy == ConsolidationPolicy::Balanced) && saved < BALANCE * moved
        {
            return Err(Blocker::NoSaving(format!(
                "moving {:.0}% of the pool's pods would save {:.0}% of its price, too little for the policy Balanced",
                moved * 100.0,
                saved * 100.0
            )));
        }
        Ok(())
    }

    /// Leaves a node the alternatives that cost at most `factor` times its planned price.
    fn narrow(&self, node: &mut NewNode, factor: f64) -> Result<(), Blocker> {
        let most = Usd::from_dollars(node.hourly_cost.unwrap_or_default().dollars() * factor);
        Arc::make_mut(&mut node.alternatives)
            .retain(|other| other.hourly_cost.is_some_and(|price| price <= most));
        let pool = self.input.pools.iter().find(|pool| pool.name == node.pool);
        for (key, least) in pool.into_iter().flat_map(|pool| &pool.min_values) {
            let types = node.alternatives.iter().map(|other| &other.instance_type);
            let values: BTreeSet<_> = types
                .chain([&node.instance_type])
                .filter_map(|name| self.input.catalogue.get(name)?.labels().remove(key))
                .collect();
            if values.len() < *least {
                return Err(Blocker::NoSaving(format!(
                    "the cheaper types have {} values of {key}, and minValues is {least}",
                    values.len()
                )));
            }
        }
        Ok(())
    }
}
