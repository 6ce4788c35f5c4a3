//! One run's view of the state files, the charts and the clusters.

use std::num::NonZeroUsize;
use std::sync::Arc;

use davit_exec::{Helm, Scratch};
use davit_helmfile::{Loader, State};
use davit_sources::Placeholders;

use crate::cluster::Clusters;
use crate::helms::Helms;
use crate::render::Renderer;
use crate::sources::Sources;
use crate::{Error, Settings, warn};

/// The state files of a run, and the three parts that act on their releases: [`Sources`] fetches
/// charts, the [`Renderer`] makes manifests, and [`Clusters`] connects. None of the three knows the
/// project, and each sets itself up when it is first used.
pub struct Project {
    settings: Arc<Settings>,
    loader: Loader,
    scratch: Arc<Scratch>,
    helms: Arc<Helms>,
    sources: Arc<Sources>,
    clusters: Arc<Clusters>,
    renderer: Renderer,
}

impl Project {
    /// Checks the settings. No file is read yet.
    pub fn open(settings: Settings) -> Result<Self, Error> {
        Self::open_with(settings, Placeholders::Usual)
    }

    pub(crate) fn open_with(
        mut settings: Settings,
        placeholders: Placeholders,
    ) -> Result<Self, Error> {
        settings.load.helm_args.clone_from(&settings.helm_args);
        let settings = Arc::new(settings);
        let temp_dir = settings.variable("HELMFILE_TEMPDIR");
        let scratch = Arc::new(Scratch::new(
            temp_dir.map(|dir| settings.load.base_dir.join(dir)),
        ));
        let helms = Arc::new(Helms::new(settings.clone()));
        let sources = Arc::new(Sources::new(
            settings.clone(),
            scratch.clone(),
            placeholders,
        ));
        let clusters = Arc::new(Clusters::new(settings.clone()));
        Ok(Self {
            loader: Loader::new(load_options(&settings), sources.clone())?,
            renderer: Renderer::new(
                settings.clone(),
                scratch.clone(),
                helms.clone(),
                sources.clone(),
                clusters.clone(),
            ),
            settings,
            scratch,
            helms,
            sources,
            clusters,
        })
    }

    /// Where charts, secrets and remote files come from.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// What turns releases into manifests.
    pub fn renderer(&self) -> &Renderer {
        &self.renderer
    }

    /// The connections to clusters.
    pub fn clusters(&self) -> &Clusters {
        &self.clusters
    }

    /// The options of this run.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The loader. After using it directly, call [`Project::report_warnings`].
    pub(crate) fn loader(&self) -> &Loader {
        &self.loader
    }

    /// A loader of the same files for another environment.
    pub(crate) fn loader_for(&self, environment: &str) -> Result<Loader, Error> {
        let mut options = load_options(&self.settings);
        options.environment = Some(environment.to_owned());
        Ok(Loader::new(options, self.sources.clone())?)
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
        self.note_loaded(&states);
        Ok(states)
    }

    /// Tells the other parts of states that have been loaded.
    pub(crate) fn note_loaded(&self, states: &[Arc<State>]) {
        self.sources.share_repositories(states);
        self.clusters.adopt_kubeconfig(states);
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

    /// What `show` makes of the states when no secret is read. It loads them twice, with different
    /// stand-ins for the secrets, and gives `None` unless both results are the same.
    pub fn without_secrets<T: PartialEq>(
        &self,
        show: impl Fn(&[Arc<State>]) -> Option<T>,
    ) -> Option<T> {
        let with = |placeholders| {
            let settings = Settings {
                skip_secrets: true,
                ..Settings::clone(&self.settings)
            };
            show(
                &Self::open_with(settings, placeholders)
                    .ok()?
                    .loader
                    .load_all()
                    .ok()?,
            )
        };
        let usual = with(Placeholders::Usual)?;
        (with(Placeholders::Other)? == usual).then_some(usual)
    }

    /// The error for a run that selects nothing.
    pub fn no_match(&self) -> Error {
        Error::NoMatch {
            selectors: self.settings.load.selectors.join(", "),
            environment: self.loader.environment().to_owned(),
            nearest: self.loader.nearest_selector(),
        }
    }

    /// Passes on the warnings that loading and reading values have raised since the last call.
    pub fn report_warnings(&self) {
        self.loader.take_warnings().iter().for_each(warn);
    }

    /// The helm of a state file.
    pub fn helm(&self, state: &State) -> Helm {
        self.helms.of(state)
    }

    /// Starts asking the likeliest helm for its version, before any state file has named one.
    pub(crate) fn prefetch_helm_version(&self) {
        self.helms.likeliest().prefetch_version();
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
            0 if self.clusters.is_in_use() => (processors().get() * 2).clamp(4, 32),
            0 => processors().get(),
            limit => limit,
        };
        davit_sources::side_by_side(items, threads, work)
    }
}

fn load_options(settings: &Settings) -> davit_helmfile::LoadOptions {
    let mut options = settings.load.clone();
    if settings.untrusted {
        options
            .env
            .retain(|name, _| crate::settings::LOADING_VARIABLES.contains(&name.as_str()));
    }
    options
}

pub(crate) fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
