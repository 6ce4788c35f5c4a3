//! The node controller on the real control plane, with the simulated cloud.

mod definitions;
mod leading;
mod machine_pools;
mod machines;

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use davit_cloud::{Subnet, sim};
use davit_nodes::Error;
use davit_sandbox::{Options, Sandbox};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: &str = "/api/v1/nodes";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";

const POLL: Duration = Duration::from_millis(100);

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let subnet = |name: &str, zone: &str, cidr: &str, free| Subnet {
        available_addresses: free,
        ..sim::subnet(
            &format!("subnet-{name}"),
            &format!("us-east-1{zone}"),
            cidr.parse().unwrap(),
        )
    };
    let all = davit_capacity::Catalogue::embedded();
    let types = ["c5.large", "m5.large"].map(|name| all.get(name).unwrap().clone());
    let cloud = sim::Config {
        catalogue: davit_capacity::Catalogue::new(types.into(), "test").into(),
        subnets: vec![
            subnet("tight", "a", "10.0.0.0/24", 12),
            subnet("roomy", "b", "10.0.16.0/20", 4000),
            subnet("ninety-1", "c", "10.0.1.0/24", 90),
            subnet("ninety-2", "c", "10.0.2.0/24", 90),
        ],
        subnets_match_any_selector: false,
        ..sim::Config::default()
    };
    let sandbox = Sandbox::start(Options {
        cloud,
        audit: true,
        ..Options::default()
    })
    .unwrap_or_else(|cause| panic!("{cause}"));
    let definitions: Vec<_> = davit_api::crds().iter().map(|crd| json!(crd)).collect();
    sandbox.apply(&definitions).unwrap();
    sandbox
});

/// The controller that the tests of [`shared_controller`] use, while one runs.
static CONTROLLER: RwLock<Option<Controller>> = RwLock::new(None);

/// For a test that starts and stops controllers. A cluster has one at a time, so it runs alone.
fn run_alone() -> RwLockWriteGuard<'static, Option<Controller>> {
    let mut shared = CONTROLLER.write();
    if let Some(controller) = shared.take() {
        controller.stop();
    }
    shared
}

/// For a test that only needs a controller to be running. Such tests run side by side.
fn shared_controller() -> RwLockReadGuard<'static, Option<Controller>> {
    loop {
        let shared = CONTROLLER.read_recursive();
        if shared.is_some() {
            return shared;
        }
        drop(shared);
        if let Some(mut slot) = CONTROLLER.try_write_for(POLL) {
            *slot = slot.take().or_else(|| Some(Controller::start()));
            return RwLockWriteGuard::downgrade(slot);
        }
    }
}

/// Dropping it is a kill.
struct Controller {
    task: JoinHandle<Result<(), Error>>,
    stop: CancellationToken,
}

impl Controller {
    fn start() -> Self {
        Self::with(|_| {})
    }

    fn with(change: impl FnOnce(&mut davit_nodes::Options)) -> Self {
        Self::using(SANDBOX.kubeconfig(), change)
    }

    fn using(kubeconfig: &Path, change: impl FnOnce(&mut davit_nodes::Options)) -> Self {
        let mut options = davit_nodes::Options::new("sandbox");
        // Under one identity, a controller need not wait for the Lease of the one killed before it.
        options.identity = "test".into();
        options.read_lag = Duration::from_secs(1);
        options.sweep_interval = Duration::from_secs(1);
        options.batch_idle = Duration::from_millis(200);
        options.max_poll_interval = Duration::from_millis(250);
        change(&mut options);
        let stop = CancellationToken::new();
        let running = davit_nodes::run(
            client_of(kubeconfig),
            SANDBOX.cloud().clone(),
            options,
            stop.clone(),
        );
        Self {
            task: SANDBOX
                .block_on(async { vec![tokio::spawn(running)] })
                .remove(0),
            stop,
        }
    }

    fn ending(mut self) -> Result<(), Error> {
        eventually("the controller ends", || {
            self.task.is_finished().then_some(())
        });
        SANDBOX.block_on(&mut self.task).unwrap()
    }

    fn stop(self) {
        self.stop.cancel();
        self.ending().unwrap();
    }
}

