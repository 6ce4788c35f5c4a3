//! What a pod costs by itself, whatever else runs.
//!
//! A plan's cost moves in steps of whole nodes, and packing is a heuristic, so the difference of two
//! plans can show more pods as a saving. These prices never do: they depend on the pod and the pools
//! alone, and none falls when a request grows.

use std::sync::Arc;

use crate::model::{Model, Offering};
use crate::vector::Vector;
use crate::{Input, PlanError, Pod, PodGroup};

/// The dollars an hour of each pod: the price of the node type where it costs least, times the largest
/// share that it takes of any of that node's resources.
///
/// Of `input`, only the pools and what they can launch count. A pod that no pool admits is priced as if
/// it had no selectors. The price is `None` if no type with a known price has a resource that it requests.
pub fn pod_prices(input: &Input, pods: &[Arc<Pod>]) -> Result<Vec<Option<f64>>, PlanError> {
    let alone = |pod: &Arc<Pod>| {
        let pod = Pod {
            requests: pod.requests.clone(),
            node_selector: pod.node_selector.clone(),
            node_affinity: pod.node_affinity.clone(),
            tolerations: pod.tolerations.clone(),
            host_network: pod.host_network,
            ..Pod::default()
        };
        PodGroup::new("", 1, pod)
    };
    let input = Input {
        pods: pods.iter().map(alone).collect(),
        daemon_sets: Vec::new(),
        nodes: Vec::new(),
        blocked: Vec::new(),
        ..input.clone()
    };
    let model = Model::new(&input)?;
    let price = |group| {
        let variant = model.required_variant(group);
        let all = || model.offerings.iter();
        let admitted = all().filter(|offering| variant.profiles.contains(offering.profile));
        cheapest(admitted, &variant.need).or_else(|| cheapest(all(), &variant.need))
    };
    Ok(model.groups.keys().map(price).collect())
}

/// A type that is too small counts too, with a share above one. Otherwise a pod would lose its price by
/// outgrowing every type.
fn cheapest<'o, 'a: 'o>(
    offerings: impl Iterator<Item = &'o Offering<'a>>,
    need: &Vector,
) -> Option<f64> {
    let prices = offerings
        .filter_map(|offering| Some(offering.price?.dollars() * need.share_of(&offering.room)));
    prices
        .filter(|price| price.is_finite())
        .min_by(f64::total_cmp)
}
