//! Lays the rules down one after the other, dropping each link that would close a cycle.

use std::collections::{BTreeSet, HashMap};

use petgraph::acyclic::Acyclic;
use petgraph::data::Build;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{File, Graph, Link, Order, Step, helmfile_order};

/// The junctions of one file, and its steps in helmfile's order.
struct FileNodes {
    start: NodeIndex,
    deleted: NodeIndex,
    end: NodeIndex,
    deletions: Vec<usize>,
    upgrades: Vec<usize>,
}

struct Builder<'a> {
    steps: &'a [Step],
    /// A node's weight is its step, if it has one.
    graph: Acyclic<DiGraph<Option<usize>, Link>>,
    nodes: Vec<NodeIndex>,
}

impl Graph {
    /// Orders the steps.
    pub fn new(steps: &[Step], files: &[File], order: Order) -> Self {
        let sequence = helmfile_order(steps);
        let mut builder = Builder {
            steps,
            graph: Acyclic::new(),
            nodes: vec![NodeIndex::end(); steps.len()],
        };
        let file_nodes = builder.add_nodes(&sequence, files.len());
        builder.link_needs();
        builder.link_files(files, &file_nodes);
        let phases = || {
            file_nodes
                .iter()
                .flat_map(|nodes| [&nodes.deletions, &nodes.upgrades])
        };
        if order == Order::Levels {
            phases().for_each(|phase| builder.link_levels(phase));
        }
        builder.link_prerequisites(&sequence);
        phases().for_each(|phase| builder.link_gates(phase));
        builder.finish(&sequence)
    }
}

