//! What follows from the state.

use std::sync::Arc;

use davit_api::convert::{self, Networking, PodBudget};
use davit_api::inventory::LearnedAllocatable;
use davit_api::names::{annotation, label};
use davit_api::{EC2NodeClass, NodePool};
use davit_capacity::{
    CPU, DaemonSet, EPHEMERAL_STORAGE, Labels, MEMORY, Operator, Pod, PodGroup, Pool, Requirement,
};

use super::{PodRecord, State};
use crate::cluster::Key;
use crate::discovery::{Launchable, Resolved};

/// Why a pool cannot launch nodes.
#[derive(Debug)]
pub(crate) enum Unready {
    /// The pool's own fields.
    Invalid(String),
    /// Its class, which is missing, at fault or being deleted.
    Class(String),
    /// Its class has not been looked at yet.
    Unresolved,
}

impl State {
    /// The DaemonSets, with the requests that their namespaces' LimitRanges will add.
    pub(crate) fn daemon_sets(&self) -> Vec<DaemonSet> {
        let converted = self.daemon_sets.iter().filter_map(|(key, template)| {
            let mut template = template.clone();
            let ranges = self
                .container_defaults
                .iter()
                .filter(|(range, _)| range.namespace == key.namespace);
            for (_, defaults) in ranges {
                defaults.apply(template.spec.as_mut()?);
            }
            let set = convert::daemon_set(&key.namespace, &key.name, &template);
            set.inspect_err(|error| tracing::warn!("{error}; the DaemonSet is left out of plans"))
                .ok()
        });
        converted.collect()
    }

    /// A pod where it is, with the volumes that it attaches there.
    pub(crate) fn pod_in_place(&self, key: &Key, pod: &PodRecord) -> PodGroup {
        let mut group = pod.group.clone();
        let volumes = self.storage.attachments(&key.namespace, &pod.volumes);
        if !volumes.is_empty() {
            Arc::make_mut(&mut group.pod).volumes = volumes;
        }
        group
    }

    /// A pod that is to be placed, and so must also reach its volumes.
    pub(crate) fn pod_to_place(&self, key: &Key, pod: &PodRecord) -> PodGroup {
        let mut group = self.pod_in_place(key, pod);
        let affinity = self.storage.affinity(&key.namespace, &pod.volumes);
        if !affinity.is_empty() {
            Arc::make_mut(&mut group.pod).volume_affinity = affinity;
        }
        group
    }

