//! Consolidation to its end, in a model of the cluster.
//!
//! A move takes some machines away, and has the planner place their pods on the others and on new
//! ones. As in the controller, it must save a least share of their price with the allowance paid for,
//! and leave no pod waiting. The pods then land where a simulation of kube-scheduler puts them, and a
//! later move may take the room that they did not need. The search is bounded by a count of its work
//! and not by a clock, so the same cluster always gives the same answer.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use davit_capacity::{
    CapacityType, Cause, Input, NODES, NewNode, Node, NodePrice, Plan, Pod, PodGroup, ReplacedCost,
    Requirement, Selector, Share, Usd, keys,
};

use super::cluster::{Cluster, Machine, MovablePods};

/// What a move from spot to spot must save in the controller.
const MIN_SPOT_TO_SPOT_SAVING: f64 = 0.15;
/// So many of the best sets are planned again with the allowance.
const FINALISTS: usize = 4;
/// The sizes of the smallest sets of least used machines that are tried together.
const FEW_MACHINES: [usize; 3] = [4, 3, 2];
/// How often a set is tried again without the machines whose pods found no place.
const RETRIES: usize = 3;
/// The most times that a cluster is consolidated.
const RUNS: u8 = 5;

/// The cluster once no move saves, and false if the budget ran out before that. Where it ends depends
/// on the order in which pods arrive, so this is the median of as many runs as the budget pays for.
pub(super) fn consolidated(today: &Cluster) -> (Cluster, bool) {
    let mut budget = Budget::for_consolidation(today);
    let mut ends = Vec::new();
    for run in 0..RUNS {
        let mut cluster = today.clone();
        let mut search = Search::new(&mut cluster, &mut budget);
        search.run = run;
        match search.run_to_the_end() {
            true => ends.push(cluster),
            false if ends.is_empty() => return (cluster, false),
            false => break,
        }
    }
    ends.sort_by_cached_key(Cluster::hourly_cost);
    (ends.swap_remove(ends.len() / 2), true)
}

/// What a search may still spend. A plan costs one for each pod that it moves, and more for the
/// packer, the catalogue and the rest of the cluster.
pub(super) struct Budget(i64);

impl Budget {
    /// Enough for some hundred plans of a few pods, or for a few of all pods in a large cluster.
    fn for_consolidation(cluster: &Cluster) -> Self {
        Self(150_000 + 3 * size(cluster))
    }

    pub(super) fn for_option() -> Self {
        Self(10_000)
    }

    pub(super) fn for_all_blockers(cluster: &Cluster) -> Self {
        Self(60_000 + size(cluster))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 <= 0
    }

    fn charge(&mut self, cluster_size: i64, moved: i64) {
        self.0 -= 200 + (10 * moved).min(2500) + moved + cluster_size / 4;
    }
}

fn size(cluster: &Cluster) -> i64 {
    let pods = cluster
        .groups
        .iter()
        .map(|pods| i64::from(pods.group.count));
    pods.sum::<i64>() + cluster.machines.len() as i64
}

/// Indices of machines, in ascending order.
type Set = Vec<usize>;

struct Move {
    sources: Set,
    /// For each group of the plan's input, its index in the cluster.
    groups: Vec<usize>,
    plan: Plan,
}

