//! Connections to clusters, one for each kube context.

mod view;

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use davit_helmfile::{Release, State};
use davit_kube::{CancellationToken, Client, Config, Kubeconfigs};
use tokio::runtime::{Handle, Runtime};

use crate::{Error, Settings};
use davit_sources::OnceMap;

/// A connection to one cluster.
pub struct Cluster {
    /// The client.
    pub client: Client,
    /// The runtime that the client lives on.
    pub runtime: Handle,
    /// The API server's address, which tells two names for one cluster apart from two clusters.
    pub server: String,
    lookups: view::Lookups,
}

/// The clusters of a run, by kube context.
pub struct Clusters {
    settings: Arc<Settings>,
    /// Never shut down: a thread that was given up on, such as a slow capacity check, may be using it.
    runtime: ManuallyDrop<OnceLock<Result<Runtime, Error>>>,
    interruption: CancellationToken,
    /// The `--kubeconfig` among the helm arguments of the first state that has a selected release.
    adopted: OnceLock<Option<PathBuf>>,
    kubeconfigs: OnceLock<Result<Kubeconfigs, davit_kube::Error>>,
    connections: OnceMap<Option<String>, Result<Arc<Cluster>, Error>>,
    namespaces: OnceMap<Option<String>, String>,
}

impl Clusters {
    pub(crate) fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            runtime: ManuallyDrop::default(),
            interruption: CancellationToken::new(),
            adopted: OnceLock::new(),
            kubeconfigs: OnceLock::new(),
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

    /// Cancelling this ends every wait for a cluster, now and from then on.
    pub fn interruption(&self) -> CancellationToken {
        self.interruption.clone()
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
        let runtime = self.runtime()?;
        self.connections.get(context.map(str::to_owned), || {
            let config = Config::new(self.kubeconfigs()?, context)?;
            let client = Client::new(config, "davit").interrupted_by(self.interruption());
            Ok(Arc::new(Cluster {
                server: client.server().to_owned(),
                client,
                runtime,
                lookups: view::Lookups::default(),
            }))
        })
    }

    /// Follows a `--kubeconfig` among helm's arguments. Call it before connecting.
    pub(crate) fn adopt_kubeconfig(&self, states: &[Arc<State>]) {
        let is_active = |state: &&Arc<State>| state.releases.iter().any(|release| release.selected);
        if let Some(state) = states.iter().find(is_active) {
            self.adopted
                .get_or_init(|| state.helm_args.kubeconfig.clone());
        }
    }

    /// Fails if helm would use another kubeconfig for this state than davit reads.
    pub(crate) fn check_kubeconfig(&self, state: &State) -> Result<(), Error> {
        let own = self
            .settings
            .kube_environment(state.helm_args.kubeconfig.as_ref());
        if own.named_files() == self.environment().named_files() {
            return Ok(());
        }
        let cause = format!(
            "the arguments for helm give {} another kubeconfig than the state files before it, and a run has only one",
            state.path.display()
        );
        Err(Error::input(cause).with_hint("list both files in KUBECONFIG and choose with `kubeContext`, or run once for each file"))
    }

    fn environment(&self) -> davit_kube::Environment {
        self.settings
            .kube_environment(self.adopted.get().and_then(Option::as_ref))
    }

    /// A kubeconfig that cannot be read counts as empty here, as under helm.
    fn default_namespace(&self, context: Option<&str>) -> String {
        self.namespaces
            .get(context.map(str::to_owned), || match self.kubeconfigs() {
                Ok(files) => files.namespace(context),
                Err(_) => Kubeconfigs::empty(self.environment()).namespace(context),
            })
    }

    fn kubeconfigs(&self) -> Result<&Kubeconfigs, davit_kube::Error> {
        let read = || Kubeconfigs::read(self.environment());
        self.kubeconfigs
            .get_or_init(read)
            .as_ref()
            .map_err(Clone::clone)
    }
}
