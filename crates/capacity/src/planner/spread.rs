//! Finds the spreads that use fewer domains than their pools offer.
//!
//! kube-scheduler counts only the domains that have a node, so three replicas on three nodes of one
//! zone satisfy a spread over zones. The planner holds a spread to every domain that a pool could
//! launch its pods in. It gives a domain up only where no node can be had there, and then says so.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::budget::AddressDemand;
use super::draft::DraftPlan;
use crate::index::{CounterId, GroupId, ProfileId, ProfileSet};
use crate::model::{Constraint, ConstraintKind, Offering};
use crate::{Cause, NarrowedSpread};

/// A spread of one group that lacks a node in some domain that its pools offer.
struct Narrowed {
    group: GroupId,
    constraint: Constraint,
    /// The profiles of the domains that have no node.
    missing: Vec<ProfileId>,
    /// Whether it would break its `maxSkew` if those domains counted.
    breaks_skew: bool,
}

impl<'m> DraftPlan<'m> {
    /// How many required spreads hold only because a domain that their pools offer has no node.
    /// The counts must be up to date.
    pub(super) fn collapsed_spreads(&self) -> usize {
        let is_required = |spread: &&Narrowed| !self.model.counters[spread.constraint.counter].soft;
        self.narrowed_spreads()
            .iter()
            .filter(is_required)
            .filter(|spread| spread.breaks_skew)
            .count()
    }

    /// Whether no spread, required or preferred, is worse off than in `earlier`.
    pub(super) fn keeps_spreads_of(&self, earlier: &Self) -> bool {
        let counters = self.model.counters.iter_enumerated();
        let mut spreads = counters.filter(|(_, counter)| counter.is_spread());
        let used = |draft: &Self, counter: CounterId| {
            draft.topology[counter]
                .domains
                .iter()
                .filter(|tally| tally.count > 0)
                .count()
        };
        spreads.all(|(counter, _)| used(self, counter) >= used(earlier, counter))
            && match self.collapsed_spreads() {
                0 => true,
                collapsed => collapsed <= earlier.collapsed_spreads(),
            }
    }

    /// The offerings of a profile that a pool could launch for one of the group's pods, if there
    /// were no limit, no lack of addresses and no outage.
    fn offerings_for(
        &self,
        group: GroupId,
        profile: ProfileId,
    ) -> impl Iterator<Item = &'m Offering<'m>> + use<'m> {
        let model = self.model;
        let need = &model.required_variant(group).need;
        let offerings = model.profile_offerings[profile]
            .iter()
            .map(|offering| &model.offerings[*offering]);
        offerings
            .take_while(|offering| model.pool(offering).replicas.is_none())
            .filter(|offering| need.fits(&offering.usable))
    }

    fn narrowed_spreads(&self) -> Vec<Narrowed> {
        let model = self.model;
        let mut narrowed = Vec::new();
        for group in model
            .order
            .iter()
            .copied()
            .filter(|group| self.waiting[*group] < model.pods[*group].count)
        {
            for constraint in model.groups[group].constraints.iter().copied() {
                let open = &self.topology[constraint.counter].open;
                if !model.counters[constraint.counter].is_spread() || !open.contains(&false) {
                    continue;
                }
                let is_missing = |profile: &ProfileId| {
                    model
                        .domain(constraint.counter, *profile)
                        .is_some_and(|domain| !open[domain])
                        && self.offerings_for(group, *profile).next().is_some()
                };
                let missing: Vec<_> = model
                    .required_variant(group)
                    .profiles
                    .iter()
                    .filter(is_missing)
                    .collect();
                if !missing.is_empty() {
                    narrowed.push(Narrowed {
                        group,
                        constraint,
                        missing,
                        breaks_skew: false,
                    });
                }
            }
        }
        let mut by_group: FxHashMap<GroupId, Vec<&mut Narrowed>> = FxHashMap::default();
        narrowed
            .iter_mut()
            .for_each(|spread| by_group.entry(spread.group).or_default().push(spread));
        let has_any = !by_group.is_empty();
        for node in self.nodes.iter().filter(|_| has_any) {
            for (variant, _) in &node.shares {
                for spread in by_group
                    .get_mut(&model.variants[*variant].group)
                    .into_iter()
                    .flatten()
                {
                    let here = self.topology.around(
                        spread.constraint.counter,
                        node.profile,
                        &node.tallies,
                    );
                    spread.breaks_skew |=
                        here.is_some_and(|tally| tally.count > spread.constraint.skew);
                }
            }
        }
        narrowed
    }

    /// Why no node of this profile was launched for the group.
    fn cause(&self, group: GroupId, profile: ProfileId) -> Cause {
        let model = self.model;
        let obstacle = |offering: &Offering<'_>| {
            let location = &model.locations[offering.location];
            let pods = model.daemons[profile].pods() + 1;
            let mut demands = location
                .subnets
                .iter()
                .map(|subnet| AddressDemand::reserving(model, offering, *subnet, pods));
            if offering.blocked {
                Cause::Unavailable
            } else if !self.budget.allows(model, offering) {
                Cause::Limit
            } else if self.excluded_zones.contains(&location.zone)
                || !demands.any(|demand| self.budget.free_if_capped.affords(demand))
            {
                Cause::Addresses
            } else {
                Cause::Topology
            }
        };
        self.offerings_for(group, profile)
            .map(obstacle)
            .max_by_key(|cause| closeness(*cause))
            .unwrap_or(Cause::Topology)
    }
}

