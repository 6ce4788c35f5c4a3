//! From a release to its manifests.

mod args;
mod inputs;
mod native;
mod post_renderer;
mod template;
mod with_helm;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use davit_chart::{Chart, OutputOptions};
use davit_exec::Command;
use davit_gocompat::{Data, Text};
use davit_helmfile::{Release, State};
use davit_sources::OnceMap;
use sha2::{Digest, Sha256};

use self::args::{ExtraArgs, Shape};
use self::inputs::Inputs;
use self::native::Declined;
use self::post_renderer::PostRenderer;
pub use self::template::TemplateOptions;
use crate::{Cluster, Error, Project, Renderer};

#[derive(Default)]
pub(crate) struct Cache {
    loader: davit_chart::Loader,
    charts: OnceMap<PathBuf, Result<Arc<Chart>, Error>>,
    values_files: OnceMap<PathBuf, Result<Text, Error>>,
    checked_files: OnceMap<PathBuf, ()>,
}

/// A release with its chart at hand and its values read.
pub struct Prepared {
    /// The local folder or archive.
    pub chart: PathBuf,
    /// The namespace that helm puts it in.
    pub namespace: String,
    inputs: Inputs,
    extra: ExtraArgs,
    post_renderer: Option<PostRenderer>,
    skip_schema_validation: bool,
    enable_dns: bool,
    /// helm's flags for `inputs`, whose files are written only if helm is run.
    input_flags: OnceLock<Result<Vec<String>, Error>>,
    /// See [`Job::work_ahead`].
    guess: Mutex<Option<davit_chart::Rendered>>,
}

/// What to render against.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    /// The cluster that answers `lookup` and `.Capabilities`. Without one, helm's defaults do.
    pub cluster: Option<&'a Arc<Cluster>>,
    /// `.Release.Revision` of an upgrade. `None` is a first install.
    pub upgrade_to: Option<u32>,
}

/// One of a chart's hooks.
#[derive(Clone, Debug)]
pub struct Hook {
    /// The template that it came from.
    pub path: String,
    /// Its YAML, as helm stores it.
    pub manifest: String,
    /// Its events, such as `pre-install`.
    pub events: Vec<String>,
}

/// A release's manifests, after its post-renderer.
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
}

/// A render that failed.
#[derive(Clone, Debug)]
pub struct Failed {
    /// Why.
    pub error: Error,
    /// Whether it had read the cluster, and so may pass once the cluster has changed.
    pub read_cluster: bool,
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
    project: &'a Project,
    state: &'a State,
    release: &'a Release,
    prepared: &'a Prepared,
    chart: &'a Path,
    target: Target<'a>,
    shape: Shape,
    /// Whether helm is to hold the manifests against the cluster.
    validate: bool,
}

impl Job<'_> {
    /// Runs the one of two ways that `--renderer` chooses.
    fn either<T>(
        &self,
        in_process: impl FnOnce() -> Result<T, Declined>,
        by_helm: impl FnOnce() -> Result<T, Failed>,
    ) -> Result<T, Failed> {
        let renderer = self.project.settings().renderer;
        let outcome = match renderer {
            Renderer::Helm => return by_helm(),
            _ if self.validate => Err(Declined::Unsupported("only helm can --validate".to_owned())),
            _ => in_process(),
        };
        match outcome {
            Ok(done) => Ok(done),
            Err(Declined::Failed(failed)) => Err(failed),
            Err(Declined::Unsupported(reason)) if renderer == Renderer::Native => {
                let error = self.error(format!("cannot be rendered in process: {reason}"));
                Err(error
                    .with_hint("--renderer auto hands such releases to helm")
                    .into())
            }
            Err(Declined::Unsupported(reason)) => {
                tracing::info!("{} is rendered by helm: {reason}", self.release.id);
                by_helm()
            }
        }
    }

    fn stored(&self) -> Result<Rendered, Failed> {
        self.either(|| self.stored_in_process(), || self.stored_by_helm())
    }

    fn printed(&self) -> Result<String, Error> {
        let printed = self.either(|| self.printed_in_process(), || self.printed_by_helm());
        printed.map_err(|failed| failed.error)
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at(
            &self.release.position,
            format!("release {}: {cause}", self.release.id),
        )
    }
}

impl Project {
    /// Fetches a release's chart and reads its values. Call it after the `prepare` hooks.
    pub fn prepare(&self, state: &State, release: &Release) -> Result<Prepared, Error> {
        let options = TemplateOptions {
            output: OutputOptions {
                include_crds: !release.install.skip_crds,
                ..OutputOptions::default()
            },
            ..TemplateOptions::default()
        };
        self.prepare_for(
            state,
            release,
            &[],
            &options,
            self.settings().command != "lint",
        )
    }

