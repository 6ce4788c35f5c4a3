//! Label sets, and gauges that are told apart by them.

use std::sync::atomic::AtomicU64;

use davit_capacity::{CPU, Resources};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

pub(super) type Labels = Vec<(&'static str, String)>;
pub(super) type Level = Gauge<f64, AtomicU64>;
pub(super) type Levels = Family<Labels, Level>;

/// Label values are written as they are, so anything that could end one is replaced.
pub(super) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs
        .map(|(name, value)| (name, value.replace(['"', '\\', '\n'], "_")))
        .into()
}

/// Sets one gauge for each resource, in Karpenter's units and under its label.
pub(super) fn set_resources(levels: &Levels, owner: &Labels, resources: &Resources) {
    for (resource, amount) in resources.iter() {
        let unit = if resource == CPU { 1000.0 } else { 1.0 };
        let mut all = owner.clone();
        all.extend(labels([("resource_type", &resource.replace('-', "_"))]));
        levels.get_or_create(&all).set(amount as f64 / unit);
    }
}
