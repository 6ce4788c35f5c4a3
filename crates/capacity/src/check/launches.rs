//! New nodes against their pools, subnets and prices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::facts::Facts;
use super::final_node::{FinalNode, PodsOnNode};
use super::prepaid;
use super::subnets::{SubnetTotals, add_growth, add_to_subnets, check_subnets};
use super::violations::Violations;
use crate::{EFA, InstanceType, NODES, NewNode, PODS, Plan, Pool, Resources, Usd, keys};

pub(super) fn check(
    facts: &Facts<'_>,
    plan: &Plan,
    hosts: &[FinalNode<'_>],
    violations: &mut Violations,
) {
    let input = facts.input;
    let mut totals = SubnetTotals::new();
    let mut checked = BTreeSet::new();
    let mut added: BTreeMap<String, Resources> = BTreeMap::new();
    for (node, host) in plan.new_nodes.iter().zip(&hosts[input.nodes.len()..]) {
        let pool = facts.pool(node);
        let Some((pool, instance)) = pool.zip(input.catalogue.get(&node.instance_type)) else {
            continue;
        };
        let launch = NewNodeCheck {
            facts,
            pool,
            node,
            host,
        };
        launch.check_type(instance, node.max_pods, node.price(), violations);
        launch.check_figures(instance, violations);
        // Many nodes are alike, and trying each as twenty other types is most of the work.
        let alike = (
            Arc::as_ptr(&node.alternatives),
            Arc::as_ptr(&node.labels),
            &node.shares,
            node.reserved,
            node.reserved_prefixes,
        );
        if checked.insert(alike) {
            launch.check_alternatives(instance, plan, violations);
        }
        let host_network =
            host.pods(|entry| entry.group.is_none() && !entry.pod.uses_node_address());
        let needed = input.cni.planned_addresses(
            instance,
            host.pods(|entry| entry.pod.uses_node_address()),
            node.max_pods,
            &host.requested,
        );
        let reserved = input.cni.reservation(instance, node.max_pods, host_network);
        let figures = (needed.total(), reserved.total(), reserved.prefixes());
        let stated = (node.addresses, node.reserved, node.reserved_prefixes);
        violations.require(
            figures == stated && stated.0 <= stated.1,
            &host.name,
            || format!("it takes {figures:?} addresses, not {stated:?}"),
        );
        add_to_subnets(
            input,
            &mut totals,
            node.subnet.as_deref(),
            &node.zone,
            [needed, reserved],
        );
        added.entry(pool.workload()).or_default().add(
            &pool.node_size(instance, &input.cni).capacity.with(NODES, 1),
            1,
        );
    }
    for (node, host) in input.nodes.iter().zip(hosts) {
        add_growth(input, node, host, &mut totals);
    }
    check_subnets(input, plan, &totals, violations);
    for pool in &input.pools {
        let added = added.remove(&pool.workload()).unwrap_or_default();
        for (name, limit) in pool.limits.iter().filter(|(name, _)| added.get(name) > 0) {
            violations.require(
                added.get(name) + pool.in_use.get(name) <= limit,
                &pool.name,
                || format!("its limit on {name} is passed"),
            );
        }
        if let Some(replicas) = pool.replicas {
            let workload = pool.workload();
            let missing: u32 = plan
                .unplaced
                .iter()
                .filter(|u| u.workload == workload)
                .map(|u| u.count)
                .sum();
            let lacking = (i64::from(replicas) - pool.in_use.get(NODES)).max(0);
            violations.require(
                added.get(NODES) + i64::from(missing) == lacking,
                &pool.name,
                || "it does not end at its replicas".to_owned(),
            );
        }
    }
    check_costs(plan, violations);
    prepaid::check(facts, plan, violations);
}

fn check_costs(plan: &Plan, violations: &mut Violations) {
    let nodes = || plan.new_nodes.iter();
    let total: Usd = nodes().filter_map(|node| node.hourly_cost).sum();
    let allowance: Usd = nodes().map(|node| node.allowance_hourly_cost).sum();
    let unpriced = nodes().filter(|node| node.hourly_cost.is_none()).count() as u32;
    let sums = (
        plan.hourly_cost,
        plan.allowance_hourly_cost,
        plan.unpriced_nodes,
    ) == (total, allowance, unpriced);
    violations.require(sums, "the plan", || {
        "its costs are not the sums of its nodes'".to_owned()
    });
    violations.require(
        plan.lower_bound_hourly_cost + allowance <= total,
        "the plan",
        || "its lower bound is above its cost".to_owned(),
    );
}

/// The checks of one new node.
struct NewNodeCheck<'a> {
    facts: &'a Facts<'a>,
    pool: &'a Pool,
    node: &'a NewNode,
    host: &'a FinalNode<'a>,
}

