//! Whether a claim is still what its pool would launch.

use davit_capacity::{Operator, Requirement};
use kube::ResourceExt;

use crate::names::annotation;
use crate::{NodeClaim, NodePool, convert};

/// What a pool launches now, worked out once for all its claims. What is not known, such as the
/// digests of a claim that Karpenter made, is no difference.
pub struct DriftCheck {
    name: String,
    hash: String,
    requirements: Vec<Requirement>,
}

impl DriftCheck {
    /// That of a NodePool, or of the one that a machine pool amounts to.
    pub fn of(pool: &NodePool) -> Self {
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

    /// How a claim differs. Until it is launched, only its template can.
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
