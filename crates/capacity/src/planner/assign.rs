//! Gives pods their domains (zones, mostly), and an existing node where one has room.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::available::{AvailableOfferings, RankedOffering};
use super::batch::PodSet;
use super::draft::DraftPlan;
use super::strategy::DomainChoice;
use crate::index::{CounterId, DomainMapId, NodeId, ProfileId, ProfileSet, VariantId, between};
use crate::model::{ConstraintKind, Model, PodVariant};
use crate::tallies::{NO_LIMIT, Tallies, Tally};
use crate::vector::Vector;

/// The profiles that are in the same domain for every topology key that bears on a variant. For a
/// pod that spreads over zones, each zone is one cell.
struct TopologyCell {
    profiles: ProfileSet,
    /// Any one of `profiles`, by which the cell's domains are looked up.
    profile: ProfileId,
}

/// The cells of each variant, cached, since most variants have the same ones.
#[derive(Default)]
pub(super) struct TopologyCells {
    known: FxHashMap<TopologyCellsKey, Rc<[TopologyCell]>>,
    /// How pods that get new nodes choose among the cells.
    pub(super) choice: DomainChoice,
}

/// All that a variant's cells depend on: its profiles, the domain maps of its counters, and its
/// affinities over domains.
type TopologyCellsKey = (
    ProfileSet,
    SmallVec<[DomainMapId; 2]>,
    SmallVec<[CounterId; 2]>,
);

impl TopologyCells {
    fn of(
        &mut self,
        model: &Model<'_>,
        variant: &PodVariant,
        profiles: ProfileSet,
    ) -> Rc<[TopologyCell]> {
        let affinities = || {
            variant
                .affinities
                .iter()
                .map(|c| c.counter)
                .filter(|c| !model.counters[*c].per_node)
        };
        let counters = variant
            .tallies
            .in_domains
            .iter()
            .map(|tally| tally.counter)
            .chain(affinities());
        let mut domain_maps: SmallVec<[DomainMapId; 2]> = counters
            .map(|counter| model.counters[counter].domain_map)
            .collect();
        domain_maps.sort_unstable();
        domain_maps.dedup();
        let entry = self
            .known
            .entry((profiles, domain_maps, affinities().collect()));
        let cells = entry.or_insert_with_key(|(profiles, domain_maps, affinities)| {
            let mut cells: Vec<TopologyCell> = Vec::new();
            let mut known = FxHashMap::default();
            for profile in profiles.iter() {
                let domains: Vec<_> = domain_maps
                    .iter()
                    .map(|domain_map| model.domain_maps[*domain_map].domain[profile])
                    .collect();
                let daemons: Vec<_> = affinities
                    .iter()
                    .map(|counter| model.daemons_count(*counter, profile))
                    .collect();
                let at = *known.entry((domains, daemons)).or_insert(cells.len());
                if at == cells.len() {
                    cells.push(TopologyCell {
                        profiles: ProfileSet::empty(model.profiles.len()),
                        profile,
                    });
                }
                cells[at].profiles.insert(profile);
            }
            cells.into()
        });
        Rc::clone(cells)
    }
}

/// What a cell can still give, while the pods of one variant are assigned.
struct CellState<'c> {
    cell: &'c TopologyCell,
    /// Its first node that may have room.
    node: Option<NodeId>,
    /// The best new node that it can get.
    offering: Option<&'c RankedOffering>,
    /// Pods that wait for new nodes here.
    pending: u32,
}

