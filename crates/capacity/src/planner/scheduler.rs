//! A simulation of kube-scheduler with its default profile: filter, score, bind, one pod at a time.

use super::layout::Layout;
use crate::dice::Dice;
use crate::marks::{Mark, Marks};
use crate::model::{Kind, Presence, Role};
use crate::vector::{BYTES, CORES, SLOTS};
use crate::{Pod, keys};

/// What scoring assumes of a pod that requests nothing.
const ASSUMED: [f64; 2] = [100.0, 200.0 * 1024.0 * 1024.0];
/// kube-scheduler scores all of up to this many feasible nodes.
const MOST_SCORED: usize = 100;
const FEWEST_SCORED: usize = 6;
/// Node scores that one run may compute. Large plans score fewer nodes for each pod.
const SCORES: usize = 400_000;

/// What the simulation keeps of one group.
struct Queue<'m> {
    pod: &'m Pod,
    /// Its required rules.
    kind: &'m Kind,
    kind_index: usize,
    /// What a bound pod leaves behind: its spread constraints bind no other pod.
    leaves: Presence,
    /// By zone, for the default spread.
    in_zone: Vec<u32>,
}

pub(super) struct Scheduler<'m> {
    pub(super) layout: Layout<'m>,
    /// By node: allocatable CPU and memory, and what is requested as scoring sees it.
    sizes: Vec<([f64; 2], [f64; 2])>,
    /// By site: its zone.
    zones: Vec<usize>,
    /// Nodes with a free slot, in the order in which they are searched.
    ring: Vec<usize>,
    next: usize,
    scored: usize,
    dice: Dice,
}

impl<'m> Scheduler<'m> {
    /// The nodes of `planned` with none of the planned pods.
    pub(super) fn new(planned: &Layout<'m>, seed: u64) -> Self {
        let model = planned.model;
        let mut layout = planned.clone();
        let caps = planned.caps();
        let pods: usize = planned
            .berths
            .iter()
            .map(|berth| berth.planned as usize)
            .sum();
        (0..layout.berths.len()).for_each(|berth| layout.refurnish(berth, &[]));
        layout.recount();
        layout.budget = planned.budget.clone();
        for cap in caps {
            let berth = &mut layout.berths[cap.berth];
            berth.free = model.offers[cap.launch.offer].room;
            berth.free[SLOTS] = f64::from(cap.max_pods - model.daemons[berth.site].pods());
        }
        let sizes = layout.berths.iter().enumerate().map(|(index, berth)| {
            let used = [CORES, BYTES].map(|at| layout.occupants(index).need[at]);
            (
                [
                    (berth.free[CORES] + used[0]).max(1.0),
                    (berth.free[BYTES] + used[1]).max(1.0),
                ],
                used,
            )
        });
        let mut names = Vec::new();
        let zones = model.sites.iter().map(|site| {
            let zone = site.label(keys::ZONE);
            names
                .iter()
                .position(|name| *name == zone)
                .unwrap_or_else(|| {
                    names.push(zone);
                    names.len() - 1
                })
        });
        let mut dice = Dice(seed);
        let mut ring: Vec<usize> = (0..layout.berths.len())
            .filter(|berth| layout.is_open(*berth))
            .collect();
        dice.shuffle(&mut ring);
        let scored = (SCORES / pods.max(1)).clamp(FEWEST_SCORED, MOST_SCORED);
        Self {
            sizes: sizes.collect(),
            zones: zones.collect(),
            layout,
            ring,
            next: 0,
            scored,
            dice,
        }
    }

    /// Schedules `arrivals`, which are groups with counts, in order. Returns the pods that are left
    /// waiting, by group.
    pub(super) fn run(&mut self, arrivals: &[(usize, u32)]) -> Vec<u32> {
        let mut waiting = vec![0; self.layout.model.groups.len()];
        let mut queues: Vec<Option<Queue<'m>>> = waiting.iter().map(|_| None).collect();
        let mut arrivals = arrivals.to_vec();
        // A refused pod is tried again after others have been bound, which may have made it welcome.
        for _ in 0..8 {
            let mut refused = Vec::new();
            let mut bound_any = false;
            for (group, count) in arrivals {
                let queue = queues[group].get_or_insert_with(|| self.queue(group));
                let depends = !queue.kind.company.is_empty()
                    || queue.pod.spread.iter().any(|spread| spread.required);
                let hopeless = waiting[group] > 0 && !depends;
                let bound = if hopeless {
                    0
                } else {
                    (0..count).take_while(|_| self.schedule(queue)).count() as u32
                };
                bound_any |= bound > 0;
                match depends {
                    true if bound < count => refused.push((group, count - bound)),
                    _ => waiting[group] += count - bound,
                }
            }
            arrivals = refused;
            if !bound_any {
                break;
            }
        }
        arrivals
            .into_iter()
            .for_each(|(group, count)| waiting[group] += count);
        waiting
    }

