//! Scaling down in the sandbox, as `davit nodes` shows it.

use std::time::{Duration, Instant};

use davit_sandbox::{Options, Sandbox};
use serde_json::{Value, json};

use crate::support::{DAVIT, Folder, Ran};

const CAPACITY: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: 0s, budgets: [{nodes: 50%}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6a, m6a]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {team: shop}}]
  securityGroupSelectorTerms: [{tags: {team: shop}}]
";

fn web(replicas: u32) -> String {
    let labels = json!({"app": "web"});
    let container = json!({"name": "web", "image": "web", "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string()
}

struct Bed {
    sandbox: Sandbox,
    folder: Folder,
}

impl Bed {
    fn run(&self, program: &str, args: &str) -> Ran {
        let mut command = self
            .folder
            .command(program, &args.split(' ').collect::<Vec<_>>());
        Ran::of(command.env("KUBECONFIG", self.sandbox.kubeconfig()))
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(DAVIT, args).exits(0).stdout).unwrap()
    }

    fn until(&self, what: &str, holds: impl Fn(&Value, &[Value]) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_mins(5);
        loop {
            let survey = self.json("nodes --output json");
            if holds(&survey, survey["nodes"].as_array().unwrap()) {
                return survey;
            }
            assert!(
                Instant::now() < deadline,
                "waited in vain until {what}: {survey:#}"
            );
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    fn free_addresses(&self, subnets: &[String]) -> u32 {
        subnets
            .iter()
            .map(|id| self.sandbox.cloud().free_addresses(id))
            .sum()
    }
}

fn pods(nodes: &[Value]) -> u64 {
    nodes
        .iter()
        .map(|node| node["requested"]["pods"].as_u64().unwrap())
        .sum()
}

#[test]
fn a_workload_that_shrinks_ends_near_a_fresh_plan_and_at_zero_leaves_nothing() {
    let mut options = Options {
        controller: true,
        ..Options::default()
    };
    (options.cloud.boot_time, options.cloud.shutdown_time) =
        (Duration::from_secs(1), Duration::from_secs(1));
    options.settle_time = Some(Duration::from_secs(2));
    let subnets: Vec<_> = options
        .cloud
        .subnets
        .iter()
        .map(|subnet| subnet.id.clone())
        .collect();
    let bed = Bed {
        sandbox: Sandbox::start(options).unwrap(),
        folder: Folder::new(),
    };
    let free = bed.free_addresses(&subnets);
    let helmfile =
        "helmDefaults: {wait: true}\nreleases: [{name: web, namespace: default, chart: ./web}]";
    bed.folder
        .write("capacity.yaml", CAPACITY)
        .write("helmfile.yaml", helmfile);
    bed.run("kubectl", "apply -f capacity.yaml").exits(0);
    bed.folder.chart("web", &web(200));

    // A plain rollout holds the nodes too, and only for as long as it runs.
    let holds = || {
        bed.run(
            "kubectl",
            "get leases -n kube-system -l davit.dev/hold -o name",
        )
        .exits(0)
        .stdout
    };
    std::thread::scope(|scope| {
        let rollout = scope.spawn(|| bed.run(DAVIT, "apply").exits(0));
        while holds().is_empty() {
            assert!(!rollout.is_finished(), "the rollout took no hold");
        }
    });
    assert_eq!(holds(), "");

    bed.run(
        "kubectl",
        "annotate nodes --all karpenter.sh/do-not-disrupt=true",
    )
    .exits(0);
    bed.run("kubectl", "scale deployment web --replicas 20")
        .exits(0);
    let large = bed.until("20 pods are left", |_, nodes| pods(nodes) == 20);
    let nodes = large["nodes"].as_array().unwrap();
    let name = nodes
        .iter()
        .find(|node| node["requested"]["pods"] != 0)
        .unwrap()["name"]
        .as_str()
        .unwrap();
    let why = bed.run(DAVIT, &format!("nodes why {name}")).exits(0).stdout;
    assert!(
        why.contains("is kept: the Node has the annotation karpenter.sh/do-not-disrupt")
            && why.contains("default/web-"),
        "{why}"
    );
    assert_eq!(
        bed.json(&format!("nodes why {name} -o json"))["node"]["cause"],
        "doNotDisrupt"
    );
    bed.run(DAVIT, "nodes why absent")
        .exits(1)
        .says("no Node or NodeClaim named \"absent\"");

    bed.folder.write("small.json", web(20));
    let fresh = bed.json("plan --offline --manifests small.json --capacity capacity.yaml --output json")["hourlyCost"].as_f64().unwrap();
    assert!(large["hourlyCost"].as_f64().unwrap() > 5.0 * fresh);
    bed.run(
        "kubectl",
        "annotate nodes --all karpenter.sh/do-not-disrupt-",
    )
    .exits(0);
    bed.until(
        "the cost is within 5% of a fresh plan's",
        |survey, nodes| survey["hourlyCost"].as_f64().unwrap() <= 1.05 * fresh && pods(nodes) == 20,
    );
    let listing = bed.run(DAVIT, "nodes").exits(0).stdout;
    assert!(
        listing.contains("general") && listing.contains("Consolidation would save nothing"),
        "{listing}"
    );

    bed.run("kubectl", "scale deployment web --replicas 0")
        .exits(0);
    bed.until("no node is left", |_, nodes| nodes.is_empty());
    assert_eq!(
        (
            bed.sandbox.cloud().machines().len(),
            bed.free_addresses(&subnets)
        ),
        (0, free)
    );
}
