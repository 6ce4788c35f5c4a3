//! Slows down launches that keep failing, by workload and by offering. Pure.

mod offerings;
mod workloads;

pub(crate) use offerings::{FailingOfferings, Offering};
pub(crate) use workloads::{Request, Verdict, WorkloadBackoff, revision_key};
