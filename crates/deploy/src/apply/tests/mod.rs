//! The pipeline in process: real state files, charts and hooks, with a fake in place of helm and the
//! cluster. The same ground is covered with the real ones in the `davit` crate's `rollout` tests.

mod approval;
mod fake;
mod harness;
mod hooks;
mod locking;
mod moves;
mod order;
mod preflight;
mod recovery;
mod skipping;
