//! The controller's memory with many pods and nodes, and its time from a pending pod to a NodeClaim.
//!
//! `cargo bench -p davit-sandbox --bench controller [-- NODES]`: 500 nodes by default, with four
//! pods each. The controller is a process of its own on the real control plane, and launches every
//! node itself. Its figure includes the simulated cloud. It needs Linux.
#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark")]

use std::collections::BTreeSet;
use std::process::{Child, Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::NodeClaim;
use davit_cloud::sim::{Config, Simulator};
use davit_sandbox::{Options, Sandbox};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

const PODS_A_NODE: usize = 4;
const MOST_MIB: f64 = 100.0;
const MOST_WINDOWS: f64 = 1.2;
const SAMPLES: usize = 7;

struct Controller(Child);

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Controller {
    fn mib(&self, field: &str) -> f64 {
        let status = fs_err::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    match arguments.first().map(String::as_str) {
        Some("controller") => control(),
        nodes => measure(nodes.map_or(500, |nodes| nodes.parse().expect("a number of nodes"))),
    }
}

#[tokio::main(worker_threads = 2)]
async fn control() -> ExitCode {
    let cloud = Arc::new(Simulator::new(Config::default()));
    let kubeconfig = std::env::var_os("KUBECONFIG").unwrap();
    let config = davit_kube::Config::from_file(kubeconfig.as_ref()).unwrap();
    let client = davit_kube::Client::new(config, "davit-controller");
    let stop = tokio_util::sync::CancellationToken::new();
    davit_nodes::run(client, cloud, davit_nodes::Options::new("sandbox"), stop)
        .await
        .unwrap();
    ExitCode::SUCCESS
}

fn measure(nodes: usize) -> ExitCode {
    let sandbox = Sandbox::start(Options::default()).unwrap();
    let definitions = davit_api::crds().into_iter().map(|crd| json!(crd));
    sandbox
        .apply(&definitions.chain(capacity()).collect::<Vec<_>>())
        .unwrap();
    let program = std::env::current_exe().unwrap();
    let controller = Controller(
        Command::new(program)
            .arg("controller")
            .env("KUBECONFIG", sandbox.kubeconfig())
            .spawn()
            .unwrap(),
    );

    sandbox.block_on(fill(sandbox.client(), nodes));
    let mut times: Vec<_> = (0..SAMPLES)
        .map(|sample| sandbox.block_on(time_to_claim(sandbox.client(), sample)))
        .collect();
    times.sort();
    let window = davit_nodes::Options::new("").batch_idle;
    let (peak, windows) = (
        controller.mib("VmHWM"),
        times[SAMPLES / 2].div_duration_f64(window),
    );
    println!("{} pods running on {nodes} nodes", nodes * PODS_A_NODE);
    println!(
        "memory: {:.1} MiB resident, {peak:.1} MiB at the peak (at most {MOST_MIB})",
        controller.mib("VmRSS")
    );
    println!(
        "pending pod to NodeClaim: median {:.3?} of {SAMPLES}, slowest {:.3?}: {windows:.2} batch windows (at most {MOST_WINDOWS})",
        times[SAMPLES / 2],
        times[SAMPLES - 1]
    );
    if peak < MOST_MIB && windows <= MOST_WINDOWS {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn capacity() -> [Value; 2] {
    let any = json!([{"tags": {"any": "*"}}]);
    let two_cores =
        json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["2"]});
    let eight_gib =
        json!({"key": "karpenter.k8s.aws/instance-memory", "operator": "In", "values": ["8192"]});
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    [
        json!({
            "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"},
            "spec": {"role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "subnetSelectorTerms": any, "securityGroupSelectorTerms": any},
        }),
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"},
            "spec": {"template": {"spec": {"nodeClassRef": class, "requirements": [two_cores, eight_gib]}}},
        }),
    ]
}

