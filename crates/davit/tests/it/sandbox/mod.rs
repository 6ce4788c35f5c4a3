//! The sandbox.

#[cfg(target_os = "linux")]
mod endings;

use serde_json::json;

use crate::support::{DAVIT, Folder, Ran};

const CAPACITY: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [m6a]}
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

fn subnets() -> String {
    let subnet = |zone: &str, cidr: &str, free: u32| {
        json!({
            "SubnetId": format!("subnet-{zone}"), "AvailabilityZone": format!("eu-west-1{zone}"),
            "VpcId": "vpc-1", "CidrBlock": cidr, "AvailableIpAddressCount": free,
            "Tags": [{"Key": "team", "Value": "shop"}],
        })
    };
    json!({"Subnets": [subnet("a", "10.0.0.0/24", 3), subnet("b", "10.0.1.0/24", 200)]}).to_string()
}

#[test]
fn a_command_runs_against_a_cluster_that_launches_nodes_where_addresses_are() {
    let folder = Folder::new();
    let orphan = "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: orphan}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: absent}
      requirements: []
";
    folder
        .write(
            "мои pools/a.yaml",
            format!("\u{feff}# a\n---\n{CAPACITY}").replace('\n', "\r\n"),
        )
        .write("мои pools/b.yaml", orphan)
        .link("pools", "мои pools")
        .write("subnets.json", subnets());
    let script = format!(
        r#"set -e
        test -z "$HELM_KUBEAPISERVER"
        '{DAVIT}' crds | kubectl diff --server-side -f - >&2
        kubectl --context production create deployment web --image web --replicas 12 >&2
        kubectl rollout status deployment/web --timeout 5m >&2
        kubectl get nodes -o jsonpath='{{.items[*].metadata.labels.topology\.kubernetes\.io/zone}}'
        exit 7"#
    );
    let flags = "sandbox --capacity pools --subnets - --boot-time 0s --context production";
    let mut command = folder.command(DAVIT, &flags.split(' ').collect::<Vec<_>>());
    command
        .stdin(std::fs::File::open(folder.path("subnets.json")).unwrap())
        .args(["--", "sh", "-c", &script])
        .env("HELM_KUBEAPISERVER", "https://127.0.0.1:1");
    let ran = Ran::of(&mut command).exits(7);
    let ran = ran
        .says("machines are simulated")
        .says("NodePool orphan is not Ready");
    assert!(
        ran.stdout.split(' ').all(|zone| zone == "eu-west-1b"),
        "{}",
        ran.stdout
    );
    assert_eq!(fs_err::read_dir(folder.tmp()).unwrap().count(), 0);
}

#[test]
fn an_object_that_the_cluster_refuses_is_shown_in_its_file_and_the_command_does_not_run() {
    let folder = Folder::new();
    folder.write("pools.yaml", CAPACITY.replace("role: node", "role: [node]"));
    let ran = folder.davit(&["sandbox", "--capacity", "pools.yaml", "--", "touch", "ran"]);
    ran.exits(1)
        .says("pools.yaml:11")
        .says("EC2NodeClass default")
        .says("spec.role");
    assert!(!folder.path("ran").exists());
}

#[test]
fn bad_input_is_refused_before_any_program_is_needed() {
    let folder = Folder::new();
    folder
        .write("broken.yaml", "kind: [\n")
        .write("none.json", r#"{"Subnets": []}"#);
    folder.write("table.json", "\nSUBNETS\teu-west-1a\n");
    for (flags, cause) in [
        ("--capacity=absent.yaml", "absent.yaml"),
        ("--capacity=broken.yaml", "broken.yaml:"),
        ("--subnets=none.json", "none.json lists no subnet"),
        ("--subnets=table.json", "table.json:2"),
        (
            "--environment=production",
            "--environment has no meaning here",
        ),
        ("--nodes=1", "`etcd` was not found on PATH"),
    ] {
        let mut command = folder.command(DAVIT, &["sandbox", flags]);
        Ran::of(command.env("PATH", folder.path("")))
            .exits(1)
            .says(cause);
    }
}

#[test]
fn a_pod_gets_its_node_past_a_sold_out_type_throttling_and_a_spot_interruption() {
    let folder = Folder::new();
    let spot =
        "values: [m6a]}\n        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}";
    folder.write("pools.yaml", CAPACITY.replace("values: [m6a]}", spot));
    let script = "set -e
        kubectl create deployment web --image web >&2
        until kubectl get events --field-selector reason=SpotInterrupted -o name | grep -q .; do sleep 1; done
        until [ $(kubectl get events --field-selector reason=Launched -o name | wc -l) -ge 2 ]; do sleep 1; done
        kubectl get events --field-selector reason=Launched -o jsonpath='{.items[*].message}'";
    let flags = "sandbox --capacity pools.yaml --boot-time 0s --sold-out m6a.large --throttle 10 --interrupt-spot-after 3s";
    let flags: Vec<_> = flags.split(' ').collect();
    let ran = folder.davit(&[&flags[..], &["--", "timeout", "300", "sh", "-c", script]].concat());
    let ran = ran.exits(0).says("EC2 takes the spot instance");
    assert!(
        ran.stdout.contains("spot m6a.") && !ran.stdout.contains("m6a.large"),
        "{}",
        ran.stdout
    );

    let misspelt = folder.davit(&["sandbox", "--sold-out", "m6a.lrage", "--", "true"]);
    misspelt.exits(1).says("no instance type \"m6a.lrage\"");
}

#[test]
fn the_definitions_of_karpenter_can_be_left_out() {
    let printed = Folder::new()
        .davit(&["crds", "--beside-karpenter"])
        .exits(0)
        .stdout;
    assert!(printed.contains("name: davitmachinepools.") && !printed.contains("name: nodepools."));
}
