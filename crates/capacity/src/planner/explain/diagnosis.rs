//! The tests that keep one group's pods off a pool or off the existing nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::obstacles::{
    Obstacle, Offerings, available, can_launch, large_enough, narrow, obstacle, out_of_budget,
};
use crate::index::{CounterId, PoolId, ProfileId};
use crate::model::{ConstraintKind, NodeProfile, Offering, PodVariant, type_minimums};
use crate::planner::draft::DraftPlan;
use crate::wording::{listed, plural};
use crate::{Cause, Operator, Pod, Pool, Requirement};

/// Finds out why the pods of one group have no place.
pub(super) struct Diagnosis<'l, 'm> {
    pub(super) draft: &'l DraftPlan<'m>,
    pub(super) pod: &'l Pod,
    pub(super) variant: &'l PodVariant,
}

impl<'m> Diagnosis<'_, 'm> {
    fn profile(&self, offering: &Offering<'_>) -> &'m NodeProfile<'m> {
        &self.draft.model.profiles[offering.profile]
    }

    pub(super) fn of_pool(&self, index: PoolId, offerings: &[&Offering<'m>]) -> Obstacle {
        let pool = &self.draft.model.pools[index];
        let (offerings, narrowed) =
            match can_launch(self.draft, index).and_then(|()| self.suitable(pool, offerings)) {
                Ok(found) => found,
                Err(obstacle) => return obstacle,
            };
        if let Some(replicas) = pool.replicas {
            let reason = format!(
                "pool {} is fixed at {}, with no room left for it",
                pool.name,
                plural(replicas.into(), "node")
            );
            return obstacle(
                Cause::Limit,
                reason,
                format!("raise the replicas of pool {}", pool.name),
            );
        }
        let mut obstacle = out_of_budget(self.draft, pool, offerings);
        if narrowed && obstacle.cause == Cause::Addresses {
            obstacle
                .reason
                .push_str("; its spread or affinity allows no other zone");
        }
        obstacle
    }

    /// The offerings that the pod could use if there were no budget, and whether topology ruled any
    /// out.
    fn suitable<'o>(
        &self,
        pool: &Pool,
        offerings: &[&'o Offering<'m>],
    ) -> Result<(Offerings<'o, 'm>, bool), Obstacle> {
        let (model, pod, name) = (self.draft.model, self.pod, &pool.name);
        let offerings = narrow(
            offerings,
            |offering| self.profile(offering).is_selected_by(pod),
            || self.unselected(pool, offerings),
        )?;
        let offerings = narrow(
            &offerings,
            |offering| self.profile(offering).reaches_volumes_of(pod),
            || {
                let wanted = pod
                    .volume_affinity
                    .iter()
                    .flatten()
                    .flat_map(|term| &term.0);
                let reason = format!(
                    "its volumes need {}, which no node of pool {name} meets",
                    listed(wanted)
                );
                obstacle(
                    Cause::NodeSelector,
                    reason,
                    format!("give pool {name} a subnet where the volumes are"),
                )
            },
        )?;
        if let Some(taint) = self.profile(offerings[0]).untolerated_taint(pod) {
            let reason = format!("it does not tolerate the taint {taint} of pool {name}");
            return Err(obstacle(
                Cause::Taint,
                reason,
                format!(
                    "add a toleration for {}, or a pool without that taint",
                    taint.key
                ),
            ));
        }
        let offerings = large_enough(self.draft, pool, &offerings, &self.variant.need)?;
        let clash = |offering: &Offering<'_>| {
            let daemons = &model.daemons[offering.profile].tallies.on_node;
            self.variant
                .tallies
                .on_node
                .iter()
                .find(|tally| tally.room(daemons.get(tally.counter), 0) == 0)
        };
        let offerings = narrow(
            &offerings,
            |offering| clash(offering).is_none(),
            || match clash(offerings[0]).map(|m| model.counters[m.counter].kind) {
                Some(ConstraintKind::Port(port)) => obstacle(
                    Cause::HostPort,
                    format!("a DaemonSet takes host port {port} on every node of pool {name}"),
                    "use another host port, or keep the DaemonSet off some nodes",
                ),
                _ => obstacle(
                    Cause::Topology,
                    format!(
                        "anti-affinity or spread keeps it from a DaemonSet that runs on every node of pool {name}"
                    ),
                    "narrow the rule's label selector",
                ),
            },
        )?;
        self.in_topology(pool, available(pool, offerings)?)
    }

    /// The second half of [`suitable`](Self::suitable): the tests that look beyond one node.
    fn in_topology<'o>(
        &self,
        pool: &Pool,
        offerings: Offerings<'o, 'm>,
    ) -> Result<(Offerings<'o, 'm>, bool), Obstacle> {
        let (model, name) = (self.draft.model, &pool.name);
        let offerings = narrow(
            &offerings,
            |offering| self.missing_key(offering.profile).is_none(),
            || {
                let key = self.missing_key(offerings[0].profile).unwrap_or_default();
                let reason = format!(
                    "nodes of pool {name} lack the label {key}, which is the topologyKey of its spread or affinity"
                );
                obstacle(
                    Cause::Topology,
                    reason,
                    format!("correct the topologyKey, or give pool {name} that label"),
                )
            },
        )?;
        let offerings = narrow(
            &offerings,
            |offering| {
                self.variant.profiles.contains(offering.profile)
                    && self.variant.need.fits(&offering.usable)
            },
            || {
                let minimums =
                    type_minimums(pool).map(|(key, least)| format!("{least} values of {key}"));
                let reason = format!(
                    "pool {name} asks through minValues for {}, and fewer can hold the pod",
                    listed(minimums)
                );
                obstacle(
                    Cause::Resources,
                    reason,
                    format!("lower minValues, or allow more types in pool {name}"),
                )
            },
        )?;
        let mut by_profile = BTreeMap::new();
        for offering in &offerings {
            by_profile.entry(offering.profile).or_insert_with(|| {
                self.topology_obstacle(
                    offering.profile,
                    &model.daemons[offering.profile].tallies.on_node,
                )
            });
        }
        let admitted: Vec<_> = offerings
            .iter()
            .copied()
            .filter(|offering| by_profile[&offering.profile].is_none())
            .collect();
        match by_profile.into_values().flatten().next() {
            Some(obstacle) if admitted.is_empty() => Err(obstacle),
            refusal => Ok((admitted, refusal.is_some())),
        }
    }

    fn unselected(&self, pool: &Pool, offerings: &[&Offering<'m>]) -> Obstacle {
        let selector = crate::Selector::from_labels(&self.pod.node_selector);
        let terms = self.pod.node_affinity.iter().flat_map(|term| &term.0);
        let all: Vec<&Requirement> = selector.0.iter().chain(terms).collect();
        let name = &pool.name;
        let Some(unmet) = all.iter().find(|r| {
            !offerings
                .iter()
                .any(|offering| self.profile(offering).meets(r))
        }) else {
            let reason = format!("no node of pool {name} has all of {}", listed(all));
            return obstacle(
                Cause::NodeSelector,
                reason,
                format!("loosen its node selector or affinity, or widen pool {name}"),
            );
        };
        if unmet.operator == Operator::In
            && [crate::keys::NODE_NAME, crate::keys::HOSTNAME].contains(&unmet.key.as_str())
        {
            let reason = format!(
                "it is tied to the node {}, which is missing or cannot take it",
                listed(&unmet.values)
            );
            return obstacle(
                Cause::NodeSelector,
                reason,
                "make room on that node, or let it run on others",
            );
        }
        let values: BTreeSet<_> = offerings
            .iter()
            .filter_map(|offering| self.profile(offering).label(&unmet.key))
            .collect();
        let has = if values.is_empty() {
            "no such label".to_owned()
        } else {
            listed(values)
        };
        let reason = format!("it asks for {unmet}, and pool {name} has {has}");
        obstacle(
            Cause::NodeSelector,
            reason,
            format!("change its node selector or affinity, or let a pool offer {unmet}"),
        )
    }

    fn missing_key(&self, profile: ProfileId) -> Option<&str> {
        let spreads = self
            .pod
            .spread
            .iter()
            .filter(|spread| spread.required)
            .map(|spread| &spread.topology_key);
        let mut keys = spreads
            .chain(self.pod.affinity.iter().map(|term| &term.topology_key))
            .map(String::as_str);
        keys.find(|key| {
            *key != crate::keys::HOSTNAME && self.draft.model.profiles[profile].label(key).is_none()
        })
    }

    /// The constraint between pods that keeps one more off a node with these tallies of this
    /// profile.
    fn topology_obstacle(
        &self,
        profile: ProfileId,
        on_node: &crate::tallies::Tallies,
    ) -> Option<Obstacle> {
        let (draft, model) = (self.draft, self.draft.model);
        let key = |counter: CounterId| model.domain_maps[model.counters[counter].domain_map].key;
        let refusing = self.variant.tallies.in_domains.iter().find(|tally| {
            let present = model
                .domain(tally.counter, profile)
                .map(|domain| draft.topology[tally.counter].domains[domain]);
            present.is_some_and(|present| tally.room(present, draft.floor(tally.counter)) == 0)
        });
        if let Some(tally) = refusing {
            let (key, counts) = (key(tally.counter), &draft.topology[tally.counter]);
            let domains = counts.open.iter().filter(|open| **open).count();
            return Some(match model.counters[tally.counter].kind {
                ConstraintKind::Spread { min_domains } if domains < min_domains as usize => {
                    obstacle(
                        Cause::Topology,
                        format!(
                            "a topology spread asks for {min_domains} values of {key}, and nodes can be had in {domains}"
                        ),
                        "lower minDomains, or let a pool launch in more of them",
                    )
                }
                ConstraintKind::Spread { .. } => obstacle(
                    Cause::Topology,
                    format!(
                        "a topology spread over {key} allows more pods only where no node can be had for them"
                    ),
                    "raise maxSkew, use ScheduleAnyway, or let a pool launch in the emptiest domain",
                ),
                _ => obstacle(
                    Cause::Topology,
                    format!(
                        "pod anti-affinity over {key} rules out every value that it can use ({} in all)",
                        counts.open.len()
                    ),
                    format!(
                        "make the anti-affinity preferred, lower the replicas, or add values of {key}"
                    ),
                ),
            });
        }
        let unmet = self
            .variant
            .affinities
            .iter()
            .find(|affinity| !draft.topology.meets_affinity(**affinity, profile, on_node))?;
        Some(match draft.topology[unmet.counter].total {
            0 => obstacle(
                Cause::Topology,
                "no pod matches its required pod affinity",
                "deploy the pods that it selects, or correct the selector",
            ),
            _ => obstacle(
                Cause::Topology,
                format!(
                    "its pod affinity over {} ties it to pods that have no room beside them",
                    key(unmet.counter)
                ),
                "make the affinity preferred, or lower the requests",
            ),
        })
    }

    /// Counts the existing nodes by what keeps the pod off each.
    pub(super) fn without_pools(&self) -> Obstacle {
        let (draft, model) = (self.draft, self.draft.model);
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for (index, node) in draft.nodes.iter_enumerated() {
            let profile = &model.profiles[node.profile];
            let short = (0..model.dimensions.names.len())
                .find(|at| self.variant.need[*at] > node.free[*at]);
            let why = if !draft.is_open(index) {
                "not schedulable".to_owned()
            } else if !profile.is_selected_by(self.pod) || !profile.reaches_volumes_of(self.pod) {
                "without the labels that it asks for".to_owned()
            } else if let Some(taint) = profile.untolerated_taint(self.pod) {
                format!("with the taint {taint}")
            } else if let Some(at) = short.filter(|at| model.dimensions.is_driver(*at)) {
                format!("at the limit of {} volumes", model.dimensions.names[at])
            } else if let Some(at) = short {
                format!("short of {}", model.dimensions.names[at])
            } else if self.variant.profiles.contains(node.profile)
                && self
                    .variant
                    .tallies
                    .on_node
                    .room_above(&node.tallies, &draft.floors)
                    > 0
                && self
                    .topology_obstacle(node.profile, &node.tallies)
                    .is_none()
            {
                "in a subnet that is out of addresses".to_owned()
            } else {
                "ruled out by host ports, spread or pod affinity".to_owned()
            };
            *counts.entry(why).or_default() += 1;
        }
        let nodes = counts
            .iter()
            .map(|(why, count)| format!("{} {why}", plural(*count, "node")));
        let reason = match counts.is_empty() {
            true => "there is no node, and no NodePool to launch one".to_owned(),
            false => format!(
                "no node can take it ({}), and there is no NodePool to launch one",
                listed(nodes)
            ),
        };
        obstacle(
            Cause::NoPool,
            reason,
            "add a NodePool and an EC2NodeClass, or more nodes",
        )
    }
}
