//! Where prices come from, and what a report says of them.

use serde_json::{Value, json};

use super::{Plan, capacity, node, object, stream, web, with, workload};
use crate::support::{Folder, Ran};

/// What 20 GiB of gp3 cost an hour.
pub(super) const DISK: f64 = 0.002_192;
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

impl Plan {
    /// The hourly cost without the disks.
    pub(super) fn instance_cost(&self) -> f64 {
        let dollars = |field: &str| self.0[field].as_f64().unwrap();
        ((dollars("hourlyCost") - dollars("diskHourlyCost")) * 1e6).round() / 1e6
    }
}

pub(super) fn commitment(spec: Value) -> Value {
    object("davit.dev/v1alpha1", "Commitment", "bought", spec)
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
    assert!(headline("c6a.xlarge,0.25,,,sa-east-1").ends_with("($0.2522 an hour)."));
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
    assert_eq!(known.instance_cost(), 0.02);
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
        plan.instance_cost()
    };
    let list = cost(&[]);
    let discount = of_c6a("discount", json!({"priceAdjustment": "-40%"}));
    let licence = of_c6a("licence", json!({"priceAdjustment": "+0.5", "weight": 5}));
    let of_spot = json!({"priceAdjustment": "-90%"});
    let of_spot = overlay("spot", "karpenter.sh/capacity-type", "spot", of_spot);
    let of_pool = |name| {
        overlay(
            "team",
            "karpenter.sh/nodepool",
            name,
            json!({"priceAdjustment": "-50%"}),
        )
    };
    for (overlays, expected) in [
        (vec![discount.clone()], 0.6 * list),
        (vec![discount, licence], list + 0.5),
        (vec![of_c6a("fixed", json!({"price": "0.25"}))], 0.25),
        (vec![of_spot], list),
        (vec![of_pool("general")], 0.5 * list),
        (vec![of_pool("other")], list),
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
    let by_zone = json!({"capacity": {"example.com/fuse": 1}});
    let by_zone = overlay("fuse", "topology.kubernetes.io/zone", "us-east-1a", by_zone);
    let incomplete = plan("c6a", &[by_zone, web(1, json!({}))]);
    incomplete.mentions("uncounted", "depend on topology.kubernetes.io/zone");
    for (spec, problem) in [
        (json!({"priceAdjustment": "40%"}), "spec.priceAdjustment"),
        (json!({"price": "1", "priceAdjustment": "+1"}), "spec.price"),
        (json!({"prices": "1"}), "spec.prices"),
        (json!({"capacity": {"cpu": 8}}), "spec.capacity[cpu]"),
    ] {
        run("c6a", &[], &[of_c6a("bad", spec)], "", "json")
            .exits(1)
            .says("all.yaml:2")
            .says(&format!("NodeOverlay bad: {problem}"));
    }
}

#[test]
fn an_empty_price_is_named_with_its_line() {
    let rows = "c6a.xlarge,0.2,,,\nc6a.large,,,,";
    Plan::from(run("c6a", &[], &[web(1, json!({}))], rows, "json"))
        .mentions("warnings", "c6a.large (line 3)");
}

#[test]
fn the_disks_of_the_class_count_at_the_rate_of_the_file() {
    let pods = [web(1, json!({}))];
    assert_eq!(plan("c6a", &pods).0["diskHourlyCost"], DISK);
    let mut manifests = [&pods[..], &capacity("c6a")].concat();
    let data =
        json!({"deviceName": "/dev/xvdb", "ebs": {"volumeSize": "492Gi", "volumeType": "gp3"}});
    manifests[2]["spec"]["blockDeviceMappings"] = json!([data]);
    let folder = Folder::new();
    folder
        .write("all.yaml", stream(&manifests))
        .write("prices.csv", "c6a.large,0.1\nebs.gp3,0.2");
    let args = [
        "plan",
        "--offline",
        "--manifests=all.yaml",
        "--prices=prices.csv",
        "-o=json",
    ];
    // With the image's own 20 GiB that is half a TiB.
    assert_eq!(Plan::from(folder.davit(&args)).0["hourlyCost"], 0.2);
}

