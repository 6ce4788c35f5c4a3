//! Tries what the controller needs, and says what it would change, before it is trusted.
//!
//! It runs the controller's own discovery and requests, also while Karpenter is at work. It writes
//! nothing to the cluster and launches nothing. In AWS it makes a launch template for each class, and
//! an instance profile for each role that has none, and deletes both again.

mod account;
mod permissions;
mod report;
mod takeover;

use std::sync::Arc;
use std::time::Duration;

use davit_cloud::Cloud;
use futures::StreamExt;

pub use self::report::{Finding, Outcome, Report};
use crate::Options;
use crate::cluster::{ApiServer, Cluster};
use crate::context::Context;

const CLUSTER: &str = "Kubernetes";
const CLUSTER_FIX: &str =
    "check the kube context, the CRDs, and that the rights are those of the chart's ClusterRole";
const LIST_TIMEOUT: Duration = Duration::from_mins(3);

/// [`check`] on a real API server.
pub async fn run(client: davit_kube::Client, cloud: Arc<dyn Cloud>, options: Options) -> Report {
    let mut cluster = ApiServer::new(client);
    if let Err(error) = cluster.prepare(&options).await {
        let mut report = Report::new();
        report.fail(CLUSTER, error, CLUSTER_FIX);
        report.unchecked("AWS", "the cluster could not be read");
        return report;
    }
    Box::pin(check(Arc::new(cluster), cloud, options)).await
}

/// Checks a cluster and its account, for a controller with these options.
pub async fn check(cluster: Arc<dyn Cluster>, cloud: Arc<dyn Cloud>, options: Options) -> Report {
    let context = Context::new(cluster, cloud, options, Arc::default());
    let mut report = Report::new();
    if tokio::time::timeout(LIST_TIMEOUT, read_cluster(&context))
        .await
        .is_err()
    {
        report.fail(
            CLUSTER,
            "not every kind of object could be listed; the log names them",
            CLUSTER_FIX,
        );
        report.unchecked("AWS", "the cluster could not be read");
        return report;
    }
    report.pass(
        CLUSTER,
        "every kind that the controller watches can be listed",
    );
    if account::check(&context, &mut report).await {
        takeover::check(&context, &mut report);
    } else {
        report.unchecked("classes, subnets and pods", "the account could not be read");
    }
    permissions::add(&context, &mut report);
    report
}

async fn read_cluster(context: &Context) {
    let mut changes = context.cluster.watch();
    while let Some(change) = changes.next().await {
        let mut state = context.state();
        state.apply(change, context.now());
        if state.is_synced() {
            break;
        }
    }
}
