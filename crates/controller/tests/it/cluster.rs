//! A real control plane with the controller's chart, and the real binary run against it and moto.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use davit_cloud::{Cloud, Filter, Instance, InstanceState};
use davit_exec::{Command, Daemon, Scratch};
use davit_sandbox::{Options, Sandbox};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::moto::{CLUSTER, DISCOVERY, IMAGE_PARAMETER, MOTO, QUEUE, ROLE};
use crate::policy::{JUDGED_KEY, assert_policy_allows_the_binary};
use crate::{REGION, eventually};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/davit-controller");
pub(crate) const CONTROLLER: &str = env!("CARGO_BIN_EXE_davit-controller");
const ACCOUNT: &str = "system:serviceaccount:davit:davit-controller";
pub(crate) const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

pub(crate) struct Cluster {
    pub(crate) sandbox: Sandbox,
    pub(crate) scratch: Scratch,
}

/// A cluster has one leader, so its tests take turns.
pub(crate) fn cluster() -> MutexGuard<'static, Cluster> {
    static CLUSTER: LazyLock<Mutex<Cluster>> = LazyLock::new(|| Mutex::new(Cluster::start()));
    CLUSTER.lock()
}

pub(crate) struct Replica {
    pub(crate) process: Daemon,
    log: PathBuf,
}

impl Replica {
    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn until<T>(&mut self, what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
        eventually(what, || {
            assert_eq!(
                self.process.exited().unwrap(),
                None,
                "while waiting for {what}"
            );
            ask()
        })
    }

    pub(crate) fn stop(mut self) {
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

    pub(crate) fn tool(&self, program: &str, args: &[&str]) {
        let home = self.scratch.dir("home").unwrap();
        let command = Command::new(program).args(args).env("HOME", home);
        command
            .env("KUBECONFIG", self.sandbox.kubeconfig())
            .run()
            .unwrap();
    }

    /// `null` for an object that does not exist.
    pub(crate) fn get(&self, path: &str) -> Value {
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
    pub(crate) fn replica(&self, name: &str, cluster_name: &str, more: &[&str]) -> Replica {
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
        let command = self
            .command(CONTROLLER)
            .args(args)
            .args(["--batch-idle=100ms", "--max-poll-interval=500ms"])
            .args(more)
            .env("KUBECONFIG", self.sandbox.kubeconfig_for(ACCOUNT).unwrap());
        // The policy is for one cluster, and rightly denies a call about another.
        let key = if cluster_name == CLUSTER {
            JUDGED_KEY
        } else {
            "testing"
        };
        self.spawn(command.env("AWS_ACCESS_KEY_ID", key))
    }

    /// A command that knows of moto, and nothing of this process's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = std::env::vars_os().map(|(name, _)| name);
        inherited
            .fold(Command::new(program), Command::env_remove)
            .env("HOME", self.scratch.dir("home").unwrap())
            .env("AWS_ENDPOINT_URL", &MOTO.proxy.url)
            .env("AWS_ACCESS_KEY_ID", JUDGED_KEY)
            .env("AWS_SECRET_ACCESS_KEY", "testing")
            .env("AWS_EC2_METADATA_DISABLED", "true")
    }

    pub(crate) fn spawn(&self, command: Command) -> Replica {
        let log = self.scratch.file("replica.log", b"").unwrap();
        let process = command
            .daemon(std::fs::File::create(&log).unwrap())
            .unwrap();
        Replica { process, log }
    }

    pub(crate) fn leader(&self) -> Value {
        self.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/davit-controller")["spec"]["holderIdentity"].take()
    }

    pub(crate) fn add_pod(&self, name: &str) {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
            "spec": {"nodeSelector": {"karpenter.sh/nodepool": "general"}, "containers": [{"name": "app", "image": "app:1"}]},
        });
        self.sandbox.apply(&[pod]).unwrap();
    }

    /// The only claim, once it has launched, and its only instance.
    pub(crate) fn await_launch(&self, replica: &mut Replica) -> (String, Instance) {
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

    /// moto boots nothing, so the test plays the kubelet.
    pub(crate) fn join(&self, name: &str, instance: &Instance) {
        let room = json!({"cpu": "1930m", "memory": "6903Mi", "pods": "27"});
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
            "spec": {"providerID": instance.provider_id(), "taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let create = http::Request::post("/api/v1/nodes")
            .body(node.to_string().into())
            .unwrap();
        self.sandbox
            .block_on(self.sandbox.client().request_text(create))
            .unwrap();
    }

    /// Deletes these, sees claims and instances go, and checks that no right was lacking.
    pub(crate) fn finish(&self, mut replica: Replica, objects: &[&str]) {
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
        assert_policy_allows_the_binary();
    }
}

pub(crate) fn live_instances() -> Vec<Instance> {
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
