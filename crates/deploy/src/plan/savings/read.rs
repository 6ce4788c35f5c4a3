//! From a cluster's objects to its model. Pure.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use davit_api::convert::{self, NodeFacts, Storage};
use davit_api::names::label;
use davit_api::{
    ClaimPlan, ConsolidationPolicy, DisruptionReason, EC2NodeClass, NodeClaim, NodePool,
};
use davit_capacity::{
    CPU, CapacityType, Commitments, DaemonSet, Disk, Eviction, MEMORY, NODES, Node, NodePrice, Pod,
    PodGroup, Requirement, Resources, Share, keys,
};
use jiff::Timestamp;
use serde_json::Value;

use super::super::caveats::Caveats;
use super::super::live_pods::LivePods;
use super::super::store::ObjectStore;
use super::super::supply::Supply;
use super::super::{kinds, volumes};
use super::blockers::{self, PodBudgets};
use super::cluster::{Blocker, Cluster, Machine, MovablePods};
use super::node_groups::{GroupNames, NodeGroup};
use super::report::BlockerCause;
use crate::Error;

const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

/// Builds the model step by step.
pub(super) struct Reader<'a, 'w> {
    pub(super) store: &'w ObjectStore<'a>,
    pub(super) supply: &'w Supply,
    pub(super) storage: &'w Storage,
    pub(super) caveats: &'w mut Caveats,
    pub(super) cluster: Cluster,
}

impl Reader<'_, '_> {
    pub(super) fn add_nodes(&mut self) {
        let nodes = self.supply.nodes(HashMap::new(), self.storage);
        let mut names = GroupNames::default();
        let claims: HashMap<_, _> = (self.supply.claims.iter())
            .filter_map(|claim| Some((claim.provider_id()?, claim)))
            .collect();
        let class_disks: HashMap<_, _> = (self.store.live(kinds::NODE_CLASS))
            .filter_map(|own| {
                Some((
                    own.name.as_str(),
                    own.decode::<EC2NodeClass>().ok()?.disks(),
                ))
            })
            .collect();
        // The claims that have no Node yet come after the Nodes, and are left out.
        for (node, facts) in nodes.into_iter().zip(&self.supply.facts) {
            if !facts.deleting {
                let claim = (facts.provider_id.as_deref()).and_then(|id| claims.get(id).copied());
                let mut machine = self.machine(node, facts, claim, &class_disks, &mut names);
                if let Some(why) = self.why_kept(&machine) {
                    machine.is_kept = true;
                    self.caveats.not_counted(&why, [facts.name.clone()]);
                }
                let object = self.store.find(kinds::NODE, "", &facts.name);
                machine
                    .blockers
                    .extend(object.and_then(blockers::of_annotations));
                self.cluster.machines.push(machine);
            }
        }
    }

    fn machine(
        &self,
        mut node: Node,
        facts: &NodeFacts,
        claim: Option<&NodeClaim>,
        class_disks: &HashMap<&str, Vec<Disk>>,
        names: &mut GroupNames,
    ) -> Machine {
        let labels = &mut node.labels;
        let pool = match labels.get(label::MACHINE_POOL) {
            Some(name) => name.clone(),
            None => names.of(labels, &node.taints),
        };
        let bought = CapacityType::of_node(labels).to_string();
        labels
            .entry(keys::CAPACITY_TYPE.to_owned())
            .or_insert(bought);
        let catalogue = &self.cluster.input.catalogue;
        let instance = labels
            .get(keys::INSTANCE_TYPE)
            .and_then(|name| catalogue.get(name));
        let is_ec2 = labels
            .get(COMPUTE_TYPE)
            .is_none_or(|own| !matches!(&**own, "fargate" | "hybrid"));
        let class = claim.map(|claim| &claim.spec.node_class_ref.name);
        let class = class.or(labels.get(label::NODE_CLASS));
        let price = NodePrice::of(catalogue, labels, |instance| {
            let stated = class
                .and_then(|name| class_disks.get(name.as_str()))
                .cloned();
            stated.unwrap_or_else(|| vec![Disk::of_node(instance, &node.allocatable)])
        });
        let mut capacity = Resources::default().with(NODES, 1);
        if let Some(instance) = instance {
            for (key, value) in instance.labels() {
                labels.entry(key).or_insert(value);
            }
            capacity.add(&node.allocatable, 1);
            capacity.set(CPU, i64::from(instance.vcpus) * 1000);
            capacity.set(MEMORY, i64::from(instance.memory_mib) << 20);
        }
        let mut subnets = self.supply.subnets.iter();
        let subnet = subnets.find(|own| facts.address.is_some_and(|ip| own.cidr.contains(&ip)));
        Machine {
            node: Arc::new(node),
            movable: Vec::new(),
            pool,
            price: price.filter(|_| is_ec2).map(Arc::new),
            disks_count: claim.is_none_or(ClaimPlan::counted_disks),
            capacity,
            subnet: subnet.map(|subnet| subnet.id.clone()),
            batch: self.cluster.machines.len(),
            blockers: Vec::new(),
            is_kept: false,
            no_room: None,
        }
    }

