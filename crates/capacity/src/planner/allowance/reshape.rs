//! Local search over the sizes and zones of the new nodes.
//!
//! The cheapest nodes for a tight packing are rarely the best for kube-scheduler. It leaves a gap
//! on each node, so a few large nodes waste less, and it fills all zones and all shapes alike.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::evaluator::Evaluator;
use crate::CapacityType;
use crate::index::{LocationId, NodeId, OfferingId, PoolId, ProfileId, VariantId};
use crate::model::{Model, Offering};
use crate::planner::assign::TopologyCells;
use crate::planner::available::{AvailableOfferings, RankedOffering, Tier, cost};
use crate::planner::batch::PodSet;
use crate::planner::draft::{DraftPlan, Launch, Purpose};
use crate::planner::strategy::Strategy;
use crate::rng::Rng;
use crate::vector::{EXTENDED, MEMORY_BYTES, MILLICORES, POD_SLOTS, Vector};

/// The steps that all simulations together may take.
const WORK: usize = 12_000_000;
/// With more pods than this, one change is lost among the chances of a simulation.
pub(super) const MOST_RESHAPED_PODS: usize = 1000;
const CHANGES_FOR_EACH_NODE: usize = 100;
/// Each change copies the new nodes. All changes together may copy this many.
const COPIED_NODES: usize = 400_000;
/// The best nodes are judged anew after this many changes have been tried.
const RESAMPLE_AFTER: usize = 40;
/// Swaps that placing the planned pods again may consider.
const REARRANGE_WORK: usize = 10_000;

/// Nodes to take out, by rising index, and what to launch instead.
struct NodeChange<'s> {
    removed: Vec<NodeId>,
    added: Option<&'s RankedOffering>,
}

/// Proposes random changes to the new nodes.
struct LocalSearch<'s> {
    available: &'s AvailableOfferings,
    /// The tiers of the tight plan's nodes. No other is used.
    tiers: Vec<Tier>,
    rng: Rng,
    /// The changes already proposed for the best nodes, as the offerings that go and the one that
    /// comes.
    proposed: FxHashSet<(Vec<OfferingId>, Option<OfferingId>)>,
}

/// Dollars by pool and capacity type.
type Spending = BTreeMap<(PoolId, CapacityType), f64>;

/// Changes the new nodes for as long as that leaves fewer pods pending for the money.
pub(super) fn improve<'m>(draft: &mut DraftPlan<'m>, evaluator: &mut Evaluator<'m>) {
    let model = draft.model;
    let is_tight = |launch: &Launch| launch.purpose == Purpose::Pods;
    let changed = draft
        .launches()
        .any(|(_, launch)| launch.purpose == Purpose::Allowance);
    if evaluator.pods() > MOST_RESHAPED_PODS || (evaluator.pending() == 0.0 && !changed) {
        return;
    }
    // What the tight plan chose for other reasons than price must not be traded away.
    let tight_spending = spending(draft);
    let keeps_choices = |other: &DraftPlan<'_>| {
        let spent = spending(other);
        tight_spending.iter().all(|(on, least)| {
            spent
                .get(on)
                .is_some_and(|dollars| dollars + 1e-9 >= *least)
        })
    };
    let available =
        AvailableOfferings::new(&without(draft, &changeable(draft)), &Strategy::default());
    let tight = draft.launches().map(|(_, launch)| launch).filter(is_tight);
    let mut search = LocalSearch {
        available: &available,
        tiers: tight
            .filter_map(|launch| Some(available.get(model, launch.offering)?.tier))
            .collect(),
        rng: Rng(5),
        proposed: FxHashSet::default(),
    };
    let (mut cells, stop) = (TopologyCells::default(), evaluator.work() + WORK);
    let (mut tried, mut overfitted) = (0, changed);
    let changes = CHANGES_FOR_EACH_NODE * changeable(draft).len();
    for _ in 0..changes.min(COPIED_NODES / changeable(draft).len().max(1)) {
        if overfitted && tried % RESAMPLE_AFTER == 0 {
            evaluator.resample(draft);
            overfitted = false;
        }
        if evaluator.work() > stop {
            break;
        }
        let other = search
            .propose(draft)
            .and_then(|change| change.applied(draft));
        let other = other.filter(|other| evaluator.is_worth_a_try(other));
        let other = other.and_then(|other| with_pods_placed(draft, other, &mut cells));
        let Some(other) =
            other.filter(|other| keeps_choices(other) && other.keeps_spreads_of(draft))
        else {
            continue;
        };
        tried += 1;
        if evaluator.accept_if_better(&other) {
            search.proposed.clear();
            (*draft, overfitted) = (other, true);
        }
    }
    if overfitted {
        evaluator.resample(draft);
    }
}

