//! The difference between two manifests, object by object.
//!
//! Objects are compared as data, so comments, quoting and the order of keys are no change.
//! [`Diff::into_effects`] then holds the result against the cluster.

mod consequences;
pub mod crds;
mod editors;
mod effects;
mod generated;
mod hunks;
mod lines;
pub mod live;
mod objects;
mod paths;
mod restore;
#[cfg(test)]
mod tests;

pub use editors::Edit;
pub(crate) use editors::is_by_hand;
pub use effects::{Method, Operation, Write, holds_data, is_built_in};
pub use generated::Generated;
pub use hunks::{Hunk, ShortForm};
pub use lines::{Line, Secrets, Style};
pub use objects::{Check, Diff, ObjectChange, ObjectDiff, Scope};
pub use paths::without_random_fields;
