//! Gets a release ready to be rendered or handed to helm: its chart at hand, its values read.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use data_encoding::HEXLOWER;
use davit_chart::{Chart, OutputOptions};
use davit_exec::Command;
use davit_gocompat::Data;
use davit_helmfile::{Release, State};
use davit_rollout::stored::ChartVersion;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::args::ExtraArgs;
use super::inputs::Inputs;
use super::post_renderer::PostRenderer;
use super::{Job, Renderer, Target, TemplateOptions};
use crate::Error;
use crate::sources::Original;

/// A release with its chart at hand and its values read.
pub struct Prepared {
    /// The local folder or archive.
    pub chart: PathBuf,
    /// For a patched release, `chart` is a generated one that holds finished manifests. This is then
    /// the chart and the patches that those came from.
    original: Option<Original>,
    /// The namespace that helm puts it in.
    pub(super) namespace: String,
    pub(super) inputs: Inputs,
    pub(super) extra: ExtraArgs,
    pub(super) post_renderer: Option<PostRenderer>,
    pub(super) skip_schema_validation: bool,
    enable_dns: bool,
    /// How many hooks had run when the chart and the values were read.
    hooks_run: usize,
    /// helm's flags for `inputs`, whose files are written only if helm is run.
    input_flags: OnceLock<Result<Vec<String>, Error>>,
    /// See [`Job::render_speculatively`].
    pub(super) speculative: Mutex<Option<davit_chart::Rendered>>,
}

/// What a chart that has to be patched is rendered for.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    /// Whether it is rendered against its cluster.
    online: bool,
    /// Whether the result is only compared or checked.
    is_forecast: bool,
}

impl Purpose {
    pub(super) const OFFLINE: Self = Self {
        online: false,
        is_forecast: false,
    };
    pub(super) const OFFLINE_FORECAST: Self = Self {
        is_forecast: true,
        ..Self::OFFLINE
    };
}

impl Prepared {
    /// The same chart, unpatched, with these values in place of its own.
    pub(super) fn with_values(&self, values: &davit_gocompat::Map) -> Option<Self> {
        Some(Self {
            chart: self.source_chart().to_owned(),
            original: None,
            namespace: self.namespace.clone(),
            inputs: self.inputs.replaced_by(values)?,
            extra: self.extra.clone(),
            post_renderer: None,
            skip_schema_validation: true,
            enable_dns: self.enable_dns,
            hooks_run: self.hooks_run,
            input_flags: OnceLock::new(),
            speculative: Mutex::default(),
        })
    }

    /// Whether its chart holds finished manifests, as that of a patched release does. Rendering such a
    /// chart twice gives the same text even where the original chart makes random strings.
    pub(crate) fn is_frozen(&self) -> bool {
        self.original.is_some()
    }

    /// The file of its post-renderer, if that is a program.
    pub(crate) fn post_renderer_program(&self) -> Option<&Path> {
        self.post_renderer.as_ref()?.program.as_deref()
    }

    /// The chart before any patches.
    pub(super) fn source_chart(&self) -> &Path {
        self.original
            .as_ref()
            .map_or(&self.chart, |original| &original.chart)
    }
}

impl Renderer {
    /// Fetches a release's chart and reads its values. Call it after the `prepare` hooks.
    pub fn prepare(&self, state: &State, release: &Release) -> Result<Prepared, Error> {
        let purpose = Purpose {
            online: self.settings.command != "lint",
            is_forecast: matches!(self.settings.command, "diff" | "lint"),
        };
        let args = self.template_args_for_deploy(state, release)?;
        self.prepare_for(state, release, &args, &as_installed(release), purpose)
    }

    /// Whether preparing the release again may give another result, now that releases before it
    /// have been deployed.
    pub fn is_outdated(&self, state: &State, release: &Release, prepared: &Prepared) -> bool {
        let asks_programs = state.values_may_change(release, false);
        if asks_programs {
            self.sources.forget_lookups();
        }
        asks_programs || prepared.hooks_run != self.cache.hooks_run.load(Relaxed)
    }

    /// Forgets the charts that were read, since a hook may have written them.
    pub(crate) fn note_hook(&self) {
        self.cache.charts.clear();
        self.sources.forget_local_charts();
        self.cache.hooks_run.fetch_add(1, Relaxed);
    }

    /// Patches the chart once more with the same values. Comparing the two shows what is random.
    pub(crate) fn prepare_again(
        &self,
        state: &State,
        release: &Release,
        first: &Prepared,
    ) -> Result<Prepared, Error> {
        let (inputs, extra) = (first.inputs.clone(), first.extra.clone());
        self.with_chart(
            state,
            release,
            (inputs, extra, first.hooks_run),
            &as_installed(release),
            Purpose {
                online: true,
                is_forecast: true,
            },
        )
    }

