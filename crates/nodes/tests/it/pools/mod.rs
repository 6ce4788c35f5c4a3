//! Pools of a fixed size.

pub(crate) mod fixture;
mod keeping;
mod node_pools;
mod provider;
mod references;
mod rolling;
mod seeded;