/// Orders causes by how close a node came to being launched.
fn closeness(cause: Cause) -> (bool, Cause) {
    (cause == Cause::Topology, cause)
}

/// Each domain that a spread has to do without, where its pods would have used it.
pub(super) fn report(draft: &DraftPlan<'_>) -> Vec<NarrowedSpread> {
    let model = draft.model;
    let mut report = Vec::new();
    for spread in draft.narrowed_spreads() {
        let counter = model.counters[spread.constraint.counter];
        let key = model.domain_maps[counter.domain_map].key;
        let mut causes: BTreeMap<&str, Cause> = BTreeMap::new();
        for profile in spread.missing {
            let cause = draft.cause(spread.group, profile);
            let domain = model.profiles[profile].label(key).unwrap_or_default();
            let known = causes.entry(domain).or_insert(cause);
            *known = std::cmp::max_by_key(*known, cause, |cause| closeness(*cause));
        }
        let counts = &draft.topology[spread.constraint.counter];
        let pods = counts.total.max(model.pods[spread.group].count);
        let shares_domains = pods as usize > counts.open.iter().filter(|open| **open).count();
        for (domain, cause) in causes {
            // Within its skew, or as a preference, a spread asks for no further domain.
            if (spread.breaks_skew && !counter.soft)
                || (shares_domains && cause == Cause::Addresses)
            {
                report.push(NarrowedSpread {
                    group: spread.group.into(),
                    topology_key: key.to_owned(),
                    domain: domain.to_owned(),
                    cause,
                });
            }
        }
    }
    report
}

/// The groups whose required spread gets a node in a new domain, although the existing nodes have
/// room for all their pods. kube-scheduler would not wait for that node.
pub(super) fn outrunning_their_nodes(draft: &DraftPlan<'_>) -> Vec<GroupId> {
    let model = draft.model;
    let mut existing = ProfileSet::empty(model.profiles.len());
    model
        .existing
        .iter()
        .for_each(|node| existing.insert(node.profile));
    let mut launched = ProfileSet::empty(model.profiles.len());
    draft
        .launches()
        .for_each(|(node, _)| launched.insert(draft.nodes[node].profile));
    let outruns = |group: &GroupId| {
        let (variant, count) = (model.required_variant(*group), model.pods[*group].count);
        let gains_domain = |constraint: &Constraint| {
            let counter = model.counters[constraint.counter];
            let ConstraintKind::Spread { min_domains } = counter.kind else {
                return false;
            };
            if counter.soft || counter.per_node {
                return false;
            }
            let domain = |profile| model.domain(constraint.counter, profile);
            let before: BTreeSet<_> = existing.iter().filter_map(domain).collect();
            before.len() >= min_domains as usize
                && count as usize > before.len()
                && launched
                    .iter()
                    .filter_map(domain)
                    .any(|domain| !before.contains(&domain))
        };
        let room = || {
            let nodes = model.existing.iter_enumerated();
            let feasible = nodes
                .filter(|(id, node)| draft.is_open(*id) && variant.profiles.contains(node.profile));
            feasible
                .map(|(_, node)| {
                    u64::from(
                        variant.need.times_in(&node.room).min(
                            variant
                                .tallies
                                .on_node
                                .room(&node.bound_pods.tallies.on_node),
                        ),
                    )
                })
                .sum::<u64>()
        };
        model.groups[*group].constraints.iter().any(gains_domain) && room() >= count.into()
    };
    model
        .order
        .iter()
        .copied()
        .filter(|_| !existing.is_empty() && !launched.is_empty())
        .filter(outruns)
        .collect()
}
