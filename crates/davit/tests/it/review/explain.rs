//! `davit explain`.

use serde_json::{Value, json};

use super::{as_json, assert_has, encrypt, project};
use crate::support::{DAVIT, Folder, Ran};

/// The value at `path`, and each of its origins as `file:line`.
fn origins(folder: &Folder, path: &str, args: &[&str]) -> (Value, Vec<String>) {
    let mut command = folder.command(DAVIT, &["explain", path, "-o", "json"]);
    let document = as_json(Ran::of(
        command
            .args(args)
            .env("SOPS_AGE_KEY_FILE", folder.path("../key.txt")),
    ));
    let value = &document["releases"][0]["values"][0];
    let place = |origin: &Value| {
        format!(
            "{}:{}",
            origin["file"].as_str().unwrap_or("flag"),
            origin["line"]
        )
    };
    (
        value["value"].clone(),
        value["origins"]
            .as_array()
            .unwrap()
            .iter()
            .map(place)
            .collect(),
    )
}

fn layered() -> Folder {
    let folder = project();
    folder
        .write(
            "web/charts/db/Chart.yaml",
            "{apiVersion: v2, name: db, version: 1.0.0}",
        )
        .write(
            "web/charts/db/values.yaml",
            "size: 1\nglobal:\n  region: sub\n",
        );
    folder.write(
        "web/values.yaml",
        folder.read("web/values.yaml") + "db:\n  size: 2\n",
    );
    folder
        .write("values.yaml", "\nreplicas: 2\nglobal: {region: eu}\n")
        .write("live.yaml", "# Live.\nscale: 4\nlimits:\n  cpu: 2\n");
    folder.write("values.gotmpl", "{{- $scale := .Values.scale }}\nrequests:\n  {{- toYaml .Values.limits | nindent 2 }}\nreplicas: {{ $scale }}\n");
    folder.write(
        "helmfile.yaml",
        "values: [{scale: 3}]\nenvironments: {default: {values: [live.yaml]}}\n---\nreleases:\n- name: web\n  chart: ./web\n  \
         values:\n  - values.yaml\n  - values.gotmpl\n  - db:\n      size: 3\n  set:\n  - name: db.size\n    value: 4\n",
    );
    folder
}

#[test]
fn every_layer_is_named_by_file_and_line_with_the_winner_first() {
    let folder = layered();
    let size = [
        "flag:null",
        "helmfile.yaml:14",
        "helmfile.yaml:11",
        "web/values.yaml:7",
        "web/charts/db/values.yaml:1",
    ];
    assert_eq!(
        origins(&folder, "db.size", &["--set", "db.size=5"]),
        (json!(5), size.map(String::from).into())
    );
    let replicas = [
        "values.gotmpl:4",
        "live.yaml:2",
        "helmfile.yaml:1",
        "values.yaml:2",
        "web/values.yaml:1",
    ];
    assert_eq!(origins(&folder, "replicas", &[]).1, replicas);
    assert_eq!(
        origins(&folder, "requests.cpu", &[]).1,
        ["values.gotmpl:3", "live.yaml:4", "web/values.yaml:4"]
    );
    assert_eq!(
        origins(&folder, "db.global.region", &[]),
        (
            json!("eu"),
            vec!["values.yaml:3".into(), "web/charts/db/values.yaml:3".into()]
        )
    );
    assert_has(
        &folder.davit(&["explain", "replicas"]).exits(0).stdout,
        &[
            "replicas: 4",
            "(the state value scale)",
            "1 (the chart's default)",
        ],
    );
    folder
        .davit(&["explain", "replikas"])
        .exits(1)
        .says("did you mean `replicas`?");
}

#[test]
fn a_state_value_is_found_under_the_name_of_the_release() {
    let shop = crate::support::repository("examples/shop");
    let mut command = Folder::new().command(
        DAVIT,
        &[
            "-e",
            "production",
            "-l",
            "name=storefront",
            "explain",
            "replicas",
        ],
    );
    let shown = Ran::of(command.current_dir(shop)).exits(0).stdout;
    assert_has(
        &shown,
        &["environments/production.yaml:6  (the state value services.storefront.replicas)"],
    );
}

#[test]
fn secrets_stay_masked_however_short_they_are_and_wherever_they_went() {
    let folder = project();
    encrypt(&folder, "own.yaml", "replicas: 7\n");
    encrypt(&folder, "state.yaml", "word: CANARY-word\n");
    folder.write(
        "values.gotmpl",
        "greeting: {{ .Values.word | lower | b32enc }}\napp: plain\n",
    );
    let release =
        "releases: [{name: web, chart: ./web, values: [values.gotmpl], secrets: [own.yaml]}]";
    folder.write(
        "helmfile.yaml",
        format!("environments: {{default: {{secrets: [state.yaml]}}}}\n---\n{release}"),
    );
    assert_eq!(
        origins(&folder, "replicas", &[]),
        (
            json!("***"),
            vec!["own.yaml:1".into(), "web/values.yaml:1".into()]
        )
    );
    assert_eq!(origins(&folder, "greeting", &[]).0, "***");
    assert_eq!(origins(&folder, "app", &[]).0, "plain");
}

#[test]
fn unused_values_are_listed_with_their_line_and_the_nearest_key() {
    let folder = project();
    folder.write(
        "values.yaml",
        "replicas: 2\ngreting: bye\nrequests: {anything: 1}\n",
    );
    let document = as_json(folder.davit(&["explain", "--unused", "-o", "json"]));
    let expected =
        json!([{"path": "greting", "file": "values.yaml", "line": 2, "nearest": "greeting"}]);
    assert_eq!(document["releases"][0]["unused"], expected);
    folder
        .davit(&["explain", "--unused", "--detailed-exitcode"])
        .exits(2);
}
