//! Orders in which pods may reach kube-scheduler.

use std::cmp::Reverse;

use crate::index::GroupId;
use crate::model::Model;
use crate::rng::Rng;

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
    /// One of an endless series of orders for these groups with their counts. Pods of a higher
    /// priority always come first.
    ///
    /// What comes last decides the most, so the groups take turns at that, and a few orders in a
    /// row are a fair sample.
    pub(in crate::planner) fn new(
        model: &Model<'_>,
        groups: &[(GroupId, u32)],
        number: u64,
    ) -> Self {
        let mut rng = Rng(number);
        let mut batches = groups.to_vec();
        if number % INTERLEAVED == INTERLEAVED - 1 {
            let slices = groups.iter().flat_map(|(group, count)| {
                let slices = SLICES.min(*count);
                (0..slices).map(move |slice| (*group, (count + slice) / slices))
            });
            batches = slices.collect();
            rng.shuffle(&mut batches);
        } else {
            let last = (number - number / INTERLEAVED) as usize % groups.len();
            batches.swap(last, groups.len() - 1);
            rng.shuffle(&mut batches[..groups.len() - 1]);
        }
        Self::by_priority(model, batches, number)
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
        Self::by_priority(model, batches, number)
    }

    /// Lets a node win that is a few points behind. A new node's memory is an estimate, so its
    /// real score can be off by that much.
    pub(in crate::planner) fn with_inexact_scores(self) -> Self {
        Self {
            has_inexact_scores: true,
            ..self
        }
    }

    fn by_priority(model: &Model<'_>, mut batches: Vec<(GroupId, u32)>, seed: u64) -> Self {
        batches.sort_by_key(|(group, _)| Reverse(model.pods[*group].pod.priority));
        Self {
            batches,
            seed,
            has_inexact_scores: false,
        }
    }
}
