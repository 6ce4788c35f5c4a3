//! The planner, through its public interface.
#![allow(
    clippy::unwrap_used,
    reason = "the tests' helpers fail by panicking too"
)]

mod addresses;
mod allowance;
mod constraints;
mod limits;
mod optimality;
mod pools;
mod pricing;
mod reading;
mod soundness;
mod support;
