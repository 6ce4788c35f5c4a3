//! Finds the pools that come nearest to taking a pod, so that the reason speaks of the right one.
//!
//! A pod that lacks only a toleration for the GPU pool is nearer to that pool than to one with no
//! GPU. So each thing that would have to change has a weight, and a pool's distance is their sum.

use typed_index_collections::TiSlice;

use crate::index::{PoolId, ProfileId};
use crate::model::{Model, Offering, PodVariant};
use crate::vector::WIDTH;
use crate::{Effect, InstanceType, Pod, Pool, Requirement, Selector, Taint, keys};

const TOO_SMALL: u32 = 2;
const CANNOT_LAUNCH: u32 = 3;
const UNTOLERATED_TAINT: u32 = 4;
const LACKS_RESOURCE: u32 = 6;
/// A selector says which pool the pod is meant for, so nothing weighs more.
const UNMET_REQUIREMENT: u32 = 12;

/// The offerings and profiles of one pool.
#[derive(Clone, Default)]
pub(super) struct PoolOfferings<'m> {
    pub(super) offerings: Vec<&'m Offering<'m>>,
    pub(super) profiles: Vec<ProfileId>,
}

/// The pools at the least distance from a pod, each with the share by which its best type is too small.
pub(super) fn nearest_pools(
    model: &Model<'_>,
    pools: &TiSlice<PoolId, PoolOfferings<'_>>,
    pod: &Pod,
    variant: &PodVariant,
) -> Vec<(PoolId, f64)> {
    let selector = Selector::from_labels(&pod.node_selector);
    let by_labels = pools.iter_enumerated().map(|(id, own)| {
        let pool = &model.pools[id];
        let of_profiles = own
            .profiles
            .iter()
            .map(|profile| unmet(pod, &selector, |r| model.profiles[*profile].meets(r)));
        let labels = of_profiles.min().map_or_else(
            || CANNOT_LAUNCH + UNMET_REQUIREMENT * unmet(pod, &selector, |r| might_meet(pool, r)),
            |unmet| UNMET_REQUIREMENT * unmet,
        );
        let bars = |taint: &&Taint| {
            taint.effect != Effect::PreferNoSchedule
                && !pod.tolerations.iter().any(|t| t.tolerates(taint))
        };
        (
            labels + UNTOLERATED_TAINT * pool.taints.iter().filter(bars).count().min(1) as u32,
            id,
        )
    });
    let mut by_labels: Vec<_> = by_labels.collect();
    by_labels.sort_unstable();
    let (mut nearest, mut least) = (Vec::new(), u32::MAX);
    for (labels, id) in by_labels {
        if labels > least {
            break;
        }
        let (size, excess) = by_size(&pools[id].offerings, variant);
        if labels + size < least {
            (nearest, least) = (Vec::new(), labels + size);
        }
        nearest.extend((labels + size == least).then_some((id, excess)));
    }
    nearest
}

/// How many of the pod's requirements on labels fail, in the best of its affinity terms.
fn unmet(pod: &Pod, selector: &Selector, meets: impl Fn(&Requirement) -> bool) -> u32 {
    let failing = |term: &Selector| term.0.iter().filter(|r| !meets(r)).count() as u32;
    let best = |terms: &Vec<Selector>| terms.iter().map(failing).min().unwrap_or(0);
    failing(selector) + best(&pod.node_affinity) + pod.volume_affinity.iter().map(best).sum::<u32>()
}

/// Whether a pool that can launch nothing was meant to have nodes that meet a requirement.
fn might_meet(pool: &Pool, requirement: &Requirement) -> bool {
    let key = keys::canonical(&requirement.key);
    let mut own = pool
        .requirements
        .iter()
        .filter(|own| own.key == key)
        .peekable();
    match pool.labels.get(key) {
        Some(value) => requirement.allows(Some(value)),
        None if key == keys::NODE_POOL => requirement.allows(pool.label()),
        None if own.peek().is_some() => own.all(|own| {
            own.values.is_empty()
                || own
                    .values
                    .iter()
                    .any(|value| requirement.allows(Some(value)))
        }),
        None => {
            InstanceType::decides(key) || keys::PLACE.contains(&key) || requirement.allows(None)
        }
    }
}

/// The distance that the size of a pool's types adds, and the pod's share of the best of them.
fn by_size(offerings: &[&Offering<'_>], variant: &PodVariant) -> (u32, f64) {
    let need = &variant.need;
    if offerings.is_empty() || offerings.iter().any(|offering| need.fits(&offering.room)) {
        return (0, 0.0);
    }
    let has_all =
        |offering: &&&Offering<'_>| (0..WIDTH).all(|at| need[at] <= 0.0 || offering.room[at] > 0.0);
    let shares = offerings
        .iter()
        .filter(has_all)
        .map(|offering| need.share_of(&offering.room));
    shares
        .reduce(f64::min)
        .map_or((LACKS_RESOURCE, 0.0), |share| (TOO_SMALL, share))
}
