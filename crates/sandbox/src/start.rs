//! The order in which a sandbox comes up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::sim::Simulator;
use davit_exec::Stop;
use futures::future::try_join_all;
use tokio::net::UnixListener;
use tokio::time::{Instant, sleep, timeout};

use crate::api::{Api, items};
use crate::control_plane::{ControlPlane, EGRESS_SOCKET, SIMULATOR, User};
use crate::controller::{self, Controller};
use crate::simulated::{Region, Simulation, default_class};
use crate::{Error, Options, STEP_TIMEOUT, manifests};

const POLL: Duration = Duration::from_millis(100);
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Running {
    pub(crate) kubeconfig: PathBuf,
    pub(crate) admin: kube::Client,
    pub(crate) api: Api,
    pub(crate) cloud: Arc<Simulator>,
    pub(crate) simulation: Arc<Simulation>,
    pub(crate) controller: Controller,
    pub(crate) plane: ControlPlane,
    stop: Stop,
}

impl Running {
    pub(crate) async fn start(options: Options) -> Result<Self, Error> {
        let plane = ControlPlane::prepare(options.contexts.clone())?;
        let api = Api::new(plane.client(User::Admin(SIMULATOR))?);
        let cloud = Arc::new(Simulator::new(options.cloud.clone()));
        let running = Self {
            kubeconfig: plane.write_kubeconfig(User::Admin("admin"))?,
            admin: plane.client(User::Admin("admin"))?.to_kube(),
            simulation: Simulation::new(api.clone(), Arc::clone(&cloud)),
            controller: Controller::default(),
            stop: options.stop.clone(),
            api,
            cloud,
            plane,
        };
        running.bring_up(&options).await?;
        Ok(running)
    }

    async fn bring_up(&self, options: &Options) -> Result<(), Error> {
        let Self { plane, api, .. } = self;
        let answers = async |what, path| {
            self.until(what, async || api.get(path).await.ok().map(drop))
                .await
        };

        plane.start_etcd()?;
        self.until("etcd", async || plane.etcd_listens().then_some(()))
            .await?;
        plane.start_api_server(options)?;
        answers("kube-apiserver", "/readyz").await?;
        plane.start_scheduler()?;
        if !options.scheduler_only {
            plane.start_controller_manager()?;
        }
        let region = Region::of(&options.cloud);
        let nodes = region.initial_nodes(options.nodes);
        try_join_all(nodes.map(|node| self.simulation.add_node(node))).await?;
        if options.scheduler_only {
            return answers("the default namespace", "/api/v1/namespaces/default").await;
        }

        let egress = UnixListener::bind(plane.dir.join(EGRESS_SOCKET))?;
        self.simulation
            .spawn(region, egress, Arc::clone(&plane.authority));
        manifests::apply(api, &[default_class()]).await?;
        if options.controller {
            controller::install_definitions(api).await?;
            let client = plane.client(User::Admin("davit-controller"))?;
            self.controller
                .spawn(client, Arc::clone(&self.cloud), options);
            self.until("the node controller", async || {
                controller::has_published(api).await.then_some(())
            })
            .await?;
        }
        answers(
            "kube-controller-manager",
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        .await?;
        // Admission taints each new node as not ready, until the controller manager has seen it.
        let untainted = |list: &serde_json::Value| {
            items(&list["items"])
                .iter()
                .all(|node| items(&node["spec"]["taints"]).is_empty())
        };
        self.until("the nodes", async || {
            api.get("/api/v1/nodes")
                .await
                .ok()
                .filter(untainted)
                .map(drop)
        })
        .await
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.plane.check()?;
        self.controller.check()
    }

    /// Asks again and again, for as long as the sandbox is well.
    pub(crate) async fn until<T>(
        &self,
        what: &str,
        ask: impl AsyncFn() -> Option<T>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            if self.stop.is_stopped() {
                return Err(Error::Interrupted);
            }
            if let Ok(Some(answer)) = timeout(POLL_TIMEOUT, ask()).await {
                tracing::debug!("sandbox: waited {:.2?} for {what}", began.elapsed());
                return Ok(answer);
            }
            self.check()?;
            if began.elapsed() > STEP_TIMEOUT {
                return Err(Error::TimedOut(what.into()));
            }
            sleep(POLL).await;
        }
    }
}
