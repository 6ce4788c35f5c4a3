//! The sandbox, and the node controller and the planner on it.
//!
//! Each module has a control plane of its own. These tests mostly wait, so they gain from more
//! threads than there are cores.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod cluster;
mod controller;
mod scheduler;