impl NewNodeCheck<'_> {
    /// Whether the node may be of this type, and then holds its pods.
    fn check_type(
        &self,
        instance: &InstanceType,
        max_pods: u32,
        price: Option<Usd>,
        violations: &mut Violations,
    ) {
        let Self {
            facts,
            pool,
            node,
            host,
        } = self;
        let input = facts.input;
        let mut require = |holds: bool, problem: &str| {
            violations.require(holds, &host.name, || {
                format!("as a {}, {problem}", instance.name)
            })
        };
        let mut labels = facts.labels(instance);
        // A pool may give its nodes a label that their type leaves open.
        let overridden;
        if pool.labels.keys().any(|key| InstanceType::decides(key)) {
            overridden = labels
                .clone()
                .into_iter()
                .chain(pool.labels.clone())
                .collect();
            labels = &overridden;
        }
        let mut host = FinalNode {
            type_labels: Some(labels),
            ..(*host).clone()
        };
        facts.size(&mut host, pool, instance);
        let kubelet_pods = host.allocatable.get(PODS);
        host.allocatable.set(PODS, max_pods.into());

        let unknowable = |key: &str| {
            key == keys::ZONE_ID && input.subnets.is_empty() && host.label(key).is_none()
        };
        let mut requirements = pool.requirements.iter().filter(|r| !unknowable(&r.key));
        require(
            requirements.all(|r| r.allows(host.label(&r.key))),
            "it misses a requirement of its pool",
        );
        let blocked = input
            .blocked
            .iter()
            .chain(&pool.blocked)
            .any(|blocked| blocked.covers(&instance.name, &node.zone, node.capacity_type));
        require(
            instance.is_offered(&node.zone, node.capacity_type) && !blocked,
            "it cannot be launched there",
        );
        let catalogue = &input.catalogue;
        let of_instance =
            catalogue.instance_price(instance, &node.zone, node.capacity_type, &node.labels);
        require(
            price == of_instance.map(|price| price + catalogue.disk_price(&pool.disks)),
            "its price is wrong",
        );
        let lowered = i64::from(max_pods) < kubelet_pods;
        require(
            i64::from(max_pods) <= kubelet_pods && !(lowered && pool.fixed_max_pods),
            "its maxPods cannot be set",
        );
        let suited = |entry: &PodsOnNode<'_>| {
            (entry.group.is_none() || host.admits(entry.pod)) && host.lacks(entry.pod).is_none()
        };
        require(host.entries.iter().all(suited), "it cannot hold its pods");
        let served =
            host.pods(|entry| entry.pod.uses_node_address()) <= input.cni.pod_addresses(instance);
        require(served, "it cannot give its pods addresses");
        let host_network =
            host.pods(|entry| entry.group.is_none() && !entry.pod.uses_node_address());
        let reserved = input.cni.reservation(instance, max_pods, host_network);
        require(
            reserved.total() <= node.reserved && reserved.prefixes() <= node.reserved_prefixes,
            "it outgrows its reservation",
        );
    }

    fn check_figures(&self, instance: &InstanceType, violations: &mut Violations) {
        let Self {
            facts,
            pool,
            node,
            host,
        } = self;
        let input = facts.input;
        let mut require = |holds: bool, problem: &str| {
            violations.require(holds, &host.name, || problem.to_owned())
        };
        let given = [
            (keys::ZONE, Some(node.zone.as_str())),
            (keys::NODE_POOL, pool.label()),
            (keys::CAPACITY_TYPE, Some(node.capacity_type.as_str())),
        ];
        require(
            given.iter().all(|(key, value)| host.label(key) == *value),
            "its labels contradict it",
        );
        let mut own = facts.labels(instance).clone();
        own.extend(pool.labels.clone());
        require(
            own.iter()
                .all(|(key, value)| host.label(key) == Some(value)),
            "it lacks a label of its type or pool",
        );
        let mut allocatable = pool
            .node_size(instance, &input.cni)
            .allocatable
            .with(PODS, node.max_pods.into());
        if host.requested.get(EFA) == 0 {
            allocatable.remove(EFA);
        }
        require(allocatable == node.allocatable, "its allocatable is wrong");
        require(
            host.requested == node.requested,
            "its requests are not the sum of its pods'",
        );
        require(
            !node.allowance || node.shares.is_empty(),
            "it is allowance, and has planned pods",
        );
        require(
            node.allowance || pool.replicas.is_some() || !node.shares.is_empty(),
            "it has no purpose",
        );
        let in_pool = |subnet: &crate::Subnet| {
            Some(&subnet.id) == node.subnet.as_ref()
                && subnet.zone == node.zone
                && pool.subnets.contains(&subnet.id)
        };
        require(
            if input.subnets.is_empty() {
                node.subnet.is_none()
            } else {
                input.subnets.iter().any(in_pool)
            },
            "its subnet is wrong",
        );
    }

    fn check_alternatives(
        &self,
        instance: &InstanceType,
        plan: &Plan,
        violations: &mut Violations,
    ) {
        let mut types = vec![instance];
        for alternative in self.node.alternatives.iter() {
            let other = self.facts.input.catalogue.get(&alternative.instance_type);
            violations.require(other.is_some(), &self.host.name, || {
                format!("there is no {}", alternative.instance_type)
            });
            other.inspect(|other| {
                self.check_type(
                    other,
                    alternative.max_pods,
                    alternative.hourly_cost,
                    violations,
                )
            });
            types.extend(other);
        }
        for (key, least) in &self.pool.min_values {
            let values: BTreeSet<_> = types
                .iter()
                .filter_map(|instance| instance.label(keys::canonical(key)))
                .collect();
            let admitted = plan
                .warnings
                .iter()
                .any(|warning| warning.contains("minValues") && warning.contains(&self.pool.name));
            violations.require(
                *least < 2
                    || values.len() >= *least
                    || admitted
                    || self.node.capacity_reservation.is_some(),
                &self.host.name,
                || {
                    format!(
                        "its types have {} values of {key}, not {least}, and no warning says so",
                        values.len()
                    )
                },
            );
        }
    }
}