pub(super) struct Search<'a> {
    cluster: &'a mut Cluster,
    budget: &'a mut Budget,
    size: i64,
    /// Chooses the orders in which pods reach kube-scheduler.
    run: u8,
    /// Each group's pod as it is planned: tied to its architectures and capacity types.
    pods: Vec<Arc<Pod>>,
    /// The same with its preferred spreads required, for as long as those can be met.
    strict: Vec<Option<Arc<Pod>>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(cluster: &'a mut Cluster, budget: &'a mut Budget) -> Self {
        let pods: Vec<_> = cluster.groups.iter().map(tied).collect();
        let strict = pods.iter().map(|pod| pod.with_spread_required());
        Self {
            strict: strict.map(|pod| pod.map(Arc::new)).collect(),
            size: size(cluster),
            run: 0,
            pods,
            cluster,
            budget,
        }
    }

    /// Makes moves until none saves. Returns false if the budget ran out first.
    fn run_to_the_end(&mut self) -> bool {
        loop {
            self.remove_empty_machines();
            let batches = self.batches();
            let mut sets = self.whole_and_pools();
            let counts = std::iter::successors(Some(batches.len() * 3 / 4), |n| Some(n * 2 / 3));
            let few = FEW_MACHINES
                .into_iter()
                .filter(|count| *count < batches.len());
            let least_used = counts.take_while(|count| *count > 4).chain(few);
            sets.extend(least_used.map(|count| batches[..count].concat()));
            let has_moved = self.make_best_move(sets) || self.move_each_alone(&batches);
            if self.budget.is_spent() || !has_moved {
                return !self.budget.is_spent();
            }
        }
    }

    /// Makes the best move of those that take the machines which `is_concerned` picks, or all
    /// machines, or those of one pool.
    pub(super) fn run_once(&mut self, is_concerned: impl Fn(&Machine) -> bool) {
        self.remove_empty_machines();
        let machines = &self.cluster.machines;
        let concerned = self.batches().into_iter().filter(|batch| {
            let mut own = batch.iter().map(|at| &machines[*at]);
            own.any(&is_concerned)
        });
        let mut sets = vec![concerned.flatten().collect()];
        sets.extend(self.whole_and_pools());
        self.make_best_move(sets);
    }

    /// What the machines that may go cost, and what the tightest packing of their pods would.
    pub(super) fn tightest_packing(&mut self) -> Option<(Usd, Usd)> {
        let mut all = self.batches().concat();
        all.sort_unstable();
        let found = self.simulate(all, false)?;
        let today = self.replaced_cost(&found.sources)?.at_the_margin;
        (found.plan.unpriced_nodes == 0).then_some((today, found.plan.hourly_cost))
    }

    /// Tries the batches one by one, and makes every move that saves.
    fn move_each_alone(&mut self, batches: &[Set]) -> bool {
        let machines = &self.cluster.machines;
        let numbers: Vec<_> = batches.iter().map(|set| machines[set[0]].batch).collect();
        let mut has_moved = false;
        for number in numbers {
            if self.budget.is_spent() {
                break;
            }
            // Each move changes the indices.
            let machines = self.cluster.machines.iter().enumerate();
            let set = machines.filter_map(|(at, own)| (own.batch == number).then_some(at));
            has_moved |= self.make_best_move(vec![set.collect()]);
        }
        has_moved
    }

    fn remove_empty_machines(&mut self) {
        let machines = &mut self.cluster.machines;
        let needed = machines.iter();
        let needed = needed.filter(|machine| !machine.may_go() || !machine.movable.is_empty());
        let needed: BTreeSet<_> = needed.map(|machine| machine.batch).collect();
        machines.retain(|machine| needed.contains(&machine.batch));
    }

    /// The batches that may go, the least used first.
    fn batches(&self) -> Vec<Set> {
        let mut batches = BTreeMap::<_, (f64, Set)>::new();
        for (at, machine) in self.cluster.machines.iter().enumerate() {
            if machine.may_go() && machine.no_room.is_none() {
                let (usage, set) = batches.entry(machine.batch).or_default();
                *usage += self.cluster.usage(machine);
                set.push(at);
            }
        }
        let mut batches: Vec<_> = batches.into_values().collect();
        let mean = |(usage, set): &(f64, Set)| usage / set.len() as f64;
        batches.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
        batches.into_iter().map(|(_, set)| set).collect()
    }

    /// All machines that may go, and then those of each pool. A machine in a capacity reservation is
    /// left out, since no replacement can have its place there.
    fn whole_and_pools(&self) -> Vec<Set> {
        let is_reserved = |at: &usize| {
            !self.cluster.machines[*at]
                .label(keys::RESERVATION_ID)
                .is_empty()
        };
        let mut all = self.batches().concat();
        all.retain(|at| !is_reserved(at));
        let mut by_pool = BTreeMap::<_, Set>::new();
        for at in &all {
            let pool = &self.cluster.machines[*at].pool;
            by_pool.entry(pool).or_default().push(*at);
        }
        [all].into_iter().chain(by_pool.into_values()).collect()
    }

    /// Tries the sets in their order for as long as the budget lasts, and the first one in any case.
    fn make_best_move(&mut self, sets: Vec<Set>) -> bool {
        let (mut tried, mut found) = (BTreeSet::new(), Vec::new());
        let mut sets = VecDeque::from(sets);
        while let Some(mut set) = sets.pop_front() {
            if self.budget.is_spent() && !tried.is_empty() {
                break;
            }
            set.sort_unstable();
            if !set.is_empty()
                && tried.insert(set.clone())
                && let Some(tight) = self.simulate(set, false)
            {
                sets.push_back(self.without_swaps(&tight));
                let saving = self.saving(&tight.sources, &tight.plan);
                found.extend(saving.map(|saving| (saving, tight.sources)));
            }
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut best: Option<(Move, f64)> = None;
        for (rank, (most, sources)) in found.into_iter().enumerate() {
            // The allowance only ever takes from a saving.
            let is_decided =
                (best.as_ref()).is_some_and(|best| best.1 >= most || rank >= FINALISTS);
            if is_decided || (rank > 0 && self.budget.is_spent()) {
                break;
            }
            if let Some(padded) = self.evaluate(sources, true)
                && best.as_ref().is_none_or(|best| padded.1 > best.1)
            {
                best = Some(padded);
            }
        }
        best.map(|(best, _)| self.make(best)).is_some()
    }

    /// The sources of a move, less one for each new node of the same type, the fullest first. Swapping
    /// those saves nothing, so the rest may be a better move.
    fn without_swaps(&self, tight: &Move) -> Set {
        let machines = &self.cluster.machines;
        let mut rest = tight.sources.clone();
        let usage = |at: &usize| self.cluster.usage(&machines[*at]);
        rest.sort_by_cached_key(|at| usage(at).to_bits());
        let is_alone = |at: &usize| {
            let mut neighbours = [at.wrapping_sub(1), at + 1]
                .into_iter()
                .filter_map(|at| machines.get(at));
            neighbours.all(|other| other.batch != machines[*at].batch)
        };
        let mut swapped = HashMap::<_, usize>::new();
        for new in &tight.plan.new_nodes {
            *swapped.entry(new.instance_type.as_str()).or_default() += 1;
        }
        rest.reverse();
        rest.retain(
            |at| match swapped.get_mut(machines[*at].label(keys::INSTANCE_TYPE)) {
                Some(left) if *left > 0 && is_alone(at) => {
                    *left -= 1;
                    false
                }
                _ => true,
            },
        );
        rest
    }

    /// The move that takes `sources`, or as many of them as can go, if it saves enough.
    fn evaluate(&mut self, sources: Set, allowance: bool) -> Option<(Move, f64)> {
        let found = self.simulate(sources, allowance)?;
        let saving = self.saving(&found.sources, &found.plan)?;
        Some((found, saving))
    }

    /// Where the pods of `sources` would go, without the machines whose pods find no place.
    fn simulate(&mut self, mut sources: Set, allowance: bool) -> Option<Move> {
        for _ in 0..=RETRIES {
            sources.retain(|at| self.cluster.machines[*at].no_room.is_none());
            if sources.is_empty() {
                return None;
            }
            let (mut input, groups) = self.input_without(&sources);
            input.options.allowance = allowance;
            input.options.scheduled = allowance.then_some(self.run);
            let moved = input.pods.iter().map(|pods| i64::from(pods.count));
            self.budget.charge(self.size, moved.sum());
            let plan = davit_capacity::plan(&input).ok()?;
            let unplaced = plan.unplaced.iter();
            let unplaced: HashMap<_, _> = unplaced
                .filter_map(|pods| Some((groups[pods.group?], pods)))
                .collect();
            if unplaced.is_empty() {
                return Some(Move {
                    sources,
                    groups,
                    plan,
                });
            }
            let relaxed = unplaced.keys();
            if relaxed.filter_map(|at| self.strict[*at].take()).count() > 0 {
                continue;
            }
            sources.retain(|at| {
                let machine = &mut self.cluster.machines[*at];
                let mut shares = machine.movable.iter();
                let Some(stuck) = shares.find_map(|share| unplaced.get(&share.group)) else {
                    return true;
                };
                // The other causes depend on which machines go together.
                if stuck.cause <= Cause::Resources {
                    machine.no_room = Some((stuck.workload.clone(), stuck.reason.clone()));
                }
                false
            });
        }
        None
    }

    /// The cluster while `sources` are drained, and the index of each of their groups of pods.
    fn input_without(&self, sources: &Set) -> (Input, Vec<usize>) {
        let cluster = &*self.cluster;
        let mut input = cluster.input.clone();
        input.commitments = cluster.unused_commitments(sources);
        let mut moved = BTreeMap::<usize, u32>::new();
        let group = |at: usize, count, pod: &Arc<Pod>| {
            PodGroup::new(&cluster.groups[at].group.workload, count, Arc::clone(pod))
        };
        for (at, machine) in cluster.machines.iter().enumerate() {
            let mut node = Node::clone(&machine.node);
            if sources.binary_search(&at).is_ok() {
                // A node that is being drained is closed, and still a domain for topology spread.
                node.unschedulable = true;
                for share in &machine.movable {
                    *moved.entry(share.group).or_default() += share.count;
                }
            } else {
                let shares = machine.movable.iter();
                let pods = shares.map(|own| group(own.group, own.count, &self.pods[own.group]));
                node.pods.extend(pods);
                self.count_against_pool_and_subnet(machine, &mut input);
            }
            // A machine has its place in a reservation until its replacements are Ready.
            let reservations = input
                .pools
                .iter_mut()
                .flat_map(|pool| &mut pool.reservations);
            for own in reservations.filter(|own| own.id == machine.label(keys::RESERVATION_ID)) {
                own.available = own.available.saturating_sub(1);
            }
            input.nodes.push(node);
        }
        input.pods = (moved.iter())
            .map(|(&at, &count)| {
                group(
                    at,
                    count,
                    self.strict[at].as_ref().unwrap_or(&self.pods[at]),
                )
            })
            .collect();
        let groups: Vec<_> = moved.into_keys().collect();
        input.evictions = cluster.eviction_batches(sources);
        for share in input.evictions.iter_mut().flatten() {
            share.group = groups.partition_point(|own| *own < share.group);
        }
        (input, groups)
    }

    fn count_against_pool_and_subnet(&self, machine: &Machine, input: &mut Input) {
        let mut pools = input.pools.iter_mut();
        if let Some(pool) = pools.find(|pool| pool.name == machine.pool) {
            pool.in_use.add(&machine.capacity, 1);
        }
        let mut subnets = input.subnets.iter_mut();
        if let Some(subnet) = subnets.find(|own| Some(&own.id) == machine.subnet.as_ref()) {
            subnet.free = subnet.free.saturating_sub(self.cluster.addresses(machine));
        }
    }

    /// `None` if the price of one of these machines is not known.
    fn replaced_cost(&self, sources: &Set) -> Option<ReplacedCost> {
        let machines = || sources.iter().map(|at| &self.cluster.machines[*at]);
        let prices: Option<Vec<_>> = machines().map(|own| own.price.as_deref()).collect();
        let unused = self.cluster.unused_commitments(sources);
        Some(ReplacedCost::of(
            &prices?,
            &unused,
            machines().all(|own| own.disks_count),
        ))
    }

    /// By how many dollars an hour a move beats the least that it must save, if the controller would
    /// make it.
    fn saving(&self, sources: &Set, plan: &Plan) -> Option<f64> {
        let replaced = self.replaced_cost(sources)?;
        let mut new_nodes = plan.new_nodes.iter();
        let launches_spot = new_nodes.any(|node| node.capacity_type == CapacityType::Spot);
        let (mut total, mut least) = (0.0, 0.0);
        for machine in sources.iter().map(|at| &self.cluster.machines[*at]) {
            let price = machine.price.as_ref()?.total().dollars();
            let share = match launches_spot && machine.is_spot() {
                true => self.cluster.min_saving.max(MIN_SPOT_TO_SPOT_SAVING),
                false => self.cluster.min_saving,
            };
            (total, least) = (total + price, least + price * share);
        }
        let is_sure = plan.may_stay_pending == 0 && plan.unpriced_nodes == 0;
        let pays = plan.new_nodes.is_empty() || replaced.is_beaten_by(plan, least / total);
        (is_sure && pays).then(|| replaced.at_the_margin.less(plan.hourly_cost).dollars() - least)
    }

    fn make(&mut self, chosen: Move) {
        let renumbered = |shares: &[Share]| {
            let each = shares.iter().map(|share| Share {
                group: chosen.groups[share.group],
                count: share.count,
            });
            each.collect::<Vec<_>>()
        };
        let mut machines = std::mem::take(&mut self.cluster.machines);
        let first_batch = machines.iter().map(|own| own.batch + 1).max().unwrap_or(0);
        let plan = &chosen.plan;
        let shares = (plan.scheduled.clone()).unwrap_or_else(|| planned_shares(plan, &machines));
        let new = plan.new_nodes.iter().enumerate().map(|(at, planned)| {
            let batch = first_batch + if plan.scheduled.is_some() { at } else { 0 };
            launched(&self.cluster.input, planned, batch, at)
        });
        machines.extend(new);
        for (at, (mut machine, own)) in machines.into_iter().zip(shares).enumerate() {
            machine.movable.extend(renumbered(&own));
            if chosen.sources.binary_search(&at).is_err() {
                self.cluster.machines.push(machine);
            }
        }
    }
}

