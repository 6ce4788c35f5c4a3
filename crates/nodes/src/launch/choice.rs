//! Which types, in which subnets, a claim's fleet may choose from. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use davit_api::inventory::SubnetRecord;
use davit_api::names::label;
use davit_api::{ClaimPlan, NodeClaim, Reservation, Stored, convert};
use davit_capacity::{
    CapacityType, Catalogue, DaemonSet, InstanceType, Labels, Operator, PODS, Pod, Pool,
    Requirement, Resources, Taint, Usd, keys,
};
use davit_cloud::CapacityReservation;
use kube::ResourceExt;

use super::placement::place_labels;
use crate::backoff::Offering;
use crate::discovery::{Launchable, Network};
use crate::ledger::{AvailableAddresses, reservation};
use crate::stored::TemplateVariant;
use crate::unavailable::UnavailableOfferings;

const MAX_TYPES: usize = 60;
/// EC2's limit on the launch templates of one fleet.
const MAX_SETUPS: usize = 50;

/// What a claim asks for.
pub(super) struct ClaimRequirements {
    /// The claim's own, and one for each requirement that only a label of the user's can meet.
    pub(super) labels: Labels,
    pub(super) plan: ClaimPlan,
    requirements: Vec<Requirement>,
    min_values: Vec<(String, usize)>,
    requests: Resources,
    taints: Vec<Taint>,
}

impl ClaimRequirements {
    pub(super) fn of(claim: &NodeClaim) -> Result<Self, davit_api::Error> {
        if let Some(error) = claim.unsupported().into_iter().next() {
            return Err(error);
        }
        let object = format!("NodeClaim {}", claim.name_any());
        let requirements =
            convert::requirements(&object, "spec.requirements", &claim.spec.requirements)?;
        let requests = claim.spec.resources.as_ref().map(|resources| {
            convert::resources(&object, "spec.resources.requests", &resources.requests)
        });
        let mut labels = claim.labels().clone();
        let class = &claim.spec.node_class_ref;
        if !class.is_davit_only() {
            labels.insert(label::NODE_CLASS.into(), class.name.clone());
        }
        for rule in requirements
            .iter()
            .filter(|rule| !follows_from_machine(&rule.key))
        {
            let suits_all = |value: &&String| {
                requirements
                    .iter()
                    .all(|other| other.key != rule.key || other.allows(Some(value)))
            };
            if let Some(value) = rule
                .values
                .iter()
                .find(suits_all)
                .filter(|_| rule.operator == Operator::In)
            {
                labels
                    .entry(rule.key.clone())
                    .or_insert_with(|| value.clone());
            }
        }
        let min_values = claim.spec.requirements.iter().zip(&requirements);
        Ok(Self {
            labels,
            plan: ClaimPlan::of(claim)?.unwrap_or_default(),
            min_values: min_values
                .filter_map(|(stated, rule)| {
                    Some((rule.key.clone(), stated.min_values?.try_into().ok()?))
                })
                .collect(),
            requests: requests.transpose()?.unwrap_or_default(),
            taints: claim.spec.taints.iter().map(Taint::from).collect(),
            requirements,
        })
    }

    fn allows(&self, key: &str, value: &str) -> bool {
        self.requirements
            .iter()
            .all(|rule| rule.key != key || rule.allows(Some(value)))
    }
}

fn follows_from_machine(key: &str) -> bool {
    key.starts_with("karpenter.k8s.aws/instance-")
        || keys::PLACE.contains(&key)
        || [label::INSTANCE_TYPE, label::ARCH, label::OS].contains(&key)
}

/// The class, the offerings and the addresses that a launch can use.
pub(super) struct LaunchOptions<'a> {
    pub(super) class: &'a Launchable,
    pub(super) sizing: &'a Pool,
    pub(super) catalogue: &'a Catalogue,
    pub(super) network: &'a Network,
    pub(super) daemons: &'a [DaemonSet],
    /// Those of the class that had room when they were last read.
    pub(super) reservations: &'a [&'a CapacityReservation],
    pub(super) region: &'a str,
    pub(super) unavailable: &'a UnavailableOfferings,
    pub(super) room: &'a AvailableAddresses,
}

/// One type in one subnet.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    pub(super) instance_type: String,
    pub(super) subnet: String,
    pub(super) setup: TemplateVariant,
    reservation: Reservation,
    /// With overlays.
    price: Usd,
    /// What EC2 ranks it by.
    list_price: Usd,
}

