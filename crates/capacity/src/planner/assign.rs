//! Gives pods their wide domains (zones, mostly), and a present node where one has room.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::batch::Parcel;
use super::layout::Layout;
use super::stock::{Stock, Stocked};
use crate::bits::BitSet;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::{Kind, Model, Role};
use crate::vector::Vector;

/// Sites that are all the same to a kind's wide counters.
struct Cell {
    sites: BitSet,
    /// One of them.
    site: usize,
}

/// The cells of each kind. Most kinds share theirs.
#[derive(Default)]
pub(super) struct Cells {
    known: FxHashMap<CellsKey, Rc<[Cell]>>,
    /// See [`Strategy::whims`](super::strategy::Strategy::whims).
    pub(super) whims: Vec<u64>,
}

/// A kind's sites, the views of its wide counters, and the wide company that it needs.
type CellsKey = (BitSet, Indexes, Indexes);
type Indexes = SmallVec<[usize; 2]>;

impl Cells {
    fn of(&mut self, model: &Model<'_>, kind: &Kind) -> Rc<[Cell]> {
        let company = || {
            kind.company
                .iter()
                .map(|c| c.counter)
                .filter(|c| !model.counters[*c].per_node)
        };
        let counters = kind
            .marks
            .wide
            .iter()
            .map(|mark| mark.counter)
            .chain(company());
        let mut views: Indexes = counters
            .map(|counter| model.counters[counter].view)
            .collect();
        views.sort_unstable();
        views.dedup();
        let entry = self
            .known
            .entry((kind.sites.clone(), views, company().collect()));
        let cells = entry.or_insert_with_key(|(sites, views, company)| {
            let mut cells: Vec<Cell> = Vec::new();
            let mut known = FxHashMap::default();
            for site in sites.iter() {
                let domains: Vec<_> = views
                    .iter()
                    .map(|view| model.views[*view].domain[site])
                    .collect();
                let daemons: Vec<_> = company
                    .iter()
                    .map(|counter| model.daemons_count(*counter, site))
                    .collect();
                let at = *known.entry((domains, daemons)).or_insert(cells.len());
                if at == cells.len() {
                    cells.push(Cell {
                        sites: BitSet::empty(model.sites.len()),
                        site,
                    });
                }
                cells[at].sites.insert(site);
            }
            cells.into()
        });
        Rc::clone(cells)
    }
}

/// A cell while one kind chooses.
struct Choice<'c> {
    cell: &'c Cell,
    /// Its first node that may have room.
    berth: Option<usize>,
    /// The best new node that it can get.
    offer: Option<&'c Stocked>,
    /// Pods that wait for new nodes here.
    pending: u32,
}

