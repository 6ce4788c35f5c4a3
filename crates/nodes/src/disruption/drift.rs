//! Whether a node is still what its pool and its class would launch.

use std::collections::BTreeMap;

use davit_api::names::{annotation, label};
use davit_api::{DriftCheck, NodeClaim, NodePool};
use jiff::Timestamp;

use crate::discovery::Launchable;
use crate::state::{ClaimRecord, State};

pub(super) fn node_pool<'a>(state: &'a State, claim: &NodeClaim) -> Option<&'a NodePool> {
    state
        .pools
        .get(claim.label(label::NODE_POOL)?)
        .map(|pool| &**pool)
}

/// Whether a pool of a fixed size keeps the claim, and alone replaces it.
pub(super) fn is_fixed(state: &State, record: &ClaimRecord) -> bool {
    record.claim.label(label::MACHINE_POOL).is_some()
        || node_pool(state, &record.claim).is_some_and(|pool| pool.spec.replicas.is_some())
}

/// What each NodePool would launch now, by its name.
pub(super) fn drift_checks(state: &State) -> BTreeMap<String, DriftCheck> {
    let pools = state.pools.iter();
    pools
        .map(|(name, pool)| (name.clone(), DriftCheck::of(pool)))
        .collect()
}

/// How a claim differs from what its pool and, once it is launched, its class would launch now.
pub(crate) fn drift(
    drift_check: &DriftCheck,
    state: &State,
    record: &ClaimRecord,
) -> Option<String> {
    let claim = &record.claim;
    drift_check.difference(claim).or_else(|| {
        claim.provider_id()?;
        let class = state.launchable(&claim.spec.node_class_ref.name).ok()?;
        from_class(record, &class).or_else(|| from_reservations(state, record, &class))
    })
}

fn from_reservations(state: &State, record: &ClaimRecord, class: &Launchable) -> Option<String> {
    let id = record.machine()?.setup.capacity_reservation.as_ref()?;
    let is_excluded = state.resolved.get(&class.name)?.reservations.exclude(id);
    is_excluded.then(|| format!("EC2NodeClass {} no longer selects {id}", class.name))
}

fn from_class(record: &ClaimRecord, class: &Launchable) -> Option<String> {
    let (claim, name) = (&record.claim, &class.name);
    let differs_from = |hash: &str| claim.has_other_digest(annotation::CLASS_HASH, hash);
    if differs_from(&class.hash) && differs_from(&class.object.hash_with_reservation_terms()) {
        return Some(format!("EC2NodeClass {name} has changed"));
    }
    if claim.has_other_digest(
        annotation::SECURITY_GROUPS_HASH,
        &class.security_groups_hash,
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
