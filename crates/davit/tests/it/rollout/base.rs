//! `diff --base` foresees the diff against a cluster that runs the base.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::bed::{Bed, assert_shows, claim, config_map, holding, workload};
use crate::review::commit;

/// Two releases, either of which may be uninstalled. Each object belongs to one of them, or to none.
fn draw(rng: &mut ChaCha8Rng) -> Value {
    let mut held = [Vec::new(), Vec::new()];
    let mut kept = config_map("kept");
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let mut changing = config_map("changing");
    changing["data"] = json!({"a": rng.random_range(0..2).to_string(), *["b", "c"].choose(rng).unwrap(): "text\nof lines\n"});
    let mut deployment = workload("Deployment", "app");
    deployment["spec"]["replicas"] = json!(rng.random_range(0..3));
    // A claim is gone only some time after helm has deleted it, and a kept object never is, so each has a new name.
    let mut disk = claim("disk");
    for object in [&mut disk, &mut kept] {
        object["metadata"]["name"] = json!(format!("drawn-{}", rng.random::<u32>()));
    }
    for object in [config_map("plain"), changing, deployment, disk, kept] {
        held.get_mut(rng.random_range(0..3))
            .into_iter()
            .for_each(|objects| objects.push(object.clone()));
    }
    let release = |(name, objects): (&str, &Vec<Value>)| {
        let mut release = holding(name, objects);
        release["installed"] = json!(rng.random_range(0..5) > 0);
        release
    };
    ["one", "two"].into_iter().zip(&held).map(release).collect()
}

/// What both documents say of each release and object.
fn forecast(document: &Value) -> Vec<Value> {
    let object = |object: &Value| {
        json!(["kind", "name", "change", "destroysData", "paths"].map(|field| &object[field]))
    };
    let release = |release: &Value| {
        let objects: Vec<_> = release["objects"]
            .as_array()
            .unwrap()
            .iter()
            .map(object)
            .collect();
        json!([
            release["name"],
            release["action"],
            release["chart"],
            objects
        ])
    };
    document["releases"]
        .as_array()
        .unwrap()
        .iter()
        .map(release)
        .collect()
}

#[test]
fn the_diff_against_the_base_is_the_diff_against_a_cluster_that_runs_the_base() {
    let (bed, mut rng) = (Bed::new("base"), ChaCha8Rng::seed_from_u64(19));
    let rounds = if std::env::var_os("DAVIT_SOAK").is_some() {
        60
    } else {
        6
    };
    commit(&bed.folder);
    for round in 0..rounds {
        bed.releases(draw(&mut rng));
        let offline = bed.json(&["diff", "--base", "main"], 0);
        assert_eq!(
            forecast(&offline),
            forecast(&bed.json(&["diff"], 0)),
            "round {round}"
        );
        bed.davit(&["apply"]).exits(0);
        commit(&bed.folder);
    }
}

#[test]
fn a_clusters_diff_has_the_short_forms_too() {
    let bed = Bed::new("short-forms");
    bed.releases(json!([holding(
        "app",
        &[claim("disk"), workload("Deployment", "old")]
    )]));
    assert_shows(
        &bed.davit(&["apply", "--output", "review"]).exits(0),
        "short-forms/app: new",
    );
    bed.releases(json!([holding("app", &[workload("Deployment", "new")])]));
    let shown = bed.davit(&["diff", "--output", "review"]).exits(0);
    for text in [
        "2 dangers",
        "destroys data: PersistentVolumeClaim disk",
        "is refused: ",
        "@@ spec",
        "digest: ",
    ] {
        assert_shows(&shown, text);
    }
    assert_shows(
        &bed.davit(&["diff", "--output", "markdown"]).exits(0),
        "#### Dangers",
    );
}
