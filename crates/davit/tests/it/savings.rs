//! `davit savings` and `davit snapshot`, held against what the sandbox's controller then does.

use std::time::{Duration, Instant};

use davit_sandbox::{Options, Sandbox};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{DAVIT, Folder, Ran};

const CANARY: &str = "CANARY";

fn pool(consolidate_after: &str) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let requirements = json!([
        {"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["c6a", "m6a", "r6a"]},
        {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": ["9"]},
    ]);
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"},
        "spec": {
            "disruption": {"consolidateAfter": consolidate_after, "budgets": [{"nodes": "100%"}]},
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        },
    })
}

fn class() -> Value {
    let tagged = json!([{"tags": {"team": "shop"}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"},
        "spec": {
            "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}], "userData": format!("echo {CANARY}"),
            "subnetSelectorTerms": tagged, "securityGroupSelectorTerms": tagged,
        },
    })
}

/// A Deployment with a secret wherever people put them.
fn deployment(name: &str, scale: u32, random: &mut ChaCha8Rng) -> Value {
    let labels = json!({"app": name});
    let cpu = [250, 500, 1000, 1500][random.random_range(0..4)];
    let memory = [256, 1024, 2048, 4096][random.random_range(0..4)];
    let container = json!({
        "name": "app", "image": "app:1", "args": [CANARY], "env": [{"name": CANARY, "value": CANARY}],
        "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}},
    });
    let mut pod = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
    if random.random_bool(0.3) {
        pod["topologySpreadConstraints"] = json!([{
            "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": labels},
        }]);
    }
    let template =
        json!({"metadata": {"labels": labels, "annotations": {"note": CANARY}}, "spec": pod});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"},
        "spec": {"replicas": scale * random.random_range(2..8), "selector": {"matchLabels": labels}, "template": template},
    })
}

struct Cluster {
    sandbox: Sandbox,
    folder: Folder,
}

impl Cluster {
    fn start() -> Self {
        let mut options = Options {
            controller: true,
            settle_time: Some(Duration::from_secs(1)),
            move_cooldown: Some(Duration::from_secs(1)),
            ..Options::default()
        };
        options.cloud.boot_time = Duration::from_secs(1);
        options.cloud.shutdown_time = Duration::from_secs(1);
        let sandbox = Sandbox::start(options).unwrap();
        sandbox.apply(&[class()]).unwrap();
        let folder = Folder::new();
        folder.write("pool.json", pool("0s").to_string());
        Self { sandbox, folder }
    }

    fn run(&self, program: &str, args: &str) -> String {
        let args: Vec<_> = args.split(' ').collect();
        let mut command = self.folder.command(program, &args);
        let ran = Ran::of(command.env("KUBECONFIG", self.sandbox.kubeconfig()));
        ran.exits(0).stdout
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(DAVIT, &format!("{args} --output=json"))).unwrap()
    }

    /// Waits until these Deployments have their pods on nodes, and `holds` of `davit nodes`.
    fn until(&self, deployments: &[Value], holds: impl Fn(&Value) -> bool) -> Value {
        let replicas = deployments
            .iter()
            .map(|own| own["spec"]["replicas"].as_u64());
        let wanted: Option<u64> = replicas.sum();
        let deadline = Instant::now() + Duration::from_mins(10);
        loop {
            let report = self.json("nodes");
            let nodes = report["nodes"].as_array().unwrap();
            let pods = nodes.iter().map(|node| node["requested"]["pods"].as_u64());
            let is_still = |node: &Value| {
                let is_passing =
                    ["starting", "expectsPods", "rollout", "anotherMove"].map(Value::from);
                node["fate"] == "kept" && !is_passing.contains(&node["cause"])
            };
            if pods.sum::<Option<u64>>() == wanted && nodes.iter().all(is_still) && holds(&report) {
                return report;
            }
            assert!(Instant::now() < deadline, "waited in vain: {report:#}");
            std::thread::sleep(Duration::from_secs(2));
        }
    }

    /// Leaves the nodes of a peak with a part of its pods.
    fn shrink_after_a_peak(&self, deployments: &[Value]) {
        let mut peak = deployments.to_vec();
        for deployment in &mut peak {
            let replicas = &mut deployment["spec"]["replicas"];
            *replicas = (replicas.as_u64().unwrap() * 5 / 2).into();
        }
        self.sandbox.apply(&[pool("Never")]).unwrap();
        for step in [&peak, deployments] {
            self.sandbox.apply(step).unwrap();
            self.until(step, |_| true);
        }
    }

    fn check_snapshot(&self, deployments: &[Value], live_report: &Value) {
        let snapshot = self.run(DAVIT, "snapshot");
        assert!(!snapshot.contains(CANARY), "{snapshot}");
        self.folder.write("cluster.json", snapshot);
        let report = self.json("savings --capacity=pool.json --cluster=cluster.json");
        assert_eq!(&report, live_report);

        let plan_of = |manifests: &[Value]| {
            self.folder.write("all.json", json!(manifests).to_string());
            self.json("plan --cluster=cluster.json --manifests=all.json")
        };
        let mut manifests = [deployments, &[class()]].concat();
        let same = plan_of(&manifests);
        assert_eq!(
            (&same["workloads"][0]["transient"], &same["replacedNodes"]),
            (&json!(0), &json!([]))
        );
        manifests[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
        manifests.last_mut().unwrap()["spec"]["userData"] = "echo".into();
        let changed = plan_of(&manifests);
        assert_ne!(changed["workloads"][0]["transient"], 0);
        assert_ne!(changed["replacedNodes"], json!([]));
    }
}

/// kube-scheduler breaks ties by chance, and in the quick run's cluster the smallest node is 8% of the
/// cost. So that run only holds that both save. The long one holds larger clusters to the forecast.
#[test]
fn the_controller_reaches_the_cost_that_was_forecast() {
    let is_soak = std::env::var_os("DAVIT_SOAK").is_some();
    let cluster = Cluster::start();
    let mut outcomes = Vec::new();
    let (seeds, scale) = if is_soak { (10, 3) } else { (1, 1) };
    for seed in 0..seeds {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let names = ["api", "cache", "queue", "web", "worker"];
        let deployments = names.map(|name| deployment(name, scale, &mut random));
        cluster.shrink_after_a_peak(&deployments);
        let report = cluster.json("savings --capacity=pool.json");
        cluster.check_snapshot(&deployments, &report);

        cluster.sandbox.apply(&[pool("0s")]).unwrap();
        let end = cluster.until(&deployments, |nodes| nodes["hourlySaving"] == 0.0);
        let costs = [
            &report["hourlyCost"],
            &report["reachableHourlyCost"],
            &end["hourlyCost"],
        ];
        let costs = costs.map(|cost| cost.as_f64().unwrap());
        println!("seed {seed}: before, forecast and reached: {costs:?}");
        outcomes.push((seed, costs));

        cluster.run("kubectl", "delete deployments --all");
        cluster.until(&[], |nodes| nodes["nodes"] == json!([]));
    }
    let is_near = |(_, [before, forecast, reached]): &(u64, [f64; 3])| {
        forecast < before
            && reached < before
            && (!is_soak || (reached - forecast).abs() <= 0.05 * forecast)
    };
    assert!(
        outcomes.iter().all(is_near),
        "before, forecast and reached: {outcomes:?}"
    );
}
