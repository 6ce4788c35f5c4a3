//! Asks the planner where the pods of some nodes would go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use davit_api::convert::pool_usage;
use davit_capacity::{self as capacity, Eviction, EvictionPace, Plan, PodGroup, Share};

use super::blocker::Blocker;
use super::snapshot::Snapshot;
use crate::cluster::Key;
use crate::stored::Reason;

/// Where the pods of some nodes would go.
pub(super) struct Simulation {
    /// Indices of candidates.
    pub(super) sources: Vec<usize>,
    /// What the plan's shares refer to.
    pub(super) groups: Vec<PodGroup>,
    /// The pods of each group, and the candidate that each is on.
    pub(super) pods: Vec<Vec<(Key, usize)>>,
    pub(super) plan: Plan,
}

/// What a plan may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// The nodes that are there.
    ExistingNodes,
    /// New nodes too.
    NewNodes,
    /// And room for kube-scheduler's own placement, which takes longer to work out.
    Allowance,
}

impl Simulation {
    /// Why some pods have no place, if any has none.
    pub(super) fn unplaced_pods(&self) -> Option<Blocker> {
        let unplaced = self
            .plan
            .unplaced
            .iter()
            .find(|pods| pods.group.is_some())?;
        Some(Blocker::NoRoom(format!(
            "{} of {} would have no node: {}",
            unplaced.count, unplaced.workload, unplaced.reason
        )))
    }

    /// Why a spread of the moved pods would lose a domain that its pools offer, if one would.
    pub(super) fn narrowed_spread(&self) -> Option<Blocker> {
        let spread = self.plan.narrowed_spreads.first()?;
        Some(Blocker::NoRoom(format!(
            "{} spreads over {}, and would have no node in {}",
            self.groups[spread.group].workload, spread.topology_key, spread.domain
        )))
    }

    /// Whether the pods fit however kube-scheduler places them: they are all alike, or one new
    /// node could hold them all.
    pub(super) fn is_certain(&self) -> bool {
        self.groups.len() <= 1
            || (self.plan.new_nodes.len() == 1 && self.plan.existing_nodes.is_empty())
    }
}

impl Snapshot {
    /// Gives the pods that wait or are being evicted their room, so that no disruption counts on it. After
    /// that, only nodes that are Ready take pods.
    pub(super) fn reserve_for_displaced_pods(&mut self) {
        let terminating: Vec<_> = (0..self.candidates.len())
            .filter(|at| self.candidates[*at].is_terminating)
            .collect();
        let mut pods = std::mem::take(&mut self.input.pods);
        pods.extend(self.group_pods(&terminating).0);
        terminating
            .iter()
            .for_each(|candidate| drop(self.cordon_and_empty(*candidate)));
        self.reserve_room(pods);
        for node in &self.starting {
            self.input.nodes[*node].unschedulable = true;
        }
    }

    /// Takes these candidates out of the snapshot, and gives their pods room on the other nodes.
    pub(super) fn assume_drained(&mut self, sources: &[usize]) {
        let (groups, _) = self.group_pods(sources);
        sources
            .iter()
            .for_each(|candidate| drop(self.cordon_and_empty(*candidate)));
        self.reserve_room(groups);
    }

    fn reserve_room(&mut self, groups: Vec<PodGroup>) {
        let Ok(plan) = self.plan(&groups, Scope::ExistingNodes) else {
            return;
        };
        let placements: HashMap<_, _> = (plan.existing_nodes.iter())
            .map(|placement| (placement.node.as_str(), &placement.shares))
            .collect();
        let mut expecting = HashSet::new();
        for (at, node) in self.input.nodes.iter_mut().enumerate() {
            for share in placements
                .get(node.name.as_str())
                .copied()
                .into_iter()
                .flatten()
            {
                node.pods.push(PodGroup {
                    count: share.count,
                    ..groups[share.group].clone()
                });
                expecting.insert(at);
            }
        }
        for candidate in &mut self.candidates {
            candidate.expects_pods |= expecting.contains(&candidate.node);
        }
    }

    /// Plans the pods of `sources` onto other nodes. The snapshot is left as it was.
    pub(super) fn simulate_without(
        &mut self,
        sources: &[usize],
        reason: Reason,
        scope: Scope,
    ) -> Result<Simulation, Blocker> {
        let (groups, pods) = self.group_pods(sources);
        self.input.evictions = self.eviction_batches(&groups, &pods, reason);
        let before: Vec<_> = sources
            .iter()
            .map(|candidate| self.cordon_and_empty(*candidate))
            .collect();
        self.count_against_limits(sources, -1);
        self.input.commitments = self.commitments_without(sources);
        let plan = match scope {
            Scope::ExistingNodes => self.plan(&groups, scope),
            Scope::NewNodes | Scope::Allowance => self.plan_apart(&groups, scope),
        };
        self.count_against_limits(sources, 1);
        self.input.evictions.clear();
        for (candidate, (unschedulable, pods)) in sources.iter().zip(before) {
            let node = &mut self.input.nodes[self.candidates[*candidate].node];
            (node.unschedulable, node.pods) = (unschedulable, pods);
        }
        Ok(Simulation {
            sources: sources.to_vec(),
            groups,
            pods,
            plan: plan?,
        })
    }

