//! One sandbox that is emptied between cases.

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_capacity::Catalogue;
use davit_cloud::CapacityType;
use davit_sandbox::{Options, Sandbox};
use kube::api::{DeleteParams, ListParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::draw::{FAMILIES, SIZES};

const DEADLINE: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(300);
pub(super) const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub(super) const NODES: &str = "/api/v1/nodes";

pub(super) struct Cluster {
    pub(super) sandbox: Sandbox,
    catalogue: Arc<Catalogue>,
}

/// Asks until there is an answer. The error is the last reason for having none.
pub(super) fn eventually<T>(mut ask: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match ask() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(POLL),
            answer => return answer,
        }
    }
}

impl Cluster {
    pub(super) fn start() -> Self {
        let all = Catalogue::embedded();
        let names = FAMILIES
            .iter()
            .flat_map(|family| SIZES.map(|size| format!("{family}.{size}")));
        let types = names.map(|name| all.get(&name).unwrap().clone());
        let catalogue = Arc::new(Catalogue::new(types.collect(), "a few types"));
        let mut options = Options {
            controller: true,
            ..Options::default()
        };
        options.cloud.catalogue = Arc::clone(&catalogue);
        let sandbox = Sandbox::start(options).unwrap();
        let class = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "gp3"},
            "provisioner": "ebs.csi.aws.com", "volumeBindingMode": "WaitForFirstConsumer",
        });
        sandbox.apply(&[class]).unwrap();
        Self { sandbox, catalogue }
    }

    pub(super) fn list(&self, path: &str) -> Vec<Value> {
        let request = Request::new(path).list(&ListParams::default()).unwrap();
        let client = self.sandbox.client();
        let mut list: Value = self.sandbox.block_on(client.request(request)).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    fn delete_all(&self, path: &str) {
        let at_once = DeleteParams::background().grace_period(0);
        let request = Request::new(path).delete_collection(&at_once, &ListParams::default());
        let client = self.sandbox.client();
        self.sandbox
            .block_on(client.request_text(request.unwrap()))
            .unwrap();
    }

    /// What the account is charged for its instances and their 20 GiB disks, in USD an hour.
    pub(super) fn hourly_cost(&self) -> f64 {
        let machines = self.sandbox.cloud().machines();
        let costs = machines.iter().map(|machine| {
            let hardware = self.catalogue.get(&machine.instance.instance_type).unwrap();
            let listed = hardware.on_demand.unwrap().dollars();
            let disk = 20.0 * 0.08 / 730.0;
            match machine.instance.capacity_type {
                CapacityType::OnDemand | CapacityType::Reserved => listed + disk,
                CapacityType::Spot => listed * 0.4 + disk,
            }
        });
        costs.sum()
    }

    /// Removes the workloads of a namespace, and every pool, class and node.
    pub(super) fn empty(&self, namespace: &str) {
        for kind in ["deployments", "replicasets", "statefulsets", "daemonsets"] {
            self.delete_all(&format!("/apis/apps/v1/namespaces/{namespace}/{kind}"));
        }
        self.delete_all("/apis/karpenter.sh/v1/nodepools");
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let volumes = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
        let classes = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
        let emptied = eventually(|| {
            let paths = [&pods, &volumes, CLAIMS, classes].into_iter();
            let left: Vec<_> = paths.filter(|path| !self.list(path).is_empty()).collect();
            left.iter().for_each(|path| self.delete_all(path));
            if left.is_empty() && self.list(NODES).is_empty() {
                return Ok(());
            }
            Err(format!("there are still Nodes, or {left:?}"))
        });
        emptied.unwrap();
    }
}
