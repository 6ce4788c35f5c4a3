//! Turns spread constraints, pod affinity and host ports into counters.

use std::collections::BTreeMap;
use std::net::IpAddr;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::counters::{Counter, Counting, Presence, Role, Rule, Rules, View};
use super::sites::Admission;
use crate::bits::BitSet;
use crate::marks::Mark;
use crate::{Labels, Operator, Pod, PodTerm, Selector, Spread, keys};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Selects pods.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Target<'a> {
    selector: &'a Selector,
    namespaces: &'a [String],
    namespace_selector: Option<&'a Selector>,
}

/// A pod counts if all of them select it.
type Targets<'a> = SmallVec<[Target<'a>; 1]>;

impl<'a> Target<'a> {
    fn of(term: &'a PodTerm, owner: &'a Pod) -> Self {
        let own = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Self {
            selector: &term.selector,
            namespaces: if own {
                std::slice::from_ref(&owner.namespace)
            } else {
                &term.namespaces
            },
            namespace_selector: term.namespace_selector.as_ref(),
        }
    }

    fn selects(&self, pod: &Pod, namespaces: &BTreeMap<String, Labels>) -> bool {
        let label = |key: &str| match key {
            NAMESPACE_NAME => Some(pod.namespace.as_str()),
            _ => namespaces.get(&pod.namespace)?.get(key).map(String::as_str),
        };
        let by_label = |selector: &Selector| selector.0.iter().all(|r| r.allows(label(&r.key)));
        (self.namespaces.contains(&pod.namespace) || self.namespace_selector.is_some_and(by_label))
            && self.selector.matches(&pod.labels)
    }
}

