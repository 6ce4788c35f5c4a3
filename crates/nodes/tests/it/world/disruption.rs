//! What the tests of removing and replacing nodes ask of a world.

use std::time::Duration;

use davit_api::NodeClaim;
use davit_api::names::{annotation, condition, label};
use davit_capacity::{Catalogue, Input, Pod, PodGroup, Pool, Requirement, Usd};
use davit_nodes::Options;
use davit_nodes::cluster::{Kind, Object};
use davit_nodes::inspect::{Explanation, Inspector};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::store::metadata;
use super::{Workload, World, account, pool, with};

/// Their prices are in proportion to their sizes.
pub(crate) const C6A: [&str; 4] = ["c6a.large", "c6a.xlarge", "c6a.2xlarge", "c6a.4xlarge"];

pub(crate) fn pool_with(disruption: Value) -> Value {
    with(pool(), "/spec/disruption", disruption)
}

/// A claim's `davit.dev/disruption`, or `null`.
pub(crate) fn disruption_state(claim: &NodeClaim) -> Value {
    let text = claim.annotation(annotation::DISRUPTION).unwrap_or("null");
    serde_json::from_str(text).unwrap()
}

pub(crate) fn spot_warning(instance: &str) -> String {
    let detail = json!({"instance-id": instance, "instance-action": "terminate"});
    json!({"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": detail}).to_string()
}

pub(crate) fn instance_id(claim: &NodeClaim) -> &str {
    claim.provider_id().unwrap().rsplit('/').next().unwrap()
}

impl World {
    /// A started world that sells these types, with a scheduler like the real one.
    pub(crate) fn selling(types: &[&str], pool: Value) -> Self {
        let mut world = Self::new(account(types, &[("a", 4000)]));
        world.kubernetes.spreads = true;
        world.options.interruption_queue = Some("notices".into());
        world.apply(pool);
        world.restart();
        world
    }

    /// So many `c6a.large`, each with one pod of `web`, which the pool keeps for now.
    pub(crate) async fn one_pod_each(nodes: usize) -> Self {
        let mut world = Self::selling(&C6A, pool());
        world.deploy(Workload::new("web", 0, 1000, 500));
        for replicas in 1..=nodes {
            world.scale("web", replicas);
            world.until_running(replicas).await;
        }
        world.until_ready(nodes).await;
        world
    }

    pub(crate) fn scale(&mut self, workload: &str, replicas: usize) {
        self.kubernetes
            .scale(&mut self.store.lock(), workload, replicas);
        if let Some(deployment) = self.kubernetes.workloads[workload].deployment() {
            self.apply(deployment);
        }
        self.at_rest = None;
    }

    /// Gives a workload a PodDisruptionBudget.
    pub(crate) fn guard(&mut self, workload: &str, min_available: usize) {
        self.store
            .lock()
            .pod_budgets
            .insert(workload.into(), min_available);
        self.at_rest = None;
    }

    pub(crate) fn edit(&self, kind: Kind, name: &str, change: impl FnOnce(&mut Object)) {
        let mut object = self.get(kind, name).unwrap();
        change(&mut object);
        self.store.lock().put(object);
    }

    pub(crate) fn annotate(&self, kind: Kind, name: &str, key: &str, value: &str) {
        self.edit(kind, name, |object| {
            let annotations = metadata(object).annotations.get_or_insert_default();
            annotations.insert(key.into(), value.into());
        });
    }

    pub(crate) fn taint(&self, node: &str, key: &str) {
        self.edit(Kind::Node, node, |object| {
            let Object::Node(node) = object else {
                unreachable!()
            };
            let taint = Taint {
                key: key.into(),
                effect: "NoSchedule".into(),
                ..Taint::default()
            };
            node.spec.as_mut().unwrap().taints = Some(vec![taint]);
        });
    }

    pub(crate) fn set_ready(&self, node: &str, is_ready: bool) {
        let now = self.now();
        self.edit(Kind::Node, node, |object| {
            let Object::Node(node) = object else {
                unreachable!()
            };
            let ready = &mut node.status.as_mut().unwrap().conditions.as_mut().unwrap()[0];
            ready.status = if is_ready { "True" } else { "Unknown" }.into();
            ready.last_transition_time = Some(Time(now));
        });
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.store.lock().now()
    }

