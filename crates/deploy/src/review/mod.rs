//! Compares the working tree with a commit, with no cluster and no keys.
//!
//! ```text
//! checkout (the merge base, in a temporary folder) -> side --+-> pair -> Comparison
//! the working tree ----------------------------------> side --+-> plan::cost_change
//! ```
//!
//! Both sides are rendered as first installs, with the random functions and the clock held equal. A
//! release whose chart and values are the same on both sides, or in several environments, is rendered once.

mod checkout;
mod compare;
mod comparison;
mod pair;
mod side;
mod untrusted;

pub use compare::{BaseOptions, compare, plan_with_base};
pub use comparison::{Comparison, Outcome, ReviewedRelease};
