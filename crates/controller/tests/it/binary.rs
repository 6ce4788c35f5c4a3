//! The real binary, with its chart's arguments and rights, on a real control plane and moto.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use davit_api::names::label;
use davit_cloud::{Cloud, Filter, Instance, InstanceState};
use davit_exec::{Command, Daemon, Scratch};
use davit_sandbox::{Options, Sandbox};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::moto::{
    CLUSTER, DISCOVERY, HOLD_NEXT_FLEET, IMAGE_PARAMETER, MOTO, QUEUE, ROLE,
    assert_policy_names_every_call,
};
use crate::{REGION, eventually};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/davit-controller");
const ACCOUNT: &str = "system:serviceaccount:davit:davit-controller";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

struct Cluster {
    sandbox: Sandbox,
    scratch: Scratch,
}

/// A cluster has one leader, so its tests take turns.
fn cluster() -> MutexGuard<'static, Cluster> {
    static CLUSTER: LazyLock<Mutex<Cluster>> = LazyLock::new(|| Mutex::new(Cluster::start()));
    CLUSTER.lock()
}

struct Replica {
    process: Daemon,
    log: PathBuf,
}

impl Replica {
    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    fn until<T>(&mut self, what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
        eventually(what, || {
            assert_eq!(
                self.process.exited().unwrap(),
                None,
                "while waiting for {what}"
            );
            ask()
        })
    }

    fn stop(mut self) {
        assert_eq!(self.process.terminate().unwrap().code(), Some(0));
    }
}

impl Drop for Replica {
    #[expect(clippy::print_stderr, reason = "a failed test shows the log")]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

impl Cluster {
    fn start() -> Self {
        let options = Options {
            nodes: 2,
            audit: true,
            ..Options::default()
        };
        let sandbox = Sandbox::start(options).unwrap();
        let class =
            json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let selector = json!([{"tags": {DISCOVERY: CLUSTER}}]);
        let mut objects: Vec<_> = davit_api::crds().iter().map(|crd| json!(crd)).collect();
        objects.extend([
            json!({
                "apiVersion": "v1", "kind": "Namespace",
                "metadata": {"name": "davit", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
            }),
            json!({
                "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"},
                "spec": {
                    "role": ROLE, "amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": IMAGE_PARAMETER}],
                    "subnetSelectorTerms": selector, "securityGroupSelectorTerms": selector,
                },
            }),
            json!({
                "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"},
                "spec": {"template": {"spec": {"nodeClassRef": class, "requirements": [
                    {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]},
                    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
                ]}}},
            }),
        ]);
        sandbox.apply(&objects).unwrap();
        let cluster = Self {
            sandbox,
            scratch: Scratch::default(),
        };
        let values = format!(
            "clusterName={CLUSTER},region={REGION},interruptionQueue={QUEUE},image.repository=davit-controller"
        );
        cluster.tool(
            "helm",
            &[
                "install",
                "davit-controller",
                CHART,
                "-n",
                "davit",
                "--wait",
                "--set",
                &values,
            ],
        );
        cluster
    }

    fn tool(&self, program: &str, args: &[&str]) {
        let home = self.scratch.dir("home").unwrap();
        let command = Command::new(program).args(args).env("HOME", home);
        command
            .env("KUBECONFIG", self.sandbox.kubeconfig())
            .run()
            .unwrap();
    }

    /// `null` for an object that does not exist.
    fn get(&self, path: &str) -> Value {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        match self
            .sandbox
            .block_on(self.sandbox.client().request(request))
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            other => other.unwrap(),
        }
    }

    /// Runs what the chart's pod would, as its ServiceAccount, but on loopback.
    fn replica(&self, name: &str, cluster_name: &str, more: &[&str]) -> Replica {
        let deployment = self.get("/apis/apps/v1/namespaces/davit/deployments/davit-controller");
        let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
            .as_array()
            .unwrap();
        let args = args
            .iter()
            .map(|arg| match arg.as_str().unwrap().split_once('=').unwrap() {
                (flag, "$(POD_NAME)") => format!("{flag}={name}"),
                (flag, CLUSTER) => format!("{flag}={cluster_name}"),
                (flag, _) if flag.ends_with("-address") => format!("{flag}=127.0.0.1:0"),
                (flag, value) => format!("{flag}={value}"),
            });
        let inherited = std::env::vars_os().map(|(name, _)| name);
        let command = inherited
            .fold(
                Command::new(env!("CARGO_BIN_EXE_davit-controller")),
                Command::env_remove,
            )
            .args(args)
            .args(more)
            .env("HOME", self.scratch.dir("home").unwrap())
            .env("KUBECONFIG", self.sandbox.kubeconfig_for(ACCOUNT).unwrap())
            .env("AWS_ENDPOINT_URL", &MOTO.proxy.url)
            .env("AWS_ACCESS_KEY_ID", "testing")
            .env("AWS_SECRET_ACCESS_KEY", "testing")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        let log = self.scratch.file("replica.log", b"").unwrap();
        let process = command
            .daemon(std::fs::File::create(&log).unwrap())
            .unwrap();
        Replica { process, log }
    }

    fn leader(&self) -> Value {
        self.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/davit-controller")["spec"]["holderIdentity"].take()
    }

    fn add_pod(&self, name: &str) {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"nodeSelector": {"karpenter.sh/nodepool": "general"}, "containers": [{"name": "app", "image": "app:1"}]},
        });
        self.sandbox.apply(&[pod]).unwrap();
    }

    /// The only claim, once it has launched, and its only instance.
    fn await_launch(&self, replica: &mut Replica) -> (String, Instance) {
        let claim = replica.until("a launched claim", || {
            let mut claims = self.get(CLAIMS)["items"].as_array().unwrap().clone();
            assert!(claims.len() <= 1, "{claims:#?}");
            claims
                .pop()
                .filter(|claim| claim["status"]["providerID"].is_string())
        });
        let [instance] = &live_instances()[..] else {
            panic!("{:#?}", live_instances())
        };
        assert_eq!(claim["status"]["providerID"], instance.provider_id());
        assert_eq!(
            claim["metadata"]["uid"],
            instance.tags["davit.dev/nodeclaim-uid"]
        );
        (
            claim["metadata"]["name"].as_str().unwrap().into(),
            instance.clone(),
        )
    }

    /// Deletes these, sees claims and instances go, and checks that no right was lacking.
    fn finish(&self, mut replica: Replica, objects: &[&str]) {
        self.tool("kubectl", &[&["delete", "--wait=false"], objects].concat());
        replica.until("the claim to go", || {
            (self.get(CLAIMS)["items"] == json!([])).then_some(())
        });
        assert_eq!(live_instances(), []);
        replica.stop();
        let log = self.sandbox.audit_log().unwrap();
        let (refused, served): (Vec<_>, Vec<_>) = log
            .iter()
            .filter(|r| r.user == ACCOUNT)
            .partition(|r| r.code == Some(403));
        assert!(refused.is_empty() && !served.is_empty(), "{refused:#?}");
        assert_policy_names_every_call();
    }
}

