//! A simulation of kube-scheduler with its default profile: filter, score, bind, one pod at a time.
//!
//! Equal pods that arrive together share a window of feasible nodes, in which only the node that took
//! the last pod is judged again. Up to a hundred nodes the window holds them all, and the result is
//! that of judging each pod afresh.

mod arrivals;
mod cluster;
mod queue;
mod score;

use smallvec::SmallVec;

use super::layout::Layout;
use super::tallies::Tallies;
use crate::dice::Dice;
use crate::marks::{Mark, Marks};
use crate::model::Model;
use cluster::Cluster;
use queue::Queue;
use score::{Candidate, Scoring};

pub(super) use arrivals::Arrivals;

/// kube-scheduler scores all of up to this many feasible nodes.
const WIDEST_WINDOW: usize = 100;
const NARROWEST_WINDOW: usize = 16;
/// Node scores that one run should compute. Large plans get narrower windows.
const SCORES: usize = 600_000;
/// The pods that share a window before it moves on, unless it took a long search.
const SHARING: usize = 8;
/// A refused pod is tried again up to this often, after others have been bound.
const TRIES: usize = 8;

/// How one run ended.
pub(super) struct Outcome<'m> {
    /// By group.
    pub(super) waiting: Vec<u32>,
    pub(super) tallies: Tallies<'m>,
}

pub(super) struct Scheduler<'m> {
    model: &'m Model<'m>,
    /// By group.
    queues: Vec<Queue<'m>>,
    /// The nodes before any pod has arrived, and now.
    empty: Cluster<'m>,
    cluster: Cluster<'m>,
    scoring: Scoring<'m>,
    window: Vec<Candidate>,
    width: usize,
    /// The node at which the next search starts.
    next: usize,
    /// The nodes that took the last pods. kube-scheduler's own window is wide enough to hold some
    /// nodes that are far larger than the rest, and these stand in for them.
    favourites: [usize; SHARING],
    dice: Dice,
    /// Groups with the number of their pods that the last run left waiting.
    waiting: Vec<(usize, u32)>,
    /// The nodes that have been looked at.
    work: usize,
}

/// One group's pods while they arrive.
struct Turn<'q, 'm> {
    queue: &'q Queue<'m>,
    /// Its wide marks, each with its floor.
    wide: SmallVec<[(Mark, u32); 2]>,
    /// Breaks ties between nodes.
    salt: u32,
    /// Whether a node with room was ruled out by other pods' places.
    hindered: bool,
}

impl<'m> Scheduler<'m> {
    /// A scheduler for the pods that `layout` places.
    pub(super) fn new(layout: &Layout<'m>) -> Self {
        let model = layout.model;
        let pods: usize = layout
            .berths
            .iter()
            .map(|berth| berth.planned as usize)
            .sum();
        let cluster = Cluster::new(layout);
        Self {
            model,
            queues: (0..model.groups.len())
                .map(|group| Queue::new(model, group))
                .collect(),
            empty: cluster.clone(),
            cluster,
            scoring: Scoring::new(model),
            window: Vec::new(),
            width: (SCORES / pods.max(1)).clamp(NARROWEST_WINDOW, WIDEST_WINDOW),
            next: 0,
            favourites: [0; SHARING],
            dice: Dice(0),
            waiting: Vec::new(),
            work: 0,
        }
    }

    /// Later runs start from the nodes of `layout`, with none of its planned pods.
    pub(super) fn load(&mut self, layout: &Layout<'m>) {
        self.empty = Cluster::new(layout);
        self.work += 20 * self.empty.len();
    }

    pub(super) fn arrivals(&self, groups: &[(usize, u32)], number: u64) -> Arrivals {
        Arrivals::new(self.model, groups, number)
    }

    /// The steps that all runs have taken.
    pub(super) fn work(&self) -> usize {
        self.work
    }

