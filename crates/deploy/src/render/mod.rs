//! From a release to its manifests.

mod args;
mod explain;
mod inputs;
mod lookups;
mod native;
mod options;
mod origins;
mod post_renderer;
mod prepare;
mod provenance;
mod record;
mod secret_flags;
mod secrets;
mod template;
mod with_helm;

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use davit_chart::Chart;
use davit_exec::Scratch;
use davit_gocompat::{Text, bytes};
use davit_helmfile::{Release, State};
use davit_sources::OnceMap;
use parking_lot::Mutex;

use self::args::TemplateFlags;
pub use self::lookups::LookupAnswer;
use self::native::NotRendered;
pub use self::options::TemplateOptions;
pub use self::origins::{Explained, Origin, OriginKind, UnusedValue};
pub use self::prepare::Prepared;
use self::prepare::Purpose;
use crate::helms::Helms;
use crate::sources::Sources;
use crate::{Cluster, Clusters, Error, RenderMode, Settings};

/// Turns releases into manifests, in process or through helm. Its calls block, and those for
/// different releases may run on different threads.
pub struct Renderer {
    settings: Arc<Settings>,
    scratch: Arc<Scratch>,
    helms: Arc<Helms>,
    sources: Arc<Sources>,
    clusters: Arc<Clusters>,
    /// Never freed: that would take as long as a render, at a moment when the process ends anyway.
    cache: ManuallyDrop<Cache>,
}

/// What is read or made once for all the releases of a run.
#[derive(Default)]
struct Cache {
    loader: davit_chart::Loader,
    charts: OnceMap<PathBuf, Result<Arc<Chart>, Error>>,
    values_files: OnceMap<PathBuf, Result<Text, Error>>,
    checked_files: OnceMap<PathBuf, ()>,
    /// How many hooks have run, any of which may have written a chart or a values file.
    hooks_run: AtomicUsize,
    warned_of_template_args: OnceLock<()>,
    plugins: OnceLock<Result<PathBuf, Error>>,
}

/// What to render against.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    /// The cluster that answers `lookup` and `.Capabilities`. Without one, helm's defaults do.
    pub(crate) cluster: Option<&'a Arc<Cluster>>,
    /// `.Release.Revision` of an upgrade. `None` is a first install.
    pub(crate) upgrade_to: Option<u32>,
}

/// One of a chart's hooks.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The template that it came from.
    pub path: String,
    /// Its YAML, as helm stores it.
    pub manifest: String,
}

/// A release's manifests, after its post-renderer.
///
/// They are a forecast, and must never be written to a cluster: helm renders them again, and the keys
/// and password hashes in these are stand-ins.
#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// What helm stores as the release's manifest.
    pub manifest: String,
    /// Its hooks, tests included.
    pub hooks: Vec<Hook>,
    /// The files of its `crds/` folders.
    pub crds: Vec<String>,
    /// Whether it used `lookup` or `.Capabilities`, or may have.
    pub read_cluster: bool,
    /// The strings that random and key functions made. `None` if helm rendered it.
    pub generated: Option<Vec<String>>,
    /// Whether it is known to have used a random function.
    pub used_randomness: bool,
    /// Whether it is known to have read the time.
    pub used_clock: bool,
    /// What `lookup` found. `None` if helm rendered it.
    pub lookups: Option<Vec<LookupAnswer>>,
}

/// A render that failed.
#[derive(Clone, Debug)]
pub(crate) struct Failed {
    /// Why.
    pub(crate) error: Error,
    /// Whether it had read the cluster, and so may pass once the cluster has changed.
    pub(crate) read_cluster: bool,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self {
            error,
            read_cluster: false,
        }
    }
}

/// One render of one release.
struct Job<'a> {
    renderer: &'a Renderer,
    state: &'a State,
    release: &'a Release,
    prepared: &'a Prepared,
    chart: &'a Path,
    target: Target<'a>,
    shape: TemplateFlags,
    /// `--validate`: whether helm is to check the manifests against the cluster.
    validate: bool,
    /// Whether the result is only compared or checked, so that it needs no real keys.
    stand_in_keys: bool,
    /// What `lookup` has found so far.
    lookups: Mutex<Vec<LookupAnswer>>,
}

