//! Whether a claim is still what its pool would launch.

use davit_capacity::{Operator, Requirement};
use kube::ResourceExt;

use crate::names::annotation;
use crate::{NodeClaim, NodePool, convert};

/// Tells whether NodeClaims have drifted from their pool. Make one for all claims of a pool.
///
/// What cannot be compared does not count as drift: a claim that Karpenter made has none of davit's
/// digests.
pub struct DriftCheck {
    name: String,
    hash: String,
    requirements: Vec<Requirement>,
}

impl DriftCheck {
    /// The check for a NodePool, or for the one that a machine pool resolves to.
    pub fn of(pool: &NodePool) -> Self {
        let name = pool.name_any();
        let stated = convert::requirements(&name, "", &pool.spec.template.spec.requirements);
        let mut requirements = stated.unwrap_or_default();
        // A launch need not set a label that only has to exist. The replacement could lack it too,
        // and would be replaced without end.
        requirements.retain(|rule| rule.operator != Operator::Exists);
        Self {
            name,
            hash: pool.hash(),
            requirements,
        }
    }

    /// Why a claim has drifted, if it has. Requirements are only compared once it is launched, since
    /// it gets its labels then.
    pub fn difference(&self, claim: &NodeClaim) -> Option<String> {
        if claim.has_other_digest(annotation::POOL_HASH, &self.hash) {
            return Some(format!("the template of pool {} has changed", self.name));
        }
        claim.provider_id()?;
        let mut rules = self.requirements.iter();
        let unmet = rules.find(|rule| !rule.matches(claim.labels()))?;
        Some(format!("pool {} now requires {unmet}", self.name))
    }
}

impl NodeClaim {
    /// Whether an annotation holds a digest other than `current`. Digests of different versions
    /// cannot be compared.
    pub fn has_other_digest(&self, key: &str, current: &str) -> bool {
        self.annotation(key).is_some_and(|stored| {
            stored != current && stored.split(':').next() == current.split(':').next()
        })
    }
}
