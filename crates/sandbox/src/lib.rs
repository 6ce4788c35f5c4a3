//! A real Kubernetes control plane on loopback, with simulated machines.
//!
//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler are the real programs, found on
//! `PATH`. The cloud, the kubelets, the CNI, volumes and load balancers are simulated, and no
//! container runs.
//!
//! One [`Sandbox`] can serve many blocking tests:
//!
//! ```no_run
//! use std::sync::LazyLock;
//! use davit_sandbox::{Options, Sandbox};
//!
//! static SANDBOX: LazyLock<Sandbox> =
//!     LazyLock::new(|| Sandbox::start(Options { nodes: 3, ..Options::default() }).unwrap());
//!
//! let client = SANDBOX.client();
//! let version = SANDBOX.block_on(client.apiserver_version()).unwrap();
//! ```

mod api;
mod control_plane;
mod controller;
mod error;
mod manifests;
mod simulated;
mod start;
mod user_command;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::sim::{self, Simulator};
use davit_exec::Stop;
use serde_json::Value;
use tokio::runtime::Runtime;

pub use control_plane::{AuditedRequest, CONTEXT};
pub use error::Error;
pub use simulated::NodeSpec;

use control_plane::User;
use start::Running;

/// How long one step of the start may take, on a machine that is busy with much else.
const STEP_TIMEOUT: Duration = Duration::from_secs(300);

/// What a sandbox holds. The default is an empty cluster.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many nodes are there from the start: each a [`NodeSpec::new`], in each zone in turn.
    pub nodes: usize,
    /// The simulated account. Whatever is launched in it boots and joins the cluster.
    pub cloud: sim::Config,
    /// Whether davit's CRDs are installed, and the node controller runs on that account.
    pub controller: bool,
    /// In place of the controller's own [`settle_time`](davit_nodes::Options::settle_time).
    pub settle_time: Option<Duration>,
    /// In place of its [`move_cooldown`](davit_nodes::Options::move_cooldown).
    pub move_cooldown: Option<Duration>,
    /// More names for the kubeconfig's context, beside [`CONTEXT`].
    pub contexts: Vec<String>,
    /// Whether requests are recorded for [`Sandbox::audit_log`].
    pub audit: bool,
    /// Runs only etcd, the API server and the scheduler. Pods are bound and never started, and
    /// need no ServiceAccount.
    pub scheduler_only: bool,
    /// Ends the start early when it is pulled.
    pub stop: Stop,
}

/// A running cluster.
///
/// Dropping it ends its programs and removes its files. So does the end of the process: on Linux
/// even by SIGKILL, or with the sandbox in a `static`.
///
/// Its methods block, and must not be called from async code unless they say so.
pub struct Sandbox {
    // The simulation stops before the programs that it talks to.
    runtime: Background,
    running: Running,
}

/// A runtime that can be dropped anywhere, without waiting for its tasks.
struct Background {
    handle: tokio::runtime::Handle,
    runtime: Option<Runtime>,
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Sandbox {
    /// Starts the cluster, and returns when it can run pods.
    pub fn start(options: Options) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("sandbox")
            .enable_all()
            .build()?;
        let runtime = Background {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        };
        let running = runtime.handle.block_on(Running::start(options))?;
        Ok(Self { runtime, running })
    }

    /// The kubeconfig of the user `admin`, who may do anything. Fine in async code.
    pub fn kubeconfig(&self) -> &Path {
        &self.running.kubeconfig
    }

    /// A client for `admin`. Use it within [`block_on`](Self::block_on). Fine in async code.
    pub fn client(&self) -> kube::Client {
        self.running.admin.clone()
    }

    /// A new kubeconfig for a user who has only the rights that RBAC objects grant to `name`.
    ///
    /// `system:serviceaccount:NAMESPACE:NAME` has the rights of that ServiceAccount. Fine in async
    /// code.
    pub fn kubeconfig_for(&self, name: &str) -> Result<PathBuf, Error> {
        self.running.plane.write_kubeconfig(User::Limited(name))
    }

    /// A new kubeconfig for one more user who may do anything, to tell requests apart in the
    /// [`audit_log`](Self::audit_log). Fine in async code.
    pub fn admin_kubeconfig_for(&self, name: &str) -> Result<PathBuf, Error> {
        self.running.plane.write_kubeconfig(User::Admin(name))
    }

    /// Runs a future on the sandbox's runtime. Many threads may do so at once.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.runtime.handle.block_on(future)
    }

    /// The simulated account. Fine in async code.
    pub fn cloud(&self) -> &Arc<Simulator> {
        &self.running.cloud
    }

    /// Applies objects on the server side, in order, and creates their namespaces. It returns when
    /// the kinds of any CRDs among them are served.
    pub fn apply(&self, objects: &[Value]) -> Result<(), Error> {
        self.block_on(manifests::apply(&self.running.api, objects))
    }

    /// Waits until the controller has judged every NodePool and EC2NodeClass, and says of each one
    /// that is not Ready why. It needs [`Options::controller`].
    pub fn unready_pools(&self) -> Result<Vec<String>, Error> {
        let judged = async || controller::unready(&self.running.api).await;
        self.block_on(self.running.until("the NodePools", judged))
    }

    /// Waits until every MachinePool has its machines or cannot get them, and says of the latter why.
    /// It needs [`Options::controller`].
    pub fn short_pools(&self) -> Result<Vec<String>, Error> {
        let settled = async || controller::short_pools(&self.running.api).await;
        self.block_on(self.running.until("the MachinePools", settled))
    }

    /// Adds a Ready node.
    pub fn add_node(&self, node: NodeSpec) -> Result<(), Error> {
        self.block_on(self.running.simulation.add_node(node))
    }

    /// Every request so far but the sandbox's own, in order. It needs [`Options::audit`]. Fine in
    /// async code.
    pub fn audit_log(&self) -> Result<Vec<AuditedRequest>, Error> {
        self.running.plane.audit_log()
    }

    /// Fails if a part of the sandbox has ended. Fine in async code.
    pub fn check(&self) -> Result<(), Error> {
        self.running.check()
    }
}
