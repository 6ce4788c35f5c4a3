//! Asks the planner where the pods of some nodes would go.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use davit_api::convert::pool_usage;
use davit_capacity::{self as capacity, Plan, Pod, PodGroup};

use super::keep::Keep;
use super::scene::Scene;
use crate::cluster::Key;

/// Where the pods of some nodes would go.
pub(super) struct Trial {
    /// Indices of members.
    pub(super) sources: Vec<usize>,
    /// What the plan's shares refer to.
    pub(super) groups: Vec<PodGroup>,
    /// The pods of each group, and the member that each is on.
    pub(super) pods: Vec<Vec<(Key, usize)>>,
    pub(super) plan: Plan,
}

/// What a plan may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    /// The nodes that are there.
    PresentNodes,
    /// New nodes too.
    NewNodes,
    /// And room for kube-scheduler's own placement, which takes longer to work out.
    Allowance,
}

impl Trial {
    /// Why some pods have no place, if any has none.
    pub(super) fn misfit(&self) -> Option<Keep> {
        let unplaced = self
            .plan
            .unplaced
            .iter()
            .find(|pods| pods.group.is_some())?;
        Some(Keep::NoRoom(format!(
            "{} of {} would have no node: {}",
            unplaced.count, unplaced.workload, unplaced.reason
        )))
    }

    /// Whether the pods fit however kube-scheduler places them: they are all alike, or one new
    /// node could hold them all.
    pub(super) fn is_certain(&self) -> bool {
        self.groups.len() <= 1
            || (self.plan.new_nodes.len() == 1 && self.plan.existing_nodes.is_empty())
    }
}

/// The pod with its wishes to be apart from others made rules, unless it has none. The planner
/// would otherwise drop them to use a present node, and so gather all replicas on one.
fn insisting(pod: &Pod) -> Option<Pod> {
    if pod.preferred_anti_affinity.is_empty() && pod.spread.iter().all(|spread| spread.required) {
        return None;
    }
    let mut pod = pod.clone();
    let wishes = std::mem::take(&mut pod.preferred_anti_affinity);
    pod.anti_affinity
        .extend(wishes.into_iter().map(|wish| wish.term));
    pod.spread
        .iter_mut()
        .for_each(|spread| spread.required = true);
    Some(pod)
}

impl Scene {
    /// Gives the pods that wait or are being evicted their room, so that no move counts on it. After
    /// that, only nodes that are Ready take pods.
    pub(super) fn seat_the_homeless(&mut self) {
        let ending: Vec<_> = (0..self.members.len())
            .filter(|at| self.members[*at].is_ending)
            .collect();
        let mut pods = std::mem::take(&mut self.input.pods);
        pods.extend(self.gather(&ending).0);
        ending.iter().for_each(|member| drop(self.vacate(*member)));
        self.seat(pods);
        for node in &self.starting {
            self.input.nodes[*node].unschedulable = true;
        }
    }

    /// Takes these members out of the scene, and gives their pods room on the other nodes.
    pub(super) fn play_out(&mut self, sources: &[usize]) {
        let (groups, _) = self.gather(sources);
        sources.iter().for_each(|member| drop(self.vacate(*member)));
        self.seat(groups);
    }

    fn seat(&mut self, groups: Vec<PodGroup>) {
        let Ok(plan) = self.plan(&groups, Means::PresentNodes) else {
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
        for member in &mut self.members {
            member.is_expecting |= expecting.contains(&member.node);
        }
    }

    /// Plans the pods of `sources` onto other nodes. The scene is left as it was.
    pub(super) fn try_without(&mut self, sources: &[usize], means: Means) -> Result<Trial, Keep> {
        let (groups, pods) = self.gather(sources);
        let before: Vec<_> = sources.iter().map(|member| self.vacate(*member)).collect();
        self.count_against_limits(sources, -1);
        let plan = match means {
            Means::PresentNodes => self.plan(&groups, means),
            Means::NewNodes | Means::Allowance => self.plan_apart(&groups, means),
        };
        self.count_against_limits(sources, 1);
        for (member, (unschedulable, pods)) in sources.iter().zip(before) {
            let node = &mut self.input.nodes[self.members[*member].node];
            (node.unschedulable, node.pods) = (unschedulable, pods);
        }
        Ok(Trial {
            sources: sources.to_vec(),
            groups,
            pods,
            plan: plan?,
        })
    }

    /// Keeps pods apart that wish to be, unless no number of nodes would do that.
    fn plan_apart(&mut self, groups: &[PodGroup], means: Means) -> Result<Plan, Keep> {
        let mut strict = groups.to_vec();
        for group in &mut strict {
            if let Some(pod) = insisting(&group.pod) {
                group.pod = Arc::new(pod);
            }
        }
        let plan = self.plan(&strict, means)?;
        let mut is_relaxed = false;
        for at in plan.unplaced.iter().filter_map(|pods| pods.group) {
            is_relaxed |= !Arc::ptr_eq(&strict[at].pod, &groups[at].pod);
            strict[at] = groups[at].clone();
        }
        if is_relaxed {
            self.plan(&strict, means)
        } else {
            Ok(plan)
        }
    }

    fn plan(&mut self, groups: &[PodGroup], means: Means) -> Result<Plan, Keep> {
        if groups.is_empty() {
            return Ok(Plan::default());
        }
        let input = &mut self.input;
        input.pods = groups.to_vec();
        input.options.allowance = means == Means::Allowance;
        let set_aside = (means == Means::PresentNodes).then(|| std::mem::take(&mut input.pools));
        let plan = capacity::plan(input);
        if let Some(pools) = set_aside {
            input.pools = pools;
        }
        plan.map_err(|error| Keep::NoRoom(error.to_string()))
    }

    fn gather(&self, sources: &[usize]) -> (Vec<PodGroup>, Vec<Vec<(Key, usize)>>) {
        let (mut groups, mut pods) = (Vec::new(), Vec::<Vec<_>>::new());
        let mut places = HashMap::new();
        for source in sources {
            for (key, pod) in &self.members[*source].pods {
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
    /// Returns what it was.
    fn vacate(&mut self, member: usize) -> (bool, Vec<PodGroup>) {
        let member = &self.members[member];
        let node = &mut self.input.nodes[member.node];
        (
            std::mem::replace(&mut node.unschedulable, true),
            std::mem::replace(&mut node.pods, member.bound_pods.clone()),
        )
    }

    /// A pool's limits bind the nodes that stay, or a full pool could never replace one.
    fn count_against_limits(&mut self, sources: &[usize], times: i64) {
        for pool in &mut self.input.pools {
            let claims = sources.iter().map(|member| &*self.members[*member].claim);
            pool.in_use.add(&pool_usage(&pool.name, claims), times);
        }
    }
}
