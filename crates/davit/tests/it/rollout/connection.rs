//! The way to the cluster. `davit-kube` has the tests of kubeconfigs and of the retry policy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::bed::{Bed, Running, assert_shows};
use crate::support::{DAVIT, Folder, Ran};

/// A project of one release, whose kubeconfig points to `listener`.
fn project(listener: &TcpListener) -> Folder {
    let server = format!("http://{}", listener.local_addr().unwrap());
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "prod",
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "prod", "context": {"cluster": "c"}}],
    });
    let folder = Folder::new();
    let found = r#"{{ (lookup "v1" "ConfigMap" "default" "source").data.word }}"#;
    let template =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  found: {found}\n");
    folder
        .chart("app", &template)
        .write("helmfile.yaml", "releases: [{name: a, chart: ./app}]")
        .write("kubeconfig", kubeconfig.to_string());
    folder
}

fn davit(folder: &Folder, args: &[&str]) -> Command {
    let mut command = folder.command(DAVIT, args);
    command.env("KUBECONFIG", "kubeconfig");
    command
}

/// A cluster with one ConfigMap. `fault` is given each path, and gives the status to answer with,
/// or `None` to hang up.
fn small_cluster(mut fault: impl FnMut(&str) -> Option<u16> + Send + 'static) -> Folder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = project(&listener);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head
                .first()
                .and_then(|line| line.split([' ', '?']).nth(1))
                .unwrap_or_default();
            let Some(code) = fault(path) else { continue };
            let body = match (code, path) {
                (200, "/version") => json!({"gitVersion": "v1.34.0", "major": "1", "minor": "34"}),
                (200, "/api") => json!({"versions": ["v1"]}),
                (200, "/api/v1") => {
                    json!({"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]})
                }
                (200, _) => json!({"data": {"word": "looked-up"}}),
                _ => json!({"kind": "Status", "message": "not now"}),
            };
            // davit may have stopped listening.
            let _ = write!(
                stream,
                "HTTP/1.1 {code} Status\r\nConnection: close\r\n\r\n{body}"
            );
        }
    });
    folder
}

#[test]
fn one_ctrl_c_ends_the_wait_for_a_server_that_never_answers() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = project(&listener);
    let running = Running::start(&mut davit(&folder, &["apply", "--debug"]));
    let _unanswered = listener.accept().unwrap();
    running.signal(Signal::TERM);
    let ran = running.wait().exits(143);
    assert!(
        ran.stderr
            .contains("interrupted while waiting for the API server"),
        "{}",
        ran.stderr
    );
}

#[test]
fn discovery_lookup_and_the_stored_releases_outlast_a_dropped_connection() {
    let (mut seen, (dropped, drops)) = (std::collections::HashSet::new(), mpsc::channel());
    let folder = small_cluster(move |path| match seen.insert(path.to_owned()) {
        true => dropped.send(path.to_owned()).err().map(|_| 500),
        false => Some(200),
    });
    let ran = Ran::of(&mut davit(&folder, &["diff"])).exits(0);
    assert_shows(&ran, "found: looked-up");
    let drops: Vec<String> = drops.try_iter().collect();
    for end in ["/apis", "/secrets", "/configmaps/source"] {
        assert!(drops.iter().any(|path| path.ends_with(end)), "{drops:?}");
    }
}

#[test]
fn a_plan_that_may_not_list_nodes_says_so_in_a_sentence_with_a_hint() {
    let folder = small_cluster(|path| Some(if path == "/api/v1/nodes" { 403 } else { 200 }));
    let ran = Ran::of(&mut davit(&folder, &["plan"]))
        .exits(1)
        .says("cannot list the cluster's nodes: not now (kube context `prod` at http://127.0.0.1:")
        .says("a plan needs the right to list nodes and pods");
    assert!(!ran.stderr.contains("Status"), "{}", ran.stderr);
}

#[test]
fn a_plan_goes_on_without_a_custom_resource_that_cannot_be_listed_and_names_it() {
    let folder = small_cluster(|path| Some(if path.contains("keda.sh") { 503 } else { 200 }));
    let ran = Ran::of(&mut davit(&folder, &["plan"])).exits(0);
    assert_shows(&ran, "failed to list: scaledobjects (not now)");
}

#[test]
fn a_relative_kubeconfig_is_the_same_file_for_a_state_in_another_folder() {
    let mut bed = Bed::new("relative-kubeconfig");
    bed.state(
        "sub/helmfile.yaml",
        json!({"releases": [{"name": "web", "chart": "../app"}]}),
    );
    bed.folder
        .link("mine", &bed.kubeconfig)
        .write("sub/mine", "not: [a kubeconfig");
    bed.kubeconfig = "mine".into();
    bed.davit(&["-f", "sub/helmfile.yaml", "sync"]).exits(0);
    assert_eq!(bed.history("web"), ["deployed"]);
}

#[test]
fn a_chart_may_set_the_name_label_of_the_namespace_that_davit_creates() {
    let bed = Bed::new("labelled-namespace");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": bed.namespace, "labels": {"name": "own"}}});
    bed.releases(json!([{"name": "web", "values": [{"extra": [namespace]}]}]));
    bed.davit(&["apply"]).exits(0);
    let live: Value = serde_json::from_str(
        &bed.by_hand("kubectl", &["get", "namespace", bed.namespace, "-ojson"]),
    )
    .unwrap();
    assert_eq!(live["metadata"]["labels"]["name"], "own");
}
