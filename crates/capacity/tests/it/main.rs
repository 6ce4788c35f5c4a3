//! The planner, through its public interface.
#![allow(
    clippy::unwrap_used,
    reason = "the tests' helpers fail by panicking too"
)]

mod addresses;
mod affinity_chains;
mod allowance;
mod attachments;
mod constraints;
mod daemon_sets;
mod evictions;
mod exclusive;
mod labels;
mod limits;
mod optimality;
mod pod_prices;
mod pools;
mod prepaid;
mod pricing;
mod reading;
mod reasons;
mod soundness;
mod spreads;
mod support;
