//! How many machines a pool launches now, and which it ends. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

/// One claim of a pool.
#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    /// Where it is, or is planned to be.
    pub(super) zone: String,
    pub(super) created: Timestamp,
    /// Why it must be replaced, if it must.
    pub(super) outdated: Option<String>,
    pub(super) leaving: bool,
    pub(super) available: bool,
    /// Whether someone has picked it for the next scale-down.
    pub(super) has_delete_annotation: bool,
    /// Whether it, or a pod on it, may not be disrupted now.
    pub(super) protected: bool,
    /// The pods that would have to move.
    pub(super) pods: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Goal {
    pub(super) replicas: usize,
    pub(super) max_surge: usize,
    pub(super) max_unavailable: usize,
    /// The most outdated machines that may be ended now.
    pub(super) budget: usize,
}

/// Members are given by their index.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Steps {
    pub(super) launch: usize,
    /// Those that the pool has too many.
    pub(super) surplus: Vec<usize>,
    /// Outdated ones that it can do without.
    pub(super) replaced: Vec<usize>,
}

/// A machine that drains still runs, so an outdated one counts against the surge until it is gone.
/// A lost one does not: its replacement must not wait for it.
pub(super) fn decide(goal: Goal, members: &[Member]) -> Steps {
    let staying = (0..members.len()).filter(|at| !members[*at].leaving);
    let (outdated, fresh): (Vec<_>, Vec<_>) =
        staying.partition(|at| members[*at].outdated.is_some());
    let mut steps = Steps::default();
    if !outdated.is_empty() || fresh.len() > goal.replicas {
        let mut zones = Zones::of(members);
        for group in [&fresh, &outdated] {
            let mut order = DeletionOrder::of(members, group.iter().copied());
            let excess = group.len().saturating_sub(goal.replicas);
            steps
                .surplus
                .extend((0..excess).filter_map(|_| order.next(&mut zones)));
        }
        steps.replaced = replaceable(goal, members, &steps.surplus, &mut zones);
    }
    let fresh = fresh.len().min(goal.replicas);
    let old = members.iter().filter(|member| member.outdated.is_some());
    let room = (goal.replicas + goal.max_surge).saturating_sub(fresh + old.count());
    steps.launch = room.min(goal.replicas - fresh);
    steps
}

/// An outdated machine that is down goes first, but only in place of one that is up or on its way:
/// a partition that hides every node must not end them all.
fn replaceable(goal: Goal, members: &[Member], surplus: &[usize], zones: &mut Zones) -> Vec<usize> {
    let mut stays: Vec<_> = members.iter().map(|member| !member.leaving).collect();
    surplus.iter().for_each(|at| stays[*at] = false);
    let staying = || members.iter().enumerate().filter(|(at, _)| stays[*at]);
    let least = goal.replicas.saturating_sub(goal.max_unavailable);
    let mut available = staying().filter(|(_, member)| member.available).count();
    let counted = staying().filter(|(_, member)| member.available || member.outdated.is_some());
    let spare = counted.count().saturating_sub(least);
    let free = staying().filter(|(_, member)| member.outdated.is_some() && !member.protected);
    let mut order = DeletionOrder::of(members, free.map(|(at, _)| at));
    let mut chosen = Vec::new();
    while chosen.len() < spare.min(goal.budget)
        && let Some(at) = order.next(zones)
    {
        if members[at].available {
            if available <= least {
                continue;
            }
            available -= 1;
        }
        chosen.push(at);
    }
    chosen
}

/// By zone, how many machines stay, and how many of them are available.
struct Zones<'a>(BTreeMap<&'a str, (usize, usize)>);

impl<'a> Zones<'a> {
    fn of(members: &'a [Member]) -> Self {
        let mut zones: BTreeMap<_, (usize, usize)> = BTreeMap::new();
        for member in members.iter().filter(|member| !member.leaving) {
            let (all, available) = zones.entry(member.zone.as_str()).or_default();
            *all += 1;
            *available += usize::from(member.available);
        }
        Self(zones)
    }

    /// An available machine is missed least where most others are available.
    fn zone_size(&self, member: &Member) -> (usize, usize) {
        let (all, available) = self.0[member.zone.as_str()];
        if member.available {
            (available, all)
        } else {
            (all, available)
        }
    }

    fn remove(&mut self, member: &Member) {
        if let Some((all, available)) = self.0.get_mut(member.zone.as_str()) {
            *all -= 1;
            *available -= usize::from(member.available);
        }
    }
}

/// Machines in the order in which they are deleted. First come those with the delete annotation,
/// then those that are down, then those that may be disrupted. Ties go to the fullest zone, then to
/// the fewest pods, then to the youngest.
struct DeletionOrder<'a> {
    members: &'a [Member],
    /// For each zone, with the next one last.
    queues: Vec<Vec<usize>>,
}