    /// Whether a node is on its way in or out.
    pub(crate) fn is_busy(&self) -> bool {
        self.store.lock().of(Kind::NodeClaim).any(|object| {
            matches!(object, Object::NodeClaim(claim) if !claim.is(condition::READY)
                || claim.metadata.deletion_timestamp.is_some()
                || claim.annotation(annotation::DISRUPTION).is_some_and(|disruption_state| disruption_state.contains("leaving")))
        })
    }

    /// One tick, which comes late if there is nothing to do.
    pub(crate) async fn stride(&mut self) {
        if self
            .at_rest
            .as_ref()
            .is_some_and(|(version, _)| *version == self.store.lock().version)
            && !self.is_busy()
        {
            tokio::time::sleep(Duration::from_secs(29)).await;
        }
        self.tick().await;
    }

    pub(crate) async fn pass_minutes(&mut self, minutes: u64) {
        let end = Instant::now() + Duration::from_mins(minutes);
        while Instant::now() < end {
            self.stride().await;
        }
    }

    pub(crate) fn tainted(&self) -> Vec<String> {
        let is_tainted = |node: &Node| {
            node.spec
                .iter()
                .any(|spec| spec.taints.iter().flatten().count() > 0)
        };
        self.nodes()
            .into_iter()
            .filter(is_tainted)
            .map(|node| node.name_any())
            .collect()
    }

    /// The reason of each disruption that has deleted a claim, in order.
    pub(crate) fn disruption_reasons(&self) -> Vec<String> {
        let objects = self.store.lock();
        let reasons = objects
            .deletions
            .iter()
            .map(|deletion| disruption_state(&deletion.claim)["leaving"]["reason"].take());
        reasons
            .filter_map(|reason| Some(reason.as_str()?.to_owned()))
            .collect()
    }

    pub(crate) fn evictions(&self) -> usize {
        self.store.lock().evicted.len()
    }

    pub(crate) fn forced_deletions(&self) -> usize {
        self.store.lock().forced.len()
    }

    pub(crate) fn deleted_claims(&self) -> usize {
        self.store.lock().deletions.len()
    }

    pub(crate) fn cost(&self) -> f64 {
        let catalogue = Catalogue::embedded();
        let price =
            |claim: &NodeClaim| catalogue.get(claim.label(label::INSTANCE_TYPE)?)?.on_demand;
        self.claims()
            .iter()
            .filter_map(price)
            .sum::<Usd>()
            .dollars()
    }

    /// What the planner would buy for the workloads in an empty cluster, as `davit plan` does.
    pub(crate) fn fresh_cost(&self, types: &[&str]) -> f64 {
        let groups = self.kubernetes.workloads.iter().map(|(name, workload)| {
            let requests = workload
                .requests
                .iter()
                .filter(|(name, _)| *name != "pods")
                .collect();
            let pod = Pod {
                requests,
                spread_by_default: true,
                ..Pod::default()
            };
            PodGroup::new(name, workload.replicas as u32, pod)
        });
        let requirements = vec![Requirement::one_of(
            label::INSTANCE_TYPE,
            types.iter().copied(),
        )];
        let input = Input {
            pods: groups.filter(|group| group.count > 0).collect(),
            pools: vec![Pool {
                requirements,
                ..Pool::new("general")
            }],
            ..Input::default()
        };
        davit_capacity::plan(&input).unwrap().hourly_cost.dollars()
    }

    /// What `davit nodes` would read.
    pub(crate) fn inspector(&self) -> Inspector {
        let objects: Vec<_> = self.store.lock().all.values().cloned().collect();
        Inspector::of(objects, self.published(), self.published())
    }

    pub(crate) fn why(&self, name: &str) -> Explanation {
        self.inspector()
            .explain(name, Options::MIN_SAVING, self.now())
            .unwrap()
    }

    /// For each Node, the word for what keeps or disruptions it.
    pub(crate) fn causes(&self) -> Vec<&'static str> {
        self.nodes()
            .iter()
            .map(|node| self.why(&node.name_any()).node.cause)
            .collect()
    }
}
