//! The controller on a virtual clock, against a simulated cloud and an in-memory cluster.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod backoff;
mod beside_karpenter;
mod call_rates;
mod check;
mod classes;
mod consolidation;
mod interruptions;
mod launch;
mod ledger;
mod lifecycle;
mod metrics;
mod pools;
mod prices;
mod provision;
mod released;
mod replacement;
mod safety;
mod seeded;
mod week;
mod world;
