//! Typed indexes into the planner's tables, so that an index of one table cannot be used in
//! another.

use std::ops::Range;

use crate::bits::BitSet;

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(usize);

        impl From<usize> for $name {
            fn from(position: usize) -> Self {
                Self(position)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    )*};
}

index_types! {
    /// A group of pending pods, by its position in the input.
    GroupId,
    /// A pool, by its position in the input.
    PoolId,
    /// A subnet, by its position in the input.
    SubnetId,
    /// A node of the plan. The input's nodes keep their positions, and new nodes follow them.
    NodeId,
    /// A pod variant. The variants of one group are consecutive.
    VariantId,
    /// A node profile.
    ProfileId,
    /// A location.
    LocationId,
    /// An offering. Of two offerings, the one with the lower id is no more expensive.
    OfferingId,
    /// A counter.
    CounterId,
    /// A domain map.
    DomainMapId,
}

/// A set of node profiles, such as those that a pod may run on.
pub(crate) type ProfileSet = BitSet<ProfileId>;

impl NodeId {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl VariantId {
    /// The next variant of the same group, which has fewer preferences.
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0 - 1)
    }

    /// How many variants lie between `first` and this one.
    pub(crate) fn steps_from(self, first: Self) -> usize {
        self.0 - first.0
    }
}

/// Every id in a range, in rising order.
pub(crate) fn between<I: From<usize> + Into<usize>>(range: Range<I>) -> impl Iterator<Item = I> {
    (range.start.into()..range.end.into()).map(I::from)
}