    /// A chart that has to be patched is rendered first, with `options`.
    pub(super) fn prepare_for(
        &self,
        state: &State,
        release: &Release,
        args: &[String],
        options: &TemplateOptions,
        purpose: Purpose,
    ) -> Result<Prepared, Error> {
        let general = self.settings.helm_args.iter().chain(&state.helm_args.all);
        let extra = ExtraArgs::parse(general.chain(args))?;
        let hooks_run = self.cache.hooks_run.load(Relaxed);
        let inputs = Inputs::read(self, state, release, &extra)?;
        self.with_chart(state, release, (inputs, extra, hooks_run), options, purpose)
    }

    fn with_chart(
        &self,
        state: &State,
        release: &Release,
        (inputs, extra, hooks_run): (Inputs, ExtraArgs, usize),
        options: &TemplateOptions,
        purpose: Purpose,
    ) -> Result<Prepared, Error> {
        let mut prepared = Prepared {
            hooks_run,
            chart: PathBuf::new(),
            original: None,
            namespace: self.clusters.namespace_of(release),
            inputs,
            extra,
            post_renderer: None,
            skip_schema_validation: self.settings.skip_schema_validation
                || release.render.skip_schema_validation,
            enable_dns: release.render.enable_dns,
            input_flags: OnceLock::new(),
            speculative: Mutex::default(),
        };
        (prepared.chart, prepared.original) = self.sources.chart_of(state, release, &|chart| {
            let cluster = purpose
                .online
                .then(|| self.clusters.connect(release.kube_context.as_deref()))
                .transpose()?;
            let target = Target {
                cluster: cluster.as_ref(),
                upgrade_to: None,
            };
            let mut job = Job {
                chart,
                stand_in_keys: purpose.is_forecast,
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

    /// A digest, in hex, of the chart's files, its subcharts, the values and the post-renderer.
    ///
    /// The values count as merged, so that a comment or a reordering is no change. A frozen chart
    /// counts as what it was made from, so that its random strings are none.
    pub(crate) fn digest(&self, prepared: &Prepared) -> Result<String, Error> {
        self.digest_of_rewritten(prepared, str::to_owned)
    }

    /// The same digest, with the text of the values and the patches rewritten first.
    pub(crate) fn digest_of_rewritten(
        &self,
        prepared: &Prepared,
        rewrite: impl Fn(&str) -> String,
    ) -> Result<String, Error> {
        Self::digest_with(
            prepared,
            &*self.load_chart(prepared.source_chart())?,
            rewrite,
        )
    }

    /// The same digest, of the chart's files as they are now rather than as this run first read them.
    pub(crate) fn digest_from_disk(&self, prepared: &Prepared) -> Result<String, Error> {
        let chart = davit_chart::Loader::default().load(prepared.source_chart());
        Self::digest_with(
            prepared,
            &chart.map_err(|cause| Error::input(crate::describe(&cause)))?,
            str::to_owned,
        )
    }

    /// The name and version of a release's chart.
    pub(crate) fn chart_version(&self, prepared: &Prepared) -> Result<ChartVersion, Error> {
        let chart = self.load_chart(prepared.source_chart())?;
        Ok(ChartVersion {
            name: chart.metadata().name.clone(),
            version: chart.metadata().version.clone(),
        })
    }

    fn digest_with(
        prepared: &Prepared,
        chart: &Chart,
        rewrite: impl Fn(&str) -> String,
    ) -> Result<String, Error> {
        // helm 4 reads every document of a values file, so nothing that either helm reads is missed.
        let values = Data::from(prepared.inputs.merge(&davit_chart::Helm::default())?);
        let post_renderer = prepared.post_renderer.as_ref();
        let post_renderer = post_renderer.map(|program| (&program.name, &program.args));
        let original = prepared.original.as_ref();
        let text = serde_json::to_string(&(chart.digest(), values, post_renderer));
        let text =
            text.map_err(|cause| Error::new(format!("cannot digest the values: {cause}")))?;
        let edits = original.map_or("", |original| &original.edits);
        let digest = Sha256::new()
            .chain_update(rewrite(&text))
            .chain_update(rewrite(edits));
        Ok(HEXLOWER.encode(&digest.finalize()))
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
            .get_or_init(|| prepared.inputs.flags(&self.scratch));
        let command = prepared
            .inputs
            .in_folder(command)
            .args(flags.as_ref().map_err(Clone::clone)?);
        let command = command.args(
            prepared
                .skip_schema_validation
                .then_some("--skip-schema-validation"),
        );
        if self.settings.command == "lint" {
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

/// How a chart is rendered for patching, when the result is to be installed.
pub(super) fn as_installed(release: &Release) -> TemplateOptions {
    TemplateOptions {
        output: OutputOptions {
            include_crds: !release.install.skip_crds,
            ..OutputOptions::default()
        },
        ..TemplateOptions::default()
    }
}
