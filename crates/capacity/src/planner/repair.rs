//! Takes back pods whose rules no longer hold.
//!
//! Pods get their domains before their nodes. When a subnet or a limit then runs out, or a new node
//! opens a domain that nobody counted on, the pods that did get a node can be left out of balance or
//! without their company.

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::Draw;
use super::layout::{Launch, Layout, Purpose};
use crate::marks::NO_LIMIT;
use crate::model::Role;

impl Layout<'_> {
    /// Makes every required rule hold, and brings the counts up to date. Returns the groups that
    /// lost pods.
    pub(super) fn repair(&mut self) -> FxHashSet<usize> {
        let mut losers = FxHashSet::default();
        loop {
            self.recount();
            let before = self.waiting.clone();
            let mut changed = self.evict_crowded();
            if changed.is_empty() {
                changed = self.evict_lonely();
            }
            if changed.is_empty() {
                return losers;
            }
            self.recount();
            losers.extend((0..before.len()).filter(|group| self.waiting[*group] > before[*group]));
            changed.into_iter().for_each(|berth| self.shrink(berth));
            self.berths.retain(|berth| {
                berth.planned > 0 || berth.launch.is_none_or(|l| l.purpose != Purpose::Pods)
            });
        }
    }

    /// Evicts pods where a count has passed its limit. Returns the nodes that changed.
    fn evict_crowded(&mut self) -> Vec<usize> {
        let model = self.model;
        let mut floors = vec![None; model.counters.len()];
        let mut changed = Vec::new();
        for index in (0..self.berths.len()).rev() {
            for share in 0..self.berths[index].shares.len() {
                let (kind, count) = self.berths[index].shares[share];
                let (marks, site) = (&model.kinds[kind].marks, self.berths[index].site);
                let mut excess = 0;
                for mark in marks
                    .iter()
                    .filter(|mark| !model.counters[mark.counter].soft)
                {
                    // A spread binds only the pods that have it. Anti-affinity binds both sides.
                    if mark.limit == NO_LIMIT && model.counters[mark.counter].is_spread() {
                        continue;
                    }
                    let Some(present) =
                        self.tallies
                            .around(mark.counter, site, &self.berths[index].marks)
                    else {
                        continue;
                    };
                    let held = if model.counters[mark.counter].is_spread() {
                        NO_LIMIT
                    } else {
                        present.limit
                    };
                    let floor =
                        *floors[mark.counter].get_or_insert_with(|| self.floor(mark.counter));
                    let over = present
                        .count
                        .saturating_sub(mark.limit.min(held).saturating_add(floor));
                    excess = excess.max(if over > 0 && mark.count == 0 {
                        count
                    } else {
                        over.min(count)
                    });
                }
                if excess == 0 {
                    continue;
                }
                for mark in marks.wide.iter() {
                    if let Some(domain) = model.domain(mark.counter, site) {
                        self.tallies[mark.counter].domains[domain].count -= mark.count * excess;
                    }
                }
                let mut shares = self.berths[index].shares.clone();
                shares[share].1 -= excess;
                self.refurnish(index, &shares);
                changed.push(index);
                // Its other shares have moved, and are looked at in the next pass.
                break;
            }
        }
        changed
    }

    /// Lets the pods with required affinity arrive one after another, and evicts those whose company
    /// never comes. Returns the nodes that changed.
    fn evict_lonely(&mut self) -> Vec<usize> {
        let model = self.model;
        let is_required = |counter: usize| {
            model.counters[counter].role == Role::Affinity && !model.counters[counter].soft
        };
        if !(0..model.counters.len()).any(is_required) {
            return Vec::new();
        }
        let place = |counter: usize, berth: usize| match model.counters[counter].per_node {
            true => Some(berth),
            false => model.domain(counter, self.berths[berth].site),
        };
        let mut arrived: FxHashMap<usize, FxHashSet<usize>> = FxHashMap::default();
        let arrive = |arrived: &mut FxHashMap<usize, FxHashSet<usize>>,
                      marks: &crate::model::Presence,
                      berth| {
            for mark in marks.iter().filter(|mark| is_required(mark.counter)) {
                if let Some(place) = place(mark.counter, berth) {
                    arrived.entry(mark.counter).or_default().insert(place);
                }
            }
        };
        let mut expected = Vec::new();
        for (index, berth) in self.berths.iter().enumerate() {
            arrive(&mut arrived, &self.occupants(index).marks, index);
            for (kind, _) in &berth.shares {
                if model.kinds[*kind].company.is_empty() {
                    arrive(&mut arrived, &model.kinds[*kind].marks, index);
                } else {
                    expected.push((index, *kind));
                }
            }
        }
        let required = |kind: usize| {
            model.kinds[kind]
                .company
                .iter()
                .filter(|company| is_required(company.counter))
        };
        loop {
            let before = expected.len();
            expected.retain(|(berth, kind)| {
                let near = |counter| {
                    arrived
                        .get(&counter)
                        .zip(place(counter, *berth))
                        .is_some_and(|(a, p)| a.contains(&p))
                };
                let welcome = required(*kind).all(|company| near(company.counter));
                if welcome {
                    arrive(&mut arrived, &model.kinds[*kind].marks, *berth);
                }
                !welcome
            });
            if expected.len() < before {
                continue;
            }
            let founds =
                |kind: usize| required(kind).all(|c| c.own && !arrived.contains_key(&c.counter));
            let Some(founder) = expected.iter().position(|(_, kind)| founds(*kind)) else {
                break;
            };
            let (berth, kind) = expected.remove(founder);
            arrive(&mut arrived, &model.kinds[kind].marks, berth);
        }
        for (berth, kind) in &expected {
            let shares: Vec<_> = self.berths[*berth]
                .shares
                .iter()
                .copied()
                .filter(|share| share.0 != *kind)
                .collect();
            self.refurnish(*berth, &shares);
        }
        expected.into_iter().map(|(berth, _)| berth).collect()
    }

    /// Swaps a new node for the cheapest one at its site that holds its pods and takes no more of
    /// any limit or subnet.
    fn shrink(&mut self, index: usize) {
        let (model, berth) = (self.model, &self.berths[index]);
        let Some(launch) = berth
            .launch
            .filter(|launch| launch.purpose == Purpose::Pods && berth.planned > 0)
        else {
            return;
        };
        let (present, load, reserved) = (
            &model.offers[launch.offer],
            berth.load(model),
            self.draw(index, 0, 0),
        );
        let pods = model.daemons[berth.site].pods() + berth.planned;
        let growth = |offer| Draw::reserving(model, offer, launch.subnet, pods).beyond(reserved);
        let smaller = model.site_offers[berth.site]
            .iter()
            .copied()
            .take_while(|offer| *offer != launch.offer)
            .find(|offer| {
                let offer = &model.offers[*offer];
                let mut limits = model.pool(offer).limits.iter();
                !offer.blocked
                    && offer.is_exotic() <= present.is_exotic()
                    && load.fits(&offer.usable)
                    && self.budget.room.affords(growth(offer))
                    && limits.all(|(name, _)| {
                        offer.size.capacity.get(name) <= present.size.capacity.get(name)
                    })
            });
        if let Some(offer) = smaller {
            let shares = berth.shares.clone();
            self.budget.room.take(growth(&model.offers[offer]));
            self.berths[index].launch = Some(Launch { offer, ..launch });
            self.refurnish(index, &shares);
        }
    }
}
