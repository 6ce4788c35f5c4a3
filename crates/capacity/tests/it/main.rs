//! The planner, through its public interface.

mod addresses;
mod pricing;
mod soundness;
mod support;
