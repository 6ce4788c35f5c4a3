//! A simulation of kube-scheduler with its default profile: filter, score, bind, one pod at a time.
//!
//! Equal pods that arrive together share a window of feasible nodes, in which only the node that
//! took the last pod is judged again. Up to a hundred nodes the window holds them all, and the
//! result is that of judging each pod afresh.

mod arrivals;
mod cluster;
mod pending;
mod placement;
mod score;
mod siblings;

use smallvec::SmallVec;
use typed_index_collections::{TiVec, ti_vec};

use super::draft::DraftPlan;
use super::topology::TopologyCounts;
use crate::index::{GroupId, NodeId, ProfileId};
use crate::model::Model;
use crate::rng::Rng;
use crate::tallies::{Tallies, Tally};
use cluster::{SimulatedCluster, WIDEST_WINDOW};
use pending::PendingGroup;
use score::{ScoredNode, Scorer};

pub(super) use arrivals::ArrivalOrder;
pub(super) use placement::{filled, shares};

const NARROWEST_WINDOW: usize = 16;
/// Node scores that one run should compute. Large plans get narrower windows.
const SCORES: usize = 600_000;
/// The pods that share a window before it moves on, unless it took a long search.
const SHARING: usize = 8;
/// A refused pod is tried again up to this often, after others have been bound.
const TRIES: usize = 8;

/// How one run ended.
pub(super) struct SimulationResult<'m> {
    /// How many pods of each group stayed pending.
    pub(super) waiting: TiVec<GroupId, u32>,
    pub(super) topology: TopologyCounts<'m>,
}

/// Simulates kube-scheduler on the nodes of a draft, for one order of arrival at a time.
pub(super) struct Scheduler<'m> {
    model: &'m Model<'m>,
    /// By group.
    groups: TiVec<GroupId, PendingGroup<'m>>,
    /// The nodes before any pod has arrived, and now.
    empty: SimulatedCluster<'m>,
    cluster: SimulatedCluster<'m>,
    scoring: Scorer<'m>,
    window: Vec<ScoredNode>,
    width: usize,
    /// The node at which the next search starts.
    next: usize,
    /// The nodes that took the last pods. kube-scheduler's own window is wide enough to hold some
    /// nodes that are far larger than the rest, and these stand in for them.
    recent_nodes: [usize; SHARING],
    rng: Rng,
    /// Groups with the number of their pods that the last run left waiting.
    waiting: Vec<(GroupId, u32)>,
    /// Where each pod went, if that is wanted.
    bindings: Option<Vec<(NodeId, GroupId)>>,
    /// The nodes that have been looked at.
    work: usize,
}

/// The state of scheduling one batch of a group's pods.
struct SchedulingCycle<'q, 'm> {
    group: GroupId,
    pending: &'q PendingGroup<'m>,
    /// The group's tallies over domains, each with its counter's floor.
    domain_limits: SmallVec<[(Tally, u32); 2]>,
    /// Breaks ties between nodes.
    tie_seed: u32,
    /// Whether a spread, an affinity or a host port ruled out a node that had room.
    blocked_by_pods: bool,
}

impl<'m> Scheduler<'m> {
    /// A scheduler for the pods that `draft` places.
    pub(super) fn new(draft: &DraftPlan<'m>) -> Self {
        let model = draft.model;
        let pods: usize = draft.nodes.iter().map(|node| node.planned as usize).sum();
        let cluster = SimulatedCluster::new(draft);
        Self {
            model,
            groups: model
                .groups
                .keys()
                .map(|group| PendingGroup::new(model, group))
                .collect(),
            empty: cluster.clone(),
            cluster,
            scoring: Scorer::new(model),
            window: Vec::new(),
            width: (SCORES / pods.max(1)).clamp(NARROWEST_WINDOW, WIDEST_WINDOW),
            next: 0,
            recent_nodes: [0; SHARING],
            rng: Rng(0),
            waiting: Vec::new(),
            bindings: None,
            work: 0,
        }
    }

    /// Later runs start from the nodes of `draft`, with none of its planned pods.
    pub(super) fn load(&mut self, draft: &DraftPlan<'m>) {
        self.empty = SimulatedCluster::new(draft);
        self.work += 20 * self.empty.len();
    }