/// Collects the counters of all rules, then tells which of them count a pod.
pub(super) struct Counters<'a> {
    pub(super) counters: Vec<Counter>,
    pub(super) views: Vec<View<'a>>,
    namespaces: &'a BTreeMap<String, Labels>,
    /// By counter.
    targets: Vec<Targets<'a>>,
    known: FxHashMap<(Counter, Targets<'a>), usize>,
    known_views: FxHashMap<(&'a str, Option<BitSet>), usize>,
    /// Counters by a label that their pods must have, so that a pod is tested against few.
    by_label: FxHashMap<(&'a str, &'a str), Vec<usize>>,
    unindexed: Vec<usize>,
    /// With no address, the counter of everyone on that port.
    ports: FxHashMap<(u16, &'a str, Option<IpAddr>), usize>,
}

impl<'a> Counters<'a> {
    pub(super) fn new(namespaces: &'a BTreeMap<String, Labels>) -> Self {
        Self {
            counters: Vec::new(),
            views: Vec::new(),
            namespaces,
            targets: Vec::new(),
            known: FxHashMap::default(),
            known_views: FxHashMap::default(),
            by_label: FxHashMap::default(),
            unindexed: Vec::new(),
            ports: FxHashMap::default(),
        }
    }

    /// The rules that a pod enforces for as long as it runs.
    pub(super) fn standing_rules(&mut self, pod: &'a Pod, admission: &Admission<'_, 'a>) -> Rules {
        let mut rules = Rules::new();
        for term in &pod.anti_affinity {
            let view = self.view(&term.topology_key, None, admission);
            let counter = self.counter(
                Role::AntiAffinity,
                false,
                view,
                smallvec![Target::of(term, pod)],
            );
            rules.push(Rule {
                counter,
                skew: 0,
                weight: 0,
            });
        }
        for port in &pod.host_ports {
            let ip = port.ip.filter(|ip| !ip.is_unspecified());
            self.port(port.port, &port.protocol, None, admission);
            let counter = self.port(port.port, &port.protocol, ip, admission);
            rules.push(Rule {
                counter,
                skew: 0,
                weight: 0,
            });
        }
        rules
    }

    /// All rules of a waiting pod, its preferences too.
    pub(super) fn rules(&mut self, pod: &'a Pod, admission: &mut Admission<'_, 'a>) -> Rules {
        let mut rules = self.standing_rules(pod, admission);
        for term in &pod.affinity {
            // kube-scheduler counts only the pods that match every term.
            let targets = pod
                .affinity
                .iter()
                .map(|term| Target::of(term, pod))
                .collect();
            let view = self.view(&term.topology_key, None, admission);
            rules.push(Rule {
                counter: self.counter(Role::Affinity, false, view, targets),
                skew: 0,
                weight: 0,
            });
        }
        for (role, terms) in [
            (Role::Affinity, &pod.preferred_affinity),
            (Role::AntiAffinity, &pod.preferred_anti_affinity),
        ] {
            for preferred in terms {
                let view = self.view(&preferred.term.topology_key, None, admission);
                let counter = self.counter(
                    role,
                    true,
                    view,
                    smallvec![Target::of(&preferred.term, pod)],
                );
                rules.push(Rule {
                    counter,
                    skew: 0,
                    weight: preferred.weight,
                });
            }
        }
        for spread in &pod.spread {
            let counter = self.spread(pod, spread, admission);
            rules.push(Rule {
                counter,
                skew: spread.max_skew.clamp(1, u32::MAX - 1),
                weight: 100,
            });
        }
        rules
    }

    fn spread(
        &mut self,
        pod: &'a Pod,
        spread: &'a Spread,
        admission: &mut Admission<'_, 'a>,
    ) -> usize {
        // A node counts only if it has the keys of all of the pod's constraints of that kind.
        let mut counted = BitSet::full(admission.sites.len());
        for other in pod
            .spread
            .iter()
            .filter(|other| other.required == spread.required)
        {
            let view = self.view(&other.topology_key, None, admission);
            counted.retain(|site| self.views[view].domain[site].is_some());
        }
        if spread.honor_node_affinity {
            counted.intersect(admission.selected(pod));
        }
        if spread.honor_taints {
            counted.intersect(admission.tolerated(pod));
        }
        let view = self.view(&spread.topology_key, Some(counted), admission);
        // An empty selector counts no pod.
        let namespaces = if spread.selector.0.is_empty() {
            &[]
        } else {
            std::slice::from_ref(&pod.namespace)
        };
        let target = Target {
            selector: &spread.selector,
            namespaces,
            namespace_selector: None,
        };
        self.counter(
            Role::Spread {
                min_domains: spread.min_domains,
            },
            !spread.required,
            view,
            smallvec![target],
        )
    }

    fn view(
        &mut self,
        key: &'a str,
        counted: Option<BitSet>,
        admission: &Admission<'_, 'a>,
    ) -> usize {
        *self
            .known_views
            .entry((key, counted))
            .or_insert_with_key(|(_, counted)| {
                let mut domains = FxHashMap::default();
                let domain = admission.sites.iter().enumerate().map(|(index, site)| {
                    let value = if key == keys::HOSTNAME {
                        Some("")
                    } else {
                        site.label(key)
                    };
                    let value = value
                        .filter(|_| counted.as_ref().is_none_or(|sites| sites.contains(index)))?;
                    let next = domains.len();
                    Some(*domains.entry(value).or_insert(next))
                });
                let domain = domain.collect();
                self.views.push(View {
                    key,
                    domain,
                    size: domains.len(),
                });
                self.views.len() - 1
            })
    }

    fn counter(&mut self, role: Role, soft: bool, view: usize, targets: Targets<'a>) -> usize {
        let counter = Counter {
            role,
            soft,
            view,
            per_node: self.views[view].key == keys::HOSTNAME,
        };
        *self
            .known
            .entry((counter, targets))
            .or_insert_with_key(|(_, targets)| {
                let index = self.counters.len();
                let listing = targets[0]
                    .selector
                    .0
                    .iter()
                    .filter(|r| r.operator == Operator::In);
                let sharing =
                    |key: &str, value: &str| self.by_label.get(&(key, value)).map_or(0, Vec::len);
                let rarest = listing
                    .min_by_key(|r| r.values.iter().map(|v| sharing(&r.key, v)).sum::<usize>());
                match rarest {
                    Some(requirement) => requirement.values.iter().for_each(|value| {
                        self.by_label
                            .entry((&requirement.key, value))
                            .or_default()
                            .push(index);
                    }),
                    None => self.unindexed.push(index),
                }
                self.counters.push(counter);
                self.targets.push(targets.clone());
                index
            })
    }

    fn port(
        &mut self,
        port: u16,
        protocol: &'a str,
        ip: Option<IpAddr>,
        admission: &Admission<'_, 'a>,
    ) -> usize {
        let view = self.view(keys::HOSTNAME, None, admission);
        *self.ports.entry((port, protocol, ip)).or_insert_with(|| {
            self.counters.push(Counter {
                role: Role::Port(port),
                soft: false,
                per_node: true,
                view,
            });
            self.targets.push(Targets::new());
            self.counters.len() - 1
        })
    }

    /// The counters that count this pod, in order. Call it only once all rules are known.
    pub(super) fn counting(&self, pod: &'a Pod) -> Counting {
        let indexed = pod
            .labels
            .iter()
            .filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let selects = |counter: &usize| {
            self.targets[*counter]
                .iter()
                .all(|t| t.selects(pod, self.namespaces))
        };
        let mut counting: Counting = indexed
            .flatten()
            .chain(&self.unindexed)
            .copied()
            .filter(selects)
            .collect();
        for port in &pod.host_ports {
            counting.extend([None, port.ip].iter().filter_map(|ip| {
                self.ports
                    .get(&(port.port, port.protocol.as_str(), *ip))
                    .copied()
            }));
        }
        counting.sort_unstable();
        counting.dedup();
        counting
    }

    /// The marks of a pod that these counters count and that follows these rules.
    pub(super) fn presence<'r>(
        &self,
        counting: &[usize],
        rules: impl Iterator<Item = &'r Rule>,
    ) -> Presence {
        let mut presence = Presence::default();
        for counter in counting {
            presence.put(&self.counters, Mark::count(*counter));
        }
        for rule in rules {
            let limit = match self.counters[rule.counter].role {
                Role::Spread { .. } => rule.skew,
                Role::AntiAffinity | Role::Port(_) => u32::from(counting.contains(&rule.counter)),
                Role::Affinity => continue,
            };
            presence.put(&self.counters, Mark::limit(rule.counter, limit));
        }
        presence
    }
}