impl Layout<'_> {
    /// Counts on the domains that new nodes could open for the waiting pods' spread constraints, and
    /// on those of the `expected` sites.
    pub(super) fn open_domains(&mut self, stock: &Stock, expected: &BitSet) {
        let model = self.model;
        let mut done = rustc_hash::FxHashSet::default();
        for group in model
            .order
            .iter()
            .copied()
            .filter(|group| self.waiting[*group] > 0)
        {
            let kind = model.strict(group);
            for counter in model.groups[group].rules.iter().map(|rule| rule.counter) {
                let Role::Spread { min_domains } = model.counters[counter].role else {
                    continue;
                };
                if model.counters[counter].per_node
                    || !done.insert((counter, &kind.sites, kind.need.key()))
                {
                    continue;
                }
                let open = &mut self.tallies[counter].open;
                expected
                    .iter()
                    .filter_map(|site| model.domain(counter, site))
                    .for_each(|domain| open[domain] = true);
                // kube-scheduler ignores a zone without nodes, so a cramped one is better left so.
                for cramped in [false, true] {
                    if !cramped
                        || open.iter().filter(|open| **open).count() < min_domains.max(2) as usize
                    {
                        let offers = stock
                            .fitting(&kind.sites, &kind.need)
                            .filter(|o| o.tier.cramped == cramped);
                        let domains = offers
                            .filter_map(|o| model.domain(counter, model.offers[o.offer].site));
                        domains.for_each(|domain| open[domain] = true);
                    }
                }
            }
        }
    }

    /// Places up to `wanted` pods of one kind, and returns how many. With a stock, pods that need a
    /// new node are counted in their domains and added to `parcels`.
    pub(super) fn assign(
        &mut self,
        kind_index: usize,
        wanted: u32,
        (cells, stock): (&mut Cells, Option<&Stock>),
        parcels: &mut Vec<Parcel>,
    ) -> u32 {
        let model = self.model;
        let kind = &model.kinds[kind_index];
        let whim = cells
            .whims
            .get(kind.group)
            .copied()
            .filter(|_| stock.is_some());
        let cells = cells.of(model, kind);
        let mut choices: SmallVec<[Choice<'_>; 4]> = cells
            .iter()
            .map(|cell| Choice {
                cell,
                berth: None,
                offer: stock.and_then(|stock| stock.best(&cell.sites, &kind.need)),
                pending: 0,
            })
            .collect();
        if let Some(whim) = whim {
            // The first few whims are the rotations, each way round.
            choices.rotate_left(whim as usize % cells.len().max(1));
            if whim as usize / cells.len().max(1) % 2 == 1 {
                choices.reverse();
            }
        } else {
            choices
                .sort_by_key(|choice| std::cmp::Reverse(choice.offer.map(|offer| offer.addresses)));
        }
        // Pods that must share one node do not start on a node that cannot take them all.
        let founding = |c: &crate::model::Company| {
            model.counters[c.counter].per_node && c.own && self.tallies[c.counter].total == 0
        };
        let together = kind.company.iter().any(founding)
            && choices.iter().any(|choice| choice.offer.is_some());
        let mut need = Vector::default();
        need.add(&kind.need, if together { wanted.into() } else { 1.0 });
        for choice in &mut choices {
            choice.berth = self.next_with_room(choice.cell, &need, 0);
        }
        if stock.is_none() {
            self.raise_floors(&kind.marks.node);
        }
        let mut marks: SmallVec<[(Mark, u32); 4]> =
            kind.marks.wide.iter().map(|mark| (mark, 0)).collect();
        let one_by_one = marks
            .iter()
            .any(|(mark, _)| mark.count > 0 && model.counters[mark.counter].role != Role::Affinity);
        let mut left = wanted;
        while left > 0 {
            marks
                .iter_mut()
                .for_each(|(mark, floor)| *floor = self.tallies.floor(mark.counter));
            let Some(choice) = self.best_choice(kind, &marks, &mut choices) else {
                if stock.is_none() && self.raise_floors(&kind.marks.node) {
                    for choice in &mut choices {
                        choice.berth = self.next_with_room(choice.cell, &need, 0);
                    }
                    continue;
                }
                break;
            };
            let most = if one_by_one { 1 } else { left };
            let placed = match choice.berth {
                Some(berth) => self.seat(berth, kind_index, most),
                None => {
                    choice.pending += most;
                    most
                }
            };
            if let Some(berth) = choice.berth.filter(|_| placed < most) {
                choice.berth = self.next_with_room(choice.cell, &need, berth + 1);
            }
            if placed > 0 {
                self.tallies
                    .add_wide(&kind.marks.wide, choice.cell.site, placed);
                left -= placed;
            }
        }
        let pending = choices.iter().filter(|choice| choice.pending > 0);
        parcels.extend(
            pending
                .map(|choice| Parcel::new(model, kind_index, choice.pending, &choice.cell.sites)),
        );
        self.waiting[kind.group] -= wanted - left;
        wanted - left
    }

    /// The first node of a cell, from the index `first` on, that has room for `need`.
    fn next_with_room(&self, cell: &Cell, need: &Vector, first: usize) -> Option<usize> {
        (first..self.berths.len()).find(|index| {
            let berth = &self.berths[*index];
            need.fits(&berth.free) && cell.sites.contains(berth.site) && self.is_open(*index)
        })
    }

    /// The cell for the next pod: one with a present node, else the emptiest, else the cheapest,
    /// else the first.
    fn best_choice<'s, 'c>(
        &self,
        kind: &Kind,
        marks: &[(Mark, u32)],
        choices: &'s mut [Choice<'c>],
    ) -> Option<&'s mut Choice<'c>> {
        let model = self.model;
        let nothing = Marks::default();
        let possible = choices.iter_mut().filter(|choice| {
            let site = choice.cell.site;
            let mut wide = kind
                .company
                .iter()
                .filter(|company| !model.counters[company.counter].per_node);
            (choice.berth.is_some() || choice.offer.is_some())
                && marks
                    .iter()
                    .all(|(mark, floor)| self.tallies.admits(*mark, *floor, site))
                && wide.all(|company| self.tallies.has_company(*company, site, &nothing))
        });
        possible.min_by_key(|choice| {
            let spreads = marks
                .iter()
                .filter(|(mark, _)| mark.count > 0 && model.counters[mark.counter].is_spread());
            let crowd = spreads.filter_map(|(mark, floor)| {
                let present = self.tallies[mark.counter].domains
                    [model.domain(mark.counter, choice.cell.site)?];
                // The pod's own constraints weigh more than those that merely count it.
                let weight = if mark.limit == NO_LIMIT { 1 } else { 4 };
                Some(weight * u64::from(present.count.saturating_sub(*floor)))
            });
            let launch = choice.offer.filter(|_| choice.berth.is_none());
            (
                launch.map(|offer| offer.tier.cramped),
                crowd.sum::<u64>(),
                launch.map(|offer| (offer.tier, offer.cost.to_bits())),
            )
        })
    }
}
