//! Takes back pods whose constraints no longer hold.
//!
//! Pods get their domains before their nodes. When a subnet or a limit then runs out, or a new node
//! adds a domain that was not expected, the pods that did get a node can break a spread or lack the
//! pods that their affinity selects.

use rustc_hash::{FxHashMap, FxHashSet};
use typed_index_collections::ti_vec;

use super::budget::AddressDemand;
use super::draft::{DraftPlan, Launch, Purpose};
use crate::index::{CounterId, GroupId, NodeId, VariantId};
use crate::model::ConstraintKind;
use crate::tallies::NO_LIMIT;

impl DraftPlan<'_> {
    /// Makes every required constraint hold, and brings the counts up to date. Returns the groups
    /// that lost pods.
    pub(super) fn repair(&mut self) -> FxHashSet<GroupId> {
        let mut affected = FxHashSet::default();
        loop {
            self.recount();
            let before = self.waiting.clone();
            let mut changed = self.remove_over_limit();
            if changed.is_empty() {
                changed = self.remove_unmet_affinity();
            }
            if changed.is_empty() {
                return affected;
            }
            self.recount();
            affected.extend(
                before
                    .keys()
                    .filter(|group| self.waiting[*group] > before[*group]),
            );
            changed.into_iter().for_each(|node| self.shrink(node));
            self.nodes.retain(|node| {
                node.planned > 0 || node.launch.is_none_or(|l| l.purpose != Purpose::Pods)
            });
        }
    }

    /// Takes back pods where a count has passed its limit. Returns the nodes that changed.
    fn remove_over_limit(&mut self) -> Vec<NodeId> {
        let model = self.model;
        let mut floors = ti_vec![None; model.counters.len()];
        let mut changed = Vec::new();
        for index in self.nodes.keys().rev() {
            for share in 0..self.nodes[index].shares.len() {
                let (variant, count) = self.nodes[index].shares[share];
                let (tallies, profile) =
                    (&model.variants[variant].tallies, self.nodes[index].profile);
                let mut excess = 0;
                for tally in tallies
                    .iter()
                    .filter(|tally| !model.counters[tally.counter].soft)
                {
                    // A spread binds only the pods that have it. Anti-affinity binds both sides.
                    if tally.limit == NO_LIMIT && model.counters[tally.counter].is_spread() {
                        continue;
                    }
                    let Some(present) =
                        self.topology
                            .around(tally.counter, profile, &self.nodes[index].tallies)
                    else {
                        continue;
                    };
                    let held = if model.counters[tally.counter].is_spread() {
                        NO_LIMIT
                    } else {
                        present.limit
                    };
                    let floor =
                        *floors[tally.counter].get_or_insert_with(|| self.floor(tally.counter));
                    let over = present
                        .count
                        .saturating_sub(tally.limit.min(held).saturating_add(floor));
                    excess = excess.max(if over > 0 && tally.count == 0 {
                        count
                    } else {
                        over.min(count)
                    });
                }
                if excess == 0 {
                    continue;
                }
                for tally in tallies.in_domains.iter() {
                    if let Some(domain) = model.domain(tally.counter, profile) {
                        self.topology[tally.counter].domains[domain].count -= tally.count * excess;
                    }
                }
                let mut shares = self.nodes[index].shares.clone();
                shares[share].1 -= excess;
                self.replace_pods(index, &shares);
                changed.push(index);
                // Its other shares have moved, and are looked at in the next pass.
                break;
            }
        }
        changed
    }

    /// Lets the pods with required affinity arrive one after another, and takes back those whose
    /// affinity is never met. Returns the nodes that changed.
    fn remove_unmet_affinity(&mut self) -> Vec<NodeId> {
        let model = self.model;
        let is_required = |counter: CounterId| {
            model.counters[counter].kind == ConstraintKind::Affinity
                && !model.counters[counter].soft
        };
        if !model.counters.keys().any(is_required) {
            return Vec::new();
        }
        let place = |counter: CounterId, node: NodeId| match model.counters[counter].per_node {
            true => Some(usize::from(node)),
            false => model.domain(counter, self.nodes[node].profile),
        };
        let mut arrived: FxHashMap<CounterId, FxHashSet<usize>> = FxHashMap::default();
        let arrive = |arrived: &mut FxHashMap<CounterId, FxHashSet<usize>>,
                      tallies: &crate::model::PodTallies,
                      node| {
            for tally in tallies.iter().filter(|tally| is_required(tally.counter)) {
                if let Some(place) = place(tally.counter, node) {
                    arrived.entry(tally.counter).or_default().insert(place);
                }
            }
        };
        let mut expected = Vec::new();
        for (index, node) in self.nodes.iter_enumerated() {
            arrive(&mut arrived, &self.bound_pods(index).tallies, index);
            for (variant, _) in &node.shares {
                if model.variants[*variant].affinities.is_empty() {
                    arrive(&mut arrived, &model.variants[*variant].tallies, index);
                } else {
                    expected.push((index, *variant));
                }
            }
        }
        let required = |variant: VariantId| {
            model.variants[variant]
                .affinities
                .iter()
                .filter(|affinity| is_required(affinity.counter))
        };
        loop {
            let before = expected.len();
            expected.retain(|(node, variant)| {
                let near = |counter| {
                    arrived
                        .get(&counter)
                        .zip(place(counter, *node))
                        .is_some_and(|(a, p)| a.contains(&p))
                };
                let welcome = required(*variant).all(|affinity| near(affinity.counter));
                if welcome {
                    arrive(&mut arrived, &model.variants[*variant].tallies, *node);
                }
                !welcome
            });
            if expected.len() < before {
                continue;
            }
            let may_be_first = |variant: VariantId| {
                required(variant).all(|c| c.selects_self && !arrived.contains_key(&c.counter))
            };
            let Some(first_of_set) = expected
                .iter()
                .position(|(_, variant)| may_be_first(*variant))
            else {
                break;
            };
            let (node, variant) = expected.remove(first_of_set);
            arrive(&mut arrived, &model.variants[variant].tallies, node);
        }
        for (node, variant) in &expected {
            let shares: Vec<_> = self.nodes[*node]
                .shares
                .iter()
                .copied()
                .filter(|share| share.0 != *variant)
                .collect();
            self.replace_pods(*node, &shares);
        }
        expected.into_iter().map(|(node, _)| node).collect()
    }

    /// Swaps a new node for the cheapest one of its profile that holds its pods and takes no more
    /// of any limit or subnet.
    fn shrink(&mut self, index: NodeId) {
        let (model, node) = (self.model, &self.nodes[index]);
        let Some(launch) = node
            .launch
            .filter(|launch| launch.purpose == Purpose::Pods && node.planned > 0)
        else {
            return;
        };
        let (present, load, reserved) = (
            &model.offerings[launch.offering],
            node.load(model),
            self.address_demand(index),
        );
        let pods = model.daemons[node.profile].pods() + node.planned;
        let growth = |offering| {
            AddressDemand::reserving(model, offering, launch.subnet, pods).beyond(reserved)
        };
        let smaller = model.profile_offerings[node.profile]
            .iter()
            .copied()
            .take_while(|offering| *offering != launch.offering)
            .find(|offering| {
                let offering = &model.offerings[*offering];
                let mut limits = model.pool(offering).limits.iter();
                !offering.blocked
                    && offering.is_exotic() <= present.is_exotic()
                    && load.fits(&offering.usable)
                    && self.budget.free_if_capped.affords(growth(offering))
                    && limits.all(|(name, _)| {
                        offering.size.capacity.get(name) <= present.size.capacity.get(name)
                    })
            });
        if let Some(offering) = smaller {
            let shares = node.shares.clone();
            self.budget
                .free_if_capped
                .take(growth(&model.offerings[offering]));
            self.nodes[index].launch = Some(Launch { offering, ..launch });
            self.replace_pods(index, &shares);
        }
    }
}