    /// Why nothing can be said of a node, as the start of a caveat.
    fn why_kept(&self, machine: &Machine) -> Option<String> {
        let id = format!("NodePool/{}", machine.pool);
        let left_out = self.supply.left_out.iter().find(|pool| pool.id == id);
        Some(match machine.label(COMPUTE_TYPE) {
            "fargate" | "hybrid" => "The cost of Fargate and hybrid nodes".to_owned(),
            _ if machine.price.is_none() => {
                "The cost of nodes whose type or price is not known".to_owned()
            }
            "auto" => "EKS Auto Mode's fee, and any saving on its nodes".to_owned(),
            _ if machine.label(keys::OS) != "linux" => {
                "The licences of Windows nodes, and any saving on them".to_owned()
            }
            _ => format!(
                "Any saving on the nodes of {id}, since {}",
                left_out?.reason
            ),
        })
    }

    /// Puts each pod on its machine. Returns how many pods wait for a node.
    pub(super) fn add_pods(&mut self, pods: &LivePods) -> Result<usize, Error> {
        let budgets = PodBudgets::of(self.store)?;
        let (architectures, capacity_types) = (self.by_pool(keys::ARCH), self.capacity_types());
        let machines = self.cluster.machines.iter().enumerate();
        let places: HashMap<_, _> = machines
            .map(|(at, own)| (own.node.name.clone(), at))
            .collect();
        let (mut waiting, mut group_numbers, mut known_blockers) =
            (0, HashMap::new(), HashMap::new());
        for (_, workload, live) in pods.iter() {
            waiting += usize::from(live.node.is_none());
            let Some(at) = live.node.as_ref().and_then(|name| places.get(name)) else {
                continue;
            };
            let (machine, shape) = (&mut self.cluster.machines[*at], &live.shape);
            let pod = volumes::with_volumes(&shape.pod, self.storage, &live.volumes);
            if matches!(shape.owner_kind(), Some("DaemonSet" | "Node")) {
                Arc::make_mut(&mut machine.node)
                    .pods
                    .push(PodGroup::new(workload, 1, pod));
                continue;
            }
            let own = known_blockers.entry((Arc::as_ptr(shape), workload.clone()));
            let own = own.or_insert_with(|| budgets.blockers(&workload, shape));
            machine.blockers.extend(own.iter().cloned());
            let ties = (
                &architectures[&machine.pool],
                &capacity_types[&machine.pool],
            );
            let groups = &mut self.cluster.groups;
            let key = (workload.clone(), Arc::clone(&pod), ties);
            let group = *group_numbers.entry(key).or_insert_with(|| {
                let group = PodGroup::new(workload, 0, pod);
                groups.push(MovablePods {
                    eviction: Eviction::of(&group, !budgets.of_pod(&group.pod).is_empty()),
                    group,
                    architectures: Arc::clone(ties.0),
                    capacity_types: Arc::clone(ties.1),
                    has_volumes: !live.volumes.is_empty(),
                });
                groups.len() - 1
            });
            groups[group].group.count += 1;
            match machine.movable.last_mut() {
                Some(share) if share.group == group => share.count += 1,
                _ => machine.movable.push(Share { group, count: 1 }),
            }
        }
        Ok(waiting)
    }