impl Builder<'_> {
    /// Nodes are added in helmfile's order. Most links then point forward, and cost no search.
    fn add_nodes(&mut self, sequence: &[usize], files: usize) -> Vec<FileNodes> {
        let steps = self.steps;
        let mut rest = sequence.iter().copied().peekable();
        let mut file_nodes = Vec::new();
        for file in 0..files {
            let mut phase = |builder: &mut Self, deletes: bool| {
                let belongs =
                    |step: &usize| steps[*step].file == file && steps[*step].deletes == deletes;
                let members: Vec<usize> = std::iter::from_fn(|| rest.next_if(belongs)).collect();
                for &step in &members {
                    builder.nodes[step] = builder.graph.add_node(Some(step));
                }
                (members, builder.graph.add_node(None))
            };
            let start = self.graph.add_node(None);
            let (deletions, deleted) = phase(self, true);
            let (upgrades, end) = phase(self, false);
            file_nodes.push(FileNodes {
                start,
                deleted,
                end,
                deletions,
                upgrades,
            });
        }
        file_nodes
    }

    fn link(&mut self, from: NodeIndex, to: NodeIndex, link: Link) -> bool {
        self.graph.try_add_edge(from, to, link).is_ok()
    }

    /// `user` depends on `base`, so it is upgraded after it and deleted before it.
    fn link_dependency(&mut self, user: usize, base: usize) {
        let (first, second) = match (self.steps[user].deletes, self.steps[base].deletes) {
            (false, false) => (base, user),
            (true, true) => (user, base),
            _ => return,
        };
        self.link(self.nodes[first], self.nodes[second], Link::Depends);
    }

    fn link_needs(&mut self) {
        let steps = self.steps;
        for (user, step) in steps.iter().enumerate() {
            // Order holds through a release that goes the other way.
            let (mut seen, mut open) = (BTreeSet::new(), step.needs.clone());
            while let Some(base) = open.pop() {
                if !seen.insert(base) {
                    continue;
                }
                if steps[base].deletes == step.deletes {
                    self.link_dependency(user, base);
                } else {
                    open.extend(&steps[base].needs);
                }
            }
        }
    }

    fn link_files(&mut self, files: &[File], file_nodes: &[FileNodes]) {
        for (file, nodes) in files.iter().zip(file_nodes) {
            for &earlier in &file.after {
                self.link(file_nodes[earlier].end, nodes.start, Link::Depends);
            }
            self.link(nodes.start, nodes.deleted, Link::Depends);
            self.link(nodes.deleted, nodes.end, Link::Depends);
            for &step in &nodes.deletions {
                self.link(self.nodes[step], nodes.deleted, Link::Follows);
            }
            for &step in nodes.deletions.iter().chain(&nodes.upgrades) {
                self.link(self.nodes[step], nodes.end, Link::Depends);
            }
        }
        for (file, nodes) in file_nodes.iter().enumerate() {
            for (phase, opening) in [
                (&nodes.deletions, nodes.start),
                (&nodes.upgrades, nodes.deleted),
            ] {
                for &step in phase {
                    if !self.link(opening, self.nodes[step], Link::Depends) {
                        self.pull_forward(step, file, files, file_nodes);
                    }
                }
            }
        }
    }

    /// A step that an earlier file needs runs along with that file, and no sooner.
    fn pull_forward(&mut self, step: usize, file: usize, files: &[File], file_nodes: &[FileNodes]) {
        let (mut seen, mut open) = (BTreeSet::new(), files[file].after.clone());
        while let Some(earlier) = open.pop() {
            let FileNodes {
                start,
                deleted,
                end,
                ..
            } = file_nodes[earlier];
            let node = self.nodes[step];
            if seen.insert(earlier)
                && ![end, deleted, start]
                    .into_iter()
                    .any(|moment| self.link(moment, node, Link::Depends))
            {
                open.extend(&files[earlier].after);
            }
        }
    }

    fn link_levels(&mut self, phase: &[usize]) {
        let steps = self.steps;
        let mut barrier = None;
        for level in phase.chunk_by(|&a, &b| steps[a].level == steps[b].level) {
            let next = self.graph.add_node(None);
            for &step in level {
                self.link(self.nodes[step], next, Link::Follows);
                if let Some(barrier) = barrier {
                    self.link(barrier, self.nodes[step], Link::Follows);
                }
            }
            barrier = Some(next);
        }
    }

    fn link_prerequisites(&mut self, sequence: &[usize]) {
        let steps = self.steps;
        let mut providers: HashMap<_, Vec<usize>> = HashMap::new();
        for &index in sequence {
            for provided in &steps[index].relations.provides {
                providers
                    .entry((&steps[index].context, provided))
                    .or_default()
                    .push(index);
            }
        }
        let mut pairs = BTreeSet::new();
        for (user, step) in steps.iter().enumerate() {
            for used in step.relations.uses.difference(&step.relations.provides) {
                for &base in providers.get(&(&step.context, used)).into_iter().flatten() {
                    // Of two releases that use each other, the one that helmfile puts first wins.
                    let place = |index: usize| (steps[index].file, steps[index].level, index);
                    pairs.insert((place(base) > place(user), user, base));
                }
            }
        }
        for (_, user, base) in pairs {
            self.link_dependency(user, base);
        }
    }

    fn link_gates(&mut self, phase: &[usize]) {
        let steps = self.steps;
        for &gate in phase.iter().filter(|&&step| steps[step].relations.gates) {
            for &later in phase
                .iter()
                .filter(|&&step| steps[step].level > steps[gate].level)
            {
                self.link_dependency(later, gate);
            }
        }
    }

    fn finish(self, sequence: &[usize]) -> Graph {
        let graph = self.graph.into_inner();
        let mut junctions = self.steps.len()..;
        let index: Vec<usize> = graph
            .node_weights()
            .filter_map(|step| step.or_else(|| junctions.next()))
            .collect();
        let (mut before, mut after) =
            (vec![Vec::new(); index.len()], vec![Vec::new(); index.len()]);
        for edge in graph.raw_edges() {
            let (from, to) = (index[edge.source().index()], index[edge.target().index()]);
            before[to].push((from, edge.weight));
            after[from].push((to, edge.weight));
        }
        let mut rank = vec![0; self.steps.len()];
        for (place, &step) in sequence.iter().enumerate() {
            rank[step] = place;
        }
        Graph {
            rank,
            before,
            after,
        }
    }
}
