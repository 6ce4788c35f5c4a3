//! The pool engine's Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cluster::Key;

const STATES: [&str; 4] = ["desired", "current", "ready", "up_to_date"];

type Labels = [(&'static str, String); 3];

pub(crate) struct PoolMetrics {
    machines: Family<Labels, Gauge>,
    passes: Histogram,
}

fn labels(pool: &Key, state: &str) -> Labels {
    [
        ("namespace", pool.namespace.clone()),
        ("name", pool.name.clone()),
        ("state", state.to_owned()),
    ]
}

impl PoolMetrics {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            machines: Family::default(),
            passes: Histogram::new(exponential_buckets(0.0001, 4.0, 10)),
        };
        registry.register(
            "davit_machinepool_machines",
            "A MachinePool's machines: desired, current, ready and up to date",
            metrics.machines.clone(),
        );
        registry.register(
            "davit_pool_pass_duration_seconds",
            "How long passes over pools of a fixed size took, with their requests",
            metrics.passes.clone(),
        );
        metrics
    }

    pub(crate) fn passed(&self, took: Duration) {
        self.passes.observe(took.as_secs_f64());
    }

    /// Sets the numbers of desired, current, ready and up-to-date machines.
    pub(crate) fn set(&self, pool: &Key, numbers: [usize; 4]) {
        for (state, number) in STATES.into_iter().zip(numbers) {
            let gauge = self.machines.get_or_create(&labels(pool, state));
            gauge.set(number.try_into().unwrap_or(i64::MAX));
        }
    }

    pub(crate) fn forget(&self, pool: &Key) {
        for state in STATES {
            self.machines.remove(&labels(pool, state));
        }
    }
}
