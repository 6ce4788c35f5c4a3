//! The order of a rollout: a graph, not levels.
//!
//! A release starts when its own needs are done. But people rely on helmfile's levels without
//! knowing, so more rules hold. From the strongest to the weakest:
//!
//! 1. `needs`;
//! 2. files keep their order, and within a file deletions come before upgrades;
//! 3. an object comes after its CRD, Namespace or PriorityClass;
//! 4. a release that [gates](Relations::gates) comes before all later levels of its file.
//!
//! Where a rule contradicts a stronger one it gives way, so there is never a cycle. Between
//! deletions, rules 1, 3 and 4 run backwards.

mod build;
mod relations;
#[cfg(test)]
pub(crate) mod tests;

use std::cmp::Reverse;

pub use relations::{Prerequisite, Relations};

/// One release in the graph.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// The index of its [`File`].
    pub file: usize,
    /// Its level among the releases of its file, as helmfile counts.
    pub level: usize,
    /// Whether it is uninstalled rather than upgraded.
    pub deletes: bool,
    /// The indices of the steps that it needs.
    pub needs: Vec<usize>,
    /// Its kube context. Relations hold only within one.
    pub context: Option<String>,
    /// What its objects say.
    pub relations: Relations,
}

/// One state file. Files are listed in the order in which helmfile would start them.
#[derive(Clone, Debug, Default)]
pub struct File {
    /// The indices of earlier files that must be done first.
    pub after: Vec<usize>,
}

/// How strictly helmfile's order is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// A release waits only for what it depends on.
    #[default]
    Graph,
    /// A release also waits for every release of the level before it.
    Levels,
}

/// What the failure of an earlier node means for a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    /// The later one does not run.
    Depends,
    /// Nothing: the link only sets the order.
    Follows,
}

/// An acyclic graph. The steps keep their indices; the nodes after them are junctions, which stand
/// for moments such as the end of a file and keep the number of links linear.
#[derive(Debug)]
pub struct Graph {
    /// For each step, its place in helmfile's order.
    pub(crate) rank: Vec<usize>,
    pub(crate) before: Vec<Vec<(usize, Link)>>,
    pub(crate) after: Vec<Vec<(usize, Link)>>,
}

impl Graph {
    /// The number of steps.
    pub fn steps(&self) -> usize {
        self.rank.len()
    }

    /// All the steps that end before `step` starts, in helmfile's order.
    pub fn ancestors(&self, step: usize) -> Vec<usize> {
        let mut seen = vec![false; self.before.len()];
        let (mut found, mut open) = (Vec::new(), vec![step]);
        while let Some(node) = open.pop() {
            for &(earlier, _) in &self.before[node] {
                if std::mem::replace(&mut seen[earlier], true) {
                    continue;
                }
                if earlier < self.steps() {
                    found.push(earlier);
                }
                open.push(earlier);
            }
        }
        found.sort_unstable_by_key(|&step| self.rank[step]);
        found
    }
}

/// The steps as helmfile would take them one by one: by file, first the deletions in reverse, then
/// the upgrades by level and as declared.
fn helmfile_order(steps: &[Step]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..steps.len()).collect();
    order.sort_by_key(|&index| {
        let Step {
            file,
            level,
            deletes,
            ..
        } = steps[index];
        let place = (level, index);
        (file, (!deletes).then_some(place), Reverse(place))
    });
    order
}
