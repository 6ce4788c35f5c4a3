//! Our rendition of the method that Karpenter documents, to compare cost with. It is not Karpenter's
//! code.
//!
//! Pods are taken one by one, the largest first. Each tries the open claims, those with the fewest
//! pods first, and then a new claim. A claim keeps the zones and instance types that are still
//! possible, and each pod narrows both. Price plays a part only at launch. It covers one pool on an
//! empty cluster, with DaemonSets, zone selectors, and spread and affinity over zones and nodes.

use std::cmp::Reverse;
use std::collections::HashMap;

use davit_capacity::{
    CPU, CapacityType, Input, InstanceType, MEMORY, PODS, Pod, Resources, Selector, Usd, keys,
};

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// What the method buys.
pub(crate) struct Outcome {
    pub(crate) hourly_cost: Usd,
    pub(crate) nodes: usize,
    pub(crate) unplaced: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Rule {
    Spread(u32),
    Affinity,
    AntiAffinity,
    /// Counts the pods that have an anti-affinity, and keeps away those that it selects.
    Inverse,
}

/// One constraint, shared by all pods that have it.
struct Topology<'a> {
    rule: Rule,
    per_node: bool,
    selector: &'a Selector,
    in_zone: [u32; 3],
    in_claim: HashMap<usize, u32>,
}

struct Claim {
    id: usize,
    pods: usize,
    zones: Vec<usize>,
    requested: Resources,
    types: Vec<usize>,
}

struct Solver<'a> {
    types: Vec<(&'a InstanceType, Resources)>,
    topologies: Vec<Topology<'a>>,
    claims: Vec<Claim>,
    daemons: Resources,
}

pub(crate) fn solve(input: &Input) -> Outcome {
    let pool = &input.pools[0];
    let allowed = |instance: &&InstanceType| {
        let labels = instance.labels();
        !instance.bare_metal
            && pool
                .requirements
                .iter()
                .all(|r| r.key == keys::CAPACITY_TYPE || r.matches(&labels))
    };
    let types = input.catalogue.types().iter().filter(allowed);
    let mut solver = Solver {
        types: types
            .map(|instance| (instance, pool.node_size(instance, &input.cni).allocatable))
            .collect(),
        topologies: Vec::new(),
        claims: Vec::new(),
        daemons: Resources::default(),
    };
    for daemons in &input.daemon_sets {
        solver
            .daemons
            .add(&daemons.pod.requests.clone().with(PODS, 1), 1);
    }
    let mut known = HashMap::new();
    let mut queue: Vec<(&Pod, Vec<usize>)> = Vec::new();
    for group in &input.pods {
        queue.extend(
            (0..group.count).map(|_| (&*group.pod, solver.register(&group.pod, &mut known))),
        );
    }
    queue.sort_by_key(|(pod, _)| Reverse((pod.requests.get(CPU), pod.requests.get(MEMORY))));
    // A pod that fails goes to the back, for as long as others make progress.
    loop {
        let before = queue.len();
        queue.retain(|(pod, owned)| !solver.add(pod, owned));
        if queue.len() == before {
            break;
        }
    }
    let spot = pool
        .requirements
        .iter()
        .any(|r| r.key == keys::CAPACITY_TYPE && r.allows(Some("spot")));
    let capacity_type = if spot {
        CapacityType::Spot
    } else {
        CapacityType::OnDemand
    };
    let price = |claim: &Claim| {
        let offerings = claim
            .types
            .iter()
            .flat_map(|t| claim.zones.iter().map(move |zone| (*t, ZONES[*zone])));
        offerings
            .filter_map(|(t, zone)| solver.types[t].0.price(zone, capacity_type))
            .min()
    };
    Outcome {
        hourly_cost: solver.claims.iter().filter_map(price).sum(),
        nodes: solver.claims.len(),
        unplaced: queue.len(),
    }
}

