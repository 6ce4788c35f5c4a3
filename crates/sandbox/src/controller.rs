//! The node controller, on the simulated cloud.

use std::sync::{Arc, OnceLock};

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::{NAMESPACE, condition};
use davit_cloud::sim::Simulator;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::api::{Api, items};
use crate::{Error, manifests};

/// Holds why the controller ended, once it has.
#[derive(Clone, Default)]
pub(crate) struct Controller(Arc<OnceLock<String>>);

impl Controller {
    pub(crate) fn spawn(
        &self,
        client: kube::Client,
        cloud: Arc<Simulator>,
        sandbox: &crate::Options,
    ) {
        let ended = Arc::clone(&self.0);
        let mut options = davit_nodes::Options::new(&sandbox.cloud.cluster.name);
        options.settle_time = sandbox.settle_time.unwrap_or(options.settle_time);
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
    ] {
        for object in items(&api.get(path).await.ok()?["items"]) {
            let conditions = items(&object["status"]["conditions"]);
            let ready = conditions
                .iter()
                .find(|found| found["type"] == condition::READY)?;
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
