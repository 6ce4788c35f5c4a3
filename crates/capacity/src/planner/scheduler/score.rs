//! kube-scheduler's default scoring plugins, all but image locality.

use rustc_hash::FxHashMap;

use super::WIDEST_WINDOW;
use super::cluster::{Cluster, Host};
use super::queue::Queue;
use crate::keys;
use crate::model::{Model, Role, Rule, Site};
use crate::vector::{BYTES, CORES};

/// The low bits of a score: random ones that break ties, and below them the node's position in the
/// window.
const TIE_BITS: u32 = 16;
const POSITION: i32 = 0xff;

/// A node that has room for the next pod.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) host: usize,
    pub(super) site: usize,
    zone: usize,
    /// The part of its score that does not depend on the other nodes.
    score: i32,
    /// Pods of the arriving group on it.
    siblings: f32,
}

pub(super) struct Scoring<'m> {
    model: &'m Model<'m>,
    /// By site.
    zones: Vec<usize>,
    discouraging: bool,
    /// By the number of domains: how much one pod weighs in a spread.
    weights: Vec<f32>,
    /// By group: the nodes that its pods are bound to, where they are spread by default.
    bound: Vec<Vec<usize>>,
    /// The arriving group's pods, by node and by zone.
    on_host: Vec<u32>,
    in_zone: Vec<f32>,
    /// By candidate: one plugin's raw values, and the sums of all.
    raw: Vec<f32>,
    sums: Vec<i32>,
}

impl<'m> Scoring<'m> {
    pub(super) fn new(model: &'m Model<'m>) -> Self {
        let mut known = FxHashMap::default();
        let zones = model.sites.iter().map(|site| {
            let next = known.len();
            *known.entry(site.label(keys::ZONE)).or_insert(next)
        });
        Self {
            model,
            zones: zones.collect(),
            discouraging: model.sites.iter().any(Site::is_discouraging),
            weights: (0..=WIDEST_WINDOW)
                .map(|domains| (domains as f32 + 2.0).ln())
                .collect(),
            bound: vec![Vec::new(); model.groups.len()],
            on_host: Vec::new(),
            in_zone: vec![0.0; known.len()],
            raw: Vec::new(),
            sums: Vec::new(),
        }
    }

    /// Starts a run on this many nodes.
    pub(super) fn reset(&mut self, hosts: usize) {
        self.bound.iter_mut().for_each(Vec::clear);
        self.on_host.resize(hosts, 0);
    }

    /// Starts on a batch of one group's pods.
    pub(super) fn begin(&mut self, queue: &Queue<'_>, cluster: &Cluster<'_>) {
        self.in_zone.fill(0.0);
        for host in &self.bound[queue.kind.group] {
            self.on_host[*host] += 1;
            self.in_zone[self.zones[cluster.hosts[*host].site]] += 1.0;
        }
    }

    pub(super) fn bound(&mut self, queue: &Queue<'_>, host: usize, site: usize) {
        if queue.spreads_by_default {
            self.bound[queue.kind.group].push(host);
            self.on_host[host] += 1;
            self.in_zone[self.zones[site]] += 1.0;
        }
    }

    pub(super) fn end(&mut self, queue: &Queue<'_>) {
        for host in &self.bound[queue.kind.group] {
            self.on_host[*host] = 0;
        }
    }

    /// Scores a node for least allocation and for balanced allocation.
    pub(super) fn candidate(
        &self,
        queue: &Queue<'_>,
        (index, host): (usize, &Host),
        salt: u32,
    ) -> Candidate {
        let need = &queue.kind.need;
        let unused = |at: usize| {
            ((host.unclaimed[at] - queue.assumed[at]).max(0.0) * host.percent[at]) as i32
        };
        let left = |at: usize| (host.free[at] - need[at]) * host.percent[at];
        let balance = match need[CORES] > 0.0 || need[BYTES] > 0.0 {
            true => (100.0 - (left(CORES) - left(BYTES)).abs() / 2.0) as i32,
            false => 0,
        };
        let siblings = self.on_host[index];
        let tie = ((host.berth as u32 + (siblings << 20)) ^ salt).wrapping_mul(0x9e37_79b1)
            >> (32 - TIE_BITS);
        Candidate {
            host: index,
            site: host.site,
            zone: self.zones[host.site],
            score: ((unused(CORES) + unused(BYTES)) / 2 + balance) << TIE_BITS
                | tie as i32 & !POSITION,
            siblings: siblings as f32,
        }
    }