#[derive(Debug)]
pub(super) struct Choices {
    pub(super) capacity_type: CapacityType,
    pub(super) choices: Vec<Choice>,
    /// Enough for whichever of them the fleet takes.
    pub(super) reservation: Reservation,
}

/// Why there is no choice, from the least telling reason to the most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NoChoice {
    NoMatch(String),
    Unavailable(String),
    Addresses(String),
}

/// A type that suits the claim, wherever it runs.
struct MatchingType<'a> {
    instance: &'a InstanceType,
    labels: Labels,
    setup: TemplateVariant,
}

/// A capacity reservation comes first, and then spot where the claim names it. `maxPods` is lowered
/// only if no subnet has room otherwise, and never below the pods that the claim is for.
pub(super) fn choose(
    demand: &ClaimRequirements,
    options: &LaunchOptions<'_>,
) -> Result<Choices, NoChoice> {
    let matching_types = matching_types(demand, options);
    let names_capacity_type = demand
        .requirements
        .iter()
        .any(|rule| rule.key == label::CAPACITY_TYPE);
    let spot = names_capacity_type.then_some(CapacityType::Spot);
    let reserved = options.reservations.iter();
    let for_sale = spot.into_iter().chain([CapacityType::OnDemand]);
    let ways = (reserved.map(|own| (CapacityType::Reserved, Some(*own))))
        .chain(for_sale.map(|bought| (bought, None)))
        .filter(|(bought, _)| demand.allows(label::CAPACITY_TYPE, bought.as_str()));
    let mut no_choice = NoChoice::NoMatch("no instance type that is offered in the class's zones meets the claim's requirements and requests".into());
    let planned = demand.plan.labels.get(keys::RESERVATION_ID);
    if let Some(id) = planned.filter(|id| options.reservations.iter().all(|own| own.id != **id)) {
        no_choice = NoChoice::Unavailable(format!(
            "the capacity reservation {id} is used up, or has ended"
        ));
    }
    for (capacity_type, capacity_reservation) in ways {
        for may_lower in [false, true] {
            let mut search = Search {
                demand,
                options,
                capacity_type,
                capacity_reservation,
                may_lower,
                no_choice: &mut no_choice,
            };
            let mut found = cheapest(search.every_zone(&matching_types));
            if found.is_empty() {
                continue;
            }
            if let Some(problem) = too_few_values(demand, &matching_types, &found)
                && capacity_reservation.is_none()
            {
                no_choice = no_choice.max(NoChoice::Unavailable(problem));
                continue;
            }
            drop_false_bargains(&demand.plan, capacity_type, &mut found);
            let mut reservation = Reservation::default();
            for choice in &found {
                reservation.cover(&choice.reservation);
            }
            return Ok(Choices {
                capacity_type,
                choices: found,
                reservation,
            });
        }
    }
    Err(no_choice)
}

fn matching_types<'a>(
    demand: &ClaimRequirements,
    options: &LaunchOptions<'a>,
) -> Vec<MatchingType<'a>> {
    let named = options
        .catalogue
        .types()
        .iter()
        .filter(|instance| demand.allows(label::INSTANCE_TYPE, &instance.name));
    let suitable = named.filter_map(|instance| {
        let mut labels = demand.labels.clone();
        labels.extend(instance.labels());
        let mut rules = demand
            .requirements
            .iter()
            .chain(&options.sizing.requirements)
            .filter(|rule| !keys::PLACE.contains(&rule.key.as_str()));
        let mut allocatable = options
            .sizing
            .node_size(instance, &options.network.cni)
            .allocatable;
        let usual = u32::try_from(allocatable.get(PODS)).ok()?;
        let max_pods = match demand.plan.max_pods.get(&instance.name) {
            _ if options.sizing.fixed_max_pods => usual,
            Some(planned) => usual.min(*planned),
            // A pod slot that no address comes with would only trap a pod.
            None => {
                let on_host = options.daemons.iter().filter(|daemon| {
                    daemon.pod.host_network && runs_on(&daemon.pod, &labels, &demand.taints)
                });
                let on_host = u32::try_from(on_host.count()).unwrap_or(0);
                usual.min(
                    options
                        .network
                        .cni
                        .pod_addresses(instance)
                        .saturating_add(on_host),
                )
            }
        };
        allocatable.set(PODS, max_pods.into());
        let fits = demand
            .requests
            .iter()
            .all(|(name, amount)| amount <= allocatable.get(name));
        let image = options
            .class
            .image_for(&labels)
            .filter(|_| fits && rules.all(|rule| rule.matches(&labels)))?;
        Some(MatchingType {
            instance,
            setup: TemplateVariant {
                image: image.to_owned(),
                max_pods,
                capacity_reservation: None,
            },
            labels,
        })
    });
    suitable.collect()
}

