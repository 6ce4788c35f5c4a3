//! The tests that keep one group's pods off a pool or off the present nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Obstacle, Offers, available, barren, large_enough, listed, narrow, obstacle, out_of_budget,
    plural,
};
use crate::model::{Kind, Offer, Role, Site, type_minimums};
use crate::planner::layout::Layout;
use crate::{Cause, Operator, Pod, Pool, Requirement};

/// The case of one group.
pub(super) struct Inquiry<'l, 'm> {
    pub(super) layout: &'l Layout<'m>,
    pub(super) pod: &'l Pod,
    pub(super) kind: &'l Kind,
}

impl<'m> Inquiry<'_, 'm> {
    fn site(&self, offer: &Offer<'_>) -> &'m Site<'m> {
        &self.layout.model.sites[offer.site]
    }

    pub(super) fn of_pool(&self, index: usize, offers: &[&Offer<'m>]) -> Obstacle {
        let pool = &self.layout.model.input.pools[index];
        let (offers, narrowed) =
            match barren(self.layout, index).and_then(|()| self.suitable(pool, offers)) {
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
        let mut obstacle = out_of_budget(self.layout, pool, offers);
        if narrowed && obstacle.cause == Cause::Addresses {
            obstacle
                .reason
                .push_str("; its spread or affinity allows no other zone");
        }
        obstacle
    }

    /// The offers that the pod could use if there were no budget, and whether topology ruled any out.
    fn suitable<'o>(
        &self,
        pool: &Pool,
        offers: &[&'o Offer<'m>],
    ) -> Result<(Offers<'o, 'm>, bool), Obstacle> {
        let (model, pod, name) = (self.layout.model, self.pod, &pool.name);
        let offers = narrow(
            offers,
            |offer| self.site(offer).is_selected_by(pod),
            || self.unselected(pool, offers),
        )?;
        let offers = narrow(
            &offers,
            |offer| self.site(offer).reaches_volumes_of(pod),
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
        if let Some(taint) = self.site(offers[0]).barring_taint(pod) {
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
        let offers = large_enough(self.layout, pool, &offers, &self.kind.need)?;
        let clash = |offer: &Offer<'_>| {
            let daemons = &model.daemons[offer.site].marks.node;
            self.kind
                .marks
                .node
                .iter()
                .find(|mark| mark.room(daemons.get(mark.counter), 0) == 0)
        };
        let offers = narrow(
            &offers,
            |offer| clash(offer).is_none(),
            || match clash(offers[0]).map(|m| model.counters[m.counter].role) {
                Some(Role::Port(port)) => obstacle(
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
        self.in_topology(pool, available(pool, offers)?)
    }

    /// The second half of [`suitable`](Self::suitable): the tests that look beyond one node.
    fn in_topology<'o>(
        &self,
        pool: &Pool,
        offers: Offers<'o, 'm>,
    ) -> Result<(Offers<'o, 'm>, bool), Obstacle> {
        let (model, name) = (self.layout.model, &pool.name);
        let offers = narrow(
            &offers,
            |offer| self.missing_key(offer.site).is_none(),
            || {
                let key = self.missing_key(offers[0].site).unwrap_or_default();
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
        let offers = narrow(
            &offers,
            |offer| self.kind.sites.contains(offer.site) && self.kind.need.fits(&offer.usable),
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
        let mut by_site = BTreeMap::new();
        for offer in &offers {
            by_site.entry(offer.site).or_insert_with(|| {
                self.topology(offer.site, &model.daemons[offer.site].marks.node)
            });
        }
        let admitted: Vec<_> = offers
            .iter()
            .copied()
            .filter(|offer| by_site[&offer.site].is_none())
            .collect();
        match by_site.into_values().flatten().next() {
            Some(obstacle) if admitted.is_empty() => Err(obstacle),
            refusal => Ok((admitted, refusal.is_some())),
        }
    }

    fn unselected(&self, pool: &Pool, offers: &[&Offer<'m>]) -> Obstacle {
        let selector = crate::Selector::from_labels(&self.pod.node_selector);
        let terms = self.pod.node_affinity.iter().flat_map(|term| &term.0);
        let all: Vec<&Requirement> = selector.0.iter().chain(terms).collect();
        let name = &pool.name;
        let Some(unmet) = all
            .iter()
            .find(|r| !offers.iter().any(|offer| self.site(offer).meets(r)))
        else {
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
        let values: BTreeSet<_> = offers
            .iter()
            .filter_map(|offer| self.site(offer).label(&unmet.key))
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

    fn missing_key(&self, site: usize) -> Option<&str> {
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
            *key != crate::keys::HOSTNAME && self.layout.model.sites[site].label(key).is_none()
        })
    }

    /// The rule between pods that keeps one more off a node with these marks at this site.
    fn topology(&self, site: usize, on_node: &crate::marks::Marks) -> Option<Obstacle> {
        let (layout, model) = (self.layout, self.layout.model);
        let key = |counter: usize| model.views[model.counters[counter].view].key;
        let refusing = self.kind.marks.wide.iter().find(|mark| {
            let present = model
                .domain(mark.counter, site)
                .map(|domain| layout.tallies[mark.counter].domains[domain]);
            present.is_some_and(|present| mark.room(present, layout.floor(mark.counter)) == 0)
        });
        if let Some(mark) = refusing {
            let (key, tally) = (key(mark.counter), &layout.tallies[mark.counter]);
            let domains = tally.open.iter().filter(|open| **open).count();
            return Some(match model.counters[mark.counter].role {
                Role::Spread { min_domains } if domains < min_domains as usize => obstacle(
                    Cause::Topology,
                    format!(
                        "a topology spread asks for {min_domains} values of {key}, and nodes can be had in {domains}"
                    ),
                    "lower minDomains, or let a pool launch in more of them",
                ),
                Role::Spread { .. } => obstacle(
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
                        tally.open.len()
                    ),
                    format!(
                        "make the anti-affinity preferred, lower the replicas, or add values of {key}"
                    ),
                ),
            });
        }
        let lonely = self
            .kind
            .company
            .iter()
            .find(|company| !layout.tallies.has_company(**company, site, on_node))?;
        Some(match layout.tallies[lonely.counter].total {
            0 => obstacle(
                Cause::Topology,
                "no pod matches its required pod affinity",
                "deploy the pods that it selects, or correct the selector",
            ),
            _ => obstacle(
                Cause::Topology,
                format!(
                    "its pod affinity over {} ties it to pods that have no room beside them",
                    key(lonely.counter)
                ),
                "make the affinity preferred, or lower the requests",
            ),
        })
    }

    /// Counts the existing nodes by what keeps the pod off each.
    pub(super) fn without_pools(&self) -> Obstacle {
        let (layout, model) = (self.layout, self.layout.model);
        let mut counts: BTreeMap<String, u64> = BTreeMap::new();
        for (index, berth) in layout.berths.iter().enumerate() {
            let site = &model.sites[berth.site];
            let short =
                (0..model.dimensions.0.len()).find(|at| self.kind.need[*at] > berth.free[*at]);
            let why = if !layout.is_open(index) {
                "not schedulable".to_owned()
            } else if !site.is_selected_by(self.pod) || !site.reaches_volumes_of(self.pod) {
                "without the labels that it asks for".to_owned()
            } else if let Some(taint) = site.barring_taint(self.pod) {
                format!("with the taint {taint}")
            } else if let Some(at) = short {
                format!("short of {}", model.dimensions.0[at])
            } else if self.kind.sites.contains(berth.site)
                && self.kind.marks.node.room(&berth.marks, &layout.floors) > 0
                && self.topology(berth.site, &berth.marks).is_none()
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