fn live_instances() -> Vec<Instance> {
    let ours = [Filter::tag(
        &format!("kubernetes.io/cluster/{CLUSTER}"),
        "owned",
    )];
    let mut instances = MOTO
        .runtime
        .block_on(MOTO.aws.describe_instances(&ours))
        .unwrap();
    instances.retain(|instance| instance.state != InstanceState::Terminated);
    instances
}

#[test]
fn a_pending_pod_gets_an_instance_which_is_drained_and_ended_with_its_claim() {
    let cluster = cluster();
    let mut replica = cluster.replica("only", CLUSTER, &[]);
    cluster.add_pod("web");
    let (claim, instance) = cluster.await_launch(&mut replica);
    assert_eq!(instance.instance_type, "m5.large");

    // moto boots nothing, so the test plays the kubelet.
    let room = json!({"cpu": "1930m", "memory": "6903Mi", "pods": "27"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "joined"},
        "spec": {"providerID": instance.provider_id(), "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let create = http::Request::post("/api/v1/nodes")
        .body(node.to_string().into())
        .unwrap();
    cluster
        .sandbox
        .block_on(cluster.sandbox.client().request_text(create))
        .unwrap();
    let pod = "/api/v1/namespaces/default/pods/web";
    replica.until("the pod to run", || {
        (cluster.get(pod)["status"]["phase"] == "Running").then_some(())
    });

    cluster.finish(replica, &[&format!("nodeclaim/{claim}")]);
    assert_eq!(cluster.get(pod), Value::Null);
    assert_eq!(cluster.get("/api/v1/nodes/joined"), Value::Null);
}

#[test]
fn a_spot_warning_in_the_queue_ends_its_instance() {
    let cluster = cluster();
    let mut replica = cluster.replica("warned", CLUSTER, &[]);
    cluster.add_pod("doomed");
    let (claim, instance) = cluster.await_launch(&mut replica);
    cluster.tool("kubectl", &["delete", "pod/doomed"]);

    let warning = json!({"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning", "detail": {"instance-id": instance.id}});
    let sent = MOTO.runtime.block_on(async {
        let url = MOTO.aws.queue_url(QUEUE).await.unwrap();
        MOTO.sqs
            .send_message()
            .queue_url(url)
            .message_body(warning.to_string())
            .send()
            .await
    });
    sent.unwrap();
    replica.until("the claim to go", || {
        cluster
            .get(&format!("{CLAIMS}/{claim}"))
            .is_null()
            .then_some(())
    });
    replica.until("the message to be deleted", || {
        let requests = MOTO.proxy.requests();
        requests
            .iter()
            .any(|request| request.action() == "sqs:DeleteMessage")
            .then_some(())
    });
    cluster.finish(replica, &["--ignore-not-found", "pod/doomed"]);
}

#[test]
fn a_controller_killed_after_create_fleet_adopts_the_instance() {
    let cluster = cluster();
    HOLD_NEXT_FLEET.store(true, Ordering::SeqCst);
    let mut doomed = cluster.replica("restarted", CLUSTER, &[]);
    cluster.add_pod("survivor");
    doomed.until("CreateFleet", || {
        (!HOLD_NEXT_FLEET.load(Ordering::SeqCst)).then_some(())
    });
    drop(doomed);
    let orphans = live_instances();
    assert_eq!(
        cluster.get(CLAIMS)["items"][0]["status"]["providerID"],
        Value::Null
    );

    // moto ignores client tokens, so a second CreateFleet would show as a second instance.
    let mut replica = cluster.replica("restarted", CLUSTER, &[]);
    let (claim, instance) = cluster.await_launch(&mut replica);
    assert_eq!(orphans, [instance]);
    cluster.finish(replica, &["pod/survivor", &format!("nodeclaim/{claim}")]);
}

#[test]
fn a_second_replica_stands_by_and_takes_over() {
    let cluster = cluster();
    let mut first = cluster.replica("first", CLUSTER, &[]);
    first.until("the Lease", || (cluster.leader() == "first").then_some(()));
    let mut second = cluster.replica("second", CLUSTER, &[]);
    first.until("the standby", || {
        second.log().contains("standing by").then_some(())
    });
    cluster.add_pod("relay");
    let (claim, _) = cluster.await_launch(&mut first);
    first.stop();
    second.until("the handover", || {
        (cluster.leader() == "second").then_some(())
    });
    cluster.finish(second, &["pod/relay", &format!("nodeclaim/{claim}")]);
}

#[test]
fn for_one_run_it_launches_the_claims_of_that_run_and_no_other() {
    let cluster = cluster();
    let claim = |run: &str| {
        let pool = cluster.get("/apis/karpenter.sh/v1/nodepools/general");
        let labels = json!({label::RUN: run, label::NODE_POOL: "general"});
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": run, "labels": labels},
            "spec": pool["spec"]["template"]["spec"],
        })
    };
    cluster
        .sandbox
        .apply(&[claim("other"), claim("own")])
        .unwrap();
    let mut replica = cluster.replica("laptop", CLUSTER, &["--only-run=own"]);
    let launched =
        |name: &str| cluster.get(&format!("{CLAIMS}/{name}"))["status"]["providerID"].is_string();
    replica.until("the launch", || launched("own").then_some(()));
    assert!(!launched("other"));
    assert_eq!(live_instances().len(), 1);
    cluster.finish(replica, &["nodeclaim/other", "nodeclaim/own"]);
}

#[test]
fn it_refuses_an_account_that_does_not_have_the_cluster() {
    let cluster = cluster();
    let mut replica = cluster.replica("lost", "elsewhere", &[]);
    assert_eq!(
        eventually("its end", || replica.process.exited().unwrap()).code(),
        Some(1)
    );
    assert!(replica.log().contains("no EKS cluster named elsewhere"));
}