fn runs_on(daemon: &Pod, labels: &Labels, taints: &[Taint]) -> bool {
    daemon
        .node_selector
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
        && (daemon.node_affinity.is_empty()
            || daemon.node_affinity.iter().any(|term| term.matches(labels)))
        && taints.iter().all(|taint| {
            daemon
                .tolerations
                .iter()
                .any(|toleration| toleration.tolerates(taint))
        })
}

/// One search for choices, for one capacity type.
struct Search<'a> {
    demand: &'a ClaimRequirements,
    options: &'a LaunchOptions<'a>,
    capacity_type: CapacityType,
    capacity_reservation: Option<&'a CapacityReservation>,
    may_lower: bool,
    no_choice: &'a mut NoChoice,
}

impl Search<'_> {
    /// A fleet takes one subnet in each zone: the planned one, or else the emptiest that will do.
    fn every_zone(&mut self, matching_types: &[MatchingType<'_>]) -> Vec<Choice> {
        let (demand, options) = (self.demand, self.options);
        let mut zones: BTreeMap<&str, Vec<&SubnetRecord>> = BTreeMap::new();
        for subnet in options
            .class
            .subnets
            .iter()
            .filter_map(|id| options.network.subnet(id))
        {
            let place = self.place(subnet);
            let mut rules = demand
                .requirements
                .iter()
                .filter(|rule| keys::PLACE.contains(&rule.key.as_str()));
            let contradicts = |(key, value): (&String, &String)| {
                demand.labels.get(key).is_some_and(|own| own != value)
            };
            if rules.all(|rule| rule.matches(&place)) && !place.iter().any(contradicts) {
                zones.entry(&subnet.zone).or_default().push(subnet);
            }
        }
        let mut found = Vec::new();
        for subnets in zones.values_mut() {
            subnets.sort_by_key(|subnet| {
                (
                    demand.plan.subnet.as_ref() != Some(&subnet.id),
                    Reverse(options.room.of(&subnet.id).addresses),
                )
            });
            for subnet in subnets {
                let before = found.len();
                let mut labels = demand.labels.clone();
                labels.extend(self.place(subnet));
                found.extend(
                    matching_types
                        .iter()
                        .filter_map(|matching| self.choice(matching, subnet, &labels)),
                );
                if found.len() > before {
                    break;
                }
            }
        }
        found
    }

    fn place(&self, subnet: &SubnetRecord) -> Labels {
        let id = self.capacity_reservation.map(|own| own.id.as_str());
        place_labels(subnet, self.options.region, self.capacity_type, id)
    }

    /// `labels` are those that the node would have there, whatever its type.
    fn choice(
        &mut self,
        matching: &MatchingType<'_>,
        subnet: &SubnetRecord,
        labels: &Labels,
    ) -> Option<Choice> {
        let (instance, zone) = (matching.instance, &subnet.zone);
        let is_held = (self.capacity_reservation)
            .is_none_or(|own| own.instance_type == instance.name && own.zone == *zone);
        if !is_held || !instance.is_offered(zone, self.capacity_type) {
            return None;
        }
        let offering = Offering {
            class: &self.options.class.name,
            instance_type: &instance.name,
            zone,
            capacity_type: self.capacity_type,
        };
        let fitted = match self.options.unavailable.cause(offering) {
            Some(cause) => Err(NoChoice::Unavailable(cause.to_owned())),
            None => self.fit(matching, subnet),
        };
        let (max_pods, reservation) = fitted
            .map_err(|no_choice| *self.no_choice = no_choice.max(self.no_choice.clone()))
            .ok()?;
        Some(Choice {
            instance_type: instance.name.clone(),
            subnet: subnet.id.clone(),
            setup: TemplateVariant {
                max_pods,
                capacity_reservation: self.capacity_reservation.map(|own| own.id.clone()),
                ..matching.setup.clone()
            },
            reservation,
            price: (self.options.catalogue)
                .instance_price(instance, zone, self.capacity_type, labels)
                .unwrap_or(Usd(u64::MAX)),
            list_price: instance
                .price(zone, self.capacity_type)
                .unwrap_or(Usd(u64::MAX)),
        })
    }

    /// The highest `maxPods` that the subnet has room for.
    fn fit(
        &self,
        matching: &MatchingType<'_>,
        subnet: &SubnetRecord,
    ) -> Result<(u32, Reservation), NoChoice> {
        let (options, instance, most) = (self.options, matching.instance, matching.setup.max_pods);
        let least = match u32::try_from(self.demand.requests.get(PODS)) {
            // A Custom class's user data is not ours to put a cap in.
            Ok(pods @ 1..) if self.may_lower && !options.sizing.fixed_max_pods => pods.min(most),
            _ => most,
        };
        let needs = |max_pods| {
            let needs = reservation(
                &options.network.cni,
                instance,
                subnet,
                max_pods,
                self.demand.plan.host_network_pods,
            );
            needs.ok_or_else(|| {
                NoChoice::Addresses(format!(
                    "no ENIConfig names a subnet for pods in {}",
                    subnet.zone
                ))
            })
        };
        if let Some((short, wanted)) = options.room.shortfall(&needs(least)?) {
            let (name, left) = (&instance.name, options.room.of(short));
            return Err(NoChoice::Addresses(if wanted.addresses > left.addresses {
                format!(
                    "{short}: a {name} needs at least {} addresses, {} are left",
                    wanted.addresses, left.addresses
                )
            } else {
                format!(
                    "{short}: a {name} needs at least {} /28 prefixes, {} are left",
                    wanted.prefixes, left.prefixes
                )
            }));
        }
        for max_pods in (least + 1..=most).rev() {
            let wanted = needs(max_pods)?;
            if options.room.shortfall(&wanted).is_none() {
                return Ok((max_pods, wanted));
            }
        }
        Ok((least, needs(least)?))
    }
}

