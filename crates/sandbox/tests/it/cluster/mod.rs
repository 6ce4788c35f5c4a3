//! The sandbox as kubectl sees it.

mod access;
mod machines;
mod pods;
mod services;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use davit_cloud::sim;
use davit_sandbox::{Options, Sandbox};
use serde_json::{Value, json};

const SMALL_SUBNET: &str = "subnet-small";

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let mut cloud = sim::Config::default();
    let cidr = "10.9.0.0/28".parse().unwrap();
    cloud
        .subnets
        .push(sim::subnet(SMALL_SUBNET, "us-east-1a", cidr));
    let options = Options {
        nodes: 3,
        audit: true,
        cloud,
        ..Options::default()
    };
    Sandbox::start(options).unwrap_or_else(|cause| panic!("{cause}"))
});

/// Standard output, or standard error if kubectl fails.
fn kubectl_as(kubeconfig: &Path, args: &str) -> Result<String, String> {
    let output = Command::new("kubectl")
        .arg("--cache-dir")
        .arg(kubeconfig.with_extension("cache"))
        .args(args.split(' '))
        .env("KUBECONFIG", kubeconfig)
        .output()
        .expect("kubectl is on PATH");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stderr)),
    }
}

fn kubectl(args: &str) -> String {
    kubectl_as(SANDBOX.kubeconfig(), args).unwrap()
}

/// `null` for an object that does not exist.
fn get(path: &str) -> Value {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    match SANDBOX.block_on(SANDBOX.client().request(request)) {
        Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
        other => other.unwrap(),
    }
}

#[track_caller]
fn wait_for(path: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        let object = get(path);
        if holds(&object) {
            return object;
        }
        assert!(Instant::now() < deadline, "{path} stayed at {object:#}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn condition(object: &Value, kind: &str) -> bool {
    let conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .into_iter()
        .any(|c| c["type"] == kind && c["status"] == "True")
}

/// A pod in the default namespace, labelled with its name. `spec` adds to the least that is valid.
fn pod(name: &str, annotations: &[(&str, &str)], spec: Value) -> Value {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": {}},
        "spec": spec,
    });
    pod["spec"]["containers"] = json!([{"name": "app", "image": "app:1"}]);
    for (key, value) in annotations {
        pod["metadata"]["annotations"][format!("sandbox.davit.dev/{key}")] = json!(value);
    }
    pod
}

fn pod_path(name: &str) -> String {
    format!("/api/v1/namespaces/default/pods/{name}")
}

fn events_path(reason: &str) -> String {
    format!("/api/v1/namespaces/default/events?fieldSelector=reason%3D{reason}")
}