impl Job<'_> {
    /// Renders in process or by helm, as `--renderer` says.
    fn with_chosen_renderer<T>(
        &self,
        in_process: impl FnOnce() -> Result<T, NotRendered>,
        by_helm: impl FnOnce() -> Result<T, Failed>,
    ) -> Result<T, Failed> {
        let mode = self.renderer.settings.renderer;
        let outcome = match mode {
            RenderMode::Helm => return by_helm(),
            _ if self.validate => Err(NotRendered::Unsupported(
                "only helm can --validate".to_owned(),
            )),
            _ => in_process(),
        };
        match outcome {
            Ok(done) => Ok(done),
            Err(NotRendered::Failed(failed)) => Err(failed),
            Err(NotRendered::Unsupported(reason)) if mode == RenderMode::Native => {
                let error = self.error(format!("cannot be rendered in process: {reason}"));
                Err(error
                    .with_hint("--renderer auto hands such releases to helm")
                    .into())
            }
            Err(NotRendered::Unsupported(reason)) => {
                tracing::info!("{} is rendered by helm: {reason}", self.release.id);
                by_helm()
            }
        }
    }

    fn stored(mut self) -> Result<Rendered, Failed> {
        self.stand_in_keys = true;
        self.with_chosen_renderer(|| self.stored_in_process(), || self.stored_by_helm())
    }

    fn printed(&self) -> Result<String, Error> {
        let printed =
            self.with_chosen_renderer(|| self.printed_in_process(), || self.printed_by_helm());
        printed.map_err(|failed| failed.error)
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::in_release(self.release, cause)
    }
}

impl Renderer {
    pub(crate) fn new(
        settings: Arc<Settings>,
        scratch: Arc<Scratch>,
        helms: Arc<Helms>,
        sources: Arc<Sources>,
        clusters: Arc<Clusters>,
    ) -> Self {
        Self {
            settings,
            scratch,
            helms,
            sources,
            clusters,
            cache: ManuallyDrop::default(),
        }
    }

    fn job<'a>(
        &'a self,
        state: &'a State,
        release: &'a Release,
        prepared: &'a Prepared,
        target: Target<'a>,
    ) -> Job<'a> {
        let shape = TemplateFlags {
            kube_version: release.render.kube_version.clone(),
            api_versions: release.render.api_versions.clone(),
            skip_schema_validation: prepared.skip_schema_validation,
            ..TemplateFlags::default()
        };
        Job {
            renderer: self,
            state,
            release,
            prepared,
            chart: &prepared.chart,
            target,
            shape,
            validate: false,
            stand_in_keys: false,
            lookups: Mutex::default(),
        }
    }

    /// Renders a prepared release.
    pub(crate) fn render(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
        target: Target<'_>,
    ) -> Result<Rendered, Failed> {
        self.job(state, release, prepared, target).stored()
    }

    /// Prepares a release as `template` does.
    pub(crate) fn prepare_offline(
        &self,
        state: &State,
        release: &Release,
        kube_version: Option<&str>,
    ) -> Result<Prepared, Error> {
        let options = TemplateOptions {
            kube_version: kube_version.map(str::to_owned),
            ..prepare::as_installed(release)
        };
        self.prepare_for(
            state,
            release,
            self.template_args(state),
            &options,
            Purpose::OFFLINE_FORECAST,
        )
    }

    /// Renders a release as `template` does.
    pub(crate) fn render_offline(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
        kube_version: Option<&str>,
    ) -> Result<Rendered, Error> {
        let mut job = self.job(state, release, prepared, Target::default());
        job.shape.kube_version = kube_version.map(str::to_owned).or(job.shape.kube_version);
        job.stored().map_err(|failed| failed.error)
    }
}

/// Writes a file, and the folders above it.
pub fn write_file(path: &Path, text: &str) -> Result<(), Error> {
    let made = path.parent().map_or(Ok(()), fs_err::create_dir_all);
    made.and_then(|()| fs_err::write(path, bytes::from_text(text)))
        .map_err(|cause| Error::new(cause.to_string()))
}
