//! The planner against the real kube-scheduler.
//!
//! Each seeded mix is planned, and the plan's nodes are created twice. On one set every pod is pinned
//! to its planned node, and all must be scheduled. On the other kube-scheduler places them itself.

mod mix;

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use davit_capacity::{Plan, check, format_quantity, keys, plan};
use davit_sandbox::{Options, Sandbox};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use mix::{Mix, TRIAL, Workload};

type Fallible<T> = Result<T, Box<dyn Error>>;

const MIXES: u64 = 30;
/// Longer than kube-scheduler's longest back-off, so that nothing more is to come.
const QUIET: Duration = Duration::from_secs(12);
const PATIENCE: Duration = Duration::from_secs(900);

#[test]
fn kube_scheduler_accepts_pinned_plans_and_strands_few_pods_by_itself() -> Fallible<()> {
    let sandbox = Sandbox::start(Options {
        scheduler_only: true,
        ..Options::default()
    })?;
    let (mut allowances, mut pods) = (Vec::new(), BTreeMap::new());
    for seed in 0..MIXES {
        let mix = Mix::new(seed);
        let input = mix.input()?;
        let plan = plan(&input)?;
        assert_eq!(
            (&plan.unplaced[..], &check(&input, &plan)[..]),
            (&[][..], &[][..]),
            "mix {seed}"
        );
        let allowance = plan.allowance_hourly_cost.dollars();
        allowances.push(allowance / (plan.hourly_cost.dollars() - allowance));
        pods.insert(
            format!("free-{seed}"),
            input.pods.iter().map(|group| group.count).sum::<u32>(),
        );

        let pinned = Trial {
            name: format!("pinned-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        let mut arrivals = pinned.pinned_pods();
        arrivals.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
        pinned.run(&sandbox, arrivals)?;
        let free = Trial {
            name: format!("free-{seed}"),
            mix: &mix,
            plan: &plan,
        };
        free.run(&sandbox, free.free_pods(seed))?;
    }

    let waiting = settled(&sandbox)?;
    let refused: Vec<_> = waiting
        .iter()
        .filter(|(trial, _)| trial.starts_with("pinned"))
        .collect();
    assert!(refused.is_empty(), "pinned pods were refused: {refused:#?}");
    let share = |trial: &String| {
        waiting.get(trial).map_or(0.0, |pods| pods.len() as f64) / f64::from(pods[trial])
    };
    let worst = pods.keys().map(share).fold(0.0, f64::max);
    let (stranded, total) = (
        waiting.values().map(Vec::len).sum::<usize>(),
        pods.values().sum::<u32>(),
    );
    allowances.sort_by(f64::total_cmp);
    let median = allowances[allowances.len() / 2];
    println!(
        "{stranded} of {total} pods wait, at most {:.1}% of one mix; the allowance is {:.1}% in the median and {:.1}% at most",
        100.0 * worst,
        100.0 * median,
        100.0 * allowances[allowances.len() - 1],
    );
    assert!(stranded as f64 <= 0.02 * f64::from(total), "{waiting:#?}");
    assert!(median <= 0.12, "{allowances:?}");
    Ok(())
}

/// One set of a plan's nodes, with a namespace of its own.
struct Trial<'a> {
    name: String,
    mix: &'a Mix,
    plan: &'a Plan,
}

impl Trial<'_> {
    fn node_name(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    fn run(&self, sandbox: &Sandbox, pods: Vec<Value>) -> Fallible<()> {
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
            "spec": {"taints": [{"key": TRIAL, "value": self.name, "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room},
        })
    }

    fn pod(&self, workload: &Workload) -> Value {
        let metadata =
            json!({"generateName": format!("{}-", workload.name), "labels": workload.labels()});
        json!({"metadata": metadata, "spec": workload.spec(&self.name)})
    }

    fn pinned_pods(&self) -> Vec<Value> {
        let mut pods = Vec::new();
        for (index, node) in self.plan.new_nodes.iter().enumerate() {
            let name = json!({"key": "metadata.name", "operator": "In", "values": [self.node_name(index)]});
            for share in &node.shares {
                let mut pod = self.pod(&self.mix.workloads[share.group]);
                pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!({"nodeSelectorTerms": [{"matchFields": [name]}]});
                pods.extend(std::iter::repeat_n(pod, share.count as usize));
            }
        }
        pods
    }

    /// In an order that the planner does not know: workload by workload, or all mixed.
    fn free_pods(&self, seed: u64) -> Vec<Value> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut workloads: Vec<&Workload> = self.mix.workloads.iter().collect();
        workloads.shuffle(&mut random);
        let replicas = |workload: &Workload| {
            std::iter::repeat_n(self.pod(workload), workload.replicas as usize)
        };
        let mut pods: Vec<Value> = workloads.into_iter().flat_map(replicas).collect();
        if seed % 4 == 3 {
            pods.shuffle(&mut random);
        }
        pods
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

/// kube-scheduler's reasons for the pods that it leaves waiting, by trial, once it has tried them
/// all and has come to rest.
fn settled(sandbox: &Sandbox) -> Fallible<BTreeMap<String, Vec<String>>> {
    let (pods, unbound) = (
        kube::Api::<Pod>::all(sandbox.client()),
        ListParams::default().fields("spec.nodeName="),
    );
    let (start, mut last_change, mut last_count) = (Instant::now(), Instant::now(), usize::MAX);
    while start.elapsed() < PATIENCE {
        sandbox.check()?;
        let listed = sandbox.block_on(pods.list(&unbound))?.items;
        let count = listed.len();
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
                // The message goes on to count the nodes of all other trials.
                let brief = |reason: &str| {
                    reason
                        .split(", ")
                        .filter(|part| !part.contains("taint"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                reasons.into_iter().for_each(|(trial, reason)| {
                    waiting.entry(trial).or_default().push(brief(&reason))
                });
                return Ok(waiting);
            }
            Some(_) => {}
        }
        std::thread::sleep(Duration::from_secs(2));
    }
    Err("kube-scheduler did not come to rest".into())
}
