//! Machine pools in a plan, and in the sandbox.

use serde_json::{Value, json};

use super::{stream, with, workload};
use crate::support::{DAVIT, Folder, Ran, repository};

fn example() -> String {
    std::fs::read_to_string(repository("examples/pools/pool.yaml")).unwrap()
}

/// Plans a release that declares the pool, and one pod of this size for it.
fn plan(pool: &str, cpu: &str) -> Ran {
    let folder = Folder::new();
    let on_pool = json!({"davit.dev/machine-pool": "system"});
    let pod = with(
        workload("Deployment", "dns", 1, cpu),
        "/spec/template/spec/nodeSelector",
        on_pool,
    );
    folder.chart("system", &format!("{pool}{}", stream(&[pod])));
    folder.write(
        "helmfile.yaml",
        "releases:\n- {name: system, chart: ./system}\n",
    );
    folder.davit(&["plan", "--offline", "--output=json"])
}

fn parsed(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn a_pool_that_a_release_declares_is_counted_and_never_grown() {
    let report = parsed(&plan(&example(), "1").exits(0));
    let nodes = report["newNodes"].as_array().unwrap();
    let shown =
        |node: &Value| format!("{} {} {}", node["pool"], node["instanceType"], node["zone"]);
    let mut shown: Vec<_> = nodes.iter().map(shown).collect();
    shown.sort();
    assert_eq!(
        shown,
        ["a", "b"].map(|zone| format!(r#""system" "m6a.large" "us-east-1{zone}""#))
    );
    assert!(report["hourlyCost"].as_f64().unwrap() > 0.17);

    let report = parsed(&plan(&example(), "3").exits(4));
    assert_eq!(report["newNodes"].as_array().unwrap().len(), 2);
    assert_eq!(report["unplaced"][0]["workload"], "default/Deployment/dns");
}

#[test]
fn a_fault_in_a_pool_names_the_object_and_the_field() {
    for (right, wrong, words) in [
        (
            "replicas: 2",
            "replicas: 1000000",
            "MachinePool default/system: spec.replicas: must be 0 to 10000",
        ),
        (
            "maxSurge: 1",
            "maxSurge: many",
            "DavitMachinePool default/system: spec.strategy.maxSurge",
        ),
        (
            "operator: In",
            "operator: Within",
            "spec.requirements[0].operator",
        ),
        (
            "  labels:",
            "  lables:",
            "spec.lables: is not a known field",
        ),
        (
            "kind: EC2NodeClass, name: system",
            "kind: EC2NodeClass, name: typo",
            "spec.nodeClassRef.name",
        ),
        (
            "        name: system",
            "        name: typo",
            "names no DavitMachinePool",
        ),
        (
            "apiVersion: cluster.x-k8s.io/v1beta2",
            "apiVersion: cluster.x-k8s.io/v1beta1",
            "must be cluster.x-k8s.io/v1beta2",
        ),
    ] {
        assert!(example().contains(right), "{right}");
        plan(&example().replace(right, wrong), "1")
            .exits(1)
            .says(words);
    }
}

/// The listing of `davit nodes` without its first column, and so in the order of the others. A
/// node's name comes from the address that it happened to get.
fn without_node_names(listing: &str) -> String {
    let mut lines: Vec<_> = listing.lines().collect();
    let header = lines.iter().position(|line| *line == "Nodes").unwrap() + 1;
    let width = lines[header].find("pool").unwrap();
    lines[header..]
        .iter_mut()
        .for_each(|line| *line = &line[width..]);
    lines[header + 1..].sort_unstable();
    // The simulated prices are dated today.
    lines.retain(|line| !line.starts_with("Prices: simulated"));
    lines.join("\n")
}

#[test]
fn the_example_comes_up_in_the_sandbox_and_a_plan_tells_what_it_lacks_or_would_replace() {
    let folder = Folder::new();
    folder.write("more.yaml", example().replace("replicas: 2", "replicas: 3"));
    let tainted = "  taints: [{key: new, effect: NoSchedule}]\n  labels:";
    folder.write("tainted.yaml", example().replace("  labels:", tainted));
    folder.write("retyped.yaml", example().replace("m6a.large", "c6a.large"));
    let script = format!(
        "set -e
        kubectl get machinepool system -o jsonpath='{{.status.readyReplicas}} {{.status.phase}}' >status
        '{DAVIT}' nodes >nodes.txt
        for file in tainted retyped; do '{DAVIT}' plan --manifests $file.yaml >$file.txt; done
        '{DAVIT}' plan --manifests more.yaml --output=json"
    );
    let example = repository("examples/pools");
    let capacity = example.to_str().unwrap();
    let args = [
        "sandbox",
        "--boot-time=0s",
        "--capacity",
        capacity,
        "--",
        "sh",
        "-c",
        &script,
    ];
    let ran = folder.davit(&args).exits(0);
    assert_eq!(folder.read("status"), "2 Running");
    insta::assert_snapshot!("nodes", without_node_names(&folder.read("nodes.txt")));
    assert_eq!(parsed(&ran)["newNodes"].as_array().unwrap().len(), 1);
    assert!(!ran.stdout.contains("will be replaced"));
    for (file, cause) in [
        ("tainted.txt", "the template of pool system has changed"),
        ("retyped.txt", "pool system now requires"),
    ] {
        let report = folder.read(file);
        let warning = format!("2 nodes will be replaced, since {cause}");
        assert!(report.contains(&warning), "{report}");
    }
}

#[test]
fn the_definition_of_machine_pool_is_left_to_cluster_api_where_it_runs() {
    let name = "name: machinepools.cluster.x-k8s.io";
    assert!(
        Folder::new()
            .davit(&["crds"])
            .exits(0)
            .stdout
            .contains(name)
    );
    let beside = Folder::new()
        .davit(&["crds", "--beside-cluster-api"])
        .exits(0)
        .stdout;
    assert!(!beside.contains(name) && beside.contains("name: davitmachinepools."));
}

#[test]
fn a_misspelt_kind_in_a_file_of_pools_is_refused() {
    let folder = Folder::new();
    folder.write(
        "pool.yaml",
        example().replace("kind: MachinePool", "kind: machinepool"),
    );
    let ran = folder.davit(&["plan", "--offline", "--manifests", "pool.yaml"]);
    ran.exits(1).says("did you mean MachinePool?");
}
