//! The node controller, on the simulated cloud.

use std::sync::{Arc, OnceLock};

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::{NAMESPACE, condition};
use davit_cloud::sim::Simulator;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::api::{Api, items};
use crate::{Error, manifests};

const INFRASTRUCTURE: &str = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/davitmachinepools";

/// Holds why the controller ended, once it has.
#[derive(Clone, Default)]
pub(crate) struct Controller(Arc<OnceLock<String>>);

impl Controller {
    pub(crate) fn spawn(
        &self,
        client: davit_kube::Client,
        cloud: Arc<Simulator>,
        sandbox: &crate::Options,
    ) {
        let ended = Arc::clone(&self.0);
        let mut options = davit_nodes::Options::new(&sandbox.cloud.cluster.name);
        options.settle_time = sandbox.settle_time.unwrap_or(options.settle_time);
        if let Some(cooldown) = sandbox.move_cooldown {
            options.fix_move_cooldown(cooldown);
        }
        options.machine_pools = Some(davit_nodes::MachinePoolMode::Standalone);
        // Calls to the simulated cloud cost nothing, and a rehearsal should not wait.
        options.max_poll_interval = std::time::Duration::from_millis(500);
        options.interruption_queue = Some(sandbox.cloud.cluster.name.clone());
        options.price_list = "simulated prices";
        let running = tokio::spawn(async move {
            loop {
                let stop = CancellationToken::new();
                match davit_nodes::run(client.clone(), cloud.clone(), options.clone(), stop).await {
                    // A laptop that slept is enough for this. A Deployment would start it again too.
                    Err(davit_nodes::Error::LeadershipLost(cause)) => {
                        tracing::debug!("sandbox: {cause}")
                    }
                    Err(cause) => return cause.to_string(),
                    Ok(()) => return "it stopped".to_owned(),
                }
            }
        });
        tokio::spawn(
            async move { ended.set(running.await.unwrap_or_else(|cause| cause.to_string())) },
        );
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.0
            .get()
            .cloned()
            .map_or(Ok(()), |cause| Err(Error::Controller(cause)))
    }
}

pub(crate) async fn install_definitions(api: &Api) -> Result<(), Error> {
    let definitions = davit_api::crds();
    let definitions: Vec<_> = definitions
        .iter()
        .map(|crd| serde_json::json!(crd))
        .collect();
    manifests::apply(api, &definitions).await
}

/// Whether what `davit plan` reads is there.
pub(crate) async fn has_published(api: &Api) -> bool {
    for name in [Subnets::NAME, Prices::NAME] {
        if api
            .get(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps/{name}"))
            .await
            .is_err()
        {
            return false;
        }
    }
    true
}

/// Why each pool or class that is not Ready is not. `None` until the controller has judged them all.
pub(crate) async fn unready(api: &Api) -> Option<Vec<String>> {
    let mut causes = Vec::new();
    for path in [
        "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
        "/apis/karpenter.sh/v1/nodepools",
        INFRASTRUCTURE,
    ] {
        for object in items(&api.get(path).await.ok()?["items"]) {
            let ready = condition_of(object, condition::READY)?;
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            match ready["status"].as_str()? {
                "True" => {}
                "False" => causes.push(format!(
                    "{} {} is not Ready: {}",
                    text(&object["kind"]),
                    text(&object["metadata"]["name"]),
                    text(&ready["message"]),
                )),
                _ => return None,
            }
        }
    }
    Some(causes)
}

fn condition_of<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.find(|found| found["type"] == kind)
}

/// Why each MachinePool that lacks machines cannot have them. `None` while one is on its way.
pub(crate) async fn short_pools(api: &Api) -> Option<Vec<String>> {
    let pools = api
        .get("/apis/cluster.x-k8s.io/v1beta2/machinepools")
        .await
        .ok()?;
    let mut causes = Vec::new();
    for pool in items(&pools["items"]) {
        let name = pool["metadata"]["name"].as_str()?;
        if pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"] != "DavitMachinePool" {
            causes.push(format!("MachinePool {name} is of another provider"));
            continue;
        }
        let holds = |kind| Some(condition_of(pool, kind)?["status"] == "True");
        let growth = condition_of(pool, condition::SCALING_UP)?;
        let obstacle = match pool["status"]["phase"].as_str()? {
            "Pending" if lacks_infrastructure(api, pool).await? => {
                condition_of(pool, condition::READY)?
            }
            "Pending" => return None,
            _ if growth["reason"] == "Blocked" => growth,
            _ if holds(condition::READY)? || holds(condition::PAUSED)? => continue,
            // Its DavitMachinePool says why.
            _ if !holds(condition::INFRASTRUCTURE_READY)? => continue,
            _ => return None,
        };
        let message = obstacle["message"].as_str()?;
        causes.push(format!("MachinePool {name} is not Ready: {message}"));
    }
    Some(causes)
}

/// A pool that was applied just before its infrastructure says for a moment that it has none.
async fn lacks_infrastructure(api: &Api, pool: &Value) -> Option<bool> {
    let name = &pool["spec"]["template"]["spec"]["infrastructureRef"]["name"];
    let is_its_own = |found: &Value| {
        let owner = &found["metadata"]["ownerReferences"][0]["uid"];
        found["metadata"]["name"] == *name
            && found["metadata"]["namespace"] == pool["metadata"]["namespace"]
            && (owner.is_null() || *owner == pool["metadata"]["uid"])
    };
    let all = api.get(INFRASTRUCTURE).await.ok()?;
    Some(!items(&all["items"]).iter().any(is_its_own))
}
