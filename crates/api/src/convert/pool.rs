use davit_capacity::{Effect, NODES, Pool, Requirement, Resources, Taint, keys};
use kube::ResourceExt;

use super::class_pool;
use super::requests::parse_amounts;
use crate::error::{FieldError, each};
use crate::inventory::SubnetRecord;
use crate::names::label;
use crate::{
    ClaimPlan, EC2NodeClass, Error, NodeClaim, NodePool, NodeRequirement, NodeTaint, Stored,
    TaintEffect,
};

impl From<&NodeTaint> for Taint {
    fn from(taint: &NodeTaint) -> Self {
        Self {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: match taint.effect {
                TaintEffect::NoSchedule => Effect::NoSchedule,
                TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
                TaintEffect::NoExecute => Effect::NoExecute,
            },
        }
    }
}

impl NodePool {
    /// A digest of the settings that a running node cannot change, as `v1:HEX`.
    pub fn hash(&self) -> String {
        let template = &self.spec.template;
        let spec = &template.spec;
        let fixed = (
            &template.metadata,
            &spec.node_class_ref,
            &spec.taints,
            &spec.startup_taints,
        );
        format!("v1:{}", crate::digest(&fixed))
    }
}

/// Reads the requirements at `field` of `object`, with old label names brought up to date.
pub fn requirements(
    object: &str,
    field: &str,
    stated: &[NodeRequirement],
) -> Result<Vec<Requirement>, Error> {
    let convert = |stated: &NodeRequirement| {
        if stated.key == keys::HOSTNAME {
            return Err(FieldError::new("key", "a node's hostname cannot be chosen"));
        }
        let operator = format!("{:?}", stated.operator);
        Requirement::new(keys::canonical(&stated.key), &operator, &stated.values)
            .map_err(|error| FieldError::new("values", error))
    };
    each(field, stated, convert).map_err(|error| error.of(object))
}

/// A NodePool together with the class that it names, and those of `subnets` that the class selects.
///
/// `in_use` is left empty: see [`pool_usage`]. Fields that only the controller minds are not checked
/// here: see [`NodePool::unsupported`] and [`EC2NodeClass::unsupported`].
pub fn pool(
    pool: &NodePool,
    class: &EC2NodeClass,
    subnets: &[SubnetRecord],
) -> Result<Pool, Error> {
    let name = pool.name_any();
    let object = format!("NodePool {name}");
    let template = &pool.spec.template;
    let stated = &template.spec.requirements;
    let mut converted = class_pool(class)?;
    // Karpenter takes every Node with this label for its own.
    if template.spec.node_class_ref.is_davit_only() {
        converted.labels.remove(label::NODE_CLASS);
    }
    converted.requirements.splice(
        0..0,
        requirements(&object, "spec.template.spec.requirements", stated)?,
    );
    for (key, value) in &template.metadata.labels {
        if [
            keys::HOSTNAME,
            label::NODE_POOL,
            label::REGISTERED,
            label::INITIALIZED,
        ]
        .contains(&key.as_str())
        {
            let field = format!("spec.template.metadata.labels[{key}]");
            return Err(FieldError::new(
                field,
                "this label is set for each node and cannot be chosen",
            )
            .of(object));
        }
        converted.labels.insert(key.clone(), value.clone());
    }
    let min_values = stated.iter().filter_map(|r| {
        Some((
            keys::canonical(&r.key).to_owned(),
            usize::try_from(r.min_values?).ok()?,
        ))
    });
    let replicas = pool.spec.replicas.map(u32::try_from).transpose();
    let selected = subnets
        .iter()
        .filter(|subnet| class.selects_subnet(&subnet.id, &subnet.tags));
    Ok(Pool {
        name,
        weight: pool.spec.weight.unwrap_or(0),
        min_values: min_values.collect(),
        taints: template.spec.taints.iter().map(Taint::from).collect(),
        limits: parse_amounts("spec.limits", &pool.spec.limits)
            .map_err(|error| error.of(&object))?,
        replicas: replicas
            .map_err(|_| FieldError::new("spec.replicas", "is no number of nodes").of(&object))?,
        subnets: selected.map(|subnet| subnet.id.clone()).collect(),
        ..converted
    })
}

/// The summed capacity of a pool's claims and their number, for [`Pool::in_use`]. A claim that is
/// not launched yet counts as planned, and one that is being deleted not at all, so that a pool at
/// its limit can replace a node.
pub fn pool_usage<'a>(pool: &str, claims: impl IntoIterator<Item = &'a NodeClaim>) -> Resources {
    let mut total = Resources::default().with(NODES, 0);
    let own = claims
        .into_iter()
        .filter(|claim| claim.label(label::NODE_POOL) == Some(pool));
    for claim in own.filter(|claim| claim.metadata.deletion_timestamp.is_none()) {
        let capacity = match claim
            .status
            .as_ref()
            .filter(|status| !status.capacity.is_empty())
        {
            Some(status) => parse_amounts("", &status.capacity).ok(),
            None => ClaimPlan::of(claim)
                .ok()
                .flatten()
                .and_then(|plan| parse_amounts("", &plan.capacity).ok()),
        };
        total.add(&capacity.unwrap_or_default().with(NODES, 1), 1);
    }
    total
}
