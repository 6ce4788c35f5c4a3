//! The real binary, run as users run it.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod cli;
mod errors;
mod forecast;
mod nodes;
mod output;
mod plan;
mod programs;
mod released;
mod reports;
mod review;
mod rollout;
mod sandbox;
mod savings;
mod sources;
mod state;
mod support;
mod surge;
mod template;
