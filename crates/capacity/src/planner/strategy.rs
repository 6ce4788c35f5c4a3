//! The settings of one attempt at a plan.

use typed_index_collections::TiVec;

use crate::index::{GroupId, ProfileSet};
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
    pub(super) domain_choice: DomainChoice,
    pub(super) effort: Effort,
}

/// How pods that need new nodes choose their domains. The default takes the emptiest for a spread,
/// then the cheapest, and then the one with the most free addresses.
#[derive(Clone, Default)]
pub(super) struct DomainChoice {
    /// If not empty, a seed for each group that decides between domains that are equally good.
    pub(super) tie_break_seeds: TiVec<GroupId, u64>,
    /// If not empty, the profiles that each group is confined to, for the sake of the pods whose
    /// affinity selects it.
    pub(super) allowed_profiles: TiVec<GroupId, ProfileSet>,
    /// Whether pods that an affinity selects go to as many domains as they can, so that their
    /// followers can spread.
    pub(super) scatter_affinity_targets: bool,
}
