//! The order in which a sandbox comes up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::sim::Simulator;
use futures::future::try_join_all;
use tokio::net::UnixListener;
use tokio::time::Instant;

use crate::api::{Api, items};
use crate::control_plane::{ControlPlane, EGRESS_SOCKET, SIMULATOR, User};
use crate::simulated::{Region, Simulation, default_class};
use crate::{Error, Options, PATIENCE, manifests};

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Running {
    pub(crate) kubeconfig: PathBuf,
    pub(crate) admin: kube::Client,
    pub(crate) api: Api,
    pub(crate) cloud: Arc<Simulator>,
    pub(crate) simulation: Arc<Simulation>,
}

pub(crate) async fn start(plane: &ControlPlane, options: Options) -> Result<Running, Error> {
    let api = Api::new(plane.client(User::Admin(SIMULATOR)).await?);
    let wait = Waiter {
        plane,
        options: &options,
    };
    let answers = async |path| api.get(path).await.is_ok();

    plane.start_etcd()?;
    wait.until("etcd", async || plane.etcd_listens()).await?;
    plane.start_api_server(&options)?;
    wait.until("kube-apiserver", async || answers("/readyz").await)
        .await?;
    plane.start_scheduler()?;

    let zones = options
        .cloud
        .subnets
        .iter()
        .map(|subnet| (subnet.zone.clone(), subnet.zone_id.clone()));
    let region = Region {
        name: options.cloud.identity.region.clone(),
        zones: zones.collect(),
    };
    let cloud = Arc::new(Simulator::new(options.cloud.clone()));
    let simulation = Simulation::new(api.clone(), Arc::clone(&cloud));
    try_join_all(
        region
            .initial_nodes(options.nodes)
            .map(|node| simulation.add_node(node)),
    )
    .await?;

    if options.scheduler_only {
        wait.until("the default namespace", async || {
            answers("/api/v1/namespaces/default").await
        })
        .await?;
    } else {
        plane.start_controller_manager()?;
        manifests::apply(&api, &[default_class()]).await?;
        let egress = UnixListener::bind(plane.dir.join(EGRESS_SOCKET))?;
        simulation.spawn(region, egress, Arc::clone(&plane.authority));
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        wait.until("kube-controller-manager", async || answers(account).await)
            .await?;
        wait.until("the nodes", async || nodes_are_untainted(&api).await)
            .await?;
    }
    Ok(Running {
        kubeconfig: plane.write_kubeconfig(User::Admin("admin"))?,
        admin: plane.client(User::Admin("admin")).await?,
        api,
        cloud,
        simulation,
    })
}

/// Admission taints each new node as not ready, until the controller manager has looked at it.
async fn nodes_are_untainted(api: &Api) -> bool {
    let nodes = api.get("/api/v1/nodes").await;
    nodes.is_ok_and(|list| {
        items(&list["items"])
            .iter()
            .all(|node| items(&node["spec"]["taints"]).is_empty())
    })
}

struct Waiter<'a> {
    plane: &'a ControlPlane,
    options: &'a Options,
}

impl Waiter<'_> {
    async fn until(&self, what: &str, holds: impl AsyncFn() -> bool) -> Result<(), Error> {
        let began = Instant::now();
        while !tokio::time::timeout(Duration::from_secs(10), holds())
            .await
            .unwrap_or(false)
        {
            self.plane.check()?;
            if self.options.stop.is_stopped() {
                return Err(Error::Interrupted);
            }
            if began.elapsed() > PATIENCE {
                return Err(Error::TimedOut(what.into()));
            }
            tokio::time::sleep(POLL).await;
        }
        tracing::debug!("sandbox: waited {:.2?} for {what}", began.elapsed());
        Ok(())
    }
}