    /// The PodDisruptionBudgets that select a pod, each with its name.
    pub(crate) fn budgets_of<'a>(
        &'a self,
        key: &Key,
        pod: &'a PodRecord,
    ) -> impl Iterator<Item = (&'a String, &'a PodBudget)> + use<'a> {
        let budgets = self.pod_budgets.get(&key.namespace).into_iter().flatten();
        budgets.filter(|(_, budget)| budget.selector.matches(&pod.group.pod.labels))
    }

    pub(crate) fn networking(&self) -> (Networking, Vec<davit_api::Error>) {
        let mut networking = Networking::default();
        let sets = self.daemon_sets.iter();
        let errors = sets.filter_map(|(key, template)| {
            networking
                .add_daemon_set(&key.namespace, &key.name, template)
                .err()
        });
        let errors = errors.collect();
        networking.ignore_parked_aws_node(
            self.nodes.iter().map(|node| &node.facts.labels),
            self.pools.values().map(|pool| &**pool),
        );
        (networking, errors)
    }

    /// What discovery found for this generation of a class.
    pub(crate) fn resolution(&self, class: &EC2NodeClass) -> Option<&Arc<Resolved>> {
        let resolved = self.resolved.get(class.metadata.name.as_deref()?)?;
        resolved.describes(class).then_some(resolved)
    }

    /// Why EC2 refused the dry run of this generation of a class, if it did.
    pub(crate) fn dry_run_refusal(&self, class: &EC2NodeClass) -> Option<&str> {
        let (generation, why) = self.dry_run_refusals.get(class.metadata.name.as_deref()?)?;
        (*generation == class.metadata.generation).then_some(why)
    }

    /// Beside Karpenter, a class matters only if one of davit's own pools names it.
    pub(crate) fn needs_class(&self, name: &str) -> bool {
        let mut pools = self.pools.values();
        !self.is_beside_karpenter
            || pools.any(|pool| pool.spec.template.spec.node_class_ref.name == name)
    }

    /// Beside Karpenter, a pod is served only if it names davit's pools and no other, since Karpenter
    /// could otherwise launch a node for it too.
    pub(crate) fn serves(&self, pod: &Pod) -> bool {
        let is_own = |name: &String| self.pools.contains_key(name);
        let names_own = |rule: &Requirement| {
            rule.key == label::NODE_POOL
                && rule.operator == Operator::In
                && rule.values.iter().all(is_own)
        };
        let terms = &pod.node_affinity;
        !self.is_beside_karpenter
            || pod.node_selector.get(label::NODE_POOL).is_some_and(is_own)
            || (!terms.is_empty() && terms.iter().all(|term| term.0.iter().any(names_own)))
    }

    pub(crate) fn launchable(&self, name: &str) -> Result<Arc<Launchable>, Unready> {
        let class = self
            .classes
            .get(name)
            .ok_or_else(|| Unready::Class(format!("there is no EC2NodeClass {name}")))?;
        if class.metadata.deletion_timestamp.is_some() {
            return Err(Unready::Class(format!(
                "EC2NodeClass {name} is being deleted"
            )));
        }
        let resolved = self.resolution(class).ok_or(Unready::Unresolved)?;
        let launchable = match self.dry_run_refusal(class) {
            Some(refusal) => Err(refusal.to_owned()),
            None => resolved.launchable.clone(),
        };
        launchable.map_err(|problem| {
            Unready::Class(format!("EC2NodeClass {name} is not Ready: {problem}"))
        })
    }

    /// The class's settings for sizing a node with these labels, corrected by overlays and by what
    /// its real nodes have shown.
    pub(crate) fn sizing(&self, class: &Launchable, labels: &Labels) -> Pool {
        let mut sizing = class.sizing.clone();
        sizing.labels.clone_from(labels);
        self.apply_learned(&mut sizing, class);
        sizing
    }

    /// Gives a pool what is known beyond its manifests: overlays, the room in reservations, and the
    /// real sizes and failing offerings that the launches of its class have shown.
    pub(crate) fn apply_learned(&self, pool: &mut Pool, class: &Launchable) {
        if let Some(catalogue) = &self.catalogue {
            pool.overlays = catalogue.overlays().clone();
        }
        pool.reservations = self.capacity_reservations(&class.name);
        pool.blocked = self.unavailable.failing.blocked(&class.name);
        if let Some(learned) = self.learned.get(&class.name) {
            learned.apply_to(pool, &class.hash);
        }
    }

    /// A pool as the planner needs it.
    pub(crate) fn planner_pool(&self, pool: &NodePool) -> Result<Pool, Unready> {
        let problems: Vec<_> = pool
            .unsupported()
            .iter()
            .map(|error| format!("{}: {}", error.field, error.problem))
            .collect();
        if !problems.is_empty() {
            return Err(Unready::Invalid(problems.join("; ")));
        }
        let class = self.launchable(&pool.spec.template.spec.node_class_ref.name)?;
        let mut converted = convert::pool(pool, &class.object, &[])
            .map_err(|error| Unready::Invalid(format!("{}: {}", error.field, error.problem)))?;
        converted.subnets.clone_from(&class.subnets);
        converted.in_use = convert::pool_usage(&converted.name, self.claims.objects());
        self.apply_learned(&mut converted, &class);
        Ok(converted)
    }

    /// Records what the nodes of each class really leave for pods. Returns whether any figure
    /// changed.
    pub(crate) fn learn(&mut self) -> bool {
        let mut is_changed = false;
        for record in self.claims.iter() {
            let claim = &record.claim;
            let class = self.launchable(&claim.spec.node_class_ref.name).ok();
            let class =
                class.filter(|class| claim.annotation(annotation::CLASS_HASH) == Some(&class.hash));
            let node = claim
                .provider_id()
                .and_then(|id| self.nodes.of_machine(id).next());
            let (Some(class), Some(node), Some(kind)) =
                (class, node, claim.label(label::INSTANCE_TYPE))
            else {
                continue;
            };
            let learned = self.learned.entry(class.name.clone()).or_default();
            if learned.class_hash != class.hash {
                *learned = LearnedAllocatable {
                    class_hash: class.hash.clone(),
                    ..LearnedAllocatable::default()
                };
            }
            for resource in [CPU, MEMORY, EPHEMERAL_STORAGE] {
                let amount = node.facts.allocatable.get(resource);
                let known = learned
                    .allocatable
                    .get(kind)
                    .and_then(|amounts| amounts.get(resource));
                if amount > 0 && known.is_none_or(|known| amount < *known) {
                    learned
                        .allocatable
                        .entry(kind.to_owned())
                        .or_default()
                        .insert(resource.to_owned(), amount);
                    is_changed = true;
                }
            }
        }
        is_changed
    }
}