    /// The batches in which these pods would be evicted, as the budgets of their pools allow.
    fn eviction_batches(
        &self,
        groups: &[PodGroup],
        pods: &[Vec<(Key, usize)>],
        reason: Reason,
    ) -> Vec<Vec<Share>> {
        let mut by_candidate = BTreeMap::<_, Vec<_>>::new();
        for (group, own) in pods.iter().enumerate() {
            for (_, candidate) in own {
                by_candidate
                    .entry(*candidate)
                    .or_default()
                    .push(Share { group, count: 1 });
            }
        }
        let pools: HashSet<_> = by_candidate
            .keys()
            .map(|at| &self.candidates[*at].pool)
            .collect();
        let budgets = pools.into_iter().map(|pool| self.budget(pool, reason).0);
        let surging =
            (by_candidate.keys()).flat_map(|at| &self.candidates[*at].successors.overlapping);
        let surging: HashSet<_> = surging.map(|pod| &pod.workload).collect();
        let eviction = |group: &PodGroup| {
            let mut eviction = Eviction::of(group, self.budgeted.contains(&group.workload));
            if surging.contains(&group.workload) {
                eviction.pace = EvictionPace::Successors;
            }
            eviction
        };
        let evictions: Vec<_> = groups.iter().map(eviction).collect();
        let nodes: Vec<_> = by_candidate.into_values().collect();
        capacity::eviction_batches(&nodes, budgets.fold(0, usize::saturating_add), |group| {
            evictions[group]
        })
    }

    /// Plans with preferred anti-affinity and spreads as requirements, and relaxes them only for
    /// pods that then have no place.
    fn plan_apart(&mut self, groups: &[PodGroup], scope: Scope) -> Result<Plan, Blocker> {
        let mut strict = groups.to_vec();
        for group in &mut strict {
            if let Some(pod) = group.pod.with_spread_required() {
                group.pod = Arc::new(pod);
            }
        }
        let plan = self.plan(&strict, scope)?;
        let mut is_relaxed = false;
        for at in plan.unplaced.iter().filter_map(|pods| pods.group) {
            is_relaxed |= !Arc::ptr_eq(&strict[at].pod, &groups[at].pod);
            strict[at] = groups[at].clone();
        }
        if is_relaxed {
            self.plan(&strict, scope)
        } else {
            Ok(plan)
        }
    }

    pub(super) fn plan(&mut self, groups: &[PodGroup], scope: Scope) -> Result<Plan, Blocker> {
        if groups.is_empty() {
            return Ok(Plan::default());
        }
        let input = &mut self.input;
        input.pods = groups.to_vec();
        input.options.allowance = scope == Scope::Allowance;
        let hidden_pools =
            (scope == Scope::ExistingNodes).then(|| std::mem::take(&mut input.pools));
        // Only a plan with the allowance is ever carried out.
        let plan = match scope {
            Scope::Allowance => capacity::checked_plan(input),
            Scope::ExistingNodes | Scope::NewNodes => capacity::plan(input),
        };
        if let Some(pools) = hidden_pools {
            input.pools = pools;
        }
        plan.map_err(|error| Blocker::NoRoom(error.to_string()))
    }

    fn group_pods(&self, sources: &[usize]) -> (Vec<PodGroup>, Vec<Vec<(Key, usize)>>) {
        let (mut groups, mut pods) = (Vec::new(), Vec::<Vec<_>>::new());
        let mut places = HashMap::new();
        for source in sources {
            for (key, pod) in &self.candidates[*source].pods {
                let at = *places
                    .entry((&pod.workload, &pod.pod))
                    .or_insert(groups.len());
                if at == groups.len() {
                    groups.push(PodGroup {
                        count: 0,
                        ..pod.clone()
                    });
                    pods.push(Vec::new());
                }
                groups[at].count += 1;
                pods[at].push((key.clone(), *source));
            }
        }
        (groups, pods)
    }

    /// Makes a node what it is during its drain: closed, but still a domain for topology spread.
    /// The pods that get successors first are still on it when those are placed. Returns what it was.
    fn cordon_and_empty(&mut self, candidate: usize) -> (bool, Vec<PodGroup>) {
        let candidate = &self.candidates[candidate];
        let node = &mut self.input.nodes[candidate.node];
        let staying = [&candidate.bound_pods[..], &candidate.successors.overlapping].concat();
        (
            std::mem::replace(&mut node.unschedulable, true),
            std::mem::replace(&mut node.pods, staying),
        )
    }

    /// A pool's limits bind the nodes that stay, or a full pool could never replace one.
    fn count_against_limits(&mut self, sources: &[usize], times: i64) {
        for pool in &mut self.input.pools {
            let claims = sources
                .iter()
                .map(|candidate| &*self.candidates[*candidate].claim);
            pool.in_use.add(&pool_usage(&pool.name, claims), times);
        }
    }
}