    pub(super) fn arrivals(&self, groups: &[(GroupId, u32)], number: u64) -> ArrivalOrder {
        ArrivalOrder::new(self.model, groups, number)
    }

    /// The steps that all runs have taken.
    pub(super) fn work(&self) -> usize {
        self.work
    }

    /// How the last run ended.
    pub(super) fn outcome(&self) -> SimulationResult<'m> {
        let mut waiting = ti_vec![0; self.groups.len()];
        self.waiting
            .iter()
            .for_each(|(group, count)| waiting[*group] += count);
        SimulationResult {
            waiting,
            topology: self.cluster.topology.clone(),
        }
    }

    /// Schedules the pods, and returns how many are left waiting.
    pub(super) fn run(&mut self, arrivals: &ArrivalOrder) -> u32 {
        self.work += self.empty.len();
        self.cluster.reset_to(&self.empty);
        self.scoring
            .reset(self.cluster.len(), arrivals.has_inexact_scores);
        self.rng = Rng(arrivals.seed);
        self.next = self.rng.below(self.cluster.nodes.len().max(1));
        self.recent_nodes.fill(self.next);
        let groups = std::mem::take(&mut self.groups);
        let (mut waiting, mut retries) = (Vec::new(), arrivals.batches.clone());
        for _ in 0..TRIES {
            let mut bound_any = false;
            retries.retain_mut(|(group, count)| {
                let mut cycle = SchedulingCycle {
                    group: *group,
                    pending: &groups[*group],
                    domain_limits: SmallVec::new(),
                    tie_seed: self.rng.below(1 << 30) as u32,
                    blocked_by_pods: false,
                };
                let bound = self.schedule(&mut cycle, *count);
                (bound_any, *count) = (bound_any || bound > 0, *count - bound);
                let may_retry = cycle.blocked_by_pods && self.model.depends_on_other_pods(*group);
                waiting.extend((*count > 0 && !may_retry).then_some((*group, *count)));
                *count > 0 && may_retry
            });
            if !bound_any {
                break;
            }
            // kube-scheduler retries for as long as it takes. In this order, one more pass ends a chain of affinities.
            retries.sort_by_key(|(group, _)| self.model.groups[*group].affinity_depth);
        }
        self.groups = groups;
        waiting.extend(retries);
        self.waiting = waiting;
        self.waiting.iter().map(|(_, count)| count).sum()
    }

    /// Binds up to `count` pods, and returns how many.
    fn schedule(&mut self, cycle: &mut SchedulingCycle<'_, 'm>, count: u32) -> u32 {
        let pending = cycle.pending;
        self.cluster.raise_floors(pending);
        self.scoring.begin(pending);
        cycle.refresh_limits(&self.cluster.topology);
        // How many more pods may use the window, and whether it holds every node that could do.
        let (mut uses_left, mut complete) = (0, false);
        let mut bound = 0;
        while bound < count {
            if uses_left == 0 {
                (uses_left, complete) = self.search(cycle, count - bound, !pending.changes_domains);
            }
            let mut feasible = self.filter_by_domains(cycle);
            if feasible == 0 && !complete {
                (uses_left, complete) = self.search(cycle, count - bound, true);
                feasible = self.window.len();
            }
            let Some(best) = self
                .scoring
                .best(pending, &self.cluster, &self.window[..feasible])
            else {
                break;
            };
            self.work += 10 + feasible;
            let node = self.window[best].node;
            let opened = self.cluster.bind(pending, node);
            if let Some(bindings) = &mut self.bindings {
                bindings.push((self.cluster.nodes[node].draft_node, cycle.group));
            }
            self.scoring.bound(pending, &self.cluster.nodes[node]);
            if !self.cluster.is_small() && !self.recent_nodes.contains(&node) {
                self.recent_nodes.rotate_right(1);
                self.recent_nodes[0] = node;
            }
            match self.has_room(cycle, node) {
                true => self.window[best] = self.scored(cycle, node),
                false => drop(self.window.swap_remove(best)),
            }
            if pending.changes_domains {
                cycle.refresh_limits(&self.cluster.topology);
            }
            (bound, uses_left) = (bound + 1, if opened { 0 } else { uses_left - 1 });
        }
        self.scoring.end(pending);
        bound
    }

    /// Fills the window with the next nodes that have room. With `check_domains`, their domains
    /// must also allow the pod now. Returns how many pods may share the window, and whether it
    /// holds every node that could take one.
    fn search(
        &mut self,
        cycle: &mut SchedulingCycle<'_, 'm>,
        wanted: u32,
        check_domains: bool,
    ) -> (usize, bool) {
        self.window.clear();
        let nodes = self.cluster.nodes.len();
        let small = self.cluster.is_small();
        let recent_nodes = self.recent_nodes;
        let recent_nodes = if small { &[][..] } else { &recent_nodes[..] };
        for (at, node) in recent_nodes.iter().enumerate() {
            if !recent_nodes[..at].contains(node) {
                self.consider(cycle, *node, check_domains);
            }
        }
        let mut scanned = 0;
        // Where room is scarce, a few nodes for each pod are enough of a choice.
        let enough = |found: usize, scanned: usize, width: usize| {
            found >= width || (scanned >= 4 * width && found > 2 * wanted as usize)
        };
        while scanned < nodes && (small || !enough(self.window.len(), scanned, self.width)) {
            let node = self.next;
            (self.next, scanned) = (if node + 1 < nodes { node + 1 } else { 0 }, scanned + 1);
            if self.cluster.nodes[node].may_hold(cycle.pending) && !recent_nodes.contains(&node) {
                self.consider(cycle, node, check_domains);
            }
        }
        self.work += scanned + self.window.len();
        match scanned == nodes && !(check_domains && cycle.pending.changes_domains) {
            true => (usize::MAX, true),
            false => (SHARING.max(scanned / 32), false),
        }
    }

    fn consider(&mut self, cycle: &mut SchedulingCycle<'_, 'm>, node: usize, check_domains: bool) {
        let profile = self.cluster.nodes[node].profile;
        if cycle.pending.variant.profiles.contains(profile)
            && self.has_room(cycle, node)
            && (!check_domains || cycle.domains_allow(&self.cluster.topology, profile))
        {
            self.window.push(self.scored(cycle, node));
        }
    }

    /// Moves the nodes whose domains let the next pod in to the front, and returns their number.
    fn filter_by_domains(&mut self, cycle: &mut SchedulingCycle<'_, 'm>) -> usize {
        if !cycle.pending.changes_domains {
            return self.window.len();
        }
        let mut admitted = 0;
        for at in 0..self.window.len() {
            if cycle.domains_allow(&self.cluster.topology, self.window[at].profile) {
                self.window.swap(admitted, at);
                admitted += 1;
            }
        }
        admitted
    }

    /// Whether a node passes the filters that look at it alone.
    fn has_room(&self, cycle: &mut SchedulingCycle<'_, 'm>, node: usize) -> bool {
        if !cycle
            .pending
            .variant
            .need
            .fits(&self.cluster.nodes[node].free)
        {
            return false;
        }
        let tolerated = self.cluster.pods_allow(cycle.pending, node);
        cycle.blocked_by_pods |= !tolerated;
        tolerated
    }

    fn scored(&self, cycle: &SchedulingCycle<'_, 'm>, node: usize) -> ScoredNode {
        self.scoring.scored(
            cycle.pending,
            (node, &self.cluster.nodes[node]),
            cycle.tie_seed,
        )
    }
}

impl SchedulingCycle<'_, '_> {
    fn refresh_limits(&mut self, topology: &TopologyCounts<'_>) {
        self.domain_limits.clear();
        let tallies = self.pending.domain_limits.iter();
        self.domain_limits
            .extend(tallies.map(|tally| (tally, topology.floor(tally.counter))));
    }

    /// Whether the domains of a profile let the next pod in.
    fn domains_allow(&mut self, topology: &TopologyCounts<'_>, profile: ProfileId) -> bool {
        let mut affinities = self.pending.domain_affinities.iter();
        let allowed = self
            .domain_limits
            .iter()
            .all(|(tally, floor)| topology.admits(*tally, *floor, profile))
            && affinities
                .all(|affinity| topology.meets_affinity(*affinity, profile, &Tallies::default()));
        self.blocked_by_pods |= !allowed;
        allowed
    }
}
