//! The changes that save further, and take a decision.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use davit_capacity::{
    CapacityType, Catalogue, InstanceType, Labels, Pool, Requirement, Scoring, keys,
};

use super::cluster::Cluster;
use super::report::OptionName;

const ARM: &str = "arm64";
const TYPE_LABELS: &str = "karpenter.k8s.aws/instance-";
const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
const GENERATION: &str = "karpenter.k8s.aws/instance-generation";

/// The cluster with one option taken. `None` if that changes nothing.
pub(super) fn with(option: OptionName, cluster: &Cluster) -> Option<Cluster> {
    let mut cluster = cluster.clone();
    let is_changed = match option {
        OptionName::Spot => allow_spot(&mut cluster),
        OptionName::Arm => {
            let mut is_changed = widen(&mut cluster, |_, other| other.instance.arch == ARM);
            for pods in &mut cluster.groups {
                is_changed |= Arc::make_mut(&mut pods.architectures).insert(ARM.to_owned());
            }
            is_changed
        }
        OptionName::NewerFamilies => widen(&mut cluster, |own, other| {
            other.instance.arch == own.instance.arch && other.generation > own.generation
        }),
        OptionName::MostAllocated => {
            let scoring = &mut cluster.input.options.scoring;
            std::mem::replace(scoring, Scoring::MostAllocated) != Scoring::MostAllocated
        }
    };
    is_changed.then_some(cluster)
}

/// Pods with persistent volumes stay where an interruption cannot take them.
fn allow_spot(cluster: &mut Cluster) -> bool {
    let spot = CapacityType::Spot.as_str();
    let all = [
        spot,
        CapacityType::OnDemand.as_str(),
        CapacityType::Reserved.as_str(),
    ];
    for pool in &mut cluster.input.pools {
        pool.labels.remove(keys::CAPACITY_TYPE);
        pool.requirements
            .retain(|rule| rule.key != keys::CAPACITY_TYPE);
        pool.requirements
            .push(Requirement::one_of(keys::CAPACITY_TYPE, all));
    }
    let mut is_changed = false;
    for pods in cluster.groups.iter_mut().filter(|pods| !pods.has_volumes) {
        is_changed |= Arc::make_mut(&mut pods.capacity_types).insert(spot.to_owned());
    }
    is_changed
}

/// An instance type with what makes another its counterpart.
struct Described<'a> {
    instance: &'a InstanceType,
    labels: Labels,
    generation: u32,
}

impl Described<'_> {
    /// Types of one size class can stand in for each other. Those with accelerators never can.
    fn size_class(&self) -> Option<(&str, u32, bool)> {
        let instance = self.instance;
        let is_plain =
            !instance.bare_metal && instance.gpus.is_none() && instance.accelerators.is_none();
        let category = self.labels.get(CATEGORY).filter(|_| is_plain)?;
        Some((category, instance.vcpus, instance.local_nvme_gb > 0))
    }
}

fn describe(catalogue: &Catalogue) -> Vec<Described<'_>> {
    let described = |instance| {
        let labels = InstanceType::labels(instance);
        let generation = labels.get(GENERATION).and_then(|text| text.parse().ok());
        Described {
            instance,
            generation: generation.unwrap_or(0),
            labels,
        }
    };
    catalogue.types().iter().map(described).collect()
}

fn is_about_types(key: &str) -> bool {
    key.starts_with(TYPE_LABELS) || [keys::INSTANCE_TYPE, keys::ARCH].contains(&key)
}

/// Lets each pool also launch those types of the same size class that `is_wanted` takes for a
/// counterpart of one of its own. Returns whether any pool gains a type.
fn widen(
    cluster: &mut Cluster,
    is_wanted: impl Fn(&Described<'_>, &Described<'_>) -> bool,
) -> bool {
    let types = describe(&cluster.input.catalogue);
    let mut by_class = HashMap::<_, Vec<_>>::new();
    for own in &types {
        by_class.entry(own.size_class()).or_default().push(own);
    }
    by_class.remove(&None);
    let mut is_changed = false;
    for pool in &mut cluster.input.pools {
        let allowed: Vec<_> = types.iter().filter(|own| allows(pool, own)).collect();
        let mut names: BTreeSet<_> = allowed.iter().map(|own| &own.instance.name).collect();
        for own in &allowed {
            let others = by_class.get(&own.size_class()).into_iter().flatten();
            let wanted = others.filter(|other| is_wanted(own, other));
            names.extend(wanted.map(|other| &other.instance.name));
        }
        if names.len() > allowed.len() {
            is_changed = true;
            pool.labels.retain(|key, _| !is_about_types(key));
            pool.requirements.retain(|rule| !is_about_types(&rule.key));
            pool.requirements
                .push(Requirement::one_of(keys::INSTANCE_TYPE, names));
        }
    }
    is_changed
}

fn allows(pool: &Pool, own: &Described<'_>) -> bool {
    let mut rules = pool.requirements.iter();
    let mut labels = pool.labels.iter();
    rules.all(|rule| !is_about_types(&rule.key) || rule.matches(&own.labels))
        && labels.all(|(key, value)| !is_about_types(key) || own.labels.get(key) == Some(value))
}
