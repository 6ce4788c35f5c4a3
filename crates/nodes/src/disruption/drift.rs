//! Whether a node is still what its pool and its class would launch.

use std::collections::BTreeMap;

use davit_api::names::{annotation, label};
use davit_api::{NodeClaim, NodePool, convert};
use davit_capacity::{Operator, Requirement};
use jiff::Timestamp;
use kube::ResourceExt;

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

/// What a pool launches now, worked out once for all its claims.
pub(crate) struct Standard {
    name: String,
    hash: String,
    requirements: Vec<Requirement>,
}

impl Standard {
    pub(crate) fn of(pool: &NodePool) -> Self {
        let name = pool.name_any();
        let stated = convert::requirements(&name, "", &pool.spec.template.spec.requirements);
        let mut requirements = stated.unwrap_or_default();
        // A launch need not give a value to a label that only has to exist, so its successor might lack it too.
        requirements.retain(|rule| rule.operator != Operator::Exists);
        Self {
            name,
            hash: pool.hash(),
            requirements,
        }
    }

    /// The standard of each NodePool, by its name.
    pub(super) fn of_each(state: &State) -> BTreeMap<String, Self> {
        let pools = state.pools.iter();
        pools
            .map(|(name, pool)| (name.clone(), Self::of(pool)))
            .collect()
    }

    /// How a launched claim differs from what would be launched now. What is not known, such as the
    /// digests of a claim that Karpenter made, is no difference.
    pub(crate) fn drift(&self, state: &State, record: &ClaimRecord) -> Option<String> {
        let claim = &record.claim;
        claim.provider_id()?;
        let class = || state.launchable(&claim.spec.node_class_ref.name).ok();
        (self.other_template(claim))
            .or_else(|| self.unmet_requirement(claim))
            .or_else(|| from_class(record, &*class()?))
    }

    /// The one difference that shows before a launch.
    pub(crate) fn other_template(&self, claim: &NodeClaim) -> Option<String> {
        differs(claim.annotation(annotation::POOL_HASH), &self.hash)
            .then(|| format!("the template of pool {} has changed", self.name))
    }

    fn unmet_requirement(&self, claim: &NodeClaim) -> Option<String> {
        let mut rules = self.requirements.iter();
        let unmet = rules.find(|rule| !rule.matches(claim.labels()))?;
        Some(format!("pool {} now requires {unmet}", self.name))
    }
}

/// Digests of different versions cannot be compared.
fn differs(stored: Option<&str>, current: &str) -> bool {
    stored.is_some_and(|stored| {
        stored != current && stored.split(':').next() == current.split(':').next()
    })
}

fn from_class(record: &ClaimRecord, class: &Launchable) -> Option<String> {
    let (claim, name) = (&record.claim, &class.name);
    if differs(claim.annotation(annotation::CLASS_HASH), &class.hash) {
        return Some(format!("EC2NodeClass {name} has changed"));
    }
    if differs(
        claim.annotation(annotation::SECURITY_GROUPS_HASH),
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