impl<'a> Solver<'a> {
    /// The topologies that the pod owns.
    fn register(
        &mut self,
        pod: &'a Pod,
        known: &mut HashMap<(Rule, bool, &'a Selector), usize>,
    ) -> Vec<usize> {
        let spreads = pod
            .spread
            .iter()
            .map(|s| (Rule::Spread(s.max_skew), &s.topology_key, &s.selector));
        let terms = [
            (Rule::Affinity, &pod.affinity),
            (Rule::AntiAffinity, &pod.anti_affinity),
            (Rule::Inverse, &pod.anti_affinity),
        ];
        let terms = terms.into_iter().flat_map(|(rule, terms)| {
            terms
                .iter()
                .map(move |t| (rule, &t.topology_key, &t.selector))
        });
        let owned = spreads.chain(terms).map(|(rule, key, selector)| {
            let per_node = key == keys::HOSTNAME;
            *known.entry((rule, per_node, selector)).or_insert_with(|| {
                self.topologies.push(Topology {
                    rule,
                    per_node,
                    selector,
                    in_zone: [0; 3],
                    in_claim: HashMap::new(),
                });
                self.topologies.len() - 1
            })
        });
        owned.collect()
    }

    fn add(&mut self, pod: &Pod, owned: &[usize]) -> bool {
        // Topologies that bind the pod, with whether they select it, and those that count it.
        let (mut binding, mut counting) = (Vec::new(), Vec::new());
        for (index, topology) in self.topologies.iter().enumerate() {
            let (selected, owns) = (
                topology.selector.matches(&pod.labels),
                owned.contains(&index),
            );
            let (binds, counts) = if topology.rule == Rule::Inverse {
                (selected, owns)
            } else {
                (owns, selected)
            };
            binding.extend(binds.then_some((index, selected)));
            counting.extend(counts.then_some(index));
        }
        let wanted = |zone: &usize| {
            pod.node_selector
                .get(keys::ZONE)
                .is_none_or(|name| name == ZONES[*zone])
        };
        let zones: Vec<usize> = (0..ZONES.len()).filter(wanted).collect();
        let requests = pod.requests.clone().with(PODS, 1);

        self.claims.sort_by_key(|claim| claim.pods);
        let attempt = |claim: &Claim| self.narrowed(claim, &requests, &zones, &binding);
        let joined = self
            .claims
            .iter()
            .enumerate()
            .find_map(|(at, claim)| Some((at, attempt(claim)?)));
        let opened = || {
            let (id, types) = (self.claims.len(), (0..self.types.len()).collect());
            Some((
                id,
                attempt(&Claim {
                    id,
                    pods: 0,
                    zones: zones.clone(),
                    requested: self.daemons.clone(),
                    types,
                })?,
            ))
        };
        let Some((at, claim)) = joined.or_else(opened) else {
            return false;
        };
        for index in counting {
            let topology = &mut self.topologies[index];
            if topology.per_node {
                *topology.in_claim.entry(claim.id).or_default() += 1;
            } else if claim.zones.len() == 1
                || matches!(topology.rule, Rule::AntiAffinity | Rule::Inverse)
            {
                claim
                    .zones
                    .iter()
                    .for_each(|zone| topology.in_zone[*zone] += 1);
            }
        }
        match self.claims.get_mut(at) {
            Some(open) => *open = claim,
            None => self.claims.push(claim),
        }
        true
    }

    /// The claim with one more pod, if any zone and any type is left for it.
    fn narrowed(
        &self,
        claim: &Claim,
        requests: &Resources,
        wanted: &[usize],
        binding: &[(usize, bool)],
    ) -> Option<Claim> {
        let mut zones: Vec<usize> = claim
            .zones
            .iter()
            .copied()
            .filter(|zone| wanted.contains(zone))
            .collect();
        for (index, selected) in binding {
            let topology = &self.topologies[*index];
            let (here, least) = match topology.per_node {
                true => (
                    [topology.in_claim.get(&claim.id).copied().unwrap_or(0); 3],
                    0,
                ),
                false => (
                    topology.in_zone,
                    wanted.iter().map(|zone| topology.in_zone[*zone]).min()?,
                ),
            };
            let first = *selected && topology.in_zone == [0; 3] && topology.in_claim.is_empty();
            zones.retain(|zone| match topology.rule {
                Rule::Spread(skew) => here[*zone] + u32::from(*selected) <= least + skew,
                Rule::Affinity => here[*zone] > 0 || first,
                Rule::AntiAffinity | Rule::Inverse => here[*zone] == 0,
            });
            let emptiest = zones.iter().copied().min_by_key(|zone| here[*zone])?;
            if !topology.per_node
                && (matches!(topology.rule, Rule::Spread(_))
                    || (topology.rule == Rule::Affinity && first))
            {
                zones = vec![emptiest];
            }
        }
        let mut requested = claim.requested.clone();
        requested.add(requests, 1);
        let possible = |index: &usize| {
            let (instance, allocatable) = &self.types[*index];
            requested
                .iter()
                .all(|(name, amount)| amount <= allocatable.get(name))
                && zones
                    .iter()
                    .any(|zone| instance.is_offered(ZONES[*zone], CapacityType::OnDemand))
        };
        let types: Vec<usize> = claim.types.iter().copied().filter(possible).collect();
        (!types.is_empty()).then_some(Claim {
            id: claim.id,
            pods: claim.pods + 1,
            zones,
            requested,
            types,
        })
    }
}
