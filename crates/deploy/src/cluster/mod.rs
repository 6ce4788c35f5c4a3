//! Connections to clusters, one for each kube context.

mod config;
mod discovery;
mod view;

use std::sync::{Arc, OnceLock};

use kube::config::Kubeconfig;
use tokio::runtime::Handle;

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

#[derive(Default)]
pub(crate) struct Clusters {
    kubeconfig: OnceLock<Result<Kubeconfig, Error>>,
    connections: OnceMap<Option<String>, Result<Arc<Cluster>, Error>>,
    namespaces: OnceMap<Option<String>, String>,
}

impl Clusters {
    pub(crate) fn connect(
        &self,
        settings: &Settings,
        context: Option<&str>,
        runtime: Handle,
    ) -> Result<Arc<Cluster>, Error> {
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
    pub(crate) fn default_namespace(&self, settings: &Settings, context: Option<&str>) -> String {
        self.namespaces.get(context.map(str::to_owned), || {
            let file = self.kubeconfig(settings).clone().unwrap_or_default();
            config::namespace(settings, &file, context)
        })
    }

    fn kubeconfig(&self, settings: &Settings) -> &Result<Kubeconfig, Error> {
        self.kubeconfig.get_or_init(|| config::read(settings))
    }
}
