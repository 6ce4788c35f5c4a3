//! Turns spread constraints, pod affinity and host ports into counters.

use std::collections::BTreeMap;
use std::net::IpAddr;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use typed_index_collections::TiVec;

use super::counters::{
    Constraint, ConstraintKind, Constraints, Counter, CounterIds, DomainMap, PodTallies,
};
use super::exclusive::{ExclusiveClass, Families};
use super::profiles::ProfileFilter;
use crate::index::{CounterId, DomainMapId, ProfileSet};
use crate::tallies::Tally;
use crate::{Input, Labels, Operator, Pod, PodTerm, Selector, Spread, keys};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The pods that one affinity term or spread constraint selects: by labels, within some namespaces.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PodMatcher<'a> {
    selector: &'a Selector,
    namespaces: &'a [String],
    namespace_selector: Option<&'a Selector>,
}

/// A selector with no requirement.
static EVERY_POD: Selector = Selector(Vec::new());

/// A counter counts a pod if every one of these matchers selects it.
type PodMatchers<'a> = SmallVec<[PodMatcher<'a>; 1]>;

impl<'a> PodMatcher<'a> {
    fn of(term: &'a PodTerm, owner: &'a Pod) -> Self {
        Self {
            selector: &term.selector,
            namespaces: term.namespaces_for(owner),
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

/// Creates one counter for each distinct constraint, so that equal constraints share it. Once every
/// constraint is registered, it tells which counters count a given pod.
pub(super) struct CounterRegistry<'a> {
    pub(super) counters: TiVec<CounterId, Counter>,
    pub(super) domain_maps: TiVec<DomainMapId, DomainMap<'a>>,
    namespaces: &'a BTreeMap<String, Labels>,
    /// The pods that each counter counts.
    targets: TiVec<CounterId, PodMatchers<'a>>,
    known: FxHashMap<(Counter, PodMatchers<'a>), CounterId>,
    known_domain_maps: FxHashMap<(&'a str, Option<ProfileSet>), DomainMapId>,
    /// Counters by a label that their pods must have, so that a pod is tested against few.
    by_label: FxHashMap<(&'a str, &'a str), Vec<CounterId>>,
    unindexed: Vec<CounterId>,
    /// The counters of host ports. The entry without an address counts every pod on that port.
    ports: FxHashMap<(u16, &'a str, Option<IpAddr>), CounterId>,
    families: Families<'a>,
    /// For each family and each binary digit, the counters of a zero and of a one.
    digit_counters: Vec<Vec<[CounterId; 2]>>,
}

impl<'a> CounterRegistry<'a> {
    pub(super) fn new(input: &'a Input) -> Self {
        let families = Families::of(input);
        Self {
            digit_counters: vec![Vec::new(); families.all.len()],
            families,
            counters: TiVec::new(),
            domain_maps: TiVec::new(),
            namespaces: &input.namespaces,
            targets: TiVec::new(),
            known: FxHashMap::default(),
            known_domain_maps: FxHashMap::default(),
            by_label: FxHashMap::default(),
            unindexed: Vec::new(),
            ports: FxHashMap::default(),
        }
    }

    /// The constraints that keep other pods away for as long as this pod runs: required
    /// anti-affinity and host ports.
    pub(super) fn running_constraints(
        &mut self,
        pod: &'a Pod,
        filter: &ProfileFilter<'_, 'a>,
    ) -> Constraints {
        let mut constraints = Constraints::new();
        for term in &pod.anti_affinity {
            let domain_map = self.domain_map(&term.topology_key, None, filter);
            if let Some((family, number)) = self.families.spared_by(term, pod) {
                let digits = self.digit_counters(family, domain_map).iter().enumerate();
                constraints.extend(digits.map(|(digit, pair)| Constraint {
                    counter: pair[1 - (number >> digit & 1)],
                    skew: 0,
                    weight: 0,
                }));
                continue;
            }
            let counter = self.counter(
                ConstraintKind::AntiAffinity,
                false,
                domain_map,
                smallvec![PodMatcher::of(term, pod)],
            );
            constraints.push(Constraint {
                counter,
                skew: 0,
                weight: 0,
            });
        }
        for port in &pod.host_ports {
            let ip = port.ip.filter(|ip| !ip.is_unspecified());
            self.port(port.port, &port.protocol, None, filter);
            let counter = self.port(port.port, &port.protocol, ip, filter);
            constraints.push(Constraint {
                counter,
                skew: 0,
                weight: 0,
            });
        }
        constraints
    }

    /// All constraints of a waiting pod, its preferences too.
    pub(super) fn constraints(
        &mut self,
        pod: &'a Pod,
        filter: &mut ProfileFilter<'_, 'a>,
    ) -> Constraints {
        let mut constraints = self.running_constraints(pod, filter);
        for term in &pod.affinity {
            // kube-scheduler counts only the pods that match every term.
            let targets = pod
                .affinity
                .iter()
                .map(|term| PodMatcher::of(term, pod))
                .collect();
            let domain_map = self.domain_map(&term.topology_key, None, filter);
            constraints.push(Constraint {
                counter: self.counter(ConstraintKind::Affinity, false, domain_map, targets),
                skew: 0,
                weight: 0,
            });
        }
        for (kind, terms) in [
            (ConstraintKind::Affinity, &pod.preferred_affinity),
            (ConstraintKind::AntiAffinity, &pod.preferred_anti_affinity),
        ] {
            for preferred in terms {
                let domain_map = self.domain_map(&preferred.term.topology_key, None, filter);
                let counter = self.counter(
                    kind,
                    true,
                    domain_map,
                    smallvec![PodMatcher::of(&preferred.term, pod)],
                );
                constraints.push(Constraint {
                    counter,
                    skew: 0,
                    weight: preferred.weight,
                });
            }
        }
        for spread in &pod.spread {
            let counter = self.spread(pod, spread, filter);
            constraints.push(Constraint {
                counter,
                skew: spread.max_skew.clamp(1, u32::MAX - 1),
                weight: 100,
            });
        }
        constraints
    }

    fn spread(
        &mut self,
        pod: &'a Pod,
        spread: &'a Spread,
        filter: &mut ProfileFilter<'_, 'a>,
    ) -> CounterId {
        // As in kube-scheduler, a node counts only if it has the topology keys of all the pod's
        // required constraints, or of all its preferred ones.
        let mut counted = ProfileSet::full(filter.profiles.len());
        for other in pod
            .spread
            .iter()
            .filter(|other| other.required == spread.required)
        {
            let domain_map = self.domain_map(&other.topology_key, None, filter);
            counted.retain(|profile| self.domain_maps[domain_map].domain[profile].is_some());
        }
        if spread.honor_node_affinity {
            counted.intersect(filter.selected(pod));
        }
        if spread.honor_taints {
            counted.intersect(filter.tolerated(pod));
        }
        let domain_map = self.domain_map(&spread.topology_key, Some(counted), filter);
        // An empty selector counts no pod.
        let namespaces = if spread.selector.0.is_empty() {
            &[]
        } else {
            std::slice::from_ref(&pod.namespace)
        };
        let target = PodMatcher {
            selector: &spread.selector,
            namespaces,
            namespace_selector: None,
        };
        self.counter(
            ConstraintKind::Spread {
                min_domains: spread.min_domains,
            },
            !spread.required,
            domain_map,
            smallvec![target],
        )
    }

    fn domain_map(
        &mut self,
        key: &'a str,
        counted: Option<ProfileSet>,
        filter: &ProfileFilter<'_, 'a>,
    ) -> DomainMapId {
        *self
            .known_domain_maps
            .entry((key, counted))
            .or_insert_with_key(|(_, counted)| {
                let mut domains = FxHashMap::default();
                let domain = filter.profiles.iter_enumerated().map(|(index, profile)| {
                    let value = if key == keys::HOSTNAME {
                        Some("")
                    } else {
                        profile.label(key)
                    };
                    let value = value.filter(|_| {
                        counted
                            .as_ref()
                            .is_none_or(|profiles| profiles.contains(index))
                    })?;
                    let next = domains.len();
                    Some(*domains.entry(value).or_insert(next))
                });
                let domain = domain.collect();
                self.domain_maps.push_and_get_key(DomainMap {
                    key,
                    domain,
                    size: domains.len(),
                })
            })
    }

    fn counter(
        &mut self,
        kind: ConstraintKind,
        soft: bool,
        domain_map: DomainMapId,
        targets: PodMatchers<'a>,
    ) -> CounterId {
        let counter = Counter {
            kind,
            soft,
            domain_map,
            per_node: self.domain_maps[domain_map].key == keys::HOSTNAME,
        };
        *self
            .known
            .entry((counter, targets))
            .or_insert_with_key(|(_, targets)| {
                let index = self.counters.next_key();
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

    /// The counters of a family's digits, which are made when its first term is registered.
    fn digit_counters(&mut self, family: usize, domain_map: DomainMapId) -> &[[CounterId; 2]] {
        let counter = Counter {
            kind: ConstraintKind::AntiAffinity,
            soft: false,
            per_node: self.domain_maps[domain_map].key == keys::HOSTNAME,
            domain_map,
        };
        while self.digit_counters[family].len() < self.families.digits(family) as usize {
            let pair = [(); 2].map(|()| {
                self.targets.push(PodMatchers::new());
                self.counters.push_and_get_key(counter)
            });
            self.digit_counters[family].push(pair);
        }
        &self.digit_counters[family]
    }

    /// The number of a pod's value in a family; `None` if the family's terms select no such pod.
    fn number_in(&self, family: usize, pod: &Pod) -> Option<usize> {
        let (family, numbers) = &self.families.all[family];
        let matcher = PodMatcher {
            selector: &EVERY_POD,
            namespaces: family.namespaces,
            namespace_selector: family.namespace_selector,
        };
        let is_selected = matcher.selects(pod, self.namespaces)
            && family.requirements.iter().all(|r| r.matches(&pod.labels));
        let number = pod
            .labels
            .get(family.key)
            .and_then(|value| numbers.get(value.as_str()));
        is_selected.then(|| number.copied().unwrap_or(0))
    }

    /// The class of a pod that keeps all other classes of its family off its node.
    pub(super) fn exclusive_class(&self, pod: &'a Pod) -> Option<ExclusiveClass> {
        let on_node = pod
            .anti_affinity
            .iter()
            .filter(|term| term.topology_key == keys::HOSTNAME);
        let mut spared = on_node.filter_map(|term| self.families.spared_by(term, pod));
        spared.find(|(family, number)| self.number_in(*family, pod) == Some(*number))
    }

    fn port(
        &mut self,
        port: u16,
        protocol: &'a str,
        ip: Option<IpAddr>,
        filter: &ProfileFilter<'_, 'a>,
    ) -> CounterId {
        let domain_map = self.domain_map(keys::HOSTNAME, None, filter);
        *self.ports.entry((port, protocol, ip)).or_insert_with(|| {
            self.counters.push(Counter {
                kind: ConstraintKind::Port(port),
                soft: false,
                per_node: true,
                domain_map,
            });
            self.targets.push_and_get_key(PodMatchers::new())
        })
    }

    /// The counters that count this pod, in order. Call it only once all constraints are known.
    pub(super) fn counted_by(&self, pod: &'a Pod) -> CounterIds {
        let indexed = pod
            .labels
            .iter()
            .filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let selects = |counter: &CounterId| {
            self.targets[*counter]
                .iter()
                .all(|t| t.selects(pod, self.namespaces))
        };
        let mut counted_by: CounterIds = indexed
            .flatten()
            .chain(&self.unindexed)
            .copied()
            .filter(selects)
            .collect();
        for port in &pod.host_ports {
            counted_by.extend([None, port.ip].iter().filter_map(|ip| {
                self.ports
                    .get(&(port.port, port.protocol.as_str(), *ip))
                    .copied()
            }));
        }
        for (family, digits) in self.digit_counters.iter().enumerate() {
            if let Some(number) = self.number_in(family, pod) {
                counted_by.extend(
                    digits
                        .iter()
                        .enumerate()
                        .map(|(digit, pair)| pair[number >> digit & 1]),
                );
            }
        }
        counted_by.sort_unstable();
        counted_by.dedup();
        counted_by
    }

    /// The tallies of one pod: it adds one to each counter in `counted_by`, and sets a limit on the
    /// counter of each of its `constraints`.
    pub(super) fn pod_tallies<'r>(
        &self,
        counted_by: &[CounterId],
        constraints: impl Iterator<Item = &'r Constraint>,
    ) -> PodTallies {
        let mut pod_tallies = PodTallies::default();
        for counter in counted_by {
            pod_tallies.put(&self.counters, Tally::count(*counter));
        }
        for constraint in constraints {
            let limit = match self.counters[constraint.counter].kind {
                ConstraintKind::Spread { .. } => constraint.skew,
                ConstraintKind::AntiAffinity | ConstraintKind::Port(_) => {
                    u32::from(counted_by.contains(&constraint.counter))
                }
                ConstraintKind::Affinity => continue,
            };
            pod_tallies.put(&self.counters, Tally::limit(constraint.counter, limit));
        }
        pod_tallies
    }
}
