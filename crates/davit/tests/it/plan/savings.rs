//! `davit savings` on snapshots.

use serde_json::{Value, json};

use super::prices::{DISK, commitment, published_reservation};
use super::{apart_from, capacity, object, running, stream, with, workload, yaml};
use crate::support::{Folder, Ran};

const GROUP: &str = "eks.amazonaws.com/nodegroup";
/// The estimate for an m5.2xlarge with its disk.
const NODE_PRICE: f64 = 0.384 + DISK;

fn ec2_node(index: usize, labels: &Value) -> Value {
    let name = format!("n{index}");
    let mut labels = labels.clone();
    labels["kubernetes.io/hostname"] = name.as_str().into();
    labels["topology.kubernetes.io/zone"] =
        ["us-east-1a", "us-east-1b", "us-east-1c"][index % 3].into();
    if labels["node.kubernetes.io/instance-type"].is_null() {
        labels["node.kubernetes.io/instance-type"] = "m5.2xlarge".into();
    }
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {
            "allocatable": {"cpu": "7910m", "memory": "29Gi", "pods": "58"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A Deployment whose pods are dealt out over the nodes from `n{first}` on, one to each.
fn spread_out(deployment: &Value, first: usize) -> Vec<Value> {
    let mut objects = running(deployment);
    let pods = objects.iter_mut().filter(|object| object["kind"] == "Pod");
    for (index, pod) in pods.enumerate() {
        pod["spec"]["nodeName"] = format!("n{}", first + index).into();
    }
    objects
}

/// Six nodes with these labels, each with one pod of `web`.
fn idle(labels: &Value, web: &Value) -> Vec<Value> {
    let nodes = (0..6).map(|index| ec2_node(index, labels));
    nodes.chain(spread_out(web, 0)).collect()
}

fn web() -> Value {
    workload("Deployment", "web", 6, "500m")
}

fn idle_group() -> Vec<Value> {
    idle(&json!({GROUP: "Main_Group"}), &web())
}

fn run(cluster: &[Value], flags: &[&str]) -> Ran {
    let folder = Folder::new();
    let prices = ["a", "b", "c"].map(|zone| format!("c5.xlarge,0.06,spot,us-east-1{zone}\n"));
    folder.write("cluster.yaml", stream(cluster)).write(
        "spot.csv",
        format!(
            "instance_type,usd_per_hour,capacity_type,zone\n{}",
            prices.concat()
        ),
    );
    folder.davit(&[&["savings", "--cluster=cluster.yaml"], flags].concat())
}

fn report(cluster: &[Value], flags: &[&str]) -> Value {
    let ran = run(cluster, &[&["--output=json"], flags].concat());
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

#[track_caller]
fn assert_dollars(found: &Value, expected: f64) {
    let dollars = found.as_f64().unwrap();
    assert!(
        (dollars - expected).abs() < 1e-4,
        "{dollars}, not {expected}"
    );
}

fn option<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    let mut options = report["options"].as_array().unwrap().iter();
    options.find(|option| option["name"] == name)
}

#[test]
fn a_node_group_is_priced_as_it_is_and_on_the_pool_that_would_replace_it() {
    let report = report(&idle_group(), &[]);
    assert_dollars(&report["hourlyCost"], 6.0 * NODE_PRICE);
    // Three cores fit one c5.xlarge.
    assert_dollars(&report["reachableHourlyCost"], 0.17 + DISK);
    assert_eq!(report["complete"], true);
    assert_eq!(report["pools"][0]["name"], "main-group");
    assert!(report["reachableAddresses"].as_u64() < report["addresses"].as_u64());
}

#[test]
fn the_written_pools_take_the_pods_that_select_their_group_and_keep_its_taint() {
    let mut web = web();
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({GROUP: "db", "tier": "data"});
    web["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "data", "operator": "Exists"}]);
    let mut cluster = idle(&json!({GROUP: "db", "tier": "data"}), &web);
    for node in &mut cluster[..6] {
        node["spec"] = json!({"taints": [{"key": "data", "effect": "NoSchedule"}]});
    }
    let pools = run(&cluster, &["--output=node-pools"]).exits(0).stdout;
    let pool = yaml(&pools)
        .into_iter()
        .find(|own| own["kind"] == "NodePool");
    assert_eq!(
        pool.unwrap()["spec"]["template"]["spec"]["taints"][0]["key"],
        "data"
    );
    let folder = Folder::new();
    folder
        .write("pools.yaml", pools)
        .write("web.json", web.to_string());
    let args = [
        "plan",
        "--offline",
        "--strict",
        "--capacity=pools.yaml",
        "--manifests=web.json",
    ];
    assert!(folder.davit(&args).exits(0).stdout.contains("$126 a month"));
}

#[test]
fn pods_keep_their_architecture_and_capacity_type_unless_an_option_is_taken() {
    let mut cluster = idle_group();
    let cheap = json!({GROUP: "cheap", "node.kubernetes.io/instance-type": "m6g.2xlarge"});
    cluster.push(ec2_node(6, &cheap));
    cluster.extend(spread_out(&workload("Deployment", "batch", 1, "100m"), 6));
    let found = report(&cluster, &[]);
    let mut pools = found["pools"].as_array().unwrap().iter();
    let main = pools.find(|pool| pool["name"] == "main-group").unwrap();
    assert_dollars(&main["reachableHourlyCost"], 0.17 + DISK);
    assert!(option(&found, "arm").unwrap()["hourlySaving"].as_f64() > Some(0.02));
    assert!(option(&found, "spot").is_none());

    let found = report(&idle_group(), &["--prices=spot.csv"]);
    assert_dollars(&found["reachableHourlyCost"], 0.17 + DISK);
    assert_dollars(&option(&found, "spot").unwrap()["hourlyCost"], 0.06 + DISK);
    assert!(option(&found, "newerFamilies").unwrap()["hourlyCost"].as_f64() < Some(0.16));
}

#[test]
fn cheaper_types_save_on_nodes_that_are_full() {
    let mut cluster = idle(
        &json!({GROUP: "main"}),
        &workload("Deployment", "small", 6, "1900m"),
    );
    cluster.extend(spread_out(&workload("Deployment", "large", 6, "6"), 0));
    let report = report(&cluster, &[]);
    // A c6g costs a fifth less than a c5 of its size.
    let reachable = report["reachableHourlyCost"].as_f64().unwrap();
    let saving = option(&report, "arm").unwrap()["hourlySaving"].as_f64();
    assert!(saving > Some(0.15 * reachable), "{report:#}");
}

#[test]
fn a_spread_is_kept_and_priced_as_a_blocker() {
    let apart = with(
        web(),
        "/spec/template/spec/affinity",
        apart_from(json!({"app": "web"})),
    );
    let report = report(&idle(&json!({GROUP: "main"}), &apart), &[]);
    assert_eq!(report["reachableNodes"], 6);
    let blocker = &report["blockers"][0];
    assert_eq!(
        (&blocker["cause"], &blocker["object"]),
        (&json!("spread"), &json!("default/Deployment/web"))
    );
    assert_dollars(&blocker["hourlyCost"], 6.0 * 0.085 - 0.17 + 5.0 * DISK);
}

#[test]
fn blockers_keep_their_nodes_and_are_ranked_by_what_they_cost() {
    let mut cluster = idle_group();
    cluster.extend(spread_out(&workload("Deployment", "guarded", 3, "10m"), 0));
    let budget = json!({"selector": {"matchLabels": {"app": "guarded"}}, "maxUnavailable": 0});
    cluster.push(object("policy/v1", "PodDisruptionBudget", "strict", budget));
    let mut annotated = spread_out(&workload("Deployment", "job", 2, "10m"), 3);
    for pod in &mut annotated[..2] {
        pod["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    }
    cluster.extend(annotated);
    let bare = json!({"nodeName": "n5", "containers": [{"name": "shell"}]});
    cluster.push(object("v1", "Pod", "debug", bare));
    let report = report(&cluster, &[]);
    assert_dollars(&report["reachableHourlyCost"], 6.0 * NODE_PRICE);
    let blockers = report["blockers"].as_array().unwrap();
    assert_eq!(blockers.len(), 3);
    for (blocker, (cause, object, nodes)) in blockers.iter().zip([
        (
            "podDisruptionBudget",
            "default/PodDisruptionBudget/strict",
            3,
        ),
        ("doNotDisrupt", "default/Deployment/job", 2),
        ("barePod", "default/Pod/debug", 1),
    ]) {
        assert_eq!(
            (&blocker["cause"], &blocker["object"]),
            (&json!(cause), &json!(object))
        );
        assert_dollars(&blocker["hourlyCost"], f64::from(nodes) * NODE_PRICE);
    }
}

#[test]
fn a_node_pool_keeps_its_own_types_and_only_a_lasting_rule_blocks_it() {
    let nights = json!([{"nodes": "0", "schedule": "0 8 * * *", "duration": "20h"}]);
    for (disruption, cause) in [
        (json!({}), None),
        (json!({"budgets": nights}), None),
        (json!({"budgets": [{"nodes": "0"}]}), Some("budget")),
        (json!({"consolidationPolicy": "WhenEmpty"}), Some("policy")),
    ] {
        let mut cluster = capacity("m5");
        cluster[0]["spec"]["disruption"] = disruption;
        cluster.extend(idle(&json!({"karpenter.sh/nodepool": "general"}), &web()));
        let report = report(&cluster, &[]);
        assert_eq!(report["blockers"][0]["cause"].as_str(), cause);
        assert_eq!(report["nodePools"], json!([]));
        let expected = cause.map_or(0.192 + DISK, |_| 6.0 * NODE_PRICE);
        assert_dollars(&report["reachableHourlyCost"], expected);
    }
}

#[test]
fn what_cannot_be_priced_or_moved_stands_at_the_top_of_every_format() {
    let mut cluster = idle_group();
    let pinned = with(
        workload("Deployment", "local", 1, "100m"),
        "/spec/template/spec/nodeSelector",
        json!({"kubernetes.io/hostname": "n0"}),
    );
    cluster.extend(spread_out(&pinned, 0));
    cluster.extend([
        ec2_node(6, &json!({"eks.amazonaws.com/compute-type": "fargate"})),
        ec2_node(7, &json!({"node.kubernetes.io/instance-type": "z9.huge"})),
        ec2_node(
            8,
            &json!({GROUP: "spot", "eks.amazonaws.com/capacityType": "SPOT"}),
        ),
    ]);
    for format in ["text", "markdown", "html"] {
        let report = run(&cluster, &["--output", format]).exits(0).stdout;
        let (top, _) = report.split_once("Cost by pool").unwrap();
        for words in [
            "Not everything could be counted",
            "Fargate and hybrid nodes: n6",
            "type or price is not known: n7",
            "The discount on spot nodes",
            "default/Deployment/local",
        ] {
            assert!(top.contains(words), "no {words:?} in {top}");
        }
    }
}

#[test]
fn a_cluster_in_another_region_says_so_in_its_headline() {
    let cluster = stream(&idle_group()).replace("us-east-1", "sa-east-1");
    let report = run(&yaml(&cluster), &[]).exits(0).stdout;
    let headline = report.lines().next().unwrap();
    assert!(
        headline.ends_with("those of us-east-1, not of sa-east-1."),
        "{headline}"
    );
}

#[test]
fn a_file_without_nodes_is_no_cluster_that_costs_nothing() {
    run(&[web()], &[]).exits(1).says("the cluster has no node");
}

#[test]
fn a_cluster_without_a_priced_node_is_given_no_cost() {
    let cluster = idle(
        &json!({"node.kubernetes.io/instance-type": "z9.huge"}),
        &web(),
    );
    for format in ["text", "markdown", "html"] {
        let report = run(&cluster, &["--output", format]).exits(0).stdout;
        assert!(
            report.contains("The cost is not known") && !report.contains("$0"),
            "{report}"
        );
    }
}

#[test]
fn a_commitment_is_paid_either_way_so_only_the_nodes_beyond_it_are_a_saving() {
    let instances = json!({"instanceType": "m5.2xlarge", "count": 4, "hourlyPrice": 0.25});
    let mut cluster = idle_group();
    cluster.push(commitment(json!({"reservedInstances": instances})));
    let report = report(&cluster, &[]);
    assert_dollars(&report["hourlyCost"], 1.0 + 2.0 * 0.384 + 6.0 * DISK);
    assert_dollars(&report["reachableHourlyCost"], 1.0 + DISK);
    assert_dollars(&report["prepaidHourlyCost"], 1.0);
    let bought = &report["commitments"][0];
    assert_eq!(bought["utilization"], 1.0);
    assert!(
        bought["reachableUtilization"].as_f64() <= Some(0.25),
        "{report:#}"
    );
}

#[test]
fn a_reserved_node_stays_on_the_bill_and_free_room_in_its_reservation_is_a_saving() {
    let large = workload("Deployment", "web", 6, "6");
    let mut cluster = idle(&json!({"karpenter.sh/nodepool": "general"}), &large);
    let labels = &mut cluster[0]["metadata"]["labels"];
    labels["karpenter.sh/capacity-type"] = "reserved".into();
    labels["karpenter.k8s.aws/capacity-reservation-id"] = "cr-1".into();
    cluster.extend(capacity("m5"));
    cluster.last_mut().unwrap()["spec"]["capacityReservationSelectorTerms"] =
        json!([{"id": "cr-1"}]);
    cluster.push(published_reservation("m5.2xlarge", 0.384, 2));
    let report = report(&cluster, &[]);
    assert_dollars(&report["hourlyCost"], 6.0 * NODE_PRICE);
    assert_dollars(
        &report["reachableHourlyCost"],
        6.0 * NODE_PRICE - 2.0 * 0.384,
    );
}