impl DraftPlan<'_> {
    /// Marks as open the domains in which the waiting pods' spread constraints could get new nodes,
    /// and those of the `expected` profiles.
    pub(super) fn open_domains(
        &mut self,
        available: &AvailableOfferings,
        expected: &ProfileSet,
        with_preferred: bool,
    ) {
        let model = self.model;
        let mut done = rustc_hash::FxHashSet::default();
        for group in model
            .order
            .iter()
            .copied()
            .filter(|group| self.waiting[*group] > 0)
        {
            let variant = model.required_variant(group);
            for counter in model.groups[group]
                .constraints
                .iter()
                .map(|constraint| constraint.counter)
            {
                let ConstraintKind::Spread { min_domains } = model.counters[counter].kind else {
                    continue;
                };
                let soft = model.counters[counter].soft;
                if model.counters[counter].per_node
                    || (soft && !with_preferred)
                    || !done.insert((counter, &variant.profiles, variant.need.key()))
                {
                    continue;
                }
                let open = &mut self.topology[counter].open;
                expected
                    .iter()
                    .filter_map(|profile| model.domain(counter, profile))
                    .for_each(|domain| open[domain] = true);
                // A zone that is short of addresses is not worth a preference, unless there is no other.
                for short_of_addresses in [false, true] {
                    if !short_of_addresses
                        || !soft
                        || open.iter().filter(|open| **open).count() < min_domains.max(2) as usize
                    {
                        let offerings = available
                            .fitting(&variant.profiles, &variant.need)
                            .filter(|o| o.tier.short_of_addresses == short_of_addresses);
                        let domains = offerings.filter_map(|o| {
                            model.domain(counter, model.offerings[o.offering].profile)
                        });
                        domains.for_each(|domain| open[domain] = true);
                    }
                }
            }
        }
    }

    /// Places up to `wanted` pods of one variant, and returns how many. If offerings are given,
    /// pods that need a new node are counted in their domains and added to `pod_sets`.
    pub(super) fn assign(
        &mut self,
        variant_index: VariantId,
        wanted: u32,
        (cells, available): (&mut TopologyCells, Option<&AvailableOfferings>),
        pod_sets: &mut Vec<PodSet>,
    ) -> u32 {
        let model = self.model;
        let variant = &model.variants[variant_index];
        let choice = available.map(|_| &cells.choice);
        let seed = choice
            .and_then(|choice| choice.tie_break_seeds.get(variant.group))
            .copied();
        let scatter = choice.is_some_and(|choice| choice.scatter_affinity_targets);
        let mut profiles = variant.profiles.clone();
        if let Some(allowed) = choice.and_then(|choice| choice.allowed_profiles.get(variant.group))
        {
            profiles.intersect(allowed);
        }
        let cells = cells.of(model, variant, profiles);
        let mut choices: SmallVec<[CellState<'_>; 4]> = cells
            .iter()
            .map(|cell| CellState {
                cell,
                node: None,
                offering: available
                    .and_then(|available| available.best(&cell.profiles, &variant.need)),
                pending: 0,
            })
            .collect();
        if let Some(seed) = seed {
            // The lowest seeds give each rotation of the cells, forwards and then backwards.
            choices.rotate_left(seed as usize % cells.len().max(1));
            if seed as usize / cells.len().max(1) % 2 == 1 {
                choices.reverse();
            }
        } else {
            choices.sort_by_key(|choice| {
                std::cmp::Reverse(choice.offering.map(|offering| offering.addresses))
            });
        }
        // Pods that must share one node do not start on a node that cannot take them all.
        let is_first_of_set = |c: &crate::model::RequiredAffinity| {
            model.counters[c.counter].per_node
                && c.selects_self
                && self.topology[c.counter].total == 0
        };
        let together = variant.affinities.iter().any(is_first_of_set)
            && choices.iter().any(|choice| choice.offering.is_some());
        let mut need = Vector::default();
        need.add(&variant.need, if together { wanted.into() } else { 1.0 });
        for choice in &mut choices {
            choice.node = self.next_with_room(choice.cell, &need, NodeId::FIRST);
        }
        if available.is_none() {
            self.raise_floors(&variant.tallies.on_node);
        }
        let mut tallies: SmallVec<[(Tally, u32); 4]> = variant
            .tallies
            .in_domains
            .iter()
            .map(|tally| (tally, 0))
            .collect();
        let one_by_one = tallies.iter().any(|(tally, _)| {
            tally.count > 0
                && (scatter || model.counters[tally.counter].kind != ConstraintKind::Affinity)
        });
        let mut left = wanted;
        while left > 0 {
            tallies
                .iter_mut()
                .for_each(|(tally, floor)| *floor = self.topology.floor(tally.counter));
            let Some(choice) = self.best_choice(variant, &tallies, scatter, &mut choices) else {
                if available.is_none() && self.raise_floors(&variant.tallies.on_node) {
                    for choice in &mut choices {
                        choice.node = self.next_with_room(choice.cell, &need, NodeId::FIRST);
                    }
                    continue;
                }
                break;
            };
            let most = if one_by_one { 1 } else { left };
            let placed = match choice.node {
                Some(node) => self.place(node, variant_index, most),
                None => {
                    choice.pending += most;
                    most
                }
            };
            if let Some(node) = choice.node.filter(|_| placed < most) {
                choice.node = self.next_with_room(choice.cell, &need, node.next());
            }
            if placed > 0 {
                self.topology.add_in_domains(
                    &variant.tallies.in_domains,
                    choice.cell.profile,
                    placed,
                );
                left -= placed;
            }
        }
        let pending = choices.iter().filter(|choice| choice.pending > 0);
        pod_sets.extend(pending.map(|choice| {
            PodSet::new(model, variant_index, choice.pending, &choice.cell.profiles)
        }));
        self.waiting[variant.group] -= wanted - left;
        wanted - left
    }

    /// The first node of a cell, from the index `first` on, that has room for `need`.
    fn next_with_room(&self, cell: &TopologyCell, need: &Vector, first: NodeId) -> Option<NodeId> {
        between(first..self.nodes.next_key()).find(|index| {
            let node = &self.nodes[*index];
            need.fits(&node.free) && cell.profiles.contains(node.profile) && self.is_open(*index)
        })
    }

    /// The cell for the next pod: one with a node that has room, else the emptiest, else the
    /// cheapest, else the first.
    fn best_choice<'s, 'c>(
        &self,
        variant: &PodVariant,
        tallies: &[(Tally, u32)],
        scatter: bool,
        choices: &'s mut [CellState<'c>],
    ) -> Option<&'s mut CellState<'c>> {
        let model = self.model;
        let nothing = Tallies::default();
        let possible = choices.iter_mut().filter(|choice| {
            let profile = choice.cell.profile;
            let mut wide = variant
                .affinities
                .iter()
                .filter(|affinity| !model.counters[affinity.counter].per_node);
            (choice.node.is_some() || choice.offering.is_some())
                && tallies
                    .iter()
                    .all(|(tally, floor)| self.topology.admits(*tally, *floor, profile))
                && wide.all(|affinity| self.topology.meets_affinity(*affinity, profile, &nothing))
        });
        possible.min_by_key(|choice| {
            let spreads = tallies.iter().filter(|(tally, _)| {
                let counter = model.counters[tally.counter];
                tally.count > 0
                    && (counter.is_spread()
                        || (scatter && counter.kind == ConstraintKind::Affinity))
            });
            let occupancy = spreads.filter_map(|(tally, floor)| {
                let present = self.topology[tally.counter].domains
                    [model.domain(tally.counter, choice.cell.profile)?];
                // The pod's own constraints weigh more than those that merely count it.
                let weight = if tally.limit == NO_LIMIT { 1 } else { 4 };
                Some(weight * u64::from(present.count.saturating_sub(*floor)))
            });
            let launch = choice.offering.filter(|_| choice.node.is_none());
            (
                launch.map(|offering| offering.tier.short_of_addresses),
                occupancy.sum::<u64>(),
                launch.map(|offering| (offering.tier, offering.cost.to_bits())),
            )
        })
    }
}
