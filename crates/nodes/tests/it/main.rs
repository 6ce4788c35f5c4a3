//! The controller on a virtual clock, against a simulated cloud and an in-memory cluster.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod backoff;
mod beside_karpenter;
mod buffers;
mod call_rates;
mod check;
mod classes;
mod consolidation;
mod disturbance;
mod eviction_order;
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
mod surge;
mod week;
mod world;
