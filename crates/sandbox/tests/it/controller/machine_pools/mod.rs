//! MachinePools in both modes, with only the rights that the controller's chart grants for each.

mod provider;
mod standalone;

use davit_exec::{Command, Scratch};
use davit_nodes::MachinePoolMode;
use davit_sandbox::AuditedRequest;
use serde_json::{Value, json};

use crate::controller::{Controller, SANDBOX, get, instances, object, request};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/davit-controller");

/// One test's MachinePool, infrastructure, class and ServiceAccount, all of its name.
struct Pool {
    name: &'static str,
    mode: MachinePoolMode,
}

fn run(program: &str, args: &[&str]) -> String {
    let scratch = Scratch::default();
    let command = Command::new(program).args(args);
    let command = command.env("HOME", scratch.dir("home").unwrap());
    let ran = command.env("KUBECONFIG", SANDBOX.kubeconfig()).run();
    String::from_utf8(ran.unwrap().stdout).unwrap()
}

fn patch(path: &str, body: &Value) {
    request("PATCH", path, body).unwrap();
}

fn strings(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item.as_str().unwrap()).collect()
}

impl Pool {
    /// Installs the chart without its pods.
    fn new(name: &'static str, mode: MachinePoolMode) -> Self {
        let of_mode = match &mode {
            MachinePoolMode::Standalone => "mode=standalone".to_owned(),
            MachinePoolMode::Provider { cluster } => {
                format!("mode=provider,machinePools.cluster={cluster}")
            }
        };
        let values = format!(
            "clusterName=sandbox,region=us-east-1,image.repository=none,replicas=0,\
            serviceAccount.name={name},machinePools.{of_mode}"
        );
        run("helm", &["install", name, CHART, "--set", &values]);
        Self { name, mode }
    }

    fn user(&self) -> String {
        format!("system:serviceaccount:default:{}", self.name)
    }

    fn controller(&self) -> Controller {
        self.controller_with(|_| {})
    }

    fn controller_with(&self, change: impl FnOnce(&mut davit_nodes::Options)) -> Controller {
        let kubeconfig = SANDBOX.kubeconfig_for(&self.user()).unwrap();
        Controller::using(&kubeconfig, |options| {
            options.machine_pools = Some(self.mode.clone());
            change(options);
        })
    }

    fn requests(&self) -> Vec<AuditedRequest> {
        let mut log = SANDBOX.audit_log().unwrap();
        log.retain(|request| request.user == self.user());
        log
    }

    fn assert_had_every_right(&self) {
        let mut refused = self.requests();
        refused.retain(|request| request.code == Some(403));
        assert_eq!(refused, []);
    }

    fn path(&self) -> String {
        let pools = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinepools";
        format!("{pools}/{}", self.name)
    }

    fn own_path(&self) -> String {
        let root = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default";
        format!("{root}/davitmachinepools/{}", self.name)
    }

    fn objects(&self, replicas: u32) -> [Value; 2] {
        let name = self.name;
        let named = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DavitMachinePool", "name": name});
        let machine = json!({"clusterName": "home", "bootstrap": {}, "infrastructureRef": named});
        let pool =
            json!({"clusterName": "home", "replicas": replicas, "template": {"spec": machine}});
        let own = json!({
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name},
            "labels": {"test": name},
            "strategy": {"maxSurge": "50%", "maxUnavailable": 1},
        });
        [
            object(
                "infrastructure.cluster.x-k8s.io/v1beta2",
                "DavitMachinePool",
                name,
                name,
                &own,
            ),
            object("cluster.x-k8s.io/v1beta2", "MachinePool", name, name, &pool),
        ]
    }

    fn scale(&self, replicas: usize) {
        let replicas = format!("--replicas={replicas}");
        run("kubectl", &["scale", "machinepool", self.name, &replicas]);
    }

    fn provider_ids(&self) -> Vec<String> {
        let instances = instances(self.name).into_iter();
        let mut ids: Vec<_> = instances.map(|one| one.provider_id()).collect();
        ids.sort();
        ids
    }

    /// Whether the DavitMachinePool lists and counts exactly the instances, and those are so many.
    fn infrastructure_agrees(&self, replicas: usize) -> bool {
        let (own, ids) = (get(&self.own_path()), self.provider_ids());
        let counts = ["replicas", "readyReplicas", "upToDateReplicas"];
        ids.len() == replicas
            && strings(&own["spec"]["providerIDList"]) == ids
            && own["status"]["observedGeneration"] == own["metadata"]["generation"]
            && counts.iter().all(|count| own["status"][count] == replicas)
    }
}
