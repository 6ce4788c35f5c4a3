//! What real nodes have and lack, from the manifests to the report.

use serde_json::{Value, json};

use super::{Plan, capacity, node, object, run, running, stream, template, web, with, workload};
use crate::support::Folder;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Plans on a pool of the recent general types, which has these further requirements.
fn on_wide_pool(manifests: &[Value], requirements: &[Value]) -> Plan {
    let wide = [
        json!({"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]}),
        json!({"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["4"]}),
    ];
    let mut pool = capacity("unused");
    pool[0]["spec"]["template"]["spec"]["requirements"] = [&wide, requirements].concat().into();
    let folder = Folder::new();
    folder.write("all.yaml", stream(&[&pool, manifests].concat()));
    let args = ["plan", "--offline", "--manifests=all.yaml", "--output=json"];
    Plan::from(folder.davit(&args))
}

fn sized(workload: Value, memory: &str) -> Value {
    let requests = "/spec/template/spec/containers/0/resources/requests/memory";
    with(workload, requests, memory.into())
}

fn daemon_set(name: &str, cpu: &str, fields: &Value) -> Value {
    let mut set = workload("DaemonSet", name, 0, cpu);
    set["spec"].as_object_mut().unwrap().remove("replicas");
    for (key, field) in fields.as_object().unwrap() {
        set["spec"]["template"]["spec"][key] = field.clone();
    }
    set
}

fn ebs_class() -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "gp3"}, "provisioner": "ebs.csi.aws.com"})
}

fn with_two_volumes(replicas: u32) -> Value {
    let claim = |name| json!({"metadata": {"name": name}, "spec": {"storageClassName": "gp3"}});
    with(
        workload("StatefulSet", "db", replicas, "10m"),
        "/spec/volumeClaimTemplates",
        json!([claim("data"), claim("log")]),
    )
}

#[test]
fn a_database_that_spreads_gets_every_zone_beside_other_workloads() {
    let spread = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "pg"}}}]);
    let manifests = [
        with(
            sized(workload("StatefulSet", "pg", 3, "2"), "12Gi"),
            "/spec/template/spec/topologySpreadConstraints",
            spread,
        ),
        sized(workload("Deployment", "web", 20, "500m"), "768Mi"),
        sized(workload("Deployment", "api", 12, "1500m"), "3Gi"),
    ];
    let plan = on_wide_pool(&manifests, &[]);
    let nodes = plan.list("newNodes").iter();
    let mut zones: Vec<_> = nodes
        .filter(|node| node["pods"]["default/StatefulSet/pg"] == 1)
        .map(|node| node["zone"].as_str().unwrap())
        .collect();
    zones.sort_unstable();
    assert_eq!(zones, ["us-east-1a", "us-east-1b", "us-east-1c"]);
}

#[test]
fn no_new_node_gets_more_volumes_than_it_can_attach_whether_or_not_their_class_is_seen() {
    for class in [vec![ebs_class()], vec![]] {
        let plan = Plan::of(&[class, vec![with_two_volumes(60)]].concat(), &[]);
        assert_eq!(plan.pods("StatefulSet/db"), 60);
        for node in plan.list("newNodes") {
            let pods = node["pods"]["default/StatefulSet/db"].as_u64().unwrap_or(0);
            assert!(2 * pods <= 26, "{node:#}");
        }
    }
}

#[test]
fn an_existing_node_attaches_what_its_csi_node_says() {
    let drivers = json!({"drivers": [{"name": "ebs.csi.aws.com", "nodeID": "i-1", "allocatable": {"count": 5}}]});
    let cluster = [
        node("old", "us-east-1a", "8"),
        object("storage.k8s.io/v1", "CSINode", "old", drivers),
        ebs_class(),
    ];
    let plan = Plan::of(&[with_two_volumes(3)], &cluster);
    assert_eq!(
        plan.list("existingNodes")[0]["pods"]["default/StatefulSet/db"],
        2
    );
    assert_eq!(plan.list("newNodes").len(), 1);
}

#[test]
fn a_pod_with_security_groups_gets_a_node_only_if_the_cni_serves_it() {
    let pod = with(
        web(1, json!({})),
        "/spec/template/spec/containers/0/resources/limits",
        json!({"vpc.amazonaws.com/pod-eni": "1"}),
    );
    let aws_node = |value: &str| {
        let container =
            json!({"name": "aws-node", "env": [{"name": "ENABLE_POD_ENI", "value": value}]});
        let fields = json!({"hostNetwork": true, "containers": [container]});
        let set = daemon_set("aws-node", "25m", &fields);
        with(set, "/metadata/namespace", "kube-system".into())
    };
    let served = Plan::of(&[pod.clone(), aws_node("true")], &[]);
    assert_eq!(served.pods("Deployment/web"), 1);
    Plan::of(&[pod, aws_node("false")], &[]).mentions("unplaced", "ENABLE_POD_ENI");
}

#[test]
fn a_daemon_set_that_waits_for_the_node_to_start_has_its_room() {
    let late = json!({"nodeSelector": {"karpenter.sh/initialized": "true"}});
    let manifests = [
        daemon_set("agent", "1500m", &late),
        workload("Deployment", "app", 1, "1500m"),
    ];
    let plan = Plan::of(&manifests, &[]);
    assert_eq!(plan.of_new_nodes("instanceType"), ["c6a.xlarge"]);
    plan.mentions("newNodes", "default/DaemonSet/agent");
}

#[test]
fn a_new_daemon_set_on_a_full_node_evicts_pods_or_does_not_fit() {
    let mut cluster = running(&workload("Deployment", "other", 4, "1"));
    cluster.push(node("old", "us-east-1a", "4"));
    let critical = json!({"priorityClassName": "system-node-critical"});
    let plan = Plan::of(&[daemon_set("agent", "500m", &critical)], &cluster);
    plan.mentions("warnings", "evicts 1 pod");
    assert_eq!(plan.pods("Deployment/other"), 1);

    let plan = Plan::of(&[daemon_set("agent", "500m", &json!({}))], &cluster);
    plan.mentions("unplaced", "default/DaemonSet/agent");
}

#[test]
fn a_pool_selects_by_bandwidth_clock_speed_and_encryption_offline() {
    for (label, operator, value) in [
        ("network-bandwidth", "Gt", "20000"),
        ("ebs-bandwidth", "Gt", "15000"),
        ("cpu-sustained-clock-speed-mhz", "Gt", "3400"),
        ("encryption-in-transit-supported", "In", "true"),
        ("tenancy", "In", "default"),
    ] {
        let key = format!("karpenter.k8s.aws/instance-{label}");
        let requirement = json!({"key": key, "operator": operator, "values": [value]});
        let plan = on_wide_pool(&[web(1, json!({}))], &[requirement]);
        assert_eq!(plan.pods("Deployment/web"), 1, "{label}");
    }
}

#[test]
fn a_scheduler_that_fills_the_fullest_node_first_strands_no_large_pod() {
    let cluster = ["a", "b", "c", "d"].map(|name| node(name, "us-east-1a", "4"));
    let job = |name, pods: u32, cpu| {
        let spec = json!({"parallelism": pods, "template": template(name, cpu)});
        object("batch/v1", "Job", name, spec)
    };
    let manifests = [job("small", 8, "1"), job("large", 2, "4")];
    let plan = |scoring| {
        Plan::from(run(
            &manifests,
            &cluster,
            &["-o=json", "--scoring", scoring],
        ))
    };
    plan("LeastAllocated").mentions("warnings", "kube-scheduler places pods its own way");
    assert_eq!(plan("MostAllocated").0["warnings"], json!([]));
}