/// What the new nodes with planned pods cost.
fn spending(draft: &DraftPlan<'_>) -> Spending {
    let model = draft.model;
    let mut spending = Spending::new();
    for (index, launch) in draft.scale_up_launches() {
        let offering = &model.offerings[launch.offering];
        let location = &model.locations[offering.location];
        if draft.nodes[index].planned > 0 {
            *spending
                .entry((location.pool, location.capacity_type))
                .or_default() += cost(model, offering);
        }
    }
    spending
}

/// The indexes of the new nodes, but for those of fixed pools.
fn changeable(draft: &DraftPlan<'_>) -> Vec<NodeId> {
    draft.scale_up_launches().map(|(index, _)| index).collect()
}

/// `draft` without these nodes, given by rising index. Their pods wait.
fn without<'m>(draft: &DraftPlan<'m>, removed: &[NodeId]) -> DraftPlan<'m> {
    let mut rest = draft.clone();
    for index in removed.iter().rev() {
        rest.nodes.remove(*index);
    }
    rest.recount();
    rest
}

impl<'s> LocalSearch<'s> {
    /// A random change that has not been tried: mostly to small nodes, and mostly towards larger
    /// ones.
    fn propose(&mut self, draft: &DraftPlan<'_>) -> Option<NodeChange<'s>> {
        let model = draft.model;
        let own = draft.scale_up_launches();
        let mut by_price: Vec<_> = own
            .map(|(index, launch)| (launch.offering, index))
            .collect();
        by_price.sort_unstable();
        let mut pick =
            |bias: i32| by_price[(self.rng.fraction().powi(bias) * by_price.len() as f64) as usize];
        let (small, other, any) = (pick(3), pick(2), pick(1));
        // The nodes that go, those whose joint size is the measure of the new one, and its scale.
        let (mut removed, measures, scales): (_, _, &[f64]) = match self.rng.below(10) {
            0 => (vec![small], Vec::new(), &[]),
            1 => (Vec::new(), vec![any], &[0.1, 0.2, 0.4, 0.9]),
            2 | 3 => (vec![other], vec![other], &[0.45, 1.8, 1.8]),
            4 | 5 => (vec![any], vec![any], &[0.9]),
            _ if small == other => return None,
            _ => (vec![small, other], vec![small, other], &[0.6, 0.9, 0.9]),
        };
        let mut size = Vector::default();
        for (offering, _) in &measures {
            size.add(&model.offerings[*offering].usable, 1.0);
        }
        let added = match measures.last() {
            Some((like, _)) => {
                Some(self.replacement(model, &model.offerings[*like], size, scales)?)
            }
            None => None,
        };
        removed.sort_unstable();
        let (gone, mut removed): (Vec<OfferingId>, Vec<NodeId>) = removed.into_iter().unzip();
        removed.sort_unstable();
        let comes = added.map(|entry| entry.offering);
        (gone != comes.as_slice() && self.proposed.insert((gone, comes)))
            .then_some(NodeChange { removed, added })
    }

    /// The cheapest offering with about `size` times one of `scales`, in any proportion of CPU and
    /// memory. It may be in another zone than `like`, and not of another pool or capacity type.
    fn replacement(
        &mut self,
        model: &Model<'_>,
        like: &Offering<'_>,
        mut size: Vector,
        scales: &[f64],
    ) -> Option<&'s RankedOffering> {
        let scale = self.rng.pick(scales);
        size[MILLICORES] *= scale;
        size[MEMORY_BYTES] *= scale * self.rng.pick(&[0.5, 1.0, 1.0, 2.0]);
        (POD_SLOTS..EXTENDED).for_each(|at| size[at] = 0.0);
        size[POD_SLOTS] = 1.0;
        // Like pod slots, these grow far more slowly than the node, and are rarely what it was chosen for.
        let attachments = model.dimensions.drivers().map(|(at, _)| at);
        attachments
            .chain(model.dimensions.pod_eni)
            .for_each(|at| size[at] = 0.0);
        let terms = |location: LocationId| {
            (
                model.locations[location].pool,
                model.locations[location].capacity_type,
            )
        };
        let is_alike = |profile: &ProfileId| {
            model.profiles[*profile].location.map(terms) == Some(terms(like.location))
        };
        let profiles: Vec<ProfileId> = model.profiles.keys().filter(is_alike).collect();
        let elsewhere = self.rng.pick(&profiles);
        let profile = self.rng.pick(&[like.profile, elsewhere]);
        let suits =
            |entry: &&RankedOffering| size.fits(&entry.room) && self.tiers.contains(&entry.tier);
        self.available.by_profile[profile].iter().find(suits)
    }
}