    /// The position of the node that the next pod goes to.
    pub(super) fn best(
        &mut self,
        queue: &Queue<'_>,
        cluster: &Cluster<'_>,
        feasible: &[Candidate],
    ) -> Option<usize> {
        if feasible.len() < 2 {
            return feasible.first().map(|_| 0);
        }
        self.sums.clear();
        self.sums.extend(
            feasible
                .iter()
                .zip(0..POSITION)
                .map(|(node, at)| node.score | at),
        );
        if queue.has_preferences || self.discouraging {
            self.add_node_preferences(queue, feasible);
            self.add_pod_preferences(queue, cluster, feasible);
        }
        if queue.spreads_by_default && !self.bound[queue.kind.group].is_empty() {
            let (per_node, per_zone) = self.spread_weights(feasible);
            // The default skews are 3 for nodes and 5 for zones, and each adds one less.
            let crowd = |node: &Candidate| {
                node.siblings * per_node + self.in_zone[node.zone] * per_zone + 6.0
            };
            self.raw.extend(feasible.iter().map(crowd).map(rounded));
            self.add(2, emptier);
        }
        self.sums
            .iter()
            .copied()
            .max()
            .map(|highest| (highest & POSITION) as usize)
    }

    /// Taints that discourage, and preferred node affinity.
    fn add_node_preferences(&mut self, queue: &Queue<'_>, feasible: &[Candidate]) {
        let (model, pod) = (self.model, queue.pod);
        let sites = || feasible.iter().map(|node| &model.sites[node.site]);
        if self.discouraging {
            self.raw
                .extend(sites().map(|site| site.discouragements(pod) as f32));
            self.add(3, |raw, _, most| 1.0 - raw / most);
        }
        if !pod.preferred_nodes.is_empty() {
            let liking = |site: &Site<'_>| {
                let met = pod.preferred_nodes.iter().filter(|p| site.matches(&p.term));
                met.map(|preferred| preferred.weight as f32).sum::<f32>()
            };
            self.raw.extend(sites().map(liking));
            self.add(2, |raw, _, most| raw / most);
        }
    }

    /// Preferred pod affinity and anti-affinity, and spreads that are not required.
    fn add_pod_preferences(
        &mut self,
        queue: &Queue<'_>,
        cluster: &Cluster<'_>,
        feasible: &[Candidate],
    ) {
        let (model, pod) = (self.model, queue.pod);
        let soft = || {
            let rules = model.groups[queue.kind.group].rules.iter();
            rules.filter(|rule| model.counters[rule.counter].soft)
        };
        let near = |rule: &Rule, node: &Candidate| {
            let around = cluster
                .tallies
                .around(rule.counter, node.site, &cluster.marks[node.host]);
            around.map_or(0.0, |mark| mark.count as f32)
        };
        if !pod.preferred_affinity.is_empty() || !pod.preferred_anti_affinity.is_empty() {
            let pull = |node: &Candidate| {
                let pulls = soft().map(|rule| match model.counters[rule.counter].role {
                    Role::Affinity => rule.weight as f32 * near(rule, node),
                    Role::AntiAffinity => -rule.weight as f32 * near(rule, node),
                    Role::Spread { .. } | Role::Port(_) => 0.0,
                });
                pulls.sum::<f32>()
            };
            self.raw.extend(feasible.iter().map(pull));
            self.add(2, |raw, least, most| (raw - least) / (most - least));
        }
        if pod.spread.iter().any(|spread| !spread.required) {
            let (per_node, per_zone) = self.spread_weights(feasible);
            let crowd = |node: &Candidate| {
                let spreads = soft().filter(|rule| model.counters[rule.counter].is_spread());
                let crowds = spreads.map(|rule| {
                    let weight = if model.counters[rule.counter].per_node {
                        per_node
                    } else {
                        per_zone
                    };
                    near(rule, node) * weight + (rule.skew - 1) as f32
                });
                rounded(crowds.sum())
            };
            self.raw.extend(feasible.iter().map(crowd));
            self.add(2, emptier);
        }
    }

    /// The weight of one pod on the same node, and in the same zone.
    fn spread_weights(&self, feasible: &[Candidate]) -> (f32, f32) {
        let zones = feasible
            .iter()
            .fold(0_u64, |zones, node| zones | 1 << (node.zone % 64));
        (
            self.weights[feasible.len().min(WIDEST_WINDOW)],
            self.weights[zones.count_ones() as usize],
        )
    }

    /// Adds one plugin's raw values, which `scale` relates to the least and the greatest of them.
    fn add(&mut self, weight: i32, scale: impl Fn(f32, f32, f32) -> f32) {
        let (least, most) = self
            .raw
            .iter()
            .fold((f32::MAX, f32::MIN), |(least, most), raw| {
                (
                    if *raw < least { *raw } else { least },
                    if *raw > most { *raw } else { most },
                )
            });
        if most > least {
            for (sum, raw) in self.sums.iter_mut().zip(&self.raw) {
                *sum += (weight * (100.0 * scale(*raw, least, most) + 1e-3) as i32) << TIE_BITS;
            }
        }
        self.raw.clear();
    }
}

fn emptier(raw: f32, least: f32, most: f32) -> f32 {
    (most + least - raw) / most
}

/// The nearest whole number to one that is not negative, without a call into the maths library.
fn rounded(value: f32) -> f32 {
    (value + 0.5) as i32 as f32
}
