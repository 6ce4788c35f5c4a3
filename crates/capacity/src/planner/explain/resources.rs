//! What a user can do about a resource that a pool's nodes lack.

use std::collections::BTreeSet;

use crate::wording::listed;
use crate::{Cni, Input, POD_ENI, Pool};

/// Whether the pool could have this much of a resource, if it allowed every instance type.
pub(super) fn any_type_has(input: &Input, pool: &Pool, resource: &str, amount: f64) -> bool {
    // The largest types are the likeliest, and most requests are far below them.
    let mut types: Vec<_> = input.catalogue.types().iter().collect();
    types.sort_by_key(|instance| std::cmp::Reverse(instance.memory_mib));
    types.into_iter().any(|instance| {
        pool.node_size(instance, &input.cni)
            .allocatable
            .get(resource) as f64
            >= amount
    })
}

/// The fix for a resource that none of the pool's instance types has.
pub(super) fn how_to_get(input: &Input, pool: &Pool, resource: &str) -> String {
    let types = input.catalogue.types().iter();
    let having = types.filter(|instance| instance.devices(&input.cni).get(resource) > 0);
    let families: BTreeSet<&str> = having.map(crate::InstanceType::family).collect();
    match &input.cni {
        _ if pool.overlays.provide(resource) => format!(
            "have the NodeOverlay that gives {resource} select an instance type of pool {}",
            pool.name
        ),
        _ if !families.is_empty() => format!(
            "allow an instance family that has it in pool {}, or add a pool for one: {}",
            pool.name,
            listed(families)
        ),
        Cni::Vpc(_) if resource == POD_ENI => {
            "set ENABLE_POD_ENI=true on the aws-node DaemonSet".to_owned()
        }
        Cni::Overlay if resource == POD_ENI => {
            "drop the request: security groups for pods need the Amazon VPC CNI".to_owned()
        }
        _ => format!(
            "drop the request, or start nodes that have {resource} beforehand: it comes from a node's own set-up, so davit launches no node for it"
        ),
    }
}
