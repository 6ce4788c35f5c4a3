//! Connections to clusters, one for each kube context.

mod config;
mod discovery;
mod view;

use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use davit_helmfile::Release;
use kube::config::Kubeconfig;
use tokio::runtime::{Handle, Runtime};

use crate::{Error, Settings};
use davit_sources::OnceMap;

/// A connection to one cluster.
pub struct Cluster {
    /// The client.
    pub client: kube::Client,
    /// The runtime that the client lives on.
    pub runtime: Handle,
    /// The API server's address, which tells two names for one cluster apart from two clusters.
    pub server: String,
    answers: view::Answers,
}

/// The clusters of a run, by kube context.
pub struct Clusters {
    settings: Arc<Settings>,
    /// Never shut down: a thread that was given up on, such as a slow capacity check, may be using it.
    runtime: ManuallyDrop<OnceLock<Result<Runtime, Error>>>,
    kubeconfig: OnceLock<Result<Kubeconfig, Error>>,
    connections: OnceMap<Option<String>, Result<Arc<Cluster>, Error>>,
    namespaces: OnceMap<Option<String>, String>,
}

impl Clusters {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            runtime: ManuallyDrop::default(),
            kubeconfig: OnceLock::new(),
            connections: OnceMap::default(),
            namespaces: OnceMap::default(),
        }
    }

    /// The runtime on which cluster calls run. Call `block_on` on it from ordinary threads only.
    pub(crate) fn runtime(&self) -> Result<Handle, Error> {
        let runtime = self.runtime.get_or_init(|| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            let built = builder.worker_threads(2).enable_all().build();
            built.map_err(|cause| Error::new(format!("cannot start threads: {cause}")))
        });
        Ok(runtime.as_ref().map_err(Clone::clone)?.handle().clone())
    }

    /// Whether this run talks to a cluster.
    pub(crate) fn is_in_use(&self) -> bool {
        self.runtime.get().is_some()
    }

    /// The namespace that helm puts a release in. It contacts no cluster.
    pub(crate) fn namespace_of(&self, release: &Release) -> String {
        let default = || self.default_namespace(release.kube_context.as_deref());
        release.id.namespace.clone().unwrap_or_else(default)
    }

    /// The cluster that helm would reach with this `--kube-context`. No request is made yet.
    pub fn connect(&self, context: Option<&str>) -> Result<Arc<Cluster>, Error> {
        let (settings, runtime) = (&*self.settings, self.runtime()?);
        self.connections.get(context.map(str::to_owned), || {
            let file = self.kubeconfig(settings).clone()?;
            let config = runtime.block_on(config::connection(settings, file, context))?;
            let server = config.cluster_url.to_string();
            let entered = runtime.enter();
            let client = davit_connect::client(config).map_err(|cause| {
                Error::new(format!(
                    "cannot connect to {server}: {}",
                    crate::describe(&cause)
                ))
            })?;
            drop(entered);
            Ok(Arc::new(Cluster {
                client,
                runtime,
                server,
                answers: view::Answers::default(),
            }))
        })
    }

    /// A kubeconfig that cannot be read gives `default`, as under helm.
    fn default_namespace(&self, context: Option<&str>) -> String {
        let settings = &*self.settings;
        self.namespaces.get(context.map(str::to_owned), || {
            let file = self.kubeconfig(settings).clone().unwrap_or_default();
            config::namespace(settings, &file, context)
        })
    }

    fn kubeconfig(&self, settings: &Settings) -> &Result<Kubeconfig, Error> {
        self.kubeconfig.get_or_init(|| config::read(settings))
    }
}
