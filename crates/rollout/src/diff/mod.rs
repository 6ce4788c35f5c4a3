//! The difference between two manifests, object by object.
//!
//! Objects are compared as data, so comments, quoting and the order of keys are no change.

mod generated;
mod lines;
pub mod live;
mod objects;
#[cfg(test)]
mod tests;

pub use generated::Generated;
pub use lines::{Line, Secrets, Style};
pub use objects::{Diff, ObjectChange, ObjectDiff, Scope};
