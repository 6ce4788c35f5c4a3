//! Whether a consolidation is worth its evictions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::ConsolidationPolicy;
use davit_capacity::{CapacityType, NewNode, Usd};

use super::keep::Keep;
use super::scene::Scene;
use super::trial::Trial;

/// Spot prices wander, and the cheapest types are the likeliest to be taken back.
const MIN_SPOT_TO_SPOT_SAVING: f64 = 0.15;
/// The planner does not know how many volumes a type can attach. Most share 28 attachments between
/// volumes and network interfaces.
const MOST_VOLUMES: usize = 16;
/// Under `Balanced`, the least share of a pool's price to be saved for each share of its pods moved.
const BALANCE: f64 = 0.5;

impl Scene {
    /// The known prices of these members, summed.
    pub(super) fn price(&self, sources: &[usize]) -> Usd {
        sources
            .iter()
            .filter_map(|at| self.members[*at].price)
            .sum()
    }

    /// By how many USD an hour the move beats the least that it must save. Replacements lose the
    /// alternative types that would not save that much.
    pub(super) fn merit(&self, trial: &mut Trial) -> Result<f64, Keep> {
        if let Some(misfit) = trial.misfit() {
            return Err(misfit);
        }
        self.check_volumes(trial)?;
        let sources = || trial.sources.iter().map(|at| &self.members[*at]);
        let plan = &trial.plan;
        if plan.may_stay_pending > 0
            || (!trial.is_certain() && sources().any(|member| self.is_wary(member)))
        {
            return Err(Keep::Uncertain);
        }
        if plan.unpriced_nodes > 0
            || (!plan.new_nodes.is_empty() && sources().any(|member| member.price.is_none()))
        {
            return Err(Keep::Unpriced);
        }
        let is_spot_to_spot = sources().any(|member| member.is_spot)
            && plan
                .new_nodes
                .iter()
                .any(|node| node.capacity_type == CapacityType::Spot);
        let share = if is_spot_to_spot {
            self.min_saving.max(MIN_SPOT_TO_SPOT_SAVING)
        } else {
            self.min_saving
        };
        let (before, after) = (self.price(&trial.sources), plan.hourly_cost);
        let ceiling = before.dollars() * (1.0 - share);
        if !plan.new_nodes.is_empty() && (after >= before || after.dollars() > ceiling) {
            return Err(Keep::NoSaving(format!(
                "other nodes for its pods would cost {after} an hour against {before}, and a move must save {}%",
                (share * 1e4).round() / 100.0
            )));
        }
        self.check_balance(trial, before.dollars() - after.dollars())?;
        for node in &mut trial.plan.new_nodes {
            self.narrow(node, ceiling / after.dollars())?;
        }
        Ok(ceiling - after.dollars())
    }

    fn check_volumes(&self, trial: &Trial) -> Result<(), Keep> {
        let of = |workload: &String, pods: u32| {
            self.volumes
                .get(workload)
                .map_or(0, |each| each * pods as usize)
        };
        let added = |pods: &BTreeMap<String, u32>| {
            pods.iter()
                .map(|(workload, pods)| of(workload, *pods))
                .sum::<usize>()
        };
        let present = |name: &str| {
            let node = self.input.nodes.iter().find(|node| node.name == name);
            node.iter()
                .flat_map(|node| &node.pods)
                .map(|group| of(&group.workload, group.count))
                .sum::<usize>()
        };
        let receivers = trial
            .plan
            .existing_nodes
            .iter()
            .filter(|node| added(&node.pods) > 0);
        let totals = receivers.map(|node| added(&node.pods) + present(&node.node));
        match totals
            .chain(trial.plan.new_nodes.iter().map(|node| added(&node.pods)))
            .max()
        {
            Some(most) if most > MOST_VOLUMES => Err(Keep::NoRoom(format!(
                "a node would have {most} persistent volumes, and consolidation gathers {MOST_VOLUMES} at most"
            ))),
            _ => Ok(()),
        }
    }

    fn check_balance(&self, trial: &Trial, saving: f64) -> Result<(), Keep> {
        let names: BTreeSet<_> = trial
            .sources
            .iter()
            .map(|at| &self.members[*at].pool)
            .collect();
        let pools = || names.iter().map(|name| &self.pools[*name]);
        let mut policies = pools().filter_map(|pool| Some(pool.rules.as_ref()?.policy));
        let saved = saving / pools().map(|pool| pool.price).sum::<Usd>().dollars();
        let moved = trial.pods.iter().map(Vec::len).sum::<usize>() as f64
            / pools().map(|pool| pool.pods).sum::<usize>() as f64;
        if policies.any(|policy| policy == ConsolidationPolicy::Balanced) && saved < BALANCE * moved
        {
            return Err(Keep::NoSaving(format!(
                "moving {:.0}% of the pool's pods would save {:.0}% of its price, too little for the policy Balanced",
                moved * 100.0,
                saved * 100.0
            )));
        }
        Ok(())
    }

    /// Leaves a node the alternatives that cost at most `factor` times its planned price.
    fn narrow(&self, node: &mut NewNode, factor: f64) -> Result<(), Keep> {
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
                return Err(Keep::NoSaving(format!(
                    "the cheaper types have {} values of {key}, and minValues is {least}",
                    values.len()
                )));
            }
        }
        Ok(())
    }
}
