//! Where prices come from, and what a report says of them.

use serde_json::{Value, json};

use super::{Plan, capacity, object, stream, web, with, workload};
use crate::support::{Folder, Ran};

const HEADER: &str = "instance_type,usd_per_hour,capacity_type,zone,region\n";

/// Plans on a pool of one family with these further requirements, and these rows as `--prices`.
fn run(family: &str, rules: &[(&str, &str)], manifests: &[Value], rows: &str, format: &str) -> Ran {
    let mut pool = capacity(family);
    let requirements = pool[0]["spec"]["template"]["spec"]["requirements"].as_array_mut();
    requirements.unwrap().extend(
        (rules.iter()).map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]})),
    );
    let folder = Folder::new();
    folder
        .write("all.yaml", stream(&[manifests, &pool].concat()))
        .write("prices.csv", format!("{HEADER}{rows}"));
    let mut args = vec!["plan", "--offline", "--manifests=all.yaml", "-o", format];
    args.extend((!rows.is_empty()).then_some("--prices=prices.csv"));
    folder.davit(&args)
}

fn plan(family: &str, manifests: &[Value]) -> Plan {
    Plan::from(run(family, &[], manifests, "", "json"))
}

fn overlay(name: &str, key: &str, value: &str, mut spec: Value) -> Value {
    spec["requirements"] = json!([{"key": key, "operator": "In", "values": [value]}]);
    object("karpenter.sh/v1alpha1", "NodeOverlay", name, spec)
}

fn of_c6a(name: &str, spec: Value) -> Value {
    overlay(name, "karpenter.k8s.aws/instance-family", "c6a", spec)
}

#[test]
fn the_headline_says_so_if_prices_are_those_of_another_region() {
    let zone = [("topology.kubernetes.io/zone", "sa-east-1a")];
    let pods = [web(1, json!({}))];
    let headline = |rows| {
        let report = run("c6a", &zone, &pods, rows, "text").exits(0).stdout;
        report.lines().next().unwrap().to_owned()
    };
    assert!(headline("").ends_with("The prices are those of us-east-1, not of sa-east-1."));
    assert!(headline("c6a.large,0.1,,,eu-west-1").ends_with("of eu-west-1, not of sa-east-1."));
    // The estimate for the smaller type is lower, and must not win against a true price.
    assert!(headline("c6a.xlarge,0.25,,,sa-east-1").ends_with("($0.2500 an hour)."));
}

#[test]
fn spot_costs_what_the_file_says_or_else_the_on_demand_price_with_a_warning() {
    let spot = [("karpenter.sh/capacity-type", "spot")];
    let pods = [web(1, json!({}))];
    let unknown = Plan::from(run("c6a", &spot, &pods, "", "json"));
    unknown.mentions("warnings", "counted at the on-demand price");
    let known = Plan::from(run(
        "c6a",
        &spot,
        &pods,
        "c6a.large,0.02,spot,us-east-1b,",
        "json",
    ));
    assert_eq!(known.0["hourlyCost"], 0.02);
    assert_eq!(known.of_new_nodes("zone"), ["us-east-1b"]);
    assert!(known.list("warnings").is_empty());
}

#[test]
fn a_rough_estimate_is_marked_until_a_file_replaces_it() {
    let pods = [web(1, json!({}))];
    plan("inf2", &pods).mentions("warnings", "is rough");
    let priced = Plan::from(run("inf2", &[], &pods, "inf2.xlarge,0.7,,,", "json"));
    assert!(priced.list("warnings").is_empty());
}

#[test]
fn the_heaviest_overlay_changes_the_price() {
    let cost = |overlays: &[Value]| {
        let plan = plan("c6a", &[overlays, &[web(1, json!({}))]].concat());
        plan.0["hourlyCost"].as_f64().unwrap()
    };
    let list = cost(&[]);
    let discount = of_c6a("discount", json!({"priceAdjustment": "-40%"}));
    let licence = of_c6a("licence", json!({"priceAdjustment": "+0.5", "weight": 5}));
    let of_spot = json!({"priceAdjustment": "-90%"});
    let of_spot = overlay("spot", "karpenter.sh/capacity-type", "spot", of_spot);
    for (overlays, expected) in [
        (vec![discount.clone()], 0.6 * list),
        (vec![discount, licence], list + 0.5),
        (vec![of_c6a("fixed", json!({"price": "0.25"}))], 0.25),
        (vec![of_spot], list),
    ] {
        assert!((cost(&overlays) - expected).abs() < 1e-6, "{overlays:?}");
    }
}

#[test]
fn an_overlay_gives_a_type_more_of_a_resource() {
    let pods = with(
        workload("Deployment", "model", 4, "100m"),
        "/spec/template/spec/containers/0/resources/limits",
        json!({"nvidia.com/gpu": 1}),
    );
    let slices = json!({"capacity": {"nvidia.com/gpu": 4}});
    let slices = overlay(
        "slices",
        "karpenter.k8s.aws/instance-gpu-count",
        "1",
        slices,
    );
    let sliced = plan("g4dn", &[pods, slices]);
    assert_eq!(sliced.of_new_nodes("instanceType"), ["g4dn.xlarge"]);
    assert_eq!(sliced.list("newNodes").len(), 1);
}

#[test]
fn an_overlay_that_cannot_be_applied_is_named_and_a_faulty_one_names_its_line() {
    let by_pool = json!({"priceAdjustment": "-40%"});
    let by_pool = overlay("team", "karpenter.sh/nodepool", "general", by_pool);
    let incomplete = plan("c6a", &[by_pool, web(1, json!({}))]);
    incomplete.mentions("uncounted", "select by karpenter.sh/nodepool");
    for (spec, problem) in [
        (json!({"priceAdjustment": "40%"}), "spec.priceAdjustment"),
        (json!({"price": "1", "priceAdjustment": "+1"}), "spec.price"),
        (json!({"capacity": {"cpu": 8}}), "spec.capacity[cpu]"),
    ] {
        run("c6a", &[], &[of_c6a("bad", spec)], "", "json")
            .exits(1)
            .says("all.yaml:2")
            .says(&format!("NodeOverlay bad: {problem}"));
    }
}
