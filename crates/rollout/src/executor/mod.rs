//! Walks a [`Graph`], starting each step as soon as those before it are done.
//!
//! # Guarantees
//!
//! - Every step ends in exactly one way, and the reporter hears of it.
//! - A failure stops only what depends on it, also through steps with nothing to do.
//! - Ready steps start in helmfile's order.
//! - A step that has started is awaited, never dropped. Making it stop early is the worker's job.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;

use crate::graph::{Graph, Link};

/// Does the steps.
pub trait Worker {
    /// Whether the step has anything to do. Asked once, when all before it are done.
    fn has_work(&self, step: usize) -> bool;

    /// Does the step, and says whether it succeeded.
    fn run(&self, step: usize) -> impl Future<Output = bool>;

    /// Whether the user has asked to stop. Nothing starts after that.
    fn is_interrupted(&self) -> bool;
}

/// Hears how each step ends, as soon as that is known.
pub trait Reporter {
    /// Called once for each step.
    fn ended(&self, step: usize, ending: Ending);
}

/// How a step ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It ran and succeeded.
    Done,
    /// It had nothing to do.
    Idle,
    /// It ran and failed.
    Failed,
    /// It did not run, because it depends on the step with this index, which failed.
    Blocked(usize),
    /// It did not run, because of an interruption or [`Limits::fail_fast`].
    Cancelled,
}

/// How much runs at once.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Steps that may run at once.
    pub running: NonZeroUsize,
    /// Steps that may be within their first [`Limits::startup`] at once.
    pub starting: NonZeroUsize,
    /// How long a step is taken to need a processor, before it only waits for the cluster.
    pub startup: Duration,
    /// Whether the first failure keeps all further steps from starting.
    pub fail_fast: bool,
}

impl Limits {
    /// The limits for `--concurrency`, where 0 leaves the choice to us.
    ///
    /// helm computes for a moment and then mostly waits for pods. So few start at once, which
    /// spares the processors, and many may wait, bounded only for the sake of memory.
    pub fn new(concurrency: usize, processors: NonZeroUsize, fail_fast: bool) -> Self {
        let (running, starting) = match concurrency {
            0 => (
                (processors.get() * 8).clamp(32, 64),
                (processors.get() * 2).clamp(4, 16),
            ),
            chosen => (chosen, chosen),
        };
        let limit = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            running: limit(running),
            starting: limit(starting),
            startup: Duration::from_millis(1500),
            fail_fast,
        }
    }
}

/// Runs every step that can be run, and returns when none is left running.
pub async fn execute(
    graph: &Graph,
    limits: Limits,
    worker: &impl Worker,
    reporter: &impl Reporter,
) {
    let mut frontier = Frontier::new(graph);
    let mut running = FuturesUnordered::new();
    let mut starting: VecDeque<(usize, Instant)> = VecDeque::new();
    let mut failed = false;
    loop {
        frontier.advance(worker, reporter);
        starting.retain(|&(_, until)| until > Instant::now());
        if worker.is_interrupted() || (failed && limits.fail_fast) {
            while let Some(step) = frontier.next_ready() {
                reporter.ended(step, Ending::Cancelled);
                frontier.leave(step, None);
                frontier.advance(worker, reporter);
            }
        }
        while running.len() < limits.running.get()
            && starting.len() < limits.starting.get()
            && let Some(step) = frontier.next_ready()
        {
            starting.push_back((step, Instant::now() + limits.startup));
            let work = worker.run(step);
            running.push(async move { (step, work.await) });
        }
        let finished = match starting.front() {
            Some(&(_, until)) => match tokio::time::timeout_at(until, running.next()).await {
                Ok(finished) => finished,
                Err(_) => continue,
            },
            None => running.next().await,
        };
        let Some((step, succeeded)) = finished else {
            return;
        };
        starting.retain(|&(other, _)| other != step);
        failed |= !succeeded;
        reporter.ended(
            step,
            if succeeded {
                Ending::Done
            } else {
                Ending::Failed
            },
        );
        // What follows an interrupted step is cancelled, not blocked by a failure.
        frontier.leave(
            step,
            (!succeeded && !worker.is_interrupted()).then_some(step),
        );
    }
}

/// The border between the nodes that are done and those that are not.
struct Frontier<'a> {
    graph: &'a Graph,
    /// For each node, the links into it whose other end is not done.
    open_links: Vec<usize>,
    /// For each node, a failed step that it depends on.
    blocker: Vec<Option<usize>>,
    /// Nodes with no open link that have not been looked at.
    reached: Vec<usize>,
    /// Steps that wait only for a free place, by rank.
    ready: BinaryHeap<Reverse<(usize, usize)>>,
}

impl<'a> Frontier<'a> {
    fn new(graph: &'a Graph) -> Self {
        let open_links: Vec<usize> = graph.before.iter().map(Vec::len).collect();
        let reached = (0..open_links.len())
            .filter(|&node| open_links[node] == 0)
            .collect();
        Self {
            graph,
            blocker: vec![None; open_links.len()],
            open_links,
            reached,
            ready: BinaryHeap::new(),
        }
    }

    /// Passes through junctions and through steps that will not run, and queues the others.
    fn advance(&mut self, worker: &impl Worker, reporter: &impl Reporter) {
        while let Some(node) = self.reached.pop() {
            let blocker = self.blocker[node];
            if node < self.graph.steps() {
                match (worker.has_work(node), blocker) {
                    (false, _) => reporter.ended(node, Ending::Idle),
                    (true, Some(blocker)) => reporter.ended(node, Ending::Blocked(blocker)),
                    (true, None) => {
                        self.ready.push(Reverse((self.graph.rank[node], node)));
                        continue;
                    }
                }
            }
            self.leave(node, blocker);
        }
    }

    fn next_ready(&mut self) -> Option<usize> {
        self.ready.pop().map(|Reverse((_, step))| step)
    }

    fn leave(&mut self, node: usize, blocker: Option<usize>) {
        for &(later, link) in &self.graph.after[node] {
            if link == Link::Depends {
                self.blocker[later] = self.blocker[later].or(blocker);
            }
            self.open_links[later] -= 1;
            if self.open_links[later] == 0 {
                self.reached.push(later);
            }
        }
    }
}
