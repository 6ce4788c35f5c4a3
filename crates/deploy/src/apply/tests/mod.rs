//! The pipeline in process: real state files, charts and hooks, with a fake in place of helm and the
//! cluster. The same ground is covered with the real ones in the `davit` crate's `rollout` tests.

mod fake;
mod harness;
mod hooks;
mod locking;
mod order;
mod recovery;
mod skipping;
