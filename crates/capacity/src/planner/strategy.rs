//! The settings of one attempt at a plan.

use typed_index_collections::TiVec;

use crate::index::GroupId;
use crate::pack::Effort;
use crate::vector::Vector;

/// How to go about an attempt. The default seeks the lowest price with every preference.
#[derive(Clone, Default)]
pub(super) struct Strategy {
    /// Whether to use only the variants without preferences.
    pub(super) ignore_preferences: bool,
    /// If set, nodes are chosen to save addresses and pool limits rather than money. The value is
    /// the need of an average pod.
    pub(super) spare_capacity_for: Option<Vector>,
    /// Whether pods of a higher priority get their nodes first.
    pub(super) by_priority: bool,
    /// Zones that get no new node, so that spread constraints do not count them.
    pub(super) excluded_zones: Vec<String>,
    /// A seed for each group that decides between domains that are equally good. If this is empty,
    /// the domain with the most free addresses wins.
    pub(super) tie_break_seeds: TiVec<GroupId, u64>,
    pub(super) effort: Effort,
}