    fn queue(&self, group: usize) -> Queue<'m> {
        let model = self.layout.model;
        let kind = model.strict(group);
        let mut leaves = Presence::default();
        model.groups[group]
            .counting
            .iter()
            .for_each(|counter| leaves.put(&model.counters, Mark::count(*counter)));
        for mark in kind
            .marks
            .iter()
            .filter(|mark| !model.counters[mark.counter].is_spread())
        {
            leaves.put(&model.counters, Mark::limit(mark.counter, mark.limit));
        }
        let in_zone = vec![0; self.zones.iter().max().map_or(0, |last| last + 1)];
        Queue {
            pod: &model.input.pods[group].pod,
            kind,
            kind_index: model.groups[group].strict(),
            leaves,
            in_zone,
        }
    }

    fn schedule(&mut self, queue: &mut Queue<'m>) -> bool {
        let mut feasible = self.filter(queue.kind);
        if feasible.is_empty() && self.layout.raise_floors(&queue.kind.marks.node) {
            feasible = self.filter(queue.kind);
        }
        let scores = self.score(queue, &feasible);
        // Ties fall at random.
        let ranked = feasible
            .iter()
            .zip(scores)
            .map(|(berth, score)| (score + self.dice.fraction() / 2.0, *berth));
        let Some((_, index)) = ranked.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return false;
        };
        let site = self.layout.berths[index].site;
        self.layout
            .place(index, queue.kind_index, 1, &queue.leaves.node);
        self.layout.tally(&queue.leaves.wide, site, 1);
        queue.in_zone[self.zones[site]] += 1;
        let (asked, requested) = (assumed(queue.kind), &mut self.sizes[index].1);
        *requested = [requested[0] + asked[0], requested[1] + asked[1]];
        true
    }

    /// The next nodes that pass every filter.
    fn filter(&mut self, kind: &Kind) -> Vec<usize> {
        let (layout, model) = (&self.layout, self.layout.model);
        let wide: Vec<_> = kind
            .marks
            .wide
            .iter()
            .map(|mark| (mark, layout.floor(mark.counter)))
            .collect();
        let mut welcome: Vec<Option<bool>> = vec![None; model.sites.len()];
        let nothing = Marks::default();
        let (on_node, around): (Vec<_>, Vec<_>) = kind
            .company
            .iter()
            .partition(|c| model.counters[c.counter].per_node);
        let mut feasible = Vec::new();
        for _ in 0..self.ring.len() {
            self.next = if self.next + 1 < self.ring.len() {
                self.next + 1
            } else {
                0
            };
            let index = self.ring[self.next];
            let berth = &layout.berths[index];
            let site_passes = || {
                kind.sites.contains(berth.site)
                    && wide
                        .iter()
                        .all(|(mark, floor)| layout.admits(*mark, *floor, berth.site))
                    && around.iter().all(|company: &&crate::model::Company| {
                        layout.has_company(**company, berth.site, &nothing)
                    })
            };
            if kind.need[CORES] <= berth.free[CORES]
                && kind.need.fits(&berth.free)
                && *welcome[berth.site].get_or_insert_with(site_passes)
                && kind.marks.node.room(&berth.marks, &layout.floors) > 0
                && on_node
                    .iter()
                    .all(|company| layout.has_company(**company, berth.site, &berth.marks))
            {
                feasible.push(index);
                if feasible.len() == self.scored {
                    break;
                }
            }
        }
        feasible
    }

    /// The weighted sum of the default scoring plugins, but for image locality.
    fn score(&self, queue: &Queue<'m>, feasible: &[usize]) -> Vec<f64> {
        let (layout, model, pod) = (&self.layout, self.layout.model, queue.pod);
        let mut scores: Vec<f64> = feasible
            .iter()
            .map(|berth| self.resource_score(queue.kind, *berth))
            .collect();
        let site = |berth: usize| &model.sites[layout.berths[berth].site];
        // Each plugin's raw values are scaled by the least and the greatest of them.
        let mut add = |weight: f64, raw: &dyn Fn(usize) -> f64, scale: fn(f64, f64, f64) -> f64| {
            let raw: Vec<f64> = feasible.iter().map(|berth| raw(*berth)).collect();
            let (least, most) = raw.iter().fold((f64::MAX, f64::MIN), |(a, b), raw| {
                (a.min(*raw), b.max(*raw))
            });
            if most > least {
                scores.iter_mut().zip(raw).for_each(|(score, raw)| {
                    *score += weight * (100.0 * scale(raw, least, most)).floor()
                });
            }
        };
        if feasible.iter().any(|berth| !site(*berth).taints.is_empty()) {
            add(
                3.0,
                &|berth| site(berth).discouragements(pod) as f64,
                |raw, _, most| 1.0 - raw / most,
            );
        }
        if !pod.preferred_nodes.is_empty() {
            let liking = |berth| {
                pod.preferred_nodes
                    .iter()
                    .filter(|p| site(berth).matches(&p.term))
                    .map(|p| f64::from(p.weight))
                    .sum()
            };
            add(2.0, &liking, |raw, _, most| raw / most);
        }
        let soft = || {
            model.groups[queue.kind.group]
                .rules
                .iter()
                .filter(|rule| model.counters[rule.counter].soft)
        };
        let near = |counter: usize, berth: usize| {
            layout
                .present(counter, berth)
                .map_or(0.0, |mark| f64::from(mark.count))
        };
        if !pod.preferred_affinity.is_empty() || !pod.preferred_anti_affinity.is_empty() {
            let pull = |berth| {
                let pulls = soft().map(|rule| match model.counters[rule.counter].role {
                    Role::Affinity => f64::from(rule.weight) * near(rule.counter, berth),
                    Role::AntiAffinity => -f64::from(rule.weight) * near(rule.counter, berth),
                    Role::Spread { .. } | Role::Port(_) => 0.0,
                });
                pulls.sum()
            };
            add(2.0, &pull, |raw, least, most| {
                (raw - least) / (most - least)
            });
        }
        let weight = |domains: usize| (domains as f64 + 2.0).ln();
        let (per_node, per_zone) = (weight(feasible.len()), weight(queue.in_zone.len()));
        let emptier: fn(f64, f64, f64) -> f64 = |raw, least, most| (most + least - raw) / most;
        if pod.spread.iter().any(|spread| !spread.required) {
            let crowd = |berth| {
                let spreads = soft().filter(|rule| model.counters[rule.counter].is_spread());
                let crowds = spreads.map(|rule| {
                    let weight = if model.counters[rule.counter].per_node {
                        per_node
                    } else {
                        per_zone
                    };
                    near(rule.counter, berth) * weight + f64::from(rule.skew - 1)
                });
                crowds.sum::<f64>().round()
            };
            add(2.0, &crowd, emptier);
        } else if pod.spread.is_empty() && pod.spread_by_default {
            let crowd = |berth: usize| {
                let berth = &layout.berths[berth];
                let share = berth
                    .shares
                    .binary_search_by_key(&queue.kind_index, |share| share.0);
                let on_node = f64::from(share.map_or(0, |at| berth.shares[at].1));
                // The default skews are 3 for nodes and 5 for zones.
                (on_node * per_node
                    + 2.0
                    + f64::from(queue.in_zone[self.zones[berth.site]]) * per_zone
                    + 4.0)
                    .round()
            };
            add(2.0, &crowd, emptier);
        }
        scores
    }

    /// Least allocated, and balanced allocation.
    fn resource_score(&self, kind: &Kind, berth: usize) -> f64 {
        let ((size, requested), asked) = (self.sizes[berth], assumed(kind));
        let unused = |at: usize| {
            (100.0 * (size[at] - requested[at] - asked[at]).max(0.0) / size[at]).floor()
        };
        let free = &self.layout.berths[berth].free;
        let left = |at: usize| (free[at] - kind.need[at]) / size[at];
        let asks = kind.need[CORES] > 0.0 || kind.need[BYTES] > 0.0;
        let balance = if asks {
            100.0 * (1.0 - (left(CORES) - left(BYTES)).abs() / 2.0)
        } else {
            0.0
        };
        ((unused(0) + unused(1)) / 2.0).floor() + balance.floor()
    }
}

fn assumed(kind: &Kind) -> [f64; 2] {
    [CORES, BYTES].map(|at| {
        if kind.need[at] > 0.0 {
            kind.need[at]
        } else {
            ASSUMED[at]
        }
    })
}