/// Of an ordinary size, and with a label of its own, so that no two pods share a shape.
fn pod(name: &str, cpu: &str) -> Pod {
    let env: Vec<_> = (0..30)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": "x".repeat(60)}))
        .collect();
    let container = json!({"name": "main", "image": "none", "env": env, "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}});
    let labels = json!({"app.kubernetes.io/name": "bench", "app.kubernetes.io/instance": name});
    serde_json::from_value(
        json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": [container]}}),
    )
    .unwrap()
}

/// The Node that a kubelet would register. The controller's cloud is not the sandbox's, so none does.
fn node(claim: &NodeClaim) -> Option<Node> {
    let status = claim.status.as_ref()?;
    let images: Vec<_> = (0..20).map(|n| json!({"names": [format!("registry.invalid/image-{n}@sha256:{n:064}")], "sizeBytes": 1})).collect();
    let node = json!({
        "metadata": {"name": claim.name_any()},
        "spec": {"providerID": claim.provider_id()?},
        "status": {"capacity": status.capacity, "allocatable": status.allocatable, "conditions": [{"type": "Ready", "status": "True"}], "images": images},
    });
    serde_json::from_value(node).ok()
}

/// Creates the pods, and plays kubelet until they all run.
async fn fill(client: Client, nodes: usize) {
    let (pods, create) = (
        Api::<Pod>::default_namespaced(client.clone()),
        PostParams::default(),
    );
    let wanted = nodes * PODS_A_NODE;
    let made = futures::stream::iter(0..wanted).map(async |n| {
        pods.create(&create, &pod(&format!("load-{n}"), "450m"))
            .await
    });
    made.buffer_unordered(8)
        .try_for_each(async |_| Ok(()))
        .await
        .unwrap();
    let (mut joined, deadline) = (BTreeSet::new(), Instant::now() + Duration::from_mins(30));
    loop {
        let claims = Api::<NodeClaim>::all(client.clone())
            .list(&ListParams::default())
            .await
            .unwrap();
        for node in claims
            .iter()
            .filter_map(node)
            .filter(|node| joined.insert(node.name_any()))
        {
            Api::all(client.clone())
                .create(&create, &node)
                .await
                .unwrap();
        }
        let waiting = pods
            .list(
                &ListParams::default()
                    .fields("status.phase!=Running")
                    .limit(1),
            )
            .await
            .unwrap();
        if waiting.items.is_empty() && claims.iter().all(|claim| claim.is("Ready")) {
            return assert_eq!(
                claims.items.len(),
                nodes,
                "every node holds {PODS_A_NODE} pods"
            );
        }
        assert!(Instant::now() < deadline, "the pods did not all start");
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
}

/// From the moment that a watch shows the pod as unschedulable until one shows its claim.
async fn time_to_claim(client: Client, sample: usize) -> Duration {
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (pods, claims) = (
        Api::<Pod>::default_namespaced(client.clone()),
        Api::<NodeClaim>::all(client),
    );
    let name = format!("probe-{sample}");
    let version = claims
        .list(&ListParams::default().limit(1))
        .await
        .unwrap()
        .metadata
        .resource_version
        .unwrap();
    let claim_events = claims
        .watch(&WatchParams::default(), &version)
        .await
        .unwrap();
    let pod_events = pods
        .watch(
            &WatchParams::default().fields(&format!("metadata.name={name}")),
            "0",
        )
        .await
        .unwrap();
    pods.create(&PostParams::default(), &pod(&name, "1800m"))
        .await
        .unwrap();
    let is_refused = |pod: &Pod| {
        pod.status
            .as_ref()
            .is_some_and(|status| status.conditions.is_some())
    };
    Box::pin(pod_events)
        .try_any(async |event| matches!(event, WatchEvent::Modified(pod) if is_refused(&pod)))
        .await
        .unwrap();
    let refused = Instant::now();
    assert!(
        Box::pin(claim_events)
            .try_any(async |event| matches!(event, WatchEvent::Added(_)))
            .await
            .unwrap()
    );
    refused.elapsed()
}
