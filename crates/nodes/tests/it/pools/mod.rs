//! Pools of a fixed size.

mod fixture;
mod keeping;
mod node_pools;
mod provider;
mod references;
mod rolling;
mod seeded;
