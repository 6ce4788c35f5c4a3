//! The pods that operators make for their resources.

use serde_json::{Value, json};

use super::{Plan, node, run, with, yaml};
use crate::support::Folder;

const PROMETHEUS: &str = "
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: main}
spec: {replicas: 2, shards: 2, resources: {requests: {cpu: 2, memory: 32Gi}}}
";

const RAY_CLUSTER: &str = "
headGroupSpec: {template: {spec: {containers: [{name: h, resources: {limits: {cpu: 2}}}]}}}
workerGroupSpecs:
  - {groupName: big, replicas: 2, numOfHosts: 2, maxReplicas: 5, template: {spec: {containers: [{name: w, resources: {requests: {cpu: 4}}}]}}}
";

fn ray(kind: &str, pointer: &str) -> Value {
    let resource = json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": "llm"}});
    with(resource, pointer, yaml(RAY_CLUSTER).remove(0))
}

#[test]
fn each_known_operator_has_its_pods_counted() {
    let mut manifests = yaml(&format!(
        "{PROMETHEUS}{}",
        r#"---
{apiVersion: monitoring.coreos.com/v1, kind: Alertmanager, metadata: {name: main}, spec: {replicas: 3}}
---
apiVersion: monitoring.coreos.com/v1
kind: ThanosRuler
metadata: {name: main}
spec: {containers: [{name: config-reloader, resources: {requests: {cpu: 1}}}, {name: proxy, resources: {requests: {cpu: 1}}}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: web}
spec:
  replicas: 5
  selector: {matchLabels: {app: web}}
  template: {spec: {containers: [{name: c, resources: {requests: {cpu: 0.5}}}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 0
  selector: {matchLabels: {app: api}}
  template: {spec: {containers: [{name: c, resources: {requests: {cpu: 300m}}}]}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: api}, spec: {replicas: 2, workloadRef: {kind: Deployment, name: api}}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: orders}, spec: {instances: 3, resources: {requests: {memory: 4Gi}}}}
---
apiVersion: kafka.strimzi.io/v1beta2
kind: Kafka
metadata: {name: old}
spec:
  kafka: {replicas: 3, resources: {requests: {cpu: 1}}, storage: {type: jbod, volumes: [{id: 0, type: persistent-claim}]}}
  zookeeper: {replicas: 5, resources: {requests: {cpu: 200m}}}
  entityOperator: {topicOperator: {resources: {requests: {cpu: 50m}}}, userOperator: {resources: {requests: {cpu: 70m}}}}
---
apiVersion: kafka.strimzi.io/v1beta2
kind: Kafka
metadata: {name: new, annotations: {strimzi.io/node-pools: enabled}}
spec: {kafka: {replicas: 9, resources: {requests: {cpu: 2}}}}
---
{apiVersion: kafka.strimzi.io/v1beta2, kind: KafkaNodePool, metadata: {name: brokers, labels: {strimzi.io/cluster: new}}, spec: {replicas: 4}}
---
apiVersion: elasticsearch.k8s.elastic.co/v1
kind: Elasticsearch
metadata: {name: logs}
spec:
  nodeSets:
    - {name: masters, count: 3}
    - {name: data, count: 2, podTemplate: {spec: {containers: [{name: elasticsearch, resources: {limits: {memory: 8Gi}}}]}}}
---
{apiVersion: kibana.k8s.elastic.co/v1, kind: Kibana, metadata: {name: logs}, spec: {count: 1}}
"#
    ));
    manifests.extend([
        ray("RayCluster", "/spec"),
        ray("RayService", "/spec/rayClusterConfig"),
        ray("RayJob", "/spec/rayClusterSpec"),
    ]);
    let plan = Plan::of(&manifests, &[]);
    let expected = [
        ("Prometheus/main", 4, (2010, 32 * 1024 + 50)),
        ("Alertmanager/main", 3, (10, 250)),
        ("ThanosRuler/main", 1, (2000, 0)),
        ("Rollout/web", 5, (500, 0)),
        ("Rollout/api", 2, (300, 0)),
        ("Cluster/orders", 3, (0, 4096)),
        ("Kafka/old-kafka", 3, (1000, 0)),
        ("Kafka/old-zookeeper", 5, (200, 0)),
        ("Kafka/old-entity-operator", 1, (120, 0)),
        ("KafkaNodePool/brokers", 4, (2000, 0)),
        ("Elasticsearch/logs-masters", 3, (0, 2048)),
        ("Elasticsearch/logs-data", 2, (0, 8192)),
        ("Kibana/logs", 1, (0, 1024)),
        ("RayCluster/llm-head", 1, (2000, 0)),
        ("RayCluster/llm-big", 4, (4000, 0)),
        ("RayService/llm-head", 1, (2000, 0)),
        ("RayService/llm-big", 4, (4000, 0)),
        ("RayJob/llm-big", 4, (4000, 0)),
        ("RayJob/llm-submitter", 1, (500, 200)),
    ];
    assert_eq!(
        expected.map(|(name, ..)| (name, plan.pods(name), plan.requests(name))),
        expected
    );
    assert_eq!(
        (plan.pods("Kafka/new-kafka"), &plan.0["complete"]),
        (0, &json!(true))
    );
}

#[test]
fn an_operators_own_autoscaler_counts_at_its_most() {
    let ran = run(
        &[ray("RayCluster", "/spec")],
        &[],
        &["--output=json", "--at-max"],
    );
    assert_eq!(Plan::from(ran).pods("RayCluster/llm-big"), 10);
}

#[test]
fn an_operators_pods_keep_their_constraints() {
    let database = "
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: orders}
spec: {instances: 3, affinity: {podAntiAffinityType: required, topologyKey: topology.kubernetes.io/zone}}
";
    assert_eq!(Plan::of(&yaml(database), &[]).of_new_nodes("zone").len(), 3);
    let nowhere = with(
        yaml(PROMETHEUS).remove(0),
        "/spec/nodeSelector",
        json!({"no": "such"}),
    );
    assert_eq!(Plan::of(&[nowhere], &[]).unplaced(), 4);
}

#[test]
fn an_operators_running_pods_are_not_planned_again_and_keep_their_volumes() {
    let cluster = [
        vec![node("old", "us-east-1c", "4")],
        yaml("
apiVersion: v1
kind: Pod
metadata:
  name: prometheus-main-0
  labels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: main}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: prometheus-main, uid: a, controller: true}]
spec:
  nodeName: old
  containers: [{name: prometheus, resources: {requests: {cpu: 2010m, memory: 50Mi}}}]
  volumes: [{name: db, persistentVolumeClaim: {claimName: db-0}}]
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db-0}, spec: {volumeName: disk}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, labels: {topology.kubernetes.io/zone: us-east-1c}}}
"),
    ]
    .concat();
    let plan = |replicas: u32, cpu: u32| {
        let spec = json!({"replicas": replicas, "resources": {"requests": {"cpu": cpu}}});
        Plan::of(&[with(yaml(PROMETHEUS).remove(0), "/spec", spec)], &cluster)
    };
    assert_eq!(
        [1, 3].map(|replicas| plan(replicas, 2).pods("Prometheus/main")),
        [0, 2]
    );
    assert_eq!(plan(1, 6).of_new_nodes("zone"), ["us-east-1c"]);
}

