//! Local search over the new nodes themselves.
//!
//! The cheapest nodes for a tight packing are rarely the best for kube-scheduler: it leaves a gap on
//! each node, so that few large ones strand less, and it fills all zones and all shapes alike.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::judge::Judge;
use crate::CapacityType;
use crate::dice::Dice;
use crate::model::{Model, Offer};
use crate::planner::assign::Cells;
use crate::planner::batch::Parcel;
use crate::planner::layout::{Launch, Layout, Purpose};
use crate::planner::stock::{Stock, Stocked, Tier, cost};
use crate::planner::strategy::Strategy;
use crate::vector::{BYTES, CORES, EXTENDED, SLOTS, Vector};

/// The steps that all simulations together may take.
const WORK: usize = 12_000_000;
/// With more pods than this, one change is lost among the chances of a simulation.
pub(super) const MOST_RESHAPED_PODS: usize = 1000;
const CHANGES_FOR_EACH_NODE: usize = 100;
/// The best nodes are judged anew after this many changes have been tried.
const RENEWAL: usize = 40;
/// Swaps that seating the planned pods again may consider.
const SQUEEZE_WORK: usize = 10_000;

/// Nodes to take out, by rising index, and what to launch instead.
struct Change<'s> {
    removed: Vec<usize>,
    added: Option<&'s Stocked>,
}

struct Search<'s> {
    stock: &'s Stock,
    /// The tiers of the tight plan's nodes. No other is used.
    tiers: Vec<Tier>,
    dice: Dice,
    /// The changes to the present best, as the offers that go and the one that comes.
    proposed: FxHashSet<(Vec<usize>, Option<usize>)>,
}

/// Dollars by pool and capacity type.
type Spending = BTreeMap<(usize, CapacityType), f64>;

/// Changes the new nodes for as long as that strands fewer pods for the money.
pub(super) fn improve<'m>(layout: &mut Layout<'m>, judge: &mut Judge<'m>) {
    let model = layout.model;
    let is_tight = |launch: &Launch| launch.purpose == Purpose::Pods;
    let changed = layout
        .launches()
        .any(|(_, launch)| launch.purpose == Purpose::Allowance);
    if judge.pods() > MOST_RESHAPED_PODS || (judge.stranded() == 0.0 && !changed) {
        return;
    }
    // What the tight plan chose for other reasons than price must not be traded away.
    let tight_spending = spending(layout);
    let keeps_choices = |other: &Layout<'_>| {
        let spent = spending(other);
        tight_spending.iter().all(|(on, least)| {
            spent
                .get(on)
                .is_some_and(|dollars| dollars + 1e-9 >= *least)
        })
    };
    let stock = Stock::new(&without(layout, &changeable(layout)), &Strategy::default());
    let tight = layout.launches().map(|(_, launch)| launch).filter(is_tight);
    let mut search = Search {
        stock: &stock,
        tiers: tight
            .filter_map(|launch| Some(stock.get(model, launch.offer)?.tier))
            .collect(),
        dice: Dice(5),
        proposed: FxHashSet::default(),
    };
    let (mut cells, stop) = (Cells::default(), judge.work() + WORK);
    let (mut tried, mut flattered) = (0, changed);
    for _ in 0..CHANGES_FOR_EACH_NODE * changeable(layout).len() {
        if flattered && tried % RENEWAL == 0 {
            judge.renew(layout);
            flattered = false;
        }
        if judge.work() > stop {
            break;
        }
        let other = search
            .propose(layout)
            .and_then(|change| change.applied(layout));
        let other = other.filter(|other| judge.is_worth_a_try(other));
        let other = other.and_then(|other| reseated(layout, other, &mut cells));
        let Some(other) = other.filter(keeps_choices) else {
            continue;
        };
        tried += 1;
        if judge.challenge(&other) {
            search.proposed.clear();
            (*layout, flattered) = (other, true);
        }
    }
    if flattered {
        judge.renew(layout);
    }
}

/// What the new nodes with planned pods cost.
fn spending(layout: &Layout<'_>) -> Spending {
    let model = layout.model;
    let mut spending = Spending::new();
    for (index, launch) in layout.growth() {
        let offer = &model.offers[launch.offer];
        let location = &model.locations[offer.location];
        if layout.berths[index].planned > 0 {
            *spending
                .entry((location.pool, location.capacity_type))
                .or_default() += cost(model, offer);
        }
    }
    spending
}

/// The indexes of the new nodes, but for those of fixed pools.
fn changeable(layout: &Layout<'_>) -> Vec<usize> {
    layout.growth().map(|(index, _)| index).collect()
}

/// `layout` without these nodes, given by rising index. Their pods wait.
fn without<'m>(layout: &Layout<'m>, removed: &[usize]) -> Layout<'m> {
    let mut rest = layout.clone();
    for index in removed.iter().rev() {
        rest.berths.remove(*index);
    }
    rest.recount();
    rest
}

