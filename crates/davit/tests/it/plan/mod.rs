//! `davit plan` and `--provision`.

mod admission;
mod buffers;
mod demand;
mod input;
mod nodes;
mod operators;
mod pools;
mod prices;
mod provision;
mod reports;
mod saved;
mod savings;
mod unknown;
mod volumes;

use std::collections::BTreeSet;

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

fn node(name: &str, zone: &str, cpu: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": zone}},
        "status": {
            "allocatable": {"cpu": cpu, "memory": "64Gi", "pods": "250"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A Deployment with all its pods on the node `old`.
fn running(deployment: &Value) -> Vec<Value> {
    let name = deployment["metadata"]["name"].as_str().unwrap();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-abc"), "uid": "1", "controller": true});
    let pod = |index| {
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("{name}-abc-{index}"), "labels": {"app": name, "pod-template-hash": "abc"}, "ownerReferences": [owner]},
            "spec": with(deployment["spec"]["template"]["spec"].clone(), "/nodeName", "old".into()),
        })
    };
    (0..deployment["spec"]["replicas"].as_u64().unwrap())
        .map(pod)
        .chain([deployment.clone()])
        .collect()
}

/// A Deployment `web` of small pods, with these fields in their spec.
fn web(replicas: u32, fields: Value) -> Value {
    let fields = fields.as_object().unwrap().clone().into_iter();
    fields.fold(
        workload("Deployment", "web", replicas, "100m"),
        |web, (key, field)| with(web, &format!("/spec/template/spec/{key}"), field),
    )
}

/// An affinity that keeps a pod off the nodes of pods with these labels.
fn apart_from(labels: Value) -> Value {
    let term =
        json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}});
    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

/// The objects of a YAML text.
fn yaml(text: &str) -> Vec<Value> {
    let documents =
        davit_gocompat::yaml::parse_nodes(text, davit_gocompat::yaml::Dialect::Kubernetes).unwrap();
    documents
        .iter()
        .map(|node| Value::from(&node.to_data()))
        .collect()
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

    /// The millicores and the MiB that each pod of a workload of the default namespace requests.
    #[track_caller]
    fn requests(&self, kind_and_name: &str) -> (u64, u64) {
        let mut rows = self.list("workloads").iter();
        let row = rows.find(|row| row["workload"] == format!("default/{kind_and_name}"));
        let requests = &row.unwrap_or_else(|| panic!("{:#}", self.0["workloads"]))["requests"];
        let amount = |name: &str| requests[name].as_u64().unwrap_or(0);
        (amount("cpu"), amount("memory") >> 20)
    }

    fn unplaced(&self) -> u64 {
        self.list("unplaced")
            .iter()
            .filter_map(|pods| pods["count"].as_u64())
            .sum()
    }

    /// The distinct values of a field of the new nodes.
    fn of_new_nodes(&self, field: &str) -> Vec<&str> {
        let values = self
            .list("newNodes")
            .iter()
            .map(|node| node[field].as_str().unwrap());
        Vec::from_iter(values.collect::<BTreeSet<_>>())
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
