//! Whether a node is still what its pool and its class would launch.

use davit_api::names::{annotation, label};
use davit_api::{NodeClaim, NodePool, convert};
use davit_capacity::Operator;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::discovery::Launchable;
use crate::state::{ClaimRecord, State};

pub(super) fn pool_of<'a>(state: &'a State, claim: &NodeClaim) -> Option<&'a NodePool> {
    state
        .pools
        .get(claim.label(label::NODE_POOL)?)
        .map(|pool| &**pool)
}

/// Whether a pool of a fixed size keeps the claim, and alone replaces it.
pub(crate) fn is_fixed(state: &State, record: &ClaimRecord) -> bool {
    record.claim.label(label::MACHINE_POOL).is_some()
        || pool_of(state, &record.claim).is_some_and(|pool| pool.spec.replicas.is_some())
}

/// How a launched claim differs from what would be launched now. What is not known, such as the
/// digests of a claim that Karpenter made, is no difference.
pub(crate) fn drift(
    state: &State,
    record: &ClaimRecord,
    pool: Option<&NodePool>,
) -> Option<String> {
    let claim = &record.claim;
    claim.provider_id()?;
    let class = state.launchable(&claim.spec.node_class_ref.name).ok();
    pool.and_then(|pool| from_pool(claim, pool))
        .or_else(|| from_class(record, &*class?))
}

/// Digests of different versions cannot be compared.
fn differs(stored: Option<&str>, current: &str) -> bool {
    stored.is_some_and(|stored| {
        stored != current && stored.split(':').next() == current.split(':').next()
    })
}

fn from_pool(claim: &NodeClaim, pool: &NodePool) -> Option<String> {
    let name = pool.name_any();
    if differs(claim.annotation(annotation::POOL_HASH), &pool.hash()) {
        return Some(format!("the template of pool {name} has changed"));
    }
    let stated = convert::requirements(&name, "", &pool.spec.template.spec.requirements).ok()?;
    // A launch need not give a value to a label that only has to exist, so its successor might lack it too.
    let unmet = stated
        .iter()
        .find(|rule| rule.operator != Operator::Exists && !rule.matches(claim.labels()))?;
    Some(format!("pool {name} now requires {unmet}"))
}

fn from_class(record: &ClaimRecord, class: &Launchable) -> Option<String> {
    let (claim, name) = (&record.claim, &class.name);
    if differs(claim.annotation(annotation::CLASS_HASH), &class.hash) {
        return Some(format!("EC2NodeClass {name} has changed"));
    }
    if differs(
        claim.annotation(annotation::SECURITY_GROUPS_HASH),
        &class.security_groups_hash(),
    ) {
        return Some(format!("EC2NodeClass {name} selects other security groups"));
    }
    let machine = record.machine()?;
    if !class.subnets.contains(&machine.subnet) {
        return Some(format!(
            "EC2NodeClass {name} no longer selects {}",
            machine.subnet
        ));
    }
    let image = &machine.setup.image;
    (!class.has_image(image)).then(|| format!("EC2NodeClass {name} no longer selects {image}"))
}

/// Whether a claim is older than its pool allows now, or, without one, than it says itself.
pub(crate) fn is_expired(claim: &NodeClaim, pool: Option<&NodePool>, now: Timestamp) -> bool {
    let lifetime = match pool {
        Some(pool) => pool.expire_after(),
        None => claim.expire_after(),
    };
    let born = claim.metadata.creation_timestamp.as_ref();
    born.zip(lifetime)
        .is_some_and(|(born, lifetime)| now.duration_since(born.0) >= lifetime)
}
