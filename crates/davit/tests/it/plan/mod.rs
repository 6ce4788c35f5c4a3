//! `davit plan` and `--provision`.

mod demand;
mod input;
mod pools;
mod provision;
mod reports;
mod saved;

use serde_json::{Value, json};

use crate::support::{Folder, Ran};

/// A pool of one family, with its class.
fn capacity(family: &str) -> Vec<Value> {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let requirement =
        json!({"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": [family]});
    let tagged = json!([{"tags": {"karpenter.sh/discovery": "shop"}}]);
    vec![
        object(
            "karpenter.sh/v1",
            "NodePool",
            "general",
            json!({"template": {"spec": {"nodeClassRef": class, "requirements": [requirement]}}}),
        ),
        object(
            "karpenter.k8s.aws/v1",
            "EC2NodeClass",
            "default",
            json!({
                "role": "node", "amiSelectorTerms": [{"alias": "al2023@latest"}],
                "subnetSelectorTerms": tagged, "securityGroupSelectorTerms": tagged,
            }),
        ),
    ]
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn template(name: &str, cpu: &str) -> Value {
    let container =
        json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

fn workload(kind: &str, name: &str, replicas: u32, cpu: &str) -> Value {
    let selector = json!({"matchLabels": {"app": name}});
    object(
        "apps/v1",
        kind,
        name,
        json!({"replicas": replicas, "selector": selector, "template": template(name, cpu)}),
    )
}

/// `value` with the field at `pointer` set, and the maps on the way to it made.
fn with(mut value: Value, pointer: &str, field: Value) -> Value {
    *pointer
        .split('/')
        .skip(1)
        .fold(&mut value, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        }) = field;
    value
}

fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}

/// Plans `manifests` on c6a nodes, starting from `cluster`.
fn run(manifests: &[Value], cluster: &[Value], flags: &[&str]) -> Ran {
    let folder = Folder::new();
    folder
        .write("manifests.yaml", stream(manifests))
        .write("capacity.yaml", stream(&capacity("c6a")));
    folder.write(
        "cluster.json",
        json!({"apiVersion": "v1", "kind": "List", "items": cluster}).to_string(),
    );
    let args = [
        "plan",
        "--manifests=manifests.yaml",
        "--capacity=capacity.yaml",
        "--cluster=cluster.json",
    ];
    folder.davit(&[&args, flags].concat())
}

struct Plan(Value);

impl Plan {
    #[track_caller]
    fn of(manifests: &[Value], cluster: &[Value]) -> Self {
        Self::from(run(manifests, cluster, &["--output=json"]))
    }

    #[track_caller]
    fn from(ran: Ran) -> Self {
        let plan: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        ran.exits(if plan["fits"] == true { 0 } else { 4 });
        Self(plan)
    }

    fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().unwrap()
    }

    /// The pods that a workload of the default namespace adds, on new and existing nodes.
    fn pods(&self, kind_and_name: &str) -> u64 {
        let nodes = self
            .list("newNodes")
            .iter()
            .chain(self.list("existingNodes"));
        nodes
            .filter_map(|node| node["pods"][format!("default/{kind_and_name}")].as_u64())
            .sum()
    }

    #[track_caller]
    fn mentions(&self, key: &str, text: &str) {
        assert!(
            self.0[key].to_string().contains(text),
            "no {text:?} in {:#}",
            self.0[key]
        );
    }
}