    /// How the last run ended.
    pub(super) fn outcome(&self) -> Outcome<'m> {
        let mut waiting = vec![0; self.queues.len()];
        self.waiting
            .iter()
            .for_each(|(group, count)| waiting[*group] += count);
        Outcome {
            waiting,
            tallies: self.cluster.tallies.clone(),
        }
    }

    /// Schedules the pods, and returns how many are left waiting.
    pub(super) fn run(&mut self, arrivals: &Arrivals) -> u32 {
        self.work += self.empty.len();
        self.cluster.reset_to(&self.empty);
        self.scoring.reset(self.cluster.hosts.len());
        self.dice = Dice(arrivals.seed);
        self.next = self.dice.below(self.cluster.hosts.len().max(1));
        self.favourites.fill(self.next);
        let queues = std::mem::take(&mut self.queues);
        let (mut waiting, mut pending) = (Vec::new(), arrivals.batches.clone());
        for _ in 0..TRIES {
            let mut bound_any = false;
            pending.retain_mut(|(group, count)| {
                let mut turn = Turn {
                    queue: &queues[*group],
                    wide: SmallVec::new(),
                    salt: self.dice.below(1 << 30) as u32,
                    hindered: false,
                };
                let bound = self.schedule(&mut turn, *count);
                (bound_any, *count) = (bound_any || bound > 0, *count - bound);
                let hopeful = turn.hindered && self.model.is_entangled(*group);
                waiting.extend((*count > 0 && !hopeful).then_some((*group, *count)));
                *count > 0 && hopeful
            });
            if !bound_any {
                break;
            }
        }
        self.queues = queues;
        waiting.extend(pending);
        self.waiting = waiting;
        self.waiting.iter().map(|(_, count)| count).sum()
    }

    /// Binds up to `count` pods, and returns how many.
    fn schedule(&mut self, turn: &mut Turn<'_, 'm>, count: u32) -> u32 {
        let queue = turn.queue;
        self.cluster.raise_floors(queue);
        self.scoring.begin(queue, &self.cluster);
        turn.measure(&self.cluster.tallies);
        // How many more pods may use the window, and whether it holds every node that could do.
        let (mut lease, mut complete) = (0, false);
        let mut bound = 0;
        while bound < count {
            if lease == 0 {
                (lease, complete) = self.search(turn, count - bound, !queue.shifts);
            }
            let mut feasible = self.admit(turn);
            if feasible == 0 && !complete {
                (lease, complete) = self.search(turn, count - bound, true);
                feasible = self.window.len();
            }
            let Some(best) = self
                .scoring
                .best(queue, &self.cluster, &self.window[..feasible])
            else {
                break;
            };
            self.work += 10 + feasible;
            let host = self.window[best].host;
            let opened = self.cluster.bind(queue, host);
            self.scoring
                .bound(queue, host, self.cluster.hosts[host].site);
            if !self.cluster.is_small() && !self.favourites.contains(&host) {
                self.favourites.rotate_right(1);
                self.favourites[0] = host;
            }
            match self.has_room(turn, host) {
                true => self.window[best] = self.candidate(turn, host),
                false => drop(self.window.swap_remove(best)),
            }
            if queue.shifts {
                turn.measure(&self.cluster.tallies);
            }
            (bound, lease) = (bound + 1, if opened { 0 } else { lease - 1 });
        }
        self.scoring.end(queue);
        bound
    }

    /// Fills the window with the next nodes that have room, and that are `welcoming` now if asked.
    /// Returns how many pods may share it, and whether no node is missing that could take one.
    fn search(&mut self, turn: &mut Turn<'_, 'm>, wanted: u32, welcoming: bool) -> (usize, bool) {
        self.window.clear();
        let hosts = self.cluster.hosts.len();
        let small = self.cluster.is_small();
        let favourites = self.favourites;
        let favourites = if small { &[][..] } else { &favourites[..] };
        for (at, host) in favourites.iter().enumerate() {
            if !favourites[..at].contains(host) {
                self.consider(turn, *host, welcoming);
            }
        }
        let mut scanned = 0;
        // Where room is scarce, a few nodes for each pod are enough of a choice.
        let enough = |found: usize, scanned: usize, width: usize| {
            found >= width || (scanned >= 4 * width && found > 2 * wanted as usize)
        };
        while scanned < hosts && (small || !enough(self.window.len(), scanned, self.width)) {
            let host = self.next;
            (self.next, scanned) = (if host + 1 < hosts { host + 1 } else { 0 }, scanned + 1);
            if self.cluster.hosts[host].may_hold(turn.queue) && !favourites.contains(&host) {
                self.consider(turn, host, welcoming);
            }
        }
        self.work += scanned + self.window.len();
        match scanned == hosts && !(welcoming && turn.queue.shifts) {
            true => (usize::MAX, true),
            false => (SHARING.max(scanned / 32), false),
        }
    }

    fn consider(&mut self, turn: &mut Turn<'_, 'm>, host: usize, welcoming: bool) {
        let site = self.cluster.hosts[host].site;
        if turn.queue.kind.sites.contains(site)
            && self.has_room(turn, host)
            && (!welcoming || turn.is_welcome(&self.cluster.tallies, site))
        {
            self.window.push(self.candidate(turn, host));
        }
    }

    /// Moves the nodes whose wide domains let the next pod in to the front, and returns their number.
    fn admit(&mut self, turn: &mut Turn<'_, 'm>) -> usize {
        if !turn.queue.shifts {
            return self.window.len();
        }
        let mut admitted = 0;
        for at in 0..self.window.len() {
            if turn.is_welcome(&self.cluster.tallies, self.window[at].site) {
                self.window.swap(admitted, at);
                admitted += 1;
            }
        }
        admitted
    }

    /// Whether a node passes the filters that look at it alone.
    fn has_room(&self, turn: &mut Turn<'_, 'm>, host: usize) -> bool {
        if !turn.queue.kind.need.fits(&self.cluster.hosts[host].free) {
            return false;
        }
        let tolerated = self.cluster.tolerates(turn.queue, host);
        turn.hindered |= !tolerated;
        tolerated
    }

    fn candidate(&self, turn: &Turn<'_, 'm>, host: usize) -> Candidate {
        self.scoring
            .candidate(turn.queue, (host, &self.cluster.hosts[host]), turn.salt)
    }
}

impl Turn<'_, '_> {
    fn measure(&mut self, tallies: &Tallies<'_>) {
        self.wide.clear();
        let marks = self.queue.wide_rules.iter();
        self.wide
            .extend(marks.map(|mark| (mark, tallies.floor(mark.counter))));
    }

    /// Whether the wide domains of a site let the next pod in.
    fn is_welcome(&mut self, tallies: &Tallies<'_>, site: usize) -> bool {
        let mut company = self.queue.wide_company.iter();
        let welcome = self
            .wide
            .iter()
            .all(|(mark, floor)| tallies.admits(*mark, *floor, site))
            && company.all(|company| tallies.has_company(*company, site, &Marks::default()));
        self.hindered |= !welcome;
        welcome
    }
}