fn cheapest(mut found: Vec<Choice>) -> Vec<Choice> {
    found.sort_by_key(|choice| choice.price);
    let (mut types, mut setups) = (BTreeSet::new(), BTreeSet::new());
    found.retain(|choice| {
        let is_kept = (types.len() < MAX_TYPES || types.contains(&choice.instance_type))
            && (setups.len() < MAX_SETUPS || setups.contains(&choice.setup));
        if is_kept {
            types.insert(choice.instance_type.clone());
            setups.insert(choice.setup.clone());
        }
        is_kept
    });
    found
}

/// A fleet goes by list prices, and knows nothing of overlays and commitments. So it is not offered
/// what it would take in place of the best of `found`, which is ordered by price. If EC2 refuses
/// that one, the next attempt has the others.
fn drop_false_bargains(plan: &ClaimPlan, capacity_type: CapacityType, found: &mut Vec<Choice>) {
    let covered = found.iter().find(|choice| {
        plan.covered
            && capacity_type == CapacityType::OnDemand
            && choice.instance_type == plan.instance_type
    });
    let is_covered = covered.is_some();
    let Some(best) = covered.or(found.first()).cloned() else {
        return;
    };
    found.retain(|choice| {
        let is_as_good = !is_covered && choice.price == best.price;
        choice.list_price > best.list_price
            || choice.instance_type == best.instance_type
            || is_as_good
    });
}

fn too_few_values(
    demand: &ClaimRequirements,
    matching_types: &[MatchingType<'_>],
    found: &[Choice],
) -> Option<String> {
    let kept = || {
        matching_types.iter().filter(|matching| {
            found
                .iter()
                .any(|choice| choice.instance_type == matching.instance.name)
        })
    };
    let mut of_types = demand
        .min_values
        .iter()
        .filter(|(key, _)| !keys::PLACE.contains(&key.as_str()));
    of_types.find_map(|(key, wanted)| {
        let values: BTreeSet<_> = kept()
            .filter_map(|matching| matching.labels.get(key))
            .collect();
        (values.len() < *wanted).then(|| {
            format!(
                "minValues asks for {wanted} values of {key}, and {} can be had",
                values.len()
            )
        })
    })
}