#[test]
fn a_commitment_pays_for_what_the_present_nodes_leave_of_it() {
    let bought =
        commitment(json!({"reservedInstances": {"instanceType": "c6a.large", "count": 2}}));
    let costs = |present: &str| {
        let mut old = node("old", "us-east-1a", "0");
        old["metadata"]["labels"]["node.kubernetes.io/instance-type"] = present.into();
        let plan = Plan::of(&[web(1, json!({}))], &[old, bought.clone()]);
        (
            plan.instance_cost(),
            plan.0["coveredHourlyCost"].as_f64().unwrap(),
        )
    };
    assert_eq!(costs("c6a.large"), (0.0, 0.0765));
    assert_eq!(costs("c6a.xlarge"), (0.0765, 0.0));
}

#[test]
fn a_faulty_commitment_names_its_line_in_a_file_and_is_left_out_of_a_cluster() {
    let plan_with = |fields| {
        let stated = json!({"hourlyCommitment": 1, "discountPercent": 28});
        let (key, value): (&str, Value) = fields;
        json!({"savingsPlan": with(stated, key, value)})
    };
    let instances = |zone| json!({"instanceType": "c6a.large", "count": 1, "zone": zone});
    for (spec, problem) in [
        (json!({}), "spec: set either"),
        (
            plan_with(("/discountPercent", json!(0.28))),
            "spec.savingsPlan.discountPercent",
        ),
        (
            plan_with(("/hourlyCommitment", json!(-1))),
            "spec.savingsPlan.hourlyCommitment",
        ),
        (
            plan_with(("/instanceFamily", json!("m5.large"))),
            "spec.savingsPlan.instanceFamily",
        ),
        (
            json!({"reservedInstances": instances("use1-az1")}),
            "spec.reservedInstances.zone",
        ),
        (
            json!({"reservedInstances": instances("us-east-1a"), "end": "1/2/2030"}),
            "spec.end",
        ),
    ] {
        let (faulty, problem) = ([commitment(spec)], format!("Commitment bought: {problem}"));
        run("c6a", &[], &faulty, "", "json")
            .exits(1)
            .says("all.yaml:2")
            .says(&problem);
        Plan::of(&[web(1, json!({}))], &faulty).mentions("warnings", &problem);
    }
}

#[test]
fn a_plan_fills_the_reservations_that_the_controller_has_published_or_says_that_it_knows_none() {
    let mut cluster = capacity("c6a");
    cluster[1]["spec"]["capacityReservationSelectorTerms"] = json!([{"id": "cr-1"}]);
    let plan_on = |cluster: &[Value]| {
        let folder = Folder::new();
        folder
            .write("cluster.yaml", stream(cluster))
            .write("web.yaml", stream(&[web(1, json!({}))]));
        Plan::from(folder.davit(&[
            "plan",
            "--cluster=cluster.yaml",
            "--manifests=web.yaml",
            "-o=json",
        ]))
    };
    plan_on(&cluster).mentions("uncounted", "Room in capacity reservations");
    cluster.push(published_reservation("c6a.xlarge", 0.153, 1));
    let plan = plan_on(&cluster);
    assert_eq!(plan.of_new_nodes("capacityReservation"), ["cr-1"]);
    assert_eq!(
        (plan.instance_cost(), &plan.0["complete"]),
        (0.0, &json!(true))
    );
}

/// The prices of a controller that knows one type, and room for it in the class `default`.
pub(super) fn published_reservation(instance_type: &str, price: f64, available: u32) -> Value {
    let zones = json!({"us-east-1a": null, "us-east-1b": null, "us-east-1c": null});
    let reservation = json!({"id": "cr-1", "instanceType": instance_type, "zone": "us-east-1a", "available": available});
    let prices = json!({
        "version": 1, "region": "us-east-1", "source": "a test",
        "types": {instance_type: {"onDemand": price, "zones": zones}},
        "capacityReservations": {"default": [reservation]},
    });
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "davit-prices", "namespace": "kube-system"},
        "data": {"inventory.json": prices.to_string()},
    })
}