    /// A chart that has to be patched is rendered first, with `options`, and against its cluster if `online`.
    fn prepare_for(
        &self,
        state: &State,
        release: &Release,
        args: &[String],
        options: &TemplateOptions,
        online: bool,
    ) -> Result<Prepared, Error> {
        let settings = self.settings();
        let extra = ExtraArgs::parse(
            settings
                .helm_args
                .iter()
                .chain(&state.helm_args.all)
                .chain(args),
        )?;
        let mut prepared = Prepared {
            chart: PathBuf::new(),
            namespace: self.namespace_of(release),
            inputs: Inputs::read(self, state, release, &extra)?,
            extra,
            post_renderer: None,
            skip_schema_validation: settings.skip_schema_validation
                || release.render.skip_schema_validation,
            enable_dns: release.render.enable_dns,
            input_flags: OnceLock::new(),
            guess: Mutex::default(),
        };
        prepared.chart = self.chart_of(state, release, &|chart| {
            let cluster = online
                .then(|| self.cluster(release.kube_context.as_deref()))
                .transpose()?;
            let target = Target {
                cluster: cluster.as_ref(),
                upgrade_to: None,
            };
            let mut job = Job {
                chart,
                ..self.job(state, release, &prepared, target)
            };
            job.shape.output.include_crds = options.output.include_crds;
            job.shape.kube_version = options.kube_version.clone().or(job.shape.kube_version);
            job.printed()
        })?;
        // It sees the patched chart's output, not the patches' input.
        prepared.post_renderer = PostRenderer::of(self, state, release);
        Ok(prepared)
    }

    fn job<'a>(
        &'a self,
        state: &'a State,
        release: &'a Release,
        prepared: &'a Prepared,
        target: Target<'a>,
    ) -> Job<'a> {
        let shape = Shape {
            kube_version: release.render.kube_version.clone(),
            api_versions: release.render.api_versions.clone(),
            skip_schema_validation: prepared.skip_schema_validation,
            ..Shape::default()
        };
        Job {
            project: self,
            state,
            release,
            prepared,
            chart: &prepared.chart,
            target,
            shape,
            validate: false,
        }
    }

    /// Renders a prepared release.
    pub fn render(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
        target: Target<'_>,
    ) -> Result<Rendered, Failed> {
        self.job(state, release, prepared, target).stored()
    }

    /// Prepares and renders a release as `template` does.
    pub(crate) fn render_offline(
        &self,
        state: &State,
        release: &Release,
        kube_version: Option<&str>,
    ) -> Result<Rendered, Error> {
        let options = TemplateOptions {
            kube_version: kube_version.map(str::to_owned),
            ..TemplateOptions::default()
        };
        let prepared =
            self.prepare_for(state, release, &state.helm_args.template, &options, false)?;
        let mut job = self.job(state, release, &prepared, Target::default());
        job.shape.kube_version = options.kube_version.or(job.shape.kube_version);
        job.stored().map_err(|failed| failed.error)
    }

    /// A digest, in hex, of the chart's files, its subcharts, the values and the post-renderer.
    ///
    /// The values count as merged, so that a comment or a reordering is no change.
    pub fn digest(&self, prepared: &Prepared) -> Result<String, Error> {
        // helm 4 reads every document of a values file, so nothing that either helm reads is missed.
        let values = Data::from(prepared.inputs.merge(&davit_chart::Helm::default())?);
        let post_renderer = prepared
            .post_renderer
            .as_ref()
            .map(|program| (&program.name, &program.args));
        let chart = self.load_chart(&prepared.chart)?;
        let text = serde_json::to_vec(&(chart.digest(), values, post_renderer));
        let text =
            text.map_err(|cause| Error::new(format!("cannot digest the values: {cause}")))?;
        Ok(Sha256::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect())
    }

    /// Adds to a helm call the flags that shape a release's manifests: values, `--set`, the
    /// post-renderer, `--skip-schema-validation` and `--enable-dns`. Not its name, chart, namespace or context.
    pub fn with_inputs(
        &self,
        command: Command,
        state: &State,
        prepared: &Prepared,
    ) -> Result<Command, Error> {
        let flags = prepared
            .input_flags
            .get_or_init(|| prepared.inputs.flags(self.scratch()));
        let command = prepared
            .inputs
            .in_folder(command)
            .args(flags.as_ref().map_err(Clone::clone)?);
        let command = command.args(
            prepared
                .skip_schema_validation
                .then_some("--skip-schema-validation"),
        );
        if self.settings().command == "lint" {
            // `helm lint` knows neither of the rest.
            return Ok(command);
        }
        let command = command.args(prepared.enable_dns.then_some("--enable-dns"));
        let Some(post_renderer) = &prepared.post_renderer else {
            return Ok(command);
        };
        post_renderer.add_to(command, self, self.helm_to_follow(state)?.is_4())
    }
}

fn write_file(path: &Path, text: &str) -> Result<(), Error> {
    let made = path.parent().map_or(Ok(()), fs_err::create_dir_all);
    made.and_then(|()| fs_err::write(path, text))
        .map_err(|cause| Error::new(cause.to_string()))
}