impl<'s> Search<'s> {
    /// A random change that has not been tried: mostly to small nodes, and mostly towards larger ones.
    fn propose(&mut self, layout: &Layout<'_>) -> Option<Change<'s>> {
        let model = layout.model;
        let own = layout.growth();
        let mut by_price: Vec<_> = own.map(|(index, launch)| (launch.offer, index)).collect();
        by_price.sort_unstable();
        let mut pick = |bias: i32| {
            by_price[(self.dice.fraction().powi(bias) * by_price.len() as f64) as usize]
        };
        let (small, other, any) = (pick(3), pick(2), pick(1));
        // The nodes that go, those whose joint size is the measure of the new one, and its scale.
        let (mut removed, measures, scales): (_, _, &[f64]) = match self.dice.below(10) {
            0 => (vec![small], Vec::new(), &[]),
            1 => (Vec::new(), vec![any], &[0.1, 0.2, 0.4, 0.9]),
            2 | 3 => (vec![other], vec![other], &[0.45, 1.8, 1.8]),
            4 | 5 => (vec![any], vec![any], &[0.9]),
            _ if small == other => return None,
            _ => (vec![small, other], vec![small, other], &[0.6, 0.9, 0.9]),
        };
        let mut size = Vector::default();
        for (offer, _) in &measures {
            size.add(&model.offers[*offer].usable, 1.0);
        }
        let added = match measures.last() {
            Some((like, _)) => Some(self.replacement(model, &model.offers[*like], size, scales)?),
            None => None,
        };
        removed.sort_unstable();
        let (gone, mut removed): (Vec<usize>, Vec<usize>) = removed.into_iter().unzip();
        removed.sort_unstable();
        let comes = added.map(|entry| entry.offer);
        (gone != comes.as_slice() && self.proposed.insert((gone, comes)))
            .then_some(Change { removed, added })
    }

    /// The cheapest offer with about `size` times one of `scales`, in any proportion of CPU and memory.
    /// It may be in another zone than `like`, and not of another pool or capacity type.
    fn replacement(
        &mut self,
        model: &Model<'_>,
        like: &Offer<'_>,
        mut size: Vector,
        scales: &[f64],
    ) -> Option<&'s Stocked> {
        let scale = self.dice.pick(scales);
        size[CORES] *= scale;
        size[BYTES] *= scale * self.dice.pick(&[0.5, 1.0, 1.0, 2.0]);
        (SLOTS..EXTENDED).for_each(|at| size[at] = 0.0);
        size[SLOTS] = 1.0;
        let terms = |location: usize| {
            (
                model.locations[location].pool,
                model.locations[location].capacity_type,
            )
        };
        let is_alike =
            |site: &usize| model.sites[*site].location.map(terms) == Some(terms(like.location));
        let sites: Vec<usize> = (0..model.sites.len()).filter(is_alike).collect();
        let elsewhere = self.dice.pick(&sites);
        let site = self.dice.pick(&[like.site, elsewhere]);
        let suits = |entry: &&Stocked| size.fits(&entry.room) && self.tiers.contains(&entry.tier);
        self.stock.by_site[site].iter().find(suits)
    }
}

impl Change<'_> {
    /// `layout` after the change, if that can be afforded. The pods of the removed nodes wait.
    fn applied<'m>(&self, layout: &Layout<'m>) -> Option<Layout<'m>> {
        let mut changed = without(layout, &self.removed);
        if let Some(entry) = self.added {
            let model = layout.model;
            let pods: u32 = self
                .removed
                .iter()
                .map(|index| layout.berths[*index].planned)
                .sum();
            let pods = pods.min(entry.room[SLOTS] as u32).max(1);
            let launch = Launch {
                purpose: Purpose::Allowance,
                least_pods: model.daemons[model.offers[entry.offer].site].pods() + pods,
                ..changed.best_launch(&[entry], pods, &changed.leanings())?
            };
            changed.add_node(launch, &[]);
        }
        Some(changed)
    }
}

/// The nodes of `changed` with all the pods of `layout`, and all the preferences that they had.
fn reseated<'m>(
    layout: &Layout<'m>,
    mut changed: Layout<'m>,
    cells: &mut Cells,
) -> Option<Layout<'m>> {
    let model = layout.model;
    if changed.waiting != layout.waiting {
        let mut evicted: BTreeMap<usize, u32> = BTreeMap::new();
        for (kind, count) in changeable(layout)
            .into_iter()
            .flat_map(|index| &layout.berths[index].shares)
        {
            *evicted.entry(*kind).or_default() += count;
        }
        for index in changeable(&changed) {
            changed.berths[index]
                .launch
                .iter_mut()
                .for_each(|launch| launch.purpose = Purpose::Allowance);
            changed.refurnish(index, &[]);
        }
        changed.recount();
        // Seated as on new nodes, where a spread over nodes does not pile up.
        let (nothing, mut loose) = (Stock::empty(model), Vec::new());
        for group in &model.order {
            for (kind, count) in evicted.range(model.groups[*group].kinds.clone()) {
                let left =
                    count - changed.assign(*kind, *count, (cells, Some(&nothing)), &mut Vec::new());
                if left > 0 {
                    let sites = model.kinds[*kind]
                        .is_loose()
                        .then_some(&model.kinds[*kind].sites)?;
                    loose.push(Parcel::new(model, *kind, left, sites));
                }
            }
        }
        if !loose.is_empty() {
            changed = changed.squeezed(&loose, SQUEEZE_WORK)?;
        }
    }
    changed.repair().is_empty().then_some(changed)
}