/// The pods that a plan itself gives each of the machines, and then each new node.
fn planned_shares(plan: &Plan, machines: &[Machine]) -> Vec<Vec<Share>> {
    let placements = plan.existing_nodes.iter();
    let mut placements: HashMap<_, _> = placements
        .map(|own| (own.node.as_str(), own.shares.clone()))
        .collect();
    let existing = machines
        .iter()
        .map(|own| placements.remove(own.node.name.as_str()));
    let new = plan.new_nodes.iter().map(|own| own.shares.clone());
    existing.map(Option::unwrap_or_default).chain(new).collect()
}

/// A planned node, with its DaemonSets' pods alone.
fn launched(input: &Input, planned: &NewNode, batch: usize, number: usize) -> Machine {
    let daemons = input.daemon_sets.iter();
    let daemons = daemons.filter(|set| planned.daemon_sets.contains(&set.workload));
    let mut labels = (*planned.labels).clone();
    labels.extend(
        [keys::REGISTERED, keys::INITIALIZED].map(|key| (key.to_owned(), "true".to_owned())),
    );
    let pool = input.pools.iter().find(|pool| pool.name == planned.pool);
    let size = (pool.zip(input.catalogue.get(&planned.instance_type)))
        .map(|(pool, instance)| pool.node_size(instance, &input.cni).capacity);
    let disks = pool.map(|pool| pool.disks.clone()).unwrap_or_default();
    let price = NodePrice::of(&input.catalogue, &labels, |_| disks);
    Machine {
        node: Arc::new(Node {
            name: format!("new/{batch}/{number}"),
            labels,
            taints: pool.map(|pool| pool.taints.clone()).unwrap_or_default(),
            allocatable: planned.allocatable.clone(),
            pods: daemons
                .map(|set| PodGroup::new(&set.workload, 1, Arc::clone(&set.pod)))
                .collect(),
            ..Node::default()
        }),
        movable: Vec::new(),
        pool: planned.pool.clone(),
        price: price.map(Arc::new),
        disks_count: true,
        capacity: size.unwrap_or_default().with(NODES, 1),
        subnet: planned.subnet.clone(),
        batch,
        blockers: Vec::new(),
        is_kept: false,
        no_room: None,
    }
}

fn tied(pods: &MovablePods) -> Arc<Pod> {
    let mut pod = Pod::clone(&pods.group.pod);
    if pod.node_affinity.is_empty() {
        pod.node_affinity.push(Selector::default());
    }
    for term in &mut pod.node_affinity {
        term.0.extend([
            Requirement::one_of(keys::ARCH, pods.architectures.iter()),
            Requirement::one_of(keys::CAPACITY_TYPE, pods.capacity_types.iter()),
        ]);
    }
    Arc::new(pod)
}
