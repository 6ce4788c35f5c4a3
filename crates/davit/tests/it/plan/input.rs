//! The files that a plan reads.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Plan, capacity, run, with, workload};
use crate::support::{DAVIT, Folder, Ran, repository};

fn shop(flags: &[&str]) -> Ran {
    let args = [
        "plan",
        "--offline",
        "-e",
        "production",
        "--capacity=capacity.yaml",
        "--subnets=subnets.json",
    ];
    let folder = Folder::new();
    let mut command = folder.command(DAVIT, &[&args, flags].concat());
    Ran::of(
        command
            .current_dir(repository("examples/shop"))
            .env("PATH", "/nonexistent"),
    )
}

#[test]
fn the_example_plans_with_no_other_program_and_avoids_the_full_subnet() {
    let ran = shop(&["--output=json"]);
    assert_eq!(ran.stdout, shop(&["--output=json"]).stdout);
    let plan = Plan::from(ran);
    assert_eq!(
        (&plan.0["schemaVersion"], &plan.0["fits"]),
        (&json!(1), &json!(true))
    );
    for key in [
        "pool",
        "instanceType",
        "zone",
        "subnet",
        "capacityType",
        "hourlyCost",
        "maxPods",
        "addresses",
        "reserved",
        "pods",
    ] {
        assert!(
            plan.list("newNodes")
                .iter()
                .all(|node| !node[key].is_null()),
            "{key}"
        );
    }
    assert!(
        plan.list("newNodes")
            .iter()
            .all(|node| node["zone"] != "us-east-1a")
    );
    let cost = |value: &Value| value.as_f64().unwrap();
    let of_releases: f64 = plan
        .list("releases")
        .iter()
        .map(|release| cost(&release["hourlyCost"]))
        .sum();
    assert!(
        (of_releases + cost(&plan.0["allowanceHourlyCost"]) - cost(&plan.0["hourlyCost"])).abs()
            < 1e-4
    );
}

#[test]
fn bad_input_names_the_file_and_the_field() {
    let pool = |pointer, value: Value| with(capacity("c6a").remove(0), pointer, value);
    let web = |pointer, value: Value| with(workload("Deployment", "web", 1, "1"), pointer, value);
    let term =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", "operator": "Near"}]}]});
    let cases = [
        (
            workload("Deployment", "web", 1, "much"),
            "containers[0].resources.requests.cpu",
        ),
        (web("/spec/replicas", (-1).into()), "spec.replicas"),
        (
            web("/spec/template/spec/tolerations", "all".into()),
            "spec.template.spec.tolerations",
        ),
        (
            web(
                "/spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
                term,
            ),
            "Near",
        ),
        (
            with(
                pool("/spec/template/spec/requirements/0/operator", "Near".into()),
                "/metadata/name",
                "other".into(),
            ),
            "requirements[0].operator",
        ),
        (
            with(
                pool("/spec/template/spec/nodeClassRef/name", "none".into()),
                "/metadata/name",
                "other".into(),
            ),
            "nodeClassRef.name",
        ),
        (json!({"replicas": 1}), "no Kubernetes object"),
    ];
    for (object, field) in cases {
        let ran = run(&[object], &[], &[])
            .exits(1)
            .says("manifests.yaml:2")
            .says(field);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn a_selector_that_matches_no_subnet_is_an_error() {
    let folder = Folder::new();
    let subnets = fs_err::read_to_string(repository("examples/shop/subnets.json")).unwrap();
    folder.write("subnets.json", subnets.replace("\"shop\"", "\"other\""));
    let ran = run(
        &[workload("Deployment", "web", 1, "1")],
        &[],
        &["--subnets", folder.path("subnets.json").to_str().unwrap()],
    );
    ran.exits(1)
        .says("capacity.yaml:")
        .says("spec.subnetSelectorTerms: selects none of the 3 known subnets");
}

#[test]
fn without_subnet_data_a_plan_keeps_to_the_zones_that_a_controller_found_for_the_class() {
    let found =
        json!([{"id": "subnet-1", "zone": "us-east-1d"}, {"id": "subnet-2", "zone": "us-east-1f"}]);
    let class = with(capacity("c6a").remove(1), "/status/subnets", found);
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    let web = [with(
        workload("Deployment", "web", 6, "1"),
        "/spec/template/spec/topologySpreadConstraints",
        spread,
    )];
    let zones = |live: Value| -> BTreeSet<String> {
        let plan = Plan::of(&web, &[live]);
        let nodes = plan.list("newNodes").iter();
        nodes
            .map(|node| node["zone"].as_str().unwrap()[9..].to_owned())
            .collect()
    };
    assert_eq!(Vec::from_iter(zones(class.clone())), ["d", "f"]);

    // The deploy changes the selector, so the status says nothing of what it will select.
    let earlier = with(
        class,
        "/spec/subnetSelectorTerms",
        json!([{"id": "subnet-1"}]),
    );
    assert_eq!(Vec::from_iter(zones(earlier)), ["a", "b", "c"]);
}

#[test]
fn more_replicas_than_the_limit_are_refused() {
    let ran = run(
        &[workload("Deployment", "web", 2_000_000_000, "1m")],
        &[],
        &[],
    );
    ran.exits(1)
        .says("more than the 1000000")
        .says("default/Deployment/web");
}

#[test]
fn a_price_list_beats_the_estimate_and_is_named() {
    let folder = Folder::new();
    folder.write(
        "deal.csv",
        "instance_type,usd_per_hour\nc6a.4xlarge,0.01\nz9.huge,1\n",
    );
    let prices = folder.path("deal.csv");
    let plan = Plan::from(run(
        &[workload("Deployment", "web", 1, "1")],
        &[],
        &["-o=json", "--prices", prices.to_str().unwrap()],
    ));
    assert_eq!(
        (
            &plan.list("newNodes")[0]["instanceType"],
            &json!(plan.instance_cost())
        ),
        (&json!("c6a.4xlarge"), &json!(0.01))
    );
    plan.mentions("priceSource", "deal.csv");
    plan.mentions("warnings", "z9.huge");
}

#[test]
fn an_empty_input_is_no_plan_that_fits() {
    run(&[], &[], &[])
        .exits(1)
        .says("manifests.yaml holds no Kubernetes object");
}

#[test]
fn flags_that_plain_manifests_cannot_use_are_refused() {
    run(&[], &[], &["-e", "production"])
        .exits(1)
        .says("--environment has no meaning here");
    for flag in [
        "--set=a=b",
        "--include-needs",
        "--concurrency=1",
        "--skip-schema-validation",
    ] {
        run(&[], &[], &[flag]).exits(3).says("cannot be used with");
    }
}