fn client_of(kubeconfig: &Path) -> davit_kube::Client {
    davit_kube::Client::new(
        davit_kube::Config::from_file(kubeconfig).unwrap(),
        "davit-controller",
    )
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A PATCH is a JSON merge patch. The error is the API server's message.
fn request(method: &str, path: &str, body: &Value) -> Result<Value, String> {
    let kind = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let body = if body.is_null() {
        Vec::new()
    } else {
        body.to_string().into_bytes()
    };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", kind);
    match SANDBOX.block_on(SANDBOX.client().request(request.body(body).unwrap())) {
        Err(kube::Error::Api(status)) if status.code == 404 && method == "GET" => Ok(Value::Null),
        other => other.map_err(|error| error.to_string()),
    }
}

/// `null` for an object that does not exist.
fn get(path: &str) -> Value {
    request("GET", path, &Value::Null).unwrap()
}

fn delete(collection: &str, name: &str) {
    request("DELETE", &format!("{collection}/{name}"), &Value::Null).unwrap();
}

/// The objects of a collection that belong to one test.
fn list(collection: &str, test: &str) -> Vec<Value> {
    get(&format!("{collection}?labelSelector=test%3D{test}"))["items"]
        .as_array()
        .unwrap()
        .clone()
}

#[track_caller]
fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(
            Instant::now() < deadline,
            "waited in vain until {what}\n{}",
            whole_cluster()
        );
        std::thread::sleep(POLL);
    }
}

/// What it takes to tell why a wait was in vain.
fn whole_cluster() -> String {
    let mut kubectl = std::process::Command::new("kubectl");
    let listed = kubectl
        .args(["get", "nodeclaims,nodes,pods,events", "--output=yaml"])
        .env("KUBECONFIG", SANDBOX.kubeconfig());
    String::from_utf8_lossy(&listed.output().unwrap().stdout).into_owned()
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// Waits until a test has so many Ready objects in a collection, and returns them.
#[track_caller]
fn ready(collection: &str, test: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} of {collection} are Ready"), || {
        let mut objects = list(collection, test);
        objects.retain(|object| condition(object, "Ready")["status"] == "True");
        (objects.len() == count).then_some(objects)
    })
}

/// Waits for an event with this reason whose message has these words.
#[track_caller]
fn event(reason: &str, words: &str) {
    eventually(&format!("an event says {words}"), || {
        let events = get(&format!(
            "/api/v1/namespaces/default/events?fieldSelector=reason%3D{reason}"
        ));
        events["items"]
            .as_array()?
            .iter()
            .any(|event| event["message"].as_str().unwrap().contains(words))
            .then_some(())
    });
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn object(version: &str, kind: &str, name: &str, test: &str, spec: &Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": {"test": test}}, "spec": spec})
}

fn class(test: &str, subnets: &[&str]) -> Value {
    let subnets: Vec<_> = subnets
        .iter()
        .map(|name| json!({"id": format!("subnet-{name}")}))
        .collect();
    let spec = json!({
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": subnets,
        "securityGroupSelectorTerms": [{"name": "nodes"}],
    });
    object("karpenter.k8s.aws/v1", "EC2NodeClass", test, test, &spec)
}

fn node_rules(test: &str) -> Value {
    json!({"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": test}, "requirements": []})
}

fn pool(test: &str) -> Value {
    let template = json!({"metadata": {"labels": {"test": test}}, "spec": node_rules(test)});
    object(
        "karpenter.sh/v1",
        "NodePool",
        test,
        test,
        &json!({"template": template}),
    )
}

fn claim(name: &str, test: &str) -> Value {
    object(
        "karpenter.sh/v1",
        "NodeClaim",
        name,
        test,
        &node_rules(test),
    )
}

/// A pod that only the nodes of its test can take.
fn pod(name: &str, test: &str, memory: &str) -> Value {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"memory": memory}}});
    // A simulated node takes pods within milliseconds of losing this taint. The controller manager
    // may not have seen it go by then, and would delete them, and nothing makes a bare pod again.
    let tolerated = json!([{"key": "karpenter.sh/unregistered", "operator": "Exists"}]);
    let spec = json!({"nodeSelector": {"test": test}, "tolerations": tolerated, "containers": [container]});
    let mut pod = object("v1", "Pod", name, test, &spec);
    pod["metadata"]["namespace"] = "default".into();
    pod
}

/// The instances of a test's class.
fn instances(test: &str) -> Vec<davit_cloud::Instance> {
    let all = SANDBOX
        .cloud()
        .machines()
        .into_iter()
        .map(|machine| machine.instance);
    all.filter(|instance| instance.tags["karpenter.k8s.aws/ec2nodeclass"] == test)
        .collect()
}
