//! One run's view of the state files, the charts and the clusters.

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use davit_exec::{Helm, Scratch};
use davit_helmfile::{Diagnostic, Loader, Release, State};
use tokio::runtime::{Handle, Runtime};

use crate::cluster::{Cluster, Clusters};
use crate::render;
use crate::sources::Sources;
use crate::{Error, Settings};
use davit_sources::OnceMap;

/// The shared parts of a run. Each is set up when it is first needed.
pub struct Project {
    settings: Settings,
    loader: Loader,
    warn: Arc<dyn Fn(&Diagnostic) + Send + Sync>,
    scratch: Arc<Scratch>,
    pub(crate) sources: Arc<Sources>,
    /// Never freed: that would take as long as a render, at a moment when the process ends anyway.
    pub(crate) render_cache: ManuallyDrop<render::Cache>,
    helms: OnceMap<PathBuf, Helm>,
    clusters: Clusters,
    /// Never shut down: a thread that was given up on, such as a slow capacity check, may be using it.
    runtime: ManuallyDrop<OnceLock<Result<Runtime, Error>>>,
}

impl Project {
    /// Checks the settings. No file is read yet. Warnings about files go to `warn`.
    pub fn open(
        settings: Settings,
        warn: Arc<dyn Fn(&Diagnostic) + Send + Sync>,
    ) -> Result<Self, Error> {
        let temp_dir = settings.variable("HELMFILE_TEMPDIR");
        let scratch = Arc::new(Scratch::new(
            temp_dir.map(|dir| settings.load.base_dir.join(dir)),
        ));
        let sources = Arc::new(Sources::new(&settings, Arc::clone(&scratch)));
        Ok(Self {
            loader: Loader::new(settings.load.clone(), sources.clone())?,
            settings,
            warn,
            scratch,
            sources,
            render_cache: ManuallyDrop::default(),
            helms: OnceMap::default(),
            clusters: Clusters::default(),
            runtime: ManuallyDrop::default(),
        })
    }

    /// The options of this run.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The loader. After using it directly, call [`Project::report_warnings`].
    pub(crate) fn loader(&self) -> &Loader {
        &self.loader
    }

    /// Private temporary files, removed when the run ends.
    pub(crate) fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// Loads every state. That no release is selected is no error here.
    pub fn load(&self) -> Result<Vec<Arc<State>>, Error> {
        let states = self.loader.load_all();
        self.report_warnings();
        let states = states?;
        self.share_repositories(&states);
        Ok(states)
    }

    /// Loads every state, and fails with [`Error::NoMatch`] unless a release is selected.
    pub fn load_selected(&self) -> Result<Vec<Arc<State>>, Error> {
        let states = self.load()?;
        let mut releases = states.iter().flat_map(|state| &state.releases);
        if releases.any(|release| release.selected) {
            Ok(states)
        } else {
            Err(self.no_match())
        }
    }

    /// The error for a run that selects nothing.
    pub fn no_match(&self) -> Error {
        Error::NoMatch {
            selectors: self.settings.load.selectors.join(", "),
            environment: self.loader.environment().to_owned(),
        }
    }

    /// Passes on the warnings that loading and reading values have raised since the last call.
    pub fn report_warnings(&self) {
        self.loader.take_warnings().iter().for_each(&*self.warn);
    }

    /// Raises a warning about a file.
    pub(crate) fn warn(&self, diagnostic: &Diagnostic) {
        (self.warn)(diagnostic);
    }

    /// The helm of a state file.
    pub fn helm(&self, state: &State) -> Helm {
        self.helm_named(&state.helm_binary)
    }

    /// Starts asking the likeliest helm for its version, before any state file has named one.
    pub(crate) fn prefetch_helm_version(&self) {
        let named = self.settings.load.helm_binary.as_deref();
        let binary = named.or(self.settings.variable("HELMFILE_HELM_BINARY"));
        self.helm_named(binary.unwrap_or("helm")).prefetch_version();
    }

    /// Maps `work` over `items`, in their order, on as many threads as `--concurrency` allows.
    ///
    /// The default is one for each processor. A run that talks to a cluster gets more, since its
    /// work also waits for answers.
    pub fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let threads = match self.settings.concurrency {
            0 if self.runtime.get().is_some() => (processors().get() * 2).clamp(4, 32),
            0 => processors().get(),
            limit => limit,
        };
        davit_sources::side_by_side(items, threads, work)
    }

    fn helm_named(&self, binary: &str) -> Helm {
        let binary = if binary.contains('/') {
            self.settings.load.base_dir.join(binary)
        } else {
            binary.into()
        };
        let kubeconfig = || self.settings.kubeconfig.clone();
        self.helms
            .get(binary.clone(), || Helm::new(binary, kubeconfig()))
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

    /// The cluster that helm would reach with this `--kube-context`. No request is made yet.
    pub fn cluster(&self, context: Option<&str>) -> Result<Arc<Cluster>, Error> {
        self.clusters
            .connect(&self.settings, context, self.runtime()?)
    }

    /// The namespace that helm puts a release in. It contacts no cluster.
    pub(crate) fn namespace_of(&self, release: &Release) -> String {
        let context = release.kube_context.as_deref();
        let default = || self.clusters.default_namespace(&self.settings, context);
        release.id.namespace.clone().unwrap_or_else(default)
    }
}

pub(crate) fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