    /// The values that a label has on the nodes of each pool.
    fn by_pool(&self, key: &str) -> HashMap<String, Arc<BTreeSet<String>>> {
        let mut values = HashMap::<_, Arc<BTreeSet<_>>>::new();
        for machine in &self.cluster.machines {
            let of_pool = values.entry(machine.pool.clone()).or_default();
            Arc::make_mut(of_pool).insert(machine.label(key).to_owned());
        }
        values
    }

    /// The capacity types of each pool's nodes. To a pod, on-demand and reserved ones are the same.
    fn capacity_types(&self) -> HashMap<String, Arc<BTreeSet<String>>> {
        let steady = [CapacityType::OnDemand, CapacityType::Reserved].map(|own| own.to_string());
        let mut by_pool = self.by_pool(keys::CAPACITY_TYPE);
        for own in by_pool.values_mut() {
            if steady.iter().any(|value| own.contains(value)) {
                Arc::make_mut(own).extend(steady.clone());
            }
        }
        by_pool
    }

    /// Stands a DaemonSet's pod in for the DaemonSet, where only the pods were seen.
    pub(super) fn add_unseen_daemon_sets(&mut self) {
        let sets = &mut self.cluster.input.daemon_sets;
        let mut known: BTreeSet<_> = sets.iter().map(|set| set.workload.clone()).collect();
        for pods in self.cluster.machines.iter().flat_map(|own| &own.node.pods) {
            let is_daemon = pods.workload.split('/').nth(1) == Some(kinds::DAEMON_SET.1);
            if is_daemon && !known.contains(&pods.workload) {
                known.insert(pods.workload.clone());
                let what = "The node affinity of DaemonSets of which only the pods were seen";
                self.caveats.assume(what, [pods.workload.clone()]);
                sets.push(DaemonSet {
                    workload: pods.workload.clone(),
                    pod: Arc::clone(&pods.pod),
                });
            }
        }
    }

    /// Applies what NodePools, NodeClaims and machine pools say of their nodes.
    pub(super) fn add_pool_rules(&mut self, now: Timestamp) {
        let mut sizes = BTreeMap::<_, usize>::new();
        for machine in &self.cluster.machines {
            *sizes.entry(machine.pool.clone()).or_default() += 1;
        }
        // The pool that is written for a node group has Karpenter's default budget of 10%.
        let by_default = sizes
            .iter()
            .map(|(pool, size)| (pool.clone(), size.div_ceil(10)));
        self.cluster.drained_at_once = by_default.collect();
        let mut rules = HashMap::new();
        for object in self.store.after(kinds::NODE_POOL) {
            let Ok(pool) = object.decode::<NodePool>() else {
                continue;
            };
            if let Some((own, size)) = pool.disruption_rules().zip(sizes.get(&object.name)) {
                let most = own.most_at_once(DisruptionReason::Underutilized, *size, now);
                (self.cluster.drained_at_once).insert(object.name.clone(), most);
            }
            rules.insert(&object.name, blockers::of_pool(&object.name, &pool, now));
            if (pool.disruption_rules())
                .is_some_and(|own| own.policy == ConsolidationPolicy::Balanced)
            {
                let what = "Which of these moves the policy Balanced would find too small";
                self.caveats
                    .assume(what, [format!("NodePool/{}", object.name)]);
            }
        }
        let claims = self.store.live(kinds::NODE_CLAIM);
        let protected: HashMap<_, _> = claims
            .filter_map(|claim| {
                claim
                    .text("/status/nodeName")
                    .zip(blockers::of_annotations(claim))
            })
            .collect();
        for machine in &mut self.cluster.machines {
            if let Some(rules) = rules.get(&machine.pool) {
                machine
                    .blockers
                    .extend(rules[usize::from(!machine.movable.is_empty())].clone());
            }
            machine
                .blockers
                .extend(protected.get(machine.node.name.as_str()).cloned());
            if !machine.label(label::MACHINE_POOL).is_empty() {
                machine.blockers.push(Blocker {
                    cause: BlockerCause::FixedPool,
                    object: format!("MachinePool/{}", machine.pool),
                });
            }
            machine.blockers.sort();
            machine.blockers.dedup();
        }
        let capacity_types = self.capacity_types();
        let pools = &mut self.cluster.input.pools;
        pools.retain(|pool| pool.replicas.is_none());
        for pool in pools {
            // Each search counts the machines that stay against the limits.
            pool.in_use = Resources::default();
            // Karpenter launches spot from a pool that names no capacity type.
            if let Some(own) = capacity_types.get(&pool.name)
                && (pool.requirements.iter()).all(|rule| rule.key != keys::CAPACITY_TYPE)
            {
                let rule = Requirement::one_of(keys::CAPACITY_TYPE, own.iter());
                pool.requirements.push(rule);
            }
        }
    }