fn deletion_priority(member: &Member) -> (bool, bool, bool) {
    (
        !member.has_delete_annotation,
        member.available,
        member.protected,
    )
}

fn disruption_cost(member: &Member) -> (usize, Reverse<Timestamp>) {
    (member.pods, Reverse(member.created))
}

impl<'a> DeletionOrder<'a> {
    fn of(members: &'a [Member], candidates: impl Iterator<Item = usize>) -> Self {
        let mut by_zone: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for at in candidates {
            by_zone.entry(&members[at].zone).or_default().push(at);
        }
        let mut queues: Vec<_> = by_zone.into_values().collect();
        for queue in &mut queues {
            queue.sort_by_key(|at| {
                Reverse((
                    deletion_priority(&members[*at]),
                    disruption_cost(&members[*at]),
                ))
            });
        }
        Self { members, queues }
    }

    fn next(&mut self, zones: &mut Zones<'_>) -> Option<usize> {
        let heads = self.queues.iter_mut().filter_map(|queue| {
            let member = &self.members[*queue.last()?];
            let rank = (
                deletion_priority(member),
                Reverse(zones.zone_size(member)),
                disruption_cost(member),
            );
            Some((rank, queue))
        });
        let at = heads.min_by_key(|(rank, _)| *rank)?.1.pop()?;
        zones.remove(&self.members[at]);
        Some(at)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// A zone's letter, then `o`utdated, `d`own, `l`eaving, `p`rotected or `c`hosen for deletion.
    fn members(text: &str) -> Vec<Member> {
        let member = |word: &str| {
            let (zone, marks) = word.split_at(1);
            Member {
                zone: zone.into(),
                outdated: marks.contains('o').then(String::new),
                available: !marks.contains('d'),
                leaving: marks.contains('l'),
                protected: marks.contains('p'),
                has_delete_annotation: marks.contains('c'),
                ..Member::default()
            }
        };
        text.split_whitespace().map(member).collect()
    }

    fn goal(replicas: usize, max_surge: usize, max_unavailable: usize) -> Goal {
        Goal {
            replicas,
            max_surge,
            max_unavailable,
            budget: usize::MAX,
        }
    }

    #[test]
    fn scaling_down_takes_the_annotated_then_the_down_then_from_the_fullest_zone() {
        let steps = decide(goal(2, 1, 0), &members("a bp b cd b ac"));
        assert_eq!(steps.surplus, [5, 3, 4, 2]);
    }

    #[test]
    fn a_lost_machine_is_replaced_at_once_even_without_surge() {
        assert_eq!(decide(goal(2, 0, 1), &members("a bl")).launch, 1);
        assert_eq!(decide(goal(2, 0, 1), &members("a bol")).launch, 0);
    }

    #[test]
    fn a_roll_ends_the_machine_in_the_zone_whose_replacement_is_up() {
        let steps = decide(goal(3, 2, 0), &members("ao bo co ad b"));
        assert_eq!((steps.launch, steps.replaced), (0, vec![1]));
    }

    #[test]
    fn a_roll_passes_over_a_protected_machine_and_keeps_to_its_budget() {
        let pool = members("aop bo co a b");
        assert_eq!(decide(goal(3, 2, 0), &pool).replaced, [1, 2]);
        let tight = Goal {
            budget: 1,
            ..goal(3, 2, 0)
        };
        assert_eq!(decide(tight, &pool).replaced, [1]);
    }

    #[test]
    fn a_partition_during_a_roll_ends_no_more_than_may_be_unavailable() {
        let steps = decide(goal(4, 1, 1), &members("aod bod cod aod ad"));
        assert_eq!(steps.replaced.len(), 1);
    }

    #[test]
    fn every_roll_ends_and_keeps_its_limits_on_the_way() {
        for seed in 0..500 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let (replicas, max_surge) = (rng.random_range(1..12), rng.random_range(0..4));
            let least = usize::from(max_surge == 0);
            let goal = goal(replicas, max_surge, rng.random_range(least..4));
            let mut pool = members(&"ao ".repeat(replicas));
            for _ in 0..400 {
                let steps = decide(goal, &pool);
                assert!(steps.surplus.is_empty(), "seed {seed}");
                steps
                    .replaced
                    .iter()
                    .for_each(|at| pool[*at].leaving = true);
                pool.extend(members(&"bd ".repeat(steps.launch)));
                let up = pool.iter().filter(|one| one.available && !one.leaving);
                assert!(up.count() + goal.max_unavailable >= replicas, "seed {seed}");
                assert!(pool.len() <= replicas + max_surge, "seed {seed}");
                pool.retain(|one| !one.leaving || rng.random_bool(0.6));
                (pool.iter_mut()).for_each(|one| one.available |= rng.random_bool(0.3));
            }
            let zones: String = pool.iter().map(|one| one.zone.as_str()).collect();
            assert_eq!(zones, "b".repeat(replicas), "seed {seed}");
        }
    }
}