impl NodeChange<'_> {
    /// `draft` after the change, if that can be afforded. The pods of the removed nodes wait.
    fn applied<'m>(&self, draft: &DraftPlan<'m>) -> Option<DraftPlan<'m>> {
        let mut changed = without(draft, &self.removed);
        if let Some(entry) = self.added {
            let model = draft.model;
            let pods: u32 = self
                .removed
                .iter()
                .map(|index| draft.nodes[*index].planned)
                .sum();
            let pods = pods.min(entry.room[POD_SLOTS] as u32).max(1);
            let launch = Launch {
                purpose: Purpose::Allowance,
                least_pods: model.daemons[model.offerings[entry.offering].profile].pods() + pods,
                ..changed.best_launch(&[entry], pods, &changed.tie_breakers())?
            };
            changed.add_node(launch, &[]);
        }
        Some(changed)
    }
}

/// The nodes of `changed` with all the pods of `draft`, and all the preferences that they had.
fn with_pods_placed<'m>(
    draft: &DraftPlan<'m>,
    mut changed: DraftPlan<'m>,
    cells: &mut TopologyCells,
) -> Option<DraftPlan<'m>> {
    let model = draft.model;
    if changed.waiting != draft.waiting {
        let mut displaced: BTreeMap<VariantId, u32> = BTreeMap::new();
        for (variant, count) in changeable(draft)
            .into_iter()
            .flat_map(|index| &draft.nodes[index].shares)
        {
            *displaced.entry(*variant).or_default() += count;
        }
        for index in changeable(&changed) {
            changed.nodes[index]
                .launch
                .iter_mut()
                .for_each(|launch| launch.purpose = Purpose::Allowance);
            changed.replace_pods(index, &[]);
        }
        changed.recount();
        // Placed as on new nodes, where a spread over nodes does not pile up.
        let (nothing, mut independent) = (AvailableOfferings::empty(model), Vec::new());
        for group in &model.order {
            for (variant, count) in displaced.range(model.groups[*group].variants.clone()) {
                let left = count
                    - changed.assign(*variant, *count, (cells, Some(&nothing)), &mut Vec::new());
                if left > 0 {
                    let profiles = model.variants[*variant]
                        .is_independent()
                        .then_some(&model.variants[*variant].profiles)?;
                    independent.push(PodSet::new(model, *variant, left, profiles));
                }
            }
        }
        if !independent.is_empty() {
            changed = changed.rearranged(&independent, REARRANGE_WORK)?;
        }
    }
    changed.repair().is_empty().then_some(changed)
}
