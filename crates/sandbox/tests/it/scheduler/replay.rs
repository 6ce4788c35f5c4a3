//! A plan's nodes and pods, put before the real kube-scheduler.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use davit_capacity::{Plan, format_quantity, keys};
use davit_sandbox::Sandbox;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::mix::{Mix, REPLAY, Workload};

pub(crate) type Fallible<T> = Result<T, Box<dyn Error>>;

pub(crate) const MIXES: u64 = 30;
/// Longer than kube-scheduler's longest back-off, so that nothing more is to come.
const QUIET: Duration = Duration::from_secs(12);
const WAIT_LIMIT: Duration = Duration::from_secs(900);

/// One set of a plan's nodes, with a namespace of its own.
pub(crate) struct Replay<'a> {
    pub(crate) name: String,
    pub(crate) mix: &'a Mix,
    pub(crate) plan: &'a Plan,
}

impl Replay<'_> {
    pub(crate) fn node_name(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    pub(crate) fn run(&self, sandbox: &Sandbox, pods: Vec<Value>) -> Fallible<()> {
        let within = |kind: &str| format!("/api/v1/namespaces/{}/{kind}", self.name);
        create(
            sandbox,
            "/api/v1/namespaces",
            vec![json!({"metadata": {"name": self.name}})],
        )?;
        // A Service turns on kube-scheduler's default spread, as a ReplicaSet would.
        let services = self.mix.workloads.iter().map(|workload| {
            json!({"metadata": {"name": workload.name}, "spec": {"clusterIP": "None", "selector": workload.labels()}})
        });
        create(sandbox, &within("services"), services.collect())?;
        let nodes = 0..self.plan.new_nodes.len();
        create(
            sandbox,
            "/api/v1/nodes",
            nodes.clone().map(|index| self.node(index)).collect(),
        )?;
        let daemons = nodes.map(|index| {
            let mut pod = self.pod(&self.mix.daemon);
            pod["spec"]["nodeName"] = json!(self.node_name(index));
            pod
        });
        create(sandbox, &within("pods"), daemons.collect())?;
        create(sandbox, &within("pods"), pods)
    }

    fn node(&self, index: usize) -> Value {
        let planned = &self.plan.new_nodes[index];
        let mut labels = (*planned.labels).clone();
        labels.insert(keys::HOSTNAME.to_owned(), self.node_name(index));
        let room: BTreeMap<_, _> = planned
            .allocatable
            .iter()
            .map(|(name, n)| (name, format_quantity(name, n)))
            .collect();
        json!({
            "metadata": {"name": self.node_name(index), "labels": labels},
            "spec": {"taints": [{"key": REPLAY, "value": self.name, "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room},
        })
    }

    pub(crate) fn pod(&self, workload: &Workload) -> Value {
        let metadata =
            json!({"generateName": format!("{}-", workload.name), "labels": workload.labels()});
        json!({"metadata": metadata, "spec": workload.spec(&self.name)})
    }
}

fn create(sandbox: &Sandbox, path: &str, objects: Vec<Value>) -> Fallible<()> {
    let client = sandbox.client();
    let post = async |object: Value| -> Fallible<()> {
        let request = http::Request::post(path)
            .header("content-type", "application/json")
            .body(serde_json::to_vec(&object)?)?;
        client.request_text(request).await?;
        Ok(())
    };
    sandbox.block_on(
        futures::stream::iter(objects)
            .map(post)
            .buffered(4)
            .try_collect(),
    )
}

/// kube-scheduler's reasons for the pods that it leaves waiting, by replay, once it has tried them
/// all and has come to rest.
pub(crate) fn settled(sandbox: &Sandbox) -> Fallible<BTreeMap<String, Vec<String>>> {
    let (pods, unbound) = (
        kube::Api::<Pod>::all(sandbox.client()),
        ListParams::default().fields("spec.nodeName="),
    );
    let (start, mut last_change, mut last_count) = (Instant::now(), Instant::now(), usize::MAX);
    while start.elapsed() < WAIT_LIMIT {
        sandbox.check()?;
        let listed = sandbox.block_on(pods.list(&unbound))?.items;
        let count = listed.len();
        if count == 0 {
            return Ok(BTreeMap::new());
        }
        let reason = |pod: Pod| {
            Some((
                pod.metadata.namespace?,
                pod.status?.conditions?.pop()?.message?,
            ))
        };
        let reasons: Option<Vec<_>> = listed.into_iter().map(reason).collect();
        match reasons.filter(|_| count == last_count) {
            None => (last_change, last_count) = (Instant::now(), count),
            Some(reasons) if last_change.elapsed() > QUIET => {
                let mut waiting: BTreeMap<_, Vec<_>> = BTreeMap::new();
                // The message goes on to count the nodes of all other replays.
                let brief = |reason: &str| {
                    reason
                        .split(", ")
                        .filter(|part| !part.contains("taint"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                reasons.into_iter().for_each(|(replay, reason)| {
                    waiting.entry(replay).or_default().push(brief(&reason))
                });
                return Ok(waiting);
            }
            Some(_) => {}
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    Err("kube-scheduler did not come to rest".into())
}
