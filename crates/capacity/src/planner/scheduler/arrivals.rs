//! Orders in which pods may reach kube-scheduler.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::index::GroupId;
use crate::model::Model;
use crate::rng::Rng;

/// The most orders that make a sample, and the most pods in them all.
pub(super) const MOST_ORDERS: usize = 32;
const MOST_PODS: usize = 10_000;
/// In one of this many orders, workloads arrive interleaved rather than one after another.
const INTERLEAVED: u64 = 4;
/// Into how many batches an interleaved workload is cut.
const SLICES: u32 = 8;

/// One order in which the planned pods reach kube-scheduler.
pub(in crate::planner) struct ArrivalOrder {
    /// Groups with the number of their pods that arrive together, in order.
    pub(super) batches: Vec<(GroupId, u32)>,
    /// The seed that breaks ties between nodes.
    pub(super) seed: u64,
    /// Whether nodes with nearly the same score count as tied.
    pub(super) has_inexact_scores: bool,
}

impl ArrivalOrder {
    /// How many orders of so many pods are simulated to judge a set of nodes.
    pub(in crate::planner) fn sample_size(pods: usize, least: usize) -> u64 {
        (MOST_PODS / pods).clamp(least, MOST_ORDERS) as u64
    }

    /// One of an endless series of orders for these groups with their counts. It keeps the input's
    /// batches apart, and within each the pods of a higher priority come first.
    pub(in crate::planner) fn new(
        model: &Model<'_>,
        groups: &[(GroupId, u32)],
        number: u64,
    ) -> Self {
        let mut rng = Rng(number);
        let mut batches = Vec::new();
        for together in known_batches(model, groups) {
            batches.extend(by_priority(model, mixed(together, number, &mut rng)));
        }
        Self::of(batches, number)
    }

    /// An order in which single pods of all groups are mixed, as when their controllers create
    /// them at the same time.
    pub(in crate::planner) fn pod_by_pod(
        model: &Model<'_>,
        groups: &[(GroupId, u32)],
        number: u64,
    ) -> Self {
        let pods = groups
            .iter()
            .flat_map(|(group, count)| (0..*count).map(|_| (*group, 1)));
        let mut batches: Vec<_> = pods.collect();
        Rng(number).shuffle(&mut batches);
        Self::of(by_priority(model, batches), number)
    }

    /// Lets a node win that is a few points behind. A new node's memory is an estimate, so its
    /// real score can be off by that much.
    pub(in crate::planner) fn with_inexact_scores(self) -> Self {
        Self {
            has_inexact_scores: true,
            ..self
        }
    }

    fn of(batches: Vec<(GroupId, u32)>, seed: u64) -> Self {
        Self {
            batches,
            seed,
            has_inexact_scores: false,
        }
    }
}

/// The pods of `groups` in the input's batches, and then the rest. No batch is empty.
fn known_batches(model: &Model<'_>, groups: &[(GroupId, u32)]) -> Vec<Vec<(GroupId, u32)>> {
    let mut left: BTreeMap<_, _> = groups.iter().copied().collect();
    let mut batches = Vec::new();
    for batch in &model.input.evictions {
        let shares = batch.iter().filter_map(|share| {
            let left = left.get_mut(&share.group.into())?;
            let count = share.count.min(*left);
            *left -= count;
            Some((share.group.into(), count))
        });
        batches.push(shares.collect::<Vec<_>>());
    }
    batches.push(left.into_iter().collect());
    batches.retain_mut(|batch| {
        batch.retain(|(_, count)| *count > 0);
        !batch.is_empty()
    });
    batches
}

/// What comes last decides the most, so the groups take turns at that, and a few orders in a row
/// are a fair sample.
fn mixed(mut groups: Vec<(GroupId, u32)>, number: u64, rng: &mut Rng) -> Vec<(GroupId, u32)> {
    if number % INTERLEAVED == INTERLEAVED - 1 {
        let slices = groups.iter().flat_map(|(group, count)| {
            let slices = SLICES.min(*count);
            (0..slices).map(move |slice| (*group, (count + slice) / slices))
        });
        groups = slices.collect();
        rng.shuffle(&mut groups);
    } else {
        let last = groups.len() - 1;
        groups.swap((number - number / INTERLEAVED) as usize % (last + 1), last);
        rng.shuffle(&mut groups[..last]);
    }
    groups
}

fn by_priority(model: &Model<'_>, mut batches: Vec<(GroupId, u32)>) -> Vec<(GroupId, u32)> {
    batches.sort_by_key(|(group, _)| Reverse(model.pods[*group].pod.priority));
    batches
}
