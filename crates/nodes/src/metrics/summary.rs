//! Prometheus's summary, which `prometheus-client` lacks and Karpenter's dashboards read.

use std::collections::VecDeque;
use std::fmt::{self, Write};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// The quantiles are of the observations of this long, and of the latest so many at most.
const MAX_AGE: Duration = Duration::from_mins(10);
const MAX_SAMPLES: usize = 10_000;

pub(super) struct Summary {
    name: &'static str,
    help: &'static str,
    observed: Mutex<Observed>,
}

#[derive(Default)]
struct Observed {
    latest: VecDeque<(Instant, f64)>,
    count: u64,
    sum: f64,
}

impl Summary {
    pub(super) fn new(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            observed: Mutex::default(),
        }
    }

    pub(super) fn observe(&self, took: jiff::SignedDuration) {
        let seconds = took.as_secs_f64().max(0.0);
        let mut observed = self.observed.lock();
        if observed.latest.len() == MAX_SAMPLES {
            observed.latest.pop_front();
        }
        observed.latest.push_back((Instant::now(), seconds));
        observed.count += 1;
        observed.sum += seconds;
    }

    pub(super) fn encode(&self, text: &mut String) -> fmt::Result {
        let (name, observed) = (self.name, self.observed.lock());
        let recent = (observed.latest.iter()).filter(|(at, _)| at.elapsed() < MAX_AGE);
        let mut sorted: Vec<_> = recent.map(|(_, seconds)| *seconds).collect();
        sorted.sort_by(f64::total_cmp);
        writeln!(text, "# HELP {name} {}.\n# TYPE {name} summary", self.help)?;
        for quantile in QUANTILES {
            let rank = quantile * sorted.len() as f64;
            let mut ranked = sorted.iter().zip(1_u32..);
            let found = ranked.find(|(_, place)| f64::from(*place) >= rank);
            let value = found.map_or(f64::NAN, |(seconds, _)| *seconds);
            writeln!(text, "{name}{{quantile=\"{quantile}\"}} {value}")?;
        }
        writeln!(text, "{name}_sum {}", observed.sum)?;
        writeln!(text, "{name}_count {}", observed.count)
    }
}
