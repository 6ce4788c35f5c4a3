//! The change in cost.

use serde_json::{Value, json};

use super::{as_json, assert_has, commit, project, review, with_git_alone};
use crate::support::{Folder, Ran, repository};

fn plan(folder: &Folder, args: &[&str]) -> Ran {
    let capacity = repository("examples/shop/capacity.yaml");
    Ran::of(
        with_git_alone(
            folder,
            &["plan", "--offline", "--base", "main", "--capacity"],
        )
        .arg(capacity)
        .args(args),
    )
}

fn change_for(folder: &Folder, values: &Value) -> f64 {
    folder.write("values.yaml", values.to_string());
    as_json(plan(folder, &["-o", "json"]))["hourlyCostChange"]
        .as_f64()
        .unwrap()
}

#[test]
fn each_replica_adds_the_same_and_the_same_demand_adds_exactly_nothing() {
    let folder = project();
    folder.write("values.yaml", "replicas: 41");
    commit(&folder);
    let [fewer, same, one, two] = [40, 41, 42, 43]
        .map(|replicas| change_for(&folder, &json!({"replicas": replicas, "greeting": "bye"})));
    assert!(one > 0.0, "{one}");
    assert_eq!([fewer, same, two], [-one, 0.0, 2.0 * one]);
    let text = plan(&folder, &[]).exits(0).stdout;
    assert_has(&text, &["shop/web: +$", "In whole nodes"]);
}

#[test]
fn without_a_pool_the_requests_are_priced_on_a_stated_default() {
    let folder = project();
    commit(&folder);
    folder.write("values.yaml", "requests: {cpu: 4, memory: 16Gi}");
    assert_has(
        &review(&folder, &[]).exits(0).stdout,
        &["shop/web: +$", "Priced on a default pool"],
    );
    // A pod that outgrows every type keeps its price.
    let change = |cpu: u32| {
        folder.write(
            "values.yaml",
            format!("requests: {{cpu: {cpu}, memory: 1Gi}}"),
        );
        as_json(review(&folder, &["--output", "json"]))["hourlyCostChange"]
            .as_f64()
            .unwrap()
    };
    let changes = [1, 64, 2000].map(change);
    assert!(
        0.0 < changes[0] && changes[0] < changes[1] && changes[1] < changes[2],
        "{changes:?}"
    );
}

#[test]
fn plain_manifests_are_priced_by_workload() {
    let folder = project();
    let render = || folder.write("all.yaml", folder.davit(&["template"]).exits(0).stdout);
    render();
    commit(&folder);
    folder.write("values.yaml", "replicas: 3");
    render();
    let document = as_json(plan(&folder, &["--manifests", "all.yaml", "-o", "json"]));
    let costs = &document["costChange"]["releases"]["default/Deployment/web"];
    assert_eq!(costs["hourlyCostChange"], document["hourlyCostChange"]);
    assert_eq!(
        costs["hourlyCostChange"].as_f64(),
        costs["hourlyCostBefore"].as_f64().map(|one| 2.0 * one)
    );
}