#[test]
fn a_user_extends_the_table_and_a_slip_in_it_is_named() {
    let table = "# Ours.
- group: example.com
  kinds: [Cache]
  pods:
    - replicas: $(spec.size|1)
      selector: {example.com/cache: $(metadata.name)}
      template: [{spec: {containers: [{name: cache, resources: $(spec.resources)}]}}]
";
    let cache = yaml(
        "{apiVersion: example.com/v1, kind: Cache, metadata: {name: a}, spec: {size: 3, resources: {requests: {cpu: 1}}}}",
    );
    let folder = Folder::new();
    let with_table = |text: &str| {
        let path = folder.write("table.yaml", text).path("table.yaml");
        run(
            &cache,
            &[],
            &["--output=json", "--operators", path.to_str().unwrap()],
        )
    };
    assert_eq!(Plan::of(&cache, &[]).0["complete"], false);
    let plan = Plan::from(with_table(table));
    assert_eq!(
        (plan.pods("Cache/a"), &plan.0["complete"]),
        (3, &json!(true))
    );
    for (right, wrong, words) in [
        ("replicas:", "replica:", "pods[0]: unknown field `replica`"),
        ("kinds:", "kind:", "unknown field `kind`"),
        ("      selector", "      # selector", "needs a `selector`"),
    ] {
        with_table(&table.replace(right, wrong))
            .exits(1)
            .says("table.yaml:2")
            .says(words);
    }
    with_table(&table.replace("spec.size", "metadata.name"))
        .exits(1)
        .says("Cache a: spec.replicas");
}