    /// Adds a pool for each group of nodes that has none, and returns their manifests by name.
    pub(super) fn add_node_groups(&mut self) -> Result<BTreeMap<String, [Value; 2]>, Error> {
        let Cluster {
            input,
            machines,
            groups,
            ..
        } = &mut self.cluster;
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for machine in machines.iter().filter(|own| !own.is_kept) {
            let has_pool = self
                .store
                .find(kinds::NODE_POOL, "", &machine.pool)
                .is_some();
            if !has_pool && machine.label(label::MACHINE_POOL).is_empty() {
                by_name.entry(&machine.pool).or_default().push(machine);
            }
        }
        let pods = groups.iter().map(|pods| &pods.group.pod);
        let pods = pods.chain(input.daemon_sets.iter().map(|set| &set.pod));
        let selected = pods.flat_map(|pod| selected_keys(pod)).collect();
        let mut manifests = BTreeMap::new();
        for (name, machines) in &by_name {
            let group = NodeGroup { name, machines };
            let pool = group.pool(&input.catalogue, &selected);
            let class = group.class(&input.catalogue, &input.cni);
            let converted = || {
                convert::pool(
                    &davit_api::decode(pool.clone())?,
                    &davit_api::decode(class.clone())?,
                    &self.supply.subnets,
                )
            };
            let mut converted =
                converted().map_err(|error| Error::new(format!("node group {name}: {error}")))?;
            if converted.subnets.is_empty() {
                converted.subnets = input.subnets.iter().map(|own| own.id.clone()).collect();
            }
            converted.overlays = input.catalogue.overlays().clone();
            input.pools.push(converted);
            manifests.insert((*name).clone(), [pool, class]);
        }
        Ok(manifests)
    }

    /// Counts the machines' places in capacity reservations as free, and their price as paid.
    pub(super) fn free_reservations(&mut self) {
        let cluster = &mut self.cluster;
        let reserved =
            (cluster.prices()).filter(|price| price.capacity_type == CapacityType::Reserved);
        cluster.reserved_cost = reserved
            .map(|price| Commitments::default().cover(price))
            .sum();
        let pools = cluster.input.pools.iter_mut();
        for own in pools.flat_map(|pool| &mut pool.reservations) {
            let inside = (cluster.machines.iter())
                .filter(|machine| machine.label(keys::RESERVATION_ID) == own.id);
            own.available = own.available.saturating_add(inside.count() as u32);
        }
    }

    /// Counts the addresses that the machines hold as free, since each search takes off those that stay.
    pub(super) fn free_addresses(&mut self) {
        let mut held = HashMap::<_, u32>::new();
        for machine in &self.cluster.machines {
            *held.entry(machine.subnet.clone()).or_default() += self.cluster.addresses(machine);
        }
        // The planner breaks ties by the subnets' room, which changes by the minute. Room that no move
        // could need is left out, so that the same nodes and pods always give the same report.
        let all = held
            .values()
            .fold(0_u32, |all, own| all.saturating_add(*own));
        let enough = all.saturating_mul(4).max(2048);
        for subnet in &mut self.cluster.input.subnets {
            let held = held.get(&Some(subnet.id.clone())).copied().unwrap_or(0);
            subnet.free = subnet.free.saturating_add(held).min(enough);
        }
    }
}

/// The label keys that a pod chooses its node by.
fn selected_keys(pod: &Pod) -> impl Iterator<Item = &str> {
    let terms = pod.node_affinity.iter().flat_map(|term| &term.0);
    let keys = pod.node_selector.keys().chain(terms.map(|rule| &rule.key));
    keys.map(String::as_str)
}
