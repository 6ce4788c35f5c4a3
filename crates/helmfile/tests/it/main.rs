//! Loads real files through the public API. The `davit` crate compares its commands with helmfile's.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod errors;
mod files;
mod limits;
mod order;
mod releases;
mod saved;
mod stages;
mod support;
mod values;
mod warnings;
